// One sequence: its history of positions, and its token budget.
//
// Under a budget, every step has a way to finish in time: either one token for each byte of the shortest completion is
// enough, or the step has a plan, whose first token is always allowed. A token is accepted only if that stays true.
#pragma once

#include "grammar.h"
#include "outlook.h"
#include "output.h"

namespace tg {

// The caller is told before any wait or long work, so that it can let other threads run.
using Caller = Fuel::Listener;

class Matcher {
 public:
  Matcher(std::shared_ptr<Grammar> grammar, u32 max_tokens, Caller& caller);
  Matcher(const Matcher& other, Caller& caller);

  void fill_mask(u32* out, size_t words, Caller& caller);
  bool accept(i64 token, Caller& caller);
  void rollback(i64 count, Caller& caller);
  void reset(Caller& caller);
  bool can_end(Caller& caller) const;
  bool is_finished(Caller& caller) const;
  bool was_shaped(Caller& caller) const;
  std::string forced_bytes(Caller& caller);
  // What would lie ahead after `text`. Like `forced_bytes`, it knows nothing of the budget.
  Outlook outlook(std::string_view text, Caller& caller);

 private:
  struct Step {
    Position* position;
    u32 token;  // that led here
    u32 output_size;
    u32 plan, plans_size;  // in `plans_`
    bool finished, shaped;
  };
  class Work;

  Position* start(Cache& cache) const;
  Position* read(Cache& cache, Position& from, u32 token, std::string& output) const;
  Position* read_forced_byte(const Position& position);
  void move_to_new_cache(Caller& caller);
  bool is_end(u32 token) const;
  bool measured() const { return max_tokens_ != kUnbounded || grammar_->risky; }
  void check_feasible();
  bool restricted();
  void restrict_mask();
  void write_within(Allowance allowance, std::vector<u32>& mask);
  bool find_plan(Step& next);
  bool can_finish_in_time() const;
  // Tokens that may follow the next one, before the end token.
  Cost slack() const { return max_tokens_ - steps_.size() - 1; }
  UniqueItemSearch unique_item_search();

  mutable std::mutex mutex_;
  std::shared_ptr<Grammar> grammar_;
  std::shared_ptr<Cache> cache_;
  u32 max_tokens_ = kUnbounded;
  std::vector<Step> steps_;
  std::string output_;
  OpenValues open_values_;
  KeptPlans plans_;  // past the last step's `plans_size`, they are stale

  // In a grammar with tracked sets. One mark for each step that is not finished; any others are stale.
  UniqueItemTracker tracker_;
  std::vector<UniqueItemTracker::Mark> tracker_marks_;

  // The mask under a budget or deadline, while `steps_` has `number` entries.
  struct Restriction {
    size_t number = 0;
    std::vector<u32> allowed;
    std::vector<u32> unbudgeted;  // what would be allowed with no `max_tokens`
    bool shapes = false;          // it lacks a token that the constraint allows
    bool partial = false;         // planning ran out of work, so other tokens may fit too
  } restriction_;
};

}  // namespace tg

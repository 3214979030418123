// One sequence: its history of positions, and its token budget.
#pragma once

#include "grammar.h"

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

 private:
  struct Step {
    Position* position;
    u32 token;  // that led here
    u32 output_size;
    bool finished, shaped;
  };
  class Work;

  Position* start(Cache& cache) const;
  Position* read(Cache& cache, Position& from, u32 token, std::string& output) const;
  void move_to_new_cache(Caller& caller);
  bool is_end(u32 token) const;
  bool measured() const { return max_tokens_ != kUnbounded || grammar_->risky; }
  bool restricted();
  void restrict_mask();
  void check_feasible();
  UniqueItemSearch unique_item_search();

  mutable std::mutex mutex_;
  std::shared_ptr<Grammar> grammar_;
  std::shared_ptr<Cache> cache_;
  u32 max_tokens_ = kUnbounded;
  std::vector<Step> steps_;
  std::string output_;

  // In a grammar with tracked sets. One mark for each step that is not finished; any others are stale.
  UniqueItemTracker tracker_;
  std::vector<UniqueItemTracker::Mark> tracker_marks_;

  // The mask under the budget, while `steps_` has `restricted_for_` entries.
  std::vector<u32> restricted_;
  size_t restricted_for_ = 0;
  bool restriction_shapes_ = false;
};

}  // namespace tg

// The length in bytes of a known completion, for token budgets.
//
// It is the shortest one, or a little more where unique keys or items are still owed. Some single
// byte always lowers it, which is why a budget that covers it can never leave the mask empty.
// A budget that does not cover it needs a plan: see planner.h.
#pragma once

#include "parser.h"

namespace tg {

class Completions {
 public:
  Completions(Store& store, Languages& languages, Automaton& automaton, Containers& containers, Parser& parser,
              const Symbols& symbols, const std::vector<Cost>* of_primitives)
      : store_(store),
        languages_(languages),
        automaton_(automaton),
        containers_(containers),
        parser_(parser),
        symbols_(symbols),
        of_primitives_(of_primitives) {}

  // Must come before the rest.
  const std::vector<Cost>& measure_symbols();

  Cost of(const Position& position);
  Cost of(Thread thread);
  // From the end of the scan's terminal. For one that is `by_tag`, an upper bound over all its tags.
  Cost after(Scan& scan);
  Cost after_tag(const Scan& scan, u32 tag);

 private:
  Cost of_symbol(u32 id) const {
    return id < symbols_.first_id() ? (*of_primitives_)[id] : of_own_[id - symbols_.first_id()];
  }
  Cost of_key_thread(State* state, const Scan& scan);
  Cost of_frame(Frame* frame);
  void measure_frames(Knot& knot);
  Cost within_symbol(const Item& item);
  Cost within_array(const Item& item, const Symbol& symbol);
  Cost within_set(const Item& item, const Symbol& symbol);
  Cost within_object(const Item& item, const Symbol& symbol);
  Cost within_spelled_object(const Item& item, const Progress* progress);
  Cost value_and_rest(const Progress* progress, u32 value);
  Cost members_owed(const Progress* progress, bool at_least_one);
  Cost keys_owed(const Progress* progress, u64 wanted);
  Cost witnesses_owed(const Progress* progress, u64 rank);
  Cost extras_owed(const Progress* progress, u64 count, u64 rank);
  Cost free_extra(const Progress* progress, u64 rank, bool has_endless_keys);
  Cost member_punctuation(const Style& style) const;
  Cost member_price(const Member& member, u32 value, const Style& style) const;
  Cost free_member_price(const Progress* progress, const Region& region, u64 rank);
  Cost free_key(const Progress* progress, const Region& region, u64 rank);
  Cost dearest_member(const Object& object, const Style& style);
  Cost nth_shortest(Lang e, u64 rank, bool json);

  Store& store_;
  Languages& languages_;
  Automaton& automaton_;
  Containers& containers_;
  Parser& parser_;
  const Symbols& symbols_;
  const std::vector<Cost>* of_primitives_;
  std::vector<Cost> of_own_;
  bool settled_ = false;
  Memo<Cost> nth_shortest_, dearest_member_;
  std::vector<Knot*> unmeasured_;
};

}  // namespace tg

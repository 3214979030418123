// A condition on which members an object has, and on which of its variants each one's value is.
//
// It is a decision diagram, so whatever order the keys come in, one pass tells whether it can still be met.
#pragma once

#include "symbols.h"

namespace tg {

struct Condition {
  static constexpr u32 kFails = 0, kHolds = 1;  // the first two nodes

  // One member. Its value is a choice, whose parts are the variants.
  struct Level {
    u32 member, variants;
    u32 first_bit;  // in `Progress::closed`, for the variant that was written
  };
  // Children come earlier in `nodes` and are one level down: for the member being absent, then for each variant.
  struct Node {
    u32 level;
    Span<const u32> children;
  };

  Span<const Level> levels;
  Span<const Node> nodes;    // the root is last
  Span<const u32> level_of;  // each member's, or kUnbounded
  u32 bits;                  // of `Progress::closed`
};

inline bool is_conditioned(const Object& object, u32 member) {
  return object.condition && object.condition->level_of[member] != kUnbounded;
}

// What is left of one object's condition.
class Presence {
 public:
  // A progress with no `closed` words stands for the start.
  Presence(const Symbols& symbols, const Symbol& symbol, const Progress& progress, Fuel& fuel);

  // The least price of meeting it with each number of further members, of those that it speaks of. The last entry is
  // for that number or more, which no bound can tell apart. `price` is given a member and a variant's symbol.
  template <class Price>
  std::vector<Cost> cheapest_by_count(Price price) const {
    const size_t width = most_counted_ + 1;
    std::vector<Cost> costs(condition_.nodes.size * width, kImpossible);
    costs[Condition::kHolds * width] = 0;
    for (u32 index = Condition::kHolds + 1; index < condition_.nodes.size; ++index) {
      const Condition::Node& node = condition_.nodes[index];
      const Member& member = symbol_.object->members[condition_.levels[node.level].member];
      fuel_.spend(1 + node.children.size * width / 8);
      for (u32 outcome = 0; outcome < node.children.size; ++outcome) {
        if (node.children[outcome] == Condition::kFails || !may_be(node.level, outcome)) continue;
        bool is_further = outcome != kAbsent && outcomes_[node.level] == kOpen;
        Cost own = is_further ? price(member, symbols_[member.value].parts[outcome - 1]) : 0;
        for (size_t count = 0; count < width; ++count) {
          Cost& best = costs[index * width + std::min(count + is_further, width - 1)];
          best = std::min(best, plus(own, costs[node.children[outcome] * width + count]));
        }
      }
    }
    return {costs.end() - width, costs.end()};
  }

  bool can_be_met() const;
  bool is_met() const;
  // Whether the bounds on the object's size may rule a way of meeting it out.
  bool is_bounded() const { return is_bounded_; }
  // For each level, whether some way of meeting it has the member, bounds apart.
  std::vector<bool> possible_members() const;

 private:
  static constexpr u32 kAbsent = 0, kOpen = kUnbounded, kSomeVariant = kUnbounded - 1;

  bool may_be(u32 level, u32 outcome) const;

  const Symbols& symbols_;
  const Symbol& symbol_;
  const Condition& condition_;
  Fuel& fuel_;
  std::vector<u32> outcomes_;  // by level
  u64 fewest_, most_;          // keys of the finished object, without further members of the condition
  size_t most_counted_;
  bool is_bounded_;
};

}  // namespace tg

#include "presence.h"

#include "containers.h"

namespace tg {

Presence::Presence(const Symbols& symbols, const Symbol& symbol, const Progress& progress, Fuel& fuel)
    : symbols_(symbols), symbol_(symbol), condition_(*symbol.object->condition), fuel_(fuel) {
  const Object& object = *symbol.object;
  fuel.spend(4 + condition_.bits / 4 + object.regions.size);
  auto has = [&](u32 bit) { return !progress.closed.empty() && progress.is_closed(bit); };
  for (const Condition::Level& level : condition_.levels) {
    u32 outcome = level.member + 1 == progress.writing ? kSomeVariant : has(level.member) ? kAbsent : kOpen;
    for (u32 variant = 0; variant < level.variants; ++variant)
      if (has(level.first_bit + variant)) outcome = variant + 1;
    outcomes_.push_back(outcome);
  }

  u64 capacity = free_capacity(object, [&](const Region& region) { return symbols[region.value].productive; });
  fewest_ = u64{progress.count} + object.witnesses - count_bits(progress.met);
  most_ = progress.count + capacity - std::min(capacity, progress.free_count());
  for (u32 i = 0; i < object.members.size; ++i) {
    if (has(i) || is_conditioned(object, i) || !symbols[object.members[i].value].productive) continue;
    fewest_ += object.members[i].required;
    ++most_;
  }
  u64 levels = condition_.levels.size, wanted = symbol.lo - std::min(symbol.lo, progress.count);
  bool has_ceiling = fewest_ + levels >= symbol.hi;
  is_bounded_ = has_ceiling || most_ < symbol.lo;
  most_counted_ = std::min(levels, has_ceiling ? u64{symbol.hi} - progress.count + 1 : std::max<u64>(wanted, 1));
}

bool Presence::may_be(u32 level, u32 outcome) const {
  u32 known = outcomes_[level];
  if (known != kOpen && known != kSomeVariant) return outcome == known;
  const Member& member = symbol_.object->members[condition_.levels[level].member];
  if (outcome == kAbsent) return known == kOpen && !member.required;
  return symbols_[symbols_[member.value].parts[outcome - 1]].productive;
}

bool Presence::can_be_met() const {
  std::vector<Cost> costs = cheapest_by_count([](const Member&, u32) { return Cost{0}; });
  for (size_t count = 0; count < costs.size(); ++count)
    if (costs[count] == 0 && fewest_ + count <= symbol_.hi && most_ + count >= symbol_.lo) return true;
  return false;
}

bool Presence::is_met() const {
  u32 index = condition_.nodes.size - 1;
  for (u32 level = 0; index > Condition::kHolds; ++level)
    index = condition_.nodes[index].children[outcomes_[level] == kOpen ? kAbsent : outcomes_[level]];
  return index == Condition::kHolds;
}

std::vector<bool> Presence::possible_members() const {
  Span<const Condition::Node> nodes = condition_.nodes;
  std::vector<bool> can_hold(nodes.size), is_reached(nodes.size), possible(condition_.levels.size);
  auto for_ways = [&](u32 index, auto visit) {
    const Condition::Node& node = nodes[index];
    fuel_.spend(1 + node.children.size / 4);
    for (u32 outcome = 0; outcome < node.children.size; ++outcome)
      if (can_hold[node.children[outcome]] && may_be(node.level, outcome)) visit(outcome, node.children[outcome]);
  };
  can_hold[Condition::kHolds] = is_reached[nodes.size - 1] = true;
  for (u32 index = Condition::kHolds + 1; index < nodes.size; ++index)
    for_ways(index, [&](u32, u32) { can_hold[index] = true; });
  for (u32 index = nodes.size - 1; index > Condition::kHolds; --index) {
    if (!is_reached[index]) continue;
    for_ways(index, [&](u32 outcome, u32 child) {
      is_reached[child] = true;
      if (outcome != kAbsent) possible[nodes[index].level] = true;
    });
  }
  return possible;
}

}  // namespace tg

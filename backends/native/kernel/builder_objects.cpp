// Objects that are not JSON's, and objects with a condition.
#include "builder.h"
#include "presence.h"

namespace tg {

u32 Builder::spelled_style(u32 first, u32 separator, const std::vector<std::string_view>& key_marks) {
  for (u32 part : {first, separator})
    require(part < symbols().size() && symbols()[part].productive, "what comes before a member must have output");
  std::vector<const Text*> marks;
  for (std::string_view mark : key_marks) {
    require(!mark.empty(), "a key's mark cannot be empty");
    marks.push_back(languages().text(mark));
  }
  Store& store = definitions().store;
  Style style{};
  style.spelled = store.make(SpelledStyle{first, separator, store.copy(marks)});
  Symbol symbol;
  symbol.style = store.make(style);
  return add(symbol);
}

void Builder::check_spelled(const Region& region) {
  require(region.value < symbols().size(), "no such symbol");
  const Symbol& around = symbols()[region.value];
  require(around.kind == Symbol::kSequence && (around.parts.size == 2 || around.parts.size == 3),
          "a spelled region's symbol is a sequence of two or three");
  require(!region.keys->nullable(), "a spelled region's keys cannot be empty");
  require(around.parts.size == 2 || region.keys->max_length != kUnbounded, "a repeated key needs a greatest length");
}

u32 Builder::with_condition(u32 id, const std::vector<u32>& members, const std::vector<std::vector<u32>>& children) {
  require(id < symbols().size() && symbols()[id].object && !symbols()[id].object->condition, "not a plain object");
  Symbol symbol = symbols()[id];
  Object object = *symbol.object;
  Store& store = definitions().store;
  std::vector<u32> parts(symbol.parts.begin(), symbol.parts.end()), level_of(object.members.size, kUnbounded);

  std::vector<Condition::Level> levels;
  u32 bits = object.members.size;
  for (u32 member : members) {
    require(member < level_of.size() && level_of[member] == kUnbounded, "no such member, or one that comes twice");
    const Symbol& variants = symbols()[object.members[member].value];
    require(variants.kind == Symbol::kChoice && !variants.undefined, "a condition's member must be a choice");
    fuel().spend(4 + variants.parts.size);
    level_of[member] = static_cast<u32>(levels.size());
    levels.push_back({member, variants.parts.size, bits});
    bits += variants.parts.size;
    parts.insert(parts.end(), variants.parts.begin(), variants.parts.end());
  }

  std::vector<Condition::Node> nodes{{0, {}}, {static_cast<u32>(levels.size()), {}}};
  for (const std::vector<u32>& below : children) {
    fuel().spend(4 + below.size());
    u32 last = below.empty() ? Condition::kFails : *std::max_element(below.begin(), below.end());
    require(last < nodes.size() && nodes[last].level > 0, "a node needs an earlier child on the next level");
    u32 level = nodes[last].level - 1;
    require(below.size() == levels[level].variants + 1, "a node needs a child for absence and for each variant");
    for (u32 child : below)
      require(child == Condition::kFails || nodes[child].level == level + 1, "children must be on the next level");
    nodes.push_back({level, store.copy(below)});
  }
  require(!children.empty() && nodes.back().level == 0, "the last node must be on the first level");

  object.condition = store.make(Condition{store.copy(levels), store.copy(nodes), store.copy(level_of), bits});
  symbol.object = store.make(object);
  return add(symbol, parts);
}

}  // namespace tg

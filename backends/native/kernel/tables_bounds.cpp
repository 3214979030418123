// A bound on length makes a new state of every token, but only long tokens can tell those from the unbounded one.
#include "bits.h"
#include "tables.h"

namespace tg {
namespace {

// Below this length there are so many longer tokens that the unbounded table saves little.
constexpr u32 kLeastSafeLength = 4;

// A superset of a language, without the upper bounds that its next characters count towards.
class Unbounding {
 public:
  Unbounding(Languages& languages, Fuel& fuel) : all_(languages), fuel_(fuel) {}

  u64 room = kImpossible;  // both have the same texts of up to this many characters

  // At least `after` characters follow `e`.
  Lang of(Lang e, u64 after) {
    fuel_.spend(2);
    if (e->has(Expr::kLooks)) return e;
    if (e->op == Op::kConcat) {
      Lang head = of(e->a, after + e->b->min_length);
      return head == e->a ? e : all_.concat(head, e->b);
    }
    if (e->op == Op::kUnion || e->op == Op::kAnd) {
      std::vector<Lang> parts;
      for (Lang part : e->parts()) parts.push_back(of(part, after));
      if (e->parts().equals(parts)) return e;
      return e->op == Op::kUnion ? all_.unite(parts) : all_.intersect(parts);
    }
    // While a large minimum is counted down, there would be nothing to share.
    bool is_bounded = (e->op == Op::kRepeat || e->op == Op::kSized) && e->hi != kUnbounded;
    if (!is_bounded || e->hi <= kLeastSafeLength || e->lo >= kLeastSafeLength) return e;
    room = std::min(room, e->hi + after);
    return e->op == Op::kRepeat ? all_.repeat(e->a, e->lo, kUnbounded) : all_.sized(e->a, e->lo, kUnbounded);
  }

 private:
  Languages& all_;
  Fuel& fuel_;
};

}  // namespace

// The unbounded state's table for the whole vocabulary, with the long tokens walked again; or null.
const Table* Tables::from_unbounded(State* state, bool measured) {
  if (is_json(state->mode) || !(state->alphabets >> kLowercase & 1) || !trie_.spelling.ordinary) return nullptr;
  Unbounding unbounding(languages_, store_.fuel);
  Lang unbounded = unbounding.of(state->expr, 0);
  if (unbounded == state->expr) return nullptr;
  const Table& known = get(automaton_.start(unbounded, state->mode), whole, true);
  if (!known.bits || unbounding.room < plus(known.farthest, kLeastSafeLength)) return nullptr;
  // A token of this length has room for its shortest completion.
  u64 safe = unbounding.room - known.farthest;
  if (safe >= trie_.spelling.horizon) return &known;
  safe = std::min<u64>(safe, trie_.most_for_tokens_up_to());

  TG_ASSERT(known.exits.size <= 1);  // raw text has no tags
  Exit exit = known.exits.empty() ? Exit{kUnbounded, {}, nullptr} : known.exits[0];
  Span<const u32> leftover = exit.leftover ? exit.leftover->roots : Span<const u32>();
  store_.fuel.spend(trie_.words / 64 + leftover.size + exit.ending.size);
  begin_table(measured, kUnmeasured, true);
  for (u32 node : leftover) {
    if (trie_.longest_at[node] <= safe) found_.push_back({kUnbounded, node, false, true});
    else if (node >= trie_.tails_root) return nullptr;  // The walk would not meet its short tokens.
  }
  farthest_ = known.farthest, omitted_kinds_ = known.omitted_kinds, skipped_length_ = static_cast<u32>(safe);
  const u32* short_tokens = trie_.tokens_up_to(skipped_length_);
  or_common_bits(wide_scratch(), known.bits, short_tokens, trie_.words);
  for (u32 root : whole->roots) walk(root, state);
  Table table = *end_table();

  ids_.clear();
  for (u32 token : exit.ending)
    if (has_bit(short_tokens, token)) ids_.push_back(token);
  if (!ids_.empty()) {
    exit = table.exits.empty() ? Exit{kUnbounded, {}, nullptr} : table.exits[0];
    ids_.insert(ids_.end(), exit.ending.begin(), exit.ending.end());
    sort_unique(ids_, store_.fuel);
    exit.ending = store_.copy(ids_);
    table.exits = store_.copy(&exit, 1);
  }
  return store_.make(table);
}

}  // namespace tg

#include "tables.h"

#include <iterator>

namespace tg {

Tables::Tables(Store& store, const Trie& trie, Languages& languages, Automaton& automaton, const Tables* base)
    : store_(store), trie_(trie), languages_(languages), automaton_(automaton), base_(base) {
  whole = base ? base->whole : forest_of(trie.roots);
}

const Table& Tables::get(State* state, const Forest* forest, bool measured) {
  store_.fuel.spend(2);
  if (state->shared && forest->shared && forest != whole)
    if (const auto* known = base_->tables_.find(state, address(forest))) return **known;
  // A state holds its own table for the whole vocabulary, unless it was frozen without one.
  bool in_state = forest == whole && (state->table || !state->shared);
  const Table* const* known = in_state ? &state->table : tables_.find(state, address(forest));
  if (known && *known && (!measured || (*known)->farthest != kUnmeasured)) return **known;

  const Table* table = nullptr;
  if (state->kind == State::kBetween) {
    Lang near = languages_.within_horizon(state->expr);
    if (near != state->expr) table = &get(automaton_.start(near, state->mode), forest, measured);
    else if (near->op == Op::kExcept && is_json(state->mode)) table = patch(state, forest, measured);
    else if (forest == whole) table = from_unbounded(state, measured);
    if (!table && forest == whole) table = detour(state, measured);
  }
  if (!table) table = build(state, forest, measured);
  TG_ASSERT(!(measured && table->farthest == kUnmeasured) && !(in_state && state->shared));
  if (in_state) state->table = table;
  else tables_.put(store_, state, address(forest), table);
  return *table;
}

const Table& Tables::get_within(State* state, const Forest* forest, Cost slack) {
  const Table& all = get(state, forest, true);
  if (all.farthest <= slack) return all;
  if (const auto* known = tables_within_.find(&all, slack)) return **known;
  begin_table(true, slack, true);
  all_inside_ = all.bits;
  walk_forest(forest, state);
  return *tables_within_.add(store_, &all, slack, end_table());
}

Span<const Exit> Tables::all_exits(State* state, const Forest* forest) {
  if (const auto* known = with_all_exits_.find(state, address(forest))) return (*known)->exits;
  return with_all_exits_.add(store_, state, address(forest), build(state, forest, false, false))->exits;
}

const Table* Tables::build(State* state, const Forest* forest, bool measured, bool may_omit) {
  begin_table(measured, kUnmeasured, may_omit);
  walk_forest(forest, state);
  return end_table();
}

void Tables::begin_table(bool measured, Cost slack, bool may_omit) {
  TG_ASSERT(measured || slack == kUnmeasured);
  measured_ = measured, slack_ = slack, farthest_ = 0, wide_ = false;
  ids_.clear(), found_.clear(), runs_.clear(), runs_inside_.clear();
  may_omit_ = may_omit, omitted_kinds_ = 0, skipped_length_ = 0, all_inside_ = nullptr;
}

const Table* Tables::end_table() {
  Table table{nullptr, {}, {}, farthest_, static_cast<u8>(omitted_kinds_)};
  // Past this size, setting the bits one by one is slower than merging a bitset.
  if (wide_ || ids_.size() > trie_.words / 12 + 8) table.bits = keep_bits();
  else table.ids = store_.copy(ids_);
  if (slack_ == kUnmeasured) table.exits = keep_exits();
  return store_.make(table);
}

// "Any string but these" is the table of any string, less the few quotes that would close one of these.
// Null when the difference is more than that.
const Table* Tables::patch(State* state, const Forest* forest, bool measured) {
  Lang all = state->expr->a;
  bool universal = all == languages_.any_text && trie_.spelling.ordinary;
  if (!universal && (measured || all->op == Op::kLiterals)) return nullptr;
  State* plain = automaton_.start(all, state->mode);
  Table table = get(plain, forest, measured);
  std::vector<u32> closing;
  store_.fuel.spend(forest->roots.size / 2);
  for (u32 root : forest->roots)
    if (!find_excluded(root, state, plain, closing)) return nullptr;

  // Six more characters escape any set of strings that fits in memory.
  table.farthest = universal && table.farthest != kUnmeasured ? table.farthest + 6 : kUnmeasured;
  if (closing.empty()) return store_.make(table);
  // One node may close an excluded string from one root and a good one from another.
  if (forest != whole && nested(*forest)) return nullptr;
  TG_ASSERT(table.exits.size == 1);  // the closing quote, untagged
  Exit exit = without(table.exits[0], closing);
  table.exits = store_.copy(&exit, 1);
  return store_.make(table);
}

// The exit, less the tokens that leave by one of the `closing` nodes.
Exit Tables::without(const Exit& exit, std::vector<u32>& closing) {
  Span<const u32> roots = exit.leftover ? exit.leftover->roots : Span<const u32>();
  store_.fuel.spend(4 * closing.size() + exit.ending.size / 2 + roots.size / 8);
  ids_.clear();
  for (u32 index : closing) add_ending(trie_.nodes[index]);
  sort_unique(ids_, store_.fuel);
  sort_unique(closing, store_.fuel);
  std::vector<u32> ending;
  for (u32 token : exit.ending)
    if (!std::binary_search(ids_.begin(), ids_.end(), token)) ending.push_back(token);
  roots_.clear();
  std::set_difference(roots.begin(), roots.end(), closing.begin(), closing.end(), std::back_inserter(roots_));
  return {exit.tag, store_.copy(ending), forest_of(roots_)};
}

// Whether one of its roots is below another.
bool Tables::nested(const Forest& forest) const {
  store_.fuel.spend(forest.roots.size);
  store_.fuel.spend_on_sort(forest.roots.size);
  std::vector<std::pair<u32, u32>> spans;
  for (u32 root : forest.roots) spans.push_back({trie_.nodes[root].below, trie_.nodes[root].end});
  std::sort(spans.begin(), spans.end());
  return std::adjacent_find(spans.begin(), spans.end(), [](auto x, auto y) { return y.first < x.second; }) !=
         spans.end();
}

// Collects the nodes below `index` whose quote `plain` takes and `state` does not. False if they differ elsewhere.
bool Tables::find_excluded(u32 index, State* state, State* plain, std::vector<u32>& closing) {
  const TrieNode& node = trie_.nodes[index];
  bool between = state->kind == State::kBetween;
  if (between && node.alphabet != kNoAlphabet && plain->expr == languages_.any_text) return true;
  store_.fuel.spend(1 + node.child_count / 8);
  for (u32 child = node.first_child; child < node.first_child + node.child_count; ++child) {
    u8 byte = trie_.bytes[child];
    if (between && state->expr->op == Op::kExcept && !needs_escape(byte) && !state->expr->b->may_start(byte)) continue;
    // Any string can go on, so only a closing quote can make a difference.
    if (plain->expr == languages_.any_text && !trie_.nodes[child].quoted) continue;
    State* plain_next = automaton_.step(plain, byte);
    if (plain_next == automaton_.dead) continue;
    State* next = automaton_.step(state, byte);
    if (next == plain_next) continue;
    if (plain_next->final) closing.push_back(child);
    else if (next == automaton_.dead || !find_excluded(child, next, plain_next, closing)) return false;
  }
  return true;
}

u32* Tables::wide_scratch() {
  if (!wide_) bits_.assign(trie_.words, 0);
  wide_ = true;
  return bits_.data();
}

// Many states allow the same tokens; one copy saves memory and stays in the processor's cache.
const u32* Tables::keep_bits() {
  u32* bits = wide_scratch();
  for (u32 id : ids_) set_bit(bits, id);
  store_.fuel.spend(trie_.words / 32 + ids_.size() / 16);
  u32 sum = 0, weighted = 0;
  for (u32 i = 0; i < trie_.words; ++i) {
    sum += bits[i];
    weighted += bits[i] ^ i;
  }
  u64 hash = mix(0, pack(sum, weighted));
  auto same = [&](const u32& other) {
    store_.fuel.spend(trie_.words / 128);
    return std::equal(bits, bits + trie_.words, &other);
  };
  for (const Tables* layer = this; layer; layer = layer->base_)
    if (const u32* known = layer->bitsets_.find(hash, same)) return known;
  u32* kept = store_.bits(trie_.words);
  std::copy_n(bits, trie_.words, kept);
  return bitsets_.insert(store_, hash, kept);
}

Span<const Exit> Tables::keep_exits() {
  store_.fuel.spend(2 * found_.size());
  store_.fuel.spend_on_sort(found_.size());
  auto order = [](const Found& x, const Found& y) { return pack(x.tag, x.node) < pack(y.tag, y.node); };
  std::sort(found_.begin(), found_.end(), order);
  exits_.clear();
  for (size_t i = 0; i < found_.size();) {
    u32 tag = found_[i].tag;
    ids_.clear(), roots_.clear();
    for (; i < found_.size() && found_[i].tag == tag; ++i) {
      if (found_[i].ends) add_ending(trie_.nodes[found_[i].node]);
      if (found_[i].goes_on && (roots_.empty() || roots_.back() != found_[i].node)) roots_.push_back(found_[i].node);
    }
    exits_.push_back({tag, store_.copy(ids_), forest_of(roots_)});
  }
  return store_.copy(exits_);
}

const Forest* Tables::forest_of(const std::vector<u32>& roots) {
  TG_ASSERT(std::is_sorted(roots.begin(), roots.end()));
  if (roots.empty()) return nullptr;
  store_.fuel.spend(roots.size() / 4);
  u64 hash = 0;
  for (u32 root : roots) hash = mix(hash, u64{root} + 1);
  auto same = [&](const Forest& other) { return other.roots.equals(roots); };
  for (const Tables* layer = this; layer; layer = layer->base_)
    if (const Forest* known = layer->forests_.find(hash, same)) return known;
  Forest forest{store_.copy(roots), {}, !base_};
  for (u32 root : roots) {
    const TrieNode& node = trie_.nodes[root];
    store_.fuel.spend(1 + node.child_count / 8);
    for (u32 i = 0; i < node.child_count; ++i) forest.first.add(trie_.bytes[node.first_child + i]);
  }
  return forests_.insert(store_, hash, store_.make(forest));
}

}  // namespace tg

// Walks the trie for one table, passing over every subtree whose outcome is known.
#include <numeric>

#include "bits.h"
#include "tables.h"

namespace tg {

// Null until the forest has been walked often enough to pay for one.
const Tables::Index* Tables::index_of(const Forest* forest) {
  constexpr u32 kFewestRoots = 24, kUsesWithout = 2, kLargeFrom = 256;
  if (forest->roots.size < kFewestRoots) return nullptr;
  Index* const* known = indexes_.find(forest);
  Index* index = known ? *known : indexes_.add(store_, forest, 0, store_.make<Index>());
  if (index->uses > kUsesWithout) return index;
  if (index->uses < kUsesWithout) return ++index->uses, nullptr;

  std::vector<u32> large, small;
  for (u32 root : forest->roots)
    (trie_.nodes[root].end - trie_.nodes[root].below >= kLargeFrom ? large : small).push_back(root);
  auto for_children = [&](auto visit) {
    for (u32 root : small)
      for (u32 i = 0; i < trie_.nodes[root].child_count; ++i) visit(trie_.nodes[root].first_child + i);
  };
  u32 starts[257] = {};
  for_children([&](u32 child) { ++starts[trie_.bytes[child] + 1]; });
  std::partial_sum(std::begin(starts), std::end(starts), starts);
  store_.fuel.spend(64 + starts[256]);
  Span<u32> nodes = store_.zeroed<u32>(starts[256]);
  std::vector<Index::Run> runs;
  for (u32 byte = 0; byte < 256; ++byte)
    if (u32 size = starts[byte + 1] - starts[byte])
      runs.push_back({static_cast<u8>(byte), {&nodes[starts[byte]], size}});
  for_children([&](u32 child) { nodes[starts[trie_.bytes[child]]++] = child; });
  *index = {kUsesWithout + 1, store_.copy(large), store_.copy(runs)};
  return index;
}

void Tables::walk_forest(const Forest* forest, State* state) {
  bool json = is_json(state->mode);
  if (const Index* index = json ? nullptr : index_of(forest)) {
    for (u32 root : index->large_roots) walk(root, state);
    store_.fuel.spend(index->children.size / 4);
    for (auto [byte, nodes] : index->children) {
      State* next = state->first.has(byte) ? automaton_.step(state, byte) : automaton_.dead;
      if (next == automaton_.dead) continue;
      store_.fuel.spend(nodes.size / 2);
      for (u32 node : nodes) walk_child(node, next);
    }
  } else if (state->kind == State::kBetween && state->expr->has(Expr::kSimple) && state->mode != Mode::kLooseJson &&
             slack_ == kUnmeasured && trie_.spelling.ordinary) {
    for (u32 root : forest->roots) walk_literals(root, state->expr->texts(), state->expr->at, json);
    farthest_ = state->expr->max_length + 1;
  } else {
    for (u32 root : forest->roots) {
      // Not in JSON, where `patch` tells exits apart by the text before them.
      State* after_text = root == trie_.mixed_root && !json ? automaton_.after_any_text(state) : nullptr;
      if (after_text) walk(trie_.tails_root, after_text);
      else walk(root, state);
    }
  }
}

// Visits what is below the node, which `state` has read. Returns whether it all stays inside.
bool Tables::walk(u32 index, State* state) {
  constexpr u32 kWorthFindingLoops = 32;  // tokens below
  constexpr u32 kFewAreLonger = 20;       // characters; walking those tokens is cheaper than finding a reach
  const TrieNode& node = trie_.nodes[index];
  bool finds_loops = !state->knows_loops && node.end - node.below >= kWorthFindingLoops;
  if (finds_loops && state->alphabets) automaton_.find_loops(state);
  if (!(node.kinds & ~state->loops) && take_loops(node, state)) return true;
  if (state->loops & kLetterKinds && !(node.kinds & ~kLetterKinds) && skip_words(node, state)) return false;
  if (state->alphabets >> node.alphabet & 1 && node.end - node.below >= Trie::kSummaryFrom &&
      skipped_length_ < kFewAreLonger) {
    Reach reach = automaton_.reach(state, node.alphabet, measured_);
    bool all = reach.length >= node.height;
    if ((all || reach.sharp) && reach.farthest <= slack_) {
      farthest_ = std::max(farthest_, reach.farthest);
      add_below(node, reach.length);
      return all;
    }
  }
  store_.fuel.spend(1 + node.child_count / 4);
  if (node.run > 1 && state->tabled && automaton_.step(state, trie_.bytes[node.first_child]) == state)
    return walk_run(node, state);
  // Testing all the children before taking any spares the processor a wrong guess at each.
  u32 inside = 0;
  for (u32 from = node.first_child, end = from + node.child_count; from < end; from += 64) {
    u64 possible = 0;
    for (u32 i = std::min(end - from, 64u); i--;) possible = possible << 1 | state->first.has(trie_.bytes[from + i]);
    for (; possible; possible &= possible - 1) {
      u32 child = from + lowest_bit(possible);
      State* next = automaton_.step(state, trie_.bytes[child]);
      if (finds_loops && next == state) automaton_.find_loops(state);
      inside += next != automaton_.dead && walk_child(child, next);
    }
  }
  return inside == node.child_count;
}

// The state returns to itself all along the node's run. Several roots of a forest may lie above one run.
bool Tables::walk_run(const TrieNode& node, State* state) {
  u32 last = node.first_child + node.run - 1;
  auto [number, is_new] = runs_.add({last, address(state)});
  if (is_new) {
    runs_inside_.push_back(false);
    bool inside = walk_child(last, state);
    runs_inside_[number] = inside;
  }
  if (runs_inside_[number]) return true;
  for (u32 index = node.first_child; index < last && state->accepting; ++index)
    found_.push_back({kUnbounded, index, false, true});
  return false;
}

// Adds all the tokens below the node, where the state only returns to itself. False if the slack forbids some.
bool Tables::take_loops(const TrieNode& node, State* state) {
  constexpr Cost kLongestRestOfChar = 3;
  Cost distance = measured_ ? automaton_.distance(state) : state->distance;
  if (node.kinds & kUnfinishedKind && distance != kUnmeasured) distance = plus(distance, kLongestRestOfChar);
  if (distance > slack_) return false;
  farthest_ = std::max(farthest_, distance);
  add_below(node, kUnbounded);
  return true;
}

// Whether the words below the node can be passed over, since each has a letter that stops the state, as the é of "café"
// stops a name. Only their exits could matter.
bool Tables::skip_words(const TrieNode& node, const State* state) {
  CharKinds taken = letter_kinds_in(state->first);
  if (node.kinds & taken & ~state->loops || !(node.in_every & ~taken)) return false;
  if (!state->accepting) return true;
  if (may_omit_) omitted_kinds_ |= node.kinds;
  return may_omit_;
}

bool Tables::walk_child(u32 index, State* state) {
  if (skipped_length_ && trie_.longest_at[index] <= skipped_length_) return false;
  const TrieNode& node = trie_.nodes[index];
  if (state->final) {
    // A table that came from the unbounded state may have these inside, and no exit for them.
    if (all_inside_ && node.begin < node.below && has_bit(all_inside_, trie_.tokens[node.begin])) add_ending(node);
    found_.push_back({state->tag(), index, true, node.child_count > 0});
    return node.child_count == 0;
  }
  if (node.begin < node.below) add_tokens(node, measured_ ? automaton_.distance(state) : state->distance);
  if (node.child_count == 0 || walk(index, state)) return true;
  if (state->accepting) found_.push_back({kUnbounded, index, false, true});
  return false;
}

// The same walk for sorted literals, without making a state for each prefix.
void Tables::walk_literals(u32 index, Texts texts, u32 at, bool json) {
  const TrieNode& node = trie_.nodes[index];
  if (node.child_count == 0) return;
  for (const Text* const* begin = texts.begin(); begin != texts.end();) {
    store_.fuel.spend(2);
    const Text* first = *begin;
    if (first->bytes.size() == at) {
      u32 quote = json ? trie_.child(node, '"') : 0;
      if (quote) found_.push_back({first->tag, quote, true, trie_.nodes[quote].child_count > 0});
      ++begin;
      continue;
    }
    char byte = first->bytes[at];
    auto end = std::partition_point(begin + 1, texts.end(), [&](const Text* text) { return text->bytes[at] == byte; });
    if (u32 child = trie_.child(node, static_cast<u8>(byte))) {
      bool accepting = !json && first->bytes.size() == at + 1;
      bool final = accepting && end - begin == 1;
      if (accepting) found_.push_back({kUnbounded, child, final, trie_.nodes[child].child_count > 0});
      if (!final) {
        add_tokens(trie_.nodes[child], 0);
        walk_literals(child, Texts(begin, end - begin), at + 1, json);
      }
    }
    begin = end;
  }
}

void Tables::add_tokens(const TrieNode& node, Cost distance) {
  if (distance > slack_) return;
  farthest_ = std::max(farthest_, distance);
  add_ending(node);
}

// Adds the tokens that end at the node. A vocabulary may have any number with the same text.
void Tables::add_ending(const TrieNode& node) {
  store_.fuel.spend((node.below - node.begin) / 8);
  for (u32 at = node.begin; at < node.below; ++at) ids_.push_back(trie_.tokens[at]);
}

// Adds the tokens below the node that go on for at most `length` characters.
void Tables::add_below(const TrieNode& node, u32 length) {
  bool all = length >= node.height;
  store_.fuel.spend(node.bitset ? trie_.words / 128 : 1 + (node.end - node.below) / 8);
  if (node.bitset && all) {
    or_bits(wide_scratch(), trie_.tokens_below(node), trie_.words);
  } else if (node.bitset) {
    or_common_bits(wide_scratch(), trie_.tokens_below(node), trie_.tokens_up_to(node.depth + length), trie_.words);
  } else if (all) {
    ids_.insert(ids_.end(), trie_.tokens.begin() + node.below, trie_.tokens.begin() + node.end);
  } else {
    for (u32 at = node.below; at < node.end; ++at)
      if (trie_.lengths[at] <= node.depth + length) ids_.push_back(trie_.tokens[at]);
  }
}

}  // namespace tg

// Part of the way into a marker, free text differs from its usual state only in the tokens that go on with the marker.
#include "tables.h"

namespace tg {

// The usual state's table for the whole vocabulary, with a few first bytes walked again; or null.
const Table* Tables::detour(State* state, bool measured) {
  constexpr u8 kInNoMarker = 1;
  constexpr size_t kMostDiffering = 32;
  if (is_json(state->mode) || !state->first.has(kInNoMarker)) return nullptr;
  State* usual = automaton_.step(state, kInNoMarker);
  if (usual == state || usual == automaton_.dead || automaton_.step(usual, kInNoMarker) != usual) return nullptr;
  std::vector<u32> differing;
  for (u32 root : whole->roots) {
    const TrieNode& node = trie_.nodes[root];
    store_.fuel.spend(1 + node.child_count / 4);
    for (u32 child = node.first_child; child < node.first_child + node.child_count; ++child)
      if (automaton_.step(state, trie_.bytes[child]) != automaton_.step(usual, trie_.bytes[child]))
        differing.push_back(child);
    if (differing.size() > kMostDiffering) return nullptr;
  }
  const Table& known = get(usual, whole, measured);
  if (!known.bits || !known.exits.empty() || known.omitted_kinds) return nullptr;

  begin_table(measured, kUnmeasured, true);
  farthest_ = known.farthest;
  u32* bits = wide_scratch();
  std::copy_n(known.bits, trie_.words, bits);
  for (u32 child : differing) {
    const TrieNode& node = trie_.nodes[child];
    store_.fuel.spend((node.end - node.begin) / 16);
    for (u32 at = node.begin; at < node.end; ++at) clear_bit(bits, trie_.tokens[at]);
    if (State* next = automaton_.step(state, trie_.bytes[child]); next != automaton_.dead) walk_child(child, next);
  }
  return end_table();
}

}  // namespace tg

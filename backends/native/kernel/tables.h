// What one DFA state does with the vocabulary, whatever grammar it is in.
//
// A table answers for a state and a forest: a set of trie nodes, standing for the tokens below them
// with the bytes above already read. Where the terminal ends inside tokens, the table names the
// forest of what they leave over, and the terminals that follow have tables for that forest in turn.
#pragma once

#include "automaton.h"
#include "trie.h"

namespace tg {

struct Forest {
  Span<const u32> roots;
  ByteSet first;
  bool shared;  // belongs to the bottom layer
};

struct Exit {
  u32 tag;
  Span<const u32> ending;  // tokens after which the terminal can take no more
  const Forest* leftover;  // or null
};

struct Table {
  const u32* bits;  // the other tokens that stay inside the terminal: a bitset or, if null, `ids`
  Span<const u32> ids;
  Span<const Exit> exits;
  Cost farthest;  // no token inside leaves a longer way to the terminal's end; or kUnmeasured
};

class Tables {
 public:
  Tables(Store& store, const Trie& trie, Languages& languages, Automaton& automaton, const Tables* base);

  const Table& get(State* state, const Forest* forest, bool measured);
  // Its tokens inside are only those that leave at most `slack` bytes to the terminal's end.
  const Table& get_within(State* state, const Forest* forest, Cost slack);
  const Forest* forest_of(const std::vector<u32>& sorted_roots);

  const Forest* whole;

 private:
  struct Found {
    u32 tag, node;
    bool ends, goes_on;
  };

  const Table* build(State* state, const Forest* forest, bool measured, Cost slack);
  const Table* patch(State* state, const Forest* forest, bool measured);
  bool find_excluded(u32 node, State* state, State* plain, std::vector<u32>& closing);
  Exit without(const Exit& exit, std::vector<u32>& closing);
  bool nested(const Forest& forest) const;
  bool walk(u32 node, State* state);
  bool walk_child(u32 child, State* state);
  void walk_literals(u32 node, Texts texts, u32 at, bool json);
  void add_tokens(const TrieNode& node, Cost distance);
  void add_ending(const TrieNode& node);
  void add_below(const TrieNode& node, u32 length);
  u32* wide_scratch();
  const u32* keep_bits();
  Span<const Exit> keep_exits();

  Store& store_;
  const Trie& trie_;
  Languages& languages_;
  Automaton& automaton_;
  const Tables* base_;
  Memo<const Table*> tables_, tables_within_;
  Interner<const Forest> forests_;
  Interner<const u32> bitsets_;

  // The table being built.
  bool measured_ = false, wide_ = false;
  Cost slack_ = 0, farthest_ = 0;
  std::vector<u32> ids_, bits_, roots_;
  std::vector<Found> found_;
  std::vector<Exit> exits_;
};

}  // namespace tg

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
  // It lacks some exits inside words, whose leftovers begin with these kinds. Few terminals can be followed by a
  // letter.
  u8 omitted_kinds;

  bool is_empty() const { return !bits && ids.empty() && exits.empty() && !omitted_kinds; }
};

class Tables {
 public:
  Tables(Store& store, const Trie& trie, Languages& languages, Automaton& automaton, const Tables* base);

  const Table& get(State* state, const Forest* forest, bool measured);
  // Its tokens inside are only those that leave at most `slack` bytes to the terminal's end.
  const Table& get_within(State* state, const Forest* forest, Cost slack);
  Span<const Exit> all_exits(State* state, const Forest* forest);
  const Forest* forest_of(const std::vector<u32>& sorted_roots);

  const Forest* whole;

 private:
  struct Found {
    u32 tag, node;
    bool ends, goes_on;
  };

  // A wide forest by the next byte, so that a state looks only at what it can read.
  struct Index {
    struct Run {
      u8 byte;
      Span<const u32> nodes;
    };
    u32 uses;
    Span<const u32> large_roots;  // left as they are, since their summaries save more
    Span<const Run> children;     // of the other roots
  };

  const Table* build(State* state, const Forest* forest, bool measured, bool may_omit = true);
  void begin_table(bool measured, Cost slack, bool may_omit);
  const Table* end_table();
  const Table* from_unbounded(State* state, bool measured);
  const Table* detour(State* state, bool measured);
  const Table* patch(State* state, const Forest* forest, bool measured);
  bool find_excluded(u32 node, State* state, State* plain, std::vector<u32>& closing);
  Exit without(const Exit& exit, std::vector<u32>& closing);
  bool nested(const Forest& forest) const;
  const Index* index_of(const Forest* forest);
  void walk_forest(const Forest* forest, State* state);
  bool walk(u32 node, State* state);
  bool walk_run(const TrieNode& node, State* state);
  bool take_loops(const TrieNode& node, State* state);
  bool skip_words(const TrieNode& node, const State* state);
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
  Memo<const Table*> tables_, tables_within_, with_all_exits_;
  Memo<Index*> indexes_;
  Interner<const Forest> forests_;
  Interner<const u32> bitsets_;

  // The table being built.
  bool measured_ = false, wide_ = false, may_omit_ = false;
  CharKinds omitted_kinds_ = 0;
  Cost slack_ = 0, farthest_ = 0;
  u32 skipped_length_ = 0;           // tokens up to this long are known already
  const u32* all_inside_ = nullptr;  // under a slack, the tokens inside without it
  std::vector<u32> ids_, bits_, roots_;
  std::vector<Found> found_;
  Scratchpad<WordPair> runs_;      // the last node and the state of each run that was walked,
  std::vector<bool> runs_inside_;  // and whether all below it stays inside
  std::vector<Exit> exits_;
};

}  // namespace tg

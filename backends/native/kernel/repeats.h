// Keeps a sequence out of the corners of cramped sets, where every way to go on repeats an earlier item.
//
// The parser refuses a repeat only at its closing bracket. A token that leaves the item echoing is therefore
// allowed only if a search over bytes finds a way for it to differ. All other tokens need no look.
#pragma once

#include "completion.h"
#include "echoes.h"
#include "trie.h"

namespace tg {

// The tokens that can bring an output from no echo to one: only a comma does, after a container in a set.
struct CommaTokens {
  explicit CommaTokens(const Trie& trie);

  std::vector<u32> all, after_close, after_open_and_close;
};

// Lives for one operation of a matcher. `echoes` must have read `output`.
class Repeats {
 public:
  // `completions` is given where a way to go on must also be one that the vocabulary can spell.
  Repeats(Store& store, const Trie& trie, Parser& parser, Completions* completions, Echoes& echoes, std::string& output)
      : store_(store), trie_(trie), parser_(parser), completions_(completions), echoes_(echoes), output_(output) {}

  // Brings the echoes up to date with the output from `from` on, which the parser can read at `before`.
  void follow(Position& before, size_t from);
  // Whether the output, which has led to `position`, can be finished.
  bool has_way_out(Position& position);
  void remove_dead_ends(Position& position, const CommaTokens& commas, u32* mask);

 private:
  class Trial;
  struct Fork {
    Position* position;
    Echoes::Mark mark;
    ByteSet untried;
    u32 next_byte, verdict;
  };

  void walk(const TrieNode& node, Position& position, u32* mask);
  bool enter(Position& position);
  // A vocabulary that lacks ordinary bytes may be unable to spell the items that are left.
  bool is_at_risk() const { return echoes_.is_echoing() && !(trie_.spelling.ordinary && echoes_.has_unused_item()); }
  bool is_clear(Position& position);
  ByteSet worth_trying(const Position& position) const;

  Store& store_;
  const Trie& trie_;
  Parser& parser_;
  Completions* completions_;
  Echoes& echoes_;
  std::string& output_;

  std::vector<Fork> forks_;
  Scratchpad<WordPair> searched_;
  std::vector<bool> verdicts_;  // beside `searched_`
};

}  // namespace tg

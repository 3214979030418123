// uniqueItems: keeps a sequence away from where every way to go on makes a duplicate of an earlier item.
//
// The parser refuses a duplicate only at its closing bracket. A token after which the item may still be one is
// therefore allowed only if a search over bytes finds a way for it to differ. All other tokens need no look.
#pragma once

#include "completion.h"
#include "trie.h"
#include "unique_item_tracker.h"

namespace tg {

// The tokens that can begin a possible duplicate: only a comma does, after a container in a set.
struct CommaTokens {
  explicit CommaTokens(const Trie& trie);

  std::vector<u32> all, after_close, after_open_and_close;
};

// Lives for one operation of a matcher. `tracker` must have read `output`.
class UniqueItemSearch {
 public:
  // `completions` is given where a way to go on must also be one that the vocabulary can spell.
  UniqueItemSearch(Store& store, const Trie& trie, Parser& parser, Completions* completions, UniqueItemTracker& tracker,
                   std::string& output)
      : store_(store), trie_(trie), parser_(parser), completions_(completions), tracker_(tracker), output_(output) {}

  // Brings the tracker up to date with the output from `from` on, which the parser can read at `before`.
  void follow(Position& before, size_t from);
  // Whether the output, which has led to `position`, can be finished.
  bool has_way_out(Position& position, bool may_close = true);
  void remove_dead_ends(Position& position, const CommaTokens& commas, OpenValues& values, u32* mask);

 private:
  class Trial;
  struct Fork {
    Position* position;
    UniqueItemTracker::Mark mark;
    ByteSet untried;
    u32 next_byte, verdict;
  };

  void walk(const TrieNode& node, Position& position, u32* mask);
  bool enter(Position& position);
  // A vocabulary that lacks ordinary bytes may be unable to spell the items that are left.
  bool is_at_risk() const {
    return tracker_.may_be_duplicate() && !(trie_.spelling.ordinary && tracker_.has_unused_item());
  }
  bool is_clear(Position& position);
  ByteSet worth_trying(const Position& position) const;

  Store& store_;
  const Trie& trie_;
  Parser& parser_;
  Completions* completions_;
  UniqueItemTracker& tracker_;
  std::string& output_;

  std::vector<Fork> forks_;
  Scratchpad<WordPair> searched_;
  std::vector<bool> verdicts_;  // beside `searched_`
};

}  // namespace tg

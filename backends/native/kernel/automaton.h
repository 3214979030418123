// A lazy DFA over bytes: languages as UTF-8 or as JSON string bodies. Every state but `dead` can reach an end.
#pragma once

#include "language.h"

namespace tg {

// How far a state survives any text over one alphabet.
struct Reach {
  Cost farthest;  // the largest distance among the states met
  u32 length;     // every text up to this long survives
  bool sharp;     // and no longer one does, nor does any end on the way
  bool known;
};

struct Position;
struct Table;

struct State {
  enum Kind : u8 {
    kBetween,  // between characters, with `expr` left to match
    kEscape,   // after a backslash
    kPartway,  // inside a character of lo..hi, at `place` in its spelling; `expr` is before it
    kSettled,  // the same, but it no longer matters which character: `expr` is after it
    kClosed,   // after the closing quote; `lo` is the tag of the literal matched
  };

  const u8* slots;
  ByteSet first;  // a superset of the bytes it takes
  bool accepting;
  bool final;   // takes no byte
  bool shared;  // belongs to a frozen layer
  bool knows_loops;
  bool tabled;             // keeps its transitions; literals are cheaper to follow again than to store
  AlphabetBits alphabets;  // those worth asking `reach` about
  Kind kind;
  Mode mode;
  u8 place;
  u32 lo, hi;
  Lang expr;
  Cost distance;    // bytes to the nearest end, or kUnmeasured
  CharKinds loops;  // those that lead back to it, written as themselves; none until `find_loops`
  Reach* reach;
  const Table* table;        // for the whole vocabulary
  Position* first_position;  // a home, unless shared

  State** next() { return reinterpret_cast<State**>(this + 1); }
  u32 tag() const { return kind == kClosed ? lo : kUnbounded; }
};

class Automaton {
 public:
  Automaton(Store& store, Languages& languages, const Automaton* base);

  State* start(Lang e, Mode mode);
  State* closed(u32 tag) { return intern(State::kClosed, Mode::kJson, languages_.empty, 0, {tag, 0}); }
  State* step(State* state, u8 byte) {
    State* next = state->next()[state->slots[byte]];
    return next ? next : learn_step(state, byte);
  }
  // Takes a run of characters in one stride if the state only counts them, and returns how many.
  size_t skip_counted(State*& state, std::string_view text);
  Cost distance(State* state) { return state->distance != kUnmeasured ? state->distance : measure(state); }
  Reach reach(State* state, Alphabet alphabet, bool measured);
  void find_loops(State* state);
  // The state that all text in kText leads to, but for the empty one, or null. It is not accepting.
  State* after_any_text(State* state);

  const std::vector<State*>& own_states() const { return own_; }
  void freeze();

  State* dead;

 private:
  struct Survey {
    bool any_live;
    Lang only;  // the one language that every character leads to, or null
  };

  State* intern(State::Kind kind, Mode mode, Lang expr, u32 place = 0, Range range = {0, 0});
  // Both return how many slots the state needs.
  u32 describe_between(State& state);
  u32 describe_inside(State& state);
  State* learn_step(State* state, u8 byte);
  State* step_between(State* state, u8 byte);
  State* step_escape(Lang e, Mode mode, u8 byte);
  State* step_inside(State* state, u8 byte);
  State* partway(Lang e, Mode mode, u32 place, Range range);
  Survey survey(Lang e, Range range, bool skip_printable);
  Cost nearest(Lang e, Mode mode, Range range);
  Cost distance_of(Lang e, Mode mode);  // with the closing quote, if there is one
  Cost measure(State* state);
  Reach explore_reach(State* state, Alphabet alphabet, bool measured);

  Store& store_;
  Languages& languages_;
  const Automaton* base_;
  Interner<State> states_;
  std::vector<State*> own_;  // kept in the bottom layer only
  Scratchpad<WordPair> met_;
};

}  // namespace tg

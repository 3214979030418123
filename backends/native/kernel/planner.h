// Plans: completions spelled out and cut into tokens, for when a budget no longer covers one token for each byte.
//
// A plan follows a shortest completion, terminal by terminal, and takes the fewest tokens that spell it. It depends
// on nothing but its threads, so every sequence of a grammar can use it.
#pragma once

#include "completion.h"
#include "tables.h"

namespace tg {

struct Plan {
  Cost tokens;  // at most this many finish the output
  // Both are unset at the end of the output, and where the rest is only known to take one token for each byte.
  u32 first_token;
  const Plan* after_token;
  // The text that was spelled. It breaks off at a whole token.
  u8 first_byte;
  const Plan* after_byte;
};

class Planner {
 public:
  Planner(Store& store, const Trie& trie, Languages& languages, Automaton& automaton, Tables& tables, Parser& parser,
          Completions& completions)
      : store_(store),
        trie_(trie),
        languages_(languages),
        automaton_(automaton),
        tables_(tables),
        parser_(parser),
        completions_(completions) {}

  const Plan& of(const Position& position);

  // Adds to `mask` the tokens of `candidates` that leave a plan of at most `slack` tokens. It may use only a share of
  // the operation's work, and returns false if that did not reach them all. `output` comes back as it was.
  bool admit(const Position& position, Cost slack, const u32* candidates, std::string& output, u32* mask);

 private:
  // A place on the way: the threads that have arrived there, and the byte or whole token that leaves it.
  struct Stop {
    Thread only;  // has no scan if there are several
    Cost bytes_left;
    u8 byte;
    u32 whole;
  };

  // planner.cpp
  const Plan& of(Thread thread);
  bool open_terminals(Cost& bytes_left);
  bool take_byte(Stop& stop, Cost& bytes_left);
  bool take_whole(Stop& stop, Cost& bytes_left);
  const Plan* plan_from(const Stop& stop, const Plan* next);
  void choose_first_token(Plan& plan);
  Cost longest_spelled() const;

  // planner_masks.cpp
  void admit_whole(const Position& position, Cost slack, u32* mask);
  void admit_inside(Thread thread, Cost slack, u32* mask);
  void admit_below(const TrieNode& node, Thread thread, Cost settled, Cost slack, u32* mask);
  void admit_leaving(const Position& position, Cost slack, std::string& output, u32* mask);
  void add_inside(const Table& table, u32* bits);
  bool fits(Thread thread, Cost slack);
  void check_room() const;

  Store& store_;
  const Trie& trie_;
  Languages& languages_;
  Automaton& automaton_;
  Tables& tables_;
  Parser& parser_;
  Completions& completions_;
  Memo<const Plan*> of_thread_, of_position_;

  // The completion being spelled.
  std::vector<Stop> stops_;
  std::vector<Thread> arrived_, open_;

  // The mask being widened: tokens that need no trial.
  std::vector<u32> judged_;
  std::vector<u32> unsorted_, alike_;  // of the tokens that may be taken whole
};

// The plans of one sequence, as tokens, so that they outlive the cache. Successive plans share the end that they have
// in common, and each is named by its first link.
class KeptPlans {
 public:
  static constexpr u32 kNone = kUnbounded;

  u32 keep(const Plan& plan, u32 previous);
  u32 first_token(u32 plan) const { return links_[plan].token; }
  u32 rest(u32 plan) const { return links_[plan].rest; }

  u32 size() const { return static_cast<u32>(links_.size()); }
  void truncate(u32 size) { links_.resize(size); }

 private:
  struct Link {
    u32 token, rest;
  };

  std::vector<Link> links_;
};

}  // namespace tg

// Masks, put together from tables.
//
// A token is allowed when some thread of the position can read it: it stays inside the thread's
// terminal, or leaves over something that a terminal of the next row can read in the same sense.
// Tokens whose fate depends on the text of a key or unique item are tried one by one instead.
#pragma once

#include <tuple>

#include "completion.h"
#include "tables.h"

namespace tg {

struct Mask {
  Span<const u32* const> bitsets;
  Span<const Span<const u32>> lists;
  Span<const u32> doubtful;
  Cost farthest;  // no sure token leaves a longer completion; or kUnmeasured
  u32 overhead;   // of writing it in pieces rather than as one bitset
  u32 paid;       // in overhead so far
};

// What a token budget or a deadline asks of the next token.
struct Allowance {
  Cost slack;        // the longest completion that it may leave, in bytes, or kUnmeasured
  u32 token_number;  // from 1; 0 ignores deadlines
};

class Masks {
 public:
  Masks(Store& store, const Trie& trie, Automaton& automaton, Tables& tables, Parser& parser, Completions& completions)
      : store_(store),
        trie_(trie),
        automaton_(automaton),
        tables_(tables),
        parser_(parser),
        completions_(completions) {}

  const Mask& of(Position& position, bool measured) {
    Mask* mask = position.mask;
    return mask && (!measured || mask->farthest != kUnmeasured) ? *mask : learn(position, measured);
  }
  // Both leave out the end tokens. `output` is borrowed to try tokens on, and comes back as it was.
  void write(Position& position, std::string& output, OpenValues& values, u32* out);
  void write_within(Position& position, Allowance allowance, std::string& output, OpenValues& values, u32* out);

 private:
  struct Visit {
    State* state;
    Scan* scan;
    const Forest* forest;
    bool doubtful;
  };

  // A row that is to read what some tokens have left over.
  struct Arrival {
    u64 order;  // the forest's first root, which is past that of any forest that leads to it, and then `doubtful`
    const Forest* forest;
    Row* row;

    bool is_with(const Arrival& o) const { return order == o.order && forest == o.forest; }
    bool operator<(const Arrival& o) const {  // the heap's top is the earliest
      return order != o.order ? order > o.order : address(forest) > address(o.forest);
    }
  };

  struct Reading {
    const Forest* forest;
    u32 previous;  // of the same row
  };

  // The tables of all the terminals of a row, for one forest. Rows that differ only in their stacks share it.
  struct Bundle {
    struct Part {
      u32 thread;
      const Table* table;
    };
    Span<const u32* const> bitsets;
    Span<const u32> ids;
    Span<const Part> parts;  // those that need their stack
    u64 mask_number;         // the last that took its tokens
  };

  // The parser items that a mask may make before it settles the simple tokens first. Once one has, others will.
  static constexpr u64 kFirstPatience = 150'000, kLaterPatience = 10'000;

  // masks.cpp
  const Mask& learn(Position& position, bool measured);
  void gather(const Position& position, bool measured, Allowance allowance);
  void visit_threads(const Position& position, bool measured, Allowance allowance);
  void visit(Visit visit, bool measured, Allowance allowance);
  void follow_exits(Visit visit, const Table& table);
  void follow(Row* row, const Forest* forest, bool doubtful);
  void visit_earliest(std::vector<Arrival>& heap, bool measured, Allowance allowance);
  void take(const u32* bits, Span<const u32> ids, bool doubtful);
  void write_sure(Span<const u32* const> bitsets, Span<const Span<const u32>> lists, u32* out) const;
  void try_each(Span<const u32> tokens, const Position& position, Cost slack, std::string& output, OpenValues& values,
                u32* out);

  // masks_ambiguity.cpp
  void note_reading(Row& row, const Forest* forest);
  bool follow_unread(Row* row, const Forest& forest, bool doubtful);
  void settle_simple_tokens(const Position& position, bool measured, Allowance allowance);
  const u32* tokens_beyond(const ByteSet& bytes);
  const Forest* unsettled_part(const Forest* forest);

  // masks_bundles.cpp
  bool is_bundled(Row& row);
  void visit_bundle(const Row& row, const Forest* forest, bool measured);
  Bundle* make_bundle(const Row& row, const Forest* forest, bool measured);

  Store& store_;
  const Trie& trie_;
  Automaton& automaton_;
  Tables& tables_;
  Parser& parser_;
  Completions& completions_;
  Interner<const Row> first_rows_;  // by their terminals
  Memo<Bundle*> bundles_;
  u64 patience_ = kFirstPatience;
  const u32* impossible_ = nullptr;  // tokens that no text of the grammar holds
  std::tuple<std::vector<const u32*>, std::vector<u32>, std::vector<Bundle::Part>> unbundled_;

  // The mask being gathered.
  std::vector<Arrival> arrivals_;  // a heap
  std::vector<Row*> rows_;
  std::vector<Reading> readings_;
  std::vector<u32> unread_;
  std::vector<u32> unsettled_before_;  // how many, at each place of `Trie::tokens`; empty until some are settled
  size_t roots_visited_ = 0;
  u64 mask_number_ = 0;
  Scratchpad<WordPair> followed_;
  std::vector<const u32*> bitsets_;
  std::vector<Span<const u32>> lists_;
  std::vector<u32> doubtful_;
  Cost farthest_ = 0;
};

}  // namespace tg

// A scannerless Earley parser whose rows are immutable and hash-consed: the same situation is the
// same pointer, in every sequence of a grammar, so whatever was worked out for it is reused.
#pragma once

#include "automaton.h"
#include "containers.h"

namespace tg {

class OpenValues;
struct Knot;
struct Row;

// Bits for where the callers of a frame, or the threads of a position, are.
constexpr u8 kInTrackedSet = 1, kOutsideTrackedSets = 2;

// Where a call goes when its symbol ends. A tail call keeps its caller's frame.
struct Frame {
  Span<const Item> returns;  // none for the root
  Knot* knot;                // null for the root
  Cost remaining;            // after the return, to the end of the output
  bool is_draft;             // its row is being built
  bool compared;             // an item of a set: when it ends, it must differ from the earlier ones
  u8 surroundings;           // in a grammar with tracked sets
};

// One frame or, under left recursion, all that return to each other.
struct Knot {
  Span<const Item> key;
  Span<Frame> frames;
  bool measured;  // its frames have their `remaining`
};

// A terminal or whole token that a row expects, with the items that follow it.
struct Scan {
  State* start;  // one of these two is null
  const TokenSet* tokens;
  u32 deadline;
  Span<const Item> next;
  bool by_tag = false;      // what follows depends on which literal it was
  bool by_text = false;     // what follows depends on its text
  bool may_fail = false;    // it closes a container that may prove to be a duplicate
  bool scarce = false;      // its text may use up the last possible key or item
  bool uninformed = false;  // it should exclude a text that is unknown
  Row* after = nullptr;     // unless by_tag; if by_text, for an unknown text
  Cost remaining = kUnmeasured;
  Position* first_position = nullptr;  // a home
};

// A terminal under way.
struct Thread {
  State* state;
  Scan* scan;
  bool operator==(const Thread& o) const { return state == o.state && scan == o.scan; }
  bool operator<(const Thread& o) const {
    return std::pair(address(scan), address(state)) < std::pair(address(o.scan), address(o.state));
  }
};

// What may begin between two terminals.
struct Row {
  Span<const Item> kernel;
  Span<const Thread> threads;  // each at the start of its scan
  ByteSet first;
  bool accepting;
  // For `Masks`.
  u32 last_reading;
  u64 mask_number;   // in which `last_reading` holds
  const Row* alike;  // the first row with the same terminals, once asked for
};

// Everything about a sequence that its future depends on, but for the text of a key or unique item under way.
struct Mask;
struct Position {
  Span<const Thread> threads;
  bool accepting;
  bool takes_tokens;  // some thread waits for a whole token
  u8 surroundings;    // 0 until asked for
  u32 earliest_deadline;
  Mask* mask;
  u32 last_token;  // the token last taken from here, and where it led
  Position* after_last;
};

inline ByteSet next_bytes(const Position& position) {
  ByteSet bytes;
  for (Thread thread : position.threads)
    if (thread.state) bytes.add(thread.state->first);
  return bytes;
}

class Parser {
 public:
  Parser(Store& store, Languages& languages, Automaton& automaton, Containers& containers, const Symbols& symbols,
         bool tracks_unique_items)
      : store_(store),
        languages_(languages),
        automaton_(automaton),
        containers_(containers),
        symbols_(symbols),
        tracks_unique_items_(tracks_unique_items) {
    root_.surroundings = kOutsideTrackedSets;
  }

  Position* start(u32 root);
  // Reads `output` from `from` on. Null if no completion is left.
  Position* read(const Position& position, std::string_view output, size_t from);
  // The same for one token, both as its text, which `output` ends with, and as a whole.
  Position* read_token(const Position& position, u32 token, std::string_view output, size_t from);
  Position* read_whole(const Position& position, u32 token);
  // Like `read`, but only to tell whether the token is allowed: the position may not know a text that it closed.
  Position* try_token(const Position& position, std::string_view output, size_t from, OpenValues& values);
  bool skipped_a_text() const { return trial_.skipped_a_text; }
  // Whether the last `read` depended on more than the position and the new bytes.
  bool looked_back() const { return looked_back_; }

  // The row after a terminal whose text is unknown.
  Row* after(Scan& scan, u32 tag);
  // One row that goes on wherever any of these does.
  Row* merged(Span<Row* const> rows);
  // An item that waited for a terminal, brought up to date. False if the text repeats an earlier one.
  bool resolve(Item& item, u32 tag, const std::string* text);

  // A superset of the bytes in the grammar's texts.
  ByteSet possible_bytes();
  u64 items_made() const { return items_made_; }

  u8 surroundings(Position& position);
  // The least distinct_items of the tracked sets that a `[` would open here, or 0.
  u32 distinct_items_of_next_set(const Position& position);

 private:
  struct Expected {
    State* start;
    const TokenSet* tokens;
    u32 deadline;
    u32 first_return;  // a list in `returns_`
  };
  struct Return {
    Item item;
    u32 previous;
  };
  // One call of a symbol in the row being built, shared by all its callers there.
  struct Draft : Frame {
    u32 number, symbol;
    u32 first_return;  // a list in `returns_`
    bool ended_empty;
    u32 order, lowest, unvisited;  // for `keep_frames`
    Frame* kept;
  };
  static Draft* as_draft(Frame* frame) { return frame->is_draft ? static_cast<Draft*>(frame) : nullptr; }

  // parser.cpp
  Row* after_all(std::string_view output);
  void add_seeds(const Scan& scan, u32 tag, const std::string* text);
  void drop_repeated_seeds();
  Position* position_of(bool accepting);
  Position* position_of_seeds();
  Row* row_of_seeds();
  void close(Row& row);
  void expand(const Item& item);
  void finish(Frame* frame);
  void resume(Item item, bool empty);
  void call(u32 symbol, const Item& next);
  void tail_call(u32 symbol, Frame* frame);
  void expect(Lang lang, Mode mode, const Item& next, u32 deadline = kUnbounded);
  void expect(Lang punctuation, const Item& next) { expect(punctuation, Mode::kRaw, next); }
  void expect(Expected expected, const Item& next);
  void add(const Item& item);
  void check_items(size_t count) const;
  static Item end_of(Frame* frame) { return {0, Item::kEnd, 0, 0, nullptr, frame}; }

  // parser_sharing.cpp
  void keep_frames();
  void keep_knot(Draft* first);
  Knot* knot_of_key(u32 size);
  void keep_scans(Row& row);
  void add_to_key(Item item);
  void tidy_key(size_t from);
  bool is_open_loop(const Item& item) const;
  void shorten_returns(size_t from);

  // parser_json.cpp
  void expand_array(const Item& item, const Symbol& symbol);
  void expand_set(const Item& item, const Symbol& symbol);
  void expand_object(const Item& item, const Symbol& symbol);
  void expand_spelled_object(Item item, const Symbol& symbol);
  void call_spelled_member(const Item& item, u32 member);
  bool is_surely_new(const Scan& scan, std::string_view output);
  void call_value(const Item& item, u32 value);
  std::string text_read(const Scan& scan, std::string_view output);
  void expect_comma(Lang tight, Lang padded, const Item& next);
  void classify(Scan& scan) const;
  u32 distinct_items_of(const Item& item) const;
  u8 surroundings(const Item& item) const;
  void locate_frames(const Knot& knot);

  Store& store_;
  Languages& languages_;
  Automaton& automaton_;
  Containers& containers_;
  const Symbols& symbols_;
  const bool tracks_unique_items_;
  Frame root_{};
  u32 root_symbol_ = kNever;
  Interner<Knot> knots_;
  Interner<Scan> scans_;
  Interner<Row> rows_;
  Interner<Position> positions_;
  Memo<Row*> after_tag_;
  bool looked_back_ = false;
  u64 items_made_ = 0;
  struct Trial {
    OpenValues* values;  // null outside `try_token`
    size_t from, length;
    bool skipped_a_text;
  } trial_{};

  std::vector<Thread> threads_, ended_;
  std::vector<Item> seeds_;

  // The row being built.
  Row* row_ = nullptr;
  Scratchpad<Item> items_;
  Scratchpad<WordPair> called_;
  std::vector<std::unique_ptr<Draft>> drafts_;  // beside `called_`; never dropped, since keys hold their addresses
  std::vector<Return> returns_;
  Scratchpad<WordPair> terminals_;
  std::vector<Expected> expected_;  // beside `terminals_`, until they are sorted
  size_t expectations_ = 0;
  std::vector<Draft*> path_, unkept_;
  std::vector<Item> key_, covered_;
  std::vector<Thread> opened_;
};

}  // namespace tg

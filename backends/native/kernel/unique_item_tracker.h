// uniqueItems: follows the JSON text inside tracked sets, to tell whether the item under way may be a duplicate.
//
// Every prefix of every key and scalar is noted by a hash of it and its path. An item with a note that no earlier item
// has is new whatever follows. The parser has the last word, so a hash that collides cannot let a duplicate through.
#pragma once

#include "spelling.h"

namespace tg {

class UniqueItemTracker {
 public:
  // Everything that reading changes. Going back to one costs as much as was read since.
  struct Mark {
    enum Lexeme : u8 { kNone, kString, kEscape, kMantissa, kExponent };

    u32 level;  // 1 + the index of the innermost open container, or 0 outside any tracked set
    u32 levels, notes;
    u32 begin;            // of the number or escape under way
    u32 zeros;            // at the end of the mantissa so far
    u64 maybe_duplicate;  // a bit for each open set, the outermost lowest
    u64 leaf;             // the key or scalar so far
    u64 content;          // all finished leaves, in any order
    Lexeme lexeme;
  };

  Mark mark() const { return now_; }
  void back_to(const Mark& mark);
  size_t bytes() const { return levels_.size() * 2 * sizeof(Level) + notes_.keys.size() * 128; }

  // Reads the last byte of `output`. Any bytes are safe. For a `[` that opens a tracked set, `distinct_items` is not 0.
  void read(std::string_view output, u32 distinct_items);
  // For when the text has proved to be no set after all.
  void leave() { now_.level = 0, now_.maybe_duplicate = 0, now_.lexeme = Mark::kNone; }

  bool is_inside() const { return now_.level != 0; }
  bool is_between_items() const { return is_inside() && innermost().distinct_items != 0; }
  bool is_in_string() const { return now_.lexeme == Mark::kString || now_.lexeme == Mark::kEscape; }
  bool may_be_duplicate() const { return now_.maybe_duplicate != 0; }
  // Whether the only possible duplicate is an item not yet begun, in a set that is known to have another.
  bool has_unused_item() const {
    return innermost().index < innermost().distinct_items && now_.maybe_duplicate == innermost().bit;
  }
  // Equal for two outputs that differ only in whitespace, finished spellings and the order of keys.
  u64 fingerprint(std::string_view output) const;

 private:
  // An open container. Levels are never changed, only superseded.
  struct Level {
    u32 parent, outer_set;  // counted like `Mark::level`
    u32 begin, index, depth;
    u32 distinct_items;  // 0 unless it is a tracked set
    u64 bit;             // in `Mark::maybe_duplicate`, of the innermost set from here out
    u64 path, slot;      // its own and its current child's: sums over the steps, so that they can be subtracted
    bool is_object, wants_key, has_container;
  };
  struct Note {
    u64 key;
    u32 item;  // the first that had it
    u64 hash() const { return key; }
    bool operator==(const Note& o) const { return key == o.key; }
  };

  const Level& innermost() const {
    TG_ASSERT(is_inside() && now_.level <= now_.levels);
    return levels_[now_.level - 1];
  }
  u64 leaf_path() const { return innermost().wants_key ? innermost().path : innermost().slot; }
  void push(const Level& level);
  void open(u32 offset, bool is_object, u32 distinct_items);
  void close();
  void next_child();
  void begin_leaf(Mark::Lexeme lexeme, u32 offset, char kind);
  void extend_leaf(u64 value);
  void end_leaf(u64 value);
  void read_in_string(std::string_view output);
  void read_in_escape(std::string_view escape);
  bool read_in_number(std::string_view output);

  Mark now_{};
  std::vector<Level> levels_;
  Scratchpad<Note> notes_;
};

inline bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; }

}  // namespace tg

#include "unique_item_tracker.h"

#include "output.h"

namespace tg {
namespace {

constexpr u64 kEndOfLeaf = 256;  // unlike any byte

u64 hash_of_bytes(std::string_view text) {
  u64 hash = kEndOfLeaf;
  for (char c : text) hash = mix(hash, u64{static_cast<u8>(c)});
  return hash;
}

u64 path_step(u32 depth, u64 step) { return mix(mix(mix(1, u64{depth}), step), kEndOfLeaf); }

}  // namespace

void UniqueItemTracker::back_to(const Mark& mark) {
  TG_ASSERT(mark.levels <= levels_.size());
  now_ = mark;
  levels_.resize(mark.levels);
  notes_.truncate(mark.notes);
}

u64 UniqueItemTracker::fingerprint(std::string_view output) const {
  u64 hash = mix(mix(now_.content, leaf_path()), u64{now_.lexeme});
  if (now_.lexeme != Mark::kNone) hash = mix(hash, now_.leaf);
  if (now_.lexeme == Mark::kNone || now_.lexeme == Mark::kString) return hash;
  return mix(hash, hash_of_bytes(output.substr(now_.begin)));  // an unfinished escape or number
}

void UniqueItemTracker::read(std::string_view output, u32 distinct_items) {
  char byte = output.back();
  u32 offset = static_cast<u32>(output.size() - 1);
  if (!is_inside() && distinct_items == 0) return;
  if (is_in_string()) return read_in_string(output);
  if (now_.lexeme != Mark::kNone && read_in_number(output)) return;
  if (byte == '[' || byte == '{') {
    open(offset, byte == '{', distinct_items);
  } else if (byte == ']' || byte == '}') {
    close();
  } else if (byte == ',') {
    next_child();
  } else if (byte == '"') {
    begin_leaf(Mark::kString, offset, innermost().wants_key ? ':' : '"');
  } else if (byte == 't' || byte == 'f' || byte == 'n') {
    begin_leaf(Mark::kNone, offset, byte);
    end_leaf(kEndOfLeaf);
  } else if (byte == '-' || is_digit(byte)) {
    begin_leaf(Mark::kMantissa, offset, '0');
    read_in_number(output);
  }
}

void UniqueItemTracker::push(const Level& level) {
  levels_.push_back(level);
  now_.level = now_.levels = static_cast<u32>(levels_.size());
}

void UniqueItemTracker::open(u32 offset, bool is_object, u32 distinct_items) {
  Level level{};
  if (is_inside()) {
    now_.leaf = is_object ? '{' : '[';
    end_leaf(kEndOfLeaf);
    const Level& parent = innermost();
    level.parent = now_.level, level.outer_set = parent.distinct_items ? now_.level : parent.outer_set;
    level.depth = parent.depth + 1, level.bit = parent.bit, level.path = parent.slot;
  }
  if (distinct_items != 0) {
    if (level.bit >> 63) throw LimitError("uniqueItems over closed objects or bounded arrays nests over 64 deep");
    level.bit = level.bit ? level.bit << 1 : 1;
  }
  level.begin = offset, level.distinct_items = distinct_items, level.slot = level.path + path_step(level.depth, 0);
  level.is_object = level.wants_key = is_object;
  push(level);
}

void UniqueItemTracker::close() {
  if (innermost().distinct_items != 0) now_.maybe_duplicate &= ~innermost().bit;
  now_.level = innermost().parent;
  if (!is_between_items()) return;
  Level set = innermost();
  set.has_container = true;
  now_.maybe_duplicate &= ~set.bit;
  push(set);
}

void UniqueItemTracker::next_child() {
  Level level = innermost();
  level.slot = level.path + path_step(level.depth, ++level.index);
  level.wants_key = level.is_object;
  if (level.has_container) now_.maybe_duplicate |= level.bit;
  push(level);
}

void UniqueItemTracker::begin_leaf(Mark::Lexeme lexeme, u32 offset, char kind) {
  now_.lexeme = lexeme, now_.begin = offset, now_.zeros = 0, now_.leaf = static_cast<u8>(kind);
  // The parser offers only the scalar items that are still unused.
  if (is_between_items()) now_.maybe_duplicate &= ~innermost().bit;
}

void UniqueItemTracker::extend_leaf(u64 value) {
  now_.leaf = mix(mix(now_.leaf, kEndOfLeaf), value);
  u64 path = leaf_path();
  for (u32 at = is_between_items() ? now_.level : innermost().outer_set; at != 0; at = levels_[at - 1].outer_set) {
    const Level& set = levels_[at - 1];
    u32 note = notes_.add({mix(mix(mix(1, u64{set.begin}), path - set.slot), now_.leaf), set.index}).first;
    if (notes_.keys[note].item == set.index) now_.maybe_duplicate &= ~set.bit;
  }
  now_.notes = static_cast<u32>(notes_.keys.size());
}

void UniqueItemTracker::end_leaf(u64 value) {
  extend_leaf(value);
  now_.lexeme = Mark::kNone;
  now_.content += mix(mix(1, leaf_path()), now_.leaf);
  if (!innermost().wants_key) return;
  Level object = innermost();
  object.wants_key = false, object.slot = object.path + path_step(object.depth, now_.leaf);
  push(object);
}

void UniqueItemTracker::read_in_string(std::string_view output) {
  char byte = output.back();
  if (now_.lexeme == Mark::kEscape) read_in_escape(output.substr(now_.begin));
  else if (byte == '\\') now_.lexeme = Mark::kEscape, now_.begin = static_cast<u32>(output.size() - 1);
  else if (byte == '"') end_leaf(kEndOfLeaf);
  else extend_leaf(static_cast<u8>(byte));
}

void UniqueItemTracker::read_in_escape(std::string_view escape) {
  auto [c, length] = read_escape(escape);
  if (length == 0) return;
  now_.lexeme = Mark::kString;
  Utf8 utf8(c);
  for (char byte : utf8.view()) extend_leaf(static_cast<u8>(byte));
}

// False if the number ended before the last byte. Until then only its significant digits tell it apart: 1 may yet
// become 10e-1, and 0.01 may become 0.01e2.
bool UniqueItemTracker::read_in_number(std::string_view output) {
  char byte = output.back();
  if (byte == 'e' || byte == 'E') {
    now_.lexeme = Mark::kExponent;
  } else if (is_digit(byte)) {
    if (now_.lexeme == Mark::kExponent) return true;
    bool has_significant_digit = now_.leaf != '0';
    if (byte != '0') extend_leaf(pack(std::exchange(now_.zeros, 0), static_cast<u8>(byte)));
    else if (has_significant_digit) ++now_.zeros;
  } else if (byte != '-' && byte != '+' && byte != '.') {
    end_leaf(hash_of_bytes(canonical_number(output.substr(now_.begin, output.size() - 1 - now_.begin))));
    return false;
  }
  return true;
}

}  // namespace tg

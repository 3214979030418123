// How characters are written as bytes, and what that costs in a given vocabulary.
#pragma once

#include "support.h"

namespace tg {

constexpr u32 kLastChar = 0x10FFFF, kFirstSurrogate = 0xD800, kLastSurrogate = 0xDFFF;

// Raw is UTF-8. The JSON modes are the body of a string and its closing quote; only the loose
// one lets printable ASCII be escaped without need.
enum class Mode : u8 { kRaw, kJson, kLooseJson };

inline bool is_json(Mode mode) { return mode != Mode::kRaw; }
inline bool is_continuation(u8 byte) { return (byte & 0xC0) == 0x80; }
inline bool is_digit(u32 c) { return c >= '0' && c <= '9'; }
inline bool is_printable(u32 c) { return c >= 0x20 && c < 0x7F; }
inline bool needs_escape(u32 c) { return c < 0x20 || c == '"' || c == '\\'; }
inline u32 utf8_size(u32 c) { return c < 0x80 ? 1 : c < 0x800 ? 2 : c < 0x10000 ? 3 : 4; }
inline u32 size_from_lead(u8 lead) { return lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4; }
inline bool is_lead(u32 byte) { return byte >= 0xC2 && byte <= 0xF4; }

struct Range {
  u32 lo, hi;
  bool operator==(const Range& o) const { return lo == o.lo && hi == o.hi; }
};

// The characters whose UTF-8 starts with this lead byte.
inline Range lead_range(u8 lead) {
  constexpr u32 kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  u32 size = size_from_lead(lead), shift = 6 * (size - 1);
  u32 lo = (lead & (0x7Fu >> size)) << shift;
  u32 hi = lead == 0xED ? kFirstSurrogate - 1 : std::min(lo + (1u << shift) - 1, kLastChar);
  return {std::max(lo, kLeast[size]), hi};
}

struct Utf8 {
  char bytes[4];
  u32 size;

  explicit Utf8(u32 c) : size(utf8_size(c)) {
    for (u32 i = size - 1; i > 0; --i, c >>= 6) bytes[i] = static_cast<char>(0x80 | (c & 0x3F));
    bytes[0] = static_cast<char>(size == 1 ? c : (0xF00u >> size & 0xFF) | c);
  }
  std::string_view view() const { return {bytes, size}; }
};

// Reads one character of valid UTF-8 and moves `at` past it.
inline u32 read_char(std::string_view text, size_t& at) {
  u8 lead = static_cast<u8>(text[at++]);
  if (lead < 0x80) return lead;
  u32 size = size_from_lead(lead), c = lead & (0x7Fu >> size);
  TG_ASSERT(is_lead(lead) && at + size - 1 <= text.size());
  while (--size) c = c << 6 | (text[at++] & 0x3F);
  return c;
}

constexpr std::string_view kEscapeLetters = "\"\\bfnrt/", kEscapedChars = "\"\\\b\f\n\r\t/";

inline int hex_value(u8 byte) {
  if (is_digit(byte)) return byte - '0';
  return (byte | 32) >= 'a' && (byte | 32) <= 'f' ? (byte | 32) - 'a' + 10 : -1;
}

class Spelling {
 public:
  Spelling() = default;
  Spelling(const ByteSet& single_bytes, std::vector<u32> wide_chars, u32 longest_token)
      : horizon(longest_token), singles_(single_bytes), wide_chars_(std::move(wide_chars)) {
    sort_unique(wide_chars_);
    for (u32 byte = 0x20; byte < 0xC0; ++byte) ordinary &= byte == 0x7F || singles_.has(byte);
    for (u32 byte = 0; byte < 256; ++byte) complete &= singles_.has(byte) || (byte >= 0xC0 && !is_lead(byte));
    for (u32 c = 0; c < 0x80; ++c) {
      size_t letter = kEscapedChars.find(static_cast<char>(c));
      Cost escaped = ordinary ? 6 : kUnspellable;  // as \uXXXX
      if (letter != kEscapedChars.npos) escaped = byte_cost('\\') + byte_cost(kEscapeLetters[letter]);
      ascii_[0][c] = byte_cost(c);
      ascii_[1][c] = needs_escape(c) ? escaped : byte_cost(c);
      if (c == 0x7F) ascii_[1][c] = std::min(escaped, byte_cost(c));
    }
  }

  Cost byte_cost(u32 byte) const { return singles_.has(byte) ? 1 : kUnspellable; }

  Cost char_cost(u32 c, bool json) const {
    if (c < 0x80) return ascii_[json][c];
    Utf8 utf8(c);
    Cost cost = 0;
    for (char byte : utf8.view()) cost += byte_cost(static_cast<u8>(byte));
    if (cost >= kUnspellable && std::binary_search(wide_chars_.begin(), wide_chars_.end(), c)) return utf8.size;
    return json && ordinary ? std::min<Cost>(cost, c < 0x10000 ? 6 : 12) : cost;
  }

  Cost cheapest(Range range, bool json) const {
    Cost best = kImpossible;
    for (u32 c = range.lo; c <= std::min(range.hi, 0x7Fu) && best > 1; ++c) best = std::min(best, ascii_[json][c]);
    auto whole = best > 2 ? std::lower_bound(wide_chars_.begin(), wide_chars_.end(), range.lo) : wide_chars_.end();
    if (whole != wide_chars_.end() && *whole <= range.hi) best = std::min<Cost>(best, utf8_size(*whole));
    for (u32 c = std::max(range.lo, 0x80u); c <= range.hi && best > utf8_size(c); c = next_candidate(c))
      best = std::min(best, char_cost(c, json));
    return best;
  }

  u32 horizon = 1;       // no token has more bytes
  bool ordinary = true;  // printable ASCII and the continuation bytes all have tokens
  bool complete = true;  // and so does every other byte of UTF-8

 private:
  // The next character that may be cheaper than `c`: past all that share its first missing byte.
  u32 next_candidate(u32 c) const {
    Utf8 utf8(c);
    u32 i = 0;
    while (i + 1 < utf8.size && singles_.has(static_cast<u8>(utf8.bytes[i]))) ++i;
    return (c | ((1u << 6 * (utf8.size - 1 - i)) - 1)) + 1;
  }

  ByteSet singles_;
  std::vector<u32> wide_chars_;  // beyond ASCII, each a token by itself
  Cost ascii_[2][0x80] = {};
};

}  // namespace tg

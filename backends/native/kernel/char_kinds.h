// Kinds of characters, a bit for each. A state that returns to itself on every kind below a trie node allows the whole
// subtree. Unlike an alphabet, this fits any text that runs up to some mark, such as a comment or a string.
#pragma once

#include "alphabet.h"

namespace tg {

using CharKinds = u64;

constexpr CharKinds kWideKind = 1, kWideSpaceKind = 2;
constexpr CharKinds kUnfinishedKind = 4;  // a token ends partway through a character
constexpr CharKinds kBrokenKind = 8;      // a token is not UTF-8
constexpr CharKinds kDigitKind = 16, kLowerKind = 32, kUpperKind = 64, kControlKind = 128;
constexpr CharKinds kLetterKinds = kLowerKind | kUpperKind | kWideKind;

// Digits, small letters, capitals and rare controls are a kind each. Any other character is a kind of its own.
constexpr std::array<CharKinds, 128> kAsciiKinds = [] {
  std::array<CharKinds, 128> kinds{};
  CharKinds next = kControlKind << 1;
  for (u32 c = 0; c < 128; ++c) {
    if (c >= '0' && c <= '9') kinds[c] = kDigitKind;
    else if (c >= 'a' && c <= 'z') kinds[c] = kLowerKind;
    else if (c >= 'A' && c <= 'Z') kinds[c] = kUpperKind;
    else if (c < ' ' && (c < '\t' || c > '\r')) kinds[c] = kControlKind;
    else kinds[c] = next, next <<= 1;
  }
  return kinds;
}();
static_assert(kAsciiKinds[127] >> 48 == 0);  // as a trie node keeps them

constexpr CharKinds kEscapedKinds = [] {
  CharKinds kinds = kAsciiKinds['"'] | kAsciiKinds['\\'];
  for (u32 c = 0; c < ' '; ++c) kinds |= kAsciiKinds[c];
  return kinds;
}();

// Those of the alphabet kText.
constexpr CharKinds kTextKinds = [] {
  CharKinds kinds = kWideKind;
  for (u32 c = ' '; c < 0x7F; ++c) kinds |= kAsciiKinds[c];
  return kinds & ~kEscapedKinds;
}();

// Which of kLetterKinds may begin with one of the bytes.
inline CharKinds letter_kinds_in(const ByteSet& bytes) {
  constexpr u64 kUpperBits = u64{0x3FFFFFF} << 1, kLowerBits = kUpperBits << 32;
  return (bytes.words[1] & kLowerBits ? kLowerKind : 0) | (bytes.words[1] & kUpperBits ? kUpperKind : 0) |
         (bytes.words[3] ? kWideKind : 0);
}

// The kinds that have any character of the range.
inline CharKinds kinds_meeting(Range range) {
  CharKinds kinds = 0;
  for (u32 c = range.lo; c <= range.hi && c < 0x80; ++c) kinds |= kAsciiKinds[c];
  if (range.hi < 0x80) return kinds;
  kinds |= kUnfinishedKind;
  bool only_spaces = false;
  for (Range spaces : kUnicodeSpaces) {
    if (range.lo <= spaces.hi && range.hi >= spaces.lo) kinds |= kWideSpaceKind;
    only_spaces |= range.lo >= spaces.lo && range.hi <= spaces.hi;
  }
  return only_spaces ? kinds : kinds | kWideKind;
}

}  // namespace tg

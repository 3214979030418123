// Sets of characters that most tokens are made of. When a state survives any text over one of them,
// a whole subtree of the vocabulary is allowed without a walk.
#pragma once

#include "spelling.h"

namespace tg {

// Narrow ones first. The last two add all characters beyond ASCII to kLetters and kPlainAscii, but for
// the Unicode spaces, so that they can fit inside `.` and `\S`. None holds a character that JSON escapes.
enum Alphabet : u8 { kDigits, kLowercase, kLetters, kPlainAscii, kWideLetters, kText, kNoAlphabet };

using AlphabetBits = u8;
constexpr AlphabetBits kEveryAlphabet = (1 << kNoAlphabet) - 1, kWideAlphabets = 1 << kWideLetters | 1 << kText;

constexpr Range kUnicodeSpaces[] = {{0x85, 0x85},     {0xA0, 0xA0},     {0x1680, 0x1680},
                                    {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F},
                                    {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};

inline AlphabetBits alphabets_of(u32 c) {
  if (c >= 0x80) {
    for (Range spaces : kUnicodeSpaces)
      if (c >= spaces.lo && c <= spaces.hi) return 0;
    return kWideAlphabets;
  }
  if (needs_escape(c) || c == 0x7F) return 0;
  bool lower = c >= 'a' && c <= 'z', letter = lower || (c >= 'A' && c <= 'Z');
  return static_cast<u8>(1 << kText | 1 << kPlainAscii | letter << kLetters | letter << kWideLetters |
                         lower << kLowercase | is_digit(c) << kDigits);
}

// The alphabets that have any character of the range.
inline AlphabetBits alphabets_meeting(Range range) {
  AlphabetBits bits = 0;
  for (u32 c = range.lo; c <= range.hi && !(c > 0x80 && (bits & kWideAlphabets) == kWideAlphabets); ++c)
    bits |= alphabets_of(c);
  return bits;
}

inline Alphabet narrowest(AlphabetBits bits) {
  u8 alphabet = 0;
  while (alphabet < kNoAlphabet && !(bits >> alphabet & 1)) ++alphabet;
  return static_cast<Alphabet>(alphabet);
}

// The alphabets whose ASCII characters are all in the set.
inline AlphabetBits alphabets_within(u64 low, u64 high) {
  constexpr u64 kDigitBits = u64{0x3FF} << '0', kUpperBits = u64{0x3FFFFFF} << 1, kLowerBits = kUpperBits << 32;
  constexpr u64 kPlainLow = ~u64{0} << 32 & ~(u64{1} << '"'), kPlainHigh = ~u64{0} >> 1 & ~(u64{1} << ('\\' - 64));
  bool lower = !(kLowerBits & ~high), letters = lower && !(kUpperBits & ~high), digits = !(kDigitBits & ~low);
  bool plain = !(kPlainLow & ~low) && !(kPlainHigh & ~high);
  return static_cast<u8>(digits << kDigits | lower << kLowercase | letters << kLetters | letters << kWideLetters |
                         plain << kPlainAscii | plain << kText);
}

}  // namespace tg

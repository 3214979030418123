// Recovers the JSON value that the output ends with, so that parser states need not carry its text.
#pragma once

#include "language.h"

namespace tg {

// `output` must end with a whole value that sits inside an array or object.
// A string comes back decoded, a scalar as written, and a container in a form that equal ones share.
std::string last_value(std::string_view output, Fuel& fuel);

// What a special token leaves in the output. No text has this byte.
constexpr char kSpecialTokenMark = '\xFF';

// The text after the last of the marks, or after the last special token.
std::string text_after(Texts marks, std::string_view output, Fuel& fuel);

// The character of the escape that `text` begins with, and the escape's length, which is 0 if it is unfinished.
// It needs two bytes; any are safe.
std::pair<u32, size_t> read_escape(std::string_view text);

// Significant digits and an exponent: 1, 1.0 and 10e-1 are one number.
std::string canonical_number(std::string_view text);

}  // namespace tg

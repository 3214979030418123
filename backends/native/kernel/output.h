// Recovers the JSON value that the output ends with, so that parser states need not carry its text.
#pragma once

#include <optional>

#include "language.h"

namespace tg {

// `output` must end with a whole value that sits inside an array or object.
// A string comes back decoded, a scalar as written, and a container in a form that equal ones share.
std::string last_value(std::string_view output, Fuel& fuel);

// Follows one JSON value from its start. A value's *size* is the UTF-16 length of all its strings together.
class ValueSizer {
 public:
  void read(char byte);
  bool is_open() const { return !totals_at_opening_.empty(); }
  // Of the value that the last byte closed, if it did.
  std::optional<u64> closed;

 private:
  std::vector<u64> totals_at_opening_;
  u64 total_ = 0;
  u8 digits_left_ = 0;
  bool in_string_ = false, after_backslash_ = false;
};

// What a container from `last_value` begins with.
inline std::string size_label(u64 size) { return '#' + std::to_string(size) + ':'; }

// The sizes of the values that one output leaves open, kept up as it grows.
class OpenValues {
 public:
  // `output` is as for `last_value`, but ends with no scalar. Its first `settled` bytes will stay until `back_to`.
  // The result may be 0 for a value that lies beyond those.
  u64 size_of_last(std::string_view output, size_t settled, Fuel& fuel);
  void back_to(size_t size) {
    if (read_ > size) *this = {};
  }

 private:
  ValueSizer sizer_;
  size_t read_ = 0;
};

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

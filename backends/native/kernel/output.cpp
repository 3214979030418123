#include "output.h"

namespace tg {
namespace {

bool in_scalar(char c) { return c > ' ' && std::string_view(",:[]{}\"").find(c) == std::string_view::npos; }

// The nearest quote before `closing` that an even number of backslashes leaves unescaped.
size_t opening_quote(std::string_view text, size_t closing) {
  for (size_t at = closing;;) {
    at = text.rfind('"', at - 1);
    TG_ASSERT(at > 0 && at < closing);
    size_t backslashes = at - 1 - text.find_last_not_of('\\', at - 1);
    if (backslashes % 2 == 0) return at;
  }
}

size_t start_of_last_value(std::string_view text) {
  size_t at = text.size() - 1;
  if (in_scalar(text[at])) {
    while (in_scalar(text[at - 1])) --at;
    return at;
  }
  for (size_t depth = 0;; --at) {
    if (text[at] == '"') at = opening_quote(text, at);
    else if (text[at] == ']' || text[at] == '}') ++depth;
    else if (text[at] == '[' || text[at] == '{') --depth;
    if (depth == 0) return at;
  }
}

// Decodes the string whose opening quote is at `at`, and moves past its closing one.
std::string read_string(std::string_view text, size_t& at) {
  std::string value;
  for (++at; text[at] != '"';) {
    if (text[at] != '\\') {
      value += text[at++];
      continue;
    }
    auto [c, length] = read_escape(text.substr(at));
    value += Utf8(c).view();
    at += length;
  }
  ++at;
  return value;
}

// The parts of an object are its keys and values in turn. Sorting the pairs makes their order irrelevant.
std::string join_parts(std::vector<std::string> parts, bool is_object, Fuel& fuel) {
  if (is_object) {
    for (size_t i = 0; i < parts.size() / 2; ++i) parts[i] = parts[2 * i] + parts[2 * i + 1];
    parts.resize(parts.size() / 2);
    fuel.spend_on_sort(parts.size());
    std::sort(parts.begin(), parts.end());
  }
  std::string joined = is_object ? "{" : "[";
  for (const std::string& part : parts) joined.append(part).push_back(',');
  // A part is copied again for each container around it.
  fuel.spend(4 * parts.size() + joined.size() / 64);
  return joined += is_object ? '}' : ']';
}

std::string canonical_container(std::string_view text, Fuel& fuel) {
  std::vector<std::vector<std::string>> open(1);  // the parts so far of each open container, above the result
  for (size_t at = 0; at < text.size();) {
    char c = text[at];
    if (c == '"') {
      std::string value = read_string(text, at);
      open.back().push_back('"' + std::to_string(value.size()) + ':' + value);
    } else if (in_scalar(c)) {
      size_t begin = at;
      while (in_scalar(text[at])) ++at;
      std::string_view scalar = text.substr(begin, at - begin);
      bool is_word = c == 't' || c == 'f' || c == 'n';
      open.back().push_back(is_word ? std::string(scalar) : canonical_number(scalar));
    } else {
      ++at;
      if (c == '[' || c == '{') open.emplace_back();
      if (c != ']' && c != '}') continue;
      std::string joined = join_parts(std::move(open.back()), c == '}', fuel);
      open.pop_back();
      open.back().push_back(std::move(joined));
    }
  }
  TG_ASSERT(open.size() == 1 && open[0].size() == 1);
  return open[0][0];
}

}  // namespace

std::pair<u32, size_t> read_escape(std::string_view text) {
  auto unit_at = [&](size_t at) {
    u32 unit = 0;
    for (char digit : text.substr(at, 4)) unit = unit * 16 + (hex_value(static_cast<u8>(digit)) & 15);
    return unit;
  };
  if (text[1] != 'u') return {kEscapedChars[std::min(kEscapeLetters.find(text[1]), kEscapedChars.size() - 1)], 2};
  if (text.size() < 6) return {0, 0};
  u32 unit = unit_at(2);
  if (unit < kFirstSurrogate || unit > kLastSurrogate) return {unit, 6};
  if (text.size() < 12) return {0, 0};
  return {0x10000 + ((unit & 0x3FF) << 10) + (unit_at(8) & 0x3FF), 12};
}

std::string canonical_number(std::string_view text) {
  size_t mark = std::min(text.find_first_of("eE"), text.size()), point = text.find('.');
  i64 exponent = 0;
  for (char c : text.substr(mark))
    if (is_digit(c)) exponent = std::min<i64>(exponent * 10 + c - '0', i64{1} << 56);
  if (text.find('-', mark) != std::string_view::npos) exponent = -exponent;
  if (point < mark) exponent -= static_cast<i64>(mark - point - 1);

  std::string digits;
  for (char c : text.substr(0, mark))
    if (is_digit(c) && (c != '0' || !digits.empty())) digits += c;
  if (digits.empty()) return "0";
  for (; digits.back() == '0'; ++exponent) digits.pop_back();
  return (text[0] == '-' ? "-" : "") + digits + "e" + std::to_string(exponent);
}

void ValueSizer::read(char byte) {
  closed.reset();
  if (after_backslash_) {
    after_backslash_ = false, digits_left_ = byte == 'u' ? 4 : 0;
  } else if (digits_left_) {
    --digits_left_;
  } else if (in_string_ && byte != '"') {
    after_backslash_ = byte == '\\';
    total_ += ((byte & 0xC0) != 0x80) + (static_cast<u8>(byte) >= 0xF0);
  } else if (in_string_ || byte == ']' || byte == '}') {
    closed = total_ - totals_at_opening_.back();
    totals_at_opening_.pop_back();
    in_string_ = false;
  } else if (byte == '"' || byte == '[' || byte == '{') {
    totals_at_opening_.push_back(total_);
    in_string_ = byte == '"';
  } else if (byte == '\\') {
    totals_at_opening_.clear();  // It was no JSON after all.
  }
}

u64 OpenValues::size_of_last(std::string_view output, size_t settled, Fuel& fuel) {
  auto follow = [&] {
    size_t from = read_;
    while (read_ < settled && sizer_.is_open()) sizer_.read(output[read_++]);
    fuel.spend(2 + (read_ - from + output.size() - settled) / 8);
    ValueSizer trial = sizer_;
    size_t at = settled;
    while (at < output.size() && trial.is_open()) trial.read(output[at++]);
    return at == output.size() ? trial.closed : std::nullopt;
  };
  if (std::optional<u64> size = follow()) return *size;
  size_t start = start_of_last_value(output);
  if (start >= settled) return 0;
  sizer_ = {};
  sizer_.read(output[start]);
  read_ = start + 1;
  return follow().value_or(0);
}

std::string text_after(Texts marks, std::string_view output, Fuel& fuel) {
  size_t at = output.size();
  auto ends_here = [&](const Text* mark) {
    return mark->bytes.size() <= at && output.substr(at - mark->bytes.size(), mark->bytes.size()) == mark->bytes;
  };
  while (at > 0 && output[at - 1] != kSpecialTokenMark && std::none_of(marks.begin(), marks.end(), ends_here)) --at;
  fuel.spend((output.size() - at) * (1 + marks.size) / 8);
  return std::string(output.substr(at));
}

std::string last_value(std::string_view output, Fuel& fuel) {
  std::string_view value = output.substr(start_of_last_value(output));
  fuel.spend(value.size() / 4);
  if (value[0] == '[' || value[0] == '{') {
    ValueSizer sizer;
    for (char byte : value) sizer.read(byte);
    return size_label(*sizer.closed) + canonical_container(value, fuel);
  }
  size_t at = 0;
  return value[0] == '"' ? read_string(value, at) : std::string(value);
}

}  // namespace tg

#include "output.h"

namespace tg {
namespace {

bool in_scalar(char c) { return c > ' ' && std::string_view(",:[]{}\"").find(c) == std::string_view::npos; }

size_t opening_quote(std::string_view text, size_t closing) {
  for (size_t at = closing;;) {
    at = text.rfind('"', at - 1);
    if ((at - 1 - text.find_last_not_of('\\', at - 1)) % 2 == 0) return at;
  }
}

size_t opening_bracket(std::string_view text) {
  for (size_t at = text.size() - 1, depth = 0;; --at) {
    if (text[at] == '"') at = opening_quote(text, at);
    else if (text[at] == ']' || text[at] == '}') ++depth;
    else if ((text[at] == '[' || text[at] == '{') && --depth == 0) return at;
  }
}

// Decodes the string whose opening quote is at `at`, and moves past its closing one.
std::string read_string(std::string_view text, size_t& at) {
  std::string value;
  for (++at; text[at] != '"';) {
    if (text[at] != '\\') {
      value += text[at++];
    } else {
      auto [c, length] = read_escape(text.substr(at));
      value += Utf8(c).view(), at += length;
    }
  }
  ++at;
  return value;
}

std::string canonical_container(std::string_view text) {
  std::vector<std::vector<std::string>> open(1);
  for (size_t at = 0; at < text.size();) {
    char c = text[at];
    if (c == '"') {
      std::string value = read_string(text, at);
      open.back().push_back('"' + std::to_string(value.size()) + ':' + value);
    } else if (in_scalar(c)) {
      size_t begin = at;
      while (in_scalar(text[at])) ++at;
      std::string_view scalar = text.substr(begin, at - begin);
      open.back().push_back(c > '9' ? std::string(scalar) : canonical_number(scalar));
    } else if (++at; c == '[' || c == '{') {
      open.emplace_back();
    } else if (c == ']' || c == '}') {
      std::vector<std::string> parts = std::move(open.back());
      open.pop_back();
      if (c == '}') {
        for (size_t i = 0; i < parts.size() / 2; ++i) parts[i] = parts[2 * i] + parts[2 * i + 1];
        parts.resize(parts.size() / 2);
        std::sort(parts.begin(), parts.end());
      }
      std::string joined(1, c == '}' ? '{' : '[');
      for (const std::string& part : parts) joined += part + ',';
      open.back().push_back(joined + c);
    }
  }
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
  std::string digits;
  i64 exponent = 0, written = 0;
  size_t mark = std::min(text.find_first_of("eE"), text.size()), point = text.find('.');
  for (size_t i = 0; i < mark; ++i) {
    if (text[i] < '0') continue;
    exponent -= i > point;
    if (text[i] != '0' || !digits.empty()) digits += text[i];
  }
  for (size_t i = mark + 1; i < text.size(); ++i)
    if (text[i] >= '0') written = std::min<i64>(written * 10 + text[i] - '0', i64{1} << 56);
  exponent += text.find('-', mark) == std::string_view::npos ? written : -written;
  for (; !digits.empty() && digits.back() == '0'; ++exponent) digits.pop_back();
  return digits.empty() ? "0" : (text[0] == '-' ? "-" : "") + digits + "e" + std::to_string(exponent);
}

std::string last_value(std::string_view output) {
  size_t last = output.size() - 1;
  if (output[last] == ']' || output[last] == '}') return canonical_container(output.substr(opening_bracket(output)));
  if (output[last] == '"') {
    size_t at = opening_quote(output, last);
    return read_string(output, at);
  }
  while (in_scalar(output[last - 1])) --last;
  return std::string(output.substr(last));
}

}  // namespace tg

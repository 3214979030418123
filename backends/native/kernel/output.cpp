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
  auto read_unit = [&] {
    u32 unit = 0;
    for (int i = 0; i < 4; ++i) unit = unit * 16 + hex_value(text[at++]);
    return unit;
  };
  std::string value;
  for (++at; text[at] != '"';) {
    char c = text[at++];
    if (c != '\\') {
      value += c;
    } else if (char letter = text[at++]; letter != 'u') {
      value += kEscapedChars[kEscapeLetters.find(letter)];
    } else {
      u32 unit = read_unit();
      if (unit >= kFirstSurrogate && unit <= kLastSurrogate)
        at += 2, unit = 0x10000 + ((unit - kFirstSurrogate) << 10) + (read_unit() - 0xDC00);
      value += Utf8(unit).view();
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

#include "escapes.h"

#include <unordered_map>

namespace tg {
namespace {

class Escaper {
 public:
  Escaper(Languages& languages, Fuel& fuel, const std::map<u32, Lang>& spellings)
      : all_(languages), fuel_(fuel), spellings_(spellings), any_char_(of_chars(languages.any_char->ranges())) {}

  Lang of(Lang e) {
    fuel_.spend(8);
    if (auto known = done_.find(e); known != done_.end()) return known->second;
    Lang made = make(e);
    return done_[e] = made;
  }

 private:
  Lang make(Lang e) {
    std::vector<Lang> parts;
    switch (e->op) {
      case Op::kAnyText:
        return all_.repeat(any_char_, 0, kUnbounded);
      case Op::kChars:
        return of_chars(e->ranges());
      case Op::kLiterals:
        return of_literals(e);
      case Op::kConcat:
        for (; e->op == Op::kConcat; e = e->b) parts.push_back(of(e->a));
        return joined(parts, of(e));
      case Op::kUnion:
      case Op::kAnd:
        for (Lang part : e->parts()) parts.push_back(of(part));
        return e->op == Op::kUnion ? all_.unite(parts) : all_.intersect(parts);
      case Op::kRepeat:
        return all_.repeat(of(e->a), e->lo, e->hi);
      case Op::kNot:
        return without(all_.any_text, e->a);
      case Op::kExcept:
        return without(e->a, e->b);
      case Op::kSized:
        return of_both(of(e->a), all_.repeat(any_char_, e->lo, e->hi));
      case Op::kAhead:
        return all_.ahead(of(e->a));
      case Op::kScope:
        return of_both(all_.scope(of(e->a)), e->parts().empty() ? all_.any_text : of(without_controls()));
      default:
        return e;
    }
  }

  Lang of_both(Lang left, Lang right) { return all_.intersect(left, right); }
  Lang without(Lang e, Lang unwanted) { return of_both(of(e), all_.complement(of(unwanted))); }
  Lang without_controls() { return all_.repeat(all_.chars({{' ', kLastChar}}), 0, kUnbounded); }

  Lang joined(const std::vector<Lang>& parts, Lang rest) {
    for (size_t i = parts.size(); i--;) rest = all_.concat(parts[i], rest);
    return rest;
  }

  Lang of_chars(Span<const Range> ranges) {
    std::vector<Range> plain;
    std::vector<Lang> parts;
    for (Range range : ranges) {
      for (auto at = spellings_.lower_bound(range.lo); at != spellings_.end() && at->first <= range.hi; ++at) {
        if (range.lo < at->first) plain.push_back({range.lo, at->first - 1});
        range.lo = at->first + 1;
        parts.push_back(at->second);
      }
      if (range.lo <= range.hi) plain.push_back(range);
    }
    parts.push_back(all_.chars(plain));
    return all_.unite(parts);
  }

  Lang of_literals(Lang e) {
    std::vector<const Text*> plain;
    std::vector<Lang> options;
    for (const Text* text : e->texts()) {
      std::string_view bytes = text->bytes.substr(e->at);
      fuel_.spend(4 + bytes.size() / 2);
      std::vector<Lang> pieces;
      size_t begin = 0;
      for (size_t at = 0; at < bytes.size();) {
        size_t end = at;
        auto found = spellings_.find(read_char(bytes, at));
        if (found == spellings_.end()) continue;
        pieces.insert(pieces.end(), {all_.literal(bytes.substr(begin, end - begin)), found->second});
        begin = at;
      }
      if (pieces.empty()) plain.push_back(all_.text(bytes));
      else options.push_back(joined(pieces, all_.literal(bytes.substr(begin))));
    }
    options.push_back(all_.literals(plain));
    return all_.unite(options);
  }

  Languages& all_;
  Fuel& fuel_;
  const std::map<u32, Lang>& spellings_;
  Lang any_char_;
  std::unordered_map<Lang, Lang> done_;
};

}  // namespace

Lang escaped(Languages& languages, Fuel& fuel, Lang whole, const std::map<u32, Lang>& spellings) {
  return Escaper(languages, fuel, spellings).of(whole);
}

}  // namespace tg

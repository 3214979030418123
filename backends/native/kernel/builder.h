// Checks the tables that the Python compiler hands over, and makes symbols of them.
#pragma once

#include <map>

#include "grammar.h"

namespace tg {

inline void require(bool holds, const char* problem) {
  if (!holds) throw std::invalid_argument(problem);
}

class Builder {
 public:
  struct MemberSpec {
    std::string_view key;
    u32 value;
    bool required;
    i64 chain;
  };

  explicit Builder(std::shared_ptr<Lexicon> lexicon);
  Builder(std::shared_ptr<const Lexicon> lexicon, const Limits& limits);

  Languages& languages() { return definitions().languages; }
  Fuel& fuel() { return definitions().store.fuel; }
  Lang literals(const std::vector<std::string_view>& texts);

  u32 terminal(Lang lang, Mode mode, u32 deadline = kUnbounded);
  u32 json_string(Lang lang);
  u32 token(u32 id);
  u32 tokens(const std::vector<Range>& ranges);
  u32 sequence(const std::vector<u32>& parts);
  u32 choice(const std::vector<u32>& parts);
  u32 loop(u32 part, u32 lo, u32 hi);
  u32 forward();
  void define(u32 forward, u32 symbol);
  bool is_productive(u32 symbol);

  u32 style(Lang inside, Lang before, Lang after);
  u32 array(u32 style, std::vector<u32> prefix, u32 rest, u32 lo, u32 hi);
  u32 set(u32 style, Lang strings, Lang scalars, u32 containers, u32 lo, u32 hi, u32 distinct_items);
  u32 object(u32 style, const std::vector<MemberSpec>& members, std::vector<Region> regions, u32 witnesses, u32 lo,
             u32 hi, bool flexible);

  // builder_objects.cpp
  u32 spelled_style(u32 first, u32 separator, const std::vector<std::string_view>& key_marks);
  u32 with_condition(u32 object, const std::vector<u32>& members, const std::vector<std::vector<u32>>& children);

  const Symbol& symbol(u32 id) {
    require(id < symbols().size(), "no such symbol");
    return symbols()[id];
  }

  std::shared_ptr<Lexicon> freeze();
  std::shared_ptr<Grammar> finish(u32 root);

 private:
  Definitions& definitions();
  const Symbols& symbols() { return definitions().symbols; }
  u32 add(Symbol symbol, Span<const u32> parts = {});
  Symbol container(Symbol::Kind kind, u32 style, u32 lo, u32 hi);
  const TokenSet* token_set(const std::vector<Range>& ranges);
  void note_terminal(Lang lang, Mode mode);
  u64 capacity(Lang lang, u64 needed);
  bool can_produce(const Symbol& symbol);
  bool object_can_produce(const Symbol& symbol);
  void check_spelled(const Region& region);
  void settle();
  void check_containers(u32 id);

  std::shared_ptr<Lexicon> lexicon_;  // one of these two is being built
  std::shared_ptr<Grammar> grammar_;
  std::vector<std::pair<Lang, Mode>> terminals_;
  Memo<u32> json_strings_;
  std::map<std::vector<u64>, u32> token_sets_;  // by their ranges
  u32 quote_ = kNever;
  bool unsettled_ = false;
};

}  // namespace tg

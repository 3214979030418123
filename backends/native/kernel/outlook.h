// What a grammar can tell of the text ahead, for drafts.
#pragma once

#include "parser.h"

namespace tg {

// The declared key that a writer who keeps to the declared order would take next.
struct NextKey {
  std::string rest;  // what is left of it, unescaped
  u32 choices = 0;   // declared keys that are still possible
  bool required = false;
  bool passed = false;  // a key that is declared later has been written
};

struct Outlook {
  bool allowed = false;
  std::string forced;      // up to the next choice, or the next declared key
  std::string next_bytes;  // after that; a superset
  NextKey key;
  bool can_end = false;
  u32 token = kUnbounded;  // a token that is taken whole there, if there is just one
};

inline u32 only_whole_token(const Position& position) {
  u32 only = kUnbounded;
  for (auto [state, scan] : position.threads) {
    if (state) continue;
    Span<const u32> ids = scan->tokens->ids;
    if (ids.size != 1 || (only != kUnbounded && only != ids[0])) return kUnbounded;
    only = ids[0];
  }
  return only;
}

inline NextKey next_key(const Position& position, const Symbols& symbols, Fuel& fuel) {
  NextKey best;
  for (auto [state, scan] : position.threads) {
    if (!scan->by_tag || !state || state->kind != State::kBetween || state->expr->op != Op::kLiterals) continue;
    Texts keys = state->expr->texts();
    for (const Item& item : scan->next) {
      if (item.step != Item::kReadMember) continue;
      Span<const Member> members = symbols[item.symbol].object->members;
      fuel.spend(1 + members.size / 4);
      size_t ahead = members.size;
      while (ahead && !(item.progress->is_closed(ahead - 1) && symbols[members[ahead - 1].value].productive)) --ahead;
      auto rank = [&](const Text* key) { return std::pair(key->tag < ahead, key->tag); };
      const Text* key = *std::min_element(keys.begin(), keys.end(), [&](auto x, auto y) { return rank(x) < rank(y); });
      if (key->tag >= members.size) continue;
      bool passed = key->tag < ahead;
      if (!best.choices || (best.passed && !passed))
        best = {std::string(key->bytes.substr(state->expr->at)), best.choices, members[key->tag].required, passed};
      best.choices += static_cast<u32>(keys.size);
    }
  }
  return best;
}

}  // namespace tg

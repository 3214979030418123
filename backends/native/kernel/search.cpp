// Questions that need a search once intersection or complement is involved.
#include <map>
#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "language.h"

namespace tg {
namespace {

// The lowest estimate first; among equals the newest, which heads straight for an end.
struct Lead {
  Cost estimate;
  size_t index;
  bool operator<(const Lead& o) const { return estimate != o.estimate ? estimate > o.estimate : index < o.index; }
};

bool plainly_live(Lang e) {
  if (!e->has(Expr::kHard)) return e->op != Op::kNothing;
  if (e->op == Op::kExcept && e->a->endless()) return true;
  return e->nullable() || (e->op == Op::kSized && e->lo == 0 && !e->a->has(Expr::kHard));
}

}  // namespace

bool Languages::search_live(Lang e) {
  if (plainly_live(e)) return true;
  store_.fuel.spend(2);
  if (const bool* known = recall(&Languages::live_, e)) return *known;
  bool result = true;
  if (e->op == Op::kConcat) {
    // A loop, since a concatenation nests as deep as it is long.
    Lang rest = e;
    for (; result && rest->op == Op::kConcat && rest->has(Expr::kHard); rest = rest->b) result = live(rest->a);
    result = result && live(rest);
  } else if (e->op == Op::kUnion) {
    result = std::any_of(e->parts().begin(), e->parts().end(), [&](Lang part) { return live(part); });
  } else if (e->op == Op::kRepeat) {
    result = live(e->a);
  } else {
    result = explore_live(e);
  }
  return live_.put(store_, e, 0, result);
}

bool Languages::explore_live(Lang start) {
  struct Visit {
    Lang e;
    size_t parent;
  };
  std::vector<Visit> visits{{start, 0}};
  std::unordered_set<Lang> seen{start};
  std::priority_queue<Lead> leads;
  for (leads.push({0, 0}); !leads.empty();) {
    size_t index = leads.top().index;
    leads.pop();
    for (Lang next : moves(visits[index].e).next) {
      if (next == nothing) continue;
      store_.fuel.spend(10);
      const bool* known = recall(&Languages::live_, next);
      if (known ? *known : plainly_live(next)) {
        for (; index; index = visits[index].parent) live_.put(store_, visits[index].e, 0, true);
        return true;
      }
      if (known || !seen.insert(next).second) continue;
      leads.push({next->min_length, visits.size()});
      visits.push_back({next, index});
    }
  }
  for (const Visit& visit : visits) live_.put(store_, visit.e, 0, false);
  return false;
}

// The cost of the cheapest string.
Cost Languages::distance(Lang e, bool json) {
  if (!e->has(Expr::kHard)) return e->cost[json];
  if (e->nullable()) return 0;
  store_.fuel.spend(2);
  if (const Cost* known = recall(&Languages::distances_, e, json)) return *known;
  Cost cost = kImpossible;
  if (e->op == Op::kConcat) {
    Lang rest = e;
    for (cost = 0; rest->op == Op::kConcat && rest->has(Expr::kHard); rest = rest->b)
      cost = plus(cost, distance(rest->a, json));
    cost = plus(cost, distance(rest, json));
  } else if (e->op == Op::kUnion) {
    for (Lang part : e->parts()) cost = std::min(cost, distance(part, json));
  } else if (e->op == Op::kRepeat) {
    cost = times(distance(e->a, json), e->lo);
  } else if (e->op == Op::kSized && e->lo == 0 && !e->a->has(Expr::kHard) && e->cost[json] == e->min_length) {
    cost = e->cost[json];
  } else if (live(e)) {
    cost = explore_distance(e, json);
  }
  return distances_.put(store_, e, json, cost);
}

// A*, with an expression's own lower bound as the estimate.
Cost Languages::explore_distance(Lang start, bool json) {
  struct Visit {
    Lang e;
    Cost spent;
    size_t parent;
    bool exact;
  };
  std::vector<Visit> visits{{start, 0, 0, false}};
  std::unordered_map<Lang, Cost> cheapest{{start, 0}};
  std::priority_queue<Lead> leads;
  for (leads.push({0, 0}); !leads.empty();) {
    Lead lead = leads.top();
    leads.pop();
    Visit visit = visits[lead.index];
    if (visit.exact) {
      TG_ASSERT(lead.estimate >= visit.spent);
      for (size_t i = visit.parent; i; i = visits[i].parent)
        distances_.put(store_, visits[i].e, json, lead.estimate - visits[i].spent);
      return lead.estimate;
    }
    if (cheapest[visit.e] < visit.spent) continue;
    const Moves& options = moves(visit.e);
    for (u32 i = 0; i < options.next.size; ++i) {
      Lang next = options.next[i];
      if (next == nothing) continue;
      store_.fuel.spend(10);
      Cost spent = plus(visit.spent, options.partition->classes[i].cost[json]);
      auto [best, is_new] = cheapest.emplace(next, spent);
      if (!is_new && best->second <= spent) continue;
      best->second = spent;
      const Cost* known = recall(&Languages::distances_, next, json);
      Cost lower_bound = next->nullable() ? 0 : std::max<Cost>(next->cost[json], 1);
      Cost rest = known ? *known : lower_bound;
      leads.push({plus(spent, rest), visits.size()});
      visits.push_back({next, spent, lead.index, known || rest == 0 || !next->has(Expr::kHard)});
    }
  }
  return kImpossible;
}

// How many strings it has, up to `cap`: breadth first, with the number of paths to each expression.
u64 Languages::count(Lang e, u64 cap) {
  if (e->endless() || (e->op == Op::kExcept && e->a->endless())) return cap;
  if (e->op == Op::kLiterals) return std::min<u64>(e->size, cap);
  if (!live(e)) return 0;
  std::unordered_map<Lang, u64> level{{e, 1}}, deeper;
  std::unordered_set<Lang> seen;
  u64 ended = 0;
  for (size_t depth = 0; !level.empty(); ++depth) {
    u64 open = 0;
    for (auto [state, paths] : level) {
      if (state->endless()) return cap;
      seen.insert(state);
      if (state->nullable()) ended = plus(ended, paths);
      const Moves& options = moves(state);
      for (u32 i = 0; i < options.next.size; ++i) {
        if (!live(options.next[i])) continue;
        store_.fuel.spend(10);
        u64 more = times(paths, options.partition->classes[i].size);
        u64& total = deeper[options.next[i]];
        total = plus(total, more);
        open = plus(open, more);
      }
    }
    // Every open path has a string of its own, and a path longer than its states has a cycle.
    if (ended + open >= cap || depth >= seen.size()) return cap;
    level.swap(deeper);
    deeper.clear();
  }
  return ended;
}

// Up to `most` of the cheapest strings, cheapest first.
std::vector<Example> Languages::shortest(Lang start, u64 most, bool json) {
  std::map<std::pair<const Partition*, u32>, std::vector<u32>> known_chars;
  auto cheapest_chars = [&](const Partition* partition, u32 index) {
    std::vector<u32>& found = known_chars[{partition, index}];
    if (!found.empty()) return &found;
    u64 wide = 0;
    for (auto* interval = partition->intervals.begin(); interval->start <= kLastChar; ++interval) {
      if (interval->index != index) continue;
      for (u32 c = interval->start; c < interval[1].start && wide < most; ++c) {
        found.push_back(c);
        wide += c >= 0x80;
      }
    }
    store_.fuel.spend(partition->intervals.size + 2 * found.size());
    auto cheaper = [&](u32 x, u32 y) { return spelling.char_cost(x, json) < spelling.char_cost(y, json); };
    std::stable_sort(found.begin(), found.end(), cheaper);
    return &found;
  };

  // A prefix: its parent, then (*chars)[rank]. Its next sibling is queued only when it is taken.
  struct Prefix {
    Lang e;
    size_t parent;
    const std::vector<u32>* chars;
    size_t rank;
    Cost spent;
    bool complete;
  };
  std::vector<Prefix> prefixes;
  std::priority_queue<Lead> leads;
  auto queue = [&](Prefix prefix) {
    store_.fuel.spend(20);
    if (prefix.chars && !prefix.complete)
      prefix.spent = plus(prefixes[prefix.parent].spent, spelling.char_cost((*prefix.chars)[prefix.rank], json));
    leads.push({plus(prefix.spent, distance(prefix.e, json)), prefixes.size()});
    prefixes.push_back(prefix);
  };
  std::vector<Example> examples;
  if (live(start)) queue({start, 0, nullptr, 0, 0, false});
  while (!leads.empty() && examples.size() < most) {
    size_t index = leads.top().index;
    leads.pop();
    Prefix prefix = prefixes[index];
    if (prefix.complete) {
      std::vector<u32> backwards;
      for (const Prefix* p = &prefix; p->chars; p = &prefixes[p->parent]) backwards.push_back((*p->chars)[p->rank]);
      store_.fuel.spend(backwards.size());
      examples.push_back({"", prefix.spent});
      for (size_t i = backwards.size(); i--;) examples.back().text += Utf8(backwards[i]).view();
      continue;
    }
    if (prefix.chars && prefix.rank + 1 < prefix.chars->size())
      queue({prefix.e, prefix.parent, prefix.chars, prefix.rank + 1, 0, false});
    const Moves& options = moves(prefix.e);
    for (u32 i = 0; i < options.next.size; ++i)
      if (live(options.next[i])) queue({options.next[i], index, cheapest_chars(options.partition, i), 0, 0, false});
    prefix.complete = true;
    if (prefix.e->nullable()) queue(prefix);
  }
  return examples;
}

}  // namespace tg

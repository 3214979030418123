#include "builder.h"

#include <unordered_set>

namespace tg {
namespace {

Symbol symbol_of(Symbol::Kind kind, u32 lo = 0, u32 hi = kUnbounded) {
  Symbol symbol;
  symbol.kind = kind, symbol.lo = lo, symbol.hi = hi;
  return symbol;
}

}  // namespace

Builder::Builder(std::shared_ptr<Lexicon> lexicon) : lexicon_(std::move(lexicon)) { choice({}); }

Builder::Builder(std::shared_ptr<const Lexicon> lexicon, const Limits& limits)
    : grammar_(std::make_shared<Grammar>(std::move(lexicon), limits)) {}

Definitions& Builder::definitions() {
  require(lexicon_ || grammar_, "the builder has ended");
  return lexicon_ ? lexicon_->primitives : grammar_->definitions;
}

Lang Builder::literals(const std::vector<std::string_view>& texts) {
  std::vector<const Text*> sorted;
  for (std::string_view text : texts) sorted.push_back(languages().text(text));
  fuel().spend(8 * sorted.size());
  std::sort(sorted.begin(), sorted.end(), by_bytes);
  auto same = [](const Text* x, const Text* y) { return x->bytes == y->bytes; };
  sorted.erase(std::unique(sorted.begin(), sorted.end(), same), sorted.end());
  return languages().literals(sorted);
}

u32 Builder::add(Symbol symbol, Span<const u32> parts) {
  Definitions& made = definitions();
  for (u32 part : parts) require(part < made.symbols.size(), "no such symbol");
  made.store.count_state();
  made.store.fuel.spend(parts.size);
  symbol.parts = made.store.copy(parts.data, parts.size);
  symbol.productive = can_produce(symbol);
  made.symbols.own.push_back(symbol);
  return made.symbols.size() - 1;
}

void Builder::note_terminal(Lang lang, Mode mode) {
  if (lexicon_) terminals_.push_back({lang, mode});
  bool& risky = lexicon_ ? lexicon_->risky : grammar_->risky;
  risky = risky || (!is_json(mode) && languages().is_risky(lang));
}

u32 Builder::terminal(Lang lang, Mode mode, u32 deadline) {
  Symbol symbol = symbol_of(Symbol::kTerminal, 0, deadline);
  symbol.lang = languages().scope(lang), symbol.mode = mode;
  note_terminal(symbol.lang, mode);
  return add(symbol);
}

u32 Builder::json_string(Lang lang) {
  if (const u32* known = json_strings_.find(lang)) return *known;
  if (!quote_) quote_ = terminal(languages().literal("\""), Mode::kRaw);
  u32 symbol = sequence({quote_, terminal(lang, string_mode(lang, languages()))});
  return json_strings_.add(definitions().store, lang, 0, symbol);
}

u32 Builder::token(u32 id) {
  require(grammar_ != nullptr, "primitives have no special tokens");
  const Lexicon& lexicon = *grammar_->lexicon;
  require(id < lexicon.special.size() && lexicon.special[id], "not a special token");
  if (std::count(lexicon.end_tokens.begin(), lexicon.end_tokens.end(), id))
    throw UnsupportedError("token " + std::to_string(id) + " ends the output, so it cannot be part of a grammar");
  return tokens({{id, id}});
}

u32 Builder::tokens(const std::vector<Range>& ranges) {
  require(grammar_ != nullptr, "primitives have no sets of tokens");
  fuel().spend(8 + ranges.size());
  std::vector<u64> key;
  for (Range range : ranges) {
    require(range.lo <= range.hi && (key.empty() || range.lo > static_cast<u32>(key.back())),
            "ranges must be sorted and disjoint");
    key.push_back(pack(range.lo, range.hi));
  }
  if (auto known = token_sets_.find(key); known != token_sets_.end()) return known->second;
  Symbol symbol = symbol_of(Symbol::kToken);
  symbol.tokens = token_set(ranges);
  u32 id = symbol.tokens ? add(symbol) : kNever;
  return token_sets_[std::move(key)] = id;
}

// Null if the ranges hold no token that a grammar can take.
const TokenSet* Builder::token_set(const std::vector<Range>& ranges) {
  const std::vector<u32>& usable = grammar_->lexicon->usable;
  Store& store = definitions().store;
  auto for_words = [&](auto visit) {
    for (Range range : ranges) {
      for (u32 word = range.lo / 32; word <= range.hi / 32 && word < usable.size(); ++word) {
        u32 from = word == range.lo / 32 ? range.lo % 32 : 0, to = word == range.hi / 32 ? range.hi % 32 : 31;
        visit(word, usable[word] & ~0u << from & ~0u >> (31 - to));
      }
    }
  };
  size_t count = 0, words = 0;
  for_words([&](u32, u32 bits) { count += count_bits(bits), ++words; });
  store.fuel.spend(words / 2);
  if (count == 0) return nullptr;

  u32* all = count > usable.size() / 12 + 8 ? store.bits(usable.size()) : nullptr;
  if (all) std::fill_n(all, usable.size(), 0);
  std::vector<u32> ids;
  for_words([&](u32 word, u32 bits) {
    if (all) all[word] |= bits;
    for (u32 bit = 0; bit < 32 && bits && (!all || ids.empty()); ++bit)
      if (bits >> bit & 1) ids.push_back(32 * word + bit);
  });
  return store.make(TokenSet{all, all ? Span<u32>() : store.copy(ids), ids[0]});
}

u32 Builder::sequence(const std::vector<u32>& parts) {
  return parts.empty() ? terminal(languages().empty, Mode::kRaw) : add(symbol_of(Symbol::kSequence), parts);
}

u32 Builder::choice(const std::vector<u32>& parts) { return add(symbol_of(Symbol::kChoice), parts); }

u32 Builder::loop(u32 part, u32 lo, u32 hi) { return add(symbol_of(Symbol::kLoop, lo, hi), {&part, 1}); }

u32 Builder::forward() {
  Symbol symbol;
  symbol.undefined = true;
  return add(symbol);
}

void Builder::define(u32 forward, u32 target) {
  Definitions& made = definitions();
  require(target < made.symbols.size(), "no such symbol");
  require(forward >= made.symbols.first_id() && forward < made.symbols.size() && made.symbols[forward].undefined,
          "not a forward symbol that awaits its definition");
  Symbol& symbol = made.symbols.own[forward - made.symbols.first_id()];
  symbol.parts = made.store.copy(&target, 1);
  symbol.undefined = false;
  unsettled_ = true;
}

// A style is kept as a symbol with no output, so that its handle is valid wherever symbols' are.
u32 Builder::style(Lang inside, Lang before, Lang after) {
  Languages& all = languages();
  for (Lang space : {inside, before, after})
    require(!space->has(Expr::kHard) && space != all.nothing, "whitespace must be a plain language");
  auto join = [&](Lang left, const char* mark, Lang right, const char* last = "") {
    Lang lang = all.concat(left, all.concat(all.literal(mark), all.concat(right, all.literal(last))));
    note_terminal(lang, Mode::kRaw);
    return lang;
  };
  Lang none = all.empty, either = all.unite(inside, before);
  Style style{join(none, "\"", none),         join(before, ":", after), join(none, "{", inside, "\""),
              join(none, "{", inside, "}"),   join(inside, "}", none),  join(before, ",", after, "\""),
              join(either, ",", after, "\""), join(none, "[", inside),  join(none, "[", inside, "]"),
              join(inside, "]", none),        join(before, ",", after), join(either, ",", after)};
  Symbol symbol;
  symbol.style = definitions().store.make(style);
  return add(symbol);
}

Symbol Builder::container(Symbol::Kind kind, u32 style, u32 lo, u32 hi) {
  require(style < symbols().size() && symbols()[style].style, "no such style");
  Symbol symbol = symbol_of(kind, lo, hi);
  symbol.style = symbols()[style].style;
  require(kind == Symbol::kObject || !symbol.style->spelled, "a spelled style is for objects");
  return symbol;
}

u32 Builder::array(u32 style, std::vector<u32> prefix, u32 rest, u32 lo, u32 hi) {
  prefix.push_back(rest);
  return add(container(Symbol::kArray, style, lo, hi), prefix);
}

u64 Builder::capacity(Lang lang, u64 needed) {
  u64 cap = std::max(kRoomy, needed), count = languages().count(lang, cap);
  return count == cap ? kImpossible : count;
}

u32 Builder::set(u32 style, Lang strings, Lang scalars, u32 containers, u32 lo, u32 hi, u32 distinct_items) {
  Symbol symbol = container(Symbol::kSet, style, lo, hi);
  Set set{languages().scope(strings), languages().scope(scalars), 0, true, distinct_items};
  require(distinct_items == 0 || distinct_items >= lo,
          "a tracked set needs as many different items as its least length");
  require(!set.scalars->nullable(), "a scalar cannot be empty");
  for (Lang lang : {set.strings, set.scalars}) {
    u64 count = capacity(lang, lo);
    set.capacity = plus(set.capacity, count);
    set.roomy &= count == 0 || count == kImpossible;
  }
  symbol.set = definitions().store.make(set);
  return add(symbol, {&containers, 1});
}

u32 Builder::object(u32 style, const std::vector<MemberSpec>& specs, std::vector<Region> regions, u32 witnesses, u32 lo,
                    u32 hi, bool flexible) {
  Symbol symbol = container(Symbol::kObject, style, lo, hi);
  Store& store = definitions().store;
  require(witnesses <= 16, "too many witnesses");
  u32 chains = 0;
  Span<Member> members = store.zeroed<Member>(specs.size());
  std::vector<u32> values;
  values.reserve(specs.size() + regions.size());
  for (u32 i = 0; i < members.size; ++i) {
    const MemberSpec& spec = specs[i];
    require(spec.chain >= -1 && spec.chain < (1 << 24), "no such chain");
    members[i] = {languages().text(spec.key, i), spec.value, static_cast<u32>(spec.chain), spec.required};
    chains = std::max(chains, static_cast<u32>(spec.chain + 1));
    values.push_back(spec.value);
  }

  std::stable_sort(regions.begin(), regions.end(), [](auto& x, auto& y) { return x.keys->id < y.keys->id; });
  for (Region& region : regions) {
    require(region.witnesses >> witnesses == 0, "no such witness");
    region.keys = languages().scope(region.keys);
    if (symbol.style->spelled) check_spelled(region);
    region.capacity = capacity(region.keys, u64{lo} + members.size);
    for (u32 k = 0; k < members.size && region.capacity != kImpossible; ++k)
      region.capacity -= languages().matches(region.keys, members[k].key->bytes);
    require(!region.witnesses || region.capacity == kImpossible, "a region with witnesses needs 2**20 keys");
    values.push_back(region.value);
  }
  if (const SpelledStyle* spelled = symbol.style->spelled)
    values.insert(values.end(), {spelled->first, spelled->separator});
  symbol.object = store.make(Object{members, store.copy(regions), chains, witnesses, flexible});
  return add(symbol, values);
}

bool Builder::can_produce(const Symbol& symbol) {
  const Symbols& all = symbols();
  auto productive = [&](u32 id) { return all[id].productive; };
  if (symbol.kind == Symbol::kTerminal) return languages().live(symbol.lang);
  if (symbol.lo > symbol.hi) return false;
  switch (symbol.kind) {
    case Symbol::kChoice:
      return std::any_of(symbol.parts.begin(), symbol.parts.end(), productive);
    case Symbol::kSequence:
      return std::all_of(symbol.parts.begin(), symbol.parts.end(), productive);
    case Symbol::kLoop:
    case Symbol::kArray:
      return std::all_of(symbol.parts.begin(), symbol.parts.begin() + std::min(symbol.lo, symbol.parts.size),
                         productive);
    case Symbol::kSet:
      return symbol.set->capacity >= symbol.lo || productive(symbol.parts[0]);
    case Symbol::kObject:
      return object_can_produce(symbol);
    default:
      return true;
  }
}

bool Builder::object_can_produce(const Symbol& symbol) {
  const Symbols& all = symbols();
  const Object& object = *symbol.object;
  u64 required = object.witnesses, possible = 0;
  for (const Member& member : object.members) {
    if (member.required && !all[member.value].productive) return false;
    required += member.required;
    possible += all[member.value].productive;
  }
  auto usable = [&](const Region& region) { return all[region.value].productive; };
  u32 met = 0;
  for (const Region& region : object.regions) met |= usable(region) ? region.witnesses : 0;
  return count_bits(met) == object.witnesses && required <= symbol.hi &&
         possible + free_capacity(object, usable) >= symbol.lo &&
         (!object.condition || Presence(all, symbol, {}, fuel()).can_be_met());
}

// The least fixed point: recursion alone produces nothing.
void Builder::settle() {
  Symbols& all = definitions().symbols;
  if (!unsettled_) return;
  all.relax(fuel(), [&](u32 id) {
    Symbol& symbol = all.own[id - all.first_id()];
    if (symbol.productive) return false;
    symbol.productive = can_produce(symbol);
    return symbol.productive;
  });
  unsettled_ = false;
}

bool Builder::is_productive(u32 symbol) {
  require(symbol < symbols().size(), "no such symbol");
  settle();
  return symbols()[symbol].productive;
}

// The comparison reads the output back as JSON, so nothing else may stand there.
void Builder::check_containers(u32 id) {
  std::vector<u32> pending{id};
  std::unordered_set<u32> seen{id};
  while (!pending.empty()) {
    const Symbol& symbol = symbols()[pending.back()];
    pending.pop_back();
    fuel().spend(4 + symbol.parts.size);
    if (symbol.kind >= Symbol::kArray || !symbol.productive) continue;
    require(symbol.kind == Symbol::kChoice, "a set's containers must be a choice of objects and arrays");
    for (u32 part : symbol.parts)
      if (seen.insert(part).second) pending.push_back(part);
  }
}

std::shared_ptr<Lexicon> Builder::freeze() {
  require(lexicon_ != nullptr, "only a vocabulary's builder can be frozen");
  settle();
  lexicon_->warm(terminals_);
  definitions().store.freeze();
  return std::move(lexicon_);
}

std::shared_ptr<Grammar> Builder::finish(u32 root) {
  require(grammar_ != nullptr, "only a grammar's builder can be finished");
  require(is_productive(root), "the root has no output");
  for (const Symbol& symbol : symbols().own) {
    if (symbol.kind != Symbol::kSet || !symbols()[symbol.parts[0]].productive) continue;
    check_containers(symbol.parts[0]);
    grammar_->compares_containers = true;
    grammar_->tracks_unique_items |= symbol.set->distinct_items != 0;
  }
  grammar_->root = root;
  grammar_->risky |= grammar_->lexicon->risky || !languages().spelling.ordinary;
  definitions().store.freeze();
  return std::move(grammar_);
}

}  // namespace tg

#include "completion.h"

namespace tg {
namespace {

// Punctuation is plain, so its shortest spelling is known.
Cost bytes_of(Lang punctuation) {
  TG_ASSERT(!punctuation->has(Expr::kHard));
  return punctuation->cost[0];
}

template <class... Costs>
Cost sum(Costs... costs) {
  Cost total = 0;
  ((total = plus(total, costs)), ...);
  return total;
}

// A key that is not known is priced as the longest that it may be.
Cost repeated_key(Lang keys) { return std::max<Cost>(keys->max_length, keys->cost[0]); }

// The brackets and commas that are left, if `items` more are to come.
Cost array_punctuation(const Item& item, const Style& style, u64 items) {
  bool is_after_item = item.step == Item::kAfterElement;
  TG_ASSERT(is_after_item || items > 0);
  Cost open = item.step == Item::kStart ? bytes_of(style.open_array) : 0;
  u64 commas = is_after_item ? items : items - 1;
  return sum(open, times(bytes_of(style.next_item), commas), bytes_of(style.close_array));
}

// The items that must still come. After an opening bracket or a comma, one must.
u64 items_owed(const Item& item, const Symbol& symbol, u32 written) {
  u32 at_least = item.step == Item::kAfterElement ? written : written + 1;
  return std::max(symbol.lo, at_least) - written;
}

}  // namespace

const std::vector<Cost>& Completions::measure_symbols() {
  if (settled_) return of_own_;
  of_own_.assign(symbols_.own.size(), kImpossible);
  symbols_.relax(store_.fuel, [&](u32 id) {
    Cost cost = symbols_[id].productive ? within_symbol({id, Item::kStart, 0, 0, nullptr, nullptr}) : kImpossible;
    Cost& known = of_own_[id - symbols_.first_id()];
    if (cost >= known) return false;
    known = cost;
    return true;
  });
  settled_ = true;
  return of_own_;
}

Cost Completions::of(const Position& position) {
  if (position.accepting) return 0;
  Cost best = kImpossible;
  for (Thread thread : position.threads) best = std::min(best, of(thread));
  return best;
}

Cost Completions::of(Thread thread) {
  TG_ASSERT(settled_);
  if (thread.scan->by_tag) return of_key_thread(thread.state, *thread.scan);
  Cost within_terminal = thread.state ? automaton_.distance(thread.state) : 1;  // a whole token counts as a byte
  return plus(within_terminal, after(*thread.scan));
}

// What follows a listed key depends on which key it is, so each that is still possible is priced.
Cost Completions::of_key_thread(State* state, const Scan& scan) {
  TG_ASSERT(scan.by_tag && state != automaton_.dead);
  if (state->final) return after_tag(scan, state->tag());
  const Spelling& spelling = languages_.spelling;
  Cost best = kImpossible;
  if (state->kind == State::kBetween) {
    for (const Text* key : state->expr->texts()) {
      store_.fuel.spend(key->bytes.size() / 4);
      Cost cost = spelling.byte_cost('"');
      for (size_t at = state->expr->at; at < key->bytes.size();)
        cost = plus(cost, spelling.char_cost(read_char(key->bytes, at), true));
      best = std::min(best, plus(cost, after_tag(scan, key->tag)));
    }
    return best;
  }
  store_.fuel.spend(32);
  for (u32 byte = 0; byte < 256; ++byte) {
    State* next = automaton_.step(state, static_cast<u8>(byte));
    if (next != automaton_.dead) best = std::min(best, plus(spelling.byte_cost(byte), of_key_thread(next, scan)));
  }
  return best;
}

Cost Completions::after_tag(const Scan& scan, u32 tag) {
  Cost best = kImpossible;
  for (Item item : scan.next) {
    parser_.resolve(item, tag, nullptr);
    best = std::min(best, plus(within_symbol(item), of_frame(item.frame)));
  }
  return best;
}

Cost Completions::after(Scan& scan) {
  if (scan.remaining != kUnmeasured) return scan.remaining;
  if (!scan.by_tag) return scan.remaining = after_tag(scan, kUnbounded);
  Cost best = kImpossible;
  for (const Item& item : scan.next) {
    const Symbol& symbol = symbols_[item.symbol];
    // Passing over members may swap each one that is owed for a dearer one.
    Cost dearest = dearest_member(*symbol.object, *symbol.style);
    Cost dearest_key = 0;
    u64 rank = u64{symbol.lo} + symbol.object->witnesses + item.progress->unknown;
    for (const Region& region : symbol.object->regions)
      if (symbol.lo > u64{item.progress->count} + 1 && symbols_[region.value].productive &&
          languages_.live(containers_.unseen_keys(item.progress, region)))
        dearest_key = std::max(dearest_key, free_key(item.progress, region, rank));
    // Under a condition, one member may also call for all the others.
    u64 conditioned = symbol.object->condition ? symbol.object->condition->levels.size : 0;
    Cost swapped = times(plus(dearest, dearest_key), u64{symbol.lo} + 1 + conditioned);
    best = std::min(best, sum(swapped, members_owed(item.progress, false), of_frame(item.frame)));
  }
  return scan.remaining = best;
}

// The dearest member, not counting the text of a free key.
Cost Completions::dearest_member(const Object& object, const Style& style) {
  if (const Cost* known = dearest_member_.find(&object)) return *known;
  store_.fuel.spend(object.members.size / 2);
  Cost dearest = 0;
  for (const Member& member : object.members)
    if (symbols_[member.value].productive)
      dearest = std::max(dearest, plus(member.key->cost[1], of_symbol(member.value)));
  for (const Condition::Level& level : object.condition ? object.condition->levels : Span<const Condition::Level>()) {
    const Member& member = object.members[level.member];
    for (u32 variant : symbols_[member.value].parts)
      if (symbols_[variant].productive) dearest = std::max(dearest, plus(member.key->cost[1], of_symbol(variant)));
  }
  for (const Region& region : object.regions)
    if (symbols_[region.value].productive) dearest = std::max(dearest, of_symbol(region.value));
  return dearest_member_.add(store_, &object, 0, plus(dearest, member_punctuation(style)));
}

// Older knots first, without recursion: a chain of frames is as long as the output is deep.
Cost Completions::of_frame(Frame* wanted) {
  if (!wanted->knot || wanted->knot->measured) return wanted->remaining;
  unmeasured_.assign(1, wanted->knot);
  while (!unmeasured_.empty()) {
    Knot* knot = unmeasured_.back();
    store_.fuel.spend(1 + knot->frames.size);
    if (knot->measured) {
      unmeasured_.pop_back();
      continue;
    }
    for (Frame& frame : knot->frames) {
      for (const Item& item : frame.returns) {
        Knot* older = item.frame->knot;
        if (older && older != knot && !older->measured) unmeasured_.push_back(older);
      }
    }
    if (unmeasured_.back() == knot) measure_frames(*knot);
  }
  return wanted->remaining;
}

// The frames of one knot may return to each other, so they are lowered until none improves.
void Completions::measure_frames(Knot& knot) {
  bool improved;
  do {
    improved = false;
    for (Frame& frame : knot.frames) {
      for (Item item : frame.returns) {
        TG_ASSERT(!item.frame->knot || item.frame->knot == &knot || item.frame->knot->measured);
        parser_.resolve(item, kUnbounded, nullptr);
        Cost cost = plus(within_symbol(item), item.frame->remaining);
        if (cost >= frame.remaining) continue;
        frame.remaining = cost;
        improved = true;
      }
    }
  } while (improved && knot.frames.size > 1);
  knot.measured = true;
}

Cost Completions::within_symbol(const Item& item) {
  if (item.step == Item::kEnd) return 0;
  const Symbol& symbol = symbols_[item.symbol];
  store_.fuel.spend(2);
  Cost cost = 0;
  switch (symbol.kind) {
    case Symbol::kTerminal:
      return automaton_.distance(automaton_.start(symbol.lang, symbol.mode));
    case Symbol::kToken:
      return 1;
    case Symbol::kChoice:
      cost = kImpossible;
      for (u32 part : symbol.parts) cost = std::min(cost, of_symbol(part));
      return cost;
    case Symbol::kSequence:
      store_.fuel.spend(symbol.parts.size / 8);
      for (u32 i = item.count; i < symbol.parts.size; ++i) cost = plus(cost, of_symbol(symbol.parts[i]));
      return cost;
    case Symbol::kLoop:
      return item.argument || item.count >= symbol.lo ? 0 : times(of_symbol(symbol.parts[0]), symbol.lo - item.count);
    case Symbol::kArray:
      return within_array(item, symbol);
    case Symbol::kSet:
      return within_set(item, symbol);
    default:
      return within_object(item, symbol);
  }
}

Cost Completions::within_array(const Item& item, const Symbol& symbol) {
  const Style& style = *symbol.style;
  if (item.step == Item::kStart && symbol.lo == 0) return bytes_of(style.empty_array);
  u64 owed = items_owed(item, symbol, item.count);
  Cost cost = array_punctuation(item, style, owed);
  // Each item of the prefix has its own symbol, and the rest share the last.
  u32 at = item.count;
  for (; owed > 0 && at + 1 < symbol.parts.size; ++at, --owed) {
    store_.fuel.spend(1);
    cost = plus(cost, of_symbol(symbol.item(at)));
  }
  return plus(cost, times(of_symbol(symbol.item(at)), owed));
}

// Each item that is owed is priced at the dearest that it may have to be.
Cost Completions::within_set(const Item& item, const Symbol& symbol) {
  const Style& style = *symbol.style;
  if (item.step == Item::kStart && symbol.lo == 0) return bytes_of(style.empty_array);
  const Progress* progress = item.progress ? item.progress : containers_.start(item.symbol);
  u64 owed = items_owed(item, symbol, progress->count);
  Cost cost = array_punctuation(item, style, owed);
  if (owed == 0) return cost;

  u64 rank = owed + progress->unknown;
  Lang strings = containers_.unseen(symbol.set->strings, progress->strings);
  Lang scalars = containers_.unseen(symbol.set->scalars, progress->others);
  Cost quotes = 2 * bytes_of(style.quote);
  std::vector<Cost> prices;
  for (const Example& example : languages_.shortest(strings, rank, true)) prices.push_back(example.cost + quotes);
  Cost begun = kImpossible;  // a string whose opening quote is written
  if (!prices.empty()) begun = prices[std::min<size_t>(progress->unknown, prices.size() - 1)] - bytes_of(style.quote);
  for (const Example& example : languages_.shortest(scalars, rank, false)) prices.push_back(example.cost);
  std::sort(prices.begin(), prices.end());
  // Containers are priced only to tell whether they can be spelled: a budget refuses them.
  Cost each = std::min(prices.size() >= rank ? prices[rank - 1] : kImpossible, of_symbol(symbol.parts[0]));
  if (item.step == Item::kUniqueString) return sum(cost, begun, times(each, owed - 1));
  return plus(cost, times(each, owed));
}

Cost Completions::within_object(const Item& item, const Symbol& symbol) {
  const Style& style = *symbol.style;
  const Progress* progress = item.progress ? item.progress : containers_.start(item.symbol);
  if (style.spelled) return within_spelled_object(item, progress);
  if (item.step == Item::kColon) return plus(bytes_of(style.colon), value_and_rest(progress, item.argument));
  if (item.step == Item::kValue) return value_and_rest(progress, item.argument);
  Cost owed = members_owed(progress, item.step == Item::kKey);
  auto without_comma = [&] {
    TG_ASSERT(owed >= bytes_of(style.next_key));
    return owed >= kImpossible ? owed : owed - bytes_of(style.next_key);
  };
  switch (item.step) {
    case Item::kStart:
      if (owed == bytes_of(style.close_object)) return bytes_of(style.empty_object);
      return plus(bytes_of(style.open_object), without_comma());
    case Item::kKey:
      return without_comma();
    default:
      return owed;
  }
}

Cost Completions::within_spelled_object(const Item& item, const Progress* progress) {
  const Symbol& symbol = symbols_[item.symbol];
  const SpelledStyle& style = *symbol.style->spelled;
  auto after_free_key = [&](const Progress* after, u32 region_symbol) {
    Span<const u32> around = symbols_[region_symbol].parts;
    Cost again = around.size == 3 ? plus(repeated_key(after->last_key), of_symbol(around[2])) : 0;
    return sum(of_symbol(around[1]), again, members_owed(after, false));
  };
  switch (item.step) {
    case Item::kStart:
    case Item::kKey: {
      Cost owed = members_owed(progress, item.step == Item::kKey);
      if (owed == 0 || owed >= kImpossible) return owed;
      return plus(owed - of_symbol(style.separator), item.step == Item::kStart ? of_symbol(style.first) : 0);
    }
    case Item::kFreeKey: {
      const Region& region = symbol.object->regions[item.argument];
      return plus(free_key(progress, region, 1 + progress->unknown),
                  after_free_key(containers_.after_key(progress, region, nullptr), region.value));
    }
    case Item::kColon:
      return after_free_key(progress, item.argument);
    case Item::kKeyAgain:
      return plus(repeated_key(progress->last_key), value_and_rest(progress, item.argument));
    case Item::kValue:
      return value_and_rest(progress, item.argument);
    case Item::kAfterMember:
      return members_owed(containers_.after_member(progress, item.argument), false);
    default:
      return members_owed(progress, false);
  }
}

Cost Completions::value_and_rest(const Progress* progress, u32 value) {
  if (!progress->writing) return plus(of_symbol(value), members_owed(progress, false));
  Span<const u32> variants = symbols_[value].parts;
  Cost best = kImpossible;
  for (u32 variant = 0; variant < variants.size; ++variant)
    best = std::min(best, value_and_rest(containers_.after_variant(progress, variant), variants[variant]));
  return best;
}

// The members that must still come, each with the comma before it, and the closing brace.
Cost Completions::members_owed(const Progress* progress, bool at_least_one) {
  if (progress->remaining[at_least_one] != kUnmeasured) return progress->remaining[at_least_one];
  const Symbol& symbol = symbols_[progress->symbol];
  const Object& object = *symbol.object;
  const Style& style = *symbol.style;
  store_.fuel.spend(object.members.size / 64 + object.regions.size);

  Cost cost = style.spelled ? 0 : bytes_of(style.close_object);
  u64 required = 0;
  containers_.for_each_open_required(progress, [&](u32 i) {
    if (is_conditioned(object, i)) return;
    cost = plus(cost, member_price(object.members[i], object.members[i].value, style));
    ++required;
  });
  store_.fuel.spend(required / 2);
  u64 wanted = std::max<u64>(symbol.lo - std::min(symbol.lo, progress->count), at_least_one);
  wanted -= std::min(wanted, required);
  if (object.condition) {
    auto price = [&](const Member& member, u32 variant) { return member_price(member, variant, style); };
    std::vector<Cost> by_count = containers_.presence(*progress).cheapest_by_count(price);
    u64 fewest = progress->count + required + object.witnesses - count_bits(progress->met);
    Cost best = kImpossible;
    for (u64 count = 0; count < by_count.size() && fewest + count <= symbol.hi; ++count)
      if (by_count[count] < best)
        best = std::min(best, plus(by_count[count], keys_owed(progress, wanted - std::min(wanted, count))));
    cost = plus(cost, best);
  } else {
    cost = plus(cost, keys_owed(progress, wanted));
  }
  if (settled_) progress->remaining[at_least_one] = cost;
  return cost;
}

// The witnesses, and as many other members as it takes to make `wanted`.
Cost Completions::keys_owed(const Progress* progress, u64 wanted) {
  u64 unmet = symbols_[progress->symbol].object->witnesses - count_bits(progress->met);
  u64 extras = wanted - std::min(wanted, unmet);
  Cost cost = 0;
  // Free keys must all differ, so each is priced as the longest of as many as there may be.
  u64 rank = unmet + extras + progress->unknown;
  if (unmet > 0) cost = plus(cost, witnesses_owed(progress, rank));
  if (extras > 0) cost = plus(cost, extras_owed(progress, extras, rank));
  return cost;
}

// One free member for each witness that the object still lacks.
Cost Completions::witnesses_owed(const Progress* progress, u64 rank) {
  const Object& object = *symbols_[progress->symbol].object;
  Cost cost = 0;
  for (u32 bit = 0; bit < object.witnesses; ++bit) {
    if (progress->met >> bit & 1) continue;
    Cost best = kImpossible;
    for (const Region& region : object.regions)
      if (region.witnesses >> bit & 1) best = std::min(best, free_member_price(progress, region, rank));
    cost = plus(cost, best);
  }
  return cost;
}

// Members that only make up the number: the cheapest optional ones, until free ones are cheaper and enough.
Cost Completions::extras_owed(const Progress* progress, u64 count, u64 rank) {
  const Symbol& symbol = symbols_[progress->symbol];
  const Object& object = *symbol.object;
  u64 capacity = free_capacity(object, [&](const Region& region) { return symbols_[region.value].productive; });
  u64 free_left = capacity - std::min(capacity, progress->free_count());
  Cost free_price = free_extra(progress, rank, capacity == kImpossible);

  store_.fuel.spend(object.members.size / 2);
  std::vector<Cost> prices;
  for (u32 i = 0; i < object.members.size; ++i)
    if (!progress->is_closed(i) && !object.members[i].required && !is_conditioned(object, i))
      prices.push_back(member_price(object.members[i], object.members[i].value, *symbol.style));
  size_t usable = std::min<u64>(prices.size(), count);
  std::partial_sort(prices.begin(), prices.begin() + usable, prices.end());

  Cost cost = 0;
  for (size_t i = 0; i < usable; ++i, --count) {
    if (prices[i] >= free_price && free_left >= count) break;
    cost = plus(cost, prices[i]);
  }
  return count > free_left ? kImpossible : plus(cost, times(free_price, count));
}

// A region with endless keys serves every time. Without one, any region may be the last with a key left.
Cost Completions::free_extra(const Progress* progress, u64 rank, bool has_endless_keys) {
  Cost cheapest_endless = kImpossible, dearest_scarce = 0;
  for (const Region& region : symbols_[progress->symbol].object->regions) {
    if (!symbols_[region.value].productive) continue;
    if (region.capacity == kImpossible)
      cheapest_endless = std::min(cheapest_endless, free_member_price(progress, region, rank));
    else if (languages_.live(containers_.unseen_keys(progress, region)))
      dearest_scarce = std::max(dearest_scarce, free_member_price(progress, region, rank));
  }
  return has_endless_keys ? cheapest_endless : dearest_scarce;
}

// All of a member but its key's text and its value, from the comma before it.
Cost Completions::member_punctuation(const Style& style) const {
  if (style.spelled) return of_symbol(style.spelled->separator);
  return sum(bytes_of(style.next_key), bytes_of(style.quote), bytes_of(style.colon));
}

Cost Completions::member_price(const Member& member, u32 value, const Style& style) const {
  return sum(member_punctuation(style), style.spelled ? 0 : member.key->cost[1], of_symbol(value));
}

Cost Completions::free_member_price(const Progress* progress, const Region& region, u64 rank) {
  const Style& style = *symbols_[progress->symbol].style;
  Cost again = repeats_key(symbols_, style, region) ? repeated_key(region.keys) : 0;
  return sum(member_punctuation(style), free_key(progress, region, rank), again, of_symbol(region.value));
}

// Enough for any of the region's `rank` shortest unused keys.
Cost Completions::free_key(const Progress* progress, const Region& region, u64 rank) {
  if (region.keys != languages_.any_text || !languages_.spelling.ordinary)
    return nth_shortest(containers_.unseen_keys(progress, region), rank, !symbols_[progress->symbol].style->spelled);
  constexpr u64 kOneByteChars = 93;
  u64 needed = symbols_[progress->symbol].object->members.size + progress->free_count() + rank;
  Cost length = 1;
  for (u64 keys = kOneByteChars; keys < needed; keys *= kOneByteChars) ++length;
  return length;
}

Cost Completions::nth_shortest(Lang e, u64 rank, bool json) {
  TG_ASSERT(rank > 0);
  if (rank == 1) return languages_.distance(e, json);
  if (const Cost* known = nth_shortest_.find(e, 2 * rank + json)) return *known;
  std::vector<Example> examples = languages_.shortest(e, rank, json);
  return nth_shortest_.add(store_, e, 2 * rank + json, examples.empty() ? kImpossible : examples.back().cost);
}

}  // namespace tg

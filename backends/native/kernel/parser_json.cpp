// The parser's steps through arrays, sets and objects.
#include "output.h"
#include "parser.h"

namespace tg {

// Before a close that may be refused as a repeat, the comma must allow the same whitespace as the close.
void Parser::expect_comma(Lang tight, Lang padded, const Item& next) {
  expect(next.frame->compared ? padded : tight, next);
}

void Parser::expand_array(const Item& item, const Symbol& symbol) {
  const Style& style = *symbol.style;
  bool has_room = item.count < symbol.hi && symbols_[symbol.item(item.count)].productive;
  if (item.step == Item::kStart) {
    if (symbol.lo == 0) expect(style.empty_array, end_of(item.frame));
    if (has_room) expect(style.open_array, item.then(Item::kElement));
  } else if (item.step == Item::kElement) {
    Item next = item.then(Item::kAfterElement);
    // Without a maximum, all counts past the minimum and the prefix are alike.
    if (symbol.hi != kUnbounded || item.count < std::max(symbol.lo, symbol.parts.size - 1)) ++next.count;
    call(symbol.item(item.count), next);
  } else {
    if (item.count >= symbol.lo) expect(style.close_array, end_of(item.frame));
    if (has_room) expect_comma(style.next_item, style.padded_next_item, item.then(Item::kElement));
  }
}

void Parser::expand_set(const Item& from, const Symbol& symbol) {
  const Style& style = *symbol.style;
  Item item = from;
  if (item.step == Item::kStart) item.progress = containers_.start(item.symbol);
  Lang strings = containers_.unseen(symbol.set->strings, item.progress->strings);
  Lang scalars = containers_.unseen(symbol.set->scalars, item.progress->others);
  if (item.step == Item::kElement) {
    if (languages_.live(strings)) expect(style.quote, item.then(Item::kUniqueString));
    expect(scalars, item.then(Item::kReadScalar));
    call(symbol.parts[0], item.then(Item::kReadContainer));
  } else if (item.step == Item::kUniqueString) {
    expect(strings, string_mode(symbol.set->strings, languages_), item.then(Item::kReadString));
  } else {
    bool first = item.step == Item::kStart;
    if (item.progress->count >= symbol.lo) expect(first ? style.empty_array : style.close_array, end_of(item.frame));
    bool any_left = symbols_[symbol.parts[0]].productive || languages_.live(strings) || languages_.live(scalars);
    if (item.progress->count >= symbol.hi || !any_left) return;
    if (first) expect(style.open_array, item.then(Item::kElement));
    else expect_comma(style.next_item, style.padded_next_item, item.then(Item::kElement));
  }
}

void Parser::expand_object(const Item& from, const Symbol& symbol) {
  const Style& style = *symbol.style;
  if (style.spelled) return expand_spelled_object(from, symbol);
  Item item = from;
  if (item.step == Item::kColon) return expect(style.colon, item.then(Item::kValue, item.argument));
  if (item.step == Item::kValue) return call_value(item, item.argument);
  bool first = item.step == Item::kStart;
  if (first) item.progress = containers_.start(item.symbol);
  const Progress::Options& options = containers_.options(item.progress);
  if (item.step == Item::kKey) {
    for (Lang keys : options.members) expect(keys, Mode::kJson, item.then(Item::kReadMember));
    for (u32 index : options.regions) {
      const Region& region = symbol.object->regions[index];
      Lang keys = containers_.unseen_keys(item.progress, region);
      expect(keys, string_mode(region.keys, languages_), item.then(Item::kReadKey, index));
    }
    return;
  }
  if (options.can_close) expect(first ? style.empty_object : style.close_object, end_of(item.frame));
  if (options.members.empty() && options.regions.empty()) return;
  if (first) expect(style.open_object, item.then(Item::kKey));
  else expect_comma(style.next_key, style.padded_next_key, item.then(Item::kKey));
}

// Each member is a symbol that spells its own key. A free key stands between the parts of its region's symbol.
void Parser::expand_spelled_object(Item item, const Symbol& symbol) {
  const Object& object = *symbol.object;
  if (item.step == Item::kStart) item.progress = containers_.start(item.symbol);
  switch (item.step) {
    case Item::kKey: {
      const Progress::Options& options = containers_.options(item.progress);
      for (Lang keys : options.members)
        for (const Text* key : keys->texts()) call_spelled_member(item, key->tag);
      for (u32 index : options.regions)
        call(symbols_[object.regions[index].value].parts[0], item.then(Item::kFreeKey, index));
      return;
    }
    case Item::kFreeKey:
      return expect(containers_.unseen_keys(item.progress, object.regions[item.argument]),
                    item.then(Item::kReadKey, item.argument));
    case Item::kColon: {
      Span<const u32> around = symbols_[item.argument].parts;
      return call(around[1], around.size == 3 ? item.then(Item::kKeyAgain, around[2]) : item.then(Item::kAfterValue));
    }
    case Item::kKeyAgain:
      return expect(item.progress->last_key, item.then(Item::kValue, item.argument));
    case Item::kValue:
      return call_value(item, item.argument);
    case Item::kAfterMember:
      item.progress = containers_.after_member(item.progress, item.argument);
      return add(item.then(Item::kAfterValue));
    default: {
      const Progress::Options& options = containers_.options(item.progress);
      const SpelledStyle& style = *symbol.style->spelled;
      if (options.can_close) add(end_of(item.frame));
      if (options.members.empty() && options.regions.empty()) return;
      call(item.step == Item::kStart ? style.first : style.separator, item.then(Item::kKey));
    }
  }
}

void Parser::call_spelled_member(const Item& item, u32 member) {
  const Object& object = *symbols_[item.symbol].object;
  Item next = item.then(Item::kAfterMember, member);
  if (!is_conditioned(object, member)) return call(object.members[member].value, next);
  next.progress = containers_.after_member(item.progress, member);
  call_value(next, object.members[member].value);
}

// For a member of a condition, only the variants that leave it a way to be met.
void Parser::call_value(const Item& item, u32 value) {
  Item next = item.then(Item::kAfterValue);
  if (!item.progress->writing) return call(value, next);
  Span<const u32> variants = symbols_[value].parts;
  for (u32 variant = 0; variant < variants.size; ++variant) {
    if (!symbols_[variants[variant]].productive) continue;
    next.progress = containers_.after_variant(item.progress, variant);
    if (containers_.presence(*next.progress).can_be_met()) call(variants[variant], next);
  }
}

std::string Parser::text_read(const Scan& scan, std::string_view output) {
  if (!scan.by_text) return {};
  for (const Item& item : scan.next)
    if (const SpelledStyle* style = item.step == Item::kReadKey ? symbols_[item.symbol].style->spelled : nullptr)
      return text_after(style->key_marks, output, store_.fuel);
  return last_value(output, store_.fuel);
}

// Reading a long value back for each token that might close it would take quadratic time. So if it is known to be new,
// the token is read as if it were unknown, and that stands unless the text could have been the last one left.
Position* Parser::try_token(const Position& position, std::string_view output, size_t from, OpenValues& values) {
  struct Reset {
    Trial& trial;
    ~Reset() { trial.values = nullptr; }
  } reset{trial_ = {&values, from, output.size() - from, false}};
  Position* next = read(position, output, from);
  if (!next || !trial_.skipped_a_text) return next;
  auto has_another_text = [&](Thread thread) {
    if (!thread.state || !thread.scan->uninformed) return true;
    const State& state = *thread.state;
    Lang all = state.expr->op == Op::kExcept ? state.expr->a : state.expr;
    if (state.kind != State::kBetween) return string_mode(all, languages_) == Mode::kLooseJson && all->max_length > 1;
    return languages_.count(state.expr, 2) == 2;
  };
  if (std::all_of(next->threads.begin(), next->threads.end(), has_another_text)) return next;
  trial_ = {};
  return read(position, output, from);
}

// Whether the JSON value that the scan has read differs from all that it is compared with, in the token too.
bool Parser::is_surely_new(const Scan& scan, std::string_view output) {
  if (!trial_.values || !scan.by_text) return false;
  auto is_container = [](const Item& item) { return item.step == Item::kEnd && item.frame->compared; };
  for (const Item& item : scan.next) {
    if (is_container(item) || item.step <= Item::kReadMember) continue;
    if (scan.scarce || item.step == Item::kReadScalar || symbols_[item.symbol].style->spelled) return false;
  }
  u64 size = trial_.values->size_of_last(output, trial_.from, store_.fuel);
  if (size <= trial_.length) return false;
  for (const Item& item : scan.next)
    for (const Item& caller : is_container(item) ? item.frame->returns : Span<const Item>())
      if (caller.step == Item::kReadContainer && Containers::has_seen_size(caller.progress, size)) return false;
  return trial_.skipped_a_text = true;
}

void Parser::classify(Scan& scan) const {
  auto is_scarce = [](const Region& region) { return region.capacity != kImpossible; };
  for (const Item& item : scan.next) {
    scan.by_tag |= item.step == Item::kReadMember;
    if (item.step == Item::kEnd && item.frame->compared) scan.by_text = scan.may_fail = true;
    if (item.step == Item::kValue && item.progress->last_key) scan.uninformed |= item.progress->unknown > 0;
    if (item.step <= Item::kReadMember) continue;
    const Symbol& symbol = symbols_[item.symbol];
    scan.by_text = true;
    scan.uninformed |= item.progress->unknown > 0;
    if (symbol.set) scan.scarce |= !symbol.set->roomy;
    else scan.scarce |= std::any_of(symbol.object->regions.begin(), symbol.object->regions.end(), is_scarce);
  }
}

u32 Parser::distinct_items_of(const Item& item) const {
  const Set* set = symbols_[item.symbol].set;
  return set ? set->distinct_items : 0;
}

u8 Parser::surroundings(const Item& item) const {
  // The first element is expected before the opening bracket has been read.
  bool has_begun = item.progress && (item.step != Item::kElement || item.progress->free_count() > 0);
  return has_begun && distinct_items_of(item) ? kInTrackedSet : item.frame->surroundings;
}

void Parser::locate_frames(const Knot& knot) {
  for (bool changed = true; changed;) {
    changed = false;
    for (Frame& frame : knot.frames) {
      u8 before = frame.surroundings;
      store_.fuel.spend(1 + frame.returns.size);
      for (const Item& item : frame.returns) frame.surroundings |= surroundings(item);
      changed |= frame.surroundings != before;
    }
  }
}

u8 Parser::surroundings(Position& position) {
  if (position.surroundings) return position.surroundings;
  u8 all = 0;
  for (Thread thread : position.threads) {
    store_.fuel.spend(thread.scan->next.size);
    // Between the CR and LF that follow an opening bracket, no other thread shows that the set has begun.
    bool is_past_bracket = thread.state && !thread.state->first.has('[');
    for (const Item& item : thread.scan->next)
      all |= is_past_bracket && item.step == Item::kElement && distinct_items_of(item) ? kInTrackedSet
                                                                                       : surroundings(item);
  }
  return position.surroundings = all;
}

u32 Parser::distinct_items_of_next_set(const Position& position) {
  u32 least = 0;
  for (Thread thread : position.threads) {
    if (!thread.state || !thread.state->first.has('[')) continue;
    store_.fuel.spend(thread.scan->next.size);
    for (const Item& item : thread.scan->next)
      if (u32 distinct_items = item.step == Item::kElement ? distinct_items_of(item) : 0)
        least = least ? std::min(least, distinct_items) : distinct_items;
  }
  return least;
}

}  // namespace tg

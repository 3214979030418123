#include "automaton.h"

namespace tg {
namespace {

// The places inside a character's spelling. Each reads a digit worth `weight`, or a fixed letter.
struct Place {
  u32 weight, radix;
  char letter;
  u8 left;
};
constexpr u32 kHexUnit = 0, kHighSurrogate = 4, kLowSurrogate = 9, kUtf8 = 12;
constexpr Place kPlaces[] = {
    {1 << 12, 16, 0, 4},  {1 << 8, 16, 0, 3},  {1 << 4, 16, 0, 2},    {1, 16, 0, 1},         // \uXXXX
    {1 << 14, 16, 0, 8},  {1 << 10, 16, 0, 7}, {1 << 10, 1, '\\', 6}, {1 << 10, 1, 'u', 5},  // after \ud8..\udb
    {1 << 10, 1, 'd', 4}, {1 << 8, 4, 0, 3},   {1 << 4, 16, 0, 2},    {1, 16, 0, 1},         // its low half
    {1 << 12, 64, 0, 3},  {1 << 6, 64, 0, 2},  {1, 64, 0, 1},                                // UTF-8
};
constexpr Range kAstral{0x10000, kLastChar};

int digit_at(u32 place, u8 byte) {
  if (place >= kUtf8) return is_continuation(byte) ? byte & 0x3F : -1;
  char letter = kPlaces[place].letter;
  if (letter) return byte == letter || (letter == 'd' && byte == 'D') ? 0 : -1;
  return hex_value(byte) - (place == kLowSurrogate ? 12 : 0);
}

// The characters that a range stands for at a place.
Range chars_at(u32 place, Range range) {
  u32 offset = place >= kHighSurrogate && place < kUtf8 ? kAstral.lo : 0;
  return {range.lo + offset, range.hi + offset};
}

// Whether it may also turn out to begin a surrogate pair.
bool may_pair(u32 place, Range range) {
  return place < kHighSurrogate && range.lo < kFirstSurrogate && range.hi > kFirstSurrogate;
}

// What is left after the interval's characters within the range, or null if they have no such spelling.
Lang after_interval(const Moves& moves, const Partition::Interval* interval, Range range, bool skip_printable) {
  u32 lo = std::max(interval->start, range.lo), hi = std::min(interval[1].start - 1, range.hi);
  bool spelled = interval->index != kUnbounded && !(skip_printable && is_printable(lo) && is_printable(hi));
  return spelled ? moves.next[interval->index] : nullptr;
}

// Whether its distance is known without a search.
bool is_measured(Lang e) { return !e->has(Expr::kHard) || e->nullable(); }

struct SlotMap {
  u8 slots[256] = {};
  ByteSet bytes;
  u32 count = 1;

  template <class SlotOf>
  explicit SlotMap(SlotOf slot_of) {
    for (u32 byte = 0; byte < 256; ++byte) {
      u32 slot = slot_of(static_cast<u8>(byte));
      slots[byte] = static_cast<u8>(slot), count = std::max(count, slot + 1);
      if (slot) bytes.add(byte);
    }
  }
};

const SlotMap kNoSlots([](u8) { return 0u; });
const SlotMap kAnyContinuation([](u8 byte) { return u32{is_continuation(byte)}; });
const SlotMap kEachContinuation([](u8 byte) { return is_continuation(byte) ? byte - 0x7Fu : 0u; });
const SlotMap kEscapeSlots([](u8 byte) {
  return static_cast<u32>(std::string_view("0123456789abcdefABCDEF\"\\/nrtu").find(static_cast<char>(byte)) + 1);
});

}  // namespace

Automaton::Automaton(Store& store, Languages& languages, const Automaton* base)
    : store_(store), languages_(languages), base_(base) {
  dead = base ? base->dead : intern(State::kBetween, Mode::kRaw, languages.nothing);
}

void Automaton::freeze() {
  for (State* state : own_) state->shared = true;
}

State* Automaton::start(Lang e, Mode mode) { return languages_.live(e) ? intern(State::kBetween, mode, e) : dead; }

State* Automaton::intern(State::Kind kind, Mode mode, Lang expr, u32 place, Range range) {
  store_.fuel.spend(2);
  u64 hash = mix(mix(kind << 16 | static_cast<u32>(mode) << 8 | place, expr), pack(range.lo, range.hi));
  auto same = [&](const State& s) {
    return s.expr == expr && s.kind == kind && s.mode == mode && s.place == place && Range{s.lo, s.hi} == range;
  };
  auto home = [&](const Automaton* layer) { return layer->languages_.owns(expr->id) ? &expr->first_state : nullptr; };
  if (State* found = states_.find(hash, same, home(this))) return found;
  if (base_ && base_->languages_.holds(expr))
    if (State* found = base_->states_.find(hash, same, home(base_))) return found;

  TG_ASSERT(!expr->has(Expr::kLooks));  // a terminal is a whole scope
  store_.count_state();
  State draft{};
  draft.kind = kind, draft.mode = mode, draft.expr = expr, draft.place = static_cast<u8>(place);
  draft.lo = range.lo, draft.hi = range.hi;
  draft.slots = kNoSlots.slots, draft.distance = kUnmeasured;
  u32 slot_count = 1;
  if (kind == State::kClosed) draft.accepting = draft.final = true, draft.distance = 0;
  else slot_count = kind == State::kBetween ? describe_between(draft) : describe_inside(draft);
  State* state = new (store_.allocate(sizeof(State) + slot_count * sizeof(State*))) State(draft);
  std::fill_n(state->next(), slot_count, nullptr);
  state->knows_loops = kind != State::kBetween || !draft.tabled || expr->max_length != kUnbounded;
  if (!base_) own_.push_back(state);
  return states_.insert(store_, hash, state, home(this));
}

u32 Automaton::describe_between(State& s) {
  Lang e = s.expr;
  bool json = is_json(s.mode), wide = e->has(Expr::kWide);
  s.first = {{e->first[0], e->first[1], 0, wide ? ~u64{0} : 0}};
  s.alphabets = alphabets_within(e->first[0], e->first[1]) & (wide ? kEveryAlphabet : ~kWideAlphabets);
  if (json) {
    constexpr u64 kControls = 0xFFFFFFFF;
    bool escapes = wide || e->first[0] & kControls || e->may_start('"') || e->may_start(0x7F);
    if (escapes || s.mode == Mode::kLooseJson) s.first.add('\\');
    s.first.words[0] &= ~kControls;
    if (e->nullable()) s.first.add('"');
    else s.first.remove('"');
  }
  s.accepting = !json && e->nullable();
  s.final = !json && e->max_length == 0;
  if (is_measured(e)) s.distance = distance_of(e, s.mode);
  s.tabled = !e->has(Expr::kSimple) && !(e->op == Op::kExcept && e->a == languages_.any_text);
  if (!s.tabled) return 1;
  const Partition* partition = languages_.partition(e);
  s.slots = partition->slots;
  return partition->slot_count;
}

u32 Automaton::describe_inside(State& s) {
  const Place& place = kPlaces[s.place];
  bool settled = s.kind == State::kSettled;
  bool any_digit = settled && s.hi - s.lo + 1 == place.weight * place.radix;
  const SlotMap& continuations = any_digit ? kAnyContinuation : kEachContinuation;
  const SlotMap& map = s.place < kUtf8 ? kEscapeSlots : continuations;
  s.slots = map.slots, s.first = map.bytes, s.tabled = true;
  if (settled && is_measured(s.expr) && languages_.spelling.ordinary)
    s.distance = plus(distance_of(s.expr, s.mode), place.left);
  return map.count;
}

State* Automaton::learn_step(State* state, u8 byte) {
  State* next;
  if (!state->first.has(byte)) next = dead;
  else if (state->kind == State::kBetween) next = step_between(state, byte);
  else if (state->kind == State::kEscape) next = step_escape(state->expr, state->mode, byte);
  else next = step_inside(state, byte);
  if (!state->tabled) return next;
  TG_ASSERT(!state->shared);  // it got all its transitions before it was frozen
  return state->next()[state->slots[byte]] = next;
}

size_t Automaton::skip_counted(State*& state, std::string_view text) {
  Lang e = state->expr;
  if (e->op != Op::kRepeat || e->hi == kUnbounded || e->a->op != Op::kChars) return 0;
  if (state->shared || state->kind != State::kBetween || !is_json(state->mode)) return 0;
  auto is_counted = [&](u8 byte) { return byte < 0x80 && !needs_escape(byte) && e->may_start(byte); };
  u32 count = 0;
  while (count < text.size() && count < e->hi && is_counted(static_cast<u8>(text[count]))) ++count;
  if (count) state = start(languages_.repeat(e->a, e->lo - std::min(e->lo, count), e->hi - count), state->mode);
  return count;
}

State* Automaton::step_between(State* state, u8 byte) {
  Lang e = state->expr;
  Mode mode = state->mode;
  if (byte >= 0x80) return is_lead(byte) ? partway(e, mode, kUtf8 + 4 - size_from_lead(byte), lead_range(byte)) : dead;
  if (is_json(mode) && byte == '"') return closed(e->op == Op::kLiterals ? e->texts()[0]->tag : kUnbounded);
  if (!is_json(mode) || byte != '\\') return start(languages_.derive(e, byte), mode);
  auto possible = [&](char letter) { return step_escape(e, mode, letter) != dead; };
  bool any = std::any_of(kEscapeLetters.begin(), kEscapeLetters.end(), possible) || possible('u');
  return any ? intern(State::kEscape, mode, e) : dead;
}

State* Automaton::step_escape(Lang e, Mode mode, u8 byte) {
  if (byte == 'u') return partway(e, mode, kHexUnit, {0, 0xFFFF});
  size_t letter = kEscapeLetters.find(static_cast<char>(byte));
  if (letter == std::string_view::npos || (byte == '/' && mode != Mode::kLooseJson)) return dead;
  return start(languages_.derive(e, kEscapedChars[letter]), mode);
}

State* Automaton::step_inside(State* state, u8 byte) {
  const Place& place = kPlaces[state->place];
  int digit = digit_at(state->place, byte);
  if (digit < 0) return dead;
  u32 lo = state->lo - state->lo % (place.weight * place.radix) + digit * place.weight;
  Range range{std::max(lo, state->lo), std::min(lo + place.weight - 1, state->hi)};
  if (range.lo > range.hi) return dead;
  if (state->kind == State::kSettled) {
    if (place.left == 1) return start(state->expr, state->mode);
    return intern(State::kSettled, state->mode, state->expr, state->place + 1, {range.lo - lo, range.hi - lo});
  }
  if (state->place == kHexUnit + 1 && lo >= kFirstSurrogate && lo < 0xDC00) {
    // A pair spells its character less 0x10000.
    u32 first = (lo - kFirstSurrogate) << 10;
    return partway(state->expr, state->mode, kHighSurrogate, {first, first + 0x3FFFF});
  }
  if (place.left > 1) return partway(state->expr, state->mode, state->place + 1, range);
  u32 c = chars_at(state->place, range).lo;
  if (is_printable(c) && state->mode != Mode::kLooseJson) return dead;
  return start(languages_.derive(state->expr, c), state->mode);
}

State* Automaton::partway(Lang e, Mode mode, u32 place, Range range) {
  Survey found = survey(e, chars_at(place, range), mode != Mode::kLooseJson);
  if (!found.any_live && !(may_pair(place, range) && survey(e, kAstral, false).any_live)) return dead;
  if (!found.only) return intern(State::kPartway, mode, e, place, range);
  u32 block = kPlaces[place].weight * kPlaces[place].radix;
  return intern(State::kSettled, mode, found.only, place, {range.lo % block, range.hi % block});
}

Automaton::Survey Automaton::survey(Lang e, Range range, bool skip_printable) {
  const Moves& moves = languages_.moves(e);
  Survey found{false, nullptr};
  bool uniform = !(skip_printable && range.lo < 0x7F && range.hi >= 0x20);
  for (auto* interval = moves.partition->interval_of(range.lo); interval->start <= range.hi; ++interval) {
    store_.fuel.spend(1);
    Lang next = after_interval(moves, interval, range, skip_printable);
    bool live = next && languages_.live(next);
    uniform &= live && (!found.only || found.only == next);
    found = {found.any_live || live, next};
    if (found.any_live && !uniform) break;
  }
  return {found.any_live, uniform ? found.only : nullptr};
}

// The distance after the best character of the range.
Cost Automaton::nearest(Lang e, Mode mode, Range range) {
  const Moves& moves = languages_.moves(e);
  Cost best = kImpossible;
  for (auto* interval = moves.partition->interval_of(range.lo); interval->start <= range.hi; ++interval) {
    store_.fuel.spend(1);
    if (Lang next = after_interval(moves, interval, range, mode != Mode::kLooseJson))
      best = std::min(best, languages_.distance(next, is_json(mode)));
  }
  return best;
}

Cost Automaton::distance_of(Lang e, Mode mode) {
  return plus(languages_.distance(e, is_json(mode)), is_json(mode) ? languages_.spelling.byte_cost('"') : 0);
}

Cost Automaton::measure(State* state) {
  TG_ASSERT(!state->shared);
  const Spelling& spelling = languages_.spelling;
  Cost cost = kImpossible;
  if (state->kind == State::kBetween || (state->kind == State::kSettled && spelling.ordinary)) {
    cost = distance_of(state->expr, state->mode);
    if (state->kind == State::kSettled) cost = plus(cost, kPlaces[state->place].left);
  } else if (state->kind == State::kPartway && spelling.ordinary) {
    Range range{state->lo, state->hi};
    cost = nearest(state->expr, state->mode, chars_at(state->place, range));
    if (may_pair(state->place, range)) cost = std::min(cost, plus(nearest(state->expr, state->mode, kAstral), 6));
    cost = plus(cost, kPlaces[state->place].left + is_json(state->mode));
  } else {
    store_.fuel.spend(32);
    for (u32 byte = 0; byte < 256; ++byte) {
      State* next = state->first.has(byte) ? step(state, static_cast<u8>(byte)) : dead;
      if (next != dead) cost = std::min(cost, plus(spelling.byte_cost(byte), distance(next)));
    }
  }
  return state->distance = cost;
}

void Automaton::find_loops(State* state) {
  if (state->knows_loops) return;
  TG_ASSERT(!state->shared);
  const Moves& moves = languages_.moves(state->expr);
  CharKinds others = kBrokenKind;
  for (u32 k = 0; k < moves.next.size; ++k)
    if (moves.next[k] != state->expr) others |= moves.partition->classes[k].kinds;
  if (is_json(state->mode)) others |= kEscapedKinds;
  if (!languages_.spelling.ordinary) others |= kUnfinishedKind;
  state->loops = ~others, state->knows_loops = true;
}

State* Automaton::after_any_text(State* state) {
  if (!(state->alphabets >> kText & 1)) return nullptr;
  State* next = step(state, 'a');
  find_loops(next);
  if (next->accepting || kTextKinds & ~next->loops) return nullptr;
  const Moves& moves = languages_.moves(state->expr);
  for (u32 k = 0; k < moves.next.size; ++k)
    if (moves.partition->classes[k].kinds & kTextKinds && moves.next[k] != next->expr) return nullptr;
  return next;
}

Reach Automaton::reach(State* state, Alphabet alphabet, bool measured) {
  if (state->reach) {
    const Reach& known = state->reach[alphabet];
    if (known.known && (!measured || known.farthest != kUnmeasured)) return known;
  }
  Reach found = explore_reach(state, alphabet, measured);
  if (state->shared) return found;
  if (!state->reach) state->reach = store_.zeroed<Reach>(kNoAlphabet).data;
  return state->reach[alphabet] = found;
}

Reach Automaton::explore_reach(State* state, Alphabet alphabet, bool measured) {
  // Past this many languages, walking the tokens is cheaper than proving anything about them.
  constexpr size_t kMostMet = 400;
  bool json = is_json(state->mode), may_be_sharp = true;
  Reach found{0, 0, false, true};
  met_.clear();
  met_.add({address(state->expr), 0});
  for (size_t begin = 0; found.length < languages_.spelling.horizon; ++found.length) {
    size_t end = met_.keys.size();
    if (begin == end) break;
    if (end > kMostMet) return found;
    bool any_dead = false, any_live = false, any_final = false;
    for (size_t i = begin; i < end; ++i) {
      const Moves& moves = languages_.moves(reinterpret_cast<Lang>(met_.keys[i].first));
      for (u32 k = 0; k < moves.next.size; ++k) {
        if (!(moves.partition->classes[k].alphabets >> alphabet & 1)) continue;
        Lang next = moves.next[k];
        bool live = languages_.live(next);
        any_live |= live;
        any_dead |= !live;
        if (!live) continue;
        any_final |= !json && next->max_length == 0;
        auto [index, is_new] = met_.add({address(next), 0});
        may_be_sharp &= index >= end && (json || !next->nullable());
        if (!is_new && index != 0) continue;
        bool measurable = measured || !next->has(Expr::kHard);
        found.farthest = std::max(found.farthest, measurable ? distance_of(next, state->mode) : kUnmeasured);
      }
    }
    found.sharp = any_dead && !any_live && may_be_sharp;
    // A token that ends the terminal must be an exit in every table of the state, whatever the slack.
    if (any_dead || any_final) return found;
    begin = end;
  }
  found.length = kUnbounded;
  return found;
}

}  // namespace tg

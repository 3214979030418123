// Constructors: each simplifies, then interns.
#include "language.h"

#include <functional>

namespace tg {
namespace {

// Bounds every recursion over an expression, for hosts whose threads have small stacks.
constexpr u32 kMaxDepth = 1000;
// What a level of the operators from kAnd on adds: their derivatives take more stack.
constexpr u32 kExtraDepth = 3;
constexpr u8 kInherited = Expr::kHard | Expr::kLooks | Expr::kLooksBehind | Expr::kRisky;

u32 saturate(u64 length) { return static_cast<u32>(std::min<u64>(length, kUnbounded)); }

Expr node(Op op, Lang a = nullptr, Lang b = nullptr, u32 lo = 0, u32 hi = 0, u32 at = 0) {
  Expr e{};
  e.op = op, e.a = a, e.b = b, e.lo = lo, e.hi = hi, e.at = at;
  return e;
}

template <class T>
Expr with_data(Expr e, Span<T> items) {
  e.data = items.data, e.size = items.size;
  return e;
}

// Whether it may match nothing, wherever it stands.
bool is_optional(Lang e) { return e->nullable() && !e->has(Expr::kLooks); }

bool is_whole_set(const Expr& e) { return e.op == Op::kLiterals && !e.a; }

bool same_expr(const Expr& x, const Expr& y) {
  if (x.op != y.op || x.a != y.a || x.b != y.b || x.lo != y.lo || x.hi != y.hi || x.at != y.at || x.size != y.size)
    return false;
  if (x.has_parts()) return x.parts().equals(y.parts());
  if (x.op == Op::kChars) return x.ranges().equals(y.ranges());
  auto same_text = [](const Text* p, const Text* q) { return p == q || (p->tag == q->tag && p->bytes == q->bytes); };
  return !is_whole_set(x) || std::equal(x.texts().begin(), x.texts().end(), y.texts().begin(), same_text);
}

void add_start(Expr& e, u32 c) {
  if (c < 0x80) e.first[c >> 6] |= u64{1} << (c & 63);
  else e.flags |= Expr::kWide;
}

void add_starts(Expr& e, Lang from) {
  e.first[0] |= from->first[0], e.first[1] |= from->first[1];
  e.flags |= from->flags & Expr::kWide;
}

void allow_anything(Expr& e) {
  e.first[0] = e.first[1] = ~u64{0};
  e.flags |= Expr::kWide;
  e.max_length = kUnbounded;
}

void copy_measures(Expr& e, Lang from) {
  add_starts(e, from);
  e.min_length = from->min_length, e.max_length = from->max_length;
  e.cost[0] = from->cost[0], e.cost[1] = from->cost[1];
}

bool is_multiple(u64 residue, u32 decimals, u32 modulus) {
  // A 32-bit modulus has fewer than 32 factors of 2 or 5, so further powers of ten change nothing.
  for (u32 i = 0; i < std::min(decimals, 32u); ++i) residue = residue * 10 % modulus;
  return residue == 0;
}

}  // namespace

Languages::Languages(Store& store, const Spelling& spelling_, const Languages* base)
    : spelling(spelling_), store_(store), base_(base), first_id_(base ? base->end_id() : 0) {
  nothing = base ? base->nothing : intern(node(Op::kNothing));
  empty = base ? base->empty : intern(node(Op::kEmpty));
  any_text = base ? base->any_text : intern(node(Op::kAnyText));
  any_char = base ? base->any_char : chars({{0, kLastChar}});
}

Lang Languages::by_id(u32 id) const {
  if (id >= end_id()) throw std::invalid_argument("no such language");
  return id < first_id_ ? base_->by_id(id) : own_[id - first_id_];
}

Lang Languages::intern(Expr e) {
  store_.fuel.spend(3 + (e.a ? 0 : e.size));
  u64 hash = mix(mix(mix(mix(static_cast<u64>(e.op), e.a), e.b), pack(e.lo, e.hi)), pack(e.at, e.size));
  u32 newest = std::max(e.a ? e.a->id : 0, e.b ? e.b->id : 0);
  for (Lang part : e.has_parts() ? e.parts() : Span<const Lang>()) {
    hash = mix(hash, part);
    newest = std::max(newest, part->id);
  }
  if (e.op == Op::kChars)
    for (Range range : e.ranges()) hash = mix(hash, pack(range.lo, range.hi));
  if (is_whole_set(e))
    for (const Text* text : e.texts()) hash = mix(hash, text->hash);

  // A layer cannot hold an expression with a part that is younger than itself.
  auto same = [&](const Expr& other) { return same_expr(e, other); };
  auto home = [&](const Languages* layer) {
    return newest && layer->owns(newest) ? &layer->own_[newest - layer->first_id_]->first_user : nullptr;
  };
  for (const Languages* layer = this; layer && newest < layer->end_id(); layer = layer->base_)
    if (Lang found = layer->exprs_.find(hash, same, home(layer))) return found;

  store_.count_state();
  describe(e);
  if (e.has_parts()) e.data = store_.copy(e.parts().data, e.size).data;
  if (e.op == Op::kChars) e.data = store_.copy(e.ranges().data, e.size).data;
  if (is_whole_set(e)) e.data = store_.copy(e.texts().data, e.size).data;
  e.id = end_id();
  e.shape = e.id;
  if (e.op == Op::kConcat) e.shape = static_cast<u32>(mix(e.a->shape, u64{e.b->shape} << 32));
  if (e.op == Op::kRepeat) e.shape = static_cast<u32>(mix(~u64{0}, pack(e.a->id, e.lo)));
  own_.push_back(store_.make(e));
  return exprs_.insert(store_, hash, own_.back(), home(this));
}

void Languages::describe(Expr& e) {
  Lang a = e.a, b = e.b;
  u32 depth = a ? a->depth + 1 : 0;
  if (a && e.op != Op::kLiterals) e.flags = a->flags & kInherited;
  bool accepts_empty = false;
  switch (e.op) {
    case Op::kNothing:
      e.min_length = kUnbounded, e.cost[0] = e.cost[1] = kImpossible;
      break;
    case Op::kAnyText:
      allow_anything(e);
      [[fallthrough]];
    case Op::kEmpty:
      accepts_empty = true;
      break;
    case Op::kChars:
      e.min_length = e.max_length = 1, e.cost[0] = e.cost[1] = kImpossible;
      for (Range range : e.ranges()) {
        for (u32 c = range.lo; c <= std::min(range.hi, 0x7Fu); ++c) add_start(e, c);
        add_start(e, range.hi);
        for (bool json : {false, true}) e.cost[json] = std::min(e.cost[json], spelling.cheapest(range, json));
      }
      if (e.cost[0] >= kUnspellable) e.flags |= Expr::kRisky;
      break;
    case Op::kLiterals:
      describe_literals(e);
      accepts_empty = e.min_length == 0;
      break;
    case Op::kConcat:
      // The right side is walked in a loop, so it adds no depth.
      depth = std::max<u32>(depth, b->depth);
      e.flags |= (b->flags & kInherited) | ((a->flags | b->flags) & Expr::kCounted);
      add_starts(e, a);
      if (a->min_length == 0) add_starts(e, b);
      e.min_length = saturate(u64{a->min_length} + b->min_length);
      e.max_length = saturate(u64{a->max_length} + b->max_length);
      for (bool json : {false, true}) e.cost[json] = plus(a->cost[json], b->cost[json]);
      accepts_empty = a->nullable() && b->nullable();
      break;
    case Op::kUnion:
      copy_measures(e, nothing);
      for (Lang part : e.parts()) {
        depth = std::max<u32>(depth, part->depth + 1);
        e.flags |= part->flags & (kInherited | Expr::kCounted);
        add_starts(e, part);
        e.min_length = std::min(e.min_length, part->min_length);
        e.max_length = std::max(e.max_length, part->max_length);
        for (bool json : {false, true}) e.cost[json] = std::min(e.cost[json], part->cost[json]);
        accepts_empty |= part->nullable();
      }
      break;
    case Op::kAnd:
      allow_anything(e);
      accepts_empty = true;
      for (Lang part : e.parts()) {
        depth = std::max<u32>(depth, part->depth + 1);
        e.flags |= Expr::kHard | (part->flags & kInherited);
        if (!part->has(Expr::kWide)) e.flags &= ~Expr::kWide;
        e.first[0] &= part->first[0], e.first[1] &= part->first[1];
        e.min_length = std::max(e.min_length, part->min_length);
        e.max_length = std::min(e.max_length, part->max_length);
        for (bool json : {false, true}) e.cost[json] = std::max(e.cost[json], part->cost[json]);
        accepts_empty &= part->nullable();
      }
      break;
    case Op::kRepeat:
      if (e.hi != kUnbounded && e.hi > spelling.horizon) e.flags |= Expr::kCounted;
      e.flags |= a->flags & Expr::kCounted;
      add_starts(e, a);
      e.min_length = saturate(u64{a->min_length} * e.lo), e.max_length = saturate(u64{a->max_length} * e.hi);
      for (bool json : {false, true}) e.cost[json] = times(a->cost[json], e.lo);
      accepts_empty = e.lo == 0 || a->nullable();
      break;
    case Op::kNot:
      e.flags |= Expr::kHard;
      allow_anything(e);
      accepts_empty = !a->nullable();
      break;
    case Op::kSized:
      e.flags |= Expr::kHard;
      if (e.lo == 0 && e.hi > spelling.horizon && !a->has(Expr::kHard)) e.flags |= Expr::kCounted;
      copy_measures(e, a);
      e.min_length = std::max(e.min_length, e.lo), e.max_length = std::min(e.max_length, e.hi);
      for (Cost& cost : e.cost) cost = std::max<Cost>(cost, e.lo);
      accepts_empty = e.lo == 0 && a->nullable();
      break;
    case Op::kExcept:
      e.flags |= Expr::kHard;
      copy_measures(e, a);
      accepts_empty = a->nullable() && !b->nullable();
      break;
    case Op::kMultiple:
      e.flags |= Expr::kHard;
      for (char c : kDecimalChars) add_start(e, c);
      e.max_length = kUnbounded;
      accepts_empty = is_multiple(e.hi, e.at / 2, e.lo);
      break;
    case Op::kAhead:
      e.flags |= Expr::kHard | Expr::kLooks;
      accepts_empty = a->nullable();
      break;
    case Op::kBehind:
      e.flags = Expr::kHard | Expr::kLooks | Expr::kLooksBehind;
      break;
    case Op::kScope:
      e.flags &= ~(Expr::kLooks | Expr::kLooksBehind);
      copy_measures(e, a);
      accepts_empty = nullable(a, {e.parts(), e.lo});
      break;
  }
  if (accepts_empty) e.flags |= Expr::kNullable;
  if (e.op >= Op::kAnd) depth += kExtraDepth;
  if (depth > kMaxDepth) exceed("a pattern is nested too deeply", "max_nesting");
  e.depth = static_cast<u16>(depth);
  // The measures of an expression that is not hard are exact, so only kNothing can be empty.
  TG_ASSERT(e.has(Expr::kHard) || (!e.has(Expr::kLooks) && e.nullable() == (e.min_length == 0)));
  TG_ASSERT(e.has(Expr::kHard) || e.op == Op::kNothing || e.min_length <= e.max_length);
}

// `e.cost` and `e.min_length` come in as the measures of the `at` bytes already read.
void Languages::describe_literals(Expr& e) {
  store_.fuel.spend(e.size / 2);
  u32 read = e.min_length;
  Cost spent[2] = {e.cost[0], e.cost[1]};
  copy_measures(e, nothing);
  e.flags |= Expr::kSimple;
  for (const Text* text : e.texts()) {
    if (text->bytes.size() > e.at) add_start(e, static_cast<u8>(text->bytes[e.at]));
    if (!text->simple) e.flags &= ~Expr::kSimple;
    if (text->cost[0] >= kUnspellable) e.flags |= Expr::kRisky;
    e.min_length = std::min(e.min_length, text->length - read);
    e.max_length = std::max(e.max_length, text->length - read);
    for (bool json : {false, true}) e.cost[json] = std::min(e.cost[json], text->cost[json] - spent[json]);
  }
}

const Text* Languages::text(std::string_view bytes, u32 tag) {
  store_.fuel.spend(2 + bytes.size() / 4);
  Text text{{store_.copy(bytes.data(), bytes.size()).data, bytes.size()}, tag, {0, 0}, 0, tag, true};
  for (size_t at = 0; at < bytes.size(); ++text.length) {
    u32 c = read_char(bytes, at);
    text.hash = text.hash * 1000003 + c + 1;
    text.simple &= is_printable(c) && !needs_escape(c);
    for (bool json : {false, true}) text.cost[json] = plus(text.cost[json], spelling.char_cost(c, json));
  }
  return store_.make(text);
}

Lang Languages::chars(const std::vector<Range>& ranges) {
  std::vector<Range> kept;
  auto keep = [&](u32 lo, u32 hi) {
    if (lo > hi) return;
    if (!kept.empty() && lo <= kept.back().hi) throw std::invalid_argument("ranges must be sorted and disjoint");
    if (!kept.empty() && lo == kept.back().hi + 1) kept.back().hi = hi;
    else kept.push_back({lo, hi});
  };
  for (Range range : ranges) {
    keep(range.lo, std::min(range.hi, kFirstSurrogate - 1));
    keep(std::max(range.lo, kLastSurrogate + 1), std::min(range.hi, kLastChar));
  }
  return kept.empty() ? nothing : intern(with_data(node(Op::kChars), Span<const Range>(kept)));
}

Lang Languages::literals(Texts sorted) {
  TG_ASSERT(std::adjacent_find(sorted.begin(), sorted.end(), std::not_fn(by_bytes)) == sorted.end());
  if (sorted.empty()) return nothing;
  if (sorted.size == 1 && sorted[0]->bytes.empty() && sorted[0]->tag == kUnbounded) return empty;
  return intern(with_data(node(Op::kLiterals), sorted));
}

Lang Languages::literal(std::string_view bytes) {
  const Text* only = text(bytes);
  return literals({&only, 1});
}

// The derivative of literals. It measures the bytes read so far, for `describe_literals`, in the cheapest way open.
Lang Languages::narrow(Lang e, u32 c) {
  Utf8 utf8(c);
  auto next = [&](const Text* text) { return text->bytes.substr(e->at, utf8.size); };
  Texts texts = e->texts();
  auto lo = std::partition_point(texts.begin(), texts.end(), [&](const Text* t) { return next(t) < utf8.view(); });
  auto hi = std::partition_point(lo, texts.end(), [&](const Text* t) { return next(t) == utf8.view(); });
  if (lo == hi) return nothing;
  u32 at = e->at + utf8.size;
  if (hi - lo == 1 && (*lo)->bytes.size() == at && (*lo)->tag == kUnbounded) return empty;

  Lang whole = e->a ? e->a : e;
  u32 offset = static_cast<u32>(lo - whole->texts().begin());
  Expr rest = with_data(node(Op::kLiterals, whole, nullptr, offset, 0, at), Texts(lo, hi - lo));
  if (e->has(Expr::kSimple) && spelling.ordinary) {
    rest.cost[0] = rest.cost[1] = rest.min_length = at;
  } else if (texts.size == 1) {
    rest.min_length = texts[0]->length - e->min_length + 1;
    for (bool json : {false, true})
      rest.cost[json] = texts[0]->cost[json] - e->cost[json] + spelling.char_cost(c, json);
  } else {
    store_.fuel.spend(at / 4);
    for (size_t i = 0; i < at; ++rest.min_length) {
      u32 read = read_char((*lo)->bytes, i);
      for (bool json : {false, true}) rest.cost[json] += spelling.char_cost(read, json);
    }
  }
  return intern(rest);
}

Lang Languages::concat(Lang a, Lang b) {
  if (a == nothing || b == nothing) return nothing;
  if (a == empty) return b;
  if (b == empty) return a;
  if ((b == any_text && is_optional(a)) || (a == any_text && is_optional(b))) return any_text;
  return intern(node(Op::kConcat, a, b));
}

// Pops the operands above `from`, and returns their union or intersection.
Lang Languages::join(Op op, size_t from) {
  TG_ASSERT((op == Op::kUnion || op == Op::kAnd) && from <= operands_.size());
  Lang neutral = op == Op::kUnion ? nothing : any_text;
  Lang absorbing = op == Op::kUnion ? any_text : nothing;
  Lang result = nullptr;
  if (operands_.size() == from + 1) result = operands_.back();
  for (size_t i = from; i < operands_.size() && !result; ++i) {
    Lang part = operands_[i];
    store_.fuel.spend(2);
    if (part == absorbing) result = absorbing;
    if (part->op != op) continue;
    store_.fuel.spend(4 * u64{part->size});
    operands_[i] = neutral;
    operands_.insert(operands_.end(), part->parts().begin(), part->parts().end());
  }
  if (!result) {
    Lang *begin = operands_.data() + from, *end = std::remove(begin, operands_.data() + operands_.size(), neutral);
    store_.fuel.spend_on_sort(end - begin);
    std::sort(begin, end, [](Lang x, Lang y) { return pack(x->shape, x->id) < pack(y->shape, y->id); });
    end = std::unique(begin, end);
    if (op == Op::kUnion) end = drop_subsumed(begin, end);
    Span<const Lang> parts(begin, end - begin);
    if (parts.size > 1) result = intern(with_data(node(op), parts));
    else result = parts.empty() ? neutral : parts[0];
  }
  operands_.resize(from);
  if (result->op != Op::kAnd) return result;
  if (result->min_length > result->max_length) return nothing;
  if (result->max_length == 0 && !result->has(Expr::kLooks)) return result->nullable() ? empty : nothing;
  return result;
}

// Without this, `(\w+ ?){1,50}` would keep one term for every count that the text so far could be.
Lang* Languages::drop_subsumed(Lang* begin, Lang* end) {
  Lang *group = begin, *kept = begin;
  for (Lang* at = begin; at != end; ++at) {
    Lang e = *at;
    if (group != kept && (*group)->shape != e->shape) group = kept;
    if (std::any_of(group, kept, [&](Lang other) { return subsumes(other, e); })) continue;
    kept = std::remove_if(group, kept, [&](Lang other) { return subsumes(e, other); });
    *kept++ = e;
  }
  return kept;
}

bool Languages::subsumes(Lang wide, Lang narrow) {
  for (; wide != narrow && wide->op == Op::kConcat && narrow->op == Op::kConcat; wide = wide->b, narrow = narrow->b)
    if (!subsumes(wide->a, narrow->a)) return false;
  store_.fuel.spend(1);
  return wide == narrow || (wide->op == Op::kRepeat && narrow->op == Op::kRepeat && wide->a == narrow->a &&
                            wide->lo <= narrow->lo && wide->hi >= narrow->hi);
}

Lang Languages::join_all(Op op, Span<const Lang> parts) {
  operands_.insert(operands_.end(), parts.begin(), parts.end());
  return join(op, operands_.size() - parts.size);
}

Lang Languages::repeat(Lang a, u32 lo, u32 hi) {
  if (lo > hi) return nothing;
  if (hi == 0 || a == empty) return empty;
  if (a == nothing) return lo == 0 ? empty : nothing;
  if (is_optional(a)) lo = 0;
  if (hi == 1 && (lo == 1 || is_optional(a))) return a;
  if (a == any_text || (a == any_char && lo == 0 && hi == kUnbounded)) return any_text;
  // Nested counts that leave no gap are one count; kept apart, their derivatives multiply.
  if (a->op == Op::kRepeat && a->lo <= 1) {
    u64 most = u64{a->hi} * hi;
    if (a->hi == kUnbounded || hi == kUnbounded || most < kUnbounded) return repeat(a->a, a->lo * lo, saturate(most));
  }
  return intern(node(Op::kRepeat, a, nullptr, lo, hi));
}

Lang Languages::complement(Lang a) {
  if (a == nothing) return any_text;
  if (a == any_text) return nothing;
  return a->op == Op::kNot ? a->a : intern(node(Op::kNot, a));
}

Lang Languages::sized(Lang a, u32 lo, u32 hi) {
  if (a == nothing || lo > hi || a->min_length > hi || a->max_length < lo) return nothing;
  if (a->min_length >= lo) lo = 0;
  if (a->max_length <= hi) hi = kUnbounded;
  if (lo == 0 && hi == kUnbounded) return a;
  if (a == any_text) return repeat(any_char, lo, hi);
  if (a->op == Op::kRepeat && a->a->op == Op::kChars) return repeat(a->a, std::max(lo, a->lo), std::min(hi, a->hi));
  if (a->op == Op::kSized) return sized(a->a, std::max(lo, a->lo), std::min(hi, a->hi));
  return intern(node(Op::kSized, a, nullptr, lo, hi));
}

Lang Languages::except(Lang a, Lang finite) {
  TG_ASSERT(!finite->has(Expr::kHard) && !finite->endless());
  if (a == nothing || finite == nothing) return a;
  if (a == empty) return finite->nullable() ? nothing : empty;
  return intern(node(Op::kExcept, a, finite));
}

Lang Languages::multiple(u32 modulus, u32 residue, u32 decimals, bool after_point) {
  return intern(node(Op::kMultiple, nullptr, nullptr, modulus, residue, decimals * 2 + after_point));
}

Lang Languages::ahead(Lang a) { return a == nothing ? nothing : a == any_text ? empty : intern(node(Op::kAhead, a)); }

Lang Languages::behind(Lang chars, bool at_start) {
  if (chars != nothing && chars->op != Op::kChars) throw std::invalid_argument("behind takes a class of characters");
  return intern(node(Op::kBehind, chars, nullptr, at_start));
}

Lang Languages::scope(Lang a) {
  if (!a->has(Expr::kLooksBehind)) return scoped(a, {});
  std::vector<Lang> classes;
  visit_parts(a, Expr::kLooksBehind, [&](Lang e) {
    if (e->op == Op::kBehind && e->a != nothing && !std::count(classes.begin(), classes.end(), e->a))
      classes.push_back(e->a);
    if (classes.size() > 31) throw UnsupportedError("a pattern may look behind at 31 different classes at most");
  });
  return scoped(a, {classes, Context::kAtStart});
}

Lang Languages::scoped(Lang a, Context context) {
  if (!a->has(Expr::kLooks)) return a;
  if (!a->has(Expr::kLooksBehind)) context = {};
  return intern(with_data(node(Op::kScope, a, nullptr, context.bits), context.classes));
}

}  // namespace tg

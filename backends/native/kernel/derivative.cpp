// Derivatives in continuation-passing form. Passing what follows is what makes lookahead exact
// anywhere, even inside a repeat: it becomes an intersection with the rest of its scope.
#include "language.h"

namespace tg {
namespace {

bool contains(Lang chars, u32 c) {
  if (c < 0x80) return chars->may_start(c);
  Span<const Range> ranges = chars->ranges();
  auto found = std::partition_point(ranges.begin(), ranges.end(), [&](Range range) { return range.hi < c; });
  return found != ranges.end() && found->lo <= c;
}

u32 one_fewer(u32 bound) { return bound == 0 || bound == kUnbounded ? bound : bound - 1; }

}  // namespace

Lang Languages::derive(Lang e, u32 c, Context context) {
  if (!e->may_start(c)) return nothing;
  size_t from = operands_.size();
  consume(e, empty, c, context);
  return join(Op::kUnion, from);
}

bool Languages::matches(Lang e, std::string_view text) {
  for (size_t at = 0; at < text.size() && e != nothing && e != any_text;) e = derive(e, read_char(text, at));
  return e->nullable();
}

// Pushes what may remain of `e rest` once `e` has taken `c`.
void Languages::consume(Lang e, Lang rest, u32 c, Context context) {
  for (; e->op == Op::kConcat && e->may_start(c); e = e->b) {
    store_.fuel.spend(1);
    if (e->a->may_start(c)) consume(e->a, concat(e->b, rest), c, context);
    Lang condition = condition_for_empty(e->a, context);
    if (condition != any_text) return consume_if(condition, e->b, rest, c, context);
  }
  store_.fuel.spend(1);
  if (!e->may_start(c)) return;
  if (e->op == Op::kUnion) {
    for (Lang part : e->parts()) consume(part, rest, c, context);
  } else if (e->op == Op::kRepeat) {
    consume(e->a, concat(repeat(e->a, one_fewer(e->lo), one_fewer(e->hi)), rest), c, context);
    // Where the body may match nothing, empty rounds can make up the minimum.
    if (e->lo > 1 && e->a->has(Expr::kLooks))
      consume_if(condition_for_empty(e->a, context), e->a, concat(repeat(e->a, 0, one_fewer(e->hi)), rest), c, context);
  } else {
    Lang remains = concat(derive_whole(e, c, context), rest);
    if (remains == nothing) return;
    store_.fuel.spend(3);
    operands_.push_back(remains);
  }
}

void Languages::consume_if(Lang condition, Lang e, Lang rest, u32 c, Context context) {
  // A run of look-arounds is gathered here, so that its length does not become recursion depth.
  Lang demanded = derive(condition, c, context);
  std::vector<Lang> terms;
  while (demanded != nothing && e->may_start(c)) {
    bool chain = e->op == Op::kConcat;
    size_t from = operands_.size();
    if (chain) consume(e->a, concat(e->b, rest), c, context);
    else consume(e, rest, c, context);
    Lang taken = join(Op::kUnion, from);
    terms.push_back(intersect(demanded, taken));
    if (!chain) break;
    demanded = intersect(demanded, derive(condition_for_empty(e->a, context), c, context));
    e = e->b;
  }
  operands_.insert(operands_.end(), terms.begin(), terms.end());
}

// The operators that do not see past their own end.
Lang Languages::derive_whole(Lang e, u32 c, Context context) {
  switch (e->op) {
    case Op::kAnyText:
      return e;
    case Op::kChars:
      return contains(e, c) ? empty : nothing;
    case Op::kLiterals:
      return narrow(e, c);
    case Op::kAnd: {
      size_t from = operands_.size();
      for (Lang part : e->parts()) {
        Lang next = derive(part, c, context);
        operands_.push_back(next);
        if (next == nothing) break;
      }
      return join(Op::kAnd, from);
    }
    case Op::kNot:
      return complement(derive(e->a, c, context));
    case Op::kSized:
      return e->hi == 0 ? nothing : sized(derive(e->a, c), one_fewer(e->lo), one_fewer(e->hi));
    case Op::kExcept: {
      Lang kept = derive(e->a, c);
      return kept == nothing ? nothing : except(kept, derive(e->b, c));
    }
    case Op::kMultiple: {
      u32 decimals = e->at / 2;
      bool after_point = e->at % 2;
      if (c == '-' || c == '.') return multiple(e->lo, e->hi, decimals, after_point || c == '.');
      if (after_point && decimals == 0) return c == '0' ? e : nothing;
      u32 residue = static_cast<u32>((u64{e->hi} * 10 + c - '0') % e->lo);
      return multiple(e->lo, residue, after_point ? decimals - 1 : decimals, after_point);
    }
    case Op::kScope: {
      Context after{e->parts(), 0};
      for (u32 i = 0; i < e->size; ++i) after.bits |= u32{contains(e->parts()[i], c)} << i;
      return scoped(derive(e->a, c, {e->parts(), e->lo}), after);
    }
    default:
      return nothing;
  }
}

// What the rest of the scope must be for `e` to match no text here.
Lang Languages::condition_for_empty(Lang e, Context context) {
  if (!e->has(Expr::kLooks)) return e->nullable() ? any_text : nothing;
  store_.fuel.spend(2);
  if (e->min_length > 0) return nothing;
  size_t from = operands_.size();
  auto push = [&](Lang part) { operands_.push_back(condition_for_empty(part, context)); };
  switch (e->op) {
    case Op::kAhead:
      return e->a;
    case Op::kRepeat:
      return e->lo == 0 ? any_text : condition_for_empty(e->a, context);
    case Op::kConcat:
      for (; e->op == Op::kConcat; e = e->b) push(e->a);
      push(e);
      return join(Op::kAnd, from);
    case Op::kUnion:
      for (Lang part : e->parts()) push(part);
      return join(Op::kUnion, from);
    default:
      return nullable(e, context) ? any_text : nothing;
  }
}

bool Languages::nullable(Lang e, Context context) {
  auto holds = [&](Lang part) { return nullable(part, context); };
  for (; e->op == Op::kConcat && e->has(Expr::kLooksBehind); e = e->b)
    if (!holds(e->a)) return false;
  store_.fuel.spend(1);
  if (!e->has(Expr::kLooksBehind)) return e->nullable();
  switch (e->op) {
    case Op::kBehind: {
      if (context.bits == Context::kAtStart) return e->lo;
      auto found = std::find(context.classes.begin(), context.classes.end(), e->a);
      return found != context.classes.end() && context.bits >> (found - context.classes.begin()) & 1;
    }
    case Op::kUnion:
      return std::any_of(e->parts().begin(), e->parts().end(), holds);
    case Op::kAnd:
      return std::all_of(e->parts().begin(), e->parts().end(), holds);
    case Op::kNot:
      return !holds(e->a);
    case Op::kRepeat:
      return e->lo == 0 || holds(e->a);
    default:
      return holds(e->a);
  }
}

// No derivative of the plain `e` needs more characters than this to end.
u64 Languages::longest_completion(Lang e) {
  u64 total = 0;
  for (; e->op == Op::kConcat; e = e->b) total = plus(total, longest_completion(e->a));
  store_.fuel.spend(1);
  if (e->max_length != kUnbounded && e->op != Op::kRepeat) return plus(total, e->max_length);
  u64 longest = e->op == Op::kRepeat ? times(longest_completion(e->a), std::max(e->lo, 1u)) : 0;
  if (e->op == Op::kUnion)
    for (Lang part : e->parts()) longest = std::max(longest, longest_completion(part));
  return plus(total, longest);
}

Lang Languages::within_horizon(Lang e) {
  if (!e->has(Expr::kCounted) || e->has(Expr::kLooks)) return e;
  store_.fuel.spend(2);
  switch (e->op) {
    case Op::kRepeat:
      return repeat(within_horizon(e->a), e->lo, e->hi > spelling.horizon ? kUnbounded : e->hi);
    case Op::kSized:
      return e->hi >= plus(spelling.horizon, longest_completion(e->a)) ? within_horizon(e->a) : e;
    case Op::kConcat:
      // Only the first bound changes from token to token.
      return concat(within_horizon(e->a), e->b);
    default: {
      TG_ASSERT(e->op == Op::kUnion);
      size_t from = operands_.size();
      for (Lang part : e->parts()) operands_.push_back(within_horizon(part));
      return join(Op::kUnion, from);
    }
  }
}

}  // namespace tg

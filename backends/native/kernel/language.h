// Regular languages over code points, as hash-consed expressions with Brzozowski derivatives.
// Characters rather than bytes keep complement and length sound however the text is spelled.
#pragma once

#include <unordered_set>

#include "char_kinds.h"

namespace tg {

// One literal string, measured once.
struct Text {
  std::string_view bytes;
  u64 hash;
  Cost cost[2];  // raw, JSON
  u32 length;
  u32 tag;      // which member of an object it names, or kUnbounded
  bool simple;  // printable ASCII that JSON does not escape, so it has one spelling
};
using Texts = Span<const Text* const>;
inline bool by_bytes(const Text* x, const Text* y) { return x->bytes < y->bytes; }

enum class Op : u8 {
  kNothing,
  kEmpty,
  kAnyText,
  kChars,     // ranges()
  kLiterals,  // texts() in byte order, less their first `at` bytes; `a` is the whole set, or null in it
  kConcat,    // a b
  kUnion,     // parts()
  kRepeat,    // a{lo,hi}
  kAnd,       // parts()
  kNot,       // a
  kSized,     // a, with lo..hi characters
  kExcept,    // a, less the finite b
  kMultiple,  // modulus lo, residue hi; `at` is twice the decimals left, plus 1 after the point
  kAhead,     // a
  kBehind,    // chars a; `lo` says whether it holds at the start
  kScope,     // a; parts() are the classes it looks behind at, `lo` those that the last character is in
};

constexpr std::string_view kDecimalChars = "-.0123456789";  // all that a kMultiple reads

struct State;

struct Expr {
  enum Flag : u8 {
    kHard = 1,         // may be empty without being kNothing; lengths and costs are only bounds
    kLooks = 2,        // has a look-around outside any scope
    kLooksBehind = 4,  // and one of them looks behind
    kCounted = 8,      // has an upper bound that no single token can reach
    kRisky = 16,       // has a part that single-byte tokens cannot spell
    kWide = 32,        // may start with a character beyond ASCII
    kNullable = 64,
    kSimple = 128,  // literals that are all `simple`
  };

  Op op;
  u8 flags;
  u16 depth;
  u32 id;
  u32 shape;  // a hash that ignores the upper bounds of repeats
  u32 lo, hi, at, size;
  const Expr *a, *b;
  const void* data;
  u32 min_length, max_length;
  Cost cost[2];  // of the shortest string: raw, JSON
  u64 first[2];  // a superset of the ASCII characters it may start with
  // Homes, for its own layer alone.
  mutable const Expr* first_user;
  mutable State* first_state;

  bool has(u8 flag) const { return flags & flag; }
  bool nullable() const { return has(kNullable); }
  bool has_parts() const { return op == Op::kUnion || op == Op::kAnd || op == Op::kScope; }
  bool may_start(u32 c) const { return c < 0x80 ? first[c >> 6] >> (c & 63) & 1 : has(kWide); }
  // Certainly infinite, so that no finite set can exhaust it.
  bool endless() const { return !has(kHard) && max_length == kUnbounded; }
  Span<const Range> ranges() const { return {static_cast<const Range*>(data), size}; }
  Span<const Expr* const> parts() const { return {static_cast<const Expr* const*>(data), size}; }
  Texts texts() const { return {static_cast<const Text* const*>(data), size}; }
};
using Lang = const Expr*;

// Classes of characters that one expression cannot tell apart at its first position.
struct Partition {
  struct Class {
    u32 sample, size;
    Cost cost[2];
    AlphabetBits alphabets;
    CharKinds kinds;
  };
  struct Interval {
    u32 start, index;  // index is kUnbounded for the surrogates
  };

  Span<const u64> key;
  Span<const Class> classes;
  Span<const Interval> intervals;  // closed by one that starts past kLastChar
  u8 slots[256];                   // bytes that lead to the same state in every mode; slot 0 is invalid UTF-8
  u32 slot_count;

  const Interval* interval_of(u32 c) const {
    auto before = [](u32 value, const Interval& interval) { return value < interval.start; };
    return std::upper_bound(intervals.begin(), intervals.end(), c, before) - 1;
  }
};

// The derivative by each class.
struct Moves {
  const Partition* partition;
  Span<Lang> next;
};

struct Example {
  std::string text;
  Cost cost;
};

// One layer of expressions. Its bases are frozen, so threads may share them.
class Languages {
 public:
  Languages(Store& store, const Spelling& spelling, const Languages* base);

  Lang nothing, empty, any_text, any_char;
  const Spelling& spelling;

  // language.cpp
  Lang by_id(u32 id) const;
  // An operation that met a limit leaves its operands behind.
  void drop_operands() { operands_.clear(); }
  bool holds(Lang e) const { return e->id < end_id(); }
  bool owns(u32 id) const { return id >= first_id_ && id < end_id(); }
  const Text* text(std::string_view bytes, u32 tag = kUnbounded);
  Lang chars(const std::vector<Range>& ranges);
  Lang literals(Texts sorted);
  Lang literal(std::string_view bytes);
  Lang concat(Lang a, Lang b);
  Lang unite(Span<const Lang> parts) { return join_all(Op::kUnion, parts); }
  Lang unite(Lang a, Lang b) { return unite({std::array{a, b}.data(), 2}); }
  Lang repeat(Lang a, u32 lo, u32 hi);
  Lang intersect(Span<const Lang> parts) { return join_all(Op::kAnd, parts); }
  Lang intersect(Lang a, Lang b) { return intersect({std::array{a, b}.data(), 2}); }
  Lang complement(Lang a);
  Lang sized(Lang a, u32 lo, u32 hi);
  Lang except(Lang a, Lang finite);
  Lang multiple(u32 modulus, u32 residue, u32 decimals, bool after_point);
  Lang ahead(Lang a);
  Lang behind(Lang chars, bool at_start);
  Lang scope(Lang a);

  // derivative.cpp
  Lang derive(Lang e, u32 c) { return derive(e, c, {}); }
  bool matches(Lang e, std::string_view text);
  // Drops the bounds that are out of any token's reach, so that many states share one table.
  Lang within_horizon(Lang e);

  // partition.cpp
  const Partition* partition(Lang e);
  const Moves& moves(Lang e);
  // Whether some prefix, as UTF-8, may have no completion that short tokens can spell.
  bool is_risky(Lang e);
  // A superset of the bytes in the UTF-8 of its strings.
  ByteSet bytes_in(Lang e);

  // search.cpp
  bool live(Lang e) { return e->has(Expr::kHard) ? e->nullable() || search_live(e) : e != nothing; }
  Cost distance(Lang e, bool json);
  u64 count(Lang e, u64 cap);
  std::vector<Example> shortest(Lang e, u64 most, bool json);

 private:
  // What a look-behind sees.
  struct Context {
    static constexpr u32 kAtStart = 1u << 31;
    Span<const Lang> classes;
    u32 bits = 0;
  };

  Lang intern(Expr e);
  Lang join(Op op, size_t from);
  Lang join_all(Op op, Span<const Lang> parts);
  Lang* drop_subsumed(Lang* begin, Lang* end);
  bool subsumes(Lang wide, Lang narrow);
  Lang scoped(Lang a, Context context);
  Lang narrow(Lang literals, u32 c);
  void describe(Expr& e);
  void describe_literals(Expr& e);

  Lang derive(Lang e, u32 c, Context context);
  void consume(Lang e, Lang rest, u32 c, Context context);
  void consume_if(Lang condition, Lang e, Lang rest, u32 c, Context context);
  Lang derive_whole(Lang e, u32 c, Context context);
  Lang condition_for_empty(Lang e, Context context);
  bool nullable(Lang e, Context context);
  u64 longest_completion(Lang e);

  void collect_heads(Lang e);
  const Partition* partition_of_heads();
  const Partition* build_partition();

  bool search_live(Lang e);
  bool explore_live(Lang e);
  Cost explore_distance(Lang e, bool json);

  // Visits `root` and all that is in it, once each, as far as they have `flags`.
  template <class Visit>
  void visit_parts(Lang root, u8 flags, Visit visit) {
    std::unordered_set<Lang> seen;
    for (std::vector<Lang> pending{root}; !pending.empty();) {
      Lang e = pending.back();
      pending.pop_back();
      store_.fuel.spend(4);
      if (!e || (e->flags & flags) != flags || !seen.insert(e).second) continue;
      visit(e);
      pending.insert(pending.end(), {e->a, e->b});
      if (e->has_parts()) pending.insert(pending.end(), e->parts().begin(), e->parts().end());
    }
  }

  template <class V>
  const V* recall(Memo<V> Languages::* memo, Lang e, u64 word = 0) const {
    for (const Languages* layer = this; layer && e->id < layer->end_id(); layer = layer->base_)
      if (const V* value = (layer->*memo).find(e, word)) return value;
    return nullptr;
  }
  u32 end_id() const { return first_id_ + static_cast<u32>(own_.size()); }

  Store& store_;
  const Languages* base_;
  u32 first_id_;
  std::vector<Lang> own_;
  Interner<const Expr> exprs_;
  Interner<const Partition> partitions_;
  Memo<Moves> moves_;
  Memo<bool> live_;
  Memo<Cost> distances_;
  std::vector<Lang> operands_;  // a stack: each user pushes above what it found, and pops its own
  std::vector<u64> heads_;      // code points, and ids of classes with bit 32 set
  size_t heads_room_ = 4096;    // past this many, repeats are dropped
};

}  // namespace tg

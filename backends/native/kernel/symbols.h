// The context-free layer of a grammar. Counts and JSON containers are symbols of their own, never unrolled.
#pragma once

#include <numeric>

#include "language.h"

namespace tg {

constexpr u32 kNever = 0;  // the symbol with no output

// A key language with this many strings cannot run out in any real output.
constexpr u64 kRoomy = 1 << 20;

// For an object that is not JSON's: its members spell their own keys, and it has no brackets.
struct SpelledStyle {
  u32 first, separator;  // the symbols before the first member, and before each later one
  Texts key_marks;       // a free key follows one of these or a special token, and holds none
};

// JSON's punctuation, with its whitespace. What comes before a key includes the key's opening quote.
struct Style {
  Lang quote, colon;
  Lang open_object, empty_object, close_object, next_key, padded_next_key;
  Lang open_array, empty_array, close_array, next_item, padded_next_item;
  const SpelledStyle* spelled = nullptr;  // if so, the rest is null
};

struct Member {
  const Text* key;  // tagged with the member's index
  u32 value;
  u32 chain;  // dense from 0, or kUnbounded for a member that may come anywhere
  bool required;
};

struct Region {
  Lang keys;
  u32 value, witnesses;
  u64 capacity;  // keys that are not members; kImpossible from kRoomy up
};

struct Condition;
struct Object {
  Span<const Member> members;
  Span<const Region> regions;  // those with the same keys are adjacent
  u32 chains, witnesses;
  bool flexible;  // a member that a later one of its chain has passed over may still come
  const Condition* condition = nullptr;
};

// An array with uniqueItems.
struct Set {
  Lang strings, scalars;
  u64 capacity;  // of both together
  bool roomy;    // neither can run out
  // 0 if its containers can always take one more member, and so differ at the last moment. Otherwise the set is
  // *tracked* as its items are written, and has at least this many different items.
  u32 distinct_items;
};

// Tokens that are taken whole, whatever their text. Never empty.
struct TokenSet {
  const u32* bits;  // or, if null, the sorted `ids`
  Span<const u32> ids;
  u32 sample;  // the one that a plan takes

  bool has(u32 token) const {
    return bits ? bits[token >> 5] >> (token & 31) & 1 : std::binary_search(ids.begin(), ids.end(), token);
  }
};

struct Symbol {
  enum Kind : u8 {
    kChoice,    // parts
    kSequence,  // parts
    kTerminal,  // lang in mode; `hi` is its deadline
    kToken,     // one of tokens
    kLoop,      // parts[0]{lo,hi}
    kArray,     // parts are the prefix, then the rest
    kSet,       // parts[0] is the symbol of its containers
    kObject,    // parts are the values, in no useful order
  };

  Kind kind = kChoice;
  Mode mode = Mode::kRaw;
  bool productive = false;
  bool undefined = false;  // a forward symbol that awaits its definition
  u32 lo = 0, hi = kUnbounded;
  Span<const u32> parts;
  Lang lang = nullptr;
  const TokenSet* tokens = nullptr;
  const Style* style = nullptr;
  const Object* object = nullptr;
  const Set* set = nullptr;

  u32 item(u32 index) const { return parts[std::min(index, parts.size - 1)]; }
};

// Symbols by id, in two layers: the vocabulary's primitives, then the grammar's own.
class Symbols {
 public:
  explicit Symbols(const Symbols* base) : base_(base), first_id_(base ? base->size() : 0) {}

  const Symbol& operator[](u32 id) const { return id < first_id_ ? base_->own[id] : own[id - first_id_]; }
  u32 first_id() const { return first_id_; }
  u32 size() const { return first_id_ + static_cast<u32>(own.size()); }

  // Calls `improve` on every own symbol, and again on the users of each one that it improved.
  template <class Improve>
  void relax(Fuel& fuel, Improve improve) const {
    // The users of symbol i are users[starts[i]] up to users[starts[i + 1]].
    std::vector<u32> starts(own.size() + 1);
    auto for_uses = [&](auto visit) {
      for (u32 user = 0; user < own.size(); ++user)
        for (u32 part : own[user].parts)
          if (part >= first_id_) visit(part - first_id_, user);
    };
    for_uses([&](u32 part, u32) { ++starts[part]; });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<u32> users(starts.back()), queue(own.size());
    for_uses([&](u32 part, u32 user) { users[--starts[part]] = user; });

    std::vector<bool> queued(own.size(), true);
    std::iota(queue.begin(), queue.end(), 0);
    for (size_t head = 0; head < queue.size(); ++head) {
      u32 i = queue[head];
      queued[i] = false;
      fuel.spend(2 + own[i].parts.size / 2);
      if (!improve(first_id_ + i)) continue;
      for (u32 k = starts[i]; k < starts[i + 1]; ++k) {
        if (!queued[users[k]]) queue.push_back(users[k]);
        queued[users[k]] = true;
      }
    }
  }

  std::vector<Symbol> own;

 private:
  const Symbols* base_;
  u32 first_id_;
};

// Strings that may not come again, as a few sorted runs, each over four times as long as the next.
struct Seen {
  Texts run;
  const Seen* older;
  Lang all;  // this run and the older ones
  u32 size;
};

// How far one object or set has got.
struct Progress {
  u32 symbol;
  u32 count;      // stops rising once no bound can tell the difference
  u32 met;        // witness bits
  u32 unknown;    // keys or items that were written, but whose text a mask under construction does not know
  u32 writing;    // 1 + the member of a condition whose variant is not chosen yet, or 0
  Lang last_key;  // the free key that must be written again, or all that it may be
  const Seen *strings, *others;
  Span<const u64> closed;  // members written, passed over or impossible

  // Worked out on first use.
  struct Options {
    Span<const Lang> members;  // the keys of those that may come next, tagged
    Span<const u32> regions;
    bool can_close;
  };
  mutable const Options* options;
  mutable Cost remaining[2];

  bool is_closed(u32 member) const { return closed[member >> 6] >> (member & 63) & 1; }
  u64 free_count() const { return u64{unknown} + (strings ? strings->size : 0) + (others ? others->size : 0); }
};

// A place in a symbol, and where to go when the symbol ends.
struct Frame;
struct Item {
  enum Step : u32 {
    kStart,  // of any symbol; a sequence or loop keeps its place in `count`
    kEnd,    // nothing is left but to return
    kLooped,
    kElement,
    kAfterElement,
    kUniqueString,
    kKey,
    kColon,  // `argument` is the value's symbol, here and in kValue
    kValue,
    kAfterValue,
    kAfterMember,  // these three are for spelled objects: `argument` is the member,
    kFreeKey,      // the region,
    kKeyAgain,     // or the symbol that follows
    kReadMember,  // the steps from here on wait for what the terminal read
    kReadKey,     // `argument` is the region
    kReadString,
    kReadScalar,
    kReadContainer,
  };

  u32 symbol;
  Step step;
  u32 count, argument;  // in a loop, `argument` says that empty rounds have made up the minimum
  const Progress* progress;
  Frame* frame;

  Item then(Step next, u32 next_argument = 0) const { return {symbol, next, count, next_argument, progress, frame}; }
  u64 hash() const { return mix(mix(pack(symbol, step), pack(count, argument)) + 3 * address(progress), frame); }
  bool operator==(const Item& o) const {
    return frame == o.frame && symbol == o.symbol && step == o.step && count == o.count && argument == o.argument &&
           progress == o.progress;
  }
  bool operator<(const Item& o) const {
    if (frame != o.frame) return address(frame) < address(o.frame);
    if (symbol != o.symbol || step != o.step) return pack(symbol, step) < pack(o.symbol, o.step);
    if (progress != o.progress) return address(progress) < address(o.progress);
    return pack(count, argument) < pack(o.count, o.argument);
  }
};

}  // namespace tg

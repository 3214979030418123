// Which declared members of an object may come next, as sets of bits and then as languages of keys.
//
// A step costs a word for each 64 members, and the keys of a large object are offered in pieces that later steps reuse.
#pragma once

#include "symbols.h"

namespace tg {

template <class Visit>
void for_each_bit(u64 word, u32 first, Visit visit) {
  for (; word; word &= word - 1) visit(first + count_bits(~word & (word - 1)));
}

class NextMembers {
 public:
  NextMembers(Store& store, Languages& languages) : store_(store), languages_(languages) {}

  struct Open {
    u64 all, required;
    bool chain_waits;  // one of the required is in a chain
  };
  Open count_open(const Object& object, const Progress& progress);
  template <class Visit>
  void for_each_open_required(const Object& object, const Progress& progress, Visit visit) {
    Span<const u64> required = layout(object).required;
    for (u32 word = 0; word < required.size; ++word)
      for_each_bit(required[word] & ~progress.closed[word], 64 * word, visit);
  }
  // Sets the bits of the members that come before this one in its chain.
  void close_earlier(const Object& object, u32 member, u64* closed);

  // The members that their chains let come. A member may lock out fewer than `room` others.
  std::vector<u64>& choose(const Object& object, const Progress& progress, u64 room, bool only_required);
  // Their keys, tagged, in disjoint languages of which none is empty.
  Span<const Lang> keys_of_chosen(const Object& object);
  Lang all_keys(const Object& object) { return keys_between(object, 0, object.members.size); }

 private:
  // Neighbouring members of one chain, within one word.
  struct Run {
    u32 word, chain;
    u64 bits;
  };
  struct Layout {
    Span<const u64> required;
    Span<const Run> runs;
  };

  const Layout& layout(const Object& object);
  Lang keys_between(const Object& object, u32 begin, u32 end);
  Lang chosen_among(Lang keys);
  void add_pieces(const Object& object, u32 first_word, u32 end_word);

  Store& store_;
  Languages& languages_;
  Memo<const Layout*> layouts_;
  Memo<Lang> ranges_, partial_pieces_;
  std::vector<u64> chosen_, room_, required_;
  std::vector<Run> runs_;
  std::vector<Lang> pieces_;
  std::vector<const Text*> texts_;
};

}  // namespace tg

// The registers of JSON objects and sets: which keys or items may still come.
#pragma once

#include "next_members.h"
#include "presence.h"

namespace tg {

class Containers {
 public:
  Containers(Store& store, Languages& languages, const Symbols& symbols)
      : store_(store), languages_(languages), symbols_(symbols), members_(store, languages) {}

  const Progress* start(u32 symbol);
  const Progress::Options& options(const Progress* object);
  const Progress* after_member(const Progress* object, u32 member);
  // After a member of a condition, its value is one of its variants.
  const Progress* after_variant(const Progress* object, u32 variant);
  Presence presence(const Progress& object) const {
    return {symbols_, symbols_[object.symbol], object, store_.fuel};
  }
  // A null text stands for one that is taken to be new.
  const Progress* after_key(const Progress* object, const Region& region, const std::string* key);
  // Null if the item was seen before.
  const Progress* after_item(const Progress* set, bool is_string, const std::string* item);

  // Whether a set may hold a container of that size, as `ValueSizer` counts it.
  static bool has_seen_size(const Progress* set, u64 size);
  template <class Visit>
  void for_each_open_required(const Progress* object, Visit visit) {
    members_.for_each_open_required(*symbols_[object->symbol].object, *object, visit);
  }

  Lang unseen_keys(const Progress* object, const Region& region);
  Lang unseen(Lang all, const Seen* seen) { return seen ? languages_.except(all, seen->all) : all; }

 private:
  const Progress* intern(Progress draft);
  const Progress* advanced(Progress draft);
  Progress with_member(const Progress* object, u32 member);
  void drop_dead_ends(const Progress* object, std::vector<u64>& chosen);
  const Seen* with(const Seen* seen, const std::string& text);
  void close(u32 member) { closed_[member / 64] |= u64{1} << member % 64; }

  Store& store_;
  Languages& languages_;
  const Symbols& symbols_;
  NextMembers members_;
  Interner<const Progress> progress_;
  Memo<const Seen*> seen_;
  std::vector<u64> closed_;
  std::vector<const Text*> texts_;
  std::vector<u32> regions_;
};

// Free keys that the object has room for in all: the sum over its usable regions.
template <class Usable>
u64 free_capacity(const Object& object, Usable usable) {
  u64 total = 0;
  Lang counted = nullptr;
  for (const Region& region : object.regions)
    if (usable(region) && std::exchange(counted, region.keys) != region.keys) total = plus(total, region.capacity);
  return total;
}

// Whether a free key is written a second time, after its value.
inline bool repeats_key(const Symbols& symbols, const Style& style, const Region& region) {
  return style.spelled && symbols[region.value].parts.size == 3;
}

// Needless escapes are left to strings that nothing but their length constrains.
inline Mode string_mode(Lang e, const Languages& languages) {
  bool any = e == languages.any_text || (e->op == Op::kRepeat && e->a == languages.any_char);
  return any ? Mode::kLooseJson : Mode::kJson;
}

}  // namespace tg

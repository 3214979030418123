// Memory, hashing and work accounting for the rest of the kernel.
#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#ifdef __linux__
#include <sys/mman.h>
#endif

// An invariant, which tests/kernel/sanitize.sh checks. Other builds compile the condition but never run it.
#ifdef TG_CHECK_INVARIANTS
#define TG_ASSERT(...)    \
  ((__VA_ARGS__) ? void() \
                 : (std::fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #__VA_ARGS__), std::abort()))
#else
#define TG_ASSERT(...) static_cast<void>(false && (__VA_ARGS__))
#endif

namespace tg {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i64 = std::int64_t;

constexpr u32 kUnbounded = 0xFFFFFFFF;

// A length in bytes. Each byte that has no token of its own costs kUnspellable.
using Cost = u64;
constexpr Cost kUnspellable = Cost{1} << 36;
constexpr Cost kImpossible = Cost{1} << 61;
constexpr Cost kUnmeasured = ~Cost{0};

inline Cost plus(Cost a, Cost b) {
  TG_ASSERT(a != kUnmeasured && b != kUnmeasured);
  return std::min(a + b, kImpossible);
}
inline Cost times(Cost a, u64 n) { return n != 0 && a > kImpossible / n ? kImpossible : a * n; }

struct LimitError : std::runtime_error {
  using std::runtime_error::runtime_error;
};
struct UnsupportedError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

[[noreturn]] inline void exceed(const char* what, const char* limit) {
  throw LimitError(std::string(what) + " (Limits." + limit + ")");
}

struct Limits {
  u64 states, parser_items, compile_work, mask_work, cache_bytes;
};

template <class T>
struct Span {
  T* data = nullptr;
  u32 size = 0;

  Span() = default;
  Span(T* first, size_t count) : data(first), size(static_cast<u32>(count)) {}
  template <class U>
  Span(const Span<U>& other) : data(other.data), size(other.size) {}
  Span(const std::vector<std::remove_const_t<T>>& items) : Span(items.data(), items.size()) {}

  T* begin() const { return data; }
  T* end() const { return data + size; }
  T& operator[](size_t i) const {
    TG_ASSERT(i < size);  // a sanitizer sees only whole chunks of a Store
    return data[i];
  }
  bool empty() const { return size == 0; }
  template <class Other>
  bool equals(const Other& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }
};

template <class T>
void sort_unique(std::vector<T>& items) {
  if (items.size() < 2) return;
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

inline u64 mix(u64 hash, u64 value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15;
  return hash ^ (hash >> 32);
}
inline u64 address(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }
inline u64 mix(u64 hash, const void* pointer) { return mix(hash, address(pointer)); }
inline u64 pack(u32 high, u32 low) { return u64{high} << 32 | low; }

inline u32 count_bits(u64 word) { return static_cast<u32>(std::bitset<64>(word).count()); }

// Of a word that is not 0.
inline u32 lowest_bit(u64 word) {
#ifdef __GNUC__
  return static_cast<u32>(__builtin_ctzll(word));
#else
  return count_bits(~word & (word - 1));
#endif
}

struct ByteSet {
  u64 words[4] = {};

  bool has(u32 byte) const { return words[byte >> 6] >> (byte & 63) & 1; }
  void add(u32 byte) { words[byte >> 6] |= u64{1} << (byte & 63); }
  void add(const ByteSet& o) {
    for (int i = 0; i < 4; ++i) words[i] |= o.words[i];
  }
  void remove(u32 byte) { words[byte >> 6] &= ~(u64{1} << (byte & 63)); }
  bool meets(const ByteSet& o) const {
    return (words[0] & o.words[0]) | (words[1] & o.words[1]) | (words[2] & o.words[2]) | (words[3] & o.words[3]);
  }
};

// Counts work in ticks of roughly 12 ns. A step of `Limits` is 16 ticks.
class Fuel {
 public:
  // Told once when an operation proves to be more than a few microseconds long.
  struct Listener {
    virtual void on_long_work() = 0;

   protected:
    ~Listener() = default;
  };

  static constexpr i64 kTicksPerStep = 16;

  void start(u64 steps, const char* limit, Listener* listener = nullptr) {
    reserve_ = static_cast<i64>(std::min<u64>(steps, u64{1} << 58)) * kTicksPerStep;
    left_ = 0;
    limit_ = limit;
    listen(listener);
  }
  void listen(Listener* listener) {
    reserve_ += left_;
    left_ = std::min(reserve_, kShortWork);
    reserve_ -= left_;
    listener_ = listener;
  }
  void spend(u64 ticks) {
    left_ -= static_cast<i64>(ticks);
    if (left_ < 0) draw_reserve();
  }
  // What a long sort costs beyond its items' own charge.
  void spend_on_sort(size_t count) {
    for (size_t left = count / 64; left > 0; left /= 4) spend(count);
  }

 private:
  static constexpr i64 kShortWork = 2000;

  void draw_reserve() {
    left_ += reserve_;
    reserve_ = 0;
    if (left_ < 0) exceed("the constraint takes too much work", limit_);
    if (listener_) listener_->on_long_work();
  }

  i64 left_ = 0, reserve_ = 0;
  const char* limit_ = "";
  Listener* listener_ = nullptr;
};

template <class T>
void sort_unique(std::vector<T>& items, Fuel& fuel) {
  fuel.spend_on_sort(items.size());
  sort_unique(items);
}

// Page faults and TLB misses are most of what makes a large cache slower than a small one.
inline void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] size_t size) {
#ifdef MADV_HUGEPAGE
  constexpr u64 kHugePage = 2 << 20;
  u64 skip = (kHugePage - address(start) % kHugePage) % kHugePage;
  if (size >= skip + kHugePage)
    madvise(static_cast<char*>(start) + skip, (size - skip) / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

// The memory and allowances of one layer. Objects in it are never freed singly, nor destructed.
class Store {
 public:
  explicit Store(const Limits& bounds) : limits(bounds) {}

  void* allocate(size_t size) {
    TG_ASSERT(!frozen_);
    size = (size + 7) & ~size_t{7};
    if (size > room_) add_chunk(size);
    room_ -= size;
    return std::exchange(top_, top_ + size);
  }
  template <class T>
  T* make(const T& value = T{}) {
    static_assert(std::is_trivially_destructible_v<T>);
    return new (allocate(sizeof(T))) T(value);
  }
  template <class T>
  Span<T> zeroed(size_t count) {
    T* first = static_cast<T*>(allocate(count * sizeof(T)));
    std::uninitialized_value_construct_n(first, count);
    return {first, count};
  }
  template <class T>
  Span<T> copy(const T* items, size_t count) {
    T* first = static_cast<T*>(allocate(count * sizeof(T)));
    std::uninitialized_copy_n(items, count, first);
    return {first, count};
  }
  template <class T>
  Span<T> copy(const std::vector<T>& items) {
    return copy(items.data(), items.size());
  }

  // A bitset that starts on a cache line is copied faster.
  u32* bits(size_t words) {
    char* room = static_cast<char*>(allocate(words * sizeof(u32) + 56));
    return reinterpret_cast<u32*>(room + (64 - address(room) % 64) % 64);
  }

  void charge(size_t size) {
    if (bytes_ + size > limits.cache_bytes) exceed("the constraint needs too much memory", "max_cache_bytes");
    bytes_ += size;
  }
  void count_state() {
    fuel.spend(12);
    if (++states_ > limits.states) exceed("the constraint needs too many automaton states", "max_states");
  }
  // From here on threads share the layer without a lock, so it must not grow.
  void freeze() { frozen_ = true; }
  size_t bytes() const { return bytes_; }
  bool fuller_than(u64 eighths) const {
    return bytes_ > limits.cache_bytes / 8 * eighths || states_ > limits.states / 8 * eighths;
  }

  const Limits limits;
  Fuel fuel;

 private:
  void add_chunk(size_t least) {
    size_t size = std::max(least, std::clamp<size_t>(bytes_ / 4, 8 << 10, 8 << 20));
    charge(size);
    chunks_.emplace_back(std::unique_ptr<char[]>(new char[size]));
    top_ = chunks_.back().get();
    prefer_huge_pages(top_, size);
    room_ = size;
  }

  std::vector<std::unique_ptr<char[]>> chunks_;
  char* top_ = nullptr;
  size_t room_ = 0, bytes_ = 0, states_ = 0;
  bool frozen_ = false;
};

// An open-addressing set of pointers, for hash-consing.
//
// A key may have a home: a field in one of its parts, which keeps the first item made from that part.
// A long output makes new parts all the time, and so seldom waits for the memory of a large table.
template <class T>
class Interner {
 public:
  template <class Same>
  T* find(u64 hash, Same same) const {
    if (slots_.empty()) return nullptr;
    for (size_t mask = slots_.size() - 1, i = hash & mask; slots_[i].item; i = (i + 1) & mask)
      if (slots_[i].hash == hash && same(*slots_[i].item)) return slots_[i].item;
    return nullptr;
  }
  template <class Same>
  T* find(u64 hash, Same same, T* const* home) const {
    if (home && !*home) return nullptr;  // nothing was ever made from that part
    return home && same(**home) ? *home : find(hash, same);
  }
  T* insert(Store& store, u64 hash, T* item, T** home = nullptr) {
    if (home && !*home) return *home = item;
    if (2 * (count_ + 1) > slots_.size()) grow(store);
    place({hash, item});
    ++count_;
    return item;
  }

 private:
  struct Slot {
    u64 hash;
    T* item;
  };

  void place(Slot slot) {
    size_t mask = slots_.size() - 1, i = slot.hash & mask;
    while (slots_[i].item) i = (i + 1) & mask;
    slots_[i] = slot;
  }
  void grow(Store& store) {
    size_t size = slots_.empty() ? 64 : slots_.size() * (slots_.size() < 4096 ? 4 : 2);
    store.charge((size - slots_.size()) * sizeof(Slot));
    std::vector<Slot> old;
    old.reserve(size);
    prefer_huge_pages(old.data(), size * sizeof(Slot));
    old.resize(size);
    old.swap(slots_);
    for (const Slot& slot : old)
      if (slot.item) place(slot);
  }

  std::vector<Slot> slots_;
  size_t count_ = 0;
};

// A memo from an object and a word to a value.
template <class V>
class Memo {
 public:
  const V* find(const void* object, u64 word = 0) const {
    auto same = [&](const Entry& e) { return e.object == object && e.word == word; };
    const Entry* entry = entries_.find(hash(object, word), same);
    return entry ? &entry->value : nullptr;
  }
  V put(Store& store, const void* object, u64 word, V value) {
    if (const V* old = find(object, word)) return *const_cast<V*>(old) = value;
    return add(store, object, word, value);
  }
  V add(Store& store, const void* object, u64 word, V value) {
    TG_ASSERT(!find(object, word));
    return entries_.insert(store, hash(object, word), store.make(Entry{object, word, value}))->value;
  }

 private:
  struct Entry {
    const void* object;
    u64 word;
    V value;
  };
  static u64 hash(const void* object, u64 word) { return mix(mix(0, object), word); }

  Interner<Entry> entries_;
};

// Numbers its keys in order of arrival, for one operation at a time. Clearing costs nothing.
template <class Key>
class Scratchpad {
 public:
  void clear() {
    keys.clear();
    ++epoch_;
  }
  // The key's index in `keys`, and whether it is new.
  std::pair<u32, bool> add(const Key& key) {
    if (2 * (keys.size() + 1) > slots_.size()) grow();
    Slot& slot = slot_of(key);
    if (slot.epoch == epoch_) return {slot.index, false};
    keys.push_back(key);
    slot = {epoch_, static_cast<u32>(keys.size() - 1)};
    return {slot.index, true};
  }
  // Forgets the newest keys. No older key was ever placed beyond one of them.
  void truncate(size_t size) {
    TG_ASSERT(size <= keys.size());
    for (; keys.size() > size; keys.pop_back()) slot_of(keys.back()).epoch = 0;
  }

  std::vector<Key> keys;

 private:
  struct Slot {
    u64 epoch;
    u32 index;
  };

  Slot& slot_of(const Key& key) {
    size_t mask = slots_.size() - 1, i = key.hash() & mask;
    while (slots_[i].epoch == epoch_ && !(keys[slots_[i].index] == key)) i = (i + 1) & mask;
    return slots_[i];
  }
  void grow() {
    slots_.assign(std::max<size_t>(32, slots_.size() * 4), Slot{});
    keys.reserve(slots_.size() / 2);
    for (u32 i = 0; i < keys.size(); ++i) slot_of(keys[i]) = {epoch_, i};
  }

  std::vector<Slot> slots_;
  u64 epoch_ = 1;
};

// A Scratchpad key.
struct WordPair {
  u64 first, second;
  u64 hash() const { return mix(mix(0, first), second); }
  bool operator==(const WordPair& o) const { return first == o.first && second == o.second; }
};

}  // namespace tg

// Splits the characters into the few classes that an expression tells apart.
#include "language.h"

namespace tg {
namespace {

constexpr u64 kClassBit = u64{1} << 32;

// Gives each byte a slot, shared by the bytes that must behave alike.
void assign_slots(Partition& partition) {
  std::vector<u64> kinds{~u64{0}};
  const Partition::Interval* interval = partition.intervals.begin();
  u8 slot = 0;
  for (u32 byte = 0; byte < 256; ++byte) {
    if (byte >= 0x80 && !is_lead(byte)) continue;
    Range range = byte < 0x80 ? Range{byte, byte} : lead_range(static_cast<u8>(byte));
    while (interval[1].start <= range.lo) ++interval;
    // JSON's marks, leads with fewer continuations than their peers, and leads that span several intervals.
    bool alone = byte == '"' || byte == '\\' || byte == 0xE0 || byte == 0xED || byte == 0xF0 || byte == 0xF4 ||
                 interval[1].start <= range.hi;
    u64 kind = alone ? pack(5, byte) : pack(byte < 0x20 ? 0 : utf8_size(range.lo), interval->index);
    if (kind != kinds[slot]) {
      slot = static_cast<u8>(std::find(kinds.begin(), kinds.end(), kind) - kinds.begin());
      if (slot == kinds.size()) kinds.push_back(kind);
    }
    partition.slots[byte] = slot;
  }
  partition.slot_count = static_cast<u32>(kinds.size());
}

}  // namespace

void Languages::collect_heads(Lang e) {
  for (; e->op == Op::kConcat; e = e->b) {
    collect_heads(e->a);
    if (e->a->min_length > 0) return;
  }
  store_.fuel.spend(2);
  if (heads_.size() > heads_room_) {
    sort_unique(heads_, store_.fuel);
    heads_room_ = std::max(heads_room_, 2 * heads_.size());
  }
  switch (e->op) {
    case Op::kChars:
      heads_.push_back(kClassBit | e->id);
      break;
    case Op::kLiterals:
      store_.fuel.spend(8);
      for (u32 c = 0; c < 0x80; ++c)
        if (e->may_start(c)) heads_.push_back(c);
      if (!e->has(Expr::kWide)) break;
      store_.fuel.spend(e->size / 2);
      for (const Text* text : e->texts()) {
        size_t at = e->at;
        if (at == text->bytes.size()) continue;
        u32 c = read_char(text->bytes, at);
        if (heads_.empty() || heads_.back() != c) heads_.push_back(c);
      }
      break;
    case Op::kMultiple:
      for (char c : kDecimalChars) heads_.push_back(c);
      break;
    case Op::kBehind:
      break;
    default:
      if (e->a) collect_heads(e->a);
      if (e->b) collect_heads(e->b);
      for (Lang part : e->parts()) collect_heads(part);
  }
}

const Partition* Languages::partition(Lang e) {
  heads_.clear();
  collect_heads(e);
  return partition_of_heads();
}

// Intersection and complement can narrow classes that have tokens down to characters that have none.
bool Languages::is_risky(Lang e) {
  if (e->has(Expr::kRisky) || !e->has(Expr::kHard) || spelling.complete) return e->has(Expr::kRisky);
  heads_.clear();
  visit_parts(e, 0, [&](Lang part) {
    if (part->op == Op::kChars || part->op == Op::kMultiple) collect_heads(part);
    if (part->op != Op::kLiterals) return;
    for (const Text* text : part->texts()) {
      store_.fuel.spend(text->length);
      for (size_t at = 0; at < text->bytes.size();) heads_.push_back(read_char(text->bytes, at));
    }
  });
  Span<const Partition::Class> classes = partition_of_heads()->classes;
  return std::any_of(classes.begin(), classes.end(), [](auto& each) { return each.cost[0] >= kUnspellable; });
}

ByteSet Languages::bytes_in(Lang e) {
  ByteSet bytes;
  // Every character comes first in some part, or is in a literal.
  visit_parts(e, 0, [&](Lang part) {
    u64 wide = part->has(Expr::kWide) ? ~u64{0} : 0;
    bytes.add({{part->first[0], part->first[1], wide, wide}});
    for (const Text* text : part->op == Op::kLiterals ? part->texts() : Texts()) {
      store_.fuel.spend(text->length / 4);
      for (char byte : text->bytes) bytes.add(static_cast<u8>(byte));
    }
  });
  return bytes;
}

const Partition* Languages::partition_of_heads() {
  sort_unique(heads_, store_.fuel);
  u64 hash = 0;
  for (u64 head : heads_) hash = mix(hash, head + 1);
  auto same = [&](const Partition& other) { return other.key.equals(heads_); };
  for (const Languages* layer = this; layer; layer = layer->base_)
    if (const Partition* found = layer->partitions_.find(hash, same)) return found;
  return partitions_.insert(store_, hash, build_partition());
}

const Partition* Languages::build_partition() {
  auto for_ranges = [&](u64 head, auto visit) {
    u32 low = static_cast<u32>(head);
    if (!(head & kClassBit)) return visit(Range{low, low});
    for (Range range : by_id(low)->ranges()) visit(range);
  };
  std::vector<u32> starts{0, kFirstSurrogate, kLastSurrogate + 1, kLastChar + 1};
  for (u64 head : heads_)
    for_ranges(head, [&](Range range) {
      store_.fuel.spend(8);
      starts.insert(starts.end(), {range.lo, range.hi + 1});
    });
  sort_unique(starts);
  store_.fuel.spend(80 + starts.size());

  // Each head splits the groups it meets: its intervals move from a group to that group's new twin.
  std::vector<u32> group(starts.size()), twin{0};
  for (u64 head : heads_) {
    u32 first_twin = static_cast<u32>(twin.size());
    for_ranges(head, [&](Range range) {
      size_t i = std::lower_bound(starts.begin(), starts.end(), range.lo) - starts.begin();
      for (; starts[i] <= range.hi; ++i) {
        store_.fuel.spend(1);
        if (twin[group[i]] < first_twin) {
          twin[group[i]] = static_cast<u32>(twin.size());
          twin.push_back(0);
        }
        group[i] = twin[group[i]];
      }
    });
  }

  std::vector<u32> index_of(twin.size(), kUnbounded);
  std::vector<Partition::Class> classes;
  Span<Partition::Interval> intervals = store_.zeroed<Partition::Interval>(starts.size());
  for (size_t i = 0; i < starts.size(); ++i) {
    intervals[i] = {starts[i], kUnbounded};
    if (starts[i] == kFirstSurrogate || starts[i] > kLastChar) continue;
    Range range{starts[i], starts[i + 1] - 1};
    u32& index = index_of[group[i]];
    if (index == kUnbounded) {
      index = static_cast<u32>(classes.size());
      classes.push_back({range.lo, 0, {kImpossible, kImpossible}, 0, 0});
    }
    intervals[i].index = index;
    Partition::Class& entry = classes[index];
    entry.size += range.hi - range.lo + 1;
    entry.alphabets |= alphabets_meeting(range);
    entry.kinds |= kinds_meeting(range);
    for (bool json : {false, true})
      if (entry.cost[json] > 1) entry.cost[json] = std::min(entry.cost[json], spelling.cheapest(range, json));
  }
  Partition* partition = store_.make(Partition{store_.copy(heads_), store_.copy(classes), intervals, {}, 0});
  assign_slots(*partition);
  return partition;
}

const Moves& Languages::moves(Lang e) {
  if (const Moves* known = recall(&Languages::moves_, e)) {
    store_.fuel.spend(2 + known->next.size / 8);  // callers go through all the classes
    return *known;
  }
  Moves found{partition(e), {}};
  found.next = store_.zeroed<Lang>(found.partition->classes.size);
  for (u32 i = 0; i < found.next.size; ++i) found.next[i] = derive(e, found.partition->classes[i].sample);
  moves_.add(store_, e, 0, found);
  return *moves_.find(e);
}

}  // namespace tg

// A row of a programming language expects dozens of terminals, and the same ones at every depth. A bundle looks up
// their tables once.
#include "masks.h"

namespace tg {

// Gives the row its `alike`, if bundles suit it.
bool Masks::is_bundled(Row& row) {
  constexpr u32 kFewestThreads = 3;
  if (row.threads.size < kFewestThreads) return false;
  if (row.alike) return true;
  store_.fuel.spend(row.threads.size / 2);
  u64 hash = 0;
  for (auto [start, scan] : row.threads) {
    if (scan->by_text || scan->uninformed || scan->may_fail || scan->scarce) return false;
    hash = mix(hash, start);
  }
  auto same = [&](const Row& other) {
    return std::equal(row.threads.begin(), row.threads.end(), other.threads.begin(), other.threads.end(),
                      [](Thread x, Thread y) { return x.state == y.state; });
  };
  row.alike = first_rows_.find(hash, same);
  if (!row.alike) row.alike = first_rows_.insert(store_, hash, &row);
  return true;
}

void Masks::visit_bundle(const Row& row, const Forest* forest, bool measured) {
  u64 key = address(forest) + measured;
  Bundle* const* known = bundles_.find(row.alike, key);
  Bundle& bundle = known ? **known : *bundles_.add(store_, row.alike, key, make_bundle(row, forest, measured));
  store_.fuel.spend(2 + bundle.parts.size);
  if (std::exchange(bundle.mask_number, mask_number_) != mask_number_) {
    for (const u32* bits : bundle.bitsets) take(bits, {}, false);
    take(nullptr, bundle.ids, false);
  }
  for (auto [thread, table] : bundle.parts) {
    TG_ASSERT(row.threads[thread].state == row.alike->threads[thread].state);
    auto [start, scan] = row.threads[thread];
    if (measured) farthest_ = std::max(farthest_, plus(table->farthest, completions_.after(*scan)));
    follow_exits({start, scan, forest, false}, *table);
  }
}

Masks::Bundle* Masks::make_bundle(const Row& row, const Forest* forest, bool measured) {
  auto& [bitsets, ids, parts] = unbundled_;
  bitsets.clear(), ids.clear(), parts.clear();
  for (u32 i = 0; i < row.threads.size; ++i) {
    State* start = row.threads[i].state;
    if (!start || !start->first.meets(forest->first)) continue;
    const Table& table = tables_.get(start, forest, measured);
    if (table.is_empty()) continue;
    if (table.bits) bitsets.push_back(table.bits);
    ids.insert(ids.end(), table.ids.begin(), table.ids.end());
    bool goes_on = table.omitted_kinds;
    for (const Exit& exit : table.exits) {
      ids.insert(ids.end(), exit.ending.begin(), exit.ending.end());
      goes_on |= exit.leftover != nullptr;
    }
    if (goes_on || measured) parts.push_back({i, &table});
  }
  store_.fuel.spend(row.threads.size / 4 + ids.size() / 16);
  return store_.make(Bundle{store_.copy(bitsets), store_.copy(ids), store_.copy(parts), 0});
}

}  // namespace tg

#include "masks.h"

#include "bits.h"

namespace tg {

const Mask& Masks::learn(Position& position, bool measured) {
  gather(position, measured, {kUnmeasured, 0});
  size_t overhead = bitsets_.empty() ? 0 : (bitsets_.size() - 1) * trie_.words / 16;
  for (Span<const u32> list : lists_) overhead += list.size + 4;
  Mask mask{store_.copy(bitsets_),
            store_.copy(lists_),
            store_.copy(doubtful_),
            measured ? farthest_ : kUnmeasured,
            static_cast<u32>(std::min<size_t>(overhead, 1 << 30)),
            0};
  position.mask = store_.make(mask);
  return *position.mask;
}

void Masks::gather(const Position& position, bool measured, Allowance allowance) {
  TG_ASSERT(measured || (allowance.slack == kUnmeasured && allowance.token_number == 0));
  arrivals_.clear();
  roots_visited_ = 0;
  ++mask_number_;
  readings_.clear();
  followed_.clear();
  bitsets_.clear();
  lists_.clear();
  doubtful_.clear();
  farthest_ = 0;
  for (auto [state, scan] : position.threads) {
    if (state) {
      visit({state, scan, tables_.whole, false}, measured, allowance);
      continue;
    }
    Cost remaining = measured ? completions_.after(*scan) : 0;
    farthest_ = std::max(farthest_, remaining);
    if (remaining <= allowance.slack) take(scan->tokens->bits, scan->tokens->ids, false);
  }
  while (!arrivals_.empty()) visit_earliest(measured, allowance);
  sort_unique(bitsets_);
  sort_unique(doubtful_);
  auto by_address = [](Span<const u32> x, Span<const u32> y) { return address(x.data) < address(y.data); };
  std::sort(lists_.begin(), lists_.end(), by_address);
  lists_.erase(std::unique(lists_.begin(), lists_.end(), [](auto x, auto y) { return x.data == y.data; }),
               lists_.end());
}

void Masks::visit(Visit visit, bool measured, Allowance allowance) {
  Scan& scan = *visit.scan;
  const Table& table = tables_.get(visit.state, visit.forest, measured);
  if (table.is_empty()) return;
  bool doubtful = visit.doubtful || scan.uninformed;

  // The bytes that a token may leave of this terminal. Doubtful tokens are held to the budget when they are tried.
  Cost slack = kUnmeasured;
  bool affordable = true;
  if (measured && !doubtful) {
    TG_ASSERT(table.farthest != kUnmeasured);
    Cost remaining = completions_.after(scan);
    Cost farthest = plus(table.farthest, remaining);
    farthest_ = std::max(farthest_, farthest);
    // What a key leads to depends on which it is, so under a tight budget each token is tried.
    if (scan.by_tag && farthest > allowance.slack) doubtful = true;
    else if (remaining > allowance.slack) affordable = false;
    else if (allowance.slack != kUnmeasured) slack = allowance.slack - remaining;
  }

  // Past a deadline, a token must bring the terminal's end nearer.
  bool may_stay = affordable;
  if (allowance.token_number > scan.deadline) {
    Cost distance = automaton_.distance(visit.state);
    if (distance == 0) may_stay = false;
    else slack = std::min(slack, distance - 1);
  }
  if (may_stay) {
    const Table& inside = slack == kUnmeasured ? table : tables_.get_within(visit.state, visit.forest, slack);
    take(inside.bits, inside.ids, doubtful);
  }

  for (const Exit& exit : affordable ? table.exits : Span<const Exit>())
    take(nullptr, exit.ending, doubtful || scan.may_fail);
  follow_exits({visit.state, &scan, visit.forest, doubtful || scan.may_fail || scan.scarce}, table);
}

void Masks::follow_exits(Visit visit, const Table& table) {
  Span<const Exit> exits = table.exits;
  if (table.omitted_kinds && table.omitted_kinds & letter_kinds_in(parser_.after(*visit.scan, kUnbounded)->first))
    exits = tables_.all_exits(visit.state, visit.forest);
  for (const Exit& exit : exits) {
    TG_ASSERT(!exit.leftover || exit.leftover->roots[0] > visit.forest->roots[0]);
    if (exit.leftover) follow(parser_.after(*visit.scan, exit.tag), exit.leftover, visit.doubtful);
  }
}

void Masks::follow(Row* row, const Forest* forest, bool doubtful) {
  store_.fuel.spend(2);
  if (!row->first.meets(forest->first) || !followed_.add({address(row), address(forest) + doubtful}).second) return;
  arrivals_.push_back({pack(forest->roots[0], doubtful), forest, row});
  std::push_heap(arrivals_.begin(), arrivals_.end());
}

// Takes all the rows that arrive at one forest together. A token can be cut into terminals in exponentially many ways,
// and merging the rows is what keeps the work polynomial.
void Masks::visit_earliest(bool measured, Allowance allowance) {
  // A few rows are better left apart: each is likely to be known already, and their union is not.
  constexpr size_t kMostApart = 4, kFewestNoted = 8;
  Arrival first = arrivals_.front();
  const Forest* forest = first.forest;
  bool doubtful = first.order & 1;
  for (rows_.clear(); !arrivals_.empty() && arrivals_.front().is_with(first); arrivals_.pop_back()) {
    rows_.push_back(arrivals_.front().row);
    std::pop_heap(arrivals_.begin(), arrivals_.end());
  }
  auto is_followed = [&](Row* row) { return follow_unread(row, *forest, doubtful); };
  rows_.erase(std::remove_if(rows_.begin(), rows_.end(), is_followed), rows_.end());
  if (rows_.empty()) return;

  // Overlapping terminals can make exponentially many forests. Single nodes are at most as many as the trie has.
  roots_visited_ += forest->roots.size;
  bool is_split = forest->roots.size > 1 && roots_visited_ > 2 * trie_.nodes.size();
  if (!is_split && !doubtful && forest->roots.size >= kFewestNoted)
    for (Row* row : rows_) note_reading(*row, forest);
  if (rows_.size() > kMostApart) rows_.assign(1, parser_.merged(rows_));
  if (is_split) {
    for (u32 root : forest->roots)
      for (Row* row : rows_) follow(row, tables_.forest_of({root}), doubtful);
    return;
  }
  bool takes_all = !doubtful && allowance.slack == kUnmeasured && allowance.token_number == 0;
  for (Row* row : rows_) {
    if (takes_all && is_bundled(*row)) {
      visit_bundle(*row, forest, measured);
      continue;
    }
    store_.fuel.spend(1 + row->threads.size / 4);
    for (auto [start, scan] : row->threads)
      if (start && start->first.meets(forest->first)) visit({start, scan, forest, doubtful}, measured, allowance);
  }
}

void Masks::note_reading(Row& row, const Forest* forest) {
  readings_.push_back({forest, row.mask_number == mask_number_ ? row.last_reading : kUnbounded});
  row.mask_number = mask_number_, row.last_reading = static_cast<u32>(readings_.size() - 1);
}

// If the row has lately read most of the forest, has it follow only the rest. A terminal that can follow itself would
// otherwise read a long run of one character again from each of its places.
bool Masks::follow_unread(Row* row, const Forest& forest, bool doubtful) {
  constexpr u32 kMostTried = 4;
  if (row->mask_number != mask_number_) return false;
  u32 most_unread = forest.roots.size / 4;
  for (u32 i = row->last_reading, tried = 0; i != kUnbounded && tried < kMostTried; i = readings_[i].previous, ++tried) {
    Span<const u32> read = readings_[i].forest->roots;
    if (read.size + most_unread < forest.roots.size) continue;
    unread_.clear();
    const u32* at = read.begin();
    for (const u32* root = forest.roots.begin(); root != forest.roots.end() && unread_.size() <= most_unread; ++root) {
      store_.fuel.spend(1);
      if (at != read.end() && *at < *root) at = std::lower_bound(at + 1, read.end(), *root);
      if (at != read.end() && *at == *root) ++at;
      else unread_.push_back(*root);
    }
    if (unread_.size() > most_unread) continue;
    if (!unread_.empty()) follow(row, tables_.forest_of(unread_), doubtful);
    return true;
  }
  return false;
}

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

void Masks::take(const u32* bits, Span<const u32> ids, bool doubtful) {
  store_.fuel.spend(2 + ids.size / (doubtful ? 1 : 16));
  if (!doubtful) {
    if (bits) bitsets_.push_back(bits);
    if (!ids.empty()) lists_.push_back(ids);
    return;
  }
  doubtful_.insert(doubtful_.end(), ids.begin(), ids.end());
  if (!bits) return;
  store_.fuel.spend(trie_.texts.size());
  for (u32 token = 0; token < trie_.texts.size(); ++token)
    if (has_bit(bits, token)) doubtful_.push_back(token);
}

void Masks::write_sure(Span<const u32* const> bitsets, Span<const Span<const u32>> lists, u32* out) const {
  if (bitsets.empty()) std::memset(out, 0, trie_.words * sizeof(u32));
  else std::memcpy(out, bitsets[0], trie_.words * sizeof(u32));
  for (u32 i = 1; i < bitsets.size; ++i) or_bits(out, bitsets[i], trie_.words);
  for (Span<const u32> list : lists)
    for (u32 token : list) set_bit(out, token);
}

void Masks::write(Position& position, std::string& output, OpenValues& values, u32* out) {
  of(position, false);
  Mask& mask = *position.mask;
  store_.fuel.spend(mask.overhead / 12);
  write_sure(mask.bitsets, mask.lists, out);
  // A mask that keeps coming back has paid for a bitset of its own.
  if (mask.overhead > 0) mask.paid += mask.overhead + 64;
  if (mask.overhead > 0 && mask.paid > 8 * trie_.words) {
    // Not a copy of `out`, which the caller's other threads can write to.
    u32* merged = store_.bits(trie_.words);
    write_sure(mask.bitsets, mask.lists, merged);
    mask.bitsets = store_.copy<const u32*>(&merged, 1);
    mask.lists = {};
    mask.overhead = 0;
  }
  try_each(mask.doubtful, position, kUnmeasured, output, values, out);
}

void Masks::write_within(Position& position, Allowance allowance, std::string& output, OpenValues& values, u32* out) {
  gather(position, true, allowance);
  write_sure(bitsets_, lists_, out);
  try_each(doubtful_, position, allowance.slack, output, values, out);
}

void Masks::try_each(Span<const u32> tokens, const Position& position, Cost slack, std::string& output,
                     OpenValues& values, u32* out) {
  for (u32 token : tokens) {
    TG_ASSERT(!trie_.texts[token].empty());
    if (has_bit(out, token)) continue;
    TrialText trial(output);
    output += trie_.texts[token];
    auto fits = [&](Position* next) { return next && (slack == kUnmeasured || completions_.of(*next) <= slack); };
    Position* next = parser_.try_token(position, output, trial.size, values);
    // An unknown text makes what must still come look longer.
    if (fits(next) || (next && parser_.looked_back() && fits(parser_.read(position, output, trial.size))))
      set_bit(out, token);
  }
}

}  // namespace tg

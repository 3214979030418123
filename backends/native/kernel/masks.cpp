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
  bitsets_.clear();
  lists_.clear();
  doubtful_.clear();
  unsettled_before_.clear();
  farthest_ = 0;
  visit_threads(position, measured, allowance);
  u64 items_before = parser_.items_made();
  while (!arrivals_.empty()) {
    visit_earliest(arrivals_, measured, allowance);
    if (!unsettled_before_.empty() || parser_.items_made() - items_before <= patience_) continue;
    settle_simple_tokens(position, measured, allowance);
    patience_ = kLaterPatience;
  }
  sort_unique(bitsets_);
  sort_unique(doubtful_);
  auto by_address = [](Span<const u32> x, Span<const u32> y) { return address(x.data) < address(y.data); };
  std::sort(lists_.begin(), lists_.end(), by_address);
  lists_.erase(std::unique(lists_.begin(), lists_.end(), [](auto x, auto y) { return x.data == y.data; }),
               lists_.end());
}

// Forgets what was followed so far, but not what was taken.
void Masks::visit_threads(const Position& position, bool measured, Allowance allowance) {
  arrivals_.clear(), followed_.clear(), readings_.clear();
  roots_visited_ = 0;
  ++mask_number_;
  for (auto [state, scan] : position.threads) {
    if (state) {
      visit({state, scan, tables_.whole, false}, measured, allowance);
      continue;
    }
    Cost remaining = measured ? completions_.after(*scan) : 0;
    farthest_ = std::max(farthest_, remaining);
    if (remaining <= allowance.slack) take(scan->tokens->bits, scan->tokens->ids, false);
  }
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
    const Forest* leftover =
        exit.leftover && !unsettled_before_.empty() ? unsettled_part(exit.leftover) : exit.leftover;
    if (leftover) follow(parser_.after(*visit.scan, exit.tag), leftover, visit.doubtful);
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
void Masks::visit_earliest(std::vector<Arrival>& heap, bool measured, Allowance allowance) {
  // A few rows are better left apart: each is likely to be known already, and their union is not.
  constexpr size_t kMostApart = 4, kFewestNoted = 8;
  Arrival first = heap.front();
  const Forest* forest = first.forest;
  bool doubtful = first.order & 1;
  for (rows_.clear(); !heap.empty() && heap.front().is_with(first); heap.pop_back()) {
    rows_.push_back(heap.front().row);
    std::pop_heap(heap.begin(), heap.end());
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

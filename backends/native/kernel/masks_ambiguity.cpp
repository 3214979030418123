// Spares a mask the readings of a token that cannot change it. An ambiguous grammar has very many.
#include "bits.h"
#include "masks.h"

namespace tg {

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
  for (u32 i = row->last_reading, tried = 0; i != kUnbounded && tried < kMostTried;
       i = readings_[i].previous, ++tried) {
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

// Starts the mask again, and first takes the tokens that cross only a few terminals. One reading is enough to allow a
// token, and a simple one usually exists, so few tokens are left that need them all.
void Masks::settle_simple_tokens(const Position& position, bool measured, Allowance allowance) {
  constexpr int kRounds = 2;
  visit_threads(position, measured, allowance);
  std::vector<Arrival> round;
  for (int i = 0; i < kRounds; ++i)
    for (round.swap(arrivals_); !round.empty();) visit_earliest(round, measured, allowance);

  if (!impossible_) impossible_ = tokens_beyond(parser_.possible_bytes());
  std::vector<u32> settled(trie_.words);
  write_sure(bitsets_, lists_, settled.data());
  or_bits(settled.data(), impossible_, trie_.words);
  store_.fuel.spend(trie_.tokens.size() / 8 + bitsets_.size() * trie_.words / 128);
  unsettled_before_.resize(trie_.tokens.size() + 1);
  for (size_t at = 0; at < trie_.tokens.size(); ++at)
    unsettled_before_[at + 1] = unsettled_before_[at] + !has_bit(settled.data(), trie_.tokens[at]);
  visit_threads(position, measured, allowance);
}

// The tokens that have any other byte.
const u32* Masks::tokens_beyond(const ByteSet& bytes) {
  store_.fuel.spend(trie_.texts.size());
  u32* bits = store_.zeroed<u32>(trie_.words).data;
  auto is_beyond = [&](char byte) { return !bytes.has(static_cast<u8>(byte)); };
  for (u32 token = 0; token < trie_.texts.size(); ++token)
    if (std::any_of(trie_.texts[token].begin(), trie_.texts[token].end(), is_beyond)) set_bit(bits, token);
  return bits;
}

// The roots that have a token below them whose fate is open, or null.
const Forest* Masks::unsettled_part(const Forest* forest) {
  TG_ASSERT(unsettled_before_.size() == trie_.tokens.size() + 1);
  store_.fuel.spend(forest->roots.size / 2);
  unread_.clear();
  for (u32 root : forest->roots)
    if (unsettled_before_[trie_.nodes[root].end] > unsettled_before_[trie_.nodes[root].below]) unread_.push_back(root);
  return unread_.size() == forest->roots.size ? forest : tables_.forest_of(unread_);
}

}  // namespace tg

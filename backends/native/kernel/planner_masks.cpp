// Which tokens leave a plan that fits.
//
// The tokens that stay inside a terminal are judged by the state that they lead to, and most of them a table at a
// time. The few that leave it are tried one by one.
#include "bits.h"
#include "planner.h"

namespace tg {
namespace {

// Plans may take one part in this many of `max_mask_work`.
constexpr u64 kPlanningShare = 16;

// Charges a share of an operation's work at once, and limits the work during its life to that share.
class WorkShare {
 public:
  WorkShare(Fuel& fuel, u64 steps) : fuel_(fuel) {
    fuel.spend(steps * Fuel::kTicksPerStep);
    rest_ = fuel;
    fuel.start(steps, "max_mask_work");
  }
  ~WorkShare() { fuel_ = rest_; }

 private:
  Fuel& fuel_;
  Fuel rest_;
};

}  // namespace

bool Planner::admit(const Position& position, Cost slack, const u32* candidates, std::string& output, u32* mask) {
  judged_.resize(trie_.words);
  for (u32 i = 0; i < trie_.words; ++i) judged_[i] = mask[i] | ~candidates[i];
  WorkShare share(store_.fuel, std::min(store_.limits.mask_work, u64{1} << 58) / kPlanningShare);
  bool reached_all = true;
  try {
    if (position.takes_tokens) admit_whole(position, slack, mask);
    for (Thread thread : position.threads)
      if (thread.state) admit_inside(thread, slack, mask);
    admit_leaving(position, slack, output, mask);
  } catch (const LimitError&) {
    // The mask is sound without the rest, so a limit here need not fail the sequence.
    languages_.drop_operands();
    reached_all = false;
  }
  for (u32 i = 0; i < trie_.words; ++i) mask[i] &= candidates[i];
  return reached_all;
}

// Tokens that are in the same sets lead to the same place, so one of them is tried for all.
void Planner::admit_whole(const Position& position, Cost slack, u32* mask) {
  auto members = [&](const TokenSet& set, u32* bits) { add_inside({set.bits, set.ids, {}, 0}, bits); };
  unsorted_.assign(trie_.words, 0);
  for (Thread thread : position.threads)
    if (!thread.state) members(*thread.scan->tokens, unsorted_.data());
  std::vector<u32> bits;
  for (u32 token = 0; token < trie_.texts.size(); ++token) {
    if (!unsorted_[token / 32]) token |= 31;
    if (!has_bit(unsorted_.data(), token)) continue;
    alike_ = unsorted_;
    for (Thread thread : position.threads) {
      if (thread.state) continue;
      store_.fuel.spend(trie_.words / 32);
      bits.assign(trie_.words, 0);
      members(*thread.scan->tokens, bits.data());
      u32 flip = has_bit(bits.data(), token) ? 0 : ~0u;
      for (u32 i = 0; i < trie_.words; ++i) alike_[i] &= bits[i] ^ flip;
    }
    for (u32 i = 0; i < trie_.words; ++i) unsorted_[i] &= ~alike_[i];
    check_room();
    if (of(*parser_.read_whole(position, token)).tokens > slack) continue;
    or_bits(mask, alike_.data(), trie_.words);
    or_bits(judged_.data(), alike_.data(), trie_.words);
  }
}

void Planner::admit_inside(Thread thread, Cost slack, u32* mask) {
  const Table& table = tables_.get(thread.state, tables_.whole, true);
  if (!table.bits && table.ids.empty()) return;
  add_inside(table, judged_.data());

  // Tokens that leave at most this many bytes of the terminal are known to fit. What follows a key depends on the key.
  Cost settled = 0;
  if (!thread.scan->by_tag) {
    // All states that can end the terminal at once have the plan of this one, and the others have no better.
    Thread ready{automaton_.start(languages_.empty, thread.state->mode), thread.scan};
    if (!fits(ready, slack)) return;
    settled = automaton_.distance(ready.state);
    // Each byte before that takes one token at most.
    Cost bytes_after = completions_.of(ready);
    if (trie_.spelling.complete && bytes_after < longest_spelled())
      settled += std::min(slack - of(ready).tokens, longest_spelled() - bytes_after);
    add_inside(tables_.get_within(thread.state, tables_.whole, settled), mask);
    if (table.farthest <= settled) return;
  }
  for (u32 root : trie_.roots) admit_below(trie_.nodes[root], thread, settled, slack, mask);
}

// The tokens below the node, which `thread` has read.
void Planner::admit_below(const TrieNode& node, Thread thread, Cost settled, Cost slack, u32* mask) {
  if (thread.state->alphabets >> node.alphabet & 1 && node.end - node.below >= Trie::kSummaryFrom) {
    Reach reach = automaton_.reach(thread.state, node.alphabet, true);
    if ((reach.length >= node.height || reach.sharp) && reach.farthest <= settled) return;
  }
  store_.fuel.spend(1 + node.child_count / 4);
  for (u32 index = node.first_child; index < node.first_child + node.child_count; ++index) {
    if (!thread.state->first.has(trie_.bytes[index])) continue;
    Thread next{automaton_.step(thread.state, trie_.bytes[index]), thread.scan};
    if (next.state == automaton_.dead || next.state->final) continue;
    const TrieNode& child = trie_.nodes[index];
    if (child.begin < child.below && !has_bit(mask, trie_.tokens[child.begin]) && fits(next, slack))
      for (u32 at = child.begin; at < child.below; ++at) set_bit(mask, trie_.tokens[at]);
    if (child.child_count > 0) admit_below(child, next, settled, slack, mask);
  }
}

void Planner::admit_leaving(const Position& position, Cost slack, std::string& output, u32* mask) {
  store_.fuel.spend(trie_.words / 16);
  ByteSet first = next_bytes(position);
  for (u32 word = 0; word < trie_.words; ++word) {
    if (~judged_[word] == 0) continue;
    for (u32 token = 32 * word; token < 32 * (word + 1); ++token) {
      if (has_bit(judged_.data(), token)) continue;
      const std::string& text = trie_.texts[token];
      if (text.empty() || !first.has(static_cast<u8>(text[0]))) continue;
      check_room();
      TrialText trial(output);
      output += text;
      Position* next = parser_.read(position, output, trial.size);
      if (next && of(*next).tokens <= slack) set_bit(mask, token);
    }
  }
}

void Planner::add_inside(const Table& table, u32* bits) {
  store_.fuel.spend(table.bits ? trie_.words / 32 : table.ids.size / 16);
  if (table.bits) or_bits(bits, table.bits, trie_.words);
  for (u32 token : table.ids) set_bit(bits, token);
}

bool Planner::fits(Thread thread, Cost slack) {
  check_room();
  return of(thread).tokens <= slack;
}

// Leaves a quarter of the cache for the rest of the operation.
void Planner::check_room() const {
  if (store_.fuller_than(6)) exceed("the constraint needs too much memory", "max_cache_bytes");
}

}  // namespace tg

#include "unique_item_search.h"

#include "bits.h"

namespace tg {

CommaTokens::CommaTokens(const Trie& trie) {
  for (u32 token = 0; token < trie.texts.size(); ++token) {
    const std::string& text = trie.texts[token];
    size_t comma = text.rfind(',');
    if (comma == std::string::npos) continue;
    all.push_back(token);
    size_t close = text.find_last_of("]}", comma);
    if (close == std::string::npos) continue;
    after_close.push_back(token);
    if (text.find('[') < close) after_open_and_close.push_back(token);
  }
}

// Takes back whatever is added to the output during its life.
class UniqueItemSearch::Trial {
 public:
  explicit Trial(UniqueItemSearch& owner) : size(owner.output_.size()), owner_(owner), mark_(owner.tracker_.mark()) {}
  ~Trial() {
    owner_.output_.resize(size);
    owner_.tracker_.back_to(mark_);
  }

  const size_t size;

 private:
  UniqueItemSearch& owner_;
  UniqueItemTracker::Mark mark_;
};

void UniqueItemSearch::follow(Position& before, size_t from) {
  std::string_view output = output_;
  // A token that is only taken whole is no part of any JSON.
  if (before.takes_tokens && !parser_.read(before, output, from)) return tracker_.leave();
  Position* position = &before;
  for (size_t at = from; at < output.size(); ++at) {
    bool is_bracket = output[at] == '[';
    // Only at a bracket does the tracker need to know where the parser is.
    if (is_bracket && at > from) {
      position = parser_.read(*position, output.substr(0, at), from);
      from = at;
    }
    TG_ASSERT(position);
    if (at == from && !(parser_.surroundings(*position) & kInTrackedSet)) tracker_.leave();
    u32 notes = tracker_.mark().notes;
    tracker_.read(output.substr(0, at + 1), is_bracket ? parser_.distinct_items_of_next_set(*position) : 0);
    store_.fuel.spend(4 + 4 * (tracker_.mark().notes - notes));
  }
  if (tracker_.bytes() > store_.limits.cache_bytes) exceed("the unique items need too much memory", "max_cache_bytes");
}

void UniqueItemSearch::remove_dead_ends(Position& position, const CommaTokens& commas, OpenValues& values, u32* mask) {
  if (tracker_.may_be_duplicate())
    for (u32 root : trie_.roots) walk(trie_.nodes[root], position, mask);
  const std::vector<u32>& closing = tracker_.is_inside() ? commas.after_close : commas.after_open_and_close;
  for (u32 token : tracker_.is_between_items() ? commas.all : closing) {
    if (!has_bit(mask, token)) continue;
    Trial trial(*this);
    output_ += trie_.texts[token];
    follow(position, trial.size);
    if (!is_at_risk()) continue;
    // An item that is skipped, to spare reading it back, cannot matter to a way out that closes nothing.
    Position* next = parser_.try_token(position, output_, trial.size, values);
    if (next && parser_.skipped_a_text()) {
      if (has_way_out(*next, false)) continue;
      next = parser_.read(position, output_, trial.size);
    }
    if (!next || !has_way_out(*next)) clear_bit(mask, token);
  }
  // A token that is taken whole needs no way out as text.
  for (Thread thread : position.takes_tokens ? position.threads : Span<const Thread>()) {
    if (thread.state || (completions_ && completions_->after(*thread.scan) >= kUnspellable)) continue;
    const TokenSet& whole = *thread.scan->tokens;
    if (whole.bits) or_bits(mask, whole.bits, trie_.words);
    for (u32 token : whole.ids) set_bit(mask, token);
  }
}

// The tokens below the node that leave the item a possible duplicate.
void UniqueItemSearch::walk(const TrieNode& node, Position& position, u32* mask) {
  ByteSet first = next_bytes(position);
  store_.fuel.spend(2 + node.child_count / 8);
  for (u32 index = node.first_child; index < node.first_child + node.child_count; ++index) {
    if (!first.has(trie_.bytes[index])) continue;
    Trial trial(*this);
    output_ += static_cast<char>(trie_.bytes[index]);
    follow(position, trial.size);
    Position* next = tracker_.may_be_duplicate() ? parser_.read(position, output_, trial.size) : nullptr;
    if (!next) continue;
    const TrieNode& child = trie_.nodes[index];
    if (child.begin < child.below && !has_way_out(*next))
      for (u32 at = child.begin; at < child.below; ++at) clear_bit(mask, trie_.tokens[at]);
    walk(child, *next, mask);
  }
}

// Depth first. It ends, since an item that is longer than the earlier ones is no duplicate.
bool UniqueItemSearch::has_way_out(Position& position, bool may_close) {
  if (is_clear(position)) return true;
  Trial trial(*this);
  forks_.clear();
  bool found = enter(position);
  while (!found && !forks_.empty()) {
    Fork& fork = forks_.back();
    // From the top down, which comes to an unusual character first and to whitespace last.
    while (fork.next_byte > 0 && !fork.untried.has(fork.next_byte - 1)) --fork.next_byte;
    if (fork.next_byte == 0) {
      forks_.pop_back();
      continue;
    }
    size_t size = trial.size + forks_.size() - 1;
    tracker_.back_to(fork.mark);
    output_.resize(size);
    output_ += static_cast<char>(--fork.next_byte);
    if (!may_close && !tracker_.is_in_string() && (output_.back() == ']' || output_.back() == '}')) continue;
    Position* next = parser_.read(*fork.position, output_, size);
    if (!next || (completions_ && completions_->of(*next) >= kUnspellable)) continue;
    follow(*fork.position, size);
    found = is_clear(*next) || enter(*next);
  }
  for (const Fork& fork : forks_) verdicts_[fork.verdict] = true;
  return found;
}

// True if a way out is already known from here. Unless it is known that there is none, the position is put in line.
bool UniqueItemSearch::enter(Position& position) {
  store_.fuel.spend(32);
  auto [verdict, is_new] = searched_.add({address(&position), tracker_.fingerprint(output_)});
  if (!is_new) return verdicts_[verdict];
  TG_ASSERT(verdict == verdicts_.size());
  verdicts_.push_back(false);
  forks_.push_back({&position, tracker_.mark(), worth_trying(position), 256, verdict});
  return false;
}

bool UniqueItemSearch::is_clear(Position& position) {
  return !is_at_risk() || position.accepting || parser_.surroundings(position) & kOutsideTrackedSets;
}

ByteSet UniqueItemSearch::worth_trying(const Position& position) const {
  ByteSet bytes = next_bytes(position);
  // No style needs a gap of more than one character or line break.
  if (!tracker_.is_in_string() && is_blank(output_.back()) && output_.back() != '\r')
    for (char blank : {' ', '\t', '\n', '\r'}) bytes.remove(blank);
  for (u32 byte = 0; byte < 256 && !trie_.spelling.complete; ++byte)
    if (bytes.has(byte) && trie_.spelling.byte_cost(byte) >= kUnspellable) bytes.remove(byte);
  return bytes;
}

}  // namespace tg

// The vocabulary as tries. Tokens are sorted into a few tries by the characters they hold,
// so that the large subtrees are each over one alphabet.
#pragma once

#include "char_kinds.h"

namespace tg {

constexpr size_t kLongestToken = 1024;  // bytes; a walk recurses once for each

struct TrieNode {
  u32 first_child;
  u32 begin, below, end;  // in `Trie::tokens`: [begin, below) end here, [below, end) go on
  u16 child_count;
  u16 bitset;              // 1 + its index in the stored sets of tokens below, or 0
  Alphabet alphabet;       // of all text below
  bool quoted;             // a token through it has a quote from here on
  u8 depth, height;        // characters above and below; set with `alphabet`
  CharKinds kinds : 48;    // of all text below
  CharKinds in_every : 8;  // those of kLetterKinds that every token below has there
  // It has one child, and this many adjacent nodes from that one on are a run of one byte. Only the last may have
  // tokens or branches. Rulers such as "-----" make long ones.
  u64 run : 8;
};

class Trie {
 public:
  static constexpr u32 kSummaryFrom = 6;  // tokens below a node; fewer are quicker to walk than to reason about

  // Tokens that are empty in `texts` never match.
  explicit Trie(std::vector<std::string> texts);

  // The child of `node` by `byte`, or 0, which is no node's child.
  u32 child(const TrieNode& node, u8 byte) const {
    const void* found = std::memchr(bytes.data() + node.first_child, byte, node.child_count);
    return found ? static_cast<u32>(static_cast<const u8*>(found) - bytes.data()) : 0;
  }
  const u32* tokens_below(const TrieNode& node) const { return &subtree_bits_[(node.bitset - 1) * size_t{words}]; }
  const u32* tokens_up_to(u32 length) const { return &length_bits_[length * size_t{words}]; }
  u32 most_for_tokens_up_to() const { return static_cast<u32>(length_bits_.size() / words - 1); }
  size_t bytes_held() const {
    return texts.size() * (sizeof(std::string) + 5) + nodes.size() * (sizeof(TrieNode) + 2) +
           (subtree_bits_.size() + length_bits_.size()) * sizeof(u32);
  }

  const std::vector<std::string> texts;
  const u32 words;  // of a mask
  Spelling spelling;
  std::vector<TrieNode> nodes;
  std::vector<u8> bytes;  // by node: the byte that leads to it. Siblings are adjacent and sorted.
  std::vector<u32> roots;
  // The trie at `mixed_root` has the tokens that begin in kText and then leave it. The one at `tails_root`, which is
  // not among `roots`, has them again without that beginning, and is far smaller. Both are kUnbounded if there are
  // none.
  u32 mixed_root = kUnbounded, tails_root = kUnbounded;
  std::vector<u32> tokens;
  std::vector<u8> lengths;     // in characters and at most 255, beside `tokens`
  std::vector<u8> longest_at;  // by node: the greatest length of a token through it

 private:
  struct Entry {
    std::string_view text;
    u32 token;
  };

  u32 add_trie(std::vector<Entry>& entries, bool summarised);
  void note_kinds(u32 root, const std::vector<Entry>& entries);
  void summarise(TrieNode& node, u32 offset);
  void store_bitsets();

  std::vector<u32> subtree_bits_, length_bits_;
};

// Takes back whatever text is tried on the output during its life.
class TrialText {
 public:
  explicit TrialText(std::string& output) : size(output.size()), output_(output) {}
  ~TrialText() { output_.resize(size); }

  const size_t size;  // of the output itself

 private:
  std::string& output_;
};

inline void set_bit(u32* bits, u32 token) { bits[token >> 5] |= 1u << (token & 31); }
inline void clear_bit(u32* bits, u32 token) { bits[token >> 5] &= ~(1u << (token & 31)); }
inline bool has_bit(const u32* bits, u32 token) { return bits[token >> 5] >> (token & 31) & 1; }

}  // namespace tg

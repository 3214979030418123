#include "trie.h"

namespace tg {
namespace {

constexpr u32 kLongestSummarised = 200;  // characters; keeps depth + height within a byte
constexpr u32 kBitsetFrom = 1024;        // tokens below a node
constexpr u32 kMixedGroup = 2 * kNoAlphabet, kOddGroup = kMixedGroup + 1, kGroups = kOddGroup + 1;

// The alphabets that hold all of the text. None does if it is not valid UTF-8.
AlphabetBits alphabets_of_text(std::string_view text) {
  AlphabetBits bits = kEveryAlphabet;
  for (size_t at = 0; at < text.size() && bits;) {
    u8 lead = static_cast<u8>(text[at]);
    if (lead < 0x80) {
      bits &= alphabets_of(lead);
      ++at;
      continue;
    }
    if (!is_lead(lead) || at + size_from_lead(lead) > text.size()) return 0;
    for (u32 i = 1; i < size_from_lead(lead); ++i)
      if (!is_continuation(static_cast<u8>(text[at + i]))) return 0;
    Range range = lead_range(lead);
    u32 c = read_char(text, at);
    bits &= c >= range.lo && c <= range.hi ? alphabets_of(c) : 0;
  }
  return bits;
}

u32 count_chars(std::string_view text) {
  return static_cast<u32>(std::count_if(text.begin(), text.end(), [](char c) { return !is_continuation(c); }));
}

// What follows the longest beginning that is in kText.
std::string_view tail_of(std::string_view text) {
  while (!text.empty()) {
    size_t size = size_from_lead(static_cast<u8>(text[0]));
    if (!alphabets_of_text(text.substr(0, size))) break;
    text.remove_prefix(size);
  }
  return text;
}

// The kinds that its bytes do not show one by one.
CharKinds hidden_kinds(std::string_view text) {
  CharKinds kinds = 0;
  for (size_t at = 0; at < text.size();) {
    u8 lead = static_cast<u8>(text[at++]);
    if (lead < 0x80) continue;
    if (!is_lead(lead)) return kBrokenKind;
    u32 left = size_from_lead(lead) - 1, c = lead & 0x3F >> left;
    for (; left && at < text.size(); --left, ++at) {
      if (!is_continuation(static_cast<u8>(text[at]))) return kBrokenKind;
      c = c << 6 | (text[at] & 0x3F);
    }
    Range possible = lead_range(lead);
    if (c < possible.lo >> 6 * left || c > possible.hi >> 6 * left) return kBrokenKind;
    kinds |= left ? kUnfinishedKind : alphabets_of(c) ? 0 : kWideSpaceKind;
  }
  return kinds;
}

// One group per alphabet, one per alphabet of letters after a space or mark, and two for the rest.
u32 group_of(std::string_view text) {
  Alphabet whole = narrowest(alphabets_of_text(text));
  if (whole == kNoAlphabet) return tail_of(text).size() < text.size() ? kMixedGroup : kOddGroup;
  if (count_chars(text) > kLongestSummarised) return kOddGroup;
  if ((whole != kPlainAscii && whole != kText) || text.size() == 1) return whole;
  Alphabet tail = narrowest(alphabets_of_text(text.substr(1)));
  return tail == kLowercase || tail == kLetters || tail == kWideLetters ? u32{kNoAlphabet} + tail : u32{whole};
}

}  // namespace

Trie::Trie(std::vector<std::string> all) : texts(std::move(all)), words(static_cast<u32>((texts.size() + 31) / 32)) {
  ByteSet singles;
  std::vector<u32> wide_chars;
  size_t longest = 1;
  std::vector<Entry> groups[kGroups];
  for (u32 id = 0; id < texts.size(); ++id) {
    if (texts[id].empty()) continue;
    TG_ASSERT(texts[id].size() <= kLongestToken);
    if (texts[id].size() == 1) singles.add(static_cast<u8>(texts[id][0]));
    longest = std::max(longest, texts[id].size());
    u32 group = group_of(texts[id]);
    size_t at = 0;
    if (group == kWideLetters && count_chars(texts[id]) == 1) wide_chars.push_back(read_char(texts[id], at));
    groups[group].push_back({texts[id], id});
  }
  spelling = Spelling(singles, std::move(wide_chars), static_cast<u32>(longest));
  for (u32 group = 0; group < kGroups; ++group) {
    if (groups[group].empty()) continue;
    roots.push_back(add_trie(groups[group], group < kMixedGroup));
    if (group == kMixedGroup) mixed_root = roots.back();
  }
  for (Entry& entry : groups[kMixedGroup]) entry.text = tail_of(entry.text);
  if (mixed_root != kUnbounded) tails_root = add_trie(groups[kMixedGroup], false);
  if (roots.empty()) throw std::invalid_argument("the vocabulary has no token that matches text");
  nodes.shrink_to_fit();
  longest_at.resize(nodes.size());
  for (size_t index = nodes.size(); index--;) {
    TrieNode& node = nodes[index];
    node.quoted = bytes[index] == '"';
    for (u32 at = node.begin; at < node.below; ++at) longest_at[index] = std::max(longest_at[index], lengths[at]);
    for (u32 child = node.first_child; child < node.first_child + node.child_count; ++child) {
      node.quoted |= nodes[child].quoted;
      longest_at[index] = std::max(longest_at[index], longest_at[child]);
    }
  }
  store_bitsets();
}

// Returns its root.
u32 Trie::add_trie(std::vector<Entry>& entries, bool summarised) {
  std::sort(entries.begin(), entries.end(), [](const Entry& x, const Entry& y) { return x.text < y.text; });
  u32 first = static_cast<u32>(tokens.size()), root = static_cast<u32>(nodes.size());
  for (const Entry& entry : entries) {
    tokens.push_back(entry.token);
    lengths.push_back(static_cast<u8>(std::min(count_chars(texts[entry.token]), 255u)));
  }
  auto text_at = [&](u32 at) { return entries[at - first].text; };
  auto add_node = [&](u8 byte, u32 begin, u32 end) {
    nodes.push_back({0, begin, begin, end, 0, 0, kNoAlphabet, false, 0, 0, 0, 0, 0});
    bytes.push_back(byte);
  };
  add_node(0, first, static_cast<u32>(tokens.size()));

  std::vector<std::pair<u32, u32>> pending{{root, 0}};  // a node and its depth in bytes
  while (!pending.empty()) {
    auto [index, offset] = pending.back();
    pending.pop_back();
    u32 at = nodes[index].begin, end = nodes[index].end, first_child = static_cast<u32>(nodes.size());
    while (at < end && text_at(at).size() == offset) ++at;
    nodes[index].below = at;
    while (at < end) {
      u32 begin = at;
      char byte = text_at(at)[offset];
      while (at < end && text_at(at)[offset] == byte) ++at;
      TG_ASSERT(nodes.size() == first_child || bytes.back() < static_cast<u8>(byte));
      add_node(static_cast<u8>(byte), begin, at);
    }
    nodes[index].first_child = first_child;
    nodes[index].child_count = static_cast<u16>(nodes.size() - first_child);
    if (summarised) summarise(nodes[index], offset);
    for (u32 child = static_cast<u32>(nodes.size()); child-- > first_child;) pending.push_back({child, offset + 1});
  }
  note_kinds(root, entries);
  return root;
}

void Trie::note_kinds(u32 root, const std::vector<Entry>& entries) {
  for (size_t index = nodes.size(); index-- > root;) {
    TrieNode& node = nodes[index];
    CharKinds kinds = 0, in_every = kLetterKinds;
    for (u32 i = node.first_child; i < node.first_child + node.child_count; ++i) {
      const TrieNode& child = nodes[i];
      CharKinds kind = bytes[i] < 0x80 ? kAsciiKinds[bytes[i]] : kWideKind;
      bool ends = child.begin < child.below;
      kinds |= kind | child.kinds | (ends ? hidden_kinds(entries[child.begin - nodes[root].begin].text) : 0);
      in_every &= kind | (ends ? 0 : child.in_every);
    }
    node.kinds = kinds, node.in_every = in_every;
    if (node.child_count != 1) continue;
    const TrieNode& child = nodes[node.first_child];
    bool goes_on = child.run && child.begin == child.below && bytes[child.first_child] == bytes[node.first_child];
    TG_ASSERT(!goes_on || child.first_child == node.first_child + 1);
    node.run = goes_on ? std::min<u32>(child.run + 1, 255) : 1;
  }
}

void Trie::summarise(TrieNode& node, u32 offset) {
  if (node.below == node.end) return;
  std::string_view sample = texts[tokens[node.below]];
  if (is_continuation(static_cast<u8>(sample[offset]))) return;
  AlphabetBits bits = kEveryAlphabet;
  u8 longest = 0;
  for (u32 at = node.below; at < node.end; ++at) {
    longest = std::max(longest, lengths[at]);
    // The whole token is known to be kText, so nothing is left to learn once only that remains.
    if (bits != 1 << kText) bits &= alphabets_of_text(std::string_view(texts[tokens[at]]).substr(offset));
  }
  node.alphabet = narrowest(bits);
  node.depth = static_cast<u8>(count_chars(sample.substr(0, offset)));
  TG_ASSERT(node.depth < longest && longest <= kLongestSummarised);
  node.height = longest - node.depth;
}

void Trie::store_bitsets() {
  u32 longest = 0;
  for (u32 index = 0; index < nodes.size(); ++index) {
    TrieNode& node = nodes[index];
    if (node.end - node.below < kBitsetFrom || node.depth > 1) continue;
    if (node.alphabet == kNoAlphabet && !std::count(roots.begin(), roots.end(), index)) continue;
    longest = std::max<u32>(longest, node.depth + node.height);
    subtree_bits_.resize(subtree_bits_.size() + words);
    node.bitset = static_cast<u16>(subtree_bits_.size() / words);
    for (u32 at = node.below; at < node.end; ++at) set_bit(&subtree_bits_[subtree_bits_.size() - words], tokens[at]);
  }
  length_bits_.resize((longest + 1) * size_t{words});
  for (size_t at = 0; at < tokens.size(); ++at)
    if (lengths[at] <= longest) set_bit(&length_bits_[lengths[at] * size_t{words}], tokens[at]);
  for (size_t word = words; word < length_bits_.size(); ++word) length_bits_[word] |= length_bits_[word - words];
}

}  // namespace tg

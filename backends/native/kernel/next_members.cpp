#include "next_members.h"

namespace tg {
namespace {

// Up to this many words of members, making their language anew is quicker than following more pieces.
constexpr u32 kWordsInOnePiece = 4;

u64 lowest_bits(u64 word, u64 count) {
  if (count >= count_bits(word)) return word;
  u64 rest = word;
  while (count--) rest &= rest - 1;
  return word ^ rest;
}

}  // namespace

const NextMembers::Layout& NextMembers::layout(const Object& object) {
  if (const auto* known = layouts_.find(&object)) return **known;
  store_.fuel.spend(object.members.size / 2);
  required_.assign((object.members.size + 63) / 64, 0);
  runs_.clear();
  for (u32 i = 0; i < object.members.size; ++i) {
    const Member& member = object.members[i];
    required_[i / 64] |= u64{member.required} << i % 64;
    if (i % 64 == 0 || member.chain != runs_.back().chain) runs_.push_back({i / 64, member.chain, 0});
    runs_.back().bits |= u64{1} << i % 64;
  }
  return *layouts_.add(store_, &object, 0, store_.make(Layout{store_.copy(required_), store_.copy(runs_)}));
}

NextMembers::Open NextMembers::count_open(const Object& object, const Progress& progress) {
  auto [required, runs] = layout(object);
  store_.fuel.spend(runs.size);
  Open open{};
  for (const Run& run : runs) {
    u64 bits = run.bits & ~progress.closed[run.word], needed = bits & required[run.word];
    open.all += count_bits(bits), open.required += count_bits(needed);
    open.chain_waits |= needed && run.chain != kUnbounded;
  }
  return open;
}

void NextMembers::close_earlier(const Object& object, u32 member, u64* closed) {
  for (const Run& run : layout(object).runs) {
    if (run.word > member / 64) return;
    store_.fuel.spend(1);
    u64 earlier = run.word < member / 64 ? ~u64{0} : (u64{1} << member % 64) - 1;
    if (run.chain == object.members[member].chain) closed[run.word] |= run.bits & earlier;
  }
}

std::vector<u64>& NextMembers::choose(const Object& object, const Progress& progress, u64 room, bool only_required) {
  auto [required, runs] = layout(object);
  chosen_.assign(required.size, 0);
  room_.assign(object.chains, room);
  for (const Run& run : runs) {
    u64 bits = room ? run.bits & ~progress.closed[run.word] : 0, needed = bits & required[run.word];
    if (run.chain != kUnbounded) {
      u64& left = room_[run.chain];
      bits &= needed ^ (needed - 1);  // up to the first required one, or all
      if (!object.flexible || left == 0) bits = lowest_bits(bits, left);
      left = needed ? 0 : object.flexible ? left : left - count_bits(bits);
    }
    chosen_[run.word] |= only_required ? bits & needed : bits;
  }
  return chosen_;
}

Span<const Lang> NextMembers::keys_of_chosen(const Object& object) {
  pieces_.clear();
  if (chosen_.size() > kWordsInOnePiece) add_pieces(object, 0, static_cast<u32>(chosen_.size()));
  else if (Lang keys = chosen_among(all_keys(object)); keys != languages_.nothing) pieces_.push_back(keys);
  return store_.copy(pieces_);
}

// Halves the words until their members are all chosen or none is.
void NextMembers::add_pieces(const Object& object, u32 first_word, u32 end_word) {
  u32 begin = 64 * first_word, end = std::min(64 * end_word, object.members.size), count = 0;
  store_.fuel.spend(1 + (end_word - first_word) / 4);
  for (u32 word = first_word; word < end_word; ++word) count += count_bits(chosen_[word]);
  if (count == 0) return;
  if (count == end - begin) return pieces_.push_back(keys_between(object, begin, end));
  if (u32 pieces = (end_word - first_word + kWordsInOnePiece - 1) / kWordsInOnePiece; pieces > 1) {
    u32 middle = first_word + pieces / 2 * kWordsInOnePiece;
    add_pieces(object, first_word, middle);
    return add_pieces(object, middle, end_word);
  }
  // The memo is a trie over the words: each entry's address leads to the next.
  const void* path = &object.members[begin];
  for (u32 word = first_word; word < end_word; ++word) {
    if (!partial_pieces_.find(path, chosen_[word])) {
      Lang keys = word + 1 == end_word ? chosen_among(keys_between(object, begin, end)) : nullptr;
      partial_pieces_.add(store_, path, chosen_[word], keys);
    }
    path = partial_pieces_.find(path, chosen_[word]);
  }
  pieces_.push_back(*static_cast<const Lang*>(path));
}

Lang NextMembers::keys_between(const Object& object, u32 begin, u32 end) {
  if (const Lang* known = ranges_.find(&object, pack(begin, end))) return *known;
  store_.fuel.spend(4 * (end - begin));
  texts_.clear();
  for (u32 i = begin; i < end; ++i) texts_.push_back(object.members[i].key);
  std::sort(texts_.begin(), texts_.end(), by_bytes);
  return ranges_.add(store_, &object, pack(begin, end), languages_.literals(texts_));
}

Lang NextMembers::chosen_among(Lang keys) {
  store_.fuel.spend(keys->size / 2);
  texts_.clear();
  for (const Text* key : keys->texts())
    if (chosen_[key->tag / 64] >> key->tag % 64 & 1) texts_.push_back(key);
  return languages_.literals(texts_);
}

}  // namespace tg

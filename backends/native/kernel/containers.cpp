#include "containers.h"

#include "output.h"

namespace tg {
namespace {

// Whether a seen text begins with `prefix`, or if `whole`, equals it.
bool has_seen(const Seen* seen, std::string_view prefix, bool whole = true) {
  auto before = [](const Text* text, std::string_view bytes) { return text->bytes < bytes; };
  for (; seen; seen = seen->older) {
    auto found = std::lower_bound(seen->run.begin(), seen->run.end(), prefix, before);
    if (found != seen->run.end() && (*found)->bytes.substr(0, whole ? std::string_view::npos : prefix.size()) == prefix)
      return true;
  }
  return false;
}

}  // namespace

const Progress* Containers::intern(Progress draft) {
  store_.fuel.spend(4 + draft.closed.size);
  u64 hash =
      mix(mix(mix(pack(draft.symbol, draft.count), pack(draft.met, draft.unknown)), draft.strings), draft.others);
  hash = mix(mix(hash, draft.last_key), u64{draft.writing});
  for (u64 word : draft.closed) hash = mix(hash, word);
  auto same = [&](const Progress& p) {
    return p.symbol == draft.symbol && p.count == draft.count && p.met == draft.met && p.unknown == draft.unknown &&
           p.strings == draft.strings && p.others == draft.others && p.last_key == draft.last_key &&
           p.writing == draft.writing && p.closed.equals(draft.closed);
  };
  if (const Progress* known = progress_.find(hash, same)) return known;
  if (draft.closed.data == closed_.data()) draft.closed = store_.copy(closed_);
  draft.options = nullptr;
  draft.remaining[0] = draft.remaining[1] = kUnmeasured;
  return progress_.insert(store_, hash, store_.make(draft));
}

const Progress* Containers::advanced(Progress draft) {
  const Symbol& symbol = symbols_[draft.symbol];
  TG_ASSERT(draft.count < symbol.hi);
  if (symbol.hi != kUnbounded || draft.count < symbol.lo) ++draft.count;
  return intern(draft);
}

const Progress* Containers::start(u32 symbol) {
  Progress draft{};
  draft.symbol = symbol;
  if (const Object* object = symbols_[symbol].object) {
    store_.fuel.spend(object->members.size / 4);
    closed_.assign(((object->condition ? object->condition->bits : object->members.size) + 63) / 64, 0);
    for (u32 i = 0; i < object->members.size; ++i)
      if (!symbols_[object->members[i].value].productive) close(i);
    draft.closed = closed_;
  }
  return intern(draft);
}

const Progress* Containers::after_member(const Progress* from, u32 member) {
  return advanced(with_member(from, member));
}

const Progress* Containers::after_variant(const Progress* from, u32 variant) {
  const Condition& condition = *symbols_[from->symbol].object->condition;
  closed_.assign(from->closed.begin(), from->closed.end());
  close(condition.levels[condition.level_of[from->writing - 1]].first_bit + variant);
  Progress draft = *from;
  draft.closed = closed_, draft.writing = 0;
  return intern(draft);
}

// Not yet counted, and valid until `closed_` is used again.
Progress Containers::with_member(const Progress* from, u32 member) {
  TG_ASSERT(!from->is_closed(member));
  const Object& object = *symbols_[from->symbol].object;
  closed_.assign(from->closed.begin(), from->closed.end());
  close(member);
  if (object.members[member].chain != kUnbounded && !object.flexible)
    members_.close_earlier(object, member, closed_.data());
  Progress draft = *from;
  draft.closed = closed_;
  if (is_conditioned(object, member)) draft.writing = member + 1;
  return draft;
}

const Progress* Containers::after_key(const Progress* from, const Region& region, const std::string* key) {
  Progress draft = *from;
  draft.met |= region.witnesses;
  if (key) draft.strings = with(draft.strings, *key);
  else ++draft.unknown;
  if (repeats_key(symbols_, *symbols_[from->symbol].style, region))
    draft.last_key = key ? languages_.literal(*key) : region.keys;
  return advanced(draft);
}

const Progress* Containers::after_item(const Progress* from, bool is_string, const std::string* item) {
  Progress draft = *from;
  const Seen*& seen = is_string ? draft.strings : draft.others;
  if (item && has_seen(seen, *item)) return nullptr;
  if (item) seen = with(seen, *item);
  else ++draft.unknown;
  return advanced(draft);
}

bool Containers::has_seen_size(const Progress* set, u64 size) { return has_seen(set->others, size_label(size), false); }

const Seen* Containers::with(const Seen* seen, const std::string& text) {
  TG_ASSERT(!has_seen(seen, text));
  Lang single = languages_.literal(text);
  if (const auto* known = seen_.find(single, address(seen))) return *known;
  texts_.assign(1, single == languages_.empty ? languages_.text("") : single->texts()[0]);
  const Seen* older = seen;
  for (; older && older->run.size <= 4 * texts_.size(); older = older->older) {
    texts_.insert(texts_.end(), older->run.begin(), older->run.end());
    std::inplace_merge(texts_.begin(), texts_.end() - older->run.size, texts_.end(), by_bytes);
  }
  Lang run = languages_.literals(texts_);
  Seen made{run == languages_.empty ? Texts(store_.copy(texts_)) : run->texts(), older,
            older ? languages_.unite(run, older->all) : run, (seen ? seen->size : 0) + 1};
  return seen_.add(store_, single, address(seen), store_.make(made));
}

Lang Containers::unseen_keys(const Progress* progress, const Region& region) {
  Lang taken = members_.all_keys(*symbols_[progress->symbol].object);
  return languages_.except(region.keys, progress->strings ? languages_.unite(taken, progress->strings->all) : taken);
}

// A key is offered only if the object can still be completed after it.
const Progress::Options& Containers::options(const Progress* progress) {
  if (progress->options) return *progress->options;
  const Symbol& symbol = symbols_[progress->symbol];
  const Object& object = *symbol.object;
  store_.fuel.spend(4 + object.regions.size);
  auto usable = [&](const Region& region) { return symbols_[region.value].productive; };
  auto unmet = [&](u32 bits) { return object.witnesses - count_bits(progress->met | bits); };

  // The fewest and the most keys that the finished object can have, witnesses and bounds apart.
  u64 capacity = free_capacity(object, usable);
  NextMembers::Open open = members_.count_open(object, *progress);
  u64 fewest = progress->count + open.required;
  u64 most = progress->count + open.all + capacity - std::min(capacity, progress->free_count());
  u64 room = most < symbol.lo ? 0 : most - symbol.lo + 1;
  std::vector<u64>& chosen = members_.choose(object, *progress, room, fewest + unmet(0) >= symbol.hi);
  if (object.condition) drop_dead_ends(progress, chosen);
  Span<const Lang> members = members_.keys_of_chosen(object);

  regions_.clear();
  for (u32 i = 0; i < object.regions.size && !open.chain_waits; ++i) {
    const Region& region = object.regions[i];
    if (!usable(region) || fewest + 1 + unmet(region.witnesses) > symbol.hi) continue;
    if (region.capacity != kImpossible && !languages_.live(unseen_keys(progress, region))) continue;
    Progress next = *progress;
    ++next.count, ++next.unknown, next.met |= region.witnesses;
    if (!object.condition || presence(next).can_be_met()) regions_.push_back(i);
  }
  bool can_close = fewest + unmet(0) == progress->count && progress->count >= symbol.lo;
  can_close = can_close && (!object.condition || presence(*progress).is_met());
  TG_ASSERT(can_close || !members.empty() || !regions_.empty());
  progress->options = store_.make(Progress::Options{members, store_.copy(regions_), can_close});
  return *progress->options;
}

// Takes the members after which the condition cannot be met out of the chosen.
void Containers::drop_dead_ends(const Progress* progress, std::vector<u64>& chosen) {
  const Object& object = *symbols_[progress->symbol].object;
  Presence now = presence(*progress);
  // Where a member neither locks others out nor uses up room, one pass answers for all.
  bool is_alone = (object.flexible || object.chains == 0) && !now.is_bounded();
  std::vector<bool> possible = is_alone ? now.possible_members() : std::vector<bool>();
  auto is_dead_end = [&](u32 member) {
    u32 level = object.condition->level_of[member];
    if (is_alone) return level != kUnbounded && !possible[level];
    Progress next = with_member(progress, member);
    ++next.count;
    return !presence(next).can_be_met();
  };
  for (u32 word = 0; word < chosen.size(); ++word)
    for_each_bit(chosen[word], 64 * word, [&](u32 member) { chosen[word] ^= u64{is_dead_end(member)} << member % 64; });
}

}  // namespace tg

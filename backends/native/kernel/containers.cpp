#include "containers.h"

namespace tg {
namespace {

bool has_seen(const Seen* seen, std::string_view value) {
  auto before = [](const Text* text, std::string_view bytes) { return text->bytes < bytes; };
  for (; seen; seen = seen->older) {
    auto found = std::lower_bound(seen->run.begin(), seen->run.end(), value, before);
    if (found != seen->run.end() && (*found)->bytes == value) return true;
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
  if (u32 chain = object.members[member].chain; chain != kUnbounded && !object.flexible) {
    store_.fuel.spend(member / 8);
    for (u32 i = 0; i < member; ++i)
      if (object.members[i].chain == chain) close(i);
  }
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

Lang Containers::member_keys(const Object& object) {
  if (const Lang* known = member_keys_.find(&object)) return *known;
  store_.fuel.spend(4 * object.members.size);
  texts_.clear();
  for (const Member& member : object.members) texts_.push_back(member.key);
  std::sort(texts_.begin(), texts_.end(), by_bytes);
  return member_keys_.add(store_, &object, 0, languages_.literals(texts_));
}

Lang Containers::unseen_keys(const Progress* progress, const Region& region) {
  Lang taken = member_keys(*symbols_[progress->symbol].object);
  return languages_.except(region.keys, progress->strings ? languages_.unite(taken, progress->strings->all) : taken);
}

// A key is offered only if the object can still be completed after it.
const Progress::Options& Containers::options(const Progress* progress) {
  if (progress->options) return *progress->options;
  const Symbol& symbol = symbols_[progress->symbol];
  const Object& object = *symbol.object;
  store_.fuel.spend(4 + object.members.size / 2 + object.regions.size);
  auto usable = [&](const Region& region) { return symbols_[region.value].productive; };
  auto unmet = [&](u32 bits) { return object.witnesses - count_bits(progress->met | bits); };

  // The fewest and the most keys that the finished object can have, witnesses and bounds apart.
  u64 capacity = free_capacity(object, usable);
  u64 fewest = progress->count, most = progress->count + capacity - std::min(capacity, progress->free_count());
  bool chain_waits = false;
  for (u32 i = 0; i < object.members.size; ++i) {
    if (progress->is_closed(i)) continue;
    ++most;
    fewest += object.members[i].required;
    chain_waits |= object.members[i].required && object.members[i].chain != kUnbounded;
  }
  Lang members = next_members(progress, fewest + unmet(0), most);

  regions_.clear();
  for (u32 i = 0; i < object.regions.size && !chain_waits; ++i) {
    const Region& region = object.regions[i];
    if (!usable(region) || fewest + 1 + unmet(region.witnesses) > symbol.hi) continue;
    if (region.capacity != kImpossible && !languages_.live(unseen_keys(progress, region))) continue;
    Progress next = *progress;
    ++next.count, ++next.unknown, next.met |= region.witnesses;
    if (!object.condition || presence(next).can_be_met()) regions_.push_back(i);
  }
  bool can_close = fewest + unmet(0) == progress->count && progress->count >= symbol.lo;
  can_close = can_close && (!object.condition || presence(*progress).is_met());
  TG_ASSERT(can_close || members != languages_.nothing || !regions_.empty());
  progress->options = store_.make(Progress::Options{members, store_.copy(regions_), can_close});
  return *progress->options;
}

Lang Containers::next_members(const Progress* progress, u64 fewest, u64 most) {
  const Symbol& symbol = symbols_[progress->symbol];
  const Object& object = *symbol.object;
  // Per chain: the open members that the next one would lock out, or kUnbounded behind a required one.
  passed_.assign(object.chains, 0);
  is_next_.assign(object.members.size, false);
  texts_.clear();
  for (u32 i = 0; i < object.members.size; ++i) {
    const Member& member = object.members[i];
    u32 lost = member.chain == kUnbounded ? 0 : passed_[member.chain];
    if (progress->is_closed(i) || lost == kUnbounded) continue;
    if (member.chain != kUnbounded) passed_[member.chain] = member.required ? kUnbounded : lost + !object.flexible;
    if (fewest + !member.required > symbol.hi || most - lost < symbol.lo) continue;
    is_next_[i] = true;
    texts_.push_back(member.key);
  }
  if (object.condition) drop_dead_ends(progress);
  if (texts_.size() > 1) {  // Picking them from the sorted keys is quicker than sorting.
    Texts sorted = member_keys(object)->texts();
    texts_.clear();
    for (const Text* key : sorted)
      if (is_next_[key->tag]) texts_.push_back(key);
  }
  return languages_.literals(texts_);
}

// Takes the members after which the condition cannot be met out of `texts_` and `is_next_`.
void Containers::drop_dead_ends(const Progress* progress) {
  const Object& object = *symbols_[progress->symbol].object;
  Presence now = presence(*progress);
  // Where a member neither locks others out nor uses up room, one pass answers for all.
  bool is_alone = (object.flexible || object.chains == 0) && !now.is_bounded();
  std::vector<bool> possible = is_alone ? now.possible_members() : std::vector<bool>();
  auto is_dead_end = [&](const Text* key) {
    u32 level = object.condition->level_of[key->tag];
    if (is_alone) return level != kUnbounded && !possible[level];
    Progress next = with_member(progress, key->tag);
    ++next.count;
    return !presence(next).can_be_met();
  };
  for (const Text* key : texts_) is_next_[key->tag] = !is_dead_end(key);
  auto is_dropped = [&](const Text* key) { return !is_next_[key->tag]; };
  texts_.erase(std::remove_if(texts_.begin(), texts_.end(), is_dropped), texts_.end());
}

}  // namespace tg

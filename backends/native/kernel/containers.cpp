#include "containers.h"

namespace tg {

const Progress* Containers::intern(Progress draft) {
  store_.fuel.spend(4 + draft.closed.size);
  u64 hash =
      mix(mix(mix(pack(draft.symbol, draft.count), pack(draft.met, draft.unknown)), draft.strings), draft.others);
  for (u64 word : draft.closed) hash = mix(hash, word);
  auto same = [&](const Progress& p) {
    return p.symbol == draft.symbol && p.count == draft.count && p.met == draft.met && p.unknown == draft.unknown &&
           p.strings == draft.strings && p.others == draft.others && p.closed.equals(draft.closed);
  };
  if (const Progress* known = progress_.find(hash, same)) return known;
  if (draft.closed.data == closed_.data()) draft.closed = store_.copy(closed_);
  draft.options = nullptr;
  draft.remaining[0] = draft.remaining[1] = kUnmeasured;
  return progress_.insert(store_, hash, store_.make(draft));
}

const Progress* Containers::advanced(Progress draft) {
  const Symbol& symbol = symbols_[draft.symbol];
  if (symbol.hi != kUnbounded || draft.count < symbol.lo) ++draft.count;
  return intern(draft);
}

const Progress* Containers::start(u32 symbol) {
  Progress draft{};
  draft.symbol = symbol;
  if (const Object* object = symbols_[symbol].object) {
    store_.fuel.spend(object->members.size / 4);
    closed_.assign((object->members.size + 63) / 64, 0);
    for (u32 i = 0; i < object->members.size; ++i)
      closed_[i >> 6] |= u64{!symbols_[object->members[i].value].productive} << (i & 63);
    draft.closed = closed_;
  }
  return intern(draft);
}

const Progress* Containers::after_member(const Progress* from, u32 member) {
  const Object& object = *symbols_[from->symbol].object;
  u32 chain = object.members[member].chain;
  u32 first = object.flexible || chain == kUnbounded ? member : 0;
  store_.fuel.spend((member - first) / 8);
  closed_.assign(from->closed.begin(), from->closed.end());
  for (u32 i = first; i <= member; ++i) closed_[i >> 6] |= u64{object.members[i].chain == chain} << (i & 63);
  Progress draft = *from;
  draft.closed = closed_;
  return advanced(draft);
}

const Progress* Containers::after_key(const Progress* from, const Region& region, const std::string* key) {
  Progress draft = *from;
  draft.met |= region.witnesses;
  if (key) draft.strings = with(draft.strings, *key);
  else ++draft.unknown;
  return advanced(draft);
}

const Progress* Containers::after_item(const Progress* from, bool is_string, const std::string* item) {
  Progress draft = *from;
  const Seen*& seen = is_string ? draft.strings : draft.others;
  auto before = [](const Text* text, const std::string& value) { return text->bytes < value; };
  for (const Seen* part = seen; item && part; part = part->older) {
    auto found = std::lower_bound(part->run.begin(), part->run.end(), *item, before);
    if (found != part->run.end() && (*found)->bytes == *item) return nullptr;
  }
  if (item) seen = with(seen, *item);
  else ++draft.unknown;
  return advanced(draft);
}

const Seen* Containers::with(const Seen* seen, const std::string& text) {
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
  u64 open = 0, required = 0, count = progress->count;
  bool chain_waits = false;
  for (u32 i = 0; i < object.members.size; ++i) {
    if (progress->is_closed(i)) continue;
    ++open;
    required += object.members[i].required;
    chain_waits |= object.members[i].required && object.members[i].chain != kUnbounded;
  }
  auto unmet = [&](u32 bits) { return object.witnesses - count_bits(progress->met | bits); };
  auto usable = [&](const Region& region) { return symbols_[region.value].productive; };
  u64 capacity = free_capacity(object, usable), free_left = capacity - std::min(capacity, progress->free_count());

  // Per chain: the open members that the next one would lock out, or kUnbounded behind a required one.
  std::vector<u32>& passed = regions_;
  passed.assign(object.chains, 0);
  closed_.assign(progress->closed.size, 0);
  u32 allowed = 0, last = 0;
  for (u32 i = 0; i < object.members.size; ++i) {
    const Member& member = object.members[i];
    u32 skipped = member.chain == kUnbounded ? 0 : passed[member.chain];
    if (progress->is_closed(i) || skipped == kUnbounded) continue;
    if (member.chain != kUnbounded) passed[member.chain] = member.required ? kUnbounded : skipped + !object.flexible;
    if (count + !member.required + required + unmet(0) > symbol.hi) continue;
    if (count + open - skipped + free_left < symbol.lo) continue;
    closed_[i >> 6] |= u64{1} << (i & 63), ++allowed, last = i;
  }
  Texts sorted = allowed > 1 ? member_keys(object)->texts() : allowed ? Texts(&object.members[last].key, 1) : Texts();
  texts_.clear();
  for (const Text* key : sorted)
    if (closed_[key->tag >> 6] >> (key->tag & 63) & 1) texts_.push_back(key);
  Lang members = languages_.literals(texts_);

  regions_.clear();
  for (u32 i = 0; i < object.regions.size && !chain_waits; ++i) {
    const Region& region = object.regions[i];
    if (usable(region) && count + 1 + required + unmet(region.witnesses) <= symbol.hi &&
        (region.capacity == kImpossible || languages_.live(unseen_keys(progress, region))))
      regions_.push_back(i);
  }
  bool can_close = required == 0 && unmet(0) == 0 && count >= symbol.lo;
  return *(progress->options = store_.make(Progress::Options{members, store_.copy(regions_), can_close}));
}

}  // namespace tg

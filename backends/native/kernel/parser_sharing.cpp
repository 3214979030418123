// Keeps the frames and scans of a finished row, each only once in the whole cache.
//
// A frame is nothing but where it returns to, so calls that began at different places are often the same call. Sharing
// them makes the many ways to read an ambiguous text meet again, and lets a later statement reuse an earlier one's
// rows.
#include "parser.h"

namespace tg {
namespace {

u64 hash_of(const std::vector<Item>& items) {
  u64 hash = 0;
  for (const Item& item : items) hash = mix(hash, item.hash());
  return hash;
}

}  // namespace

// Tarjan's algorithm, so that each knot is kept after all that it returns to. It does not recurse, since a chain of
// calls is as long as the grammar.
void Parser::keep_frames() {
  u32 visited = 0;
  auto enter = [&](Draft* draft) {
    draft->order = draft->lowest = ++visited;
    draft->unvisited = draft->first_return;
    path_.push_back(draft), unkept_.push_back(draft);
  };
  path_.clear(), unkept_.clear();
  for (size_t i = 0; i < called_.keys.size(); ++i) {
    if (!drafts_[i]->order) enter(drafts_[i].get());
    while (!path_.empty()) {
      Draft* draft = path_.back();
      if (draft->unvisited == kUnbounded) {
        path_.pop_back();
        if (draft->lowest == draft->order) keep_knot(draft);
        continue;
      }
      Draft* caller = as_draft(returns_[draft->unvisited].item.frame);
      if (caller && !caller->order) {
        enter(caller);
        continue;
      }
      if (caller && !caller->kept) draft->lowest = std::min(draft->lowest, caller->lowest);
      draft->unvisited = returns_[draft->unvisited].previous;
    }
  }
  TG_ASSERT(unkept_.empty());
}

// Keeps the drafts of `unkept_` from `first` on.
void Parser::keep_knot(Draft* first) {
  auto begin = std::find(unkept_.rbegin(), unkept_.rend(), first).base() - 1;
  Span<Draft*> members(&*begin, unkept_.end() - begin);
  std::sort(members.begin(), members.end(), [](Draft* x, Draft* y) { return x->symbol < y->symbol; });
  // In the key, the draft with a member's number stands for that member, and an empty item parts two members.
  for (u32 i = 0; i < members.size; ++i) members[i]->kept = drafts_[i].get();
  key_.clear();
  for (Draft* member : members) {
    if (!key_.empty()) key_.push_back({});
    size_t from = key_.size();
    for (u32 i = member->first_return; i != kUnbounded; i = returns_[i].previous) add_to_key(returns_[i].item);
    shorten_returns(from);
  }
  u64 hash = hash_of(key_);
  Knot* knot = knots_.find(hash, [&](const Knot& other) { return other.key.equals(key_); });
  if (!knot) knot = knots_.insert(store_, hash, knot_of_key(members.size));
  for (u32 i = 0; i < members.size; ++i) members[i]->kept = &knot->frames[i];
  unkept_.erase(begin, unkept_.end());
}

Knot* Parser::knot_of_key(u32 size) {
  Knot* knot = store_.make(Knot{store_.copy(key_), store_.zeroed<Frame>(size), false});
  bool is_cycle = false;
  for (Item& item : key_) {
    Draft* member = item.frame ? as_draft(item.frame) : nullptr;
    if (member) item.frame = &knot->frames[member->number], is_cycle = true;
  }
  TG_ASSERT(is_cycle || size == 1);
  Span<const Item> items = is_cycle ? Span<const Item>(store_.copy(key_)) : knot->key;
  const Item* at = items.begin();
  for (Frame& frame : knot->frames) {
    const Item* begin = at;
    for (; at != items.end() && at->frame; ++at) frame.compared |= at->step == Item::kReadContainer;
    frame.returns = {begin, static_cast<size_t>(at - begin)};
    frame.knot = knot, frame.remaining = kImpossible;
    TG_ASSERT(!frame.returns.empty());
    if (at != items.end()) ++at;
  }
  if (tracks_unique_items_) locate_frames(*knot);
  return knot;
}

void Parser::keep_scans(Row& row) {
  auto key = [](const Expected& e) { return std::pair(address(e.start) | address(e.tokens), e.deadline); };
  std::sort(expected_.begin(), expected_.end(), [&](const Expected& x, const Expected& y) { return key(x) < key(y); });
  store_.fuel.spend(4 * expectations_);
  opened_.clear();
  for (const Expected& wanted : expected_) {
    key_.clear();
    for (u32 i = wanted.first_return; i != kUnbounded; i = returns_[i].previous) add_to_key(returns_[i].item);
    tidy_key(0);
    u64 hash = mix(hash_of(key_), key(wanted).first);
    Scan* scan = scans_.find(hash, [&](const Scan& other) {
      return other.start == wanted.start && other.tokens == wanted.tokens && other.deadline == wanted.deadline &&
             other.next.equals(key_);
    });
    if (!scan) {
      scan = store_.make(Scan{wanted.start, wanted.tokens, wanted.deadline, store_.copy(key_)});
      classify(*scan);
      scans_.insert(store_, hash, scan);
    }
    opened_.push_back({wanted.start, scan});
    if (wanted.start) row.first.add(wanted.start->first);
  }
  row.threads = store_.copy(opened_);
}

// Whether it returns to a loop that may end there or go on for ever, in a frame that is already kept.
bool Parser::is_open_loop(const Item& item) const {
  if (item.step != Item::kLooped || !item.frame->knot) return false;
  const Symbol& loop = symbols_[item.symbol];
  return loop.hi == kUnbounded && item.count + 1 >= loop.lo;
}

// With `command: word (word | command)*`, a word may go on any of the commands before it. Without this, each word would
// make a new frame that returns to all of them, though what may follow is always the same.
void Parser::shorten_returns(size_t from) {
  // A loop that is followed by nothing but more of itself adds nothing.
  for (size_t i = from, end = key_.size(); i < end; ++i) {
    Item item = key_[i];
    if (!is_open_loop(item)) continue;
    Span<const Item> outer = item.frame->returns;
    auto is_same_loop = [&](const Item& other) { return other.symbol == item.symbol && is_open_loop(other); };
    if (!std::all_of(outer.begin(), outer.end(), is_same_loop)) continue;
    store_.fuel.spend(outer.size);
    key_[i] = outer[0];
    key_.insert(key_.end(), outer.begin() + 1, outer.end());
  }
  tidy_key(from);
  if (key_.size() - from < 2) return;

  // A loop that may end at once covers all that its own frame returns to. Only older knots, so that one is always left.
  covered_.clear();
  for (size_t i = from; i < key_.size(); ++i) {
    if (!is_open_loop(key_[i])) continue;
    const Frame& frame = *key_[i].frame;
    store_.fuel.spend(frame.returns.size);
    for (const Item& outer : frame.returns)
      if (outer.step <= Item::kLooped && outer.frame->knot != frame.knot) covered_.push_back(outer);
  }
  sort_unique(covered_, store_.fuel);
  auto is_covered = [&](const Item& item) { return std::binary_search(covered_.begin(), covered_.end(), item); };
  key_.erase(std::remove_if(key_.begin() + from, key_.end(), is_covered), key_.end());
  TG_ASSERT(key_.size() > from);
}

void Parser::add_to_key(Item item) {
  if (Draft* draft = as_draft(item.frame)) item.frame = draft->kept;
  TG_ASSERT(item.frame);
  key_.push_back(item);
}

void Parser::tidy_key(size_t from) {
  if (key_.size() - from < 2) return;
  store_.fuel.spend_on_sort(key_.size() - from);
  std::sort(key_.begin() + from, key_.end());
  key_.erase(std::unique(key_.begin() + from, key_.end()), key_.end());
}

}  // namespace tg

#include "parser.h"

namespace tg {

Position* Parser::start(u32 root) {
  root_symbol_ = root;
  seeds_.assign(1, {root, Item::kStart, 0, 0, nullptr, &root_});
  return position_of_seeds();
}

Position* Parser::read(const Position& position, std::string_view output, size_t from) {
  threads_.assign(position.threads.begin(), position.threads.end());
  looked_back_ = false;
  bool accepting = false;
  if (threads_.size() == 1 && threads_[0].state)
    from += automaton_.skip_counted(threads_[0].state, output.substr(from));
  for (size_t at = from; at < output.size(); ++at) {
    store_.fuel.spend(1 + threads_.size() / 2);
    u8 byte = static_cast<u8>(output[at]);
    size_t kept = 0;
    ended_.clear();
    for (Thread thread : threads_) {
      if (!thread.state || !thread.state->first.has(byte)) continue;
      thread.state = automaton_.step(thread.state, byte);
      if (thread.state->accepting) ended_.push_back(thread);
      if (!thread.state->final) threads_[kept++] = thread;
    }
    threads_.resize(kept);
    Row* row = ended_.empty() ? nullptr : after_all(output.substr(0, at + 1));
    accepting = row && row->accepting;
    if (row) threads_.insert(threads_.end(), row->threads.begin(), row->threads.end());
    if (row && kept > 8) sort_unique(threads_, store_.fuel);
    if (threads_.empty() && !accepting) return nullptr;
  }
  return position_of(accepting);
}

Position* Parser::read_token(const Position& position, u32 token, std::string_view output, size_t from) {
  looked_back_ = false;
  Position* as_text = from < output.size() ? read(position, output, from) : nullptr;
  Position* as_whole = position.takes_tokens ? read_whole(position, token) : nullptr;
  if (!as_text || !as_whole) return as_text ? as_text : as_whole;
  // The threads of both are kept as they are, so that a plan made for either one holds.
  threads_.assign(as_text->threads.begin(), as_text->threads.end());
  threads_.insert(threads_.end(), as_whole->threads.begin(), as_whole->threads.end());
  return position_of(as_text->accepting || as_whole->accepting);
}

Position* Parser::read_whole(const Position& position, u32 token) {
  seeds_.clear();
  store_.fuel.spend(position.threads.size / 2);
  for (Thread thread : position.threads)
    if (!thread.state && thread.scan->tokens->has(token)) add_seeds(*thread.scan, kUnbounded, nullptr);
  return position_of_seeds();
}

Position* Parser::position_of_seeds() {
  Row* row = row_of_seeds();
  if (!row) return nullptr;
  threads_.assign(row->threads.begin(), row->threads.end());
  return position_of(row->accepting);
}

Position* Parser::position_of(bool accepting) {
  store_.fuel.spend(2 + 2 * threads_.size());
  sort_unique(threads_);
  u64 hash = accepting;
  for (Thread thread : threads_) hash = mix(mix(hash, thread.state), thread.scan);
  auto same = [&](const Position& p) { return p.accepting == accepting && p.threads.equals(threads_); };
  // The newest part makes the best home. A shared state cannot be one, since no cache may write to it.
  Position** home = threads_.empty() ? nullptr : &threads_.back().scan->first_position;
  for (Thread thread : threads_)
    if (thread.state && !thread.state->shared && !thread.scan->by_tag) home = &thread.state->first_position;
  if (Position* known = positions_.find(hash, same, home)) return known;
  if (threads_.size() > store_.limits.parser_items) exceed("the grammar is too ambiguous here", "max_parser_items");
  Position position{store_.copy(threads_), accepting, false, 0, kUnbounded, nullptr, kUnbounded, nullptr};
  for (auto [state, scan] : threads_) {
    TG_ASSERT(state ? !state->final : scan->tokens != nullptr);
    position.takes_tokens |= !state;
    position.earliest_deadline = std::min(position.earliest_deadline, scan->deadline);
  }
  return positions_.insert(store_, hash, store_.make(position), home);
}

// The row after all the terminals in `ended_`. One row for all keeps an ambiguous grammar polynomial.
Row* Parser::after_all(std::string_view output) {
  bool by_text = std::any_of(ended_.begin(), ended_.end(), [](Thread thread) { return thread.scan->by_text; });
  if (ended_.size() == 1 && !by_text) return after(*ended_[0].scan, ended_[0].state->tag());
  looked_back_ |= by_text;
  seeds_.clear();
  for (Thread thread : ended_) {
    bool is_new = is_surely_new(*thread.scan, output);
    std::string text = is_new ? "" : text_read(*thread.scan, output);
    add_seeds(*thread.scan, thread.state->tag(), is_new ? nullptr : &text);
  }
  return row_of_seeds();
}

Row* Parser::after(Scan& scan, u32 tag) {
  if (scan.after) return scan.after;
  if (Row* const* known = scan.by_tag ? after_tag_.find(&scan, tag) : nullptr) return *known;
  seeds_.clear();
  add_seeds(scan, tag, nullptr);
  Row* row = row_of_seeds();
  TG_ASSERT(row);  // only a known text can be a duplicate
  if (scan.by_tag) after_tag_.add(store_, &scan, tag, row);
  else scan.after = row;
  return row;
}

Row* Parser::merged(Span<Row* const> rows) {
  seeds_.clear();
  for (const Row* row : rows) {
    store_.fuel.spend(2 * row->kernel.size);
    seeds_.insert(seeds_.end(), row->kernel.begin(), row->kernel.end());
  }
  return row_of_seeds();
}

ByteSet Parser::possible_bytes() {
  auto is_primitive = [&](u32 id) { return id != kNever && id < symbols_.first_id(); };
  constexpr ByteSet kEveryByte{{~u64{0}, ~u64{0}, ~u64{0}, ~u64{0}}};
  ByteSet bytes;
  for (const Symbol& symbol : symbols_.own) {
    store_.fuel.spend(1 + symbol.parts.size / 4);
    if (symbol.kind > Symbol::kLoop || is_json(symbol.mode) ||
        std::any_of(symbol.parts.begin(), symbol.parts.end(), is_primitive))
      return kEveryByte;
    if (symbol.kind == Symbol::kTerminal) bytes.add(languages_.bytes_in(symbol.lang));
  }
  return is_primitive(root_symbol_) ? kEveryByte : bytes;
}

// A finished item is replaced by what it returns to, so that rows do not remember how they were reached.
void Parser::add_seeds(const Scan& scan, u32 tag, const std::string* text) {
  for (const Item& next : scan.next) {
    Span<const Item> items =
        next.step == Item::kEnd && next.frame != &root_ ? next.frame->returns : Span<const Item>(&next, 1);
    store_.fuel.spend(2 * items.size);
    for (Item item : items)
      if (resolve(item, tag, text)) seeds_.push_back(item);
    if (seeds_.size() <= 2 * store_.limits.parser_items) continue;
    drop_repeated_seeds();
    check_items(seeds_.size());
  }
}

// The frames of an ambiguous text return to much the same items, so most seeds are repeats and not worth sorting.
void Parser::drop_repeated_seeds() {
  store_.fuel.spend(seeds_.size());
  items_.clear();
  for (const Item& item : seeds_) items_.add(item);
  seeds_ = items_.keys;
}

bool Parser::resolve(Item& item, u32 tag, const std::string* text) {
  if (item.step != Item::kLooped && item.step < Item::kReadMember) return true;
  const Symbol& symbol = symbols_[item.symbol];
  if (item.step == Item::kLooped) {
    // Without a maximum, all counts past the minimum are alike.
    bool enough = item.argument || item.count + 1 >= symbol.lo;
    item.count = enough && symbol.hi == kUnbounded ? symbol.lo : item.count + 1;
    item = item.then(Item::kStart, item.argument && item.count < symbol.lo);
  } else if (item.step == Item::kReadMember) {
    item.progress = containers_.after_member(item.progress, tag);
    item = item.then(Item::kColon, symbol.object->members[tag].value);
  } else if (item.step == Item::kReadKey) {
    const Region& region = symbol.object->regions[item.argument];
    item.progress = containers_.after_key(item.progress, region, text);
    item = item.then(Item::kColon, region.value);
  } else {
    item.progress = containers_.after_item(item.progress, item.step == Item::kReadString, text);
    item = item.then(Item::kAfterElement);
    return item.progress != nullptr;
  }
  return true;
}

Row* Parser::row_of_seeds() {
  constexpr size_t kMostSortedAsTheyAre = 128;
  if (seeds_.empty()) return nullptr;
  items_made_ += seeds_.size();
  if (seeds_.size() > kMostSortedAsTheyAre) drop_repeated_seeds();
  sort_unique(seeds_, store_.fuel);
  u64 hash = 0;
  for (const Item& item : seeds_) hash = mix(hash, item.hash());
  if (Row* known = rows_.find(hash, [&](const Row& row) { return row.kernel.equals(seeds_); })) return known;
  Row* row = store_.make<Row>();
  row->kernel = store_.copy(seeds_);
  close(*row);
  return rows_.insert(store_, hash, row);
}

void Parser::close(Row& row) {
  row_ = &row;
  items_.clear(), called_.clear(), returns_.clear(), terminals_.clear(), expected_.clear();
  expectations_ = 0;
  store_.fuel.spend(8);
  for (const Item& item : row.kernel) add(item);
  for (size_t i = 0; i < items_.keys.size(); ++i) {
    expand(Item(items_.keys[i]));
    check_items(expectations_ / 4);
  }
  keep_frames();
  keep_scans(row);
  TG_ASSERT(row.accepting || !row.threads.empty());  // no dead ends
}

void Parser::add(const Item& item) {
  store_.fuel.spend(2);
  ++items_made_;
  check_items(size_t{items_.add(item).first} + 1);
}

void Parser::check_items(size_t count) const {
  if (count > store_.limits.parser_items) exceed("the grammar has too many ways to go on here", "max_parser_items");
}

void Parser::expand(const Item& item) {
  if (item.step == Item::kEnd) return finish(item.frame);
  const Symbol& symbol = symbols_[item.symbol];
  TG_ASSERT(symbol.productive && item.step != Item::kLooped && item.step < Item::kReadMember);
  TG_ASSERT(!item.progress || item.progress->symbol == item.symbol);
  switch (symbol.kind) {
    case Symbol::kTerminal:
    case Symbol::kToken:
      return tail_call(item.symbol, item.frame);
    case Symbol::kChoice:
      for (u32 part : symbol.parts) tail_call(part, item.frame);
      return;
    case Symbol::kSequence:
      if (item.count + 1 == symbol.parts.size) return tail_call(symbol.parts[item.count], item.frame);
      return call(symbol.parts[item.count], {item.symbol, Item::kStart, item.count + 1, 0, nullptr, item.frame});
    case Symbol::kLoop:
      if (item.count >= symbol.lo || item.argument) add(end_of(item.frame));
      // Without a maximum, all rounds that reach the minimum return alike.
      if (symbol.hi == kUnbounded && (item.argument || item.count + 1 >= symbol.lo))
        call(symbol.parts[0], {item.symbol, Item::kLooped, std::max(symbol.lo, 1u) - 1, 0, nullptr, item.frame});
      else if (item.count < symbol.hi) call(symbol.parts[0], item.then(Item::kLooped, item.argument));
      return;
    case Symbol::kArray:
      return expand_array(item, symbol);
    case Symbol::kSet:
      return expand_set(item, symbol);
    case Symbol::kObject:
      return expand_object(item, symbol);
  }
}

void Parser::finish(Frame* frame) {
  if (frame == &root_) {
    row_->accepting = true;
  } else if (Draft* draft = as_draft(frame)) {
    draft->ended_empty = true;
    for (u32 i = draft->first_return; i != kUnbounded; i = returns_[i].previous) resume(returns_[i].item, true);
  } else {
    for (const Item& item : frame->returns) resume(item, false);
  }
}

void Parser::resume(Item item, bool empty) {
  if (empty && item.step == Item::kLooped) {
    // An empty round is not counted: it can be repeated as often as the minimum needs.
    if (item.count < symbols_[item.symbol].lo) add(item.then(Item::kStart, 1));
  } else if (resolve(item, kUnbounded, nullptr)) {
    add(item);
  }
}

void Parser::call(u32 id, const Item& next) {
  const Symbol& symbol = symbols_[id];
  store_.fuel.spend(2);
  if (!symbol.productive) return;
  if (symbol.kind == Symbol::kTerminal) return expect(symbol.lang, symbol.mode, next, symbol.hi);
  if (symbol.kind == Symbol::kToken) return expect({nullptr, symbol.tokens, kUnbounded, kUnbounded}, next);
  auto [index, is_new] = called_.add({id, 0});
  if (index == drafts_.size()) drafts_.push_back(std::make_unique<Draft>());
  Draft* frame = drafts_[index].get();
  if (is_new) {
    *frame = {};
    frame->is_draft = true, frame->number = index, frame->symbol = id, frame->first_return = kUnbounded;
    add({id, Item::kStart, 0, 0, nullptr, frame});
  }
  returns_.push_back({next, frame->first_return});
  frame->first_return = static_cast<u32>(returns_.size() - 1);
  frame->compared |= next.step == Item::kReadContainer;
  if (frame->ended_empty) resume(next, true);
}

void Parser::tail_call(u32 id, Frame* frame) {
  const Symbol& symbol = symbols_[id];
  if (symbol.kind == Symbol::kTerminal || symbol.kind == Symbol::kToken) call(id, end_of(frame));
  else if (symbol.productive) add({id, Item::kStart, 0, 0, nullptr, frame});
}

void Parser::expect(Lang lang, Mode mode, const Item& next, u32 deadline) {
  State* start = automaton_.start(lang, mode);
  if (!start->final) expect({start, nullptr, deadline, kUnbounded}, next);
  if (start->accepting) resume(next, true);
}

void Parser::expect(Expected expected, const Item& next) {
  auto [index, is_new] = terminals_.add({address(expected.start) | address(expected.tokens), expected.deadline});
  if (is_new) expected_.push_back(expected);
  returns_.push_back({next, expected_[index].first_return});
  expected_[index].first_return = static_cast<u32>(returns_.size() - 1);
  ++expectations_;
}

}  // namespace tg

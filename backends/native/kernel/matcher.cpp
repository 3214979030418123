#include "matcher.h"

namespace tg {
namespace {

std::unique_lock<std::mutex> hold(std::mutex& mutex, Caller& caller) {
  std::unique_lock<std::mutex> lock(mutex, std::try_to_lock);
  if (!lock) {
    caller.on_long_work();
    lock.lock();
  }
  return lock;
}

bool has_any(const std::vector<u32>& mask) {
  return std::any_of(mask.begin(), mask.end(), [](u32 word) { return word != 0; });
}

}  // namespace

// The locks and fuel of one operation.
class Matcher::Work {
 public:
  Work(Matcher& matcher, Caller& caller)
      : own_(hold(matcher.mutex_, caller)), shared_(hold(matcher.cache_->mutex, caller)) {
    // Moving at half full leaves every operation room, whatever other sequences have used.
    if (matcher.cache_->store.fuller_than(4)) {
      shared_ = {};
      matcher.move_to_new_cache(caller);
      shared_ = hold(matcher.cache_->mutex, caller);
    }
    cache_ = matcher.cache_.get();
    cache_->languages.drop_operands();
    cache_->store.fuel.start(cache_->store.limits.mask_work, "max_mask_work", &caller);
  }
  ~Work() { cache_->bytes.store(cache_->store.bytes(), std::memory_order_relaxed); }

 private:
  std::unique_lock<std::mutex> own_, shared_;
  Cache* cache_;
};

Matcher::Matcher(std::shared_ptr<Grammar> grammar, u32 max_tokens, Caller& caller)
    : grammar_(std::move(grammar)), cache_(grammar_->shared_cache()), max_tokens_(max_tokens) {
  if (max_tokens != kUnbounded && grammar_->compares_containers)
    throw UnsupportedError("max_tokens cannot be guaranteed with uniqueItems over objects or arrays");
  Work work(*this, caller);
  steps_.reserve(64);
  steps_.push_back({start(*cache_), kUnbounded, 0, KeptPlans::kNone, 0, false, false});
  if (grammar_->tracks_unique_items) tracker_marks_.push_back(tracker_.mark());
  if (measured()) check_feasible();
  // A first mask that breaks a limit should fail the request, not its first token.
  cache_->masks.of(*steps_[0].position, measured());
}

Matcher::Matcher(const Matcher& other, Caller& caller) {
  auto lock = hold(other.mutex_, caller);
  grammar_ = other.grammar_;
  cache_ = other.cache_;
  max_tokens_ = other.max_tokens_;
  steps_ = other.steps_;
  output_ = other.output_;
  plans_ = other.plans_;
  tracker_ = other.tracker_;
  tracker_marks_ = other.tracker_marks_;
}

Position* Matcher::start(Cache& cache) const {
  if (measured()) cache.completions.measure_symbols();
  if (!cache.start) cache.start = cache.parser.start(grammar_->root);
  return cache.start;
}

void Matcher::check_feasible() {
  Step& first = steps_[0];
  Cost bytes = cache_->completions.of(*first.position);
  if (bytes < (max_tokens_ == kUnbounded ? kUnspellable : max_tokens_)) return;
  // A longer token may still hold the bytes that have none of their own.
  if (bytes >= kUnspellable && grammar_->risky) {
    restrict_mask();
    if (has_any(restriction_.allowed)) return;
    throw UnsupportedError("the vocabulary has no tokens for some bytes that this constraint needs");
  }
  const Plan& plan = cache_->planner.of(*first.position);
  if (plan.tokens >= max_tokens_)
    throw LimitError("max_tokens is " + std::to_string(max_tokens_) + ", but finishing for certain needs " +
                     std::to_string(plan.tokens + 1) + " tokens");
  first.plan = plans_.keep(plan, KeptPlans::kNone);
  first.plans_size = plans_.size();
  TG_ASSERT(can_finish_in_time());
}

// At the last step, whatever was rolled back or tried since.
UniqueItemSearch Matcher::unique_item_search() {
  tracker_marks_.resize(steps_.size());
  tracker_.back_to(tracker_marks_.back());
  Completions* completions = grammar_->risky ? &cache_->completions : nullptr;
  if (completions) completions->measure_symbols();
  return {cache_->store, grammar_->lexicon->trie, cache_->parser, completions, tracker_, output_};
}

void Matcher::move_to_new_cache(Caller& caller) {
  caller.on_long_work();
  grammar_->retire(cache_.get());
  auto cache = steps_.empty() ? grammar_->shared_cache() : std::make_shared<Cache>(*grammar_);
  std::vector<Step> steps = steps_;
  std::string output;
  for (size_t i = 0; i < steps.size(); ++i) {
    cache->store.fuel.start(cache->store.limits.mask_work, "max_mask_work");
    if (i == 0) steps[i].position = start(*cache);
    else if (steps[i].finished) steps[i].position = steps[i - 1].position;
    else steps[i].position = read(*cache, *steps[i - 1].position, steps[i].token, output);
    TG_ASSERT(steps[i].position && output.size() == steps[i].output_size);
    if (cache->store.fuller_than(3))
      exceed("the output so far needs too much memory", "max_cache_bytes or Limits.max_states");
  }
  steps_.swap(steps);
  cache_.swap(cache);
}

bool Matcher::is_end(u32 token) const {
  const std::vector<u32>& ends = grammar_->lexicon->end_tokens;
  return std::find(ends.begin(), ends.end(), token) != ends.end();
}

// Appends the token's text to `output`, whether or not it is allowed.
Position* Matcher::read(Cache& cache, Position& from, u32 token, std::string& output) const {
  const std::string& text = grammar_->lexicon->trie.texts[token];
  if (text.empty()) output += kSpecialTokenMark;
  output += text;
  if (from.last_token == token) return from.after_last;
  Position* next = cache.parser.read_token(from, token, output, output.size() - text.size());
  if (!cache.parser.looked_back()) {
    from.last_token = token;
    from.after_last = next;
  }
  return next;
}

// Whether the budget or a deadline may take tokens away here. If so, `restriction_` has the mask.
bool Matcher::restricted() {
  Position& position = *steps_.back().position;
  size_t number = steps_.size();
  if (number <= position.earliest_deadline) {
    if (!measured()) return false;
    const Mask& mask = cache_->masks.of(position, true);
    bool affordable = max_tokens_ == kUnbounded ? mask.farthest < kUnspellable : mask.farthest + number < max_tokens_;
    if (affordable && mask.doubtful.empty()) return false;
  }
  if (restriction_.number != number) restrict_mask();
  return true;
}

void Matcher::restrict_mask() {
  const Step& step = steps_.back();
  u32 number = static_cast<u32>(steps_.size());
  Cost spellable = grammar_->risky ? kUnspellable - 1 : kUnmeasured;
  auto& [valid_for, allowed, unbudgeted, shapes, partial] = restriction_;
  cache_->completions.measure_symbols();
  valid_for = 0;
  shapes = partial = false;

  bool overdue = number > step.position->earliest_deadline;
  write_within({spellable, overdue ? number : 0}, unbudgeted);
  if (overdue) {
    write_within({spellable, 0}, allowed);
    shapes = allowed != unbudgeted;
  }
  if (max_tokens_ == kUnbounded) {
    allowed = unbudgeted;
  } else if (number >= max_tokens_) {
    allowed.assign(unbudgeted.size(), 0);  // only the end token is left
  } else {
    write_within({slack(), number}, allowed);
    if (allowed != unbudgeted)
      partial = !cache_->planner.admit(*step.position, slack(), unbudgeted.data(), output_, allowed.data());
    if (step.plan != KeptPlans::kNone) {
      TG_ASSERT(has_bit(unbudgeted.data(), plans_.first_token(step.plan)));
      set_bit(allowed.data(), plans_.first_token(step.plan));
    }
  }
  shapes |= allowed != unbudgeted;
  // No dead ends. The first step may have one if bytes are missing, and is then refused.
  TG_ASSERT(step.position->accepting || (number == 1 && grammar_->risky) || has_any(allowed));
  valid_for = number;
}

void Matcher::write_within(Allowance allowance, std::vector<u32>& mask) {
  Position& position = *steps_.back().position;
  mask.resize(grammar_->lexicon->trie.words);
  bool asks_nothing = allowance.slack == kUnmeasured && allowance.token_number == 0;
  if (asks_nothing) cache_->masks.write(position, output_, open_values_, mask.data());
  else cache_->masks.write_within(position, allowance, output_, open_values_, mask.data());
}

// Gives the step that is about to be added a way to finish in time. False if none is known.
bool Matcher::find_plan(Step& next) {
  TG_ASSERT(steps_.size() < max_tokens_ && next.plan == KeptPlans::kNone);
  cache_->completions.measure_symbols();
  if (cache_->completions.of(*next.position) <= slack()) return true;
  const Step& last = steps_.back();
  if (last.plan != KeptPlans::kNone && next.token == plans_.first_token(last.plan)) {
    next.plan = plans_.rest(last.plan);
    return true;
  }
  const Plan& plan = cache_->planner.of(*next.position);
  if (plan.tokens > slack()) return false;
  plans_.truncate(last.plans_size);
  next.plan = plans_.keep(plan, last.plan);
  next.plans_size = plans_.size();
  return true;
}

// The promise, checked the slow way: by reading the last step's plan, and counting bytes from where it ends.
bool Matcher::can_finish_in_time() const {
  if (max_tokens_ == kUnbounded) return true;
  std::string output = output_;
  Position* position = steps_.back().position;
  Cost tokens = steps_.size() - 1;
  for (u32 plan = steps_.back().plan; plan != KeptPlans::kNone && position; plan = plans_.rest(plan), ++tokens)
    position = read(*cache_, *position, plans_.first_token(plan), output);
  return position && tokens + cache_->completions.of(*position) < max_tokens_;
}

void Matcher::fill_mask(u32* out, size_t words, Caller& caller) {
  Work work(*this, caller);
  const Lexicon& lexicon = *grammar_->lexicon;
  if (words < lexicon.trie.words)
    throw std::invalid_argument("the mask has " + std::to_string(words) + " words, but the vocabulary needs " +
                                std::to_string(lexicon.trie.words));
  const Step& step = steps_.back();
  TG_ASSERT(output_.size() == step.output_size);
  if (step.finished) std::fill_n(out, lexicon.trie.words, 0);
  else if (restricted()) std::copy(restriction_.allowed.begin(), restriction_.allowed.end(), out);
  else cache_->masks.write(*step.position, output_, open_values_, out);
  if (grammar_->tracks_unique_items && !step.finished)
    unique_item_search().remove_dead_ends(*step.position, lexicon.commas, open_values_, out);
  std::fill(out + lexicon.trie.words, out + words, 0);
  if (step.position->accepting)
    for (u32 token : lexicon.end_tokens) set_bit(out, token);
}

bool Matcher::accept(i64 id, Caller& caller) {
  Work work(*this, caller);
  size_t size = grammar_->lexicon->trie.texts.size();
  if (id < 0 || static_cast<u64>(id) >= size)
    throw std::invalid_argument("token " + std::to_string(id) + " is outside the vocabulary of " +
                                std::to_string(size));
  Step step = steps_.back();
  step.token = static_cast<u32>(id);
  step.plan = KeptPlans::kNone;
  if (is_end(step.token)) {
    if (!step.position->accepting) return false;
    step.shaped |= !step.finished && restricted() && restriction_.shapes;
    step.finished = true;
    steps_.push_back(step);
    return true;
  }
  if (step.finished) return false;
  bool is_restricted = restricted();
  if (is_restricted) {
    // So that no token is refused for the work that others took, and a replay always succeeds.
    const std::vector<u32>& possible = restriction_.partial ? restriction_.unbudgeted : restriction_.allowed;
    if (!has_bit(possible.data(), step.token)) return false;
    step.shaped |= restriction_.shapes;
  }
  // Cuts the token's text off again unless its step is added.
  struct Trim {
    Matcher& matcher;
    ~Trim() { matcher.output_.resize(matcher.steps_.back().output_size); }
  } trim{*this};
  step.position = read(*cache_, *step.position, step.token, output_);
  step.output_size = static_cast<u32>(output_.size());
  if (!step.position) return false;
  if (is_restricted && max_tokens_ != kUnbounded && !find_plan(step)) {
    TG_ASSERT(!has_bit(restriction_.allowed.data(), step.token));
    return false;
  }
  if (grammar_->tracks_unique_items) {
    UniqueItemSearch search = unique_item_search();
    search.follow(*steps_.back().position, steps_.back().output_size);
    if (!search.has_way_out(*step.position)) return false;
    tracker_marks_.push_back(tracker_.mark());
  }
  steps_.push_back(step);
  TG_ASSERT(can_finish_in_time());
  return true;
}

void Matcher::rollback(i64 count, Caller& caller) {
  auto lock = hold(mutex_, caller);
  if (count < 0 || static_cast<u64>(count) >= steps_.size())
    throw std::invalid_argument("cannot roll back " + std::to_string(count) + " of " +
                                std::to_string(steps_.size() - 1) + " tokens");
  steps_.resize(steps_.size() - static_cast<size_t>(count));
  output_.resize(steps_.back().output_size);
  open_values_.back_to(output_.size());
  restriction_.number = 0;
}

void Matcher::reset(Caller& caller) {
  auto lock = hold(mutex_, caller);
  steps_.resize(1);
  output_.clear();
  open_values_.back_to(0);
  restriction_.number = 0;
}

bool Matcher::can_end(Caller& caller) const {
  auto lock = hold(mutex_, caller);
  return steps_.back().position->accepting;
}

bool Matcher::is_finished(Caller& caller) const {
  auto lock = hold(mutex_, caller);
  return steps_.back().finished;
}

bool Matcher::was_shaped(Caller& caller) const {
  auto lock = hold(mutex_, caller);
  return steps_.back().shaped;
}

// Appends the only byte that can follow to the output. Null, with nothing appended, if there is a choice.
Position* Matcher::read_forced_byte(const Position& position) {
  if (position.accepting) return nullptr;
  for (Thread thread : position.threads)
    if (!thread.state) return nullptr;
  ByteSet candidates = next_bytes(position);
  Position* only = nullptr;
  char forced = 0;
  for (u32 byte = 0; byte < 256; ++byte) {
    if (!candidates.has(byte)) continue;
    output_ += static_cast<char>(byte);
    Position* next = cache_->parser.read(position, output_, output_.size() - 1);
    output_.pop_back();
    if (!next) continue;
    if (only) return nullptr;
    only = next;
    forced = static_cast<char>(byte);
  }
  if (only) output_ += forced;
  return only;
}

std::string Matcher::forced_bytes(Caller& caller) {
  // More than a host can use in one step; it may ask again.
  constexpr size_t kMostForced = 4096;
  Work work(*this, caller);
  TrialText trial(output_);
  Position* position = steps_.back().position;
  while (position && output_.size() - trial.size < kMostForced) position = read_forced_byte(*position);
  return output_.substr(trial.size);
}

Outlook Matcher::outlook(std::string_view text, Caller& caller) {
  constexpr size_t kMostForced = 256;
  Work work(*this, caller);
  TrialText trial(output_);
  Outlook outlook;
  output_ += text;
  Position* position = steps_.back().position;
  if (!text.empty()) position = cache_->parser.read(*position, output_, trial.size);
  if (!position || steps_.back().finished) return outlook;
  outlook.allowed = true;
  size_t from = output_.size();
  for (;;) {
    outlook.key = next_key(*position, grammar_->definitions.symbols, cache_->store.fuel);
    if (outlook.key.choices || output_.size() - from == kMostForced) break;
    Position* next = read_forced_byte(*position);
    if (!next) break;
    position = next;
  }
  outlook.forced = output_.substr(from);
  outlook.can_end = position->accepting;
  outlook.token = only_whole_token(*position);
  ByteSet candidates = next_bytes(*position);
  for (u32 byte = 0; byte < 256; ++byte)
    if (candidates.has(byte)) outlook.next_bytes += static_cast<char>(byte);
  return outlook;
}

}  // namespace tg

// Spelling a completion and cutting it into tokens.
#include "planner.h"

namespace tg {
namespace {

constexpr Plan kFinished{0, kUnbounded, nullptr, 0, nullptr};

// Where the constraint leaves a choice, these are tried first: vocabularies have long runs of them.
constexpr std::string_view kFillers = "aA0";

// Spelling one byte takes a few steps, so one plan stays well within the share that `admit` has.
constexpr u64 kStepsPerSpelledByte = 256;

}  // namespace

Cost Planner::longest_spelled() const {
  return std::min(store_.limits.mask_work / kStepsPerSpelledByte, kUnspellable - 1);
}

const Plan& Planner::of(const Position& position) {
  if (position.accepting) return kFinished;
  if (const auto* known = of_position_.find(&position)) return **known;
  TG_ASSERT(!position.threads.empty());
  const Plan* best = nullptr;
  for (Thread thread : position.threads) {
    const Plan& plan = of(thread);
    if (!best || plan.tokens < best->tokens) best = &plan;
  }
  TG_ASSERT(best->tokens <= completions_.of(position));
  return *of_position_.add(store_, &position, 0, best);
}

// Spells forwards until the rest is known, then counts tokens backwards.
const Plan& Planner::of(Thread thread) {
  store_.fuel.spend(2);
  if (const auto* known = of_thread_.find(thread.scan, address(thread.state))) return **known;
  stops_.clear();
  arrived_.assign(1, thread);
  Cost bytes_left = completions_.of(thread);
  const Plan* plan = nullptr;
  while (!plan) {
    store_.fuel.spend(16);
    Stop stop{arrived_.size() == 1 ? arrived_[0] : Thread{}, bytes_left, 0, kUnbounded};
    if (const auto* known = stop.only.scan ? of_thread_.find(stop.only.scan, address(stop.only.state)) : nullptr) {
      plan = *known;
    } else if (bytes_left == 0) {
      plan = &kFinished;
    } else if (bytes_left <= longest_spelled() && open_terminals(bytes_left) &&
               (take_byte(stop, bytes_left) || take_whole(stop, bytes_left))) {
      TG_ASSERT(bytes_left < stop.bytes_left);
      stops_.push_back(stop);
    } else {
      plan = plan_from(stop, nullptr);
    }
  }
  for (size_t i = stops_.size(); i--;) plan = plan_from(stops_[i], plan);
  return *plan;
}

// Fills `open_` with the threads that a shortest completion may go on in. False if none is known to be as short as
// `bytes_left`: the text of a free key or unique item is not carried along, so a later one cannot be spelled.
bool Planner::open_terminals(Cost& bytes_left) {
  open_.clear();
  auto consider = [&](Thread thread) {
    store_.fuel.spend(2);
    if (thread.scan->uninformed) return;
    Cost cost = completions_.of(thread);
    if (cost < bytes_left) open_.clear();
    if (cost <= bytes_left) open_.push_back(thread);
    bytes_left = std::min(bytes_left, cost);
  };
  for (Thread thread : arrived_) {
    if (!thread.state || !thread.state->final) consider(thread);
    if (!thread.state || !thread.state->accepting) continue;
    if (Row* row = parser_.after(*thread.scan, thread.state->tag()))
      for (Thread next : row->threads) consider(next);
  }
  sort_unique(open_);
  return !open_.empty();
}

// Moves on by a byte that is a token and shortens the completion, if there is one.
bool Planner::take_byte(Stop& stop, Cost& bytes_left) {
  auto take = [&](u8 byte) {
    if (trie_.spelling.byte_cost(byte) != 1) return false;
    arrived_.clear();
    Cost least = bytes_left;
    for (auto [state, scan] : open_) {
      if (!state || !state->first.has(byte)) continue;
      store_.fuel.spend(2);
      Thread next{automaton_.step(state, byte), scan};
      Cost cost = next.state == automaton_.dead ? kImpossible : completions_.of(next);
      if (cost >= bytes_left) continue;
      arrived_.push_back(next);
      least = std::min(least, cost);
    }
    stop.byte = byte;
    bytes_left = least;
    return !arrived_.empty();
  };
  ByteSet possible;
  for (Thread thread : open_)
    if (thread.state) possible.add(thread.state->first);
  for (char filler : kFillers)
    if (possible.has(filler) && take(filler)) return true;
  for (u32 byte = 0; byte < 256; ++byte)
    if (possible.has(byte) && take(static_cast<u8>(byte))) return true;
  return false;
}

// The same for a whole token. Having read one is like being at the end of a terminal.
bool Planner::take_whole(Stop& stop, Cost& bytes_left) {
  for (Thread thread : open_)
    if (!thread.state) stop.whole = std::min(stop.whole, thread.scan->tokens->sample);
  if (stop.whole == kUnbounded) return false;
  arrived_.clear();
  for (Thread thread : open_)
    if (!thread.state && thread.scan->tokens->has(stop.whole))
      arrived_.push_back({automaton_.closed(kUnbounded), thread.scan});
  --bytes_left;
  return true;
}

// `next` is the plan after the stop's byte or whole token, or null if spelling ended here.
const Plan* Planner::plan_from(const Stop& stop, const Plan* next) {
  Plan plan{stop.bytes_left, kUnbounded, nullptr, stop.byte, nullptr};
  if (next && stop.whole != kUnbounded) {
    plan = {next->tokens + 1, stop.whole, next, 0, nullptr};
  } else if (next) {
    plan.after_byte = next;
    choose_first_token(plan);
  }
  TG_ASSERT(plan.tokens <= stop.bytes_left);
  TG_ASSERT(!next || plan.after_token);
  const Plan* kept = store_.make(plan);
  return stop.only.scan ? of_thread_.put(store_, stop.only.scan, address(stop.only.state), kept) : kept;
}

// Of the tokens that the plan's text begins with, takes the one that leaves the fewest.
void Planner::choose_first_token(Plan& plan) {
  for (u32 index : trie_.roots) {
    for (const Plan* at = &plan; at->after_byte; at = at->after_byte) {
      store_.fuel.spend(1);
      index = trie_.child(trie_.nodes[index], at->first_byte);
      if (!index) break;
      const TrieNode& node = trie_.nodes[index];
      bool is_token = node.begin < node.below;
      if (!is_token || at->after_byte->tokens + 1 > plan.tokens) continue;
      plan.tokens = at->after_byte->tokens + 1;
      plan.first_token = trie_.tokens[node.begin];
      plan.after_token = at->after_byte;
    }
  }
}

u32 KeptPlans::keep(const Plan& plan, u32 previous) {
  std::vector<u32> tokens, previous_links;
  for (const Plan* at = &plan; at->after_token; at = at->after_token) tokens.push_back(at->first_token);
  for (u32 link = previous; link != kNone; link = rest(link)) previous_links.push_back(link);

  u32 kept = kNone;
  while (!tokens.empty() && !previous_links.empty() && tokens.back() == first_token(previous_links.back())) {
    kept = previous_links.back();
    tokens.pop_back();
    previous_links.pop_back();
  }
  for (; !tokens.empty(); tokens.pop_back()) {
    links_.push_back({tokens.back(), kept});
    kept = size() - 1;
  }
  return kept;
}

}  // namespace tg

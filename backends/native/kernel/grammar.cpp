#include "grammar.h"

namespace tg {
namespace {

// The primitives are ours, not a stranger's, so nothing limits them.
constexpr Limits kNoLimits{~u64{0} >> 8, ~u64{0} >> 8, ~u64{0} >> 8, ~u64{0} >> 8, ~u64{0} >> 8};

}  // namespace

Lexicon::Lexicon(std::vector<std::string> texts, std::vector<u32> ends, std::vector<bool> specials)
    : trie(std::move(texts)),
      commas(trie),
      end_tokens(std::move(ends)),
      special(std::move(specials)),
      primitives(kNoLimits, trie.spelling, nullptr),
      automaton(primitives.store, primitives.languages, nullptr),
      tables(primitives.store, trie, primitives.languages, automaton, nullptr) {
  usable.resize(trie.words);
  for (u32 token = 0; token < special.size(); ++token)
    if (special[token] || !trie.texts[token].empty()) set_bit(usable.data(), token);
  for (u32 token : end_tokens) clear_bit(usable.data(), token);
}

void Lexicon::warm(const std::vector<std::pair<Lang, Mode>>& terminals) {
  std::vector<State*> starts;
  for (auto [lang, mode] : terminals) starts.push_back(automaton.start(lang, mode));
  sort_unique(starts);

  std::vector<std::pair<const Forest*, bool>> forests;  // and whether a JSON string may begin there
  Scratchpad<WordPair> met;
  auto note_exits = [&](State* state, const Table& table) {
    for (const Exit& exit : table.exits) {
      if (!exit.leftover) continue;
      bool opens_string = !is_json(state->mode) && trie.bytes[exit.leftover->roots[0]] == '"';
      if (met.add({address(exit.leftover), opens_string}).second) forests.push_back({exit.leftover, opens_string});
    }
  };
  // Frozen states cannot learn, so each gets all its transitions now.
  for (size_t i = 0; i < automaton.own_states().size(); ++i) {
    State* state = automaton.own_states()[i];
    for (u32 byte = 0; byte < 256; ++byte) automaton.step(state, static_cast<u8>(byte));
    automaton.find_loops(state);
    if (state->final) continue;
    automaton.distance(state);
    for (u8 alphabet = 0; alphabet < kNoAlphabet; ++alphabet)
      if (state->alphabets >> alphabet & 1) automaton.reach(state, static_cast<Alphabet>(alphabet), true);
    // Few tokens end inside an escape, and the tables for those are small.
    if (state->kind == State::kBetween || state->expr == primitives.languages.any_text)
      note_exits(state, tables.get(state, tables.whole, true));
  }
  for (size_t i = 0; i < forests.size(); ++i) {
    auto [forest, opens_string] = forests[i];
    for (State* start : starts)
      if (is_json(start->mode) == opens_string && start->first.meets(forest->first))
        note_exits(start, tables.get(start, forest, true));
  }

  Containers containers(primitives.store, primitives.languages, primitives.symbols);
  Parser parser(primitives.store, primitives.languages, automaton, containers, primitives.symbols, false);
  completions =
      Completions(primitives.store, primitives.languages, automaton, containers, parser, primitives.symbols, nullptr)
          .measure_symbols();
  automaton.freeze();
}

std::shared_ptr<Cache> Grammar::shared_cache() {
  std::lock_guard<std::mutex> lock(mutex_);
  if (!cache_) cache_ = std::make_shared<Cache>(*this);
  return cache_;
}

void Grammar::retire(const Cache* full) {
  std::lock_guard<std::mutex> lock(mutex_);
  if (cache_.get() == full) cache_.reset();
}

size_t Grammar::bytes() {
  std::lock_guard<std::mutex> lock(mutex_);
  return sizeof(Grammar) + definitions.store.bytes() + definitions.symbols.own.capacity() * sizeof(Symbol) +
         (cache_ ? sizeof(Cache) + cache_->bytes.load(std::memory_order_relaxed) : 0);
}

Cache::Cache(const Grammar& grammar)
    : store(grammar.definitions.store.limits),
      languages(store, grammar.lexicon->trie.spelling, &grammar.definitions.languages),
      automaton(store, languages, &grammar.lexicon->automaton),
      tables(store, grammar.lexicon->trie, languages, automaton, &grammar.lexicon->tables),
      containers(store, languages, grammar.definitions.symbols),
      parser(store, languages, automaton, containers, grammar.definitions.symbols, grammar.tracks_unique_items),
      completions(store, languages, automaton, containers, parser, grammar.definitions.symbols,
                  &grammar.lexicon->completions),
      masks(store, grammar.lexicon->trie, automaton, tables, parser, completions),
      planner(store, grammar.lexicon->trie, languages, automaton, tables, parser, completions) {}

}  // namespace tg

// The three layers, each frozen before the next builds on it: what a vocabulary's grammars share,
// one grammar, and what that grammar learns while it runs.
#pragma once

#include <atomic>
#include <mutex>

#include "masks.h"
#include "planner.h"
#include "unique_item_search.h"

namespace tg {

// Expressions and symbols, as a builder makes them.
struct Definitions {
  Definitions(const Limits& limits, const Spelling& spelling, const Definitions* base)
      : store(fuelled(limits)),
        languages(store, spelling, base ? &base->languages : nullptr),
        symbols(base ? &base->symbols : nullptr) {}

  Store store;
  Languages languages;
  Symbols symbols;

 private:
  static Store fuelled(const Limits& limits) {
    Store store(limits);
    store.fuel.start(limits.compile_work, "max_compile_work");
    return store;
  }
};

struct Lexicon {
  Lexicon(std::vector<std::string> texts, std::vector<u32> ends, std::vector<bool> specials);
  // Computes the tables of these terminals, and freezes them.
  void warm(const std::vector<std::pair<Lang, Mode>>& terminals);

  const Trie trie;
  const CommaTokens commas;
  const std::vector<u32> end_tokens;
  const std::vector<bool> special;
  std::vector<u32> usable;  // a mask of the tokens with text, and the special ones that do not end the output
  Definitions primitives;
  Automaton automaton;
  Tables tables;
  std::vector<Cost> completions;
  bool risky = false;  // as for a grammar, and any of them may use the primitives
};

struct Cache;

struct Grammar {
  Grammar(std::shared_ptr<const Lexicon> shared, const Limits& limits)
      : lexicon(std::move(shared)), definitions(limits, lexicon->trie.spelling, &lexicon->primitives) {}

  // The cache that new matchers share.
  std::shared_ptr<Cache> shared_cache();
  void retire(const Cache* full);
  size_t bytes();

  const std::shared_ptr<const Lexicon> lexicon;
  Definitions definitions;
  u32 root = kNever;
  bool risky = false;  // some of its texts cannot be spelled, so every token must be checked for a completion
  bool compares_containers = false;
  bool tracks_unique_items = false;

 private:
  std::mutex mutex_;
  std::shared_ptr<Cache> cache_;
};

// Only ever grows. When it is full, each matcher moves to a new one by reading its tokens again.
struct Cache {
  explicit Cache(const Grammar& grammar);

  std::mutex mutex;  // guards the rest
  std::atomic<size_t> bytes{0};
  Store store;
  Languages languages;
  Automaton automaton;
  Tables tables;
  Containers containers;
  Parser parser;
  Completions completions;
  Masks masks;
  Planner planner;
  Position* start = nullptr;
};

}  // namespace tg

// The kernel as one translation unit, so that the compiler can inline across its files.

// Otherwise MSVC's std::mutex crashes in a process that has loaded an older msvcp140.dll.
#define _DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR

#include "automaton.cpp"
#include "bindings.cpp"
#include "bits.cpp"
#include "builder.cpp"
#include "builder_objects.cpp"
#include "completion.cpp"
#include "containers.cpp"
#include "derivative.cpp"
#include "escapes.cpp"
#include "grammar.cpp"
#include "language.cpp"
#include "masks.cpp"
#include "masks_ambiguity.cpp"
#include "masks_bundles.cpp"
#include "matcher.cpp"
#include "next_members.cpp"
#include "output.cpp"
#include "parser.cpp"
#include "parser_json.cpp"
#include "parser_sharing.cpp"
#include "partition.cpp"
#include "planner.cpp"
#include "planner_masks.cpp"
#include "presence.cpp"
#include "search.cpp"
#include "tables.cpp"
#include "tables_detour.cpp"
#include "tables_walk.cpp"
#include "trie.cpp"
#include "unique_item_search.cpp"
#include "unique_item_tracker.cpp"

// nanobind's runtime.
#include "nb_combined.cpp"

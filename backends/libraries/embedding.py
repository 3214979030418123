"""Schemas inside a composition, for a library whose grammars can hold a schema but whose lexer never backs up.

That loses no text when the value is an object or an array, so that its end is plain, and when nothing but schemas with
the same whitespace can begin where it does.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from tabby_grammar.constraints import JsonSchema
from tabby_grammar.limits import Work
from tabby_grammar.syntax import charsets, tree
from tabby_grammar.syntax.analysis import references
from tabby_grammar.syntax.automata import Automaton
from tabby_grammar.syntax.simplify import simplified

from .compilation import Compilation
from .schema_graph import find_cycle
from .trees import map_leaves

_OPENING = tree.Chars(charsets.spans("[", "{"))
_PRINTED = re.compile(r"(?m)^(\w+): /\S+/ <\[(\d+)\]>$")
_FIRST_SYMBOL = tree.MAX_CODE_POINT + 1  # In the automaton, tokens are characters beyond Unicode.
_LARGEST_EXACT_COUNT = 16


@dataclass
class EmbeddedSchemas:
    """Until the grammar is printed, a schema is its opening bracket and a token beyond the vocabulary."""

    first_id: int
    places: dict[JsonSchema, str | None] = field(default_factory=dict)

    def stand_in(self, schema: JsonSchema, place: str) -> tree.Node:
        self.places[schema] = place or None
        return tree.Concat((_OPENING, StandIn(self.first_id + len(self.places) - 1)))

    def put_in(self, lark: str, expression: Callable[[JsonSchema, str | None], str]) -> str:
        """Printed Lark, with an expression in the place of each stand-in."""
        written = {str(self.first_id + i): expression(*pair) for i, pair in enumerate(self.places.items())}
        return _PRINTED.sub(lambda rule: f"{rule[1]}: {written[rule[2]]}" if rule[2] in written else rule[0], lark)

    def check_rivals(self, grammar: tree.Grammar, compilation: Compilation) -> None:
        """Refuse the composition if, after some text, both a schema and something else can begin."""
        schemas, spend = list(self.places), Work(compilation.limits).spend
        symbols: dict[Hashable, int] = {self.first_id + i: i for i in range(len(schemas))}

        def as_character(leaf: tree.Node) -> tree.Node:
            if not isinstance(leaf, tree.Token):
                return leaf
            code = _FIRST_SYMBOL + symbols.setdefault(leaf.name, len(symbols))
            return tree.Chars(((code, code),))

        # Without its bracket, a stand-in is the only way on wherever it has no rival.
        bare = {name: rule.parts[1] if _is_stand_in(rule) else rule for name, rule in grammar.rules.items()}
        plain = simplified(tree.Grammar(bare, grammar.start), spend)
        if find_cycle({name: references(rule) for name, rule in plain.rules.items()}):
            raise compilation.refusal("a schema and a nesting grammar in one composition")
        rules = {name: map_leaves(rule, as_character) for name, rule in plain.rules.items()}
        automaton = Automaton(spend, rules, _LARGEST_EXACT_COUNT)
        found = [automaton.closure(automaton.add(rules[plain.start])[:1])]
        seen = set(found)
        for states in found:
            moves = automaton.moves(states)
            spans = charsets.merged(span for ranges in moves.values() for span in ranges)
            numbers = (code - _FIRST_SYMBOL for low, high in spans for code in range(max(low, _FIRST_SYMBOL), high + 1))
            starting = [schemas[number] for number in numbers if number < len(schemas)]
            has_rival = any(charsets.contains(spans, bracket) for bracket in "[{")
            if starting and (has_rival or len({schema.whitespace for schema in starting}) > 1):
                raise compilation.refusal("a schema where other text may also open a bracket", self.places[starting[0]])
            # Schemas that begin together may all match, so whatever follows any of them is live together.
            last = _FIRST_SYMBOL + len(schemas)
            after = [
                targets for targets, ranges in moves.items() if any(b >= _FIRST_SYMBOL and a < last for a, b in ranges)
            ]
            for targets in (*moves, frozenset().union(*after)):
                if (following := automaton.closure(targets)) not in seen:
                    seen.add(following)
                    found.append(following)


class StandIn(tree.Token):
    """Told by its class from a token that the caller names."""

    __slots__ = ()


def _is_stand_in(rule: tree.Node) -> bool:
    return isinstance(rule, tree.Concat) and len(rule.parts) == 2 and isinstance(rule.parts[1], StandIn)

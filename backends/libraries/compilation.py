"""One compile: who does it, what it may cost, and what happens to a part that cannot be enforced."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tabby_grammar.constraints import JsonSchema
from tabby_grammar.errors import LimitExceeded, UnsupportedFeature
from tabby_grammar.limits import Limits
from tabby_grammar.syntax.analysis import components, references
from tabby_grammar.syntax.tree import Grammar

_NESTINGS_THROUGH_REFERENCES = 4


@dataclass(frozen=True)
class Compilation:
    engine: str
    limits: Limits
    lenient: bool

    @property
    def deepest_references(self) -> int:
        return _NESTINGS_THROUGH_REFERENCES * self.limits.max_nesting

    def whitespace_of(self, schema: JsonSchema) -> str:
        """The name of the schema's style. No library takes a number."""
        if isinstance(schema.whitespace, int):
            raise self.refusal("a number for whitespace")
        return schema.whitespace

    def refusal(self, what: str, place: str | None = None) -> UnsupportedFeature:
        return UnsupportedFeature(f"{self.engine} cannot enforce {what}", place)

    def waive(self, what: str, place: str | None = None) -> None:
        """Refuse a part of the constraint or, when lenient, warn that the caller goes on without it."""
        error = self.refusal(what, place)
        if not self.lenient:
            raise error
        from loguru import logger

        logger.warning("Left out because of lenient=True: {}", error)

    def shallow(self, grammar: Grammar) -> Grammar:
        """The grammar, once it has passed `check_depth`."""
        self.check_depth(grammar.start, lambda name: references(grammar.rules[name]))
        return grammar

    def check_depth(self, start: str, successors: Callable[[str], Iterable[str]]) -> None:
        """The libraries follow references by native recursion, so a long chain would overflow the stack.

        A group of names that refer to each other counts in full, since a library may visit them in any order.
        """
        depths: dict[str, int] = {}
        for group in components([start], successors):
            below = max((depths.get(other, 0) for name in group for other in successors(name)), default=0)
            depths.update(dict.fromkeys(group, below + len(group)))
        if depths[start] > self.deepest_references:
            raise LimitExceeded(f"references lead deeper than {_NESTINGS_THROUGH_REFERENCES} times max_nesting")

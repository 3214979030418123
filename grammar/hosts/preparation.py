"""Everything that constrains one sequence, compiled and checked before its first token."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict

from ..compiler import CompiledGrammar, compile
from ..constraints import Constraint, Intersection
from ..engine import Matcher
from ..errors import EngineUnavailable, InvalidGrammar, LimitExceeded, UnsupportedFeature
from ..limits import Limits
from ..vocabulary import Vocabulary, vocabulary_for
from ..vocabulary.prefixes import index_for
from .intersection import IntersectedMatcher


class Options(TypedDict, total=False):
    """The keyword options that every adapter takes. `Plan.of` has their defaults."""

    engine: str | Sequence[str] | None
    limits: Limits | None
    lenient: bool
    max_tokens: int | None
    prefix: str


@dataclass(frozen=True)
class Plan:
    """Grammars that the text must all satisfy, a token budget, and the text that it continues from."""

    grammars: tuple[CompiledGrammar, ...]
    max_tokens: int | None = None
    prefix: str = ""

    @classmethod
    def of(
        cls,
        constraint: Constraint | CompiledGrammar,
        tokenizer: Any,
        *,
        engine: str | Sequence[str] | None = None,
        limits: Limits | None = None,
        lenient: bool = False,
        max_tokens: int | None = None,
        prefix: str = "",
    ) -> Plan:
        if isinstance(constraint, CompiledGrammar):
            return cls((constraint,), max_tokens, prefix)
        if not isinstance(constraint, Constraint):
            raise TypeError(f"expected a constraint such as JsonSchema(...), not {type(constraint).__name__}")
        if tokenizer is None:
            raise TypeError("a tokenizer is needed unless the grammar is already compiled")
        grammar = compile(constraint, vocabulary_for(tokenizer), engine, limits=limits, lenient=lenient)
        return cls((grammar,), max_tokens, prefix)

    @property
    def vocabulary(self) -> Vocabulary:
        return self.grammars[0].vocabulary

    def intersected(self, other: Plan, limits: Limits | None) -> Plan:
        """Both plans at once: as one grammar where an engine can do that, otherwise mask by mask."""
        if self.prefix != other.prefix:
            raise InvalidGrammar("constraints on one output must have the same prefix")
        grammars = self.grammars + other.grammars
        try:
            both = Intersection(tuple(_parts(grammar.constraint for grammar in grammars)))
            grammars = (compile(both, self.vocabulary, limits=limits),)
        except (UnsupportedFeature, LimitExceeded, EngineUnavailable):
            pass
        budgets = [plan.max_tokens for plan in (self, other) if plan.max_tokens is not None]
        return Plan(grammars, min(budgets, default=None), self.prefix)

    def within(self, room: int) -> Plan:
        """This plan with its budget, if it has one, cut to what the host will really generate."""
        if self.max_tokens is None or self.max_tokens <= room:
            return self
        return replace(self, max_tokens=max(room, 0))

    def matcher(self) -> Matcher:
        """A matcher just past the prefix."""
        if not self.prefix:
            return self._start(self.max_tokens)
        matcher = self._start(None)
        spelled = index_for(self.vocabulary).spell(self.prefix.encode(), matcher.accept)
        if spelled is None:
            raise InvalidGrammar(f"no text that starts with the prefix {self.prefix!r} satisfies the constraint")
        if self.max_tokens is not None:
            matcher = self._start(self.max_tokens + len(spelled))
            if not all(map(matcher.accept, spelled)):
                raise LimitExceeded(f"max_tokens={self.max_tokens} is too few to finish after the prefix")
        return matcher

    def admits(self, text: bytes, *, after: Sequence[int] = ()) -> bool:
        """Whether some tokens and then some text make a complete output."""
        matcher = replace(self, max_tokens=None).matcher()
        if not all(map(matcher.accept, after)):
            return False
        return (not text or index_for(self.vocabulary).spell(text, matcher.accept) is not None) and matcher.can_end()

    def _start(self, max_tokens: int | None) -> Matcher:
        matchers = [grammar.matcher(max_tokens) for grammar in self.grammars]
        return matchers[0] if len(matchers) == 1 else IntersectedMatcher(matchers)


def _parts(constraints: Iterable[Constraint]) -> Iterable[Constraint]:
    for constraint in constraints:
        yield from constraint.parts if isinstance(constraint, Intersection) else (constraint,)

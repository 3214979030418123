"""`compile`: a constraint and a vocabulary to a shareable grammar."""

from __future__ import annotations

from dataclasses import dataclass, field
from importlib.metadata import entry_points

from .constraints import Constraint
from .engine import EngineGrammar, Matcher
from .limits import Limits
from .vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class CompiledGrammar:
    """A constraint compiled for one vocabulary. Thread-safe; make one matcher per sequence."""

    constraint: Constraint
    vocabulary: Vocabulary
    engine: str
    _grammar: EngineGrammar = field(repr=False)

    def matcher(self, max_tokens: int | None = None) -> Matcher:
        """A matcher at the start. With `max_tokens` the output is complete, end token included, within that many."""
        return self._grammar.matcher(max_tokens)


def compile(
    constraint: Constraint,
    vocabulary: Vocabulary,
    engine: str = "native",
    *,
    limits: Limits | None = None,
    lenient: bool = False,
) -> CompiledGrammar:
    backend = entry_points(group="tabby_grammar.engines")[engine].load()()
    grammar = backend.compile(constraint, backend.prepare(vocabulary), limits=limits or Limits(), lenient=lenient)
    return CompiledGrammar(constraint, vocabulary, engine, grammar)

"""`compile`: a constraint and a vocabulary to a shareable grammar."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from typing import Any

from .constraints import Constraint, Ebnf, JsonSchema
from .engine import EngineGrammar, Matcher
from .errors import EngineUnavailable, GrammarError, InvalidGrammar, LimitExceeded, UnsupportedFeature
from .limits import Limits
from .lookup import checked_names, default_engine, engine_names, load_engine
from .vocabulary.lru import Lru
from .vocabulary.registry import REGISTRY
from .vocabulary.table import Vocabulary

_DEFAULT_LIMITS = Limits()

BYTES = Vocabulary([*(bytes([byte]) for byte in range(256)), b""], eos_ids=[256])
"""The smallest complete vocabulary."""


@dataclass(frozen=True, eq=False)
class CompiledGrammar:
    """A constraint compiled for one vocabulary. Thread-safe; make one matcher per sequence."""

    constraint: Constraint
    vocabulary: Vocabulary
    engine: str
    _grammar: EngineGrammar = field(repr=False)
    _text_size: int = field(repr=False)

    def matcher(self, max_tokens: int | None = None) -> Matcher:
        """A matcher at the start. With `max_tokens` the output is complete, end token included, within that many."""
        return self._grammar.matcher(max_tokens)

    def nbytes(self) -> int:
        """About how much memory the grammar holds now. It grows as matchers run."""
        return self._grammar.nbytes() + self._text_size


def compile(
    constraint: Constraint,
    vocabulary: Vocabulary,
    engine: str | Sequence[str] | None = None,
    *,
    limits: Limits | None = None,
    lenient: bool = False,
) -> CompiledGrammar:
    """Compile a constraint exactly, or raise a GrammarError. Results are cached.

    `engine` is a name, a list of which the first that accepts the constraint is used, or None for the best installed.
    With `lenient`, an engine may let through, with a warning, what it cannot enforce.
    """
    return compile_with_status(constraint, vocabulary, engine, limits=limits, lenient=lenient)[0]


def compile_with_status(
    constraint: Constraint,
    vocabulary: Vocabulary,
    engine: str | Sequence[str] | None = None,
    *,
    limits: Limits | None = None,
    lenient: bool = False,
) -> tuple[CompiledGrammar, bool]:
    """`compile`, and whether the grammar came from the cache."""
    if not isinstance(vocabulary, Vocabulary):
        raise TypeError(f"expected a Vocabulary, not {type(vocabulary).__name__}: use vocabulary_for(tokenizer)")
    names = checked_names(engine)
    if not isinstance(constraint, Constraint):
        constraint = _convert(constraint, names)
    try:
        return REGISTRY.grammar(_cache_key(vocabulary, constraint, names, limits, lenient), _build)
    except RecursionError:
        raise LimitExceeded("the constraint nests too deeply for Python's stack, whatever max_nesting is") from None


def is_cached(constraint: Constraint, vocabulary: Vocabulary, engine: str, *, limits: Limits | None = None) -> bool:
    """Whether `compile` would return at once."""
    return REGISTRY.has_grammar(_cache_key(vocabulary, constraint, (engine,), limits, False))


def _cache_key(
    vocabulary: Vocabulary, constraint: Constraint, names: tuple[str, ...], limits: Limits | None, lenient: bool
) -> tuple[object, ...]:
    # The default limits have one key, and the quicker to hash.
    return vocabulary, constraint, names, None if limits is None or limits == _DEFAULT_LIMITS else limits, lenient


def _build(
    prepared: Lru[str, Any],
    vocabulary: Vocabulary,
    constraint: Constraint,
    names: tuple[str, ...],
    limits: Limits | None,
    lenient: bool,
) -> CompiledGrammar:
    limits = limits or _DEFAULT_LIMITS
    if (size := _text_size(constraint)) > limits.max_size:
        raise LimitExceeded(f"the constraint has {size:,} characters, but max_size is {limits.max_size:,}")
    refusals: dict[str, GrammarError] = {}
    try:
        for name in names:
            try:
                engine = load_engine(name)
                data, _ = prepared.get(name, engine.prepare, vocabulary)
                grammar = engine.compile(constraint, data, limits=limits, lenient=lenient)
                return CompiledGrammar(constraint, vocabulary, name, grammar, size)
            except (EngineUnavailable, UnsupportedFeature, LimitExceeded) as error:
                refusals[name] = error
            except InvalidGrammar:
                # A library only says that nothing satisfies a schema. The default engine can say where and why.
                if name != default_engine() and isinstance(constraint, JsonSchema):
                    with suppress(UnsupportedFeature, LimitExceeded):
                        try_on_bytes(default_engine(), constraint, limits)
                raise
        raise _refusal(refusals, constraint, limits)
    finally:
        # Their tracebacks lead back to this frame; the cycle would keep a half-built grammar until the next collection.
        refusals.clear()


def _refusal(refusals: dict[str, GrammarError], constraint: Constraint, limits: Limits) -> GrammarError:
    """The error of the first engine that could be tried, with the others' reasons and a way out."""
    error = min(refusals.values(), key=lambda refusal: isinstance(refusal, EngineUnavailable))
    if len(refusals) > 1:
        reasons = (f"{name}: {other.message if other is error else other}" for name, other in refusals.items())
        error.message = "no listed engine takes the constraint:\n  " + "\n  ".join(reasons)
    if isinstance(error, UnsupportedFeature):
        # Only the default engine is tried: a stranger's request should not load libraries that the server never uses.
        name = default_engine()
        advice = f"the {name} engine can"
        if name not in refusals and advice not in error.message and _can_enforce(name, constraint, limits):
            error.message += ("\n" if "\n" in error.message else "; ") + advice + " enforce it"
    error.args = (error.message, error.place)
    return error


def _can_enforce(name: str, constraint: Constraint, limits: Limits) -> bool:
    try:
        try_on_bytes(name, constraint, limits)
    except GrammarError:
        return False
    return True


def try_on_bytes(name: str, constraint: Constraint, limits: Limits) -> EngineGrammar:
    """Compile for `BYTES` without filling the cache, or raise what the named engine would."""
    return load_engine(name).compile(constraint, prepared_for_bytes(name), limits=limits, lenient=False)


@cache
def prepared_for_bytes(name: str) -> Any:
    """An engine's data for `BYTES`, which costs next to nothing to build and keep."""
    return load_engine(name).prepare(BYTES)


def _convert(value: object, names: tuple[str, ...]) -> Constraint:
    """A library's own constraint object, converted by a listed engine or by the engine named after that library."""
    library = type(value).__module__.partition(".")[0]
    for name in (name for name in engine_names() if name in names or name == library):
        with suppress(EngineUnavailable):
            convert = getattr(load_engine(name), "as_constraint", None)
            if convert is not None and isinstance(constraint := convert(value), Constraint):
                return constraint
    raise TypeError(f"expected a constraint such as JsonSchema, Regex, Choice or Ebnf, not {type(value).__name__}")


def _text_size(constraint: Constraint) -> int:
    """Characters of schema, pattern, grammar and literal text. A part that is used twice counts once."""
    if isinstance(constraint, (JsonSchema, Ebnf)):
        return len(constraint.text)
    size, seen, pending = 0, set(), list[object]([constraint])
    while pending:
        part = pending.pop()
        if isinstance(part, str):
            size += len(part)
        elif id(part) not in seen:
            seen.add(id(part))
            if isinstance(part, tuple):
                pending += part
            elif isinstance(part, (JsonSchema, Ebnf)):
                pending.append(part.text)
            elif is_dataclass(part) and not isinstance(part, type):
                pending += (getattr(part, f.name) for f in fields(part))
    return size

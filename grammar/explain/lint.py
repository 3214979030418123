"""The likely mistakes in a constraint of any kind."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from ..compose import Composition, plan
from ..compose.markers import Markers
from ..compose.planner import make_plan
from ..compose.tags.leaves import Rules
from ..compose.tools.arguments import Arguments
from ..constraints import Constraint, Ebnf, Intersection, JsonSchema, Regex
from ..errors import LimitExceeded
from ..limits import Limits
from ..vocabulary import vocabulary_for
from .lint_grammar import grammar_mistakes
from .lint_pattern import pattern_mistakes
from .lint_schema import schema_mistakes
from .mistake import Mistake

_MOST_MISTAKES = 100


def lint(constraint: Constraint, *, tokenizer: object = None, limits: Limits | None = None) -> list[Mistake]:
    """Up to 100 likely mistakes, each with its place and remedy. A malformed constraint raises a GrammarError.

    `tokenizer` is needed only by a composition that names tokens. Where the search uses up `limits`, a mistake with the
    code "unchecked" says so.
    """
    if not isinstance(constraint, Constraint):
        raise TypeError(f"expected a constraint such as JsonSchema, Regex or Ebnf, not {type(constraint).__name__}")
    limits = limits or Limits()
    return list(islice(_without_repeats(_search(_parts(constraint, tokenizer, limits), limits)), _MOST_MISTAKES))


def _without_repeats(mistakes: Iterator[Mistake]) -> Iterator[Mistake]:
    seen = set()
    for mistake in mistakes:
        if mistake not in seen:
            seen.add(mistake)
            yield mistake


def _search(parts: dict[Constraint, str], limits: Limits, *, is_retry: bool = False) -> Iterator[Mistake]:
    """The parts share the work equally. Those that run out share it once more, among themselves."""
    share = replace(limits, max_compile_work=limits.max_compile_work // max(len(parts), 1))
    unfinished = {}
    for part, place in parts.items():
        try:
            for mistake in _mistakes(part, share):
                yield replace(mistake, place=_within(place, mistake.place))
        except LimitExceeded:
            unfinished[part] = place
    if unfinished and len(unfinished) < len(parts) and not is_retry:
        yield from _search(unfinished, limits, is_retry=True)
        return
    for part, place in unfinished.items():
        place = place or ("#" if isinstance(part, JsonSchema) else "line 1, column 1")
        message = "this is too large to be searched for mistakes in full"
        yield Mistake("unchecked", place, message, "check its parts one by one, or raise the limits")


def _mistakes(constraint: Constraint, limits: Limits) -> Iterator[Mistake]:
    if isinstance(constraint, JsonSchema):
        yield from schema_mistakes(constraint, limits)
    elif isinstance(constraint, Ebnf):
        yield from grammar_mistakes(constraint, limits)
    elif isinstance(constraint, Regex):
        yield from pattern_mistakes(constraint, limits)


def _within(outer: str, inner: str) -> str:
    if not outer:
        return inner
    return outer + inner[1:] if inner.startswith("#") else f"{outer}, {inner}"


def _parts(constraint: Constraint, tokenizer: object, limits: Limits) -> dict[Constraint, str]:
    """The schemas, grammars and patterns in a constraint, each with its first place."""
    root: plan.Node = plan.Leaf(constraint)
    if isinstance(constraint, Composition):
        root = make_plan(constraint, Markers(None if tokenizer is None else vocabulary_for(tokenizer)), limits)
    parts: dict[Constraint, str] = {}
    seen: set[plan.Node] = set()
    pending = [root]
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        match node:
            case plan.Labelled(part=part) | plan.Loop(part=part):
                pending.append(part)
            case plan.Chain(parts=nodes) | plan.Fork(options=nodes):
                pending += reversed(nodes)
            case plan.Leaf(constraint=Intersection(parts=members)):
                pending += (plan.Leaf(member, node.place) for member in reversed(members))
            case plan.Leaf(constraint=Arguments(schema=schema)):
                parts.setdefault(schema, node.place)
            case plan.Leaf(constraint=Rules(grammar=grammar)) if grammar.text:
                parts.setdefault(Ebnf(grammar.text), node.place)
            case plan.Leaf():
                parts.setdefault(node.constraint, node.place)
    return parts

"""The likely mistakes in a constraint of any kind."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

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
_LEAST_WORK_FOR_A_PART = 20_000


def lint(constraint: Constraint, *, tokenizer: object = None, limits: Limits | None = None) -> list[Mistake]:
    """Up to 100 likely mistakes, each with its place and remedy. A malformed constraint raises a GrammarError.

    `tokenizer` is needed only by a composition that names tokens. The search ends early when it has used up `limits`.
    """
    if not isinstance(constraint, Constraint):
        raise TypeError(f"expected a constraint such as JsonSchema, Regex or Ebnf, not {type(constraint).__name__}")
    limits = limits or Limits()
    parts = _parts(constraint, tokenizer, limits)
    share = max(limits.max_compile_work // max(len(parts), 1), _LEAST_WORK_FOR_A_PART)
    found: dict[Mistake, None] = {}
    for part, place in parts.items():
        with suppress(LimitExceeded):
            for mistake in _mistakes(part, replace(limits, max_compile_work=share)):
                found[replace(mistake, place=_within(place, mistake.place))] = None
                if len(found) == _MOST_MISTAKES:
                    return list(found)
    return list(found)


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

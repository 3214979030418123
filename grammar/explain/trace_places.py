"""The schema path or rule of each token of a trace."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, takewhile

from ..compose.values import Reasoning
from ..constraints import Constraint, Ebnf, JsonSchema
from ..errors import LimitExceeded
from ..limits import Limits, Work
from ..schema.text import pointer
from .chart import Attempt, Chart
from .json_values import JsonText, Value
from .trace_steps import Step
from .written import as_written, is_anonymous, written_name

_IN_NUMBERS = tuple("0123456789.eE")
_BLANKS = re.compile(r"\s*")


@dataclass(frozen=True)
class _Parting:
    """A token can span several places. An overridden one is at the first character that the model wanted otherwise."""

    offset: int
    wish: str
    """The rest of the wanted token from there."""
    begins_word: bool
    """The wanted token is a blank and more. Denied that, a model often takes a blank alone."""


def name_places(constraint: Constraint, steps: Sequence[Step], prefix: str) -> list[str]:
    partings, start = [], len(prefix)
    for step in steps:
        wanted = step.wanted[0].text if step.is_overridden and step.wanted else ""
        shared = sum(takewhile(bool, map(str.__eq__, step.text, wanted)))
        partings.append(_Parting(start + shared, wanted[shared:], wanted[:1].isspace() and not wanted.isspace()))
        start += len(step.text)
    names = _names(constraint, prefix + "".join(step.text for step in steps), partings)
    return ["the end of the text" if step.is_end else name for step, name in zip(steps, names, strict=True)]


def _names(constraint: Constraint, text: str, partings: Sequence[_Parting]) -> list[str]:
    if isinstance(constraint, Reasoning):
        return _after_thinking(constraint, text, partings)
    if isinstance(constraint, JsonSchema):
        root = JsonText(text).root
        return [_in_json(root, text, parting.offset, parting.wish) for parting in partings]
    offsets = [_past_blanks(text, each.offset) if each.begins_word else each.offset for each in partings]
    rules = _rules_by_offset(constraint, text)
    return [f"the rule {rule}" if (rule := rules.get(offset)) else "" for offset in accumulate(offsets, max)]


def _rules_by_offset(constraint: Constraint, text: str) -> dict[int, str]:
    """Only a grammar has rules, and they are found only as far as the limits allow."""
    rules: dict[int, str] = {}
    with suppress(LimitExceeded):
        if isinstance(constraint, Ebnf) and (written := as_written(constraint, Limits())):
            chart = Chart(written, text, Work(Limits()))
            for offset in range(len(text)):
                rules[offset] = _rule_of(chart.advance())
            rules[len(text)] = _rule_of(chart.waiting)
    return rules


def _rule_of(leaves: list[Attempt]) -> str:
    return next((written_name(name) for leaf in leaves for name, _ in leaf.rules() if not is_anonymous(name)), "")


def _after_thinking(constraint: Reasoning, text: str, partings: Sequence[_Parting]) -> list[str]:
    start, end, answer = constraint.start, constraint.end, constraint.answer
    if not (isinstance(start, str) and isinstance(end, str) and isinstance(answer, Constraint)):
        return [""] * len(partings)
    length = 0
    if constraint.opened or text.lstrip().startswith(start.lstrip()):
        length = _past_blanks(text, len(text) - len(text.partition(end)[2]))
    in_answer = [replace(each, offset=each.offset - length) for each in partings if each.offset >= length]
    return ["the thinking"] * (len(partings) - len(in_answer)) + _names(answer, text[length:], in_answer)


def _in_json(root: Value, text: str, offset: int, wish: str) -> str:
    if offset == 0 and root.kind in ("object", "array"):
        return "the start of the text"
    value = root.at(offset)
    if wish.startswith(_IN_NUMBERS) and (previous := root.at(offset - 1)).kind == "number":
        return _described(previous)
    for member in value.members:
        if member.key_start < offset <= text.rfind('"', 0, member.start):
            return f"the key of {_path(member)}"
    if wish and not (value.kind == "string" and offset > value.start):
        next_offset = _past_blanks(text, offset)
        if (wish[0].isspace() or next_offset > offset) and text.startswith(wish.lstrip()[:1], next_offset):
            return "whitespace"
        value = root.at(next_offset)
    return _described(value)


def _past_blanks(text: str, offset: int) -> int:
    blanks = _BLANKS.match(text, offset)
    return blanks.end() if blanks else offset


def _described(value: Value) -> str:
    kind = value.kind if value.kind in ("object", "array") else "value"
    return f"the {kind} at {_path(value)}" if value.parent else f"the top-level {kind}"


def _path(value: Value) -> str:
    """The items of an array share a schema, so they share a path."""
    steps = []
    while value.parent:
        steps.append("*" if value.parent.kind == "array" else value.step)
        value = value.parent
    return pointer(reversed(steps))[1:]

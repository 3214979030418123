"""The schema path or rule of each token of a trace."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, takewhile

from ..constraints import Constraint, JsonSchema
from ..schema.text import pointer
from .json_values import JsonText, Value
from .places import locate
from .trace_steps import Step

_IN_NUMBERS = tuple("0123456789.eE")


def name_places(constraint: Constraint, steps: Sequence[Step], prefix: str) -> list[str]:
    """A token can span several places. An overridden one is at the first character that the model wanted otherwise."""
    text = prefix + "".join(step.text for step in steps)
    offsets, wishes = [], []
    for step, start in zip(steps, accumulate((len(step.text) for step in steps), initial=len(prefix)), strict=False):
        wanted = step.wanted[0].text if step.is_overridden and step.wanted else ""
        shared = sum(takewhile(bool, map(str.__eq__, step.text, wanted)))
        offsets.append(start + shared)
        wishes.append(wanted[shared:])
    if isinstance(constraint, JsonSchema):
        root = JsonText(text).root
        names = [_in_json(root, text, offset, wish) for offset, wish in zip(offsets, wishes, strict=True)]
    else:
        names = [name and f"the rule {name}" for name in locate(constraint, text, offsets)]
    return ["the end of the text" if step.is_end else name for step, name in zip(steps, names, strict=True)]


def _in_json(root: Value, text: str, offset: int, wish: str) -> str:
    if offset == 0 and root.kind in ("object", "array"):
        return "the start of the text"
    value = root.at(offset)
    if wish.startswith(_IN_NUMBERS) and (previous := root.at(offset - 1)).kind == "number":
        value = previous
    for member in value.members:
        if member.key_start < offset <= text.rfind('"', 0, member.start):
            return f"the key of {_path(member)}"
    if wish[:1].isspace() and not (value.kind == "string" and offset > value.start):
        return "whitespace"
    kind = value.kind if value.kind in ("object", "array") else "value"
    return f"the {kind} at {_path(value)}" if value.parent else f"the top-level {kind}"


def _path(value: Value) -> str:
    """The items of an array share a schema, so they share a path."""
    steps = []
    while value.parent:
        steps.append("*" if value.parent.kind == "array" else value.step)
        value = value.parent
    return pointer(reversed(steps))[1:]

"""Names for the positions in an output."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from ..constraints import Constraint, Ebnf, JsonSchema
from ..errors import LimitExceeded
from ..limits import Limits, Work
from .chart import Attempt, Chart
from .json_values import JsonText
from .written import as_written, is_anonymous, written_name


def locate(constraint: Constraint, text: str, offsets: Iterable[int]) -> list[str]:
    """For each index into an output, finished or not: its JSON pointer under a schema, its rule under a grammar.

    A key belongs to its object. The name is empty for the root value, under other constraints, and where it is unknown.
    """
    if isinstance(constraint, JsonSchema):
        root = JsonText(text).root
        return [root.at(offset).path for offset in offsets]
    names: dict[int, str] = {}
    with suppress(LimitExceeded):
        if isinstance(constraint, Ebnf) and (written := as_written(constraint, Limits())):
            chart = Chart(written, text, Work(Limits()))
            for offset in range(len(text)):
                names[offset] = _rule_of(chart.advance())
            names[len(text)] = _rule_of(chart.waiting)
    return [names.get(offset, "") for offset in offsets]


def _rule_of(leaves: list[Attempt]) -> str:
    return next((written_name(name) for leaf in leaves for name, _ in leaf.rules() if not is_anonymous(name)), "")

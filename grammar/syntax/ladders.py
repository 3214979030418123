"""Ladders of operator precedence, made into one rule. Precedence shapes the parse tree, but not which texts are valid.

`sum: term ("+" term)*` over `term: atom ("*" atom)*` is `sum: atom (("+" | "*") atom)*`. A parser then has one call
open, and expects one terminal, where it had one of each for every rung.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from .analysis import references
from .source import TOKEN_STEPS
from .tree import Alternatives, Concat, Node, Reference, Repeat, alternatives, concat


class _Rung(NamedTuple):
    """`operand (operator operand | postfix)*`"""

    operand: Reference
    operators: list[Node]
    postfixes: list[Node]


def _rung(body: Node) -> _Rung | None:
    if type(body) is not Concat or len(body.parts) != 2:
        return None
    is_mirrored = type(body.parts[1]) is Reference
    operand, loop = body.parts[::-1] if is_mirrored else body.parts
    if type(operand) is not Reference or type(loop) is not Repeat or (loop.least, loop.most) != (0, None):
        return None
    rung = _Rung(operand, [], [])
    for branch in loop.part.parts if type(loop.part) is Alternatives else (loop.part,):
        parts = branch.parts if type(branch) is Concat else ()
        edge = parts[0 if is_mirrored else -1] if parts else None
        if type(edge) is Reference and edge.name == operand.name:
            rung.operators.append(concat(parts[1:] if is_mirrored else parts[:-1]))
        elif is_mirrored:
            return None
        else:
            rung.postfixes.append(branch)
    return rung if rung.operators else None


def without_ladders(
    rules: dict[str, Node], start: str, calls: Mapping[str, Sequence[str]], spend: Callable[[int], None]
) -> dict[str, Node]:
    """The rules, less the rungs that only the rung above uses. `calls` has the rules that each one refers to."""
    rungs = {name: rung for name, body in rules.items() if (rung := _rung(body))}
    if not rungs:
        return rules
    uses = Counter([start])
    for name, callees in calls.items():
        if rung := rungs.get(name):
            spend(TOKEN_STEPS * (len(rung.operators) + len(rung.postfixes)))
            uses.update([rung.operand.name, *references(Concat((*rung.operators, *rung.postfixes)))])
        else:
            uses.update(callees)
    # After a postfix, the operators of lower rungs may not come.
    lower = {rung.operand.name for rung in rungs.values() if not rung.postfixes}
    absorbed = {name for name in lower if name in rungs and uses[name] == 1}

    flat = {name: body for name, body in rules.items() if name not in absorbed}
    for name in rungs.keys() - absorbed:
        rung = rungs[name]
        operators = list(rung.operators)
        while rung.operand.name in absorbed:
            rung = rungs[rung.operand.name]
            operators += rung.operators
        if len(operators) > 1:
            rounds = [Concat((alternatives(operators), rung.operand)), *rung.postfixes]
            flat[name] = Concat((rung.operand, Repeat(alternatives(rounds), 0, None)))
    return flat

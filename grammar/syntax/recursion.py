"""Recursion at the ends of rules, rewritten as repetition (Arden's rule). The language stays the same."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping
from operator import is_not
from typing import TypeVar

from .analysis import components, references
from .ladders import without_ladders
from .source import TOKEN_STEPS
from .tree import EMPTY, NOTHING, Alternatives, Concat, Grammar, Node, Reference, Repeat, alternatives, concat, fold

Name = TypeVar("Name", bound=Hashable)

HEAD, TAIL = 0, -1

_SPLIT_DEPTH = 16
_INLINE_DEPTH = 3
_LARGEST_GROUP = 24
_LARGEST_SOLUTION = 10_000


def chain(*parts: Node) -> Node:
    """A sequence without needless parts."""
    kept = []
    for part in parts:
        if part is NOTHING:
            return NOTHING
        if part is not EMPTY:
            kept.append(part)
    return concat(kept)


def either(*parts: Node) -> Node:
    """Alternatives without needless parts."""
    kept, is_optional = [], False
    for part in parts:
        if part is EMPTY:
            is_optional = True
        elif part is not NOTHING:
            kept.append(part)
    if not is_optional:
        return alternatives(kept)
    return Repeat(alternatives(kept), 0, 1) if kept else EMPTY


def _star(part: Node) -> Node:
    return EMPTY if part is NOTHING or part is EMPTY else Repeat(part, 0, None)


def _joined(side: int, outer: Node, inner: Node) -> Node:
    """`inner` goes on the side where the recursion is."""
    return chain(outer, inner) if side == TAIL else chain(inner, outer)


def solve(
    equations: Mapping[Name, Mapping[Name | None, Node]], side: int, spend: Callable[[int], None]
) -> dict[Name, Node]:
    """Solve for each name, given the text beside each name that it leads to, and under None the text that ends it."""
    rows = {name: dict(row) for name, row in equations.items()}
    eliminated: list[tuple[Name, dict[Name | None, Node]]] = []
    while rows:
        spend(sum(map(len, rows.values())))
        # The last first: an automaton numbered from its start then yields short expressions.
        name, row = rows.popitem()
        loop = _star(row.pop(name, NOTHING))
        row = {target: _joined(side, loop, text) for target, text in row.items()}
        eliminated.append((name, row))
        for other in rows.values():
            if name in other:
                spend(3 * TOKEN_STEPS * len(row))
                lead = other.pop(name)
                for target, text in row.items():
                    other[target] = either(other.get(target, NOTHING), _joined(side, lead, text))
    solved: dict[Name, Node] = {}
    for name, row in reversed(eliminated):
        ways = [text if target is None else _joined(side, text, solved[target]) for target, text in row.items()]
        solved[name] = either(*ways)
    return solved


def _split(node: Node, names: Collection[str], side: int, depth: int = _SPLIT_DEPTH) -> dict[str | None, Node]:
    """The node as a row of `solve`. References that are not at that side stay where they are."""
    if isinstance(node, Reference) and node.name in names:
        return {node.name: EMPTY}
    if depth and isinstance(node, Concat):
        row = _split(node.parts[side], names, side, depth - 1)
        if any(row):
            outer = concat(node.parts[:-1] if side == TAIL else node.parts[1:])
            return {target: _joined(side, outer, text) for target, text in row.items()}
    elif depth and (branches := _branches(node)):
        texts: dict[str | None, list[Node]] = {}
        for branch in branches:
            for target, text in _split(branch, names, side, depth - 1).items():
                texts.setdefault(target, []).append(text)
        if any(texts):
            return {target: either(*options) for target, options in texts.items()}
    return {None: node}


def _branches(node: Node) -> tuple[Node, ...]:
    if isinstance(node, Repeat) and (node.least, node.most) == (0, 1):
        return (node.part, EMPTY)
    return node.parts if isinstance(node, Alternatives) else ()


def _calls_at_an_end(body: Node, name: str) -> bool:
    for branch in _branches(body) or (body,):
        for end in (branch.parts[HEAD], branch.parts[TAIL]) if type(branch) is Concat and branch.parts else ():
            if type(end) is Reference and end.name == name:
                return True
    return False


def _with_own_calls(name: str, node: Node, bodies: Mapping[str, Node], seen: set[str], depth: int) -> Node:
    """Writes `add: x "+" x` into `x: add | atom`, where `_without_self_calls` can take the ambiguity out of it."""
    if type(node) is Reference and depth and node.name not in seen:
        body = bodies[node.name]
        if not body.parts and type(body) is not Reference:
            return node
        seen.add(node.name)
        inner = _with_own_calls(name, body, bodies, seen, depth - 1)
        if inner is not body or _calls_at_an_end(body, name):
            return inner
    elif type(node) is Alternatives:
        parts = [
            _with_own_calls(name, part, bodies, seen, depth) if type(part) is Reference else part for part in node.parts
        ]
        if any(map(is_not, parts, node.parts)):
            return Alternatives(tuple(parts))
    return node


def _without_self_calls(name: str, body: Node) -> Node:
    """`x: x post | pre x | x infix x | atom` is operands `pre* atom post*` between infixes, without the ambiguity."""

    def split(node: Node, side: int) -> tuple[Node, Node]:
        row = _split(node, (name,), side)
        return row.get(name, NOTHING), row.get(None, NOTHING)

    before_call, other = split(body, TAIL)
    infix, prefix = split(before_call, HEAD)
    postfix, atom = split(other, HEAD)
    operand = chain(_star(prefix), atom, _star(postfix))
    return chain(operand, _star(chain(infix, operand)))


def _size(node: Node, parts: list[int]) -> int:
    return 1 + sum(parts)


def _as_automaton(bodies: Mapping[str, Node], spend: Callable[[int], None]) -> dict[str, Node] | None:
    """Rules that call each other only last, or only first, without their recursion."""
    if len(bodies) > _LARGEST_GROUP:
        return None
    for side in (TAIL, HEAD):
        rows = {}
        for name, body in bodies.items():
            rows[name] = _split(body, bodies, side)
            if not bodies.keys().isdisjoint(references(Concat(tuple(rows[name].values())))):
                break
        else:
            solved = solve(rows, side, spend)
            # A dense automaton has only exponential expressions, and is better left to the parser.
            written_size = fold(Concat(tuple(solved.values())), _size)
            return solved if written_size <= _LARGEST_SOLUTION * len(solved) else None
    return None


def with_loops(grammar: Grammar, spend: Callable[[int], None]) -> Grammar:
    """The rules that the start reaches, with loops for simple recursion.

    Each rule comes after those that it refers to, as far as the remaining recursion allows.
    """
    bodies = dict(grammar.rules)
    calls: dict[str, list[str]] = {}
    rules: dict[str, Node] = {}

    def callees(name: str) -> list[str]:
        if type(bodies[name]) in (Alternatives, Reference):
            seen = {name}
            bodies[name] = _with_own_calls(name, bodies[name], grammar.rules, seen, _INLINE_DEPTH)
            spend(sum([3 + len(grammar.rules[other].parts) for other in seen]))
        found = calls[name] = []
        for callee in references(bodies[name]):
            body = bodies[callee]
            if body.parts or type(body) is Reference:
                found.append(callee)
            else:
                rules[callee] = body
        return found

    for group in components([grammar.start], callees):
        solved = _as_automaton({name: bodies[name] for name in group}, spend) if len(group) > 1 else None
        for name in reversed(group):
            if solved:
                rules[name] = solved[name]
                calls[name] = references(solved[name])
            else:
                rules[name] = _without_self_calls(name, bodies[name]) if name in calls[name] else bodies[name]
    return Grammar(without_ladders(rules, grammar.start, calls, spend), grammar.start, grammar.text)

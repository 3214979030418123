"""Changes to how a finished plan may end."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cache
from typing import NamedTuple

from ..plan import Chain, Fork, Loop, Node, Text, Token, chain, fork


class _Ways(NamedTuple):
    """The outputs of a node. None stands for no output."""

    plain: Node | None
    """Those without an end token."""
    ending: Node | None
    """Those that finish with an end token, less that token."""
    may_be_empty: bool


def stopping_at(ends: Collection[Token], plan: Node) -> Node | None:
    """The plan, in which an end token is the end of the output. Nothing that must follow one can be written."""

    @cache
    def ways(node: Node) -> _Ways:
        match node:
            case Token() if node in ends:
                return _Ways(None, "", False)
            case Fork():
                plain, ending, empty = zip(*map(ways, node.options), strict=True) if node.options else ((), (), ())
                return _Ways(_either(plain), _either(ending), any(empty))
            case Chain():
                rest = _Ways("", None, True)
                for part in map(ways, reversed(node.parts)):
                    last = _either([_both(part.plain, rest.ending), part.ending if rest.may_be_empty else None])
                    rest = _Ways(_both(part.plain, rest.plain), last, part.may_be_empty and rest.may_be_empty)
                return rest
            case Loop(least=least, most=most):
                part = ways(node.part)
                before = _rounds(part.plain, max(least - 1, 0), most and most - 1) if most != 0 else None
                return _Ways(
                    _rounds(part.plain, least, most), _both(before, part.ending), part.may_be_empty or not least
                )
        return _Ways(node, None, node == "" or (isinstance(node, Text) and not node.ends))

    return _either(ways(plan)[:2])


def _either(options: Iterable[Node | None]) -> Node | None:
    found = [option for option in options if option is not None]
    return fork(*found) if found else None


def _both(first: Node | None, second: Node | None) -> Node | None:
    return None if first is None or second is None else chain(first, second)


def _rounds(part: Node | None, least: int, most: int | None) -> Node | None:
    if part is None:
        return None if least else ""
    return Loop(part, least, most)

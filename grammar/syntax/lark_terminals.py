"""A Lark terminal out of its pieces, with alternatives in the order that Lark tries them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .source import TOKEN_STEPS
from .tree import Ahead, Alternatives, Behind, Concat, Literal, Node, Reference, Repeat, fold, with_parts


@dataclass(slots=True, unsafe_hash=True)
class Pattern(Node):
    """A string, range or regex as it was written, or a whole terminal."""

    node: Node
    length: int = 0
    """The length of the regex that Lark makes of it, which breaks ties between alternatives."""
    text_length: int | None = None
    """What breaks them instead for a lone string or regex: its length without escapes or flags."""
    parts: tuple[Node, ...] = ()


class Assembler:
    def __init__(self, named: Mapping[str, Pattern], spend: Callable[[int], None]) -> None:
        self._named = named
        self._spend = spend
        self._widths: dict[int, tuple[float, float]] = {}
        self._measured: list[Node] = []

    def pattern(self, body: Node) -> Pattern:
        """The terminals that the body refers to must be among the named ones by now."""
        return body if isinstance(body, Pattern) else fold(body, self._joined)

    def _joined(self, node: Node, parts: list[Pattern]) -> Pattern:
        self._spend(TOKEN_STEPS)
        if isinstance(node, Pattern):
            return node
        if isinstance(node, Reference):
            return self._named[node.name]
        length = sum(part.length for part in parts)
        if isinstance(node, Alternatives):
            parts.sort(key=self._rank, reverse=True)
            length += len("(?:)") + len(parts) - 1
        elif isinstance(node, Repeat):
            length += len("(?:)*")
        return Pattern(with_parts(node, [part.node for part in parts]), length)

    def _rank(self, pattern: Pattern) -> tuple[float, float, int]:
        self._measured.append(pattern.node)
        shortest, longest = fold(pattern.node, self._width, self._widths)
        return longest, shortest, pattern.length if pattern.text_length is None else pattern.text_length

    def _width(self, node: Node, parts: list[tuple[float, float]]) -> tuple[float, float]:
        self._spend(TOKEN_STEPS // 2)
        if isinstance(node, Literal):
            return float(len(node.text)), float(len(node.text))
        if isinstance(node, (Ahead, Behind)):
            return 0.0, 0.0
        if not parts:
            return 1.0, 1.0
        lows, highs = zip(*parts, strict=True)
        if isinstance(node, Repeat):
            return node.least and lows[0] * node.least, highs[0] and (
                math.inf if node.most is None else highs[0] * node.most
            )
        return (sum(lows), sum(highs)) if isinstance(node, Concat) else (min(lows), max(highs))

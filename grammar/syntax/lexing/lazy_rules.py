"""As in llguidance, a lazy rule that matches puts an end to the terminals that began in the same place.

So in `(head call)* TEXT`, the last text cannot hold what would have opened a call. Each choice in the rules is marked
with the lazy rules that it may begin with, and that set is the joint before the next terminal.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ..charmasks import CharMasks
from ..source import TOKEN_STEPS
from ..tree import (
    ANY_CHAR,
    ANY_TEXT,
    EMPTY,
    Alternatives,
    Complement,
    Concat,
    Intersection,
    Node,
    Reference,
    Repeat,
    Schema,
    Shortest,
    Token,
    alternatives,
)
from .neighbours import NO_TEXT, Neighbours, then
from .traits import Patterns
from .variants import FREE, Variants

_Named = Mapping[str, tuple[Node, int]]


def with_lazy_rules_first(
    rules: Mapping[str, Node], start: str, named: _Named, lazy: Sequence[str], spend: Callable[[int], None]
) -> tuple[dict[str, Node], dict[str, tuple[Node, int]]]:
    """The rules and their terminals, with narrower terminals beside lazy rules."""
    rivals = _Rivals(rules, named, lazy, spend)
    variants = Variants(rivals.marked_rules, rivals, spend, "beside")
    split, _ = variants.rules(start)
    offsets = {variants.name(name, joint): named[name][1] for name, joint in rivals.used}
    terminals = {name: (split.pop(name), offset) for name, offset in offsets.items()}
    return split, terminals


class _Rivals:
    start = FREE

    def __init__(
        self, rules: Mapping[str, Node], named: _Named, lazy: Sequence[str], spend: Callable[[int], None]
    ) -> None:
        self._spend = spend
        self._named = {name: pattern for name, (pattern, _) in named.items()}
        self._lazy = {2 << index: name for index, name in enumerate(lazy)}
        self._marks: dict[str, int] = {}
        self.used: list[tuple[str, int]] = []
        patterns = Patterns(CharMasks(self._named.values(), spend), spend)
        self._firsts = {
            name: int(not isinstance(pattern, (Token, Schema)) and patterns.traits(pattern).may_be_empty)
            for name, pattern in self._named.items()
        }
        for bit, name in self._lazy.items():
            self._firsts[name] |= bit * (not self._firsts[name])
        self._neighbours = Neighbours(rules, self._firsts, spend)
        followers = self._neighbours.followers
        self.marked_rules = {name: self._marked(body, followers[name]) for name, body in rules.items()}

    def _marked(self, node: Node, after: int) -> Node:
        self._spend(TOKEN_STEPS)
        first = self._neighbours.first
        if isinstance(node, Concat):
            parts = []
            for part in reversed(node.parts):
                parts.append(self._marked(part, after))
                after = then(first(part), after)
            return Concat(tuple(reversed(parts)))
        expected = then(first(node), after)
        if isinstance(node, Alternatives):
            node = Alternatives(tuple(self._marked(part, after) for part in node.parts))
        elif isinstance(node, Repeat):
            again = 0 if node.most == 1 else (first(node.part) | after) & ~NO_TEXT
            node = Repeat(Concat((self._marked(node.part, again | after), self._mark(again))), node.least, node.most)
        elif not (isinstance(node, Reference) and self._firsts.get(node.name, 0) & NO_TEXT):
            return node
        return Concat((self._mark(expected), node))

    def _mark(self, expected: int) -> Node:
        if not expected:
            return EMPTY
        self._marks[f"%lazy{expected:x}"] = expected
        return Reference(f"%lazy{expected:x}")

    def firsts(self) -> dict[str, int]:
        return dict.fromkeys(self._named, 0) | dict.fromkeys(self._marks, NO_TEXT)

    def needs_followers(self) -> bool:
        return True

    def set_followers(self, followers: Mapping[str, int]) -> None:
        """Every terminal minds a lazy rule."""

    def relevant(self, joint: int, followers: int) -> int:
        return joint

    def texts(self, name: str, joint: int, *, is_split: bool = True) -> dict[int, Node]:
        self._spend(TOKEN_STEPS + 3 * len(self._lazy))
        if name in self._marks:
            return {joint | self._marks[name]: EMPTY}
        self.used.append((name, joint))
        pattern = self._named[name]
        rivals = [self._named[rule].parts[0] for bit, rule in self._lazy.items() if joint & bit and rule != name]
        if not rivals or isinstance(pattern, (Token, Schema)):
            return {FREE: pattern}
        if isinstance(pattern, Shortest):  # Two lazy rules that end together both match.
            overtaken = Concat((alternatives(rivals), ANY_CHAR, ANY_TEXT))
            return {FREE: Shortest(Intersection((pattern.part, Complement(overtaken))))}
        return {FREE: Intersection((pattern, Complement(Concat((alternatives(rivals), ANY_TEXT)))))}

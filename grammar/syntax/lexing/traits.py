"""What the form of a pattern tells about its ends. Most terminals need no automaton, so counts are not unrolled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from operator import and_

from ..charmasks import CharMasks
from ..recursion import HEAD, chain, either
from ..source import TOKEN_STEPS
from ..tree import (
    ANY_TEXT,
    EMPTY,
    NOTHING,
    Ahead,
    Alternatives,
    Behind,
    Chars,
    Complement,
    Concat,
    Intersection,
    LazyRepeat,
    Literal,
    Node,
    Repeat,
    Schema,
    Shortest,
    Token,
    walk,
)

# What a pattern holds, as bits.
LAZY, ASSERTS, PEEKS, SET_OPERATION, ENCLOSED_ASSERTION = (1 << bit for bit in range(5))
"""A pattern PEEKS if it may look behind its own start."""

_MOST_BRANCHES_COMPARED = 32
_LONGEST_OPENING = 32


@dataclass(slots=True)
class Traits:
    may_be_empty: bool
    first: int
    """The characters that it may begin with."""
    more: int = 0
    """Those that may continue it once it could end."""
    is_plain: bool = True
    """Whether the next character settles every choice that affects its end, so that it takes its longest match."""
    width: int | None = None
    """The length that all its matches have."""
    holds: int = 0


class Patterns:
    """The traits of the nodes that it is shown, which it keeps alive."""

    def __init__(self, masks: CharMasks, spend: Callable[[int], None]) -> None:
        self._masks = masks
        self._spend = spend
        self._known: dict[int, tuple[Traits, Node]] = {}
        self._alphabets: dict[int, tuple[int, Node]] = {}

    def traits(self, node: Node) -> Traits:
        if isinstance(node, Literal):
            return Traits(not node.text, self._masks.of_char(node.text[0]) if node.text else 0, 0, True, len(node.text))
        if isinstance(node, Chars):
            return Traits(False, self._masks.of(node.ranges), 0, True, 1)
        if id(node) not in self._known:
            self._spend(TOKEN_STEPS + 5 * len(node.parts))
            traits = self._combined(node, [*map(self.traits, node.parts)])
            if traits.width is not None and not traits.holds & ASSERTS:
                traits.more, traits.is_plain = 0, True
            self._known[id(node)] = traits, node
        return self._known[id(node)][0]

    def _combined(self, node: Node, parts: list[Traits]) -> Traits:
        if isinstance(node, Concat):
            return _in_sequence(parts)
        if isinstance(node, Alternatives):
            traits = _in_choice(parts)
            if not traits.is_plain and all(part.is_plain for part in parts):
                traits.is_plain = not traits.may_be_empty and self._diverge(node.parts)
            return traits
        if isinstance(node, Repeat):
            return _repeated(node, parts[0])
        if isinstance(node, Behind):
            return Traits(True, 0, 0, False, 0, ASSERTS | PEEKS)
        if isinstance(node, Ahead):
            return Traits(True, 0, 0, False, 0, ASSERTS | parts[0].holds & PEEKS)
        holds = SET_OPERATION
        for part in parts:
            holds |= part.holds | (ENCLOSED_ASSERTION if part.holds & ASSERTS else 0)
        if isinstance(node, Shortest):
            return Traits(parts[0].may_be_empty, 0 if parts[0].may_be_empty else parts[0].first, 0, True, None, holds)
        may_be_empty = all(part.may_be_empty for part in parts) != isinstance(node, Complement)
        first = self._masks.every
        for part in parts if isinstance(node, Intersection) else ():
            first &= part.first
        return Traits(may_be_empty, first, self._masks.every, False, None, holds)

    def _diverge(self, branches: Sequence[Node]) -> bool:
        """Whether each two are sure to differ in some character before either can end."""
        texts = [branch.text for branch in branches if isinstance(branch, Literal)]
        if len(texts) == len(branches):
            return not any(longer.startswith(text) for text, longer in pairwise(sorted(set(texts))))
        if len(branches) > _MOST_BRANCHES_COMPARED:
            return False
        openings = [self._opening(branch) for branch in branches]
        self._spend(len(branches) * sum(map(len, openings)))
        return not any(all(map(and_, one, other)) for one, other in combinations(openings, 2))

    def _opening(self, node: Node) -> list[int]:
        """The characters that all its matches have at their first place, their second, and so on for some way."""
        self._spend(TOKEN_STEPS)
        if isinstance(node, Literal):
            return [*map(self._masks.of_char, node.text[:_LONGEST_OPENING])]
        if not isinstance(node, Concat):
            traits = self.traits(node)
            return [] if traits.may_be_empty else [traits.first]
        opening: list[int] = []
        for part in node.parts:
            opening += (own := self._opening(part))
            if len(own) != self.traits(part).width or len(opening) >= _LONGEST_OPENING:
                break
        return opening

    def alphabet(self, node: Node) -> int:
        """The characters that its matches may hold."""
        if id(node) not in self._alphabets:
            alphabet = 0
            for part in walk(node):
                self._spend(5)
                if isinstance(part, Chars):
                    alphabet |= self._masks.of(part.ranges)
                elif isinstance(part, Literal):
                    alphabet |= sum({*map(self._masks.of_char, part.text)})
                elif isinstance(part, (Complement, Token, Schema)):
                    alphabet = self._masks.every
            self._alphabets[id(node)] = alphabet, node
        return self._alphabets[id(node)][0]

    def must_leave(self, node: Node, mask: int) -> bool:
        """Whether each of its matches is sure to hold a character outside the mask."""
        self._spend(5)
        if isinstance(node, Literal):
            return any(not self._masks.of_char(char) & mask for char in set(node.text))
        if isinstance(node, Chars):
            return not self._masks.of(node.ranges) & mask
        if isinstance(node, Alternatives):
            return all(self.must_leave(part, mask) for part in node.parts)
        has_all_parts = isinstance(node, (Concat, Shortest)) or (isinstance(node, Repeat) and node.least > 0)
        return has_all_parts and any(self.must_leave(part, mask) for part in node.parts)

    def is_longest_first(self, node: Node) -> bool:
        """Whether it is a choice between fixed lengths that never grow, as Lark makes of a list of keywords."""
        if not isinstance(node, Alternatives):
            return False
        widths = [self.traits(part).width for part in node.parts]
        return all(one and other and one >= other for one, other in pairwise(widths))

    def only_repeat(self, node: Node) -> Repeat | None:
        """The repeat whose count alone decides the length. The first match is then the longest or the shortest."""
        if not isinstance(node, Concat) or self.traits(node).holds & (ASSERTS | SET_OPERATION):
            return None
        repeat, *others = [part for part in node.parts if self.traits(part).width is None] or [node]
        return repeat if isinstance(repeat, Repeat) and not others and self.traits(repeat.part).width else None

    def edged(self, node: Node, mask: int, side: int = HEAD) -> Node:
        """The texts of a pattern without assertions that have a character of the mask at that side."""
        self._spend(TOKEN_STEPS)
        traits = self.traits(node)
        if side == HEAD and not traits.first & mask:
            return NOTHING
        if not traits.may_be_empty and not (traits.first if side == HEAD else self._masks.every) & ~mask:
            return node
        if isinstance(node, Literal):
            return node if node.text and self._masks.of_char(node.text[side]) & mask else NOTHING
        if isinstance(node, Chars):
            return self._masks.node(traits.first & mask) if traits.first & mask else NOTHING
        if isinstance(node, Alternatives):
            return either(*[self.edged(part, mask, side) for part in node.parts])
        inward = 1 if side == HEAD else -1
        if isinstance(node, Concat):
            parts, ways = node.parts[::inward], []
            for index, part in enumerate(parts):
                self._spend(len(parts))
                ways.append(chain(*(self.edged(part, mask, side), *parts[index + 1 :])[::inward]))
                if not self.traits(part).may_be_empty:
                    break
            return either(*ways)
        if isinstance(node, Repeat):
            outer = self.edged(node.part, mask, side) if node.most != 0 else NOTHING
            if outer is node.part:
                return Repeat(outer, max(node.least, 1), node.most)
            least = 0 if traits.may_be_empty else node.least - 1
            return chain(*(outer, repeated(node.part, least, node.most and node.most - 1))[::inward])
        return Intersection((node, Concat((self._masks.node(mask), ANY_TEXT)[::inward])))

    def ends(self, node: Node) -> list[tuple[Node, tuple[Node, ...]]]:
        """The texts of a plain pattern but the empty one, in groups, each with the patterns that would continue it."""
        self._spend(TOKEN_STEPS)
        every = self._masks.every
        if not self.traits(node).more:
            return [(self.edged(node, every), ())]
        if isinstance(node, Alternatives):
            return [end for part in node.parts for end in self.ends(part)]
        ends: list[tuple[Node, tuple[Node, ...]]] = []
        if isinstance(node, Concat):
            skipped: tuple[Node, ...] = ()
            for index in reversed(range(len(node.parts))):
                part = node.parts[index]
                self._spend(len(node.parts))
                ends += [(chain(*node.parts[:index], text), more + skipped) for text, more in self.ends(part)]
                if not self.traits(part).may_be_empty:
                    break
                skipped += (self.edged(part, every),)
            return ends
        assert isinstance(node, Repeat)
        part, least, most = node.part, max(node.least, 1), node.most
        for text, more in self.ends(part):
            if most is None or least < most:
                ends.append((_rounds(part, least, most and most - 1, text), (*more, part)))
            if most is not None:
                ends.append((_rounds(part, most, most, text), more))
        return ends


def repeated(part: Node, least: int, most: int | None) -> Node:
    if most == 0 or part is EMPTY or (part is NOTHING and not least):
        return EMPTY
    return part if part is NOTHING or least == most == 1 else Repeat(part, least, most)


def _rounds(part: Node, least: int, most: int | None, last: Node) -> Node:
    if last is part:
        return repeated(part, least, most)
    return chain(repeated(part, least - 1, most and most - 1), last)


def _in_sequence(parts: list[Traits]) -> Traits:
    may_be_empty = is_plain = True
    first = more = holds = 0
    width: int | None = 0
    for part in parts:
        is_plain = is_plain and part.is_plain and not more & part.first
        more = more | part.more if part.may_be_empty else part.more
        holds |= part.holds if may_be_empty else part.holds & ~PEEKS
        if may_be_empty:
            first |= part.first
            may_be_empty = part.may_be_empty
        width = None if width is None or part.width is None else width + part.width
    return Traits(may_be_empty, first, more, is_plain, width, holds)


def _in_choice(parts: list[Traits]) -> Traits:
    may_be_empty, is_plain = False, True
    first = more = holds = 0
    width = parts[0].width if parts else None
    for part in parts:
        is_plain = is_plain and part.is_plain and not may_be_empty and not first & part.first
        may_be_empty |= part.may_be_empty
        first |= part.first
        more |= part.more
        holds |= part.holds
        if part.width != width:
            width = None
    return Traits(may_be_empty, first, more | first * may_be_empty, is_plain, width, holds)


def _repeated(node: Repeat, part: Traits) -> Traits:
    if node.most == 0:
        return Traits(True, 0, 0, True, 0, part.holds)
    is_open = node.least != node.most
    is_lazy = is_open and isinstance(node, LazyRepeat)
    is_plain = part.is_plain and not (is_lazy or part.may_be_empty or (node.most != 1 and part.more & part.first))
    width = None if is_open or part.width is None else part.width * node.least
    may_be_empty = part.may_be_empty or not node.least
    return Traits(
        may_be_empty, part.first, part.more | part.first * is_open, is_plain, width, part.holds | LAZY * is_lazy
    )

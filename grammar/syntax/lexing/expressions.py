"""Patterns as numbered expressions, with their ways forward in the order that a backtracking matcher tries them.

An expression also serves as a *condition*: the set of all that may remain of the output.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .. import tree
from ..charmasks import CharMasks
from ..source import TOKEN_STEPS

NEVER, EMPTY, ALWAYS = range(3)
_CHAR, _CHAIN, _ORDERED, _REPEAT, _AHEAD, _BEHIND, _ALL_OF, _ANY_OF, _NOT, _SHORTEST = range(3, 13)
_LONGEST_SEARCH = 32

Step = tuple[int, int, int]
"""A condition, the characters to read under it (none for a match), and what is then left to match."""


class Expressions:
    """`before`, where a method takes it, is the class of the previous character, for lookbehind."""

    def __init__(self, masks: CharMasks, spend: Callable[[int], None]) -> None:
        self._masks = masks
        self._spend = spend
        self._made: list[tuple[Any, ...]] = [(NEVER,), (EMPTY,), (ALWAYS,)]
        self._numbers: dict[tuple[Any, ...], int] = {}
        self._is_optional = [False, True, True]
        self.looks_behind = [False, False, False]
        self._steps: dict[tuple[int, int], list[Step]] = {}
        self._derived: dict[tuple[int, int, int], int] = {}
        self._begun: dict[int, int] = {}
        self._verdicts: dict[tuple[int, int], int | None] = {}

    def _make(self, form: tuple[Any, ...], parts: Iterable[int] = (), is_optional: bool = False) -> int:
        number = self._numbers.get(form)
        if number is None:
            self._spend(10)
            number = self._numbers[form] = len(self._made)
            self._made.append(form)
            self._is_optional.append(is_optional)
            self.looks_behind.append(form[0] == _BEHIND or any(map(self.looks_behind.__getitem__, parts)))
        return number

    def of(self, node: tree.Node) -> int:
        number: int = tree.fold(node, self._of_node)
        return number

    def _of_node(self, node: tree.Node, parts: list[int]) -> int:
        self._spend(TOKEN_STEPS // 2)
        if isinstance(node, tree.Chars):
            return self.char(self._masks.of(node.ranges))
        if isinstance(node, tree.Repeat):
            if node is tree.ANY_TEXT:
                return ALWAYS
            return self._repeat(parts[0], node.least, node.most, isinstance(node, tree.LazyRepeat))
        if isinstance(node, tree.Alternatives):
            return self._make((_ORDERED, *parts), parts, any(self._is_optional[part] for part in parts))
        if isinstance(node, tree.Ahead):
            return self._make((_AHEAD, parts[0]), parts)
        if isinstance(node, tree.Behind):
            return self._make((_BEHIND, self._masks.of(node.ranges) | self._masks.start * node.at_start))
        if isinstance(node, tree.Intersection):
            return self._joined(_ALL_OF, parts)
        if isinstance(node, tree.Complement):
            return self.negated(parts[0])
        if isinstance(node, tree.Shortest):
            return self._shortest(parts[0])
        if isinstance(node, tree.Literal):
            parts = [self.char(self._masks.of_char(char)) for char in node.text]
        rest = EMPTY
        for part in reversed(parts):
            rest = self.chain(part, rest)
        return rest

    def char(self, mask: int) -> int:
        return self._make((_CHAR, mask)) if mask else NEVER

    def chain(self, head: int, rest: int) -> int:
        if head == EMPTY or rest == NEVER or (rest == ALWAYS and self._is_optional[head]):
            return rest
        if rest == EMPTY or head == NEVER:
            return head
        return self._make((_CHAIN, head, rest), (head, rest), self._is_optional[head] and self._is_optional[rest])

    def _repeat(self, part: int, least: int, most: int | None, is_lazy: bool) -> int:
        if most == 0 or least == most == 1:
            return part if most else EMPTY
        return self._make((_REPEAT, part, least, most, is_lazy), (part,), not least or self._is_optional[part])

    def _shortest(self, part: int) -> int:
        return NEVER if part == NEVER else EMPTY if self.holds_at_end(part, 0) else self._make((_SHORTEST, part))

    def negated(self, part: int) -> int:
        if part in (NEVER, ALWAYS):
            return ALWAYS - part
        form = self._made[part]
        return int(form[1]) if form[0] == _NOT else self._make((_NOT, part), (part,))

    def both(self, one: int, other: int) -> int:
        return one if other == ALWAYS else other if one == ALWAYS else self._joined(_ALL_OF, (one, other))

    def any_of(self, parts: Iterable[int]) -> int:
        return self._joined(_ANY_OF, parts)

    def _joined(self, kind: int, parts: Iterable[int]) -> int:
        neutral = ALWAYS if kind == _ALL_OF else NEVER
        members: set[int] = set()
        for part in parts:
            form = self._made[part]
            members.update(form[1:] if form[0] == kind else (part,))
        self._spend(5 + 2 * len(members))
        members.discard(neutral)
        if ALWAYS - neutral in members:
            return ALWAYS - neutral
        if len(members) < 2:
            return members.pop() if members else neutral
        return self._make((kind, *sorted(members)), members)

    def begun_by(self, expression: int) -> int:
        """The condition that the rest of the output begins with a match."""
        if expression not in self._begun:
            links, last = [], expression
            while (form := self._made[last])[0] == _CHAIN:
                links.append(form[1])
                last = form[2]
            self._spend(5 + 3 * len(links))
            rest = ALWAYS
            for link in (last, *reversed(links)):
                form = self._made[link]
                if rest == ALWAYS and form[0] == _REPEAT:
                    rest = self.chain(self._repeat(form[1], form[2], form[2], False), rest)
                else:
                    rest = self.chain(link, rest)
            self._begun[expression] = rest
        return self._begun[expression]

    def rounds_left(self, expression: int) -> tuple[tuple[object, ...], list[int]]:
        """The expression without its upper bounds, and those. If all else is equal, higher ones admit more."""
        outline: list[object] = []
        bounds = []
        while expression != EMPTY:
            form = self._made[expression]
            link, expression = form[1:] if form[0] == _CHAIN else (expression, EMPTY)
            form = self._made[link]
            is_bounded = form[0] == _REPEAT and form[3] is not None
            outline.append(form[:3] if is_bounded else link)
            if is_bounded:
                bounds.append(form[3])
        self._spend(4 * len(outline))
        return tuple(outline), bounds

    def steps(self, expression: int, before: int) -> list[Step]:
        key = (expression, before if self.looks_behind[expression] else 0)
        if key not in self._steps:
            self._steps[key] = self._find_steps(expression, before)
        return self._steps[key]

    def _find_steps(self, start: int, before: int) -> list[Step]:
        steps: list[Step] = []
        seen = set()
        stack: list[tuple[int, int, int, tuple[tuple[int, int], ...]]] = [(start, EMPTY, ALWAYS, ())]
        while stack:
            if (visit := stack.pop()) in seen:
                continue
            seen.add(visit)
            expression, rest, condition, entered = visit
            self._spend(8 + len(entered))
            kind, *form = self._made[expression]
            if kind == _CHAR:
                steps.append((condition, form[0], rest))
            elif kind == _CHAIN:
                stack.append((form[0], self.chain(form[1], rest), condition, entered))
            elif kind == _ORDERED:
                stack += [(part, rest, condition, entered) for part in reversed(form)]
            elif kind == _REPEAT:
                part, least, most, is_lazy = form
                again = self.chain(self._repeat(part, max(least - 1, 0), most and most - 1, is_lazy), rest)
                leave = (EMPTY, rest, condition, entered)
                if least:
                    stack.append((part, again, condition, entered))
                elif (part, rest) in entered:  # As in `re`, a round without text is the last.
                    stack.append(leave)
                else:
                    enter = (part, again, condition, (*entered, (part, rest)))
                    stack += (enter, leave) if is_lazy else (leave, enter)
            elif kind == _AHEAD:
                stack.append((EMPTY, rest, self.both(condition, form[0]), entered))
            elif kind == _BEHIND:
                if before & form[0]:
                    stack.append((EMPTY, rest, condition, entered))
            elif kind != EMPTY:
                moves = self.moves(expression, before)
                steps += [(condition, mask, self.chain(left, rest)) for mask, left in moves if left != NEVER]
                if self.holds_at_end(expression, before):
                    stack.append((EMPTY, rest, condition, entered))
            elif rest == EMPTY:
                steps.append((condition, 0, EMPTY))
            else:
                stack.append((rest, EMPTY, condition, entered))
        return steps

    def moves(self, condition: int, before: int) -> list[tuple[int, int]]:
        """Each class of characters, and what is left of the condition after it."""
        classes = self._masks.classes(self.heads(condition, before))
        return [(mask, self.derived(condition, mask, before)) for mask in classes]

    def outcomes(self, condition: int, before: int) -> tuple[int, int]:
        """The next characters that satisfy the condition whatever comes after them, and those that leave it open."""
        passes = undecided = 0
        for mask, left, seen in self._successors(condition, before):
            verdict = self.verdict(left, seen)
            passes |= mask * (verdict == ALWAYS)
            undecided |= mask * (verdict is None)
        return passes, undecided

    def _successors(self, condition: int, before: int) -> Iterator[tuple[int, int, int]]:
        """The `moves`, each with what a lookbehind then sees."""
        for mask, left in self.moves(condition, before):
            for seen in self._masks.seen_behind if self.looks_behind[left] else (0,):
                if shared := mask & (seen or mask):
                    yield shared, left, seen

    def verdict(self, condition: int, before: int) -> int | None:
        """ALWAYS or NEVER, if a short search shows that it is one of them in disguise."""
        if condition in (ALWAYS, NEVER):
            return condition
        if (condition, before) not in self._verdicts:
            holds = self.holds_at_end(condition, before)
            verdict: int | None = ALWAYS if holds else NEVER
            found = [(condition, before)]
            for state in found:
                if len(found) > _LONGEST_SEARCH or self.holds_at_end(*state) != holds:
                    verdict = None
                    break
                found += {(left, seen): None for _, left, seen in self._successors(*state) if (left, seen) not in found}
            self._verdicts[condition, before] = verdict
        return self._verdicts[condition, before]

    def next_in(self, mask: int, may_end: bool) -> int:
        """The condition that a character of the mask comes next or, if the output may end, none."""
        if may_end:
            return self.negated(self.chain(self.char(self._masks.every & ~mask), ALWAYS))
        return self.chain(self.char(mask), ALWAYS)

    def heads(self, condition: int, before: int) -> set[int]:
        """The sets that the next character is tested against."""
        if condition <= ALWAYS:
            return set()
        kind, *parts = self._made[condition]
        heads = set()
        if kind < _ALL_OF:
            steps = self.steps(condition, before)
            heads, parts = {mask for _, mask, _ in steps if mask}, [inner for inner, mask, _ in steps if mask]
        self._spend(5 + 2 * len(parts))
        for part in parts:
            heads |= self.heads(part, before)
        return heads

    def derived(self, condition: int, mask: int, before: int) -> int:
        """What is left of the condition after a character of a class that none of its `heads` divides."""
        if condition <= ALWAYS:
            return ALWAYS if condition == ALWAYS else NEVER
        key = (condition, mask & -mask, before)
        if key not in self._derived:
            kind, *parts = self._made[condition]
            if kind < _ALL_OF:
                steps = self.steps(condition, before)
                self._spend(len(steps))
                ways = [self.both(self.derived(inner, mask, before), rest) for inner, own, rest in steps if own & mask]
                self._derived[key] = self.any_of(ways)
            else:
                parts = [self.derived(part, mask, before) for part in parts]
                if kind == _NOT:
                    self._derived[key] = self.negated(parts[0])
                else:
                    self._derived[key] = self._shortest(parts[0]) if kind == _SHORTEST else self._joined(kind, parts)
        return self._derived[key]

    def holds_at_end(self, condition: int, before: int) -> bool:
        if condition == NEVER or self._is_optional[condition]:
            return condition != NEVER
        kind, *parts = self._made[condition]
        if kind < _ALL_OF:
            parts = [inner for inner, mask, _ in self.steps(condition, before) if not mask]
        self._spend(5 + 2 * len(parts))
        holding = [self.holds_at_end(part, before) for part in parts]
        return all(holding) if kind == _ALL_OF else not holding[0] if kind == _NOT else any(holding)

"""The ways in which one terminal can end, each with what it demands of the text after it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from operator import ge
from typing import NamedTuple

from .. import tree
from ..automata import as_tree, minimal
from ..charmasks import CharMasks
from ..recursion import TAIL, either
from ..source import TOKEN_STEPS
from ..tree import Node
from .expressions import ALWAYS, NEVER, Expressions, Step
from .traits import ASSERTS, Patterns

_LARGEST_MINIMIZED = 80

_Threads = tuple[tuple[int, int], ...]
"""The matches under way, the preferred first: a condition on the rest of the output, and what is left to match."""


class Ending(NamedTuple):
    """Conditions on the rest of the output."""

    required: int = ALWAYS
    """What lookaround asks, and what is left of the joint before the terminal."""
    unextended: int = ALWAYS
    """That the terminal could not have taken more."""
    before: int = 0
    """The class of its last character, if anything looks back at that."""


class Context:
    """What the terminals of one grammar share."""

    def __init__(self, patterns: Sequence[Node], spend: Callable[[int], None]) -> None:
        self.spend = spend
        self.masks = CharMasks(patterns, spend)
        self.patterns = Patterns(self.masks, spend)
        self.expressions = Expressions(self.masks, spend)
        self.is_peeked_at = False
        """Whether some terminal looks back at the one before it."""
        self.explored: dict[int, ExploredMatches] = {}
        """The terminals that need an automaton, by their offset in the source."""


class Matches:
    """The texts of a terminal in one place, by ending. The empty text is not among them."""

    def __init__(self, context: Context, whole: Node) -> None:
        self._context = context
        self._whole = whole

    @property
    def endings(self) -> Collection[Ending]:
        return self._texts.keys()

    def whole(self) -> Node:
        return self._whole

    def text(self, endings: Collection[Ending]) -> Node:
        if len(endings) == len(self.endings):
            return self.whole()
        return either(*(text for ending in endings for text in self._texts[ending]))

    def starting_with(self, mask: int) -> Matches:
        edged = self._context.patterns.edged
        narrowed = Matches(self._context, edged(self._whole, mask))
        texts = {ending: edged(either(*texts), mask) for ending, texts in self._texts.items()}
        narrowed._texts = {ending: [text] for ending, text in texts.items() if text is not tree.NOTHING}
        return narrowed

    def _ends(self) -> list[tuple[Node, tuple[Node, ...]]]:
        """Its texts in groups, each with the patterns that may not come next."""
        return [(self._whole, ())]

    @cached_property
    def _texts(self) -> dict[Ending, list[Node]]:
        context = self._context
        expressions = context.expressions
        texts = defaultdict(list)
        for text, more in self._ends():
            unextended = expressions.negated(expressions.any_of(expressions.begun_by(expressions.of(x)) for x in more))
            for before in context.masks.seen_behind if context.is_peeked_at else (0,):
                narrowed = context.patterns.edged(text, before, TAIL) if before else text
                if narrowed is not tree.NOTHING:
                    texts[Ending(ALWAYS, unextended, before)].append(narrowed)
        return texts


class PlainMatches(Matches):
    def __init__(self, context: Context, pattern: Node) -> None:
        super().__init__(context, context.patterns.edged(pattern, context.masks.every))
        self._pattern = pattern

    def _ends(self) -> list[tuple[Node, tuple[Node, ...]]]:
        return self._context.patterns.ends(self._pattern)


class WordMatches(Matches):
    """A choice between literal texts, of which there may be thousands."""

    def __init__(self, context: Context, words: Sequence[str], takes_longest: bool) -> None:
        context.spend(sum(len(word) * (2 + len(word) // 500) for word in words))
        self._rests: dict[str, list[str]] = {}
        for word in filter(None, sorted(words, key=len, reverse=True) if takes_longest else words):
            if not any(word[:size] in self._rests for size in range(1, len(word) + 1)):
                self._rests[word] = []
        for word in self._rests:
            for size in range(1, len(word)):
                self._rests.get(word[:size], []).append(word[size:])
        super().__init__(context, tree.alternatives([*map(tree.Literal, self._rests)]))

    def _ends(self) -> list[tuple[Node, tuple[Node, ...]]]:
        groups = defaultdict(list)
        for word, rests in self._rests.items():
            groups[tuple(sorted(rests))].append(tree.Literal(word))
        return [(tree.alternatives(words), tuple(map(tree.Literal, rests))) for rests, words in groups.items()]


class ExploredMatches(Matches):
    """Any pattern after any joint, by an automaton that runs all matches at once and keeps them in order.

    A match drops those that `re` would try only after it, unless the terminal `takes_longest`.
    """

    def __init__(
        self, context: Context, pattern: Node, takes_longest: bool, condition: int = ALWAYS, before: int = 0
    ) -> None:
        super().__init__(context, pattern)
        self._takes_longest = takes_longest
        self._start = (condition, before)
        self._drops = False
        self._is_hindered = False
        self.state_count = 0

    @property
    def endings(self) -> Collection[Ending]:
        return self._automaton[1].keys()

    @property
    def is_hindered(self) -> bool:
        """Whether the joint rules out one of its texts, or outlasts one."""
        return not self.endings or self._is_hindered

    @property
    def is_as_written(self) -> bool:
        """Whether every text of the pattern can be a match."""
        is_bare = self._start[0] == ALWAYS and not self._context.patterns.traits(self._whole).holds & ASSERTS
        return is_bare and (self._takes_longest or not (self.is_hindered or self._drops))

    def whole(self) -> Node:
        if self.is_as_written:
            return self._context.patterns.edged(self._whole, self._context.masks.every)
        return self._spelled(self.endings)

    def text(self, endings: Collection[Ending]) -> Node:
        return self.whole() if len(endings) == len(self.endings) else self._spelled(endings)

    @cached_property
    def _automaton(self) -> tuple[list[dict[int, int]], dict[Ending, list[int]]]:
        """For each state the characters that lead to each other one, and for each ending its states."""
        expressions, masks = self._context.expressions, self._context.masks
        found: list[tuple[_Threads, int, int]] = [(((ALWAYS, expressions.of(self._whole)),), *self._start)]
        numbers: dict[tuple[_Threads, int, int], int] = {}
        rows, endings = [], defaultdict(list)
        for number, (threads, joint, before) in enumerate(found):
            self.state_count += 1
            steps, matches = self._steps(threads, before, may_end=number > 0)
            for condition, preferred in matches:
                self._is_hindered |= joint != ALWAYS
                ending = self._ending(expressions.both(joint, condition), steps[:preferred], before)
                if expressions.verdict(ending.required, before) != NEVER and ending.unextended != NEVER:
                    endings[ending].append(number)
            heads = {*masks.seen_behind, *expressions.heads(joint, before), *(mask for _, mask, _ in steps)}
            for condition in {condition for condition, _, _ in steps}:
                heads |= expressions.heads(condition, before)
            row: dict[int, int] = defaultdict(int)
            for mask in masks.classes(heads):
                self._context.spend(TOKEN_STEPS + len(steps))
                if not (threads_left := self._advanced(steps, mask, before)):
                    continue
                if (joint_left := expressions.derived(joint, mask, before)) == NEVER:
                    self._is_hindered = True
                    continue
                state = (threads_left, joint_left, next(seen for seen in masks.seen_behind if seen & mask))
                if numbers.setdefault(state, len(found)) == len(found):
                    found.append(state)
                row[numbers[state]] |= mask
            rows.append(row)
        return rows, endings

    def _steps(self, threads: _Threads, before: int, may_end: bool) -> tuple[list[Step], list[tuple[int, int | None]]]:
        """The steps that read on, and each match here: its condition, and how many steps are preferred to it."""
        expressions = self._context.expressions
        steps: list[Step] = []
        matches: list[tuple[int, int | None]] = []
        unmatched = ALWAYS
        for outer, thread in threads:
            own_steps = expressions.steps(thread, before)
            self._context.spend(4 * len(own_steps))
            for inner, mask, rest in own_steps:
                condition = expressions.both(expressions.both(outer, inner), unmatched)
                if condition == NEVER:
                    self._drops |= bool(mask) and (ALWAYS, mask, rest) not in steps
                elif mask:
                    steps.append((condition, mask, rest))
                elif may_end:
                    matches.append((condition, None if self._takes_longest else len(steps)))
                    if not self._takes_longest:
                        unmatched = expressions.both(unmatched, expressions.negated(expressions.both(outer, inner)))
        return steps, matches

    def _ending(self, required: int, rivals: list[Step], before: int) -> Ending:
        expressions = self._context.expressions
        self._context.spend(10 * len(rivals))
        masks: dict[tuple[int, int], int] = defaultdict(int)
        for condition, mask, rest in rivals:
            masks[condition, expressions.begun_by(rest)] |= mask
        extended = expressions.any_of(
            expressions.both(condition, expressions.chain(expressions.char(mask), rest))
            for (condition, rest), mask in masks.items()
        )
        is_seen = self._context.is_peeked_at or expressions.looks_behind[required] or expressions.looks_behind[extended]
        return Ending(required, expressions.negated(extended), before * is_seen)

    def _advanced(self, steps: list[Step], mask: int, before: int) -> _Threads:
        expressions = self._context.expressions
        threads = dict.fromkeys(
            (expressions.derived(condition, mask, before), rest) for condition, own, rest in steps if own & mask
        )
        if len(threads) < 3:
            return tuple(thread for thread in threads if thread[0] != NEVER)
        # A thread never wins if a preferred one admits all that it does. Nested counts make many such.
        kept = []
        preferred: dict[object, list[list[int]]] = defaultdict(list)
        for condition, rest in threads:
            outline, bounds = expressions.rounds_left(rest)
            others = preferred[condition, outline]
            self._context.spend(5 * len(others))
            if condition != NEVER and not any(all(map(ge, other, bounds)) for other in others):
                others.append(bounds)
                kept.append((condition, rest))
        return tuple(kept)

    def _spelled(self, endings: Collection[Ending]) -> Node:
        rows, states = self._automaton
        spend = self._context.spend
        spend(TOKEN_STEPS * len(rows))
        sources = defaultdict(list)
        for source, row in enumerate(rows):
            for target in row:
                sources[target].append(source)
        finals = {state for ending in endings for state in states[ending]}
        live, pending = set(finals), list(finals)
        for state in pending:
            pending += [source for source in sources[state] if source not in live]
            live.update(sources[state])
        kept = {state: {to: mask for to, mask in rows[state].items() if to in live} for state in sorted(live)}
        if len(kept) <= _LARGEST_MINIMIZED:
            kept, finals = minimal(kept, finals, spend)
        return as_tree(kept, finals, self._context.masks, spend)

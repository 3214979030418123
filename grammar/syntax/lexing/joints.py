"""What may stand between two terminals: the joint that the first leaves, then ignored text, then the second."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import NamedTuple

from ...errors import UnsupportedFeature
from ..assertions import Edges
from ..recursion import TAIL, chain, either, solve
from ..source import TOKEN_STEPS, Source
from ..tree import (
    EMPTY,
    NOTHING,
    Alternatives,
    Chars,
    LazyRepeat,
    Literal,
    Node,
    Reference,
    Repeat,
    Schema,
    Shortest,
    Token,
)
from .endings import Context, Ending, ExploredMatches, Matches, PlainMatches, WordMatches
from .expressions import ALWAYS
from .traits import ASSERTS, ENCLOSED_ASSERTION, LAZY, PEEKS, SET_OPERATION, Traits
from .variants import FREE

END = "%end"
"""The terminal after the last one."""


class Terminals(NamedTuple):
    """The terminals of a grammar, each with its offset in the source. A token or a schema counts as one."""

    named: Mapping[str, tuple[Node, int]]
    """Those that rules refer to."""
    ignored: Sequence[tuple[Node, int]]
    ignores_once: bool
    takes_longest: bool
    """Whether alternatives have no order, as in llguidance."""
    lazy: Collection[str]
    """The named ones that are llguidance's lazy rules."""


class _Terminal:
    def __init__(self, pattern: Node, traits: Traits, free: Matches, takes_longest: bool, is_opaque: bool) -> None:
        self.pattern = pattern
        self.traits = traits
        self.free = free
        """Its matches where nothing before it matters."""
        self.placed: dict[int, Matches | None] = {}
        self.takes_longest = takes_longest
        self.is_opaque = is_opaque
        self.bit = 0
        self.followers = -1
        self.ends_freely = False
        """Whether it is known to leave nothing for its followers to mind."""
        self.yields: int | None = None
        """The followers that it gives characters back to."""


class _Joint(NamedTuple):
    condition: int
    before: int
    passes: int
    """The characters that satisfy it at once."""
    undecided: int
    """Those that leave it open. The others break it."""
    may_end: bool
    yields: int = 0
    """The terminals for which `yielded` stands in for it."""
    yielded: int = FREE


class Joints:
    """Joints are numbered. `rules` gains a rule for each kind of gap, which is a run of ignored text."""

    def __init__(self, terminals: Terminals, context: Context, source: Source, *, yields_far: bool) -> None:
        """With `yields_far`, a terminal gives way to all wherever one character cannot show that it has ended."""
        self._source = source
        self._yields_far = yields_far
        self._ignores_once = terminals.ignores_once
        self._context = context
        self.rules: dict[str, Node] = {}
        self.is_narrowed = False
        """Whether some terminal cannot come after some joint, so that rules may have become unproductive."""
        self._named = {name: self._terminal(*pair, terminals.takes_longest) for name, pair in terminals.named.items()}
        self._named[END] = _Terminal(EMPTY, Traits(False, 0), Matches(context, EMPTY), False, True)
        self._ignored = [self._terminal(*pair, terminals.takes_longest) for pair in terminals.ignored]
        self._by_bit = {}
        self._peeking = self._opaque = self._gap_first = 0
        for index, terminal in enumerate(self._named.values(), 1):
            terminal.bit = 1 << index
            self._by_bit[terminal.bit] = terminal
            self._peeking |= terminal.bit * bool(terminal.traits.holds & PEEKS)
            self._opaque |= terminal.bit * terminal.is_opaque
        source.spend(len(self._named) ** 2 // 2000)
        self._everyone = (2 << len(self._named)) - 2
        for terminal in self._ignored:
            self._gap_first |= terminal.traits.first
            if terminal.traits.holds & PEEKS:
                self._peeking = self._everyone
        context.is_peeked_at = bool(self._peeking)
        self._joints = [_Joint(ALWAYS, 0, context.masks.every, 0, True)]
        self._numbers: dict[tuple[int, ...], int] = {(context.masks.every, True, 0, 0, FREE): FREE}
        self._starting: dict[int, int] = {}
        self._relevant: dict[tuple[int, int], int] = {}
        self._sorted: dict[Matches, dict[int, Node]] = {}
        self._gaps: dict[int, dict[int, dict[int, Node]]] = {}
        self._gap_rules: dict[tuple[int, ...], Node] = {}
        for terminal in (*self._named.values(), *self._ignored):
            terminal.ends_freely = self._cannot_go_on(terminal, self._everyone)
        self._pieces = [self._piece(terminal) for terminal in self._ignored]
        self._gaps_before: dict[int, Node | None] = {}
        self.start = self._joint(ALWAYS, context.masks.start) if context.is_peeked_at else FREE

    def _terminal(self, pattern: Node, offset: int, takes_longest: bool) -> _Terminal:
        context = self._context
        context.spend(TOKEN_STEPS)
        if isinstance(pattern, (Token, Schema)):
            first = context.masks.of_char("{") * isinstance(pattern, Schema)
            return _Terminal(pattern, Traits(False, first), Matches(context, pattern), False, True)
        traits = context.patterns.traits(pattern)
        if traits.width and not traits.holds:
            return _Terminal(pattern, traits, Matches(context, pattern), takes_longest, False)
        if traits.holds & ASSERTS and (takes_longest or traits.may_be_empty):
            # Lark could not read this terminal, and to llguidance an outer ^ or $ means nothing.
            pattern = Edges(search=False).fit(pattern)
            traits = context.patterns.traits(pattern)
        if traits.holds & ENCLOSED_ASSERTION:
            message = "lookaround and anchors cannot be combined with &, ~, lazy, suffix or stop"
            raise self._source.error(offset, message, UnsupportedFeature)
        if traits.may_be_empty and traits.holds & ASSERTS:
            message = "a terminal with lookaround or an anchor must match at least one character"
            raise self._source.error(offset, message, UnsupportedFeature)
        takes_longest &= not traits.holds & LAZY or bool(traits.holds & SET_OPERATION)
        takes_longest |= not (traits.is_plain or traits.holds) and context.patterns.is_longest_first(pattern)
        if not traits.is_plain and (repeat := context.patterns.only_repeat(pattern)):
            takes_longest = not isinstance(repeat, LazyRepeat)
            if not (takes_longest or traits.may_be_empty or repeat.most is None):  # An automaton would have to count.
                pattern = Shortest(pattern)
                traits = context.patterns.traits(pattern)
        free: Matches
        if traits.is_plain:
            free = PlainMatches(context, pattern) if traits.more or traits.may_be_empty else Matches(context, pattern)
        elif traits.may_be_empty and traits.holds & LAZY:
            # It would always stop before its first character. Lark refuses that, so it is meant to end anywhere.
            traits = replace(traits, more=0, is_plain=True)
            free = Matches(context, context.patterns.edged(pattern, context.masks.every))
        elif isinstance(pattern, Alternatives) and all(isinstance(part, Literal) for part in pattern.parts):
            free = WordMatches(
                context, [part.text for part in pattern.parts if isinstance(part, Literal)], takes_longest
            )
        else:
            free = context.explored[offset] = ExploredMatches(context, pattern, takes_longest)
        return _Terminal(pattern, traits, free, takes_longest, False)

    # As the junctions of the rules

    def firsts(self) -> dict[str, int]:
        return {name: terminal.bit | terminal.traits.may_be_empty for name, terminal in self._named.items()}

    def needs_followers(self) -> bool:
        return not all(terminal.ends_freely for terminal in self._named.values())

    def set_followers(self, followers: Mapping[str, int]) -> None:
        for name, terminal in self._named.items():
            terminal.followers = followers.get(name, 0)
        for terminal in self._named.values():
            if not terminal.ends_freely:
                terminal.ends_freely = self._cannot_go_on(terminal, terminal.followers) or self._ends_for_good(terminal)

    def relevant(self, joint: int, followers: int) -> int:
        if joint == FREE:
            return FREE
        if (joint, followers) not in self._relevant:
            suspects = self._members(followers & self._suspects(joint))
            self._relevant[joint, followers] = joint if any(self._hinders(joint, one) for one in suspects) else FREE
        return self._relevant[joint, followers]

    def texts(self, name: str, joint: int, *, is_split: bool = True) -> dict[int, Node]:
        """They include the gap before the terminal."""
        terminal = self._named[name]
        self._context.spend(TOKEN_STEPS)
        is_simple = joint == FREE and terminal.ends_freely and not terminal.traits.may_be_empty
        if is_simple and (gap := self._gap_before(terminal)):
            return {FREE: chain(gap, terminal.free.whole())}
        entry = self._joints[joint].yielded if self._joints[joint].yields & terminal.bit else joint
        places = defaultdict(list)
        for after_gap in self._gap(entry):
            if matches := self._matches(terminal, after_gap):
                places[matches].append(after_gap)
        ways = defaultdict(list)
        for matches, joints in places.items():
            gap = self._gap_rule(entry, joints)
            for left, text in (self._by_joint(terminal, matches) if is_split else {FREE: matches.whole()}).items():
                if text is not NOTHING:
                    ways[left].append(chain(gap, text))
        self.is_narrowed |= not ways
        if terminal.traits.may_be_empty:
            ways[self.relevant(joint, terminal.followers) if is_split else FREE].append(EMPTY)
        return {left: either(*texts) for left, texts in ways.items()}

    # Joints

    def _joint(self, condition: int, before: int, yields: int = 0, yielded: int = FREE) -> int:
        expressions = self._context.expressions
        key: tuple[int, ...] = (condition, before, yields, yielded)
        if key not in self._numbers:
            passes, undecided = expressions.outcomes(condition, before)
            may_end = expressions.holds_at_end(condition, before)
            # Conditions that one character decides are equal if they decide alike.
            meaning = key if undecided else (passes, may_end, before * self._context.is_peeked_at, yields, yielded)
            self._numbers[key] = self._numbers.setdefault(meaning, len(self._joints))
            if self._numbers[key] == len(self._joints):
                condition = condition if undecided else expressions.next_in(passes, may_end)
                self._joints.append(_Joint(condition, before, passes, undecided, may_end, yields, yielded))
        return self._numbers[key]

    def _joint_of(self, ending: Ending, yields: int = 0) -> int:
        condition = self._context.expressions.both(ending.required, ending.unextended)
        if not yields or ending.unextended == ALWAYS:
            return self._joint(condition, ending.before)
        return self._joint(condition, ending.before, yields, self._joint(ending.required, ending.before))

    def _members(self, terminals: int) -> Iterator[_Terminal]:
        while terminals:
            self._context.spend(10 + len(self._named) // 500)
            yield self._by_bit[terminals & -terminals]
            terminals &= terminals - 1

    def _starting_with(self, mask: int) -> int:
        """The terminals that, with the gap before them, may start with one of these characters."""
        if mask & self._gap_first:
            return self._everyone
        if mask not in self._starting:
            self._context.spend(len(self._named))
            self._starting[mask] = sum(one.bit for one in self._named.values() if one.traits.first & mask)
        return self._starting[mask]

    def _suspects(self, number: int) -> int:
        """All the terminals that a joint may hinder."""
        joint = self._joints[number]
        return self._starting_with(~joint.passes) | self._peeking | (0 if joint.may_end else self._opaque)

    def _hinders(self, number: int, terminal: _Terminal) -> bool:
        joint = self._joints[number]
        if joint.yields & terminal.bit:
            return joint.yielded != FREE and self._hinders(joint.yielded, terminal)
        if self._gap_first & ~joint.passes or terminal.bit & self._peeking:
            return True
        matches = self._matches(terminal, number)
        return matches is not terminal.free

    def _cannot_go_on(self, terminal: _Terminal, followers: int) -> bool:
        """A quick test that none of them begins with a character that could continue it."""
        traits = terminal.traits
        if self._peeking & followers or traits.holds & ASSERTS:
            return False
        more = traits.more if traits.is_plain else self._context.patterns.alphabet(terminal.pattern)
        return not more or not self._starting_with(more) & followers

    def _ends_for_good(self, terminal: _Terminal) -> bool:
        """Whether no text within its reach holds a character that it could end in. Its counts need no unrolling."""
        if terminal.traits.is_plain or self._peeking & terminal.followers or terminal.traits.holds & ASSERTS:
            return False
        patterns = self._context.patterns
        own = patterns.alphabet(terminal.pattern)
        within_reach = reduce(
            or_, [patterns.alphabet(one.pattern) for one in self._ignored if one.traits.first & own], 0
        )
        later, found = 0, terminal.followers
        while found and not found & terminal.bit:
            later |= found
            beyond = 0
            for other in self._members(found):
                if other.is_opaque or other.traits.first & own:
                    within_reach |= patterns.alphabet(other.pattern)
                    beyond |= 0 if patterns.must_leave(other.pattern, own) else other.followers
            found = beyond & ~later
        return not found and patterns.edged(terminal.pattern, within_reach, TAIL) is NOTHING

    # Terminals

    def _matches(self, terminal: _Terminal, joint: int) -> Matches | None:
        """Those right after a joint: `terminal.free` if the joint makes no difference, and None if there are none."""
        if joint == FREE:
            return terminal.free
        if joint not in terminal.placed:
            self._context.spend(TOKEN_STEPS // 2)
            terminal.placed[joint] = self._find_matches(terminal, self._joints[joint])
        return terminal.placed[joint]

    def _find_matches(self, terminal: _Terminal, joint: _Joint) -> Matches | None:
        first, peeks = terminal.traits.first, terminal.traits.holds & PEEKS
        if terminal.is_opaque:
            return terminal.free if (first & (joint.passes | joint.undecided) if first else joint.may_end) else None
        if not first & (joint.passes | joint.undecided):
            return None
        if not peeks and not first & ~joint.passes:
            return terminal.free
        if not peeks and not first & joint.undecided:
            free = terminal.free
            if not isinstance(free, ExploredMatches):
                return free.starting_with(joint.passes)
            is_simple = not (terminal.traits.holds or self._peeking) and free.is_as_written
            if is_simple and (terminal.ends_freely or [*free.endings] == [Ending()]):
                return Matches(self._context, free.whole()).starting_with(joint.passes)
        explored = ExploredMatches(
            self._context, terminal.pattern, terminal.takes_longest, joint.condition, joint.before
        )
        if not explored.endings:
            return None
        return explored if peeks or explored.is_hindered else terminal.free

    def _by_joint(self, terminal: _Terminal, matches: Matches) -> dict[int, Node]:
        # Only an automaton can leave some of the joint before it.
        if terminal.ends_freely and (matches is terminal.free or not isinstance(matches, ExploredMatches)):
            return {FREE: matches.whole()}
        if matches not in self._sorted:
            if terminal.is_opaque:  # A lookbehind takes what comes after it for a new text.
                self._sorted[matches] = {self.relevant(self.start, terminal.followers): matches.whole()}
                return self._sorted[matches]
            endings = defaultdict(list)
            for ending in matches.endings:
                joint = self._joint_of(ending, 0 if terminal.ends_freely else self._yields(terminal))
                endings[self.relevant(joint, terminal.followers) if terminal.bit else joint].append(ending)
            self._sorted[matches] = {joint: matches.text(group) for joint, group in endings.items()}
        return self._sorted[matches]

    def _yields(self, terminal: _Terminal) -> int:
        """The followers that could never match if the terminal took all it can. Ignored text gives way to none."""
        if terminal.yields is None:
            masks = self._context.masks
            places = [FREE]
            if terminal.traits.holds & PEEKS:
                places = [self._joint(ALWAYS, before) for before in (*masks.seen_behind, masks.start)]
            placed = filter(None, (self._matches(terminal, place) for place in places))
            joints = {self._joint_of(ending) for matches in placed for ending in matches.endings}
            blocked = terminal.followers if terminal.bit else 0
            if not (self._yields_far and any(self._joints[joint].undecided for joint in joints)):
                for joint in joints:
                    blocked &= self._suspects(joint)
                places = [*dict.fromkeys(place for joint in joints for place in self._gap(joint))] if blocked else []
                for place in reversed(places):
                    blocked &= self._suspects(place) if place != FREE else 0
                for other in self._members(blocked):
                    if any(self._matches(other, place) for place in places):
                        blocked ^= other.bit
            terminal.yields = blocked
        return terminal.yields

    # Gaps

    def _piece(self, terminal: _Terminal) -> Node | None:
        """What a gap needs of an ignored terminal, if nothing but more of itself could continue that."""
        pattern, traits = terminal.pattern, terminal.traits
        if self._peeking or traits.holds & ASSERTS or not traits.is_plain:
            return None
        if not traits.more:
            return terminal.free.whole()
        is_run = isinstance(pattern, Repeat) and pattern.least <= 1 and isinstance(pattern.parts[0], (Chars, Literal))
        if not is_run or self._ignores_once or self._context.patterns.traits(pattern.parts[0]).width != 1:
            return None
        others = (other for other in (*self._named.values(), *self._ignored) if other is not terminal)
        self._context.spend(len(self._named) + len(self._ignored))
        return None if any(other.traits.first & traits.more for other in others) else pattern.parts[0]

    def _gap_before(self, terminal: _Terminal) -> Node | None:
        """The gaps after no joint that it can follow, unless one of them narrows it. Its first characters decide."""
        exits = self._gap(FREE)
        if len(exits) > 1 and (terminal.is_opaque or terminal.traits.holds & PEEKS):
            return None
        first = terminal.traits.first if len(exits) > 1 else 0
        if first not in self._gaps_before:
            self._context.spend(5 * len(exits))
            joints = {number: self._joints[number] for number in exits}
            allowing = [number for number, joint in joints.items() if not first & ~joint.passes]
            touching = [number for number, joint in joints.items() if first & (joint.passes | joint.undecided)]
            self._gaps_before[first] = self._gap_rule(FREE, allowing) if set(touching) <= set(allowing) else None
        return self._gaps_before[first]

    def _gap(self, entry: int) -> dict[int, dict[int, Node]]:
        """The joints that a gap can leave, each with the ignored terminals that lead from it to another."""
        if entry not in self._gaps:
            rows: dict[int, dict[int, Node]] = {}
            found = [entry]
            for joint in found:
                if joint not in rows:
                    rows[joint] = self._ignored_after(joint) if joint == entry or not self._ignores_once else {}
                    found += rows[joint]
            self._gaps[entry] = rows
        return self._gaps[entry]

    def _ignored_after(self, joint: int) -> dict[int, Node]:
        ways = defaultdict(list)
        for terminal, piece in zip(self._ignored, self._pieces, strict=True):
            self._context.spend(TOKEN_STEPS)
            matches = self._matches(terminal, joint)
            if piece is not None and matches is terminal.free:
                ways[FREE].append(piece)
            elif matches is not None:
                for left, text in self._by_joint(terminal, matches).items():
                    ways[left].append(text)
        return {left: either(*texts) for left, texts in ways.items()}

    def _gap_rule(self, entry: int, exits: list[int]) -> Node:
        """The gaps from one joint to any of some others."""
        if not self._ignored:
            return EMPTY
        key = (entry, *exits)
        if key not in self._gap_rules:
            rows = self._gap(entry)
            if self._ignores_once:
                text = either(
                    *(rows[entry].get(joint, NOTHING) for joint in exits), EMPTY if entry in exits else NOTHING
                )
            else:
                equations: dict[int, dict[int | None, Node]] = {joint: dict(row.items()) for joint, row in rows.items()}
                for joint in exits:
                    equations[joint][None] = EMPTY
                text = solve(equations, TAIL, self._context.spend)[entry]
            name = f"%gap{len(self._gap_rules)}"
            self.rules[name] = text
            self._gap_rules[key] = Reference(name)
        return self._gap_rules[key]

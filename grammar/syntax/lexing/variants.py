"""Rules split by the joints at their two ends. A rule that no joint reaches stays as it is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from heapq import heappop, heappush
from typing import Protocol

from ..recursion import HEAD, chain, either, solve
from ..source import TOKEN_STEPS
from ..tree import EMPTY, NOTHING, Alternatives, Concat, Node, Reference, Repeat, alternatives
from .neighbours import NO_TEXT, Neighbours, then
from .traits import repeated

FREE = 0
"""The joint that demands nothing."""

_DEEPEST_DETOUR = 8
_MOST_JOINTS_IN_A_LOOP = 3
"""With more, nested loops grow exponentially, and left-recursive rules take their place."""

_Texts = dict[int, Node]
"""Texts by the joint that they leave."""
_Key = tuple[str, int]
"""A rule or terminal, and the joint before it."""


class Junctions(Protocol):
    """What terminals demand of their successors. Joints are numbered, and FREE demands nothing."""

    start: int

    def firsts(self) -> dict[str, int]:
        """For each terminal the set of itself, and of the empty text if it matches that."""

    def needs_followers(self) -> bool:
        """False if no terminal can leave a joint."""

    def set_followers(self, followers: Mapping[str, int]) -> None: ...

    def relevant(self, joint: int, followers: int) -> int:
        """A joint that means the same to these terminals, and FREE if it means nothing."""

    def texts(self, name: str, joint: int, *, is_split: bool = True) -> dict[int, Node]:
        """A terminal after a joint, by the joint that it leaves. Unless split, all under FREE."""


class Variants:
    """Works out which joints each rule can leave, again whenever a rule that it uses turns out to leave more."""

    def __init__(self, rules: Mapping[str, Node], joints: Junctions, spend: Callable[[int], None], tag: str) -> None:
        """The rules' leaves all refer to each other or to terminals. The tag goes into the names of variants."""
        self._tag = tag
        self._rules = rules
        self._joints = joints
        self._spend = spend
        self._ranks = {name: rank for rank, name in enumerate(rules)}
        self._texts: dict[_Key, _Texts] = {}
        self._readers: dict[_Key, dict[_Key, None]] = defaultdict(dict)
        self._loops: dict[_Key, dict[str, Node]] = {}
        self._reading: list[_Key] = []
        self._splits: list[dict[tuple[int, int, int], _Texts]] = []
        """For each rule being read, what `_split` has found. Variants of a sequence thus share their later parts."""
        self._quiet: dict[str, Node] = {}
        """The terminals that leave no joint when none is before them."""
        self._queue: list[tuple[int, _Key]] = []
        self._queued: set[_Key] = set()

    def rules(self, whole: str) -> tuple[dict[str, Node], str]:
        """The rules, each after those that it refers to as far as the original order allows, and the start."""
        joints = self._joints
        terminals = joints.firsts()
        start = FREE
        if needs_followers := joints.needs_followers():
            self._neighbours = Neighbours(self._rules, terminals, self._spend)
            joints.set_followers(self._neighbours.followers)
            start = joints.relevant(joints.start, self._neighbours.firsts[whole])
            if start != FREE:
                self._enqueue([(whole, start)])
        for name in terminals:
            texts = joints.texts(name, FREE)
            if not needs_followers or (len(texts) == 1 and FREE in texts):
                self._quiet[name] = texts.get(FREE, NOTHING)
            else:
                self._update((name, FREE), texts)
        while self._queue:
            key = heappop(self._queue)[1]
            self._queued.remove(key)
            self._evaluate(key)
        variants = defaultdict(list)
        for name, joint in self._texts:
            variants[name].append(joint)
        rules = self._quiet.copy()
        for name in (*terminals, *self._rules):
            if name in self._rules and (name, FREE) not in self._texts:
                rules[name] = self._rules[name]
            for joint in variants.get(name, ()):
                self._write(rules, name, joint)
        return rules, self.name(whole, start)

    def name(self, name: str, joint: int) -> str:
        return name if joint == FREE else f"{name}%{self._tag}{joint}"

    def _leaving(self, variant: str, joint: int) -> str:
        return f"{variant}%{self._tag}_to{joint}"

    def _write(self, rules: dict[str, Node], name: str, joint: int) -> None:
        texts, variant = self._texts[name, joint], self.name(name, joint)
        rules.update(self._loops.get((name, joint), ()))
        if len(texts) < 2:
            rules[variant] = next(iter(texts.values()), NOTHING)
            return
        rules.update({self._leaving(variant, left): text for left, text in texts.items()})
        if name in self._rules:
            rules[variant] = Alternatives(tuple(Reference(self._leaving(variant, left)) for left in texts))
        else:
            rules[variant] = self._joints.texts(name, joint, is_split=False)[FREE]

    def _enqueue(self, keys: Iterable[_Key]) -> None:
        for key in keys:
            self._spend(5)
            if key not in self._queued:
                self._queued.add(key)
                heappush(self._queue, (self._ranks[key[0]], key))

    def _evaluate(self, key: _Key) -> None:
        name, joint = key
        self._reading.append(key)
        self._splits.append({})
        self._loops.pop(key, None)
        texts = self._split(self._rules[name], joint, self._neighbours.followers[name])
        self._reading.pop()
        self._splits.pop()
        self._update(key, texts)

    def _update(self, key: _Key, texts: _Texts) -> None:
        known = self._texts.get(key)
        # No joint is ever taken back, so the work comes to an end.
        self._texts[key] = texts = {**dict.fromkeys(known, NOTHING), **texts} if known else texts
        if texts.keys() != ({FREE} if known is None else known.keys()):
            self._enqueue(self._readers[key])
            if key[1] == FREE:
                self._enqueue((user, FREE) for user in self._neighbours.users[key[0]])

    def _entry(self, joint: int, first: int, after: int) -> int:
        return self._joints.relevant(joint, then(first, after))

    def _split(self, node: Node, joint: int, after: int) -> _Texts:
        """The node after a joint. Only the joints that matter to a terminal of `after` are told apart."""
        self._spend(TOKEN_STEPS // 2)
        if isinstance(node, Reference) and joint == FREE and node.name in self._quiet:
            return {FREE: node}
        key, known = (id(node), joint, after), self._splits[-1]
        if key not in known:
            if isinstance(node, Reference):
                known[key] = self._reference(node, joint, after)
            elif isinstance(node, Concat):
                known[key] = self._sequence(node.parts, joint, after)
            elif isinstance(node, Repeat):
                known[key] = self._repeat(node, joint, after)
            else:
                known[key] = self._choice(node, joint, after)
        return known[key]

    def _choice(self, node: Node, joint: int, after: int) -> _Texts:
        if not node.parts:
            return {} if node is NOTHING else {self._joints.relevant(joint, after): EMPTY}
        ways: list[tuple[int, Node]] = []
        for part in node.parts:
            ways += self._split(part, joint, after).items()
        return _gathered(ways)

    def _reference(self, node: Reference, joint: int, after: int) -> _Texts:
        name, relevant = node.name, self._joints.relevant
        if joint != FREE:
            joint = relevant(joint, then(self._neighbours.firsts[name], after))
        key = (name, joint)
        if joint != FREE and key not in self._texts:
            self._texts[key] = {} if name in self._rules else self._joints.texts(name, joint)
            if name in self._rules and len(self._reading) < _DEEPEST_DETOUR:
                self._evaluate(key)
            elif name in self._rules:
                self._enqueue([key])
        if joint != FREE or self._reading[-1][1] != FREE:
            self._readers[key][self._reading[-1]] = None
        texts = self._texts.get(key)
        if texts is None or (joint == FREE and len(texts) == 1 and FREE in texts):
            return {FREE: node}
        variant = self.name(name, joint)
        groups: dict[int, list[int]] = {}
        for left in texts:
            groups.setdefault(left and relevant(left, after), []).append(left)
        if len(groups) < 2:
            return dict.fromkeys(groups, Reference(variant) if joint else node)
        return {
            left: alternatives([Reference(self._leaving(variant, one)) for one in group])
            for left, group in groups.items()
        }

    def _sequence(self, parts: Sequence[Node], joint: int, after: int) -> _Texts:
        first = self._neighbours.first
        afters = [after]
        for part in parts[:0:-1]:
            afters.append(then(first(part), afters[-1]))
        settled: list[Node] = []
        steps: list[dict[int, _Texts]] = []
        joints = [joint]
        for part in parts:
            after = afters.pop()
            if steps:
                step = {entry: self._split(part, entry, after) for entry in joints}
            elif len(texts := self._split(part, joint, after)) == 1:
                ((joint, text),) = texts.items()
                settled.append(text)
                continue
            else:
                step = {joint: texts}
            joints = [*{left: None for texts in step.values() for left in texts}]
            if not joints:
                return {}
            steps.append(step)
            if len(joints) == 1:
                settled.append(self._through(steps)[joint][joints[0]])
                steps, joint = [], joints[0]
        if not steps:
            return {joint: chain(*settled)}
        return {left: chain(*settled, text) for left, text in self._through(steps)[joint].items()}

    def _through(self, steps: list[dict[int, _Texts]]) -> dict[int, _Texts]:
        """Steps one after another. Joining them by halves keeps the result small even when it is written out."""
        if len(steps) == 1:
            return steps[0]
        middle = len(steps) // 2
        tails = self._through(steps[middle:]).__getitem__
        return {entry: self._then(heads, tails) for entry, heads in self._through(steps[:middle]).items()}

    def _then(self, heads: _Texts, tails: Callable[[int], _Texts]) -> _Texts:
        ways = [(left, chain(head, tail)) for joint, head in heads.items() for left, tail in tails(joint).items()]
        self._spend(TOKEN_STEPS * len(ways))
        return _gathered(ways)

    def _repeat(self, node: Repeat, joint: int, after: int) -> _Texts:
        relevant = self._joints.relevant
        ways: list[tuple[int, Node]] = [] if node.least else [(relevant(joint, after), EMPTY)]
        if node.most == 1:
            ways += self._split(node.part, joint, after).items()
        elif node.most != 0:
            first = self._neighbours.first(node.part)
            # For each joint that a round can begin after: the rounds that another follows, and the last ones.
            inner: dict[int, _Texts] = {}
            last: dict[int, _Texts] = {}
            entries = [self._entry(joint, first, after)]
            for entry in entries:
                if entry not in inner:
                    texts = self._split(node.part, entry, first & ~NO_TEXT | after)
                    inner[entry] = _gathered((self._entry(left, first, after), text) for left, text in texts.items())
                    last[entry] = _gathered((relevant(left, after), text) for left, text in texts.items())
                    entries += inner[entry]
                    if len(entries) == 2 and entries[1] == entry and len(last[entry]) == 1:
                        (left,), (text,) = last[entry], inner[entry].values()
                        if ways and ways[0][0] == left:
                            return {left: repeated(text, 0, node.most)}
                        return _gathered([*ways, (left, repeated(text, max(node.least, 1), node.most))])
            rounds = self._rounds(inner)(entries[0], max(node.least - 1, 0), node.most and node.most - 1)
            ways += self._then(rounds, last.__getitem__).items()
        return _gathered(ways)

    def _rounds(self, rows: dict[int, _Texts]) -> Callable[[int, int, int | None], _Texts]:
        @cache
        def rounds(joint: int, least: int, most: int | None) -> _Texts:
            row = rows[joint]
            none = [] if least else [(joint, EMPTY)]
            if most == 0 or not row:
                return dict(none)
            if row.keys() == {joint}:
                return {joint: repeated(row[joint], least, most)}
            if most == 1 or all(rows[left].keys() <= {left} for left in row):
                later = self._then(row, lambda left: rounds(left, max(least - 1, 0), most and most - 1))
                return _gathered([*none, *later.items()])
            if most is None and not least:
                return self._paths(rows, joint)
            # Counts are halved, so that they cost their logarithm.
            head = least if least and least != most else ((most or 0) + 1) // 2
            tail = (max(least - head, 0), most and most - head)
            many = self._then(rounds(joint, head, head), lambda left: rounds(left, *tail))
            return many if least else _gathered([*rounds(joint, 0, head - 1).items(), *many.items()])

        return rounds

    def _paths(self, rows: dict[int, _Texts], entry: int) -> _Texts:
        """Any number of rounds from one joint to each that it leads to."""
        arrivals: dict[int, dict[int | None, Node]] = {entry: {None: EMPTY}}
        found = [entry]
        for source in found:
            self._spend(TOKEN_STEPS * len(rows[source]))
            for target, text in rows[source].items():
                if target not in arrivals:
                    found.append(target)
                arrivals.setdefault(target, {})[source] = text
        if len(found) <= _MOST_JOINTS_IN_A_LOOP:
            return solve(arrivals, HEAD, self._spend)
        key = self._reading[-1]
        loops = self._loops.setdefault(key, {})
        names = {joint: f"{self.name(*key)}%{self._tag}_loop{len(loops) + index}" for index, joint in enumerate(found)}
        texts: _Texts = {joint: Reference(name) for joint, name in names.items()}
        for joint, ways in arrivals.items():
            rounds = (text if source is None else chain(texts[source], text) for source, text in ways.items())
            loops[names[joint]] = either(*rounds)
        return texts


def _gathered(ways: Iterable[tuple[int, Node]]) -> _Texts:
    groups: dict[int, list[Node]] = {}
    for joint, text in ways:
        groups.setdefault(joint, []).append(text)
    return {joint: texts[0] if len(texts) == 1 else either(*texts) for joint, texts in groups.items()}

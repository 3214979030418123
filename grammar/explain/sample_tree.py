"""Short, readable proposals out of a syntax tree. Lookaround is ignored, so a matcher has the last word."""

from __future__ import annotations

import heapq
import math
import string
from collections import Counter, defaultdict
from collections.abc import Callable
from random import Random

from ..errors import LimitExceeded
from ..syntax import charsets, tree
from .written import Written

WORDS = (
    *("oak", "fig", "sun", "sky", "tea", "owl", "red", "map", "lamp", "rain", "blue", "pear", "moss", "kite", "fern"),
    *("wave", "apple", "river", "stone", "cloud", "maple", "lemon", "amber", "otter", "garden", "copper", "willow"),
)
LONGEST_SAMPLE = 100_000

# What a class is drawn from: the first of these that it shares a character with.
_PLAIN = (
    string.ascii_lowercase + string.digits * 2 + string.ascii_uppercase,
    " +-*/=<>.,:;!?_@#$%&()[]{}|^~'`\"",
    "\n",
)
_SLACKS = (4, 12, 25, 40)
_MOST_STEPS = 300


class TreeSampler:
    def __init__(self, written: Written, random: Random, embedded: Callable[[tree.Node], str] = lambda _: "") -> None:
        """`embedded` gives the text for a %json or a token."""
        self._written = written
        self._random = random
        self._embedded = embedded
        self._costs = _shortest_lengths(written)
        self._taken: Counter[tuple[int, int]] = Counter()
        self._pools: dict[tree.Ranges, str] = {}
        self._slack = 0.0
        self._stretch = 0

    def text(self, stretch: int = 0) -> str:
        """Repeats go on until the text is about `stretch` characters longer than it need be."""
        written, random = self._written, self._random
        pending = [written.rules[written.start]]
        if self._cost(pending[0]) > LONGEST_SAMPLE:
            raise LimitExceeded(f"the shortest text has more than {LONGEST_SAMPLE:,} characters")
        self._slack, self._stretch = random.choice(_SLACKS) + stretch, stretch
        pieces: list[str] = []
        steps = 0
        while pending:
            node = pending.pop()
            if (steps := steps + 1) > _MOST_STEPS + stretch:
                self._slack = -1
            if isinstance(node, tree.Reference):
                if node.name in written.terminals and written.ignored and pieces:
                    pieces.append(self._gap())
                pending.append(written.rules[node.name])
            elif isinstance(node, tree.Alternatives):
                pending += self._alternative(node)
            elif isinstance(node, tree.Repeat):
                pending += self._rounds(node)
            elif isinstance(node, tree.Literal):
                pieces.append(node.text)
            elif isinstance(node, tree.Chars):
                pieces.append(random.choice(self._pool(node.ranges)))
            elif isinstance(node, tree.Schema | tree.Token):
                pieces.append(self._embedded(node))
            elif isinstance(node, tree.Complement):
                pieces.append(random.choice(WORDS))
            elif isinstance(node, tree.Concat):
                pending += reversed(self._with_words(node.parts))
            else:
                pending += reversed(_needed(node, written))
        return "".join(pieces)

    def _with_words(self, parts: tuple[tree.Node, ...]) -> list[tree.Node]:
        """A name, such as `[a-z] [a-z0-9]*`, becomes one word."""
        nodes: list[tree.Node] = []
        for part in parts:
            if nodes and isinstance(part, tree.Repeat) and (part.most is None or part.most > 1):
                first, rest = self._as_class(nodes[-1]), self._as_class(part.part)
                is_name = first and rest and charsets.contains(first, "z") | charsets.contains(first, "Z")
                word = self._run(rest, part.least + 1, (part.most or math.inf) + 1) if rest and is_name else ""
                for head in (word[:1], word[:1].upper()):
                    if first and head and charsets.contains(first, head):
                        nodes.pop()
                        part = tree.Literal(head + word[1:])
                        break
            nodes.append(part)
        return nodes

    def _cost(self, node: tree.Node) -> float:
        return self._costs.get(id(node), (math.inf, 0))[0]

    def _gap(self) -> str:
        leaves = [node for pattern in self._written.ignored for node in tree.walk(pattern) if not node.parts]
        is_blank = (node == tree.Literal(" ") or charsets.contains(getattr(node, "ranges", ()), " ") for node in leaves)
        return " " if any(is_blank) else ""

    def _alternative(self, node: tree.Alternatives) -> list[tree.Node]:
        """One that has been taken least, out of those that fit. That way a few samples show them all."""
        parts, least = node.parts, self._cost(node)
        if self._slack < 0 or self._random.random() < 0.1 * (self._slack < 4):
            return [min(parts, key=lambda part: self._costs.get(id(part), (math.inf, 0)))] if parts else []
        # A word is worth showing, however long it is.
        reach = max(self._slack, 20)
        fitting = [i for i, part in enumerate(parts) if self._cost(part) - least <= reach or type(part) is tree.Literal]
        if self._random.random() < 0.15:
            fitting = [i for i, part in enumerate(parts) if self._cost(part) - least <= 300]
        if not fitting:
            return []
        fewest = min(self._taken[id(node), i] for i in fitting)
        weights = [_appeal(parts[i]) / (1 + self._taken[id(node), i] - fewest) ** 2 for i in fitting]
        [index] = self._random.choices(fitting, weights)
        self._taken[id(node), index] += 1
        self._slack = max(self._slack - (self._cost(parts[index]) - least), 0) - 0.2
        return [parts[index]]

    def _rounds(self, node: tree.Repeat) -> list[tree.Node]:
        random, part, cost = self._random, node.part, self._cost(node.part)
        most = math.inf if node.most is None else node.most
        if cost == math.inf or (node is tree.ANY_TEXT and not self._stretch):  # what surrounds an unanchored pattern
            return []
        least = node.least if cost else min(node.least, 3)
        if (chars := self._as_class(part)) is not None and most > 1 and (run := self._run(chars, least, most)):
            return [tree.Literal(run)]
        if _is_blank(chars) or (isinstance(part, tree.Literal) and part.text.isspace()):
            return [part] * (least or (most > 0 and self._written.start != "" and random.random() < 0.5))
        more = min(
            random.choice((0, 0, 1, 1, 2) if most > 1 else (0, 1)) + int(self._stretch // max(cost, 1)), most - least
        )
        if self._slack < 0 or cost > max(self._slack, 30):
            more = min(more, self._slack >= 0 and random.random() < 0.3)
        self._slack -= min(more * max(cost, 0.5), max(self._slack, 0)) + 0.1 * more
        self._stretch = max(self._stretch - int(more * cost), 0)
        return [part] * int(least + more)

    def _as_class(self, node: tree.Node) -> tree.Ranges | None:
        """The single characters that a node offers, as in the body of a string: `[^"] | escape`."""
        ranges: list[tuple[int, int]] = []
        nodes = [node]
        for node in nodes:
            if isinstance(node, tree.Chars):
                ranges += node.ranges
            elif len(nodes) < 50 and isinstance(node, tree.Alternatives | tree.Reference):
                is_token = isinstance(node, tree.Reference) and node.name in self._written.terminals
                nodes += () if is_token and self._written.ignored else _needed(node, self._written)
        return charsets.merged(ranges) if ranges else None

    def _run(self, ranges: tree.Ranges, least: int, most: float) -> str:
        """Words, if the class can spell them."""
        random = self._random
        case = next(
            (case for case in (str.lower, str.upper) if all(charsets.contains(ranges, c) for c in case("aomz"))), None
        )
        if case is None:
            return ""
        least = int(min(least + self._stretch, most))
        self._stretch = 0
        space = " " if charsets.contains(ranges, " ") else ""
        words = [word for word in WORDS if len(word) <= most and (space or len(word) >= min(least, 6))] or list(WORDS)
        text = random.choice(words)
        while len(text) < least or (space and len(text) < min(8, most - 7) and random.random() < 0.3):
            text += space + random.choice(WORDS)
        text = case(text[: int(min(most, len(text)))])
        self._slack -= 2
        text = text[:-1] + text[0] if text.endswith(" ") else text
        return text if all(charsets.contains(ranges, char) for char in text) else ""

    def _pool(self, ranges: tree.Ranges) -> str:
        if ranges not in self._pools:
            pools = ["".join(char for char in plain if charsets.contains(ranges, char)) for plain in _PLAIN]
            pools[0] = "".join(char for char in pools[0] if not (char.isupper() and char.lower() in pools[0]))
            if charsets.contains(ranges, "z"):
                pools[0] = "".join(filter(str.islower, pools[0]))
            elif _is_blank(ranges) and pools[1]:
                pools[1] = " "
            others = "".join(chr(code) for low, high in ranges[:20] for code in range(low, min(high, low + 80) + 1))
            pools += ["".join(filter(str.isalnum, others)), "".join(filter(str.isprintable, others)), others, "?"]
            self._pools[ranges] = next(filter(None, pools))
        return self._pools[ranges]


def _is_blank(ranges: tree.Ranges | None) -> bool:
    return ranges is not None and all(high - low < 16 and chr(high).isspace() for low, high in ranges)


def _appeal(node: tree.Node) -> float:
    """Escapes and runs of whitespace are allowed, but make a sample hard to read."""
    while isinstance(node, tree.Concat) and node.parts:
        node = node.parts[0]
    is_escape = node == tree.Chars(((92, 92),)) or (
        isinstance(node, tree.Literal) and node.text[:1] in ("\\", "\n", "\r", "\t")
    )
    return 0.02 if is_escape else 1


def _needed(node: tree.Node, written: Written) -> tuple[tree.Node, ...]:
    """The parts out of which a node's text is made."""
    if isinstance(node, tree.Reference):
        return (written.rules[node.name],)
    if isinstance(node, tree.Ahead | tree.Complement):
        return ()
    return node.parts[:1] if isinstance(node, tree.Intersection) else node.parts


def _shortest_lengths(written: Written) -> dict[int, tuple[float, int]]:
    """By id, each node's least length and the turn in which that was found (Knuth's generalisation of Dijkstra).

    The alternative with the least pair was found before its parent, so taking it always comes to an end.
    """
    nodes = {id(node): node for node in tree.walk(written.rules[written.start], lambda node: _needed(node, written))}
    users: dict[int, list[tree.Node]] = defaultdict(list)
    waiting: dict[int, int] = {}
    ready: list[tuple[float, int, int]] = []
    order = {key: index for index, key in enumerate(nodes)}
    for key, node in nodes.items():
        parts = () if isinstance(node, tree.Repeat) and not node.least else _needed(node, written)
        waiting[key] = 1 if isinstance(node, tree.Alternatives) else len(parts)
        for part in parts:
            users[id(part)].append(node)
        if not waiting[key] and node != tree.NOTHING:
            length = (
                len(node.text)
                if isinstance(node, tree.Literal)
                else isinstance(node, tree.Chars | tree.Schema | tree.Token)
            )
            heapq.heappush(ready, (length, order[key], key))
    found: dict[int, tuple[float, int]] = {}
    while ready:
        least, _, key = heapq.heappop(ready)
        found[key] = least, len(found)
        for user in users[key]:
            waiting[id(user)] -= 1
            if waiting[id(user)] == 0:
                total = (
                    least
                    if isinstance(user, tree.Alternatives)
                    else sum(found[id(p)][0] for p in _needed(user, written))
                )
                heapq.heappush(ready, (total * getattr(user, "least", 1), order[id(user)], id(user)))
    return found

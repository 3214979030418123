"""What a grammar, pattern or choice expects where a text stops, in the names and spellings of its author."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ..errors import GrammarError
from ..limits import Work
from ..syntax import charsets, print_regex, tree
from ..syntax.source import brief
from .bytewise import Cursor
from .chart import IGNORED, Attempt, Chart, spelling
from .wording import listed, quoted, visible
from .written import Written, is_anonymous, written_name

_MOST_WORDS = 200
_LONGEST_PATTERN = 40
_FOUND = re.compile(r"\w+|.", re.DOTALL)
_ESCAPE = re.compile(r"\\u(?!00[01]|002d|005[b-e])([0-9a-fA-F]{4})|\\.")
_CLASSES = {
    charsets.spans("09"): "a digit",
    tree.ANY_CHAR.ranges: "any character",
    charsets.inverted(charsets.NEWLINE): "any character but a line break",
}


class Expectation(NamedTuple):
    offset: int
    """Where the word begins in which the text stops."""
    cause: str
    schema: tree.Schema | None = None
    """Set when the text stops inside a %json, which begins at `offset`."""


class _Option(NamedTuple):
    name: str
    text: str
    start: int
    is_more: bool = False
    word: str = ""
    """The literal text that it stands for, if any."""


def expectation(written: Written, text: str, stop: int, cursor: Cursor, work: Work) -> Expectation | None:
    """`cursor` has read the text up to `stop`."""
    chart = Chart(written, text, work)
    while chart.position < stop:
        chart.advance()
    for leaf in chart.waiting:
        if isinstance(leaf.node, tree.Schema) and (leaf.start < stop or len(chart.waiting) == 1):
            return Expectation(leaf.start, "", leaf.node)
    leaves = [leaf for leaf in chart.waiting if _is_allowed(leaf, stop, cursor)]
    visible_leaves = [leaf for leaf in leaves if next(leaf.rules())[0] != IGNORED]
    options = [option for leaf in visible_leaves for option in _options(written, leaf, stop, cursor)]
    if len(visible_leaves) < len(leaves) and all(option.is_more for option in options):
        # Only ignored text may come, so what matters is what it leads to.
        later = [leaf for leaf in chart.waiting if next(leaf.rules())[0] != IGNORED and leaf.start == stop]
        options += (one for leaf in later for one in _options(written, leaf, stop, cursor) if not one.is_more)
    starts = {option.start for option in options}
    is_in_word = len(starts) == 1 and stop < len(text) and not cursor.can_end()
    start = min(starts) if is_in_word else stop
    if not is_in_word:
        options = list(_still_open(options, text[:stop]))
    groups: dict[str, list[str]] = {}
    for option in sorted(options, key=lambda option: option.is_more):
        groups.setdefault(option.name, []).append(option.text)
    plain = groups.pop("", [])
    named = [f"{name}: {listed(texts)}" if any(texts) else name for name, texts in groups.items()]
    plain += ["the end of the text"] if cursor.can_end() else []
    if not plain and not named:
        return None
    phrases = [*named[:6], *([listed(plain)] if plain else []), *(["the beginning of another rule"] * (len(named) > 6))]
    cause = "expected " + ", or ".join(phrases)
    if stop == len(text):
        return Expectation(stop, cause)
    found = _FOUND.match(text, stop)
    assert found is not None
    cause += f", but found {quoted(text[start : found.end()])}"
    full = list(chart.full)
    if takers := chart.advance():
        cause += _beyond_the_rules(written, takers)
    elif repeat := next((one.node for one in full if _would_repeat(one.node, text[stop])), None):
        assert isinstance(repeat, tree.Repeat)
        cause += f"; {_pattern(repeat) or 'the repeat'} allows no more than {repeat.most}"
    return Expectation(start, cause)


def _beyond_the_rules(written: Written, takers: list[Attempt]) -> str:
    """Why the matcher refuses a character that the chart takes, where that is certain."""
    if all(next(leaf.rules())[0] == IGNORED for leaf in takers):
        return "; %ignore allows no more here"
    if not written.start:
        return "; a lookaround or an anchor rules that out"
    special = tree.Complement | tree.Intersection | tree.Ahead | tree.Behind | tree.Token | tree.Schema
    if any(isinstance(node, special) for body in written.rules.values() for node in tree.walk(body)):
        return ""
    return "; a Lark terminal takes all that it can, which rules that out" if written.terminals else ""


def _still_open(options: list[_Option], text: str) -> Iterator[_Option]:
    """The options as seen from the end of a text, in which some of the words have begun."""
    for option in options:
        begun = text[option.start :]
        if not begun or not option.word:
            yield option
        elif option.word.startswith(begun) and option.word != begun:
            yield option._replace(text=f"the rest of {option.text}")


def _would_repeat(repeat: tree.Node, char: str) -> bool:
    part = repeat.parts[0]
    return charsets.contains(part.ranges, char) if isinstance(part, tree.Chars) else spelling(part) == char


def _is_allowed(leaf: Attempt, stop: int, cursor: Cursor) -> bool:
    if isinstance(leaf.node, tree.Chars):
        ends = [chr(end) for span in leaf.node.ranges[:40] for end in span]
        others = (char for char in "a0A _" if charsets.contains(leaf.node.ranges, char))
        return any(cursor.allows(char.encode(errors="replace")) for char in (*ends, *others))
    rest = spelling(leaf.node)[stop - leaf.start :]
    return cursor.allows((rest if isinstance(leaf.node, tree.Token) else rest[:1]).encode())


def _options(written: Written, leaf: Attempt, stop: int, cursor: Cursor) -> list[_Option]:
    name, rule = next(leaf.rules())
    body = rule.node.parts[0]
    is_named = name != written.start and not is_anonymous(name)
    label = brief(written_name(name)) if is_named else ""
    if is_anonymous(name):
        # A rule that only lists strings is named as a terminal would be.
        outer, around = next((pair for pair in leaf.rules() if not is_anonymous(pair[0])), (name, rule))
        if outer != written.start and len(_words(written, around.node.parts[0])) > 1:
            label, body = brief(written_name(outer)), around.node.parts[0]
    if words := _words(written, body):
        words = sorted(words) if name in written.terminals else words  # The reader has put the longest first.
        return [_Option(label, quoted(word), rule.start, word=word) for word in words]
    if name in written.terminals and not isinstance(body, tree.Schema | tree.Token):
        pattern = visible(brief(name)) if is_anonymous(name) else _pattern(body)
        if rule.start == stop:
            return [_Option(label, pattern, stop)]
        if not isinstance(leaf.node, tree.Literal):
            return [_Option(f"more of {label or pattern}", pattern if label else "", stop, True)]
    if isinstance(leaf.node, tree.Chars):
        return [_Option(label, text, stop, rule.start < stop) for text in _class(leaf.node, cursor)]
    if isinstance(leaf.node, tree.Schema):
        return [_Option(label, "JSON", stop)]
    text = spelling(leaf.node)
    return [_Option(label, text if isinstance(leaf.node, tree.Token) else quoted(text), leaf.start, word=text)]


def _words(written: Written, body: tree.Node) -> list[str]:
    """The texts of a body that only lists them."""
    words, pending = [], [body]
    for node in pending:
        if isinstance(node, tree.Reference) and is_anonymous(node.name):
            node = written.rules[node.name]
        if isinstance(node, tree.Alternatives) and len(pending) < _MOST_WORDS:
            pending += node.parts
        elif isinstance(node, tree.Literal):
            words.append(node.text)
        else:
            return []
    return words


def _class(chars: tree.Chars, cursor: Cursor) -> list[str]:
    ranges = chars.ranges
    if ranges in _CLASSES:
        return [_CLASSES[ranges]]
    if sum(high - low + 1 for low, high in ranges) <= 4:
        few = [chr(code) for low, high in ranges for code in range(low, high + 1)]
        return [quoted(char) for char in [char for char in few if cursor.allows(char.encode(errors="replace"))] or few]
    for letter, name in (("w", "a word character"), ("s", "whitespace"), ("d", "a digit")):
        if len(ranges) > 5 and ranges == charsets.unicode_shorthand(letter):
            return [name]
    return [_pattern(chars).strip("/") or f"a character such as {quoted(chr(max(ranges[0][0], 33)))}"]


def _pattern(node: tree.Node) -> str:
    """A short tree as a regex, and any other as nothing."""
    with suppress(GrammarError):
        if not any(isinstance(part, tree.Reference) for part in tree.walk(node)):
            pattern = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else found[0], print_regex(node))
            return f"/{visible(pattern)}/" if len(pattern) <= _LONGEST_PATTERN else ""
    return ""

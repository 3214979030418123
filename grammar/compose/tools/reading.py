"""Reading a turn as it streams, by following its layout.

Each rule of the reader is a generator that yields when it needs more text.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

import regex

from ...constraints import JsonSchema
from ..parsing import parse
from ..plan import MAX_GAP, WHITESPACE
from ..results import ToolCall
from .argument_reader import ArgumentReader
from .arguments import Arguments
from .calls import Tool
from .formats import ARGUMENTS, CALL_ID, GAP, INDEX, INDEX_PATTERN, NAME, Pieces, template_pieces
from .turns import Answer, Exit, Junction, Prose, Section, Stage, Turn

_T = TypeVar("_T")
_Rule = Generator[None, None, _T]
_Slots = Mapping[str, str]

_SPACE = re.compile(f"[{WHITESPACE}]*")
_LIKE_JSON = re.compile(r'[{"]|\[(?![A-Z])|$')
_ANY_ARGUMENTS = Arguments(JsonSchema(True))
# What a token limit leaves of a character that it splits.
_SPLIT_CHARACTER = "\N{REPLACEMENT CHARACTER}"
# No marker holds a lone surrogate, so one can mark a piece as plain text even where it reads like a placeholder.
_PLAIN = "\ud800"


@dataclass(frozen=True)
class Words:
    kind: Literal["reasoning", "content", "answer"]
    """An answer is constrained content that still has the whitespace between it and the thinking."""
    text: str


@dataclass(frozen=True)
class CallBegun:
    tool: Tool
    id: str | None
    """The id, if the model writes it before the arguments."""


@dataclass(frozen=True)
class ArgumentText:
    json: str


@dataclass(frozen=True)
class CallEnded:
    call: ToolCall


Event = Words | CallBegun | ArgumentText | CallEnded


class _Match(NamedTuple):
    way: int
    end: int
    slots: _Slots


class TurnReader:
    """Reads text in which special tokens are spelled out. With `hold_calls`, finished calls come last, and no others.

    It trusts the grammar with the schemas, and takes text that is not in the format for content.
    """

    def __init__(self, turn: Turn, *, hold_calls: bool = False) -> None:
        self._form = turn.format
        self._tools = {tool.name: tool for tool in turn.calls.tools} if turn.calls else {}
        self._patterns = {CALL_ID: turn.format.id_pattern, INDEX: INDEX_PATTERN}
        self._hold_calls = hold_calls
        self._text = ""
        self._is_whole = self._is_starved = False
        self._events: list[Event] = []
        self._blank: str | None = ""  # The content so far, while it is only whitespace.
        self._taken: list[str] = []  # What was read since the calls began, in case they are none.
        self.in_doubt = False
        """Whether calls are under way that may yet be the answer. `finish` then compiles, to tell."""
        self._steps = self._read(turn.layout)

    def feed(self, text: str) -> list[Event]:
        """What the text makes certain."""
        self._text += text
        next(self._steps, None)
        events, self._events = self._events, []
        return events

    def finish(self, text: str = "") -> list[Event]:
        self._is_whole = True
        return self.feed(text)

    def _read(self, stage: Stage | None) -> _Rule[None]:
        marker = ""
        while stage is not None:
            match stage:
                case Junction():
                    marker, stage = yield from self._junction(stage)
                case Prose():
                    marker, stage = yield from self._prose(stage)
                case Answer():
                    yield from self._answer(stage)
                    stage = None
                case Section():
                    stage = yield from self._calls(stage, marker, None)
        yield from self._prose(Prose(()))
        if self._blank:
            self._events.append(Words("content", self._blank))

    def _junction(self, junction: Junction) -> _Rule[tuple[str, Stage | None]]:
        gap = (GAP,) if junction.gap else ()
        found = yield from self._longest([((*gap, *_plain(marker)), {}) for marker, _ in junction.exits])
        if found is None:
            if junction.otherwise is None and self._is_starved:
                self._text = ""  # Half a header.
            return "", junction.otherwise
        marker, stage = junction.exits[found.way]
        written = self._take(found.end)
        if isinstance(stage, Section) and isinstance(answer := junction.otherwise, Answer):
            self.in_doubt = not isinstance(answer.constraint, JsonSchema) or bool(_LIKE_JSON.match(marker))
            return "", (yield from self._calls(stage, written, answer))
        return written, stage

    def _prose(self, prose: Prose) -> _Rule[tuple[str, Stage | None]]:
        markers, trimming = [marker for marker, _ in prose.exits], prose.trimmed
        while True:
            place, taken = _first_exit(self._text, prose.exits)
            if taken is None and not self._is_whole:
                place -= _longest_tail(self._text, markers)
            text = self._take(place)
            if trimming:
                text = text.lstrip(WHITESPACE)
                trimming = not text
            self._say("reasoning" if prose.is_reasoning else "content", text)
            if taken is not None:
                return self._take(len(taken[0])), taken[1]
            if self._is_whole:
                return "", None
            yield

    def _answer(self, answer: Answer) -> _Rule[None]:
        """A closer counts only at the very end, since the answer may hold it."""
        kind: Literal["answer", "content"] = "answer" if answer.gap else "content"
        while not self._is_whole:
            self._say(kind, self._take(len(self._text) - _longest_tail(self._text, answer.closers)))
            yield
        closers = [closer for closer in answer.closers if self._text.endswith(closer)]
        self._say(kind, self._take(len(self._text)).removesuffix(max(closers, key=len, default="")))

    def _calls(self, section: Section, marker: str, answer: Answer | None) -> _Rule[Stage | None]:
        """Read the calls, or put their text back for `answer` or as content."""
        self._taken = [marker]
        held: list[Event] = []
        wires: list[tuple[Arguments, str]] = []
        is_holding = self._hold_calls or self.in_doubt
        has_spoken = False

        def report(event: Event) -> None:
            nonlocal has_spoken
            has_spoken = has_spoken or not is_holding
            (held if is_holding else self._events).append(event)

        lead, spellings = section.lead, section.first
        while wire := (yield from self._call([(*lead, *spelling) for spelling in spellings], report)):
            wires.append(wire)
            lead, spellings = template_pieces(self._form.separator), self._form.spellings
        was_cut_off = self._is_starved

        endings = [(*section.closing, *_plain(token), GAP) for token in ("", *self._form.end_tokens)]
        if ending := (yield from self._longest([(pieces, {}) for pieces in (*endings, (GAP,))])):
            self._take(ending.end)
        was_cut_off = was_cut_off or self._is_starved
        if self.in_doubt:
            is_calls = bool(wires) and (was_cut_off or not self._text) and all(map(_fits, wires))
        else:
            is_calls = bool(wires) or has_spoken
        self.in_doubt = False
        if not is_calls:
            self._text = "".join(self._taken) + self._text
            return answer
        while held and not isinstance(held[-1], CallEnded):
            held.pop()
        self._events += held
        self._blank = None
        if was_cut_off:
            self._text = ""
        return None

    def _call(self, spellings: list[Pieces], report: Callable[[Event], None]) -> _Rule[tuple[Arguments, str] | None]:
        """One call. Returns its arguments as they were written, or None where no whole call comes."""
        cuts = [spelling.index(ARGUMENTS) for spelling in spellings]
        heads = [spelling[:cut] for spelling, cut in zip(spellings, cuts, strict=True)]
        head = yield from self._longest([(pieces, {}) for pieces in heads])
        if head is None or self._is_starved:  # What is left of a name may be a shorter name.
            return None
        self._take(head.end)
        tool = self._tools.get(head.slots.get(NAME, ""))
        if tool is not None:
            report(CallBegun(tool, self._form.id_of(head.slots)))

        arguments = tool.written_in(self._form.arguments) if tool else _ANY_ARGUMENTS
        read = yield from self._arguments(arguments, report if tool else lambda _: None)
        if read is None:
            return None
        wire, json = read
        tails = [way[cut + 1 :] for way, cut in zip(spellings, cuts, strict=True) if way[:cut] == heads[head.way]]
        tail = yield from self._longest([(pieces, head.slots) for pieces in tails])
        if tail is None:
            return None
        self._take(tail.end)
        call_id = self._form.id_of(tail.slots)
        if tool is None:
            tool = self._tools[tail.slots[NAME]]
            report(CallBegun(tool, call_id))
            report(ArgumentText(json))
        report(CallEnded(tool.call(json, call_id)))
        return tool.written_in(self._form.arguments), wire

    def _arguments(self, arguments: Arguments, report: Callable[[Event], None]) -> _Rule[tuple[str, str] | None]:
        """The arguments as they were written and as JSON."""
        reader, fed, json = ArgumentReader(arguments), [], []
        while True:
            text, self._text = self._text, ""
            fed.append(text)
            is_cut_off = False
            try:
                delta = reader.feed(text.rstrip(_SPLIT_CHARACTER) if self._is_whole else text)
                if self._is_whole and reader.end is None:
                    is_cut_off = True
                    delta += reader.finish()
            except ValueError:
                self._text, self._is_starved = "".join(fed), is_cut_off
                return None
            if delta:
                json.append(delta)
                report(ArgumentText(delta))
            if reader.end is not None:
                self._text = "".join(fed)
                return self._take(reader.end), "".join(json)
            yield

    def _longest(self, ways: list[tuple[Pieces, _Slots]]) -> _Rule[_Match | None]:
        """The way that matches the most of the text, once no more text could change that."""
        while True:
            self._is_starved = False
            text = self._text.rstrip(_SPLIT_CHARACTER)
            matches = [
                _Match(way, end, slots)
                for way, (pieces, known) in enumerate(ways)
                for end, slots in self._matches(pieces, text, 0, known)
            ]
            if self._is_whole or not self._is_starved:
                return max(matches, key=lambda match: match.end, default=None)
            yield

    def _matches(self, pieces: Pieces, text: str, at: int, slots: _Slots) -> Iterator[tuple[int, _Slots]]:
        if not pieces:
            yield at, slots
            return
        piece = pieces[0]
        for end in self._ends(piece, text, at, slots):
            is_slot = piece == NAME or piece in self._patterns
            yield from self._matches(pieces[1:], text, end, {**slots, piece: text[at:end]} if is_slot else slots)

    def _ends(self, piece: str, text: str, at: int, slots: _Slots) -> Iterable[int]:
        """Where a piece may end. Notes it if the text runs out inside the piece."""
        if piece == GAP:
            spaces = _SPACE.match(text, at)
            assert spaces is not None
            self._is_starved |= spaces.end() == len(text)
            return range(spaces.end(), max(at, spaces.end() - MAX_GAP) - 1, -1)
        if piece in self._patterns:
            ends: list[int] = []
            for end in range(at, len(text) + 1):
                match = regex.fullmatch(self._patterns[piece], text[at:end], partial=True)
                if match is None:
                    return ends
                ends += [] if match.partial else [end]
            self._is_starved = True
            return ends
        options = [piece.removeprefix(_PLAIN)] if piece != NAME else [slots[NAME]] if NAME in slots else self._tools
        left = len(text) - at
        self._is_starved |= any(left < len(option) and option.startswith(text[at:]) for option in options)
        return [at + len(option) for option in options if text.startswith(option, at)]

    def _say(self, kind: Literal["reasoning", "content", "answer"], text: str) -> None:
        if kind == "content" and self._blank is not None:
            text = self._blank + text
            self._blank = None if text.strip(WHITESPACE) else text
            if self._blank is not None:
                return
        if text:
            self._events.append(Words(kind, text))

    def _take(self, count: int) -> str:
        taken, self._text = self._text[:count], self._text[count:]
        self._taken.append(taken)
        return taken


def _plain(marker: str) -> Pieces:
    return (_PLAIN + marker,) if marker else ()


def _fits(written: tuple[Arguments, str]) -> bool:
    arguments, wire = written
    try:
        parse(arguments.simplest(), wire)
    except ValueError:
        return False
    return True


def _first_exit(text: str, exits: Iterable[Exit]) -> tuple[int, Exit | None]:
    """The marker that ends first, the longest of them, and where it begins."""
    found = [(place + len(each[0]), place, each) for each in exits if (place := text.find(each[0])) >= 0]
    return min(found, key=lambda entry: entry[:2])[1:] if found else (len(text), None)


def _longest_tail(text: str, markers: Iterable[str]) -> int:
    """The length of the longest end of the text that a marker begins with."""
    longest = 0
    for marker in markers:
        place = text.find(marker[0], max(len(text) - len(marker), 0))
        while place >= 0 and not marker.startswith(text[place:]):
            place = text.find(marker[0], place + 1)
        longest = max(longest, len(text) - place if place >= 0 else 0)
    return longest

"""One assistant turn, and its layout: the stages that it passes through.

The grammar is planned from the layout, and both `parse` and the streaming reader follow it, so they cut a turn alike.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

from ...errors import UnsupportedFeature
from ..values import Composition, Part
from .calls import ToolCalls
from .formats import Pieces, ToolFormat, marker_of, rest_after, template_pieces


class Begun(Enum):
    """Where the prompt leaves off."""

    HEADER = auto()
    UNDECIDED = auto()
    """As after the header, but the end marker alone may stand for no thinking."""
    THINKING = auto()
    THOUGHT = auto()
    """Just after the end of the thinking."""
    CONTENT = auto()
    """After the header of a message in words."""
    NOTHING = auto()
    """Before what opens a message, which the model then writes."""


@dataclass(frozen=True, eq=False)
class Junction:
    """One of the exits' markers comes next or, failing that, `otherwise`."""

    exits: tuple[Exit, ...] = ()
    otherwise: Prose | Answer | None = None
    gap: bool = False
    """Whether whitespace may come before a marker."""
    may_end: bool = False


@dataclass(frozen=True, eq=False)
class Prose:
    """Free text, up to the first of the exits' markers."""

    exits: tuple[Exit, ...]
    is_reasoning: bool = False
    banned: tuple[str, ...] = ()
    not_first: tuple[str, ...] = ()
    trimmed: bool = False
    """Whether whitespace at its start only sets it off from the thinking."""
    budget: int | None = None


@dataclass(frozen=True, eq=False)
class Answer:
    """Text under the caller's constraint, and then perhaps one of the closers."""

    constraint: Part
    closers: tuple[str, ...]
    gap: bool


@dataclass(frozen=True, eq=False)
class Section:
    """The calls, after their marker."""

    lead: Pieces
    first: tuple[Pieces, ...]
    """The spellings of the first call, less what the marker took of them."""
    closing: Pieces
    most: int | None


Stage = Junction | Prose | Answer | Section
Exit = tuple[str, Stage]
END = Junction(may_end=True)


@dataclass(frozen=True, init=False)
class Turn(Composition):
    """Reasoning, words and calls in a format. `ChatReply` fills this in from a request."""

    format: ToolFormat
    calls: ToolCalls | None
    answer: Part | None
    """The constraint on a reply in words. Beside it, calls are the other alternative."""
    reasoning: tuple[str, str] | None
    """The markers around the thinking, where the model may think."""
    budget: int | None
    begun: Begun
    written: str
    """What the prompt holds of a header."""

    def __init__(
        self,
        format: ToolFormat,
        calls: ToolCalls | None = None,
        answer: Part | None = None,
        reasoning: tuple[str, str] | None = None,
        budget: int | None = None,
        begun: Begun = Begun.HEADER,
        written: str = "",
    ) -> None:
        fields = {"format": format, "calls": calls, "answer": answer, "reasoning": reasoning, "budget": budget}
        self._build([part for part in (calls, answer) if part is not None], **fields, begun=begun, written=written)

    @cached_property
    def layout(self) -> Stage:
        return _Layout(self).start()


def layout_of_calls(calls: ToolCalls) -> Stage:
    """As for a turn, except that required calls begin at once."""
    start = Turn(calls.format, calls).layout
    return replace(start, gap=False) if isinstance(start, Junction) and calls.mode == "required" else start


def where_begun(prompt: str, form: ToolFormat, reasoning: tuple[str, str] | None, header: str) -> tuple[Begun, str]:
    """Where a prompt leaves off, and what it holds of a message's header. `header` opens an assistant's turn.

    Only the last turn counts, since a user may write any marker.
    """
    header = form.next_message or header
    _, found, tail = prompt.rpartition(header) if header else ("", "", "")
    tail = tail if found else ""
    if reasoning:
        start, end = reasoning
        is_open = tail.lstrip().startswith(start.strip()) and end.removesuffix(form.next_message) not in tail
        if is_open or prompt.rstrip().endswith(start.strip()):
            return Begun.THINKING, ""
        if not form.next_message and prompt.rstrip().endswith(end.strip()):
            return Begun.THOUGHT, ""
    is_closed = bool(form.content_end) and form.content_end in tail
    if prompt.endswith(form.content_starts) or (tail.startswith(form.content_starts) and not is_closed):
        return Begun.CONTENT, ""
    if form.next_message and form.content_end and prompt.endswith(form.content_end):
        return Begun.NOTHING, ""
    return Begun.HEADER, tail if form.next_message else ""


class _Layout:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._form = form = turn.format
        self._mode = turn.calls.mode if turn.calls else None
        if self._mode == "required" and turn.answer is not None:
            self._mode = "auto"
        self._ends: tuple[Exit, ...] = tuple((token, END) for token in form.end_tokens)
        self._calls = tuple(self._sections()) if self._mode in ("auto", "required") else ()

    def start(self) -> Stage:
        turn = self._turn
        if turn.begun is Begun.CONTENT:
            return self._message()
        if turn.begun is Begun.THOUGHT:
            return self._body(after_thinking=True)
        thinking: tuple[Exit, ...] = ()
        if turn.reasoning:
            thought = Prose(self._ends_of_thinking(turn.reasoning[1]), is_reasoning=True, budget=turn.budget)
            if turn.begun is Begun.THINKING:
                return thought
            thinking = ((turn.reasoning[0], thought),)
            if turn.begun is Begun.UNDECIDED:
                thinking += ((turn.reasoning[1], self._body(after_thinking=True)),)
        body = self._body(thinking)
        if turn.begun is Begun.NOTHING:
            return Junction(((self._form.next_message, body),))
        return self._resumed(body, turn.written) if turn.written else body

    def _ends_of_thinking(self, end: str) -> tuple[Exit, ...]:
        marker = self._form.call_in_reasoning
        section = self._section(marker, self._form.opening) if marker and self._calls else None
        return ((end, self._body(after_thinking=True)), *([(marker, section)] if section else []))

    def _body(self, thinking: tuple[Exit, ...] = (), *, after_thinking: bool = False) -> Junction:
        """What comes first in the turn, or first after the thinking."""
        form, answer = self._form, self._turn.answer
        if form.content_starts:
            # Where a message in words is an element of its own, some models write an empty one before the calls.
            has_words = self._mode != "required" or (form.content_end and not form.next_message)
            exits = (*thinking, *(self._headers(self._message()) if has_words else ()), *self._calls)
            return Junction(exits, gap=not form.next_message)
        if self._mode == "required":
            return Junction((*thinking, *self._calls), gap=True)
        if answer is not None:
            return Junction((*thinking, *self._calls), Answer(answer, form.end_tokens, after_thinking), gap=True)
        banned = form.markers if self._mode == "none" else ()
        first, later = ((), self._calls) if form.after_text else (self._calls, ())
        not_first = (*(marker for marker, _ in (*thinking, *first)), *(() if form.after_text else banned))
        words = Prose((*later, *self._ends), False, banned if form.after_text else (), not_first, after_thinking)
        return Junction((*thinking, *first), words, gap=True)

    def _message(self, *, may_repeat: bool = True) -> Stage:
        """What follows the header of a message in words."""
        form, answer = self._form, self._turn.answer
        is_free = answer is None and self._mode != "required"
        # Words before a call that never comes are followed by the answer.
        words = self._headers(self._message(may_repeat=False)) if is_free and may_repeat and form.next_message else ()
        following = Junction((*words, *self._calls))
        onward = self._calls
        if form.next_message and following.exits:
            onward = ((form.next_message, following),)
        if is_free and not form.content_end:
            return Prose((*(onward if self._calls else ()), *self._ends))
        if is_free:
            closed = Junction((*onward, *self._ends), gap=not form.next_message, may_end=True)
            return Prose(((form.content_end, closed), *(end for end in self._ends if end[0] != form.content_end)))
        exits = tuple((form.content_end + marker, stage) for marker, stage in onward)
        if answer is None:
            return Junction(exits)
        closers = (form.content_end, *form.end_tokens, *(form.content_end + token for token in form.end_tokens))
        return Junction(exits, Answer(answer, tuple(dict.fromkeys(filter(None, closers))), gap=False))

    def _headers(self, message: Stage) -> tuple[Exit, ...]:
        return tuple((header, message) for header in self._form.content_starts)

    def _sections(self) -> Iterable[Exit]:
        form = self._form
        openings = [(marker_of(template_pieces(form.opening)), form.opening)] if form.opening else []
        if not form.opening or form.bare_calls != 0:
            openings += [(marker, "") for marker in dict.fromkeys(map(marker_of, form.spellings))]
        for marker, opening in openings:
            section = self._section(marker, opening)
            assert section is not None
            yield marker, section

    def _section(self, marker: str, opening: str) -> Section | None:
        form, calls = self._form, self._turn.calls
        assert calls is not None
        is_bare = opening != form.opening
        most = 1 if not calls.parallel else form.bare_calls if is_bare else None
        closing = () if is_bare else template_pieces(form.closing)
        if opening:
            lead = rest_after(template_pieces(opening), marker)
            return None if lead is None else Section(lead, form.spellings, closing, most)
        rests = (rest_after(spelling, marker) for spelling in form.spellings)
        first = tuple(rest for rest in rests if rest is not None)
        return Section((), first, closing, most) if first else None

    def _resumed(self, junction: Junction, written: str) -> Junction:
        exits = tuple((marker[len(written) :], stage) for marker, stage in junction.exits if marker.startswith(written))
        if not exits:
            start = self._form.next_message
            message = f"a constrained reply must begin at {start!r}, or inside the thinking or the answer"
            raise UnsupportedFeature(message, "prompt")
        return Junction(exits)

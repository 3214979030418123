"""From a composition to its plan."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from enum import Enum, auto

from ..constraints import Intersection, Regex
from ..errors import LimitExceeded
from ..limits import Limits
from .markers import Markers
from .plan import WHITESPACE, Chain, Gap, Labelled, Leaf, Loop, Node, Text, Token, chain, fork
from .tags.lazy_grammar import LazyGrammar
from .tags.rewriting import not_beginning_with
from .tags.structural_tag import StructuralTag
from .tools.calls import Tool, ToolCalls
from .tools.formats import ARGUMENTS, CALL_ID, GAP, NAME, template_pieces
from .values import AnyOf, Capture, Composition, FreeText, Maybe, Part, Reasoning, Repeat, Sequence, Special

Pieces = list[str | Token]


class Role(Enum):
    """Labels of spans that are not a part of the composition. Every part is the label of its own span."""

    SEPARATOR = auto()
    CALL = auto()
    CALL_ID = auto()
    ARGUMENTS = auto()


_PLACEHOLDERS: dict[str, Node] = {GAP: Gap(), CALL_ID: Labelled(Role.CALL_ID, Leaf(Regex("[A-Za-z0-9]{9}")))}


def make_plan(constraint: Part, markers: Markers, limits: Limits) -> Node:
    if isinstance(constraint, Composition) and constraint._depth > limits.max_nesting:
        raise LimitExceeded(f"the composition nests deeper than max_nesting ({limits.max_nesting})")
    return _Planner(constraint, markers, limits).plan(constraint)


class _Planner:
    def __init__(self, root: Part, markers: Markers, limits: Limits) -> None:
        self._root = root
        self._markers = markers
        self._limits = limits
        self._planned: dict[tuple[int, tuple[str, ...], bool], Node] = {}

    def plan(self, part: Part, not_first: tuple[str, ...] = (), timed: bool = False) -> Node:
        """`not_first` is what would open thinking here, and `timed` whether that thinking has a budget."""
        key = (id(part), not_first, timed)
        if key not in self._planned:
            self._planned[key] = Labelled(part, self._expand(part, not_first, timed))
        return self._planned[key]

    def _expand(self, part: Part, not_first: tuple[str, ...], timed: bool) -> Node:
        match part:
            case str():
                return part
            case Sequence(parts=parts):
                return chain(*(self.plan(first, not_first, timed) for first in parts[:1]), *map(self.plan, parts[1:]))
            case AnyOf():
                return fork(*(self.plan(option, not_first, timed) for option in part.options))
            case Maybe():
                return fork(self.plan(part.part, not_first, timed), "")
            case Capture():
                return self.plan(part.part, not_first, timed)
            case Repeat():
                return self._repeat(part)
            case Special():
                return chain(*self._markers.pieces(part))
            case FreeText():
                return self._free_text(part, not_first)
            case Reasoning():
                return self._reasoning(part, not_first, timed)
            case ToolCalls():
                return self._tool_calls(part, not_first)
            case StructuralTag() | LazyGrammar():
                own = part._plan(self._markers, self._limits, whole=part is self._root)
                return not_beginning_with(not_first, own) if timed else own
            case Regex() if timed and not_first:
                # Thinking that also fits the pattern would pass for the answer, and so escape its budget.
                openings = "|".join(map(re.escape, not_first))
                return Leaf(Intersection((part, Regex(f"(?![{WHITESPACE}]*(?:{openings}))[\\s\\S]*"))))
        return Leaf(part)

    def _repeat(self, repeat: Repeat) -> Node:
        item = self.plan(repeat.part)
        if repeat.separator == "" or repeat.most == 0:
            return Loop(item, repeat.least, repeat.most)
        separator = Labelled(Role.SEPARATOR, self.plan(repeat.separator))
        more = Loop(chain(separator, item), max(repeat.least - 1, 0), repeat.most and repeat.most - 1)
        return chain(item, more) if repeat.least else fork(chain(item, more), "")

    def _free_text(self, text: FreeText, not_first: tuple[str, ...]) -> Node:
        # Where the text may end anyway, a marker that is an end token adds nothing.
        until = [marker for marker in text.until if not (text.or_end and self._markers.is_end(marker))]
        exits: list[tuple[Pieces, Node]] = [(self._markers.pieces(marker), "") for marker in until]
        return _text_then(exits, or_end=text.or_end or not exits, not_first=not_first)

    def _reasoning(self, reasoning: Reasoning, not_first: tuple[str, ...], timed: bool) -> Node:
        rest = chain(Gap(), self.plan(reasoning.answer))
        thought = _text_then([(self._markers.pieces(reasoning.end), rest)], deadline=reasoning.budget)
        if reasoning.opened:
            return thought
        start = self._markers.pieces(reasoning.start)
        not_first = tuple(dict.fromkeys((*not_first, *_spellings([start]))))
        timed = timed or (reasoning.budget is not None and not any(isinstance(piece, Token) for piece in start))
        return fork(chain(Gap(), *start, thought), self.plan(reasoning.answer, not_first, timed))

    def _tool_calls(self, calls: ToolCalls, not_first: tuple[str, ...]) -> Node:
        markers = [self._markers.pieces(marker) for marker in calls.format.markers]
        ways = self._ways_to_call(calls) if calls.mode != "none" else []
        whole_ways = [chain(*marker, rest) for marker, rest in ways]
        if calls.mode == "required":
            return fork(*whole_ways)
        if not calls.format.after_text:
            words = Text(not_first=(*not_first, *_spellings(markers)))
            return fork(*(chain(Gap(), way) for way in whole_ways), words)
        if not ways:
            return Text(stops=_spellings(markers), not_first=not_first)
        return _text_then(ways, or_end=True, not_first=not_first)

    def _ways_to_call(self, calls: ToolCalls) -> list[tuple[Pieces, Node]]:
        """Each marker that begins the calls, with what follows it."""
        form = calls.format
        templates = [template_pieces(template) for template in (form.call, *form.variants)]
        tools: dict[tuple[str, ...], Node] = {}

        def call(pieces: list[str]) -> Node:
            first, last = sorted((pieces.index(NAME), pieces.index(ARGUMENTS)))
            middle = tuple(pieces[first : last + 1])
            if middle not in tools:
                tools[middle] = self._one_of_tools(calls.tools, middle)
            before, after = self._template(pieces[:first]), self._template(pieces[last + 1 :])
            return Labelled(Role.CALL, chain(before, tools[middle], after))

        whole = fork(*map(call, templates))
        another = chain(self._template(template_pieces(form.separator)), whole)

        def way(opening: str, closing: str, most: int | None) -> tuple[Pieces, Node]:
            marker, *lead = template_pieces(opening) or templates[0][:1]
            first = whole if opening else fork(*(call(pieces[1:]) for pieces in templates))
            more = Loop(another, 0, most and most - 1) if calls.parallel else ""
            rest = chain(self._template(lead), first, more, self._template(template_pieces(closing)))
            return self._markers.pieces(marker), rest

        ways = [way(form.opening, form.closing, None)]
        if form.bare_calls != 0:
            ways.append(way("", "", form.bare_calls))
        return ways

    def _one_of_tools(self, tools: Iterable[Tool], pieces: tuple[str, ...]) -> Node:
        """The stretch of a call from its name to its arguments, or the other way round."""
        between = self._template(pieces[1:-1])
        options = []
        for tool in tools:
            parts: list[Node] = [tool.name, between, Labelled(Role.ARGUMENTS, Leaf(tool.arguments, tool.place))]
            options.append(Labelled(tool, chain(*(parts if pieces[0] == NAME else reversed(parts)))))
        return fork(*options)

    def _template(self, pieces: Iterable[str]) -> Node:
        return Chain(tuple(_PLACEHOLDERS.get(piece) or chain(*self._markers.pieces(piece)) for piece in pieces))


def _text_then(
    exits: list[tuple[Pieces, Node]],
    *,
    or_end: bool = False,
    not_first: tuple[str, ...] = (),
    deadline: int | None = None,
) -> Node:
    """Free text, the first marker in it, and what follows that marker.

    A marker that is a special token cannot be spelled out instead, so the decoded output splits the same way.
    """
    stops = _spellings(marker for marker, _ in exits)
    unmarked = Text(stops, (), not_first, deadline)
    options: list[Node] = []
    text_ends: dict[Node, list[str]] = {}
    for marker, rest in exits:
        match marker:
            case [str(end)]:
                text_ends.setdefault(rest, []).append(end)
            case [str(lead), *others]:
                options.append(chain(replace(unmarked, suffix=lead), *others, rest))
            case _:
                options.append(chain(unmarked, *marker, rest))
    options += [chain(Text(stops, tuple(ends), not_first, deadline), rest) for rest, ends in text_ends.items()]
    return fork(*options, *([unmarked] if or_end else []))


def _spellings(markers: Iterable[Pieces]) -> tuple[str, ...]:
    texts = ("".join(piece if isinstance(piece, str) else piece.text or "" for piece in marker) for marker in markers)
    return tuple(dict.fromkeys(text for text in texts if text))

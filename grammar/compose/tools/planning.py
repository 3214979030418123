"""From the layout of a turn to its plan."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ...constraints import Regex
from ..exits import Pieces as Marker
from ..exits import spellings, text_then
from ..markers import Markers
from ..plan import Chain, Gap, Labelled, Leaf, Loop, Node, Role, Text, chain, fork, not_beginning_with
from ..values import Part
from .calls import ToolCalls
from .formats import ARGUMENTS, CALL_ID, GAP, INDEX, INDEX_PATTERN, NAME, Pieces, ToolFormat, template_pieces
from .turns import END, Answer, Exit, Junction, Prose, Section, Stage

PlanPart = Callable[[Part, tuple[str, ...]], Node]


class TurnPlanner:
    """`plan_part` plans the answer, given what would open thinking there."""

    def __init__(self, form: ToolFormat, calls: ToolCalls | None, markers: Markers, plan_part: PlanPart) -> None:
        self._form = form
        self._calls = calls
        self._markers = markers
        self._plan_part = plan_part
        self._stages: dict[Stage, Node] = {END: ""}
        self._stretches: dict[Pieces, Node] = {}
        self._spelled: dict[tuple[Pieces, ...], Node] = {}
        self._placeholders: dict[str, Node] = {
            GAP: Gap(),
            CALL_ID: Labelled(Role.CALL_ID, Leaf(Regex(form.id_pattern), "id_pattern")),
            INDEX: Labelled(Role.CALL_INDEX, Leaf(Regex(INDEX_PATTERN))),
        }
        syntax = form.arguments
        for text in (syntax.tag, syntax.item, *syntax.literals.quotes, *(syntax.verbatim or ())):
            markers.note_inside_leaf(text or "")

    def plan(self, stage: Stage, not_first: tuple[str, ...] = ()) -> Node:
        """`not_first` is what would open thinking around the turn. Only the first stage is given it."""
        if stage not in self._stages:
            match stage:
                case Junction():
                    node = self._junction(stage, not_first)
                case Prose():
                    node = self._prose(stage, not_first)
                case Answer():
                    node = self._answer(stage, ())
                case Section():
                    node = self._section(stage)
            self._stages[stage] = node
        return self._stages[stage]

    def _junction(self, junction: Junction, not_first: tuple[str, ...]) -> Node:
        gap = [Gap()] if junction.gap else []
        exits = self._exits(junction.exits, may_end=junction.may_end)
        options = [chain(*gap, *marker, rest) for marker, rest in exits]
        if isinstance(junction.otherwise, Answer):
            thinking = [(marker, stage) for marker, stage in junction.exits if isinstance(stage, Prose)]
            answer = self._answer(junction.otherwise, tuple(marker for marker, _ in thinking))
            budgeted = (marker for marker, stage in thinking if stage.budget is not None)
            timed = tuple(filter(self._markers.is_text, budgeted))
            options.append(not_beginning_with(timed, answer) if timed else answer)
        elif junction.otherwise is not None:
            options.append(self.plan(junction.otherwise, not_first))
        return fork(*options, *([chain(*gap)] if junction.may_end else []))

    def _prose(self, prose: Prose, not_first: tuple[str, ...]) -> Node:
        not_first = (*not_first, *self._spellings(prose.not_first))
        if prose.banned:
            return Labelled(prose, Text(self._spellings(prose.banned), not_first=not_first))
        may_end = not prose.is_reasoning
        exits = self._exits(prose.exits, may_end=may_end)
        return text_then(exits, or_end=may_end, not_first=not_first, deadline=prose.budget, label=prose)

    def _answer(self, answer: Answer, not_first: tuple[str, ...]) -> Node:
        text = Labelled(answer, self._plan_part(answer.constraint, not_first))
        return chain(*([Gap()] if answer.gap else []), text, self._maybe(answer.closers))

    def _exits(self, exits: Iterable[Exit], *, may_end: bool) -> list[tuple[Marker, Node]]:
        """Where the turn may end anyway, a marker that ends the generation adds nothing."""
        return [
            (self._markers.pieces(marker) if marker else [], self.plan(stage))
            for marker, stage in exits
            if not (may_end and isinstance(stage, Junction) and self._markers.is_end(marker))
        ]

    def _maybe(self, last: Iterable[str]) -> Node:
        exits = self._exits(((marker, END) for marker in last), may_end=True)
        return fork(*(chain(*marker) for marker, _ in exits), "")

    def _section(self, section: Section) -> Node:
        form = self._form
        more: Node = ""
        if section.most != 1 and not self._markers.is_end(form.separator):
            another = chain(self._template(template_pieces(form.separator)), self._call(form.spellings))
            more = Loop(another, 0, section.most and section.most - 1)
        # A closing that is an end token is written by ending.
        closing = [piece for piece in section.closing if not self._markers.is_end(piece)]
        first = self._call(section.first)
        return chain(self._template(section.lead), first, more, self._template(closing), self._maybe(form.end_tokens))

    def _call(self, ways: tuple[Pieces, ...]) -> Node:
        if ways not in self._spelled:
            self._spelled[ways] = fork(*map(self._spelling, ways))
        return self._spelled[ways]

    def _spelling(self, pieces: Pieces) -> Node:
        places = [index for index, piece in enumerate(pieces) if piece in (NAME, ARGUMENTS)]
        first, last = places[0], places[-1] + 1
        tools = self._one_of_tools(pieces[first:last])
        return Labelled(Role.CALL, chain(self._template(pieces[:first]), tools, self._template(pieces[last:])))

    def _one_of_tools(self, stretch: Pieces) -> Node:
        """The stretch of a call that holds its names and its arguments."""
        if stretch not in self._stretches:
            assert self._calls is not None
            shared = {piece: self._template([piece]) for piece in stretch if piece not in (NAME, ARGUMENTS)}
            options = []
            for tool in self._calls.tools:
                leaf = Leaf(tool.written_in(self._form.arguments).simplest(), tool.place)
                parts = {**shared, NAME: tool.name, ARGUMENTS: Labelled(Role.ARGUMENTS, leaf)}
                options.append(Labelled(tool, Chain(tuple(parts[piece] for piece in stretch))))
            self._stretches[stretch] = fork(*options)
        return self._stretches[stretch]

    def _template(self, pieces: Iterable[str]) -> Node:
        return Chain(tuple(self._placeholders.get(piece) or chain(*self._markers.pieces(piece)) for piece in pieces))

    def _spellings(self, markers: Iterable[str]) -> tuple[str, ...]:
        return spellings(map(self._markers.pieces, markers))

"""From a composition to its plan."""

from __future__ import annotations

from ..errors import LimitExceeded
from ..limits import Limits
from .exits import Pieces, spellings, text_then
from .markers import Markers
from .plan import Gap, Labelled, Leaf, Loop, Node, Role, chain, fork, not_beginning_with
from .tags.lazy_grammar import LazyGrammar
from .tags.structural_tag import StructuralTag
from .tools.calls import ToolCalls
from .tools.planning import TurnPlanner
from .tools.turns import Turn, layout_of_calls
from .values import AnyOf, Capture, Composition, FreeText, Maybe, Part, Reasoning, Repeat, Sequence, Special


def make_plan(constraint: Part, markers: Markers, limits: Limits) -> Node:
    if isinstance(constraint, Composition) and constraint._depth > limits.max_nesting:
        raise LimitExceeded(f"the composition nests deeper than max_nesting ({limits.max_nesting})")
    return _Planner(constraint, markers, limits).plan(constraint)


class _Planner:
    def __init__(self, root: Part, markers: Markers, limits: Limits) -> None:
        self._root = root
        self._markers = markers
        self._limits = limits
        self._planned: dict[tuple[int, tuple[str, ...]], Node] = {}

    def plan(self, part: Part, not_first: tuple[str, ...] = ()) -> Node:
        """`not_first` is what would open thinking here, and so cannot begin free text."""
        key = (id(part), not_first)
        if key not in self._planned:
            self._planned[key] = Labelled(part, self._expand(part, not_first))
        return self._planned[key]

    def _expand(self, part: Part, not_first: tuple[str, ...]) -> Node:
        match part:
            case str():
                return part
            case Sequence(parts=parts):
                return chain(*(self.plan(first, not_first) for first in parts[:1]), *map(self.plan, parts[1:]))
            case AnyOf():
                return fork(*(self.plan(option, not_first) for option in part.options))
            case Maybe():
                return fork(self.plan(part.part, not_first), "")
            case Capture():
                return self.plan(part.part, not_first)
            case Repeat():
                return self._repeat(part)
            case Special():
                return chain(*self._markers.pieces(part))
            case FreeText():
                return self._free_text(part, not_first)
            case Reasoning():
                return self._reasoning(part, not_first)
            case ToolCalls():
                return TurnPlanner(part.format, part, self._markers, self.plan).plan(layout_of_calls(part), not_first)
            case Turn():
                return TurnPlanner(part.format, part.calls, self._markers, self.plan).plan(part.layout, not_first)
            case StructuralTag() | LazyGrammar():
                return part._plan(self._markers, self._limits, whole=part is self._root)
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
        return text_then(exits, or_end=text.or_end or not exits, not_first=not_first)

    def _reasoning(self, reasoning: Reasoning, not_first: tuple[str, ...]) -> Node:
        rest = chain(Gap(), self.plan(reasoning.answer))
        thought = text_then([(self._markers.pieces(reasoning.end), rest)], deadline=reasoning.budget)
        if reasoning.opened:
            return thought
        start = self._markers.pieces(reasoning.start)
        not_first = tuple(dict.fromkeys((*not_first, *spellings([start]))))
        at_once = self.plan(reasoning.answer, not_first)
        if reasoning.budget is not None and self._markers.is_text(reasoning.start):
            at_once = not_beginning_with(spellings([start]), at_once)
        return fork(chain(Gap(), *start, thought), at_once)

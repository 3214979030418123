"""Where a constraint overrode the model, token by token and place by place."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from math import prod

from ..constraints import Constraint
from .trace_places import name_places
from .trace_steps import Place, Step
from .trace_views import as_html, as_text

_MOST_PLACES = 8
_LONGEST_QUOTE = 12


@dataclass(frozen=True)
class Trace:
    steps: tuple[Step, ...]
    worst_places: tuple[Place, ...]
    """First comes the place at which the model's own probabilities make the allowed tokens least likely."""

    @classmethod
    def of(cls, constraint: Constraint, steps: Sequence[Step], prefix: str = "") -> Trace:
        names = name_places(constraint, steps, prefix)
        named = tuple(replace(step, place=name) for step, name in zip(steps, names, strict=True))
        groups = sorted(_groups(named), key=lambda group: prod(1 - (step.removed or 0) for step in group))
        return cls(named, tuple(_place(group, named) for group in groups[:_MOST_PLACES]))

    def continued(self, write: Callable[[list[int]], str]) -> Trace:
        """This trace with more of what the model wanted at the worst places, since a token is often half a word.

        `write` gets the output's tokens up to a place and then the wanted one, and returns the free model's next words.
        """

        def longer(place: Place) -> Place:
            first = place.steps[0]
            if not first.wanted:
                return place
            token_ids = [step.token_id for step in (*self.steps[: first.index], first.wanted[0])]
            return replace(place, wanted=place.wanted + write(token_ids))

        return replace(self, worst_places=tuple(map(longer, self.worst_places)))

    def to_text(self, *, colour: bool = False) -> str:
        """For a terminal. Control characters in the model's text are escaped."""
        return as_text(self.steps, self.worst_places, colour)

    def to_html(self) -> str:
        """One page, which loads nothing and runs no script."""
        return as_html(self.steps, self.worst_places)


def _groups(steps: Sequence[Step]) -> Iterator[list[Step]]:
    """The overridden tokens by place. Where places have no names, each run of them is one."""
    groups: dict[str | int, list[Step]] = {}
    run = 0
    for step in steps:
        if step.is_overridden:
            groups.setdefault(step.place or run, []).append(step)
        else:
            run += 1
    yield from groups.values()


def _place(group: list[Step], steps: Sequence[Step]) -> Place:
    first = group[0]
    here = takewhile(lambda step: step.place == first.place, steps[first.index : first.index + _LONGEST_QUOTE])
    before = "".join(step.text for step in steps[: first.index])
    name = first.place or f"character {len(before) + 1}"
    wanted = first.wanted[0].text if first.wanted else ""
    return Place(name, tuple(group), before, "".join(step.shown for step in here), wanted)

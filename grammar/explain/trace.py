"""Where a constraint overrode the model, token by token and place by place."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, islice, takewhile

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
    """First comes the place at which the mask removed the most."""

    @classmethod
    def of(cls, constraint: Constraint, steps: Sequence[Step], prefix: str = "") -> Trace:
        names = name_places(constraint, steps, prefix)
        named = tuple(replace(step, place=name) for step, name in zip(steps, names, strict=True))
        return cls(named, _worst_places(named))

    def continued(self, write: Callable[[list[int]], str]) -> Trace:
        """This trace with more of what the model wanted at the worst places, since a token is often half a word.

        `write` gets the output's tokens up to a place and then the wanted one, and returns the free model's next words.
        """

        def longer(place: Place) -> Place:
            first = place.steps[0]
            if not first.wanted:
                return place
            token_ids = [*(step.token_id for step in self.steps[: first.index]), first.wanted[0].token_id]
            return replace(place, wanted=place.wanted + write(token_ids))

        return replace(self, worst_places=tuple(map(longer, self.worst_places)))

    def to_text(self, *, colour: bool = False) -> str:
        """For a terminal. Control characters in the model's text are escaped."""
        return as_text(self.steps, self.worst_places, colour)

    def to_html(self) -> str:
        """One page, which loads nothing and runs no script."""
        return as_html(self.steps, self.worst_places)


def _worst_places(steps: Sequence[Step]) -> tuple[Place, ...]:
    """A place is judged by its worst visit, and a visit by its first override, after which the model is astray."""
    starts = list(accumulate((len(step.text) for step in steps), initial=1))
    by_name: dict[str, list[Step]] = {}
    # Of figures that read the same, the earlier comes first, since the later may only echo it.
    for visit in sorted(_visits(steps), key=lambda visit: -round(visit[0].removed or 0, 3)):
        by_name.setdefault(visit[0].place or f"character {starts[visit[0].index]}", []).extend(visit)
    return tuple(_place(name, group, steps) for name, group in islice(by_name.items(), _MOST_PLACES))


def _visits(steps: Sequence[Step]) -> Iterator[list[Step]]:
    """The overridden tokens of each stay in one place. Where places have no names, each run of them is one."""
    for _, stay in groupby(steps, key=lambda step: step.place or step.is_overridden):
        if overridden := [step for step in stay if step.is_overridden]:
            yield overridden


def _place(name: str, group: list[Step], steps: Sequence[Step]) -> Place:
    first = group[0]
    here = takewhile(lambda step: step.place == first.place, steps[first.index : first.index + _LONGEST_QUOTE])
    before = "".join(step.text for step in steps[: first.index])
    wanted = first.wanted[0].text if first.wanted else ""
    return Place(name, tuple(group), before, "".join(step.shown for step in here), wanted)

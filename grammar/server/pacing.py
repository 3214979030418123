"""How much of the drafts a pass should check, from what passes have cost and how often drafts were right.

A wider pass is nearly free on a GPU with room to spare, and costs in proportion on a busy CPU. So nothing is assumed.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

LONGEST_DRAFT = 8
# Timings are noisy, so a wider pass must promise this much more.
_MARGIN = 1.1
# The passes for which one, two and three timings are trusted. After that, the width is tried again.
_LIFETIMES = (32, 128, 512)
# The share of its time in passes that a sequence may spend on drafts that save nothing.
_SPARE_SHARE = 0.03
# A sequence starts as if it had had three right guesses in four, and old guesses fade.
_PRIOR_RIGHT, _PRIOR_JUDGED, _FADING = 3.0, 4.0, 0.95


class DraftRecord:
    """How one sequence's drafts have done."""

    def __init__(self) -> None:
        self._right = self._judged = self._spare_seconds = 0.0

    @property
    def accuracy(self) -> float:
        """The chance that a drafted token is right, if those before it are."""
        return (self._right + _PRIOR_RIGHT) / (self._judged + _PRIOR_JUDGED)

    def judge(self, draft: Sequence[int], written: Sequence[int]) -> None:
        """The first token of a draft that was not sent is judged too, so a bad record can mend at no cost."""
        for guess, token_id in zip(draft, written, strict=False):
            self._right = self._right * _FADING + (guess == token_id)
            self._judged = self._judged * _FADING + 1

    def can_afford_draft(self) -> bool:
        """False while making drafts has taken longer than they saved, as it may on a slow engine."""
        return self._spare_seconds >= 0

    def spend(self, seconds: float) -> None:
        self._spare_seconds -= seconds

    def earn(self, seconds: float, tokens: int) -> None:
        """Note the sequence's share of a pass, and the tokens that it got from it."""
        self._spare_seconds += seconds * (_SPARE_SHARE + (tokens - 1) / tokens)


@dataclass
class _Timing:
    samples: deque[float] = field(default_factory=lambda: deque(maxlen=len(_LIFETIMES)))
    expiry: int = 0

    @property
    def value(self) -> float:
        return min(self.samples)  # Noise only ever adds time.

    def add(self, sample: float, now: int) -> None:
        self.samples.append(sample)
        self.expiry = now + _LIFETIMES[len(self.samples) - 1]


class Pacer:
    """Picks the width of each pass, which is one token a row and the longest draft that is sent."""

    def __init__(self) -> None:
        self._passes = 0
        # Seconds of a pass without drafts, by the number of rows.
        self._plain: defaultdict[int, _Timing] = defaultdict(_Timing)
        # Multiples of that by width. They change slowly with the rows, so batches of a similar size share them.
        self._wide: defaultdict[int, defaultdict[int, _Timing]] = defaultdict(lambda: defaultdict(_Timing))

    def width(self, drafts: Sequence[tuple[int, float]]) -> int:
        """The width that promises the most tokens a second, given each row's draft length and accuracy."""
        rows, longest = len(drafts), max(length for length, _ in drafts)
        if not longest or self._plain[rows].expiry <= self._passes:
            return 1
        timings = sorted(self._timings(rows).items())
        costs = {1: 1.0} | {width: timing.value for width, timing in timings if timing.expiry > self._passes}
        # Past the widest known pass, more is taken to be free. That gets it tried, one moderate step at a time.
        widths = range(2, min(longest + 1, 2 * max(costs) + 1) + 1)
        best, best_rate, tokens = 1, rows * _MARGIN, float(rows)
        for width, cost in zip(widths, np.interp(widths, list(costs), list(costs.values())), strict=True):
            tokens += sum(accuracy ** (width - 1) for length, accuracy in drafts if length >= width - 1)
            # A pass costs no less than one without drafts, and no more than a wider one.
            rate = tokens / max(1.0, min([cost, *(costs[wider] for wider in costs if wider > width)]))
            if rate > best_rate:
                best, best_rate = width, rate
        return best

    def note(self, rows: int, width: int, seconds: float) -> None:
        """Learn what a pass of the width that was picked has cost."""
        self._passes += 1
        if width == 1:
            self._plain[rows].add(seconds, self._passes)
        else:
            self._timings(rows)[width].add(seconds / self._plain[rows].value, self._passes)

    def _timings(self, rows: int) -> defaultdict[int, _Timing]:
        return self._wide[(rows - 1).bit_length()]

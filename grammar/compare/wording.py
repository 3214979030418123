"""Findings as text, for the terminal and the page alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..explain.markup import printable
from .findings import CaseReport, Difference, Result

TIMING_CAVEAT = "Times include this package's adapter for each library."


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:.1f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(parts: Sequence[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def ending(text: str, length: int = 120) -> str:
    return ("…" if len(text) > length else "") + printable(text[-length:])


def reason(result: Result) -> str:
    if result.let_through:
        return ending(result.let_through[0])
    if result.blocked:
        # A text that nothing explains is the more likely to be a fault.
        text, causes = min(zip(result.blocked, result.causes, strict=True), key=lambda pair: bool(pair[1]))
        return (f"because of {listed(causes)}, " if causes else "") + f"stops at the end of {ending(text)}"
    return printable(result.detail[:300])


def folded_differences(cases: list[CaseReport]) -> list[str]:
    pairs = Counter(pair for case in cases for pair in case.whitespace_only)
    return [
        f"In {counted(count, 'case')}, the masks of {listed(pair)} differ in whitespace alone."
        for pair, count in pairs.items()
    ]


def disagreement(difference: Difference) -> list[str]:
    """One line for each engine that allows something the other does not."""
    sides = zip(difference.engines, difference.counts, difference.examples, strict=True)
    return [
        f"only {engine} allows {count:,}: " + " ".join(f"«{ending(token, 16)}»" for token in examples)
        for engine, count, examples in sides
        if count
    ]

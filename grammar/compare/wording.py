"""Findings as text, for the terminal and the page alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from ..explain.markup import printable
from ..explain.wording import joined
from .findings import CaseReport, Difference, Result

TIMING_CAVEAT = "Times include this package's adapter for each library."
GLOSSARY = (
    "An engine passes a case if it can write every valid text and no invalid one.",
    "The first mask includes compiling. A token is cold on a grammar just compiled, and warm the second time.",
)
# Output that is wrong is the worst, and a refusal, which explains itself, the least.
_WORST_FIRST = ("let invalid through", "crashed", "timed out", "blocked valid", "refused")
_ALWAYS_SHOWN = ("cases", "passed", "let invalid through", "generations finished", "generations valid")

Summary = Mapping[str, Mapping[str, float | None]]


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:.1f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def ending(text: str, length: int = 120) -> str:
    return ("…" if len(text) > length else "") + printable(text[-length:])


def not_passed(cases: list[CaseReport]) -> list[tuple[str, str, Result]]:
    """The case, engine and result of each failure, the worst first."""
    found = [
        (case.id, engine, result)
        for case in cases
        for engine, result in case.results.items()
        if result.outcome != "passed"
    ]
    return sorted(found, key=lambda each: _WORST_FIRST.index(each[2].outcome))


def figure_rows(summary: Summary) -> list[tuple[str, ...]]:
    """A label and each engine's figure. A fault that no engine has gets no row."""
    return [
        (label, *(figure(figures[label]) for figures in summary.values()))
        for label in next(iter(summary.values()))
        if label in _ALWAYS_SHOWN or any(figures[label] for figures in summary.values())
    ]


def reason(result: Result) -> str:
    if result.let_through:
        return f"it can write «{ending(result.let_through[0])}»"
    if result.blocked:
        # A text that nothing explains is the more likely to be a fault.
        text, causes = min(zip(result.blocked, result.causes, strict=True), key=lambda pair: bool(pair[1]))
        because = f"because of {joined(causes)}, " if causes else ""
        return f"{because}it cannot write the end of «{ending(text)}»"
    return printable(result.detail[:300])


def folded_differences(cases: list[CaseReport]) -> list[str]:
    pairs = Counter(pair for case in cases for pair in case.whitespace_only)
    return [
        f"In {counted(count, 'case')}, the masks of {joined(pair)} differ in whitespace alone."
        for pair, count in pairs.items()
    ]


def disagreement(difference: Difference) -> list[str]:
    """One line for each engine that allows something the other does not."""
    sides = zip(difference.engines, difference.counts, difference.examples, strict=True)
    return [
        f"only {engine} allows {counted(count, 'token')}: " + " ".join(f"«{ending(token, 16)}»" for token in examples)
        for engine, count, examples in sides
        if count
    ]

"""Which engine to use, and why."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..explain.wording import joined
from .findings import CaseReport, Result
from .wording import counted, figure

HANDFUL = 10
# How many times as long one engine must take before that is more than noise: on a handful of cases, and on more.
_ROUGH_MARGIN, _MARGIN = 2.0, 1.2


@dataclass(frozen=True)
class Verdict:
    engine: str | None
    """None if no engine passed a case."""
    headline: str
    reasons: list[str]
    """How each engine fared, the best first."""
    warnings: list[str]


@dataclass(frozen=True)
class _Standing:
    engine: str
    results: list[Result]
    invalid: int
    """Invalid texts that it let through or generated."""
    milliseconds: float | None
    """For the first mask and all cold tokens of an average timed case."""

    @property
    def passed(self) -> int:
        return sum(result.outcome == "passed" for result in self.results)

    @property
    def correctness(self) -> tuple[bool, bool, int]:
        """A refusal shows before the first token, and invalid output may never show, so it counts for more."""
        return self.passed > 0, not self.invalid, self.passed


def decide(engines: Sequence[str], cases: list[CaseReport], timed: list[CaseReport]) -> Verdict:
    standings = sorted(
        (_standing(engine, cases, timed) for engine in engines), key=lambda s: s.correctness, reverse=True
    )
    equals = [standing for standing in standings if standing.correctness == standings[0].correctness]
    margin = _MARGIN if len(timed) >= HANDFUL else _ROUGH_MARGIN
    least = min((standing.milliseconds for standing in equals if standing.milliseconds), default=None)
    quick = [s for s in equals if least is None or (s.milliseconds and s.milliseconds <= margin * least)]
    best = quick[0]
    others = [standing for standing in standings if standing is not best]
    reasons = [_account(standing) for standing in (best, *others)]
    warnings = list(_warnings(best, len(timed)))
    if not best.passed:
        return Verdict(None, "No engine passed a case.", reasons, warnings)
    if not others:
        headline = f"Only {best.engine} was tried, so there is nothing to choose."
    elif len(quick) > 1:
        names = joined([standing.engine for standing in quick], "or")
        headline = f"Use {names}: they pass as many cases, and this run cannot tell which is faster."
    elif len(equals) > 1:
        headline = f"Use {best.engine}: of the engines that do best on these cases, it is the fastest."
    elif any(other.passed >= best.passed for other in others):
        headline = f"Use {best.engine}: of the engines that let no invalid text through, it passes the most cases."
    else:
        headline = f"Use {best.engine}: it passes the most cases{_speed_beside(best, others, margin)}."
    return Verdict(best.engine, headline, reasons, warnings)


def _speed_beside(best: _Standing, others: list[_Standing], margin: float) -> str:
    """Someone whose constraints a faster engine passes may still prefer that one."""
    rivals = sorted((other.milliseconds, other.engine) for other in others if other.milliseconds and other.passed)
    if not best.milliseconds or not rivals:
        return ""
    least, rival = rivals[0]
    if margin * best.milliseconds < least:
        return ", and it is the fastest"
    return f", though {rival} is faster" if margin * least < best.milliseconds else ""


def _standing(engine: str, cases: list[CaseReport], timed: list[CaseReport]) -> _Standing:
    results = [case.results[engine] for case in cases]
    outputs = [output for case in cases for output in case.generations.get(engine, ())]
    invalid = sum(len(result.let_through) for result in results)
    invalid += sum(output.finished and output.valid is False for output in outputs)
    times = [(result.first or 0) + sum(result.cold) for case in timed if (result := case.results[engine]).cold]
    return _Standing(engine, results, invalid, sum(times) / len(times) / 1e6 if times else None)


def _account(standing: _Standing) -> str:
    outcomes = Counter(result.outcome for result in standing.results)
    causes = Counter(joined(causes) for result in standing.results for causes in result.causes)
    parts = [f"passed {standing.passed:,} of {counted(len(standing.results), 'case')}"]
    if standing.invalid:
        parts.append(f"let {counted(standing.invalid, 'invalid text')} through")
    if blocked := sum(len(result.blocked) for result in standing.results):
        known = ", ".join(f"{count:,} for {cause}" for cause, count in causes.most_common() if cause)
        parts.append(f"blocked {counted(blocked, 'valid text')}" + (f" ({known})" if known else ""))
    for outcome, verb in (("refused", "refused"), ("timed out", "timed out on"), ("crashed", "crashed on")):
        if outcomes[outcome]:
            parts.append(f"{verb} {counted(outcomes[outcome], 'case')}")
    time = f" It took {figure(standing.milliseconds)} ms a case." if standing.milliseconds else ""
    return f"{standing.engine} {joined(parts)}.{time}"


def _warnings(best: _Standing, timed: int) -> Iterator[str]:
    if best.invalid and best.passed:
        yield f"{best.engine} let invalid text through, and no engine that passed a case avoided that."
    if not timed:
        yield "Nothing was timed, because no case has a valid text that every engine can generate."
    elif timed < HANDFUL:
        which = ", since only cases that every engine can write are timed" if timed < len(best.results) else ""
        advice = "Add cases, or compare fewer engines," if len(best.results) >= HANDFUL else "Add cases"
        yield f"The times rest on only {counted(timed, 'case')}{which}. {advice} before you rely on them."

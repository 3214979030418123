"""A comparison's findings, and their summary by engine."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from .findings import CAUSES, OUTCOMES, CaseReport, Generation
from .html import render_page
from .verdict import Verdict, decide


@dataclass(frozen=True)
class Report:
    engines: tuple[str, ...]
    vocabulary_size: int
    cases: list[CaseReport]
    peak_memory: dict[str, int | None]
    """Bytes by engine; None where the system does not tell."""

    def verdict(self) -> Verdict:
        """Which engine to use for constraints like these, and why."""
        return decide(self.engines, self.cases, self._timed_cases())

    def timings(self, engine: str) -> dict[str, list[float]]:
        """Microseconds to the first mask and per token, on the cases that every engine could be timed on."""
        results = [case.results[engine] for case in self._timed_cases() if case.results[engine].cold]
        return {
            "first mask": [(result.first or 0) / 1000 for result in results],
            "cold token": [step / 1000 for result in results for step in result.cold],
            "warm token": [step / 1000 for result in results for step in result.warm],
        }

    def summary(self) -> dict[str, dict[str, float | None]]:
        """Figures by engine and label. None stands for one that could not be measured."""
        return {engine: dict(self._figures(engine)) for engine in self.engines}

    def to_json(self) -> str:
        cases = [asdict(case) for case in self.cases]
        head = {"verdict": asdict(self.verdict()), "vocabulary_size": self.vocabulary_size}
        return json.dumps({**head, "summary": self.summary(), "cases": cases})

    def to_html(self) -> str:
        """One page with plots, which loads nothing and runs no script."""
        timings = {engine: self.timings(engine) for engine in self.engines}
        return render_page(self.verdict(), self.summary(), timings, self.cases, self.vocabulary_size)

    def _timed_cases(self) -> list[CaseReport]:
        # An engine that passes nothing must not take the others' figures away.
        timed = [engine for engine in self.engines if any(case.results[engine].cold for case in self.cases)]
        return [case for case in self.cases if timed and all(case.results[engine].cold for engine in timed)]

    def _figures(self, engine: str) -> Iterator[tuple[str, Any]]:
        results = [case.results[engine] for case in self.cases]
        yield "cases", len(results)
        yield "compiled", sum(result.first is not None for result in results)
        for outcome in OUTCOMES:
            yield outcome, sum(result.outcome == outcome for result in results)
        yield "valid texts blocked", sum(len(result.blocked) for result in results)
        for cause in CAUSES:
            yield f"blocked for {cause}", sum(cause in causes for result in results for causes in result.causes)
        yield "invalid texts let through", sum(len(result.let_through) for result in results)
        timings = self.timings(engine)
        yield "cases timed", len(timings["first mask"])
        for label, values in timings.items():
            yield f"{label} mean (µs)", float(np.mean(values)) if values else None
            for rank in (50, 99):
                yield f"{label} p{rank} (µs)", float(np.percentile(values, rank)) if values else None
        peak = self.peak_memory[engine]
        yield "peak memory (MB)", peak / 1e6 if peak else None
        if outputs := [output for case in self.cases for output in case.generations.get(engine, ())]:
            yield from _generation_figures(outputs)


def _generation_figures(outputs: list[Generation]) -> Iterator[tuple[str, float | None]]:
    ran = [output for output in outputs if not output.error]
    tokens = sum(output.tokens for output in ran)
    yield "generations", len(outputs)
    yield "generations finished", sum(output.finished for output in ran)
    yield "generations valid", sum(output.valid is True for output in ran)
    yield "tokens per generation", tokens / len(ran) if ran else None
    yield "tokens per second", tokens / sum(output.seconds for output in ran) if ran else None

"""The report as one HTML page."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np

from ..explain.markup import Markup, page, table, tag
from .findings import OUTCOMES, CaseReport
from .verdict import Verdict
from .wording import (
    GLOSSARY,
    TIMING_CAVEAT,
    Summary,
    counted,
    disagreement,
    ending,
    figure_rows,
    folded_differences,
    not_passed,
    reason,
)

_ENGINE_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#777777")
_OUTCOME_COLOURS = dict(zip(OUTCOMES, ("#2e8b57", "#9aa0a6", "#e0a100", "#d93025", "#7b61c9", "#6b3e26"), strict=True))
_STYLE = """
.warning { border-left: 4px solid #e0a100; padding-left: .7rem }
.figures :is(td, th) + * { text-align: right; font-variant-numeric: tabular-nums }
code { display: block; min-width: 14rem }
svg { max-width: 100%; height: auto } svg text { font-size: 12px; fill: currentColor }
.key { white-space: nowrap; margin-right: 1rem; display: inline-block }
.key i { display: inline-block; width: .75em; height: .75em; margin-right: .35em; border-radius: 2px }
"""


def _key(label: str, colour: str) -> Markup:
    return tag("span", tag("i", style=f"background:{colour}"), label, class_="key")


def _outcome_bars(summary: Summary) -> Markup:
    shapes = []
    for row, (engine, figures) in enumerate(summary.items()):
        left, top = 100.0, 28 * row
        shapes.append(tag("text", engine, x=92, y=top + 15, text_anchor="end"))
        for outcome, colour in _OUTCOME_COLOURS.items():
            if count := figures[outcome]:
                width = 290 * count / (figures["cases"] or 1)
                title = tag("title", f"{outcome}: {count}")
                shapes.append(tag("rect", title, x=f"{left:.1f}", y=top, width=f"{width:.1f}", height=22, fill=colour))
                left += width
    height = 28 * len(summary)
    return tag("svg", *shapes, viewBox=f"0 0 400 {height}", width=400, role="img", aria_label="Outcomes by engine")


def _distribution(title: str, series: list[tuple[str, list[float]]]) -> Markup:
    """For each colour, the share of values below a time, on a logarithmic axis."""
    logs = [(colour, np.log10(np.maximum(values, 0.1))) for colour, values in series if values]
    low = math.floor(min(values.min() for _, values in logs))
    high = max(low + 1, math.ceil(max(values.max() for _, values in logs)))

    def x(log: float) -> str:
        return f"{44 + 330 * (log - low) / (high - low):.1f}"

    def y(percent: float) -> str:
        return f"{220 - 1.9 * percent:.1f}"

    shapes = [tag("text", title, x=44, y=16, font_weight="bold")]
    for power in range(low, high + 1):
        unit = min(max(power, 0) // 3, 2)
        label = f"{10.0 ** (power - 3 * unit):g} {('µs', 'ms', 's')[unit]}"
        shapes.append(tag("line", x1=x(power), x2=x(power), y1=y(0), y2=y(100), stroke="#8884"))
        shapes.append(tag("text", label, x=x(power), y=238, text_anchor="middle"))
    for percent in (0, 50, 100):
        shapes.append(tag("line", x1=x(low), x2=x(high), y1=y(percent), y2=y(percent), stroke="#8884"))
        shapes.append(tag("text", f"{percent}%", x=38, y=y(percent - 2), text_anchor="end"))
    for colour, values in logs:
        points = " ".join(f"{x(log)},{y(i / 2)}" for i, log in enumerate(np.percentile(values, np.arange(201) / 2)))
        shapes.append(tag("polyline", points=points, fill="none", stroke=colour, stroke_width=2))
    return tag("svg", *shapes, viewBox="0 0 400 250", width=400, role="img", aria_label=title)


def _speed(timings: Mapping[str, Mapping[str, list[float]]]) -> Iterator[Markup]:
    if not any(series["first mask"] for series in timings.values()):
        return
    yield tag("h2", "Speed")
    colours = {engine: _ENGINE_COLOURS[i % len(_ENGINE_COLOURS)] for i, engine in enumerate(timings)}
    yield tag("p", "The share that took less than a given time; further left is faster.")
    yield tag("p", TIMING_CAVEAT)
    yield tag("p", *(_key(engine, colour) for engine, colour in colours.items()))
    for label in next(iter(timings.values())):
        yield _distribution(label, [(colours[engine], series[label]) for engine, series in timings.items()])


def _findings(cases: list[CaseReport]) -> Iterator[Markup]:
    faults = [
        (name, engine, _key(result.outcome, _OUTCOME_COLOURS[result.outcome]), tag("code", reason(result)))
        for name, engine, result in not_passed(cases)
    ]
    differences = [
        (
            case.id,
            " / ".join(difference.engines),
            str(difference.position),
            tag("code", ending(difference.text_so_far, 60)),
            tag("div", *(tag("code", line) for line in disagreement(difference))),
        )
        for case in cases
        for difference in case.differences
    ]
    generations = [
        (
            case.id,
            engine,
            str(output.seed),
            {True: "valid", False: "invalid", None: "not judged"}[output.valid] if output.finished else "unfinished",
            tag("code", output.error or output.text),
        )
        for case in cases
        for engine, outputs in case.generations.items()
        for output in outputs
    ]
    folded = folded_differences(cases)
    for title, notes, header, rows in (
        ("Cases not passed", [], ("case", "engine", "outcome", "why"), faults),
        ("First difference between masks", folded, ("case", "engines", "token", "text so far", "tokens"), differences),
        ("Generations", [], ("case", "engine", "seed", "verdict", "text"), generations),
    ):
        if notes or rows:
            yield tag("h2", title)
        yield from (tag("p", note) for note in notes)
        if rows:
            yield table(header, rows)


def render_page(
    verdict: Verdict,
    summary: Summary,
    timings: Mapping[str, Mapping[str, list[float]]],
    cases: list[CaseReport],
    vocabulary_size: int,
) -> str:
    texts = f"{sum(c.valid_texts for c in cases):,} valid and {sum(c.invalid_texts for c in cases):,} invalid texts"
    return page(
        "Grammar engines compared",
        _STYLE,
        tag("h2", verdict.headline),
        tag("ul", *(tag("li", line) for line in verdict.reasons)),
        *(tag("p", line, class_="warning") for line in verdict.warnings),
        tag("p", f"{counted(len(cases), 'case')} with {texts}, on a vocabulary of {vocabulary_size:,} tokens."),
        tag("h2", "Outcomes"),
        tag("p", *(_key(outcome, colour) for outcome, colour in _OUTCOME_COLOURS.items())),
        _outcome_bars(summary),
        *_speed(timings),
        tag("h2", "Figures"),
        tag("p", " ".join(GLOSSARY)),
        table(("", *summary), figure_rows(summary), class_="figures"),
        *_findings(cases),
    )

"""The report as one HTML page. Text gets into it through `_tag` alone, which escapes it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from html import escape

import numpy as np

from .findings import OUTCOMES, CaseReport
from .wording import TIMING_CAVEAT, disagreement, ending, figure, printable, reason

_ENGINE_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#777777")
_OUTCOME_COLOURS = dict(zip(OUTCOMES, ("#2e8b57", "#9aa0a6", "#e0a100", "#d93025", "#7b61c9", "#6b3e26"), strict=True))
_STYLE = """
:root { color-scheme: light dark }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; display: block; overflow-x: auto }
th, td { padding: .25rem .8rem; border-bottom: 1px solid #8884; text-align: left; vertical-align: top }
.figures :is(td, th) + * { text-align: right; font-variant-numeric: tabular-nums }
code { font-size: 13px; overflow-wrap: anywhere; white-space: pre-wrap; display: block }
svg { max-width: 100%; height: auto } svg text { font-size: 12px; fill: currentColor }
.key { white-space: nowrap; margin-right: 1rem; display: inline-block }
.key i { display: inline-block; width: .75em; height: .75em; margin-right: .35em; border-radius: 2px }
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"

Summary = Mapping[str, Mapping[str, float | None]]


class _Markup(str):
    """Text that is HTML already."""


def _tag(name: str, *children: str, **attributes: object) -> _Markup:
    pairs = "".join(f' {key.strip("_").replace("_", "-")}="{escape(str(value))}"' for key, value in attributes.items())
    inside = "".join(child if isinstance(child, _Markup) else escape(printable(child)) for child in children)
    return _Markup(f"<{name}{pairs}>{inside}</{name}>")


def _table(header: Iterable[str], rows: Iterable[Iterable[str]], **attributes: object) -> _Markup:
    body = (_tag("tr", *(_tag("td", cell) for cell in row)) for row in rows)
    return _tag("table", _tag("tr", *(_tag("th", cell) for cell in header)), *body, **attributes)


def _key(label: str, colour: str) -> _Markup:
    return _tag("span", _tag("i", style=f"background:{colour}"), label, class_="key")


def _outcome_bars(summary: Summary) -> _Markup:
    shapes = []
    for row, (engine, figures) in enumerate(summary.items()):
        left, top = 100.0, 28 * row
        shapes.append(_tag("text", engine, x=92, y=top + 15, text_anchor="end"))
        for outcome, colour in _OUTCOME_COLOURS.items():
            if count := figures[outcome]:
                width = 690 * count / (figures["cases"] or 1)
                title = _tag("title", f"{outcome}: {count}")
                shapes.append(_tag("rect", title, x=f"{left:.1f}", y=top, width=f"{width:.1f}", height=22, fill=colour))
                left += width
    height = 28 * len(summary)
    return _tag("svg", *shapes, viewBox=f"0 0 800 {height}", width=800, role="img", aria_label="Outcomes by engine")


def _distribution(title: str, series: list[tuple[str, list[float]]]) -> _Markup:
    """For each colour, the share of values below a time, on a logarithmic axis."""
    logs = [(colour, np.log10(np.maximum(values, 0.1))) for colour, values in series if values]
    low = math.floor(min(values.min() for _, values in logs))
    high = max(low + 1, math.ceil(max(values.max() for _, values in logs)))

    def x(log: float) -> str:
        return f"{44 + 330 * (log - low) / (high - low):.1f}"

    def y(percent: float) -> str:
        return f"{220 - 1.9 * percent:.1f}"

    shapes = [_tag("text", title, x=44, y=16, font_weight="bold")]
    for power in range(low, high + 1):
        unit = min(max(power, 0) // 3, 2)
        label = f"{10.0 ** (power - 3 * unit):g} {('µs', 'ms', 's')[unit]}"
        shapes.append(_tag("line", x1=x(power), x2=x(power), y1=y(0), y2=y(100), stroke="#8884"))
        shapes.append(_tag("text", label, x=x(power), y=238, text_anchor="middle"))
    for percent in (0, 50, 100):
        shapes.append(_tag("line", x1=x(low), x2=x(high), y1=y(percent), y2=y(percent), stroke="#8884"))
        shapes.append(_tag("text", f"{percent}%", x=38, y=y(percent - 2), text_anchor="end"))
    for colour, values in logs:
        points = " ".join(f"{x(log)},{y(i / 2)}" for i, log in enumerate(np.percentile(values, np.arange(201) / 2)))
        shapes.append(_tag("polyline", points=points, fill="none", stroke=colour, stroke_width=2))
    return _tag("svg", *shapes, viewBox="0 0 400 250", width=400, role="img", aria_label=title)


def _speed(timings: Mapping[str, Mapping[str, list[float]]]) -> Iterator[_Markup]:
    yield _tag("h2", "Speed")
    if not any(series["first mask"] for series in timings.values()):
        yield _tag("p", "No case has a valid text that every engine can generate, so nothing was timed.")
        return
    colours = {engine: _ENGINE_COLOURS[i % len(_ENGINE_COLOURS)] for i, engine in enumerate(timings)}
    yield _tag("p", "The share that took less than a given time; further left is faster.")
    yield _tag("p", TIMING_CAVEAT)
    yield _tag("p", *(_key(engine, colour) for engine, colour in colours.items()))
    for label in next(iter(timings.values())):
        yield _distribution(label, [(colours[engine], series[label]) for engine, series in timings.items()])


def _findings(cases: list[CaseReport]) -> Iterator[_Markup]:
    faults = [
        (case.id, engine, _key(result.outcome, _OUTCOME_COLOURS[result.outcome]), _tag("code", reason(result)))
        for case in cases
        for engine, result in case.results.items()
        if result.outcome != "passed"
    ]
    differences = [
        (
            case.id,
            " / ".join(difference.engines),
            str(difference.position),
            _tag("code", ending(difference.text_so_far, 60)),
            _tag("div", *(_tag("code", line) for line in disagreement(difference))),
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
            _tag("code", output.error or output.text),
        )
        for case in cases
        for engine, outputs in case.generations.items()
        for output in outputs
    ]
    for title, header, rows in (
        ("Cases not passed", ("case", "engine", "outcome", "why"), faults),
        ("First difference between masks", ("case", "engines", "token", "text so far", "tokens"), differences),
        ("Generations", ("case", "engine", "seed", "verdict", "text"), generations),
    ):
        if rows:
            yield _tag("h2", title)
            yield _table(header, rows)


def render_page(
    summary: Summary, timings: Mapping[str, Mapping[str, list[float]]], cases: list[CaseReport], vocabulary_size: int
) -> str:
    labels = next(iter(summary.values()))
    rows = [(label, *(figure(figures[label]) for figures in summary.values())) for label in labels]
    texts = f"{sum(c.valid_texts for c in cases):,} valid and {sum(c.invalid_texts for c in cases):,} invalid texts"
    body = _tag(
        "body",
        _tag("h1", "Grammar engines compared"),
        _tag("p", f"{len(cases):,} cases with {texts}, on a vocabulary of {vocabulary_size:,} tokens."),
        _tag("h2", "Outcomes"),
        _tag("p", *(_key(outcome, colour) for outcome, colour in _OUTCOME_COLOURS.items())),
        _outcome_bars(summary),
        *_speed(timings),
        _tag("h2", "Figures"),
        _table(("", *summary), rows, class_="figures"),
        *_findings(cases),
    )
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Grammar engines compared</title><style>{_STYLE}</style></head>{body}</html>\n"
    )

"""A trace for the terminal, and as a page."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .markup import Markup, page, printable, table, tag
from .trace_steps import OVERRIDDEN, Place, Step, Wanted
from .wording import counted

# The share removed above which a token gets each mark: a background on a terminal, and one on the page.
_MARKS = ((0.9, "97;41", "#f28b82"), (OVERRIDDEN, "30;43", "#fdc67a"), (0.1, "30;47", "#fff3b0"))
_NOTABLE = _MARKS[-1][0]
_CONTEXT = 30
_STYLE = """
.output { font: 15px/2.7 monospace; white-space: pre-wrap; overflow-wrap: anywhere }
.output { padding: 1rem; border: 1px solid #8884 }
.output > span { border-right: 1px solid #8886; padding: .15em 0 }
.output rt { font-size: 12px; padding: 0 .3em .4em; white-space: pre; color: CanvasText }
.key { padding: .1em .5em; margin: .1em 0 .1em .5em; display: inline-block }
code { background: #8882; padding: .1em .2em; margin-right: .3em; unicode-bidi: isolate }
td code { overflow-wrap: break-word } .choice { display: inline-block; margin-right: .6em }
h1 { font-size: 1.6rem } h3 { font-size: 1rem; margin: 1.2rem 0 .3rem; overflow-wrap: anywhere }
h3 small { display: block; font-weight: normal }
dl { display: grid; grid-template-columns: 4rem minmax(0, 1fr); gap: .2rem .5rem; margin: 0 }
dt { opacity: .7 } dd { margin: 0 }
"""


def as_text(steps: Sequence[Step], places: Sequence[Place], colour: bool) -> str:
    def marked(step: Step) -> str:
        lines = [printable(line) for line in step.shown.split("\n")]
        if not colour:
            return "⟦" + "\n".join(lines) + "⟧" if step.is_overridden else "\n".join(lines)
        mark = _mark(step)
        return "\n".join(lines) if mark is None else _painted(lines, mark[1])

    key = " ".join(_painted([f" over {least:.0%} "], code) for least, code, _ in reversed(_MARKS))
    lines = [_summary(steps), f"Removed: {key}" if colour else "Such tokens are marked ⟦like this⟧.", ""]
    lines += ["".join(map(marked, _whole_characters(steps))), ""]
    rows = [
        (str(step.index), _percent(step.removed), _quoted(step.token), _wanted(step.wanted))
        for step in steps
        if _mark(step)
    ]
    if rows:
        rows.insert(0, ("token", "removed", "wrote", "the model wanted"))
        width = max(len(row[2]) for row in rows)
        lines += [f"{index:>5}  {removed:>7}  {wrote:{width}}  {wanted}" for index, removed, wrote, wanted in rows]
        lines.append("")
    if places:
        lines.append("Worst places:")
    for place in places:
        lines.append(f"  {printable(place.name)}: {_how_much(place)}")
        if place.before:
            lines.append(f"      after  {_quoted(_context(place))}")
        lines += [f"      wrote  {_quoted(place.wrote)}", f"      wanted {_quoted(place.wanted)}"]
        if wanted := place.steps[0].wanted:
            lines.append(f"      tokens {_wanted(wanted)}")
    return "\n".join(lines).rstrip("\n") + "\n"


def as_html(steps: Sequence[Step], places: Sequence[Place]) -> str:
    keys = (tag("span", f"over {least:.0%}", class_="key", style=_fill(fill)) for least, _, fill in reversed(_MARKS))
    return page(
        "Where the constraint overrode the model",
        _STYLE,
        tag(
            "p",
            _summary(steps),
            " Above such a token stands what the model wanted. Point at any token for its figures.",
        ),
        tag("p", "Probability removed:", *keys),
        tag("div", *map(_token, _whole_characters(steps)), class_="output"),
        *_tables(steps, places),
    )


def _token(step: Step) -> Markup:
    mark = _mark(step)
    *whole_lines, rest = step.shown.split("\n")
    title = "not measured" if step.removed is None else f"{_percent(step.removed)} removed"
    if step.wanted:
        title += f"; the model wanted {_wanted(step.wanted)}"
    first, *others = [*(line + "↵" * bool(mark) for line in whole_lines), rest]
    if step.is_overridden and step.wanted:
        wanted = step.wanted[0].text
        first = tag("ruby", first, tag("rt", wanted.replace(" ", "␣") if wanted.isspace() else wanted))
    parts = (part for line in others for part in (Markup("\n"), line))
    return tag("span", first, *parts, title=title, **({"style": _fill(mark[2])} if mark else {}))


def _tables(steps: Sequence[Step], places: Sequence[Place]) -> Iterator[Markup]:
    tokens = [
        (str(step.index), step.place, _percent(step.removed), tag("code", step.token), _wanted_cell(step.wanted))
        for step in steps
        if _mark(step)
    ]
    if tokens:
        summary = tag("summary", f"Every token at which the mask removed over {_NOTABLE:.0%}")
        yield tag("p")
        yield tag("details", summary, table(("token", "place", "removed", "wrote", "the model wanted"), tokens))
    if places:
        yield tag("h2", "Worst places")
    for place in places:
        yield tag("h3", place.name, tag("small", _how_much(place)))
        lines = [("after", tag("code", _context(place)))] * bool(place.before)
        lines += [("wrote", tag("code", place.wrote)), ("wanted", tag("code", place.wanted))]
        if wanted := place.steps[0].wanted:
            lines.append(("tokens", _wanted_cell(wanted)))
        yield tag("dl", *(part for label, text in lines for part in (tag("dt", label), tag("dd", text))))


def _whole_characters(steps: Sequence[Step]) -> Iterator[Step]:
    """A character that takes several tokens is shown once, with the figures of the worst of them."""
    parts = []
    for step in steps:
        parts.append(step)
        if step.shown:
            yield replace(max(parts, key=lambda part: part.removed or 0), text=step.text, is_end=step.is_end)
            parts = []


def _wanted_cell(wanted: Sequence[Wanted]) -> Markup:
    choices = (tag("span", tag("code", each.text), _percent(each.probability), class_="choice") for each in wanted)
    return tag("span", *choices)


def _summary(steps: Sequence[Step]) -> str:
    if steps and all(step.removed is None for step in steps):
        return f"None of {counted(len(steps), 'token')} was measured. A guide measures the logits given to apply()."
    count = sum(step.is_overridden for step in steps)
    return f"The mask removed most of the model's probability at {count} of {counted(len(steps), 'token')}."


def _how_much(place: Place) -> str:
    more = f", and over half at {counted(len(place.steps) - 1, 'more token')}" if len(place.steps) > 1 else ""
    return f"{_percent(place.steps[0].removed)} removed at token {place.steps[0].index}{more}"


def _context(place: Place) -> str:
    return "…" * (len(place.before) > _CONTEXT) + place.before[-_CONTEXT:]


def _mark(step: Step) -> tuple[float, str, str] | None:
    return next((mark for mark in _MARKS if (step.removed or 0) > mark[0]), None)


def _painted(lines: list[str], code: str) -> str:
    """A line break gets a sign, which can carry the colour."""
    return "\n".join(f"\x1b[{code}m{line}\x1b[0m" for line in [*(line + "↵" for line in lines[:-1]), lines[-1]])


def _fill(colour: str) -> str:
    return f"background:{colour};color:#000"


def _wanted(wanted: Sequence[Wanted]) -> str:
    return ", ".join(f"{_quoted(each.text)} {_percent(each.probability)}" for each in wanted)


def _quoted(text: str) -> str:
    return f"«{printable(text)}»"


def _percent(share: float | None) -> str:
    share = share or 0
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"

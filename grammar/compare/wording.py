"""Findings as text, for the terminal and the page alike."""

from __future__ import annotations

from .findings import Difference, Result

TIMING_CAVEAT = "Times include this package's adapter for each library."


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:.1f}"


def printable(text: str) -> str:
    """The text with control characters and stray bytes escaped, so that it cannot steer a terminal or hide."""

    def escaped(char: str) -> str:
        return f"\\x{ord(char) - 0xDC00:02x}" if "\udc80" <= char <= "\udcff" else ascii(char)[1:-1]

    return "".join(char if char.isprintable() else escaped(char) for char in text)


def ending(text: str, length: int = 120) -> str:
    return ("…" if len(text) > length else "") + printable(text[-length:])


def reason(result: Result) -> str:
    if result.let_through:
        return ending(result.let_through[0])
    if result.blocked:
        return f"stops at the end of {ending(result.blocked[0])}"
    return printable(result.detail[:300])


def disagreement(difference: Difference) -> list[str]:
    """One line for each engine that allows something the other does not."""
    sides = zip(difference.engines, difference.counts, difference.examples, strict=True)
    return [
        f"only {engine} allows {count:,}: " + " ".join(f"«{ending(token, 16)}»" for token in examples)
        for engine, count, examples in sides
        if count
    ]

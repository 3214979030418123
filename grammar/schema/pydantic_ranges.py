"""Patterns for the integers, dates, times and durations within pydantic's bounds, which JSON Schema cannot state."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date, datetime, time, timedelta, timezone
from typing import Any

from pydantic import TypeAdapter

from .string_formats import DATE, LOCAL_TIME

NEVER = "[]"

_SECOND = timedelta(seconds=1)
_ANY_OFFSET = "(?:Z|[+-](?:[01][0-9]|2[0-3]):[0-5][0-9])"
_OFFSETS_IN_USE = (*range(-12, 15), -9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75)
_EPOCH = datetime(2000, 1, 1)
_UNITS = (("D", 86_400), ("H", 3_600), ("M", 60), ("S", 1))
_LONGEST_SECONDS = 10**11


def _duration() -> str:
    """ISO 8601, with few enough digits for the whole to fit a timedelta."""

    def some(*parts: str) -> str:
        starts = (part + "".join(f"(?:{later})?" for later in parts[i + 1 :]) for i, part in enumerate(parts))
        return f"(?:{'|'.join(starts)})"

    days = some("[0-9]{1,5}Y", "[0-9]{1,6}M", "[0-9]{1,6}W", "[0-9]{1,8}D")
    clock = "T" + some("[0-9]{1,5}H", "[0-9]{1,7}M", r"[0-9]{1,9}(?:\.[0-9]{1,6})?S")
    return f"^-?P(?:{days}(?:{clock})?|{clock})$"


def either(patterns: list[str]) -> str:
    return f"(?:{'|'.join(patterns)})" if len(patterns) > 1 else patterns[0] if patterns else NEVER


def integers(low: int, high: int) -> str:
    """The integers from low to high, without leading zeros."""
    choices = ["-" + integers(max(-high, 1), -low)] if low <= min(high, -1) else []
    low = max(low, 0)
    whole = []
    for size in range(len(str(low)), len(str(high)) + 1) if low <= high else ():
        first, last = str(max(low, 10 ** (size - 1) if size > 1 else 0)), str(min(high, 10**size - 1))
        if (first, last) == (str(10 ** (size - 1)), "9" * size):
            whole.append(size - 1)
        else:
            choices.append(_between(first, last, "[0-9]"))
    return either(choices + ([f"[1-9][0-9]{{{whole[0]},{whole[-1]}}}"] if whole else []))


def _between(low: str, high: str, filler: str) -> str:
    """The texts that sort from low to high. These have the same length, and differ only in digits."""
    if low == high:
        return low
    if low[0] == high[0]:
        return low[0] + _between(low[1:], high[1:], filler)
    least, most = ("".join(digit if char.isdigit() else char for char in low[1:]) for digit in "09")
    first, last = int(low[0]) + (low[1:] != least), int(high[0]) - (high[1:] != most)
    choices = [f"[{first}-{last}]" + (f"{filler}{{{len(least)}}}" if least else "")] if first <= last else []
    if low[1:] != least:
        choices.append(low[0] + _between(low[1:], most, filler))
    if high[1:] != most:
        choices.append(high[0] + _between(least, high[1:], filler))
    return either(choices)


def _whole_bounds(bounds: Mapping[str, timedelta], step: timedelta, least: int, most: int) -> tuple[int, int]:
    """The first and last multiple of the step that satisfy gt, ge, lt and le, counted in steps."""
    for name, bound in bounds.items():
        floor, ceiling = bound // step, -(-bound // step)
        least = max(least, {"gt": floor + 1, "ge": ceiling}.get(name, least))
        most = min(most, {"lt": ceiling - 1, "le": floor}.get(name, most))
    return least, most


def _bounds(schema: Mapping[str, Any], kind: type) -> dict[str, Any]:
    given = {name: schema[name] for name in ("gt", "ge", "lt", "le") if schema.get(name) is not None}
    return {name: v if isinstance(v, kind) else TypeAdapter(kind).validate_python(v) for name, v in given.items()}


def _clock_range(bounds: Mapping[str, datetime], zone: timezone, first: datetime, last: datetime, cut: slice) -> str:
    """The local times in a zone that meet the bounds. A naive bound applies to the local time itself."""
    start = _EPOCH.replace(tzinfo=zone)
    gaps = {name: bound - (start if bound.tzinfo else _EPOCH) for name, bound in bounds.items()}
    low, high = _whole_bounds(gaps, _SECOND, (first - _EPOCH) // _SECOND, (last - _EPOCH) // _SECOND)
    if low > high:
        return NEVER
    low_text, high_text = ((_EPOCH + count * _SECOND).isoformat()[cut] for count in (low, high))
    return _between(low_text, high_text, ".") + r"(?:\.0+)?"


def _offset(zone: timezone) -> str:
    text = time(tzinfo=zone).isoformat()[8:].replace("+", r"\+")
    return text if zone.utcoffset(None) else f"(?:Z|{text})"


def date_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    gaps = {name: timedelta(bound.toordinal()) for name, bound in _bounds(schema, date).items()}
    low, high = _whole_bounds(gaps, timedelta(1), 1, date.max.toordinal())
    if schema.get("now_op") == "past":
        high = min(high, date.today().toordinal() - 1)
    elif schema.get("now_op") == "future":
        low = max(low, date.today().toordinal() + 1)
    described = {"type": "string", "format": "date"}
    if (low, high) != (1, date.max.toordinal()):
        days = _between(str(date.fromordinal(low)), str(date.fromordinal(high)), ".") if low <= high else NEVER
        described["pattern"] = f"^{days}$"
    return described


def datetime_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    is_naive = schema.get("tz_constraint") == "naive"
    described: dict[str, Any] = {"type": "string"}
    described |= {"pattern": f"^{DATE}T{LOCAL_TIME}$"} if is_naive else {"format": "date-time"}
    bounds = _bounds(schema, datetime)
    first, last = datetime.min, datetime.max
    # The clock is read to the minute, so that requests in the same minute share a compiled grammar.
    now = datetime.now().astimezone().replace(second=0, microsecond=0)
    present = {"past": {"lt": now}, "future": {"gt": now + timedelta(minutes=2)}}.get(schema.get("now_op", ""), {})
    for limits in filter(None, (bounds, present)):
        if is_naive or not any(bound.tzinfo for bound in limits.values()):
            local = {name: bound.replace(tzinfo=None) for name, bound in limits.items()}
            pattern = _clock_range(local, timezone.utc, first, last, slice(19)) + ("" if is_naive else _ANY_OFFSET)
        else:
            zones = (timezone(timedelta(hours=hours)) for hours in _OFFSETS_IN_USE)
            pattern = either([_clock_range(limits, zone, first, last, slice(19)) + _offset(zone) for zone in zones])
        described = with_pattern(described, f"^{pattern}$")
    return described


def time_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    is_naive = schema.get("tz_constraint") == "naive"
    described = {"type": "string"} | ({"pattern": f"^{LOCAL_TIME}$"} if is_naive else {"format": "time"})
    if not (bounds := {name: datetime.combine(_EPOCH, bound) for name, bound in _bounds(schema, time).items()}):
        return described
    offsets = [offset for bound in bounds.values() if (offset := bound.utcoffset()) is not None]
    zone = timezone(offsets[0]) if offsets else timezone.utc
    clock = _clock_range(bounds, zone, _EPOCH, datetime.combine(_EPOCH, time.max), slice(11, 19))
    return with_pattern(described, f"^{clock}{'' if is_naive else _offset(zone) if offsets else _ANY_OFFSET}$")


def timedelta_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    described = {"type": "string", "pattern": _duration()}
    if not (bounds := _bounds(schema, timedelta)):
        return described
    low, high = _whole_bounds(bounds, _SECOND, -_LONGEST_SECONDS, _LONGEST_SECONDS)
    # The largest unit that is written may overflow the next, as in PT90M.
    choices = [
        sign + ("PT" if start else "P") + _amounts(least, most, start)
        for sign, least, most in (("", max(low, 0), high), ("-", max(-high, 1), -low))
        if least <= most
        for start in range(len(_UNITS))
    ]
    return with_pattern(described, f"^{either(choices)}$")


def _amounts(low: int, high: int, unit: int) -> str:
    """From low to high seconds, in that unit and the smaller ones."""
    if unit == len(_UNITS):
        return ""
    letter, size = _UNITS[unit]
    first, last = -(-low // size), (high + 1) // size - 1
    spans = [(first, last, 0, size - 1)] if first <= last else []
    for count in sorted({low // size, high // size}):
        if not first <= count <= last:
            spans.append((count, count, max(low - count * size, 0), min(high - count * size, size - 1)))
    choices = []
    for least, most, rest_low, rest_high in spans:
        head = f"(?:{integers(least, most)}{letter}){'' if least else '?'}"
        rest = _amounts(rest_low, rest_high, unit + 1)
        choices.append(head + rest if unit else f"{head}(?:T{rest}){'' if rest_low else '?'}")
    return either(choices)


def with_pattern(described: dict[str, Any], pattern: str) -> dict[str, Any]:
    """The schema with one more pattern."""
    if "pattern" not in described:
        return described | {"pattern": pattern}
    return described | {"allOf": [*described.get("allOf", ()), {"pattern": pattern}]}

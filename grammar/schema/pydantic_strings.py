"""Patterns for the types that pydantic reads from a string, where its schema only names a format or says nothing."""

from __future__ import annotations

import json
import math
import string
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

from ..errors import UnsupportedFeature
from .pydantic_patterns import literal
from .pydantic_ranges import either, integers
from .string_formats import FORMATS, HEX, IPV4

Schema = dict[str, Any]

_WHOLE = "(?:0|[1-9][0-9]{0,17})"
_UNSIGNED = rf"{_WHOLE}(?:\.[0-9]{{1,18}})?"
_FLOAT = f"{_UNSIGNED}(?:[Ee][+-]?[0-9]{{1,2}})?"
COMPLEX = f"-?{_FLOAT}(?:j|[+-]{_FLOAT}j)?"

_IPV6 = FORMATS["ipv6"].written
_IPV4_INTERFACE = f"{IPV4}(?:/{integers(0, 32)})?"
_IPV6_INTERFACE = f"{_IPV6}(?:/{integers(0, 128)})?"

_WEB_SCHEMES = ("ftp", "http", "https", "ws", "wss")
_LABEL_REST = "[A-Za-z0-9_]*(?:-+[A-Za-z0-9_]+)*"
_DOMAIN = rf"(?:[A-Za-z0-9]{_LABEL_REST}\.)*[A-Za-z]{_LABEL_REST}"
_PORT = f"(?::{integers(0, 65_535)})?"
_URL_CHAR = "[A-Za-z0-9._~!$&'()*+;=:%-]"
_RESERVED_DOMAINS = ("arpa", "invalid", "local", "localhost", "onion", "test")

_JSON_DEPTH = 3
_JSON_SCALARS = {
    "null": "null",
    "boolean": "(?:true|false)",
    "number": f"-?{_FLOAT}",
    "string": r'"(?:[^"\\\u0000-\u001f]|\\["\\/bfnrt])*"',
}
_NOTES = {"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "discriminator"}
_INTEGER_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}


def text_schema(pattern: str) -> Schema:
    return {"type": "string", "pattern": f"^{pattern}$"}


def _ipv4_network() -> str:
    """The bits after the prefix are zero."""
    octet, choices = integers(0, 255), [f"{IPV4}(?:/32)?"]
    for prefix in range(32):
        full, bits = divmod(prefix, 8)
        last = either([str(value) for value in range(0, 256, 256 >> bits)])
        choices.append(rf"(?:{octet}\.){{{full}}}{last}(?:\.0){{{3 - full}}}/{prefix}")
    return either(choices)


def _ipv6_network() -> str:
    group, choices = f"{HEX}{{1,4}}", [f"{_IPV6}(?:/128)?", f"::/{integers(0, 127)}"]
    for prefix in range(1, 128):
        full, bits = divmod(prefix, 16)
        zeros, spare = divmod(16 - bits, 4)
        digits = "".join(digit for digit in string.hexdigits if int(digit, 16) % (1 << spare) == 0)
        # A group that fits this prefix fits every longer one.
        last = f"{HEX}{{0,{3 - zeros}}}[{digits}]{'0' * zeros}" if bits else None
        lengths = integers(prefix, 127)
        if last:
            choices.append(f"(?:{group}:){{{full}}}{last}{'::' * (full < 7)}/{lengths}")
        else:
            choices.append(f"(?:{group}:){{{full}}}:/{lengths}")
    return either(choices)


def _word_except(words: Iterable[str], alphabet: str, longest: int, *, may_end: bool = False) -> str:
    """A word of the lower-case alphabet, in either case, that is none of the given ones. It needs no lookahead."""
    words = list(words)
    starts = sorted({word[0] for word in words if word})

    def any_of(chars: Iterable[str]) -> str:
        return f"[{''.join(sorted({*chars, *map(str.upper, chars)}, key=lambda char: (char == '-', char)))}]"

    choices = [f"{any_of(set(alphabet).difference(starts))}{any_of(alphabet)}{{0,{longest - 1}}}"]
    for start in starts:
        rests = [word[1:] for word in words if word[:1] == start]
        choices.append(any_of(start) + _word_except(rests, alphabet, longest - 1, may_end=True))
    return f"(?:{'|'.join(choices)}){'?' * (may_end and '' not in words)}"


def _email() -> str:
    """An address that email-validator takes: stricter than the RFC about hyphens, lengths and the last label."""
    atom = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
    label = "[A-Za-z0-9](?:[A-Za-z0-9]{0,62}|(?:-?[A-Za-z0-9]){1,31})"
    return rf"{atom}(?:\.{atom})*@(?:{label}\.)+{_word_except(_RESERVED_DOMAINS, string.ascii_lowercase, 63)}"


def _time_zone() -> Schema:
    from zoneinfo import available_timezones

    return {"enum": sorted(available_timezones())}


_FORMATS: dict[str, Callable[[], Schema]] = {
    "ipvanyaddress": lambda: text_schema(either([IPV4, _IPV6])),
    "ipv4interface": lambda: text_schema(_IPV4_INTERFACE),
    "ipv6interface": lambda: text_schema(_IPV6_INTERFACE),
    "ipvanyinterface": lambda: text_schema(either([_IPV4_INTERFACE, _IPV6_INTERFACE])),
    "ipv4network": lambda: text_schema(_ipv4_network()),
    "ipv6network": lambda: text_schema(_ipv6_network()),
    "ipvanynetwork": lambda: text_schema(either([_ipv4_network(), _ipv6_network()])),
    "fraction": lambda: text_schema(f"-?(?:{_UNSIGNED}|{_WHOLE}/[1-9][0-9]{{0,17}})"),
    "email": lambda: text_schema(_email()) | {"maxLength": 254},
    "name-email": lambda: (
        text_schema(rf"(?:{_email()}|(?:[A-Za-zÀ-ÖØ-öø-ž0-9'-]+ )+<{_email()}>)") | {"maxLength": 254}
    ),
    "zoneinfo": _time_zone,
}


@cache
def format_schema(name: str) -> Schema:
    """What to add to a schema that has one of pydantic's formats."""
    return _FORMATS[name]() if name in _FORMATS else {}


def url_pattern(schema: Mapping[str, Any]) -> str:
    """What the URL standard, which pydantic follows, asks beyond the `uri` format."""
    host = rf"(?:{_DOMAIN}|{IPV4}|\[{_IPV6}\])"
    server = f"(?:{_URL_CHAR}+@)?{host}{_PORT}"
    rest = "(?:[/?#].*)?"
    needs_host = schema.get("host_required") and not schema.get("default_host")
    if schema["type"] == "multi-host-url":
        needs_host = True
        server, rest = f"{server}(?:,{server})*", f"(?:[/?#](?:{_URL_CHAR}|[/?#@,])*)?"
    allowed = schema.get("allowed_schemes") or []
    choices = []
    if web := [scheme for scheme in _WEB_SCHEMES if scheme in allowed or not allowed]:
        choices.append(f"{either(web)}://{server}{rest}")
    if "file" in allowed or not allowed:
        choices.append(f"file://{_DOMAIN}/[^:]*" if needs_host else f"file://(?:{_DOMAIN})?/.*")
    others = [literal(scheme) for scheme in allowed if scheme not in (*_WEB_SCHEMES, "file")]
    if not allowed:
        others = [_word_except((*_WEB_SCHEMES, "file"), string.ascii_lowercase + string.digits + "+.-", 40)]
    if others:
        choices.append(f"{either(others)}://(?:{server}){'' if needs_host else '?'}{rest}")
        if not (allowed or needs_host):
            choices.append(f"{others[0]}:/?[^/].*")
    return f"^{either(choices)}$"


def base64_pattern(least: int, most: int | None, *, is_url_safe: bool, is_text: bool = False) -> str:
    """Padded Base64 of that many bytes. Those of a text are ASCII, so that they decode."""
    alphabet = string.ascii_uppercase + string.ascii_lowercase + string.digits + ("-_" if is_url_safe else "+/")

    def digit(zero_bits: int) -> str:
        return "[" + "".join(char for i, char in enumerate(alphabet) if not i & zero_bits).replace("-", r"\-") + "]"

    first, second, third = (0b100000, 0b001000, 0b000010) if is_text else (0, 0, 0)
    group = digit(first) + digit(second) + digit(third) + digit(0)
    tails = ("", f"{digit(first)}{digit(second | 0b1111)}==", f"{digit(first)}{digit(second)}{digit(third | 0b11)}=")
    choices = []
    for size, tail in enumerate(tails):
        low, high = max(math.ceil((least - size) / 3), 0), None if most is None else (most - size) // 3
        if high is None or low <= high:
            choices.append(f"(?:{group}){{{low},{'' if high is None else high}}}{tail}")
    return f"^{either(choices)}$"


def number_pattern(described: Schema) -> str:
    """A number of this schema, inside a string. Only the bounds of an integer are applied."""
    if described["type"] == "number":
        return f"-?{_UNSIGNED}"
    huge = 10**18
    low = max(math.ceil(described.get("minimum", -huge)), math.floor(described.get("exclusiveMinimum", -huge)) + 1)
    high = min(math.floor(described.get("maximum", huge)), math.ceil(described.get("exclusiveMaximum", huge)) - 1)
    return integers(low, high)


def json_pattern(described: Any, resolve: Callable[[Schema], Schema], depth: int = 0) -> str:
    """JSON text of a schema, for the inside of a `Json` string. What a pattern cannot say is refused."""

    def inner(part: Any) -> str:
        return json_pattern(part, resolve, depth + 1)

    def listed(item: str) -> str:
        return f"(?:{item}(?:, ?{item})*)?"

    described = {} if described is True else resolve(described)
    keywords, kind = described.keys() - _NOTES - {"type"}, described.get("type")
    if depth > 4 * _JSON_DEPTH:
        raise UnsupportedFeature("the type inside Json[...] is recursive or too deep; use the type itself")
    if "enum" in keywords or "const" in keywords:
        values = described["enum"] if "enum" in keywords else [described["const"]]
        return either([literal(json.dumps(value, ensure_ascii=False)) for value in values])
    if keywords == {"anyOf"}:
        return either([inner(branch) for branch in described["anyOf"]])
    if not keywords and kind is None:
        nested = [inner({"type": "array"}), inner({"type": "object"})] if depth < 2 * _JSON_DEPTH else []
        return either([*_JSON_SCALARS.values(), *nested])
    if not keywords and kind in _JSON_SCALARS:
        return _JSON_SCALARS[kind]
    if kind == "integer" and keywords <= _INTEGER_BOUNDS:
        return number_pattern(described)
    if kind == "array" and keywords <= {"items"}:
        return rf"\[{listed(inner(described.get('items', True)))}\]"
    if kind == "object" and keywords <= {"additionalProperties"}:
        member = f"{_JSON_SCALARS['string']}: ?{inner(described.get('additionalProperties', True))}"
        return rf"\{{{listed(member)}\}}"
    if kind == "object" and keywords <= {"properties", "required", "additionalProperties"}:
        choices: list[str] = []
        may_be_empty = True
        for name, value in described.get("properties", {}).items():
            member = f"{literal(json.dumps(name, ensure_ascii=False))}: ?{inner(value)}"
            is_optional = name not in described.get("required", ())
            choices = [f"{either(choices)}(?:, ?{member}){'?' * is_optional}"] if choices else []
            choices += [member] * may_be_empty
            may_be_empty &= is_optional
        return rf"\{{(?:{'|'.join(choices)}){'?' * may_be_empty}\}}"
    raise UnsupportedFeature(f"{', '.join(sorted(keywords))} cannot be enforced inside Json[...]; use the type itself")

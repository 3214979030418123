"""A JSON Schema as text: written from what callers hold, and read back within limits."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any, NoReturn, get_origin

from ..errors import GrammarError, InvalidGrammar, LimitExceeded
from ..limits import Limits

_TOO_DEEP = "the schema is nested too deeply to read (max_nesting)"
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_SQUARE_TO_CURLY = bytes.maketrans(b"[]", b"{}")
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'{}[]"')
_SLIPS = (
    ("'|True|False|None", "this looks like Python's spelling, so write it with json.dumps"),
    ("```", "remove the Markdown code fence around it"),
    (r"/[/*]", "JSON has no comments"),
    (r",?\s*[}\]]", "look for a comma too many before this bracket"),
    (r"[?!]?[\w-]+\s*::=|\??start\s*:", "this is a grammar; send it as one"),
    (r"\S+\.json\s*\Z", "this is the name of a file; send the text in it"),
)


class _NotFinite(Exception):
    """JSON text holds NaN or Infinity, which Python reads and JSON lacks."""


def _reject_constant(name: str) -> NoReturn:
    raise _NotFinite(name)


def _as_dict(value: object) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(type(value).__name__)


_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, allow_nan=False, default=_as_dict)
_EXACT_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=_reject_constant)


def pointer(path: Iterable[object]) -> str:
    """The JSON pointer of some keys and indexes, as a URI fragment."""
    return "#" + "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def walk(root: object) -> Iterator[tuple[object, list[object]]]:
    """Every value in a document, with its path. The path is valid until the next step."""
    path: list[object] = []
    stack: list[Iterator[tuple[object, object]]] = []
    value = root
    while True:
        yield value, path
        if isinstance(value, Mapping | list | tuple):
            stack.append(iter(value.items()) if isinstance(value, Mapping) else enumerate(value))
        while stack and (step := next(stack[-1], None)) is None:
            stack.pop()
        if not stack or step is None:
            return
        path[len(stack) - 1 :] = [step[0]]
        value = step[1]


def has_surrogate(text: str) -> bool:
    """Whether the text holds half of a UTF-16 pair, which no UTF-8 output can."""
    return not text.isascii() and _SURROGATE.search(text) is not None


def write_schema(schema: object) -> str:
    """The text of a schema given as plain data, or as JSON in a str or bytes."""
    if isinstance(schema, bytes | bytearray):
        from ..syntax import decode_source

        schema = decode_source(bytes(schema))
    if isinstance(schema, str):
        return _checked_text(schema.removeprefix("\ufeff"))
    if not isinstance(schema, dict | bool | Mapping):
        is_type = isinstance(schema, type) or get_origin(schema) is not None
        found = "a type; wrap it in pydantic.TypeAdapter" if is_type else type(schema).__name__
        raise InvalidGrammar(f"a schema is a dict, a bool, JSON text or a pydantic model, not {found}")
    try:
        text = _ENCODER.encode(schema)
    except RecursionError:
        raise _flaw(schema) or LimitExceeded(_TOO_DEEP) from None
    except (TypeError, ValueError) as error:
        raise _flaw(schema) or InvalidGrammar(f"the schema is not JSON: {error}") from None
    if has_surrogate(text) and (flaw := _flaw(schema)):
        raise flaw
    return text


def parse_schema(text: str, limits: Limits) -> Any:
    """The data of text from `write_schema`. A number with a point or an exponent is a Decimal."""
    if len(text) > limits.max_size:
        raise LimitExceeded(f"the schema has {len(text):,} characters; max_size is {limits.max_size:,}")
    if _is_deeper(text, limits.max_nesting):
        raise LimitExceeded(f"the schema is nested deeper than max_nesting ({limits.max_nesting})")
    return _parse(text)


def _parse(text: str) -> Any:
    try:
        return _EXACT_DECODER.decode(text)
    except json.JSONDecodeError as error:
        hint = next((f"; {hint}" for start, hint in _SLIPS if re.compile(start).match(text, error.pos)), "")
        raise _error_at(text, error.pos, f"the schema is not JSON: {error.msg.removesuffix(' at')}{hint}") from None
    except RecursionError:
        raise LimitExceeded(_TOO_DEEP) from None
    except _NotFinite as error:
        tokens = re.finditer(r'"[^"\\]*(?:\\.[^"\\]*)*"|NaN|-?Infinity', text)
        at = next(token.start() for token in tokens if not token[0].startswith('"'))
        raise _error_at(text, at, f"{error} is not a JSON number") from None
    except (ValueError, ArithmeticError):
        raise InvalidGrammar("the schema holds a number that is too long to read") from None


def _error_at(text: str, offset: int, message: str) -> GrammarError:
    from ..syntax.source import error_at

    return error_at(text, offset, message)


def _checked_text(text: str) -> str:
    schema = _parse(text)
    if not isinstance(schema, dict | bool):
        hint = "; this one was encoded twice" if isinstance(schema, str) and schema.lstrip().startswith("{") else ""
        raise InvalidGrammar(f"a schema is an object, true or false{hint}", "#")
    if has_surrogate(text) or _ESCAPED_SURROGATE.search(text):
        for value, path in walk(schema):
            if flaw := _surrogate_flaw(value, path):
                raise flaw
        if has_surrogate(text):
            raise InvalidGrammar("a lone surrogate is not a character")
    return text


def _is_deeper(text: str, levels: int) -> bool:
    """Whether brackets nest deeper than that. Byte operations only: a walk would cost more than the compile."""
    if len(text) <= 2 * levels or text.count("{") + text.count("[") <= levels:
        return False
    data = text.encode()
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = data.translate(_SQUARE_TO_CURLY, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])
    while 0 <= 2 * levels < len(brackets):
        brackets = brackets.replace(b"{}", b"")
        levels -= 1
    return levels < 0


def _surrogate_flaw(value: object, path: list[object]) -> GrammarError | None:
    if any(isinstance(text, str) and has_surrogate(text) for text in (value, *path[-1:])):
        place = pointer(path).encode(errors="backslashreplace").decode()
        return InvalidGrammar("a lone surrogate is not a character", place)
    return None


def _flaw(schema: object) -> GrammarError | None:
    """The first thing in the data that JSON cannot hold."""
    ancestors: dict[int, None] = {}
    for value, path in walk(schema):
        while len(ancestors) > len(path):
            ancestors.popitem()
        if id(value) in ancestors:
            return InvalidGrammar("the schema contains itself; write recursion with $ref", pointer(path))
        ancestors[id(value)] = None
        if flaw := _surrogate_flaw(value, path):
            return flaw
        if isinstance(value, float) and not math.isfinite(value):
            return InvalidGrammar(f"{value} is not a JSON number", pointer(path))
        if not isinstance(value, Mapping | list | tuple | str | int | float | None):
            return InvalidGrammar(f"a value of type {type(value).__name__} is not JSON", pointer(path))
    return None

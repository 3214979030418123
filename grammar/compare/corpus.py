"""Cases to compare on, and the files that hold them."""

from __future__ import annotations

import gzip
import json
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

from ..constraints import Choice, Constraint, Ebnf, JsonSchema, Regex
from ..errors import GrammarError
from ..syntax import decode_source
from ..syntax.source import error_at, pattern_in_file

_DIALECTS = ("gbnf", "lark", "kbnf")
_BUILDERS: dict[str, Any] = {"json_schema": JsonSchema, "regex": Regex, "choice": Choice, "ebnf": Ebnf}
_KINDS_BY_SUFFIX = {".json": "json_schema"} | {f".{kind}": kind for kind in ("regex", "ebnf", *_DIALECTS)}
_LINES_SUFFIXES = (".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz")
_VALIDITY_BY_FIELD = {"accept": True, "valid": True, "reject": False, "invalid": False}
_FIELDS = ("id", "schema", "kind", "source", "options", "prompt", "tests", *_VALIDITY_BY_FIELD)
_NOT_BLANK = re.compile(r"[^\s\ufeff]")  # Joined files have a BOM each.


@dataclass(frozen=True)
class Case:
    """A constraint, with texts that satisfy it and texts that do not. `prompt` is for comparing generations."""

    id: str
    constraint: Constraint | GrammarError
    """An error stands for a constraint too malformed to be built, which every engine counts as refused."""
    _: KW_ONLY
    valid: tuple[str, ...] = ()
    invalid: tuple[str, ...] = ()
    prompt: str | None = None


def load_corpus(path: str | PathLike[str], **schema_options: Any) -> list[Case]:
    """Read JSON Lines (plain or gzipped), one schema or grammar file, or a folder of such files.

    `schema_options` are the options of `JsonSchema` for the cases that do not set them.
    """
    path = Path(path).expanduser()
    if path.is_dir():
        files = {file.relative_to(path).as_posix(): file for file in sorted(path.rglob("*")) if file.is_file()}
        files = {name: file for name, file in files.items() if _belongs_to_corpus(name)}
    else:
        files = {path.name: path}
    cases = [case for name, file in files.items() for case in _read_file(file, name, schema_options)]
    if not cases:
        raise ValueError(f"{path} holds no cases")
    return cases


def _belongs_to_corpus(name: str) -> bool:
    """Hidden files are those of tools, such as the `._name.json` that macOS leaves beside each file."""
    return "/." not in f"/{name}" and name.lower().endswith((*_KINDS_BY_SUFFIX, *_LINES_SUFFIXES))


def _read_file(path: Path, name: str, schema_options: Mapping[str, Any]) -> Iterator[Case]:
    suffix = path.suffix.lower()
    kind = _KINDS_BY_SUFFIX.get(suffix)
    try:
        data = path.read_bytes()
        text = decode_source(gzip.decompress(data) if suffix == ".gz" else data)
        if kind == "regex":
            text = pattern_in_file(text)
    except (EOFError, gzip.BadGzipFile, zlib.error, GrammarError) as error:
        if not (kind and isinstance(error, GrammarError)):
            raise ValueError(f"{path} cannot be read: {error}") from error
        yield Case(name, error)
        return
    if kind and not (suffix == ".json" and _starts_with_case(text)):
        yield Case(name, _constraint(kind, text, {}, schema_options))
        return
    place = "line 1"
    try:
        for place, record in _records(text):
            yield _read_record(record, f"{name}, {place}" if kind else place, schema_options)
    except json.JSONDecodeError as error:
        shown = error_at(text, error.pos, f"not JSON: {error.msg.removesuffix(' at')}")
        raise ValueError(f"{path}, {shown}") from error
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        problem = f"the field {error} is missing" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"{path}, {place}: {problem}") from error


def _records(text: str) -> Iterator[tuple[str, Any]]:
    """Each JSON value, or each item of an array, with its place. A value may take several lines."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while found := _NOT_BLANK.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        value, end = decoder.raw_decode(text, start)
        if isinstance(value, list) and value:
            yield from ((f"line {line}, item {number}", item) for number, item in enumerate(value, 1))
        else:
            yield f"line {line}", value


def _starts_with_case(text: str) -> bool:
    """Whether a .json file holds cases. Read as a schema, a case would allow any value."""
    with suppress(ValueError, RecursionError):
        _, first = next(_records(text), ("", None))
        if isinstance(first, dict) and "type" not in first and "$schema" not in first:
            return {"kind", "source"} <= first.keys() or ("schema" in first and "name" not in first)
    return False


def _read_record(record: Any, default_id: str, schema_options: Mapping[str, Any]) -> Case:
    if not isinstance(record, dict):
        raise TypeError("a case is a JSON object")
    record = {field: value for field, value in record.items() if value is not None}
    for field in record.keys() - _FIELDS:
        if meant := get_close_matches(field.strip().lower(), _FIELDS, 1, 0.75):
            raise ValueError(f"the field {field!r} is unknown; did you mean {meant[0]!r}?")
    if "schema" not in record:
        kind, source = record["kind"], record["source"]
    elif "source" in record or record.get("kind", "json_schema") != "json_schema":
        raise ValueError("a case has either a schema, or a kind and a source")
    else:
        kind, source = "json_schema", record["schema"]
    if not isinstance(prompt := record.get("prompt"), str | None):
        raise TypeError("a prompt is a string")
    examples = list(_examples(record, is_json=kind == "json_schema"))
    return Case(
        str(record.get("id", default_id)),
        _constraint(kind, source, record.get("options", {}), schema_options),
        valid=tuple(text for is_valid, text in examples if is_valid),
        invalid=tuple(text for is_valid, text in examples if not is_valid),
        prompt=prompt,
    )


def _examples(record: dict[str, Any], *, is_json: bool) -> Iterator[tuple[bool, str]]:
    tests = record.get("tests", [])
    if not (isinstance(tests, list) and all(isinstance(test, dict) for test in tests)):
        raise TypeError('tests is a list of objects with "valid" and "data"')
    for test in tests:
        is_valid, data = test["valid"], test["data"]
        if not isinstance(is_valid, bool):
            raise TypeError(f'"valid" is true or false, without quotes, not {json.dumps(is_valid)}')
        if not (is_json or isinstance(data, str)):
            raise TypeError('"data" is a string unless the case has a schema')
        yield is_valid, json.dumps(data, ensure_ascii=False) if is_json else data
    for field, is_valid in _VALIDITY_BY_FIELD.items():
        texts = record.get(field, [])
        if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
            raise TypeError(f"{field} is a list of strings")
        yield from ((is_valid, text) for text in texts)


def _constraint(kind: Any, source: Any, options: Any, schema_options: Mapping[str, Any]) -> Constraint | GrammarError:
    if not isinstance(options, dict):
        raise TypeError("options is a JSON object")
    if kind in _DIALECTS:
        kind, options = "ebnf", {"dialect": kind, **options}
    if not isinstance(kind, str) or kind not in _BUILDERS:
        raise ValueError(f"the kind {kind!r} is not one of {', '.join([*_BUILDERS, *_DIALECTS])}")
    try:
        built: Constraint = _BUILDERS[kind](source, **{**(schema_options if kind == "json_schema" else {}), **options})
    except GrammarError as error:
        return error.with_traceback(None)
    return built

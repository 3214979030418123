"""Cases to compare on, and the files that hold them."""

from __future__ import annotations

import gzip
import json
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from ..constraints import Choice, Constraint, Ebnf, JsonSchema, Regex
from ..errors import GrammarError
from ..syntax import decode_source

_KINDS_BY_SUFFIX = {".json": "json_schema", ".regex": "regex", ".ebnf": "ebnf"} | {
    f".{dialect}": dialect for dialect in ("gbnf", "lark", "kbnf")
}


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


def load_corpus(path: str | PathLike[str]) -> list[Case]:
    """Read JSON Lines (plain or gzipped), one schema or grammar file, or a folder of such files."""
    path = Path(path)
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.suffix in _KINDS_BY_SUFFIX and file.is_file())
        cases = [_read_file(file, file.relative_to(path).as_posix()) for file in files]
    elif path.suffix in _KINDS_BY_SUFFIX:
        cases = [_read_file(path, path.name)]
    else:
        cases = list(_read_lines(path))
    if not cases:
        raise ValueError(f"{path} holds no cases")
    return cases


def _read_file(path: Path, name: str) -> Case:
    kind = _KINDS_BY_SUFFIX[path.suffix]
    try:
        text = decode_source(path.read_bytes())
    except GrammarError as error:
        return Case(name, error)
    return Case(name, _constraint(kind, text.removesuffix("\n") if kind == "regex" else text, {}))


def _read_lines(path: Path) -> Iterator[Case]:
    try:
        data = path.read_bytes()
        text = decode_source(gzip.decompress(data) if path.suffix == ".gz" else data)
    except (EOFError, gzip.BadGzipFile, GrammarError) as error:
        raise ValueError(f"{path} cannot be read: {error}") from error
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield _read_record(json.loads(line), f"line {number}")
            except (ValueError, TypeError, KeyError, RecursionError) as error:
                problem = f"the field {error} is missing" if isinstance(error, KeyError) else error
                raise ValueError(f"{path}, line {number}: {problem}") from error


def _read_record(record: Any, default_id: str) -> Case:
    if not isinstance(record, dict):
        raise TypeError("a case is a JSON object")
    if "schema" in record:
        kind, source = "json_schema", record["schema"]
        tests = [(test["valid"], json.dumps(test["data"], ensure_ascii=False)) for test in record.get("tests", ())]
        valid, invalid = [text for good, text in tests if good], [text for good, text in tests if not good]
    else:
        kind, source = record["kind"], record["source"]
        valid, invalid = record.get("accept", []), record.get("reject", [])
    if not all(isinstance(texts, list) and all(isinstance(text, str) for text in texts) for texts in (valid, invalid)):
        raise TypeError("accept and reject are lists of strings")
    constraint = _constraint(kind, source, record.get("options", {}))
    name = str(record.get("id", default_id))
    return Case(name, constraint, valid=tuple(valid), invalid=tuple(invalid), prompt=record.get("prompt"))


def _constraint(kind: Any, source: Any, options: dict[str, Any]) -> Constraint | GrammarError:
    try:
        if kind in ("gbnf", "lark", "kbnf"):
            return Ebnf(source, dialect=kind)
        for name, build in (("json_schema", JsonSchema), ("regex", Regex), ("choice", Choice), ("ebnf", Ebnf)):
            if kind == name:
                return build(source, **options)
    except GrammarError as error:
        return error.with_traceback(None)
    raise ValueError(f"the kind {kind!r} is not json_schema, regex, choice, ebnf, gbnf, lark or kbnf")

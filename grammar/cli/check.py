"""Check that a constraint compiles, and whether a text satisfies it.

For a text that does not, it shows where the text stops and what was expected there.
"""

from __future__ import annotations

import argparse
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

from ..constraints import Constraint, JsonSchema
from ..errors import GrammarError
from .options import add_constraint_arguments, add_engine_arguments, constraint_from, is_file, read_file

if TYPE_CHECKING:
    from ..compiler import CompiledGrammar

_HINTS: tuple[tuple[dict[str, Any], str], ...] = (
    ({"key_order": "any"}, "Its keys are not in the schema's order. It matches with --key-order any."),
    ({"extra_keys": True}, "It has a key that the schema does not list. It matches with --extra-keys."),
    ({"key_order": "any", "extra_keys": True}, "It matches with --key-order any --extra-keys."),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    texts = parser.add_argument_group("texts to check (any number)").add_argument
    texts("--text", action="append", default=[], help="a text, exactly as given")
    texts("--text-file", metavar="FILE", nargs="+", action="extend", default=[], help="files, or - for standard input")
    parser.add_argument("--model", help="folder or hub name of the model whose special tokens a grammar names")
    add_engine_arguments(parser)
    add_constraint_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..compiler import compile
    from ..vocabulary import vocabulary_for
    from .mismatch import with_every_byte

    if [args.schema, args.grammar, args.regex_file, *args.text_file].count("-") > 1:
        raise ValueError("two inputs cannot both come from standard input")
    constraint = constraint_from(args)
    vocabulary = with_every_byte(vocabulary_for(args.model) if args.model else None)
    compiled = compile(constraint, vocabulary, args.engine)
    texts = [(f"--text {number}", [os.fsencode(text)]) for number, text in enumerate(args.text, 1)]
    texts += [(name, _readings(name, is_json=args.schema is not None)) for name in args.text_file]
    if not texts:
        print(f"The constraint compiles on the {compiled.engine} engine.")
    status = 0
    for label, readings in texts:
        mismatch = _explain(constraint, compiled, readings)
        verdict = "The text matches." if mismatch is None else f"The text does not match at {mismatch}"
        print(f"{label}: {verdict}" if len(texts) > 1 else verdict)
        status |= mismatch is not None
    return status


def _explain(constraint: Constraint, compiled: CompiledGrammar, readings: list[bytes]) -> str | None:
    """None if any reading matches. Else where the last one stops, and what would make it match."""
    from ..compiler import compile
    from .mismatch import find_mismatch

    mismatches = [find_mismatch(compiled, text) for text in readings]
    if None in mismatches:
        return None
    text = readings[-1]
    if b"\0" not in text and is_file(text.decode(errors="replace")):
        return f"{mismatches[-1]}\nThis text is the name of a file. To check what is in it, use --text-file."
    for tidied, hint in _tidied(text, is_json=isinstance(constraint, JsonSchema)):
        if find_mismatch(compiled, tidied) is None:
            return f"{mismatches[-1]}\n{hint}"
    if isinstance(constraint, JsonSchema):
        given = {name: getattr(constraint, name) for name in ("whitespace", "key_order", "extra_keys")}
        for options, hint in _HINTS:
            with suppress(GrammarError):
                looser = compile(JsonSchema(constraint.text, **given | options), compiled.vocabulary, compiled.engine)
                if find_mismatch(looser, text) is None:
                    return f"{mismatches[-1]}\n{hint}"
    return mismatches[-1]


def _tidied(text: bytes, *, is_json: bool) -> Iterator[tuple[bytes, str]]:
    """The text without each difference that is hard to see, and what to say if it then matches."""
    yield text.strip(), "It matches without the blanks and line breaks around it."
    yield re.sub(rb"(?m)[ \t]+$", b"", text).strip(), "It matches without the blanks at the ends of its lines."
    with suppress(ValueError, RecursionError):
        for form in ("NFC", "NFD"):
            yield normalize(form, text.decode()).encode(), f"It matches with its accents in Unicode's form {form}."
        if is_json:
            for separators in ((", ", ": "), (",", ":")):
                written = json.dumps(json.loads(text), ensure_ascii=False, separators=separators).encode()
                yield written, "Its value matches, but a model would not space or spell it so. See --whitespace."


def _readings(name: str, *, is_json: bool) -> list[bytes]:
    """A file as it is, then without what an editor adds: a BOM, another encoding, CRLF, a final newline."""
    from ..syntax import decode_source

    data = read_file(name)
    try:
        plain = decode_source(data).encode()
    except GrammarError as error:
        raise ValueError(f"{name}, {error}") from error
    return list(dict.fromkeys([data, plain, plain.strip() if is_json else plain.removesuffix(b"\n")]))

"""Check a constraint for mistakes, and whether a text satisfies it.

Warnings go to standard error. For a text that does not match, it shows the place and the cause.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..errors import GrammarError
from .options import (
    add_constraint_arguments,
    add_engine_arguments,
    add_special_tokens_argument,
    constraint_from,
    is_file,
    read_file,
)

if TYPE_CHECKING:
    from ..explain.bytewise import Bytewise
    from ..explain.causes import Rejection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    texts = parser.add_argument_group("texts to check (any number)").add_argument
    texts("--text", action="append", default=[], help="a text, exactly as given")
    texts("--text-file", metavar="FILE", nargs="+", action="extend", default=[], help="files, or - for standard input")
    parser.add_argument("--strict", action="store_true", help="exit with status 1 if there is a warning")
    add_special_tokens_argument(parser)
    add_engine_arguments(parser)
    add_constraint_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..explain.bytewise import Bytewise
    from ..explain.lint import lint
    from ..explain.wording import visible

    if [args.schema, args.grammar, args.regex_file, *args.text_file].count("-") > 1:
        raise ValueError("two inputs cannot both come from standard input")
    constraint = constraint_from(args)
    grammar = Bytewise(constraint, args.model, args.engine)
    texts = [(f"--text {number}", [os.fsencode(text)]) for number, text in enumerate(args.text, 1)]
    texts += [(name, _readings(name, is_json=args.schema is not None)) for name in args.text_file]
    mistakes = lint(constraint)
    for mistake in mistakes:
        print(f"warning: {visible(str(mistake))}", file=sys.stderr)
    if not texts:
        print(f"The constraint compiles on the {grammar.engine} engine.")
    status = int(args.strict and bool(mistakes))
    for label, readings in texts:
        rejection = _rejection(grammar, readings)
        verdict = "The text matches." if rejection is None else f"The text does not match at {rejection}"
        print(f"{label}: {verdict}" if len(texts) > 1 else verdict)
        status |= rejection is not None
    return status


def _rejection(grammar: Bytewise, readings: list[bytes]) -> Rejection | None:
    """None if any reading matches, else why the last does not."""
    from ..explain.causes import rejection_by

    text = readings[-1].decode(errors="surrogateescape")
    if any(map(grammar.admits, readings)) or (rejection := rejection_by(grammar, text)) is None:
        return None
    if "\0" not in text and is_file(text):
        return replace(rejection, hint="This text is the name of a file. To check what is in it, use --text-file.")
    if rejection.options and rejection.hint:
        return replace(rejection, hint=f"It matches {_as_flags(rejection.options)}.")
    return rejection


def _as_flags(options: Mapping[str, Any]) -> str:
    flags = [
        f"--{name.replace('_', '-')}{'' if to is True else f' {to}'}" for name, to in options.items() if to is not None
    ]
    phrases = [f"with {' '.join(flags)}"] * bool(flags) + ["without --no-extra-keys"] * (None in options.values())
    return " and ".join(phrases)


def _readings(name: str, *, is_json: bool) -> list[bytes]:
    """A file as it is, then without what an editor adds: a BOM, another encoding, CRLF, a final newline."""
    from ..syntax import decode_source

    data = read_file(name)
    try:
        plain = decode_source(data).encode()
    except GrammarError as error:
        raise ValueError(f"{name}, {error}") from error
    return list(dict.fromkeys([data, plain, plain.strip() if is_json else plain.removesuffix(b"\n")]))

"""Options that several subcommands share."""

from __future__ import annotations

import argparse
import os
import re
import sys
from dataclasses import fields
from pathlib import Path

from ..constraints import Choice, Constraint, Ebnf, JsonSchema, Regex
from ..limits import Limits

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# What tells a schema or grammar on the command line from the mistyped name of a file.
_INLINE_SCHEMA = re.compile(r"\A\s*(\{|true\s*\Z|false\s*\Z)")
_INLINE_GRAMMAR = re.compile(r"::=|:[^\\/]|\w\w:")


def add_constraint_arguments(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    kinds = parser.add_argument_group("constraint (one of)").add_mutually_exclusive_group(required=required)
    kinds.add_argument("--schema", metavar="FILE", help="a JSON Schema: a file, - for standard input, or the JSON")
    kinds.add_argument("--regex", metavar="PATTERN", help="a pattern that the whole text matches")
    kinds.add_argument("--choice", metavar="TEXT", nargs="+", action="extend", help="the texts to choose from")
    kinds.add_argument("--grammar", metavar="FILE", help="GBNF, Lark or KBNF: a file, - or the grammar's text")
    options = parser.add_argument_group("constraint options")
    options.add_argument("--dialect", choices=("gbnf", "lark", "kbnf"), help="of --grammar (default: detected)")
    options.add_argument(
        "--whitespace", choices=("flexible", "compact", "spaced"), help="for --schema (default: flexible)"
    )
    options.add_argument("--key-order", choices=("schema", "any"), help="for --schema (default: schema)")
    options.add_argument(
        "--no-extra-keys",
        dest="extra_keys",
        action="store_const",
        const=False,
        help="for --schema: forbid undeclared keys where the schema is silent",
    )


def add_engine_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--engine",
        metavar="NAME[,NAME...]",
        type=lambda names: [name.strip() for name in names.split(",")],
        help="of several, the first that accepts the constraint (default: native, else the best installed)",
    )


def constraint_from(args: argparse.Namespace) -> Constraint:
    """The constraint that the options of `add_constraint_arguments` describe."""
    given = {name: getattr(args, name) for name in ("whitespace", "key_order", "extra_keys")}
    schema_options = {name: value for name, value in given.items() if value is not None}
    if schema_options and args.schema is None:
        raise ValueError("--whitespace, --key-order and --no-extra-keys go with --schema")
    if args.dialect and args.grammar is None:
        raise ValueError("--dialect goes with --grammar")
    if args.schema is not None:
        return JsonSchema(_source(args.schema, _INLINE_SCHEMA), **schema_options)
    if args.grammar is not None:
        return Ebnf(_source(args.grammar, _INLINE_GRAMMAR), dialect=args.dialect)
    return Regex(args.regex) if args.regex is not None else Choice(args.choice)


def positive(text: str) -> int:
    if not text.replace("_", "").isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, not {text!r}")
    return int(text)


def limit_setting(text: str) -> tuple[str, int]:
    """NAME=VALUE, for a field of `Limits`."""
    name, _, value = text.partition("=")
    if name not in (names := [field.name for field in fields(Limits)]):
        raise argparse.ArgumentTypeError(f"the limits are {', '.join(names)}")
    return name, positive(value)


def read_file(name: str) -> bytes:
    return sys.stdin.buffer.read() if name == "-" else Path(name).expanduser().read_bytes()


def _source(value: str, inline: re.Pattern[str]) -> str:
    from ..syntax import decode_source

    if inline.search(value) and not os.path.exists(value):
        return value
    return decode_source(read_file(value))

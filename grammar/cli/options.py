"""Options that several subcommands share."""

from __future__ import annotations

import argparse
import os
import re
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

from ..constraints import Choice, Constraint, Ebnf, JsonSchema, Regex, Whitespace
from ..limits import Limits

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# What tells a schema or grammar on the command line from the mistyped name of a file.
_INLINE_SCHEMA = re.compile(r"\A\s*(\{|true\s*\Z|false\s*\Z)")
_INLINE_GRAMMAR = re.compile(r"::=|:[^\\/]|\w\w:")
_REGEX_FILE = re.compile(r".*[^\\]\.regex", re.IGNORECASE)


class Once(argparse.Action):
    """Stores an input. By default, argparse would let a second one replace it without a word."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, values: Any, option_string: Any = None
    ) -> None:
        if getattr(namespace, self.dest) is not None:
            raise argparse.ArgumentError(self, "may be given only once")
        setattr(namespace, self.dest, values)


def add_constraint_arguments(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    kind = parser.add_argument_group("constraint (one of)").add_mutually_exclusive_group(required=required).add_argument
    kind("--schema", metavar="FILE", action=Once, help="a JSON Schema: a file, - for standard input, or the JSON")
    kind("--regex", metavar="PATTERN", action=Once, help="a pattern that the whole text matches, or a .regex file")
    kind("--regex-file", metavar="FILE", action=Once, help="a file of any name with the pattern, or -")
    kind("--choice", metavar="TEXT", nargs="+", action="extend", help="the texts to choose from")
    kind("--grammar", metavar="FILE", action=Once, help="GBNF, Lark or KBNF: a file, - or the grammar's text")
    option = parser.add_argument_group("constraint options").add_argument
    option("--dialect", choices=("gbnf", "lark", "kbnf"), help="of --grammar (default: detected)")
    option(
        "--whitespace",
        metavar="{flexible,compact,spaced,N}",
        type=_layout,
        help="for --schema; a number allows any run of that many whitespace characters (default: flexible)",
    )
    option("--key-order", choices=("flexible", "schema", "any"), help="for --schema (default: flexible)")
    option(
        "--extra-keys",
        action=argparse.BooleanOptionalAction,
        help="for --schema: allow or forbid undeclared keys where the schema is silent "
        "(default: only in an object that lists no key)",
    )


def add_engine_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--engine",
        metavar="NAME[,NAME...]",
        type=comma_separated,
        action="extend",
        help="of several, the first that accepts the constraint (default: native, else the best installed)",
    )


def add_special_tokens_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help="folder or hub name of the model whose special tokens a grammar names")


def constraint_from(args: argparse.Namespace) -> Constraint:
    """The constraint that the options of `add_constraint_arguments` describe."""
    if schema_options(args) and args.schema is None:
        raise ValueError("--whitespace, --key-order, --extra-keys and --no-extra-keys go with --schema")
    if args.dialect and args.grammar is None:
        raise ValueError("--dialect goes with --grammar")
    if args.schema is not None:
        return JsonSchema(_source(args.schema, _INLINE_SCHEMA), **schema_options(args))
    if args.grammar is not None:
        return Ebnf(_source(args.grammar, _INLINE_GRAMMAR), dialect=args.dialect)
    if args.choice is None:
        return Regex(_pattern(args.regex, args.regex_file))
    if len(args.choice) == 1 and is_file(args.choice[0]):
        raise ValueError(f"{args.choice[0]} is a file, but --choice takes the texts themselves")
    return Choice(args.choice)


def schema_options(args: argparse.Namespace) -> dict[str, Any]:
    """The options of `JsonSchema` that were given."""
    given = {name: getattr(args, name) for name in ("whitespace", "key_order", "extra_keys")}
    return {name: value for name, value in given.items() if value is not None}


def _layout(text: str) -> str | int:
    if not text.isdecimal() and text not in get_args(Whitespace):
        raise argparse.ArgumentTypeError(f"expected flexible, compact, spaced or a number, not {text!r}")
    return int(text) if text.isdecimal() else text


def comma_separated(names: str) -> list[str]:
    return [name.strip() for name in names.split(",")]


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


def is_file(name: str) -> bool:
    """Whether it names something to read. The pipe of a shell's `<(...)` counts."""
    path = os.path.expanduser(name)
    return os.path.exists(path) and not os.path.isdir(path)


def read_file(name: str) -> bytes:
    return sys.stdin.buffer.read() if name == "-" else Path(name).expanduser().read_bytes()


def _source(value: str, inline: re.Pattern[str]) -> str:
    from ..syntax import decode_source

    if inline.search(value) and not is_file(value):
        return value
    return decode_source(read_file(value))


def _pattern(value: str, file: str | None) -> str:
    from ..syntax.source import decode_source, pattern_in_file

    if file is not None or _REGEX_FILE.fullmatch(value):
        return pattern_in_file(decode_source(read_file(value if file is None else file)))
    if is_file(value):
        raise ValueError(f"{value} is a file: read it with --regex-file, or write (?:{value}) if it is the pattern")
    return value

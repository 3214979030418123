"""Check that a constraint compiles, and whether a text satisfies it.

For a text that does not, it shows where the text stops and what was expected there.
"""

from __future__ import annotations

import argparse
import os
from contextlib import suppress

from ..constraints import JsonSchema
from ..errors import GrammarError
from .options import add_constraint_arguments, add_engine_arguments, constraint_from, read_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    texts = parser.add_mutually_exclusive_group()
    texts.add_argument("--text", help="a text to check, exactly as given")
    texts.add_argument("--text-file", metavar="FILE", help="a file with the text, or - for standard input")
    parser.add_argument("--model", help="folder or hub name of the model whose special tokens a grammar names")
    add_engine_arguments(parser)
    add_constraint_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..compiler import compile
    from ..vocabulary import vocabulary_for
    from .mismatch import find_mismatch, with_every_byte

    if args.text_file == "-" and "-" in (args.schema, args.grammar):
        raise ValueError("the constraint and the text cannot both come from standard input")
    constraint = constraint_from(args)
    vocabulary = with_every_byte(vocabulary_for(args.model) if args.model else None)
    compiled = compile(constraint, vocabulary, args.engine)
    if args.text is None and args.text_file is None:
        print(f"The constraint compiles on the {compiled.engine} engine.")
        return 0
    if args.text is not None:
        readings = [os.fsencode(args.text)]
    else:
        readings = _readings(read_file(args.text_file), is_json=args.schema is not None)
    mismatches = [find_mismatch(compiled, text) for text in readings]
    if None in mismatches:
        print("The text matches.")
        return 0
    print(f"The text does not match at {mismatches[-1]}")
    if isinstance(constraint, JsonSchema) and constraint.key_order != "any":
        unordered = JsonSchema(
            constraint.text, whitespace=constraint.whitespace, key_order="any", extra_keys=constraint.extra_keys
        )
        with suppress(GrammarError):
            if find_mismatch(compile(unordered, vocabulary, args.engine), readings[-1]) is None:
                print("Its keys are not in the schema's order. It matches with --key-order any.")
    return 1


def _readings(data: bytes, *, is_json: bool) -> list[bytes]:
    """A file as it is, then without what an editor adds: a BOM, another encoding, CRLF, a final newline."""
    from ..syntax import decode_source

    plain = decode_source(data).encode()
    return list(dict.fromkeys([data, plain, plain.rstrip() if is_json else plain.removesuffix(b"\n")]))

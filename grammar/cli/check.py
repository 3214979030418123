"""Check that a constraint compiles, and whether a text satisfies it.

For a text that does not, it shows where the text stops and what was expected there.
"""

from __future__ import annotations

import argparse
import os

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
    readings = [os.fsencode(args.text)] if args.text is not None else _readings(read_file(args.text_file))
    for text in readings:
        if (mismatch := find_mismatch(compiled, text)) is None:
            print("The text matches.")
            return 0
    print(f"The text does not match at {mismatch}")
    return 1


def _readings(data: bytes) -> list[bytes]:
    """A file as it is, then without what an editor adds: a BOM, another encoding, CRLF, a final newline."""
    from ..syntax import decode_source

    plain = decode_source(data).encode()
    return list(dict.fromkeys([data, plain, plain.removesuffix(b"\n")]))

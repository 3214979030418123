"""Print short texts that a constraint admits, with no model.

There is one text a line. A line break inside a text is shown as \\n.
"""

from __future__ import annotations

import argparse
import sys

from .options import add_constraint_arguments, add_special_tokens_argument, constraint_from, positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", "--count", type=positive, default=10, help="how many texts to print (default: 10)")
    parser.add_argument("--seed", type=int, default=0, help="another seed gives other texts (default: 0)")
    add_special_tokens_argument(parser)
    add_constraint_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..explain.sample import sample

    texts = sample(constraint_from(args), args.count, seed=args.seed, tokenizer=args.model)
    for text in texts:
        print("".join(char if char.isprintable() or char == "\t" else ascii(char)[1:-1] for char in text))
    if len(texts) < args.count:
        print("No other text was found.", file=sys.stderr)
    return 0

"""Start an unedited TabbyAPI checkout with tabby-grammar in place.

The options below come before PATH. Everything after PATH goes to TabbyAPI.
"""

from __future__ import annotations

import argparse
import os
import runpy
import sys
from pathlib import Path

from .serving_options import add_serving_arguments, service_options_from, share_the_gil_finely, tool_format_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_serving_arguments(parser)
    parser.add_argument(
        "--drafts", action="store_true", help="check the grammar's guesses at several tokens in one pass"
    )
    parser.add_argument("path", metavar="PATH", type=Path, help="the folder with TabbyAPI's main.py")
    parser.add_argument("tabby_arguments", metavar="...", nargs=argparse.REMAINDER, help="TabbyAPI's own arguments")


def run(args: argparse.Namespace) -> int:
    from ..tabby import install

    main = args.path.expanduser().resolve() / "main.py"
    if not main.is_file():
        raise FileNotFoundError(f"{main.parent} is not a TabbyAPI checkout: it has no main.py")
    os.chdir(main.parent)  # TabbyAPI looks for its config, keys and templates in the working directory.
    sys.path.insert(0, str(main.parent))
    sys.argv = [str(main), *args.tabby_arguments]
    install(**service_options_from(args), tool_format=tool_format_from(args), drafts=args.drafts)
    share_the_gil_finely()
    runpy.run_path(str(main), run_name="__main__")
    return 0

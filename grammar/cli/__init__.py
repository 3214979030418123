"""The `tabby-grammar` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

from __future__ import annotations

import argparse
import io
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from ..errors import GrammarError


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand. The status is 0 for success, 1 for a negative answer and 2 for bad input."""
    args = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows would get the ANSI code page
    try:
        status: int = args.run_command(args)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        return 141
    except (GrammarError, ImportError, OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tabby-grammar", description="Constrain a language model by JSON Schema, regex, choice or grammar."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('tabby-grammar')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for _, name, _ in pkgutil.iter_modules(__path__):
        if not name.startswith("_") and hasattr(module := import_module(f".{name}", __name__), "run"):
            summary = (module.__doc__ or "").partition("\n")[0]
            command = commands.add_parser(name, help=summary, description=module.__doc__)
            command.set_defaults(run_command=module.run)
            module.add_arguments(command)
    return parser

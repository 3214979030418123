"""List the engines: which are installed, what runs underneath, and what each enforces."""

from __future__ import annotations

import argparse
import json
from contextlib import suppress
from typing import Any

from ..errors import EngineUnavailable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    from ..lookup import default_engine, engine_names

    engines = {name: _describe(name) for name in engine_names()}
    with suppress(EngineUnavailable):
        engines[default_engine()]["default"] = True
    if args.json:
        print(json.dumps(engines, indent=2))
        return 0
    for name, engine in engines.items():
        state = "not available" if engine["problem"] else "installed, the default" if engine["default"] else "installed"
        print(f"{name} ({state})")
        for line in filter(None, (engine["problem"], engine["summary"])):
            print(f"  {line}")
        for kind, line in engine["supports"].items():
            print(f"    {kind:<12} {line}")
        if engine["caveat"]:
            print(f"  Not enforced: {engine['caveat']}")
    return 0


def _describe(name: str) -> dict[str, Any]:
    from importlib.metadata import entry_points

    from ..lookup import load_engine

    engine, problem = None, None
    try:
        # The class tells what the engine would do, even where its library is missing.
        engine = entry_points(group="tabby_grammar.engines")[name].load()
        engine = load_engine(name)
    except Exception as error:  # One broken package must not hide the others.
        problem = str(error) or type(error).__name__
    return {
        "installed": not problem,
        "default": False,
        "problem": problem,
        "summary": getattr(engine, "summary", ""),
        "supports": dict(getattr(engine, "supports", {})),
        "caveat": getattr(engine, "caveat", ""),
    }

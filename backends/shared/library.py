"""Importing an engine's library."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from tabby_grammar.errors import EngineUnavailable


def require(module: str, extra: str) -> Any:
    """The module, or an error that names the extra which installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise EngineUnavailable(f"the {extra} engine needs the extra tabby-grammar[{extra}]: {error}") from error

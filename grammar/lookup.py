"""Engines by name, through the `tabby_grammar.engines` entry points."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from .engine import Engine
from .errors import EngineUnavailable

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_BEST_FIRST = ("native", "llguidance", "xgrammar", "outlines", "formatron", "lmfe")


@cache
def _entry_points() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points

    found = {entry.name: entry for entry in entry_points(group="tabby_grammar.engines")}
    return {name: found[name] for name in (*_BEST_FIRST, *sorted(found)) if name in found}


def engine_names() -> tuple[str, ...]:
    """Every registered engine, whether or not its library is installed: ours, best first, then other packages'."""
    _entry_points.cache_clear()
    return tuple(_entry_points())


def checked_names(engine: str | Sequence[str] | None) -> tuple[str, ...]:
    """The engines that an `engine=` argument asks for, all of them registered."""
    if engine is None:
        return (default_engine(),)
    names = (engine,) if isinstance(engine, str) else tuple(engine)
    if not names:
        raise EngineUnavailable("the list of engines is empty")
    for name in names:
        # The second look finds a package that was installed after the first.
        if name not in _entry_points() and name not in engine_names():
            raise EngineUnavailable(f"there is no engine {name!r}; the engines are {', '.join(_entry_points())}")
    return names


@cache
def load_engine(name: str) -> Engine:
    """The process's instance of an engine. Raises EngineUnavailable when it is unknown or lacks its library."""
    checked_names(name)
    try:
        engine: Engine = _entry_points()[name].load()()
    except ImportError as error:
        raise EngineUnavailable(f"the {name} engine cannot be imported: {error}") from error
    return engine


@cache
def default_engine() -> str:
    """`native`, or where its kernel was not built, the best engine that is installed."""
    problems = []
    for name in _entry_points():
        try:
            load_engine(name)
        except EngineUnavailable as error:
            problems.append(f"\n  {error}")
        else:
            return name
    raise EngineUnavailable("no engine can be used:" + ("".join(problems) or " tabby-grammar is not installed"))

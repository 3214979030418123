"""The places in TabbyAPI that the hook relies on, each checked before it is used."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from ..errors import GrammarError
from ..seams import Seams


class SeamMoved(GrammarError):
    """This TabbyAPI differs from the supported ones at a place that the hook needs."""

    def __init__(self, seam: str, problem: str = "is missing") -> None:
        super().__init__(f"cannot hook into this TabbyAPI: {seam} {problem}")


_SEAMS = Seams(SeamMoved)
seam, replace = _SEAMS.find, _SEAMS.replace


def argument(function: Callable[..., Any], name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """One argument of a call, however it was passed."""
    return inspect.signature(function).bind(*args, **kwargs).arguments.get(name)


class AfterImport:
    """An import finder that calls back once, right after a module has run."""

    def __init__(self, module: str, callback: Callable[[], None]) -> None:
        self._module = module
        self._callback = callback

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == self._module else None
        if spec is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def exec_module(module: ModuleType) -> None:
                sys.meta_path.remove(self)
                execute(module)
                self._callback()

            loader.exec_module = exec_module
        return spec

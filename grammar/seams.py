"""Places in another program that we rely on, each checked before it is used."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any


class Seams:
    """`moved` makes the error from the place and what is wrong with it, such as "is missing"."""

    def __init__(self, moved: Callable[[str, str], BaseException]) -> None:
        self._moved = moved

    def find(self, path: str, *parameters: str) -> Any:
        """What `module:name` or `module:Class.name` refers to. A function must have the named parameters."""
        module, _, names = path.partition(":")
        try:
            found: Any = import_module(module)
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise
            raise self._moved(module, "is missing") from None
        for name in filter(None, names.split(".")):
            if not hasattr(found, name):
                raise self._moved(path, "is missing")
            found = getattr(found, name)
        for parameter in parameters:
            if parameter not in inspect.signature(found).parameters:
                raise self._moved(path, f"has no parameter {parameter!r}")
        return found

    def replace(self, path: str, value: object) -> None:
        self.find(path)
        module, _, names = path.partition(":")
        owner, _, name = names.rpartition(".")
        setattr(self.find(f"{module}:{owner}"), name, value)

"""Meeting a host at run time, so that importing an adapter never imports it."""

from __future__ import annotations

import importlib
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from typing_extensions import Self


class HostSubclass:
    """Instances also derive from a class of the host, which is imported when the first one is made.

    Importing an ExLlama can start a CUDA build of several minutes, so it must not happen by accident.
    """

    _host_base: ClassVar[str]
    """The host's class, as `module:name`. The module's top-level package is also the name of our extra."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance: Self = object.__new__(_with_host_base(cls))  # type: ignore[arg-type]
        return instance


@cache
def _with_host_base(cls: type[HostSubclass]) -> Any:
    module, name = cls._host_base.split(":")
    host = module.partition(".")[0]
    try:
        base = getattr(importlib.import_module(module), name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{cls.__name__} needs {host} ({error}): install tabby-grammar[{host}]", name=error.name
        ) from error
    if issubclass(cls, base):
        return cls
    return type(cls.__name__, (cls, base), {"__module__": cls.__module__, "__doc__": cls.__doc__})

"""The in-house engine: a Python compiler over a C++ kernel."""

from importlib.util import find_spec

from tabby_grammar.errors import EngineUnavailable

if find_spec(f"{__name__}._kernel") is None:
    raise EngineUnavailable(
        "the native engine's kernel was not built: install a C++17 compiler, then reinstall tabby-grammar"
    )

from .engine import NativeEngine

__all__ = ["NativeEngine"]

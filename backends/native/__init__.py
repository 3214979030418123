"""The in-house engine: a Python compiler over a C++ kernel."""

from importlib.util import find_spec

from tabby_grammar.errors import EngineUnavailable

if find_spec(f"{__name__}._kernel") is None:
    raise EngineUnavailable(
        "the native engine has no kernel for this Python: reinstall tabby-grammar, with TABBY_GRAMMAR_NO_KERNEL unset"
    )

from .engine import NativeEngine

__all__ = ["NativeEngine"]

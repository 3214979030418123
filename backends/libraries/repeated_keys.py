"""No library remembers an object's undeclared keys, so finished JSON is checked for one that it repeats."""

from __future__ import annotations

import json
from contextlib import suppress


class _Repeated(Exception):
    """Ends the decoding early."""


def _check(pairs: list[tuple[str, object]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise _Repeated


_DECODER = json.JSONDecoder(object_pairs_hook=_check, parse_int=str)


def warn_of_repeated_key(engine: str, text: bytes) -> bool:
    """Whether there is one. The key is not named, since logs carry no output."""
    try:
        with suppress(ValueError, RecursionError):
            _DECODER.decode(text.decode())
    except _Repeated:
        from loguru import logger

        logger.warning("{} let the output repeat a key; the native engine does not", engine)
        return True
    return False

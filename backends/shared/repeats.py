"""No library remembers an object's undeclared keys, so finished JSON is checked for one that it repeats."""

from __future__ import annotations

import json
from collections import Counter
from contextlib import suppress


class _Repeated(Exception):
    """Holds the key."""


def _check(pairs: list[tuple[str, object]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise _Repeated(Counter(key for key, _ in pairs).most_common(1)[0][0])


_DECODER = json.JSONDecoder(object_pairs_hook=_check, parse_int=str)


def warn_of_repeated_key(engine: str, text: bytes) -> bool:
    """Whether there is one."""
    try:
        with suppress(ValueError, RecursionError):
            _DECODER.decode(text.decode())
    except _Repeated as error:
        from loguru import logger

        logger.warning("{} let the output repeat the key {!r:.60}; the native engine does not", engine, *error.args)
        return True
    return False

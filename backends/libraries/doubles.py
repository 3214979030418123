"""Numbers for a library that reads a schema's as doubles, and so would move a large bound or value."""

from __future__ import annotations

import math
from decimal import Decimal
from typing import Any

from .compilation import Compilation
from .schema_graph import Node

EXACT_INTEGERS = 2**53
"""Up to here a double holds every integer, and prints as it."""
_INT64 = 2**63
# Generators write these for every 64-bit integer, and the libraries keep them.
_INT64_EDGES = {"minimum": -_INT64, "maximum": _INT64 - 1}
INWARDS = {"minimum": 1, "exclusiveMinimum": 1, "maximum": -1, "exclusiveMaximum": -1}
"""The keywords that bound a number, and the way from each into its range."""


def fit_bounds(node: Node, compilation: Compilation) -> None:
    """Move each large bound inwards, to a double that lies within it both by its value and as it is printed."""
    for keyword, way in INWARDS.items():
        bound = node.get(keyword, 0)
        if abs(bound) <= EXACT_INTEGERS or (
            node.get("type") in ("integer", ["integer"]) and _INT64_EDGES.get(keyword) == bound
        ):
            continue
        exact = Decimal(repr(bound))
        # A wider range is cut to 64 bits, which is all that the libraries' integers have.
        near = float(exact.min(_INT64).max(-_INT64)) if exact * way < 0 else float(exact)
        while min((Decimal(near) - exact) * way, (Decimal(repr(near)) - exact) * way) < 0 or near * way == -_INT64:
            near = math.nextafter(near, way * math.inf)
        others = [node[other] for other in INWARDS if other in node and INWARDS[other] != way]
        if abs(near) >= _INT64 or any((other - near) * way <= math.ulp(near) for other in others):
            compilation.waive(f"the bound {bound}, which it would round", f"{node.place}/{keyword}")
            del node[keyword]
        else:
            node[keyword] = int(near)  # llguidance may misread the last digit of a float.


def check_values(node: Node, largest: int, compilation: Compilation) -> None:
    """Waive an `enum` that holds a number beyond `largest`."""
    pending: list[Any] = [node.get("enum")]
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
        elif isinstance(value, int | float) and abs(value) > (largest if isinstance(value, int) else EXACT_INTEGERS):
            compilation.waive(f"the value {value}, which it would round", node.place)
            del node["enum"]
            return

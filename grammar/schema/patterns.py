"""The patterns of the schemas in one compile, each parsed and paid for once."""

from __future__ import annotations

import re
from collections.abc import Callable

from ..limits import Limits
from ..syntax import parse_regex, tree

_STEPS_PER_CHARACTER = 25
_STEPS_PER_PROPERTY = 100_000  # each new Unicode property is a scan of all characters
_PROPERTY = re.compile(r"\\[pP]\{[^}]{0,80}")


class Patterns:
    def __init__(self, limits: Limits, spend: Callable[[int], None]) -> None:
        self._limits = limits
        self._spend = spend
        self._trees: dict[str, tree.Node] = {}
        self._properties: set[str] = set()

    def parse(self, pattern: str) -> tree.Node:
        """The strings in which an ECMA-262 pattern finds a match."""
        if pattern not in self._trees:
            properties = set(_PROPERTY.findall(pattern)) - self._properties
            self._properties |= properties
            self._spend(100 + _STEPS_PER_CHARACTER * len(pattern) + _STEPS_PER_PROPERTY * len(properties))
            self._trees[pattern] = parse_regex(pattern, flavor="ecma", search=True, limits=self._limits)
        return self._trees[pattern]

"""Whether a schema may force a long text, which llguidance would work through whole at a mask or a rollback.

Flexible whitespace ends forced text at each key or value, so that takes a long string or a pattern that repeats.
The estimates are rough and err on the long side.
"""

from __future__ import annotations

import re
from math import prod

from tabby_grammar.limits import Limits

from ..libraries.schema_graph import Node

# Each forced byte costs a lexer state and about a microsecond. The default limits give some 4,000 bytes.
_LIMIT_PER_BYTE = 256
_COUNT = re.compile(r"([\w.\]]?)\{([^{},]*)")
_APPLICATORS = frozenset(("$ref", "anyOf", "oneOf"))


def most_forced(limits: Limits) -> int:
    """The length of forced text that is sure to stay far from the limits."""
    return min(limits.max_compile_work, limits.max_mask_work, limits.max_states) // _LIMIT_PER_BYTE


def longest_string(schema: str) -> int:
    """Of the keys, constants and other strings in a schema's JSON text."""
    return max(map(len, schema.replace('\\"', "..").split('"')))


def patterns_force_more(nodes: list[Node], most: int) -> bool:
    patterns = {node["pattern"] for node in nodes if "pattern" in node}
    patterns.update(pattern for node in nodes if "patternProperties" in node for pattern in node["patternProperties"])
    if not patterns:
        return False
    if sum(map(len, patterns)) > most:
        return True
    lengths = [_unrolled_length(pattern, most) for pattern in patterns]
    # Two patterns that one string has to match may first end together at the product of their periods.
    longest = prod(lengths) if any(map(_intersects, nodes)) else max(lengths)
    shortest_string: int = max(node.get("minLength", 0) for node in nodes)
    return longest + shortest_string > most


def _unrolled_length(pattern: str, most: int) -> int:
    """Counts of single characters cannot nest, so only the largest matters. Any other count may."""
    single = nested = 1
    for character, inside in _COUNT.findall(pattern):
        digits = "".join(filter(str.isdecimal, inside)).lstrip("0")[:20]
        if character:
            single = max(single, int(digits or 1))
        else:
            nested = min(nested * int(digits or 1), most + 1)
    return len(pattern) * single * nested


def _intersects(node: Node) -> bool:
    return "allOf" in node or "patternProperties" in node or (len(node) > 1 and not _APPLICATORS.isdisjoint(node))

"""The same JSON value, written another way. Strings and numbers keep their spelling."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from ..explain.json_values import JsonText

_STRING = r'"(?:[^"\\]|\\.)*(?:"|\\?\Z)'
_BLANKS = " \t\n\r"
_PIECE = re.compile(rf'{_STRING}|[{{}}\[\],]|[^"{{}}\[\],]+', re.DOTALL)
_LAYOUT = re.compile(rf"({_STRING})|([,:])|[{_BLANKS}]", re.DOTALL)


def laid_out(text: str, gap: str) -> str:
    """JSON, or its beginning, with no whitespace between tokens but `gap` after each comma and colon."""
    return _LAYOUT.sub(lambda match: match[1] or (match[2] + gap if match[2] else ""), text)


def opening_of_string(text: str) -> str:
    """The shortest text that is as far inside a string, or outside, as the end of this beginning of JSON."""
    rest = re.sub(r"\\.", "", text, flags=re.DOTALL)
    return '"' + "\\" * rest.endswith("\\") if rest.count('"') % 2 else ""


def in_schema_order(text: str, schema: Any) -> str:
    """JSON with each object's keys ordered as in the part of the schema that names most of them.

    That is a guess, which an engine has to confirm.
    """
    orders = list(_key_lists(schema))
    levels: list[list[str]] = [[]]
    for piece in _PIECE.findall(text):
        if piece in ("{", "["):
            levels.append([])
        elif piece == "}":
            members = _sorted_members(levels.pop(), orders)
            levels[-1].append("{" + members + "}")
        elif piece == "]":
            items = "".join(levels.pop())
            levels[-1].append(f"[{items}]")
        else:
            levels[-1].append(piece)
    return "".join(levels[0])


def without_undeclared_keys(text: str, schema: Any) -> tuple[str, int]:
    """JSON without the members whose keys the schema never names, and where the value of the first one began."""
    declared = {key for keys in _key_lists(schema) for key in keys}
    cuts, first = [], len(text)
    for holder in (value for value in JsonText(text).root.walk() if value.kind == "object"):
        members, any_kept = holder.members, False
        for i, member in enumerate(members):
            if member.step in declared:
                any_kept = True
            elif member.end is not None:
                first = min(first, member.start)
                if any_kept:  # It takes the comma before it along, or else the one after it.
                    cuts.append((members[i - 1].end or 0, member.end))
                else:
                    cuts.append((member.key_start, members[i + 1].key_start if i + 1 < len(members) else member.end))
    kept, reached = [], 0
    for start, end in sorted(cuts):
        kept.append(text[reached:start])
        reached = max(reached, end)
    return "".join(kept) + text[reached:], first


def _key_lists(schema: Any) -> Iterator[list[str]]:
    pending = [schema]
    for node in pending:
        if isinstance(node, dict):
            for keyword in ("properties", "required", "const"):
                if isinstance(keys := node.get(keyword), dict | list):
                    yield [key for key in keys if isinstance(key, str)]
            pending += node.values()
        elif isinstance(node, list):
            pending += node


def _sorted_members(pieces: list[str], orders: list[list[str]]) -> str:
    if "," not in pieces:
        return "".join(pieces)
    slots = [""]
    for piece in pieces:
        slots[-1:] = [slots[-1], ""] if piece == "," else [slots[-1] + piece]
    members = [slot.strip(_BLANKS) for slot in slots]
    keys = {member: json.JSONDecoder().raw_decode(member)[0] for member in members}
    unranked, ranks = set(keys.values()), dict[str, int]()
    while order := max(([key for key in order if key in unranked] for order in orders), key=len, default=None):
        ranks |= {key: len(ranks) + i for i, key in enumerate(order)}
        unranked.difference_update(order)
    ordered = sorted(members, key=lambda member: ranks.get(keys[member], len(ranks)))
    return ",".join(slot.replace(old, new) for slot, old, new in zip(slots, members, ordered, strict=True))

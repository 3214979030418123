"""The regex of a trigger. Unlike a constraint's, its groups and the greed of its repeats matter."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ...errors import InvalidGrammar, LimitExceeded, UnsupportedFeature
from ...limits import Limits
from ...syntax import charsets, parse_regex, tree
from ..values import MAX_DEPTH

_QUANTIFIER = re.compile(r"(?:([*+?])|\{([0-9]+)(,([0-9]*))?\})(\??)")
_PIECE = re.compile(
    rf"\(\?:?|{_QUANTIFIER.pattern}|\[(?:\\.|[^\]\\])*\]|\\(?:u[0-9a-fA-F]{{4}}|x[0-9a-fA-F]{{2}}|.)|.", re.DOTALL
)
_COUNTS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_ANCHORS = {"^": tree.START, "$": tree.END}


@dataclass(frozen=True, slots=True)
class Group(tree.Node):
    number: int
    part: tree.Node


@dataclass(slots=True, unsafe_hash=True)
class LazyRepeat(tree.Repeat):
    """Prefers fewer rounds."""


def read_pattern(pattern: str, limits: Limits) -> tree.Node:
    parse_regex(pattern, limits=limits)  # It names the place of a malformed one.
    options: list[list[tree.Node]] = [[]]
    outer: list[tuple[int, list[list[tree.Node]]]] = []
    groups = 0
    for found in _PIECE.finditer(pattern):
        piece = found[0]
        if piece in ("(", "(?:"):
            groups += piece == "("
            outer.append((groups if piece == "(" else 0, options))
            options = [[]]
            if len(outer) > MAX_DEPTH:
                raise LimitExceeded(f"a trigger nests at most {MAX_DEPTH} deep, whatever max_nesting is")
        elif piece == ")" and outer:
            body = _joined(options)
            number, options = outer.pop()
            options[-1].append(Group(number, body) if number else body)
        elif piece == "|":
            options.append([])
        elif (repeat := _QUANTIFIER.fullmatch(piece)) and options[-1]:
            sign, least, comma, most, lazy = repeat.groups()
            counts = _COUNTS[sign] if sign else (int(least), int(most) if most else None if comma else int(least))
            options[-1][-1] = (LazyRepeat if lazy else tree.Repeat)(options[-1][-1], *counts)
        else:
            options[-1].append(_ANCHORS.get(piece) or _character(piece, limits))
    if outer:
        raise InvalidGrammar("a group is not closed")
    return _joined(options)


def _joined(options: list[list[tree.Node]]) -> tree.Node:
    return tree.alternatives([tree.concat(parts) for parts in options])


def _character(piece: str, limits: Limits) -> tree.Node:
    if len(piece) == 1 and piece != ".":
        return tree.Chars(charsets.spans(piece))
    node = None if piece == "(?" else parse_regex(piece, limits=limits)
    if not isinstance(node, tree.Chars | tree.Literal):
        raise UnsupportedFeature(f"a trigger cannot hold lookaround, word boundaries or flags, as at {piece!r}")
    return node

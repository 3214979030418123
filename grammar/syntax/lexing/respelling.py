"""`!<[id]>` is any one token but that one. A model that is denied `The` would write `T` and then `he`, so the text
after a shorter token may not complete the denied one. What is missing of that is the joint.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeGuard

from .. import charsets
from ..recursion import either
from ..source import TOKEN_STEPS
from ..tree import (
    ANY_TEXT,
    Alternatives,
    Chars,
    Complement,
    Concat,
    Grammar,
    Intersection,
    Literal,
    Node,
    Reference,
    Repeat,
    Schema,
    Token,
    fold,
    with_parts,
)
from .variants import FREE, Variants

Beginnings = Callable[[Token], Mapping[str, Node]]
"""The tokens that a negated one admits, by what each lacks of its text: "" for those that do not begin that."""


def is_free_text(node: Node) -> bool:
    """Whether it is `!<token>*` or `!<token>+`."""
    return isinstance(node, Repeat) and _is_negated(node.part) and node.least <= 1 and node.most is None


def _is_negated(node: Node) -> TypeGuard[Token]:
    return isinstance(node, Token) and node.negated and not isinstance(node.name, tuple)


def without_respelling(grammar: Grammar, beginnings: Beginnings, spend: Callable[[int], None]) -> Grammar:
    leaves = _Leaves(beginnings, spend)
    done: dict[int, Node] = {}
    rules = {name: fold(body, leaves.named, done) for name, body in grammar.rules.items()}
    if not leaves.needs_followers():
        return grammar
    return Grammar(*Variants(rules, leaves, spend, "lacking").rules(grammar.start), grammar.text, grammar.has_loops)


class _Leaves:
    start = FREE

    def __init__(self, beginnings: Beginnings, spend: Callable[[int], None]) -> None:
        self._beginnings = beginnings
        self._spend = spend
        self._leaves: dict[str, Node] = {}
        self._lacking = [""]
        self._joints = {"": FREE}

    def named(self, node: Node, parts: list[Node]) -> Node:
        self._spend(TOKEN_STEPS)
        if isinstance(node, (Reference, Concat, Alternatives, Repeat)) and not is_free_text(node):
            return with_parts(node, parts)
        if is_free_text(node):
            del self._leaves[f"%leaf{id(node.parts[0])}"]
        name = f"%leaf{id(node)}"
        self._leaves[name] = node
        return Reference(name)

    def firsts(self) -> dict[str, int]:
        return dict.fromkeys(self._leaves, 0)

    def needs_followers(self) -> bool:
        return any(_is_negated(leaf) and any(self._beginnings(leaf)) for leaf in self._leaves.values())

    def set_followers(self, followers: Mapping[str, int]) -> None:
        """Every leaf minds a joint."""

    def relevant(self, joint: int, followers: int) -> int:
        return joint

    def texts(self, name: str, joint: int, *, is_split: bool = True) -> dict[int, Node]:
        self._spend(2 * TOKEN_STEPS)
        ways = self._ways(self._leaves[name], self._lacking[joint])
        if not is_split:
            return {FREE: either(*ways.values())}
        for lacking in ways:
            if self._joints.setdefault(lacking, len(self._lacking)) == len(self._lacking):
                self._lacking.append(lacking)
        return {self._joints[lacking]: text for lacking, text in ways.items()}

    def _ways(self, leaf: Node, lacking: str) -> Mapping[str, Node]:
        if _is_negated(leaf):
            return self._beginnings(leaf)
        if not lacking or isinstance(leaf, (Token, Schema)) or is_free_text(leaf):
            return {"": leaf}
        if isinstance(leaf, Literal):
            if leaf.text.startswith(lacking):
                return {}
            return {lacking[len(leaf.text) :] if lacking.startswith(leaf.text) else "": leaf}
        if not isinstance(leaf, Chars):
            return {"": Intersection((leaf, Complement(Concat((Literal(lacking), ANY_TEXT)))))}
        if not charsets.contains(leaf.ranges, lacking[0]):
            return {"": leaf}
        others = {"": Chars(charsets.without(leaf.ranges, charsets.spans(lacking[0] * 2)))}
        return {**others, lacking[1:]: Literal(lacking[0])} if lacking[1:] else others

"""The macros of XGrammar's EBNF, such as `TagDispatch(...)`, from their arguments to trees."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from ..errors import UnsupportedFeature
from . import charsets
from .regex_classes import Fault
from .regex_parser import RegexReader
from .source import TOKEN_STEPS, Source, brief
from .substrings import substrings
from .tree import (
    ANY_TEXT,
    Complement,
    Concat,
    Intersection,
    Literal,
    Node,
    Reference,
    Repeat,
    Scope,
    Shortest,
    Token,
    alternatives,
)

T = TypeVar("T")


class Call(NamedTuple):
    """An argument is a string, a number, a bool, a `Reference` or a tuple of arguments."""

    source: Source
    offset: int
    listed: list[object]
    named: dict[str, object]

    def option(self, name: str, default: T) -> T:
        value = self.named.pop(name, default)
        if not isinstance(value, type(default)):
            raise Fault(f"{name} is {'true or false' if isinstance(default, bool) else 'a list in round brackets'}")
        return value

    def texts(self, name: str) -> list[str]:
        texts = _all_of(str, self.option(name, ()), f"{name} holds strings")
        if not all(texts):
            raise Fault(f"{name} cannot hold an empty string")
        return texts


def _all_of(kind: type[T], values: Sequence[object], expectation: str) -> list[T]:
    kept = [value for value in values if isinstance(value, kind) and not isinstance(value, bool)]
    if len(kept) < len(values):
        raise Fault(expectation)
    return kept


def _ending_in(texts: Sequence[str]) -> Node:
    return Concat((ANY_TEXT, alternatives([*map(Literal, texts)])))


def _tag_dispatch(call: Call) -> Node:
    """Free text, in which each tag is followed by its rule. Older releases could also end it at a `stop_str`."""
    rules: list[tuple[str, Node]] = []
    for pair in call.listed:
        match pair:
            case (str(tag), Reference() as rule) if tag:
                rules.append((tag, rule))
            case _:
                raise Fault('a tag and its rule look like ("<tag>", rule)')
    excluded, stops = call.texts("excludes"), call.texts("stop_str")
    markers = [*(tag for tag, _ in rules), *stops]
    call.source.spend(TOKEN_STEPS * len(markers) * (len(markers) + len(excluded)))
    free = Complement(Concat((_ending_in(markers + excluded), ANY_TEXT))) if markers or excluded else ANY_TEXT

    def up_to(marker: str) -> Node:
        # A marker inside this one does not keep it from being finished.
        rivals = [other for other in markers if other not in marker]
        conditions = [Concat((free, Literal(marker))), Shortest(_ending_in([marker, *rivals, *excluded]))]
        # Of two markers that end together, the longer one counts.
        winners = [*excluded, *(other for other in rivals if other.endswith(marker))]
        return Intersection((*conditions, Complement(_ending_in(winners))) if winners else tuple(conditions))

    calls = alternatives([Concat((up_to(tag), rule)) for tag, rule in rules])
    end = alternatives([*map(up_to, stops), *[free] * call.option("stop_eos", True)])
    loops = call.option("loop_after_dispatch", True)
    if not rules:
        return end
    if loops:
        return Concat((Repeat(calls, 0, None), end))
    return alternatives([Concat((calls, alternatives([*map(Literal, stops)]))) if stops else calls, end])


def _tokens(call: Call, negated: bool = False) -> Node:
    ids = _all_of(int, call.listed, "tokens are given by id")
    return Token(charsets.merged((token_id, token_id) for token_id in ids), negated, call.offset)


def _regex(call: Call) -> Node:
    patterns = _all_of(str, call.listed, "the pattern is a string")
    if len(patterns) != 1:
        raise Fault("Regex takes one pattern")
    reader = RegexReader(call.source, locate=lambda _: call.offset)
    node = reader.read(patterns[0])
    return Scope(node) if reader.needs_scope else node


MACROS: dict[str, Callable[[Call], Node]] = {
    "TagDispatch": _tag_dispatch,
    "Token": _tokens,
    "ExcludeToken": lambda call: _tokens(call, negated=True),
    "Regex": _regex,
    "Substring": lambda call: substrings(_all_of(str, call.listed, "Substring takes strings"), call.source.spend),
}


def expanded(name: str, call: Call) -> Node:
    try:
        node = MACROS[name](call)
    except Fault as fault:
        raise call.source.error(call.offset, fault.message) from None
    for option in call.named:
        raise call.source.error(call.offset, f"{name} has no option {brief(option)!r} here", UnsupportedFeature)
    return node

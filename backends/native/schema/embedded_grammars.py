"""A grammar as the text of a string: with escapes, or kept from holding what would close a raw string."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from tabby_grammar.errors import UnsupportedFeature

from .._kernel import ANY_TEXT, Builder
from ..product import STEPS_PER_SYMBOL, Description, Product


def _describe(builder: Builder, symbol: int) -> Description:
    builder.spend(STEPS_PER_SYMBOL)
    description = builder.describe(symbol)
    if description[0] == "other":
        raise UnsupportedFeature("a grammar for a string's text cannot hold tokens or a JSON schema")
    return description


def with_escapes(builder: Builder, root: int, spellings: Sequence[tuple[int, int]]) -> int:
    """A copy of the grammar in which some characters have other spellings."""
    copies = {root: builder.forward()}
    pending = [root]
    while pending:
        symbol = pending.pop()
        kind, parts, least, most = _describe(builder, symbol)
        if kind == "text":
            builder.define(copies[symbol], builder.text(builder.escaped(parts[0], spellings)))
            continue
        for part in parts:
            if part not in copies:
                copies[part] = builder.forward()
                pending.append(part)
        parts = [copies[part] for part in parts]
        if kind == "loop":
            copy = builder.loop(parts[0], least, most)
        else:
            copy = builder.choice(parts) if kind == "choice" else builder.sequence(parts)
        builder.define(copies[symbol], copy)
    return copies[root]


def without_text(builder: Builder, root: int, text: str) -> int:
    """The sentences that do not hold `text`, or where its first character comes again, the part of it before that."""
    stop = text[0] + text[1:].partition(text[0])[0]
    return Product(builder, partial(_split, builder, stop), partial(_describe, builder)).of(root)


def _split(builder: Builder, stop: str, language: int, state: int) -> Iterator[tuple[int, int]]:
    """The strings that do not finish the stop, by the state that they lead to: how much of the stop they end with."""
    finishing = [builder.concat([ANY_TEXT, builder.literals([stop]), ANY_TEXT])]
    finishing += [builder.concat([builder.literals([stop[state:]]), ANY_TEXT])] if state else []
    endings = {}
    for after in range(1, len(stop)):
        going_on = [builder.literals([stop[state:after]])] if 0 < state <= after else []
        endings[after] = builder.union([builder.concat([ANY_TEXT, builder.literals([stop[:after]])]), *going_on])
    unusual = builder.union([*finishing, *endings.values()])
    if builder.is_empty(builder.intersect([language, unusual])):
        yield 0, language
        return
    endings[0] = builder.complement(unusual)
    allowed = builder.intersect([language, builder.complement(builder.union(finishing))])
    for after, ending in endings.items():
        if not builder.is_empty(part := builder.intersect([allowed, ending])):
            yield after, part

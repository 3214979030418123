"""Terms to symbols in a syntax with brackets, such as Python's or Gemma's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from tabby_grammar.compose.plan import WHITESPACE
from tabby_grammar.compose.tools.arguments import JSON_LITERALS, PYTHON_WORDS, ArgumentSyntax
from tabby_grammar.errors import UnsupportedFeature

from .._kernel import ANY_TEXT, EMPTY, NEVER
from .context import Context
from .lower_arrays import item_shape, lower_array
from .lower_constants import without_constants
from .lower_objects import ObjectSpelling, lower_object
from .lower_raw_sets import Surround, lower_raw_set
from .lower_shapes import located, shape_symbols
from .shapes import ArrayCase, ObjectCase, Shape, within
from .spelling import Content, Language, Speller
from .terms import Term

_NOT_IN_BARE_KEYS = " \"'(),:<=[\\]{}"

Value = Callable[[str | None, Term], int]
"""Lowers the value of a member, whose key is None if it is not declared."""


class LiteralLowering:
    def __init__(self, context: Context, syntax: ArgumentSyntax, speller: Speller) -> None:
        self._context = context
        self._builder = context.builder
        self._syntax = syntax
        self._literals = syntax.literals
        self._speller = speller

    def value(self, term: Term) -> int:
        if self._literals == JSON_LITERALS:
            return self._context.symbol(term)
        return self._context.once(("literal", term), self._value, term)

    def _value(self, term: Term) -> int:
        with located(self._context, term):
            return self._builder.choice(self.symbols(self._context.closer.shape(term)))

    def symbols(self, shape: Shape) -> list[int]:
        context = self._context
        symbols = []
        if self._syntax.python_words and shape.words:
            symbols.append(self._builder.text(self._builder.literals([PYTHON_WORDS[word] for word in shape.words])))
        if self._literals == JSON_LITERALS:
            return symbols + shape_symbols(context, shape)
        shape = without_constants(context, shape)
        symbols += shape_symbols(context, Shape(shape.words, numbers=shape.numbers))
        symbols += [self.string(Language(context.normalizer.strings.languages(case)[0])) for case in shape.strings]
        symbols += map(self._array, shape.arrays)
        return symbols + [self.object(case, lambda _, term: self.value(term)) for case in shape.objects]

    def string(self, content: Content) -> int:
        speller, literals = self._speller, self._literals
        symbols = []
        for quote in literals.quotes:
            if not literals.escapes:
                symbols.append(speller.join(speller.join(quote), speller.raw(content, quote), quote))
            elif quote == '"' and isinstance(content, Language):
                symbols.append(self._context.scalars.string(content.handle))
            else:
                text = speller.escaped(content, quote, is_json=literals == JSON_LITERALS)
                symbols.append(speller.join(speller.join(quote), text, quote))
        return symbols[0] if len(symbols) == 1 else self._builder.choice(symbols)

    def _array(self, case: ArrayCase) -> int:
        context = self._context
        if not (case.unique and within(2, 0, case.most)):
            return lower_array(replace(context, symbol=self.value), case)
        literals = self._literals
        if not literals.escapes:
            return self._raw_set(case, literals.quotes[0], self._speller.free_of(literals.quotes[0]))
        if '"' not in literals.quotes or literals.bare_keys:
            raise UnsupportedFeature("uniqueItems needs JSON's strings or raw ones")
        # The kernel compares items as JSON, which this syntax includes. Other quotes allow no escapes.
        symbols = [lower_array(context, case)]
        if "'" in literals.quotes and item_shape(context, case).strings:
            plain = self._builder.union([EMPTY, self._speller.keys(ANY_TEXT, "\\'")])
            with suppress(UnsupportedFeature):
                symbols.append(self._raw_set(case, "'", plain))
        return self._builder.choice(symbols)

    def _raw_set(self, case: ArrayCase, quote: str, texts: int) -> int:
        style, join = self._context.style, self._speller.join
        strings = Surround((quote,), (quote,), self._speller.last_text(quote), texts)
        others = Surround((), (), list("[," + WHITESPACE))
        first, comma = join(Language(style.inside)), join(Language(style.comma))
        items = lower_raw_set(
            self._context, self._speller, case, lambda kind: strings if kind == "string" else others, first, comma
        )
        return join("[", items, Language(style.inside), "]")

    def object(self, case: ObjectCase, value: Value, keywords: tuple[str, str, str] | None = None) -> int:
        context, builder, join = self._context, self._builder, self._speller.join
        style = context.style
        if self._literals == JSON_LITERALS and not keywords:
            spelling = ObjectSpelling(style.handle, value, lambda keys, term: [(keys, value(None, term))])
            return builder.choice(lower_object(context, case, spelling))
        opening, equals, closing = keywords or "{:}"
        between = join(Language(style.before), equals, Language(style.after))
        key: Callable[[str], int]
        free: Callable[[int], Iterator[tuple[int, str]]]
        if keywords or self._literals.bare_keys:
            marks = [opening, ",", *WHITESPACE]
            key = partial(self._bare_key, equals=equals, closing=closing)
            free = partial(self._free_bare_keys, without=opening + equals + closing)
        else:
            marks = [mark for quote in self._literals.quotes for mark in self._speller.last_text(quote)]
            key, free = self._quoted_key, self._free_quoted_keys

        def member(name: str, term: Term) -> int:
            symbol = value(name, term)
            return symbol if symbol == NEVER else builder.sequence([key(name), between, symbol])

        def regions(keys: int, term: Term) -> Iterable[tuple[int, int]]:
            symbol = value(None, term)
            return [(some, builder.sequence([join(quote), join(quote, between, symbol)])) for some, quote in free(keys)]

        handle = builder.spelled_style(join(Language(style.inside)), join(Language(style.comma)), marks)
        members = builder.choice(lower_object(context, case, ObjectSpelling(handle, member, regions)))
        return join(opening, members, Language(style.inside), closing)

    def _bare_key(self, key: str, equals: str, closing: str) -> int:
        if not key or key != key.strip(WHITESPACE) or equals in key or key.startswith(closing):
            raise UnsupportedFeature(f"the key {key!r} cannot be written without quotes")
        return self._speller.join(self._speller.literal(key))

    def _quoted_key(self, key: str) -> int:
        return self.string(self._speller.literal(key))

    def _free_bare_keys(self, keys: int, without: str) -> Iterator[tuple[int, str]]:
        yield self._speller.keys(keys, _NOT_IN_BARE_KEYS + without), ""

    def _free_quoted_keys(self, keys: int) -> Iterator[tuple[int, str]]:
        """They need no escapes, so that each has one spelling."""
        quotes = self._literals.quotes
        plain = self._speller.keys(keys, "\\" + "".join(quote[0] + quote[-1] for quote in quotes))
        yield from ((plain, quote) for quote in quotes)

"""Terms to symbols in a syntax of tags."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

from tabby_grammar.compose.tools.arguments import GAP, KEY, TYPE, VALUE_KINDS, ArgumentSyntax, Tag
from tabby_grammar.errors import UnsupportedFeature

from .._kernel import NEVER
from .context import Context
from .lower_arrays import ArrayMarks, lower_counted
from .lower_constants import without_constants
from .lower_literals import LiteralLowering
from .lower_objects import ObjectSpelling, lower_object
from .lower_raw_sets import Surround, lower_raw_set
from .lower_shapes import located
from .shapes import ArrayCase, ObjectCase, Shape, within
from .spelling import Content, Language, Part, Speller
from .terms import FALSE, Term

_LONGEST_REPEATED_KEY = 64


class TagLowering:
    """An *element* is a tag from after its key to its end or, where the key comes again, to there."""

    def __init__(self, context: Context, syntax: ArgumentSyntax, speller: Speller) -> None:
        self._context = context
        self._builder = context.builder
        self._syntax = syntax
        self._speller = speller
        self._literals = LiteralLowering(context, syntax, speller)
        self._labels = dict(zip(VALUE_KINDS, syntax.types or [""] * len(VALUE_KINDS), strict=True))
        self._gap = (GAP,) if syntax.loose else ()
        lead, head, tail = syntax.argument_tag
        cut = tail.index(KEY) if KEY in tail else len(tail)
        self._tag, self._after_key = Tag(lead, head, tail[:cut]), tail[cut + 1 :]
        before = speller.join(GAP, *lead)
        self._style = self._builder.spelled_style(before, before, [lead[-1][-1]])

    def object(self, case: ObjectCase, strings: Mapping[str, partial[Content]] | None = None) -> int:
        """`strings` gives the content of the members that have a grammar, from their term."""

        def member(key: str, term: Term) -> int:
            if term is FALSE:
                return NEVER
            written = self._speller.literal(self._written(key))
            if strings and key in strings:
                element = self._string(self._tag, strings[key](term))
            else:
                element = self._element(self._tag, term)
            again: tuple[Part, ...] = (written, *self._after_key) if self._after_key else ()
            return self._speller.join(written, element, *again)

        spelling = ObjectSpelling(self._style, member, self._regions)
        return self._speller.join(self._builder.choice(lower_object(self._context, case, spelling)), *self._gap)

    def bare(self, term: Term) -> int:
        """A value without its tag, which is what XGrammar's styles make of a schema that allows no object."""
        context, speller = self._context, self._speller
        shape, closer = context.closer.shape(term), self._syntax.closer_of(self._tag)
        texts = [Language(context.normalizer.strings.languages(case)[0]) for case in shape.strings]
        others = [symbol for _, symbols in self._other_values(shape) for symbol in symbols]
        return self._builder.choice([*(speller.join(speller.raw(text, closer)) for text in texts), *others])

    def _written(self, key: str) -> str:
        written, end = key, self._tag.head[0]
        for char, escape in self._syntax.key_escapes:
            written = written.replace(char, escape)
        if (written + end).find(end) < len(written) or (self._tag.lead[-1][-1] + written).startswith("</"):
            raise UnsupportedFeature(f"the key {key!r} cannot be written in the tag {self._syntax.tag!r}")
        return written

    def _regions(self, keys: int, term: Term) -> Iterator[tuple[int, int]]:
        speller, tag = self._speller, self._tag
        unwanted = "<>" + tag.lead[-1][-1] + tag.head[0][0] + "".join(char for char, _ in self._syntax.key_escapes)
        if tag.lead[-1].endswith("<"):  # A slash there would begin a closing tag.
            keys = self._builder.intersect([keys, speller.not_begun_by(["/"])])
        again = [speller.join(*self._after_key)] if self._after_key else []
        keys = speller.keys(keys, unwanted, _LONGEST_REPEATED_KEY if again else None)
        yield keys, self._builder.sequence([speller.join(), self._element(tag, term), *again])

    def _element(self, tag: Tag, term: Term) -> int:
        return self._context.once((tag, term), partial(self._make_element, tag), term)

    def _make_element(self, tag: Tag, term: Term) -> int:
        context, builder, speller = self._context, self._builder, self._speller
        with located(context, term):
            shape = context.closer.shape(term)
            options = [self._string(tag, Language(context.normalizer.strings.languages(s)[0])) for s in shape.strings]
            by_label: dict[str, list[int]] = {}
            for kind, symbols in self._other_values(shape):
                by_label.setdefault(self._labels[kind], []).extend(symbols)
        around = self._gap or (self._syntax.padding,)
        for label, symbols in by_label.items():
            value = symbols[0] if len(symbols) == 1 else builder.choice(symbols)
            options.append(speller.join(*self._head(tag, label), *around, value, *around, *tag.tail))
        return options[0] if len(options) == 1 else builder.choice(options)

    def _other_values(self, shape: Shape) -> Iterator[tuple[str, list[int]]]:
        literals = self._literals.symbols
        if shape.numbers:
            yield "number", literals(Shape(numbers=shape.numbers))
        if booleans := tuple(word for word in shape.words if word != "null"):
            yield "boolean", literals(Shape(booleans))
        if "null" in shape.words:
            yield "null", literals(Shape(("null",)))
        is_nested = self._syntax.item is not None
        if is_nested:
            shape = without_constants(self._context, shape)
        if shape.arrays:
            yield "array", list(map(self._array, shape.arrays)) if is_nested else literals(Shape(arrays=shape.arrays))
        if objects := shape.objects:
            yield "object", list(map(self.object, objects)) if is_nested else literals(Shape(objects=objects))

    @staticmethod
    def _head(tag: Tag, label: str) -> list[str]:
        """Its texts are joined, since a special token may span the label."""
        return [text for part in "".join(tag.head).replace(TYPE, label).split(GAP) for text in (GAP, part)][1:]

    def _string(self, tag: Tag, content: Content) -> int:
        """The text's terminal starts with it and takes in the closer, so all strings share its tables."""
        speller, syntax = self._speller, self._syntax
        head, padding = self._head(tag, self._labels["string"]), syntax.padding
        text = speller.raw(content, syntax.closer_of(tag), may_be_none=syntax.verbatim is not None)
        options: list[tuple[Part, ...]] = []
        if syntax.verbatim:
            opening, closing = syntax.verbatim
            text = speller.not_beginning(text, [opening])
            verbatim = speller.raw(content, closing, may_be_none=True)
            options.append((speller.join(*head, padding, opening), verbatim, closing, padding))
        if syntax.loose and padding and isinstance(text, Language):
            options.append((speller.join(*head), speller.maybe_padded(text, padding)))
        else:
            options.append((speller.join(*head, padding), text, padding))
        symbols = [speller.join(*parts, *tag.tail) for parts in options]
        return symbols[0] if len(symbols) == 1 else self._builder.choice(symbols)

    def _array(self, case: ArrayCase) -> int:
        context, builder, join = self._context, self._builder, self._speller.join
        nothing, gap = join(), join(GAP)

        def item(term: Term) -> int:
            return join(gap, self._element(self._syntax.item_tag, term))

        if case.unique is False or (case.unique and within(2, 0, case.most)):
            return lower_raw_set(context, self._speller, case, self._surround, gap, gap)
        if case.counts:
            return lower_counted(context, case, item, ArrayMarks(nothing, nothing, nothing, nothing))
        prefix = case.prefix[: case.most]
        most = None if case.most is None else case.most - len(prefix)
        items = builder.loop(item(case.rest), max(0, case.least - len(prefix)), most)
        for index in reversed(range(len(prefix))):
            items = builder.sequence([item(prefix[index]), items])
            items = builder.choice([nothing, items]) if index >= case.least else items
        return items

    def _surround(self, kind: str) -> Surround:
        tag, padding = self._syntax.item_tag, self._syntax.padding
        head = self._head(tag, self._labels[kind])
        marks = self._speller.last_text(head[-1] + padding)
        return Surround(
            (*head, padding), (padding, *tag.tail), marks, self._speller.free_of(self._syntax.closer_of(tag))
        )

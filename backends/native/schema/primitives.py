"""The parts of JSON that most schemas use. Made once per vocabulary, so that their masks are ready."""

from __future__ import annotations

from dataclasses import dataclass

from tabby_grammar.compose.tags.schemas import WHITESPACE_RUN
from tabby_grammar.constraints import Whitespace

from .._kernel import ANY_TEXT, EMPTY, Builder
from .digits import Digits
from .format_languages import format_case
from .shapes import ANY_INTEGER, ANY_NUMBER, EVERYTHING, NumberCase

_LONGEST_WARM_STRING = 128
_WARM_FORMATS = ("date", "time", "date-time", "email", "duration", "ipv4", "ipv6", "uuid", "uri", "uri-reference")
_WARM_NUMBERS = (
    ANY_NUMBER,
    ANY_INTEGER,
    *(NumberCase(low=0, high=high) for high in (None, 1, 100)),
    NumberCase(low=0, low_open=True),
    *(ANY_INTEGER._replace(low=low, high=high) for low in (0, 1) for high in (None, 100, 255, 2**16 - 1, 2**31 - 1)),
    *(ANY_INTEGER._replace(low=-(2**bits), high=2**bits - 1) for bits in (15, 31, 63)),
)


@dataclass(frozen=True)
class Style:
    """One way to lay JSON out, and the symbols of unconstrained values in it."""

    handle: int
    inside: int
    before: int
    after: int
    """Whitespace just inside brackets, and before and after a comma or colon."""
    comma: int
    any_value: int
    any_array: int
    any_object: int


class JsonPrimitives:
    """Handles in a vocabulary's base builder, which stay valid in each grammar's builder. Never changed."""

    def __init__(self, builder: Builder) -> None:
        self.formats = {name: format_case(builder, name) for name in _WARM_FORMATS}
        languages = [ANY_TEXT, builder.sized(ANY_TEXT, 1, None), *(case.sure for case in self.formats.values())]
        languages += [builder.sized(ANY_TEXT, low, high + 1) for low in (0, 1) for high in range(_LONGEST_WARM_STRING)]
        self.strings = {language: builder.json_string(language) for language in languages}
        digits = Digits(builder)
        self.numbers = {case: builder.text(digits.language(case)) for case in _WARM_NUMBERS}
        self.words = {word: builder.text(builder.literals([word])) for word in EVERYTHING.words}
        self.scalars = {
            "null": self.words["null"],
            "boolean": builder.text(builder.literals(["true", "false"])),
            "string": self.strings[ANY_TEXT],
            "number": self.numbers[ANY_NUMBER],
            "integer": self.numbers[ANY_INTEGER],
        }
        space, blank = builder.literals([" "]), builder.literals([" ", "\t"])
        line_breaks = builder.repeat(builder.literals(["\n", "\r\n"]), 1, 2)
        gap = builder.union([builder.repeat(blank, 0, 4), builder.concat([line_breaks, builder.repeat(blank, 0, 80)])])
        self.styles: dict[Whitespace | int, Style] = {
            "flexible": self._style(builder, gap, builder.repeat(space, 0, 1), gap),
            "compact": self._style(builder, EMPTY, EMPTY, EMPTY),
            "spaced": self._style(builder, EMPTY, EMPTY, space),
        }
        self.styles[WHITESPACE_RUN] = self.style(builder, WHITESPACE_RUN)

    def style(self, builder: Builder, whitespace: Whitespace | int) -> Style:
        """A ready style, or a new one in the builder for another count of whitespace."""
        if isinstance(whitespace, str) or whitespace in self.styles:
            return self.styles[whitespace]
        run = builder.repeat(builder.chars([(0x9, 0xA), (0xD, 0xD), (0x20, 0x20)]), 0, whitespace)
        return self._style(builder, run, run, run)

    def _style(self, builder: Builder, inside: int, before: int, after: int) -> Style:
        handle = builder.json_style(inside, before, after)
        value = builder.forward()
        array = builder.json_array(handle, [], value, 0, None)
        object_ = builder.json_object(handle, [], [(ANY_TEXT, value, 0)], 0, 0, None)
        scalars = [symbol for name, symbol in self.scalars.items() if name != "integer"]
        builder.define(value, builder.choice([*scalars, array, object_]))
        comma = builder.concat([before, builder.literals([","]), after])
        return Style(handle, inside, before, after, comma, value, array, object_)

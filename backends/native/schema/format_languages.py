"""The standard formats as languages."""

from __future__ import annotations

from tabby_grammar.schema.string_formats import FORMATS
from tabby_grammar.syntax import parse_regex

from .._kernel import Builder
from ..languages import lower_pattern
from .shapes import StringCase


def format_case(builder: Builder, name: str) -> StringCase:
    written, widest, longest = FORMATS[name]
    sure = lower_pattern(builder, parse_regex(written))
    if longest is not None:
        sure = builder.sized(sure, 0, longest)
    return StringCase(sure, lower_pattern(builder, parse_regex(widest)) if widest else sure)

"""How a call's arguments are written: each syntax is data, and `Arguments` holds a schema to one of them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

from ...constraints import Constraint, Ebnf, JsonSchema, Regex
from ...errors import InvalidGrammar

KEY, VALUE, TYPE, GAP = "{key}", "{value}", "{type}", "{gap}"
VALUE_KINDS = ("string", "number", "boolean", "null", "array", "object")
PYTHON_WORDS = MappingProxyType({"null": "None", "true": "True", "false": "False"})

_PLACEHOLDER = re.compile(r"(\{(?:key|value|type|gap)\})")


@dataclass(frozen=True)
class Literals:
    """How values are written between brackets. The defaults are JSON's."""

    quotes: tuple[str, ...] = ('"',)
    """Each may open a string, and then closes it."""
    escapes: bool = True
    """Without backslash escapes, a string cannot hold its quote."""
    bare_keys: bool = False


JSON_LITERALS = Literals()
PYTHON_LITERALS = Literals(quotes=('"', "'"))


class Tag(NamedTuple):
    """A template cut at its placeholders. Each part is a run of literal texts and placeholders."""

    lead: tuple[str, ...]
    """Before the key or, for an item, nothing."""
    head: tuple[str, ...]
    """From there to the value."""
    tail: tuple[str, ...]


@dataclass(frozen=True)
class ArgumentSyntax:
    """A way to write a call's arguments. The defaults are JSON.

    With a `tag`, arguments are a run of tags in which strings are raw. Up to 16 characters of whitespace, or as many
    as the schema's `whitespace` counts, may come before each tag. What follows the last one is not part of the
    arguments. Without a `tag`, they include their brackets.
    """

    tag: str | None = None
    """One argument, with `{key}` and then `{value}`. It may have `{type}` between them, `{key}` again after them,
    and `{gap}` for optional whitespace."""
    item: str | None = None
    """One item of an array. With it, arrays and objects are tags at every depth; without, they are `literals`."""
    types: tuple[str, ...] = ()
    """What `{type}` is for a string, a number, a boolean, null, an array and an object."""
    padding: str = ""
    """What stands on each side of a tag's value without being part of it."""
    loose: bool = False
    """The padding may be missing, and whitespace may surround a value that is no string and follow the last tag."""
    closer: str | None = None
    """What a raw string cannot hold, if that is only the beginning of the text after `{value}`."""
    verbatim: tuple[str, str] | None = None
    """Markers that may surround a raw string, as CDATA's do."""
    key_escapes: tuple[tuple[str, str], ...] = ()
    """Characters of a tag's key, and how they are written."""
    keywords: tuple[str, str, str] | None = None
    """The characters that open the arguments, follow each bare key, and close them, if they are not an object's."""
    literals: Literals = JSON_LITERALS
    python_words: bool = False
    """`True`, `False` and `None` are allowed too, except inside JSON's arrays and objects."""

    def __post_init__(self) -> None:
        if self.tag is None:
            if self.item or self.types or self.padding or self.closer or self.verbatim or self.key_escapes:
                raise InvalidGrammar("item, types, padding, closer, verbatim and key_escapes need a tag")
            if self.keywords and [len(mark) for mark in self.keywords] != [1, 1, 1]:
                raise InvalidGrammar(f"keywords is three single characters, not {self.keywords!r}")
        else:
            self._check(self.tag, f"T{KEY}T({TYPE}T)?{VALUE}T({KEY}T)?")
            if self.item is not None:
                self._check(self.item, f"T({TYPE}T)?{VALUE}T")
            if self.closer is not None and not (self.closer and self.argument_tag.tail[0].startswith(self.closer)):
                raise InvalidGrammar(f"the closer {self.closer!r} does not begin the text after {VALUE}")
        quotes = self.literals.quotes
        if not quotes or not all(quote in ("'", '"') if self.literals.escapes else quote for quote in quotes):
            raise InvalidGrammar(f"quotes are ' or \" or, without escapes, any text, not {quotes!r}")

    def _check(self, template: str, order: str) -> None:
        outline = "".join(piece if _PLACEHOLDER.fullmatch(piece) else "T" for piece in _pieces(template))
        if not re.fullmatch(order.replace("T", f"T({GAP}T)*").replace("{", r"\{"), outline):
            wanted = f"{KEY} and then {VALUE}" if KEY in order else VALUE
            raise InvalidGrammar(f"{template!r} needs {wanted}, with text on both sides of every placeholder")
        if len(self.types) != (len(VALUE_KINDS) if TYPE in template else 0):
            raise InvalidGrammar(f"{TYPE} goes with six types, for {', '.join(VALUE_KINDS)}")

    @property
    def is_json(self) -> bool:
        return self.tag is None and self.keywords is None and self.literals == JSON_LITERALS

    @cached_property
    def argument_tag(self) -> Tag:
        pieces = _pieces(self.tag or "")
        key, value = pieces.index(KEY), pieces.index(VALUE)
        return Tag(pieces[:key], pieces[key + 1 : value], pieces[value + 1 :])

    @cached_property
    def item_tag(self) -> Tag:
        pieces = _pieces(self.item or "")
        value = pieces.index(VALUE)
        return Tag((), pieces[:value], pieces[value + 1 :])

    def closer_of(self, tag: Tag) -> str:
        """The text at which a raw string in the tag ends."""
        return self.closer if self.closer and tag.tail[0].startswith(self.closer) else tag.tail[0]


@dataclass(frozen=True, init=False)
class Arguments(Constraint):
    """An object that satisfies a schema, written in a syntax.

    `strings` names arguments that are strings whose decoded text is a match of a Regex or a sentence of an Ebnf.
    No key may hold one of `excludes`, nor may a string whose schema has neither `pattern` nor `format`.
    """

    schema: JsonSchema
    syntax: ArgumentSyntax
    strings: tuple[tuple[str, Regex | Ebnf], ...]
    excludes: tuple[str, ...]

    def __init__(
        self,
        schema: JsonSchema,
        syntax: ArgumentSyntax | None = None,
        strings: Mapping[str, Regex | Ebnf] | tuple[tuple[str, Regex | Ebnf], ...] = (),
        excludes: Iterable[str] = (),
    ) -> None:
        strings, excludes = tuple(dict(strings).items()), tuple(excludes)
        vars(self).update(schema=schema, syntax=syntax or JSON, strings=strings, excludes=excludes)
        if not isinstance(schema, JsonSchema) or not isinstance(self.syntax, ArgumentSyntax):
            raise InvalidGrammar("arguments take a JsonSchema and an ArgumentSyntax")
        for key, constraint in self.strings:
            if not isinstance(constraint, Regex | Ebnf):
                raise InvalidGrammar(f"the text of {key!r} takes a Regex or an Ebnf, not {type(constraint).__name__}")

    def simplest(self) -> Constraint:
        """The schema alone where it says the same, as every engine takes that."""
        return self.schema if self.syntax.is_json and not self.strings and not self.excludes else self


def _pieces(template: str) -> tuple[str, ...]:
    return tuple(filter(None, _PLACEHOLDER.split(template)))


def _key_and_value(affixed: str) -> ArgumentSyntax:
    key, value = affixed.format("arg_key"), affixed.format("arg_value")
    return ArgumentSyntax(f"<{key}>{KEY}</{key}>{GAP}<{value}>{VALUE}</{value}>")


def _dsml(name: str) -> ArgumentSyntax:
    element = f"\uff5cDSML\uff5c{name}"
    return ArgumentSyntax(
        f'<{element} name="{KEY}" string="{TYPE}">{VALUE}</{element}>', types=("true", *["false"] * 5)
    )


JSON = ArgumentSyntax()
_MINIMAX = "]<]minimax[>["
_ATTRIBUTE = (("&", "&amp;"), ('"', "&quot;"))

ARGUMENT_SYNTAXES: Mapping[str, ArgumentSyntax] = MappingProxyType(
    {
        "json": JSON,
        "qwen_xml": ArgumentSyntax("<parameter={key}>{value}</parameter>", padding="\n", python_words=True),
        "seed_xml": ArgumentSyntax("<parameter={key}>{value}</parameter>", literals=PYTHON_LITERALS, python_words=True),
        "glm_xml": _key_and_value("{}"),
        "hy3_xml": _key_and_value("{}:opensource"),
        "k2_horizon_xml": _key_and_value("ifm|{}"),
        "minimax_xml": ArgumentSyntax('<parameter name="{key}">{value}</parameter>'),
        "muse_xml": ArgumentSyntax('<atem:parameter name="{key}">{value}</atem:parameter>'),
        "minicpm_xml": ArgumentSyntax(
            '<param name="{key}">{value}</param>',
            verbatim=("<![CDATA[", "]]>"),
            literals=PYTHON_LITERALS,
            python_words=True,
        ),
        "deepseek_xml": _dsml("parameter"),
        "deepseek_v4_1_xml": _dsml(" parameter"),
        "kimi_k3_xml": ArgumentSyntax(
            '<|open|>argument key="{key}" type="{type}"<|sep|>{value}<|close|>argument<|sep|>',
            types=VALUE_KINDS,
            key_escapes=_ATTRIBUTE,
        ),
        "minimax_m3_xml": ArgumentSyntax(
            f"{_MINIMAX}<{KEY}>{VALUE}{_MINIMAX}</{KEY}>",
            item=f"{_MINIMAX}<item>{VALUE}{_MINIMAX}</item>",
            closer=_MINIMAX,
        ),
        "cohere_xml": ArgumentSyntax(
            '<cofl:value name="{key}" type="{type}">{value}</cofl:value>',
            item='<cofl:value type="{type}">{value}</cofl:value>',
            types=("raw", "json", "json", "json", "list", "dict"),
            key_escapes=(*_ATTRIBUTE, ("<", "&lt;"), (">", "&gt;")),
        ),
        "gemma": ArgumentSyntax(literals=Literals(('<|"|>',), escapes=False, bare_keys=True), python_words=True),
        "function_gemma": ArgumentSyntax(
            literals=Literals(("<escape>",), escapes=False, bare_keys=True), python_words=True
        ),
        "python": ArgumentSyntax(keywords=("(", "=", ")"), literals=PYTHON_LITERALS, python_words=True),
    }
)
"""The syntaxes that model families were trained on."""

XGRAMMAR_STYLES: Mapping[str, ArgumentSyntax] = MappingProxyType(
    {
        name: replace(ARGUMENT_SYNTAXES[name], loose=name.endswith("_xml"), python_words=False)
        for name in (
            *("json", "gemma", "qwen_xml", "glm_xml", "minimax_xml", "minimax_m3_xml"),
            *("deepseek_xml", "deepseek_v4_1_xml", "kimi_k3_xml", "cohere_xml"),
        )
    }
)
"""The `style` of a structural tag's `json_schema`. Another program parses these, so they keep to JSON's words."""

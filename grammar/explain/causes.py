"""Why a constraint rejects a text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from typing import Any
from unicodedata import normalize

from ..constraints import Constraint, JsonSchema
from ..errors import GrammarError, LimitExceeded
from ..limits import Limits, Work
from ..lookup import default_engine
from ..syntax.source import brief, error_at, place_of
from .bytewise import Bytewise
from .causes_grammar import expectation
from .causes_schema import Validator, subject, suggestion
from .continuations import next_in_json, next_in_string, next_in_text
from .inquiry import Inquiry, named_keys
from .json_values import JsonText, Value
from .wording import listed, quoted, shown, visible
from .written import as_written

_UNFINISHED = "the text is unfinished"
_STRING = re.compile(r'"(?:[^"\\]|\\.)*(?P<end>")?', re.DOTALL)


@dataclass(frozen=True)
class Rejection:
    """Why a text does not match. `str` gives a report that shows the place."""

    text: str = field(repr=False)
    offset: int
    """The index in the text of the character to look at."""
    cause: str
    is_unfinished: bool = False
    """Whether more text could still make it match."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The options of `JsonSchema` under which it matches, where only they block it."""
    hint: str = ""
    """A sentence on what would make it match."""

    @property
    def place(self) -> str:
        return place_of(self.text, self.offset)

    def __str__(self) -> str:
        return f"{error_at(self.text, self.offset, self.cause)}\n{self.hint}".removesuffix("\n")


def why_rejected(
    constraint: Constraint,
    text: str,
    *,
    tokenizer: object = None,
    engine: str | Sequence[str] | None = None,
    limits: Limits | None = None,
) -> Rejection | None:
    """None if a model could write the text under the constraint. `tokenizer` supplies special tokens, by name."""
    if not isinstance(text, str):
        raise TypeError(f"the text is a str, not {type(text).__name__}")
    return rejection_by(Bytewise(constraint, tokenizer, engine, limits), text)


def rejection_by(grammar: Bytewise, text: str) -> Rejection | None:
    if grammar.admits(_encoded(text)):
        return None
    constraint = grammar.constraint
    rejection = None
    # A text or a grammar may be too large for these, which run in Python. The matcher can still say what it expects.
    with suppress(LimitExceeded, RecursionError):
        if isinstance(constraint, JsonSchema):
            rejection = _by_schema(grammar, constraint, text)
        else:
            rejection = _by_rules(grammar, text)
    rejection = rejection or _by_matcher(grammar, text)
    hints = (hint for tidied, hint in _tidied(text) if tidied != text and grammar.admits(_encoded(tidied)))
    return replace(rejection, hint=next(hints, rejection.hint))


def _fewest_changes(
    schema: JsonSchema, text: str, engine: str | None, limits: Limits | None, *, may_be_unfinished: bool
) -> dict[str, Any]:
    """The fewest options of the schema to change for it to admit the text, with their new values."""

    def passes(options: Mapping[str, Any]) -> bool:
        with suppress(GrammarError):
            cursor = Bytewise(_with(schema, options), engine=engine, limits=limits).cursor()
            return cursor.read(_encoded(text)) and (may_be_unfinished or cursor.can_end())
        return False

    longest_run = max(map(len, re.findall(r"\s+", text)), default=0)
    looser: dict[str, list[Any]] = {
        "whitespace": ["flexible", longest_run],
        "key_order": ["flexible", "any"],
        "extra_keys": [None, True],
    }
    for count in range(1, len(looser) + 1):
        for names in combinations(looser, count):
            for values in product(*(looser[name] for name in names)):
                options = dict(zip(names, values, strict=True))
                if all(getattr(schema, name) != value for name, value in options.items()) and passes(options):
                    return options
    return {}


def _with(schema: JsonSchema, options: Mapping[str, Any]) -> JsonSchema:
    given = {name: getattr(schema, name) for name in ("whitespace", "key_order", "extra_keys")}
    return JsonSchema(schema.text, **given | dict(options))


def _encoded(text: str) -> bytes:
    """A lone surrogate becomes bytes that no constraint admits."""
    return text.encode(errors="surrogatepass")


def _stop(grammar: Bytewise, text: str) -> int:
    return len(grammar.after(_encoded(text)).text.decode())


def _by_matcher(grammar: Bytewise, text: str) -> Rejection:
    cursor = grammar.after(_encoded(text))
    stop, expected = len(cursor.text.decode()), next_in_text(cursor)
    if stop == len(text):
        return Rejection(text, stop, f"{_UNFINISHED}; expected {expected}", is_unfinished=True)
    return Rejection(text, stop, f"expected {expected}, but found {quoted(text[stop])}")


def _by_rules(grammar: Bytewise, text: str) -> Rejection | None:
    if (written := as_written(grammar.constraint, grammar.limits)) is None:
        return None
    cursor = grammar.after(_encoded(text))
    stop = len(cursor.text.decode())
    if (expected := expectation(written, text, stop, cursor, Work(grammar.limits))) is None:
        return None
    if expected.schema:
        schema = JsonSchema(expected.schema.text, whitespace=expected.schema.whitespace)
        inner = text[expected.offset :]
        inner = inner[: JsonText(inner).root.end]
        found = _by_schema(Bytewise(schema, limits=grammar.limits), schema, inner)
        return found and Rejection(text, expected.offset + found.offset, found.cause, stop == len(text))
    if stop == len(text):
        return Rejection(text, stop, f"{_UNFINISHED}; {expected.cause}", is_unfinished=True)
    return Rejection(text, expected.offset, expected.cause)


def _by_schema(grammar: Bytewise, schema: JsonSchema, text: str) -> Rejection | None:
    limits, stop = grammar.limits, _stop(grammar, text)
    validator = Validator(inquiry := Inquiry(schema, limits), Work(limits))
    if stop == len(text):
        return Rejection(text, stop, f"{_UNFINISHED}; {_expected(grammar, text)}", is_unfinished=True)
    read = JsonText(text)
    if fault := validator.fault(inquiry.document.root, read.root):
        return Rejection(text, fault.offset, fault.message)
    if read.flaw:
        return Rejection(text, *read.flaw)
    value, core = read.root.at(stop), text.strip()
    if text[: stop + 1].isspace() or (text[stop:].isspace() and read.root.end == stop):
        return Rejection(text, stop, "a model writes no whitespace before or after the JSON")
    engine = grammar.engine if grammar.engine != default_engine() else None
    is_open = read.root.end is None
    if options := _fewest_changes(schema, core, engine, limits, may_be_unfinished=is_open):
        setting = ", ".join(f"{name}={json.dumps(to) if type(to) is str else to}" for name, to in options.items())
        cause = _blocked(validator, schema, options, value, text, stop)
        return Rejection(text, stop, cause, options=options, hint="" if is_open else f"It matches with {setting}.")
    return _misspelt(grammar, read, stop) or Rejection(
        text, stop, f"{_expected(grammar, text[:stop])}, but found {quoted(text[stop])}"
    )


def _expected(grammar: Bytewise, text: str) -> str:
    """What may follow a beginning that the schema admits."""
    value = JsonText(text).root.at(len(text))
    outside = _STRING.sub(lambda string: "s" if string["end"] else string[0], text)
    if not value.kind and value.parent and (value.parent.kind == "array" or not outside.rstrip().endswith(":")):
        value = value.parent
    outside, quote, begun = outside.partition('"')
    is_key = value.kind == "object" and outside.rstrip().endswith(("{", ","))
    cursor = grammar.after(_encoded(text))
    options = next_in_string(cursor, begun, is_key=is_key) if quote else next_in_json(cursor, is_key=is_key)
    return f"{f'in {subject(value)}, ' if value.parent else ''}expected {options}"


def _blocked(
    validator: Validator, schema: JsonSchema, options: Mapping[str, Any], value: Value, text: str, stop: int
) -> str:
    """What the option that stops a valid text objects to."""
    if "whitespace" in options and (len(options) == 1 or text[stop].isspace() or text[stop - 1] in ",:"):
        return f"the JSON is valid, but the option whitespace is {shown(schema.whitespace)}, which forbids its layout"
    known = named_keys(schemas := validator.applying(value))
    inside = f" in {subject(value)}" if value.parent else ""
    ahead = [member for member in value.members if member.start > stop and isinstance(member.step, str)]
    extra = next((str(member.step) for member in ahead if member.step not in known), None)
    if "extra_keys" in options and extra is not None and ("key_order" not in options or extra == ahead[0].step):
        unused = (key for key in known if key not in value.data)
        cause = f"the schema does not list the key {shown(extra)}{inside}, so the option extra_keys keeps it out"
        return cause + suggestion(extra, unused)
    if "key_order" in options and ahead:
        key, keys = str(ahead[0].step), [member.step for member in value.members]
        required = [name for part in schemas for name in part.get("required", ())]
        rank = known.index(key) if key in known else len(known)
        option = f"the JSON is valid, but the option key_order is {shown(schema.key_order)}, which puts"
        if first := [name for name in known[:rank] if name in required and name not in keys[: keys.index(key)]]:
            return f"{option} {listed(map(shown, first), 'and')} before {shown(key)}{inside}"
        if later := [name for name in known[rank + 1 :] if name in keys[: keys.index(key)]]:
            return f"{option} {shown(key)} before {shown(later[0])}{inside}"
    return f"the JSON is valid, but the option {listed(options, 'and')} blocks it{inside}"


def _misspelt(grammar: Bytewise, read: JsonText, stop: int) -> Rejection | None:
    """For valid JSON that no option lets through."""
    text = read.text
    for holder in read.root.walk():
        seen: dict[str | int, Value] = {}
        for member in holder.members:
            if seen.setdefault(member.step, member) is not member:
                inside = f" in {subject(holder)}" if holder.parent else ""
                return Rejection(text, member.key_start, f"the key {shown(member.step)} comes twice{inside}")
    value = read.root.at(stop)
    if value.kind not in ("number", "string") or value.end is None:
        return None
    written = text[value.start : value.end]
    if value.kind == "string" and re.search("[\ud800-\udfff]", value.data):
        return Rejection(text, stop, f"{subject(value)} holds a lone surrogate, or bytes that are not UTF-8")
    if value.kind == "string":
        plain = json.dumps(value.data, ensure_ascii=False)
    else:
        plain = str(int(value.data)) if value.data == int(value.data) else format(value.data, "f").rstrip("0")
    cause = f"{subject(value)} is valid, but a model cannot write it as {visible(brief(written))}"
    if plain != written and grammar.after(_encoded(text[: value.start])).allows(_encoded(plain)):
        cause += f"; it writes {visible(brief(plain))}"
    return Rejection(text, stop, cause)


def _tidied(text: str) -> Iterator[tuple[str, str]]:
    """The text without each difference that is hard to see, and what to say if it then matches."""
    yield text.strip(), "It matches without the blanks and line breaks around it."
    lines = "\n".join(line.rstrip(" \t") for line in text.split("\n"))
    yield lines.strip(), "It matches without the blanks at the ends of its lines."
    yield normalize("NFC", text), "It matches with its accents in Unicode's form NFC."
    yield normalize("NFD", text), "It matches with its accents in Unicode's form NFD."

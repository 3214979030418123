"""Arguments in any syntax to JSON text, piece by piece.

Each rule of the reader is a generator that yields when it needs more text.
"""

from __future__ import annotations

import io
import json
import re
from collections.abc import Callable, Container, Generator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from .argument_typing import TypeGuide
from .arguments import GAP, KEY, PYTHON_WORDS, TYPE, VALUE_KINDS, Arguments, Tag

_T = TypeVar("_T")
_Rule = Generator[None, None, _T]
_Reading = Callable[[], _Rule[None]]

_MOST_REPLAYS = 256
_SPACE = re.compile(r"[ \t\n\r]*")
_SCALAR = re.compile(r"[-+.0-9A-Za-z]*")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_WORDS = {spelling: word for word, python in PYTHON_WORDS.items() for spelling in (word, python)}
_UNESCAPED = {quote: re.compile(rf"[^\\{quote}]*") for quote in "\"'"}
_BETWEEN_BRACKETS = re.compile(r'[^][{}"]*')
_ESCAPES = dict(zip("\"'\\/abfnrtv", "\"'\\/\a\b\f\n\r\t\v", strict=True))
_HEX_DIGITS = {"x": 2, "u": 4, "U": 8}
_HEX = re.compile(r"[0-9A-Fa-f]+")
_SURROGATE = re.compile("[\ud800-\udfff]")
_FIRST_OF_SCALAR = dict(zip("-0123456789tfnTFN", "-0123456789tfntfn", strict=True))
_KIND_OF_BRACKET = {"[": "array", "{": "object"}


class _Choice(NamedTuple):
    """A value that has another reading left."""

    at: int
    written: int
    reading: int


class MalformedArguments(ValueError):
    """The text is not in the syntax, or stops before the arguments end."""


def read_arguments(arguments: Arguments, text: str, start: int = 0) -> tuple[str, int]:
    """The JSON text of the arguments that begin at `start`, and the offset at which they end."""
    reader = ArgumentReader(arguments)
    written = reader.feed(text[start:]) + reader.finish()
    assert reader.end is not None
    return written, start + reader.end


class ArgumentReader:
    """Reads one call's arguments. It uses the schema to tell `123` from `"123"`, and does not check it.

    JSON comes back as it was written. Both methods raise MalformedArguments.
    """

    def __init__(self, arguments: Arguments) -> None:
        self.end: int | None = None
        """Where the arguments end in all that was fed, once that is known. A run of tags needs what follows it."""
        self._arguments = arguments
        self._syntax = arguments.syntax
        self._text = ""
        self._is_whole = False
        self._sent = 0
        self._replays = 0
        self._first_readings: dict[int, int] = {}  # By a value's offset: the earlier ones have failed.
        self._restart()
        self._steps = self._read()

    @property
    def rest(self) -> str:
        """What was fed beyond the end."""
        return "" if self.end is None else self._text[self.end :]

    def feed(self, text: str) -> str:
        """Take more text, and return the JSON text that is now certain."""
        self._text += text
        try:
            next(self._steps, None)
        except RecursionError:
            raise MalformedArguments("the arguments nest too deeply") from None
        written = self._json.tell()
        certain = self._choices[0].written if self._choices else written
        self._json.seek(self._sent)
        delta = self._json.read(max(0, certain - self._sent))
        self._json.seek(written)
        self._sent += len(delta)
        return delta

    def finish(self) -> str:
        """Say that no more text comes, and return the remaining JSON text."""
        self._is_whole = True
        delta = self.feed("")
        if self.end is None:
            raise self._malformed("more text")
        return delta

    def _restart(self) -> None:
        self._at = 0
        self._json = io.StringIO(newline="")
        self._guide = TypeGuide(self._arguments)
        self._choices: list[_Choice] = []

    def _read(self) -> _Rule[None]:
        """A value's type may hang on a later argument. When that one does not fit, the last choice is changed."""
        while True:
            try:
                yield from self._root()
                break
            except MalformedArguments:
                if not self._choices:
                    raise
                at, _, reading = self._choices[-1]
                self._first_readings = {old: n for old, n in self._first_readings.items() if old < at}
                self._first_readings[at] = reading + 1
                self._replays += 1
                self._restart()
        self._choices.clear()
        self.end = self._at

    def _root(self) -> _Rule[None]:
        syntax = self._syntax
        if syntax.tag is not None:
            yield from self._tagged_object(dict(self._arguments.strings))
            return
        yield from self._run(_SPACE)
        if syntax.keywords:
            yield from self._object(*syntax.keywords, bare_keys=True)
        elif syntax.is_json:
            yield from self._json_as_written()
        else:
            yield from self._object("{", ":", "}", bare_keys=syntax.literals.bare_keys)

    # Text

    def _peek(self) -> _Rule[str]:
        while self._at == len(self._text) and not self._is_whole:
            yield
        return self._text[self._at : self._at + 1]

    def _run(self, pattern: re.Pattern[str], take: Callable[[str], None] | None = None) -> _Rule[str]:
        """The longest run of some characters. `take` gets it bit by bit."""
        start = self._at
        while True:
            found = pattern.match(self._text, self._at)
            assert found is not None
            self._at = found.end()
            if take and found[0]:
                take(found[0])
            if self._at < len(self._text) or self._is_whole:
                return self._text[start : self._at]
            yield

    def _take(self, *pieces: str) -> _Rule[bool]:
        """Move past the pieces, if they all come next."""
        start = self._at
        for piece in pieces:
            if piece == GAP:
                yield from self._run(_SPACE)
                continue
            while (ahead := self._text[self._at : self._at + len(piece)]) != piece:
                if self._is_whole or not piece.startswith(ahead):
                    self._at = start
                    return False
                yield
            self._at += len(piece)
        return True

    def _sees(self, *pieces: str) -> _Rule[bool]:
        start = self._at
        found = yield from self._take(*pieces)
        self._at = start
        return found

    def _expect(self, *pieces: str) -> _Rule[None]:
        if not (yield from self._take(*pieces)):
            raise self._malformed(repr("".join(piece for piece in pieces if piece != GAP)))

    def _until(self, stop: str, take: Callable[[str], None] | None = None, padding: str = "") -> _Rule[str]:
        """Move to the next `stop`. `take` gets the text before it bit by bit, less any padding at its end."""
        start = self._at
        while (found := self._text.find(stop, self._at)) < 0:
            if self._is_whole:
                raise self._malformed(repr(stop))
            doubtful = max(_overlap(self._text, padding + stop), _overlap(self._text, stop))
            certain = max(self._at, len(self._text) - doubtful)
            if take:
                take(self._text[self._at : certain])
            self._at = certain
            yield
        if take:
            take(self._text[self._at : found].removesuffix(padding))
        self._at = found
        return self._text[start:found]

    def _malformed(self, wanted: str) -> MalformedArguments:
        return MalformedArguments(f"expected {wanted} at character {self._at} of the arguments")

    def _write(self, text: str) -> None:
        self._json.write(text)
        if not self._guide.follow(text):
            self._misfit()

    def _write_chars(self, text: str) -> None:
        self._write(_SURROGATE.sub(lambda half: f"\\u{ord(half[0]):04x}", json.dumps(text, ensure_ascii=False)[1:-1]))

    def _write_key(self, key: str) -> None:
        self._write('"')
        self._write_chars(key)
        self._write('": ')

    def _misfit(self) -> None:
        """The schema rules this reading out. With no other left, the text was not held to the schema."""
        if self._choices:
            raise self._malformed("a value that fits the schema")
        self._guide.give_up()

    # Values between brackets

    def _json_as_written(self) -> _Rule[None]:
        if (yield from self._peek()) not in ("{", "[", '"'):
            yield from self._scalar()
            return
        depth, is_in_string = 0, False
        while True:
            mark = yield from self._copy_char()
            if mark == '"':
                is_in_string = not is_in_string
            elif is_in_string:
                yield from self._copy_char()
            else:
                depth += 1 if mark in "[{" else -1
            if not depth and not is_in_string:
                return
            yield from self._run(_UNESCAPED['"'] if is_in_string else _BETWEEN_BRACKETS, self._write)

    def _copy_char(self) -> _Rule[str]:
        if not (char := (yield from self._peek())):
            raise self._malformed("more text")
        self._at += 1
        self._write(char)
        return char

    def _literal(self) -> _Rule[None]:
        yield from self._run(_SPACE)
        first = yield from self._peek()
        if first == "{":
            yield from self._object("{", ":", "}", bare_keys=self._syntax.literals.bare_keys)
        elif first == "[":
            self._at += 1
            self._write("[")
            yield from self._separated(self._literal, "]")
            self._write("]")
        elif not (yield from self._quoted()):
            yield from self._scalar()

    def _separated(self, element: _Reading, closing: str) -> _Rule[None]:
        comma = ""
        while not (yield from self._take(GAP, closing)):
            if comma:
                yield from self._expect(GAP, ",")
                if (yield from self._take(GAP, closing)):
                    return
            self._write(comma)
            comma = ", "
            yield from element()

    def _object(self, opening: str, equals: str, closing: str, *, bare_keys: bool) -> _Rule[None]:
        def member() -> _Rule[None]:
            yield from self._run(_SPACE)
            if bare_keys:
                self._write_key((yield from self._until(equals)).rstrip(" \t\n\r"))
            elif (yield from self._quoted()):
                self._write(": ")
            else:
                raise self._malformed("a key")
            yield from self._expect(GAP, equals)
            yield from self._literal()

        yield from self._expect(opening)
        self._write("{")
        yield from self._separated(member, closing)
        self._write("}")

    def _scalar(self) -> _Rule[None]:
        text = yield from self._run(_SCALAR)
        if text not in _WORDS and not _NUMBER.fullmatch(text):
            self._at -= len(text)
            raise self._malformed("a value")
        self._write(_WORDS.get(text, text))

    def _quoted(self) -> _Rule[bool]:
        literals = self._syntax.literals
        for quote in literals.quotes:
            if (yield from self._take(quote)):
                break
        else:
            return False
        self._write('"')
        if literals.escapes:
            yield from self._run(_UNESCAPED[quote], self._write_chars)
            while (yield from self._take("\\")):
                self._write_chars((yield from self._escape()))
                yield from self._run(_UNESCAPED[quote], self._write_chars)
        else:
            yield from self._until(quote, self._write_chars)
        yield from self._expect(quote)
        self._write('"')
        return True

    def _escape(self) -> _Rule[str]:
        """JSON's escapes and Python's. As in Python, a backslash before anything else stands for itself."""
        letter = yield from self._peek()
        if letter not in _ESCAPES and letter not in _HEX_DIGITS:
            return "\\"
        self._at += 1
        if letter in _ESCAPES:
            return _ESCAPES[letter]
        code = yield from self._hex(_HEX_DIGITS[letter])
        if 0xD800 <= code < 0xDC00 and (yield from self._take("\\u")):
            pair = chr(code) + chr((yield from self._hex(4)))
            return pair.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        return chr(code)

    def _hex(self, count: int) -> _Rule[int]:
        while len(digits := self._text[self._at : self._at + count]) < count and not self._is_whole:
            yield
        if len(digits) < count or not _HEX.fullmatch(digits) or int(digits, 16) > 0x10FFFF:
            raise self._malformed("the code of a character")
        self._at += count
        return int(digits, 16)

    # Tags

    def _sees_argument(self) -> _Rule[bool]:
        lead = self._syntax.argument_tag.lead
        if not (yield from self._sees(GAP, *lead)):
            return False
        return not (lead[-1].endswith("<") and (yield from self._sees(GAP, *lead, "/")))

    def _tagged_object(self, strings: Container[str] = ()) -> _Rule[None]:
        tag, comma = self._syntax.argument_tag, ""
        self._write("{")
        while (yield from self._sees_argument()):
            yield from self._expect(GAP, *tag.lead)
            key = written = yield from self._until(tag.head[0])
            for char, escape in reversed(self._syntax.key_escapes):
                key = key.replace(escape, char)
            self._write(comma)
            self._write_key(key)
            comma = ", "
            yield from self._element(tag, written, ("string",) if key in strings else VALUE_KINDS)
        self._write("}")
        if self._syntax.loose:
            yield from self._run(_SPACE)

    def _tagged_array(self) -> _Rule[None]:
        tag, comma = self._syntax.item_tag, ""
        self._write("[")
        while (yield from self._sees(GAP, tag.head[0])):
            yield from self._run(_SPACE)
            self._write(comma)
            comma = ", "
            yield from self._element(tag, "", VALUE_KINDS)
        self._write("]")

    def _element(self, tag: Tag, key: str, kinds: Sequence[str]) -> _Rule[None]:
        """From a tag's key to its end."""
        syntax = self._syntax
        for index, piece in enumerate(tag.head):
            if piece == TYPE:
                label = yield from self._until(tag.head[index + 1])
                kinds = [kind for kind, known in zip(VALUE_KINDS, syntax.types, strict=True) if known == label]
            else:
                yield from self._expect(piece)
        yield from self._take(syntax.padding)
        tail = [key if piece == KEY else piece for piece in tag.tail]
        readings = yield from self._readings(tag, tail, kinds)
        start = self._at
        fitting = [reading for first, reading in readings if self._guide.allows(first)]
        if not fitting:
            self._misfit()
            fitting = [reading for _, reading in readings]
        if not fitting:
            raise self._malformed("a value of the stated type")
        for index in range(self._first_readings.get(start, 0), len(fitting) - 1):
            if (yield from self._attempt(fitting[index], index, syntax.closer_of(tag))):
                return
        yield from fitting[-1]()

    def _readings(self, tag: Tag, tail: list[str], kinds: Sequence[str]) -> _Rule[list[tuple[str, _Reading]]]:
        """The ways in which the value may be read, the best first, each with how its JSON would begin."""
        syntax, start = self._syntax, self._at
        is_typed = len(kinds) < len(VALUE_KINDS)
        if syntax.loose or (is_typed and "string" not in kinds):
            yield from self._run(_SPACE)
        first = yield from self._peek()
        self._at = start

        def closed(rule: _Reading) -> _Rule[None]:
            yield from rule()
            # Where the text may yet be a string, whitespace after it makes it one.
            yield from self._take(syntax.padding if self._choices and not syntax.loose else GAP)
            yield from self._expect(*tail)

        readings: list[tuple[str, _Reading]] = []
        is_scalar = first in _FIRST_OF_SCALAR and (syntax.python_words or not first.isupper())
        if is_scalar and not {"number", "boolean", "null"}.isdisjoint(kinds):
            readings.append((_FIRST_OF_SCALAR[first], partial(closed, self._literal)))
        if syntax.item is None:
            if _KIND_OF_BRACKET.get(first) in kinds:
                readings.append((first, partial(closed, self._literal)))
        else:
            is_empty = yield from self._sees(GAP, *tail)
            if "array" in kinds and (is_empty or (yield from self._sees(GAP, syntax.item_tag.head[0]))):
                readings.append(("[", partial(closed, self._tagged_array)))
            if "object" in kinds and (is_empty or (yield from self._sees_argument())):
                readings.append(("{", partial(closed, self._tagged_object)))
        if "string" in kinds:
            raw = ('"', partial(closed, partial(self._raw_string, syntax.closer_of(tag))))
            readings.insert(0 if syntax.item is not None and is_empty else len(readings), raw)
        return readings

    def _attempt(self, reading: _Reading, index: int, closer: str) -> _Rule[bool]:
        """Try a reading that is not the last. Its output is held back while another may yet replace it."""
        choice, mark = _Choice(self._at, self._json.tell(), index), self._guide.mark()
        self._choices.append(choice)
        try:
            yield from reading()
            if not any(map(self._guide.allows, ",]}")):
                self._misfit()
        except MalformedArguments:
            if self._choices[-1] is not choice:
                raise
            self._choices.pop()
            self._at = choice.at
            self._json.seek(choice.written)
            self._json.truncate()
            self._guide.back_to(mark)
            return False
        holds_closer = self._text.count(closer, choice.at, self._at) > 1
        is_settled = self._guide.has_independent_values and not holds_closer
        if is_settled or self._replays >= _MOST_REPLAYS:
            self._choices.remove(choice)
        return True

    def _raw_string(self, closer: str) -> _Rule[None]:
        verbatim = self._syntax.verbatim
        self._write('"')
        if verbatim and (yield from self._take(verbatim[0])):
            yield from self._until(verbatim[1], self._write_chars)
            yield from self._expect(verbatim[1])
        else:
            yield from self._until(closer, self._write_chars, self._syntax.padding)
        self._write('"')


def _overlap(text: str, stop: str) -> int:
    """How much of `stop` the text ends with."""
    return next((size for size in range(len(stop) - 1, 0, -1) if text.endswith(stop[:size])), 0)

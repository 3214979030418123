"""The rules that guess the next piece of text. Each names its kind of guess, by which `Odds` knows how good it is."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from . import outline
from .copies import find_source, is_disputed, latest_gap, word_at
from .outline import Container, Habits, Place
from .outlook import Look, NextKey, Outlook

Guess = tuple[bytes, str]
"""A piece of text and its kind. An empty piece says that a number ends here."""

_WHITESPACE = b" \t\r\n"
_FEW = 24
"""With more bytes than this to choose from, the grammar is taken to allow any text."""
_PHRASE_END = re.compile(rb"[.,;:!?)]?[\n\0<]|[.,;:!?)] ")
_NAME = re.compile(rb"[A-Z\d]\S*(?: [A-Z\d]\S*)*")
_SMALL_WORD = re.compile(rb" [a-z]")
_MORE_DIGITS = re.compile(rb"\d+(?:\.\d+)?|\.\d+")
_VALUE_STARTS = {b'"': "likeliest type", b"{": "likeliest type", b"[": "likeliest type", b"t": "true", b"1": "digit"}


class Guesser:
    """Guesses for one draft, which its caller adds to the text piece by piece."""

    def __init__(self, text: bytearray, output_start: int, habits: Habits, look: Look) -> None:
        self._text = text
        self._output_start = output_start
        self._draft_start = len(text)
        self._habits = habits
        self._look = look
        self._allowed = b""
        self._key: NextKey | None = None
        self._can_end = False

    def look_past(self, piece: bytes) -> Outlook | None:
        """The outlook if the piece were added to the text."""
        return self._look(bytes(self._text[self._draft_start :]) + piece)

    def at(self, place: Place, outlook: Outlook) -> Iterator[list[Guess]]:
        """Rival guesses at the end of the text, and then others in case the grammar allows none of them."""
        _, self._allowed, self._key, self._can_end, _ = outlook
        # Where a key is due without a quote before it, the brackets were not JSON's.
        if place.container and (not self._key or place.stage is outline.IN_KEY):
            yield _RULES[place.stage](self, place, place.container)
            if place.stage is outline.IN_STRING or place.stage is outline.IN_KEY:
                return
        yield self._in_any_syntax()

    def _in_any_syntax(self) -> list[Guess]:
        key, allowed = self._key, self._allowed
        if key and key.rest:
            return [(key.rest, self._kind_of_declared(key))]
        visible = allowed.translate(None, _WHITESPACE) or allowed
        if self._can_end and len(visible) <= _FEW:
            return [(piece, "goes on past an end") for piece, _ in self._text_copy() + _pick(visible)]
        if len(visible) == 1 and visible != allowed:
            gap = latest_gap(self._text, visible)
            as_before = [] if gap is None else [(gap + visible, "whitespace as before")]
            return [*self._text_copy(), *as_before, (visible, "no whitespace")]
        return self._text_copy() + _pick(visible)

    def _text_copy(self) -> list[Guess]:
        source, matched = find_source(self._text, self._output_start)
        if not matched:
            return []
        # Where the grammar leaves few choices, a short match tells as much as a long one does in prose.
        evidence = matched * (4 if len(self._allowed) <= _FEW else 1)
        strength = "strong" if evidence >= 24 else "fair" if evidence >= 12 else "weak"
        is_unsure = is_disputed(self._text, source, matched)
        return [(word_at(self._text, source), f"text copy, {'disputed' if is_unsure else strength}")]

    def _kind_of_declared(self, key: NextKey) -> str:
        if key.choices == 1 and len(self._allowed) <= _FEW:
            return "no choice"
        return "passed key" if key.is_passed else "required key" if key.is_required else "optional key"

    def _missing(self, place: Place, gap: bytes) -> bytes:
        """What is not yet written of the whitespace."""
        written = self._text[place.read :]
        return gap[len(written) :] if gap.startswith(written) else b""

    def _opened(self, place: Place, inside: Container) -> list[Guess]:
        gap = self._habits.gap_after_opening(inside)
        if not self._allowed.translate(None, _WHITESPACE + inside.closer):
            return [(inside.closer, "known layout")]
        if inside.closer == b"]":
            guesses = self._value(place, inside, gap or b"")
        elif gap is not None:
            guesses = [(self._missing(place, gap) + b'"', "known layout")]
        elif place.read == len(self._text) > self._draft_start:
            guesses = [(b'"', "first layout")]
        else:
            # A token that ended before the quote says that whitespace comes first.
            guesses = [((self._missing(place, b"\n  ") or b" ") + b'"', "first indent"), (b'"', "first layout")]
        return [*guesses, (inside.closer, "empty container")]

    def _after_comma(self, place: Place, inside: Container) -> list[Guess]:
        gap = self._habits.gap_after_comma(inside)
        if inside.closer == b"]":
            return self._value(place, inside, gap)
        return [(self._missing(place, gap) + b'"', "known layout")]

    def _in_key(self, place: Place, inside: Container) -> list[Guess]:
        written, known, key = bytes(self._text[place.start :]), self._habits.next_key, self._key
        earlier, kind = known.get((inside.name, inside.key)), "key as before"
        if earlier is None and inside.key and not key:
            earlier, kind = known.get((None, inside.key)), "key as elsewhere"
        rest = earlier[len(written) :] if earlier and earlier.startswith(written) else b""
        if not key:
            guesses = self._copy(place.start, "key") + _pick(self._allowed)
            return [(rest, kind), *guesses] if rest else guesses
        declared, declared_kind = key.rest + b'"', self._kind_of_declared(key)
        if not rest or declared_kind == "no choice":
            return [(declared, declared_kind)]
        if rest == declared:
            return [(rest, kind)]
        return [(rest, "key as before, not as declared"), (declared, "key as declared, not as before")]

    def _after_key(self, place: Place, inside: Container) -> list[Guess]:
        return [(b":", "no choice")]

    def _after_colon(self, place: Place, inside: Container) -> list[Guess]:
        gap = self._habits.after_colon
        if gap is None and place.read == len(self._text) and b" " in self._allowed:
            return [(b" ", "known layout" if inside.gap else "first layout")]
        return self._value(place, inside, gap or b"")

    def _value(self, place: Place, inside: Container, gap: bytes) -> list[Guess]:
        if missing := self._missing(place, gap):
            return [(missing, "known layout")]
        starts = self._allowed.translate(None, _WHITESPACE + b"]")
        if len(starts) == 1:
            return [(starts, "known layout")]
        earlier, repeated = self._habits.values.get(inside.key, (b"", False))
        first = earlier[:1]
        if not first or first not in starts:
            return [(start, kind) for start, kind in _VALUE_STARTS.items() if start in starts][:1] or _pick(starts)
        if first in b'"{[':
            return [(first, "type as before")]
        kind = "scalar again" if repeated else "literal as before" if first.isalpha() else "number as before"
        return [(earlier, kind)]

    def _in_string(self, place: Place, inside: Container) -> list[Guess]:
        text = self._text
        size = len(text) - place.start
        earlier, repeated = self._habits.values.get(inside.key, (b"", False))
        if size < len(earlier) and text.endswith(earlier[:size]):
            piece = word_at(earlier, size)
            if repeated:
                kind = "string again"
            elif size == 1:
                kind = "item starts as before" if inside.closer == b"]" else "string starts as before"
            else:
                kind = "string's digits as before" if piece.isdigit() else "string goes on as before"
            guesses = [(piece, kind)]
        else:
            guesses = self._copy(place.start + 1, "string")
        if len(self._allowed) <= _FEW:
            return guesses + _pick(self._allowed)
        if not text[-1:].isalnum() or (guesses and guesses[0][0] == b'"'):
            return guesses
        if guesses:
            return [*guesses, (b'"', "string ends within a copy")]
        shortfall = len(earlier) - size - 1
        if not earlier or shortfall > 3:
            return [(b'"', "string ends")]
        return [(b'"', "string ends about as before" if shortfall else "string ends as before")]

    def _copy(self, start: int, where: str) -> list[Guess]:
        """A copy within the key or string whose text begins at `start`."""
        text = self._text
        source, matched = find_source(text, start)
        if not matched:
            return []
        # All of the string so far is found, and not from the middle of a word.
        is_whole = matched == len(text) - start and not text[source - matched - 1 : source - matched].isalnum()
        quotes_prompt = where == "string" and source < self._output_start and (is_whole or matched >= 12)
        if quotes_prompt and _PHRASE_END.match(text, source):
            return [(b'"', "string ends with the prompt's phrase")]
        if quotes_prompt and _SMALL_WORD.match(text, source) and _NAME.fullmatch(text, start):
            return [(b'"', "string ends with the prompt's name")]
        piece = word_at(text, source)
        is_fair = is_whole or piece == b'"' or piece.isdigit()
        return [(piece, f"{where} copy, {'strong' if matched >= 12 else 'fair' if is_fair else 'weak'}")]

    def _in_scalar(self, place: Place, inside: Container) -> list[Guess]:
        written = bytes(self._text[place.start :])
        if written.isalpha():
            words = (b"true", b"false", b"null")
            return [(word[len(written) :], "known layout") for word in words if word.startswith(written)]
        earlier, _ = self._habits.values.get(inside.key, (b"", False))
        guesses: list[Guess] = []
        if len(earlier) > len(written) and earlier.startswith(written):
            guesses.append((word_at(earlier, len(written)), "digits as before"))
        elif b"." in earlier and b"." not in written:
            guesses.append((b".", "point as before"))
        found = self._text.rfind(b" " + written, 0, self._output_start)
        if found >= 0 and (more := _MORE_DIGITS.match(self._text, found + 1 + len(written))):
            guesses.insert(0, (bytes(more[0]), "digits as in the prompt"))
        if not written[-1:].isdigit():
            return guesses
        if earlier[-1:].isdigit() and len(written) >= len(earlier):
            return [*guesses, (b"", "number ends as before")]
        return [
            *guesses,
            (b"", "fraction ends" if b"." in written else "number ends early" if earlier else "integer ends"),
        ]

    def _after_value(self, place: Place, inside: Container) -> list[Guess]:
        closing = self._missing(place, self._habits.gap_before_closing(inside)) + inside.closer
        if b"," not in self._allowed or place.read < len(self._text):
            return [(closing, "known layout")]
        if inside.closer not in self._allowed:
            return [(b",", "no choice")]
        goes_on, closes = self._kinds_after_value(inside)
        return [(b",", goes_on), (closing, closes)]

    def _kinds_after_value(self, inside: Container) -> tuple[str, str]:
        """Those of a comma, and of the closing bracket."""
        went_on, closed = ("goes on as before", "closes early"), ("goes on further", "closes as before")
        if inside.closer == b"]":
            size = self._habits.sizes.get(inside.name, 0)
            if inside.size <= size:
                return went_on if inside.size < size else closed
            return ("second item", "one item") if inside.size == 1 else ("further item", "no further item")
        if (earlier := self._habits.next_key.get((inside.name, inside.key))) is not None:
            return went_on if earlier else closed
        ahead = self.look_past(b"," + self._habits.gap_after_comma(inside) + b'"')
        if not (key := ahead and ahead.key):
            return "other keys follow", "no other keys follow"
        if key.is_passed:
            return "passed keys follow", "passed keys are left out"
        return "declared keys follow", "declared keys are left out"


def _pick(allowed: bytes) -> list[Guess]:
    if not 0 < len(allowed) <= _FEW:
        return []
    return [(allowed[:1], {1: "no choice", 2: "one of two"}.get(len(allowed), "one of several"))]


_RULES: dict[str, Callable[[Guesser, Place, Container], list[Guess]]] = {
    outline.OPENED: Guesser._opened,
    outline.IN_KEY: Guesser._in_key,
    outline.AFTER_KEY: Guesser._after_key,
    outline.AFTER_COLON: Guesser._after_colon,
    outline.IN_STRING: Guesser._in_string,
    outline.IN_SCALAR: Guesser._in_scalar,
    outline.AFTER_VALUE: Guesser._after_value,
    outline.AFTER_COMMA: Guesser._after_comma,
}

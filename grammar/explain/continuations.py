"""What may come next, read off a matcher alone."""

from __future__ import annotations

from itertools import groupby

from ..syntax.source import brief
from .bytewise import Cursor
from .wording import listed, quoted, visible

_MOST_STARTS = 8
_MOST_STRINGS = 30
_LONGEST_STRING = 80
_VALUES = {b"{": "an object", b"[": "an array", b"t": "true", b"f": "false", b"n": "null", b"-": "a number"}


def next_in_text(cursor: Cursor) -> str:
    allowed = cursor.allowed()
    if len(allowed) > 150:
        options = ["more text"]
    elif len(allowed) <= _MOST_STARTS:
        options = [quoted(cursor.forced_after(piece).decode(errors="ignore")) for piece in allowed]
    else:
        options = _ranges([piece.decode() for piece in allowed if len(piece) == 1 and piece.isascii()])
        options += (piece.decode(errors="replace") for piece in allowed if len(piece) > 1)
    options = ["certain non-ASCII characters" if option == '""' else option for option in options]
    return listed([*options, *["the end of the text"] * cursor.can_end()])


def next_in_string(cursor: Cursor, begun: str, *, is_key: bool) -> str:
    """`begun` is the JSON string that the cursor is in, after its opening quote."""
    noun = "key" if is_key else "string"
    if endings := _string_endings(cursor):
        return f"the rest of the {noun} " + listed(f'"{visible(brief(begun) + ending)}' for ending in endings)
    return f"more of the {noun}" + (" or its closing quote" if cursor.allows(b'"') and begun[-1:] != "\\" else "")


def next_in_json(cursor: Cursor, *, is_key: bool) -> str:
    """Whitespace is left out, unless it must come."""
    text = bytes(cursor.text)
    length = len(text)
    if cursor.allowed() == [b" "]:
        cursor.take(b" ")
        text += b" "
    in_scalar = text[-1:].isalnum() or text[-1:] in (b"-", b"+", b".")
    options = []
    for piece in cursor.allowed():
        if piece == b'"':
            cursor.take(piece)
            endings = _string_endings(cursor)
            cursor.back_to(len(cursor.text) - 1)
            named = [f'{"the key " * (is_key and not index)}"{visible(end)}' for index, end in enumerate(endings or ())]
            options += named or ["a key" if is_key else "a string"]
        elif piece.isdigit():
            options.append("a digit" if in_scalar else "a number")
        elif piece in _VALUES and not in_scalar:
            options.append(_VALUES[piece])
        elif not piece.isspace() and piece != b"E":
            options.append(quoted((cursor.forced_after(piece) if piece.isalpha() else piece).decode(errors="ignore")))
    cursor.back_to(length)
    return listed([*options, *["the end of the text"] * cursor.can_end()])


def _string_endings(cursor: Cursor) -> list[str] | None:
    """Each way to finish the string that the cursor is in, if they are few."""
    length, endings, pending = len(cursor.text), list[str](), [b""]
    while pending and len(endings) + len(pending) <= _MOST_STRINGS and len(pending[-1]) < _LONGEST_STRING:
        begun = pending.pop()
        cursor.take(begun)
        allowed = cursor.allowed()
        cursor.back_to(length)
        if b'"' in allowed and not begun.endswith(b"\\"):
            endings.append(begun.decode(errors="ignore") + '"')
            allowed.remove(b'"')
        # An escape is mostly a second spelling.
        pending += (begun + piece for piece in reversed(allowed) if piece != b"\\" or len(allowed) == 1)
    return None if pending else endings


def _ranges(characters: list[str]) -> list[str]:
    """Sorted characters, with each run of more than three as a range."""
    options = []
    for _, group in groupby(enumerate(characters), key=lambda pair: ord(pair[1]) - pair[0]):
        run = [quoted(character) for _, character in group]
        options += [f"{run[0]} to {run[-1]}"] if len(run) > 3 else run
    return options

"""From a token's piece, as a tokenizer stores it, to the bytes that it adds to a text."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

Speller = Callable[[str], bytes]

_SPACE_MARK = "\u2581"
_FALLBACK_BYTE = re.compile("<0x([0-9A-Fa-f]{2})>")


def _byte_level_alphabet() -> dict[int, int]:
    """Byte-level BPE writes a visible Latin-1 byte as itself, and the others, in order, from U+0100 on."""
    visible = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    hidden = (byte for byte in range(256) if byte not in visible)
    return {byte: byte for byte in visible} | dict(enumerate(hidden, 0x100))


_BYTE_LEVEL_ALPHABET = _byte_level_alphabet()


def _byte_level(piece: str) -> bytes:
    try:
        return codecs.charmap_encode(piece, "strict", _BYTE_LEVEL_ALPHABET)[0]
    except UnicodeEncodeError:  # an added token, written as plain text
        return piece.encode()


def _byte_fallback(piece: str) -> bytes:
    match = _FALLBACK_BYTE.fullmatch(piece)
    return bytes.fromhex(match[1]) if match else piece.encode()


def spell_sentencepiece(piece: str) -> bytes:
    return _byte_fallback(piece.replace(_SPACE_MARK, " "))


def speller_for(decoder: Mapping[str, Any] | None) -> Speller:
    """The speller for the `decoder` entry of a tokenizer.json.

    Decoders drop the space at the very start of a text. Output continues a prompt, so here every space stays.
    """
    if decoder is None:
        raise ValueError("the tokenizer has no decoder, so the bytes of its tokens are unknown")
    replacements: list[tuple[str, str]] = []
    to_bytes: Speller = str.encode
    joined = False
    for step in _steps(decoder):
        match step:
            case {"type": "Replace", "pattern": {"String": old}, "content": new}:
                replacements.append((old, new))
            case {"type": "Metaspace", "replacement": mark}:
                replacements.append((mark, " "))
            case {"type": "ByteFallback"}:
                to_bytes = _byte_fallback
            case {"type": "ByteLevel"}:
                to_bytes, joined = _byte_level, True
            case {"type": "Fuse"}:
                joined = True
            case {"type": "Strip", "stop": 0} if joined:
                pass
            case _:
                raise ValueError(f"tokenizers with a {step['type']} decoder are not supported: it rewrites the text")

    def spell(piece: str) -> bytes:
        for old, new in replacements:
            piece = piece.replace(old, new)
        return to_bytes(piece)

    return spell if replacements else to_bytes


def _steps(decoder: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    if decoder["type"] == "Sequence":
        for inner in decoder["decoders"]:
            yield from _steps(inner)
    else:
        yield decoder

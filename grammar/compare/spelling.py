"""Text to tokens, as the model would write it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from ..vocabulary import Vocabulary


class Speller:
    """Spells with the tokenizer's own encoder where that gives back the same bytes, and else by longest match."""

    def __init__(self, tokenizer: Any, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._encode = _encoder(tokenizer)

    def __call__(self, text: str) -> list[int] | None:
        """The tokens, or None if the vocabulary cannot spell the text."""
        data = text.encode(errors="surrogatepass")
        # Encoders normalise, add a leading space, read special tokens' names, and refuse lone surrogates.
        with suppress(Exception):
            ids = self._encode(text) if self._encode else []
            if (
                self._vocabulary.special_ids.isdisjoint(ids)
                and b"".join(self._vocabulary.tokens[i] for i in ids) == data
            ):
                return ids
        ids, start = [], 0
        while start < len(data):
            pieces = (data[start:end] for end in range(min(len(data), start + 64), start, -1))
            if (piece := next((piece for piece in pieces if piece in self._ids), None)) is None:
                return None
            ids.append(self._ids[piece])
            start += len(piece)
        return ids

    @cached_property
    def _ids(self) -> dict[bytes, int]:
        special = self._vocabulary.special_ids
        return {token: i for i, token in enumerate(self._vocabulary.tokens) if i not in special}


def _encoder(tokenizer: Any) -> Callable[[str], list[int]] | None:
    if isinstance(tokenizer, str | PathLike):
        tokenizer = _saved_tokenizer(tokenizer)
    if hasattr(tokenizer, "encode_ordinary"):
        return tokenizer.encode_ordinary  # type: ignore[no-any-return]
    if not hasattr(tokenizer, "encode"):
        return None

    def encode(text: str) -> list[int]:
        encoded = tokenizer.encode(text, add_special_tokens=False)
        return list(getattr(encoded, "ids", encoded))

    return encode


def _saved_tokenizer(location: str | PathLike[str]) -> Any:
    """The `tokenizers` object of a folder, file or hub name, if it has one."""
    with suppress(Exception):  # The library raises plain Exception.
        from tokenizers import Tokenizer

        path = Path(location).expanduser()
        if not path.exists():
            return Tokenizer.from_pretrained(str(location))
        return Tokenizer.from_file(str(path / "tokenizer.json" if path.is_dir() else path))
    return None

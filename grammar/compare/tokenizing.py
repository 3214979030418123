"""Text to tokens, as the model would write it."""

from __future__ import annotations

import re
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from ..vocabulary import Vocabulary
from ..vocabulary.prefixes import index_for

# A tiktoken file holds only ranks. Most encodings, Llama 3's among them, split text much like this.
_USUAL_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_RANK_LINE = re.compile(rb"[A-Za-z0-9+/]+=* \d+\r?\n")


def open_ranks(tokenizer: Any) -> Any:
    """The encoding of a tiktoken file, with an end token added; any other tokenizer as it is.

    The file names no special tokens, so this is good for measuring but not for running a model.
    """
    if not isinstance(tokenizer, str | PathLike) or not (path := Path(tokenizer).expanduser()).is_file():
        return tokenizer
    with path.open("rb") as lines:
        if not _RANK_LINE.fullmatch(first := lines.readline(1000)):
            return tokenizer
        try:
            ranks = {b64decode(piece): int(rank) for piece, rank in filter(None, map(bytes.split, [first, *lines]))}
        except ValueError as error:
            raise ValueError(f"{path} is a damaged tiktoken file: {error}") from error
    if not find_spec("tiktoken"):
        raise ImportError(f"reading the tokenizer of {path} needs `pip install tiktoken`")
    from tiktoken import Encoding

    end = {"<|endoftext|>": max(ranks.values()) + 1}
    return Encoding(path.name, pat_str=_USUAL_SPLIT, mergeable_ranks=ranks, special_tokens=end)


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
        return index_for(self._vocabulary).spell(data)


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

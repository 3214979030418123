"""A vocabulary while it is being read."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from .pieces import Speller
from .table import Vocabulary

# For tokenizers that do not say which token ends a text.
_USUAL_END_TOKENS = frozenset(
    {
        b"</s>",
        b"<eos>",
        b"<end_of_turn>",
        b"<|endoftext|>",
        b"<|end_of_text|>",
        b"<|eot_id|>",
        b"<|eom_id|>",
        b"<|im_end|>",
    }
)


@dataclass
class Draft:
    """What a reader has found so far. An id without a token has empty bytes."""

    tokens: list[bytes]
    special_ids: set[int] = field(default_factory=set)
    eos_ids: list[int] = field(default_factory=list)
    spell: Speller = str.encode
    """How the tokenizer would decode one more piece."""

    def put(self, token_id: int, token: bytes) -> None:
        self.tokens += [b""] * (token_id + 1 - len(self.tokens))
        self.tokens[token_id] = token

    def put_special(self, token_id: int, name: str) -> None:
        self.put(token_id, name.encode())
        self.special_ids.add(token_id)

    def add_listed(self, token_id: int, piece: str) -> None:
        """Take an added text token from a configuration, unless the tokenizer itself has that id."""
        if token_id >= len(self.tokens) or not self.tokens[token_id]:
            self.put(token_id, self.spell(piece))

    def add_ends(self, ids: int | Iterable[int | None] | None) -> None:
        """Take end tokens as configurations give them: one, several or none, where -1 also means none."""
        listed = ids if isinstance(ids, Iterable) else [ids]
        self.eos_ids += [i for i in listed if i is not None and i >= 0]

    def finish(self, eos_ids: Iterable[int] | None) -> Vocabulary:
        """The vocabulary. The caller's end tokens, if given, replace the tokenizer's."""
        if eos_ids is None:
            eos_ids = self.eos_ids or sorted(i for i in self.special_ids if self.tokens[i] in _USUAL_END_TOKENS)
            if not eos_ids:
                raise ValueError("the tokenizer names no end token: pass eos_ids to vocabulary_for()")
        return Vocabulary(self.tokens, eos_ids, self.special_ids.union(self.eos_ids))

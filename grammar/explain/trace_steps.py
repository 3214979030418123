"""The parts of a trace. Probabilities are the model's own, before the mask."""

from __future__ import annotations

from dataclasses import dataclass

from ..vocabulary import Vocabulary

END = "<end>"
OVERRIDDEN = 0.5
"""The mask has overridden the model where it removed more than this."""


@dataclass(frozen=True)
class Wanted:
    """A token that the mask removed."""

    token_id: int
    text: str
    probability: float


@dataclass(frozen=True)
class Step:
    """One token of the output. It has no figures if the guide did not see its logits."""

    index: int
    token_id: int
    text: str
    """A character that takes several tokens stands with the last of them."""
    probability: float | None = None
    removed: float | None = None
    """The probability of all the tokens that the mask removed here."""
    wanted: tuple[Wanted, ...] = ()
    """The likeliest of them, in order."""
    is_end: bool = False
    place: str = ""
    token: str = ""
    """Its own bytes, which may be part of a character, as `surrogateescape` decodes them."""

    @property
    def shown(self) -> str:
        return self.text + END * self.is_end

    @property
    def is_overridden(self) -> bool:
        return (self.removed or 0) > OVERRIDDEN


@dataclass(frozen=True)
class Place:
    """A schema path or rule at which the mask overrode the model."""

    name: str
    steps: tuple[Step, ...]
    """The overridden tokens. The first is the one that the place is ranked by, and that the texts are about."""
    before: str
    """The output up to the first of them."""
    wrote: str
    """The output from there, for as long as it stays in this place."""
    wanted: str
    """What the model would have written instead."""


def token_text(vocabulary: Vocabulary, token_id: int) -> str:
    if token_id in vocabulary.eos_ids:
        return END
    data = vocabulary.tokens[token_id] if 0 <= token_id < len(vocabulary) else b""
    return data.decode(errors="surrogateescape") or f"<token {token_id}>"

"""Which engine serves a request: the operator's rules."""

from __future__ import annotations

import hashlib
import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..errors import EngineUnavailable
from ..lookup import default_engine, load_engine

# The others have no bound on the work of one mask, so a stranger's constraint could hold up every request.
_BOUNDED_ENGINES = ("native", "llguidance")


@dataclass(frozen=True, kw_only=True)
class Routing:
    """The engines that requests may use, and how traffic is shared between them."""

    split: Mapping[str, float] = field(default_factory=dict)
    """Weight by engine, for requests that name none. When empty they get the default engine."""
    allowed: Sequence[str] | None = None
    """The engines that a request may name, beside those of `split`. None means native and llguidance."""
    shadow: str | None = None
    """An engine that follows a sample of the sequences in the background, to count disagreements."""
    shadow_rate: float = 0.1
    """The share of requests that the shadow follows."""

    def __post_init__(self) -> None:
        weights = self.split.values()
        if not all(0 <= weight < math.inf for weight in weights) or (weights and not any(weights)):
            raise ValueError("the weights of a split must be finite, not negative, and not all zero")
        if not 0 <= self.shadow_rate <= 1:
            raise ValueError("shadow_rate must be between 0 and 1")
        if isinstance(self.allowed, str):
            raise TypeError("allowed is a list of engine names")

    def serving(self) -> list[str]:
        """The engines for requests that name none."""
        return [name for name, weight in self.split.items() if weight] or [default_engine()]

    def nameable(self) -> list[str]:
        """The engines that a request may name, installed or not."""
        further = _BOUNDED_ENGINES if self.allowed is None else self.allowed
        return list(dict.fromkeys([*self.serving(), *self.split, *further]))

    def check(self) -> str:
        """A line for the log that states the engine. Raises EngineUnavailable, in one line, if one is missing."""
        try:
            serving = self.serving()
            for name in (*self.split, *(self.allowed or ()), *filter(None, [self.shadow])):
                load_engine(name)
        except EngineUnavailable as error:
            raise EngineUnavailable(_one_line(error)) from error
        line = f"Constraints are enforced by the {' and '.join(serving)} engine{'s' if len(serving) > 1 else ''}"
        if not self.split:
            try:
                load_engine("native")
            except EngineUnavailable as error:
                line += f", since {_one_line(error)}"
        return line


def _one_line(error: Exception) -> str:
    return "; ".join(line.strip() for line in str(error).splitlines()).replace(":; ", ": ")


def draw(split: Mapping[str, float], key: str | None) -> list[str]:
    """The engines of a split, the one drawn for `key` first. Without a key the draw is random.

    This is weighted rendezvous hashing: every replica agrees, and raising a weight moves keys only to that engine.
    """
    sticky = key or secrets.token_hex(8)
    arms = [name for name, weight in split.items() if weight]
    return sorted(arms, key=lambda name: -math.log(_uniform(name, sticky)) / split[name])


def _uniform(engine: str, key: str) -> float:
    """A number strictly between 0 and 1 that depends only on the arguments."""
    digest = hashlib.blake2b(f"{engine}\0{key}".encode(errors="replace"), digest_size=6).digest()
    return (int.from_bytes(digest, "big") + 0.5) / 2**48

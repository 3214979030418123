"""The processor time that one request's matchers may take from the batch that they share."""

from __future__ import annotations

from ..errors import LimitExceeded

_DEFAULT_SECONDS = 0.01
# On a large vocabulary, these need tens of milliseconds a token inside an ordinary string.
_SLOW_ENGINES = {"lmfe": 0.25, "formatron": 0.25}
_RESERVE_TOKENS = 100


class Allowance:
    """Each token earns some time. A reserve of a hundred tokens' worth pays for the masks that fill a cache."""

    def __init__(self, token_seconds: float | None, engine: str) -> None:
        self._token_seconds = token_seconds or _SLOW_ENGINES.get(engine, _DEFAULT_SECONDS)
        self._debt = 0.0

    def check(self) -> None:
        if self._debt > _RESERVE_TOKENS * self._token_seconds:
            raise LimitExceeded(
                f"the constraint takes more than {self._token_seconds:g} s a token to enforce (max_token_seconds)"
            )

    def can_spare_time(self) -> bool:
        """Whether work that can be left out, such as a draft, may be done. It must not use up the reserve."""
        return self._debt < _RESERVE_TOKENS * self._token_seconds / 10

    def spend(self, seconds: float) -> None:
        self._debt += seconds

    def earn(self) -> None:
        self._debt = max(self._debt - self._token_seconds, 0.0)

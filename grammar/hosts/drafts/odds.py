"""How often each kind of guess is right: in general, and then in this sequence."""

from __future__ import annotations

# Rounded shares on real JSON. Those for a prompt and for text outside JSON rest on far fewer samples.
_IN_GENERAL = {
    "no choice": 1.0,
    "one of two": 0.42,
    "one of several": 0.2,
    "goes on past an end": 0.4,
    # Whitespace and punctuation
    "known layout": 0.98,
    "first layout": 0.6,
    "first indent": 0.8,
    "whitespace as before": 0.8,
    "no whitespace": 0.55,
    "empty container": 0.02,
    # Keys
    "required key": 0.93,
    "optional key": 0.88,
    "passed key": 0.4,
    "key as before": 0.95,
    "key as elsewhere": 0.5,
    "key as before, not as declared": 0.55,
    "key as declared, not as before": 0.45,
    # A comma or a closing bracket
    "goes on as before": 0.95,
    "closes early": 0.05,
    "closes as before": 0.9,
    "goes on further": 0.1,
    "declared keys follow": 0.9,
    "declared keys are left out": 0.05,
    "passed keys follow": 0.1,
    "passed keys are left out": 0.9,
    "other keys follow": 0.5,
    "no other keys follow": 0.45,
    "second item": 0.52,
    "one item": 0.43,
    "further item": 0.25,
    "no further item": 0.75,
    # The start of a value
    "type as before": 0.85,
    "likeliest type": 0.5,
    "true": 0.6,
    "digit": 0.1,
    "scalar again": 0.7,
    "literal as before": 0.6,
    "number as before": 0.1,
    # Numbers
    "digits as before": 0.5,
    "digits as in the prompt": 0.6,
    "point as before": 0.9,
    "number ends as before": 0.95,
    "number ends early": 0.2,
    "fraction ends": 0.8,
    "integer ends": 0.6,
    # Strings
    "string again": 0.95,
    "string starts as before": 0.5,
    "item starts as before": 0.3,
    "string goes on as before": 0.9,
    "string's digits as before": 0.5,
    "string ends as before": 0.9,
    "string ends about as before": 0.55,
    "string ends": 0.26,
    "string ends within a copy": 0.1,
    "string ends with the prompt's phrase": 0.55,
    "string ends with the prompt's name": 0.6,
    # Copies, by where they are made and how much of the text before them matches
    "string copy, weak": 0.3,
    "string copy, fair": 0.75,
    "string copy, strong": 0.85,
    "key copy, weak": 0.1,
    "key copy, fair": 0.5,
    "key copy, strong": 0.6,
    "text copy, disputed": 0.15,
    "text copy, weak": 0.35,
    "text copy, fair": 0.7,
    "text copy, strong": 0.85,
}
_GENERAL_WEIGHT = 5
"""How many guesses the general figure counts for."""
_MEMORY = 25
"""About how many of the latest guesses count, so that the odds follow a text whose nature changes."""


class Odds(dict[str, float]):
    """The chance that a guess is right, by its kind."""

    def __init__(self) -> None:
        super().__init__(_IN_GENERAL)
        self._weights: dict[str, int] = {}

    def record(self, kind: str, was_right: bool) -> None:
        weight = self._weights[kind] = min(self._weights.get(kind, _GENERAL_WEIGHT) + 1, _MEMORY)
        self[kind] += (was_right - self[kind]) / weight

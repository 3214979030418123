"""Guesses at the next tokens of a sequence, which a model can check in one pass."""

from .drafter import Drafter

__all__ = ["Drafter"]

"""Token bytes from each kind of tokenizer, and the registry that keeps them."""

from .table import Vocabulary

__all__ = ["Vocabulary"]

"""Token bytes from each kind of tokenizer, and the registry that keeps them."""

from .registry import CacheInfo, cache_info, clear_grammar_func_cache, configure_cache, vocabulary_for
from .table import Vocabulary

__all__ = ["CacheInfo", "Vocabulary", "cache_info", "clear_grammar_func_cache", "configure_cache", "vocabulary_for"]

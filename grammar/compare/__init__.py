"""A/B comparison of engines on the same constraints."""

from .corpus import Case, load_corpus
from .report import Report
from .run import compare

__all__ = ["Case", "Report", "compare", "load_corpus"]

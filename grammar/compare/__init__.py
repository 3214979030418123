"""A/B comparison of engines on the same constraints."""

from .corpus import Case, load_corpus
from .report import Report
from .run import compare
from .verdict import Verdict

__all__ = ["Case", "Report", "Verdict", "compare", "load_corpus"]

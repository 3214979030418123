"""The engine over llguidance."""

from .engine import LLGuidanceEngine

__all__ = ["LLGuidanceEngine"]

"""The engine over lm-format-enforcer."""

from .engine import LMFEEngine

__all__ = ["LMFEEngine"]

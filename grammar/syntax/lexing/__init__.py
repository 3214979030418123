"""Where Lark ends each terminal, written into the rules.

Lark matches a terminal as Python's `re` does, so one that could go on may not be followed by text that would continue
it. What a terminal demands of the text after it is a *seam*. Each rule is split into variants by the seam before it
and the seam after it, wherever that makes a difference. The result is a plain context-free grammar, which every engine
enforces exactly and without dead ends.
"""

from .plain import with_seams
from .respelling import is_free_text, without_respelling
from .seams import Terminals

__all__ = ["Terminals", "is_free_text", "with_seams", "without_respelling"]

"""Where Lark ends each terminal, written into the rules.

Lark matches a terminal as Python's `re` does, so one that could go on may not be followed by text that would continue
it. What a terminal demands of the text after it is a *seam*. Each rule is split into variants by the seam before it
and the seam after it, wherever that makes a difference. The result is a plain context-free grammar, which every engine
enforces exactly and without dead ends.
"""

from .seams import Terminals
from .variants import with_seams

__all__ = ["Terminals", "with_seams"]

"""Where Lark ends each terminal, written into the rules.

Lark matches a terminal as Python's `re` does, so one that could go on may not be followed by text that would continue
it. What a terminal demands of the text after it is a *joint*. Each rule is split into variants by the joint before it
and the joint after it, wherever that makes a difference. The result is a plain context-free grammar, which every engine
enforces exactly and without dead ends.
"""

from .joints import Terminals
from .plain import with_joints
from .respelling import is_free_text, without_respelling

__all__ = ["Terminals", "is_free_text", "with_joints", "without_respelling"]

"""JSON Schema to kernel symbols.

`lowering` turns plain subschemas straight into symbols. Any other becomes a `Term`, a Boolean
combination of subschemas, which `normalize` expands one level at a time into a `Shape`: per JSON
type, a union of cases whose members and items are terms again.
"""

from .lowering import SchemaLowering
from .primitives import JsonPrimitives

__all__ = ["JsonPrimitives", "SchemaLowering"]

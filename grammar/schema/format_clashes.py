"""A format that admits no string together with the pattern beside it, as zod's `time` does.

The standard makes a format an annotation, so it gives way. Otherwise an optional key would never be written.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from ..syntax import tree
from .document import Document, Schema

Overlap = Callable[[str, Sequence[tree.Node]], bool]
"""Whether some string of a format is in all of these trees."""


def drop_clashing_formats(
    document: Document, schemas: Iterable[Schema], overlap: Overlap, spend: Callable[[int], None]
) -> None:
    for schema in schemas:
        if "format" in schema or "allOf" in schema or ("$ref" in schema and len(schema) > 1):
            parts = _parts(document, schema, spend)
            formats = {part["format"] for part in parts if "format" in part}
            others = _other_demands(document, parts) if formats else []
            if clashing := {name for name in formats if others and not overlap(name, others)}:
                # Other places may refer to a part, and keep its format.
                own, *copies = (_alone(part, clashing) for part in parts)
                schema.clear()
                schema.update(own | {"allOf": copies} if copies else own)


def _parts(document: Document, schema: Schema, spend: Callable[[int], None]) -> list[Schema]:
    """The schema and all that it includes, or none where they could not be written side by side."""
    parts, seen = [schema], {id(schema)}
    for part in parts:
        spend(10 + len(part.get("allOf", ())))
        included = [*part.get("allOf", ()), *([document.targets[part["$ref"]]] if "$ref" in part else ())]
        if included and (False in included or "unevaluatedItems" in part or "unevaluatedProperties" in part):
            return []
        for more in included:
            if isinstance(more, Schema) and id(more) not in seen:
                seen.add(id(more))
                parts.append(more)
    return parts


def _other_demands(document: Document, parts: list[Schema]) -> list[tree.Node]:
    """The patterns and listed strings, with the lengths if there are any such."""
    demands = [document.patterns[part["pattern"]] for part in parts if "pattern" in part]
    for part in parts:
        if texts := [tree.Literal(value) for value in part.get("enum", ()) if isinstance(value, str)]:
            demands.append(tree.alternatives([*texts]))
    lengths = [(part.get("minLength", 0), part.get("maxLength")) for part in parts if demands]
    return demands + [tree.Repeat(tree.ANY_CHAR, least, most) for least, most in lengths if most and least <= most]


def _alone(part: Schema, clashing: set[str]) -> Schema:
    left_out = ("allOf", "$ref", "format") if part.get("format") in clashing else ("allOf", "$ref")
    copy = Schema((keyword, value) for keyword, value in part.items() if keyword not in left_out)
    copy.source = part.source
    return copy

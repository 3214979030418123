"""`StructuralTag`: the constraint that vLLM and SGLang take under that name."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...constraints import JsonSchema, KeyOrder, Whitespace
from ...errors import InvalidGrammar, LimitExceeded
from ...limits import Limits, Work
from ...syntax.source import error_at
from ..markers import Markers
from ..plan import Node
from ..values import Composition
from .fields import Value
from .free_text import FreeTexts
from .nodes import Scope, read_legacy, read_node
from .rewriting import stopping_at
from .schemas import WHITESPACE_RUN
from .tokens import Tokens


@dataclass(frozen=True, init=False)
class StructuralTag(Composition):
    """A structural tag, with a `format` or with `structures` and `triggers`, as a dict or as JSON text.

    The options are those of `JsonSchema`, for each schema in the tag that does not set its own.
    """

    text: str
    whitespace: Whitespace | int
    key_order: KeyOrder
    extra_keys: bool | None

    def __init__(
        self,
        value: Mapping[str, Any] | str | bytes,
        *,
        whitespace: Whitespace | int = WHITESPACE_RUN,
        key_order: KeyOrder = "flexible",
        extra_keys: bool | None = None,
    ) -> None:
        JsonSchema(True, whitespace=whitespace, key_order=key_order, extra_keys=extra_keys)  # It checks the options.
        self._build((), text=_as_text(value), whitespace=whitespace, key_order=key_order, extra_keys=extra_keys)
        self._plan(Markers(None), Limits(), whole=True)  # What is wrong for every vocabulary is an error now.

    def begins_in_thinking(self, start: str, end: str) -> bool:
        """Whether the tag closes thinking that it never opens, so that it covers what the prompt has opened."""
        _, tokens = self._read(Markers(None), Limits(), whole=True)
        written = "\0".join(tokens.written)
        return end.strip() in written and start.strip() not in written

    def _plan(self, markers: Markers, limits: Limits, *, whole: bool) -> Node:
        """`whole` says that the tag covers the whole output."""
        plan, tokens = self._read(markers, limits, whole=whole)
        if not tokens.ends:
            return plan
        if (stopping := stopping_at(tokens.ends, plan)) is None:
            name = min(token.text or "" for token in tokens.ends)
            raise InvalidGrammar(f"{name!r} is an end token, but the tag always needs more text after one")
        return stopping

    def _read(self, markers: Markers, limits: Limits, *, whole: bool) -> tuple[Node, Tokens]:
        work = Work(limits, "the structural tag")
        tokens = Tokens(markers, work)
        options = {"whitespace": self.whitespace, "key_order": self.key_order, "extra_keys": self.extra_keys}
        scope = Scope(tokens, FreeTexts(tokens, work), work, options, tokens_before=0 if whole else None)
        tag = Value(json.loads(self.text), "#")
        if tag["type"].otherwise("structural_tag").data != "structural_tag":
            raise tag["type"].error("this must be 'structural_tag'; a node goes in its field 'format'")
        plan = read_legacy(tag, scope) if tag["structures"].given else read_node(tag["format"], scope)
        tag.refuse_other_fields()
        return plan, tokens


def _as_text(value: object) -> str:
    """One spelling for equal tags, however they came."""
    try:
        if isinstance(value, str | bytes):
            value = json.loads(value.removeprefix("\ufeff") if isinstance(value, str) else value)
        if not isinstance(value, Mapping):
            raise InvalidGrammar(f"a structural tag is an object, or JSON text of one, not {type(value).__name__}")
        return json.dumps({"type": "structural_tag", **value}, ensure_ascii=False)
    except json.JSONDecodeError as error:
        raise error_at(error.doc, error.pos, f"the structural tag is not JSON: {error.msg}") from None
    except (TypeError, ValueError) as error:
        raise InvalidGrammar(f"the structural tag is not JSON: {error}") from None
    except RecursionError:
        raise LimitExceeded("the structural tag is nested too deeply to read (max_nesting)") from None

"""How each family of models writes tool calls."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType

from ...errors import InvalidGrammar
from ...vocabulary import Vocabulary
from ..values import check_marker_text

NAME = "$name"
ARGUMENTS = "$arguments"
CALL_ID = "$id"
GAP = "~"
_SLOTS = (NAME, ARGUMENTS, CALL_ID)
_PLACEHOLDER = re.compile(r"(\$name|\$arguments|\$id|~)")


def template_pieces(template: str) -> list[str]:
    """A template cut into placeholders and the text between them."""
    return [piece for piece in _PLACEHOLDER.split(template) if piece]


def _slots(template: str, what: str) -> list[str]:
    return [piece for piece in template_pieces(check_marker_text(template, what)) if piece in _SLOTS]


@dataclass(frozen=True, kw_only=True)
class ToolFormat:
    """A wire format, as templates. In them `~` is optional whitespace, and special tokens go by their text."""

    call: str
    """One call, with `$name` and then `$arguments`."""
    variants: tuple[str, ...] = ()
    """Other ways to write a call that begin as `call` does. `$arguments` may come first, and `$id` is a call's id."""
    opening: str = ""
    """Before the first call."""
    separator: str = GAP
    """Between two calls."""
    closing: str = ""
    """After the last call."""
    bare_calls: int | None = 0
    """How many calls may come without `opening` and `closing`. None is any number."""
    after_text: bool = True
    """Whether text may come before the calls. If not, a marker counts only at the start of the reply."""

    def __post_init__(self) -> None:
        for name in ("call", "opening", "separator", "closing"):
            if _slots(getattr(self, name), name) != ([NAME, ARGUMENTS] if name == "call" else []):
                raise InvalidGrammar(f"{NAME} and then {ARGUMENTS} stand once in call, and nowhere else", name)
        if not isinstance(self.variants, list | tuple):
            raise InvalidGrammar("expected a list of templates", "variants")
        vars(self).update(variants=tuple(self.variants))
        for variant in self.variants:
            slots = sorted(slot for slot in _slots(variant, "a variant") if slot != CALL_ID)
            if slots != [ARGUMENTS, NAME] or template_pieces(variant)[0] != template_pieces(self.call)[0]:
                raise InvalidGrammar(f"a variant begins as call does, and has {NAME} and {ARGUMENTS} once", "variants")
        if self.bare_calls is not None and (not isinstance(self.bare_calls, int) or self.bare_calls < 0):
            raise InvalidGrammar("expected a count or None", "bare_calls")
        if any(marker in (NAME, GAP) for marker in self.markers):
            raise InvalidGrammar("calls must begin with fixed text, which marks them off from a reply in words")

    @property
    def markers(self) -> tuple[str, ...]:
        """The texts that begin the calls."""
        starts = [self.opening or self.call, *([self.call] if self.bare_calls != 0 else [])]
        return tuple(dict.fromkeys(template_pieces(start)[0] for start in starts))

    @staticmethod
    def for_vocabulary(vocabulary: Vocabulary) -> ToolFormat:
        """The format whose markers are tokens of this vocabulary, or Hermes where none is."""
        known = next((name for name, token in _TELLTALES.items() if token in vocabulary.tokens), "hermes")
        return TOOL_FORMATS[known]


def _json(**members: str) -> str:
    return "{~" + "~,~".join(f'"{key}"~:~{value}' for key, value in members.items()) + "~}"


_QUOTED_NAME = f'"{NAME}"'
_JSON_CALL = _json(name=_QUOTED_NAME, arguments=ARGUMENTS)
_HERMES = ToolFormat(call=f"<tool_call>~{_JSON_CALL}~</tool_call>", closing=GAP)

TOOL_FORMATS: Mapping[str, ToolFormat] = MappingProxyType(
    {
        "hermes": _HERMES,
        "qwen": _HERMES,
        # Hermes 2 was trained to write the arguments first.
        "hermes-2": replace(
            _HERMES, variants=(f"<tool_call>~{_json(arguments=ARGUMENTS, name=_QUOTED_NAME)}~</tool_call>",)
        ),
        "llama3": ToolFormat(
            call=_json(name=_QUOTED_NAME, parameters=ARGUMENTS),
            variants=(_json(type='"function"', name=_QUOTED_NAME, parameters=ARGUMENTS),),
            opening="<|python_tag|>~",
            separator=";~",
            bare_calls=None,
            after_text=False,
        ),
        "mistral": ToolFormat(
            call=_JSON_CALL,
            variants=(_json(name=_QUOTED_NAME, arguments=ARGUMENTS, id=f'"{CALL_ID}"'),),
            opening="[TOOL_CALLS]~[~",
            separator="~,~",
            closing="~]",
        ),
        # Tokenizer v11 differs from v13 only by the id.
        "mistral-v13": ToolFormat(
            call="[TOOL_CALLS]~$name[ARGS]~$arguments",
            variants=("[TOOL_CALLS]~$name[CALL_ID]$id[ARGS]~$arguments",),
            closing=GAP,
        ),
        "json": ToolFormat(
            call=_JSON_CALL, opening="[~", separator="~,~", closing="~]", bare_calls=1, after_text=False
        ),
    }
)

# In order: a model tuned for Hermes keeps the tokens of its base model.
_TELLTALES = {
    "hermes": b"<tool_call>",
    "mistral-v13": b"[ARGS]",
    "mistral": b"[TOOL_CALLS]",
    "llama3": b"<|python_tag|>",
}

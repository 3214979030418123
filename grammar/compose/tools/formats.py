"""How a family of models writes a turn: its calls, its reasoning and its messages."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ...errors import InvalidGrammar
from ...vocabulary import Vocabulary
from ..plan import WHITESPACE
from ..values import check_marker_text
from .arguments import ARGUMENT_SYNTAXES, JSON, ArgumentSyntax

NAME = "$name"
ARGUMENTS = "$arguments"
CALL_ID = "$id"
INDEX = "$index"
GAP = "~"
INDEX_PATTERN = "[0-9]{1,6}"
_SLOTS = (NAME, ARGUMENTS, CALL_ID, INDEX)
_PLACEHOLDER = re.compile(r"(\$name|\$arguments|\$id|\$index|~)")

Pieces = tuple[str, ...]


def template_pieces(template: str) -> Pieces:
    """A template cut into placeholders and the text between them."""
    return tuple(piece for piece in _PLACEHOLDER.split(template) if piece)


def is_text(piece: str) -> bool:
    return piece != GAP and piece not in _SLOTS


def marker_of(pieces: Pieces) -> str:
    """The fixed text that a template begins with."""
    return pieces[0] if pieces and is_text(pieces[0]) else ""


def rest_after(pieces: Pieces, written: str) -> Pieces | None:
    """What remains of a template once `written` is there, or None where it does not begin so."""
    for index, piece in enumerate(pieces):
        if not written:
            return pieces[index:]
        if piece == GAP:
            written = written.lstrip(WHITESPACE)
        elif is_text(piece) and written.startswith(piece):
            written = written[len(piece) :]
        elif is_text(piece) and piece.startswith(written):
            return (piece[len(written) :], *pieces[index + 1 :])
        else:
            return None
    return None if written else ()


def _slots(template: str, what: str) -> list[str]:
    return [piece for piece in template_pieces(check_marker_text(template, what)) if piece in _SLOTS]


@dataclass(frozen=True, kw_only=True)
class ToolFormat:
    """A wire format. In the templates of its calls `~` is optional whitespace. Special tokens go by their text."""

    call: str
    """One call, with `$name` and `$arguments`, which come first only as JSON. It may add `$id` and `$index`."""
    variants: tuple[str, ...] = ()
    """Other ways to write a call."""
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
    parallel: bool = True
    """Whether a turn may hold several calls."""
    arguments: ArgumentSyntax = JSON
    id_pattern: str = "[A-Za-z0-9]{9}"
    """What `$id` matches."""
    id_text: str = CALL_ID
    """The id of a call, as a template over `$id`, `$name` and `$index`."""
    reasoning: tuple[str, str] | None = None
    """The markers around the thinking."""
    call_in_reasoning: str = ""
    """A beginning of the calls that also ends the thinking."""
    content_starts: tuple[str, ...] = ()
    """Where a turn is a series of messages, the headers of one in words."""
    content_end: str = ""
    """What closes a message in words."""
    next_message: str = ""
    """What comes before each header. The prompt holds the first."""
    end_tokens: tuple[str, ...] = ()
    """What the model may write last."""

    def __post_init__(self) -> None:
        for name in ("variants", "content_starts", "end_tokens"):
            vars(self)[name] = _texts(getattr(self, name), name)
        if self.reasoning is not None:
            vars(self)["reasoning"] = reasoning_markers(self.reasoning)
        for name in ("id_pattern", "id_text", "call_in_reasoning", "content_end", "next_message"):
            check_marker_text(getattr(self, name), name)
        if isinstance(named := vars(self)["arguments"], str):
            vars(self)["arguments"] = ARGUMENT_SYNTAXES.get(named)
        if not isinstance(self.arguments, ArgumentSyntax):
            raise InvalidGrammar(f"expected an ArgumentSyntax or one of {', '.join(ARGUMENT_SYNTAXES)}", "arguments")
        if self.bare_calls is not None and (not isinstance(self.bare_calls, int) or self.bare_calls < 0):
            raise InvalidGrammar("expected a count or None", "bare_calls")
        if (self.content_end or self.next_message) and not self.content_starts:
            raise InvalidGrammar("content_end and next_message need content_starts")
        self._check_templates()

    def _check_templates(self) -> None:
        for name in ("opening", "separator", "closing"):
            if _slots(getattr(self, name), name):
                raise InvalidGrammar("only a call has placeholders", name)
        for name, template in (("call", self.call), *(("variants", variant) for variant in self.variants)):
            slots = _slots(template, name)
            if NAME not in slots or slots.count(ARGUMENTS) != 1:
                raise InvalidGrammar(f"a call has {NAME}, and {ARGUMENTS} once", name)
            if slots.index(ARGUMENTS) < slots.index(NAME) and not self.arguments.is_json:
                raise InvalidGrammar(f"{NAME} comes before {ARGUMENTS}, unless those are JSON", name)
        if "" in self.markers and not self.content_starts:
            raise InvalidGrammar("calls must begin with fixed text, which marks them off from a reply in words")
        begun = (rest_after(pieces, self.call_in_reasoning) for pieces in self._beginnings)
        if all(rest is None for rest in begun):
            raise InvalidGrammar("the calls do not begin with this", "call_in_reasoning")

    @property
    def spellings(self) -> tuple[Pieces, ...]:
        """Each way to write a call."""
        return tuple(map(template_pieces, (self.call, *self.variants)))

    @property
    def markers(self) -> tuple[str, ...]:
        """The texts that begin the calls."""
        bare = self.spellings if self.bare_calls != 0 else ()
        return tuple(dict.fromkeys(map(marker_of, (*self._beginnings, *bare))))

    @property
    def _beginnings(self) -> tuple[Pieces, ...]:
        return (template_pieces(self.opening),) if self.opening else self.spellings

    def id_of(self, slots: Mapping[str, str]) -> str | None:
        """The id of a call in which the placeholders were written so."""
        pieces = template_pieces(self.id_text)
        if not pieces or any(piece in _SLOTS and piece not in slots for piece in pieces):
            return None
        return "".join(slots.get(piece, piece) for piece in pieces)

    def write(self, calls: Iterable[tuple[str, str]]) -> str:
        """Calls as a model would write them, each given as a name and its arguments in this format's syntax."""

        def fill(template: str, slots: Mapping[str, str]) -> str:
            return "".join("" if piece == GAP else slots.get(piece, piece) for piece in template_pieces(template))

        texts = []
        for index, (name, arguments) in enumerate(calls):
            call_id = str(index) if re.fullmatch(self.id_pattern, str(index)) else f"call{index:05}"
            texts.append(fill(self.call, {NAME: name, ARGUMENTS: arguments, CALL_ID: call_id, INDEX: str(index)}))
        return fill(self.opening, {}) + fill(self.separator, {}).join(texts) + fill(self.closing, {}) if texts else ""

    @staticmethod
    def for_vocabulary(vocabulary: Vocabulary) -> ToolFormat:
        """The format whose markers are tokens of this vocabulary, or Hermes where none is."""
        from .families import TELLTALES, TOOL_FORMATS, marker_tokens

        tokens = marker_tokens(vocabulary)
        return TOOL_FORMATS[next((name for name, token in TELLTALES.items() if token in tokens), "hermes")]


def reasoning_markers(markers: object) -> tuple[str, str]:
    texts = _texts(markers, "reasoning")
    if len(texts) != 2:
        raise InvalidGrammar("expected a start marker and an end marker", "reasoning")
    return texts[0], texts[1]


def _texts(texts: object, name: str) -> tuple[str, ...]:
    if not isinstance(texts, list | tuple) or not all(check_marker_text(text, name) for text in texts):
        raise InvalidGrammar("expected a list of texts, none of them empty", name)
    return tuple(texts)

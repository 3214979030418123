"""`parse`: finished output to Python values."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import groupby
from typing import Any

from ..compiler import CompiledGrammar, compile
from ..constraints import JsonSchema
from ..engine import Matcher
from ..limits import Limits
from ..vocabulary import Vocabulary
from .markers import Markers
from .plan import Leaf, Node, Token
from .planner import Role, make_plan
from .results import Reasoned, ToolCall, ToolReply
from .splitting import TOKEN_MARK, Span, Splitter
from .tools.calls import Tool, ToolCalls, located
from .values import AnyOf, Capture, FreeText, Maybe, Part, Reasoning, Repeat, Sequence, captures_of

_BYTES = Vocabulary([*(bytes([byte]) for byte in range(256)), b""], eos_ids=[256])
_MARKED_TOKEN = re.compile(b"%s([0-9]+)%s" % (TOKEN_MARK, TOKEN_MARK))

_Reading = tuple[Node, Callable[[Token], bytes]]


class CutOff(ValueError):
    """The output is only the beginning of a valid one."""

    def __init__(self, calls: tuple[ToolCall, ...] = ()) -> None:
        super().__init__("the output ends before the constraint is complete")
        self.calls = calls
        """The tool calls that were finished by then."""


def parse(constraint: Part | CompiledGrammar, output: str | Iterable[int], *, limits: Limits | None = None) -> Any:
    """The value of a finished output. ValueError says that the constraint does not admit it, or that it was cut off.

    `output` is text, with special tokens kept or dropped, or for a compiled grammar its token ids, which are exact.
    """
    compiled = constraint if isinstance(constraint, CompiledGrammar) else None
    root = constraint.constraint if isinstance(constraint, CompiledGrammar) else constraint
    vocabulary = compiled.vocabulary if compiled else None
    limits = limits or Limits()

    readings: Iterable[_Reading]
    if isinstance(output, str):
        text = _without_end_token(output, vocabulary) if vocabulary else output
        data, readings = text.encode(), _text_readings(root, text, vocabulary, limits)
    elif vocabulary is not None:
        data = _marked_bytes(output, vocabulary)
        readings = [(make_plan(root, Markers(vocabulary), limits), lambda token: _marked(token.id))]
    else:
        raise TypeError("parsing token ids needs the compiled grammar, for its vocabulary")

    @cache
    def compile_leaf(leaf: Leaf) -> CompiledGrammar:
        # The engine that wrote the output knows best which spellings it allows.
        with located(leaf.place):
            if compiled is None:
                return compile(leaf.constraint, _BYTES, limits=limits)
            return compile(leaf.constraint, _BYTES, compiled.engine, limits=limits, lenient=True)

    def matcher(leaf: Leaf) -> Matcher:
        return compile_leaf(leaf).matcher()

    reached, reader = 0, _Reader(data, vocabulary)
    cut_off: list[Span | None] = []
    for plan, spell in readings:
        splitter = Splitter(data, matcher, spell, limits)
        span = splitter.split(plan)
        if span is not None:
            return reader.value(span)
        reached = max(reached, splitter.reached)
        if splitter.reached == len(data):
            cut_off.append(splitter.beginning())
    if cut_off:
        raise CutOff(max((reader.calls(span) for span in cut_off if span), key=len, default=()))
    position = len(_decode(data[:reached], vocabulary, errors="ignore"))
    raise ValueError(f"the output leaves the constraint at character {position}")


def _text_readings(root: Part, text: str, vocabulary: Vocabulary | None, limits: Limits) -> Iterator[_Reading]:
    """The host's decoding kept every special token or, if none shows, dropped every one."""
    if vocabulary is None:
        yield make_plan(root, Markers(None), limits), _spelling
    markers = Markers(vocabulary, guess=vocabulary is None)
    plan = make_plan(root, markers, limits)
    if not markers.any_in(text):
        yield plan, lambda token: b""
    elif vocabulary is not None:
        yield plan, _spelling


def _spelling(token: Token) -> bytes:
    # A token known only by its id has no spelling that could be found.
    return TOKEN_MARK if token.text is None else token.text.encode()


def _without_end_token(text: str, vocabulary: Vocabulary) -> str:
    names = (vocabulary.decode([token_id], special=True) for token_id in vocabulary.eos_ids)
    return text.removesuffix(next((name for name in names if name and text.endswith(name)), ""))


def _marked(token_id: int | None) -> bytes:
    return TOKEN_MARK + str(token_id).encode() + TOKEN_MARK


def _marked_bytes(token_ids: Iterable[int], vocabulary: Vocabulary) -> bytes:
    """The bytes up to the end token, with special tokens by their id."""
    ids = []
    for token_id in map(int, token_ids):
        if not 0 <= token_id < len(vocabulary):
            raise ValueError(f"token {token_id} is not in the vocabulary")
        if token_id in vocabulary.eos_ids:
            break
        ids.append(token_id)
    data = bytearray()
    for special, run in groupby(ids, key=vocabulary.special_ids.__contains__):
        if special:
            data += b"".join(map(_marked, run))
            continue
        text = b"".join(vocabulary.tokens[token_id] for token_id in run)
        try:
            text.decode()
        except UnicodeDecodeError:
            raise ValueError("the output is not UTF-8, or ends inside a character") from None
        data += text
    return bytes(data)


def _decode(data: bytes, vocabulary: Vocabulary | None, errors: str = "strict") -> str:
    if vocabulary is not None:
        data = _MARKED_TOKEN.sub(lambda marked: vocabulary.decode([int(marked[1])], special=True).encode(), data)
    return data.decode(errors=errors)


class _Reader:
    """Turns the spans of one output into values."""

    def __init__(self, data: bytes, vocabulary: Vocabulary | None) -> None:
        self._data = data
        self._vocabulary = vocabulary

    def value(self, span: Span) -> Any:
        children = _parts_of(span)
        match span.label:
            case JsonSchema(model=None):
                return json.loads(self._text(span))
            case JsonSchema(model=model):
                validate = getattr(model, "model_validate_json", None) or model.validate_json
                return validate(self._text(span))
            case Capture():
                return self._captured(span)
            case Sequence() as sequence if captures_of(sequence):
                return self._captured(span)
            case AnyOf() | Maybe():
                return self.value(children[0]) if children else None
            case Repeat():
                return [self.value(child) for child in children]
            case FreeText():
                return self._text(children[0])
            case Reasoning():
                *thought, answer = children
                return Reasoned("".join(map(self._text, thought)), self.value(answer), self._text(answer))
            case ToolCalls():
                content = "".join(self._text(child) for child in children if child.label is not Role.CALL)
                return ToolReply(content, self.calls(span))
        return self._text(span)

    def _captured(self, span: Span) -> dict[str, Any]:
        """The outermost captures in a span: None for one that was not reached, and a list for one in a Repeat."""
        label, children = span.label, _parts_of(span)
        if isinstance(label, Capture):
            return {label.name: self.value(children[0])}
        if not isinstance(label, Sequence | AnyOf | Maybe | Repeat | Reasoning) or not captures_of(label):
            return {}
        found = [self._captured(child) for child in children]
        if isinstance(label, Repeat):
            return {name: [each[name] for each in found] for name in captures_of(label)}
        return dict.fromkeys(captures_of(label)) | {name: value for each in found for name, value in each.items()}

    def calls(self, span: Span) -> tuple[ToolCall, ...]:
        """The finished calls in a span."""
        return tuple(self._call(call) for call in _within(span) if call.label is Role.CALL and call.end is not None)

    def _call(self, call: Span) -> ToolCall:
        name = next(span.label.name for span in call.children if isinstance(span.label, Tool))
        texts = {span.label: self._text(span) for span in _within(call) if isinstance(span.label, Role)}
        return ToolCall(name, texts[Role.ARGUMENTS], texts.get(Role.CALL_ID))

    def _text(self, span: Span) -> str:
        return _decode(self._data[span.start : span.end], self._vocabulary)


def _within(span: Span) -> Iterator[Span]:
    for child in span.children:
        yield child
        yield from _within(child)


def _parts_of(span: Span) -> list[Span]:
    return [child for child in span.children if child.label is not Role.SEPARATOR]

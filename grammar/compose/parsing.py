"""`parse`: finished output to Python values."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import groupby
from typing import Any

from ..compiler import BYTES, CompiledGrammar, compile
from ..constraints import JsonSchema
from ..engine import Matcher
from ..errors import UnsupportedFeature
from ..limits import Limits
from ..vocabulary import Vocabulary
from .markers import Markers
from .plan import WHITESPACE, Leaf, Node, Role, Token
from .planner import make_plan
from .results import ChatTurn, Reasoned, ToolCall, ToolReply
from .splitting import TOKEN_MARK, Span, Splitter
from .tags.leaves import OneToken
from .tools.argument_reader import read_arguments
from .tools.calls import Tool, ToolCalls, located
from .tools.formats import CALL_ID, INDEX, NAME, ToolFormat
from .tools.turns import Answer, Prose, Turn
from .values import AnyOf, Capture, FreeText, Maybe, Part, Reasoning, Repeat, Sequence, captures_of

_MARKED_TOKEN = re.compile(b"%s([0-9]+)%s" % (TOKEN_MARK, TOKEN_MARK))
_SLOT_ROLES = {CALL_ID: Role.CALL_ID, INDEX: Role.CALL_INDEX}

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
        markers = Markers(vocabulary)
        whole_plan, as_text = make_plan(root, markers, limits), markers.inside_leaves
        data = _marked_bytes(output, vocabulary, as_text)
        readings = [(whole_plan, lambda token: _spelling(token) if token.id in as_text else _marked(token.id))]
    else:
        raise TypeError("parsing token ids needs the compiled grammar, for its vocabulary")

    @cache
    def compile_leaf(leaf: Leaf) -> CompiledGrammar:
        if isinstance(leaf.constraint, OneToken):
            raise UnsupportedFeature("parse reads text, so it cannot follow the token nodes of a structural tag")
        # The engine that wrote the output knows best which spellings it allows.
        with located(leaf.place):
            if compiled is None:
                return compile(leaf.constraint, BYTES, limits=limits)
            return compile(leaf.constraint, BYTES, compiled.engine, limits=limits, lenient=True)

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


def _marked_bytes(token_ids: Iterable[int], vocabulary: Vocabulary, as_text: set[int]) -> bytes:
    """The bytes up to the end token, with special tokens by their id, or spelled out if they are in `as_text`."""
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
            for each in run:
                data += vocabulary.decode([each], special=True).encode() if each in as_text else _marked(each)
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
                return ToolReply(self._words(span, reasoning=False), self.calls(span))
            case Turn():
                calls, content = self.calls(span), self._words(span, reasoning=False)
                is_blank = calls and not content.strip(WHITESPACE)
                return ChatTurn(self._words(span, reasoning=True), "" if is_blank else content, calls)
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

    def _words(self, turn: Span, *, reasoning: bool) -> str:
        texts = []
        for span in turn.children:
            if isinstance(span.label, Prose) and span.label.is_reasoning == reasoning:
                text = self._text(span.children[0])
                texts.append(text.lstrip(WHITESPACE) if span.label.trimmed else text)
            elif isinstance(span.label, Answer) and not reasoning:
                texts.append(self._text(span))
        return "".join(texts)

    def calls(self, span: Span) -> tuple[ToolCall, ...]:
        """The finished calls in a span."""
        if not isinstance(span.label, ToolCalls | Turn):
            return tuple(call for child in span.children for call in self.calls(child))
        finished = (child for child in span.children if child.label is Role.CALL and child.end is not None)
        return tuple(self._call(call, span.label.format) for call in finished)

    def _call(self, call: Span, form: ToolFormat) -> ToolCall:
        tool = next(span.label for span in call.children if isinstance(span.label, Tool))
        texts = {span.label: self._text(span) for span in _within(call) if isinstance(span.label, Role)}
        slots = {slot: texts[role] for slot, role in _SLOT_ROLES.items() if role in texts}
        arguments, _ = read_arguments(tool.written_in(form.arguments), texts[Role.ARGUMENTS])
        return tool.call(arguments, form.id_of({NAME: tool.name, **slots}))

    def _text(self, span: Span) -> str:
        return _decode(self._data[span.start : span.end], self._vocabulary)


def _within(span: Span) -> Iterator[Span]:
    for child in span.children:
        yield child
        yield from _within(child)


def _parts_of(span: Span) -> list[Span]:
    return [child for child in span.children if child.label is not Role.SEPARATOR]

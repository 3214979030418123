"""Turns whose every part can be recognised, as a chat template renders them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

from ...errors import InvalidGrammar
from .atoms import markers_in, shared_end, shared_start
from .rendering import Render

QUESTION, WORDS, THOUGHT = "Qzquestion", "Qzwords", "Qzthought"
NAMES, IDS = ("qzfirst", "qzsecond"), ("qzidAAAAA", "qzidBBBBB")
# In alphabetical order, since some templates sort keys.
STRINGS: Mapping[str, Any] = {"qzkeya": "qztexta", "qzkeyb": "qztextb"}
EVERY_KIND: Mapping[str, Any] = {
    **STRINGS,
    "qzkeyc": 7351,
    "qzkeyd": True,
    "qzkeye": ["qzitem"],
    "qzkeyf": {"qzinner": False},
    "qzkeyg": "qztextg",
}

_TEXT = {"type": "string", "description": "A text."}
_BOOLEAN = {**_TEXT, "type": "boolean"}
_PROPERTIES = {
    **dict.fromkeys((*STRINGS, "qzkeyg"), _TEXT),
    "qzkeyc": {**_TEXT, "type": "integer"},
    "qzkeyd": _BOOLEAN,
    "qzkeye": {**_TEXT, "type": "array", "items": _TEXT},
    "qzkeyf": {**_TEXT, "type": "object", "properties": {"qzinner": _BOOLEAN}, "additionalProperties": _BOOLEAN},
}
_PARAMETERS = {"type": "object", "properties": dict(sorted(_PROPERTIES.items())), "required": list(STRINGS)}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": _PARAMETERS}}
    for name in NAMES
]

_VARIABLES = {"bos_token": "<|qzbos|>", "eos_token": "<|qzeos|>", "tools": TOOLS}
# What FireFunction's template needs instead of `tools`.
_OLDER_VARIABLES = {"functions": json.dumps(TOOLS), "datetime": "today"}
_THINKING_SWITCHES = ("enable_thinking", "thinking", "reasoning")
_PRINTED_PARTS = re.compile(r"""["']type["']: ["'](thinking|thoughts)""")
# Comparing turns takes more than linear time.
_LONGEST_TURN = 8_000

Message = dict[str, Any]


@dataclass(frozen=True)
class Sample:
    """What a model would write for some turns. Each text lacks the end of turn that they share."""

    arguments: Mapping[str, Any]
    """Those of the first call. The second has STRINGS."""
    prompt: str
    words: str
    call: str
    two_calls: str | None
    words_and_call: str | None
    ends: tuple[str, ...]
    """What may end a turn."""
    takes_any_id: bool
    as_text: bool = False
    """Whether the template was given the arguments as JSON text."""

    def without_empty(self, start: str, end: str) -> Sample:
        """Less the empty block of thinking that some templates begin a turn with."""
        return self._rewritten(rf"\A\s*({re.escape(start.strip())})?\s*{re.escape(end.strip())}\s*", "")

    def with_quotes(self) -> Sample:
        """With the quotes that a model writes in a Python call, and some templates forget."""
        return self._rewritten(f"=({'|'.join(STRINGS.values())})", r'="\1"')

    def _rewritten(self, pattern: str, replacement: str) -> Sample:
        rewrite = partial(re.sub, pattern, replacement)
        two, both = (text and rewrite(text) for text in (self.two_calls, self.words_and_call))
        return replace(self, words=rewrite(self.words), call=rewrite(self.call), two_calls=two, words_and_call=both)


class Probes:
    """Raises InvalidGrammar where the template does not render a question."""

    def __init__(self, render: Render) -> None:
        self._render = render
        failures = []
        for self._as_parts, self._extra in product((False, True), ({}, _OLDER_VARIABLES)):
            try:
                self.whole_prompt = self._whole([], prompted=True)
            except InvalidGrammar as failure:
                failures.append(failure)
                continue
            if QUESTION in self.whole_prompt:
                break
        else:
            raise failures[0] if failures else InvalidGrammar("it leaves out the user's message")
        self.needs_functions = bool(self._extra)
        self.lists_tools = NAMES[1] in self.whole_prompt
        self.prompt = self.whole_prompt.rpartition(QUESTION)[2]
        unthinking = self._after_question([], prompted=True, thinking=False)
        self.prompts = (self.prompt, unthinking or self.prompt)
        """What follows the question, with thinking on and off."""
        self.words = self._after_question([self._says(WORDS)])
        """What follows it where the assistant answers."""

    def samples(self, arguments: Mapping[str, Any]) -> Iterator[Sample]:
        """One for each shape of message in which the template shows a call."""
        if self.words is None or WORDS not in self.words:
            return
        seen, takes_objects = set(), False
        for as_text, blank in product((False, True), ("", None)):
            calls = [_call(0, arguments, as_text), _call(1, STRINGS, as_text)]
            one = self._after_question([self._says(blank, calls[:1])])
            if one and IDS[0] in one and NAMES[0] not in one:  # Kimi's ids hold the name, so nothing else need.
                calls = [{**call, "id": f"functions.{NAMES[index]}:{index}"} for index, call in enumerate(calls)]
                one = self._after_question([self._says(blank, calls[:1])])
            if one is None or NAMES[0] not in one or one in seen:
                continue
            seen.add(one)
            # A template that takes an object apart may paste text as it is, in a way that no model writes.
            if as_text and takes_objects:
                return
            takes_objects = takes_objects or (
                not as_text and next(iter(arguments)) in one and str(arguments) not in one
            )
            two = self._after_question([self._says(blank, calls)])
            both = self._after_question([self._says(WORDS, calls[:1])])
            any_id = self._after_question([self._says(blank, [{**calls[0], "id": "call_1"}])]) is not None
            two = two if two and all(name in two for name in NAMES) else None
            both = both if both and 0 <= both.find(WORDS) < both.find(NAMES[0]) else None
            for sample in self._cut(arguments, self.words, one, two, both, any_id):
                yield replace(sample, as_text=as_text)

    def _cut(
        self, arguments: Mapping[str, Any], words: str, one: str, two: str | None, both: str | None, any_id: bool
    ) -> Iterator[Sample]:
        after_words = words.rpartition(WORDS)[2]
        shared = shared_end(after_words, one)
        ends = markers_in(shared)[:1]
        if shared.strip():
            last_of_words = last_of_calls = shared
        else:  # Calls have an end token of their own.
            ends = [markers_in(text)[-1] for text in (after_words, one) if markers_in(after_words) and markers_in(text)]
            last_of_words, last_of_calls = (
                text[text.rindex(end) :] if end and text.rstrip().endswith(end) else ""
                for text, end in zip((after_words, one), ends or ("", ""), strict=True)
            )
            last_of_words = last_of_words or after_words

        # A turn in the history may not begin as the prompt ends, and may hold an empty block of thinking.
        alike = shared_start(words.partition(WORDS)[0], one)
        fitting = [prompt for prompt in self.prompts if words.startswith(prompt) and one.startswith(prompt)]
        for prompt in dict.fromkeys((*sorted(fitting, key=len, reverse=True), alike)):
            called, *others = (
                _without_end(text[len(prompt) :], last_of_calls, last_of_words)
                if text and text.startswith(prompt)
                else None
                for text in (one, two, both)
            )
            # Some templates continue a last turn in words from the thinking that their prompt opens.
            opened = self.prompt if words.startswith(self.prompt + WORDS) else prompt
            said = _without_end(words[len(opened) :], last_of_words)
            if said.lstrip().startswith(WORDS) and (own_end := markers_in(said)):
                # With no header to match it, this only ends the turn.
                said, ends = WORDS, own_end[:1]
            yield Sample(
                arguments, prompt, said, called or "", others[0], others[1], tuple(dict.fromkeys(ends)), any_id
            )

    def thoughts(self) -> Iterator[tuple[str, str]]:
        """What follows the question where the assistant thinks first, and where it does the same without thinking."""
        fields = dict.fromkeys(("reasoning_content", "reasoning", "thinking", "thought", "tool_plan"), THOUGHT)
        part = {"type": "thinking", "thinking": THOUGHT, "text": THOUGHT}
        blocks = [{"type": "thoughts", "text": THOUGHT}, {"type": "response", "text": WORDS}]
        said = self._says(WORDS)
        pairs = [
            ({**said, **fields}, said),
            ({**said, "content": [part, {"type": "text", "text": WORDS}]}, said),
            ({**said, "content": {"blocks": blocks}}, said),
        ]
        for as_text in (False, True):
            called = self._says("", [_call(0, STRINGS, as_text)])
            pairs.append(({**called, **fields}, called))
        for thinking, plain in pairs:
            text = self._after_question([thinking]) or ""
            # A template that prints the parts as they are, or only the first of them, does not know them.
            is_whole = text.count(THOUGHT) == 1 and any(each in text.partition(THOUGHT)[2] for each in (WORDS, *NAMES))
            if is_whole and not _PRINTED_PARTS.search(text) and (bare := self._after_question([plain])):
                yield text, bare

    def shows_system(self) -> bool:
        messages = [{"role": "system", "content": self._content(WORDS)}, self._question()]
        with suppress(InvalidGrammar):
            return WORDS in self._whole([], prompted=True, messages=messages)
        return False

    def needs_tools(self) -> bool:
        with suppress(InvalidGrammar):
            self._whole([], prompted=True, tools=None)
            return False
        return True

    def sorts_keys(self) -> bool:
        first, second = STRINGS
        backwards = dict(reversed(list(STRINGS.items())))
        text = self._after_question([self._says("", [_call(0, backwards, as_text=False)])]) or ""
        return 0 <= text.find(first) < text.find(second)

    def closes_unopened(self, start: str, end: str) -> bool:
        unopened = (prompt for prompt in self.prompts if not prompt.rstrip().endswith(start.strip()))
        return any(re.match(rf"{re.escape(prompt)}\s*{re.escape(end)}", self.words or "") for prompt in unopened)

    def takes_out(self, start: str, end: str) -> bool:
        """Whether the template removes thinking between these markers from an earlier turn."""
        earlier = self._says(start + THOUGHT + end + WORDS)
        with suppress(InvalidGrammar):
            text = self._whole([earlier, {"role": "user", "content": self._content("Go on.")}], prompted=True)
            return WORDS in text and THOUGHT not in text
        return False

    def _says(self, content: str | None, calls: list[Message] | None = None) -> Message:
        return {"role": "assistant", "content": self._content(content), **({"tool_calls": calls} if calls else {})}

    def _content(self, text: str | None) -> object:
        return [{"type": "text", "text": text}] if self._as_parts and text else text

    def _after_question(self, turns: list[Message], *, prompted: bool = False, thinking: bool = True) -> str | None:
        try:
            text = self._whole(turns, prompted=prompted, thinking=thinking).rpartition(QUESTION)[2]
        except InvalidGrammar:
            return None
        return text if len(text) <= _LONGEST_TURN else None

    def _question(self) -> Message:
        return {"role": "user", "content": self._content(QUESTION)}

    def _whole(self, turns: list[Message], *, prompted: bool, thinking: bool = True, **changes: object) -> str:
        chat = {"messages": [self._question(), *turns], "add_generation_prompt": prompted}
        switches = dict.fromkeys(_THINKING_SWITCHES, thinking)
        return self._render({**_VARIABLES, **self._extra, **switches, **chat, **changes})


def _without_end(text: str, *ends: str) -> str:
    return next((text.removesuffix(end) for end in ends if end and text.endswith(end)), text)


def _call(index: int, arguments: Mapping[str, Any], as_text: bool) -> Message:
    function = {"name": NAMES[index], "arguments": json.dumps(arguments) if as_text else arguments}
    return {"id": IDS[index], "type": "function", "function": function}

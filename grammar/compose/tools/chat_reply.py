"""`ChatReply`: one assistant turn, in the format that a chat template implies."""

from __future__ import annotations

from collections.abc import Mapping
from collections.abc import Sequence as SequenceOf
from dataclasses import dataclass
from typing import Any

from ...constraints import KeyOrder, Whitespace
from ...errors import InvalidGrammar, UnsupportedFeature
from ...limits import Limits
from ...vocabulary import Vocabulary
from ..results import LeftOut
from ..values import Part, check_count
from .atoms import markers_in
from .calls import ToolCalls, demands_a_call, is_exact, read_format
from .detection import TemplateFacts, read_template
from .families import THINK, TOOL_FORMATS, marker_tokens
from .formats import ToolFormat, reasoning_markers
from .turns import Begun, Turn, where_begun


@dataclass(frozen=True, init=False)
class ChatReply(Turn):
    """Reasoning, words and calls of the tools in an OpenAI `tools` list, as the model of `chat_template` writes them.

    `prompt` is the rendered prompt or its end, which says whether thinking is open. `format` overrides the template,
    and `vocabulary` gives the format where the template shows none. `answer` constrains a reply in words.
    `reasoning` is a pair of markers, True for the model's or else the usual ones, or False for no thinking.
    `engine` and `limits` are those that `compile` will get, and decide what is left out.
    The other options are those of `ToolCalls`.
    """

    left_out: tuple[LeftOut, ...]
    """Under `auto`, what is not enforced of the tools that are not strict."""

    def __init__(
        self,
        tools: SequenceOf[Mapping[str, Any]] | None = None,
        *,
        chat_template: str | Mapping[str, str] | None = None,
        prompt: str = "",
        tool_choice: str | Mapping[str, Any] | None = "auto",
        parallel: bool = True,
        format: str | ToolFormat | None = None,
        vocabulary: Vocabulary | None = None,
        answer: Part | None = None,
        reasoning: bool | tuple[str, str] | None = None,
        reasoning_budget: int | None = None,
        whitespace: Whitespace = "flexible",
        key_order: KeyOrder = "flexible",
        extra_keys: bool | None = None,
        engine: str | SequenceOf[str] | None = None,
        limits: Limits | None = None,
    ) -> None:
        if not isinstance(prompt, str):
            raise InvalidGrammar(f"expected the rendered text, not {type(prompt).__name__}", "prompt")
        if reasoning_budget is not None:
            check_count(reasoning_budget, "reasoning_budget")
        facts = read_template(chat_template) if chat_template else None
        known = read_format(format) if format is not None else _format_from(facts, vocabulary)
        form = known or TOOL_FORMATS["hermes"]

        calls: ToolCalls | None = None
        left_out: tuple[LeftOut, ...] = ()
        if tools or demands_a_call(tool_choice):
            calls = ToolCalls(
                tools or [],
                tool_choice=tool_choice or "auto",
                parallel=parallel and (format is not None or facts is None or facts.parallel),
                format=form,
                whitespace=whitespace,
                key_order="any" if key_order == "flexible" and facts and facts.sorts_keys else key_order,
                extra_keys=extra_keys,
                lenient=True,
                engine=engine,
                limits=limits,
            )
            left_out = calls.left_out
            if known is None and calls.mode != "none":
                left_out = (_unknown_format(facts, calls.mode == "required" or any(map(is_exact, tools or ()))),)
            elif calls.mode == "required" and answer is not None:
                raise InvalidGrammar("a call is required, so there can be no answer", "/tool_choice")
            if known is None or (calls.mode == "none" and left_out):
                calls = None

        markers = _markers(reasoning, facts, form, prompt, is_named=format is not None)
        begun, written = where_begun(prompt, form, markers, facts.header if facts else "")
        # A message that the prompt has begun must be finished, whatever was asked for.
        is_owed = bool(markers and form.next_message and (begun is Begun.THINKING or _begins(written, markers, form)))
        if reasoning is False and not is_owed:
            markers, begun = None, Begun.HEADER if begun is Begun.THINKING else begun
        if begun is Begun.HEADER and facts and facts.skips_thinking:
            begun = Begun.UNDECIDED
        super().__init__(form, calls, answer, markers, reasoning_budget, begun, written)
        vars(self).update(left_out=left_out)
        _ = self.layout  # A prompt that stops in the wrong place is refused now.

    @property
    def is_free(self) -> bool:
        """Whether there is nothing to enforce: no call, no answer and no budget. The reply can still be read."""
        return (self.calls is None or self.calls.mode == "none") and self.answer is None and self.budget is None


def _format_from(facts: TemplateFacts | None, vocabulary: Vocabulary | None) -> ToolFormat | None:
    if facts is not None and (facts.format or facts.renders_calls or facts.failure):
        return facts.format
    if facts is None or not facts.lists_tools:
        return ToolFormat.for_vocabulary(vocabulary) if vocabulary else TOOL_FORMATS["hermes"]
    # The model knows tools, so a guess would make it write a format that is not its own.
    tokens = marker_tokens(vocabulary) if vocabulary else frozenset()
    marked = (form for form in TOOL_FORMATS.values() if markers_in(form.markers[0]))
    return next((form for form in marked if form.markers[0].encode() in tokens), None)


def _unknown_format(facts: TemplateFacts | None, must_be_exact: bool) -> LeftOut:
    failure = facts and facts.failure
    problem = f"cannot be rendered ({failure})" if failure else "does not show a tool-call format that can be read"
    message = f"the chat template {problem}; set the tool format, with format= or --tool-format"
    if must_be_exact:
        raise UnsupportedFeature(message, "/tools")
    return LeftOut("/tools", message)


def _markers(
    wanted: object, facts: TemplateFacts | None, form: ToolFormat, prompt: str, *, is_named: bool
) -> tuple[str, str] | None:
    if not isinstance(wanted, bool | None):
        return reasoning_markers(wanted)
    if form.content_starts and form.reasoning:
        return form.reasoning
    if facts is not None and facts.reasoning:
        return facts.reasoning
    if form.reasoning and is_named and facts is None:
        return form.reasoning
    opened = (each for each in (form.reasoning, THINK) if each and prompt.rstrip().endswith(each[0].rstrip()))
    return next(opened, (form.reasoning or THINK) if wanted else None)


def _begins(written: str, markers: tuple[str, str], form: ToolFormat) -> bool:
    """Whether what is written of a header can only become that of the thinking."""
    return markers[0].startswith(written) and not any(header.startswith(written) for header in form.content_starts)

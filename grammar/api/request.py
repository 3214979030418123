"""From the fields of a request to one constraint."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic import ValidationError

from ..compose import ChatReply, Reasoning, ToolCalls, ToolFormat
from ..compose.results import LeftOut
from ..compose.tools.calls import demands_a_call, is_exact
from ..constraints import Constraint
from ..errors import GrammarError, LimitExceeded
from ..limits import Limits
from .answer import conflict, one_of, read_answer
from .fields import GrammarFields, GrammarOptions, StructuredOutputs
from .older_functions import in_todays_fields, uses_functions
from .refusal import RequestError, blaming, invalid_field, renaming
from .routing import Routing
from .turn import Setting, calls_of, constraint_of, reasoning_of

Tools = list[dict[str, Any]]

_OLDER_NAMES = {"tools": "functions", "tool_choice": "function_call"}
_VLLM_ENGINES = {"auto": None, "guidance": "llguidance", "lm-format-enforcer": "lmfe"}


@dataclass(frozen=True, kw_only=True)
class GrammarRequest:
    """What a request asks for, whichever fields it used."""

    answer: Constraint | None = None
    """The constraint on a reply in words."""
    tool_calls: ToolCalls | None = None
    reasoning: Reasoning | None = None
    constraint: Constraint | None = None
    """The three above as one constraint on the whole output. None leaves the model free."""
    reply: ChatReply | None = None
    """The turn that a `ReplyReader` follows, also where the model is free."""
    left_out: tuple[LeftOut, ...] = ()
    """What is not enforced of the tools, under `auto`."""
    field: str | None = None
    """The field to blame when the constraint does not compile."""
    field_names: Mapping[str, str] = dataclasses.field(default_factory=dict, compare=False)
    """What the client calls a field, where that is not our name for it."""
    as_function_call: bool = False
    """Whether the client sent `functions`, and so expects a `function_call` in place of `tool_calls`."""
    engine: str | None = None
    stop_at: str | None = None
    finish_within_max_tokens: bool = False
    needs_max_tokens: bool = False
    """Whether the request itself asked to finish. The server's default holds only where there is a limit."""
    optional_tools: Tools = dataclasses.field(default_factory=list, compare=False, repr=False)
    """The tools as they were sent, if the model need not call one."""
    with_tools: Callable[[Tools], GrammarRequest] | None = dataclasses.field(default=None, compare=False, repr=False)
    """Reads the request again, with other tools or with none."""

    @property
    def promises_nothing(self) -> bool:
        """Whether its constraint only helps the model with tools, so that it is better served without than refused."""
        is_bound = self.answer is not None or self.needs_max_tokens or (self.reply and self.reply.budget is not None)
        return bool(self.optional_tools) and not is_bound and not any(map(is_exact, self.optional_tools))

    def as_sent(self, place: str) -> str:
        """A place among the tools, under the name that the client has for them."""
        return "/" + self.field_names.get("tools", "tools") + place[6:] if place.startswith("/tools") else place

    def unenforced(self, reason: str) -> GrammarRequest:
        """The request with a free model, and the reason in `left_out`."""
        return replace(self, constraint=None, left_out=(LeftOut("/tools", f"{reason}, so no call is enforced"),))


def read_request(
    body: Mapping[str, Any] | GrammarFields,
    *,
    chat_template: str | dict[str, str] | None = None,
    prompt: str | None = None,
    tokenizer: object = None,
    tool_format: str | ToolFormat | None = None,
    reasoning_markers: tuple[str, str] | None = None,
    in_reasoning: bool | None = None,
    defaults: GrammarOptions | None = None,
    routing: Routing | None = None,
    limits: Limits | None = None,
) -> GrammarRequest:
    """Read a request body, or raise RequestError. Keys that are not ours are ignored.

    For a chat, give the model's `chat_template` and the rendered `prompt`. They show the format of calls, the markers
    of thinking and whether it is open, unless `tool_format`, `reasoning_markers` or `in_reasoning` say. `tokenizer`
    gives the format where the template shows none, and `defaults` are the server's `grammar_options`. Its `routing`
    and `limits` decide what is left out of tools under `auto`.
    """
    try:
        fields = body if isinstance(body, GrammarFields) else GrammarFields.model_validate(body)
    except ValidationError as error:
        raise invalid_field(error.errors()) from None
    setting = Setting(
        chat_template=chat_template,
        prompt=prompt,
        tokenizer=tokenizer,
        tool_format=tool_format,
        reasoning_markers=reasoning_markers,
        in_reasoning=in_reasoning,
        routing=routing or Routing(),
        limits=limits,
    )
    plain = in_todays_fields(fields)
    return _read(plain, setting, defaults or GrammarOptions(), uses_functions(fields), plain.tools or [])


def _read(
    fields: GrammarFields, setting: Setting, defaults: GrammarOptions, is_older: bool, tools: Tools
) -> GrammarRequest:
    _refuse_unsupported(fields)
    asked = _options(fields.grammar_options or GrammarOptions(), fields.structured_outputs or StructuredOutputs())
    options = defaults.overridden_by(asked)
    schema_options = options.model_dump(include={"whitespace", "key_order", "extra_keys"}, exclude_none=True)
    field, answer = read_answer(fields, schema_options)

    choice, engine = fields.tool_choice or "auto", _engine(fields)
    calls: dict[str, Any] = {}
    if choice != "none" and (tools or (choice != "auto" and not fields.tools)):
        parallel = fields.parallel_tool_calls is not False
        calls = {"tools": tools, "tool_choice": choice, "parallel": parallel, **schema_options}
        # An engine that is not allowed is not loaded. The request is refused when it is prepared.
        calls["engine"] = engine if engine in setting.routing.nameable() else setting.routing.serving()
    request = GrammarRequest(
        answer=answer,
        field_names=_OLDER_NAMES if is_older else {},
        as_function_call=is_older,
        engine=engine,
        stop_at=fields.stop_at or None,
        finish_within_max_tokens=bool(options.finish_within_max_tokens),
        needs_max_tokens=bool(asked.finish_within_max_tokens),
        optional_tools=tools if calls and not demands_a_call(choice) else [],
        with_tools=partial(_read, fields, setting, defaults, is_older),
    )
    try:
        reply = setting.reply(answer, options.reasoning, **calls)
    except GrammarError as error:
        is_free = request.promises_nothing if calls else answer is None
        has_budget = getattr(options.reasoning, "budget", None) is not None
        if is_free and not has_budget and (error.place == "prompt" or isinstance(error, LimitExceeded)):
            return request.unenforced(error.message) if calls else request
        with renaming(request.field_names), blaming(_field_at_fault(error, calls), tools=True):
            if field and demands_a_call(choice) and error.place == "/tool_choice" and tools:
                ToolCalls(tools, tool_choice=choice)  # A fault of the choice itself comes first.
                raise conflict(field, "tool_choice") from None
            raise

    tool_calls, constraint = calls_of(reply), constraint_of(reply, asked_to_think=bool(options.reasoning))
    return replace(
        request,
        tool_calls=tool_calls,
        reasoning=reasoning_of(reply),
        constraint=constraint,
        reply=reply,
        left_out=reply.left_out,
        field=field or ("tools" if tool_calls else "grammar_options.reasoning" if constraint else None),
    )


def _field_at_fault(error: GrammarError, calls: Mapping[str, Any]) -> str:
    if error.place == "prompt":
        return "prompt"
    return "tools" if calls and error.place != "reasoning" else "grammar_options.reasoning"


def _options(ours: GrammarOptions, vllm: StructuredOutputs) -> GrammarOptions:
    """The options that the request sets, in our words or in vLLM's."""
    compact = "compact" if vllm.disable_any_whitespace else None
    closed = False if vllm.disable_additional_properties else None
    _, whitespace = one_of(
        {"grammar_options.whitespace": ours.whitespace, "structured_outputs.disable_any_whitespace": compact}
    )
    _, extra_keys = one_of(
        {"grammar_options.extra_keys": ours.extra_keys, "structured_outputs.disable_additional_properties": closed}
    )
    return ours.model_copy(update={"whitespace": whitespace, "extra_keys": extra_keys})


def _engine(fields: GrammarFields) -> str | None:
    backend = fields.guided_decoding_backend or "auto"
    named = {
        "grammar_engine": fields.grammar_engine or None,
        "guided_decoding_backend": _VLLM_ENGINES.get(backend, backend),
    }
    return one_of(named)[1]


def _refuse_unsupported(fields: GrammarFields) -> None:
    """Fields of other servers that we cannot honour. To ignore one would drop a constraint without a word."""
    vllm = fields.structured_outputs or StructuredOutputs()
    for field, is_set, instead in (
        ("guided_whitespace_pattern", fields.guided_whitespace_pattern is not None, "grammar_options.whitespace"),
        ("structured_outputs.whitespace_pattern", vllm.whitespace_pattern is not None, "grammar_options.whitespace"),
    ):
        if is_set:
            raise RequestError(f"not supported; use {instead}", field=field, code="unsupported_feature")

"""From the fields of a request to one constraint."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

from pydantic import ValidationError

from ..compose import AnyOf, FreeText, Reasoning, StructuralTag, ToolCalls, ToolFormat
from ..compose.tags.lazy_grammar import LazyGrammar
from ..constraints import Choice, Constraint, Ebnf, JsonSchema, Regex
from ..schema.wrapper import WRAPPER_KEYS, wraps_a_schema
from .fields import GrammarFields, GrammarOptions, ReasoningOptions, ResponseFormat, StructuredOutputs
from .older_functions import in_todays_fields, uses_functions
from .refusal import RequestError, blaming, invalid_field, renaming

T = TypeVar("T")
Kind = Literal["schema", "regex", "choice", "grammar", "tag"]

_ANY_OBJECT = {"type": "object"}
_TAG_KEYS = ("format", "structures", "triggers", "at_least_one", "stop_after_first", "excludes")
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


def read_request(
    body: Mapping[str, Any] | GrammarFields,
    *,
    tool_format: str | ToolFormat = "hermes",
    reasoning_markers: tuple[str, str] = ("<think>", "</think>"),
    in_reasoning: bool = False,
    defaults: GrammarOptions | None = None,
) -> GrammarRequest:
    """Read a request body, or raise RequestError. Keys that are not ours are ignored.

    `in_reasoning` says that the prompt ends inside a thinking block, and `defaults` are the server's `grammar_options`.
    """
    try:
        fields = body if isinstance(body, GrammarFields) else GrammarFields.model_validate(body)
    except ValidationError as error:
        raise invalid_field(error.errors()) from None
    older = uses_functions(fields)
    names = _OLDER_NAMES if older else {}
    with renaming(names):
        request = _read(in_todays_fields(fields), tool_format, reasoning_markers, in_reasoning, defaults)
    return replace(request, field_names=names, as_function_call=older)


def _read(
    fields: GrammarFields,
    tool_format: str | ToolFormat,
    reasoning_markers: tuple[str, str],
    in_reasoning: bool,
    defaults: GrammarOptions | None,
) -> GrammarRequest:
    _refuse_unsupported(fields)
    asked = _options(fields.grammar_options or GrammarOptions(), fields.structured_outputs or StructuredOutputs())
    options = (defaults or GrammarOptions()).overridden_by(asked)
    schema_options = options.model_dump(include={"whitespace", "key_order", "extra_keys"}, exclude_none=True)
    field, answer = _one_of({name: _build(name, kind, value, schema_options) for name, kind, value in _asked(fields)})
    if fields.grammar_lazy and answer is not None:
        answer = _lazy(answer, fields)

    constraint = answer
    tool_calls = _tool_calls(fields, field, format=tool_format, **schema_options)
    if tool_calls is not None:
        constraint = tool_calls if answer is None else AnyOf(tool_calls, answer)
        field = field or "tools"

    with blaming("grammar_options.reasoning"):
        reasoning = _reasoning(options.reasoning, constraint, reasoning_markers, in_reasoning)
    if reasoning is not None and (constraint is not None or reasoning.budget is not None):
        constraint = reasoning
        field = field or "grammar_options.reasoning"

    return GrammarRequest(
        answer=answer,
        tool_calls=tool_calls,
        reasoning=reasoning,
        constraint=constraint,
        field=field,
        engine=_engine(fields),
        stop_at=fields.stop_at or None,
        finish_within_max_tokens=bool(options.finish_within_max_tokens),
        needs_max_tokens=bool(asked.finish_within_max_tokens),
    )


def _asked(fields: GrammarFields) -> Iterator[tuple[str, Kind, Any]]:
    """Each constraint in the request. Front ends send empty strings, and an empty `json_schema`, for none."""
    vllm = fields.structured_outputs or StructuredOutputs()
    sources: list[tuple[str, Kind, Any]] = [
        ("regex_pattern", "regex", fields.regex_pattern),
        ("grammar_string", "grammar", fields.grammar_string),
        ("guided_json", "schema", fields.guided_json),
        ("guided_regex", "regex", fields.guided_regex),
        ("guided_choice", "choice", fields.guided_choice),
        ("guided_grammar", "grammar", fields.guided_grammar),
        ("structured_outputs.json", "schema", vllm.json_),
        ("structured_outputs.json_object", "schema", _ANY_OBJECT if vllm.json_object else None),
        ("structured_outputs.regex", "regex", vllm.regex),
        ("structured_outputs.choice", "choice", vllm.choice),
        ("structured_outputs.grammar", "grammar", vllm.grammar),
        ("structured_outputs.structural_tag", "tag", vllm.structural_tag),
        ("structural_tag", "tag", fields.structural_tag),
        ("grammar", "grammar", fields.grammar),
        ("ebnf", "grammar", fields.ebnf),
    ]
    if fields.json_schema not in (None, "", "{}", {}):
        yield _unwrapped("json_schema", fields.json_schema)
    if fields.response_format is not None:
        yield from _response_format(fields.response_format)
    yield from (source for source in (*sources, _outlines(fields)) if source[2] not in (None, ""))


def _response_format(wanted: ResponseFormat) -> Iterator[tuple[str, Kind, Any]]:
    has_schema = wanted.json_schema is not None or wanted.schema_ is not None
    tag = {key: value for key in _TAG_KEYS if (value := getattr(wanted, key)) is not None}
    if wanted.type == "structural_tag" or (tag and "type" not in wanted.model_fields_set):
        yield "response_format", "tag", {"type": "structural_tag", **tag}
        if not has_schema:
            return
    if wanted.type == "text" and not (has_schema and "type" not in wanted.model_fields_set):
        return
    if wanted.json_schema is not None:
        yield _unwrapped("response_format.json_schema", wanted.json_schema)
    if wanted.schema_ is not None:
        yield "response_format.schema", "schema", wanted.schema_
    if not has_schema:
        if wanted.type == "json_schema":
            raise RequestError("the type 'json_schema' needs a schema", field="response_format.json_schema")
        yield "response_format", "schema", _ANY_OBJECT


def _unwrapped(field: str, value: Any) -> tuple[str, Kind, Any]:
    """A schema, out of OpenAI's wrapper if it is in one."""
    if wraps_a_schema(value):
        return f"{field}.schema", "schema", value["schema"]
    if isinstance(value, dict) and value.keys() & {"name", "strict"} and value.keys() <= WRAPPER_KEYS:
        raise RequestError("the schema is missing", field=f"{field}.schema")
    return field, "schema", value


def _outlines(fields: GrammarFields) -> tuple[str, Kind, Any]:
    """`outlines_type` picks one of three fields. Without it, `regex` is SGLang's."""
    sources: dict[str, tuple[Kind, Any]] = {
        "choices": ("choice", fields.choices),
        "json": ("schema", fields.json_),
        "regex": ("regex", fields.regex),
    }
    if fields.outlines_type == "text":
        return "regex", "regex", None
    if fields.outlines_type is None:
        for name in ("choices", "json"):
            if sources[name][1]:
                raise RequestError(f"this field needs outlines_type {name!r}", field=name)
        return "regex", *sources["regex"]
    kind, value = sources[fields.outlines_type]
    if value in (None, ""):
        raise RequestError(f"outlines_type {fields.outlines_type!r} needs this field", field=fields.outlines_type)
    return fields.outlines_type, kind, value


def _build(field: str, kind: Kind, value: Any, schema_options: Mapping[str, Any]) -> Constraint:
    with blaming(field):
        if kind == "tag":
            return StructuralTag(value, **schema_options)
        if kind != "schema":
            return Regex(value) if kind == "regex" else Choice(value) if kind == "choice" else Ebnf(value)
        return JsonSchema(value, **schema_options)


def _lazy(answer: Constraint, fields: GrammarFields) -> Constraint:
    if not isinstance(answer, Ebnf):
        raise RequestError("only a grammar can be lazy", field="grammar_lazy", code="unsupported_feature")
    with blaming("grammar_triggers"):
        return LazyGrammar(answer, fields.grammar_triggers)


def _one_of(given: Mapping[str, T | None]) -> tuple[str | None, T | None]:
    """The field that is set, with its value. Several may be set if they agree, as they do from some front ends."""
    found = [(field, value) for field, value in given.items() if value is not None]
    for field, value in found[1:]:
        if value != found[0][1]:
            raise _conflict(found[0][0], field)
    return found[0] if found else (None, None)


def _conflict(first: str, second: str) -> RequestError:
    return RequestError(f"conflicts with {first}; send only one of them", field=second, code="conflicting_fields")


def _options(ours: GrammarOptions, vllm: StructuredOutputs) -> GrammarOptions:
    """The options that the request sets, in our words or in vLLM's."""
    compact = "compact" if vllm.disable_any_whitespace else None
    closed = False if vllm.disable_additional_properties else None
    _, whitespace = _one_of(
        {"grammar_options.whitespace": ours.whitespace, "structured_outputs.disable_any_whitespace": compact}
    )
    _, extra_keys = _one_of(
        {"grammar_options.extra_keys": ours.extra_keys, "structured_outputs.disable_additional_properties": closed}
    )
    return ours.model_copy(update={"whitespace": whitespace, "extra_keys": extra_keys})


def _engine(fields: GrammarFields) -> str | None:
    backend = fields.guided_decoding_backend or "auto"
    named = {
        "grammar_engine": fields.grammar_engine or None,
        "guided_decoding_backend": _VLLM_ENGINES.get(backend, backend),
    }
    return _one_of(named)[1]


def _tool_calls(fields: GrammarFields, answer_field: str | None, **options: Any) -> ToolCalls | None:
    """The calls that the model may make. Beside a constraint on the answer they are the other alternative."""
    choice = fields.tool_choice or "auto"
    if choice == "none" or (choice == "auto" and not fields.tools):
        return None
    options["parallel"] = fields.parallel_tool_calls is not False
    with blaming("tools", tools=True):
        calls = ToolCalls(fields.tools or [], tool_choice=choice, **options)
        if calls.mode == "none":
            return None
        if answer_field is None:
            return calls
        if calls.mode == "required":
            raise _conflict(answer_field, "tool_choice")
        allowed = [{"name": tool.name} for tool in calls.tools]
        choice = {"type": "allowed_tools", "mode": "required", "tools": allowed}
        options["parallel"] = calls.parallel
        return ToolCalls(fields.tools or [], tool_choice=choice, **options)


def _reasoning(
    wanted: bool | ReasoningOptions | None, answer: Constraint | None, markers: tuple[str, str], opened: bool
) -> Reasoning | None:
    if wanted is False or (wanted is None and not opened):
        return None
    options = wanted if isinstance(wanted, ReasoningOptions) else ReasoningOptions()
    start, end = options.start or markers[0], options.end or markers[1]
    return Reasoning(answer or FreeText(), start=start, end=end, opened=opened, budget=options.budget)


def _refuse_unsupported(fields: GrammarFields) -> None:
    """Fields of other servers that we cannot honour. To ignore one would drop a constraint without a word."""
    vllm = fields.structured_outputs or StructuredOutputs()
    for field, is_set, instead in (
        ("guided_whitespace_pattern", fields.guided_whitespace_pattern is not None, "grammar_options.whitespace"),
        ("structured_outputs.whitespace_pattern", vllm.whitespace_pattern is not None, "grammar_options.whitespace"),
    ):
        if is_set:
            raise RequestError(f"not supported; use {instead}", field=field, code="unsupported_feature")

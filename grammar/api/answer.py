"""The constraint on a reply in words, from whichever field asks for it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeVar

from ..compose import StructuralTag
from ..compose.tags.lazy_grammar import LazyGrammar
from ..constraints import Choice, Constraint, Ebnf, JsonSchema, Regex
from ..schema.wrapper import WRAPPER_KEYS, wraps_a_schema
from .fields import GrammarFields, ResponseFormat, StructuredOutputs
from .refusal import RequestError, blaming

T = TypeVar("T")
Kind = Literal["schema", "regex", "choice", "grammar", "tag"]

_ANY_OBJECT = {"type": "object"}
_TAG_KEYS = ("format", "structures", "triggers", "at_least_one", "stop_after_first", "excludes")


def read_answer(fields: GrammarFields, schema_options: Mapping[str, Any]) -> tuple[str | None, Constraint | None]:
    """The field that holds the constraint, and the constraint."""
    field, answer = one_of({name: _build(name, kind, value, schema_options) for name, kind, value in _asked(fields)})
    if fields.grammar_lazy and answer is not None:
        answer = _lazy(answer, fields)
    return field, answer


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


def one_of(given: Mapping[str, T | None]) -> tuple[str | None, T | None]:
    """The field that is set, with its value. Several may be set if they agree, as they do from some front ends."""
    found = [(field, value) for field, value in given.items() if value is not None]
    for field, value in found[1:]:
        if value != found[0][1]:
            raise conflict(found[0][0], field)
    return found[0] if found else (None, None)


def conflict(first: str, second: str) -> RequestError:
    return RequestError(f"conflicts with {first}; send only one of them", field=second, code="conflicting_fields")

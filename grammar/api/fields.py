"""The request fields through which clients of each server ask for a constraint."""

from __future__ import annotations

from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from ..compose.tools.calls import plain_choice
from ..constraints import KeyOrder, Whitespace
from .misspelling import field_names, refuse_misspelt

# Bodies are validated on the event loop, where listing a million faults would take seconds.
Texts = Annotated[list[str], Field(fail_fast=True)]
Objects = Annotated[list[dict[str, Any]], Field(fail_fast=True)]


class _Closed(BaseModel):
    """An object in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _keep_faults_few(cls, value: Any) -> Any:
        enough = len(cls.model_fields) + 1  # Among this many keys, one is unknown.
        return dict(islice(value.items(), enough)) if isinstance(value, dict) else value


class ReasoningOptions(_Closed):
    """Think freely, then answer under the constraint. What is left out comes from the server."""

    start: str | None = Field(default=None, min_length=1, description="The marker that opens the thinking.")
    end: str | None = Field(default=None, min_length=1, description="The marker that closes the thinking.")
    budget: int | None = Field(default=None, ge=0, description="Tokens after which the thinking is closed.")


class GrammarOptions(_Closed):
    """How the constraint is applied. What is absent or null comes from the server."""

    whitespace: Whitespace | None = None
    key_order: KeyOrder | None = None
    extra_keys: bool | None = None
    finish_within_max_tokens: bool | None = Field(default=None, description="Complete the output before max_tokens.")
    reasoning: bool | ReasoningOptions | None = Field(
        default=None, description="When absent, on if the prompt ends inside a thinking block."
    )

    def overridden_by(self, request: GrammarOptions | None) -> GrammarOptions:
        """These options as a server's defaults, with what a request sets in their place."""
        changes = _set_in(request)
        if isinstance(self.reasoning, ReasoningOptions) and (asked := changes.get("reasoning")):
            changes["reasoning"] = self.reasoning.model_copy(update=_set_in(None if asked is True else asked))
        return self.model_copy(update=changes)


def _set_in(options: BaseModel | None) -> dict[str, Any]:
    return {name: value for name, value in options or () if value is not None}


class ResponseFormat(BaseModel):
    """OpenAI's `response_format`, with the variants that TabbyAPI, llama.cpp and SGLang accept."""

    type: Literal["text", "json", "json_object", "json_schema", "structural_tag"] = "text"
    json_schema: Any = None
    # `schema` and `json` are methods of BaseModel, so such fields need another name in Python.
    schema_: Any = Field(default=None, alias="schema")
    format: Any = Field(default=None, description="The tree of a structural tag.")
    structures: Any = Field(default=None, description="With triggers, a structural tag in its older form.")
    triggers: Any = None
    at_least_one: Any = None
    stop_after_first: Any = None
    excludes: Any = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_misspelt_keys(cls, value: Any) -> Any:
        refuse_misspelt(value, cls, ("type", "json_schema", "schema"))
        return value


class StructuredOutputs(_Closed):
    """vLLM's `structured_outputs`."""

    json_: Any = Field(default=None, alias="json")
    json_object: bool | None = None
    regex: str | None = None
    choice: Texts | None = None
    grammar: str | None = None
    disable_any_whitespace: bool | None = None
    disable_additional_properties: bool | None = None
    whitespace_pattern: str | None = Field(default=None, description="Refused: use grammar_options.whitespace.")
    structural_tag: Any = None


class NamedFunction(BaseModel):
    name: str


class GrammarFields(BaseModel):
    """Mix this into a request model. A request may use any one of the constraints."""

    json_schema: Any = Field(default=None, description="A JSON schema. An empty one means no constraint.")
    regex_pattern: str | None = Field(default=None, description="A regex for the whole output.")
    grammar_string: str | None = Field(default=None, description="A grammar in GBNF, Lark or KBNF.")

    response_format: ResponseFormat | None = None
    tools: Objects | None = None
    tool_choice: Literal["none", "auto", "required"] | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    functions: Objects | None = Field(default=None, description="Tools, as OpenAI took them before `tools`.")
    function_call: Literal["none", "auto"] | NamedFunction | None = None

    structured_outputs: StructuredOutputs | None = None
    guided_json: Any = None
    guided_regex: str | None = None
    guided_choice: Texts | None = None
    guided_grammar: str | None = None
    guided_decoding_backend: str | None = None
    guided_whitespace_pattern: str | None = Field(default=None, description="Refused: use grammar_options.whitespace.")
    structural_tag: Any = Field(default=None, description="A structural tag, as an object or JSON text.")

    grammar: str | None = None
    grammar_lazy: bool | None = Field(default=None, description="The text is free until one of grammar_triggers.")
    grammar_triggers: Any = None
    preserved_tokens: Any = Field(default=None, description="Not needed: every special token is kept.")
    regex: str | None = None
    ebnf: str | None = None

    outlines_type: Literal["text", "choices", "regex", "json"] | None = None
    choices: Texts | None = None
    json_: Any = Field(default=None, alias="json")
    stop_at: str | None = Field(default=None, description="A stop string that stays in the output.")

    grammar_engine: str | None = Field(default=None, description="The engine that enforces the constraint.")
    grammar_options: GrammarOptions | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_misspelt_fields(cls, body: Any) -> Any:
        refuse_misspelt(body, cls, OUR_FIELDS)
        return body

    @field_validator("tool_choice", mode="before")
    @classmethod
    def _in_openais_words(cls, choice: Any) -> Any:
        return plain_choice(choice)


OUR_FIELDS = tuple(field_names(GrammarFields))

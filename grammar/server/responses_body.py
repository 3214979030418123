"""The body of OpenAI's Responses API, read as the chat that it amounts to."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, field_validator, model_validator

from ..api import GrammarOptions, RequestError, ResponseFormat, messages_for_template
from .bodies import MAX_MESSAGES, ChatBody, GenerationBody, Message

STATELESS = "this server keeps nothing between requests; send the whole conversation in input"

# The keys that each type of item cannot do without.
_ITEM_KEYS = {
    "message": ("role", "content"),
    "reasoning": (),
    "function_call": ("call_id", "name", "arguments"),
    "custom_tool_call": ("call_id", "name", "input"),
    "function_call_output": ("call_id", "output"),
    "custom_tool_call_output": ("call_id", "output"),
}


class Part(BaseModel):
    type: Literal["input_text", "output_text", "text", "refusal", "reasoning_text", "summary_text"]
    text: str = Field(validation_alias=AliasChoices("text", "refusal"))


Text = str | Annotated[list[Part], Field(fail_fast=True)] | None


def _plain(text: Text) -> str:
    return "".join(part.text for part in text) if isinstance(text, list) else text or ""


class Item(BaseModel):
    type: str = "message"
    role: Literal["system", "developer", "user", "assistant"] | None = None
    content: Text = None
    summary: Text = None
    call_id: str = ""
    name: str = ""
    arguments: str = ""
    input: str = ""
    output: Text = None

    @model_validator(mode="before")
    @classmethod
    def _check_type(cls, item: Any) -> Any:
        if not isinstance(item, dict):
            return item
        kind = item.get("type") or ("item_reference" if "id" in item and "role" not in item else "message")
        if kind == "item_reference":
            raise ValueError(STATELESS)
        if not isinstance(kind, str) or kind not in _ITEM_KEYS:
            raise ValueError(f"an item's type is one of {', '.join(_ITEM_KEYS)}")
        if missing := [key for key in _ITEM_KEYS[kind] if item.get(key) is None]:
            raise ValueError(f"an item of type {kind} needs {missing[0]!r}")
        return {**{key: value for key, value in item.items() if value is not None}, "type": kind}

    @property
    def speaker(self) -> str:
        if self.type == "message":
            return "system" if self.role == "developer" else str(self.role)
        return "tool" if self.type.endswith("_output") else "assistant"


class TextOptions(BaseModel):
    format: ResponseFormat | None = None


class Effort(BaseModel):
    effort: str | None = None


def _as_items(value: object) -> object:
    return [{"role": "user", "content": value}] if isinstance(value, str) else value


Items = Annotated[list[Item], Field(max_length=MAX_MESSAGES, fail_fast=True), BeforeValidator(_as_items)]


class ResponsesBody(GenerationBody):
    input: Items = Field(default=[])
    instructions: str | None = None
    max_output_tokens: int | None = Field(default=None, ge=1)
    text: TextOptions | None = None
    reasoning: Effort | None = None
    metadata: dict[str, Any] | None = None
    chat_template_kwargs: dict[str, Any] | None = Field(default=None, description="Variables for the chat template.")
    n: Literal[1] | None = None

    previous_response_id: Any = None
    conversation: Any = None
    prompt: Any = None
    background: Any = None
    logprobs: Any = None
    top_logprobs: Any = None
    include: list[str] | None = Field(default=None, fail_fast=True)

    @field_validator("logprobs", "top_logprobs", "include")
    @classmethod
    def _refuse_logprobs(cls, value: object) -> object:
        asked = "message.output_text.logprobs" in value if isinstance(value, list) else value
        if asked:
            raise ValueError("this server returns log probabilities only for chats and completions")
        return value

    @field_validator("response_format", "functions", "function_call")
    @classmethod
    def _refuse_chats_fields(cls, value: object) -> object:
        if value:
            raise ValueError("this API has text.format, tools and tool_choice instead")
        return value

    @field_validator("previous_response_id", "conversation", "prompt", "background")
    @classmethod
    def _refuse_state(cls, value: object) -> object:
        if value:
            raise ValueError(STATELESS)
        return value

    def as_chat(self) -> ChatBody:
        instructions = [Item(role="system", content=self.instructions)] if self.instructions else []
        if not (messages := list(_messages([*instructions, *self.input]))):
            raise RequestError("there is nothing to answer", field="input")
        variables, options = {}, self.grammar_options
        if effort := self.reasoning and self.reasoning.effort:
            variables = {"reasoning_effort": effort, "enable_thinking": effort != "none"}
            if effort != "none":  # The model may then open its thinking before a constrained answer too.
                options = GrammarOptions(reasoning=True).overridden_by(options)
        shared = {name: getattr(self, name) for name in GenerationBody.model_fields}
        own: dict[str, Any] = {
            "messages": messages,
            "grammar_options": options,
            "max_completion_tokens": self.max_output_tokens or self.max_completion_tokens,
            "response_format": self.text and self.text.format,
            "chat_template_kwargs": {**variables, **(self.chat_template_kwargs or {})},
        }
        return ChatBody.model_construct(**shared | own)


def _messages(items: list[Item]) -> Iterator[Message]:
    """The items of one assistant turn are one message. So are instructions, since many templates take only one."""
    for speaker, run in groupby(items, key=lambda item: item.speaker):
        if speaker == "assistant":
            yield _assistant_turn(list(run))
        elif speaker == "system":
            yield Message(role="system", content="\n\n".join(_plain(item.content) for item in run))
        elif speaker == "tool":
            yield from (Message(role="tool", tool_call_id=item.call_id, content=_plain(item.output)) for item in run)
        else:
            yield from (Message(role="user", content=_plain(item.content)) for item in run)


def _assistant_turn(items: list[Item]) -> Message:
    def words(kind: str) -> str:
        return "\n\n".join(filter(None, (_plain(item.content or item.summary) for item in items if item.type == kind)))

    calls = [
        {"id": item.call_id, "function": {"name": item.name, "arguments": item.arguments}}
        if item.type == "function_call"
        else {"id": item.call_id, "custom": {"name": item.name, "input": item.input}}
        for item in items
        if item.type.endswith("_call")
    ]
    thinking = {"reasoning_content": thought} if (thought := words("reasoning")) else {}
    turn = {"role": "assistant", "content": words("message"), "tool_calls": calls, **thinking}
    return Message.model_validate(messages_for_template([turn])[0])

"""The bodies of the server's requests."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictInt,
    ValidationInfo,
    field_validator,
)

from ..api import GrammarFields, messages_for_template
from .runner import Sampling

RunnerName = Literal["auto", "transformers", "exllamav2", "exllamav3"]
MAX_CHOICES = 16
MAX_MESSAGES = 10_000
MAX_STOP_LENGTH = 256
MAX_TOP_LOGPROBS = 20


def _as_list(value: object) -> object:
    return [] if value is None else [value] if isinstance(value, str) else value


def _as_prompts(value: object) -> object:
    """One text, one list of token ids, or a list of either."""
    return [value] if isinstance(value, list) and value and isinstance(value[0], int) else _as_list(value)


TokenIds = Annotated[list[StrictInt], Field(fail_fast=True)]
Stop = Annotated[str, Field(max_length=MAX_STOP_LENGTH)]


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class GenerationBody(GrammarFields):
    model: str | None = Field(default=None, description="Not read: the loaded model answers, and the reply names it.")
    max_tokens: int | None = Field(default=None, ge=1)
    max_completion_tokens: int | None = Field(default=None, ge=1)
    n: int | None = Field(default=None, ge=1, le=MAX_CHOICES)
    stop: Annotated[list[Stop], BeforeValidator(_as_list)] = Field(default=[], max_length=32)
    stop_at: Stop | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    user: str | None = Field(default=None, description="Keeps a user on one engine of a split.")

    temperature: float | None = Field(default=None, ge=0, le=10)
    top_p: float | None = Field(default=None, ge=0, le=1)
    top_k: int | None = Field(default=None, ge=-1, lt=2**31)
    min_p: float | None = Field(default=None, ge=0, le=1)
    repetition_penalty: float | None = Field(default=None, ge=0.01, le=10)
    frequency_penalty: float | None = Field(default=None, ge=-2, le=2)
    presence_penalty: float | None = Field(default=None, ge=-2, le=2)
    seed: int | None = Field(default=None, ge=-(2**63), lt=2**63)

    logit_bias: Any = None
    echo: Any = None
    suffix: Any = None

    @field_validator("logit_bias", "echo", "suffix")
    @classmethod
    def _refuse(cls, value: object) -> object:
        if value:
            raise ValueError("this server does not support it")
        return value

    def sampling(self, index: int) -> Sampling:
        """The settings for one choice. Choices that shared a seed would all be the same."""
        names = {"temperature", "top_p", "min_p", "repetition_penalty", "frequency_penalty", "presence_penalty"}
        seed = None if self.seed is None else (self.seed + index) % 2**63
        return Sampling(seed=seed, top_k=max(self.top_k or 0, 0), **self.model_dump(include=names, exclude_none=True))


class CompletionBody(GenerationBody):
    prompt: Annotated[list[str | TokenIds], BeforeValidator(_as_prompts)] = Field(min_length=1, max_length=MAX_CHOICES)
    logprobs: int | None = Field(default=None, ge=0, le=MAX_TOP_LOGPROBS, description="Taken before the mask.")

    @field_validator("logprobs", mode="before")
    @classmethod
    def _false_is_not_zero(cls, value: object) -> object:
        return None if value is False else value

    def alternatives(self) -> int | None:
        """How many of the likeliest tokens come with each log probability. None asks for no log probabilities."""
        return self.logprobs


class TextPart(BaseModel):
    type: Literal["text", "refusal"]
    text: str = Field(validation_alias=AliasChoices("text", "refusal"))


class Function(BaseModel):
    name: str
    arguments: str


class PastCall(BaseModel):
    id: str = ""
    function: Function


class Message(BaseModel):
    model_config = ConfigDict(extra="allow")

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | Annotated[list[TextPart], Field(fail_fast=True)] | None = None
    tool_calls: Annotated[list[PastCall], Field(fail_fast=True)] | None = None
    tool_call_id: str | None = None
    refusal: str | None = None

    def text(self) -> str:
        content = "".join(part.text for part in self.content) if isinstance(self.content, list) else self.content
        return content or self.refusal or ""


class ChatBody(GenerationBody):
    messages: list[Message] = Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)
    partial_generation: str | None = Field(default=None, description="Text that the reply continues from.")
    chat_template_kwargs: dict[str, Any] | None = Field(default=None, description="Variables for the chat template.")
    logprobs: bool | None = Field(default=None, description="Taken before the mask.")
    top_logprobs: int | None = Field(default=None, ge=0, le=MAX_TOP_LOGPROBS)

    def alternatives(self) -> int | None:
        """How many of the likeliest tokens come with each log probability. None asks for no log probabilities."""
        return (self.top_logprobs or 0) if self.logprobs else None

    @field_validator("top_logprobs")
    @classmethod
    def _needs_logprobs(cls, count: int | None, known: ValidationInfo) -> int | None:
        if count and not known.data.get("logprobs"):
            raise ValueError("it needs logprobs to be true")
        return count

    @field_validator("messages", mode="before")
    @classmethod
    def _with_plain_calls(cls, messages: Any) -> Any:
        too_many = isinstance(messages, list) and len(messages) > MAX_MESSAGES
        return messages if too_many else messages_for_template(messages)


class LoadBody(BaseModel):
    model: str = Field(min_length=1, description="A model folder or a hub name.")
    runner: RunnerName = Field(default="auto", alias="backend")

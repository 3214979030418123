"""Messages and prompts to token ids."""

from __future__ import annotations

import hashlib
import json
import re
from inspect import signature
from typing import Any

from .. import Vocabulary
from ..api import RequestError, calls_in_words, tools_for_template, tools_in_words
from ..compose import TOOL_FORMATS, ChatReply, TemplateFacts, ToolFormat, read_template
from .bodies import ChatBody, Message

_MISTRAL_FORMATS = (TOOL_FORMATS["mistral"], TOOL_FORMATS["mistral-v13"])
_MISTRAL_ID = re.compile("[A-Za-z0-9]{9}")


class TooLong(Exception):
    """A text that cannot fit in the context, and so is not worth tokenizing."""


class Prompter:
    def __init__(self, tokenizer: Any, vocabulary: Vocabulary, named_format: str | None, *, max_bytes: int) -> None:
        self.named_format = named_format
        self._tokenizer = tokenizer
        self._max_bytes = max_bytes
        # Mistral's own tokenizers, Tekken among them, have no template: mistral-common writes their chats as ids.
        self._writes_ids = type(tokenizer).__name__.startswith("MistralCommon")
        self.template = getattr(tokenizer, "chat_template", None)
        self._format = ChatReply(chat_template=self.template, format=named_format, vocabulary=vocabulary).format
        facts = read_template(self.template) if self.template else TemplateFacts()
        self._knows_tools = (
            self._writes_ids or facts.lists_tools or bool(facts.failure and "tools" in str(self.template))
        )
        self._drops_calls = facts.lists_tools and not facts.renders_calls
        # Beside a template's variables, transformers takes its own options, and among them another template.
        options = signature(tokenizer.apply_chat_template).parameters
        self._reserved = {*options, "self", "messages", "conversations"} - {"documents", "reasoning_effort"}

    def completion(self, prompt: str | list[int]) -> list[int]:
        return self._encode(prompt, "prompt", add_special_tokens=True) if isinstance(prompt, str) else prompt

    def count_tokens(self, text: str) -> int:
        return len(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def chat(self, body: ChatBody) -> list[int]:
        if not (self.template or self._writes_ids):
            raise RequestError("this model has no chat template; use /v1/completions", field="messages")
        variables = body.chat_template_kwargs or {}
        if reserved := self._reserved & variables.keys():
            raise RequestError("this is not a variable of the template", field=f"chat_template_kwargs.{min(reserved)}")
        self._check_text("".join(message.text() for message in body.messages) if self._writes_ids else "", "messages")
        rendered, continued = self._render(body, variables), body.partial_generation or ""
        if isinstance(rendered, str):
            return self._encode(rendered + continued, "messages", add_special_tokens=False)
        return rendered + self._encode(continued, "partial_generation", add_special_tokens=False)

    def _render(self, body: ChatBody, variables: dict[str, Any]) -> str | list[int]:
        choice = body.function_call if body.tool_choice in (None, "auto") else body.tool_choice
        tools = tools_for_template(body) if choice != "none" else []
        if self._writes_ids:  # Like a template, it takes no notice of variables that it does not know.
            variables = {"reasoning_effort": variables["reasoning_effort"]} if "reasoning_effort" in variables else {}
        try:
            if self._knows_tools:
                messages = [self._for_template(message) for message in body.messages]
            else:
                messages, tools = _in_words(body.messages, tools, self._format), []
            rendered: str | list[int] = self._tokenizer.apply_chat_template(
                messages,
                tools=tools or None,
                add_generation_prompt=True,
                tokenize=self._writes_ids,
                return_dict=False,
                **variables,
            )
        except Exception as error:  # A template is a program, and fails in its own ways on what a client sends.
            raise RequestError(f"the chat template refused the messages: {error}", field="messages") from None
        return rendered

    def _for_template(self, message: Message) -> dict[str, Any]:
        rendered = {**(message.model_extra or {}), "role": _role(message), "content": message.text()}
        # Harmony's templates call it thinking, and refuse it where both words and calls stand beside it.
        if rendered.get("reasoning_content") and not (self._writes_ids or (message.tool_calls and message.text())):
            rendered.setdefault("thinking", rendered["reasoning_content"])
        if message.tool_call_id is not None:
            rendered["tool_call_id"] = self._call_id(message.tool_call_id)
        if self._drops_calls:
            rendered["content"] += calls_in_words(_calls_of(message), self._format)
        elif message.tool_calls:
            rendered["tool_calls"] = [
                {
                    "id": self._call_id(call.id),
                    "type": "function",
                    "function": {"name": call.function.name, "arguments": _decoded(call.function.arguments)},
                }
                for call in message.tool_calls
            ]
        return rendered

    def _call_id(self, given: str) -> str:
        """Mistral takes only nine letters or digits, and a chat may have begun with another model."""
        if not (self._writes_ids or self._format in _MISTRAL_FORMATS) or _MISTRAL_ID.fullmatch(given):
            return given
        return hashlib.sha256(given.encode(errors="replace")).hexdigest()[:9]

    def _encode(self, text: str, field: str, *, add_special_tokens: bool) -> list[int]:
        self._check_text(text, field)
        token_ids: list[int] = self._tokenizer.encode(text, add_special_tokens=add_special_tokens, verbose=False)
        return token_ids

    def _check_text(self, text: str, field: str) -> None:
        try:
            size = len(text.encode())
        except UnicodeEncodeError:
            raise RequestError("the text holds a lone surrogate", field=field) from None
        if size > self._max_bytes:
            raise TooLong


def _role(message: Message) -> str:
    return "system" if message.role == "developer" else message.role


def _decoded(arguments: str) -> object:
    try:
        return json.loads(arguments)
    except (ValueError, RecursionError):
        return arguments


def _calls_of(message: Message) -> list[tuple[str, str]]:
    return [(call.function.name, call.function.arguments) for call in message.tool_calls or ()]


def _in_words(messages: list[Message], tools: list[dict[str, Any]], wire: ToolFormat) -> list[dict[str, Any]]:
    """For a template that knows no tools."""
    rendered: list[dict[str, Any]] = []
    for message in messages:
        if message.role == "tool":
            rendered.append({"role": "user", "content": f"The tool returned: {message.text()}"})
        else:
            rendered.append(
                {"role": _role(message), "content": message.text() + calls_in_words(_calls_of(message), wire)}
            )
    if tools:
        system = rendered.pop(0)["content"] + "\n\n" if rendered[0]["role"] == "system" else ""
        rendered.insert(0, {"role": "system", "content": system + tools_in_words(tools, wire)})
    return rendered

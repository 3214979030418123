"""Messages and prompts to token ids."""

from __future__ import annotations

import hashlib
import json
import re
from inspect import signature
from typing import Any

from ..api import RequestError, tools_for_template
from ..compose import TOOL_FORMATS, ToolFormat
from .bodies import ChatBody, Message

_MISTRAL_FORMATS = (TOOL_FORMATS["mistral"], TOOL_FORMATS["mistral-v13"])
_MISTRAL_ID = re.compile("[A-Za-z0-9]{9}")


class TooLong(Exception):
    """A text that cannot fit in the context, and so is not worth tokenizing."""


class Prompter:
    def __init__(self, tokenizer: Any, tool_format: ToolFormat, *, max_bytes: int) -> None:
        self.tool_format = tool_format
        self._tokenizer = tokenizer
        self._max_bytes = max_bytes
        # Mistral's own tokenizers, Tekken among them, have no template: mistral-common writes their chats as ids.
        self._writes_ids = type(tokenizer).__name__.startswith("MistralCommon")
        self._template = getattr(tokenizer, "chat_template", None)
        # Beside a template's variables, transformers takes its own options, and among them another template.
        options = signature(tokenizer.apply_chat_template).parameters
        self._reserved = {*options, "self", "messages", "conversations"} - {"documents", "reasoning_effort"}

    def completion(self, prompt: str | list[int]) -> list[int]:
        return self._encode(prompt, "prompt", add_special_tokens=True) if isinstance(prompt, str) else prompt

    def count_tokens(self, text: str) -> int:
        return len(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def chat(self, body: ChatBody) -> list[int]:
        if not (self._template or self._writes_ids):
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
            if self._writes_ids or "tools" in str(self._template):
                messages = [self._for_template(message) for message in body.messages]
            else:
                messages, tools = _in_words(body.messages, tools, self.tool_format), []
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
        if message.tool_calls:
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
        if not (self._writes_ids or self.tool_format in _MISTRAL_FORMATS) or _MISTRAL_ID.fullmatch(given):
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


def _in_words(messages: list[Message], tools: list[dict[str, Any]], wire: ToolFormat) -> list[dict[str, Any]]:
    """For a template that would drop tools and calls: they are written into the messages' text."""
    rendered: list[dict[str, Any]] = []
    for message in messages:
        calls = [(call.function.name, call.function.arguments) for call in message.tool_calls or ()]
        if message.role == "tool":
            rendered.append({"role": "user", "content": f"The tool returned: {message.text()}"})
        else:
            rendered.append({"role": _role(message), "content": message.text() + _written(calls, wire)})
    if tools:
        listing = "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools)
        system = rendered.pop(0)["content"] + "\n\n" if rendered[0]["role"] == "system" else ""
        system += f"You can call these tools:\n{listing}\nTo call one, write {_written([('NAME', '{...}')], wire)}"
        rendered.insert(0, {"role": "system", "content": system})
    return rendered


def _written(calls: list[tuple[str, str]], wire: ToolFormat) -> str:
    opening, call, separator, closing = (
        template.replace("~", "") for template in (wire.opening, wire.call, wire.separator, wire.closing)
    )
    texts = [call.replace("$name", name).replace("$arguments", arguments) for name, arguments in calls]
    return opening + separator.join(texts) + closing if texts else ""

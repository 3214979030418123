"""Messages to prompt text, and prompt text to token ids."""

from __future__ import annotations

import json
from typing import Any

from jinja2 import TemplateError

from ..api import RequestError
from ..compose import ToolFormat
from .bodies import ChatBody, Message


class Prompter:
    def __init__(self, tokenizer: Any, tool_format: ToolFormat) -> None:
        self.tool_format = tool_format
        self._tokenizer = tokenizer
        self._knows_tools = "tools" in str(tokenizer.chat_template)

    def render(self, body: ChatBody) -> str:
        if not self._tokenizer.chat_template:
            raise RequestError("this model has no chat template; use /v1/completions", field="messages")
        tools = body.tools if body.tool_choice != "none" else None
        try:
            if self._knows_tools:
                messages = [_for_template(message) for message in body.messages]
            else:
                messages, tools = _in_words(body.messages, tools, self.tool_format), None
            prompt: str = self._tokenizer.apply_chat_template(
                messages, tools=tools or None, add_generation_prompt=True, tokenize=False
            )
        except (TemplateError, TypeError, ValueError, RecursionError) as error:
            raise RequestError(f"the chat template refused the messages: {error}", field="messages") from None
        return prompt + (body.partial_generation or "")

    def encode(self, prompt: str, *, templated: bool) -> list[int]:
        """A chat template has written its own special tokens."""
        token_ids: list[int] = self._tokenizer.encode(prompt, add_special_tokens=not templated, verbose=False)
        return token_ids


def _role(message: Message) -> str:
    return "system" if message.role == "developer" else message.role


def _for_template(message: Message) -> dict[str, Any]:
    rendered = {**(message.model_extra or {}), "role": _role(message), "content": message.text()}
    if message.tool_calls:
        rendered["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.function.name, "arguments": _decoded(call.function.arguments)},
            }
            for call in message.tool_calls
        ]
    return rendered


def _decoded(arguments: str) -> object:
    try:
        return json.loads(arguments)
    except (ValueError, RecursionError):
        return arguments


def _in_words(messages: list[Message], tools: list[dict[str, Any]] | None, wire: ToolFormat) -> list[dict[str, Any]]:
    """For a template that would drop tools and calls: they are written into the messages' text."""
    rendered: list[dict[str, Any]] = []
    for message in messages:
        calls = [(call.function.name, call.function.arguments) for call in message.tool_calls or ()]
        if message.role == "tool":
            rendered.append({"role": "user", "content": f"The tool returned: {message.text()}"})
        else:
            rendered.append({"role": _role(message), "content": message.text() + _written(calls, wire)})
    if tools:
        listing = "\n".join(json.dumps(tool.get("function", tool), ensure_ascii=False) for tool in tools)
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

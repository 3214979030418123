"""Messages and prompts to token ids."""

from __future__ import annotations

import hashlib
import json
import re
from contextlib import suppress
from datetime import date
from inspect import signature
from itertools import count, zip_longest
from typing import Any

from .. import Vocabulary
from ..api import RequestError, calls_in_words, tools_for_template, tools_in_words
from ..compose import TOOL_FORMATS, ChatReply, TemplateFacts, ToolFormat, read_template
from .bodies import ChatBody, Message, PastCall

_MISTRAL_FORMATS = (TOOL_FORMATS["mistral"], TOOL_FORMATS["mistral-v13"])
_KINDS = ("string", "integer", "number", "boolean", "array", "object")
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
        self._facts = facts = read_template(self.template) if self.template else TemplateFacts()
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
        tools = tools_for_template(body)
        if self._writes_ids:  # Like a template, it takes no notice of variables that it does not know.
            variables = {"reasoning_effort": variables["reasoning_effort"]} if "reasoning_effort" in variables else {}
        if self._knows_tools:
            chat = body.messages if self._facts.parallel else _one_call_a_turn(body.messages)
            chat = _with_names_in_ids(chat, self._format) if "$name" in self._format.id_text else chat
            messages = [self._for_template(message) for message in chat]
        else:
            messages, tools = _in_words(body.messages, tools, self._format), []
        if not self._facts.shows_system:
            messages = _system_as_user(messages)
        if self._facts.needs_functions:
            functions = json.dumps([tool["function"] for tool in tools], ensure_ascii=False)
            variables = {"functions": functions, "datetime": date.today().isoformat(), **variables}
        try:
            try:
                return self._apply(messages, tools, variables)
            except Exception:
                if not tools:
                    raise
                return self._apply(messages, list(map(_with_plain_parameters, tools)), variables)
        except Exception as error:  # A template is a program, and fails in its own ways on what a client sends.
            raise RequestError(f"the chat template refused the messages: {error}", field="messages") from None

    def _apply(
        self, messages: list[dict[str, Any]], tools: list[dict[str, Any]], variables: dict[str, Any]
    ) -> str | list[int]:
        # Of several named templates, an empty list would pick the one for tools.
        needs_list = self._facts.needs_tools and isinstance(self.template, str)
        rendered: str | list[int] = self._tokenizer.apply_chat_template(
            messages,
            tools=tools if tools or needs_list else None,
            add_generation_prompt=True,
            tokenize=self._writes_ids,
            return_dict=False,
            **variables,
        )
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
                    "function": {"name": call.function.name, "arguments": self._arguments(call.function.arguments)},
                }
                for call in message.tool_calls
            ]
        return rendered

    def _arguments(self, text: str) -> object:
        with suppress(ValueError, RecursionError):
            return text if self._facts.arguments_as_text else json.loads(text)
        return text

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


def _with_plain_parameters(tool: dict[str, Any]) -> dict[str, Any]:
    function = tool["function"]
    given = function["parameters"] if isinstance(function["parameters"], dict) else {}
    parameters = _plain({"additionalProperties": False, **given, "type": "object"})
    return {**tool, "function": {**function, "parameters": parameters}}


def _plain(schema: object) -> dict[str, Any]:
    """What some templates take for granted of each schema: one type, a description, and its properties or items.

    Only the prompt has it so. The constraint keeps the schema that was sent.
    """
    given = schema if isinstance(schema, dict) else {}
    options = given.get("anyOf") or given.get("oneOf")
    options = [given, *(each for each in options if isinstance(each, dict))] if isinstance(options, list) else [given]
    stated = (each.get("type") for each in options)
    kinds = (kind for each in stated for kind in (each if isinstance(each, list) else [each]))
    kind = next((kind for kind in kinds if kind in _KINDS), "object" if "$ref" in given else "string")
    plain = {**given, "type": kind, "description": given.get("description") or ""}
    if kind == "array":
        plain["items"] = _plain(given.get("items"))
    if kind == "object":
        properties = given["properties"] if isinstance(given.get("properties"), dict) else {}
        plain["properties"] = {key: _plain(each) for key, each in properties.items()}
        plain["required"] = given.get("required") or []
        plain.setdefault("additionalProperties", not properties)
    return plain


def _with_names_in_ids(messages: list[Message], wire: ToolFormat) -> list[Message]:
    """A template may show a call's name only in its id, and the chat may have begun with another model."""
    ids: dict[str | None, str | None] = {}
    rewritten, numbers = [], map(str, count())
    for message in messages:
        calls = message.tool_calls or []
        own = [wire.id_of({"$name": call.function.name, "$index": next(numbers)}) or call.id for call in calls]
        ids.update(zip((call.id for call in calls), own, strict=True))
        calls = [call.model_copy(update={"id": each}) for call, each in zip(calls, own, strict=True)]
        changes = {"tool_calls": calls, "tool_call_id": ids.get(message.tool_call_id, message.tool_call_id)}
        rewritten.append(message.model_copy(update=changes))
    return rewritten


def _one_call_a_turn(messages: list[Message]) -> list[Message]:
    """Each of a turn's calls becomes a turn, just before its result. The chat may have begun with another model."""
    turns: list[Message] = []
    waiting: dict[str | None, PastCall] = {}
    for message, following in zip_longest(messages, messages[1:]):
        calls: dict[str | None, PastCall] = {call.id: call for call in message.tool_calls or ()}
        if len(calls) > 1 and following and following.tool_call_id in calls:
            waiting = calls
            message = message.model_copy(update={"tool_calls": [waiting.pop(following.tool_call_id)]})
        elif call := waiting.pop(message.tool_call_id, None):
            turns.append(Message(role="assistant", tool_calls=[call]))
        turns.append(message)
    return turns


def _system_as_user(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Such templates also want the turns to alternate, so the user's messages in a row become one."""
    joined: list[dict[str, Any]] = []
    for message in messages:
        if message["role"] not in ("system", "user"):
            joined.append(message)
        elif joined and joined[-1]["role"] == "user":
            joined[-1]["content"] += "\n\n" + message["content"]
        else:
            joined.append({**message, "role": "user"})
    return joined


def _calls_of(message: Message) -> list[tuple[str, str]]:
    return [(call.function.name, call.function.arguments) for call in message.tool_calls or ()]


def _in_words(messages: list[Message], tools: list[dict[str, Any]], wire: ToolFormat) -> list[dict[str, Any]]:
    """For a template that knows no tools."""
    rendered: list[dict[str, Any]] = []
    for message in messages:
        if message.role == "tool":  # Many templates want the turns to alternate.
            earlier = rendered.pop()["content"] + "\n\n" if rendered and rendered[-1]["role"] == "user" else ""
            rendered.append({"role": "user", "content": f"{earlier}The tool returned: {message.text()}"})
        else:
            rendered.append(
                {"role": _role(message), "content": message.text() + calls_in_words(_calls_of(message), wire)}
            )
    if tools:
        system = rendered.pop(0)["content"] + "\n\n" if rendered[0]["role"] == "system" else ""
        rendered.insert(0, {"role": "system", "content": system + tools_in_words(tools, wire)})
    return rendered

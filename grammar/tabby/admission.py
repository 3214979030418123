"""Reading and compiling a request's constraint, for the model that TabbyAPI has loaded."""

from __future__ import annotations

import asyncio
import sys
import weakref
from functools import partial
from importlib import import_module
from typing import Any

from ..api import GrammarFields, GrammarOptions, GrammarRequest, GrammarService, RequestError, tools_for_template
from ..api.fields import ReasoningOptions, ResponseFormat
from ..api.older_functions import in_todays_fields
from ..api.refusal import renaming
from ..compose import ToolFormat
from .seams import seam
from .settings import ModelSettings
from .ticket import Exchange, Ticket

_STILL_READ = ("tools", "functions", "tool_choice", "parallel_tool_calls", "stop_at")


class Admission:
    def __init__(self, tool_format: str | ToolFormat | None, **service_options: Any) -> None:
        seam("common.model:container")
        self._models = seam("common.model")
        self._settings = ModelSettings(tool_format)
        self.service = GrammarService(self._tokenizer, **service_options)

    def receive(self, data: Any) -> Exchange:
        """Take our fields out of a request, so that TabbyAPI neither acts on them nor copies and logs them."""
        exchange = Exchange(data.model_copy())
        for name in GrammarFields.model_fields.keys() - _STILL_READ:
            setattr(data, name, None)
        data.response_format, data.json_schema = ResponseFormat(), Ticket(exchange)
        data.tools = list(map(_as_tabby_has_it, tools_for_template(exchange.fields))) or None
        data.tool_choice = in_todays_fields(exchange.fields).tool_choice
        if data.tool_choice == "none":  # TabbyAPI hands these to the template too.
            data.functions = None
        if data.stop_at:
            data.stop = [*(data.stop or ()), data.stop_at]
        return exchange

    async def admit(self, data: Any, chat_prompt: str | None = None) -> None:
        """Compile, or raise RequestError. TabbyAPI has loaded the request's model by now."""
        exchange: Exchange = data.json_schema.exchange
        container = self._container()
        exchange.tokenizer = weakref.ref(container.tokenizer)
        # Without a limit TabbyAPI fills the context, and the filter cuts its budget to the job's.
        max_tokens = data.max_tokens if (data.max_tokens or 0) > 0 else sys.maxsize
        prepare = partial(self.service.prepare, max_tokens=max_tokens, key=getattr(data, "user", None))

        def read(fields: GrammarFields) -> GrammarRequest:
            with renaming({"prompt": "response_prefix"}):
                return self.service.read(fields, **self._settings.for_reading(container, data, chat_prompt))

        # TabbyAPI generates on the event loop, and reading a large schema takes a while.
        request = await asyncio.to_thread(read, exchange.fields)
        # Enforcing calls must not cost a request what TabbyAPI does only without a filter.
        is_optional = request.constraint is not None and request.promises_nothing
        may_think = chat_prompt and _may_take_a_budget(request)
        budget, message = self._settings.thinking_budget(container, data) if may_think else (None, "")
        if is_optional and data.banned_strings and not _takes_bans_beside_filters(container):
            request = request.unenforced("this ExLlama cannot ban strings under a constraint")
        elif is_optional and message and _can_force_text():
            request = request.unenforced("TabbyAPI cannot write a reasoning_budget_message under a constraint")
        elif budget is not None:
            try:
                exchange.prepared = await prepare(await asyncio.to_thread(read, _with_budget(exchange.fields, budget)))
                return
            except RequestError as error:
                request = request.unenforced(error.message) if is_optional else request
        exchange.prepared = await prepare(request)
        if exchange.prepared.grammar is None:
            data.json_schema = None

    def chat_options(self) -> dict[str, Any]:
        """What `GrammarService.read` takes for a chat, apart from the prompt."""
        return self._settings.for_chats(self._container())

    def _container(self) -> Any:
        container = self._models.container
        if container is None or container.tokenizer is None:
            raise RequestError("no model is loaded", code="model_not_loaded", status=503)
        return container

    def _tokenizer(self) -> object:
        return self._models.container and self._models.container.tokenizer


def _may_take_a_budget(request: GrammarRequest) -> bool:
    """Beside a constrained answer TabbyAPI ignores its budget too."""
    has_calls_alone = request.tool_calls is not None and request.answer is None
    return has_calls_alone and request.reasoning is not None and request.reasoning.budget is None


def _with_budget(fields: GrammarFields, budget: int) -> GrammarFields:
    options = fields.grammar_options or GrammarOptions()
    reasoning = options.reasoning if isinstance(options.reasoning, ReasoningOptions) else ReasoningOptions()
    options = options.model_copy(update={"reasoning": reasoning.model_copy(update={"budget": budget})})
    return fields.model_copy(update={"grammar_options": options})


def _takes_bans_beside_filters(container: Any) -> bool:
    """A ban rewinds the job, and only later releases of ExLlamaV3 rewind its filters too."""
    is_v3 = type(container).__module__.startswith("backends.exllamav3")
    return is_v3 and hasattr(import_module("exllamav3.generator.filter").Filter, "rewind")


def _can_force_text() -> bool:
    """TabbyAPI writes its budget's message with this, which only later releases of ExLlamaV3 have."""
    return hasattr(import_module("exllamav3").AsyncJob, "constrain_output_now")


def _as_tabby_has_it(tool: dict[str, Any]) -> dict[str, Any]:
    """TabbyAPI's templates get no other keys."""
    function = {key: tool["function"][key] for key in ("name", "description", "parameters")}
    return {"function": function, "type": "function"}

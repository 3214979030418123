"""Our aggregators in TabbyAPI's model containers, a flush on unload, and a word when a constraint fails."""

from __future__ import annotations

import inspect
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from functools import wraps
from types import ModuleType
from typing import TYPE_CHECKING, Any

from loguru import logger

from ..api import RequestError
from ..compiler import CompiledGrammar
from ..compose.markers import Markers
from ..errors import InvalidGrammar
from ..hosts.exllama.drafts import use_drafts
from ..hosts.exllama.v2 import ExLlamaV2Grammar
from ..hosts.exllama.v3 import ExLlamaV3Grammar
from ..hosts.guide import Guide
from ..hosts.outcome import GenerationFailed
from ..vocabulary import clear_grammar_func_cache
from .seams import SeamMoved, argument, replace, seam
from .ticket import Exchange, Ticket

if TYPE_CHECKING:
    from ..api import GrammarService


class _V2Grammar(ExLlamaV2Grammar):
    def add_json_schema_filter(self, json_schema: Any, model: Any = None, tokenizer: Any = None, **options: Any) -> Any:
        if not isinstance(json_schema, Ticket):
            return super().add_json_schema_filter(json_schema, model, tokenizer, **options)
        prepared = _redeem(json_schema, self, tokenizer)
        return self.add(prepared.grammar, model, tokenizer, max_tokens=prepared.budget)


class _V3Grammar(ExLlamaV3Grammar):
    def add_json_schema_filter(
        self, schema: Any, tokenizer: Any, trigger_token_id: int | None = None, **options: Any
    ) -> Any:
        if not isinstance(schema, Ticket):
            return super().add_json_schema_filter(schema, tokenizer, trigger_token_id, **options)
        prepared = _redeem(schema, self, tokenizer)
        return self.add(prepared.grammar, tokenizer, trigger_token_id, max_tokens=prepared.budget)


# For each of TabbyAPI's containers, by its package: its class, its aggregator's name, and ours.
_CONTAINERS = {
    "backends.exllamav2": ("ExllamaV2Container", "ExLlamaV2Grammar", _V2Grammar),
    "backends.exllamav3": ("ExllamaV3Container", "ExLlamaV3Grammar", _V3Grammar),
}


def stand_in_for_grammar_modules() -> None:
    """Keep TabbyAPI's own grammar modules from loading, along with their engines and those engines' version pins."""
    for package, (_, name, ours) in _CONTAINERS.items():
        module = ModuleType(f"{package}.grammar")
        vars(module).update({name: ours, "clear_grammar_func_cache": clear_grammar_func_cache})
        sys.modules.setdefault(module.__name__, module)


def hook_containers(service: GrammarService, *, drafts: bool = False) -> None:
    in_use = [package for package in _CONTAINERS if f"{package}.model" in sys.modules]
    if not in_use:
        raise SeamMoved("common.model", "imports neither backends.exllamav2.model nor backends.exllamav3.model")
    for package in in_use:
        container, name, ours = _CONTAINERS[package]
        module = f"{package}.model"
        if "add_json_schema_filter" not in inspect.getsource(seam(module)):
            raise SeamMoved(module, "does not call add_json_schema_filter")
        replace(f"{module}:{name}", ours)
        _flush_after(f"{module}:{container}.unload", service)
        _watch(f"{module}:{container}.stream_generate", service)
        if drafts:
            _draft_after(f"{module}:{container}.create_generator")


def _redeem(ticket: Ticket, aggregator: _V2Grammar | _V3Grammar, tokenizer: Any) -> Any:
    exchange: Exchange = ticket.exchange
    if exchange.prepared is None or exchange.tokenizer is None or exchange.tokenizer() is not tokenizer:
        exchange.fail(RequestError("the model changed; try again", code="model_not_loaded", status=503))
    ticket.aggregator = aggregator
    return exchange.prepared


def _flush_after(path: str, service: GrammarService) -> None:
    original = seam(path)

    @wraps(original)
    async def unload(*args: Any, **kwargs: Any) -> Any:
        try:
            return await original(*args, **kwargs)
        finally:
            service.flush()

    replace(path, unload)


def _draft_after(path: str) -> None:
    original = seam(path)

    @wraps(original)
    async def create_generator(container: Any) -> None:
        await original(container)
        if not use_drafts(container.generator):
            logger.warning("No grammar drafts: the model has a draft model, or is recurrent without draft_mode: ngram")

    replace(path, create_generator)


def _watch(path: str, service: GrammarService) -> None:
    original = seam(path, "params", "disconnect_handler")

    @wraps(original)
    async def stream_generate(*args: Any, **kwargs: Any) -> AsyncIterator[dict[str, Any]]:
        params = argument(original, "params", args, kwargs)
        stop_at = getattr(params, "stop_at", None)
        finished = False
        async with aclosing(original(*args, **kwargs)) as chunks:
            async for chunk in chunks:
                if chunk and chunk.get("finish_reason"):
                    finished = True
                    kept = stop_at if stop_at and chunk.get("stop_str") == stop_at else ""
                    if isinstance(params.json_schema, Ticket):
                        _count_drafts(params.json_schema, service)
                        _check(params.json_schema, chunk, kept, params.stop or [])
                    if kept:
                        yield {"text": kept}
                yield chunk
        # A job that is cancelled just ends, and TabbyAPI would report what there is as a whole reply.
        client_left = getattr(argument(original, "disconnect_handler", args, kwargs), "disconnected", False)
        if isinstance(params.json_schema, Ticket) and not (finished or client_left):
            reason = RequestError("the model was unloaded; try again", code="model_not_loaded", status=503)
            params.json_schema.exchange.fail(reason)

    replace(path, stream_generate)


def _count_drafts(ticket: Ticket, service: GrammarService) -> None:
    prepared = ticket.exchange.prepared
    drafted, kept = ticket.aggregator.draft_counts() if ticket.aggregator else (0, 0)
    if drafted and prepared and prepared.engine:
        service.count_drafts(prepared.engine, drafted, kept)


def _check(ticket: Ticket, last_chunk: dict[str, Any], stop_at: str, stops: list[Any]) -> None:
    """Raise rather than let a sequence that failed pass for a finished one."""
    exchange: Exchange = ticket.exchange
    aggregator = ticket.aggregator
    if aggregator is None or exchange.prepared is None or exchange.prepared.grammar is None:
        exchange.fail(RequestError("TabbyAPI did not apply the constraint", code="internal_error", status=500))
    prepared, outcome = exchange.prepared, aggregator.outcome()
    complete, reason = outcome.complete, outcome.error
    if stop_at:  # The filter has judged the text without it.
        complete = _admits(exchange.prepared.grammar, last_chunk["full_text"] + stop_at)
    was_cut = last_chunk.get("stop_str") in stops or last_chunk.get("eos_reason") == "loop_detected"
    is_free = prepared.request.optional_tools and prepared.request.answer is None
    if is_free and was_cut and isinstance(reason, GenerationFailed | None):
        return  # The reply is in free words, and a call that is cut off is not reported as made.
    if not complete and (reason or last_chunk["finish_reason"] != "length"):
        message = str(reason or "the output ended before it satisfied the constraint")
        exchange.fail(RequestError(message, field=prepared.request.field, code="constraint_failed"))


def _admits(grammar: CompiledGrammar, text: str) -> bool:
    """Whether decoded output is complete, with what spells a special token read as text or else as that token."""
    readings: list[list[Any]] = [[text]]
    with suppress(InvalidGrammar):  # It spells an end token.
        readings.append(Markers(grammar.vocabulary).pieces(text))
    for pieces in readings:
        guide = Guide(grammar)
        for piece in pieces:
            if not isinstance(piece, str):
                guide.accept(piece.id)
            elif not guide.accept_text(piece.encode()):
                break
        else:
            if guide.outcome().complete:
                return True
    return False

"""The FastAPI layer."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import asdict
from functools import partial
from inspect import isawaitable
from typing import Any, TypeVar

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from loguru import logger
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from ..compose.tools.relaxing import forget_relaxed
from ..explain.lint import lint
from ..limits import Limits
from ..vocabulary import clear_grammar_func_cache
from .dispatch import Dispatcher
from .fields import OUR_FIELDS, GrammarFields, GrammarOptions
from .metrics import Metrics
from .misspelling import MISSPELT
from .prepared import LEFT_OUT_HEADER, PreparedRequest
from .refusal import RequestError, blaming, invalid_field
from .request import GrammarRequest, read_request
from .routing import Routing

T = TypeVar("T")

_BUSY = "too many constraints are compiling"


class ValidateBody(GrammarFields):
    max_tokens: int | None = None


class GrammarService:
    """Compiles the constraints of a FastAPI server's requests, under the operator's routing and limits.

    `tokenizer` returns what `vocabulary_for` takes for the loaded model, or None while there is none.
    `grammar_options` are the defaults for that field, which a request may override one by one.
    At most `compile_threads` compiles run at once, and `max_pending` may be under way or waiting.
    A constraint that is cached passes them by.
    A request fails when its masks keep taking more processor time than `max_token_seconds` each; the default
    depends on the engine.
    """

    def __init__(
        self,
        tokenizer: Callable[[], object],
        *,
        routing: Routing | None = None,
        limits: Limits | None = None,
        grammar_options: GrammarOptions | Mapping[str, Any] | None = None,
        max_token_seconds: float | None = None,
        registry: CollectorRegistry | None = None,
        compile_threads: int = 4,
        max_pending: int = 256,
    ) -> None:
        if max_token_seconds is not None and not max_token_seconds > 0:
            raise ValueError("max_token_seconds must be above 0")
        self.grammar_options = GrammarOptions.model_validate(grammar_options or {})
        self._tokenizer = tokenizer
        self._flushes = 0
        self._metrics = Metrics(CollectorRegistry() if registry is None else registry)
        self._routing, self._limits = routing or Routing(), limits
        self._dispatcher = Dispatcher(self._routing, limits, max_token_seconds, self._metrics)
        # Not the loop's own pool: slow grammars must not hold up the host's other blocking work.
        self._compiles = ThreadPoolExecutor(compile_threads, thread_name_prefix="grammar-compile")
        self._lookups = ThreadPoolExecutor(compile_threads, thread_name_prefix="grammar-cache")
        self._room = asyncio.Semaphore(max_pending)

    def read(self, body: GrammarFields | Mapping[str, Any], **model: Any) -> GrammarRequest:
        """`read_request` under this server's settings. A large schema takes a while, so use a thread."""
        if model.get("chat_template") or model.get("prompt") is not None:
            model.setdefault("tokenizer", self._tokenizer())
        return read_request(body, defaults=self.grammar_options, routing=self._routing, limits=self._limits, **model)

    async def prepare(
        self,
        body: GrammarFields | Mapping[str, Any] | GrammarRequest,
        *,
        max_tokens: int | None = None,
        key: str | None = None,
    ) -> PreparedRequest:
        """Compile off the event loop, or raise RequestError. Await it before a streaming response begins.

        Requests with the same `key` get the same engine of a split.
        """
        request = body if isinstance(body, GrammarRequest) else await asyncio.to_thread(self.read, body)
        prepared = await self._prepare(request, max_tokens, key)
        if left_out := prepared.headers.get(LEFT_OUT_HEADER):
            logger.warning("Parts of a request's tools are not enforced: {}", left_out)
        return prepared

    async def _prepare(self, request: GrammarRequest, max_tokens: int | None, key: str | None) -> PreparedRequest:
        engines = self._dispatcher.engines_for(request, key)
        if request.constraint is None:
            return PreparedRequest(request)
        if (tokenizer := self._tokenizer()) is None:
            raise RequestError("no model is loaded", code="model_not_loaded", status=503)
        prepare = partial(self._dispatcher.prepare, request, tokenizer, max_tokens, engines)
        has_compiled = partial(self._dispatcher.has_compiled, request.constraint, tokenizer, engines[0])
        if cached := await self._run(self._lookups, tokenizer, lambda: prepare() if has_compiled() else None):
            return cached
        if self._room.locked() and request.promises_nothing:
            return PreparedRequest(request.unenforced(_BUSY))
        return await self._queue(tokenizer, prepare)

    async def _queue(self, tokenizer: object, work: Callable[[], T]) -> T:
        if self._room.locked():
            raise RequestError(f"{_BUSY}; try again later", code="queue_full", status=429)
        async with self._room:
            return await self._run(self._compiles, tokenizer, work)

    async def _warnings(self, request: GrammarRequest) -> list[dict[str, str]]:
        """The search costs about as much as a compile, so it waits its turn among them."""
        if request.constraint is None or (tokenizer := self._tokenizer()) is None:
            return []
        search = partial(lint, request.constraint, tokenizer=tokenizer, limits=self._limits)
        with blaming(request.field, tools=request.tool_calls is not None):
            mistakes = await self._queue(tokenizer, search)
        return [asdict(mistake) | {"place": request.as_sent(mistake.place)} for mistake in mistakes]

    async def warm_up(self, tokenizer: object) -> None:
        """Build the serving engines' tables for a tokenizer now, so that its first request does not wait for them."""
        await self._run(self._compiles, tokenizer, partial(self._dispatcher.warm_up, tokenizer))

    async def _run(self, threads: ThreadPoolExecutor, tokenizer: object, work: Callable[[], T]) -> T:
        flushes = self._flushes

        def run() -> T:
            try:
                return work()
            finally:
                if self._flushes != flushes:  # The work waited through a flush, and has filled the cache again.
                    clear_grammar_func_cache(tokenizer)

        return await asyncio.wrap_future(threads.submit(run))

    def count_drafts(self, engine: str, drafted: int, kept: int) -> None:
        """Add to the metrics the drafted tokens that a forward pass checked, and those of them that were kept."""
        self._metrics.drafted_tokens.labels(engine).inc(drafted)
        self._metrics.kept_tokens.labels(engine).inc(kept)

    def flush(self) -> None:
        """Forget every tokenizer and all that was built for it. Call this when a model is unloaded."""
        self._flushes += 1
        if self._dispatcher.shadow:
            self._dispatcher.shadow.abandon()
        clear_grammar_func_cache()
        forget_relaxed()

    def install(self, app: FastAPI, *, every_field: bool = False) -> None:
        """Answer bad constraints in OpenAI's error shape, and flush at shutdown.

        A bad value in one of the app's own fields is left to the app, unless `every_field` is set.
        """
        apps_handler: Any = app.exception_handlers[RequestValidationError]
        apps_lifespan = app.router.lifespan_context

        @app.exception_handler(RequestError)
        async def refuse(_: Request, error: RequestError) -> Response:
            self._metrics.refusals.labels(error.code).inc()
            # The message and the field may quote the request, so only the code is logged.
            logger.debug("Refused a request: {}", error.code)
            return JSONResponse(error.body(), error.status)

        @app.exception_handler(RequestValidationError)
        async def refuse_our_fields(request: Request, error: RequestValidationError) -> Any:
            if ours := [problem for problem in error.errors() if every_field or _is_ours(problem)]:
                return await refuse(request, invalid_field(ours, skip=1))
            response = apps_handler(request, error)
            return await response if isawaitable(response) else response

        @asynccontextmanager
        async def lifespan(app: Any) -> AsyncIterator[Any]:
            try:
                async with apps_lifespan(app) as state:
                    yield state
            finally:
                self.flush()

        app.router.lifespan_context = lifespan

    def router(self, *, prefix: str = "/v1/grammar", chat: Callable[[], Mapping[str, Any]] = dict) -> APIRouter:
        """Routes for validate, engines and metrics. They have no auth of their own: mount them behind yours.

        `chat` returns what `read` takes for the loaded model, such as `chat_template`, to validate tools in its format.
        """
        router = APIRouter(prefix=prefix, tags=["grammar"])

        @router.post("/validate")
        async def validate(body: ValidateBody) -> Response:
            """Compile a request's constraint without generating. A bad one gets the same error as in a completion."""
            model: Callable[[], Mapping[str, Any]] = chat if body.tools or body.functions else dict
            request = await asyncio.to_thread(lambda: self.read(body, **model()))
            prepared = await self.prepare(request, max_tokens=body.max_tokens)
            left_out = {"left_out": prepared.left_out} if prepared.left_out else {}
            verdict = {"valid": True, "field": prepared.request.field, "engine": prepared.engine}
            text = json.dumps({**verdict, "warnings": await self._warnings(prepared.request), **left_out})
            return Response(text, media_type="application/json")  # A lone surrogate can only go out as an escape.

        @router.get("/engines")
        def engines() -> dict[str, object]:
            """The engines that `grammar_engine` may name."""
            shadow = self._dispatcher.shadow
            return {"object": "list", "data": self._dispatcher.engines(), "shadow": shadow and shadow.engine}

        @router.get("/metrics")
        def metrics() -> Response:
            """The metrics, in Prometheus's text format."""
            return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)

        return router


def _is_ours(problem: Mapping[str, Any]) -> bool:
    location = problem["loc"]
    return problem["type"] == MISSPELT or (len(location) > 1 and location[0] == "body" and location[1] in OUR_FIELDS)

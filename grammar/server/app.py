"""The routes of the OpenAI-compatible server."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from .. import Vocabulary
from ..api import GrammarService, RequestError
from .bodies import ChatBody, CompletionBody, LoadBody
from .generation import generate, respond
from .guards import Guards
from .loading import LoadedModel, load_model, load_tokenizer, release_memory
from .responses_body import STATELESS, ResponsesBody
from .settings import Settings


class Server:
    """The one loaded model, and the routes that use it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._changing = asyncio.Lock()
        self.grammars = GrammarService(self._vocabulary, **settings.service_options)
        self._loaded: LoadedModel | None = None
        if settings.model:
            self._loaded = load_model(settings.model, load_tokenizer(settings.model), settings.runner, settings)

    @asynccontextmanager
    async def lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        if self._loaded is not None:
            await self.grammars.warm_up(self._loaded.vocabulary)
        yield
        await self._unload()

    async def health(self) -> JSONResponse:
        """200 with the load while a model is ready, and 503 otherwise."""
        if self._loaded is None:
            return JSONResponse({"status": "no_model"}, 503)
        return JSONResponse({"status": "ok", **self._loaded.scheduler.load()})

    async def models(self) -> dict[str, Any]:
        names = [self._loaded.name] if self._loaded else []
        cards = [{"id": name, "object": "model", "created": 0, "owned_by": "tabby-grammar"} for name in names]
        return {"object": "list", "data": cards}

    async def complete(self, body: CompletionBody, connection: Request) -> Response:
        return await generate(body, connection, self._require_model(), self.grammars)

    async def chat(self, body: ChatBody, connection: Request) -> Response:
        return await generate(body, connection, self._require_model(), self.grammars)

    async def respond(self, body: ResponsesBody, connection: Request) -> Response:
        return await respond(body, connection, self._require_model(), self.grammars)

    async def load(self, body: LoadBody, connection: Request) -> dict[str, Any]:
        """Replace the model. The old one goes before the weights are read, since two may not fit in memory."""
        self._require_permission(connection)
        async with self._changing:
            try:
                tokenizer = await asyncio.to_thread(load_tokenizer, body.model)  # A mistyped name fails here.
                await self._unload()
                loaded = await asyncio.to_thread(load_model, body.model, tokenizer, body.runner, self._settings)
            except Exception as error:  # Each loader has its own errors for a folder that it cannot read.
                raise RequestError(f"cannot be loaded: {error}", field="model", code="model_not_found") from error
            self._loaded = loaded
            await self.grammars.warm_up(loaded.vocabulary)
        return await self.models()

    async def unload(self, connection: Request) -> dict[str, Any]:
        self._require_permission(connection)
        async with self._changing:
            await self._unload()
        return await self.models()

    async def _unload(self) -> None:
        if self._loaded is None:
            return
        scheduler, self._loaded = self._loaded.scheduler, None
        await asyncio.to_thread(scheduler.close)
        self.grammars.flush()
        release_memory()

    def chat_options(self) -> dict[str, Any]:
        """What `GrammarService.read` takes for a chat, apart from the prompt."""
        loaded = self._require_model()
        prompter = loaded.prompter
        return {
            "chat_template": prompter.template,
            "tool_format": prompter.named_format,
            "tokenizer": loaded.vocabulary,
        }

    def _vocabulary(self) -> Vocabulary | None:
        return self._loaded.vocabulary if self._loaded else None

    def _require_model(self) -> LoadedModel:
        if self._loaded is None:
            raise RequestError("no model is loaded", code="model_not_loaded", status=503)
        return self._loaded

    def _require_permission(self, connection: Request) -> None:
        if self._settings.api_key:  # The guards have checked it.
            return
        if not self._settings.allow_model_loading:
            message = "to load and unload models, start the server with --api-key or --allow-model-loading"
            raise RequestError(message, code="permission_denied", status=403)
        if "origin" in connection.headers:  # Any page that the operator visits can post to loopback.
            raise RequestError("a web page needs an API key for this", code="permission_denied", status=403)


def create_app(settings: Settings) -> FastAPI:
    server = Server(settings)
    app = FastAPI(title="tabby-grammar", lifespan=server.lifespan)
    app.add_middleware(Guards, api_key=settings.api_key, max_body_bytes=settings.max_body_bytes, open_paths={"/health"})
    app.exception_handler(HTTPException)(_http_error)
    server.grammars.install(app, every_field=True)
    app.include_router(server.grammars.router(chat=server.chat_options))
    app.get("/health")(server.health)
    app.get("/v1/models")(server.models)
    app.post("/v1/completions")(server.complete)
    app.post("/v1/chat/completions")(server.chat)
    app.post("/v1/responses")(server.respond)
    for path in ("/v1/responses/{rest:path}", "/v1/conversations{rest:path}"):
        app.api_route(path, methods=["GET", "POST", "DELETE"], include_in_schema=False)(_not_stored)
    app.post("/v1/model/load")(server.load)
    app.post("/v1/model/unload")(server.unload)
    return app


async def _not_stored() -> None:
    raise RequestError(STATELESS, code="not_stored", status=404)


async def _http_error(_: Request, error: HTTPException) -> JSONResponse:
    body = RequestError(error.detail, code="invalid_request", status=error.status_code).body()
    return JSONResponse(body, error.status_code, error.headers)

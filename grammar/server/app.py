"""The routes of the OpenAI-compatible server."""

from __future__ import annotations

import asyncio
import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from ..api import GrammarService, RequestError
from ..api.errors import invalid_field
from ..vocabulary import Vocabulary
from .generation import generate
from .guards import Guards
from .loading import LoadedModel, load_model
from .protocol import ChatBody, CompletionBody, LoadBody
from .settings import Settings


class Server:
    """The one loaded model, and the routes that use it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._changing = asyncio.Lock()
        self.grammars = GrammarService(self._vocabulary, routing=settings.routing, limits=settings.limits)
        self._loaded = load_model(settings.model, settings.backend, settings) if settings.model else None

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

    async def load(self, body: LoadBody) -> dict[str, Any]:
        """Replace the model. The old one goes first, since two may not fit in memory."""
        self._require_permission()
        async with self._changing:
            await self._unload()
            try:
                loaded = await asyncio.to_thread(load_model, body.model, body.backend, self._settings)
            except Exception as error:  # Each loader has its own errors for a folder that it cannot read.
                raise RequestError(f"cannot be loaded: {error}", field="model", code="model_not_found") from error
            self._loaded = loaded
            await self.grammars.warm_up(loaded.vocabulary)
        return await self.models()

    async def unload(self) -> dict[str, Any]:
        self._require_permission()
        async with self._changing:
            await self._unload()
        return await self.models()

    async def _unload(self) -> None:
        if self._loaded is None:
            return
        scheduler, self._loaded = self._loaded.scheduler, None
        await asyncio.to_thread(scheduler.close)
        self.grammars.flush()
        gc.collect()

    def _vocabulary(self) -> Vocabulary | None:
        return self._loaded.vocabulary if self._loaded else None

    def _require_model(self) -> LoadedModel:
        if self._loaded is None:
            raise RequestError("no model is loaded", code="model_not_loaded", status=503)
        return self._loaded

    def _require_permission(self) -> None:
        """With a key configured, the guards have already checked it."""
        if not (self._settings.api_key or self._settings.allow_model_loading):
            message = "to load and unload models, start the server with --api-key or --allow-model-loading"
            raise RequestError(message, code="permission_denied", status=403)


def create_app(settings: Settings) -> FastAPI:
    server = Server(settings)
    app = FastAPI(title="tabby-grammar", lifespan=server.lifespan)
    app.add_middleware(Guards, api_key=settings.api_key, max_body_bytes=settings.max_body_bytes, open_paths={"/health"})
    app.exception_handler(RequestValidationError)(_invalid_body)
    app.exception_handler(HTTPException)(_http_error)
    server.grammars.install(app)
    app.include_router(server.grammars.router())
    app.get("/health")(server.health)
    app.get("/v1/models")(server.models)
    app.post("/v1/completions")(server.complete)
    app.post("/v1/chat/completions")(server.chat)
    app.post("/v1/model/load")(server.load)
    app.post("/v1/model/unload")(server.unload)
    return app


async def _invalid_body(_: Request, error: RequestValidationError) -> JSONResponse:
    return JSONResponse(invalid_field(error.errors(), skip=1).body(), 400)


async def _http_error(_: Request, error: HTTPException) -> JSONResponse:
    body = RequestError(error.detail, code="invalid_request", status=error.status_code).body()
    return JSONResponse(body, error.status_code, error.headers)

"""TabbyAPI's completion routes with our fields, and a 400 before any streaming starts."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from pydantic import BaseModel, create_model

from ..api import GrammarFields
from .reply_edits import amend_events, amend_response
from .seams import SeamMoved, argument, replace, seam

if TYPE_CHECKING:
    from .admission import Admission

_ROUTER = "endpoints.OAI.router"
# TabbyAPI has these too, but its types would drop or refuse parts of them.
_WIDENED = ("response_format", "tools", "tool_choice")


def hook_endpoints(admission: Admission) -> None:
    """The constraint compiles after TabbyAPI's auth and inline model loading, and before generation."""
    template = seam(f"{_ROUTER}:apply_chat_template", "data")
    complete = seam(f"{_ROUTER}:generate_completion", "data")
    setup_app = seam("endpoints.server:setup_app")
    check_api_key = seam("common.auth:check_api_key")

    @wraps(template)
    async def apply_chat_template(data: Any) -> Any:
        prompt, embeddings = await template(data)
        await admission.admit(data, prompt)
        return prompt, embeddings

    @wraps(complete)
    async def generate_completion(*args: Any, **kwargs: Any) -> Any:
        await admission.admit(argument(complete, "data", args, kwargs))
        return await complete(*args, **kwargs)

    @wraps(setup_app)
    def setup_app_with_grammars(*args: Any, **kwargs: Any) -> FastAPI:
        app: FastAPI = setup_app(*args, **kwargs)
        admission.service.install(app)
        app.include_router(admission.service.router(), dependencies=[Depends(check_api_key)])
        return app

    replace(f"{_ROUTER}:apply_chat_template", apply_chat_template)
    replace(f"{_ROUTER}:generate_completion", generate_completion)
    replace("endpoints.server:setup_app", setup_app_with_grammars)
    _replace_route("/v1/completions", "CompletionRequest", admission)
    _replace_route("/v1/chat/completions", "ChatCompletionRequest", admission)


def _replace_route(path: str, body_name: str, admission: Admission) -> None:
    router = seam(f"{_ROUTER}:router")
    route = next((route for route in router.routes if getattr(route, "path", None) == path), None)
    if route is None:
        raise SeamMoved(f"the route {path} of {_ROUTER}")
    endpoint = _endpoint(seam(f"{_ROUTER}:{route.endpoint.__name__}", "request", "data"), admission)
    endpoint.__annotations__["data"] = _with_our_fields(f"{_ROUTER}:{body_name}")
    router.routes.remove(route)
    router.post(
        path,
        dependencies=route.dependencies,
        response_model=route.response_model,
        name=route.name,
        description=route.description,
    )(endpoint)


def _with_our_fields(path: str) -> type[BaseModel]:
    stock = seam(path)
    for name in ("json_schema", "response_format", "stop", "max_tokens", "user"):
        if name not in stock.model_fields:
            raise SeamMoved(path, f"has no field {name!r}")
    widened: dict[str, Any] = {name: (GrammarFields.model_fields[name].annotation, None) for name in _WIDENED}
    model: type[BaseModel] = create_model(stock.__name__, __base__=(stock, GrammarFields), **widened)
    return model


def _endpoint(original: Callable[..., Awaitable[Any]], admission: Admission) -> Callable[..., Awaitable[Any]]:
    async def endpoint(request: Request, response: Response, data: Any) -> Any:
        exchange = admission.receive(data)
        try:
            result = await original(request=request, data=data)
        except HTTPException:
            if exchange.failure is not None:
                raise exchange.failure from None
            raise
        if exchange.prepared is None:  # A streamed completion: its response exists, but has not begun.
            await admission.admit(data)
        assert exchange.prepared is not None
        if not isinstance(result, Response):
            response.headers.update(exchange.prepared.headers)
            return await amend_response(result, exchange)
        stream: Any = result
        stream.headers.update(exchange.prepared.headers)
        stream.body_iterator = amend_events(stream.body_iterator, exchange)
        return stream

    return endpoint

"""TabbyAPI's completion routes with our fields, and a 400 before any streaming starts."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import cache, wraps
from typing import TYPE_CHECKING, Any

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, create_model, field_validator

from ..api import GrammarFields, messages_for_template
from .amendments import amend_events, amend_reply
from .seams import SeamMoved, argument, replace, seam

if TYPE_CHECKING:
    from .admission import Admission

_ROUTER = "endpoints.OAI.router"
_KOBOLD = "endpoints.Kobold.router"
# The routes that generate: the module, its router, the path and the type of the body.
_ROUTES = (
    (_ROUTER, "router", "/v1/completions", "CompletionRequest"),
    (_ROUTER, "router", "/v1/chat/completions", "ChatCompletionRequest"),
    (_KOBOLD, "kai_router", "/generate", "GenerateRequest"),
    (_KOBOLD, "extra_kai_router", "/generate/stream", "GenerateRequest"),
)
# These generate a whole reply. A stream only begins once its route has returned.
_GENERATORS = (f"{_ROUTER}:generate_completion", f"{_KOBOLD}:get_generation")
# TabbyAPI has these too, but its types would drop or refuse parts of them.
_WIDENED = ("response_format", "tools", "tool_choice")


def hook_endpoints(admission: Admission) -> None:
    """The constraint compiles after TabbyAPI's auth and inline model loading, and before generation."""
    template = seam(f"{_ROUTER}:apply_chat_template", "data")
    setup_app = seam("endpoints.server:setup_app")
    check_api_key = seam("common.auth:check_api_key")

    @wraps(template)
    async def apply_chat_template(data: Any) -> Any:
        prompt, embeddings = await template(data)
        await admission.admit(data, prompt)
        return prompt, embeddings

    @wraps(setup_app)
    def setup_app_with_grammars(*args: Any, **kwargs: Any) -> FastAPI:
        app: FastAPI = setup_app(*args, **kwargs)
        admission.service.install(app)
        router = admission.service.router(chat=admission.chat_options)
        app.include_router(router, dependencies=[Depends(check_api_key)])
        return app

    replace(f"{_ROUTER}:apply_chat_template", apply_chat_template)
    replace("endpoints.server:setup_app", setup_app_with_grammars)
    for path in _GENERATORS:
        _admit_before(path, admission)
    for route in _ROUTES:
        _replace_route(*route, admission)


def _admit_before(path: str, admission: Admission) -> None:
    original = seam(path, "data")

    @wraps(original)
    async def generate(*args: Any, **kwargs: Any) -> Any:
        await admission.admit(argument(original, "data", args, kwargs))
        return await original(*args, **kwargs)

    replace(path, generate)


def _replace_route(module: str, router_name: str, path: str, body_name: str, admission: Admission) -> None:
    router = seam(f"{module}:{router_name}")
    route = next((route for route in router.routes if getattr(route, "path", None) == path), None)
    if route is None:
        raise SeamMoved(f"the route {path} of {module}")
    endpoint = _endpoint(seam(f"{module}:{route.endpoint.__name__}", "request", "data"), admission)
    endpoint.__annotations__["data"] = _with_our_fields(f"{module}:{body_name}")
    router.routes.remove(route)
    router.post(
        path,
        dependencies=route.dependencies,
        response_model=route.response_model,
        name=route.name,
        description=route.description,
    )(endpoint)


@cache
def _with_our_fields(path: str) -> type[BaseModel]:
    stock = seam(path)
    for name in ("json_schema", "stop", "max_tokens"):
        if name not in stock.model_fields:
            raise SeamMoved(path, f"has no field {name!r}")
    widened: dict[str, Any] = {name: (GrammarFields.model_fields[name].annotation, None) for name in _WIDENED}
    plain_calls = field_validator("messages", mode="before", check_fields=False)(staticmethod(messages_for_template))
    widened["__validators__"] = {"_with_plain_calls": plain_calls}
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
        if exchange.prepared is None:  # A stream: its response exists, but has not begun.
            await admission.admit(data)
        assert exchange.prepared is not None
        if not isinstance(result, Response):
            if exchange.has_tools:
                return JSONResponse(amend_reply(result, exchange), headers=exchange.prepared.headers)
            response.headers.update(exchange.prepared.headers)
            return result
        stream: Any = result
        stream.headers.update(exchange.prepared.headers)
        stream.body_iterator = amend_events(stream.body_iterator, exchange)
        return stream

    return endpoint

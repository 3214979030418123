"""What a request must pass before its body is parsed: the API key and the size limit."""

from __future__ import annotations

import hmac
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..api import RequestError


class Guards:
    """ASGI middleware. It runs ahead of FastAPI, which would read and parse a body before any dependency."""

    def __init__(self, app: ASGIApp, *, api_key: str | None, max_body_bytes: int, open_paths: Collection[str]) -> None:
        self._app = app
        self._api_key = api_key
        self._max_body_bytes = max_body_bytes
        self._open_paths = open_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            if scope["path"] not in self._open_paths:
                self._check_key(Headers(scope=scope))
            pending = [await self._read_body(receive)]
        except RequestError as error:
            return await JSONResponse(error.body(), error.status)(scope, receive, send)

        async def replay() -> Message:
            return pending.pop() if pending else await receive()

        return await self._app(scope, replay, send)

    def _check_key(self, headers: Headers) -> None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        offered = token if scheme.lower() == "bearer" else headers.get("x-api-key", "")
        if self._api_key and not hmac.compare_digest(offered.encode("latin-1"), self._api_key.encode()):
            raise RequestError("the API key is missing or wrong", code="invalid_api_key", status=401)

    async def _read_body(self, receive: Receive) -> Message:
        """The whole body as one message, or the disconnect that cut it short."""
        body = bytearray()
        while (message := await receive())["type"] == "http.request":
            body += message.get("body", b"")
            if len(body) > self._max_body_bytes:
                limit = f"the request body is larger than {self._max_body_bytes} bytes"
                raise RequestError(limit, code="body_too_large", status=413)
            if not message.get("more_body"):
                return {"type": "http.request", "body": bytes(body)}
        return message

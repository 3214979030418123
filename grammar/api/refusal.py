"""A refused request, in OpenAI's error shape."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ..errors import EngineUnavailable, GrammarError, LimitExceeded, UnsupportedFeature
from .misspelling import MISSPELT

_TOOL_PLACE = re.compile(r"/(tools|tool_choice)(/.*)?", re.DOTALL)
_CODES = {
    UnsupportedFeature: "unsupported_feature",
    LimitExceeded: "limit_exceeded",
    EngineUnavailable: "engine_unavailable",
}


class RequestError(GrammarError):
    """Why a request is refused. `field` is a dotted path into the body, and `place` lies inside its value."""

    def __init__(
        self,
        message: str,
        place: str | None = None,
        *,
        field: str | None = None,
        code: str = "invalid_value",
        status: int = 400,
    ) -> None:
        super().__init__(message, place)
        self.field = field
        self.code = code
        self.status = status

    def __str__(self) -> str:
        return f"{self.field}: {super().__str__()}" if self.field else super().__str__()

    def body(self) -> dict[str, Any]:
        """The JSON body of the reply."""
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        error = {"message": str(self), "type": kind, "param": self.field, "code": self.code, "place": self.place}
        # A message may quote the request, lone surrogates and all.
        return {"error": {key: text and text.encode(errors="backslashreplace").decode() for key, text in error.items()}}


def code_of(error: BaseException) -> str:
    """One of a few fixed words, fit for a reply, a log line or a metric label."""
    if isinstance(error, RequestError):
        return error.code
    if not isinstance(error, GrammarError):
        return "internal_error"
    return next((code for kind, code in _CODES.items() if isinstance(error, kind)), "invalid_grammar")


@contextmanager
def renaming(names: Mapping[str, str]) -> Iterator[None]:
    """Have a RequestError name a field as the client did, where the request was rewritten before it was read."""
    try:
        yield
    except RequestError as error:
        outermost, dot, inner = (error.field or "").partition(".")
        if outermost in names:
            error.field = names[outermost] + dot + inner
        raise


@contextmanager
def blaming(field: str | None, *, tools: bool = False) -> Iterator[None]:
    """Turn a GrammarError into a RequestError about `field`. With `tools`, its place may name a tool field instead."""
    try:
        yield
    except RequestError:
        raise
    except GrammarError as error:
        place = error.place
        if tools and (named := _TOOL_PLACE.fullmatch(place or "")):
            field, place = named[1], named[2]
        raise RequestError(error.message, place, field=field, code=code_of(error)) from error


def invalid_field(problems: Sequence[Mapping[str, Any]], *, skip: int = 0) -> RequestError:
    """The most specific of pydantic's complaints. `skip` drops leading parts of its location, such as "body"."""
    problem = max(problems, key=lambda problem: len(problem["loc"]))
    # Among the keys, pydantic lists the member of a union that it tried: "bool", "list[str]", "ReasoningOptions".
    keys = [str(key) for key in problem["loc"][skip:] if problem["type"] == MISSPELT or not _is_type_name(str(key))]
    return RequestError(problem["msg"], field=".".join(keys) or None)


def _is_type_name(key: str) -> bool:
    return key in ("bool", "int", "str") or "[" in key or key[:1].isupper()

"""Constraints in API payloads: the request fields, and a layer for FastAPI servers.

`GrammarService` needs the `api` extra. The rest needs only pydantic.
"""

from typing import TYPE_CHECKING

from .fields import GrammarFields, GrammarOptions, ResponseFormat
from .for_templates import messages_for_template, tools_for_template
from .in_words import calls_in_words, tools_in_words
from .older_functions import to_function_call
from .prepared import PreparedRequest
from .refusal import RequestError, renaming
from .reply_reader import ReplyReader
from .request import GrammarRequest, read_request
from .routing import Routing

__all__ = [
    "GrammarFields",
    "GrammarOptions",
    "GrammarRequest",
    "GrammarService",
    "PreparedRequest",
    "ReplyReader",
    "RequestError",
    "ResponseFormat",
    "Routing",
    "calls_in_words",
    "messages_for_template",
    "read_request",
    "renaming",
    "to_function_call",
    "tools_for_template",
    "tools_in_words",
]

if TYPE_CHECKING:
    from .service import GrammarService
else:

    def __getattr__(name):
        if name != "GrammarService":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            from .service import GrammarService
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(f"{error}: install tabby-grammar[api]", name=error.name) from error
        return GrammarService

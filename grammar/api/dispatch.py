"""A request's constraint to a compiled grammar, on the engine that the operator's rules pick."""

from __future__ import annotations

import random
from contextlib import suppress
from functools import partial
from time import perf_counter

from loguru import logger

from ..compiler import CompiledGrammar, compile, compile_with_status, is_cached
from ..constraints import Constraint, JsonSchema
from ..errors import EngineUnavailable, GrammarError, InvalidGrammar
from ..limits import Limits
from ..lookup import load_engine
from ..vocabulary import Vocabulary, vocabulary_for
from .after_thinking import after_thinking, left_to_engine
from .allowance import Allowance
from .loosening import as_much_as_compiles
from .metrics import SERVING, SHADOW, Metrics
from .observed import observed
from .prepared import PreparedRequest
from .refusal import RequestError, blaming, code_of, renaming
from .request import GrammarRequest
from .routing import Routing, draw
from .shadow import Follower, Shadow

_FINISH_FIELD = "grammar_options.finish_within_max_tokens"
_LARGEST_BUDGET = 2**31 - 1


def _budget(request: GrammarRequest, max_tokens: int | None) -> int | None:
    if max_tokens is not None and max_tokens >= 1:
        return min(max_tokens, _LARGEST_BUDGET) if request.finish_within_max_tokens else None
    if request.needs_max_tokens:
        raise RequestError("this option needs max_tokens", field=_FINISH_FIELD)
    return None


class Dispatcher:
    """Blocking and thread-safe."""

    def __init__(
        self, routing: Routing, limits: Limits | None, max_token_seconds: float | None, metrics: Metrics
    ) -> None:
        self._routing = routing
        self._limits = limits
        self._max_token_seconds = max_token_seconds
        self._metrics = metrics
        self.shadow = Shadow(routing.shadow, metrics) if routing.shadow else None
        routing.check()  # A misspelt or missing engine stops the server's start, not its requests.
        self._arms = routing.serving()
        self._allowed = routing.nameable()

    def engines(self) -> list[dict[str, object]]:
        """The engines that a request may name, each with its share of the requests that name none."""
        weights = dict(self._routing.split) or {self._arms[0]: 1.0}
        listing: list[dict[str, object]] = []
        for name in self._allowed:
            with suppress(EngineUnavailable):
                load_engine(name)
                listing.append({"id": name, "share": weights.get(name, 0) / sum(weights.values())})
        return listing

    def warm_up(self, tokenizer: object) -> None:
        for name in self._arms:
            compile(JsonSchema({"type": "boolean"}), vocabulary_for(tokenizer), name)

    def engines_for(self, request: GrammarRequest, key: str | None) -> list[str]:
        """The engines to try, in order."""
        if request.engine is None:
            return draw(self._routing.split, key) or self._arms
        if request.engine not in self._allowed:
            message = f"{request.engine[:80]!r} is not among this server's engines: {', '.join(self._allowed)}"
            raise RequestError(message, field="grammar_engine", code="engine_unavailable")
        return [request.engine]

    def has_compiled(self, constraint: Constraint, tokenizer: object, name: str) -> bool:
        return is_cached(left_to_engine(constraint, name), vocabulary_for(tokenizer), name, limits=self._limits)

    def prepare(
        self, request: GrammarRequest, tokenizer: object, max_tokens: int | None, names: list[str]
    ) -> PreparedRequest:
        assert request.constraint is not None
        budget = _budget(request, max_tokens)
        vocabulary = vocabulary_for(tokenizer)
        attempt = partial(self._first_that_can, vocabulary=vocabulary, names=names, budget=budget)
        request, compiled = as_much_as_compiles(request, attempt)
        if compiled is None or request.constraint is None:
            return PreparedRequest(request)
        self._metrics.requests.labels(compiled.engine).inc()

        new_follower = None
        if self.shadow and self.shadow.engine != compiled.engine and random.random() < self._routing.shadow_rate:
            rival = partial(self._compile, request.constraint, vocabulary, self.shadow.engine, SHADOW)
            new_follower = partial(Follower, self.shadow, compiled, rival)
        allowance = Allowance(self._max_token_seconds, compiled.engine)
        return PreparedRequest(request, observed(compiled, self._metrics, allowance, new_follower), budget)

    def _first_that_can(
        self, request: GrammarRequest, vocabulary: Vocabulary, names: list[str], budget: int | None
    ) -> CompiledGrammar:
        """When one engine of a split refuses, the next gets the request: an experiment must not fail a client."""
        *earlier, last = names
        for name in earlier:
            try:
                return self._attempt(request, vocabulary, name, budget)
            except RequestError as error:
                if isinstance(error.__cause__, InvalidGrammar):
                    raise
        return self._attempt(request, vocabulary, last, budget)

    def _attempt(
        self, request: GrammarRequest, vocabulary: Vocabulary, name: str, budget: int | None
    ) -> CompiledGrammar:
        assert request.constraint is not None
        try:
            with blaming("grammar_engine"):
                load_engine(name)
            with renaming(request.field_names), blaming(request.field, tools=request.tool_calls is not None):
                compiled = self._compile(request.constraint, vocabulary, name, SERVING)
            if budget is not None:
                with blaming(_FINISH_FIELD):
                    compiled.matcher(budget)
        except Exception as error:
            self._metrics.errors.labels(name, SERVING, code_of(error)).inc()
            if isinstance(error, GrammarError):
                raise
            logger.error("The {} engine failed with {}", name, type(error).__name__)
            raise RequestError(f"the {name} engine failed", code="internal_error", status=500) from error
        return compiled

    def _compile(self, constraint: Constraint, vocabulary: Vocabulary, name: str, role: str) -> CompiledGrammar:
        started = perf_counter()
        part = left_to_engine(constraint, name)
        compiled, was_cached = compile_with_status(part, vocabulary, name, limits=self._limits)
        if was_cached:
            self._metrics.cache_hits.labels(name, role).inc()
        else:
            self._metrics.compile_seconds.labels(name, role).observe(perf_counter() - started)
        return compiled if part is constraint else after_thinking(constraint, compiled)

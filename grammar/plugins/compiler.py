"""From a server's kind of constraint and its text to a sequence, under the operator's options."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any, Literal

from prometheus_client import CollectorRegistry

from ..api import GrammarOptions, GrammarRequest
from ..api.dispatch import Dispatcher
from ..api.metrics import Metrics
from ..compose import StructuralTag
from ..constraints import Choice, Constraint, Ebnf, JsonSchema, Regex
from ..errors import GrammarError
from ..vocabulary import Vocabulary, vocabulary_for
from ..vocabulary.encoders import encoder_of
from .options import PluginOptions
from .sequence import HostedSequence

# Far more than a batch has sequences. The cache's bound on bytes still holds.
CACHED_GRAMMARS = 4096

Kind = Literal["json", "json_object", "regex", "choice", "grammar", "structural_tag"]


class PluginCompiler(Dispatcher):
    """One for each scheduler. Blocking and thread-safe.

    `eos_ids` are the model's end tokens, never a request's, and `width` is the number of its logits.
    """

    def __init__(
        self, tokenizer: object, eos_ids: Iterable[int] | None, options: PluginOptions, width: int | None = None
    ) -> None:
        super().__init__(options.routing, options.limits, options.max_token_seconds, Metrics(CollectorRegistry()))
        self.options = options
        self.vocabulary = _within(vocabulary_for(tokenizer, eos_ids=eos_ids), width)
        self._encode = encoder_of(tokenizer)
        self.warm_up(self.vocabulary)

    def start(
        self,
        kind: Kind,
        text: str,
        *,
        max_tokens: int | None = None,
        stop_ids: Iterable[int] = (),
        asked: GrammarOptions | None = None,
        engine: str | None = None,
        key: str | None = None,
    ) -> HostedSequence:
        """A new sequence, or a GrammarError with the message for the client. Compiled grammars are cached.

        `asked` and `engine` are the request's own choices, and `max_tokens` counts only if the options ask to finish
        within it. Requests with the same `key` get the same engine of a split.
        """
        options = self.options.grammar_options.overridden_by(asked)
        budget = max_tokens if options.finish_within_max_tokens else None
        try:
            request = GrammarRequest(constraint=_constraint(kind, text, options), engine=engine)
            grammar = self._first_that_can(request, self.vocabulary, self.engines_for(request, key), budget)
        except GrammarError as error:  # It may quote a lone surrogate, which the server could not send.
            raise GrammarError(str(error).encode(errors="backslashreplace").decode()) from error
        return HostedSequence(
            grammar,
            max_tokens=budget,
            stop_ids=stop_ids,
            max_token_seconds=self.options.max_token_seconds,
            encode=self._encode,
        )


def _within(vocabulary: Vocabulary, width: int | None) -> Vocabulary:
    """Some tokenizers have tokens that the model cannot write, and that the server's masks have no room for."""
    if width is None or len(vocabulary) <= width:
        return vocabulary
    ends, special = ([token for token in ids if token < width] for ids in (vocabulary.eos_ids, vocabulary.special_ids))
    return Vocabulary(vocabulary.tokens[:width], ends, special)


def _constraint(kind: Kind, text: str, options: GrammarOptions) -> Constraint:
    for_schemas: dict[str, Any] = options.model_dump(
        include={"whitespace", "key_order", "extra_keys"}, exclude_none=True
    )
    match kind:
        case "json":
            return JsonSchema(text, **for_schemas)
        case "json_object":
            for_schemas["extra_keys"] = True
            return JsonSchema({"type": "object"}, **for_schemas)
        case "regex":
            return Regex(text)
        case "choice":
            return Choice(json.loads(text))
        case "grammar":
            return Ebnf(text)
        case "structural_tag":
            return StructuralTag(text, **for_schemas)

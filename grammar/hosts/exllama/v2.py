"""ExLlamaV2: the aggregator with TabbyAPI's signatures, and standalone filters."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ...compiler import CompiledGrammar
from ...constraints import Choice, Constraint, Ebnf, Regex
from ..preparation import Options, Plan
from .aggregator import Aggregator, schema_constraint
from .v2_filter import GrammarFilter

if TYPE_CHECKING:
    from typing_extensions import Unpack


class ExLlamaV2Grammar(Aggregator[GrammarFilter]):
    """Collects the constraints of one ExLlamaV2 generation. Pass `filters` to the job or the generator.

    Each method takes `(value, model, tokenizer)` or `(value, tokenizer)`, and returns the filter, or None if the
    constraint was skipped. Several constraints become one filter that enforces them all.
    """

    def add(
        self,
        constraint: Constraint | CompiledGrammar,
        model: Any = None,
        tokenizer: Any = None,
        **options: Unpack[Options],
    ) -> GrammarFilter | None:
        """Add any constraint, or a grammar that is already compiled."""
        return self._add_for(lambda: constraint, model, tokenizer, options)

    def add_json_schema_filter(
        self, json_schema: Any, model: Any = None, tokenizer: Any = None, **options: Unpack[Options]
    ) -> GrammarFilter | None:
        return self._add_for(lambda: schema_constraint(json_schema), model, tokenizer, options)

    def add_regex_filter(
        self, pattern: str, model: Any = None, tokenizer: Any = None, **options: Unpack[Options]
    ) -> GrammarFilter | None:
        return self._add_for(lambda: Regex(pattern), model, tokenizer, options)

    def add_choice_filter(
        self, choices: Iterable[str], model: Any = None, tokenizer: Any = None, **options: Unpack[Options]
    ) -> GrammarFilter | None:
        return self._add_for(lambda: Choice(choices), model, tokenizer, options)

    def add_ebnf_filter(
        self, ebnf_string: str, model: Any = None, tokenizer: Any = None, **options: Unpack[Options]
    ) -> GrammarFilter | None:
        """Add a grammar in GBNF, Lark or KBNF. The dialect is detected."""
        return self._add_for(lambda: Ebnf(ebnf_string), model, tokenizer, options)

    def add_kbnf_filter(
        self, kbnf_string: str, model: Any = None, tokenizer: Any = None, **options: Unpack[Options]
    ) -> GrammarFilter | None:
        """Later TabbyAPI's name for `add_ebnf_filter`. It passes on whatever dialect the client sent."""
        return self.add_ebnf_filter(kbnf_string, model, tokenizer, **options)

    def _add_for(
        self, make_constraint: Callable[[], Constraint | CompiledGrammar], model: Any, tokenizer: Any, options: Options
    ) -> GrammarFilter | None:
        if tokenizer is None:
            model, tokenizer = None, model
        return self._add(make_constraint, tokenizer, options, lambda plan: GrammarFilter(plan, model, tokenizer))


class JSONFilter(GrammarFilter):
    """JSON that satisfies a schema: a dict, JSON text, a pydantic model or a `JsonSchema`."""

    def __init__(self, schema: Any, tokenizer: Any, **options: Unpack[Options]) -> None:
        super().__init__(Plan.of(schema_constraint(schema), tokenizer, **options), None, tokenizer)


class RegexFilter(GrammarFilter):
    """Text that matches a pattern as a whole."""

    def __init__(self, pattern: str, tokenizer: Any, **options: Unpack[Options]) -> None:
        super().__init__(Plan.of(Regex(pattern), tokenizer, **options), None, tokenizer)


class ChoiceFilter(GrammarFilter):
    """One of some literal texts."""

    def __init__(self, choices: Iterable[str], tokenizer: Any, **options: Unpack[Options]) -> None:
        super().__init__(Plan.of(Choice(choices), tokenizer, **options), None, tokenizer)


class EbnfFilter(GrammarFilter):
    """A sentence of a grammar in GBNF, Lark or KBNF."""

    def __init__(self, grammar: str, tokenizer: Any, **options: Unpack[Options]) -> None:
        super().__init__(Plan.of(Ebnf(grammar), tokenizer, **options), None, tokenizer)


class TextFilter(GrammarFilter):
    """Free text. It ends when the model ends it, or right after the first `stop_at`, which stays in the output."""

    def __init__(self, tokenizer: Any, stop_at: str | Iterable[str] | None = None, **options: Unpack[Options]) -> None:
        from ...compose import FreeText

        super().__init__(Plan.of(FreeText(until=stop_at, or_end=True), tokenizer, **options), None, tokenizer)

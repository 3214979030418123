"""SGLang's gate, which holds a constraint back while the model thinks, with batches of masks and token budgets."""

from __future__ import annotations

from typing import Any

from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend, ReasonerGrammarObject

from .admission import UncachedBackend
from .grammar import Grammar


class GatedGrammar(ReasonerGrammarObject):  # type: ignore[misc]
    grammar: Grammar | None

    fill_vocab_mask_batched = staticmethod(Grammar.fill_vocab_mask_batched)

    def past_the_gate(self) -> Grammar | None:
        """The constraint, once its mask is all that applies."""
        return self.grammar if self._is_generation() else None

    def accept_token(self, token: int) -> None:
        super().accept_token(token)
        if self.tokens_after_end == 0 and self.grammar and not self.reasoning_in_grammar:
            self.grammar.sequence.shorten_budget(self.tokens_in_think + len(self.think_end_ids))


class GatedBackend(UncachedBackend, ReasonerGrammarBackend):  # type: ignore[misc]
    def _make_grammar_object(self, grammar: Grammar | None, reasoning: bool) -> Any:
        gated = super()._make_grammar_object(grammar, reasoning)
        gated.__class__ = GatedGrammar  # SGLang names its own class, and passes it a dozen private arguments.
        return gated

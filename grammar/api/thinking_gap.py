"""The whitespace between thinking and an answer. Some of it may be the answer's own, as under the regex " yes"."""

from __future__ import annotations

from concurrent.futures import Future, ThreadPoolExecutor

from ..compose import FreeText, StructuralTag, ToolCalls, parse
from ..compose.parsing import CutOff
from ..compose.plan import MAX_GAP, WHITESPACE
from ..compose.tags.lazy_grammar import LazyGrammar
from ..compose.values import Part
from ..constraints import JsonSchema
from ..errors import GrammarError

_NO, _BEGINNING, _WHOLE = range(3)

# A reply is read on the event loop, which must not compile.
_THREAD = ThreadPoolExecutor(1, thread_name_prefix="grammar-gap")


class ThinkingGap:
    def __init__(self, answer: Part) -> None:
        self._answer = answer
        self.may_matter = not isinstance(answer, JsonSchema | FreeText | ToolCalls)
        """Whether `answer_in` compiles, and so needs a thread."""
        self._blank_start: Future[bool] | None = None
        self._gap_length: Future[int] | None = None

    def answer_begun_in(self, text: str) -> str | None:
        """The answer so far, or None while it is not certain where it starts."""
        stripped = text.lstrip(WHITESPACE)
        if isinstance(self._answer, StructuralTag | LazyGrammar) and "" != stripped != text:
            # Free text fits with and without the whitespace to its very end, so the first words must decide.
            self._gap_length = self._gap_length or _THREAD.submit(lambda: len(text) - len(self.answer_in(text)))
            return text[self._gap_length.result() :] if self._gap_length.done() else None
        if self.may_matter and stripped != text:
            self._blank_start = self._blank_start or _THREAD.submit(lambda: any(map(self._fit, WHITESPACE)))
            if not self._blank_start.done() or self._blank_start.result():
                return None
        return stripped or None

    def answer_in(self, text: str) -> str:
        """All that follows the thinking, with as little of its whitespace as the constraint allows."""
        stripped = text.lstrip(WHITESPACE)
        if not self.may_matter or stripped == text:
            return stripped
        longest_gap = min(len(text) - len(stripped), MAX_GAP)
        return max((text[gap:] for gap in range(longest_gap, -1, -1)), key=self._fit)

    def _fit(self, text: str) -> int:
        try:
            parse(self._answer, text)
        except CutOff:
            return _BEGINNING
        except (ValueError, GrammarError):
            return _NO
        return _WHOLE

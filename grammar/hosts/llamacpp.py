"""llama-cpp-python: a logits processor, and a draft model that asks it."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..compiler import CompiledGrammar
from ..constraints import Constraint
from ..errors import GrammarError
from ..vocabulary.encoders import encoder_of
from .driver import Driver
from .outcome import Outcome
from .preparation import Options, Plan

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_LONGEST_DRAFT = 8


class LlamaCppDrafts:
    """A `draft_model` with the drafts of whichever `LlamaCppProcessor` a call has. Any other call gets none."""

    def __init__(self) -> None:
        self._processor: Callable[[], LlamaCppProcessor | None] = lambda: None

    def __call__(self, input_ids: NDArray[np.intc], /, **_: Any) -> NDArray[np.intc]:
        processor = self._processor()
        return np.array(processor._draft(input_ids) if processor else [], np.intc)


class LlamaCppProcessor:
    """Constrains the calls that it is passed to, one after another: `llm(prompt, logits_processor=processor)`.

    Pass it as it is. The host drops a `LogitsProcessorList` without a word when the call also has `logit_bias`.
    """

    def __init__(self, constraint: Constraint | CompiledGrammar, llama: Any, **options: Unpack[Options]) -> None:
        self._plan = Plan.of(constraint, llama, **options)
        self._driver = Driver(self._plan)
        self._llama = weakref.ref(llama)
        self._sampler: weakref.ref[Any] | None = None
        self._seen: NDArray[np.intc] | None = None
        self._prompt_length = 0
        self._driver.encode = encoder_of(weakref.proxy(llama))

    @property
    def error(self) -> GrammarError | None:
        """Why the latest call ended early, if it did."""
        return self._driver.error

    def outcome(self, text: str, finish_reason: str | None) -> Outcome:
        """How the latest call went, given what it returned. The processor is never shown the last token."""
        driver, vocabulary, returned = self._driver.clone(), self._driver.vocabulary, text.encode()
        texts = (token for token in driver.tokens if token < len(vocabulary) and token not in vocabulary.special_ids)
        seen = b"".join(vocabulary.tokens[token] for token in texts)
        if self._seen is None:
            driver.fail("the host never called the processor: with logit_bias, pass it as it is and not in a list")
        elif returned.startswith(seen) and not driver.accept_text(returned[len(seen) :]):
            driver.fail("the host returned text that the constraint forbids")
        elif finish_reason == "stop" and not (returned.startswith(seen) and driver.can_end()):
            driver.cut("a stop string", 0, returned)
        return driver.outcome()

    def copy(self) -> Self:
        """A processor at the same position that shares no state with this one."""
        return copy.copy(self)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _driver=self._driver.clone())
        return twin

    def __call__(self, input_ids: NDArray[np.intc], scores: NDArray[np.single]) -> NDArray[np.single]:
        self._follow(input_ids)
        # The host's scores are one field of an array of structs, which is slow to work on.
        masked = np.array(scores, dtype=np.float32)
        self._driver.apply(masked)
        return masked

    def __iter__(self) -> Iterator[Self]:
        """The host iterates over `logits_processor`."""
        yield self

    def extend(self, others: Iterable[Any]) -> list[Any]:
        """The host adds `logit_bias` with `processors = processors.extend(...)`, so this one returns the list."""
        return [*others, self]

    def _follow(self, ids: NDArray[np.intc]) -> None:
        llama = self._llama()
        draft_model = getattr(llama, "draft_model", None)
        if self._seen is not None and self._continues(self._seen, ids):
            if draft_model is not None:
                # One token was sampled since the last call. The rest is a draft that is not verified yet.
                ids = ids[: len(self._seen) + 1]
            self._catch_up(ids)
        else:
            self._driver.restart(self._plan)
            sampler = getattr(llama, "_sampler", None)
            self._sampler, self._prompt_length = None if sampler is None else weakref.ref(sampler), len(ids)
            if isinstance(draft_model, LlamaCppDrafts):
                draft_model._processor = weakref.ref(self)
                self._driver.set_prompt(ids.tolist())
        self._seen = ids.copy()

    def _draft(self, ids: NDArray[np.intc]) -> list[int]:
        """The ids end with a token that was sampled, and that the host has not shown to the processor yet."""
        if self._seen is None or not self._continues(self._seen, ids):
            return []
        self._catch_up(ids)
        return self._driver.draft(_LONGEST_DRAFT)

    def _continues(self, seen: NDArray[np.intc], ids: NDArray[np.intc]) -> bool:
        # Each call builds its own sampler. The ids alone cannot tell: a new prompt may be the previous output.
        sampler = getattr(self._llama(), "_sampler", None)
        same_call = sampler is None if self._sampler is None else sampler is not None and sampler is self._sampler()
        return same_call and len(ids) > len(seen) and np.array_equal(ids[: len(seen)], seen)

    def _catch_up(self, ids: NDArray[np.intc]) -> None:
        for token in ids[self._prompt_length + len(self._driver.tokens) :].tolist():
            self._driver.accept(token)

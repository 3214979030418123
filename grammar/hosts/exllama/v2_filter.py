"""The ExLlamaV2 filter, for its dynamic, streaming and base generators."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Set
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from threading import Lock
from typing import TYPE_CHECKING, Any

from ...errors import UnsupportedFeature
from ...masks import allowed_ids
from ..call_stack import exllamav2_caller
from ..driver import Driver
from ..preparation import Plan
from . import jobs
from .aggregator import JobFilter
from .healing import accept_healed_text, constrain_healing, healing_choices

if TYPE_CHECKING:
    from typing_extensions import Self

_claim_lock = Lock()


class GrammarFilter(JobFilter):
    """An `ExLlamaV2Filter`. It masks logits directly, or lists token ids when stacked with a filter that cannot."""

    _host_base = "exllamav2.generator.filters:ExLlamaV2Filter"
    background_result: Future[Any] | None

    def __init__(self, plan: Plan, model: Any, tokenizer: Any) -> None:
        super().__init__(model, tokenizer)  # type: ignore[call-arg]
        constrain_healing(import_module("exllamav2.generator").ExLlamaV2DynamicJob)
        self._plan = plan
        self._driver = Driver(plan)
        self._job: Any = None
        self._stream: Any = None
        self._end_alias: int | None = None
        self._healing: dict[int, int | None] | None = None
        # An id beyond the logits would make the host write out of bounds, and a tokenizer can have such ids.
        config = getattr(model, "config", None) or getattr(tokenizer, "config", None)
        self._width: int = getattr(config, "vocab_size", len(plan.vocabulary))

    def __copy__(self) -> Self:
        twin = super().__copy__()
        twin.background_result = twin._job = None
        return twin

    def clone(self, c: Self | None = None) -> Self:
        """An independent filter at the same position."""
        twin = copy.copy(self)
        if c is None:
            return twin
        vars(c).update(vars(twin))
        return c

    def begin(self, prefix_str: Any = "") -> None:
        """Start a generation. Called by hand, `prefix_str` is text that the constraint continues from."""
        host, is_base_generator, unhealed = exllamav2_caller() or (None, False, None)
        if hasattr(host, "sequences"):
            self._begin_job(host)
            return
        self.background_drop()
        self._job = self._stream = self._end_alias = self._healing = None
        if host is None:
            self._driver = Driver(replace(self._plan, prefix=self._plan.prefix + (prefix_str or "")))
            return
        if getattr(host, "banned_strings", None):
            raise UnsupportedFeature("banned strings rewind the generator without telling its filters")
        self._driver.restart(self._plan)
        if is_base_generator:
            # The base generator feeds its pad token in place of the stop token.
            self._end_alias = host.tokenizer.pad_token_id
        else:
            self._stream = host
        # These two generators pass the piece that is being healed, and then filter the healing step too.
        if unhealed is not None:
            self._healing = healing_choices(self._driver, int(unhealed))

    def feed(self, token: Any) -> None:
        self.background_drop()
        token, driver, job = int(token), self._driver, self._job
        if self._healing is not None:
            token, self._healing = self._healing.get(token, token), None
            if token is None:
                return
        driver.accept(driver.vocabulary.eos_ids[0] if token == self._end_alias else token)
        if not driver.is_over:
            if job is not None:
                jobs.write_matched_text(driver, job)
            if stopper := job or self._stream:
                jobs.watch_stop_conditions(driver, stopper)
        elif job is not None:
            if driver.is_finished:
                jobs.check_min_length(driver, job, job.new_tokens)
            jobs.end_job(driver, job, token)

    def next(self) -> tuple[list[int], list[int]]:
        """The allowed tokens in order, and the tokens that end the output."""
        driver = self._driver
        ends = [token for token in driver.vocabulary.eos_ids if token < self._width]
        if self._healing is not None:
            return sorted(token for token in self._healing if token < self._width), ends
        allowed = allowed_ids(driver.mask())
        allowed = allowed[: allowed.searchsorted(self._width)]
        if not len(allowed):
            driver.fail("the constraint allows only tokens that the model has no logits for")
        # The sampler returns a lone token as it is, even when it is banned.
        return (ends[:1] if driver.is_over else allowed.tolist()), ends

    def use_background_worker(self) -> bool:
        return True

    def can_mask_logits(self) -> bool:
        # Only `next` can name end tokens. A job is ended directly, so its stack never changes path midway.
        return self._healing is None and not (self._job is None and self._driver.is_over)

    def prepare_logit_mask(self) -> bool:
        self._driver.mask()
        return True

    def mask_logits(self, logits: Any) -> Any:
        self._driver.apply(logits)
        return logits

    def background_next(self, pool: ThreadPoolExecutor) -> None:
        # The host asks for a list whenever the stack disagrees on threads, and may then want the mask after all.
        self.background_prepare_logit_mask(pool)

    def background_prepare_logit_mask(self, pool: ThreadPoolExecutor) -> None:
        self.background_drop()
        if self._driver.is_slow:
            self.background_result = pool.submit(self.prepare_logit_mask)
        else:
            # The GPU is busy with the forward pass by now, so this thread has time to spare too.
            self.prepare_logit_mask()

    def background_drop(self) -> None:
        pending, self.background_result = self.background_result, None
        if pending is not None:
            pending.result()

    def get_next(self, mask: bool = False) -> Any:
        """What the sampler calls. The driver keeps the mask, wherever it was computed."""
        self.background_drop()
        if mask:
            return self.prepare_logit_mask()
        allowed, ends = self.next()
        return _SamplerSet(allowed, self._driver, ends), set(ends)

    def _begin_job(self, job: Any) -> None:
        with _claim_lock:
            other = self._job
            taken = other not in (None, job) and not other.is_finished and other in other.generator.active_jobs
            ours = self._give_copy_to(job) if taken else self
            ours._job = job
        ours._stream = ours._end_alias = ours._healing = ours._sent = None
        ours._driver.restart(self._plan_for(job))
        if job.prefix_token is not None:
            accept_healed_text(ours._driver, job)

    def _follows(self, job: Any) -> bool:
        return job is self._job  # The host begins a filter only once it has the logits of the first token.

    def _plan_for(self, job: Any) -> Plan:
        # The host stops early by the length of its draft.
        return self._plan.within(job.max_new_tokens - job.generator.num_draft_tokens)


class _SamplerSet(set[int]):
    """Allowed tokens as the sampler gets them, mending two things that it does to a plain set."""

    def __init__(self, tokens: Iterable[int], driver: Driver, ends: list[int]) -> None:
        super().__init__(tokens)
        self._driver = driver
        self._ends = ends

    def __contains__(self, token: object) -> bool:
        # `filter_prefer_eos` forces the end token if it is found here, which would stop \d+ after one digit.
        return token not in self._ends and super().__contains__(token)

    def __and__(self, other: Set[object]) -> _SamplerSet:
        # An empty intersection with another filter's set would fail an assertion, and with it the whole batch.
        common = self.intersection(other)
        if not common and not self._driver.is_over:
            self._driver.fail("the constraint and another filter on the job allow no token in common")
        return _SamplerSet(common or self._ends[:1], self._driver, self._ends)

    def __rand__(self, other: Any) -> Any:
        return self & other

"""ExLlamaV3: its filter, and the aggregator with TabbyAPI's signatures."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from ...compiler import CompiledGrammar
from ...constraints import Choice, Constraint, Ebnf, Regex
from ...errors import GrammarError
from ..driver import Driver
from ..logits import apply_to_row
from ..outcome import Outcome
from ..preparation import Options, Plan
from . import jobs
from .aggregator import Aggregator, JobFilter, schema_constraint
from .healing import accept_healed_text, constrain_healing

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class TriggerOptions(Options, total=False):
    prefix_str: str | None
    """ExLlamaV3's name for `prefix`."""
    eos_after_completed: bool
    """With False, the job goes on unconstrained once the text is complete, until the next trigger."""


class GrammarFilter(JobFilter):
    """An exllamav3 `Filter` with packed masks and native rewind, where the release has them."""

    _host_base = "exllamav3.generator.filter:Filter"
    job: Any
    is_active: bool
    trigger_token: int | None
    eos_after_completed: bool
    vocab_size: int | None

    def __init__(self, plan: Plan, tokenizer: Any, trigger_token: int | None, eos_after_completed: bool) -> None:
        super().__init__(tokenizer, trigger_token, plan.prefix or None, eos_after_completed)  # type: ignore[call-arg]
        self._plan = plan
        self._driver = Driver(plan)
        self._tensor: Any = None
        self._packs = hasattr(import_module("exllamav3").Job, "get_pinned_logit_bitmask")
        self._last_position = 0
        self._completed = self._awaits_healing = self._in_background = False

    def __copy__(self) -> Self:
        twin = super().__copy__()
        twin._tensor = None
        if "_journal" in vars(self):
            vars(twin)["_journal"] = vars(self)["_journal"].copy()
        return twin

    @property
    def error(self) -> GrammarError | None:
        self._notice_suspension()
        return super().error

    def outcome(self) -> Outcome:
        self._notice_suspension()
        return super().outcome()

    def _notice_suspension(self) -> None:
        job = self.job
        if job is not None and job.is_finished and getattr(job, "filters_suspended", False) and not self._completed:
            self._driver.fail("constrain_output_now() switched the job's filters off")

    def attach(self, job: Any) -> None:
        if self.job not in (None, job) and not self.job.is_finished:
            # The host goes on to reset this instance, so it is the earlier job that gets the copy.
            self._give_copy_to(self.job)
        super().attach(job)  # type: ignore[misc]
        self._awaits_healing = job.new_tokens < 0 and self.trigger_token is None
        if self._awaits_healing:
            constrain_healing(job.__class__)

    def reset(self) -> None:
        job = self.job
        self._driver.restart(self._plan if job is None else self._plan_for(job))
        self._completed, self._sent = False, None
        if job is not None:
            self._last_position = len(job.sequences[0].input_ids) + job.max_new_tokens

    def _follows(self, job: Any) -> bool:
        return self.is_active and not self._awaits_healing

    def _plan_for(self, job: Any) -> Plan:
        # Releases without `rq_margin` may stop early by the length of their draft, but always sample once.
        limit = max(job.max_new_tokens - (0 if hasattr(job, "rq_margin") else job.generator.num_draft_tokens), 1)
        # A triggered filter is reset while its trigger is fed, before the job has counted that token.
        used = max(job.new_tokens, 0) + (self.trigger_token is not None)
        # A budget counts the end token, which the job need not sample unless it has banned strings.
        return self._plan.within(limit - used + (not job.banned_strings))

    def _driver_at_start_of(self, job: Any) -> Driver | None:
        return super()._driver_at_start_of(job) if self.trigger_token is None else None

    def get_next_logit_mask(self) -> Any:
        import torch

        if self._awaits_healing:
            self._awaits_healing = False
            accept_healed_text(self._driver, self.job)
        mask = self._driver.mask()
        if not self._packs:
            dense = np.zeros(self.vocab_size or 32 * len(mask), np.float32)  # numpy is slow in half precision
            apply_to_row(dense, mask)
            return torch.from_numpy(dense).half()[None]
        if self._tensor is None:
            self._tensor = torch.from_numpy(mask)[None]
        return self._tensor

    def accept_token(self, token: int) -> None:
        driver, job = self._driver, self.job
        driver.accept(token)
        # The host asks several times in a step and needs the same answer, so it changes only here.
        self._in_background = driver.is_slow
        if job is None:
            self._completed = driver.must_end()
            return
        if job.is_requeued:  # Some releases lose a token of their limit at each requeue.
            job.max_new_tokens = self._last_position - len(job.sequences[0].input_ids)
        if driver.is_over:
            self._completed = True
            if self.eos_after_completed or not driver.is_finished or token in job.stop_tokens:
                jobs.end_job(driver, job, token)
                _lift_limits(job)
            return
        jobs.write_matched_text(driver, job)
        self._completed = token not in job.stop_tokens and driver.must_end() and self._completes_now()
        if self._completed and self.eos_after_completed:
            _lift_limits(job)
        else:
            jobs.watch_stop_conditions(driver, job)

    def _completes_now(self) -> bool:
        """Whether to stop filtering without sampling the end token, which is all that is left."""
        driver, job = self._driver, self.job
        if not self.eos_after_completed:
            return driver.error is None  # A failure needs the end token to end the job.
        jobs.check_min_length(driver, job, job.new_tokens + 1)
        # The host skips its search for banned strings on a token that ends the job.
        return driver.error is not None or not job.banned_strings

    def is_completed(self) -> bool:
        return self._completed

    def rollback_tokens(self, num_tokens: int) -> bool:
        if num_tokens > len(self._driver.tokens):
            return False
        self._driver.rollback(num_tokens)
        self._completed = False
        return True

    def use_background_worker(self) -> bool:
        """Only while masks take longer than the handoff. Either way the host overlaps them with the forward pass."""
        return self._in_background


def _lift_limits(job: Any) -> None:
    """Keep a job that ends on the token being fed from also being reported as cut short, or from being requeued."""
    beyond = job.new_tokens + job.generator.num_draft_tokens + 2
    job.max_new_tokens, job.max_rq_tokens = max(job.max_new_tokens, beyond), max(job.max_rq_tokens, beyond)


class ExLlamaV3Grammar(Aggregator[GrammarFilter]):
    """Collects the constraints of one ExLlamaV3 generation. Pass `filters` to the job.

    With `trigger_token_id`, a constraint starts after that token. Each method returns the filter, or None if the
    constraint was skipped. Constraints with the same trigger become one filter that enforces them all.
    """

    def add(
        self,
        constraint: Constraint | CompiledGrammar,
        tokenizer: Any = None,
        trigger_token_id: int | None = None,
        **options: Unpack[TriggerOptions],
    ) -> GrammarFilter | None:
        """Add any constraint, or a grammar that is already compiled."""
        return self._add_for(lambda: constraint, tokenizer, trigger_token_id, options)

    def add_json_schema_filter(
        self, schema: Any, tokenizer: Any, trigger_token_id: int | None = None, **options: Unpack[TriggerOptions]
    ) -> GrammarFilter | None:
        return self._add_for(lambda: schema_constraint(schema), tokenizer, trigger_token_id, options)

    def add_regex_filter(
        self, pattern: str, tokenizer: Any, trigger_token_id: int | None = None, **options: Unpack[TriggerOptions]
    ) -> GrammarFilter | None:
        return self._add_for(lambda: Regex(pattern), tokenizer, trigger_token_id, options)

    def add_choice_filter(
        self,
        choices: Iterable[str],
        tokenizer: Any,
        trigger_token_id: int | None = None,
        **options: Unpack[TriggerOptions],
    ) -> GrammarFilter | None:
        return self._add_for(lambda: Choice(choices), tokenizer, trigger_token_id, options)

    def add_grammar_filter(
        self,
        grammar_string: str,
        tokenizer: Any,
        trigger_token_id: int | None = None,
        **options: Unpack[TriggerOptions],
    ) -> GrammarFilter | None:
        """Add a grammar in GBNF, Lark or KBNF. The dialect is detected."""
        return self._add_for(lambda: Ebnf(grammar_string), tokenizer, trigger_token_id, options)

    def _add_for(
        self,
        make_constraint: Callable[[], Constraint | CompiledGrammar],
        tokenizer: Any,
        trigger: int | None,
        options: TriggerOptions,
    ) -> GrammarFilter | None:
        ends_job = options.pop("eos_after_completed", True)
        if prefix := options.pop("prefix_str", None):
            options["prefix"] = prefix

        def make_filter(plan: Plan) -> GrammarFilter:
            return GrammarFilter(plan, tokenizer, trigger, ends_job)

        return self._add(make_constraint, tokenizer, options, make_filter, scope=(trigger, ends_job))

"""ExLlamaV3: its filter, and the aggregator with TabbyAPI's signatures."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ...compiler import CompiledGrammar
from ...constraints import Choice, Constraint, Ebnf, Regex
from ...errors import GrammarError
from ..driver import Driver
from ..outcome import Outcome
from ..preparation import Options, Plan
from . import jobs
from .aggregator import Aggregator, JobFilter, schema_constraint

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class TriggerOptions(Options, total=False):
    prefix_str: str | None
    """ExLlamaV3's name for `prefix`."""
    eos_after_completed: bool
    """With False, the job goes on unconstrained once the text is complete, until the next trigger."""


class GrammarFilter(JobFilter):
    """An exllamav3 `Filter` with packed masks and native rewind."""

    _host_base = "exllamav3.generator.filter:Filter"
    job: Any
    trigger_token: int | None
    eos_after_completed: bool
    _journal: list[Any]

    def __init__(self, plan: Plan, tokenizer: Any, trigger_token: int | None, eos_after_completed: bool) -> None:
        super().__init__(tokenizer, trigger_token, plan.prefix or None, eos_after_completed)  # type: ignore[call-arg]
        self._plan = plan
        self._driver = Driver(plan)
        self._tensor: Any = None
        self._completed = self._ends_job = self._awaits_healing = self._in_background = False

    def __copy__(self) -> Self:
        twin = super().__copy__()
        twin._journal, twin._tensor = self._journal.copy(), None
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

    def reset(self) -> None:
        plan, job = self._plan, self.job
        if job is not None:
            # A triggered filter is reset while its trigger is fed, before the job has counted that token.
            plan = plan.within(job.max_new_tokens - max(job.new_tokens, 0) - (self.trigger_token is not None))
        self._driver.restart(plan)
        self._completed = self._ends_job = False

    def get_next_logit_mask(self) -> Any:
        if self._awaits_healing:
            self._awaits_healing = False
            jobs.accept_healed_text(self._driver, self.job)
        mask = self._driver.mask()
        if self._tensor is None:
            import torch

            self._tensor = torch.from_numpy(mask)[None]
        return self._tensor

    def accept_token(self, token: int) -> None:
        driver, job = self._driver, self.job
        driver.accept(token)
        # The host asks several times in a step and needs the same answer, so it changes only here.
        self._in_background = driver.is_slow
        if job is None:
            self._completed = driver.must_end()
        elif driver.is_over:
            self._completed = True
            self._ends_job = self.eos_after_completed or not driver.is_finished or token in job.stop_tokens
            if self._ends_job:
                jobs.end_job(driver, job, token)
        else:
            self._completed = token not in job.stop_tokens and driver.must_end() and self._completes_now()
            if not (self._completed and self.eos_after_completed):
                jobs.watch_stop_conditions(driver, job)

    def _completes_now(self) -> bool:
        """Whether to end without sampling the end token, which is all that is left."""
        driver, job = self._driver, self.job
        if self.eos_after_completed:
            jobs.check_min_length(driver, job, job.new_tokens + 1)
        self._ends_job = driver.error is not None
        # The host skips its search for banned strings on a token that ends the job.
        return self._ends_job or not (self.eos_after_completed and job.banned_strings)

    def feed(self, token: int) -> bool:
        return super().feed(token) or self._ends_job  # type: ignore[misc]

    def is_completed(self) -> bool:
        return self._completed

    def rollback_tokens(self, num_tokens: int) -> bool:
        if num_tokens > len(self._driver.tokens):
            return False
        self._driver.rollback(num_tokens)
        self._completed = self._ends_job = False
        return True

    def use_background_worker(self) -> bool:
        """Only while masks take longer than the handoff. Either way the host overlaps them with the forward pass."""
        return self._in_background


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

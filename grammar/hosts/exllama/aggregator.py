"""What the filters of the two ExLlamas, and the objects that collect them for a job, have in common."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Sequence
from itertools import takewhile
from operator import eq
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from loguru import logger

from ...compiler import CompiledGrammar
from ...constraints import Constraint, JsonSchema
from ...errors import GrammarError
from ...limits import Limits
from ...schema.wrapper import wraps_a_schema
from ...vocabulary.encoders import encoder_of
from ..binding import HostSubclass
from ..driver import Driver
from ..outcome import Outcome
from ..preparation import Options, Plan

if TYPE_CHECKING:
    from typing_extensions import Self


class JobFilter(HostSubclass):
    """A filter that serves one job at a time."""

    _plan: Plan
    _driver: Driver
    _sent: list[tuple[int, list[int]]] | None = None
    """The drafts that passes have checked, each with its place in the output. None until the job is asked for one."""

    @property
    def error(self) -> GrammarError | None:
        """Why the latest job ended early, if it did."""
        return self._driver.error

    def outcome(self) -> Outcome:
        """How the latest job stands."""
        return self._driver.outcome()

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _driver=self._driver.clone(), _sent=None)
        return twin

    def _plan_for(self, job: Any) -> Plan:
        """The plan, within the tokens that the job has left."""
        raise NotImplementedError

    def _follows(self, job: Any) -> bool:
        """Whether the driver stands where the job's next token will be sampled."""
        raise NotImplementedError

    def _draft(self, job: Any, count: int) -> list[int]:
        if not self._follows(job):
            return []
        driver = self._driver
        if self._sent is None:
            self._sent, ids = [], job.sequences[0].sequence_ids.torch()[0].tolist()
            driver.encode = encoder_of(job.generator.tokenizer)
            driver.set_prompt(ids[: len(ids) - len(driver.tokens)])
        return driver.draft(count)

    def _note_sent(self, draft: list[int]) -> None:
        assert self._sent is not None
        self._sent.append((len(self._driver.tokens), draft))

    def _driver_at_start_of(self, job: Any) -> Driver | None:
        """A driver to look ahead with, or None if the job's first tokens are free."""
        driver = Driver(self._plan, quiet=True)
        driver.restart(self._plan_for(job))
        return driver

    def _give_copy_to(self, job: Any) -> Self:
        """Keep two running jobs from sharing this filter. They may share the list too, so it is replaced."""
        twin = copy.copy(self)
        job.filters = [twin if other is self else other for other in job.filters]
        return twin


FilterT = TypeVar("FilterT", bound=JobFilter)


class Aggregator(Generic[FilterT]):
    """Collects the constraints of one generation. Pass `filters` to the job."""

    def __init__(
        self,
        *,
        engine: str | Sequence[str] | None = None,
        limits: Limits | None = None,
        on_error: Literal["raise", "skip"] = "raise",
    ) -> None:
        """`on_error="skip"` logs a constraint that does not compile, and leaves the output without it."""
        if on_error not in ("raise", "skip"):
            raise ValueError(f'on_error must be "raise" or "skip", not {on_error!r}')
        self.filters: list[Any] = []
        self._defaults = Options(engine=engine, limits=limits)
        self._on_error = on_error
        self._by_scope: dict[Hashable, FilterT] = {}

    @property
    def error(self) -> GrammarError | None:
        """Why the job ended early, if it did."""
        return next((ours.error for ours in self._by_scope.values() if ours.error), None)

    def outcome(self) -> Outcome:
        """How the job stands, over all the constraints."""
        outcomes = [ours.outcome() for ours in self._by_scope.values()]
        return Outcome(
            complete=all(outcome.complete for outcome in outcomes),
            error=self.error,
            was_shaped=any(outcome.was_shaped for outcome in outcomes),
        )

    def draft_counts(self) -> tuple[int, int]:
        """How many of the grammar's drafted tokens the latest job's passes have checked, and how many they kept."""
        drafted = kept = 0
        for ours in self._by_scope.values():
            for start, draft in ours._sent or ():
                written = ours._driver.tokens[start : start + len(draft)]
                drafted += len(draft)
                kept += sum(takewhile(bool, map(eq, draft, written)))
        return drafted, kept

    def _add(
        self,
        make_constraint: Callable[[], Constraint | CompiledGrammar],
        tokenizer: Any,
        options: Options,
        make_filter: Callable[[Plan], FilterT],
        scope: Hashable = None,
    ) -> FilterT | None:
        """Constraints of one scope cover the same stretch of output, so they are merged into one filter."""
        options = {**self._defaults, **{name: value for name, value in options.items() if value is not None}}  # type: ignore[typeddict-item]
        earlier = self._by_scope.get(scope)
        if earlier not in self.filters:
            earlier = None
        try:
            plan = Plan.of(make_constraint(), tokenizer, **options)
            added = make_filter(earlier._plan.intersected(plan, options["limits"]) if earlier else plan)
        except GrammarError as error:
            if self._on_error == "raise":
                raise
            logger.warning("Skipping a constraint, so the output will not follow it: {}", error)
            return None
        if earlier:
            self.filters.remove(earlier)
        self.filters.append(added)
        self._by_scope[scope] = added
        return added


def schema_constraint(schema: Any) -> JsonSchema:
    """A request's schema, out of OpenAI's wrapper if it is in one."""
    if wraps_a_schema(schema):
        schema = schema["schema"]
    return schema if isinstance(schema, JsonSchema) else JsonSchema(schema)

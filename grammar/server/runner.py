"""What the scheduler and a model say to each other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from .. import CompiledGrammar, GenerationFailed, Outcome, Trace, Vocabulary

FinishReason = Literal["stop", "length"]


@dataclass(frozen=True, kw_only=True)
class Sampling:
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    frequency_penalty: float = 0.0
    presence_penalty: float = 0.0
    seed: int | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    """One sequence to generate."""

    prompt_ids: Sequence[int]
    max_tokens: int
    sampling: Sampling
    grammar: CompiledGrammar | None = None
    budget: int | None = None
    """The tokens within which the grammar must finish."""
    count_drafts: Callable[[int, int], None] | None = None
    """Told how many drafted tokens were checked, and how many of them were kept."""
    top_logprobs: int | None = None
    """With a number, each token comes with its log probability and with that many of the likeliest tokens."""
    trace: bool = False


@dataclass(frozen=True)
class TokenLogprobs:
    """The model's own log probabilities at one token, before the mask, penalties and temperature."""

    token_id: int
    logprob: float
    likeliest: Sequence[tuple[int, float]]
    text_offset: int = 0
    """In characters of the output. The transcript knows it."""


@dataclass(frozen=True)
class Progress:
    """New tokens of one job. A finish reason or an error is the job's last word."""

    job: Job
    token_ids: Sequence[int] = ()
    finish_reason: FinishReason | None = None
    error: BaseException | None = None
    outcome: Outcome | None = None
    """How the output stands against its constraint, with a finish reason."""
    logprobs: Sequence[TokenLogprobs] = ()
    """One for each token, if the job asks for them."""
    trace: Trace | None = None
    """With a finish reason, if the job asks for it."""


def last_progress(job: Job, token_ids: Sequence[int], outcome: Outcome, *, cut_off: bool) -> Progress:
    """Only the token limit excuses output that does not satisfy its constraint."""
    error = outcome.error
    if not (error or outcome.complete or cut_off):
        error = GenerationFailed("the output ended before it satisfied the constraint")
    return Progress(job, token_ids, "length" if cut_off else "stop", error, outcome)


class Model(Protocol):
    """A loaded model. Its methods are called from the scheduler's thread alone."""

    vocabulary: Vocabulary
    context_length: int
    has_logprobs: bool

    def start(self, job: Job, /) -> None:
        """Take on a job. An exception fails that job only."""

    def step(self) -> list[Progress]:
        """Advance the jobs by one forward pass. A job may report several times, in order."""

    def cancel(self, job: Job, /) -> None:
        """Forget a job, if it is still running."""

    def close(self) -> None:
        """Free the model."""

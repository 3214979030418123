"""Token healing, in which the host replaces the prompt's last token with one that starts with the same text."""

from __future__ import annotations

from functools import cache, wraps
from typing import Any

from ...masks import allowed_ids
from ...vocabulary.prefixes import index_for
from ..driver import Driver
from .aggregator import JobFilter

# Not -inf, which ExLlamaV3 may take for the fault of a kernel.
_EXCLUDED = -1e4


def healing_choices(driver: Driver, unhealed: int) -> dict[int, int | None]:
    """The tokens that may replace the prompt's last, each with the token that spells what it adds."""
    vocabulary = driver.vocabulary
    choices: dict[int, int | None] = {unhealed: None}
    if unhealed in vocabulary.special_ids:
        return choices
    start, index = vocabulary.tokens[unhealed], index_for(vocabulary)
    allowed = set(allowed_ids(driver.mask()).tolist())
    for token in index.extensions_of(start):
        added = vocabulary.tokens[token][len(start) :]
        # The host cuts the prompt's text off the new token by characters, so it cannot add a part of one.
        if index.ids.get(added) in allowed and added.decode(errors="ignore").encode() == added:
            choices[token] = index.ids[added]
    return choices


@cache
def constrain_healing(job_class: Any) -> None:
    """Have jobs that hold one of our filters heal within its constraint.

    A job asks no filter about that step, and ExLlamaV2's calls none before it, so the class's method is wrapped.
    """
    receive_logits = job_class.receive_logits

    @wraps(receive_logits)
    def receive_masked_logits(job: Any, logits: Any, *args: Any, **kwargs: Any) -> Any:
        for ours in job.filters if job.new_tokens < 0 else ():
            if isinstance(ours, JobFilter) and (driver := ours._driver_at_start_of(job)):
                choices = healing_choices(driver, int(job.prefix_token[0]))
                kept = [token for token in choices if token < logits.shape[-1]]
                free, logits = logits, logits.new_full(logits.shape, _EXCLUDED)
                logits[..., kept] = free[..., kept]
        return receive_logits(job, logits, *args, **kwargs)

    job_class.receive_logits = receive_masked_logits


def accept_healed_text(driver: Driver, job: Any) -> None:
    """Account for what healing added to the prompt's last token. A job feeds that step to no filter."""
    tokens = driver.vocabulary.tokens
    original, healed = int(job.prefix_token[0]), int(job.sequences[0].sequence_ids.torch()[0, -1])
    added = b"" if healed == original else tokens[healed][len(tokens[original]) :]
    if added and not driver.accept_text(added):
        driver.fail(f"a ban left token healing only {added!r} to begin with, which the constraint forbids")

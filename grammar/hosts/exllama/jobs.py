"""What the jobs of the two ExLlamas have in common: stop conditions, held text and token healing."""

from __future__ import annotations

from typing import Any

from ..call_stack import exllama_results
from ..driver import Driver


def accept_healed_text(driver: Driver, job: Any) -> None:
    """Account for what token healing added to the prompt's last token. No filter sees that step."""
    tokens = driver.vocabulary.tokens
    original, healed = int(job.prefix_token[0]), int(job.sequences[0].sequence_ids.torch()[0, -1])
    added = b"" if healed == original else tokens[healed][len(tokens[original]) :]
    if added and not driver.accept_text(added):
        driver.fail(f"token healing began the output with {added!r}, which the constraint forbids: turn healing off")


def end_job(driver: Driver, job: Any, token: int) -> None:
    """Have the job end on the token being fed, whatever its stop conditions are. A stop token adds no text."""
    job.stop_tokens.add(token)
    if driver.is_finished and job.held_text:
        _release_held_text(driver, job)


def _release_held_text(driver: Driver, job: Any) -> None:
    """Stream the text held as a possible start of a stop string, which a stop token would drop."""
    results = exllama_results()
    if results is None:
        driver.fail(f"the host dropped the last of the text, {job.held_text!r}, as a possible start of a stop string")
        return
    result = {"job": job, "stage": "streaming", "eos": False, "serial": job.serial_number, "text": job.held_text}
    results.append(result if job.identifier is None else {**result, "identifier": job.identifier})
    job.full_completion += job.held_text
    job.held_text = ""


def check_min_length(driver: Driver, job: Any, text_tokens: int) -> None:
    if text_tokens < job.min_new_tokens:
        driver.fail(
            f"the constraint allows no more text, so min_new_tokens={job.min_new_tokens} is out of reach", complete=True
        )


def watch_stop_conditions(driver: Driver, job: Any) -> None:
    """Tell the driver if a job, or a streaming generator, is about to cut the output at the newest token."""
    tokens, vocabulary = driver.tokens, driver.vocabulary
    if tokens[-1] in job.stop_tokens:
        driver.cut(f"stop token {tokens[-1]}", len(tokens) - 1)
        return
    if not job.stop_strings:
        return

    def shown(token: int) -> bytes:
        return vocabulary.tokens[token] if job.decode_special_tokens or token not in vocabulary.special_ids else b""

    stops = [stop.encode(errors="replace") for stop in job.stop_strings if stop]
    first = len(tokens) - 1
    tail = shown(tokens[first])
    needed = len(tail) + max(map(len, stops), default=0)
    while first and len(tail) < needed:
        first -= 1
        tail = shown(tokens[first]) + tail
    found = [(tail.find(stop), stop) for stop in stops if stop in tail]
    if not found:
        return
    index, stop = min(found)
    while index >= len(shown(tokens[first])):
        index -= len(shown(tokens[first]))
        first += 1
    driver.cut(f"the stop string {stop.decode()!r}", first, shown(tokens[first])[:index])

"""What the jobs of the two ExLlamas have in common: stop conditions and held text."""

from __future__ import annotations

import codecs
from typing import Any

from ..call_stack import exllama_results
from ..driver import Driver


class _HeldText(str):
    """A job's held text, which takes `following` in place of the next piece that the job adds to it."""

    following: str | None

    def __add__(self, piece: str) -> str:
        following, self.following = self.following, None
        return super().__add__(piece if following is None else following)


def write_matched_text(driver: Driver, job: Any) -> None:
    """Have the job write, for the token being fed, the very text that the constraint has matched.

    Its own pieces have U+FFFD for part of a character, which it does not always repair, and added tokens undecoded.
    """
    token, vocabulary = driver.tokens[-1], driver.vocabulary
    if token in vocabulary.special_ids:
        return
    piece = vocabulary.tokens[token]
    job.held_text = held = _HeldText(job.held_text)
    if piece.isascii():
        held.following = piece.decode()
        return
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    decoder.decode(b"".join(vocabulary.tokens[earlier] for earlier in driver.tokens[-4:-1]))
    held.following = decoder.decode(piece)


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

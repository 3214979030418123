"""One thread that advances every running sequence in turn, with a bounded queue before it."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from loguru import logger

from .. import GrammarError
from ..api import RequestError
from .runner import FinishReason, Job, Model, Progress, TokenLogprobs
from .transcript import Transcript


@dataclass(frozen=True)
class Update:
    """New text of one sequence. A finish reason or an error is its last update."""

    index: int
    text: str = ""
    finish_reason: FinishReason | None = None
    error: RequestError | None = None
    shaped: bool = False
    logprobs: Sequence[TokenLogprobs] = ()


@dataclass(eq=False)
class Task:
    """A job, and where its text goes. `deliver` is called from the scheduler's thread."""

    index: int
    job: Job
    transcript: Transcript
    deliver: Callable[[Update], None]
    cancelled: bool = False

    def fail(self, error: RequestError) -> None:
        self.deliver(Update(self.index, error=error))


def _unloaded() -> RequestError:
    return RequestError("the model was unloaded", code="model_not_loaded", status=503)


def _failure(error: BaseException) -> RequestError:
    if isinstance(error, GrammarError):
        return RequestError(error.message, error.place, code="constraint_failed")
    # The message of a foreign error might quote a prompt.
    logger.error("Generation failed with {}", type(error).__name__)
    return RequestError(f"generation failed with {type(error).__name__}", code="internal_error", status=500)


class Scheduler:
    def __init__(self, model: Model, *, slots: int, queue_size: int) -> None:
        self._model = model
        self._slots = slots
        self._capacity = slots + queue_size
        self._waiting: deque[Task] = deque()
        self._running: dict[Job, Task] = {}
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="grammar-scheduler", daemon=True)
        self._thread.start()

    def load(self) -> dict[str, int]:
        return {"running": len(self._running), "waiting": len(self._waiting)}

    def submit(self, tasks: Sequence[Task]) -> None:
        """Queue all of the tasks, or none."""
        if len(tasks) > self._capacity:
            raise RequestError(f"this server has room for {self._capacity} sequences, not {len(tasks)}", field="n")
        with self._changed:
            if self._closed:
                raise _unloaded()
            if len(self._running) + len(self._waiting) + len(tasks) > self._capacity:
                raise RequestError("the queue is full; try again later", code="queue_full", status=429)
            self._waiting.extend(tasks)
            self._changed.notify()

    def cancel(self, tasks: Sequence[Task]) -> None:
        """Free the tasks' places: in the queue at once, and in the batch at the next token."""
        with self._changed:
            for task in tasks:
                task.cancelled = True
            self._waiting = deque(task for task in self._waiting if not task.cancelled)

    def close(self) -> None:
        """Fail whatever is unfinished, and free the model. Blocks until the current step is over."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while self._wait_for_work():
            self._admit()
            try:
                self._advance()
            except Exception as error:  # The forward pass is shared, so its failure is every running task's.
                failure = _failure(error)
                for task in list(self._running.values()):
                    self._fail(task, failure)
        for task in (*self._running.values(), *self._waiting):
            task.fail(_unloaded())
        self._running.clear()
        self._waiting.clear()
        self._model.close()
        del self._model

    def _wait_for_work(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._waiting or self._running)
            return not self._closed

    def _admit(self) -> None:
        """Start one task, so that a burst of prompts never stalls the running ones for long."""
        with self._changed:
            if not self._waiting or len(self._running) >= self._slots:
                return
            task = self._waiting.popleft()
            self._running[task.job] = task
        try:
            self._model.start(task.job)
        except Exception as error:
            self._fail(task, _failure(error))

    def _advance(self) -> None:
        for task in [task for task in self._running.values() if task.cancelled]:
            self._retire(task)
        for progress in self._model.step() if self._running else ():
            if progress.job in self._running:
                self._report(self._running[progress.job], progress)

    def _report(self, task: Task, progress: Progress) -> None:
        error, text = progress.error, ""
        if error is None:
            try:
                text = task.transcript.push(progress.token_ids, progress.logprobs)
            except Exception as raised:  # The engine's, so it concerns this task only.
                error = raised
        reason = "stop" if task.transcript.stopped else progress.finish_reason
        if error is not None:
            self._fail(task, _failure(error))
        elif reason is not None:
            self._retire(task)
            shaped = progress.outcome is not None and progress.outcome.was_shaped
            text += task.transcript.finish()
            task.deliver(Update(task.index, text, reason, shaped=shaped, logprobs=task.transcript.take_logprobs()))
        elif text:
            task.deliver(Update(task.index, text, logprobs=task.transcript.take_logprobs()))

    def _fail(self, task: Task, error: RequestError) -> None:
        with suppress(Exception):  # The model may be past cancelling, but the client must hear and this thread live.
            self._retire(task)
        task.fail(error)

    def _retire(self, task: Task) -> None:
        del self._running[task.job]
        self._model.cancel(task.job)

"""Token ids to text, up to a stop string."""

from __future__ import annotations

import codecs
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from .. import CompiledGrammar, Guide, Vocabulary
from .runner import TokenLogprobs


class Transcript:
    """The text of one sequence, released once it can no longer turn out to be a stop string.

    Under a grammar a stop string counts only where the output is then complete, so a finished reply always
    satisfies its constraint.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        grammar: CompiledGrammar | None = None,
        *,
        stop: Iterable[str] = (),
        stop_at: str | None = None,
        hide_special: bool = False,
    ) -> None:
        self.stopped = False
        self.token_count = 0
        self._vocabulary = vocabulary
        self._hidden: Collection[int] = vocabulary.special_ids if hide_special else vocabulary.eos_ids
        # For each stop string, how many of its bytes stay in the output.
        self._stops = {text.encode(): 0 for text in stop if text}
        if stop_at:
            self._stops[stop_at.encode()] = len(stop_at.encode())
        self._guide = Guide(grammar) if grammar and self._stops else None
        self._data = bytearray()
        self._starts: list[int] = []
        self._released = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held: deque[tuple[int, TokenLogprobs]] = deque()
        # A second decoder, which is never held back, counts the characters before each token.
        self._counter = codecs.getincrementaldecoder("utf-8")("replace")
        self._characters = 0

    def push(self, token_ids: Iterable[int], logprobs: Sequence[TokenLogprobs] = ()) -> str:
        """Add tokens, and return the text that is now certain."""
        for number, token_id in enumerate(token_ids):
            self._append(token_id, logprobs[number] if logprobs else None)
            if self.stopped:
                return self.finish()
        return self._release(self._certain_length())

    def finish(self) -> str:
        """The text that was held back."""
        return self._release(len(self._data), final=True)

    def take_logprobs(self) -> list[TokenLogprobs]:
        """Those of the tokens that begin in the text released since the last call."""
        taken = []
        while self._held and self._held[0][0] < self._released:
            taken.append(self._held.popleft()[1])
        return taken

    def _append(self, token_id: int, logprobs: TokenLogprobs | None) -> None:
        self.token_count += 1
        if token_id in self._hidden or token_id >= len(self._vocabulary):
            return
        start = len(self._data)
        self._starts.append(start)
        self._data += self._vocabulary.tokens[token_id]
        if logprobs:
            self._held.append((start, replace(logprobs, text_offset=self._characters)))
            self._characters += len(self._counter.decode(self._vocabulary.tokens[token_id]))
        if self._guide is not None:
            self._guide.accept(token_id)
        for end in range(start + 1, len(self._data) + 1):
            for stop, kept in self._stops.items():
                cut = end - len(stop) + kept
                if self._data.endswith(stop, 0, end) and self._is_complete_at(cut):
                    del self._data[cut:]
                    self.stopped = True
                    return

    def _is_complete_at(self, cut: int) -> bool:
        if self._guide is None:
            return True
        # Go back to the last token boundary before the cut, and spell what is left.
        kept, boundary = len(self._starts), len(self._data)
        while boundary > cut:
            kept -= 1
            boundary = self._starts[kept]
        guide = self._guide.clone()
        guide.rollback(len(self._starts) - kept)
        allowed, outcome = guide.accept_text(bytes(self._data[boundary:cut])), guide.outcome()
        if error := self._guide.outcome().error or outcome.error:
            raise error
        return allowed and outcome.complete

    def _certain_length(self) -> int:
        """Where the longest tail that may yet become a stop string starts."""
        for start in range(self._released, len(self._data)):
            tail = self._data[start:]
            if any(len(stop) > len(tail) and stop.startswith(tail) for stop in self._stops):
                return start
        return len(self._data)

    def _release(self, end: int, *, final: bool = False) -> str:
        data, self._released = self._data[self._released : end], max(end, self._released)
        return self._decoder.decode(data, final)

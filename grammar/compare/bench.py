"""The part of a comparison that runs in an engine's own process."""

from __future__ import annotations

import gc
import sys
import zlib
from collections.abc import Sequence
from importlib.metadata import entry_points
from time import perf_counter_ns as now
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..compiler import CompiledGrammar, compile
from ..constraints import Constraint, JsonSchema, Regex
from ..engine import Matcher
from ..errors import GrammarError
from ..isolation import process_memory
from ..limits import Limits
from ..masks import unpack
from ..vocabulary import Vocabulary, configure_cache
from ..vocabulary.prefixes import index_for
from .findings import Result

_WALK_STEPS = 300
_CLOSERS = (b'"', b"}", b"]", b")", b",", b":")


def as_text(vocabulary: Vocabulary, ids: list[int]) -> str:
    """Bytes that are not UTF-8 become lone surrogates, which no valid text has."""
    return b"".join(vocabulary.tokens[i] for i in ids).decode(errors="surrogateescape")


class Measurement(NamedTuple):
    result: Result
    checksums: list[list[int]]
    """Of each mask along each text."""
    peak_memory: int | None = None
    """The most that the process has held, beyond what it held before the engine was imported."""
    blocked: Sequence[list[int]] = ()
    """The valid texts that cannot be generated, whole."""


class Bench:
    def __init__(self, engine: str, vocabulary: Vocabulary, limits: Limits | None, lenient: bool) -> None:
        self._engine, self._vocabulary, self._limits, self._lenient = engine, vocabulary, limits, lenient
        self._mask = np.zeros(vocabulary.mask_words, np.int32)
        self._grammars: dict[Constraint, CompiledGrammar] = {}
        self._place: tuple[Constraint, list[int], Matcher] | None = None
        self._baseline = process_memory("VmRSS")
        # Imports and the per-vocabulary data are paid for here, as a server pays for them when it loads a model.
        for warm_up in (JsonSchema({"type": "array", "items": {"type": "string"}}), Regex("warm up")):
            try:
                compile(warm_up, vocabulary, engine).matcher().fill_mask(self._mask)
                break
            except GrammarError:
                continue

    def compile(self, constraint: Constraint) -> CompiledGrammar:
        return compile(constraint, self._vocabulary, self._engine, limits=self._limits, lenient=self._lenient)

    def measure(self, constraint: Constraint, valid: list[list[int]], invalid: list[list[int]]) -> Measurement:
        started = now()
        try:
            compiled = self.compile(constraint)
        except GrammarError as error:
            return Measurement(Result("refused", str(error)), [])
        matcher = compiled.matcher()
        matcher.fill_mask(self._mask)
        result = Result(first=now() - started)
        checksums: list[list[int]] = []
        blocked = []
        if valid and (cold := self._replay(matcher, valid[0]))[0]:
            result.cold, result.warm = cold[1], self._replay(compiled.matcher(), valid[0])[1]
        # Checksums slow the steps around them, so they are taken on passes that are not timed.
        for number, ids in enumerate(valid + invalid):
            checksums.append([])
            generable, steps = self._replay(compiled.matcher(), ids, checksums[-1])
            if generable and number >= len(valid):
                result.let_through.append(as_text(self._vocabulary, ids))
            elif not generable and number < len(valid):
                result.blocked.append(as_text(self._vocabulary, ids[: len(steps) + 1]))
                result.causes.append([])
                blocked.append(ids)
        if result.let_through or result.blocked:
            result.outcome = "let invalid through" if result.let_through else "blocked valid"
        peak = process_memory("VmHWM")
        return Measurement(result, checksums, peak - self._baseline if peak and self._baseline else None, blocked)

    def _replay(self, matcher: Matcher, ids: list[int], sums: list[int] | None = None) -> tuple[bool, list[int]]:
        """Whether the tokens and an end token can be generated, and the time of each that could."""
        mask, fill, accept = self._mask, matcher.fill_mask, matcher.accept
        steps: list[int] = []
        for token in [*ids, self._vocabulary.eos_ids[0]]:
            before = now()
            fill(mask)
            filling = now() - before
            if sums is not None:
                sums.append(zlib.crc32(mask.data))
            if not mask[token >> 5] >> (token & 31) & 1:
                return False, steps
            before = now()
            accepted = accept(token)
            steps.append(now() - before + filling)
            if not accepted:
                raise RuntimeError(f"token {token} is in the mask, but is not accepted")
        return True, steps[:-1]

    def can_generate(self, constraint: Constraint, ids: list[int]) -> bool:
        return self._replay(self._recall(constraint).matcher(), ids)[0]

    def mask_after(self, constraint: Constraint, ids: list[int]) -> NDArray[np.int32]:
        self._matcher_after(constraint, ids).fill_mask(self._mask)
        return self._mask

    def admitted_after(self, constraint: Constraint, ids: list[int], texts: set[bytes]) -> set[bytes]:
        """Those of the texts that may follow the tokens."""
        matcher, spell = self._matcher_after(constraint, ids), index_for(self._vocabulary).spell
        return {text for text in texts if not text or spell(text, matcher.clone().accept) is not None}

    def _recall(self, constraint: Constraint) -> CompiledGrammar:
        """The cache is off, and the questions about one case go to two grammars at most."""
        if constraint not in self._grammars:
            self._grammars = dict(list(self._grammars.items())[-1:]) | {constraint: self.compile(constraint)}
        return self._grammars[constraint]

    def _matcher_after(self, constraint: Constraint, ids: list[int]) -> Matcher:
        """It goes on from the last place that was asked about, if that is on the way."""
        place, self._place = self._place, None
        if place is None or place[:2] != (constraint, ids[: len(place[1])]):
            place = constraint, [], self._recall(constraint).matcher()
        _, done, matcher = place
        for token in ids[len(done) :]:
            matcher.accept(token)
        self._place = constraint, ids, matcher
        return matcher

    def walk(self, constraint: Constraint, count: int, seed: int) -> list[list[int]]:
        """Finished outputs of up to `count` random walks through the masks."""
        vocabulary, random = self._vocabulary, np.random.default_rng(seed)
        ends = np.array(vocabulary.eos_ids)
        single = np.array([i for i, token in enumerate(vocabulary.tokens) if len(token) == 1], np.intp)
        # Picking from the whole vocabulary alone would almost never close a string.
        closers = np.array([*ends, *(i for i in single if vocabulary.tokens[i] in _CLOSERS)])
        pools = (closers, single, np.arange(len(vocabulary)))
        compiled, outputs = self.compile(constraint), []
        for _ in range(count):
            matcher = compiled.matcher()
            ids: list[int] = []
            while len(ids) < _WALK_STEPS:
                matcher.fill_mask(self._mask)
                allowed = unpack(self._mask)
                pool = closers if random.random() < 0.3 + len(ids) / 100 else pools[random.integers(1, 3)]
                choices = pool[allowed[pool]]
                token = int(random.choice(choices if len(choices) else np.flatnonzero(allowed)))
                if token in vocabulary.eos_ids:
                    outputs.append(ids)
                    break
                if not matcher.accept(token):
                    break
                ids.append(token)
        return outputs


def bench_alone(engine: str, vocabulary: Vocabulary, limits: Limits | None, lenient: bool) -> Bench:
    """A bench that has its process to itself."""
    # An idle import of torch would cost seconds at every restart.
    if getattr(entry_points(group="tabby_grammar.engines")[engine].load(), "imports_torch_idly", False):
        sys.modules["torch"] = None  # type: ignore[assignment]
    # No case may find its grammar ready, or pay in page faults and evictions for those before it.
    configure_cache(max_grammars=0)
    bench = Bench(engine, vocabulary, limits, lenient)
    gc.collect()  # Or the first collections go through the vocabulary's tables in some case's time.
    return bench

"""`compare`: cases through engines, each in a capped process of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from copy import copy
from dataclasses import dataclass, field
from importlib.util import find_spec
from os import PathLike, fspath
from typing import Any

from ..constraints import Choice, Constraint, Ebnf, JsonSchema, Regex
from ..errors import EngineUnavailable, GrammarError
from ..isolation import Died, Isolated, OutOfTime
from ..limits import Limits
from ..lookup import checked_names, engine_names, load_engine
from ..vocabulary import Vocabulary, vocabulary_for
from .bench import Measurement, as_text, bench_alone
from .corpus import Case, load_corpus
from .diagnosis import cause_of_block, first_difference
from .findings import CaseReport, Generation, Result
from .judge import Judge
from .model_runs import ModelBench
from .report import Report
from .rewriting import laid_out
from .tokenizing import Speller, open_ranks

Progress = Callable[[str, int, int], None]


def compare(
    cases: Constraint | Iterable[Case | Constraint] | str | PathLike[str],
    tokenizer: Any,
    engines: Sequence[str] | None = None,
    *,
    seconds: float = 10,
    memory: int = 4 << 30,
    walks: int = 3,
    seed: int = 0,
    model: str | PathLike[str] | None = None,
    generations: int = 3,
    max_tokens: int = 200,
    limits: Limits | None = None,
    lenient: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Run one constraint, some cases or a corpus file through `engines`, by default all that are installed.

    Each engine gets `seconds` of processor time and `memory` bytes for a case. A case without texts gets them from
    `walks` random walks per engine. With `model`, each engine also makes `generations` outputs per case.
    `progress` is called with the name of a stage, the cases done and their total.
    """
    if min(seconds, memory, generations, max_tokens) <= 0 or min(walks, seed) < 0:
        raise ValueError("seconds, memory, generations and max_tokens must be positive; walks and seed not negative")
    names = _usable(engines)
    tokenizer = open_ranks(tokenizer) if model is None else tokenizer
    run = _Run(vocabulary_for(tokenizer), names, seconds, memory, limits, lenient, progress or (lambda *_: None))
    spell = Speller(tokenizer, run.vocabulary)
    trials = [_Trial.of(case, spell) for case in _as_cases(cases)]
    bare = [trial for trial in trials if walks and not trial.case.valid and not trial.case.invalid]
    if (bare or model) and not (find_spec("jsonschema") and find_spec("lark")):
        raise ImportError("judging texts needs the extra tabby-grammar[compare]")
    if model is not None:
        # First, so that a model which does not load fails the run at once.
        run.generate(trials, fspath(model), range(seed, seed + generations), max_tokens)
    run.walk(bare, walks, seed, spell)
    peaks = run.measure(trials, spell)
    return Report(names, len(run.vocabulary), [trial.report for trial in trials], peaks)


def _usable(engines: Sequence[str] | None) -> tuple[str, ...]:
    names = []
    for name in engine_names() if engines is None else dict.fromkeys(checked_names(engines)):
        try:
            load_engine(name)
        except EngineUnavailable:
            if engines is not None:
                raise
        else:
            names.append(name)
    return tuple(names) or checked_names(None)


def _as_cases(cases: Any) -> list[Case]:
    if isinstance(cases, str | PathLike):
        return load_corpus(cases)
    items = [cases] if isinstance(cases, Constraint | Case) else cases
    return [item if isinstance(item, Case) else Case(f"case {i}", item) for i, item in enumerate(items, 1)]


@dataclass
class _Trial:
    """A case in tokens, and what has been found about it."""

    case: Case
    constraint: Any
    valid: list[list[int]]
    invalid: list[list[int]]
    report: CaseReport
    checksums: dict[str, list[list[int]]] = field(default_factory=dict)
    blocked: dict[str, Sequence[list[int]]] = field(default_factory=dict)

    @classmethod
    def of(cls, case: Case, spell: Speller) -> _Trial:
        constraint = case.constraint
        if isinstance(constraint, JsonSchema) and constraint.model is not None:
            constraint = copy(constraint)
            vars(constraint)["model"] = None  # Another process may be unable to import the class.
        valid, invalid = ([ids for ids in map(spell, texts) if ids is not None] for texts in (case.valid, case.invalid))
        return cls(case, constraint, valid, invalid, CaseReport(case.id))


class _Worker:
    """A process that is started when needed, and again after it has died."""

    def __init__(self, seconds: float, memory: int, factory: Callable[..., object], *args: object) -> None:
        self._caps, self._recipe = (seconds, memory), (factory, *args)
        self._process: Isolated | None = None

    def start(self) -> Isolated:
        if self._process is None or not self._process.alive:
            self._process = Isolated(*self._recipe)  # type: ignore[arg-type]
        return self._process

    def __call__(self, method: str, *args: object) -> Any:
        return self.start().call(method, *args, seconds=self._caps[0], memory=self._caps[1])

    def __enter__(self) -> _Worker:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process is not None:
            self._process.close()


@dataclass
class _Run:
    vocabulary: Vocabulary
    engines: tuple[str, ...]
    seconds: float
    memory: int
    limits: Limits | None
    lenient: bool
    progress: Progress

    def _bench(self, engine: str) -> _Worker:
        return _Worker(self.seconds, self.memory, bench_alone, engine, self.vocabulary, self.limits, self.lenient)

    def _each(self, stage: str, trials: list[_Trial]) -> Iterable[_Trial]:
        for done, trial in enumerate(trials):
            self.progress(stage, done, len(trials))
            yield trial
            self.progress(stage, done + 1, len(trials))

    def _verdicts(self, judge: _Worker, trial: _Trial, texts: list[str]) -> list[bool | None]:
        try:
            return list(judge("verdicts", trial.constraint, texts))
        except (OutOfTime, Died):
            return [None] * len(texts)

    def walk(self, trials: list[_Trial], count: int, seed: int, spell: Speller) -> None:
        """Give the trials texts. These processes are not used for timing, since the walks warm their caches."""
        with _Worker(self.seconds, self.memory, Judge) as judge:
            for engine in self.engines:
                with self._bench(engine) as bench:
                    for trial in self._each(f"making texts with {engine}", trials):
                        try:
                            outputs = bench("walk", trial.constraint, count, seed)
                        except Exception:  # Measuring reports a refusal or a crash; the other engines supply texts.
                            continue
                        texts = [as_text(self.vocabulary, ids) for ids in outputs]
                        for ids, text, valid in zip(outputs, texts, self._verdicts(judge, trial, texts), strict=True):
                            if valid and isinstance(trial.constraint, JsonSchema):
                                # Engines bound whitespace differently, so a walk's is no fair test of the others.
                                gap = "" if trial.constraint.whitespace in ("compact", 0) else " "
                                ids = spell(laid_out(text, gap)) or ids
                            if valid is not None and ids not in trial.valid + trial.invalid:
                                (trial.valid if valid else trial.invalid).append(ids)

    def measure(self, trials: list[_Trial], spell: Speller) -> dict[str, int | None]:
        """Fill in results and differences. One engine runs at a time, so that it has the processor's caches."""
        peaks: dict[str, int | None] = dict.fromkeys(self.engines)
        with ExitStack() as stack:
            benches = {engine: stack.enter_context(self._bench(engine)) for engine in self.engines}
            for engine, bench in benches.items():
                for trial in self._each(f"measuring {engine}", trials):
                    trial.report.results[engine], checksums, peak, trial.blocked[engine] = self._measure_one(
                        bench, trial
                    )
                    if checksums:
                        trial.checksums[engine] = checksums
                    peaks[engine] = max(peak or 0, peaks[engine] or 0) or None
            for trial in self._each("comparing masks", trials):
                trial.report.valid_texts, trial.report.invalid_texts = len(trial.valid), len(trial.invalid)
                for engine, bench in benches.items() if isinstance(trial.constraint, JsonSchema) else ():
                    with suppress(OutOfTime, Died):
                        result = trial.report.results[engine]
                        for number, ids in enumerate(trial.blocked[engine]):
                            text, stop = as_text(self.vocabulary, ids), len(result.blocked[number])
                            result.causes[number] = cause_of_block(bench, trial.constraint, text, stop, spell)
                for other in list(trial.checksums)[1:]:
                    with suppress(OutOfTime, Died, GrammarError):
                        self._find_difference(trial, (next(iter(trial.checksums)), other), benches)
        return peaks

    def _measure_one(self, bench: _Worker, trial: _Trial) -> Measurement:
        if isinstance(trial.constraint, GrammarError):
            return Measurement(Result("refused", str(trial.constraint)), [])
        bench.start()
        try:
            measurement: Measurement = bench("measure", trial.constraint, trial.valid, trial.invalid)
        except OutOfTime:
            return Measurement(Result("timed out", f"over {self.seconds:g} s"), [])
        except Exception as error:
            return Measurement(Result("crashed", f"{type(error).__name__}: {error}"), [])
        return measurement

    def _find_difference(self, trial: _Trial, pair: tuple[str, str], benches: dict[str, _Worker]) -> None:
        along_texts = zip(trial.valid + trial.invalid, *(trial.checksums[engine] for engine in pair), strict=True)
        places = [
            (ids, position)
            for ids, ours, theirs in along_texts
            for position, (one, other) in enumerate(zip(ours, theirs, strict=False))
            if one != other
        ]
        prefixes = (ids[:position] for ids, position in places)
        if found := first_difference({e: benches[e] for e in pair}, trial.constraint, self.vocabulary, prefixes):
            trial.report.differences.append(found)
        elif places:
            trial.report.whitespace_only.append(pair)

    def generate(self, trials: list[_Trial], model: str, seeds: range, max_tokens: int) -> None:
        trials = [trial for trial in trials if not isinstance(trial.constraint, GrammarError)]
        with _Worker(self.seconds, self.memory, Judge) as judge:
            for engine in self.engines:
                recipe = (ModelBench, model, engine, self.vocabulary, self.limits, self.lenient)
                # The model's own time is not the engine's fault: allow it two seconds a token.
                with _Worker(self.seconds + 2 * max_tokens, self.memory, *recipe) as bench:
                    for trial in self._each(f"generating with {engine}", trials):
                        outputs = [self._generate_one(bench, trial, seed, max_tokens) for seed in seeds]
                        finished = [output for output in outputs if output.finished]
                        verdicts = self._verdicts(judge, trial, [output.text for output in finished])
                        for output, valid in zip(finished, verdicts, strict=True):
                            output.valid = valid
                        trial.report.generations[engine] = outputs

    def _generate_one(self, bench: _Worker, trial: _Trial, seed: int, max_tokens: int) -> Generation:
        bench.start()
        try:
            prompt = trial.case.prompt or _default_prompt(trial.constraint)
            generation: Generation = bench("generate", trial.constraint, prompt, seed, max_tokens)
        except Exception as error:
            return Generation(seed, error=f"{type(error).__name__}: {error}")
        return generation


def _default_prompt(constraint: Constraint) -> str:
    if isinstance(constraint, JsonSchema):
        return f"Write one short JSON value that satisfies this schema:\n{constraint.text[:2000]}"
    if isinstance(constraint, Regex):
        return f"Write one short text that matches this regular expression:\n{constraint.pattern[:2000]}"
    if isinstance(constraint, Choice):
        return f"Answer with one of: {', '.join(constraint.options)[:2000]}"
    if isinstance(constraint, Ebnf):
        return f"Write one short sentence of this grammar:\n{constraint.text[:2000]}"
    return "Write a short answer."

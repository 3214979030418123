"""Token budgets and free text, on the Llama 3 vocabulary: do outputs finish, and what does that cost?

    python benchmarks/budget.py CORPUS [--schemas 500] [--only finish near far text]

CORPUS is anything that `tabby-grammar compare` reads. The exit status is 1 when `finish` or `near` misses its target.
"""

import argparse
import json
import math
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from time import perf_counter_ns, process_time_ns

import numpy as np

import tabby_grammar as tg
from tabby_grammar.compare.corpus import load_corpus
from tabby_grammar.compare.judge import Judge

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import LLAMA3_EOS, llama3_encoding

BUDGETS = (64, 256, 1024)
LEAST_ACCEPTED = 0.95
LEAST_UNTOUCHED = {1.1: 0.95, 1.5: 0.99}  # by budget, as a multiple of the answer's own tokens
FAR_BUDGETS = (4096, 1_000_000)
PROSE = (
    "First, the total is 17 + 25 = 42, which is < 50, so the smaller box will do. Wait: is that right? "
    "The café's list gives <b>three</b> sizes, and none of them mentions weight. Let me check again. "
) * 10


class StubbornModel:
    """Picks allowed tokens at random, but none with one of `closers`, and no end token, while there is another."""

    def __init__(self, vocabulary, closers):
        self._vocabulary = vocabulary
        self._rng = np.random.default_rng(0)
        staying = [i for i, token in enumerate(vocabulary.tokens) if not any(byte in token for byte in closers)]
        self._staying = np.setdiff1d(staying, list(vocabulary.special_ids))
        # Punctuation is too rare among all tokens to ever open a container or add a member.
        self._punctuation = np.array([i for i in self._staying if vocabulary.tokens[i] in b'" , : { ['.split()])

    def walk(self, matcher, budget):
        """The output's bytes, or a ValueError that says what went wrong."""
        mask, output = np.zeros(self._vocabulary.mask_words, np.int32), b""
        for _ in range(budget):
            matcher.fill_mask(mask)
            token = self._pick(mask)
            if not matcher.accept(token):
                raise ValueError(f"an allowed token is refused after {output[-60:]!r}")
            if matcher.is_finished():
                return output
            output += self._vocabulary.tokens[token]
        raise ValueError(f"not finished: {output[-60:]!r}")

    def _pick(self, mask):
        some = self._staying[self._rng.integers(len(self._staying), size=64)]
        for pool in [self._punctuation, some] if self._rng.random() < 0.3 else [some]:
            allowed = pool[(mask[pool >> 5] >> (pool & 31)) & 1 == 1]
            if len(allowed):
                return int(allowed[self._rng.integers(len(allowed))])
        words = np.flatnonzero(mask)
        if not len(words):
            raise ValueError("the mask is empty")
        bits = np.flatnonzero(np.unpackbits(mask[words].view(np.uint8), bitorder="little"))
        allowed = words[bits >> 5] * 32 + (bits & 31)
        nearest = self._staying[np.searchsorted(self._staying, allowed).clip(max=len(self._staying) - 1)]
        pool = allowed[nearest == allowed] if (nearest == allowed).any() else allowed
        return int(pool[self._rng.integers(len(pool))])


def compiled_cases(cases, vocabulary):
    """Each case, with its grammar or None."""
    for case in cases:
        try:
            yield case, tg.compile(case.constraint, vocabulary, "native")
        except tg.GrammarError:
            yield case, None


def finish(cases, vocabulary):
    """One walk stays in the first string that it opens; the other closes strings, and so builds containers."""
    models = [StubbornModel(vocabulary, b'"}]'), StubbornModel(vocabulary, b"}]")]
    tallies = {budget: Counter() for budget in BUDGETS}
    for case, compiled in compiled_cases(cases, vocabulary):
        for budget, tally in tallies.items():
            tally[verdict(case, compiled, budget, models)] += 1
    columns = ["valid", "budget refused", "schema refused", "not judged", "fault"]
    print(f"{'budget':>8}", *(f"{column:>15}" for column in columns))
    for budget, tally in tallies.items():
        print(f"{budget:>8}", *(f"{tally[column]:>15}" for column in columns))
    widest = tallies[BUDGETS[-1]]
    accepted = 1 - (widest["budget refused"] + widest["schema refused"]) / len(cases)
    print(f"not refused at {BUDGETS[-1]}: {accepted:.1%} of {len(cases)} schemas (target {LEAST_ACCEPTED:.0%})")
    if accepted < LEAST_ACCEPTED or any(tally["fault"] for tally in tallies.values()):
        sys.exit("the target is missed")


def verdict(case, compiled, budget, models):
    if compiled is None:
        return "schema refused"
    try:
        matchers = [compiled.matcher(max_tokens=budget) for _ in models]
    except tg.GrammarError:
        return "budget refused"
    try:
        texts = [model.walk(matcher, budget).decode() for model, matcher in zip(models, matchers, strict=True)]
        verdicts = Judge().verdicts(case.constraint, texts)
        if False in verdicts:
            raise ValueError(f"invalid: {texts[verdicts.index(False)][:200]!r}")
    except (ValueError, tg.GrammarError) as error:
        print(f"{case.id} in {budget} tokens: {error}")
        return "fault"
    return "not judged" if None in verdicts else "valid"


def timed_steps(constraint, vocabulary, ids, budget):
    """CPU nanoseconds for each token on a new grammar, or None if the budget or a token is refused."""
    mask, times = np.zeros(vocabulary.mask_words, np.int32), []
    try:
        matcher = tg.compile(constraint, vocabulary, "native").matcher(max_tokens=budget)
    except tg.GrammarError:
        return None
    for token in ids:
        start = process_time_ns()
        matcher.fill_mask(mask)
        if not (mask[token >> 5] >> (token & 31) & 1 and matcher.accept(token)):
            return None
        times.append(process_time_ns() - start)
    return times


def near(cases, vocabulary):
    """Replay each schema's first valid instance under budgets that it only just fits."""
    runs = {room: [] for room in (None, *LEAST_UNTOUCHED)}
    for case in cases:
        if not case.valid:
            continue
        ids = [*llama3_encoding().encode_ordinary(case.valid[0]), LLAMA3_EOS]
        if free := timed_steps(case.constraint, vocabulary, ids, None):
            runs[None].append(free)
            for room in LEAST_UNTOUCHED:
                runs[room].append(timed_steps(case.constraint, vocabulary, ids, math.ceil(room * len(ids))))
    print(f"{len(runs[None])} answers; µs for each token on a new grammar")
    print(f"{'budget':>10}{'untouched':>11}", *(f"{name:>8}" for name in ("mean", "median", "99%", "99.9%", "most")))
    missed = False
    for room, answers in runs.items():
        untouched = [times for times in answers if times]
        share, steps = len(untouched) / len(answers), np.concatenate(untouched) / 1000
        figures = (f"{figure:>8.1f}" for figure in (steps.mean(), *np.percentile(steps, [50, 99, 99.9, 100])))
        print(f"{f'{room} times' if room else 'none':>10}{share:>11.1%}", *figures)
        missed |= share < LEAST_UNTOUCHED.get(room, 1)
    if missed:
        sys.exit("the target is missed")


def replay(matcher, ids, mask):
    """Nanoseconds to mask and accept the tokens, or None where one is refused."""
    fill_mask, accept = matcher.fill_mask, matcher.accept
    start = perf_counter_ns()
    for token in ids:
        fill_mask(mask)
        if not accept(token):
            return None
    return perf_counter_ns() - start


def cold_and_warm(constraint, vocabulary, ids, budget=None, lead=()):
    """Nanoseconds for the tokens on a grammar that is new, and on one that has seen them. `lead` is not timed."""
    mask, times = np.zeros(vocabulary.mask_words, np.int32), []
    compiled = tg.compile(constraint, vocabulary, "native")
    for _ in range(3):
        start = perf_counter_ns()
        matcher = compiled.matcher(max_tokens=budget)
        setup = perf_counter_ns() - start  # A budget is checked here, which is part of its cost.
        replay(matcher, lead, mask)
        if (elapsed := replay(matcher, ids, mask)) is None:
            return None
        times.append(setup + elapsed)
    return times[0], min(times[1:])


def best_of_rounds(runs, count):
    """The runs take turns, so that a busy machine slows them alike. None when one of them fails."""
    rounds = [[run() for run in runs] for _ in range(count)]
    return None if None in rounds[0] else np.min(rounds, axis=0)


def print_times(names, times):
    """Microseconds per token, and their ratios to the first row."""
    ratios = times / times[0]
    print(f"{'µs per token':<36}{'cold':>8}{'ratio':>7}{'warm':>8}{'ratio':>7}")
    for name, (cold, warm), (cold_ratio, warm_ratio) in zip(names, times / 1000, ratios, strict=True):
        print(f"{name:<36}{cold:>8.2f}{cold_ratio:>7.2f}{warm:>8.2f}{warm_ratio:>7.2f}")


def far(cases, vocabulary):
    """Replay each schema's first valid instance, where that takes under a quarter of the smaller budget."""
    budgets, total, tokens, schemas = (None, *FAR_BUDGETS), 0, 0, 0
    for case in cases:
        ids = llama3_encoding().encode_ordinary(case.valid[0]) if case.valid else []
        if not 0 < len(ids) < FAR_BUDGETS[0] // 4:
            continue
        try:
            runs = [partial(cold_and_warm, case.constraint, vocabulary, ids, budget) for budget in budgets]
            times = best_of_rounds(runs, 3)
        except tg.GrammarError:
            continue
        if times is not None:
            total, tokens, schemas = total + times, tokens + len(ids), schemas + 1
    print(f"{tokens} tokens of {schemas} schemas (target: under 1.2)")
    print_times(["no budget", *(f"max_tokens={budget}" for budget in FAR_BUDGETS)], total / tokens)


def text(_cases, vocabulary):
    """The same prose in each place."""
    encode = llama3_encoding().encode_ordinary
    answer = tg.JsonSchema({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]})
    tools = [{"name": "note", "parameters": json.loads(answer.text)}]
    # Llama 3 has no thinking tokens, so two reserved ones are named as in a reasoning model.
    with_tokens = tg.Vocabulary(
        [*vocabulary.tokens[:-2], b"<think>", b"</think>"], [LLAMA3_EOS], vocabulary.special_ids
    )
    places = {
        "inside a JSON string": (answer, vocabulary, '{"text": "'),
        "free text": (tg.FreeText(), vocabulary, ""),
        "thinking, text marker": (tg.Reasoning(answer), vocabulary, "<think>"),
        "thinking, special token": (tg.Reasoning(answer, opened=True), with_tokens, ""),
        "thinking with a budget": (tg.Reasoning(answer, budget=4096), vocabulary, "<think>"),
        "before a Hermes tool call": (tg.ToolCalls(tools), vocabulary, ""),
        "before a marker of one's own": (tg.Sequence(tg.FreeText(until="<answer>"), answer), vocabulary, ""),
    }
    ids = encode(PROSE)
    runs = [partial(cold_and_warm, *grammar, ids, lead=encode(lead)) for *grammar, lead in places.values()]
    print(f"{len(ids)} tokens of prose (target: at most 1)")
    print_times(places, best_of_rounds(runs, 100) / len(ids))


def main():
    parts = {part.__name__: part for part in (finish, near, far, text)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--schemas", type=int, default=500, help="how many to take, evenly spaced")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()

    cases = [case for case in load_corpus(args.corpus) if isinstance(case.constraint, tg.JsonSchema)]
    count = min(args.schemas, len(cases))
    cases = [cases[index * len(cases) // count] for index in range(count)]
    vocabulary = tg.vocabulary_for(llama3_encoding(), eos_ids=[LLAMA3_EOS])
    tg.configure_cache(max_grammars=0)  # Every compile gives a cold grammar.
    for name in args.only:
        print(f"\n== {name}")
        parts[name](cases, vocabulary)


if __name__ == "__main__":
    main()

"""Coverage and speed on a corpus of JSON Schemas, beside llguidance, on the Llama 3 vocabulary.

    python benchmarks/schemas.py CORPUS [--every N] [--json TABLE.json]

docs/compare.md gives the format of a corpus, and docs/performance.md the method. llguidance is driven directly, with
no wrapper of ours.
"""

import argparse
import json
import sys
from collections import Counter
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter_ns

import numpy as np

import tabby_grammar as tg
from tabby_grammar.compare import load_corpus

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import LLAMA3_EOS, LLAMA3_SIZE, llama3_encoding

OUTCOMES = ("passed", "refused", "blocked valid", "let invalid through", "timed out", "crashed")
MASK = np.zeros(LLAMA3_SIZE // 32, np.int32)


@dataclass
class Result:
    """Times are in nanoseconds. `cold` and `warm` have one for each token of the first valid text."""

    outcome: str
    first: int = 0
    cold: list[int] = field(default_factory=list)
    warm: list[int] = field(default_factory=list)


class Native:
    def __init__(self):
        self.vocabulary = tg.vocabulary_for(llama3_encoding(), eos_ids=[LLAMA3_EOS])

    def compile(self, schema, options):
        return tg.compile(tg.JsonSchema(schema, **options), self.vocabulary, "native")

    def start(self, compiled):
        """A new sequence, as a function that fills MASK and one that accepts a token."""
        matcher = compiled.matcher()
        return lambda: matcher.fill_mask(MASK), matcher.accept


class Llguidance:
    def __init__(self):
        from llguidance import LLMatcher
        from llguidance.tiktoken import lltokenizer_from_encoding

        self.matcher_class = LLMatcher
        self.tokenizer = lltokenizer_from_encoding(llama3_encoding(), eos_token=LLAMA3_EOS)
        self.address, self.size = MASK.ctypes.data, MASK.nbytes

    def compile(self, schema, options):
        grammar = json.dumps({"grammars": [{"json_schema": schema}]})
        compiled = self.matcher_class(self.tokenizer, grammar, log_level=0)
        if compiled.is_error():
            raise tg.UnsupportedFeature(compiled.get_error())
        return compiled

    def start(self, compiled):
        matcher, address, size = compiled.deep_copy(), self.address, self.size
        return lambda: matcher.unsafe_compute_mask_ptr(address, size), matcher.consume_token


ENGINES = {"native": Native, "llguidance": Llguidance}


def replay(sequence, tokens):
    """The time of each token, or None if the tokens and then the end cannot be generated."""
    fill, accept = sequence
    times = []
    for token in [*tokens, LLAMA3_EOS]:
        before_mask = perf_counter_ns()
        fill()
        after_mask = perf_counter_ns()
        if not MASK[token // 32] >> token % 32 & 1:
            return None
        if token != LLAMA3_EOS:
            before_accept = perf_counter_ns()
            accept(token)
            times.append(perf_counter_ns() - before_accept + after_mask - before_mask)
    return times


def measure(engine, case):
    if isinstance(case.constraint, tg.GrammarError):
        return Result("refused")
    valid, invalid = ([*map(llama3_encoding().encode_ordinary, texts)] for texts in (case.valid, case.invalid))
    schema = case.constraint.schema
    options = {name: getattr(case.constraint, name) for name in ("whitespace", "key_order", "extra_keys")}
    start = perf_counter_ns()
    try:
        compiled = engine.compile(schema, options)
    except tg.GrammarError:
        return Result("refused")
    fill, accept = engine.start(compiled)
    fill()
    first = perf_counter_ns() - start
    cold = replay((fill, accept), valid[0]) if valid else []
    warm = replay(engine.start(compiled), valid[0]) if valid else []
    if any(replay(engine.start(compiled), tokens) is not None for tokens in invalid):
        return Result("let invalid through")
    if None in (cold, warm, *(replay(engine.start(compiled), tokens) for tokens in valid[1:])):
        return Result("blocked valid")
    return Result("passed", first, cold, warm)


def serve(name, connection):
    engine = ENGINES[name]()
    # What a process does only once, such as importing, is not a part of the first case.
    engine.start(engine.compile({"type": "object"}, {}))[0]()
    connection.send("ready")
    while True:
        connection.send(measure(engine, connection.recv()))


def run(name, cases, seconds):
    """A result for each case. The engine has a process of its own, which is replaced if it hangs or dies."""
    context, results = get_context("spawn"), []
    while len(results) < len(cases):
        connection, theirs = context.Pipe()
        process = context.Process(target=serve, args=(name, theirs), daemon=True)
        process.start()
        theirs.close()
        connection.recv()
        try:
            for case in cases[len(results) :]:
                connection.send(case)
                if not connection.poll(seconds):
                    results.append(Result("timed out"))
                    break
                results.append(connection.recv())
        except (EOFError, ConnectionError):
            results.append(Result("crashed"))
        process.kill()
        process.join()
    return results


def tabulate(results_by_engine):
    """Counts and microseconds for each engine. Times cover the cases with a valid text that all engines pass."""
    is_timed = [all(result.cold for result in row) for row in zip(*results_by_engine.values(), strict=True)]
    table = {}
    for name, results in results_by_engine.items():
        counts = Counter(result.outcome for result in results)
        timed = [result for result, keep in zip(results, is_timed, strict=True) if keep]
        column = {"schemas": len(results), **{outcome: counts[outcome] for outcome in OUTCOMES}, "timed": len(timed)}
        samples = {
            "first": [result.first for result in timed],
            "cold": [time for result in timed for time in result.cold],
            "warm": [time for result in timed for time in result.warm],
            "request": [result.first + sum(result.cold) for result in timed],
        }
        for label, times in samples.items():
            if times:
                figures = {"p50": np.median(times), "mean": np.mean(times), "p99": np.percentile(times, 99)}
                column |= {f"{label} {statistic}": float(time) / 1000 for statistic, time in figures.items()}
        table[name] = column
    return table


def show(table):
    print("| Counts, then microseconds | native | llguidance | Ratio |\n|---|---|---|---|")
    for label, ours in table["native"].items():
        theirs = table["llguidance"][label]
        if isinstance(ours, int):
            print(f"| {label} | {ours:,} | {theirs:,} | |")
        else:
            print(f"| {label} | {ours:,.1f} | {theirs:,.1f} | {ours / theirs:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--every", metavar="N", type=int, default=1, help="take every Nth schema")
    parser.add_argument("--seconds", type=float, default=10, help="for one engine on one schema (default: 10)")
    parser.add_argument("--key-order", choices=("flexible", "schema", "any"), default="flexible", help="of native")
    parser.add_argument("--listed-keys", action="store_true", help="leave native's extra_keys at its default")
    parser.add_argument("--json", metavar="FILE", type=Path, help="also write the table here, for plot.py")
    args = parser.parse_args()
    try:
        cases = load_corpus(args.corpus, key_order=args.key_order, extra_keys=None if args.listed_keys else True)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    schemas = [case for case in cases if isinstance(case.constraint, tg.JsonSchema | tg.GrammarError)]
    if len(schemas) < len(cases):
        print(f"{len(cases) - len(schemas)} cases are not schemas, and are left out.", file=sys.stderr)
    table = tabulate({name: run(name, schemas[:: args.every], args.seconds) for name in ENGINES})
    show(table)
    if args.json:
        args.json.write_text(json.dumps(table), encoding="utf-8")


if __name__ == "__main__":
    main()

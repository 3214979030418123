"""The slowest single operation and the peak memory of hostile constraints, on the Llama 3 vocabulary (Linux).

    python benchmarks/hostile.py [PART OF A NAME...]

Each runs in a process of its own: compile, 60 masks and tokens, then a matcher with a token budget.
"""

import multiprocessing
import resource
import sys
from itertools import pairwise
from pathlib import Path
from time import perf_counter

import tabby_grammar as tg

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from kernel.hostile import CASES, steps

from support import LLAMA3_EOS, llama3_encoding, resident_megabytes

MOST_SECONDS, MOST_MEGABYTES = 2, 500


def attempt(name, vocabulary):
    before, marks, outcome = resident_megabytes(), [perf_counter()], "works"
    try:
        for _ in steps(name, vocabulary, 60):
            marks.append(perf_counter())
    except tg.GrammarError as error:
        marks.append(perf_counter())
        outcome = f"{type(error).__name__} in operation {len(marks) - 1}: {error.message.splitlines()[0][-70:]}"
    slowest = max(after - earlier for earlier, after in pairwise(marks))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024 - before
    print(f"{name:26}{slowest:6.2f} s{max(peak, 0):6.0f} MB  {outcome}", flush=True)
    sys.exit(slowest > MOST_SECONDS or peak > MOST_MEGABYTES)


def main():
    vocabulary = tg.vocabulary_for(llama3_encoding(), eos_ids=[LLAMA3_EOS])
    tg.compile(tg.Regex("a"), vocabulary, "native")
    failed = []
    for name in (name for name in CASES if any(part in name for part in sys.argv[1:] or [""])):
        process = multiprocessing.get_context("fork").Process(target=attempt, args=(name, vocabulary))
        process.start()
        process.join(150)
        process.kill()
        if process.exitcode != 0:
            failed.append(name)
    sys.exit(f"over the bounds: {failed}" if failed else 0)


if __name__ == "__main__":
    main()

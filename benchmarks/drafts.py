"""The forward passes that drafts save, counted by replaying valid texts as if a model wrote them, on Llama 3's tokens.

    python benchmarks/drafts.py CORPUS [--every N] [--start K] [--engines native llguidance]

docs/compare.md gives the format of a corpus. Each case's first valid text is replayed, and JSON in three layouts.
A pass checks one draft, keeps the part that is right and adds one token. Times are thread CPU time.
"""

import argparse
import json
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from time import thread_time_ns

import numpy as np

import tabby_grammar as tg
from tabby_grammar.compare import load_corpus

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import LLAMA3_EOS, llama3_encoding

LONGEST = 8
LAYOUTS = {"compact": {"separators": (",", ":")}, "spaced": {}, "indented": {"indent": 2}}


@dataclass
class Tally:
    texts: int = 0
    tokens: int = 0
    drafted: int = 0
    right: int = 0
    nanoseconds: list[int] = field(default_factory=list)
    """Of each pass's draft."""

    def replay(self, guide, tokens):
        self.texts += 1
        self.tokens += len(tokens)
        at = 0
        while at < len(tokens):
            started = thread_time_ns()
            draft = guide.draft(LONGEST)
            self.nanoseconds.append(thread_time_ns() - started)
            right = next((i for i, token in enumerate(draft) if token != tokens[at + i]), len(draft))
            self.drafted += len(draft)
            self.right += right
            for token in tokens[at : at + right + 1]:
                guide.accept(token)
            at += right + 1

    def cells(self):
        times = np.array(self.nanoseconds) / 1000
        figures = f"{self.tokens / len(times):.2f} | {self.right / max(self.drafted, 1):.0%}"
        return f"{self.texts} | {figures} | {times.mean():.0f} | {np.percentile(times, 99):.0f}"


def texts_of(case):
    for text in case.valid[:1]:
        if isinstance(case.constraint, tg.JsonSchema):
            for layout, options in LAYOUTS.items():
                yield f"JSON, {layout}", json.dumps(json.loads(text), ensure_ascii=False, **options)
        else:
            yield type(case.constraint).__name__, text


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take every Nth case")
    parser.add_argument("--start", type=int, default=0, help="skip this many cases first")
    parser.add_argument("--engines", nargs="+", default=["native"])
    arguments = parser.parse_args()
    encoding = llama3_encoding()
    vocabulary = tg.vocabulary_for(encoding, eos_ids=[LLAMA3_EOS])
    cases = load_corpus(arguments.corpus)[arguments.start :: arguments.every]
    print("| Engine | Output | Texts | Tokens a pass | Drafted tokens right | Mean µs a draft | p99 µs |")
    print("|---|---|---|---|---|---|---|")
    for engine in arguments.engines:
        tallies = defaultdict(Tally)
        for case in cases:
            if isinstance(case.constraint, tg.GrammarError):
                continue
            try:
                compiled = tg.compile(case.constraint, vocabulary, engine)
                for kind, text in texts_of(case):
                    tokens = [*encoding.encode_ordinary(text), LLAMA3_EOS]
                    if all(map(compiled.matcher().accept, tokens)):
                        tallies[kind].replay(tg.Guide(compiled, encoding), tokens)
            except tg.GrammarError:
                continue
        for kind, tally in tallies.items():
            print(f"| {engine} | {kind} | {tally.cells()} |")


if __name__ == "__main__":
    main()

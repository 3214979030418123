"""What our matcher adds to llguidance and XGrammar: a mask and an accepted token, through us and directly.

    python benchmarks/wrappers.py [--rounds N]

Both sides replay the same tokens, with the Llama 3 vocabulary, and take turns. The direct side makes the library's
quickest calls, with the mask's address or tensor prepared. XGrammar's runs on our compiled grammar. llguidance's is set
up as its manual says, since we turn its forcing off. A step's best time counts.
"""

import argparse
import json
import sys
from functools import cache, partial
from pathlib import Path
from time import perf_counter_ns

import numpy as np

import tabby_grammar as tg

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import LLAMA3_EOS, llama3_encoding

TARGET_MICROSECONDS = 3
ITEM = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "count": {"type": "integer"}, "state": {"enum": ["new", "used"]}},
    "required": ["name", "count", "state"],
    "additionalProperties": False,
}
SCHEMA = {"type": "array", "items": ITEM}
TEXT = json.dumps([{"name": f"spare part for a bicycle, size {i}", "count": 17 * i, "state": "used"} for i in range(8)])


def wrapped(compiled, mask):
    matcher = compiled.matcher()
    return partial(matcher.fill_mask, mask), matcher.accept


@cache
def bare_llguidance():
    from llguidance import LLMatcher
    from llguidance.tiktoken import lltokenizer_from_encoding

    tokenizer = lltokenizer_from_encoding(llama3_encoding(), eos_token=LLAMA3_EOS)
    return LLMatcher(tokenizer, LLMatcher.grammar_from_json_schema(SCHEMA))


def direct(compiled, mask):
    if compiled.engine == "llguidance":
        matcher = bare_llguidance().deep_copy()
        return partial(matcher.unsafe_compute_mask_ptr, mask.ctypes.data, mask.nbytes), matcher.consume_token
    import torch

    matcher = compiled.matcher()._cursor._matcher
    return partial(matcher.fill_next_token_bitmask, torch.from_numpy(mask)), matcher.accept_token


def replay(fill, accept, ids):
    steps = []
    for token in ids:
        started = perf_counter_ns()
        fill()
        accepted = accept(token)
        steps.append(perf_counter_ns() - started)
        assert accepted
    return steps


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=100)
    rounds = parser.parse_args().rounds
    vocabulary = tg.vocabulary_for(llama3_encoding(), eos_ids=[LLAMA3_EOS])
    ids, mask = llama3_encoding().encode(TEXT), np.zeros(vocabulary.mask_words, np.int32)
    print(f"{'µs per token':14}{'direct':>9}{'wrapped':>9}{'added':>9}{'ratio':>9}")
    costs = []
    for engine in ("llguidance", "xgrammar"):
        compiled = tg.compile(tg.JsonSchema(SCHEMA), vocabulary, engine)
        times = [[replay(*side(compiled, mask), ids) for side in (direct, wrapped)] for _ in range(rounds)]
        theirs, ours = np.min(times, axis=0).mean(axis=1) / 1000
        print(f"{engine:14}{theirs:9.2f}{ours:9.2f}{ours - theirs:9.2f}{ours / theirs:9.2f}")
        costs.append(ours - theirs)
    return int(max(costs) >= TARGET_MICROSECONDS)


if __name__ == "__main__":
    sys.exit(main())

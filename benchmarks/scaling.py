"""How cost grows: with threads, output length, bounds, schema size and vocabulary size.

    python benchmarks/scaling.py [threads output growth bounds size vocabulary start]

Each figure stands beside llguidance's from the same run.
"""

import json
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from time import perf_counter
from types import SimpleNamespace

import numpy as np

import tabby_grammar as tg

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import LLAMA3_EOS, llama3_encoding, package_file, resident_megabytes

ENGINES = ("native", "llguidance")
GRAMMARS = Path(__file__).with_name("grammars")


@cache
def llama3():
    return tg.vocabulary_for(llama3_encoding(), eos_ids=[LLAMA3_EOS])


def seconds(action, rounds=3):
    """The best time of some rounds."""
    times = []
    for _ in range(rounds):
        begun = perf_counter()
        action()
        times.append(perf_counter() - begun)
    return min(times)


def threads():
    """Cold masks for batches of 32 sequences, each under a grammar of its own."""
    ids = llama3_encoding().encode_ordinary((GRAMMARS / "sql.txt").read_text())[:60]
    grammar = tg.Ebnf((GRAMMARS / "sql.lark").read_text())

    def run(batch):
        masks = np.zeros((len(batch), llama3().mask_words), np.int32)
        for token in ids:
            tg.fill_masks(batch, masks)
            for matcher in batch:
                matcher.accept(token)

    def timed(engine, workers):
        batches = [[tg.compile(grammar, llama3(), engine).matcher() for _ in range(32)] for _ in range(2)]
        with ThreadPoolExecutor(workers) as pool:
            return seconds(lambda: list(pool.map(run, batches)), rounds=1)

    for engine in ENGINES:
        one, two = (min(timed(engine, workers) for _ in range(3)) for workers in (1, 2))
        print(f"  {engine:12} one thread {one:.3f} s, two {two:.3f} s: {one / two:.2f} times")


def output():
    """Microseconds per token in the second half of the first 1,000, 10,000 and 100,000 tokens."""
    item = {"type": "object", "properties": {"id": {"type": "integer"}, "text": {"type": "string"}}}
    rows = [{"id": i, "text": f"row number {i} of the list"} for i in range(7000)]
    table = {f"key {i}": i for i in range(15_000)}
    cases = {
        "array": (tg.JsonSchema({"type": "array", "items": item}), json.dumps(rows)),
        "array, maxItems": (tg.JsonSchema({"type": "array", "items": item, "maxItems": 10**6}), json.dumps(rows)),
        "free keys": (
            tg.JsonSchema({"type": "object", "additionalProperties": {"type": "integer"}}),
            json.dumps(table),
        ),
        "string, maxLength": (tg.JsonSchema({"type": "string", "maxLength": 10**7}), '"' + "some more words " * 34_000),
        "C-like grammar": (tg.Ebnf((GRAMMARS / "c.lark").read_text()), (GRAMMARS / "c.txt").read_text() * 520),
        "right recursion": (tg.Ebnf('root ::= "(" root ")" | [0-9] ("," root)?'), "1," * 51_000),
    }
    for name, (constraint, text) in cases.items():
        ids = llama3_encoding().encode_ordinary(text)[:100_000]
        assert len(ids) == 100_000, name
        for engine in ENGINES:
            # Short runs are repeated, since a millisecond of noise would swamp them.
            runs = [window_times(constraint, engine, ids) for _ in range(7 if engine == "native" else 1)]
            times = np.median(runs, axis=0)
            note = "" if len(times) == 3 else "  (refused, or over 10 s)"
            print(f"  {name:20}{engine:12}" + "".join(f"{time:10.2f}" for time in times) + note)


def window_times(constraint, engine, ids):
    mask, marks = np.zeros(llama3().mask_words, np.int32), []
    with suppress(tg.GrammarError):
        matcher = tg.compile(constraint, llama3(), engine).matcher()
        for token in ids:
            marks.append(perf_counter())
            matcher.fill_mask(mask)
            assert matcher.accept(token)
            if marks[-1] - marks[0] > 10:
                break
    windows = [(end // 2, end - 1) for end in (1000, 10_000, 100_000) if end <= len(marks)]
    return [(marks[end] - marks[begin]) / (end - begin) * 1e6 for begin, end in windows]


def growth():
    """Milliseconds to compile and write a whole instance, at one size and at ten times that. Ours alone."""
    string, mask = {"type": "string"}, np.zeros(llama3().mask_words, np.int32)
    record = {"type": "object", "properties": {"text": string}}

    def keys(count, order):
        names = [f"key_{i}" for i in range(count)]
        return {"type": "object", "properties": dict.fromkeys(names, string)}, dict.fromkeys(order(names), "")

    def unique(items, values):
        return {"type": "array", "uniqueItems": True, "items": items}, values

    def write(schema, ids):
        matcher = tg.compile(tg.JsonSchema(schema), llama3(), "native").matcher()
        for token in ids:
            matcher.fill_mask(mask)
            assert matcher.accept(token)

    cases = {
        "optional keys, in order": lambda n: keys(n, list),
        "optional keys, shuffled": lambda n: keys(n, lambda names: random.Random(0).sample(names, n)),
        "words in a unique string": lambda n: unique(string, ["first", "word " * n]),
        "words in a unique object": lambda n: unique(record, [{"text": "first"}, {"text": "word " * n}]),
    }
    print("| | 500 | 5,000 | Times |\n|---|--:|--:|--:|")
    for name, make in cases.items():
        small, large = (
            seconds(partial(write, schema, llama3_encoding().encode_ordinary(json.dumps(value)))) * 1000
            for schema, value in map(make, (500, 5000))
        )
        print(f"| {name} | {small:.1f} | {large:.1f} | {large / small:.1f} |")


def first_masks(label, schemas):
    mask = np.zeros(llama3().mask_words, np.int32)

    def milliseconds(schema, engine):
        try:
            taken = seconds(lambda: tg.compile(tg.JsonSchema(schema), llama3(), engine).matcher().fill_mask(mask))
        except tg.GrammarError:
            return "refused"
        return f"{taken * 1000:.2f}"

    for engine in ENGINES:
        print(f"  {label:20}{engine:12}" + "".join(f"{milliseconds(schema, engine):>10}" for schema in schemas))


def bounds():
    """Milliseconds to the first mask, for bounds of 100, 10,000 and 1,000,000."""
    sizes = (100, 10_000, 1_000_000)
    first_masks("maxLength", [{"type": "string", "maxLength": size} for size in sizes])
    first_masks("maxItems", [{"type": "array", "items": {"type": "integer"}, "maxItems": size} for size in sizes])


def size():
    """Milliseconds to the first mask, for 500, 5,000 and 50,000 of each."""
    names = [[f"name_{i * 7919 % 100_003}" for i in range(count)] for count in (500, 5000, 50_000)]
    first_masks("properties", [{"properties": {key: {"type": "string"} for key in keys}} for keys in names])
    first_masks("enum values", [{"enum": values} for values in names])


def ready_native(tokens):
    table = tg.Vocabulary([*tokens, b""], eos_ids=[len(tokens)])
    matcher = tg.compile(tg.JsonSchema({}), table, "native").matcher()
    matcher.fill_mask(np.zeros(table.mask_words, np.int32))
    return matcher


def ready_llguidance(tokens):
    """The bare library: our engine over it builds an index of its own, which is not the peer's cost."""
    import llguidance

    class Tokens(SimpleNamespace):
        def __call__(self, text):
            return []

    given = Tokens(tokens=[*tokens, b""], eos_token_id=len(tokens), bos_token_id=None)
    tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(given))
    matcher = llguidance.LLMatcher(tokenizer, llguidance.LLMatcher.grammar_from_json_schema({}))
    matcher.compute_bitmask()
    assert not matcher.is_error()
    return matcher


def prepare_one(model, engine):
    import base64

    ready = {"native": ready_native, "llguidance": ready_llguidance}[engine]
    lines = package_file("llama_models", f"{model}/tokenizer.model").read_text().splitlines()
    tokens = [base64.b64decode(line.split()[0]) for line in lines]
    matchers = [ready(tokens[:256])]  # imports are not counted
    before, begun = resident_megabytes(), perf_counter()
    matchers.append(ready(tokens))
    taken, held = perf_counter() - begun, resident_megabytes() - before
    print(f"  {len(tokens):,} tokens  {engine:12}{taken:.2f} s, {held:.0f} MB")


def vocabulary():
    """From token bytes to the first mask, each in a new process."""
    for model in ("llama3", "llama4"):
        for engine in ENGINES:
            code = f"import scaling; scaling.prepare_one({model!r}, {engine!r})"
            subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True)


def start():
    """Milliseconds to import, in a new process."""
    for module in ("tabby_grammar", "llguidance"):
        code = f"from time import perf_counter as now; t = now(); import {module}; print(now() - t)"
        best = min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5))
        print(f"  {module:16}{best * 1000:.0f}")


if __name__ == "__main__":
    os.environ.setdefault("RAYON_NUM_THREADS", "1")
    tg.configure_cache(max_grammars=0)
    parts = {part.__name__: part for part in (threads, output, growth, bounds, size, vocabulary, start)}
    for chosen in sys.argv[1:] or parts:
        print(parts[chosen].__doc__, flush=True)
        parts[chosen]()

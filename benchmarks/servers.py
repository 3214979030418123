"""The masks of a batch of sequences with distinct schemas, through a server's own interface, on Llama 3's vocabulary.

    build/vllm/bin/python benchmarks/servers.py vllm CORPUS [--sequences 256] [--steps 100]

`.ci/vllm` makes that environment. docs/compare.md gives the format of a corpus. Each sequence writes a valid text of
its schema, and starts again when it has ended, so the batch stays full. Only schemas on which every backend takes the
text count. `server_sides/NAME.py` drives the server: it has `BACKENDS`, ours first, and a class `Side` like vLLM's.
"""

import argparse
import gc
import random
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import numpy as np

import tabby_grammar as tg
from tabby_grammar.compare import load_corpus

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import LLAMA3_EOS, LLAMA3_NAMES, LLAMA3_SIZE, LLAMA3_SPLIT, llama3_encoding, package_file

# XGrammar takes minutes to compile some larger ones.
LONGEST_SCHEMA = 4000


def write_model(folder):
    """A model folder with Llama 3's tokenizer and no weights."""
    from transformers import LlamaConfig, PreTrainedTokenizerFast
    from transformers.convert_slow_tokenizer import TikTokenConverter

    converter = TikTokenConverter(str(package_file("llama_models", "llama3/tokenizer.model")), pattern=LLAMA3_SPLIT)
    converter.extra_special_tokens = [LLAMA3_NAMES.get(i, f"<|reserved_{i}|>") for i in range(128_000, LLAMA3_SIZE)]
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=converter.converted(), eos_token=LLAMA3_NAMES[LLAMA3_EOS])
    assert (len(tokenizer), tokenizer.eos_token_id) == (LLAMA3_SIZE, LLAMA3_EOS)
    tokenizer.save_pretrained(folder)
    LlamaConfig(architectures=["LlamaForCausalLM"], vocab_size=LLAMA3_SIZE, eos_token_id=LLAMA3_EOS).save_pretrained(
        folder
    )


def takes(side, schema, tokens):
    try:
        sequence = side.start(schema)
        return all(side.accept(sequence, token) for token in tokens)
    except Exception:  # Each backend has its own way to refuse.
        return False


def choose(corpus, sides, count):
    """Schemas drawn at random, each with the tokens of its text."""
    cases = [case for case in load_corpus(corpus) if isinstance(case.constraint, tg.JsonSchema) and case.valid]
    random.Random(0).shuffle(cases)
    chosen = {}
    for case in cases:
        schema, tokens = case.constraint.text, [*llama3_encoding().encode_ordinary(case.valid[0]), LLAMA3_EOS]
        if len(schema) <= LONGEST_SCHEMA and all(takes(side, schema, tokens) for side in sides):
            chosen[schema] = tokens
        if len(chosen) == count:
            return chosen
    sys.exit(f"only {len(chosen)} schemas of the corpus suit every backend")


def run(side, texts, steps):
    """For each step: the masks' seconds by the clock and of the processor, and the processor's to accept tokens."""
    schemas, scripts = list(texts), list(texts.values())
    sequences = [side.start(schema) for schema in schemas]
    times = []
    gc.collect()
    for step in range(steps):
        tokens = [script[step % len(script)] for script in scripts]
        fill = side.batch(sequences)
        clock, processor = perf_counter(), process_time()
        masks = fill()
        filled = perf_counter() - clock, process_time() - processor
        assert all(mask[token >> 5] >> (token & 31) & 1 for mask, token in zip(masks, tokens, strict=False))
        processor = process_time()
        assert all(map(side.accept, sequences, tokens))
        times.append((*filled, process_time() - processor))
        for index in np.flatnonzero(np.equal(tokens, LLAMA3_EOS)):
            sequences[index] = side.start(schemas[index])
    return np.array(times) * 1e3


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("server", choices=[path.stem for path in Path(__file__).with_name("server_sides").glob("*.py")])
    parser.add_argument("corpus")
    parser.add_argument("--sequences", type=int, default=256)
    parser.add_argument("--steps", type=int, default=100)
    args = parser.parse_args()
    server = import_module(f"server_sides.{args.server}")
    with TemporaryDirectory() as folder:
        write_model(folder)
        sides = {name: server.Side(name, folder, args.sequences) for name in server.BACKENDS}
    texts = choose(args.corpus, sides.values(), args.sequences)
    tg.clear_grammar_func_cache()  # Our grammars have learnt from the choosing.

    print(f"Milliseconds a step, over {args.steps} steps of {args.sequences} sequences in {args.server}.\n")
    print("| Backend | Schemas | Masks | Median | Worst | Masks, processor | Accepting, processor |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name, side in sides.items():
        for schemas in "new", "seen before":
            clock, processor, accepting = run(side, texts, args.steps).T
            figures = clock.mean(), np.median(clock), clock.max(), processor.mean(), accepting.mean()
            print(f"| {name} | {schemas} | {' | '.join(f'{figure:.2f}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()

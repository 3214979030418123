"""Resident memory must stay flat over many schemas, and over many load and flush cycles (Linux).

python benchmarks/soak.py [--schemas 50000] [--cycles 200]
"""

import argparse
import gc
import json
import random
import sys
import threading
from pathlib import Path

import numpy as np

import tabby_grammar as tg

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import LLAMA3_EOS, llama3_encoding, resident_megabytes

MOST_GROWTH = 1.05


def distinct_case(number):
    """A schema that shares no key, pattern or bound with any other, and an instance of it."""
    rng = random.Random(number)
    word = "".join(rng.choices("abcdefghijklmnop", k=7))
    fields = {
        f"{word}_name": ({"type": "string", "maxLength": 200 + number}, "some name"),
        f"{word}_code": ({"type": "string", "pattern": f"^{word}[A-Z]{{1,{2 + number % 40}}}$"}, word + "AB"),
        f"{word}_size": ({"type": "integer", "minimum": -number, "maximum": number + 5}, 3),
        f"{word}_kind": ({"oneOf": [{"enum": [word, number]}, {"type": "array", "uniqueItems": True}]}, [word, 1]),
    }
    schema = {"type": "object", "properties": {key: field[0] for key, field in fields.items()}}
    return schema, json.dumps({key: field[1] for key, field in fields.items()} | {f"extra{number}": None})


def generation(number, vocabulary):
    """Yields after each token, so that the caller can flush in between."""
    schema, text = distinct_case(number)
    matcher = tg.compile(tg.JsonSchema(schema, extra_keys=True), vocabulary, "native").matcher()
    mask = np.zeros(vocabulary.mask_words, np.int32)
    for token in [*llama3_encoding().encode_ordinary(text), LLAMA3_EOS]:
        matcher.fill_mask(mask)
        assert matcher.accept(token), text
        yield


def many_schemas(count):
    vocabulary = tg.vocabulary_for(llama3_encoding(), eos_ids=[LLAMA3_EOS])
    for number in range(count):
        list(generation(number, vocabulary))
        yield


def many_loads(count):
    for cycle in range(count):
        vocabulary = tg.vocabulary_for(llama3_encoding(), eos_ids=[LLAMA3_EOS])
        paused = generation(2 * cycle, vocabulary)
        next(paused)
        running = threading.Thread(target=list, args=[generation(2 * cycle + 1, vocabulary)])
        running.start()
        del vocabulary
        tg.clear_grammar_func_cache()
        list(paused)
        running.join()
        yield


def stays_flat(name, work, count):
    readings = []
    for done, _ in enumerate(work(count), 1):
        if done % (count // 10) == 0:
            gc.collect()
            readings.append(resident_megabytes())
    print(f"{count:,} {name}, MB after each tenth:", *(f"{reading:.0f}" for reading in readings), flush=True)
    return max(readings[5:]) <= max(readings[1:5]) * MOST_GROWTH


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--schemas", type=int, default=50_000)
    parser.add_argument("--cycles", type=int, default=200)
    args = parser.parse_args()
    verdicts = [stays_flat("schemas", many_schemas, args.schemas), stays_flat("cycles", many_loads, args.cycles)]
    sys.exit(not all(verdicts))

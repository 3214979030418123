"""Random tables straight into the kernel, then random walks that check its promises.

tests/kernel/sanitize.sh address tests/kernel/fuzz_kernel.py FIRST_SEED COUNT
"""

import contextlib
import dataclasses
import json
import random
import re
import sys

from kernel.oracle import small_vocabulary

import tabby_grammar as tg
from support import allowed_ids
from tabby_grammar.backends.native._kernel import ANY_TEXT, EMPTY, NEVER, NOTHING, Builder
from tabby_grammar.backends.native.schema import JsonPrimitives

WORDS = ["", "a", "ab", "b", "é", '"', "\\", "\n", "🦊", "1", "10", "-", "}", ",", "b" * 40]
SAMPLE = '{"a": [1, "ab", {"é":"\\u00e9\\n", "":[]}, 10,"🦊"], "b":{"ab":"a","a":1}}aabb'.encode()
LIMITS = tg.Limits(max_compile_work=20_000)
# The single bytes that a run's vocabulary lacks: none, a few rare ones, or so many that every token is checked.
MISSING = [b"", b"\x00\n\x7f\xc3\xf0", b"", bytes(range(0x80, 0x100)) + b"b\\"]


def bounds(rng):
    least = rng.choice([0, 0, 0, 1, 2, 3])
    return least, rng.choice([None, None, least, least + 1, least + 9, 2**31 - 1])


def random_languages(builder, rng):
    made = [ANY_TEXT, ANY_TEXT, EMPTY, NOTHING]
    points = [0, 10, 34, 97, 122, 127, 233, 0xD7FF, 0xE000, 0x10FFFF]
    classes = [builder.chars([tuple(sorted(rng.choices(points, k=2)))]) for _ in range(2)]
    makers = [
        lambda a, b: rng.choice(classes),
        lambda a, b: builder.literals(rng.sample(WORDS, rng.randint(1, 5))),
        lambda a, b: builder.literals(rng.sample(WORDS, 2)),
        lambda a, b: builder.concat([a, b]),
        lambda a, b: builder.union([a, b]),
        lambda a, b: builder.intersect([a, b]),
        lambda a, b: builder.complement(a),
        lambda a, b: builder.repeat(a, *bounds(rng)),
        lambda a, b: builder.sized(a, *bounds(rng)),
        lambda a, b: builder.multiple(rng.randint(1, 12), rng.randint(0, 2)),
        lambda a, b: builder.scope(builder.concat([a, builder.ahead(b), rng.choice(made)])),
        lambda a, b: builder.scope(builder.concat([a, builder.behind(rng.choice(classes), rng.random() < 0.5), b])),
    ]
    for _ in range(rng.randint(2, 12)):
        made.append(rng.choice(makers)(rng.choice(made), rng.choice(made)))
    return made


def random_root(builder, primitives, special, only_json, rng):
    languages = random_languages(builder, rng)
    style = rng.choice(list(primitives.styles.values()))
    forward = builder.forward()
    made = [forward, style.any_value, (builder.json_string if only_json else builder.text)(rng.choice(languages))]

    def some():
        return rng.choices(made, k=rng.randint(0, 3))

    def object_(a):
        keys = rng.sample(WORDS, rng.randint(0, 4))
        members = [(key, rng.choice(made), rng.random() < 0.3, rng.randint(-1, 1)) for key in keys]
        free, witnesses = rng.choice([*languages, builder.literals(rng.sample(WORDS, 4))]), 0
        regions = [(free, a, 0), (builder.complement(free), rng.choice(made), 0)][: rng.randint(0, 2)]
        if rng.random() < 0.2:
            regions, witnesses = [(ANY_TEXT, a, 0), (ANY_TEXT, rng.choice(made), 1)], 1
        return builder.json_object(style.handle, members, regions, witnesses, *bounds(rng), rng.random() < 0.5)

    def set_(a):
        scalars = builder.literals(rng.sample(["1", "10", "-1", "true"], rng.randint(0, 4)))
        containers = rng.choice([NEVER, NEVER, style.any_array, style.any_object])
        return builder.json_set(style.handle, rng.choice(languages), scalars, containers, *bounds(rng))

    def tracked_set(a):
        array = builder.json_array(style.handle, some(), a, *bounds(rng))
        containers = builder.choice(rng.sample([array, object_(a)], rng.randint(1, 2)))
        strings, least = rng.choice([NOTHING, NOTHING, *languages[-2:]]), rng.randint(0, 1)
        return builder.json_set(style.handle, strings, NOTHING, containers, least, rng.choice([None, 2, 3]), 1)

    makers = [
        lambda a: builder.json_string(rng.choice(languages)),
        lambda a: builder.choice([a, *some()]),
        lambda a: builder.json_array(style.handle, some(), a, *bounds(rng)),
        object_,
        set_,
    ]
    if only_json:
        makers.append(tracked_set)
    else:
        makers += [
            lambda a: builder.text(rng.choice(languages)),
            lambda a: builder.sequence([builder.timed_text(rng.choice(languages), rng.randint(0, 6)), a]),
            lambda a: builder.token(special),
            lambda a: builder.tokens([tuple(sorted(rng.choices(range(special + 1), k=2)))]),
            lambda a: builder.sequence([a, *some()]),
            lambda a: builder.loop(a, *bounds(rng)),
        ]
    for _ in range(rng.randint(1, 7)):
        made.append(rng.choice(makers)(rng.choice(made)))
    builder.define(forward, builder.choice(some()))
    return made[-1]


def walk(matcher, vocabulary, budget, rng, is_hurried=False):
    """Returns the masks and tokens along the way. A run with the same `rng` must give the same."""
    masks, taken = [], []
    while len(taken) < (budget or 20):
        allowed = allowed_ids(matcher, vocabulary)
        assert allowed, f"dead end after {taken}"
        for token in rng.sample(range(len(vocabulary)), 30) + rng.sample(allowed, min(len(allowed), 10)):
            trial = matcher.clone()
            if not trial.accept(token):
                assert token not in allowed, (taken, token)
            elif token not in allowed:
                # With so little work to spend, a mask under a budget may not reach every token that fits.
                assert is_hurried and finishes(trial, vocabulary, budget - len(taken) - 1), (taken, token)
        forced = matcher.forced_bytes()
        assert all(forced[:1] == vocabulary.tokens[token][:1] for token in allowed) or not forced
        likely = [token for token in allowed if vocabulary.tokens[token] in SAMPLE and rng.random() < 0.8]
        masks.append(allowed)
        taken.append(rng.choice(likely or allowed))
        matcher.accept(taken[-1])
        if matcher.is_finished():
            return masks, taken
        if rng.random() < 0.1:
            matcher.rollback(1)
            taken.pop()
    assert budget is None, f"over the budget: {taken}"
    return masks, taken


def finishes(matcher, vocabulary, tokens):
    for _ in range(tokens):
        assert matcher.accept(allowed_ids(matcher, vocabulary)[0])
        if matcher.is_finished():
            return True
    return False


def tight_budget(grammar, rng):
    try:
        grammar.matcher(1)
    except tg.LimitExceeded as refusal:
        if needed := re.search(r"needs (\d\d?) tokens", str(refusal)):
            return int(needed[1]) + rng.choice([0, 1, 2, 5, 10, 20, 40])
    return rng.randint(2, 30)


def unique_keys(pairs):
    assert len(dict(pairs)) == len(pairs), pairs


def check(seed, lexicon, primitives, vocabulary):
    """Yields after the first walk of the seed's grammar, if it has one."""
    walks = []
    # The second cache is so small that matchers must often move out of it, and plans soon run out of work.
    for limits in LIMITS, dataclasses.replace(LIMITS, max_mask_work=10_000, max_cache_bytes=(64 << 10) << seed % 3):
        rng, builder, only_json = random.Random(seed), Builder(lexicon, limits), seed % 2 == 0
        root = random_root(builder, primitives, len(vocabulary) - 1, only_json, rng)
        if not builder.is_productive(root):
            return
        grammar = builder.finish(root)
        walks.append(walk(grammar.matcher(None), vocabulary, None, rng))
        assert walks[0] == walks[-1], "the size of the cache changed a mask"
        if limits is LIMITS:
            yield
        with contextlib.suppress(tg.GrammarError):
            budget = tight_budget(grammar, rng)
            _, taken = walk(grammar.matcher(budget), vocabulary, budget, rng, is_hurried=limits is not LIMITS)
            if only_json:
                text = b"".join(vocabulary.tokens[token] for token in taken[:-1]).decode()
                json.loads(text, object_pairs_hook=unique_keys)


def fuzz(first_seed, count):
    """Returns how many grammars were walked. `first_seed` also picks the vocabulary."""
    missing = [bytes([byte]) for byte in MISSING[first_seed % len(MISSING)]]
    pieces = small_vocabulary(random.Random(first_seed), [SAMPLE], extra=120).tokens
    pieces = [piece for piece in ["é".encode(), *pieces] if piece not in missing]
    special = len(pieces)
    vocabulary = tg.Vocabulary([*pieces, b"<special>"], eos_ids=[special - 1], special_ids=[special])
    base = Builder.for_vocabulary(vocabulary.tokens, vocabulary.eos_ids, [special])
    primitives = JsonPrimitives(base)
    lexicon, walked = base.freeze(), 0
    for seed in range(first_seed, first_seed + count):
        try:
            with contextlib.suppress(tg.GrammarError):
                for _ in check(seed, lexicon, primitives, vocabulary):
                    walked += 1
        except (AssertionError, ValueError) as fault:
            raise AssertionError(f"seed {seed} of the run from {first_seed}") from fault
    return walked


if __name__ == "__main__":
    print(fuzz(int(sys.argv[1]), int(sys.argv[2])), "grammars walked")

"""Random tables straight into the kernel, then random walks that check its promises.

tests/kernel/sanitize.sh address tests/kernel/fuzz_kernel.py FIRST_SEED COUNT
"""

import contextlib
import random
import sys

from kernel.oracle import small_vocabulary

import tabby_grammar as tg
from support import allowed_ids
from tabby_grammar.backends.native._kernel import ANY_TEXT, EMPTY, NEVER, NOTHING, Builder
from tabby_grammar.backends.native.schema import JsonPrimitives

WORDS = ["", "a", "ab", "b", "é", '"', "\\", "\n", "🦊", "1", "10", "-", "}", ","]
SAMPLE = '{"a": [1, "ab", {"é":"\\u00e9\\n", "":[]}, 10,"🦊"], "b":{"ab":"a","a":1}}aabb'.encode()
LIMITS = tg.Limits(max_compile_work=20_000, max_mask_work=10_000, max_cache_bytes=4 << 20)


def bounds(rng):
    least = rng.choice([0, 0, 0, 1, 2, 3])
    return least, rng.choice([None, None, least, least + 1, least + 9, 2**31 - 1])


def random_languages(builder, rng):
    made = [ANY_TEXT, ANY_TEXT, EMPTY, NOTHING]
    classes = [builder.chars([tuple(sorted(rng.sample([0, 34, 97, 122, 233, 0xD7FF, 0xE000, 0x10FFFF], 2)))])]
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


def random_root(builder, primitives, special, rng):
    languages = random_languages(builder, rng)
    style = rng.choice(list(primitives.styles.values()))
    forward = builder.forward()
    made = [forward, style.any_value, builder.text(rng.choice(languages))]

    def some():
        return rng.choices(made, k=rng.randint(0, 3))

    def object_(a):
        keys = rng.sample(WORDS, rng.randint(0, 4))
        members = [(key, rng.choice(made), rng.random() < 0.3, rng.randint(-1, 1)) for key in keys]
        if rng.random() < 0.2:
            regions, witnesses = [(ANY_TEXT, a, 0), (ANY_TEXT, rng.choice(made), 1)], 1
        else:
            regions, witnesses = [(rng.choice(languages), a, 0)], 0
        return builder.json_object(style.handle, members, regions, witnesses, *bounds(rng))

    def set_(a):
        scalars = builder.literals(rng.sample(["1", "10", "-1", "true"], rng.randint(0, 4)))
        containers = rng.choice([NEVER, NEVER, style.any_array, style.any_object])
        return builder.json_set(style.handle, rng.choice(languages), scalars, containers, *bounds(rng))

    makers = [
        lambda a: builder.text(rng.choice(languages)),
        lambda a: builder.json_string(rng.choice(languages)),
        lambda a: builder.token(special),
        lambda a: builder.sequence([a, *some()]),
        lambda a: builder.choice([a, *some()]),
        lambda a: builder.loop(a, *bounds(rng)),
        lambda a: builder.json_array(style.handle, some(), a, *bounds(rng)),
        object_,
        set_,
    ]
    for _ in range(rng.randint(1, 7)):
        made.append(rng.choice(makers)(rng.choice(made)))
    builder.define(forward, builder.choice(some()))
    return made[-1]


def walk(grammar, vocabulary, budget, rng):
    matcher, taken = grammar.matcher(budget), []
    while len(taken) < (budget or 20):
        allowed = allowed_ids(matcher, vocabulary)
        assert allowed, f"dead end after {taken}"
        for token in rng.sample(range(len(vocabulary)), 30) + rng.sample(allowed, min(len(allowed), 10)):
            assert matcher.clone().accept(token) == (token in allowed), (taken, token)
        forced = matcher.forced_bytes()
        assert all(forced[:1] == vocabulary.tokens[token][:1] for token in allowed) or not forced
        taken.append(rng.choice([token for token in allowed if vocabulary.tokens[token] in SAMPLE] or allowed))
        matcher.accept(taken[-1])
        if matcher.is_finished():
            return
        if rng.random() < 0.1:
            matcher.rollback(1)
            taken.pop()
    assert budget is None, f"over the budget: {taken}"


def fuzz(first_seed, count):
    """Returns how many grammars were walked."""
    pieces = small_vocabulary(random.Random(first_seed), [SAMPLE], extra=120).tokens
    special = len(pieces)
    vocabulary = tg.Vocabulary([*pieces, b"<special>"], eos_ids=[special - 1], special_ids=[special])
    base = Builder.for_vocabulary(vocabulary.tokens, vocabulary.eos_ids, [special])
    primitives = JsonPrimitives(base)
    lexicon, walked = base.freeze(), 0
    for seed in range(first_seed, first_seed + count):
        rng, builder = random.Random(seed), Builder(lexicon, LIMITS)
        try:
            with contextlib.suppress(tg.GrammarError):
                root = random_root(builder, primitives, special, rng)
                if builder.is_productive(root):
                    grammar = builder.finish(root)
                    walk(grammar, vocabulary, None, rng)
                    walked += 1
                    walk(grammar, vocabulary, rng.randint(2, 30), rng)
        except AssertionError as fault:
            raise AssertionError(f"seed {seed} of the run from {first_seed}") from fault
    return walked


if __name__ == "__main__":
    print(fuzz(int(sys.argv[1]), int(sys.argv[2])), "grammars walked")

"""Whole masks against the oracle, on seeded random grammars and small vocabularies."""

import itertools
import json
import random
import re

import jsonschema
import pytest
from kernel.oracle import FiniteOracle, GrammarOracle, expected_ids, small_vocabulary

import tabby_grammar as tg
from support import allowed_ids
from tabby_grammar.backends.native._kernel import EMPTY, NEVER, Builder

LETTERS = "abé "


def compare(start, oracle, vocabulary, rng, walks=3, steps=8):
    for _ in range(walks):
        matcher, data = start(), b""
        for _ in range(steps):
            expected = expected_ids(oracle, vocabulary, data)
            assert allowed_ids(matcher, vocabulary) == expected, data
            refused = rng.choice([i for i in range(len(vocabulary)) if i not in expected])
            assert not matcher.accept(refused), (data, refused)
            choices = [i for i in expected if i not in vocabulary.eos_ids]
            if not choices:
                break
            token = rng.choice(choices)
            assert matcher.accept(token), (data, token)
            data += vocabulary.tokens[token]


def letter_vocabulary(rng):
    return small_vocabulary(rng, ["".join(rng.choices(LETTERS, k=200)).encode()], extra=30)


def random_node(rng, names, depth):
    roll = rng.random()
    if depth == 0 or roll < 0.25:
        return rng.choice(names) if rng.random() < 0.4 else "".join(rng.choices(LETTERS, k=rng.randint(0, 2))).encode()
    if roll < 0.8:
        return rng.choice(["seq", "alt"]), [random_node(rng, names, depth - 1) for _ in range(rng.randint(2, 3))]
    least = rng.randint(0, 2)
    return "repeat", random_node(rng, names, depth - 1), least, rng.choice([None, least + 1, least + 2])


def as_gbnf(node):
    if isinstance(node, (str, bytes)):
        return node if isinstance(node, str) else f'"{node.decode()}"'
    if node[0] == "repeat":
        return f"({as_gbnf(node[1])}){{{node[2]},{node[3] or ''}}}"
    return "(" + (" " if node[0] == "seq" else " | ").join(map(as_gbnf, node[1])) + ")"


def as_symbols(builder, rules):
    """Every node as a symbol, so that the parser does the work that the front end would give to a terminal."""
    named = {name: builder.forward() for name in rules}

    def lower(node):
        if isinstance(node, (str, bytes)):
            return named[node] if isinstance(node, str) else builder.text(builder.literals([node.decode()]))
        if node[0] == "repeat":
            return builder.loop(lower(node[1]), node[2], node[3])
        return (builder.sequence if node[0] == "seq" else builder.choice)([lower(part) for part in node[1]])

    for name, node in rules.items():
        builder.define(named[name], lower(node))
    return named["root"]


@pytest.mark.parametrize("seed", range(40))
def test_context_free_grammars(seed):
    rng = random.Random(seed)
    names = ["root", "x", "y"]
    rules = {name: random_node(rng, names, 3) for name in names}
    oracle, vocabulary = GrammarOracle(rules), letter_vocabulary(rng)
    grammar = tg.Ebnf("".join(f"{name} ::= {as_gbnf(node)}\n" for name, node in rules.items()))
    if not oracle.is_prefix(b""):
        with pytest.raises(tg.InvalidGrammar):
            tg.compile(grammar, vocabulary)
        return
    # No other byte can be a prefix, and asking is slow.
    slow, alphabet = oracle.is_prefix, set(LETTERS.encode())
    oracle.is_prefix = lambda data: set(data) <= alphabet and slow(data)
    builder = Builder(Builder.for_vocabulary(vocabulary.tokens, vocabulary.eos_ids, []).freeze(), tg.Limits())
    unfused = builder.finish(as_symbols(builder, rules))
    for start in (tg.compile(grammar, vocabulary).matcher, lambda: unfused.matcher(None)):
        compare(start, oracle, vocabulary, random.Random(seed), walks=2, steps=4)


def random_pattern(rng, depth):
    roll = rng.random()
    if depth == 0 or roll < 0.2:
        return rng.choice([*LETTERS, "ab", ".", "[ab]", "[^a]", "", "$", "^", r"\b", "(?<=a)", "(?<!b)"])
    parts = [random_pattern(rng, depth - 1) for _ in range(rng.randint(2, 3))]
    if roll < 0.5:
        return "".join(parts)
    if roll < 0.65:
        return f"(?:{'|'.join(parts)})"
    if roll < 0.8:
        return f"(?{rng.choice('=!')}{parts[0]}){parts[1]}"
    return f"(?:{parts[0]}){rng.choice(['*', '+', '?', '{2}', '{1,3}', '{2,}'])}"


@pytest.mark.parametrize("seed", range(30))
def test_patterns_with_look_around(seed):
    rng = random.Random(seed)
    vocabulary = letter_vocabulary(rng)
    texts = ["".join(letters) for size in range(6) for letters in itertools.product(LETTERS, repeat=size)]
    for _ in range(8):
        pattern = rf"(?a)(?=[{LETTERS}]{{0,5}}\Z){random_pattern(rng, 3)}"
        oracle = FiniteOracle(filter(re.compile(pattern).fullmatch, texts))
        if oracle.whole:
            compare(tg.compile(tg.Regex(pattern), vocabulary).matcher, oracle, vocabulary, rng)
        else:
            with pytest.raises(tg.InvalidGrammar):
                tg.compile(tg.Regex(pattern), vocabulary)


KEYS = ["a", "ab", "b", "bb"]
SCALARS = [True, False, "a", "ab", None]


def random_container(rng):
    """A schema with few instances, and every document that might be one."""
    least = rng.randint(0, 2)
    most = rng.randint(max(least, 1), 3)
    if rng.random() < 0.4:
        items = {"enum": rng.sample(SCALARS, rng.randint(1, 4))}
        schema = {
            "type": "array",
            "items": items,
            "minItems": least,
            "maxItems": most,
            "uniqueItems": rng.random() < 0.7,
        }
        return schema, [list(row) for size in range(4) for row in itertools.product(SCALARS, repeat=size)]
    declared = rng.sample(KEYS, rng.randint(0, 3))
    schema = {
        "type": "object",
        "properties": {key: {"enum": rng.sample([True, "a"], rng.randint(1, 2))} for key in declared},
        "required": [key for key in declared if rng.random() < 0.3],
        "patternProperties": {"^(a|ab|b|bb)$": {"enum": [True, "a"]}} if rng.random() < 0.6 else {},
        "additionalProperties": False,
        "minProperties": least,
        "maxProperties": most,
    }
    orders = [keys for size in range(4) for keys in itertools.permutations(KEYS, size)]
    rows = [(keys, values) for keys in orders for values in itertools.product([True, "a"], repeat=len(keys))]
    return schema, [dict(zip(keys, values, strict=True)) for keys, values in rows]


@pytest.mark.parametrize("seed", range(40))
def test_json_containers(seed):
    rng = random.Random(seed)
    schema, documents = random_container(rng)
    valid = filter(jsonschema.Draft202012Validator(schema).is_valid, documents)
    oracle = FiniteOracle(json.dumps(document, separators=(",", ":")) for document in valid)
    samples = [json.dumps(document, separators=(",", ":")).encode() for document in documents]
    vocabulary = small_vocabulary(rng, samples, extra=150)
    constraint = tg.JsonSchema(schema, whitespace="compact", key_order="any")
    if oracle.whole:
        compare(tg.compile(constraint, vocabulary).matcher, oracle, vocabulary, rng, walks=12, steps=30)
    else:
        with pytest.raises(tg.InvalidGrammar):
            tg.compile(constraint, vocabulary)


def is_in_order(keys, members, flexible):
    """The rule for chains, as `json_object` documents it."""
    chained = [(key, required, chain) for key, required, chain in members if chain >= 0]
    for at, key in enumerate(keys):
        written = keys[:at]
        if all(key != name for name, _, _ in members):
            earlier, later = chained, []
        else:
            own = next(chain for name, _, chain in members if name == key)
            chain = [member for member in chained if member[2] == own]
            place = next((index for index, member in enumerate(chain) if member[0] == key), 0)
            earlier, later = chain[:place], chain[place + 1 :]
        if any(required and name not in written for name, required, _ in earlier):
            return False
        if not flexible and any(name in written for name, _, _ in later):
            return False
    return True


@pytest.mark.parametrize("flexible", [False, True])
@pytest.mark.parametrize("seed", range(30))
def test_order_of_keys(seed, flexible):
    rng = random.Random(seed)
    names = rng.sample([*KEYS, "abb"], 5)
    declared, forbidden = rng.randint(3, 5), rng.choice([None, None, *names])
    members = [(key, key != forbidden and rng.random() < 0.3, rng.choice([-1, 0, 0, 0, 1])) for key in names[:declared]]
    required = {key for key, is_required, _ in members if is_required}
    usable = [key for key in names if key != forbidden or key in names[declared:]]
    least = rng.randint(0, 4)
    most = rng.randint(max(least, len(required), 1), 5)
    orders = [keys for size in range(least, most + 1) for keys in itertools.permutations(usable, size)]
    valid = [keys for keys in orders if required <= set(keys) and is_in_order(keys, members, flexible)]
    texts = [json.dumps(dict.fromkeys(keys, 1), separators=(",", ":")) for keys in valid]
    vocabulary = small_vocabulary(rng, [text.encode() for text in texts], extra=100)

    builder = Builder(Builder.for_vocabulary(vocabulary.tokens, vocabulary.eos_ids, []).freeze(), tg.Limits())
    one, style = builder.text(builder.literals(["1"])), builder.json_style(EMPTY, EMPTY, EMPTY)
    rows = [(key, NEVER if key == forbidden else one, *rest) for key, *rest in members]
    regions = [(builder.literals(names), one, 0)]
    grammar = builder.finish(builder.json_object(style, rows, regions, 0, least, most, flexible))
    compare(lambda: grammar.matcher(None), FiniteOracle(texts), vocabulary, rng, walks=6, steps=40)
    for keys in orders:
        matcher, text = grammar.matcher(None), json.dumps(dict.fromkeys(keys, 1), separators=(",", ":"))
        assert all(map(matcher.accept, text.encode())) == (text in texts), text


def spellings(char):
    escaped = json.dumps(char)[1:-1]
    found = {escaped, json.dumps(char, ensure_ascii=False)[1:-1]}
    if not " " <= char <= "~":
        units = escaped if escaped.startswith(r"\u") else rf"\u{ord(char):04x}"
        found |= set(map("".join, itertools.product(*({c, c.upper()} if c in "abcdef" else {c} for c in units))))
    return found


@pytest.mark.parametrize("seed", range(10))
def test_string_escapes(seed):
    rng = random.Random(seed)
    chars = rng.sample('a"\\\n\x01\x7fé\u0800\ud7ff\uffff\U00010000🦊\U0010ffff', 3)
    values = ["".join(rng.choices(chars, k=2)) for _ in range(3)]
    texts = [f'"{"".join(parts)}"' for value in values for parts in itertools.product(*map(spellings, value))]
    vocabulary = small_vocabulary(rng, [text.encode() for text in sorted(texts)])
    compiled = tg.compile(tg.JsonSchema({"enum": values}), vocabulary)
    compare(compiled.matcher, FiniteOracle(texts), vocabulary, rng, walks=12, steps=30)

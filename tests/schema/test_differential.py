"""Random schemas against the `jsonschema` package: on random values, and on random walks through the masks."""

import json
import random
from contextlib import suppress
from decimal import Decimal, localcontext

import jsonschema
import pytest

import tabby_grammar as tg
from support import BYTE_EOS, BYTE_VOCABULARY, admits, allowed_ids
from tabby_grammar.schema.text import walk

KEYS = ["a", "b", "ab", "c"]
SCALARS = [None, True, False, 0, 1, 2, 3, -1, 6, 0.5, 2.5, "", "a", "b", "ab", "ba", "abc"]
PATTERNS = ["^a", "b$", "^[ab]$", "c|^$"]
TYPES = ["null", "boolean", "string", "integer", "number", "array", "object"]
LIKELY_BYTES = {*b'"]},:abc0125[{', BYTE_EOS}


def random_value(rng, depth=2):
    kind = rng.randrange(4) if depth else 0
    if kind == 2:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 3:
        return {key: random_value(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(4))}
    return rng.choice(SCALARS)


def random_schema(rng, depth, *, below=False):
    """`below` says that the schema is under a member or item, where it may refer to the root."""
    if rng.random() < 0.1:
        return {"$ref": "#"} if below and rng.random() < 0.5 else rng.random() < 0.7

    def same():
        return random_schema(rng, depth - 1, below=below)

    def inner():
        return random_schema(rng, depth - 1, below=True)

    def some(options):
        return rng.sample(options, rng.randint(1, 2))

    sizes = [f"{side}{size}" for side in ("min", "max") for size in ("Length", "Items", "Properties")]
    makers = {
        **dict.fromkeys(sizes, lambda: rng.randrange(4)),
        **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], lambda: rng.randint(-2, 6) / 2),
        "multipleOf": lambda: rng.choice([0.5, 1, 2, 3]),
        "pattern": lambda: rng.choice(PATTERNS),
        "enum": lambda: [random_value(rng, 1) for _ in range(4)],
        "const": lambda: random_value(rng),
        "required": lambda: some(KEYS),
        "uniqueItems": lambda: rng.random() < 0.4,
        "dependentRequired": lambda: {rng.choice(KEYS): some(KEYS)},
    }
    nesting = {
        **dict.fromkeys(["allOf", "anyOf", "oneOf"], lambda: [same() for _ in range(rng.randint(1, 3))]),
        **dict.fromkeys(["not", "if"], same),
        **dict.fromkeys(["items", "contains", "additionalProperties"], inner),
        **dict.fromkeys(["unevaluatedItems", "unevaluatedProperties"], inner),
        "properties": lambda: {key: inner() for key in some(KEYS)},
        "patternProperties": lambda: {pattern: inner() for pattern in some(PATTERNS)},
        "prefixItems": lambda: [inner() for _ in range(rng.randint(1, 2))],
        "propertyNames": lambda: rng.choice([{"pattern": rng.choice(PATTERNS)}, {"enum": some(KEYS)}]),
        "dependentSchemas": lambda: {rng.choice(KEYS): same()},
    }
    schema = {"type": rng.choice([rng.choice(TYPES), some(TYPES)])} if rng.random() < 0.4 else {}
    for _ in range(rng.randint(1, 3)):
        keyword, make = rng.choice(list((nesting if depth and rng.random() < 0.7 else makers).items()))
        schema[keyword] = make()
    if "if" in schema:
        schema |= {keyword: same() for keyword in some(["then", "else"])}
    if "contains" in schema and rng.random() < 0.5:
        schema[rng.choice(["minContains", "maxContains"])] = rng.randrange(3)
    return schema


def random_set(rng, depth):
    """Unique items with little room to differ."""
    schema = random_schema(rng, depth)
    items = [
        {"allOf": [schema], "type": ["object", "array"], "maxItems": 2, "maxProperties": 2},
        {"allOf": [schema], "unevaluatedProperties": False, "maxItems": 1},
        {"type": "object", "properties": {"a": schema, "b": {"type": "boolean"}}, "additionalProperties": False},
        {"type": "array", "items": schema, "maxItems": rng.randint(1, 2)},
    ]
    return {"type": "array", "uniqueItems": True, "items": rng.choice(items), "minItems": rng.randrange(5)}


def exact(text):
    """JSON with exact numbers. Fails on a repeated key."""

    def number(spelling):
        value = Decimal(spelling)
        return int(value) if value == value.to_integral_value() else value

    def members(pairs):
        assert len(dict(pairs)) == len(pairs), text
        return dict(pairs)

    return json.loads(text, parse_float=number, object_pairs_hook=members)


def random_output(compiled, rng):
    matcher, output = compiled.matcher(), bytearray()
    for _ in range(120):
        allowed = allowed_ids(matcher, BYTE_VOCABULARY)
        assert allowed, f"dead end after {output}"
        likely = [token for token in allowed if token in LIKELY_BYTES]
        token = rng.choice(likely if likely and rng.random() < 0.9 else allowed)
        if token == BYTE_EOS:
            return output.decode()
        assert matcher.accept(token)
        output.append(token)
    return None


def check(seed, make=random_schema):
    """Whether the schema of this seed was judged, and not refused as unsupported."""
    rng = random.Random(seed)
    schema = make(rng, rng.randint(1, 3))
    constraint = tg.JsonSchema(schema, key_order="any", extra_keys=True, whitespace="spaced")
    validator = jsonschema.Draft202012Validator(exact(constraint.text))
    texts = {json.dumps(random_value(rng)) for _ in range(60)}
    valid = {text for text in texts if validator.is_valid(exact(text))}
    try:
        compiled = tg.compile(constraint, BYTE_VOCABULARY, "native")
    except (tg.UnsupportedFeature, tg.LimitExceeded):
        return False
    except tg.InvalidGrammar:
        assert not valid, constraint.text
        return True
    assert {text for text in texts if admits(constraint, text)} ^ valid == set(), constraint.text
    grammars = [compiled, tg.compile(tg.JsonSchema(schema), BYTE_VOCABULARY, "native")]
    with suppress(tg.GrammarError):
        grammars.append(tg.compile(tg.JsonSchema(schema, extra_keys=False), BYTE_VOCABULARY, "native"))
    for grammar in grammars * 3:
        output = random_output(grammar, rng)
        assert output is None or validator.is_valid(exact(output)), (constraint.text, output)
    return True


@pytest.mark.parametrize("first_seed", range(0, 1000, 100))
def test_random_schemas(first_seed):
    with localcontext() as context:
        context.prec = 1000
        assert sum(map(check, range(first_seed, first_seed + 100))) >= 95


def test_random_sets():
    with localcontext() as context:
        context.prec = 1000
        assert sum(check(seed, random_set) for seed in range(1000)) >= 850


JUNK = [
    None,
    True,
    False,
    -1,
    0,
    1.5,
    2**64,
    "",
    "a",
    "#",
    "(",
    [],
    [None],
    [[]],
    ["a", "a"],
    {},
    {"a": None},
    {"a": []},
]
MORE_KEYWORDS = [
    "$ref",
    "$id",
    "$schema",
    "$anchor",
    "$dynamicRef",
    "$recursiveRef",
    "format",
    "nullable",
    "dependencies",
]


def damage(seed):
    """Compile a schema in which a few values are replaced with junk."""
    rng = random.Random(seed)
    schema = {"type": rng.choice(TYPES), "allOf": [random_schema(rng, 2)]}
    if isinstance(schema["allOf"][0], dict) and rng.random() < 0.7:
        schema |= schema.pop("allOf")[0]
    holders = [value for value, _ in walk(schema) if isinstance(value, dict | list) and value]
    for holder in rng.choices(holders, k=rng.randint(1, 2)):
        keys = [*holder, rng.choice(MORE_KEYWORDS)] if isinstance(holder, dict) else range(len(holder))
        holder[rng.choice(keys)] = rng.choice(JUNK)
    try:
        tg.compile(tg.JsonSchema(schema, extra_keys=rng.choice([True, False, None])), BYTE_VOCABULARY, "native")
    except tg.GrammarError as error:
        return error
    return None


def test_damaged_schemas_compile_or_are_refused_with_a_place():
    errors = [error for error in map(damage, range(3000)) if error and not isinstance(error, tg.LimitExceeded)]
    assert len(errors) > 1000
    assert [error for error in errors if not (error.place or "").startswith("#")] == []

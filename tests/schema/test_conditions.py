"""Many rules on which keys are present, against the `jsonschema` package."""

import json
import random
from decimal import localcontext

import jsonschema
import pytest
from schema.test_differential import check

import tabby_grammar as tg
from support import BYTE_EOS, BYTE_VOCABULARY, admits, allowed_ids
from tabby_grammar.backends.native.schema import normalize

RULES = 40
STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def members(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def branches(count=RULES, **first):
    return [members([*first, f"k{i}"], **first, **{f"k{i}": STRING, f"n{i}": INTEGER}) for i in range(count)]


def pairs():
    return members(**{f"k{i}": STRING for i in range(RULES)}, **{f"n{i}": INTEGER for i in range(RULES)})


def tangle():
    rng = random.Random(0)
    return {f"k{i}": [f"k{rng.randrange(RULES)}", f"n{rng.randrange(RULES)}"] for i in range(RULES)}


def conditional(i):
    return {
        "if": members([f"k{i}"], **{f"k{i}": {"const": "a"}}),
        "then": members([f"n{i}"], **{f"n{i}": {"minimum": 1}}),
    }


# Each with objects that are admitted by default, then some that only `extra_keys=True` admits.
SCHEMAS = {
    "oneOf": ({"oneOf": branches()}, [{"k39": "a", "n39": 1}], [{"k1": "a", "n2": 1}, {"k1": "a", "k2": 1}]),
    "anyOf": (
        {"anyOf": branches()},
        [{f"k{i}": "a" for i in range(RULES)}, {"k38": "a", "k39": "a", "n39": 1}],
        [{"k1": "a", "n2": 1}],
    ),
    "dependentRequired": (
        {**pairs(), "dependentRequired": {f"k{i}": [f"n{i}"] for i in range(RULES)}},
        [{}, {"k3": "a", "n3": 1, "n4": 1}],
        [{"x": 1}],
    ),
    "tangled dependencies": ({**pairs(), "dependentRequired": tangle()}, [{"n1": 1}], []),
    "dependentSchemas": (
        {
            "type": "object",
            "dependentSchemas": {f"k{i}": members([f"n{i}"], **{f"n{i}": INTEGER}) for i in range(RULES)},
        },
        [{"k3": "a", "n3": 1}],
        [{"n3": 1}],
    ),
    "if": (
        {**pairs(), "allOf": [conditional(i) for i in range(RULES)]},
        [{"k0": "a", "k1": "b", "n0": 1, "n1": 0}],
        [{"x": 1}],
    ),
    "one discriminator": (
        {
            **members(k0={"enum": ["a", *map(str, range(RULES))]}),
            "allOf": [{"if": members(["k0"], k0={"const": str(i)}), "then": members([f"n{i}"])} for i in range(RULES)],
            "dependentRequired": {f"n{i}": [f"k{i}"] for i in range(1, RULES)},
        },
        [{"k0": "7", "n7": 1, "k7": "a"}, {"k0": "a"}],
        [{"k0": "a", "n0": 1}],
    ),
    "bounded": (
        {**pairs(), "allOf": [conditional(i) for i in range(RULES)], "minProperties": 2, "maxProperties": 3},
        [{"k0": "a", "k1": "b", "n0": 1}],
        [],
    ),
    "unevaluated": (
        {
            **members(**{f"k{i}": STRING for i in range(RULES)}),
            "allOf": [conditional(i) for i in range(RULES)],
            "unevaluatedProperties": False,
        },
        [{"k0": "a", "k1": "b", "n0": 1}],
        [],
    ),
    "negated": ({**pairs(), "not": {"oneOf": branches()}}, [{}, {"k1": "a", "k2": "a"}], []),
}


def walk(compiled, rng):
    matcher, output = compiled.matcher(max_tokens=rng.randrange(40, 120)), bytearray()
    while True:
        allowed = allowed_ids(matcher, BYTE_VOCABULARY)
        likely = [token for token in allowed if chr(token) in '",akn0123456789']
        token = rng.choice(likely or allowed)
        assert matcher.accept(token)
        if token == BYTE_EOS:
            return output.decode()
        output.append(token)


@pytest.mark.parametrize("extra_keys", [None, True])
@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (" " in name)) for name in SCHEMAS])
def test_forty_rules(name, extra_keys):
    schema, listed, unlisted = SCHEMAS[name]
    rng, validator = random.Random(0), jsonschema.Draft202012Validator(schema)
    compiled = tg.compile(tg.JsonSchema(schema, extra_keys=extra_keys, key_order="any"), BYTE_VOCABULARY)

    def takes(value):
        return all(map(compiled.matcher().accept, [*json.dumps(value).encode(), BYTE_EOS]))

    for value in (*listed, *unlisted):
        assert validator.is_valid(value)
        assert takes(value) == (value in listed or bool(extra_keys)), value
    for _ in range(100):
        keys = rng.sample(["k0", "k1", "k39", "n0", "n1", "n39"], rng.randrange(5))
        value = {key: rng.choice(["a", "b", 0] if key[0] == "k" else [0, 1]) for key in keys}
        is_admitted, is_valid = takes(value), validator.is_valid(value)
        assert is_admitted == is_valid if extra_keys else is_admitted <= is_valid, value
    for key_order in ("flexible", "schema"):
        ordered = tg.compile(tg.JsonSchema(schema, extra_keys=extra_keys, key_order=key_order), BYTE_VOCABULARY)
        validator.validate(json.loads(walk(ordered, rng)))


def test_a_key_that_every_branch_requires_first_stays_first():
    constraint = tg.JsonSchema({"anyOf": branches(why=STRING)})
    assert admits(constraint, '{"why": "", "k7": "", "k9": ""}')
    assert not admits(constraint, '{"k7": "", "why": ""}')


def test_a_branch_opens_the_object_only_where_it_matches():
    first, *others = branches(12)
    constraint = tg.JsonSchema({"oneOf": [{**first, "additionalProperties": True}, *others]})
    assert admits(constraint, '{"k0": "", "x": 1, "n5": 1}')
    assert admits(constraint, '{"k1": ""}')
    assert not admits(constraint, '{"k1": "", "x": 1}')


def test_constants_are_held_to_conditions():
    constraint = tg.JsonSchema(
        {
            "$ref": "#/$defs/one",
            "enum": [{"k1": "a"}, {"k1": "a", "k2": "a"}],
            "$defs": {"one": {"oneOf": branches(12)}},
        }
    )
    assert admits(constraint, '{"k1": "a"}')
    assert not admits(constraint, '{"k1": "a", "k2": "a"}')


@pytest.mark.parametrize("first_seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (30, 60, 90, 120))])
def test_random_schemas_with_conditions_wherever_they_can_be(monkeypatch, first_seed):
    monkeypatch.setattr(normalize, "_FEW_CASES", 1)
    monkeypatch.setattr(normalize.Conditions, "count_rules", lambda *_: 0)
    with localcontext() as context:
        context.prec = 1000
        assert sum(check(seed, random_rules) for seed in range(first_seed, first_seed + 30)) >= 26


def random_rules(rng, depth):
    keys = ["a", "b", "ab", "c"]
    values = [STRING, INTEGER, {"enum": [1, "a"]}, {"minimum": 1}, {"required": ["a"]}, False, True]

    def below():
        return random_rules(rng, depth - 1)

    makers = {
        "required": lambda: rng.sample(keys, 1),
        "properties": lambda: {key: rng.choice(values) for key in rng.sample(keys, 2)},
        "dependentRequired": lambda: {rng.choice(keys): rng.sample(keys, 2)},
    }
    rare = {
        "type": lambda: rng.choice(["object", "string"]),
        "minProperties": lambda: 2,
        "maxProperties": lambda: 2,
        "additionalProperties": lambda: rng.choice(values),
        "unevaluatedProperties": lambda: False,
        "enum": lambda: [1, {"a": 1}, {"b": "a", "c": 0}, {}],
    }
    nesting = {
        **dict.fromkeys(["allOf", "anyOf", "oneOf"], lambda: [below(), below()]),
        **dict.fromkeys(["not", "if"], below),
        "dependentSchemas": lambda: {rng.choice(keys): below()},
    }
    if rng.random() < 0.1:
        return {"allOf": [random_rules(rng, depth)], "unevaluatedProperties": False}
    pools = [makers, nesting if depth else makers, *([rare] if rng.random() < 0.2 else [])]
    schema = {keyword: make() for keyword, make in (rng.choice(list(pool.items())) for pool in pools)}
    return schema | ({"then": below(), "else": below()} if "if" in schema else {})

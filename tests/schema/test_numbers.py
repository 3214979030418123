"""Digit languages against exact arithmetic."""

import random
from decimal import Decimal

import pytest

import tabby_grammar as tg
from support import admits

BOUNDS = {
    "minimum": lambda value, bound: value >= bound,
    "exclusiveMinimum": lambda value, bound: value > bound,
    "maximum": lambda value, bound: value <= bound,
    "exclusiveMaximum": lambda value, bound: value < bound,
    "multipleOf": lambda value, step: value % step == 0,
}


def decimal(rng):
    digits = "".join(rng.choices("0019958", k=rng.randint(1, 4)))
    return Decimal(rng.choice([1, 1, -1]) * int(digits)).scaleb(-rng.choice([0, 0, 1, 2, 5]))


@pytest.mark.parametrize("seed", range(8))
def test_ranges_and_steps(seed):
    rng = random.Random(seed)
    for _ in range(40):
        kind = rng.choice(["integer", "number"])
        low, high = sorted([decimal(rng), decimal(rng)])
        rules = {rng.choice(["minimum", "exclusiveMinimum"]): low, rng.choice(["maximum", "exclusiveMaximum"]): high}
        rules = {keyword: bound for keyword, bound in rules.items() if rng.random() < 0.8}
        if rng.random() < 0.4:
            rules["multipleOf"] = Decimal(rng.choice(["0.01", "0.25", "1", "2.5", "3", "20", "100"]))
        schema = tg.JsonSchema(f'{{"type": "{kind}"' + "".join(f', "{k}": {v}' for k, v in rules.items()) + "}")
        near = [bound + Decimal(step) for bound in (low, high) for step in ("0", "1", "-1", "0.001", "-0.000001")]
        for value in near + [decimal(rng) for _ in range(15)]:
            valid = all(BOUNDS[keyword](value, bound) for keyword, bound in rules.items())
            valid &= kind == "number" or value % 1 == 0
            text = str(int(value)) if kind == "integer" and value % 1 == 0 else f"{value + 0:f}"
            try:
                assert admits(schema, text) == valid, (schema, text)
            except tg.InvalidGrammar:
                assert not valid, (schema, text)
            else:
                assert valid or not admits(schema, f"{value:e}"), (schema, value)


@pytest.mark.parametrize(
    ("rules", "text", "admitted"),
    [
        ({}, "-1.5E+3", True),
        ({}, "1.5e-300", True),
        ({}, "1e999", False),
        ({"minimum": 0}, "2.5e-07", True),
        ({"minimum": 0}, "-0", False),
        ({"minimum": 0, "maximum": 1}, "1e-05", True),
        ({"minimum": 0, "maximum": 1}, "7e-1", False),
        ({"exclusiveMaximum": 1}, "0.9999999999999999", True),
        ({"exclusiveMaximum": 1}, "0.99999999999999999", False),
        ({"minimum": 1e40}, "1" + "0" * 40, True),
        ({"const": 1e-07}, "1e-07", True),
        ({"not": {"const": 0}}, "-0.00", False),
        ({"not": {"type": "integer"}}, "1.5e1", False),
    ],
)
def test_spellings(rules, text, admitted):
    assert admits(tg.JsonSchema({"type": "number", **rules}), text) == admitted

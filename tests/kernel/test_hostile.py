"""Each hostile constraint has one outcome, since work is counted. benchmarks/hostile.py measures how soon it comes."""

import pytest
from kernel.hostile import CASES, steps

import tabby_grammar as tg
from support import BYTE_VOCABULARY, admits

# The last step that succeeds, if any does, then the error and a part of its message. The other cases work.
COMPILE_WORK = None, tg.LimitExceeded, "max_compile_work"
FIRST_MASK_WORK = None, tg.LimitExceeded, "max_mask_work"
NESTING = None, tg.LimitExceeded, "max_nesting"
SURROGATE = None, tg.InvalidGrammar, "lone surrogate"
NO_BUDGET = "walk", tg.UnsupportedFeature, "max_tokens cannot be guaranteed with uniqueItems"
REFUSALS = {
    "exponential emptiness": COMPILE_WORK,
    "coprime cycles": COMPILE_WORK,
    "huge count": (None, tg.LimitExceeded, "a number above 2147483647"),
    "deep groups": NESTING,
    "many optional": ("mask", tg.LimitExceeded, "max_mask_work"),
    "many lookaheads": FIRST_MASK_WORK,
    "many classes": COMPILE_WORK,
    "long pattern": COMPILE_WORK,
    "lone surrogate pattern": SURROGATE,
    "lone surrogate choice": SURROGATE,
    "oversized": (None, tg.LimitExceeded, "max_size is 8,000,000"),
    "doubling rules": FIRST_MASK_WORK,
    "long rule chain": COMPILE_WORK,
    "doubling template": COMPILE_WORK,
    "deep schema": NESTING,
    "deep dict": NESTING,
    "nested oneOf": COMPILE_WORK,
    "wide oneOf": COMPILE_WORK,
    "doubling allOf": COMPILE_WORK,
    "doubling items": ("walk", tg.LimitExceeded, "max_tokens is 1000000"),
    "$ref cycle": (None, tg.InvalidGrammar, "applies itself to the same value without end"),
    "many properties": COMPILE_WORK,
    "many key patterns": COMPILE_WORK,
    "huge exponent": (None, tg.UnsupportedFeature, "#/minimum: a number may have at most 400 digits"),
    "huge integer": (None, tg.InvalidGrammar, "a number that is too long to read"),
    "huge modulus": (None, tg.UnsupportedFeature, "too many multipleOf"),
    "huge minLength": (None, tg.LimitExceeded, "max_states"),
    "huge minItems": ("walk", tg.LimitExceeded, "max_mask_work"),
    "few different items": NO_BUDGET,
    "nested sets": NO_BUDGET,
    "huge contains": COMPILE_WORK,
    "longer $ref chain": COMPILE_WORK,
    "NaN": (None, tg.InvalidGrammar, "#/minimum: nan is not a JSON number"),
    "lone surrogate key": SURROGATE,
    "doubling template values": (None, tg.LimitExceeded, "at most 100000 parts"),
    "deep template values": (None, tg.LimitExceeded, "nests at most 64 deep"),
}


@pytest.mark.parametrize("name", [name for name in CASES if name not in REFUSALS])
def test_it_works(name):
    assert list(steps(name, BYTE_VOCABULARY, 10))[-1] == "budget"


@pytest.mark.parametrize("name", REFUSALS)
def test_it_is_refused_and_harms_no_other(name):
    last_step, error, message = REFUSALS[name]
    done = [None]
    with pytest.raises(error, match=message):
        for step in steps(name, BYTE_VOCABULARY, 10):
            done.append(step)
    assert done[-1] == last_step
    assert admits(tg.Regex("a+"), "aa")

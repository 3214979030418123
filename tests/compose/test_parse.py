import itertools
import random

import pydantic
import pytest
from compose.marked import SPECIAL

import tabby_grammar as tg
from support import admits
from tabby_grammar import AnyOf, Capture, FreeText, Maybe, Reasoning, Repeat, Sequence, Special
from tabby_grammar.compose import to_grammar
from tabby_grammar.syntax import print_grammar

WORD = tg.Regex("[a-z]+")
INTEGER = tg.JsonSchema({"type": "integer"})
PAIR = Sequence(Capture("key", WORD), "=", Capture("value", INTEGER))


class Point(pydantic.BaseModel):
    x: int


@pytest.mark.parametrize(
    ("constraint", "text", "value"),
    [
        (tg.JsonSchema({"type": "object"}), '{"a": [1]}', {"a": [1]}),
        (tg.JsonSchema(Point), '{"x": 1}', Point(x=1)),
        (tg.Choice(["yes", "yes!"]), "yes!", "yes!"),
        (tg.Ebnf('root ::= "(" root ")" | ""'), "(())", "(())"),
        (Sequence("a", INTEGER), "a1", "a1"),
        (AnyOf("none", INTEGER, FreeText()), "12", 12),
        (AnyOf(Capture("word", WORD), Capture("number", INTEGER)), "12", {"number": 12}),
        (Maybe(INTEGER), "", None),
        (FreeText(until=["\n", "\r\n"]), "é\r\n", "é"),
        (PAIR, "a=-1", {"key": "a", "value": -1}),
        (Sequence(Capture("stem", WORD), "ing"), "singing", {"stem": "sing"}),
        (Sequence(Capture("a", WORD), Capture("b", WORD)), "xyz", {"a": "xy", "b": "z"}),
        (Sequence(FreeText(), Capture("n", INTEGER)), "1 and 🙂 are 42", {"n": 42}),
        (Sequence("At ", Capture("at", tg.JsonSchema(Point)), "."), 'At {"x": 3}.', {"at": Point(x=3)}),
        (Sequence(WORD, Maybe(Sequence("?", PAIR))), "page", {"key": None, "value": None}),
        (Sequence(Capture("pair", PAIR), ";"), "a=1;", {"pair": {"key": "a", "value": 1}}),
        (Repeat(PAIR, separator="&"), "a=1&b=2", [{"key": "a", "value": 1}, {"key": "b", "value": 2}]),
        (Sequence("?", Repeat(PAIR, separator="&")), "?a=1&b=2", {"key": ["a", "b"], "value": [1, 2]}),
        (Sequence("?", Repeat(PAIR, separator="&")), "?", {"key": [], "value": []}),
        (Repeat(FreeText(), separator=tg.Regex(", *")), "a b, c", ["a b", "c"]),
        (Repeat(tg.Regex("a+"), least=3), "aaaa", ["aa", "a", "a"]),
        (Repeat(Maybe("a"), most=2**31 - 1), "aa", ["a", "a"]),
    ],
)
def test_value(constraint, text, value):
    assert tg.parse(constraint, text) == value
    assert tg.parse(tg.compile(constraint, SPECIAL.vocabulary), SPECIAL.encode(text)) == value


def test_a_cached_grammar_gives_the_model_that_was_asked_for(byte_vocabulary):
    tg.compile(tg.JsonSchema(Point.model_json_schema()), byte_vocabulary)
    assert tg.parse(tg.compile(tg.JsonSchema(Point), byte_vocabulary), '{"x": 1}') == Point(x=1)
    assert tg.parse(tg.compile(tg.JsonSchema(Point.model_json_schema()), byte_vocabulary), '{"x": 1}') == {"x": 1}


def test_special_tokens_kept_or_dropped():
    (token,) = SPECIAL.encode("[ARGS]")
    for special in (Special("[ARGS]"), Special(token)):
        template = Sequence(Capture("name", WORD), special, Capture("n", INTEGER))
        assert tg.parse(template, "f1") == {"name": "f", "n": 1}
        assert tg.parse(tg.compile(template, SPECIAL.vocabulary), "f[ARGS]1<eos>") == {"name": "f", "n": 1}


@pytest.mark.parametrize(
    ("output", "message"),
    [("a=", "ends before"), ("a=1x", "character 3"), ([ord("a"), 0xC3], "UTF-8"), ([-1], "not in the vocabulary")],
)
def test_bad_output(byte_vocabulary, output, message):
    with pytest.raises(ValueError, match=message):
        tg.parse(tg.compile(PAIR, byte_vocabulary), output)


def test_ids_need_a_vocabulary():
    with pytest.raises(TypeError, match="compiled"):
        tg.parse(PAIR, [97])


def test_work_on_long_outputs_is_linear():
    """With no allowance beyond that per byte, quadratic work at this length would be refused."""
    limits = tg.Limits(max_compile_work=20_000)
    assert len(tg.parse(Repeat(PAIR, separator="\n"), "\n".join(["key=12"] * 2000), limits=limits)) == 2000
    thought = 'try {"x": 1} or {"x": ' * 1000
    assert tg.parse(Reasoning(tg.JsonSchema(Point)), thought + '. {"x": 2}', limits=limits).answer == Point(x=2)


def test_a_hopeless_search_is_cut_short():
    with pytest.raises(tg.LimitExceeded, match="max_compile_work"):
        tg.parse(Sequence(Repeat(WORD), "!"), "a" * 2000, limits=tg.Limits(max_compile_work=20_000))


def random_part(rng, depth):
    def word():
        return "".join(rng.choices("ab ", k=rng.randint(1, 3)))

    def inner():
        return random_part(rng, depth - 1)

    leaves = [
        word,
        lambda: tg.Regex(rng.choice(["a*", "b+a?", "(ab)*"])),
        lambda: FreeText([word() for _ in range(rng.randint(0, 2))], or_end=rng.random() < 0.3),
    ]
    composites = [
        lambda: Sequence(inner(), inner()),
        lambda: AnyOf(inner(), inner()),
        lambda: Maybe(inner()),
        lambda: Repeat(inner(), least=rng.randint(0, 2), most=rng.choice([2, None]), separator=rng.choice(["", "b"])),
        lambda: Reasoning(inner(), start=word(), end=word(), opened=rng.random() < 0.5),
    ]
    return rng.choice(composites if depth else leaves)()


def parses(constraint, text):
    try:
        tg.parse(constraint, text)
    except ValueError:
        return False
    return True


@pytest.mark.parametrize("seed", range(40))
def test_the_parser_the_kernel_and_the_plain_grammar_agree(seed):
    rng = random.Random(seed)
    constraint = random_part(rng, rng.randint(1, 3))
    plain = tg.Ebnf(print_grammar(to_grammar(constraint, tg.Limits()), "gbnf"), "gbnf")
    texts = ["".join(letters) for length in range(4) for letters in itertools.product("ab ", repeat=length)]
    texts += ["".join(rng.choices("aabb é", k=rng.randint(4, 9))) for _ in range(40)]
    for text in texts:
        assert parses(constraint, text) == admits(constraint, text) == admits(plain, text), (constraint, text)

"""Pydantic models, where their own JSON Schema says less than their validation."""

import enum
import ipaddress
import json
import random
import re
from collections import OrderedDict
from collections.abc import Hashable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import pydantic
import pytest
from pydantic import AfterValidator, AliasPath, BaseModel, Field, StringConstraints

import tabby_grammar as tg
from support import BYTE_EOS, BYTE_VOCABULARY, admits, allowed_ids


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Cat(BaseModel, frozen=True, extra="forbid"):
    kind: Literal["cat"] = "cat"
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Nested(BaseModel):
    a: int = Field(validation_alias=AliasPath("x", "y"))
    b: bool = Field(validation_alias=AliasPath("x", "z", 1))


class Tree(BaseModel):
    branches: pydantic.Json[list["Tree"]]


def within(kind, **limits):
    return Annotated[kind, Field(**limits)]


def configured(kind, **config):
    return pydantic.create_model("Model", __config__=config, a=(kind, ...))


def quoted(*texts):
    return [json.dumps(text, ensure_ascii=False) for text in texts]


def walks(constraint, count):
    """Seeded outputs. Each favours some characters, so as to reach long numbers, zeros and blanks."""
    compiled, rng = tg.compile(constraint, BYTE_VOCABULARY, "native"), random.Random(0)
    for _ in range(count):
        matcher, text, favoured = compiled.matcher(150), [], rng.choice([b"", b"9", b"0", b" ", b"-.", b"e9", b"-e9"])
        while BYTE_EOS not in text:
            allowed = allowed_ids(matcher, BYTE_VOCABULARY)
            pool = set(rng.choices([[*b'"]},:', BYTE_EOS], favoured, range(128), allowed], [1, 5, 3, 1])[0])
            text.append(rng.choice(sorted(pool.intersection(allowed)) or allowed))
            assert matcher.accept(text[-1])
        yield bytes(text[:-1])


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (Decimal, ["1.5", '"-1.50"'], ['""', '"abc"']),
        (Annotated[Decimal, Field(gt=0)], ["0.1"], ["0", '"-1"']),
        (Annotated[Decimal, Field(max_digits=4, decimal_places=2)], ["12.25", '"-1.2"'], ["1.125", "100", '"100"']),
        (Annotated[Decimal, Field(max_digits=3)], ["123", "1.25", '"12.5"'], ["12.25", '"1234"']),
        (pydantic.NaiveDatetime, ['"2024-02-29T10:00:00"'], ['"2024-02-29T10:00:00Z"']),
        (pydantic.UUID4, ['"9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d"'], ['""', '"9b1deb4d-3b7d-1bad-9bdd-2b0d7b3dcb6d"']),
        (pydantic.HttpUrl, ['"https://a.example:8080/b?c"', '"http://10.0.0.1"'], ['"a:b"', '"http://a:99999"']),
        (dict[int, str], ['{"-12": "a"}'], ['{"a": "a"}', '{"1": 1}']),
        (dict[Level, int], ['{"2": 0}'], ['{"3": 0}']),
        (dict[Annotated[str, Field(pattern="^a+$")], int], ['{"aa": 0}'], ['{"b": 0}']),
        (Annotated[Cat | Dog, Field(discriminator="kind")], ['{"kind": "dog"}'], ["{}"]),
        (dict[within(int, ge=3, le=300), int], ['{"3": 0, "300": 0}'], ['{"2": 0}', '{"301": 0}']),
        (dict[Decimal, int], ['{"1.5": 0}'], ['{"a": 0}']),
        (OrderedDict[int, int], ['{"1": 0}'], ['{"a": 0}']),
        (dict[ipaddress.IPv4Network, int], ['{"10.0.0.0/8": 0}'], ['{"a": 0}']),
        (set, ['[1, "a", null]'], ["[[]]"]),
        (Hashable, ["1.5"], ["{}"]),
        (Literal[b"a", 1], ["1"], ['"a"']),
        (Nested, ['{"x": {"y": 1, "z": [0, true]}}'], ['{"a": 1, "b": true}', '{"x": {"y": 1, "z": [true]}}']),
        (complex, quoted("1+2j", "-1.5j", "3", "1e-05-2j"), quoted("", "1 + 2j")),
        (Fraction, ["0.5", *quoted("-1/3", "2.5")], quoted("", "a/b")),
        (within(Fraction, gt=0, lt=1), ["0.5"], ["1", '"3/2"']),
        (pydantic.FiniteFloat, ["-1.5", "0", "1e+30", "6.6e-34"], ["1e999"]),
        (pydantic.PositiveFloat, ["0.5", "12", "1e-05", "6.6e-34"], ["0", "1e-999"]),
        (within(float, lt=1e20), ["5"], ["99999999999999999999"]),
        (within(int | float, gt=3), ["4", "3.5"], ["3"]),
        (Annotated[int, AfterValidator(abs), Field(gt=3)], ["4"], ["3"]),
        (Annotated[str, AfterValidator(str), Field(pattern="^a")], quoted("ab"), quoted("b")),
        (Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)], quoted("a b"), quoted(" ")),
        (within(bytes, min_length=2, max_length=4), quoted("abcd", "éé"), quoted("a", "ééé")),
        (configured(bytes, val_json_bytes="hex"), ['{"a": "0aFF"}'], ['{"a": "0"}']),
        (configured(within(bytes, max_length=2), val_json_bytes="base64"), ['{"a": "_-8="}'], ['{"a": "YWJj"}']),
        (pydantic.Base64Bytes, quoted("", "/w==", "//8=", "YWJj"), quoted("a")),
        (pydantic.Base64UrlStr, quoted("Pz8_fg=="), quoted("_w==")),
        (pydantic.ByteSize, ["12", *quoted("1.5 GiB", "10kb", "7")], ["-1", '"1 cat"']),
        (within(pydantic.ByteSize, le=1000), ["1000"], ["1001", '"1 MB"']),
        (pydantic.Json, quoted('{"a": [1, {"b": null}]}', '"a"'), quoted("", "{")),
        (pydantic.Json[list[Cat]], quoted('[{"lives": 1}, {"kind":"cat","lives":2}]'), quoted("[{}]", "[1]")),
        (ZoneInfo, quoted("Europe/Oslo"), quoted("Oslo")),
        (pydantic.IPvAnyAddress, quoted("10.0.0.1", "::1"), quoted("10.0.0")),
        (pydantic.IPvAnyInterface, quoted("10.0.0.1/8", "::1/64"), quoted("10.0.0.1/33")),
        (ipaddress.IPv4Network, quoted("172.16.0.0/12", "0.0.0.0/0", "1.2.3.4"), quoted("172.8.0.0/12")),
        (ipaddress.IPv6Network, quoted("2001:db8::/32", "fe80::/10", "fd00::/64", "::/0"), quoted("fe80::/8")),
        (pydantic.EmailStr, quoted("a.b+c@mail-1.example.co", "A@B.TESTS"), quoted("a@b.1", "a@b.Test")),
        (pydantic.NameEmail, quoted("Zoë Lee <z@example.com>", "z@example.com"), quoted("Zoë")),
        (
            pydantic.AnyUrl,
            quoted("mailto:a@b.c", "s3://a_b/c", "file:///a", "https://a"),
            quoted("http:", "a://b:99999"),
        ),
        (pydantic.PostgresDsn, quoted("postgresql://u:p@a:5432,b/db?ssl=1"), quoted("postgres://", "http://a")),
        (pydantic.MongoDsn, quoted("mongodb://localhost"), quoted("mongodb://")),
        (timedelta, quoted("PT1H30S", "-P1DT0.5S", "P2W", "P1Y2M"), quoted("P", "PT", "P999999999999D")),
        (
            within(timedelta, gt=timedelta(minutes=5), le=timedelta(days=1, hours=2)),
            quoted("PT5M1S", "PT90M", "PT1H30M", "P1D", "P1DT2H", "PT26H", "PT301S"),
            quoted("PT5M", "P1DT2H1S", "PT27H", "P1M", "-PT1H"),
        ),
        (within(timedelta, lt=timedelta(0)), quoted("-PT1S"), quoted("PT0S")),
        (
            within(date, gt=date(2020, 2, 28), le=date(2021, 1, 3)),
            quoted("2020-02-29", "2020-12-31", "2021-01-03"),
            quoted("2020-02-28", "2020-04-31", "2021-01-04"),
        ),
        (within(time, ge=time(9), lt=time(17)), quoted("09:00:00Z", "16:59:59+02:00"), quoted("17:00:00Z")),
        (within(datetime, ge=datetime(2020, 1, 1, 9)), quoted("2020-01-01T09:00:00Z"), quoted("2020-01-01T08:59:59Z")),
        (
            within(datetime, gt=datetime(2020, 1, 1, tzinfo=timezone.utc)),
            quoted("2020-01-01T05:30:01+05:30", "2019-12-31T20:00:00-05:00"),
            quoted("2020-01-01T05:30:00+05:30"),
        ),
        (pydantic.PastDate, quoted("2001-01-01"), quoted(str(date.today() + timedelta(1)))),
        (pydantic.FutureDatetime, quoted("2999-01-01T00:00:00Z"), quoted("2001-01-01T00:00:00Z")),
    ],
)
def test_output_is_what_the_model_validates(kind, good, bad):
    adapter = pydantic.TypeAdapter(kind)
    constraint = tg.JsonSchema(adapter)
    assert [text for text in good + bad if admits(constraint, text)] == good
    for text in good:
        assert tg.parse(constraint, text) == adapter.validate_json(text)
    for text in bad:
        with pytest.raises(pydantic.ValidationError):
            adapter.validate_json(text)
    for text in walks(constraint, 12):
        adapter.validate_json(text)


@pytest.mark.parametrize(
    ("kind", "problem"),
    [
        (pydantic.Json[within(str, min_length=2)], "minLength cannot be enforced inside Json"),
        (Tree, "inside Json"),
        (configured(within(int, validation_alias=AliasPath("a", -1))), "from the end"),
        (within(str, pattern=re.compile(r"(a)\1")), "back-references"),
    ],
)
def test_what_cannot_be_enforced_is_refused(kind, problem):
    with pytest.raises(tg.UnsupportedFeature, match=problem):
        tg.JsonSchema(pydantic.TypeAdapter(kind))


_SHARED_PATTERNS = [
    *(r"^\w$", r"^\W$", r"^\D$", r"^\s$", r"^\S$", "^.$", "(?s)^.$", r"^[^\d\s]$", r"^[\w.-]{2}$", "^[]a]$", "a$"),
    *("(?i)^[^k]$", "(?i)^é", "^(?i:a)a", "(?m)^a$", r"\ba", r"a\B", "(?x) ^ a # b\n [1-] ", "^(?P<n>a|1)+?$", r"\x41"),
]
_RUST_PATTERNS = [
    *("^[[:alpha:]]+$", "^[[:^alpha:]]$", "^[a-z&&[^a]]$", r"^[\w--\d]$", "^[a-k~~k-z]$", r"^\p{Lu}\pL$", r"\Aa\z"),
    *(r"^(?-u:\w)$", "^a++a$", "^a{ 1, 2 }$", r"\<a\>", r"a\b{end}", r"\x{e9}", "(?x)[a b]", "(?mR)^a$", "(?U)^a+$"),
]
_PYTHON_PATTERNS = [r"^(?!\d)\w$", r"(?<!a)1", r"(?a)^\w$", "^a{,2}$", "^a{ }", r"\N{DIGIT ONE}", "^(?!a$)"]
_CHARS = "aAk1_- ]\n\r\x1c\x85éÉ²٣\u212a\u0301\ufeff"


@pytest.mark.parametrize(
    ("engine", "pattern"),
    [("rust-regex", pattern) for pattern in _SHARED_PATTERNS + _RUST_PATTERNS]
    + [("python-re", pattern) for pattern in _SHARED_PATTERNS + _PYTHON_PATTERNS],
)
def test_a_pattern_means_what_it_does_to_pydantic(engine, pattern):
    model = configured(within(str, pattern=pattern), regex_engine=engine)
    compiled = tg.compile(tg.JsonSchema(model), BYTE_VOCABULARY, "native")
    for text in [*_CHARS, *(first + second for first in _CHARS for second in _CHARS)]:
        matcher = compiled.matcher()
        is_admitted = all(map(matcher.accept, [*json.dumps({"a": text}).encode(), BYTE_EOS]))
        # Python's $ also holds before a final newline, which is not written.
        if not (engine == "python-re" and text.endswith("\n") and not is_admitted):
            assert is_admitted == model.__pydantic_validator__.isinstance_python({"a": text}), text


def test_a_compiled_pattern_keeps_its_flags():
    constraint = tg.JsonSchema(pydantic.TypeAdapter(within(str, pattern=re.compile("^[^a]b$", re.IGNORECASE))))
    assert [text for text in quoted("cB", "Ab") if admits(constraint, text)] == quoted("cB")


def test_a_pattern_that_ecma_reads_alike_is_left_alone():
    pattern = r"^[A-Z]{2}-\d+(\.[0-9a-f]+|/)?$"
    assert tg.JsonSchema(pydantic.TypeAdapter(within(str, pattern=pattern))).schema["pattern"] == pattern


def test_every_range_of_integers():
    rng = random.Random(0)
    for _ in range(40):
        low, high = sorted(rng.randrange(-1200, 1200) // rng.choice([1, 10, 100]) for _ in range(2))
        (pattern,) = tg.JsonSchema(pydantic.TypeAdapter(dict[within(int, ge=low, le=high), int])).schema[
            "patternProperties"
        ]
        assert [n for n in range(-1300, 1300) if re.search(pattern, str(n))] == list(range(low, high + 1))


def test_a_set_has_no_repeats():
    assert not admits(tg.JsonSchema(pydantic.TypeAdapter(set[int])), "[1, 1]")
    assert not admits(tg.JsonSchema(pydantic.TypeAdapter(set[Dog])), "[{}, {}]")
    cats = tg.JsonSchema(pydantic.TypeAdapter(set[Cat]))
    assert admits(cats, '[{"lives": 1}, {"lives": 2}]')
    assert not admits(cats, '[{"lives": 1}, {"lives": 1}]')


def test_a_model_may_give_its_own_schema():
    class Own(BaseModel):
        @classmethod
        def model_json_schema(cls):
            return {"const": {}}

    assert tg.JsonSchema(Own).schema == {"const": {}}

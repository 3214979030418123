"""Where ids and references lead, on every engine."""

import pytest

import tabby_grammar as tg
from support import BYTE_VOCABULARY, admits

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
NULL, BOOLEAN = {"type": "null"}, {"type": "boolean"}
LEAD_TO_NULL = {
    "an id that is no URI": {"$id": "http://[", "$ref": "#/$defs/a", "$defs": {"a": NULL}},
    "an id beside the root's reference in an old draft": {
        "$schema": DRAFT_7,
        "$id": "http://example.com/root.json",
        "$ref": "#/definitions/a",
        "definitions": {"a": NULL},
    },
    "a relative id with a folder": {
        "$ref": "sub/a.json",
        "$defs": {"a": {"$id": "sub/a.json", "$ref": "b.json"}, "b": {"$id": "sub/b.json", **NULL}},
    },
    "a fragment id under a URN": {
        "$schema": DRAFT_7,
        "$id": "urn:example:root",
        "allOf": [{"$ref": "#a"}],
        "definitions": {"a": {"$id": "#a", **NULL}},
    },
    "a relative id under an unknown scheme": {
        "$ref": "app://one/r",
        "$defs": {
            "a": {"$id": "app://one/r", "$ref": "t", "$defs": {"t": {"$id": "t", **NULL}}},
            "b": {"$id": "app://two/r", "$defs": {"t": {"$id": "t", **BOOLEAN}}},
        },
    },
    "an id that a reference hides": {
        "$schema": DRAFT_7,
        "allOf": [{"$ref": "a.json"}],
        "definitions": {"a": {"$id": "a.json", **NULL}, "b": {"$id": "a.json", "$ref": "#/definitions/c"}, "c": {}},
    },
    "a pointer past a hidden id": {
        "$schema": DRAFT_7,
        "allOf": [{"$ref": "#/definitions/a/definitions/u"}],
        "definitions": {
            "t": NULL,
            "a": {"$id": "a.json", "$ref": "#", "definitions": {"t": BOOLEAN, "u": {"$ref": "#/definitions/t"}}},
        },
    },
    "an anchor in an example": {"$ref": "#a", "$defs": {"a": {"$anchor": "a", **NULL}}, "examples": [{"$anchor": "a"}]},
    "a definition named like a keyword": {"$ref": "#a", "$defs": {"enum": {"$anchor": "a", **NULL}}},
    "definitions under an inner id": {
        "allOf": [{"$id": "inner.json", "$ref": "#/$defs/a", "$defs": {"a": NULL}}],
        "$defs": {"a": BOOLEAN},
    },
    "a pointer from the top, under an inner id": {"allOf": [{"$id": "a", "$ref": "#/$defs/a"}], "$defs": {"a": NULL}},
    "a dynamic reference": {"$dynamicRef": "#a", "$defs": {"x": {"$dynamicAnchor": "a", **NULL}}},
    "two anchors": {"$ref": "#b", "$defs": {"x": {"$anchor": "a", "$dynamicAnchor": "b", **NULL}}},
    "an escape in the keyword": r"""{
        "\u0024ref": "#/$defs/inner",
        "$defs": {
            "a": {"type": "boolean"},
            "inner": {"$id": "inner.json", "\u0024ref": "#/$defs/a", "$defs": {"a": {"type": "null"}}}
        }
    }""",
}


@pytest.mark.parametrize("name", LEAD_TO_NULL)
def test_a_reference_finds_its_target(engine, name):
    schema = tg.JsonSchema(LEAD_TO_NULL[name])
    assert admits(schema, "null", engine) and not admits(schema, "true", engine)


def test_a_hidden_id_counts_where_nothing_else_answers(engine):
    bundled = {"$id": "a.json", "$ref": "#/definitions/t", "definitions": {"t": NULL}}
    definitions = {"a": bundled, "t": BOOLEAN}
    schema = tg.JsonSchema({"$schema": DRAFT_7, "allOf": [{"$ref": "a.json"}], "definitions": definitions})
    assert admits(schema, "null", engine) and not admits(schema, "true", engine)


@pytest.mark.parametrize(
    ("reference", "error"), [("http://[", tg.UnsupportedFeature), ("#/$defs/a/anyOf/-1", tg.InvalidGrammar)]
)
def test_a_reference_to_nothing_is_named(engine, reference, error):
    schema = {"$id": "http://example.com/", "items": {"$ref": reference}, "$defs": {"a": {"anyOf": [NULL]}}}
    with pytest.raises(error) as caught:
        tg.compile(tg.JsonSchema(schema), BYTE_VOCABULARY, engine)
    assert caught.value.place == "#/items/$ref"


LONG, MANY = "a/" * 50_000, range(1000)
QUADRATIC = {
    "ids": {"$id": f"http://example.com/{LONG}", "anyOf": [{"$id": f"{i}"} for i in MANY], "items": {"$ref": "#"}},
    "places": {"properties": {LONG: {"anyOf": [{} for _ in MANY]}}},
    "targets": {
        "anyOf": [{"$ref": f"t#/enum/{i}"} for i in MANY],
        "$defs": {LONG: {"$id": "t", "enum": [{} for _ in MANY]}},
    },
}


@pytest.mark.parametrize("name", QUADRATIC)
def test_addresses_count_as_compile_work(library, name):
    with pytest.raises(tg.LimitExceeded, match=r"reading the schema.*max_compile_work"):
        tg.compile(tg.JsonSchema(QUADRATIC[name]), BYTE_VOCABULARY, library)

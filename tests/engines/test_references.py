"""Where ids and references lead, which our reader works out for every library."""

import pytest

import tabby_grammar as tg
from support import BYTE_VOCABULARY, admits

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
NULL = {"type": "null"}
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
    "an escape in the keyword": r"""{
        "\u0024ref": "#/$defs/inner",
        "$defs": {
            "a": {"type": "boolean"},
            "inner": {"$id": "inner.json", "\u0024ref": "#/$defs/a", "$defs": {"a": {"type": "null"}}}
        }
    }""",
}


@pytest.mark.parametrize("name", LEAD_TO_NULL)
def test_a_reference_finds_its_target(library, name):
    schema = tg.JsonSchema(LEAD_TO_NULL[name])
    assert admits(schema, "null", library) and not admits(schema, "true", library)


@pytest.mark.parametrize(
    ("reference", "error"), [("http://[", tg.UnsupportedFeature), ("#/$defs/a/anyOf/-1", tg.InvalidGrammar)]
)
def test_a_reference_to_nothing_is_named(library, reference, error):
    schema = {"$id": "http://example.com/", "items": {"$ref": reference}, "$defs": {"a": {"anyOf": [NULL]}}}
    with pytest.raises(error) as caught:
        tg.compile(tg.JsonSchema(schema), BYTE_VOCABULARY, library)
    assert caught.value.place == "#/items/$ref"


def test_addresses_count_as_compile_work(library):
    properties = {f"p{i}": {"$id": f"p{i}"} for i in range(1000)}
    schema = {"$id": "http://example.com/" + "a/" * 50_000, "properties": properties, "items": {"$ref": "#"}}
    with pytest.raises(tg.LimitExceeded, match=r"addresses.*max_compile_work"):
        tg.compile(tg.JsonSchema(schema), BYTE_VOCABULARY, library)

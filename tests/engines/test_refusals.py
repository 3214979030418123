"""What an engine does with a constraint that is beyond it, malformed or too costly, and when its library fails."""

import re
import sys
from importlib.metadata import entry_points

import pytest
from loguru import logger
from packaging.version import Version

import tabby_grammar as tg
from support import BYTE_VOCABULARY, ROOT, admits, allowed_ids
from tabby_grammar.backends.libraries.base import OLDEST_VERSIONS
from tabby_grammar.constraints import Intersection

NEGATION = tg.JsonSchema({"type": "array", "items": {"type": "string", "not": {"const": "a"}}})


def compiled(constraint, engine, **options):
    return tg.compile(constraint, BYTE_VOCABULARY, engine, **options)


def test_a_refusal_names_the_place_and_an_engine_that_can(library):
    with pytest.raises(tg.UnsupportedFeature, match=f"{library} cannot enforce not.*native") as caught:
        compiled(NEGATION, library)
    assert caught.value.place == "#/items/not"


def test_lenient_warns_and_enforces_the_rest(library):
    schema = {"type": "array", "items": {"oneOf": [{"type": "integer"}, {"type": "number"}]}, "uniqueItems": True}
    warnings = []
    handler = logger.add(warnings.append, level="WARNING")
    try:
        matcher = compiled(tg.JsonSchema(schema), library, lenient=True).matcher()
    finally:
        logger.remove(handler)
    assert "#/uniqueItems" in warnings[0] and "#/items/oneOf" in warnings[1]
    assert all(map(matcher.accept, b"[1,1,")) and not matcher.accept(ord('"'))


def test_a_list_means_the_first_that_accepts():
    ranged = tg.JsonSchema({"type": "integer", "minimum": 3})
    assert compiled(ranged, ["lmfe", "outlines", "xgrammar", "native"]).engine == "xgrammar"


def test_budgets_and_intersections_are_refused(library):
    with pytest.raises(tg.UnsupportedFeature, match="max_tokens"):
        compiled(tg.Regex("a+"), library).matcher(5)
    with pytest.raises(tg.UnsupportedFeature, match="several constraints"):
        compiled(Intersection((tg.Regex("a+"), tg.Regex("a{2}"))), library)


def test_a_schema_cannot_set_llguidance_options():
    options = {"lenient": True, "coerce_one_of": True}
    schema = {"oneOf": [{"type": "integer"}, {"type": "number"}], "x-guidance": options}
    with pytest.raises(tg.UnsupportedFeature, match="oneOf"):
        compiled(tg.JsonSchema(schema), "llguidance")


@pytest.mark.parametrize(
    "constraint",
    [
        tg.JsonSchema(False),
        tg.JsonSchema({"enum": []}),
        tg.JsonSchema({"type": "object", "properties": {"v": {"enum": []}}, "required": ["v"]}),
        tg.JsonSchema({"type": "string", "minLength": 3, "maxLength": 2}),
        tg.JsonSchema({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}),
        tg.JsonSchema({"$ref": "#"}),
        tg.JsonSchema({"anyOf": [{"$ref": "#"}, {"type": "null"}]}),
        tg.JsonSchema({"$ref": "#/$defs/missing"}),
        tg.JsonSchema({"type": "str"}),
        tg.JsonSchema({"type": "string", "maxLength": "3"}),
        tg.JsonSchema({"type": "string", "pattern": "("}),
        tg.JsonSchema({"properties": {"a": 5}}),
        tg.Regex("("),
        tg.Regex(r"[^\s\S]"),
        tg.Ebnf('root ::= "a" root'),
        tg.Ebnf("root ::= missing"),
    ],
    ids=lambda constraint: getattr(constraint, "text", None) or constraint.pattern,
)
def test_malformed_or_unsatisfiable(library, constraint):
    with pytest.raises(tg.InvalidGrammar):
        compiled(constraint, library)


def test_a_reference_is_never_fetched(library):
    with pytest.raises(tg.UnsupportedFeature, match="nothing is fetched"):
        compiled(tg.JsonSchema({"$ref": "other.json"}), library)


def test_a_long_chain_of_references_does_not_reach_the_library(library):
    links = {f"d{i}": {"type": "array", "items": {"$ref": f"#/$defs/d{i + 1}"}} for i in range(1100)}
    schema = tg.JsonSchema({"$defs": {**links, "d1100": {}}, "$ref": "#/$defs/d0"})
    rules = "".join(f'r{i} ::= "(" r{i + 1} ")"\n' for i in range(1100))
    for constraint in (schema, tg.Ebnf(f'root ::= r0\n{rules}r1100 ::= "x"')):
        with pytest.raises(tg.LimitExceeded, match="max_nesting"):
            compiled(constraint, library)


def test_deep_nesting(library):
    text = '{"type":"array","items":' * 300 + "{}" + "}" * 300
    with pytest.raises(tg.LimitExceeded, match="max_nesting"):
        compiled(tg.JsonSchema(text), library)


@pytest.mark.parametrize("name", ["outlines", "formatron", "lmfe"])
@pytest.mark.parametrize(
    ("limits", "named"),
    [
        (tg.Limits(max_compile_work=500_000), "max_compile_work"),
        pytest.param(
            tg.Limits(max_compile_work=10**8, max_states=10_000),
            "max_states",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="memory is capped only on Linux"),
        ),
    ],
)
def test_a_runaway_compile_is_stopped_and_the_next_one_works(name, limits, named):
    with pytest.raises(tg.LimitExceeded, match=named):
        compiled(tg.Regex("[ab]*a[ab]{40}"), name, limits=limits)
    assert admits(tg.Regex(f"after {named}"), f"after {named}", name)


def test_xgrammar_is_not_given_what_takes_it_quadratic_time():
    for schema in ({"pattern": "^[a-z]{0,5000}$"}, {"properties": {str(i): {} for i in range(2000)}}):
        with pytest.raises(tg.LimitExceeded, match="max_compile_work"):
            compiled(tg.JsonSchema(schema), "xgrammar")


def test_a_failure_of_llguidance_is_not_an_end():
    grammar = tg.Ebnf('root ::= root root | "a" | "(" root ")" | [ab]* "a" [ab]{20}')
    matcher = compiled(grammar, "llguidance", limits=tg.Limits(max_parser_items=30)).matcher()
    with pytest.raises(tg.LimitExceeded, match="max_parser_items"):
        for _ in range(200):
            assert ord("a") in allowed_ids(matcher, BYTE_VOCABULARY) and matcher.accept(ord("a"))
    with pytest.raises(tg.LimitExceeded, match="max_parser_items"):
        matcher.can_end()


def test_a_failure_of_lmfe_is_not_an_end(monkeypatch):
    matcher = compiled(tg.JsonSchema({"type": "object", "properties": {"v": {"type": "null"}}}), "lmfe").matcher()
    assert all(map(matcher.accept, b'{"v"'))
    monkeypatch.delattr("lmformatenforcer.jsonschemaparser.get_parser")  # It reads a subschema when it gets there.
    with pytest.raises(tg.GrammarError, match="lmfe failed"):
        allowed_ids(matcher, BYTE_VOCABULARY)


def test_a_vocabulary_that_cannot_go_on_is_an_error(library):
    vocabulary = tg.Vocabulary([b"a", b"c", b""], eos_ids=[2])
    with pytest.raises(tg.GrammarError):
        matcher = tg.compile(tg.Regex("ab"), vocabulary, library).matcher()
        matcher.accept(0)
        allowed_ids(matcher, vocabulary)


def test_a_missing_library_names_the_extra(library, monkeypatch):
    module = {"outlines": "outlines_core", "formatron": "kbnf", "lmfe": "lmformatenforcer"}.get(library, library)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(tg.EngineUnavailable, match=rf"tabby-grammar\[{library}\]"):
        entry_points(group="tabby_grammar.engines")[library].load()()


@pytest.mark.parametrize(
    ("name", "distribution", "found", "needed"),
    [
        ("llguidance", "llguidance", "1.7.5", "1.7.6"),
        ("xgrammar", "xgrammar", "0.1.25", "0.2.9"),
        ("outlines", "outlines_core", "0.2.9", "0.2.14"),
        ("formatron", "kbnf", "0.4.1", "0.4.2"),
        ("formatron", "formatron", "0.4.11", "0.5"),
        ("lmfe", "lm_format_enforcer", "0.10.12", "0.11.3"),
    ],
)
def test_a_library_that_is_too_old_counts_as_missing(name, distribution, found, needed, tmp_path, monkeypatch):
    folder = tmp_path / f"{distribution}-{found}.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text(f"Name: {distribution}\nVersion: {found}\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(tg.EngineUnavailable, match=f"{needed} or newer, but {found} is installed"):
        entry_points(group="tabby_grammar.engines")[name].load()()


def test_the_extras_install_libraries_that_are_new_enough():
    extras = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    for distribution, oldest in OLDEST_VERSIONS.values():
        floors = re.findall(rf'"{distribution}>=([\d.]+)', extras)
        assert floors and all(Version(floor) >= Version(oldest) for floor in floors), distribution

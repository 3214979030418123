import json
from base64 import b64encode
from html.parser import HTMLParser
from pathlib import Path

import pytest

import tabby_grammar as tg
from support import BYTE_VOCABULARY
from tabby_grammar.cli import main
from tabby_grammar.compare import Case, compare
from tabby_grammar.compare.bench import bench_alone

CORPUS = Path(__file__).parents[2] / "examples" / "corpus.jsonl"
MARKUP = '</code><script>alert(1)</script><img src="x">'
UNIQUE = tg.JsonSchema({"type": "array", "items": {"const": 1}, "uniqueItems": True, "minItems": 1})


@pytest.fixture(scope="module")
def report():
    cases = [
        Case("agreed", tg.Regex("[ab]+"), valid=("abab",), invalid=("c",)),
        Case("slash", tg.JsonSchema({"type": "string"}), valid=('"a\\/"',)),
        Case("unique", UNIQUE, valid=("[1]",)),
        Case(MARKUP, tg.Regex(".*"), invalid=(MARKUP + "\x1b[2J",)),
        Case("malformed", tg.InvalidGrammar("a typo")),
        tg.JsonSchema({"type": "array", "items": {"type": "boolean"}}),
    ]
    return compare(cases, BYTE_VOCABULARY, ["native", "llguidance"])


def test_outcomes(report):
    assert [[result.outcome for result in case.results.values()] for case in report.cases] == [
        ["passed", "passed"],
        ["passed", "blocked valid"],
        ["passed", "refused"],
        ["let invalid through"] * 2,
        ["refused"] * 2,
        ["passed", "passed"],
    ]
    assert report.cases[1].results["llguidance"].blocked == ['"a\\/']
    assert (report.cases[5].valid_texts, report.cases[5].invalid_texts) == (1, 0)


def test_figures_cover_what_all_engines_generate(report):
    figures = report.summary()["llguidance"]
    assert (figures["compiled"], figures["valid texts blocked"], figures["cases timed"]) == (4, 1, 2)
    result = report.cases[0].results["native"]
    assert len(result.cold) == len(result.warm) == len("abab")
    assert json.loads(report.to_json())["summary"] == report.summary()


def test_the_first_difference(report):
    assert report.cases[0].differences == []
    [difference] = report.cases[1].differences
    assert (difference.position, difference.text_so_far, difference.examples) == (1, '"', (["\x7f"], []))


def test_every_form_of_the_report_opens_with_the_verdict(report):
    verdict, page = report.verdict(), report.to_html()
    assert verdict.engine == "native"
    assert next(iter(json.loads(report.to_json()).items())) == ("verdict", vars(verdict))
    assert page.index(verdict.headline) < page.index(verdict.warnings[-1]) < page.index("Outcomes")


def test_users_text_stays_text_in_the_page(report):
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(report.to_html())
    assert {"svg", "polyline"} <= tags and not tags & {"script", "img", "link"}
    assert MARKUP in texts and f"it can write «{MARKUP}\\x1b[2J»" in texts


def test_walks_catch_an_engine_that_lets_invalid_text_through():
    [case] = compare(UNIQUE, BYTE_VOCABULARY, ["native", "llguidance"], lenient=True, walks=20).cases
    assert [result.outcome for result in case.results.values()] == ["passed", "let invalid through"]


def test_the_run_goes_on_after_a_case_that_takes_too_long():
    ambiguous = tg.Ebnf('root ::= root root | "a" | "(" root ")"')
    cases = [Case("slow", ambiguous, valid=("(a)" * 20_000,)), Case("quick", tg.Regex("a"), valid=("a",))]
    limits = tg.Limits(max_parser_items=10**9, max_mask_work=10**9)
    report = compare(cases, BYTE_VOCABULARY, ["llguidance"], seconds=0.3, limits=limits)
    assert [case.results["llguidance"].outcome for case in report.cases] == ["timed out", "passed"]


def test_a_repeated_constraint_is_compiled_again():
    bound = tg.cache_info().max_grammars
    try:
        bench = bench_alone("native", BYTE_VOCABULARY, None, False)
        assert bench.compile(UNIQUE) is not bench.compile(UNIQUE)
    finally:
        tg.configure_cache(max_grammars=bound)


def test_the_command(tmp_path, smollm_dir, capsys):
    files = ["--html", str(tmp_path / "r.html"), "--json", str(tmp_path / "r.json")]
    texts = ["--regex", "a+", "--valid", "aa", "--invalid", "a", "--valid", "[bold]\x1b"]
    assert main(["compare", *texts, "--engines", "llguidance", "--tokenizer", str(smollm_dir), *files]) == 0
    output, progress = capsys.readouterr()
    assert output.startswith("No engine passed a case.\n  llguidance passed 0 of 1 case, let 1 invalid text through")
    assert "Warning: The times rest on only 1 case." in output and "measuring llguidance: 0/1" in progress
    assert "Times include this package's adapter" in output
    assert "cold token p99" in output and "constraint: llguidance let invalid through: it can write «a»" in output
    assert json.loads((tmp_path / "r.json").read_text())["summary"]["llguidance"]["valid texts blocked"] == 1
    assert (tmp_path / "r.html").read_text(encoding="utf-8").startswith("<!doctype html>")


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ([], "either a corpus"),
        ([str(CORPUS), "--regex", "a"], "either a corpus"),
        ([str(CORPUS), "--valid", "a"], "itself"),
        (["missing.jsonl"], "missing.jsonl"),
        ([str(CORPUS), "--engines", "nope"], "no engine 'nope'"),
        ([str(CORPUS), "--seconds", "0"], "positive"),
    ],
)
def test_bad_arguments(arguments, problem, capsys):
    assert main(["compare", *arguments]) == 2
    assert problem in capsys.readouterr().err


@pytest.mark.slow
def test_all_six_engines_on_the_example_corpus():
    report = compare(CORPUS, BYTE_VOCABULARY, seconds=60)
    assert len(report.engines) == 6
    outcomes = {(case.id, engine): result.outcome for case in report.cases for engine, result in case.results.items()}
    assert {key: outcome for key, outcome in outcomes.items() if outcome != "passed"} == {
        **{("booking", engine): "refused" for engine in ("outlines", "formatron", "lmfe")},
        ("tree", "outlines"): "refused",
        **{("unique-tags", engine): "refused" for engine in report.engines[1:]},
        **{("open-object", engine): "blocked valid" for engine in ("outlines", "formatron", "lmfe")},
        ("arithmetic", "lmfe"): "refused",
    }


@pytest.mark.slow
def test_real_generations_on_the_same_seeds(smollm_dir):
    words = tg.Regex("(red|green|blue)(, (red|green|blue)){2}")
    report = compare(words, smollm_dir, ["native", "llguidance"], model=smollm_dir, generations=2, max_tokens=40)
    ours, theirs = ([output.text for output in outputs] for outputs in report.cases[0].generations.values())
    assert ours == theirs
    assert report.summary()["native"]["generations valid"] == 2


def test_a_tiktoken_file_is_a_tokenizer(tmp_path):
    path = tmp_path / "tokenizer.model"
    pieces = [*BYTE_VOCABULARY.tokens[:256], b"ab"]
    path.write_text("".join(f"{b64encode(piece).decode()} {rank}\n" for rank, piece in enumerate(pieces)))
    report = compare([Case("pair", tg.Regex("(ab)+c"), valid=("ababc",))], path, ["native"])
    assert report.vocabulary_size == 258 and len(report.cases[0].results["native"].cold) == 3

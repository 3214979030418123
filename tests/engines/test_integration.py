"""The engines beside other parts: a real generator, compositions, Outlines' terms, and an engine from outside."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

import tabby_grammar as tg
from support import BYTE_VOCABULARY, admits, allowed_ids
from tabby_grammar.cli import main

MANUAL = Path(__file__).parents[2] / "docs" / "adding-an-engine.md"
SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 6}, "mood": {"enum": ["calm", "wild"]}},
    "required": ["name", "mood"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def rig(smollm_dir):
    from rigs.exllamav2 import Rig

    return Rig(smollm_dir)


def test_drives_the_exllamav2_generator(engine, rig):
    grammar = tg.ExLlamaV2Grammar(engine=engine)
    grammar.add(tg.JsonSchema(SCHEMA), rig.tokenizer)
    [result] = rig.run([rig.job("A cat:", filters=grammar.filters, max_new_tokens=300)])
    assert grammar.outcome().complete
    jsonschema.validate(json.loads(result["full_completion"]), SCHEMA)


def test_a_composition(library):
    thought = tg.Sequence(tg.FreeText(until="="), tg.Choice(["yes", "no"]), tg.Maybe(tg.Regex("!+")))
    assert admits(thought, "so then=no!!", library)
    assert not admits(thought, "a=b=no", library)


def test_special_tokens_in_a_grammar(library, pieces):
    marked = tg.Sequence(tg.Choice(["a"]), tg.Special("<think>"), tg.Choice(["b"]))
    if library not in ("llguidance", "outlines"):
        with pytest.raises(tg.UnsupportedFeature, match="token"):
            tg.compile(marked, pieces, library)
        return
    matcher, think = tg.compile(marked, pieces, library).matcher(), pieces.special_id("<think>")
    assert not matcher.accept(think) and matcher.accept(ord("a"))
    assert allowed_ids(matcher, pieces) == [think]
    assert matcher.accept(think) and matcher.accept(ord("b")) and matcher.can_end()
    matcher.rollback(2)
    assert allowed_ids(matcher, pieces) == [think]


def test_outlines_terms_and_bundled_grammars():
    from outlines import grammars
    from outlines.types import CFG, JsonSchema, Regex, either

    for term, good, bad in (
        (CFG(grammars.arithmetic), "(1 + 2) * -3", "1 +"),
        (CFG(grammars.json), '{"a": [1, "b"]}', "{1}"),
        (Regex("[0-9]+"), "12", "a"),
        (either("a.b", Regex("x+")), "a.b", "acb"),
        (JsonSchema(SCHEMA), '{"name": "x", "mood": "calm"}', "{}"),
    ):
        assert admits(term, good, "outlines") and not admits(term, bad, "outlines")
    with pytest.raises(tg.UnsupportedFeature, match="whitespace_pattern"):
        tg.compile(JsonSchema(SCHEMA, whitespace_pattern=" *"), BYTE_VOCABULARY, "outlines")


def test_the_listing(capsys):
    assert main(["engines"]) == 0
    listing = capsys.readouterr().out
    assert "native (installed, the default)" in listing
    assert re.search(r"outlines \(installed\)\n.*outlines-core.*llguidance", listing)
    assert listing.count("can repeat an undeclared key") == 1
    assert main(["engines", "--json"]) == 0
    engines = json.loads(capsys.readouterr().out)
    assert all(engine["summary"] and "Regex" in engine["supports"] for engine in engines.values())


def test_the_manuals_engine_installs_from_another_package(tmp_path):
    section = MANUAL.read_text(encoding="utf-8")
    source, target = tmp_path / "source", tmp_path / "target"
    source.mkdir()
    for name, language in (("pyproject.toml", "toml"), ("one_token.py", "python")):
        (source / name).write_text(re.search(f"```{language}\n(.*?)```", section, re.DOTALL)[1])
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", target, source], check=True, capture_output=True)

    def check(*arguments):
        program = (
            f"import sys; sys.path.append({os.fspath(target)!r}); from tabby_grammar.cli import main; exit(main())"
        )
        command = [sys.executable, "-c", program, "check", "--engine", "one-token,native", *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout

    assert "on the one-token engine" in check("--choice", "y", "n")
    assert "on the native engine" in check("--choice", "yes", "no")
    assert "The text matches" in check("--choice", "y", "n", "--text", "n")

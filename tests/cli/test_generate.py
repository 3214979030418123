import json
import re

import jsonschema
import pytest

from tabby_grammar.cli import generate

STORY = {"type": "object", "properties": {"story": {"type": "string"}}, "required": ["story"]}


@pytest.fixture
def write(cli, smollm_dir):
    return lambda prompt, *options: cli("generate", "--model", smollm_dir, "--prompt", prompt, *options)


def test_a_schema_is_finished_within_max_tokens(write):
    result = write("Tell a very long story in JSON.", "--schema", json.dumps(STORY), "--max-tokens", 14)
    assert result.status == 0
    jsonschema.validate(json.loads(result.out), STORY)
    assert "steered to end within --max-tokens 14" in result.err


def test_text_is_streamed_in_whole_characters(write, monkeypatch):
    pieces = []
    monkeypatch.setattr(generate, "print", lambda text, **_: pieces.append(text), raising=False)
    assert write("The capital of France is", "--raw", "--choice", " Paris 🦜", " Rome 🦜").status == 0
    assert "".join(pieces) == " Paris 🦜\n"
    assert pieces[0] == " Paris"


def test_a_seed_repeats_sampling(write):
    options = ("--regex", "[a-z]{8}", "--temperature", 5, "--seed")
    first, again, other = (write("A password?", *options, seed).out for seed in (1, 1, 2))
    assert re.fullmatch("[a-z]{8}\n", first)
    assert first == again != other


def test_text_that_another_engine_cuts_off_is_a_failure(write):
    result = write("Count.", "--regex", "[0-9]{9}", "--max-tokens", 3, "--engine", "llguidance")
    assert result.status == 1
    assert re.fullmatch("[0-9]{3}\n", result.out)
    assert "needs more than --max-tokens 3" in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--regex", "("], "column 1"),
        (["--regex", "[0-9]{9}", "--max-tokens", 3], "10"),
        (["--regex", "a", "--max-tokens", 0], "a positive integer"),
        (["--regex", "a", "--temperature", -1], "negative"),
        (["--regex", "a", "--device", "abacus"], "--device abacus"),
        (["--regex", "a", "--trace", "no/such/folder.html"], "no/such/folder.html"),
    ],
)
def test_bad_input_stops_before_the_weights_are_loaded(write, monkeypatch, options, message):
    monkeypatch.setattr("transformers.AutoModelForCausalLM.from_pretrained", None)
    result = write("Hello", *options)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_a_trace_shows_what_the_model_wanted(write, tmp_path):
    page = tmp_path / "trace.html"
    result = write("1, 2, 3, 4,", "--raw", "--regex", " [7-9]", "--trace", page)
    assert result.status == 0 and re.fullmatch(" [7-9]\n", result.out)
    assert "wanted «5, 6," in result.err.partition("Worst places:")[2]
    assert "<code>5, 6," in page.read_text(encoding="utf-8")


def test_only_a_terminal_gets_control_characters_escaped(write, monkeypatch):
    assert write("Hi", "--choice", "\x1b[2J\t").out == "\x1b[2J\t\n"
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert write("Hi", "--choice", "\x1b[2J\t").out == "\\x1b[2J\t\n"

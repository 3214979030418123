import gzip
import json

import pytest

import tabby_grammar as tg
from support import BYTE_VOCABULARY, llama3_encoding
from tabby_grammar.compare import Case, load_corpus
from tabby_grammar.compare.judge import Judge
from tabby_grammar.compare.tokenizing import Speller


def test_both_forms_of_line_gzipped(tmp_path):
    tests = [{"valid": True, "data": "é\u2028"}, {"valid": False, "data": [1, 2]}]
    lines = [
        {"id": "a", "schema": {"type": "string"}, "tests": tests},
        {"kind": "json_schema", "source": "true", "options": {"whitespace": "compact"}, "accept": ["1"]},
        {"id": "c", "kind": "choice", "source": []},
    ]
    path = tmp_path / "corpus.jsonl.gz"
    path.write_bytes(gzip.compress("\r\n".join(json.dumps(line, ensure_ascii=False) for line in lines).encode()))
    first, second, malformed = load_corpus(path)
    assert first == Case("a", tg.JsonSchema({"type": "string"}), valid=('"é\u2028"',), invalid=("[1, 2]",))
    assert second == Case("line 2", tg.JsonSchema(True, whitespace="compact"), valid=("1",))
    assert isinstance(malformed.constraint, tg.InvalidGrammar)


def test_a_folder(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "b.json").write_text('{"type": "null"}', encoding="utf-16")
    (tmp_path / "a.regex").write_text("a+\n")
    (tmp_path / "notes.txt").write_text("not a case")
    assert load_corpus(tmp_path) == [
        Case("a.regex", tg.Regex("a+")),
        Case("inner/b.json", tg.JsonSchema({"type": "null"})),
    ]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("{", "line 2: Expecting"),
        ("[]", "line 2: a case is a JSON object"),
        ('{"kind": "regex"}', "line 2: the field 'source' is missing"),
        ('{"kind": "yaml", "source": ""}', "line 2: the kind 'yaml'"),
        ('{"kind": "regex", "source": "a", "accept": "a"}', "line 2: accept and reject are lists"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, problem):
    (tmp_path / "corpus.jsonl").write_text("\n" + line)
    with pytest.raises(ValueError, match=problem):
        load_corpus(tmp_path / "corpus.jsonl")


def test_spelling(llama3_vocabulary, smollm_dir):
    text = '{"naïve": "<|im_end|> 😀"}'
    assert Speller(llama3_encoding(), llama3_vocabulary)(text) == llama3_encoding().encode_ordinary(text)
    vocabulary = tg.vocabulary_for(smollm_dir)
    assert vocabulary.decode(Speller(smollm_dir, vocabulary)(text)) == text
    assert Speller(None, BYTE_VOCABULARY)("é") == [0xC3, 0xA9]
    assert Speller(None, tg.Vocabulary([b"a", b""], [1]))("ab") is None


@pytest.mark.parametrize(
    ("constraint", "valid", "invalid"),
    [
        (tg.JsonSchema({"multipleOf": 0.01}), ["0.07", "1e2"], ["0.001", "NaN", "[1,]", '"\udcc3"']),
        (tg.Regex("a+"), ["aa"], ["aab"]),
        (tg.Choice(["a"]), ["a"], [""]),
        (tg.Ebnf('root ::= [a-z\\]]+ "a" | "(" root{1,2} ")\\n"'), ["]aa", "(baba)\n"], ["a", "(bababa)"]),
    ],
)
def test_the_judge(constraint, valid, invalid):
    assert Judge().verdicts(constraint, valid + invalid) == [True] * len(valid) + [False] * len(invalid)


def test_the_judge_may_not_know():
    assert Judge().verdicts(tg.JsonSchema({"$ref": "other.json"}), ["1"]) == [None]


def test_the_judge_reads_a_schema_pattern_as_ecma_262():
    texts = ['"\\ufeff"', '"\\u001c"', '" \\n"']
    assert Judge().verdicts(tg.JsonSchema({"pattern": r"^\s$"}), texts) == [True, False, False]

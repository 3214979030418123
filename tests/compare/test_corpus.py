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


def test_a_folder_as_people_keep_it(tmp_path):
    (tmp_path / "A.REGEX").write_bytes(b"\r\n a+\r\n\r\n")
    (tmp_path / "._A.REGEX").write_bytes(b"\0\5\26\7")
    (tmp_path / "b.JSONL.GZ").write_bytes(gzip.compress(b'{"id": "b", "schema": true}'))
    (tmp_path / "c.json").write_text(json.dumps({"schema": {}, "tests": [{"valid": True, "data": 1}]}, indent=2))
    assert load_corpus(tmp_path) == [
        Case("A.REGEX", tg.Regex(" a+")),
        Case("b", tg.JsonSchema(True)),
        Case("c.json, line 1", tg.JsonSchema({}), valid=("1",)),
    ]


@pytest.mark.parametrize("constraint", [{"schema": {}}, {"kind": "json_schema", "source": {}}])
def test_texts_count_under_every_name(tmp_path, constraint):
    tests = [{"valid": True, "data": 1}, {"valid": False, "data": 2}]
    texts = {"tests": tests, "accept": ["3"], "reject": ["4"], "valid": ["5"], "invalid": ["6"], "options": None}
    (tmp_path / "corpus.jsonl").write_text(json.dumps(constraint | texts))
    (case,) = load_corpus(tmp_path / "corpus.jsonl")
    assert (case.valid, case.invalid) == (("1", "3", "5"), ("2", "4", "6"))


def test_a_case_overrides_the_options_of_the_corpus(tmp_path):
    records = [{"schema": {}}, {"schema": {}, "options": {"extra_keys": None}}, {"kind": "regex", "source": "a"}]
    (tmp_path / "corpus.json").write_text(json.dumps(records, indent=2))
    constraints = [case.constraint for case in load_corpus(tmp_path / "corpus.json", extra_keys=True)]
    assert constraints == [tg.JsonSchema({}, extra_keys=True), tg.JsonSchema({}), tg.Regex("a")]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("{", "line 2, column 2: not JSON"),
        ("[]", "line 2: a case is a JSON object"),
        ('{"kind": "regex"}', "line 2: the field 'source' is missing"),
        ('{"kind": "yaml", "source": ""}', "line 2: the kind 'yaml'"),
        ('{"kind": "regex", "source": "a", "accept": "a"}', "line 2: accept is a list"),
        ('{"schema": {}, "tests": [{"valid": "false", "data": 1}]}', 'true or false, without quotes, not "false"'),
        ('{"schema": {}, "tests": {"valid": false, "data": 1}}', "line 2: tests is a list"),
        ('{"schema": {}, "invalid": [1]}', "line 2: invalid is a list of strings"),
        ('{"schema": {}, "Rejects": ["1"]}', "line 2: the field 'Rejects' is unknown; did you mean 'reject'"),
        ('{"schema": {}, "kind": "regex", "source": "a"}', "line 2: a case has either"),
        ('{"schema": {}, "prompt": ["a"]}', "line 2: a prompt is a string"),
        ('{"schema": {}, "options": "any"}', "line 2: options is a JSON object"),
        ('{"kind": "lark", "source": "a: b", "options": {"whitespace": "compact"}}', "line 2: .*'whitespace'"),
        ('{"kind": "regex", "source": "1", "tests": [{"valid": true, "data": 1}]}', 'line 2: "data" is a string'),
        ('[{"schema": {}},\n 1]', "line 2, item 2: a case is a JSON object"),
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

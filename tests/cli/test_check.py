import os
import signal
import subprocess
import sys

import pytest

SCHEMA = '{\n\t"type": "object",\n\t"properties": {"café": {"type": "integer"}},\n\t"required": ["café"]\n}\n'
GBNF = 'root ::= word (" " word)*\nword ::=\t"café" | "tea"\n'
LARK = 'start: WORD (" " WORD)*\n// drinks\nWORD: "café" | "tea"'
MATCHES = (0, "The text matches.\n", "")


def test_a_constraint_alone_is_compiled(cli):
    assert cli("check", "--regex", "a+") == (0, "The constraint compiles on the native engine.\n", "")
    assert "llguidance engine" in cli("check", "--regex", "a+", "--engine", "llguidance, native").out


@pytest.mark.parametrize(
    ("constraint", "text"),
    [
        (["--regex", "a*"], ""),
        (["--regex", ""], ""),
        (["--choice", "yes", "no", "--choice", "maybe"], "no"),
        (["--schema", SCHEMA], '{"café": 1}'),
        (["--schema", "true"], "[1]"),
        (["--grammar", GBNF], "tea café"),
        (["--grammar", LARK, "--dialect", "lark"], "tea café"),
    ],
)
def test_a_matching_text(cli, constraint, text):
    assert cli("check", *constraint, "--text", text) == MATCHES


def test_a_warning_fails_only_a_strict_check(cli):
    options = ("check", "--schema", '{"type": "string", "minlength": 3}', "--text", '"a"')
    warning = 'warning: #/minlength: "minlength" is no keyword, so it is ignored; write "minLength"\n'
    assert cli(*options) == (0, "The text matches.\n", warning)
    assert cli(*options, "--strict") == (1, "The text matches.\n", warning)
    assert cli("check", "--schema", SCHEMA, "--strict").status == 0


def test_a_mismatch_is_shown_under_its_line(cli):
    result = cli("check", "--regex", "é\n[0-9]+(kg|lb)", "--text", "é\n12 kg")
    assert result.status == 1
    assert result.out.splitlines() == [
        'The text does not match at line 2, column 3: expected "kg", "lb" or a digit, but found " "',
        "    12 kg",
        "      ^",
    ]


@pytest.mark.parametrize("engine", ["native", "llguidance"])
@pytest.mark.parametrize(
    ("constraint", "text", "report"),
    [
        (["--choice", "yes", "no"], "maybe", 'column 1: expected "yes" or "no", but found "maybe"'),
        (["--regex", "[a-dx-z][0-9]?|[0-2]"], "!", 'expected [a-dx-z], "0", "1" or "2", but'),
        (["--regex", "a{99}"], "b", 'expected "a", but'),
        (["--choice", "yes"], "ye", 'column 3: the text is unfinished; expected the rest of "yes"'),
        (["--choice", "no", "not"], "no\n", r'3: expected the rest of "not" or the end of the text, but found "\n"'),
        (["--choice", "söt"], "sät", 'column 1: expected "söt", but found "sät"'),
        (["--choice", "e\u0301"], "é", r'column 1: expected "e\u0301", but found "é"'),
        (["--regex", "[aä-ö]"], "ü", 'column 1: expected [aä-ö], but found "ü"'),
    ],
)
def test_what_was_expected(cli, engine, constraint, text, report):
    result = cli("check", *constraint, "--text", text, "--engine", engine)
    assert result.status == 1
    assert report in result.out


@pytest.mark.parametrize(
    ("schema", "option", "text"),
    [(SCHEMA, ["--whitespace", "compact"], '{"café": 1}'), ('{"type": "object"}', ["--no-extra-keys"], '{"x":2}')],
)
def test_schema_options_reach_the_schema(cli, schema, option, text):
    assert cli("check", "--schema", schema, "--text", text) == MATCHES
    assert cli("check", "--schema", schema, *option, "--text", text).status == 1


def test_an_unlisted_key_needs_a_flag(cli):
    options = ("--schema", SCHEMA, "--text", '{"café": 1, "x": 2}')
    result = cli("check", *options)
    assert result.status == 1
    assert result.out.endswith("It matches with --extra-keys.\n")
    assert cli("check", *options, "--extra-keys") == MATCHES


def test_every_text_is_checked(cli, tmp_path):
    (tmp_path / "good").write_text("a")
    result = cli("check", "--regex", "a", "--text", "b", "--text", "a", "--text-file", "good")
    assert result.status == 1
    assert result.out.startswith("--text 1: The text does not match at line 1, column 1")
    assert result.out.endswith("--text 2: The text matches.\ngood: The text matches.\n")
    assert cli("check", "--regex", "a", "--text", "a", "--text-file", "good", "good").status == 0


@pytest.mark.parametrize("saved", ["a+", "a+\n", "\ufeffa+\r\n", "\n \na+\n\t\n\n", "(?x) a+ \n"])
@pytest.mark.parametrize(("option", "name"), [("--regex", "a.regex"), ("--regex", "A.REGEX"), ("--regex-file", "a")])
def test_a_pattern_in_a_file(cli, tmp_path, saved, option, name):
    (tmp_path / name).write_bytes(saved.encode())
    assert cli("check", option, name, "--text", "aa") == MATCHES


def test_a_file_in_the_place_of_a_text_is_named(cli, tmp_path):
    (tmp_path / "a.txt").write_text("a+ \n")
    assert "read it with --regex-file" in cli("check", "--regex", "a.txt").err
    assert "line 1, column 3: the pattern ends in a blank" in cli("check", "--regex-file", "a.txt").err
    assert "--choice takes the texts themselves" in cli("check", "--choice", "a.txt").err
    assert "use --text-file" in cli("check", "--regex", "a+", "--text", "a.txt").out
    assert cli("check", "--regex", "(?:a.txt)", "--text", "a.txt") == MATCHES
    assert cli("check", "--regex", r"a\.regex", "--text", "a.regex") == MATCHES
    assert cli("check", "--regex", ".", "--text", "a") == MATCHES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("option", "source", "text"),
    [("--schema", SCHEMA, '{\n  "café": 1\n}\n \n'), ("--grammar", GBNF, "café\n"), ("--grammar", LARK, "café")],
)
def test_files_as_editors_save_them(cli, tmp_path, encoding, newline, option, source, text):
    (tmp_path / "constraint").write_text(source, encoding, newline=newline)
    (tmp_path / "text").write_text(text, encoding, newline=newline)
    assert cli("check", option, "constraint", "--text-file", "text") == MATCHES


def test_keys_out_of_order_get_a_hint(cli):
    options = ("--schema", '{"properties": {"a": {}, "b": {"const": 1}}, "required": ["a"]}')
    assert "It matches with --key-order any" in cli("check", *options, "--text", '{"b": 1, "a": 1}').out
    assert "--key-order" not in cli("check", *options, "--text", '{"b": 2, "a": 1}').out
    assert cli("check", *options, "--text", '{"b": 1, "a": 1}', "--key-order", "any") == MATCHES


@pytest.mark.parametrize(
    ("constraint", "text", "hint"),
    [
        (["--regex", "a"], "a \n\n", "It matches without the blanks and line breaks around it."),
        (["--regex", "a\nb"], "a \nb", "It matches without the blanks at the ends of its lines."),
        (["--regex", "é"], "e\u0301", "It matches with its accents in Unicode's form NFC."),
        (["--schema", "true"], "[1,\n\n\n\n2]", "It matches with --whitespace 4."),
        (["--regex", "a"], "b \n\n", "^"),
    ],
)
def test_a_difference_that_is_hard_to_see_is_named(cli, constraint, text, hint):
    result = cli("check", *constraint, "--text-file", "-", stdin=text.encode())
    assert result.status == 1
    assert result.out.endswith(f"{hint}\n")


def test_a_file_in_the_home_folder(cli, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "a.regex").write_text("a")
    assert cli("check", "--regex=~/a.regex", "--text", "a") == MATCHES


def test_an_interruption_has_its_own_status(cli, monkeypatch):
    monkeypatch.setattr("tabby_grammar.cli.check.run", lambda _: signal.default_int_handler(signal.SIGINT, None))
    assert cli("check", "--regex", "a") == (130, "", "")


def test_standard_input(cli):
    assert cli("check", "--grammar", "-", "--text", "tea", stdin=GBNF.encode("utf-16")) == MATCHES
    assert cli("check", "--regex", r"a\r\n", "--text-file", "-", stdin=b"a\r\n") == MATCHES
    assert cli("check", "--regex", "a", "--text-file", "-", stdin=b"a\n\n").status == 1


def test_special_tokens_come_from_the_model(smollm_dir, cli):
    options = ("--model", smollm_dir, "--grammar", 'root ::= <|im_start|> "user"')
    assert cli("check", *options, "--text", "<|im_start|>user") == MATCHES
    assert 'expected <|im_start|>, but found "user"' in cli("check", *options, "--text", "user").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--regex", "a(b"], "line 1, column 2"),
        (["--schema", '{"type": "str"}'], "/type"),
        (["--schema", '{"type": '], "JSON"),
        (["--schema", "absent.json"], "No such file or directory: 'absent.json'"),
        (["--grammar", r"C:\absent.gbnf"], "No such file"),
        (["--regex", "a", "--engine", "nativ"], "the engines are native"),
        (["--regex", "a", "--key-order", "any"], "go with --schema"),
        (["--regex", "a", "--dialect", "lark"], "goes with --grammar"),
        (["--regex", "a", "--model", "./absent"], "no such model folder"),
        (["--schema", "-", "--text-file", "-"], "both come from standard input"),
        (["--regex", "a", "--choice", "b"], "not allowed with"),
        (["--regex", "a", "--regex", "b"], "--regex: may be given only once"),
        (["--schema", "true", "--schema", "true"], "--schema: may be given only once"),
        (["--regex", "absent.regex"], "No such file"),
        (["--regex-file", "-"], "holds no pattern"),
        ([], "is required"),
    ],
)
def test_bad_input_is_explained_with_status_2(cli, arguments, message):
    result = cli("check", *arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


@pytest.mark.parametrize("command", ["check", "compare", "engines", "generate", "sample", "serve", "tabby"])
def test_every_command_has_help(cli, command):
    assert command in cli("--help").out
    assert cli(command, "--help").out.startswith(f"usage: tabby-grammar {command}")


def test_a_pipe_gets_utf_8_whatever_the_code_page():
    command = [sys.executable, "-m", "tabby_grammar.cli", "check", "--choice", "🦜", "--text", "x"]
    result = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert result.returncode == 1
    assert 'expected "🦜"' in result.stdout.decode()

def test_one_unquoted_text_a_line(cli):
    status, out, err = cli("sample", "--choice", "a\nb", 'say "é"', "\x1b[2J")
    assert sorted(out.splitlines()) == [r"\x1b[2J", r"a\nb", 'say "é"']
    assert (status, err) == (0, "No other text was found.\n")


def test_the_count_and_the_seed(cli):
    first, again, other = (cli("sample", "--regex", "[0-9]{4}", "-n", 3, "--seed", seed).out for seed in (1, 1, 2))
    assert len(first.splitlines()) == 3
    assert first == again != other
    assert cli("sample", "--regex", "a", "--count", 0).status == 2


def test_schema_options_shape_the_samples(cli):
    schema = '{"const": {"a": [1, 2]}}'
    assert cli("sample", "--schema", schema).out == '{"a": [1, 2]}\n'
    assert cli("sample", "--schema", schema, "--whitespace", "compact").out == '{"a":[1,2]}\n'


def test_special_tokens_appear_by_name(cli, smollm_dir):
    options = ("--grammar", 'root ::= <|im_start|> "user"')
    assert cli("sample", *options, "--model", smollm_dir).out == "<|im_start|>user\n"
    assert "(--model)" in cli("sample", *options).err

import itertools
import json
import shutil
import sys

import pytest
import tiktoken
from tokenizers import AddedToken, Tokenizer, decoders, models

import support
import tabby_grammar as tg
from vocabulary import families
from vocabulary.families import contents

HARD_TEXT = 'x  naïve\t"Ġ" <0x41> 日本語 🦜\r\n\x00 ꙮ . n\'t'


def is_utf8(data):
    return data.decode(errors="ignore").encode() == data


def small_bpe(decoder=None, **options):
    tokenizer = Tokenizer(models.BPE({"a": 0, "Ġb": 1, "[?]": 2}, [], **options))
    tokenizer.decoder = decoder or decoders.ByteLevel()
    tokenizer.add_special_tokens(["</s>"])
    return tokenizer


@pytest.mark.parametrize("load", families.WITH_EVERY_CHARACTER)
def test_the_bytes_of_an_encoded_text_are_that_text(load):
    family = load()
    assert family.vocabulary.decode(family.encode(HARD_TEXT)) == " " * family.marks_first_word + HARD_TEXT


@pytest.mark.parametrize("load", families.ALL)
def test_every_whole_token_has_the_bytes_that_its_library_decodes(load):
    family = load()
    vocabulary = family.vocabulary
    whole = [i for i, token in enumerate(vocabulary.tokens) if i not in vocabulary.special_ids and is_utf8(token)]
    assert len(whole) > 0.95 * len(vocabulary)
    assert family.continuation(whole).encode() == b"".join(vocabulary.tokens[i] for i in whole)


@pytest.mark.parametrize("load", [*families.WITH_EVERY_CHARACTER, families.smollm])
def test_every_partial_token_has_the_bytes_that_its_library_decodes(load):
    family = load()
    tokens = family.vocabulary.tokens
    singles = {token[0]: i for i, token in enumerate(tokens) if len(token) == 1}
    heads, tails = (b"", b"\xc3", b"\xe4", b"\xf0", b"\xf0\x9f"), (b"", *(b"\xa0" * n for n in (1, 2, 3)), b"\x80\x80")
    surrounded = {
        i: [*map(singles.get, head), i, *map(singles.get, tail)]
        for i, token in enumerate(tokens)
        if not is_utf8(token)
        for head, tail in itertools.product(heads, tails)
        if is_utf8(head + token + tail)
    }
    assert len(surrounded) > 0.85 * sum(not is_utf8(token) for token in tokens) > 0  # Some bytes are in no text.
    ids = [i for group in surrounded.values() for i in group]
    assert family.continuation(ids).encode() == b"".join(tokens[i] for i in ids)


def test_added_tokens_have_the_text_that_transformers_decodes(tmp_path):
    from transformers import AutoTokenizer

    families.save_with_added_tokens(tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    lead = tokenizer.convert_tokens_to_ids("a")
    ids = [tokenizer.convert_tokens_to_ids("▁▁"), *range(32000, len(tokenizer))]
    expected = [tokenizer.decode([lead, i])[1:] for i in ids]
    assert expected == ["  ", "   x ", "<｜tool sep｜>", "two words", " <tool>", "<only here>"]
    for source in (tokenizer, tokenizer.backend_tokenizer, tmp_path):
        assert [tg.vocabulary_for(source).decode([i]) for i in ids] == expected
    assert contents(tg.vocabulary_for(tmp_path)) == contents(tg.vocabulary_for(tokenizer))


def test_a_token_added_to_a_sentencepiece_folder(tmp_path):
    shutil.copy(families.MISTRAL_MODEL, tmp_path / "tokenizer.model")
    added = {32000: {"content": "▁<tool>", "special": False}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": added}))
    assert tg.vocabulary_for(tmp_path).decode([32000]) == " <tool>"


@pytest.mark.parametrize(
    ("load", "ends", "others"),
    [
        (families.smollm, ["<|im_end|>"], ["<|im_start|>", "<|endoftext|>"]),
        (families.gpt2, ["<|endoftext|>"], []),
        (families.t5, ["</s>"], ["<unk>", "<pad>", "<extra_id_0>"]),
        (families.llama3, ["<|end_of_text|>", "<|eom_id|>", "<|eot_id|>"], ["<|python_tag|>"]),
        (families.tekken, ["</s>"], ["<unk>", "[TOOL_CALLS]"]),
        (families.mistral, ["</s>"], ["<unk>", "<s>"]),
        (families.mistral_in_transformers, ["</s>"], ["<unk>", "<s>"]),
    ],
)
def test_special_tokens_keep_their_names(load, ends, others):
    vocabulary = load().vocabulary
    assert vocabulary.eos_ids == tuple(map(vocabulary.special_id, ends))
    assert None not in map(vocabulary.special_id, others)


def test_byte_fallback_gives_every_byte_and_duplicates_keep_both_ids():
    vocabulary = families.mistral().vocabulary
    assert vocabulary.tokens[3:259] == tuple(bytes([byte]) for byte in range(256))
    assert vocabulary.tokens.count(b"A") == 2
    assert contents(families.mistral_in_transformers().vocabulary) == contents(vocabulary)


@pytest.mark.parametrize(
    ("location", "load"),
    [
        (lambda: support.SMOLLM, families.smollm),
        (lambda: support.hub_folder(support.SMOLLM), families.smollm),
        (lambda: str(support.hub_folder(families.GPT2) / "tokenizer.json"), families.gpt2),
        (lambda: support.hub_folder(families.T5), families.t5),
        (lambda: families.MISTRAL_MODEL, families.mistral),
        (lambda: families.TEKKEN_FILE, families.tekken),
    ],
    ids=["hub name", "folder", "tokenizer.json", "unigram folder", "sentencepiece file", "tekken file"],
)
def test_a_location_reads_as_its_tokenizer_object_does(location, load):
    assert contents(tg.vocabulary_for(location())) == contents(load().vocabulary)


def test_every_wrapper_of_a_sentencepiece_model_agrees(tmp_path):
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
    from transformers import MistralCommonBackend
    from transformers.tokenization_utils_sentencepiece import SentencePieceBackend

    expected = tg.vocabulary_for(families.MISTRAL_V3_MODEL)
    assert expected.special_id("[TOOL_CALLS]") == 5
    wrapper = MistralTokenizer.from_file(families.MISTRAL_V3_MODEL)
    slow = SentencePieceBackend(vocab_file=str(families.MISTRAL_V3_MODEL), eos_token="</s>", unk_token="<unk>")
    for tokenizer in (wrapper, MistralCommonBackend(families.MISTRAL_V3_MODEL), slow):
        assert contents(tg.vocabulary_for(tokenizer)) == contents(expected)


def test_added_tokens_match_text_unless_they_are_special(tmp_path):
    tokenizer = small_bpe(unk_token="[?]")
    tokenizer.add_tokens(["<think>", "two words", AddedToken("<|é|>", special=True)])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    for source in (tokenizer, tmp_path):
        tokens = (b"a", b" b", b"[?]", b"</s>", b"<think>", b"two words", "<|é|>".encode())
        assert contents(tg.vocabulary_for(source)) == (tokens, (3,), {2, 3, 6})


def test_a_repeated_unigram_piece_and_its_unknown_token(tmp_path):
    tokenizer = Tokenizer(models.Unigram([("?", 0.0), ("▁a", -1.0), ("▁a", -2.0), ("<0x41>", -3.0)], unk_id=0))
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    for source in (tokenizer, tmp_path):
        assert contents(tg.vocabulary_for(source, eos_ids=[0])) == ((b"?", b" a", b" a", b"<0x41>"), (0,), {0})


def test_ids_without_a_token_are_empty():
    encoding = tiktoken.Encoding("gaps", pat_str=".", mergeable_ranks={b"a": 0}, special_tokens={"<|endoftext|>": 3})
    assert contents(tg.vocabulary_for(encoding)) == ((b"a", b"", b"", b"<|endoftext|>"), (3,), {3})
    tokenizer = Tokenizer(models.BPE({"a": 0, "b": 3}, []))
    tokenizer.decoder = decoders.ByteLevel()
    assert tg.vocabulary_for(tokenizer, eos_ids=[1]).tokens == (b"a", b"", b"", b"b")


def test_a_folder_gives_every_end_token(tmp_path):
    small_bpe().save(str(tmp_path / "tokenizer.json"))
    configs = {
        "config.json": {"eos_token_id": 0},
        "generation_config.json": {"eos_token_id": [5, 3]},
        "tokenizer_config.json": {
            "eos_token": {"content": "<end>"},
            "added_tokens_decoder": {
                i: {"content": name, "special": True} for i, name in ((5, "<turn>"), (6, "<end>"))
            },
        },
    }
    for name, config in configs.items():
        (tmp_path / name).write_text(json.dumps(config), encoding="utf-8-sig")
    assert tg.vocabulary_for(tmp_path).eos_ids == (5, 3, 6)


@pytest.mark.parametrize("is_in_hub_cache", [False, True])
@pytest.mark.parametrize(
    ("config", "ends"),
    [
        ('{"eos_token_id": [0, 2]}', (2, 0)),
        ('{"eos_token_id": 0}', (2, 0)),
        ('{"eos_token_id": 99}', (2,)),
        ("[", (2,)),
    ],
)
def test_a_transformers_tokenizer_has_its_models_end_tokens(config, ends, is_in_hub_cache, tmp_path, monkeypatch):
    from transformers import PreTrainedTokenizerFast

    cached = tmp_path / "models--own--chat"
    (folder := cached / "snapshots/abc").mkdir(parents=True)
    (folder / "generation_config.json").write_text(config)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("abc")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    backend = Tokenizer(models.BPE({"<turn>": 0, "a": 1, "<end>": 2}, []))
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(["<turn>"])
    source = "own/chat" if is_in_hub_cache else str(folder)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>", name_or_path=source)

    matcher = tg.compile(tg.Regex("a+"), vocabulary := tg.vocabulary_for(tokenizer)).matcher()
    assert vocabulary.eos_ids == ends
    assert matcher.accept(1) and matcher.accept(ends[-1])


def test_given_end_tokens_replace_the_tokenizers():
    tokenizer = families.smollm().tokenizer
    vocabulary = tg.vocabulary_for(tokenizer, eos_ids=[0])
    assert vocabulary.eos_ids == (0,)
    assert tokenizer.eos_token_id in vocabulary.special_ids
    assert tg.vocabulary_for(vocabulary) is vocabulary
    assert tg.vocabulary_for(vocabulary, eos_ids=[0, 2]).eos_ids == (0, 2)


def test_a_tokenizer_without_an_end_token_asks_for_one():
    encoding = tiktoken.Encoding("endless", pat_str=".", mergeable_ranks={b"a": 0}, special_tokens={"<stop>": 1})
    with pytest.raises(ValueError, match="pass eos_ids"):
        tg.vocabulary_for(encoding)


@pytest.mark.parametrize("decoder", [decoders.WordPiece(), decoders.BPEDecoder(), decoders.Strip(" ", 1, 0)])
def test_a_decoder_that_rewrites_text_is_refused(decoder):
    with pytest.raises(ValueError, match=f"{type(decoder).__name__} decoder"):
        tg.vocabulary_for(small_bpe(decoder))


@pytest.mark.parametrize("source", [None, 7, [b"a"], object(), pytest])
def test_what_is_no_tokenizer_is_refused(source):
    with pytest.raises(TypeError, match="cannot read token bytes"):
        tg.vocabulary_for(source)


def test_a_missing_location_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no such model folder.*absent"):
        tg.vocabulary_for(str(tmp_path / "absent"))
    with pytest.raises(FileNotFoundError, match=r"looked for tokenizer\.json"):
        tg.vocabulary_for(tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tokenizer.json", "{"),
        ("tokenizer.json", "[]"),
        ("tokenizer.json", '{"model": {}}'),
        ("tokenizer.model", "version 1 of a large-file pointer"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=f"{name} is not"):
        tg.vocabulary_for(tmp_path)


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    shutil.copy(families.MISTRAL_MODEL, tmp_path / "tokenizer.model")
    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    with pytest.raises(ImportError, match="pip install sentencepiece"):
        tg.vocabulary_for(tmp_path)

"""The tokenizers of the real ExLlamaV2, ExLlamaV3 and llama.cpp."""

import json
import re
from importlib import import_module

import numpy as np
import pytest

import tabby_grammar as tg
from vocabulary import families

each_exllama = pytest.mark.parametrize("host", ["exllamav2", "exllamav3"])


def tokenizer_of(host, folder):
    return import_module(f"rigs.{host}").Rig(folder).tokenizer


@pytest.fixture(scope="module")
def mistral_dir(smollm_dir, tmp_path_factory):
    """A SentencePiece folder with a second end token, which only the configuration files know."""
    folder = tmp_path_factory.mktemp("mistral")
    families.mistral_in_transformers().tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "model.safetensors").symlink_to(smollm_dir / "model.safetensors")
    configs = {
        "config.json": json.loads((smollm_dir / "config.json").read_text()) | {"vocab_size": 32064},
        "generation_config.json": {"eos_token_id": [2, 32001]},
        "tokenizer_config.json": {"added_tokens_decoder": {32001: {"content": "<|end|>", "special": True}}},
    }
    for name, config in configs.items():
        (folder / name).write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="module")
def added_tokens_dir(mistral_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("added")
    families.save_with_added_tokens(folder)
    for name in ("config.json", "model.safetensors"):
        (folder / name).symlink_to(mistral_dir / name)
    return folder


@each_exllama
@pytest.mark.parametrize("show_special", [False, True])
def test_an_exllama_job_writes_added_tokens_as_they_were_matched(host, added_tokens_dir, show_special):
    from rigs.models import ScriptedLogits

    rig = import_module(f"rigs.{host}").Rig(added_tokens_dir)
    wanted = [families.mistral().tokenizer.piece_to_id("▁▁"), *range(32000, 32005)]
    text = "     x <｜tool sep｜>two words <tool><only here>"
    if host == "exllamav2":  # It has no piece for a token that only the configuration lists.
        wanted, text = wanted[:-1], text.removesuffix("<only here>")
    rig.model.logits = ScriptedLogits(32064, rig.tokenizer.encode("Answer:").shape[1], wanted)
    grammar = {"exllamav2": tg.ExLlamaV2Grammar, "exllamav3": tg.ExLlamaV3Grammar}[host]()
    grammar.add_choice_filter([text], rig.tokenizer)
    job = rig.job("Answer:", filters=grammar.filters, decode_special_tokens=show_special)
    assert rig.run([job])[0]["full_completion"] == text
    assert job.sequences[0].sequence_ids.torch()[0].tolist()[-job.new_tokens :][: len(wanted)] == wanted


@each_exllama
@pytest.mark.parametrize("folder", ["smollm_dir", "mistral_dir"])
def test_an_exllama_tokenizer_reads_as_its_folder_does(host, folder, request):
    folder = request.getfixturevalue(folder)
    assert families.contents(tg.vocabulary_for(tokenizer_of(host, folder))) == families.contents(
        tg.vocabulary_for(folder)
    )


@each_exllama
def test_what_an_exllama_decodes_from_sentencepiece_satisfies_the_constraint(host, mistral_dir):
    import torch

    tokenizer, pattern = tokenizer_of(host, mistral_dir), " [a-z]{3} .{4}[😀-🙏]"
    compiled, rng = tg.compile(tg.Regex(pattern), tg.vocabulary_for(tokenizer)), np.random.default_rng(0)
    assert compiled.vocabulary.eos_ids == (2, 32001)
    prompt = tokenizer.encode("Answer:")[0].tolist()
    for _ in range(20):
        text = tokenizer.decode(torch.tensor(prompt + families.walk(compiled, rng)))
        assert re.fullmatch("Answer:" + pattern, text), text


def test_a_gguf_file_is_read_without_its_weights(smollm_dir):
    pytest.importorskip("llama_cpp")
    from rigs.llamacpp import gguf_file

    vocabulary, reference = tg.vocabulary_for(gguf_file(smollm_dir)), tg.vocabulary_for(smollm_dir)
    assert (vocabulary.tokens, vocabulary.special_ids) == (reference.tokens, reference.special_ids)
    assert vocabulary.eos_ids[0] == reference.eos_ids[0]

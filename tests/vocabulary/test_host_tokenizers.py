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

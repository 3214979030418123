from __future__ import annotations

import json

import pytest
from hosts.kit import EOS, ExLlama


@pytest.fixture(params=[2, 3], ids=["exllamav2", "exllamav3"])
def host(request, smollm_dir) -> ExLlama:
    return ExLlama(request.param, smollm_dir)


@pytest.fixture
def v2(smollm_dir) -> ExLlama:
    return ExLlama(2, smollm_dir)


@pytest.fixture
def v3(smollm_dir) -> ExLlama:
    return ExLlama(3, smollm_dir)


@pytest.fixture
def model_variant(smollm_dir, tmp_path):
    """Makes SmolLM2's folder with another width of logits, a second end token, and perhaps another tokenizer."""

    def make(width: int, tokenizer=None):
        (tmp_path / "model.safetensors").symlink_to(smollm_dir / "model.safetensors")
        if tokenizer is None:
            (tmp_path / "tokenizer.json").symlink_to(smollm_dir / "tokenizer.json")
        else:
            tokenizer.save_pretrained(tmp_path)
        config = json.loads((smollm_dir / "config.json").read_text())
        (tmp_path / "config.json").write_text(json.dumps({**config, "vocab_size": width}))
        (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [EOS, 0]}))
        return tmp_path

    return make

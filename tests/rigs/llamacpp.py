"""A Llama-architecture model folder as a GGUF file, converted once."""

from __future__ import annotations

import json
from pathlib import Path

import gguf
import numpy as np
from safetensors import deserialize

from . import BUILD


def gguf_file(model_dir: Path) -> Path:
    """Convert SmolLM2. Needs neither torch nor llama.cpp's own scripts."""
    path = BUILD / f"{model_dir.name}.gguf"
    if path.exists():
        return path
    BUILD.mkdir(parents=True, exist_ok=True)
    config = json.loads((model_dir / "config.json").read_text())
    writer = gguf.GGUFWriter(path.with_suffix(".partial"), "llama")
    _add_shape(writer, config)
    _add_tokenizer(writer, model_dir, config)
    _add_weights(writer, model_dir, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path.with_suffix(".partial").rename(path)


def _add_shape(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer: gguf.GGUFWriter, model_dir: Path, config: dict) -> None:
    tokenizer = json.loads((model_dir / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    pieces = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(pieces)
    writer.add_token_types([gguf.TokenType.CONTROL if piece in special else gguf.TokenType.NORMAL for piece in pieces])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads((model_dir / "tokenizer_config.json").read_text())["chat_template"])


def _add_weights(writer: gguf.GGUFWriter, model_dir: Path, config: dict) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in deserialize((model_dir / "model.safetensors").read_bytes()):
        assert tensor["dtype"] == "BF16"
        top_halves = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32)
        weights = (top_halves << 16).view(np.float32).reshape(tensor["shape"])
        if heads := rotary_heads.get(name.split(".")[-2]):
            # transformers keeps each head's rotary halves apart; llama.cpp interleaves them.
            weights = weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        # Half precision would halve the file, but portable builds of llama.cpp are several times slower on it.
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weights)

"""Text to token ids, by the tokenizer objects of each library."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

Encoder = Callable[[str], Sequence[int]]


def encoder_of(tokenizer: Any) -> Encoder | None:
    """The tokenizer's own encoder. None for a path, a name or a `Vocabulary`, which have none.

    It adds no special tokens around the text, but may add a space in front.
    """
    return next((bind(tokenizer) for attribute, bind in _BINDERS.items() if hasattr(tokenizer, attribute)), None)


def _bind_tokenizers(tokenizer: Any) -> Encoder:
    return lambda text: tokenizer.encode(text, add_special_tokens=False).ids


def _bind_transformers(tokenizer: Any) -> Encoder:
    if hasattr(tokenizer, "backend_tokenizer"):
        return _bind_tokenizers(tokenizer.backend_tokenizer)
    return lambda text: tokenizer.encode(text, add_special_tokens=False)


def _bind_mistral(tokenizer: Any) -> Encoder:
    return lambda text: tokenizer.encode(text, bos=False, eos=False)


# The attributes and their order are those of the readers in `tokenizer_objects`.
_BINDERS: dict[str, Callable[[Any], Encoder]] = {
    "tokenizer_model": lambda exllamav2: _bind_tokenizers(exllamav2.tokenizer_model.hf_tokenizer),
    "extended_id_to_piece": lambda exllamav3: _bind_tokenizers(exllamav3.tokenizer),
    "convert_ids_to_tokens": _bind_transformers,
    "get_added_tokens_decoder": _bind_tokenizers,
    "decode_single_token_bytes": lambda encoding: encoding.encode_ordinary,
    "serialized_model_proto": lambda processor: processor.encode,
    "instruct_tokenizer": lambda wrapper: _bind_mistral(wrapper.instruct_tokenizer.tokenizer),
    "get_special_token": _bind_mistral,
    "token_eos": lambda llama: lambda text: llama.tokenize(text.encode(), add_bos=False),
}

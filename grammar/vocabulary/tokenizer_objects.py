"""Readers for the tokenizer objects of each library."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .pieces import spell_sentencepiece, speller_for
from .table import Vocabulary
from .unfinished import Draft


def read_object(tokenizer: Any) -> Draft:
    if isinstance(tokenizer, Vocabulary):
        return Draft(list(tokenizer.tokens), set(tokenizer.special_ids))
    for attribute, reader in _READERS.items():
        if hasattr(tokenizer, attribute):
            return reader(tokenizer)
    raise TypeError(
        f"cannot read token bytes from {type(tokenizer).__module__}.{type(tokenizer).__qualname__}: pass a supported "
        "tokenizer, a model folder or a hub name, or build a Vocabulary from the bytes"
    )


def _read_tokenizers(tokenizer: Any) -> Draft:
    decoder = tokenizer.decoder
    spell = speller_for(None if decoder is None else json.loads(decoder.__getstate__()))
    # By id, since the map from pieces to ids has only one of each duplicate.
    size = max(tokenizer.get_vocab_size(), max(tokenizer.get_vocab().values(), default=-1) + 1)
    draft = Draft([spell(tokenizer.id_to_token(i) or "") for i in range(size)], spell=spell)
    for token_id, added in tokenizer.get_added_tokens_decoder().items():
        if added.special:
            draft.put_special(token_id, added.content)
    if (unknown := _unknown_id(tokenizer)) is not None:
        draft.special_ids.add(unknown)
    return draft


def _unknown_id(tokenizer: Any) -> Any:
    model = tokenizer.model
    if not hasattr(model, "unk_token"):  # Unigram shows it only in its saved state
        return json.loads(model.__getstate__()).get("unk_id")
    return None if model.unk_token is None else tokenizer.token_to_id(model.unk_token)


def _read_transformers(tokenizer: Any) -> Draft:
    if hasattr(tokenizer, "backend_tokenizer"):
        draft = _read_tokenizers(tokenizer.backend_tokenizer)
    elif hasattr(tokenizer, "sp_model"):
        # By piece, since the tokenizer may number them otherwise than its model does.
        pieces, model = tokenizer.convert_ids_to_tokens(range(len(tokenizer))), tokenizer.sp_model
        controls = {i for i, piece in enumerate(pieces) if model.is_control(model.piece_to_id(piece))}
        draft = Draft([spell_sentencepiece(piece) for piece in pieces], controls)
        draft.special_ids.update(i for i, added in tokenizer.added_tokens_decoder.items() if added.special)
    elif hasattr(tokenizer, "tokenizer"):  # backed by mistral-common
        return read_object(tokenizer.tokenizer)
    else:
        raise TypeError(f"cannot read token bytes from {type(tokenizer).__name__}: load the fast tokenizer")
    for token_id in tokenizer.all_special_ids:
        draft.put_special(token_id, tokenizer.convert_ids_to_tokens(token_id))
    draft.add_ends(tokenizer.eos_token_id)
    # A chat model often ends its turn with another token than the tokenizer's, and could not stop without it.
    draft.add_ends(i for i in _generation_ends(getattr(tokenizer, "name_or_path", "")) if i in draft.special_ids)
    return draft


def _generation_ends(source: str) -> list[Any]:
    """The end tokens of the generation_config.json in a tokenizer's folder or the hub's cache. Nothing is fetched."""
    from huggingface_hub import try_to_load_from_cache  # which transformers needs too

    name = "generation_config.json"
    with suppress(OSError, ValueError, AttributeError):  # A tokenizer need not come with a model.
        found = str(Path(source, name)) if source and Path(source).is_dir() else try_to_load_from_cache(source, name)
        if isinstance(found, str):
            ends = json.loads(Path(found).read_bytes()).get("eos_token_id")
            return ends if isinstance(ends, list) else [ends]
    return []


def _read_exllama(tokenizer: Any, backend: Any, more_ends: Any) -> Draft:
    draft = _read_tokenizers(backend)
    for token_id, name in tokenizer.extended_id_to_piece.items():
        if token_id in tokenizer.unspecial_id_to_piece:
            draft.add_listed(token_id, name)
        elif token_id is not None and token_id >= 0 and backend.id_to_token(token_id) is None:
            draft.put_special(token_id, name)
    draft.add_ends(tokenizer.eos_token_id)
    draft.add_ends(more_ends)
    return draft


def _read_exllamav2(tokenizer: Any) -> Draft:
    generation = getattr(tokenizer.config, "generation_config", None) or {}
    return _read_exllama(tokenizer, tokenizer.tokenizer_model.hf_tokenizer, generation.get("eos_token_id"))


def _read_exllamav3(tokenizer: Any) -> Draft:
    return _read_exllama(tokenizer, tokenizer.tokenizer, tokenizer.config.eos_token_id_list)


def _read_tiktoken(encoding: Any) -> Draft:
    def token(token_id: int) -> Any:
        try:
            return encoding.decode_single_token_bytes(token_id)
        except KeyError:  # encodings leave gaps between their special tokens
            return b""

    special_ids = {encoding.encode_single_token(name) for name in encoding.special_tokens_set}
    return Draft([token(i) for i in range(encoding.n_vocab)], special_ids)


def _read_sentencepiece(processor: Any) -> Draft:
    ids = range(processor.get_piece_size())
    draft = Draft([spell_sentencepiece(piece) for piece in processor.id_to_piece(list(ids))], spell=spell_sentencepiece)
    for token_id in ids:
        if processor.is_control(token_id) or processor.is_unknown(token_id):
            draft.put_special(token_id, processor.id_to_piece(token_id))
    draft.add_ends(processor.eos_id())
    return draft


def _read_mistral(tokenizer: Any) -> Draft:
    if hasattr(tokenizer, "id_to_byte_piece"):  # Tekken
        draft = Draft([tokenizer.id_to_byte_piece(i) for i in range(tokenizer.n_words)])
    else:
        draft = Draft([spell_sentencepiece(piece) for piece in tokenizer.vocab()])
    for token_id in {*tokenizer.special_ids, tokenizer.unk_id}:
        draft.put_special(token_id, tokenizer.id_to_piece(token_id))
    draft.add_ends(tokenizer.eos_id)
    return draft


def _read_llama_cpp(llama: Any) -> Draft:
    import ctypes

    import llama_cpp

    vocab = llama_cpp.llama_model_get_vocab(llama.model)
    buffer = ctypes.create_string_buffer(32)

    # Not `detokenize`: it returns nothing for a token of more than 32 bytes.
    def piece(token_id: int, special: bool) -> bytes:
        nonlocal buffer
        while (length := llama_cpp.llama_token_to_piece(vocab, token_id, buffer, len(buffer), 0, special)) < 0:
            buffer = ctypes.create_string_buffer(-length)
        return buffer.raw[:length]

    ids = range(llama.n_vocab())
    draft = Draft([piece(i, special=False) for i in ids])
    for token_id in ids:
        if not draft.tokens[token_id]:
            draft.put(token_id, piece(token_id, special=True))
            draft.special_ids.add(token_id)
    draft.add_ends(llama.token_eos())
    draft.add_ends(i for i in ids if llama_cpp.llama_vocab_is_eog(vocab, i))
    return draft


# Each library is known by an attribute, so that none is imported to test for it. The first match counts.
_READERS: dict[str, Callable[[Any], Draft]] = {
    "tokenizer_model": _read_exllamav2,
    "extended_id_to_piece": _read_exllamav3,
    "convert_ids_to_tokens": _read_transformers,
    "get_added_tokens_decoder": _read_tokenizers,
    "decode_single_token_bytes": _read_tiktoken,
    "serialized_model_proto": _read_sentencepiece,
    "instruct_tokenizer": lambda wrapper: _read_mistral(wrapper.instruct_tokenizer.tokenizer),
    "get_special_token": _read_mistral,
    "token_eos": _read_llama_cpp,
}

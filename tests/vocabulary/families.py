"""A real tokenizer of each family, with its own library's encoder and decoder."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import support
import tabby_grammar as tg

LONGEST_WALK = 400
GPT2 = "openai-community/gpt2"
T5 = "google-t5/t5-small"
MISTRAL_MODEL = support.package_file("mistral_common", "data/tokenizer.model.v1")
MISTRAL_V3_MODEL = support.package_file("mistral_common", "data/mistral_instruct_tokenizer_240323.model.v3")
TEKKEN_FILE = support.package_file("mistral_common", "data/tekken_240911.json")


@dataclass(frozen=True)
class Family:
    tokenizer: object
    encode: Callable[[str], list[int]]
    decode: Callable[[list[int]], str]
    marks_first_word: bool = False
    """Whether encoding puts a space before the text, which decoding takes off again."""

    @property
    def vocabulary(self) -> tg.Vocabulary:
        return tg.vocabulary_for(self.tokenizer)

    def continuation(self, token_ids: list[int]) -> str:
        """What the library decodes the tokens to, after a prompt."""
        prompt = self.encode("Answer:")
        return self.decode(prompt + token_ids).removeprefix("Answer:")


def contents(vocabulary):
    return vocabulary.tokens, vocabulary.eos_ids, vocabulary.special_ids


def walk(compiled, rng):
    """The tokens of one random output, without its end token, or None if it runs too long."""
    vocabulary, matcher, token_ids = compiled.vocabulary, compiled.matcher(), []
    for _ in range(LONGEST_WALK):
        allowed = support.allowed_ids(matcher, vocabulary)
        assert allowed, f"dead end after {vocabulary.decode(token_ids)!r}"
        token_id = allowed[rng.integers(len(allowed))]
        assert matcher.accept(token_id)
        if matcher.is_finished():
            return token_ids
        assert token_id not in vocabulary.special_ids
        token_ids.append(token_id)
    return None


def _transformers(tokenizer, marks_first_word=False) -> Family:
    return Family(
        tokenizer,
        lambda text: tokenizer.encode(text, add_special_tokens=False),
        lambda ids: tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False),
        marks_first_word,
    )


@cache
def smollm() -> Family:
    from transformers import AutoTokenizer

    return _transformers(AutoTokenizer.from_pretrained(support.hub_folder(support.SMOLLM)))


@cache
def gpt2() -> Family:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(support.hub_folder(GPT2) / "tokenizer.json"))
    return Family(tokenizer, lambda text: tokenizer.encode(text).ids, tokenizer.decode)


@cache
def t5() -> Family:
    """Unigram without byte fallback: it has no braces, no newline and few letters beyond ASCII."""
    from transformers import AutoTokenizer

    return _transformers(AutoTokenizer.from_pretrained(support.hub_folder(T5)), marks_first_word=True)


@cache
def llama3() -> Family:
    encoding = support.llama3_encoding()
    return Family(encoding, encoding.encode_ordinary, lambda ids: encoding.decode(ids, errors="strict"))


@cache
def tekken() -> Family:
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    tokenizer = Tekkenizer.from_file(TEKKEN_FILE)
    return Family(tokenizer, lambda text: tokenizer.encode(text, bos=False, eos=False), tokenizer.decode)


@cache
def mistral() -> Family:
    from sentencepiece import SentencePieceProcessor

    processor = SentencePieceProcessor(str(MISTRAL_MODEL))
    return Family(processor, processor.encode, processor.decode, marks_first_word=True)


@cache
def mistral_in_transformers() -> Family:
    """The same model converted to the `tokenizers` library, as Llama 2 and Mistral folders have it."""
    import shutil
    import tempfile

    from transformers import LlamaTokenizer

    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(MISTRAL_MODEL, f"{folder}/tokenizer.model")
        return _transformers(LlamaTokenizer.from_pretrained(folder), marks_first_word=True)


ADDED_TOKENS = {"▁▁": False, "▁▁▁x▁": False, "<｜tool▁sep｜>": False, "two words": False, "<tool>": True}
"""Tokens that are not special, each with whether it is normalized. Gemma has the first, and it is in the model too."""


def save_with_added_tokens(folder: Path) -> None:
    """Mistral's tokenizer with `ADDED_TOKENS`, and one more that only tokenizer_config.json lists."""
    from tokenizers import AddedToken, Tokenizer, normalizers

    backend = Tokenizer.from_str(mistral_in_transformers().tokenizer.backend_tokenizer.to_str())
    backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    backend.pre_tokenizer = None
    backend.add_tokens([AddedToken(text, normalized=normalized) for text, normalized in ADDED_TOKENS.items()])
    backend.save(str(folder / "tokenizer.json"))
    added = {
        backend.token_to_id(text): {"content": text, "special": False, "normalized": normalized}
        for text, normalized in ADDED_TOKENS.items()
    }
    added[backend.get_vocab_size()] = {"content": "<only▁here>", "special": False, "normalized": False}
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>", "added_tokens_decoder": added}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


WITH_EVERY_CHARACTER = [gpt2, llama3, tekken, mistral, mistral_in_transformers]
ALL = [*WITH_EVERY_CHARACTER, smollm, t5]

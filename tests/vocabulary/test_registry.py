import gc
import json
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import tiktoken

import support
import tabby_grammar as tg

pytestmark = pytest.mark.usefixtures("empty_registry")

DIGITS = tg.Regex("[0-9]+")


def new_tokenizer(kind=tiktoken.Encoding):
    ranks = {bytes([byte]): byte for byte in range(256)}
    return kind("bytes", pat_str=".", mergeable_ranks=ranks, special_tokens={"<|endoftext|>": 256})


def sizes():
    info = tg.cache_info()
    return info.vocabularies, info.grammars


def test_hits_misses_and_size_are_reported():
    tokenizer = new_tokenizer()
    first, second = (tg.compile(tg.Regex("a+"), tg.vocabulary_for(tokenizer)) for _ in range(2))
    assert first is second
    info = tg.cache_info()
    assert (info.hits, info.misses, info.vocabulary_hits, info.vocabulary_misses) == (1, 1, 1, 1)
    assert (info.vocabularies, info.grammars, info.nbytes) == (1, 1, first.nbytes())


def test_tokenizers_go_by_identity():
    class AllEqual(tiktoken.Encoding):
        def __eq__(self, other):
            return True

    one, other = new_tokenizer(AllEqual), new_tokenizer(AllEqual)
    assert tg.vocabulary_for(one) is tg.vocabulary_for(one) is not tg.vocabulary_for(other)


class WithoutWeakReferences:
    """Like older releases of `tokenizers`, it has attributes but cannot be weakly referenced."""

    __slots__ = ("__dict__",)

    def __init__(self):
        inner = new_tokenizer()
        for name in ("decode_single_token_bytes", "encode_single_token", "special_tokens_set", "n_vocab"):
            setattr(self, name, getattr(inner, name))


@pytest.mark.parametrize("make", [new_tokenizer, WithoutWeakReferences])
def test_a_collected_tokenizer_takes_its_data_along(make):
    tokenizer = make()
    compiled = weakref.ref(tg.compile(DIGITS, tg.vocabulary_for(tokenizer)))
    vocabulary = weakref.ref(tg.vocabulary_for(tokenizer))
    assert compiled().vocabulary is vocabulary()
    del tokenizer
    assert (compiled(), vocabulary()) == (None, None)


def test_a_tokenizer_may_be_collected_while_the_registry_is_locked(empty_registry):
    tokenizer = new_tokenizer()
    tg.compile(DIGITS, tg.vocabulary_for(tokenizer))
    with empty_registry._grammars._lock:
        del tokenizer
    assert sizes() == (0, 0)


@pytest.mark.parametrize("by_vocabulary", [False, True])
def test_flushing_one_tokenizer_leaves_the_others(by_vocabulary):
    unloaded, kept = new_tokenizer(), new_tokenizer()
    gone = weakref.ref(tg.compile(DIGITS, tg.vocabulary_for(unloaded)).vocabulary)
    stays = tg.compile(DIGITS, tg.vocabulary_for(kept))
    tg.clear_grammar_func_cache(gone() if by_vocabulary else unloaded)
    assert gone() is None
    assert sizes() == (1, 1)
    assert tg.compile(DIGITS, tg.vocabulary_for(kept)) is stays


def test_a_folder_is_one_entry_however_it_is_spelled_and_can_be_flushed_once_deleted(tmp_path, monkeypatch):
    folder = tmp_path / "model"
    folder.mkdir()
    saved = {"model": {"vocab": {"a": 0, "b": 1}}, "decoder": {"type": "ByteLevel"}}
    (folder / "tokenizer.json").write_text(json.dumps(saved))
    monkeypatch.chdir(tmp_path)
    assert tg.vocabulary_for("model", eos_ids=[1]) is tg.vocabulary_for(folder, eos_ids=[1])
    (folder / "tokenizer.json").unlink()
    folder.rmdir()
    tg.clear_grammar_func_cache("model")
    assert sizes() == (0, 0)


def test_a_generation_survives_a_flush_and_then_frees_everything():
    tokenizer = new_tokenizer()
    vocabulary = tg.vocabulary_for(tokenizer)
    matcher, gone = tg.compile(tg.Regex("ab"), vocabulary).matcher(), weakref.ref(vocabulary)
    assert matcher.accept(ord("a"))
    tg.clear_grammar_func_cache()
    gc.collect()
    assert (sizes(), tg.cache_info().nbytes) == ((0, 0), 0)
    assert support.allowed_ids(matcher, vocabulary) == [ord("b")]
    del matcher, vocabulary
    assert gone() is None


def test_the_bounds_can_be_set_and_hold_at_once():
    tokenizers = [new_tokenizer() for _ in range(3)]
    for tokenizer in tokenizers:
        for pattern in "abc":
            tg.compile(tg.Regex(pattern), tg.vocabulary_for(tokenizer))
    assert sizes() == (3, 9)
    tg.configure_cache(max_vocabularies=2)
    assert sizes() == (2, 6)
    tg.configure_cache(max_grammars=4)
    assert sizes() == (2, 4)
    tg.configure_cache(max_bytes=tg.cache_info().nbytes - 1)
    assert sizes() == (2, 3)
    tg.configure_cache(max_grammars=0)
    assert support.admits(DIGITS, "1")
    assert sizes() == (2, 0)


def test_a_vocabulary_in_use_outlasts_newer_ones():
    tg.configure_cache(max_vocabularies=2)
    busy, others = new_tokenizer(), [new_tokenizer() for _ in range(4)]
    compiled = tg.compile(DIGITS, tg.vocabulary_for(busy))
    for other in others:
        tg.vocabulary_for(other)
        assert tg.compile(DIGITS, compiled.vocabulary) is compiled


@pytest.mark.parametrize("bound", [{"max_vocabularies": 0}, {"max_grammars": -1}, {"max_bytes": -1}])
def test_impossible_bounds_are_refused(bound):
    with pytest.raises(ValueError, match=next(iter(bound))):
        tg.configure_cache(**bound)


def test_concurrent_first_requests_build_once():
    tokenizer, barrier = new_tokenizer(), threading.Barrier(8)

    def request(_):
        barrier.wait()
        return tg.compile(DIGITS, tg.vocabulary_for(tokenizer))

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(request, range(8)))) == 1
    assert (tg.cache_info().vocabulary_misses, tg.cache_info().misses) == (1, 1)


def test_requests_and_flushes_from_many_threads():
    tg.configure_cache(max_vocabularies=2, max_grammars=3)
    tokenizers = [new_tokenizer() for _ in range(3)]

    def request(number):
        tokenizer, letter = tokenizers[number % 3], "abcde"[number % 5]
        vocabulary = tg.vocabulary_for(tokenizer)
        matcher = tg.compile(tg.Regex(letter), vocabulary).matcher()
        if number % 7 == 0:
            tg.clear_grammar_func_cache(tokenizer if number % 2 else None)
        return support.allowed_ids(matcher, vocabulary) == [ord(letter)]

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(request, range(60)))
    tg.clear_grammar_func_cache()
    assert (sizes(), tg.cache_info().nbytes) == ((0, 0), 0)

import pickle

import numpy as np
import pytest

import tabby_grammar as tg

TOKENS = [b"a", b"\xc3", b"\xa9", b"<tool>", b"</s>"]


def test_end_tokens_are_special_and_listed_once():
    vocabulary = tg.Vocabulary(iter(TOKENS), eos_ids=np.array([4, 4]), special_ids=range(3, 4))
    assert (len(vocabulary), vocabulary.eos_ids, vocabulary.special_ids) == (5, (4,), {3, 4})
    assert type(vocabulary.eos_ids[0]) is int


@pytest.mark.parametrize(("size", "words"), [(1, 1), (32, 1), (33, 2)])
def test_mask_words(size, words):
    assert tg.Vocabulary([b"x"] * size, eos_ids=[0]).mask_words == words


@pytest.mark.parametrize(
    ("tokens", "eos_ids", "special_ids", "error", "message"),
    [
        ([b"a", "b"], [0], [], TypeError, "token 1 is str"),
        ({b"a": 0}, [0], [], TypeError, "not a mapping"),
        (TOKENS, [], [], ValueError, "eos_ids is empty"),
        (TOKENS, 4, [], TypeError, "eos_ids must be a list"),
        (TOKENS, [None], [], TypeError, "eos_ids must be a list"),
        (TOKENS, [5], [], ValueError, "eos_ids has 5"),
        (TOKENS, [4], [-1], ValueError, "special_ids has -1"),
        ([], [0], [], ValueError, "0 tokens"),
    ],
)
def test_bad_arguments_are_named(tokens, eos_ids, special_ids, error, message):
    with pytest.raises(error, match=message):
        tg.Vocabulary(tokens, eos_ids, special_ids)


def test_special_tokens_are_found_by_name():
    vocabulary = tg.Vocabulary([*TOKENS, b"<tool>", b""], eos_ids=[4], special_ids=[3, 5, 6])
    assert [vocabulary.special_id(name) for name in ("<tool>", "</s>", "a", "")] == [3, 4, None, None]


def test_decode_joins_split_characters():
    vocabulary = tg.Vocabulary(TOKENS, eos_ids=[4], special_ids=[3])
    assert vocabulary.decode([3, 0, 1, 2, 4]) == "aé"
    assert vocabulary.decode([3, 0, 1, 4], special=True) == "<tool>a\ufffd</s>"


def test_it_is_immutable_and_can_be_sent_to_another_process():
    vocabulary = tg.Vocabulary(TOKENS, eos_ids=[4])
    with pytest.raises(AttributeError):
        vocabulary.eos_ids = (0,)
    copy = pickle.loads(pickle.dumps(vocabulary))
    assert (copy.tokens, copy.eos_ids) == (vocabulary.tokens, (4,))

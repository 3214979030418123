"""The public way to drive one sequence."""

import copy

import numpy as np
import pytest
from hosts.kit import faulty_grammar
from loguru import logger

import tabby_grammar as tg
from support import BYTE_EOS, BYTE_VOCABULARY


def viable(guide: tg.Guide) -> list[int]:
    logits = np.zeros(300, np.float32)
    guide.apply(logits)
    return np.flatnonzero(np.isfinite(logits)).tolist()


@pytest.mark.parametrize("fork", [tg.Guide.clone, copy.copy])
def test_text_tokens_and_forks(fork):
    guide = tg.Guide(tg.Regex("ab[cd]"), BYTE_VOCABULARY)
    assert not guide.accept_text(b"ax") and guide.accept_text(b"ab")
    twin = fork(guide)
    twin.accept(np.int64(ord("d")))
    assert (viable(guide), viable(twin)) == (list(b"cd"), [BYTE_EOS])
    assert (guide.outcome().complete, twin.outcome().complete) == (False, True)
    twin.rollback(1)
    assert twin.mask().tolist() == guide.mask().tolist()


def test_a_faulty_matcher_ends_the_sequence_without_raising():
    guide = tg.Guide(faulty_grammar(BYTE_VOCABULARY, "fill_mask"))
    for token in b"123456":
        viable(guide)
        guide.accept(token)
    assert viable(guide) == [BYTE_EOS] and "broken on purpose" in str(guide.outcome().error)


def test_a_failure_is_logged_without_the_output():
    guide, lines = tg.Guide(tg.Regex("a"), tg.Vocabulary([b"a", b"secret", b""], eos_ids=[2])), []
    sink = logger.add(lines.append)
    guide.accept(1)
    logger.remove(sink)
    assert "secret" in str(guide.outcome().error)
    assert len(lines) == 1 and "secret" not in lines[0]


def test_misuse_raises():
    guide = tg.Guide(tg.Regex("a"), BYTE_VOCABULARY)
    for method, argument, error in (
        (guide.rollback, 1, ValueError),
        (guide.rollback, -1, ValueError),
        (guide.apply, np.zeros((1, 300), np.float32), ValueError),
        (guide.accept, "a", TypeError),
        (guide.accept_text, "a", TypeError),
    ):
        with pytest.raises(error):
            method(argument)
    assert viable(guide) == list(b"a")

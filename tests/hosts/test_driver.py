"""The state that all adapters share, on the byte vocabulary."""

from __future__ import annotations

import subprocess
import sys

import numpy as np
import pytest
from hosts.kit import ARITHMETIC, faulty_grammar

import tabby_grammar as tg
from support import BYTE_EOS, BYTE_VOCABULARY
from tabby_grammar.hosts.driver import Driver
from tabby_grammar.hosts.preparation import Plan
from tabby_grammar.masks import allowed_ids


def driver_after(text: bytes, *constraints, **options) -> Driver:
    plans = [Plan.of(constraint, BYTE_VOCABULARY, **options) for constraint in constraints]
    driver = Driver(plans[0] if len(plans) == 1 else plans[0].intersected(plans[1], None))
    for byte in text:
        driver.accept(byte)
    return driver


def allowed(driver: Driver) -> list[int]:
    return allowed_ids(driver.mask()).tolist()


@pytest.mark.parametrize("token", [ord("x"), BYTE_EOS, -1, 10_000])
def test_forbidden_token_ends_the_sequence_until_it_is_taken_back(token):
    driver = driver_after(b"a", tg.Regex("abc"))
    driver.accept(token)
    driver.accept(ord("b"))
    assert allowed(driver) == [BYTE_EOS]
    driver.rollback(1)
    assert f"token {token}" in str(driver.error)
    driver.rollback(1)
    assert (driver.error, allowed(driver)) == (None, [ord("b")])


def test_padding_after_the_end_can_be_taken_back_with_it():
    driver = driver_after(b"a", tg.Regex("ab?"))
    for token in (BYTE_EOS, 0, 0):
        driver.accept(token)
    assert driver.outcome() == tg.Outcome(complete=True)
    driver.rollback(3)
    assert allowed(driver) == [ord("b"), BYTE_EOS]


def test_must_end_counts_tokens_that_share_a_word_with_the_end_token():
    vocabulary = tg.Vocabulary([b"<eos>", b"a", b"<other eos>"], eos_ids=[0, 2])
    driver = Driver(Plan.of(tg.Regex("a{1,2}"), vocabulary))
    verdicts = []
    for _ in range(2):
        driver.accept(1)
        verdicts.append(driver.must_end())
    assert verdicts == [False, True]


def test_token_refused_by_one_of_two_matchers_moves_neither():
    driver = driver_after(b"(1+", tg.Ebnf(ARITHMETIC), tg.Regex(r"\(1\)\*[12]"))
    assert driver.error
    driver.rollback(1)
    twin = driver.clone()
    assert twin.accept_text(b")*")
    assert (allowed(driver), allowed(twin)) == (list(b")"), list(b"12"))


def test_two_matchers_end_only_where_both_can():
    both = (tg.Ebnf(ARITHMETIC), tg.Regex(r"1\+2"))
    assert [driver_after(text, *both).outcome().complete for text in (b"1", b"1+2")] == [False, True]


def test_two_plans_keep_the_smaller_budget_and_need_one_prefix():
    short, long = (Plan.of(tg.Regex("a*"), BYTE_VOCABULARY, max_tokens=count) for count in (3, 9))
    assert long.intersected(short, None).max_tokens == 3
    with pytest.raises(tg.InvalidGrammar, match="same prefix"):
        short.intersected(Plan.of(tg.Regex("a*"), BYTE_VOCABULARY, prefix="a"), None)


def test_clone_has_a_mask_of_its_own():
    driver = driver_after(b"", tg.Regex("ab"))
    assert allowed(driver) == list(b"a")
    twin = driver.clone()
    twin.accept(ord("a"))
    assert (allowed(twin), allowed(driver)) == (list(b"b"), list(b"a"))


def test_ban_on_the_end_token_leaves_the_text_complete():
    driver = driver_after(b"a", tg.Regex("a"))
    driver.apply(np.full(300, -np.inf, np.float32))
    assert driver.outcome().complete
    assert "banned" in str(driver.error)


def test_budget_counts_from_the_end_of_the_prefix():
    driver = driver_after(b"a", tg.Regex("xxxa*!"), prefix="xxx", max_tokens=3)
    assert allowed(driver) == list(b"!")
    with pytest.raises(tg.LimitExceeded, match="max_tokens"):
        driver_after(b"", tg.Regex("y|xxxa*!"), prefix="x", max_tokens=3)


def test_limit_met_while_generating_is_reported_as_itself():
    driver = driver_after(b"", tg.Regex("a"))
    driver.fail(exceeded := tg.LimitExceeded("max_mask_work"))
    driver.fail("a later reason")
    assert driver.error is exceeded


@pytest.mark.parametrize("method", ["can_end", "was_shaped", "rollback"])
def test_no_fault_of_a_matcher_escapes(method):
    driver = driver_after(b"123", faulty_grammar(BYTE_VOCABULARY, method))
    driver.rollback(1)
    outcome = driver.outcome()
    assert "broken on purpose" in str(outcome.error) and not outcome.complete


@pytest.mark.parametrize("engine", ["native", "llguidance"])
def test_row_with_nothing_viable_gets_the_end_token(engine):
    driver = driver_after(b"", tg.Regex("a"), engine=engine)
    logits = np.zeros(300, np.float32)
    logits[ord("a")] = -np.inf
    driver.apply(logits)
    assert np.flatnonzero(np.isfinite(logits)).tolist() == [BYTE_EOS]
    assert "banned" in str(driver.error)


def test_adapters_import_no_host_until_one_is_needed():
    program = """
import sys, tabby_grammar as tg
tg.ExLlamaV2Grammar(), tg.ExLlamaV3Grammar(), tg.JSONFilter, tg.GrammarLogitsProcessor, tg.LlamaCppProcessor
assert not {"torch", "transformers", "exllamav2", "exllamav3", "llama_cpp"} & set(sys.modules)
sys.modules["transformers"] = None
tg.GrammarLogitsProcessor(None)
"""
    stderr = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False).stderr
    assert stderr.strip().endswith("install tabby-grammar[transformers]")

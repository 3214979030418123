"""Fixtures for every part's tests."""

from __future__ import annotations

from pathlib import Path

import pytest

import support
import tabby_grammar as tg


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def byte_vocabulary() -> tg.Vocabulary:
    """The 256 single bytes, then the end token."""
    return support.BYTE_VOCABULARY


@pytest.fixture(scope="session")
def llama3_vocabulary() -> tg.Vocabulary:
    """128,256 tokens, of which the last 256 are special. `support.llama3_encoding()` spells text in them."""
    return tg.vocabulary_for(support.llama3_encoding(), eos_ids=[support.LLAMA3_EOS])


@pytest.fixture(scope="session")
def smollm_dir() -> Path:
    """SmolLM2-135M-Instruct's folder, with its weights."""
    return support.hub_folder(support.SMOLLM, weights=True)

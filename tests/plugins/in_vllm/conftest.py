"""These tests need vLLM, which `.ci/vllm` installs."""

from __future__ import annotations

from importlib.util import find_spec

import pytest

from rigs.vllm_server import ENVIRONMENT, with_thinking_markers

collect_ignore_glob = [] if find_spec("vllm") else ["test_*.py"]


@pytest.fixture(scope="session")
def model_dir(smollm_dir, tmp_path_factory):
    return with_thinking_markers(smollm_dir, tmp_path_factory.mktemp("vllm") / "model")


@pytest.fixture(scope="session", autouse=True)
def on_loopback(model_dir):
    """Before vLLM is imported, and after the model is downloaded."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ENVIRONMENT.items():
            patch.setenv(name, value)
        yield

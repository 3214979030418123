"""These tests need SGLang, which `.ci/sglang` installs."""

from __future__ import annotations

from importlib.util import find_spec

import pytest

from rigs.vllm_server import with_thinking_markers

collect_ignore_glob = [] if find_spec("sglang") else ["test_*.py"]


@pytest.fixture(scope="session")
def model_dir(smollm_dir, tmp_path_factory):
    return with_thinking_markers(smollm_dir, tmp_path_factory.mktemp("sglang") / "model")

"""The hook's --drafts, over HTTP."""

from __future__ import annotations

import re

import pytest
from server.serving import running

from .installation import LAUNCHER

TEXT = "The name of the person is Paul, and he is 30 years old."
PATTERN = r"The name of the person is (John|Paul), and he is [1-9]0 years old\."


@pytest.fixture(scope="module")
def url(home):
    with running([*LAUNCHER, "--drafts", str(home)], home / "drafts.log") as url:
        yield url


@pytest.mark.parametrize("model", ["plain", "drafting"])
def test_drafts_are_kept_and_counted_and_change_no_text(load, http, model):
    def kept() -> float:
        return sum(map(float, re.findall(r"kept_tokens_total\{.*\} (.*)", http.get("/v1/grammar/metrics").text)))

    def write(**fields) -> str:
        body = {"prompt": "Go: The name is Go:", "temperature": 0, "max_tokens": 40, **fields}
        return http.post("/v1/completions", json=body).json()["choices"][0]["text"].strip()

    load(model, TEXT)
    before = kept()
    assert write() == TEXT and kept() == before
    assert write(regex_pattern=PATTERN) == TEXT and kept() > before + 8

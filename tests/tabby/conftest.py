"""One running TabbyAPI for each checkout and container, in which a test loads the model that it needs."""

from __future__ import annotations

from pathlib import Path

import pytest
from server.clients import client, http
from server.serving import running

from .installation import HOSTS, LAUNCHER, Host, install_copy

__all__ = ["client", "http"]

_NO_HOST = pytest.param(None, marks=pytest.mark.skip(reason="set TABBYAPI_CHECKOUTS and run .ci/tabby"))


@pytest.fixture(scope="session", params=HOSTS or [_NO_HOST], ids=str)
def host(request) -> Host:
    return request.param


@pytest.fixture(scope="session")
def home(host, smollm_dir, tmp_path_factory) -> Path:
    return install_copy(host, tmp_path_factory.mktemp(str(host)), smollm_dir)


@pytest.fixture(scope="session")
def url(home):
    with running([*LAUNCHER, "--key-order", "any", str(home)], home / "log") as url:
        yield url


@pytest.fixture
def load(http, home):
    """Have a model loaded. A parrot will want to write `script`."""

    def load(name: str, script: str | None = None) -> None:
        if http.get("/v1/model").json().get("id") != name:
            progress = http.post("/v1/model/load", json={"model_name": name}).text
            assert "finished" in progress, (home / "log").read_text()[-3000:]
        if script is not None:
            (home / "models" / name / "script.txt").write_bytes(script.encode())

    return load

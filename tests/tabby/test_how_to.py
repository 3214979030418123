"""The requests of docs/how-to/tabbyapi.md get the replies that it shows."""

import manual
from server.clients import KEY

import support


def test_the_examples_run(url, load, monkeypatch):
    load("smol")
    monkeypatch.setenv("TABBY_API_KEY", KEY)
    manual.run(support.ROOT / "docs/how-to/tabbyapi.md", url)

import pytest

from tabby_grammar import compiler
from tabby_grammar.vocabulary import registry


@pytest.fixture
def empty_registry(monkeypatch):
    """A registry for one test, so that what other tests have built stays."""
    fresh = registry.Registry()
    monkeypatch.setattr(registry, "REGISTRY", fresh)
    monkeypatch.setattr(compiler, "REGISTRY", fresh)
    return fresh

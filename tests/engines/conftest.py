import pytest

import tabby_grammar as tg
from support import BYTE_VOCABULARY

LIBRARY_ENGINES = ("llguidance", "xgrammar", "outlines", "formatron", "lmfe")


def pytest_generate_tests(metafunc):
    """A test that takes `engine` runs on all six; one that takes `library`, on all but the native one."""
    if "engine" in metafunc.fixturenames:
        metafunc.parametrize("engine", ["native", *LIBRARY_ENGINES])
    if "library" in metafunc.fixturenames:
        metafunc.parametrize("library", LIBRARY_ENGINES)


@pytest.fixture
def known_fault(request):
    """Call with the engine and a reason for each engine that is known to fail the rest of the test."""

    def expect(engine, reasons):
        if engine in reasons:
            request.applymarker(pytest.mark.xfail(reason=reasons[engine], strict=True, raises=AssertionError))

    return expect


@pytest.fixture(scope="session")
def pieces():
    """Single bytes, then two end tokens, a special token, an empty one, a duplicate and tokens that span terminals."""
    extra = [
        b"<eos>",
        b"<eot>",
        b"<think>",
        b"",
        b"ab",
        b"ab",
        b"abc",
        b"))",
        b'{"',
        b'":',
        b'"}',
        b"12",
        b".5",
        b"yes",
    ]
    return tg.Vocabulary([*BYTE_VOCABULARY.tokens[:256], *extra], eos_ids=[256, 257], special_ids=[258])

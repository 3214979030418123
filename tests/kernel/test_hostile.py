"""A hostile constraint works or raises a GrammarError. benchmarks/hostile.py measures how soon."""

import pytest
from kernel.hostile import CASES, steps

import tabby_grammar as tg
from support import BYTE_VOCABULARY, admits


@pytest.mark.parametrize("name", CASES)
def test_it_works_or_is_refused_and_harms_no_other(name):
    try:
        assert len(list(steps(name, BYTE_VOCABULARY, 10))) >= 3
    except tg.LimitExceeded as error:
        assert "max_" in str(error)
    except tg.GrammarError as error:
        assert error.message
    assert admits(tg.Regex("a+"), "aa")

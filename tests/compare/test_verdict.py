import pytest

from tabby_grammar.compare import Report
from tabby_grammar.compare.findings import CaseReport, Generation, Result
from tabby_grammar.compare.wording import figure_rows, not_passed

REFUSED = Result("refused")
UNSOUND = Result("let invalid through", first=1, cold=[1], let_through=["x"])


def taking(milliseconds):
    return Result(first=milliseconds * 500_000, cold=[milliseconds * 500_000])


def verdict(*rows, **fields):
    cases = [CaseReport("case", results={"a": a, "b": b}, **fields) for a, b in rows]
    return Report(("a", "b"), 1, cases, {}).verdict()


@pytest.mark.parametrize(
    ("rows", "engine", "words"),
    [
        ([(taking(1), taking(90)), (REFUSED, taking(90))], "b", "it passes the most cases, though a is faster."),
        ([(taking(90), taking(1)), (REFUSED, taking(1))], "b", "it passes the most cases, and it is the fastest."),
        ([(taking(10), taking(15)), (REFUSED, taking(1))], "b", "it passes the most cases."),
        ([(taking(1), taking(9)), (taking(1), REFUSED), (UNSOUND, REFUSED)], "b", "no invalid text"),
        ([(taking(15), taking(10))] * 10, "b", "it is the fastest"),
        ([(taking(15), taking(10))] * 9, "a", "Use a or b"),
        ([(taking(11), taking(10))] * 10, "a", "Use a or b"),
        ([(taking(30), taking(10))], "b", "it is the fastest"),
        ([(REFUSED, taking(1)), (REFUSED, UNSOUND)], "b", "it passes the most cases"),
        ([(REFUSED, UNSOUND)], None, "No engine passed"),
        ([], None, "No engine passed"),
    ],
)
def test_soundness_comes_before_coverage_and_coverage_before_speed(rows, engine, words):
    found = verdict(*rows)
    assert found.engine == engine and words in found.headline


def test_an_invalid_generation_counts_against_an_engine():
    outputs = {"a": [Generation(0, finished=True, valid=False)], "b": [Generation(0, finished=False)]}
    assert verdict((taking(1), taking(9)), generations=outputs).engine == "b"


def test_the_worst_failures_are_listed_first_and_absent_faults_get_no_row():
    cases = [CaseReport("one", results={"a": REFUSED}), CaseReport("two", results={"a": UNSOUND})]
    assert [name for name, _, _ in not_passed(cases)] == ["two", "one"]
    rows = dict(figure_rows(Report(("a",), 1, cases, {"a": None}).summary()))
    assert (rows["passed"], rows["refused"]) == ("0", "1") and "crashed" not in rows


def test_warnings():
    assert verdict(*[(taking(1), taking(1))] * 10).warnings == []
    assert "only 9 cases" in verdict(*[(taking(1), taking(1))] * 9).warnings[0]
    assert "Nothing was timed" in verdict((Result(), Result())).warnings[0]
    assert "b let invalid text through" in verdict((REFUSED, taking(1)), (REFUSED, UNSOUND)).warnings[0]

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tabby_grammar.vocabulary.lru import Lru


def hold(cache, key, pool, result=lambda: "slow"):
    """Start a build that goes on until the returned event is set."""
    started, release = threading.Event(), threading.Event()

    def build():
        started.set()
        assert release.wait(30)
        return result()

    future = pool.submit(cache.get, key, build)
    assert started.wait(30)
    return future, release


def test_the_least_recently_used_goes_first():
    dropped = []
    cache = Lru(2, on_drop=dropped.append)
    hits = [cache.get(key, key.upper)[1] for key in "abacab"]
    assert hits == [False, False, True, False, True, False]
    assert (dropped, cache.hits, cache.misses, len(cache)) == (["B", "C"], 2, 4, 2)


def test_bytes_are_bounded_as_values_grow():
    cache = Lru(10, 10, weigh=len)
    old, _ = cache.get("old", lambda: [0] * 4)
    new, _ = cache.get("new", lambda: [0] * 4)
    new += [0] * 3
    cache.trim()
    assert (len(cache), cache.nbytes) == (1, 7)
    assert cache.get("old", list)[0] is not old


def test_an_oversized_value_is_returned_and_evicts_nothing_else():
    cache = Lru(10, 10, weigh=len)
    cache.get("small", lambda: "x")
    assert cache.get("huge", lambda: "x" * 11) == ("x" * 11, False)
    assert (len(cache), cache.nbytes, cache.get("small", str)) == (1, 1, ("x", True))


def test_concurrent_requests_build_once_and_hold_up_no_other_key():
    cache = Lru(10)
    with ThreadPoolExecutor(9) as pool:
        first, release = hold(cache, "key", pool)
        others = [pool.submit(cache.get, "key", lambda: "again") for _ in range(8)]
        assert cache.get("other", lambda: "quick") == ("quick", False)
        release.set()
    assert first.result() == ("slow", False)
    assert {future.result() for future in others} == {("slow", True)}


def test_a_failed_build_leaves_nothing_and_a_waiter_builds_anew():
    cache = Lru(1)
    with ThreadPoolExecutor(2) as pool:
        first, release = hold(cache, "key", pool, lambda: 1 / 0)
        second = pool.submit(cache.get, "key", lambda: "second")
        release.set()
    assert isinstance(first.exception(), ZeroDivisionError)
    assert second.result() == ("second", False)
    with pytest.raises(ZeroDivisionError):
        cache.get("bad", lambda: 1 / 0)
    assert cache.get("key", str) == ("second", True)


def test_a_build_that_is_discarded_midway_is_returned_but_not_kept():
    cache = Lru(10)
    with ThreadPoolExecutor(1) as pool:
        future, release = hold(cache, "key", pool)
        cache.discard(lambda *_: True)
        assert cache.get("key", lambda: "newer") == ("newer", False)
        release.set()
    assert future.result() == ("slow", False)
    assert (len(cache), cache.get("key", str)) == (1, ("newer", True))

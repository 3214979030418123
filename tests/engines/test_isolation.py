"""The child process behind the bounded compiles and the comparisons."""

import importlib
import multiprocessing
import os
import sys
import threading
import time

import pytest

from tabby_grammar.isolation import Died, Isolated, OutOfTime

CAPS = {"seconds": 60, "memory": 1 << 30}


def module(name):
    return Isolated(importlib.import_module, name)


def test_results_and_errors_come_back_and_prints_do_not():
    child = module("builtins")
    assert child.call("exec", "print('noise', flush=True)", **CAPS) is None
    with pytest.raises(ZeroDivisionError):
        child.call("divmod", 1, 0, **CAPS)
    assert child.call("divmod", 7, 2, **CAPS) == (3, 1)


def test_a_failure_to_start_is_raised():
    with pytest.raises(ModuleNotFoundError):
        module("no_such_module")


@pytest.mark.parametrize("code", ["while True: pass", "import time; time.sleep(99)"])
def test_time_cap(code):
    child = module("builtins")
    with pytest.raises(OutOfTime):
        child.call("exec", code, seconds=0.02, memory=1 << 30)
    assert not child.alive


def test_a_deadline_holds_for_its_own_call_alone():
    child = module("time")
    child.call("sleep", 0, seconds=0.05, memory=1 << 30)
    time.sleep(1.2)
    child.call("sleep", 0, seconds=0.05, memory=1 << 30)
    child.call("sleep", 1.2, **CAPS)
    with pytest.raises(OutOfTime):
        child.call("sleep", 99, seconds=0.02, memory=1 << 30)


def test_one_thread_watches_all_calls_and_ends_with_the_process():
    before = set(threading.enumerate())
    child = module("os")
    (watchdog,) = set(threading.enumerate()) - before
    child.call("getpid", **CAPS)
    assert set(threading.enumerate()) - before == {watchdog}
    del child
    watchdog.join(30)
    assert not watchdog.is_alive()


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_fork_can_close_its_copy_while_the_watchdog_is_busy():
    child, held, done = module("os"), threading.Event(), threading.Event()

    def hold():
        with child._watchdog._changed:
            held.set()
            done.wait()

    threading.Thread(target=hold, daemon=True).start()
    held.wait()
    fork = multiprocessing.get_context("fork").Process(target=child.close, daemon=True)
    fork.start()
    done.set()
    fork.join(30)
    assert fork.exitcode == 0
    assert child.call("getppid", **CAPS) == os.getpid()


@pytest.mark.skipif(sys.platform != "linux", reason="memory is capped only on Linux")
def test_memory_cap_holds_for_one_call():
    child = module("builtins")
    with pytest.raises(MemoryError):
        child.call("exec", "bytes(100 << 20)", seconds=60, memory=10 << 20)
    assert child.call("eval", "len(bytes(100 << 20))", **CAPS) == 100 << 20


def test_an_abort():
    with pytest.raises(Died):
        module("os").call("abort", **CAPS)


@pytest.mark.skipif(sys.platform == "win32", reason="signal 0 is not a probe there")
def test_the_process_ends_with_its_object():
    child = module("os")
    pid = child.call("getpid", **CAPS)
    del child
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)

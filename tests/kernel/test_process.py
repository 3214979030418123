"""Faults that would take down the whole process, so each runs in one of its own."""

import contextlib
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import tabby_grammar as tg
from support import BYTE_VOCABULARY
from tabby_grammar.backends.native._kernel import Builder


def new_builder():
    return Builder(Builder.for_vocabulary(BYTE_VOCABULARY.tokens, BYTE_VOCABULARY.eos_ids, []).freeze(), tg.Limits())


def exit_with_busy_daemon_threads():
    def spin(matcher):
        while True:
            tg.fill_masks([matcher], np.zeros((1, BYTE_VOCABULARY.mask_words), np.int32))

    compiled = tg.compile(tg.Regex("a+"), BYTE_VOCABULARY)
    for _ in range(3):
        threading.Thread(target=spin, args=[compiled.matcher()], daemon=True).start()
    time.sleep(0.05)


def very_long_tokens():
    vocabulary = tg.Vocabulary([b"\n", b"\n" * 1024, b"\n" * 20_000, b""], eos_ids=[3])
    matcher = tg.compile(tg.Regex(r"\n*"), vocabulary).matcher()
    assert matcher.accept(1) and not matcher.accept(2)


def the_deepest_expressions():
    for wrap in (
        lambda b, inner, letters: b.complement(b.intersect([inner, letters])),
        lambda b, inner, letters: b.scope(b.ahead(inner)),
        lambda b, inner, letters: b.repeat(b.union([inner, letters]), 2, 3),
        lambda b, inner, letters: b.concat([b.ahead(b.concat([inner, letters])), letters]),
    ):
        builder = new_builder()  # A shared one could run out of work before the later shapes are matched.
        language = letters = builder.repeat(builder.chars([(97, 98)]), 1, 5)
        with pytest.raises(tg.LimitExceeded, match="max_nesting"):
            for _ in range(1001):
                language = wrap(builder, language, letters)
        with contextlib.suppress(tg.LimitExceeded):
            builder.matches(language, "ab")


def repeated_first_characters():
    builder = new_builder()
    classes = [builder.chars([(97, 97), (code, code)]) for code in range(1000, 1000 + 8191)]
    optional = [builder.repeat(part, 0, 1) for part in (builder.union(classes), classes[0])]
    doubled = builder.literals([chr(code) + "x" for code in range(1, 128)])
    for _ in range(40):
        doubled = builder.union([builder.concat([doubled, builder.literals([last])]) for last in "ab"])
    root = builder.text(builder.union([builder.concat(optional + optional[1:] * 100_000), doubled]))
    with pytest.raises(tg.LimitExceeded, match="max_mask_work"):
        builder.finish(root).matcher(None)


def one_union_many_times():
    builder = new_builder()
    classes = [builder.chars([(97, 97), (code, code)]) for code in range(1000, 21_000)]
    with pytest.raises(tg.LimitExceeded, match="max_compile_work"):
        builder.matches(builder.concat([builder.union(classes)] * 2), "a")


CASES = (
    exit_with_busy_daemon_threads,
    very_long_tokens,
    the_deepest_expressions,
    repeated_first_characters,
    one_union_many_times,
)


@pytest.mark.parametrize("name", [case.__name__ for case in CASES])
def test_a_hostile_case_on_a_small_stack(name):
    code = f"""
import sys, threading
from concurrent.futures import ThreadPoolExecutor
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from kernel.test_process import {name}
threading.stack_size(512 << 10)
ThreadPoolExecutor().submit({name}).result()
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)

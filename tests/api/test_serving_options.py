"""The operator's options, which `serve` and `tabby` share."""

from __future__ import annotations

import argparse
import sys

import pytest

import tabby_grammar as tg
from tabby_grammar import lookup
from tabby_grammar.api import GrammarOptions, Routing, routing
from tabby_grammar.cli.serving_options import add_serving_arguments, service_options_from, share_the_gil_finely


def options_from(flags: str) -> GrammarOptions:
    parser = argparse.ArgumentParser()
    add_serving_arguments(parser)
    return service_options_from(parser.parse_args(flags.split()))["grammar_options"]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--whitespace compact --key-order any", {"whitespace": "compact", "key_order": "any"}),
        ("--extra-keys --no-reasoning", {"extra_keys": True, "reasoning": False}),
        ("--no-extra-keys --reasoning", {"extra_keys": False, "reasoning": True}),
        ("--finish-within-max-tokens", {"finish_within_max_tokens": True}),
        ("--reasoning-budget 0 --reasoning-end ]", {"reasoning": {"end": "]", "budget": 0}}),
    ],
)
def test_every_grammar_option_has_a_flag(flags, options):
    assert options_from(flags).model_dump(exclude_none=True) == {"finish_within_max_tokens": False, **options}


@pytest.mark.parametrize("flags", ["--reasoning-budget -1", "--no-reasoning --reasoning-budget 1"])
def test_a_bad_default_names_its_flag(flags):
    with pytest.raises(ValueError, match=r"^--reasoning-budget[^\n]*$"):
        options_from(flags)


def install_only(monkeypatch, *installed):
    def load(name):
        if name not in installed:
            raise tg.EngineUnavailable(f"{name} is missing")

    monkeypatch.setattr(lookup, "load_engine", load)
    monkeypatch.setattr(routing, "load_engine", load)
    monkeypatch.setattr(routing, "default_engine", lookup.default_engine.__wrapped__)


def test_the_engine_is_stated_and_a_stand_in_explained(monkeypatch):
    assert Routing().check() == "Constraints are enforced by the native engine"
    assert Routing(split={"native": 9, "llguidance": 1}).check().endswith("the native and llguidance engines")
    install_only(monkeypatch, "llguidance")
    assert Routing().check().endswith("the llguidance engine, since native is missing")


def test_without_an_engine_there_is_one_line(monkeypatch):
    install_only(monkeypatch)
    with pytest.raises(tg.EngineUnavailable, match=r"^no engine can be used: native is missing; llguidance [^\n]*$"):
        Routing().check()


def test_the_switch_interval_is_one_that_the_platform_can_wait():
    before = sys.getswitchinterval()
    try:
        share_the_gil_finely()
        assert sys.getswitchinterval() == pytest.approx(1e-3 if sys.platform == "win32" else 50e-6, abs=1.5e-6)
    finally:
        sys.setswitchinterval(before)

"""What vLLM's start does with the plugin: unselected, with a bad option, and where a seam has moved."""

from __future__ import annotations

import json
import subprocess
import sys
from importlib.metadata import requires, version
from pathlib import Path

import pytest
from packaging.requirements import Requirement

OURS = ["--structured-outputs-config.backend", "tabby"]
THEIRS = ["--structured-outputs-config.backend", "guidance"]
MANAGER = "vllm.v1.structured_output.StructuredOutputManager"
BAD_OPTION = "os.environ['TABBY_GRAMMAR_OPTIONS'] = '--engine nothing'"
MOVES = {
    "StructuredOutputManager._create_grammar is missing": f"del {MANAGER}._create_grammar",
    "accept_tokens has no parameter 'new_token_ids'": f"{MANAGER}.accept_tokens = lambda self, request: True",
    "grammar_init does not use backend": f"{MANAGER}.grammar_init = lambda self, request: None",
    "StructuredOutputGrammar.jump is new": (
        "vllm.v1.structured_output.backend_types.StructuredOutputGrammar.__abstractmethods__ |= {'jump'}"
    ),
    "core:StructuredOutputManager is missing": "del vllm.v1.engine.core.StructuredOutputManager",
    "is not a choice of names": "vllm.config.StructuredOutputsConfig.__dataclass_fields__['backend'].type = str",
}
CASES = {
    "default": (BAD_OPTION, []),
    "theirs": ("", THEIRS),
    "ours": ("", OURS),
    "ours as JSON": ("", ["--structured-outputs-config", '{"backend": "tabby"}']),
    "bad option": (BAD_OPTION, OURS),
    "all moved, unselected": ("\n".join(MOVES.values()), THEIRS),
    **{problem: (move, OURS) for problem, move in MOVES.items()},
}


@pytest.fixture(scope="module")
def outcomes():
    command = [sys.executable, Path(__file__).with_name("start_up.py")]
    run = subprocess.run(command, input=json.dumps(CASES), capture_output=True, text=True)
    lines = [line.removeprefix("outcome") for line in run.stdout.splitlines() if line.startswith("outcome")]
    assert len(lines) == len(CASES), run.stderr
    return {name: outcome for line in lines for name, outcome in json.loads(line).items()}


@pytest.mark.parametrize(
    ("case", "backend"), [("default", "auto"), ("theirs", "guidance"), ("all moved, unselected", "guidance")]
)
def test_unselected_we_change_nothing_and_import_next_to_nothing(outcomes, case, backend):
    imported = ["tabby_grammar", "tabby_grammar.seams", "tabby_grammar.vllm", "tabby_grammar.vllm.seams"]
    assert outcomes[case] == {"backend": backend, "is_patched": False, "imported": imported}


@pytest.mark.parametrize("case", ["ours", "ours as JSON"])
def test_one_flag_selects_us(outcomes, case):
    assert (outcomes[case]["backend"], outcomes[case]["is_patched"]) == ("tabby", True)


def test_a_bad_option_stops_the_start_with_one_line(outcomes):
    (line,) = outcomes["bad option"]["exit"].splitlines()
    assert line.startswith("TABBY_GRAMMAR_OPTIONS: ") and "nothing" in line


@pytest.mark.parametrize("problem", MOVES)
def test_a_moved_seam_stops_the_start_with_one_line(outcomes, problem):
    (line,) = outcomes[problem]["exit"].splitlines()
    assert line.startswith("tabby-grammar cannot run inside this vLLM: ") and line.endswith(problem)


def test_the_versions_that_vllm_installed_meet_our_requirements():
    ours = [Requirement(line) for line in requires("tabby-grammar") if "extra ==" not in line]
    assert ours and [each for each in ours if version(each.name) not in each.specifier] == []

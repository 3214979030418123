"""The programs in examples/, as written. Without a GPU, the ExLlamas load the rigs' models instead of their own."""

from __future__ import annotations

import json
import subprocess
import sys

import pytest
from hosts.kit import example_path, run_example

from rigs.models import RealLogits


def test_transformers(smollm_dir):
    *city, answer = run_example("transformers", smollm_dir).splitlines()
    assert json.loads("".join(city)) == {"city": "Paris"}
    assert answer == " Yes"


def test_exllamav2(v2, monkeypatch):
    model = v2.module.CpuModel
    monkeypatch.setattr(model, "load_autosplit", lambda self, cache: None)
    monkeypatch.setattr("exllamav2.ExLlamaV2", lambda config: model(config, RealLogits(v2.model_dir)))
    monkeypatch.setattr("exllamav2.ExLlamaV2Cache", v2.module.CpuCache)
    assert json.loads(run_example("exllamav2", v2.model_dir)) == {"city": "Paris"}


def test_exllamav3(v3, monkeypatch):
    v3.use_real_model()
    monkeypatch.setattr(v3.rig.model, "load", lambda: None)
    monkeypatch.setattr("exllamav3.Model.from_config", lambda config: v3.rig.model)
    monkeypatch.setattr("exllamav3.Cache", v3.module.CpuCache)
    assert json.loads(run_example("exllamav3", v3.model_dir)) == {"city": "Paris"}


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["exllamav2", "exllamav3"])
def test_exllama_with_its_own_kernels(name, smollm_dir):
    # In a process of its own, where no rig has replaced the extension.
    output = subprocess.run(
        [sys.executable, example_path(name), smollm_dir], capture_output=True, text=True, check=True
    )
    assert list(json.loads(output.stdout[output.stdout.index("{") :])) == ["city"]

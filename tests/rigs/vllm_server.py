"""vLLM on a CPU and on loopback, with a model that has thinking markers."""

from __future__ import annotations

import json
import os
import shutil
import sys
from pathlib import Path

# Without the first six, vLLM reports its use and looks for this machine's outside address.
ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_LOOPBACK_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_TARGET_DEVICE": "cpu",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "OMP_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",  # The n-gram proposer sets OpenMP to this, and spinning threads crawl on busy cores.
    "TORCHDYNAMO_DISABLE": "1",
    "PYTHONPATH": str(Path(__file__).parents[1]),
}
ON_A_CPU = {
    "dtype": "float32",
    "enforce_eager": True,
    "max_model_len": 512,
    "max_num_seqs": 8,
    "kv_cache_memory_bytes": 256 << 20,
    "worker_cls": "rigs.vllm_worker.Worker",
    "compilation_config": {"custom_ops": ["none"]},
}

_MARKERS = {"<issue_start>": "<think>", "<issue_closed>": "</think>"}
_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
    "<think>{% if not enable_thinking %}</think>{% endif %}"
)


def with_thinking_markers(smollm_dir: Path, folder: Path) -> Path:
    """SmolLM2, with two tokens that it never uses renamed."""
    shutil.copytree(smollm_dir, folder, copy_function=os.symlink)
    for name in "tokenizer.json", "tokenizer_config.json", "vocab.json":
        text = (folder / name).read_text(encoding="utf-8")
        for old, new in _MARKERS.items():
            text = text.replace(old, new)
        content = json.loads(text)
        if "chat_template" in content:
            content["chat_template"] = _TEMPLATE
        (folder / name).unlink()
        (folder / name).write_text(json.dumps(content), encoding="utf-8")
    return folder


def command(model: Path, options: dict, **environment: str) -> list[str]:
    """`vllm serve`, with options spelt as for `LLM`."""
    variables = [f"{name}={value}" for name, value in (ENVIRONMENT | environment).items()]
    flags = [
        f"--{name.replace('_', '-')}"
        + ("" if value is True else f"={json.dumps(value) if isinstance(value, dict) else value}")
        for name, value in (ON_A_CPU | options).items()
    ]
    program = [str(Path(sys.executable).with_name("vllm"))]
    if options.get("async_scheduling"):
        program = [sys.executable, "-m", "rigs.vllm_asynchronous"]
    return ["env", *variables, *program, "serve", str(model), *flags]

"""A copy of a TabbyAPI checkout with its settings and models. TABBYAPI_CHECKOUTS lists checkouts, like PATH."""

from __future__ import annotations

import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from server.clients import ADMIN_KEY, KEY
from server.templates import HARMONY, HARMONY_TOKENS, QWEN_TOKENS, QWEN_XML

CHECKOUTS = [Path(folder) for folder in os.environ.get("TABBYAPI_CHECKOUTS", "").split(os.pathsep) if folder]
LAUNCHER = [sys.executable, str(Path(__file__).with_name("cpu_tabby.py"))]
SIZES = {"max_seq_len": 1024, "cache_size": 4096, "chunk_size": 256}

_MESSAGES = (
    "{% for m in messages %}<|start|>{{ m.role }}<|message|>{{ m.content }}<|eot|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)
_WANTS_SHORT_IDS = (
    "{% for m in messages %}{% for call in m.tool_calls or [] %}"
    "{% if call.id | length != 9 %}{{ raise_exception('an id has nine characters') }}{% endif %}"
    "{% endfor %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"
)
_MISTRAL_TOKENS = ["[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"]
# For each parrot: its special tokens, its chat template, and TabbyAPI's settings for it.
PARROTS = {
    "tags": (
        ["<think>", "</think>", *_MISTRAL_TOKENS],
        _WANTS_SHORT_IDS,
        {"reasoning": True, "tool_format": "mistral", "reasoning_suppress_header": "thought\n"},
    ),
    "qwen": (QWEN_TOKENS, QWEN_XML, {"reasoning": True}),
    "harmony": (HARMONY_TOKENS, HARMONY, {}),
    "muse": (["<|start|>", "<|message|>", "<|eom|>", "<|eot|>"], _MESSAGES, {}),
    "plain": ([], None, {"reasoning": True, "reasoning_end_token": "DONE THINKING", "tool_format": "qwen3_coder"}),
    "drafting": ([], None, {}),
}


@dataclass(frozen=True)
class Host:
    """A checkout, and which of its containers loads the models."""

    checkout: Path
    container: str

    def __str__(self) -> str:
        return f"{self.checkout.name}-{self.container}"


HOSTS = [
    Host(checkout, container)
    for checkout in CHECKOUTS
    for container in ("exllamav2", "exllamav3")
    if (checkout / "backends" / container / "model.py").exists()
]


def install_copy(host: Host, folder: Path, smollm_dir: Path) -> Path:
    """TabbyAPI keeps its settings and logs beside its code, so it runs from a copy."""
    from .parrot import make_parrot

    unwanted = shutil.ignore_patterns(".git", "models", "venv")
    home = Path(shutil.copytree(host.checkout, folder / "tabby", ignore=unwanted))
    (home / "api_tokens.yml").write_text(json.dumps({"api_key": KEY, "admin_key": ADMIN_KEY}))
    (home / "config.yml").write_text(json.dumps({"network": {"api_servers": ["OAI", "Kobold"]}}))

    def configure(name: str, settings: dict, **sections: dict) -> None:
        model = {**SIZES, "backend": host.container, **settings}
        (home / "models" / name / "tabby_config.yml").write_text(json.dumps({"model": model, **sections}))

    shutil.copytree(smollm_dir, home / "models" / "smol", copy_function=os.symlink)
    configure("smol", {})
    for name, (markers, template, settings) in PARROTS.items():
        make_parrot(home / "models" / name, smollm_dir, markers, template)
        configure(name, settings, draft_model={"draft_mode": "ngram"} if name == "drafting" else {})
    return home

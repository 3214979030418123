"""A forward pass that wants to write a given text, and model folders that have other families' markers."""

from __future__ import annotations

import json
import re
from itertools import accumulate
from pathlib import Path

import torch
from tokenizers import Tokenizer

import tabby_grammar as tg

SCRIPT = "script.txt"
# SmolLM2's special tokens after these three are spare.
_KEPT_TOKENS, _END = 3, 2


class Parrot:
    """Prefers the longest token that goes on with the folder's script, and then the end token.

    A NUL in the script is not written, and no token spans it.
    """

    def __init__(self, folder: Path) -> None:
        self._script = folder / SCRIPT
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._pieces = list(tg.vocabulary_for(tokenizer, eos_ids=[_END]).tokens)
        added = [re.escape(token.content) for token in tokenizer.get_added_tokens_decoder().values()]
        self._marker = re.compile("|".join(added).encode())
        self._ids = {piece: token for token, piece in enumerate(self._pieces)}

    def __call__(self, ids: list[int], count: int) -> torch.Tensor:
        parts = self._script.read_bytes().split(b"\0")
        script, cuts = b"".join(parts), list(accumulate(map(len, parts)))
        logits = torch.zeros(count, len(self._pieces))
        for row, end in enumerate(range(len(ids) - count + 1, len(ids) + 1)):
            context = b"".join(self._pieces[token] for token in ids[:end])
            written = next(n for n in range(len(script), -1, -1) if context.endswith(script[:n]))
            rest = script[written : next((cut for cut in cuts if cut > written), None)]
            if marker := self._marker.search(rest, 1):  # No token reaches into a marker.
                rest = rest[: marker.start()]
            logits[row, _END] = 1
            for length in range(1, min(len(rest), 20) + 1):
                if rest[:length] in self._ids:
                    logits[row, self._ids[rest[:length]]] = 1 + length
        return logits * 30  # So that it keeps to the script at any usual temperature.


def make_parrot(folder: Path, smollm_dir: Path, markers: list[str], template: str | None = None) -> None:
    """SmolLM2's folder with `markers` as added tokens. As in Qwen3, those for thinking are not special."""
    folder.mkdir()
    for name in ("config.json", "generation_config.json", "model.safetensors"):
        (folder / name).symlink_to(smollm_dir / name)
    tokenizer = json.loads((smollm_dir / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    for token, marker in zip(tokenizer["added_tokens"][_KEPT_TOKENS:], markers, strict=False):
        vocabulary[marker] = vocabulary.pop(token["content"])
        token.update(content=marker, special="think" not in marker)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    settings = json.loads((smollm_dir / "tokenizer_config.json").read_text())
    settings["added_tokens_decoder"] = {str(token.pop("id")): token for token in tokenizer["added_tokens"]}
    settings["chat_template"] = template or settings["chat_template"]
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / SCRIPT).touch()

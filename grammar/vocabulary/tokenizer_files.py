"""Readers for a model folder, a tokenizer file or a hub name."""

from __future__ import annotations

import json
import re
from importlib import import_module
from pathlib import Path
from typing import Any

from .pieces import speller_for
from .tokenizer_objects import read_object
from .unfinished import Draft

_TOKENIZER_FILES = ("tokenizer.json", "tekken.json", "tokenizer.model", "spiece.model")
_CONFIG_FILES = ("generation_config.json", "tokenizer_config.json", "config.json")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def read_location(location: Path | str) -> Draft:
    """Read a path, or download a hub model's tokenizer."""
    path = location if isinstance(location, Path) else _download(location)
    if not path.exists():
        raise FileNotFoundError(f"no such model folder or tokenizer file: {path}")
    if path.is_dir():
        found = [path / name for name in _TOKENIZER_FILES if (path / name).is_file()]
        if not found:
            raise _no_tokenizer(location)
        path = found[0]
    if path.suffix == ".gguf":
        llama_cpp = _library("llama_cpp", "llama-cpp-python", path)
        return read_object(llama_cpp.Llama(str(path), vocab_only=True, verbose=False))
    try:
        draft = _read_tokenizer_file(path)
        _apply_configs(draft, *(_load_json(path.parent / name) for name in _CONFIG_FILES))
    except (KeyError, TypeError, AttributeError, RuntimeError) as error:
        raise ValueError(f"{path} is not a tokenizer.json, Tekken or SentencePiece file: {error!r}") from error
    return draft


def locate(source: Path | str) -> Path | str:
    """The absolute path that `source` names, or else `source` as a hub name."""
    path = Path(source).expanduser()
    if isinstance(source, str) and _HUB_NAME.fullmatch(source) and not path.exists():
        return source
    # A file keeps its name and neighbours: in the hub's cache it is a link to a blob that has neither.
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _library(module: str, package: str, source: Path | str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(f"reading the tokenizer of {source} needs `pip install {package}`") from error


def _download(name: str) -> Path:
    hub = _library("huggingface_hub", "huggingface-hub", name)
    wanted = [*_TOKENIZER_FILES, *_CONFIG_FILES]
    try:
        try:
            files = [file for file in hub.list_repo_files(name) if file in wanted]
        except Exception:
            # This call works offline. It comes second because it takes a partly filled cache for the whole model
            # where a mirror cannot list a commit.
            return Path(hub.snapshot_download(name, allow_patterns=wanted))
        paths = [Path(hub.hf_hub_download(name, file)) for file in files]
    except Exception as error:  # The hub passes on its HTTP client's errors, which vary with its version.
        raise FileNotFoundError(f"{name} is not a local path, and the model hub did not supply it: {error}") from error
    if not paths:
        raise _no_tokenizer(name)
    return paths[0].parent


def _no_tokenizer(location: Path | str) -> FileNotFoundError:
    return FileNotFoundError(f"{location} has no tokenizer file: looked for {', '.join(_TOKENIZER_FILES)}")


def _load_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from error


def _read_tokenizer_file(path: Path) -> Draft:
    if path.suffix != ".json":
        return read_object(_library("sentencepiece", "sentencepiece", path).SentencePieceProcessor(str(path)))
    if "tekken" in path.name:
        tekken = _library("mistral_common.tokens.tokenizers.tekken", "mistral-common", path)
        return read_object(tekken.Tekkenizer.from_file(path))
    saved = _load_json(path)
    normalized = (added for added in saved.get("added_tokens", ()) if added.get("normalized") and not added["special"])
    if saved.get("normalizer") and any(normalized):  # Such a token decodes to what the normalizer makes of it.
        return read_object(_library("tokenizers", "tokenizers", path).Tokenizer.from_file(str(path)))
    return _read_tokenizer_json(saved)


def _read_tokenizer_json(saved: Any) -> Draft:
    model = saved["model"]
    spell = speller_for(saved["decoder"])
    if isinstance(model["vocab"], list):  # Unigram: pairs of piece and score
        draft = Draft([spell(piece) for piece, _ in model["vocab"]], spell=spell)
        unknown_id = model.get("unk_id")
    else:
        draft = Draft([b""] * (max(model["vocab"].values(), default=-1) + 1), spell=spell)
        for piece, token_id in model["vocab"].items():
            draft.tokens[token_id] = spell(piece)
        unknown_id = model["vocab"].get(model.get("unk_token"))
    if unknown_id is not None:
        draft.special_ids.add(unknown_id)
    for added in saved.get("added_tokens", ()):
        if added["special"]:
            draft.put_special(added["id"], added["content"])
        else:
            draft.put(added["id"], spell(added["content"]))
    return draft


def _apply_configs(draft: Draft, generation: Any, tokenizer: Any, model: Any) -> None:
    for token_id, added in tokenizer.get("added_tokens_decoder", {}).items():
        if added.get("special"):
            draft.put_special(int(token_id), added["content"])
        else:
            draft.add_listed(int(token_id), added["content"])
    draft.add_ends(generation.get("eos_token_id"))
    name = tokenizer.get("eos_token")
    name = name.get("content") if isinstance(name, dict) else name
    if name and name.encode() in draft.tokens:
        draft.add_ends(draft.tokens.index(name.encode()))
    if not draft.eos_ids:  # config.json often keeps its architecture's default, so it comes last
        draft.add_ends(model.get("eos_token_id"))

"""The server in this process: stop strings, permissions, and the ExLlama runners on their CPU rigs."""

from __future__ import annotations

import ast
import gc
import json
import re
import weakref
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from importlib.util import resolve_name
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient
from pydantic import ValidationError
from server.clients import PET, Pet

import tabby_grammar as tg
from support import ROOT
from tabby_grammar.server.app import create_app
from tabby_grammar.server.bodies import ChatBody
from tabby_grammar.server.runner import last_progress
from tabby_grammar.server.settings import Settings
from tabby_grammar.server.transcript import Transcript

PIECES = [b"ab;c", b"d;", b"<special>", b"<end>"]
VOCABULARY = tg.Vocabulary([*(bytes([byte]) for byte in range(256)), *PIECES], eos_ids=[259], special_ids=[258])


@pytest.mark.parametrize(
    ("pattern", "options", "text"),
    [
        (None, {}, "ab;cd;"),
        (None, {"stop": [";"]}, "ab"),
        (None, {"stop": ["cd", "b;cd"]}, "ab;"),
        (None, {"stop": [";never"]}, "ab;cd;"),
        (None, {"stop_at": ";"}, "ab;"),
        ("[a-z;]+", {"stop": [";"]}, "ab"),
        ("ab;cd;?", {"stop": [";"]}, "ab;cd"),
        ("ab;cd;", {"stop": [";", "cd"]}, "ab;cd;"),
        ("(ab;)(cd;)?", {"stop_at": ";"}, "ab;"),
    ],
)
def test_a_stop_string_counts_only_where_the_output_is_complete(pattern, options, text):
    transcript = Transcript(VOCABULARY, pattern and tg.compile(tg.Regex(pattern), VOCABULARY), **options)
    pieces = [transcript.push([token]) for token in (256, 257, 259) if not transcript.stopped]
    assert "".join(pieces) + transcript.finish() == text


def test_special_tokens_show_only_where_they_may_be_markers():
    assert Transcript(VOCABULARY).push([258, 259]) == "<special>"
    assert Transcript(VOCABULARY, hide_special=True).push([258, 259]) == ""


def test_the_server_imports_only_public_names():
    public = {"tabby_grammar": dir(tg)}
    public |= {name: import_module(name).__all__ for name in ("tabby_grammar.api", "tabby_grammar.compose")}
    for path in (ROOT / "grammar" / "server").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("tabby_grammar") for alias in node.names), path.name
            elif isinstance(node, ast.ImportFrom) and node.level != 1:
                module = resolve_name("." * node.level + (node.module or ""), "tabby_grammar.server")
                if module.startswith("tabby_grammar"):
                    assert {alias.name for alias in node.names} <= set(public.get(module, ())), path.name


def test_only_the_token_limit_excuses_incomplete_output():
    incomplete = tg.Outcome(complete=False)
    assert last_progress(None, [], incomplete, cut_off=True).error is None
    assert isinstance(last_progress(None, [], incomplete, cut_off=False).error, tg.GenerationFailed)


@pytest.mark.parametrize(
    "messages", [[{}] * 1000, [{"role": "user", "content": [1] * 1000}], [{"role": "user"}] * 10_001]
)
def test_a_long_list_of_messages_has_few_faults(messages):
    with pytest.raises(ValidationError) as caught:
        ChatBody(messages=messages)
    assert caught.value.error_count() < 3


def test_a_web_page_cannot_unload_without_a_key():
    with TestClient(create_app(Settings(allow_model_loading=True))) as client:
        assert client.post("/v1/model/unload", headers={"Origin": "null"}).status_code == 403
        assert client.post("/v1/model/unload").status_code == 200


def test_a_load_names_its_runner_as_backend():
    with TestClient(create_app(Settings(allow_model_loading=True))) as client:
        assert client.post("/v1/model/load", json={"model": "a", "backend": "b"}).json()["error"]["param"] == "backend"


def test_loading_needs_a_key_or_the_operators_word(smollm_dir):
    with TestClient(create_app(Settings())) as client:
        assert client.post("/v1/model/load", json={"model": str(smollm_dir)}).status_code == 403
        assert client.post("/v1/model/unload").status_code == 403
        assert client.get("/v1/models").json()["data"] == []


@pytest.mark.parametrize("window", [None, 4], ids=["batched", "sliding window"])
def test_sequences_that_join_and_leave_write_what_transformers_does(window, smollm_dir, tmp_path):
    import torch
    from transformers import AutoTokenizer, MistralConfig, MistralForCausalLM

    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(smollm_dir)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "initializer_range": 0.5}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    model = MistralForCausalLM(MistralConfig(vocab_size=len(tokenizer), sliding_window=window, **sizes, **heads))
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    prompts = ["one two three four five six seven eight", "one", "a b c", "the longest one comes last of all, by a bit"]
    ids = [tokenizer(prompt, return_tensors="pt").input_ids for prompt in prompts]
    written = [model.generate(each, max_new_tokens=6, do_sample=False)[0, each.shape[1] :] for each in ids]

    with TestClient(create_app(Settings(model=str(tmp_path), slots=3))) as client:
        reply = client.post("/v1/completions", json={"prompt": prompts, "max_tokens": 6, "temperature": 0}).json()
        assert [choice["text"] for choice in reply["choices"]] == tokenizer.batch_decode(written)
        penalized = {"prompt": "a", "regex": "[0-9]{300}", "max_tokens": 300, "temperature": 0, "frequency_penalty": 2}
        assert len(set(client.post("/v1/completions", json=penalized).json()["choices"][0]["text"])) == 10

        def write(prompt, **fields):
            body = {"prompt": prompt, "max_tokens": 6, "temperature": 0, **fields}
            return [choice["text"] for choice in client.post("/v1/completions", json=body).json()["choices"]]

        assert write([each[0].tolist() for each in ids]) == tokenizer.batch_decode(written)
        assert write(ids[0][0].tolist(), temperature=5, min_p=1) == tokenizer.batch_decode(written[:1])
        drawn = model.generate(ids[0], max_new_tokens=6, do_sample=False, repetition_penalty=0.2)[:, ids[0].shape[1] :]
        assert write(prompts[0], repetition_penalty=0.2) == tokenizer.batch_decode(drawn) != write(prompts[0])


def use_v2_rig(monkeypatch) -> None:
    from rigs import exllamav2 as rig

    monkeypatch.setattr("exllamav2.ExLlamaV2", rig.CpuModel)
    monkeypatch.setattr("exllamav2.ExLlamaV2Cache", rig.CpuCache)
    monkeypatch.setattr(rig.CpuModel, "load_autosplit", lambda *_: None)


def use_v3_rig(monkeypatch) -> None:
    from rigs import exllamav3 as rig

    def from_config(config):
        model = rig.cpu_model(config)
        model.load = model.unload = lambda: None
        return model

    def apply_rep_pens(logits, out, past_ids, penalty, *_):  # A GPU kernel.
        seen = past_ids.flatten()
        out.copy_(logits)
        out[..., seen] = (out[..., seen] / penalty).where(out[..., seen] > 0, out[..., seen] * penalty)

    monkeypatch.setattr(rig.extension, "apply_rep_pens", apply_rep_pens)
    monkeypatch.setattr("exllamav3.Model", SimpleNamespace(from_config=from_config))
    monkeypatch.setattr("exllamav3.Cache", rig.CpuCache)


@pytest.mark.parametrize(("runner", "use_rig"), [("exllamav2", use_v2_rig), ("exllamav3", use_v3_rig)])
def test_exllama_runners_draft_only_when_asked(runner, use_rig, smollm_dir, monkeypatch):
    use_rig(monkeypatch)
    body = {"prompt": "Hi", "regex": "[a-z]{3}0123456789[a-z]", "temperature": 0, "max_tokens": 20}
    replies = []
    for drafts in (None, True):
        with TestClient(create_app(Settings(model=str(smollm_dir), runner=runner, drafts=drafts))) as client:
            reply = client.post("/v1/completions", json=body).json()
            kept = re.findall(r"kept_tokens_total\{.*\} (.*)", client.get("/v1/grammar/metrics").text)
        assert (sum(map(float, kept)) > 5) if drafts else not kept
        replies.append((reply["choices"], reply["usage"]))
    assert replies[0] == replies[1]


@pytest.mark.parametrize(("runner", "use_rig"), [("exllamav2", use_v2_rig), ("exllamav3", use_v3_rig)])
def test_exllama_runners(runner, use_rig, smollm_dir, monkeypatch):
    use_rig(monkeypatch)
    tokenizers = []

    def watched(tokenizer):
        tokenizers.append(weakref.ref(tokenizer))
        return tg.vocabulary_for(tokenizer)

    monkeypatch.setattr("tabby_grammar.server.exllama_models.vocabulary_for", watched)
    settings = Settings(model=str(smollm_dir), runner=runner, allow_model_loading=True, context_length=2048)
    bodies = [
        {"json_schema": PET, "max_tokens": 200},
        {"regex": "[0-9]{3}🦜", "temperature": 0, "max_tokens": 20},
        {"json_schema": {"type": "string"}, "max_tokens": 6, "grammar_options": {"finish_within_max_tokens": True}},
        {"regex": "[a-z]{900}", "max_tokens": 3, "top_p": 0.5, "top_k": 5, "seed": 1},
        {"regex": "[a-z]{2}[a-z ]*", "stop_at": "e"},
    ]
    with TestClient(create_app(settings)) as client, ThreadPoolExecutor() as pool:
        replies = pool.map(lambda body: client.post("/v1/completions", json={"prompt": "Hi", **body}), bodies)
        pet, digits, string, cut, stopped = (reply.json()["choices"][0] for reply in replies)

        def letters(**fields):
            body = {"prompt": "Hi", "regex": "[a-z]{12}", "temperature": 0, "seed": 1, **fields}
            return client.post("/v1/completions", json=body).json()["choices"][0]["text"]

        assert letters(temperature=5, min_p=1) == letters() != letters(temperature=5)
        assert letters(temperature=5, min_p=0.9) != letters(temperature=5)
        assert letters(repetition_penalty=0.01) != letters()
        refusal = client.post("/v1/completions", json={"prompt": "Hi", "logprobs": 0, "stream": True})
        assert refusal.status_code == 400 and "only the transformers runner" in refusal.json()["error"]["message"]
        if runner == "exllamav3":  # It drops a job that fails, and says so in a result of another kind.
            with monkeypatch.context() as patch:
                patch.setattr("exllamav3.Job.prefill", lambda *_: 1 / 0)
                assert client.post("/v1/completions", json={"prompt": "Hi there"}).status_code == 500
            assert client.get("/health").json()["running"] == 0
        assert client.post("/v1/model/unload").status_code == 200
        gc.collect()
        assert [tokenizer() for tokenizer in tokenizers] == [None]

    Pet.model_validate_json(pet["text"])
    assert re.fullmatch("[0-9]{3}🦜", digits["text"])
    assert isinstance(json.loads(string["text"]), str) and string["finish_reason"] == "stop"
    assert cut["finish_reason"] == "length"
    assert stopped["text"].endswith("e")

"""vLLM as a library: `LLM`, and the manager under calls like the scheduler's."""

from __future__ import annotations

import json
import os
from itertools import count

import numpy as np
import pytest

from rigs.vllm_server import ON_A_CPU
from tabby_grammar.vllm.seams import SELECTED

ORDER = {
    "type": "object",
    "properties": {"customer_identifier": {"enum": ["Ada", "Bo"]}, "shipping_instructions": {"type": "string"}},
    "required": ["customer_identifier", "shipping_instructions"],
}
DRAFTS = 4
NUMBERS = count()


@pytest.fixture(scope="module")
def llm(model_dir):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TABBY_GRAMMAR_OPTIONS", "--finish-within-max-tokens")
        patch.setenv("VLLM_RAY_EXTRA_ENV_VARS_TO_COPY", "THEIRS")
        from vllm import LLM

        from tabby_grammar.vllm import register

        register()
        llm = LLM(
            str(model_dir),
            structured_outputs_config={"backend": "tabby", "reasoning_parser": "qwen3"},
            speculative_config={"model": "tabby_grammar.vllm.Drafts", "num_speculative_tokens": DRAFTS},
            **ON_A_CPU,
        )
        yield llm
        llm.llm_engine.engine_core.shutdown()
        del os.environ[SELECTED]  # The other tests' servers must find out for themselves.


@pytest.fixture
def manager(llm):
    return llm.llm_engine.engine_core.engine_core.structured_output_manager


def params_for(max_tokens=30, **constraint):
    from vllm.sampling_params import SamplingParams, StructuredOutputsParams

    return SamplingParams(
        temperature=0, max_tokens=max_tokens, structured_outputs=StructuredOutputsParams(**constraint)
    )


def start(manager, pattern, prompt="<think></think>"):
    from vllm.v1.request import Request

    params = params_for(regex=pattern)
    params.structured_outputs._backend = "tabby"
    request = Request(str(next(NUMBERS)), manager.tokenizer.encode(prompt), params, None)
    request.structured_output_request.grammar = manager._create_grammar(request)
    return request


def test_our_drafts_save_passes_and_change_no_token(llm, manager, monkeypatch):
    masks = []
    fill = manager.grammar_bitmask
    monkeypatch.setattr(manager, "grammar_bitmask", lambda *args: masks.append(None) or fill(*args))

    def generate():
        masks.clear()
        (reply,) = llm.generate("An order as JSON: <think></think>", params_for(json=ORDER), use_tqdm=False)
        return reply.outputs[0], len(masks)

    drafted, passes = generate()
    monkeypatch.setattr(manager, "_draft_length", 0)
    plain, plain_passes = generate()
    assert json.loads(drafted.text).keys() == ORDER["properties"].keys()
    assert drafted.token_ids == plain.token_ids
    assert passes < plain_passes == len(plain.token_ids)


def test_a_server_that_only_reads_the_prompt_need_not_finish(llm):
    params = params_for(max_tokens=1, json=ORDER)
    params.extra_args = {"kv_transfer_params": {"do_remote_decode": True}}
    (reply,) = llm.generate("<think></think>", params, use_tqdm=False)
    assert (reply.outputs[0].finish_reason, reply.outputs[0].text[0]) == ("length", "{")


def test_a_batch_has_the_masks_that_vllm_fills_one_by_one(manager):
    from vllm.v1.structured_output import StructuredOutputManager

    encode, end = manager.tokenizer.encode, manager.tokenizer.eos_token_id
    drafts_of = {
        start(manager, "123[45]"): encode("123"),
        start(manager, "[ab]"): [],
        start(manager, "1[23]4"): [*encode("12"), -1, -1],
        start(manager, "7"): [*encode("7"), end],
        start(manager, "89", prompt="<think>"): encode("so</think>8"),
        start(manager, "0", prompt="<think>"): [],
        start(manager, "56"): encode("500"),
    }
    requests = {request.request_id: request for request in drafts_of}
    drafts = {request.request_id: tokens for request, tokens in drafts_of.items() if tokens}
    used = [row * (DRAFTS + 1) + i for row, tokens in enumerate(drafts_of.values()) for i in range(len(tokens) + 1)]

    batched = manager.grammar_bitmask(requests, list(requests), drafts)
    ours = batched[used]
    batched.fill(0x55)
    np.testing.assert_array_equal(
        ours, StructuredOutputManager.grammar_bitmask(manager, requests, list(requests), drafts)[used]
    )
    after_123 = np.flatnonzero(np.unpackbits(ours[3].view(np.uint8), bitorder="little")).tolist()
    assert after_123 == encode("45")
    assert all(request.structured_output_request.grammar.sequence.position == 0 for request in drafts_of)


def test_another_backend_gets_vllms_own_manager(manager, monkeypatch):
    from vllm.v1 import structured_output
    from vllm.v1.engine import core

    monkeypatch.setattr(manager.vllm_config.structured_outputs_config, "backend", "auto")
    assert type(core.StructuredOutputManager(manager.vllm_config)) is structured_output.StructuredOutputManager


def test_schedulers_that_must_agree_draw_the_same_engine_and_read_no_clock(manager, monkeypatch):
    from vllm.v1.structured_output.backend_types import StructuredOutputOptions

    from tabby_grammar.vllm.backend import Backend

    monkeypatch.setenv("TABBY_GRAMMAR_OPTIONS", "--engine native=1,llguidance=1 --max-token-seconds 1e-12")
    monkeypatch.setattr(manager.vllm_config.parallel_config, "distributed_executor_backend", "external_launcher")
    backend = Backend(manager.vllm_config, manager.tokenizer, len(manager.tokenizer))
    grammars = [backend.compile_grammar(StructuredOutputOptions.REGEX, "1+") for _ in range(30)]
    assert len({grammar.sequence.grammar.engine for grammar in grammars}) == 1
    assert grammars[0].accept_tokens("", manager.tokenizer.encode("111"))


def test_the_options_reach_engines_that_ray_starts(llm):
    from vllm.ray.ray_env import get_env_vars_to_copy

    assert {"TABBY_GRAMMAR_OPTIONS", "THEIRS"} <= get_env_vars_to_copy()

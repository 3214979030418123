"""vLLM has no way to register a backend. These are the places that we rely on instead."""

from __future__ import annotations

from inspect import unwrap

from ..seams import Seams

NAME = "tabby"
SELECTED = "_TABBY_GRAMMAR_SELECTED"
"""A variable that tells vLLM's child processes, which get their configuration ready-made and do not validate it."""
CORE = "vllm.v1.engine.core"
STRUCTURED = "vllm.v1.structured_output"
MANAGER = f"{STRUCTURED}:StructuredOutputManager"
TYPES = f"{STRUCTURED}.backend_types"
VALIDATION = "vllm.sampling_params:SamplingParams._validate_structured_outputs"
XGRAMMAR_VALIDATION = f"{STRUCTURED}.backend_xgrammar:validate_xgrammar_grammar"


class SeamMoved(SystemExit):
    """An exit, so that vLLM stops with this one line and no traceback."""

    def __init__(self, seam: str, problem: str) -> None:
        super().__init__(f"tabby-grammar cannot run inside this vLLM: {seam} {problem}")


SEAMS = Seams(SeamMoved)

# Each with the parameters that we pass or receive.
_FUNCTIONS = {
    VALIDATION: ("model_config", "structured_outputs_config"),
    XGRAMMAR_VALIDATION: ("sampling_params",),
    "vllm.sampling_params:SamplingParams.all_stop_token_ids": (),
    "vllm.config:ModelConfig.try_get_generation_config": (),
    "vllm.config:ModelConfig.get_vocab_size": (),
    "vllm.v1.request:Request.num_output_tokens": (),
    f"{CORE}:StructuredOutputManager": ("vllm_config",),
    f"{MANAGER}._create_grammar": ("request",),
    f"{MANAGER}.grammar_bitmask": ("requests", "structured_output_request_ids", "scheduled_spec_decode_tokens"),
    f"{MANAGER}.accept_tokens": ("request", "new_token_ids"),
    f"{MANAGER}.validate_tokens": ("request", "spec_tokens"),
    f"{STRUCTURED}.request:StructuredOutputRequest.structured_output_key": (),
    f"{STRUCTURED}.request:StructuredOutputRequest.reasoning_ended": (),
    "vllm.sampling_params:StructuredOutputsParams._backend": (),
}
# Each with the attributes that it must read or write.
_USES = {
    VALIDATION: ("validate_xgrammar_grammar", "_backend"),
    "vllm.v1.request:Request.__init__": ("kv_transfer_params", "max_tokens", "num_prompt_tokens"),
    f"{CORE}:EngineCore.__init__": ("StructuredOutputManager",),
    f"{MANAGER}.grammar_init": ("backend", "backend_name", "_create_grammar"),
    f"{MANAGER}.grammar_bitmask": ("fill_bitmask_parallel_threshold",),
}
_INTERFACES = {
    f"{TYPES}:StructuredOutputBackend": {"compile_grammar", "allocate_token_bitmask", "destroy"},
    f"{TYPES}:StructuredOutputGrammar": {
        *("accept_tokens", "validate_tokens", "rollback", "fill_bitmask", "is_terminated", "reset")
    },
}


def check_seams() -> None:
    for path, parameters in _FUNCTIONS.items():
        SEAMS.find(path, *parameters)
    for path, names in _USES.items():
        for name in names:
            if name not in unwrap(SEAMS.find(path)).__code__.co_names:
                raise SeamMoved(path, f"does not use {name}")
    for path, ours in _INTERFACES.items():
        for name in SEAMS.find(f"{path}.__abstractmethods__") ^ ours:
            raise SeamMoved(f"{path}.{name}", "is missing" if name in ours else "is new")

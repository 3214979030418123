"""What we rely on in SGLang beyond its interface for backends."""

from __future__ import annotations

from ..errors import GrammarError
from ..seams import Seams

_CONSTRAINED = "sglang.srt.constrained"
_GATE = f"{_CONSTRAINED}.reasoner_grammar_backend"
ADMISSION = f"{_CONSTRAINED}.grammar_manager:GrammarManager.process_req_with_grammar"

SEAMS = Seams(lambda seam, problem: GrammarError(f"tabby-grammar cannot run inside this SGLang: {seam} {problem}"))

# Each with the parameters that we pass or receive.
_FUNCTIONS = {
    ADMISSION: ("req",),
    f"{_CONSTRAINED}.base_grammar_backend:BaseGrammarBackend._init_value_dispatch": ("key",),
    f"{_CONSTRAINED}.base_grammar_backend:BaseGrammarBackend.get_cached_or_future_value": ("key", "require_reasoning"),
    f"{_CONSTRAINED}.base_grammar_backend:BaseGrammarBackend.set_cache": ("key", "value"),
    f"{_CONSTRAINED}.base_grammar_backend:BaseGrammarObject.finished": (),
    f"{_CONSTRAINED}.torch_ops.token_filter_torch_ops:set_token_filter_torch": (),
    f"{_GATE}:ReasonerGrammarBackend._make_grammar_object": ("grammar", "reasoning"),
    f"{_GATE}:ReasonerGrammarObject._is_generation": (),
    "sglang.srt.managers.schedule_batch:FINISH_ABORT": ("message", "status_code", "err_type"),
    "sglang.srt.managers.schedule_batch:FINISH_MATCHED_TOKEN": ("matched",),
    "sglang.srt.runtime_context:get_serving": (),
}


def check_seams() -> None:
    for path, parameters in _FUNCTIONS.items():
        SEAMS.find(path, *parameters)

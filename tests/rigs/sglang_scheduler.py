"""The parts of SGLang's scheduler that deal with constraints, in this process and without a model."""

from __future__ import annotations

import os
from array import array
from importlib import import_module
from itertools import count
from types import SimpleNamespace

from .sglang_server import ENVIRONMENT

# SGLang reads these as it is imported. This process may still have to download the model.
os.environ.update({name: value for name, value in ENVIRONMENT.items() if name != "HF_HUB_OFFLINE"})
import_module(".sglang_cpu", __package__)

from sglang.srt.constrained.grammar_manager import GrammarManager  # noqa: E402
from sglang.srt.managers.schedule_batch import Req  # noqa: E402
from sglang.srt.managers.scheduler_components import batch_result_processor  # noqa: E402
from sglang.srt.plugins import load_plugins  # noqa: E402
from sglang.srt.runtime_context import get_context, get_parallel  # noqa: E402
from sglang.srt.sampling.sampling_batch_info import SamplingBatchInfo  # noqa: E402
from sglang.srt.sampling.sampling_params import SamplingParams  # noqa: E402
from sglang.srt.utils.hf_transformers_utils import get_tokenizer  # noqa: E402


class Scheduler:
    """`settings` are fields of `ServerArgs`. They hold for the whole process, until the next scheduler is made."""

    def __init__(self, model_folder, *, vocab_size=None, **settings):
        load_plugins()
        self.server_args = get_context().override_server_args(**settings).install()
        self.tokenizer = get_tokenizer(str(model_folder))
        self.vocab_size = vocab_size or len(self.tokenizer)
        self.ends = {self.tokenizer.eos_token_id}
        self.model_config = SimpleNamespace(vocab_size=self.vocab_size, hf_eos_token_id=self.ends, think_end_ids=None)
        self.dp_tp_group = SimpleNamespace(world_size=1, first_rank=0, is_first_rank=True)
        self.dp_tp_cpu_group = self.pp_group = None
        with get_parallel().override(pp_rank=0):
            self.manager = GrammarManager(self)
        self._numbers = count()

    def admit(self, *, thinks=False, **params):
        """A request whose constraint has been compiled or refused. Each scheduler gives out the same ids."""
        sampling = SamplingParams(**params)
        sampling.normalize(self.tokenizer)
        request = Req(str(next(self._numbers)), "", array("q", [0]), sampling, eos_token_ids=self.ends)
        request.tokenizer, request.require_reasoning = self.tokenizer, thinks
        with get_parallel().override(tp_rank=0):
            self.manager.process_req_with_grammar(request)
            while self.manager.has_waiting_grammars():
                self.manager.get_ready_grammar_requests()
        return request

    def masks(self, requests):
        """The `GrammarMask` of a step without drafts."""
        grammars = [request.grammar for request in requests]
        info = SimpleNamespace(grammars=grammars, temperatures=grammars, vocab_size=self.vocab_size, device="cpu")
        SamplingBatchInfo.update_regex_vocab_mask(info)
        return info.grammar_mask

    def commit(self, request, tokens):
        """What follows a step that has verified drafts."""
        kept = batch_result_processor.SchedulerBatchResultProcessor._accept_grammar_tokens(None, request, tokens)
        request.output_ids.extend(kept)
        request.update_finish_state(len(kept))
        request.grammar.finished = request.finished()

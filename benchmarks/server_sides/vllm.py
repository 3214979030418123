"""vLLM's structured-output manager, called as its scheduler calls it."""

import os
from functools import partial
from itertools import count

from rigs.vllm_server import ENVIRONMENT

os.environ.update(ENVIRONMENT, VLLM_LOGGING_LEVEL="CRITICAL")  # vLLM reads it as it is imported.

from vllm import EngineArgs, SamplingParams
from vllm.sampling_params import StructuredOutputsParams
from vllm.v1.engine import core
from vllm.v1.request import Request

BACKENDS = ("tabby", "xgrammar", "guidance")


class Side:
    def __init__(self, backend, model_folder, sequences):
        arguments = EngineArgs(model_folder, max_num_seqs=sequences, max_model_len=2048, enforce_eager=True)
        arguments.structured_outputs_config = type(arguments.structured_outputs_config)(backend=backend)
        self.backend = backend
        self.manager = core.StructuredOutputManager(arguments.create_engine_config())
        self.numbers = count()

    def start(self, schema):
        """A sequence under a schema, given as text. It raises if the backend refuses."""
        params = SamplingParams(max_tokens=2000, structured_outputs=StructuredOutputsParams(json=schema))
        params.update_from_generation_config({}, self.manager.tokenizer.eos_token_id)
        params.structured_outputs._backend = self.backend
        request = Request(str(next(self.numbers)), [0], params, None)
        self.manager.grammar_init(request)
        request.structured_output_request.grammar = request.structured_output_request._grammar.result()
        return request

    def batch(self, sequences):
        """A function, which alone is timed, that returns the batch's masks as an int32 array."""
        requests = {request.request_id: request for request in sequences}
        return partial(self.manager.grammar_bitmask, requests, list(requests), {})

    def accept(self, sequence, token):
        return self.manager.accept_tokens(sequence, [token])

"""SGLang's grammar manager and its masks for a batch, called as its scheduler calls them."""

import logging

from rigs.sglang_scheduler import Scheduler

BACKENDS = ("tabby", "xgrammar", "llguidance")

logging.disable(logging.ERROR)  # SGLang prints each schema that a backend refuses.


class Side:
    def __init__(self, backend, model_folder, sequences):
        self.scheduler = Scheduler(model_folder, grammar_backend=backend)

    def start(self, schema):
        request = self.scheduler.admit(json_schema=schema, max_new_tokens=2000)
        if request.grammar is None:
            raise ValueError(request.to_finish.message)
        return request

    def batch(self, sequences):
        return lambda: self.scheduler.masks(sequences).vocab_mask.numpy()

    def accept(self, sequence, token):
        sequence.grammar.accept_token(token)  # The others raise where ours keeps an error for later.
        return getattr(sequence.grammar, "_error", None) is None

"""JSON from ExLlamaV2's dynamic generator. The argument is a folder with a model that ExLlamaV2 can load.

python examples/with_exllamav2.py MODEL_FOLDER
"""

import sys

from exllamav2 import ExLlamaV2, ExLlamaV2Cache, ExLlamaV2Config, ExLlamaV2Tokenizer
from exllamav2.generator import ExLlamaV2DynamicGenerator
from pydantic import BaseModel

import tabby_grammar as tg


class Capital(BaseModel):
    city: str


config = ExLlamaV2Config(sys.argv[1])
model = ExLlamaV2(config)
cache = ExLlamaV2Cache(model, max_seq_len=2048, lazy=True)
model.load_autosplit(cache)
tokenizer = ExLlamaV2Tokenizer(config)
generator = ExLlamaV2DynamicGenerator(model, cache, tokenizer, max_batch_size=1, paged=False)

grammar = tg.ExLlamaV2Grammar()
grammar.add_json_schema_filter(Capital, model, tokenizer, max_tokens=24)
text = generator.generate("The capital of France, as JSON: ", 24, filters=grammar.filters, completion_only=True)
if grammar.error:
    raise grammar.error
print(text)

tg.clear_grammar_func_cache(tokenizer)  # when the model is unloaded

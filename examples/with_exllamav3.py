"""JSON from ExLlamaV3's generator. The argument is a folder with a model that ExLlamaV3 can load.

python examples/with_exllamav3.py MODEL_FOLDER
"""

import sys

from exllamav3 import Cache, Config, Generator, Model, Tokenizer
from pydantic import BaseModel

import tabby_grammar as tg


class Capital(BaseModel):
    city: str


config = Config.from_directory(sys.argv[1])
model = Model.from_config(config)
cache = Cache(model, max_num_tokens=2048)
model.load()
tokenizer = Tokenizer.from_config(config)
generator = Generator(model, cache, tokenizer)

grammar = tg.ExLlamaV3Grammar()
grammar.add_json_schema_filter(Capital, tokenizer, max_tokens=24)
text = generator.generate("The capital of France, as JSON: ", 24, filters=grammar.filters, completion_only=True)
if grammar.error:
    raise grammar.error
print(text)

tg.clear_grammar_func_cache(tokenizer)  # when the model is unloaded

"""JSON streamed from llama-cpp-python. The argument is any model in GGUF.

python examples/with_llamacpp.py MODEL.gguf
"""

import sys

from llama_cpp import Llama
from pydantic import BaseModel

import tabby_grammar as tg


class Capital(BaseModel):
    city: str


llama = Llama(sys.argv[1], verbose=False)
processor = tg.LlamaCppProcessor(tg.JsonSchema(Capital), llama, max_tokens=24)

for chunk in llama("The capital of France, as JSON: ", max_tokens=24, logits_processor=processor, stream=True):
    print(chunk["choices"][0]["text"], end="", flush=True)
print()
if processor.error:
    raise processor.error

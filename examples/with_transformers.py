"""One batch in transformers, with a different constraint for each prompt.

python examples/with_transformers.py HuggingFaceTB/SmolLM2-135M-Instruct
"""

import sys

from transformers import AutoModelForCausalLM, AutoTokenizer

import tabby_grammar as tg

tokenizer = AutoTokenizer.from_pretrained(sys.argv[1], padding_side="left")
model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype="float32")

city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
prompts = ["The capital of France, as JSON: ", "Is Paris in France? Answer:"]
constraints = [tg.JsonSchema(city), tg.Choice([" Yes", " No"])]

processor = tg.GrammarLogitsProcessor(constraints, tokenizer, max_tokens=24)
inputs = tokenizer(prompts, return_tensors="pt", padding=True)
output = model.generate(**inputs, logits_processor=[processor], max_new_tokens=24)

for row, outcome in zip(output[:, inputs.input_ids.shape[1] :], processor.outcomes(output), strict=True):
    if outcome.error:
        raise outcome.error
    print(tg.vocabulary_for(tokenizer).decode(row))

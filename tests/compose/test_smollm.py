"""A real model, through the transformers adapter."""

import json

import jsonschema
import pytest

import tabby_grammar as tg

TEXT = {"type": "string"}
WEATHER = {
    "type": "object",
    "properties": {"city": TEXT, "unit": {"enum": ["celsius", "fahrenheit"]}},
    "required": ["city", "unit"],
    "additionalProperties": False,
}
CLOCK = {"type": "object", "properties": {"zone": TEXT}, "required": ["zone"], "additionalProperties": False}
STORY = {"type": "object", "properties": {"story": TEXT, "title": TEXT}, "required": ["story", "title"]}


@pytest.fixture(scope="module")
def generate(smollm_dir):
    from transformers import AutoTokenizer

    from rigs.models import load_weights

    tokenizer = AutoTokenizer.from_pretrained(smollm_dir)
    model = load_weights(smollm_dir)

    def run(prompt, constraint, length, **options):
        """The grammar, the new token ids and the outcome."""
        compiled = tg.compile(constraint, tg.vocabulary_for(tokenizer))
        processor = tg.GrammarLogitsProcessor(compiled, **options)
        inputs = tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], add_generation_prompt=True, return_tensors="pt", return_dict=True
        )
        ids = model.generate(**inputs, logits_processor=[processor], max_new_tokens=length, do_sample=False)
        return compiled, ids[0, inputs["input_ids"].shape[1] :].tolist(), processor.outcomes(ids)[0]

    return run


def test_a_required_tool_call_parses_and_validates(generate):
    schemas = {"get_weather": WEATHER, "get_time": CLOCK}
    tools = [{"type": "function", "function": {"name": name, "parameters": schema}} for name, schema in schemas.items()]
    calls = tg.ToolCalls(tools, tool_choice="required", parallel=False)
    compiled, ids, outcome = generate("Call get_weather for the city Paris, in celsius.", calls, 100)
    assert outcome.complete
    (call,) = tg.parse(compiled, ids).calls
    jsonschema.validate(json.loads(call.arguments), schemas[call.name])


def test_a_run_that_is_cut_off_is_valid_with_the_budget(generate):
    prompt, length = "Write a long story about a lighthouse keeper, as JSON.", 32
    compiled, ids, outcome = generate(prompt, tg.JsonSchema(STORY), length)
    assert len(ids) == length and not outcome.complete
    with pytest.raises(ValueError, match="ends before"):
        tg.parse(compiled, ids)

    compiled, shaped_ids, outcome = generate(prompt, tg.JsonSchema(STORY), length, max_tokens=length)
    assert outcome.complete and outcome.was_shaped
    assert shaped_ids[-1] in compiled.vocabulary.eos_ids
    assert shaped_ids[:8] == ids[:8]
    jsonschema.validate(json.loads(compiled.vocabulary.decode(shaped_ids)), STORY)

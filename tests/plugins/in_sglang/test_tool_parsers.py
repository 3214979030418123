"""The constraints that SGLang's own tool parsers build, compiled by us and read back by them."""

from __future__ import annotations

import json
import random
import sys

import jsonschema
import numpy as np
import pytest

from rigs.sglang_scheduler import Scheduler

# isort: split
from sglang.srt.entrypoints.openai.protocol import ChatCompletionRequest
from sglang.srt.function_call.function_call_parser import FunctionCallParser

GREETING = {
    "type": "object",
    "properties": {"name": {"enum": ["Ada", "Bo"]}, "age": {"type": "integer", "minimum": 1, "maximum": 99}},
    "required": ["name", "age"],
    "additionalProperties": False,
}
TOOLS = [{"type": "function", "function": {"name": "greet", "parameters": GREETING, "strict": True}}]
LEFT_OUT = {
    "inkling": "Its tags name token ids of its own vocabulary.",
    "response_template": "It needs a checkpoint's template.",
    "kimi_k3": "Its tags may name tokens of its own vocabulary.",
}
PARSERS = {kind: name for name, kind in FunctionCallParser.ToolCallParserEnum.items() if name not in LEFT_OUT}
# SGLang's own tags for these admit calls that its parsers miss: without an opener, or with blanks after the name.
LOOSER_THAN_THEIR_PARSERS = ("deepseekv31", "gpt-oss", "glm47")


@pytest.fixture(scope="module")
def scheduler(model_dir):
    interval = sys.getswitchinterval()
    yield Scheduler(model_dir, grammar_backend="tabby")
    sys.setswitchinterval(interval)


def constraint_of(name, choice, thinks=False):
    """The parser, and the sampling parameters that its constraint becomes."""
    body = ChatCompletionRequest(messages=[{"role": "user", "content": "Hi"}], tools=TOOLS, tool_choice=choice)
    parser = FunctionCallParser(body.tools, name)
    params = body.to_sampling_params([], {}, parser.get_structure_constraint(body.tool_choice, False, thinks))
    kinds = ("json_schema", "structural_tag", "ebnf", "ebnf_full_assistant")
    return parser, {kind: params[kind] for kind in kinds if params.get(kind)}


def write_at_random(scheduler, request):
    draw = random.Random(0)
    while not request.finished():
        mask = scheduler.masks([request]).vocab_mask.numpy().view(np.uint8)
        scheduler.commit(request, [int(draw.choice(np.flatnonzero(np.unpackbits(mask, bitorder="little"))))])
    assert request.finished_reason.to_json()["type"] == "stop"
    return scheduler.tokenizer.decode(list(request.output_ids[:-1]))


@pytest.mark.parametrize("name", PARSERS.values())
def test_every_choice_of_tool_compiles(scheduler, name):
    for choice in "auto", "required", {"type": "function", "function": {"name": "greet"}}:
        for thinks in False, True:
            request = scheduler.admit(**constraint_of(name, choice, thinks)[1])
            assert request.to_finish is None, request.to_finish.message


@pytest.mark.parametrize("name", [name for name in PARSERS.values() if name not in LOOSER_THAN_THEIR_PARSERS])
def test_a_required_call_is_read_back(scheduler, name):
    parser, constraint = constraint_of(name, "required")
    if not constraint:
        pytest.skip("SGLang does not constrain this format")
    finish = {"grammar_options": {"finish_within_max_tokens": True}}
    text = write_at_random(scheduler, scheduler.admit(**constraint, max_new_tokens=250, custom_params=finish))
    if "json_schema" in constraint:
        jsonschema.validate(json.loads(text), json.loads(constraint["json_schema"]))
        return
    calls = parser.parse_non_stream(text)[1]
    assert calls, text
    for call in calls:
        assert call.name == "greet"
        jsonschema.validate(json.loads(call.parameters), GREETING)

"""The tags and grammars that vLLM's parsers build for other models than the one that we can run."""

from __future__ import annotations

import json

import pytest

from support import BYTE_EOS, BYTE_VOCABULARY, package_file
from tabby_grammar.plugins.compiler import PluginCompiler
from tabby_grammar.plugins.options import PluginOptions

CITY = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}, "required": ["city"]}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "parameters": CITY, "strict": True}},
    {"type": "function", "function": {"name": "clock", "parameters": {"type": "object", "properties": {}}}},
]


@pytest.fixture(scope="module")
def on_bytes():
    return PluginCompiler(BYTE_VOCABULARY, None, PluginOptions.read(""))


def takes(sequence, tokens):
    return sequence.allowed_prefix(tokens) == tokens


@pytest.mark.parametrize("choice", ["auto", "required", {"type": "function", "function": {"name": "weather"}}], ids=str)
def test_every_models_tag(on_bytes, choice):
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.tool_parsers.structural_tag_registry import SUPPORTED_STRUCTURAL_TAG_MODELS, get_model_structural_tag

    request = ChatCompletionRequest(messages=[], tools=TOOLS, tool_choice=choice)
    for model in sorted(SUPPORTED_STRUCTURAL_TAG_MODELS):
        tag = get_model_structural_tag(model, request.tools, request.tool_choice, reasoning=False)
        sequence = on_bytes.start("structural_tag", json.dumps(tag.model_dump()))
        if choice == "auto":
            assert takes(sequence, [*b"Hello"]), model
        else:
            assert not takes(sequence, [*b"Hello", BYTE_EOS]), model


def test_grammars_that_xgrammar_printed(on_bytes):
    import xgrammar
    from vllm.parser.abstract_parser import structured_outputs_to_format
    from vllm.sampling_params import StructuredOutputsParams

    # Cohere's parser sends its tools in this form.
    city = on_bytes.start("grammar", str(xgrammar.Grammar.from_json_schema(json.dumps(CITY))))
    assert takes(city, [*b'{"city": "Oslo"}', BYTE_EOS]) and not takes(city, [*b'{"city": 1}', BYTE_EOS])

    printed = structured_outputs_to_format(StructuredOutputsParams(grammar='start: "(" start? ")" | /[a-z]+/'))
    nested = on_bytes.start("structural_tag", json.dumps({"format": printed.model_dump()}))
    assert takes(nested, [*b"((ab))", BYTE_EOS]) and not takes(nested, [*b"((ab)", BYTE_EOS])


@pytest.mark.parametrize(("version", "markers"), [("v11", []), ("v13", ["[THINK]", "[/THINK]"])])
def test_mistrals_tokenizer_and_grammars(tmp_path, version, markers):
    from mistral_common.protocol.instruct.tool_calls import Tool, ToolChoiceEnum
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer
    from vllm.tokenizers.mistral import MistralTokenizer

    # The package has only an older Tekken, which gets the newer special tokens and fewer ordinary ones.
    tekken = json.loads(package_file("mistral_common", "data/tekken_240718.json").read_text(encoding="utf-8"))
    names = [*(token["token_str"].value for token in Tekkenizer.DEPRECATED_SPECIAL_TOKENS), "[ARGS]", "[CALL_ID]"]
    special = [{"rank": rank, "token_str": name, "is_control": True} for rank, name in enumerate(names + markers)]
    config = tekken["config"] | {"version": version, "default_vocab_size": 5000}
    (tmp_path / "tekken.json").write_text(
        json.dumps({"config": config, "vocab": tekken["vocab"][:4000], "special_tokens": special})
    )
    tokenizer = MistralTokenizer.from_pretrained(tmp_path)
    compiler, factory = PluginCompiler(tokenizer, None, PluginOptions.read("")), tokenizer.grammar_factory

    def spelt(*parts):
        known = names + markers
        return [
            t
            for part in parts
            for t in ([known.index(part)] if part in known else tokenizer.encode(part, add_special_tokens=False))
        ]

    for mode in ToolChoiceEnum.auto, ToolChoiceEnum.required:
        tools = [Tool.from_openai(tool) for tool in TOOLS]
        for schema in None, CITY:
            grammar = factory.get_lark_from_jinja(
                factory.select_jinja_template(),
                mode,
                tools,
                schema,
                parallel_tool_calls=True,
                json_only=False,
                force_tool_names=True,
            )
            sequence = compiler.start("grammar", grammar)
            assert takes(sequence, spelt("[TOOL_CALLS]", "weather", "[ARGS]", '{"city": "Oslo"}', "</s>"))
            assert not takes(sequence, spelt("[TOOL_CALLS]", "weather", "[ARGS]", '{"city": 1}', "</s>"))

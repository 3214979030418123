"""The formats of the known model families."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from weakref import WeakKeyDictionary

from ...vocabulary import Vocabulary
from .arguments import ARGUMENT_SYNTAXES as _SYNTAXES
from .formats import ARGUMENTS, CALL_ID, GAP, NAME, ToolFormat

THINK = ("<think>", "</think>")
_BAR, _SPACE = "\N{FULLWIDTH VERTICAL LINE}", "\N{LOWER ONE EIGHTH BLOCK}"
_QUOTED_NAME = f'"{NAME}"'


def _json(**members: str) -> str:
    return "{~" + "~,~".join(f'"{key}"~:~{value}' for key, value in members.items()) + "~}"


_JSON_CALL = _json(name=_QUOTED_NAME, arguments=ARGUMENTS)


def _json_list(start: str, end: str, call: str = _JSON_CALL) -> ToolFormat:
    return ToolFormat(call=call, opening=f"{start}~[~", separator="~,~", closing=f"~]~{end}" if end else "~]")


def _deepseek(words: str) -> str:
    return f"<{_BAR}{words.replace(' ', _SPACE)}{_BAR}>"


def _deepseek_json(call: str) -> ToolFormat:
    return ToolFormat(
        call=_deepseek("tool call begin") + call + _deepseek("tool call end"),
        opening=_deepseek("tool calls begin") + GAP,
        closing=GAP + _deepseek("tool calls end"),
        reasoning=THINK,
    )


def _invokes(prefix: str, section: str, syntax: str) -> ToolFormat:
    return ToolFormat(
        call=f'<{prefix}invoke name="$name">$arguments~</{prefix}invoke>',
        opening=f"<{section}>~",
        closing=f"~</{section}>~",
        arguments=_SYNTAXES[syntax],
        reasoning=THINK,
    )


def _key_value_section(affixed: str, after_name: str, syntax: str) -> ToolFormat:
    call, calls, think = map(affixed.format, ("tool_call", "tool_calls", "think"))
    return ToolFormat(
        call=f"<{call}>$name{after_name}$arguments~</{call}>",
        opening=f"<{calls}>~",
        closing=f"~</{calls}>~",
        arguments=_SYNTAXES[syntax],
        reasoning=(f"<{think}>", f"</{think}>"),
    )


_HERMES = ToolFormat(call=f"<tool_call>~{_JSON_CALL}~</tool_call>", closing=GAP, reasoning=THINK)
_FUNCTION = "<function=$name>$arguments~</function>"
_DSML = f"{_BAR}DSML{_BAR}"
_MINIMAX = "]<]minimax[>["
_ASSISTANT = "<|start|>assistant"
_PYTHONIC = ToolFormat(
    call="$name$arguments", opening="[~", separator="~,~", closing="~]", arguments=_SYNTAXES["python"], after_text=False
)

# Where several read a template's turns back, the first is taken.
TOOL_FORMATS: Mapping[str, ToolFormat] = MappingProxyType(
    {
        "hermes": _HERMES,
        "qwen": _HERMES,
        # Hermes 2 was trained to write the arguments first.
        "hermes-2": replace(
            _HERMES, variants=(f"<tool_call>~{_json(arguments=ARGUMENTS, name=_QUOTED_NAME)}~</tool_call>",)
        ),
        "llama3": ToolFormat(
            call=_json(name=_QUOTED_NAME, parameters=ARGUMENTS),
            variants=(_json(type='"function"', name=_QUOTED_NAME, parameters=ARGUMENTS),),
            opening="<|python_tag|>~",
            separator=";~",
            bare_calls=None,
            after_text=False,
        ),
        "mistral": replace(
            _json_list("[TOOL_CALLS]", ""), variants=(_json(name=_QUOTED_NAME, arguments=ARGUMENTS, id=f'"{CALL_ID}"'),)
        ),
        # Tokenizer v11 differs from v13 only by the id.
        "mistral-v13": ToolFormat(
            call="[TOOL_CALLS]~$name[ARGS]~$arguments",
            variants=("[TOOL_CALLS]~$name[CALL_ID]$id[ARGS]~$arguments",),
            closing=GAP,
            reasoning=("[THINK]", "[/THINK]"),
        ),
        "json": ToolFormat(
            call=_JSON_CALL, opening="[~", separator="~,~", closing="~]", bare_calls=1, after_text=False
        ),
        "granite-3": _json_list("<|tool_call|>", ""),
        "nemotron-2": replace(_json_list("<TOOLCALL>", "</TOOLCALL>"), reasoning=THINK),
        "apertus": replace(
            _json_list("<|tools_prefix|>", "<|tools_suffix|>", _json(**{NAME: ARGUMENTS})),
            reasoning=("<|inner_prefix|>", "<|inner_suffix|>"),
            call_in_reasoning="<|tools_prefix|>",
        ),
        "command-r7b": replace(
            _json_list(
                "<|START_ACTION|>",
                "<|END_ACTION|>",
                _json(tool_call_id=f'"{CALL_ID}"', tool_name=_QUOTED_NAME, parameters=ARGUMENTS),
            ),
            id_pattern="[0-9]{1,6}",
            reasoning=("<|START_THINKING|>", "<|END_THINKING|>"),
            content_starts=("<|START_RESPONSE|>",),
            content_end="<|END_RESPONSE|>",
        ),
        "deepseek-r1": _deepseek_json(f"function{_deepseek('tool sep')}$name~```json~$arguments~```~"),
        "deepseek-v3.1": _deepseek_json(f"$name{_deepseek('tool sep')}~$arguments~"),
        "kimi-k2": ToolFormat(
            call="<|tool_call_begin|>~functions.$name:$index~<|tool_call_argument_begin|>~$arguments~<|tool_call_end|>",
            opening="<|tool_calls_section_begin|>~",
            closing="~<|tool_calls_section_end|>",
            id_text="functions.$name:$index",
            reasoning=THINK,
        ),
        "solar": ToolFormat(
            call="<|tool_call:begin|>$id<|tool_call:name|>$name<|tool_call:args|>$arguments<|tool_call:end|>",
            opening="<|tool_calls|>",
            id_pattern="[A-Za-z0-9_-]{1,64}",
            reasoning=("<|think|>", "<|end|><|begin|>assistant"),
            content_starts=("<|content|>",),
            content_end="<|end|>",
            next_message="<|begin|>assistant",
            end_tokens=("<|calls|>", "<|flush|>"),
        ),
        "functionary-3.1": ToolFormat(call="<function=$name>~$arguments~</function>", closing=GAP),
        "functionary-3.2": ToolFormat(
            call="$name\n$arguments", separator="~>>>", content_starts=("all\n",), next_message=">>>"
        ),
        "harmony": ToolFormat(
            call="<|channel|>commentary to=functions.$name~<|constrain|>json<|message|>$arguments",
            variants=(
                "<|channel|>commentary to=functions.$name json<|message|>$arguments",
                "<|channel|>commentary to=functions.$name<|message|>$arguments",
                "<|channel|>analysis to=functions.$name~<|constrain|>json<|message|>$arguments",
                " to=functions.$name<|channel|>commentary json<|message|>$arguments",
                " to=functions.$name<|channel|>commentary~<|constrain|>json<|message|>$arguments",
            ),
            parallel=False,
            reasoning=("<|channel|>analysis<|message|>", f"<|end|>{_ASSISTANT}"),
            content_starts=tuple(
                f"<|channel|>{channel}<|message|>"
                for channel in ("final", "final <|constrain|>json", "final <|constrain|>JSON", "commentary")
            ),
            content_end="<|end|>",
            next_message=_ASSISTANT,
            end_tokens=("<|call|>", "<|return|>"),
        ),
        "inkling": ToolFormat(
            call=f"$name<|content_invoke_tool_json|>{_json(name=_QUOTED_NAME, args=ARGUMENTS)}<|end_message|>",
            separator="<|message_model|>",
            reasoning=("<|content_thinking|>", "<|end_message|><|message_model|>"),
            content_starts=("<|content_text|>",),
            content_end="<|end_message|>",
            next_message="<|message_model|>",
            end_tokens=("<|content_model_end_sampling|>",),
        ),
        "qwen-xml": ToolFormat(
            call=f"<tool_call>~{_FUNCTION}~</tool_call>",
            # Qwen3-Coder often leaves out the first tag.
            variants=(f"{_FUNCTION}~</tool_call>", _FUNCTION),
            closing=GAP,
            arguments=_SYNTAXES["qwen_xml"],
            reasoning=THINK,
            call_in_reasoning="<tool_call>\n<function=",
        ),
        "seed-oss": ToolFormat(
            call=f"<seed:tool_call>~{_FUNCTION}~</seed:tool_call>",
            closing=GAP,
            arguments=_SYNTAXES["seed_xml"],
            reasoning=("<seed:think>", "</seed:think>"),
        ),
        "glm": ToolFormat(
            call="<tool_call>$name$arguments~</tool_call>", closing=GAP, arguments=_SYNTAXES["glm_xml"], reasoning=THINK
        ),
        "hy3": _key_value_section("{}:opensource", "<tool_sep:opensource>", "hy3_xml"),
        "k2-horizon": _key_value_section("ifm|{}", "", "k2_horizon_xml"),
        "minimax-m2": _invokes("", "minimax:tool_call", "minimax_xml"),
        "minimax-m3": ToolFormat(
            call=f'{_MINIMAX}<invoke name="$name">$arguments~{_MINIMAX}</invoke>',
            opening=f"{_MINIMAX}<tool_call>~",
            closing=f"~{_MINIMAX}</tool_call>~",
            arguments=_SYNTAXES["minimax_m3_xml"],
            reasoning=("<mm:think>", "</mm:think>"),
        ),
        "deepseek-v3.2": _invokes(_DSML, f"{_DSML}function_calls", "deepseek_xml"),
        "deepseek-v4": _invokes(_DSML, f"{_DSML}tool_calls", "deepseek_xml"),
        "deepseek-v4.1": _invokes(f"{_DSML} ", f"{_DSML} calls", "deepseek_v4_1_xml"),
        "muse": ToolFormat(
            call=' to=$name<|message|><atem:function_calls>~<atem:invoke name="$name">$arguments'
            "~</atem:invoke>~</atem:function_calls>",
            separator=f"<|eom|>{_ASSISTANT}",
            arguments=_SYNTAXES["muse_xml"],
            reasoning=(" to=self<|message|>", f"<|eom|>{_ASSISTANT}"),
            content_starts=(" to=user<|message|>", "<|message|>"),
            content_end="<|eom|>",
            next_message=_ASSISTANT,
            end_tokens=("<|eot|>", "<|eom|>"),
        ),
        "minicpm5": ToolFormat(
            call='<function name="$name">$arguments~</function>',
            closing=GAP,
            arguments=_SYNTAXES["minicpm_xml"],
            reasoning=THINK,
        ),
        "kimi-k3": ToolFormat(
            call='<|open|>call tool="$name" index="$index"<|sep|>$arguments<|close|>call<|sep|>',
            opening="<|open|>tools<|sep|>",
            separator="",
            closing="<|close|>tools<|sep|>",
            arguments=_SYNTAXES["kimi_k3_xml"],
            reasoning=("<|open|>think<|sep|>", "<|close|>think<|sep|>"),
            content_starts=("<|open|>response<|sep|>",),
            content_end="<|close|>response<|sep|>",
            end_tokens=("<|close|>message<|sep|>",),
        ),
        "gemma-4": ToolFormat(
            call="<|tool_call>call:$name$arguments<tool_call|>",
            arguments=_SYNTAXES["gemma"],
            reasoning=("<|channel>thought\n", "<channel|>"),
            end_tokens=("<|tool_response>",),
        ),
        "function-gemma": ToolFormat(
            call="<start_function_call>call:$name$arguments<end_function_call>",
            arguments=_SYNTAXES["function_gemma"],
            end_tokens=("<start_function_response>",),
        ),
        "pythonic": _PYTHONIC,
        "lfm2": replace(
            _PYTHONIC,
            opening="<|tool_call_start|>~[~",
            closing="~]~<|tool_call_end|>",
            after_text=True,
            reasoning=THINK,
        ),
    }
)

# In order: a model tuned for Hermes keeps the tokens of its base model.
TELLTALES = {
    "hermes": b"<tool_call>",
    "mistral-v13": b"[ARGS]",
    "mistral": b"[TOOL_CALLS]",
    "llama3": b"<|python_tag|>",
}

_MARKERS = frozenset({*TELLTALES.values(), *(form.markers[0].encode() for form in TOOL_FORMATS.values())})
_FOUND: WeakKeyDictionary[Vocabulary, frozenset[bytes]] = WeakKeyDictionary()


def marker_tokens(vocabulary: Vocabulary) -> frozenset[bytes]:
    """The telltales and call markers that are tokens. A server asks at each request."""
    if vocabulary not in _FOUND:
        _FOUND[vocabulary] = _MARKERS.intersection(vocabulary.tokens)
    return _FOUND[vocabulary]

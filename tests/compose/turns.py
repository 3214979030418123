"""A turn of each model family, written out, and the tools that it calls."""

import json
import re
from dataclasses import dataclass

from tabby_grammar.compose import TOOL_FORMATS

NOTE = {
    "type": "object",
    "properties": {"text": {"type": "string"}, "count": {"type": "integer"}},
    "required": ["text", "count"],
}
TOOLS = [
    {"type": "function", "function": {"name": "note", "parameters": NOTE}},
    {"type": "function", "function": {"name": "note_all"}},
    {"type": "function", "function": {"name": "no"}},
]
CALLS = [("note", {"text": "123", "count": 42}), ("note_all", {})]
THOUGHT, WORDS = "Hm, é < 2.", "Ça va <b>."

_J = json.dumps(CALLS[0][1])
_BAR = "\N{FULLWIDTH VERTICAL LINE}"


@dataclass(frozen=True)
class Family:
    first: str
    """Up to the end of the first call."""
    second: str
    closing: str = ""
    thinking: str = ""
    words: str = "{}"
    before_calls: str | None = "{}"
    """Words that calls follow."""
    ids: tuple[str | None, ...] = (None, None)

    @property
    def calls(self):
        return self.first + self.second + self.closing


def _named(name, arguments, key="arguments"):
    return f'{{"name": "{name}", "{key}": {arguments}}}'


def _deepseek(text):
    return re.sub(r"<([a-z ]+)>", lambda m: f"<{_BAR}{m[1].replace(' ', chr(0x2581))}{_BAR}>", text)


def _dsml(section, space=""):
    text = (
        f'<@{section}>\n<@invoke name="note">\n<@parameter name="text" string="true">123</@parameter>\n'
        '<@parameter name="count" string="false">42</@parameter>\n</@invoke>',
        '\n<@invoke name="note_all">\n\n</@invoke>',
        f"\n</@{section}>",
    )
    return Family(*(part.replace("@", f"{_BAR}DSML{_BAR}{space}") for part in text), _THINK)


def _key_values(affix, after_name):
    text = (
        f"<tool_calls>\n<tool_call>note{after_name}\n{_GLM}</tool_call>",
        f"\n<tool_call>note_all{after_name}\n</tool_call>",
        "\n</tool_calls>",
        _THINK,
    )
    return Family(*(re.sub(r"(</?)(\w+)>", affix, part) for part in text))


def _minimax(*parts):
    return [part.replace("<", "]<]minimax[>[<") for part in parts]


_ONE, _TWO = _named("note", _J), _named("note_all", "{}")
_THINK = "<think>{}</think>\n\n"
_HERMES = Family(f"<tool_call>\n{_ONE}\n</tool_call>", f"\n<tool_call>\n{_TWO}\n</tool_call>", "", _THINK)
_GLM = "<arg_key>text</arg_key>\n<arg_value>123</arg_value>\n<arg_key>count</arg_key>\n<arg_value>42</arg_value>\n"
_NEXT = "<|start|>assistant"

FAMILIES = {
    "hermes": _HERMES,
    "qwen": _HERMES,
    "hermes-2": Family(f'<tool_call>{{"arguments": {_J}, "name": "note"}}</tool_call>', _HERMES.second),
    "llama3": Family(
        _named("note", _J, "parameters"), "; " + _named("note_all", "{}", "parameters"), before_calls=None
    ),
    "mistral": Family(f'[TOOL_CALLS][{_ONE[:-1]}, "id": "abcDEF234"}}', f", {_TWO}", "]", ids=("abcDEF234", None)),
    "mistral-v13": Family(
        f"[TOOL_CALLS]note[CALL_ID]abcDEF234[ARGS]{_J}",
        "[TOOL_CALLS]note_all[ARGS]{}",
        thinking="[THINK]{}[/THINK]",
        ids=("abcDEF234", None),
    ),
    "json": Family(f"[{_ONE}", f",{_TWO}", "]", before_calls=None),
    "granite-3": Family(f"<|tool_call|>[{_ONE}", f", {_TWO}", "]"),
    "nemotron-2": Family(f"<TOOLCALL>[{_ONE}", f", {_TWO}", "]</TOOLCALL>", _THINK),
    "apertus": Family(
        f'<|tools_prefix|>[{{"note": {_J}}}',
        ', {"note_all": {}}',
        "]<|tools_suffix|>",
        "<|inner_prefix|>{}<|inner_suffix|>",
    ),
    "command-r7b": Family(
        f'<|START_ACTION|>[\n    {{"tool_call_id": "0", "tool_name": "note", "parameters": {_J}}}',
        ',\n    {"tool_call_id": "1", "tool_name": "note_all", "parameters": {}}',
        "\n]<|END_ACTION|>",
        "<|START_THINKING|>{}<|END_THINKING|>",
        "<|START_RESPONSE|>{}<|END_RESPONSE|>",
        "<|START_RESPONSE|>{}<|END_RESPONSE|>",
        ("0", "1"),
    ),
    "deepseek-r1": Family(
        _deepseek(f"<tool calls begin><tool call begin>function<tool sep>note\n```json\n{_J}\n```<tool call end>"),
        _deepseek("\n<tool call begin>function<tool sep>note_all\n```json\n{}\n```<tool call end>"),
        _deepseek("<tool calls end>"),
        _THINK,
    ),
    "deepseek-v3.1": Family(
        _deepseek(f"<tool calls begin><tool call begin>note<tool sep>{_J}<tool call end>"),
        _deepseek("<tool call begin>note_all<tool sep>{}<tool call end>"),
        _deepseek("<tool calls end>"),
        _THINK,
    ),
    "kimi-k2": Family(
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.note:7"
        f"<|tool_call_argument_begin|>{_J}<|tool_call_end|>",
        "<|tool_call_begin|>functions.note_all:8<|tool_call_argument_begin|>{}<|tool_call_end|>",
        "<|tool_calls_section_end|>",
        _THINK,
        ids=("functions.note:7", "functions.note_all:8"),
    ),
    "solar": Family(
        f"<|tool_calls|><|tool_call:begin|>a_1<|tool_call:name|>note<|tool_call:args|>{_J}<|tool_call:end|>",
        "<|tool_call:begin|>b<|tool_call:name|>note_all<|tool_call:args|>{}<|tool_call:end|>",
        "<|calls|>",
        "<|think|>{}<|end|><|begin|>assistant",
        "<|content|>{}<|end|>",
        "<|content|>{}<|end|><|begin|>assistant",
        ("a_1", "b"),
    ),
    "functionary-3.1": Family(f"<function=note>{_J}</function>", "<function=note_all>{}</function>"),
    "functionary-3.2": Family(f"note\n{_J}", ">>>note_all\n{}", words="all\n{}", before_calls="all\n{}>>>"),
    "harmony": Family(
        f"<|channel|>commentary to=functions.note <|constrain|>json<|message|>{_J}",
        "",
        "<|call|>",
        "<|channel|>analysis<|message|>{}<|end|>" + _NEXT,
        "<|channel|>final<|message|>{}<|return|>",
        "<|channel|>commentary<|message|>{}<|end|>" + _NEXT,
    ),
    "inkling": Family(
        f"note<|content_invoke_tool_json|>{_named('note', _J, 'args')}<|end_message|>",
        '<|message_model|>note_all<|content_invoke_tool_json|>{"name":"note_all","args":{}}<|end_message|>',
        "",
        "<|content_thinking|>{}<|end_message|><|message_model|>",
        "<|content_text|>{}<|end_message|>",
        "<|content_text|>{}<|end_message|><|message_model|>",
    ),
    "qwen-xml": Family(
        "<tool_call>\n<function=note>\n<parameter=text>\n123\n</parameter>\n<parameter=count>\n42\n</parameter>\n"
        "</function>\n</tool_call>",
        "\n<tool_call>\n<function=note_all>\n</function>\n</tool_call>",
        thinking=_THINK,
    ),
    "seed-oss": Family(
        "<seed:tool_call>\n<function=note>\n<parameter=text>123</parameter>\n<parameter=count>42</parameter>\n"
        "</function>\n</seed:tool_call>",
        "\n<seed:tool_call>\n<function=note_all>\n</function>\n</seed:tool_call>",
        thinking="<seed:think>{}</seed:think>\n",
    ),
    "glm": Family(f"<tool_call>note\n{_GLM}</tool_call>", "<tool_call>note_all</tool_call>", thinking=_THINK),
    "hy3": _key_values(r"\1\2:opensource>", "<tool_sep>"),
    "k2-horizon": _key_values(r"\1ifm|\2>", ""),
    "minimax-m2": Family(
        '<minimax:tool_call>\n<invoke name="note">\n<parameter name="text">123</parameter>\n'
        '<parameter name="count">42</parameter>\n</invoke>',
        '\n<invoke name="note_all">\n</invoke>',
        "\n</minimax:tool_call>",
        _THINK,
    ),
    "minimax-m3": Family(
        *_minimax(
            '<tool_call>\n<invoke name="note"><text>123</text><count>42</count></invoke>',
            '\n<invoke name="note_all"></invoke>',
            "\n</tool_call>",
        ),
        "<mm:think>{}</mm:think>",
    ),
    "deepseek-v3.2": _dsml("function_calls"),
    "deepseek-v4": _dsml("tool_calls"),
    "deepseek-v4.1": _dsml("calls", " "),
    "muse": Family(
        ' to=note<|message|><atem:function_calls>\n<atem:invoke name="note">\n'
        '<atem:parameter name="text">123</atem:parameter>\n<atem:parameter name="count">42</atem:parameter>\n'
        "</atem:invoke>\n</atem:function_calls>",
        f'<|eom|>{_NEXT} to=note_all<|message|><atem:function_calls>\n<atem:invoke name="note_all">\n'
        "</atem:invoke>\n</atem:function_calls>",
        "",
        " to=self<|message|>{}<|eom|>" + _NEXT,
        " to=user<|message|>{}",
        " to=user<|message|>{}<|eom|>" + _NEXT,
    ),
    "minicpm5": Family(
        '<function name="note"><param name="text">123</param><param name="count">42</param></function>',
        '\n<function name="note_all"></function>',
        thinking=_THINK,
    ),
    "kimi-k3": Family(
        '<|open|>tools<|sep|><|open|>call tool="note" index="1"<|sep|>'
        '<|open|>argument key="text" type="string"<|sep|>123<|close|>argument<|sep|>'
        '<|open|>argument key="count" type="number"<|sep|>42<|close|>argument<|sep|><|close|>call<|sep|>',
        '<|open|>call tool="note_all" index="2"<|sep|><|close|>call<|sep|>',
        "<|close|>tools<|sep|><|close|>message<|sep|>",
        "<|open|>think<|sep|>{}<|close|>think<|sep|>",
        "<|open|>response<|sep|>{}<|close|>response<|sep|><|close|>message<|sep|>",
        "<|open|>response<|sep|>{}<|close|>response<|sep|>",
    ),
    "gemma-4": Family(
        '<|tool_call>call:note{text:<|"|>123<|"|>,count:42}<tool_call|>',
        "<|tool_call>call:note_all{}<tool_call|>",
        "<|tool_response>",
        "<|channel>thought\n{}<channel|>",
    ),
    "function-gemma": Family(
        "<start_function_call>call:note{text:<escape>123<escape>,count:42}<end_function_call>",
        "<start_function_call>call:note_all{}<end_function_call>",
    ),
    "pythonic": Family("[note(text='123', count=42)", ", note_all()", "]", before_calls=None),
    "lfm2": Family('<|tool_call_start|>[note(text="123", count=42)', ", note_all()", "]<|tool_call_end|>", _THINK),
}
assert FAMILIES.keys() == TOOL_FORMATS.keys()


def turns_of(name):
    """Each kind of turn that a family has: the text, and its reasoning, content and calls."""
    family = FAMILIES[name]
    calls = CALLS if family.second else CALLS[:1]
    bodies = [(family.calls, "", calls), (family.first + family.closing, "", calls[:1])]
    bodies.append((family.words.format(WORDS), WORDS, []))
    if family.before_calls:
        bodies.append((family.before_calls.format(WORDS) + family.calls, WORDS, calls))
    for text, content, called in bodies:
        yield text, ("", content, called)
        if family.thinking:
            yield family.thinking.format(THOUGHT) + text, (THOUGHT, content, called)


def parts(turn):
    return turn.reasoning, turn.content, [(call.name, json.loads(call.arguments)) for call in turn.calls]

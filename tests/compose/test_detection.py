"""Finding a format from a chat template. The templates are built here, from literals."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jinja2
import pytest
from compose.marked import SPECIAL
from compose.turns import parts

import tabby_grammar as tg
from support import admits
from tabby_grammar.compose import TOOL_FORMATS, read_template
from tabby_grammar.compose.tools import rendering

END = "<|stop|>"
_BAR = "\N{FULLWIDTH VERTICAL LINE}"
_KINDS = (
    "{% macro kind(v) %}{{ 'string' if v is string else 'boolean' if v is boolean else 'number' if v is number "
    "else 'null' if v is none else 'object' if v is mapping else 'array' }}{% endmacro %}"
)
_SLOTS = {
    "NAME": "{{ c.function.name }}",
    "JSON": "{{ c.function.arguments | tojson }}",
    "ID": "{{ c.id }}",
    "COUNT": "{{ loop.index }}",
    "KEY": "{{ k }}",
    "RAW": "{{ v if v is string else v | tojson }}",
    "PRINTED": "{{ v }}",
    "QUOTED": "{{ v | tojson if v is string else v }}",
    "KIND": "{{ kind(v) }}",
    "FLAG": "{{ 'true' if v is string else 'false' }}",
    "WORDS": "{{ m.content or '' }}",
    "THOUGHT": "{{ m.reasoning_content or '' }}",
}


def each(argument, between=""):
    comma = f"{{{{ {between!r} if not loop.last }}}}"
    return f"{{% for k, v in c.function.arguments.items() %}}{argument}{comma}{{% endfor %}}"


def template(call, opening="", between="", closing="", *, thinking="", words="WORDS", opened="", macros="", **more):
    thinks = "true" if more.get("always_thinks") else "m.reasoning_content"
    says = "true" if more.get("always_says") else "m.content"
    source = (
        f"{_KINDS}{macros}<|tools|>{{{{ tools | tojson }}}}{END}{{% for m in messages %}}"
        f"{{% if m.role != 'assistant' %}}<|user|>WORDS{END}{{% else %}}{more.get('header', '<|model|>')}"
        f"{{% if {thinks} %}}{thinking}{{% endif %}}{{% if {says} %}}{words}{{% endif %}}"
        f"{{% if m.tool_calls %}}{{{{ {more.get('after_words', '')!r} if m.content }}}}{opening}"
        f"{{% for c in m.tool_calls %}}{call}{{{{ {between!r} if not loop.last }}}}{{% endfor %}}{closing}{{% endif %}}"
        f"{more.get('ending', '')}{END}{{% endif %}}{{% endfor %}}"
        f"{{% if add_generation_prompt %}}{more.get('header', '<|model|>')}{opened}{{% endif %}}"
    )
    source = re.sub(rf"(?<![A-Z_])({'|'.join(_SLOTS)})(?![A-Z_])", lambda slot: _SLOTS[slot[0]], source)
    # Jinja would take a brace before a tag for its own, and trim a newline after one.
    return re.sub(r"\{(?=\{[{%])", "{{ '{' }}", source).replace("\n", "{{ '\\n' }}")


def nested(opener, closer):
    def element(name, value):
        return f"{opener.format(name)}{{{{ tree({value}) }}}}{closer.format(name)}"

    return (
        f"{{% macro tree(x) %}}{{% if x is mapping %}}{{% for k, v in x.items() %}}{element('KEY', 'v')}{{% endfor %}}"
        f"{{% elif x is string %}}{{{{ x }}}}{{% elif x is iterable %}}{{% for v in x %}}{element('item', 'v')}"
        "{% endfor %}{% else %}{{ x | tojson }}{% endif %}{% endmacro %}"
    )


def braces(quote):
    return (
        "{% macro tree(x) %}{% if x is mapping %}{{% for k, v in x | dictsort %}KEY:{{ tree(v) }}"
        "{{ ',' if not loop.last }}{% endfor %}}{% elif x is string %}" + quote + "{{ x }}" + quote + "{% elif x is "
        "iterable %}[{% for v in x %}{{ tree(v) }}{{ ',' if not loop.last }}{% endfor %}]{% else %}{{ x | tojson }}"
        "{% endif %}{% endmacro %}"
    )


_TREE = "{{ tree(c.function.arguments) }}"
_THINK = {"thinking": "<think>THOUGHT</think>"}
_OPEN_THINK = {**_THINK, "opened": "<think>", "always_thinks": True}
_HERMES = '<tool_call>\n{"name": "NAME", "arguments": JSON}\n</tool_call>'
_PARAMETERS = each("<parameter=KEY>\nRAW\n</parameter>\n")
_PAIRS = each("<arg_key>KEY</arg_key>\n<arg_value>RAW</arg_value>\n")
_M, _D = "]<]minimax[>[", f"{_BAR}DSML{_BAR}"

KNOWN = {
    "hermes": template(_HERMES, between="\n", **_THINK),
    "qwen-xml": template(f"<tool_call>\n<function=NAME>\n{_PARAMETERS}</function>\n</tool_call>", **_OPEN_THINK),
    "glm": template(f"<tool_call>NAME\n{_PAIRS}</tool_call>", "\n", "\n", **_THINK, always_thinks=True),
    "deepseek-v4": template(
        f'<{_D}invoke name="NAME">\n'
        + each(f'<{_D}parameter name="KEY" string="FLAG">RAW</{_D}parameter>', "\n")
        + f"\n</{_D}invoke>\n",
        f"\n\n<{_D}tool_calls>\n",
        closing=f"</{_D}tool_calls>",
        **_OPEN_THINK,
    ),
    "minimax-m3": template(
        f'{_M}<invoke name="NAME">{_TREE}{_M}</invoke>\n',
        f"{_M}<tool_call>\n",
        closing=f"{_M}</tool_call>",
        thinking="{{ '<mm:think>' if m.reasoning_content }}THOUGHT</mm:think>",
        always_thinks=True,
        macros=nested(_M + "<{}>", _M + "</{}>"),
    ),
    "minicpm5": template(
        '<function name="NAME">' + each('<param name="KEY">PRINTED</param>') + "</function>", "", "\n", **_OPEN_THINK
    ),
    "kimi-k3": template(
        '<|open|>call tool="NAME" index="COUNT"<|sep|>'
        + each('<|open|>argument key="KEY" type="KIND"<|sep|>RAW<|close|>argument<|sep|>')
        + "<|close|>call<|sep|>",
        "<|open|>tools<|sep|>",
        closing="<|close|>tools<|sep|>",
        thinking="<|open|>think<|sep|>THOUGHT<|close|>think<|sep|>",
        words="<|open|>response<|sep|>WORDS<|close|>response<|sep|>",
        opened="<|open|>think<|sep|>",
        always_thinks=True,
        always_says=True,
        ending="<|close|>message<|sep|>",
    ),
    "inkling": template(
        'NAME<|content_invoke_tool_json|>{"name":"NAME","args":JSON}<|end_message|>',
        between="<|message_model|>",
        thinking="<|content_thinking|>THOUGHT<|end_message|><|message_model|>",
        words="<|content_text|>WORDS<|end_message|>",
        header="<|message_model|>",
        after_words="<|message_model|>",
        ending="<|content_model_end_sampling|>",
    ),
    "muse": template(
        ' to=NAME<|message|><atem:function_calls>\n<atem:invoke name="NAME">\n'
        + each('<atem:parameter name="KEY">RAW</atem:parameter>\n')
        + "</atem:invoke>\n</atem:function_calls>",
        between="<|eom|><|start|>assistant",
        thinking=" to=self<|message|>THOUGHT<|eom|><|start|>assistant",
        words=" to=user<|message|>WORDS",
        header="<|start|>assistant",
        after_words="<|eom|><|start|>assistant",
    ),
    "function-gemma": template(f"<start_function_call>call:NAME{_TREE}<end_function_call>", macros=braces("<escape>")),
    "lfm2": template(f"NAME({each('KEY=QUOTED', ', ')})", "<|tool_call_start|>[", ", ", "]<|tool_call_end|>"),
}

INVENTED = {
    "a list of JSON": template(
        '{"fn": "NAME", "with": JSON}', "<acts>[", ", ", "]</acts>", thinking="<hm>THOUGHT</hm>"
    ),
    "an id and a name before JSON": template("<|do|>ID<|as|>NAME<|on|>JSON<|done|>", "<|plan|>", "\n", "<|go|>"),
    "empty thinking before calls": template(
        "<do>NAME JSON</do>",
        "{% if not m.reasoning_content and not m.content %}<|hm|><|ah|>{% endif %}",
        thinking="<|hm|>THOUGHT<|ah|>",
    ),
    "wrapped words and open thinking": template(
        "<do>NAME JSON</do>", thinking="<|hm|>THOUGHT<|ah|>", words="<|say|>WORDS<|said|>", opened="<|hm|>"
    ),
    "arguments before the name": template('<do>{"input": JSON, "tool": "NAME"}</do>', between="\n"),
    "a new line between thinking and wrapped words": template(
        "<do>NAME JSON</do>", thinking="<hm>THOUGHT</hm>\n", words="<say>\nWORDS\n</say>"
    ),
    "new lines around wrapped words and calls": template(
        "\n<do>NAME JSON</do>\n", words="<say>\nWORDS\n</say>\n", **_OPEN_THINK
    ),
    "open thinking under a heading": template(
        "<do>NAME JSON</do>", thinking="# Notes:THOUGHT# Reply:", opened="# Notes:", always_thinks=True
    ),
    "a counter in each tag": template("<do_COUNT>NAME JSON</do_COUNT>", between="\n"),
    "the name as a tag": template("<NAME>\n" + each("<KEY>RAW</KEY>\n") + "</NAME>", "<all>\n", "\n", "\n</all>"),
    "flat tags": template("<use tool='NAME'>\n" + each("<arg id='KEY'>RAW</arg>\n") + "</use>", "", "\n", **_THINK),
    "padded tags": template(
        "<run=NAME>\n" + each("<in=KEY>\nPRINTED\n</in>\n") + "</run>", "<all>\n", "\n", "\n</all>"
    ),
    "keys as tags": template("<use>NAME\n" + each("<KEY>RAW</KEY>\n") + "</use>", between="\n"),
    "typed tags": template("<f n=NAME>" + each("<a n=KEY t=KIND>RAW</a>") + "</f>", **_OPEN_THINK),
    "a tag after the key": template(
        "<x:call>NAME<x:sep>\n" + each("<x:k>KEY</x:k>\n<x:v>RAW</x:v>\n") + "</x:call>\n",
        "<x:calls>\n",
        closing="</x:calls>",
        thinking="<x:think>THOUGHT</x:think>",
        opened="<x:think>",
        always_thinks=True,
    ),
    "nested tags": template(f'@@<go to="NAME">{_TREE}@@</go>', macros=nested("@@<{}>", "@@</{}>")),
    "bare keys": template(f"<|f>NAME{_TREE}<f|>", macros=braces("<|q|>")),
    "Python": template(f"NAME({each('KEY=QUOTED', ', ')})", "<py>", "\n", "</py>"),
    "messages": template(
        "<|to|>NAME<|body|>JSON",
        between="<|next|><|model|>",
        thinking="<|mull|>THOUGHT<|next|><|model|>",
        words="<|tell|>WORDS",
        after_words="<|next|><|model|>",
    ),
}

ROW = {"type": "object", "properties": {"k": {"type": "string"}, "n": {"type": "integer"}}}
EDIT = {
    "path": ({"type": "string"}, "é.py"),
    "code": ({"type": "string"}, '  if a < b:\n    print("x\\n")\n'),
    "zip": ({"type": "string"}, "123"),
    "ratio": ({"type": "number"}, -1.5),
    "dry": ({"type": "boolean"}, False),
    "rows": ({"type": "array", "items": ROW}, [{"k": "v w", "n": 1}, {"k": "true", "n": 2}]),
}
SCHEMA = {"type": "object", "properties": {key: each[0] for key, each in EDIT.items()}, "required": list(EDIT)}
TOOLS = [
    {"type": "function", "function": {"name": "fs.edit-file", "parameters": SCHEMA}},
    {"type": "function", "function": {"name": "fs"}},
]
CALLS = [("fs.edit-file", {key: each[1] for key, each in EDIT.items()}), ("fs", {})]


def check_turns(source):
    """Turns that are not the probes are admitted as the template renders them, and read back."""
    environment = jinja2.Environment()
    environment.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    render, question = environment.from_string(source).render, {"role": "user", "content": "Is <think> a tag?"}
    prompt = render(messages=[question], tools=TOOLS, add_generation_prompt=True)
    reply = tg.ChatReply(TOOLS, chat_template=source, prompt=prompt)
    assert reply.left_out == ()
    checked = 0
    for thought in ("", "Hm.") if "reasoning_content or" in source else ("",):
        for words, calls in [("", CALLS[:1]), ("", CALLS[1:]), ("", CALLS * 2), ("So.", []), ("So.", CALLS)]:
            called = [{"id": "abcDEF123", "function": {"name": name, "arguments": given}} for name, given in calls]
            message = {"role": "assistant", "reasoning_content": thought, "content": words, "tool_calls": called}
            whole = render(messages=[question, message], tools=TOOLS)
            if whole.startswith(prompt):
                text, checked = whole.removeprefix(prompt).removesuffix(END), checked + 1
                assert admits(reply, text), text
                reasoning, content, read = parts(tg.parse(reply, text))
                assert (reasoning, content.strip(), read) == (thought, words, calls)
                assert "-1.5" not in text or not admits(reply, text.replace("-1.5", "-x"))
    assert checked >= 5


@pytest.mark.parametrize("name", KNOWN)
def test_a_known_format_is_recognised(name):
    assert read_template(KNOWN[name]).format == TOOL_FORMATS[name]
    check_turns(KNOWN[name])


@pytest.mark.parametrize("name", INVENTED)
def test_an_unknown_format_is_inferred(name):
    assert read_template(INVENTED[name]).format not in (None, *TOOL_FORMATS.values())
    check_turns(INVENTED[name])


@pytest.mark.parametrize("argument", ['KEY="PRINTED"', "KEY=PRINTED"])
def test_python_calls_are_recognised_where_the_template_quotes_everything_or_nothing(argument):
    source = template(f"NAME({each(argument, ', ')})", "[", ", ", "]")
    assert read_template(source).format == TOOL_FORMATS["pythonic"]


def test_kimis_format_is_recognised_where_the_template_shows_the_id_and_no_name():
    call = "<|tool_call_begin|>ID<|tool_call_argument_begin|>JSON<|tool_call_end|>"
    source = template(call, "<|tool_calls_section_begin|>", "", "<|tool_calls_section_end|>")
    assert read_template(source).format == TOOL_FORMATS["kimi-k2"]


def test_a_word_that_begins_the_calls_may_still_be_said():
    source = template('{"tool": "NAME", "with": JSON}', "Action:\n```json\n[", ", ", "]\n```")
    check_turns(source)
    assert admits(tg.ChatReply(TOOLS, chat_template=source), "Action: none is needed.")


@pytest.mark.parametrize("argument", ['<a n="KEY">{{ v | tojson }}</a>', '<a t="KIND" n="KEY">RAW</a>'])
def test_a_guess_that_would_write_numbers_as_strings_is_not_taken(argument):
    assert read_template(template(f"<do>NAME{each(argument)}</do>")).format is None


def test_what_the_source_mentions_is_no_evidence():
    source = "{# [TOOL_CALLS] <|channel|> <function= #}{% if false %}<arg_key>{% endif %}" + KNOWN["hermes"]
    assert read_template({"default": "{{ 1 }}", "tool_use": source}).format == TOOL_FORMATS["hermes"]


def test_a_template_that_takes_one_call_allows_one():
    source = "{{ raise_exception('one') if (messages[-1].tool_calls or []) | length > 1 }}" + KNOWN["hermes"]
    reply, call = tg.ChatReply(TOOLS, chat_template=source), '<tool_call>{"name": "fs", "arguments": {}}</tool_call>'
    assert admits(reply, call) and not admits(reply, call * 2)


def test_a_template_that_knows_no_tools_takes_the_format_from_the_vocabulary():
    source = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"
    assert not read_template(source).lists_tools
    mistral = tg.Vocabulary([b"a", b"[TOOL_CALLS]", b""], eos_ids=[2])
    for choice in ("auto", "required"):
        for vocabulary, name in [(mistral, "mistral"), (SPECIAL.vocabulary, "hermes"), (None, "hermes")]:
            reply = tg.ChatReply(TOOLS, chat_template=source, vocabulary=vocabulary, tool_choice=choice)
            assert (reply.format, reply.left_out) == (TOOL_FORMATS[name], ())


def test_a_format_that_cannot_be_read_is_reported_or_refused():
    source = template("Calling NAME with {{ c.function.arguments.values() | join(' and ') }}.")
    reply = tg.ChatReply(TOOLS, chat_template=source)
    assert reply.is_free and [each.place for each in reply.left_out] == ["/tools"]
    strict = [{"type": "function", "function": {"name": "fs", "strict": True}}]
    for tools, choice in [(TOOLS, "required"), (strict, "auto")]:
        with pytest.raises(tg.UnsupportedFeature, match="format="):
            tg.ChatReply(tools, chat_template=source, tool_choice=choice)
    assert not tg.ChatReply(TOOLS, chat_template=source, format="glm").left_out


_DOUBLING = "{% set n = namespace(s='x') %}{% for i in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}"


@pytest.mark.parametrize(
    ("source", "failure"),
    [
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{% include 'pyproject.toml' %}", "no loader"),
        ("{% if %}", "Expected an expression"),
        ("{{ 'x' * 200000 }}", "writes too much"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
        pytest.param(_DOUBLING, "memory", marks=pytest.mark.skipif(sys.platform != "linux", reason="no memory limit")),
    ],
)
def test_a_template_is_confined(source, failure):
    assert failure in read_template(source).failure
    assert "cannot be rendered" in tg.ChatReply(TOOLS, chat_template=source).left_out[0].reason


def test_requests_that_come_together_share_one_rendering(monkeypatch):
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *args, **kwargs: started.append(1) or popen(*args, **kwargs))
    with ThreadPoolExecutor(4) as threads:
        facts = list(threads.map(read_template, ["{# together #}" + KNOWN["hermes"]] * 4))
    assert len(started) == 1 and {each.format for each in facts} == {TOOL_FORMATS["hermes"]}


def test_a_process_that_cannot_start_is_reported_and_tried_again(monkeypatch, tmp_path):
    source = "{# again #}" + KNOWN["hermes"]
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(tmp_path / "missing"))
        assert "no process" in tg.ChatReply(TOOLS, chat_template=source).left_out[0].reason
    assert read_template(source).format == TOOL_FORMATS["hermes"]


def test_a_template_that_never_ends_on_a_call_is_stopped(monkeypatch):
    monkeypatch.setattr(rendering, "_MOST_SECONDS", 1)
    loops = "{% for a in 'x' * 99999 %}{% for b in 'x' * 99999 %}{% endfor %}{% endfor %}"
    facts = read_template(f"{{% if messages[-1].tool_calls %}}{loops}{{% endif %}}" + KNOWN["hermes"])
    assert "too much time" in facts.failure

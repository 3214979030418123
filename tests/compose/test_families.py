"""Every family's turns: generated, parsed and streamed."""

import asyncio
import json
import random
import re
from functools import cache

import jsonschema
import pytest
from compose.turns import CALLS, FAMILIES, NOTE, THOUGHT, TOOLS, WORDS, parts, turns_of

import support
import tabby_grammar as tg
from tabby_grammar.api import ReplyReader

each_family = pytest.mark.parametrize("name", [name for name in FAMILIES if name != "qwen"])
# One of each syntax and of each kind of layout. The costlier tests leave the others to the slow run.
_TYPICAL = ("hermes", "mistral", "harmony", "qwen-xml", "kimi-k3", "minimax-m3", "gemma-4", "pythonic")
typical_first = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in _TYPICAL else pytest.mark.slow) for name in FAMILIES]
)

_BAR = "\N{FULLWIDTH VERTICAL LINE}"
# Which parts of the markers the makers' vocabularies have as tokens.
_TOKEN = re.compile(
    rf"\]<\]minimax\[>\[|{_BAR}DSML{_BAR}|<{_BAR}(?!DSML)[^<>]+>|<\|[^<>]+>|<\w+\|>|\[/?[A-Z_]+\]|<escape>"
    r"|</?(?:\w+[:|])?(?:think|tool_calls?|tool_sep|arg_key|arg_value|TOOLCALL|\w+_function_call)(?::\w+)?>"
)


@cache
def markers(name):
    return sorted({token for text, _ in turns_of(name) for token in _TOKEN.findall(text)})


class Spelling:
    """A vocabulary with markers as tokens of their own."""

    def __init__(self, tokens, encode, added, special):
        self._encode, self._ids = encode, {marker: len(tokens) + index for index, marker in enumerate(added)}
        self.eos = len(tokens) + len(added)
        special_ids = self._ids.values() if special else ()
        self.vocabulary = tg.Vocabulary(
            [*tokens, *map(str.encode, added), b"<eos>"], eos_ids=[self.eos], special_ids=special_ids
        )

    def encode(self, text):
        pieces = re.split(f"({_TOKEN.pattern})", text) if self._ids else [text]
        return [i for piece in pieces for i in ([self._ids[piece]] if piece in self._ids else self._encode(piece))]

    def admits(self, reply, text):
        matcher = tg.compile(reply, self.vocabulary).matcher()
        return all(map(matcher.accept, [*self.encode(text), self.eos]))


@cache
def in_bytes(name, kind):
    added = markers(name) if kind != "pieces" else []
    return Spelling([bytes([byte]) for byte in range(256)], str.encode, added, kind == "special")


def streamed(reply, pieces, **options):
    """What a client puts together, and the ids."""
    reader = ReplyReader(reply, **options)
    deltas = [*map(reader.feed, pieces[:-1]), LOOP.run_until_complete(reader.finish(pieces[-1]))]
    calls = []
    for call in (call for delta in deltas for call in delta.get("tool_calls", ())):
        if "id" in call:
            assert call["index"] == len(calls)
            calls.append([call["id"], call["function"]["name"], ""])
        calls[call["index"]][2] += call["function"]["arguments"]
    texts = ("".join(delta.get(key, "") for delta in deltas) for key in ("reasoning_content", "content"))
    return (*texts, [tuple(call[1:]) for call in calls]), [call[0] for call in calls]


def whole(turn):
    return turn.reasoning, turn.content, [(call.name, call.arguments) for call in turn.calls]


@pytest.fixture(autouse=True, scope="module")
def _one_loop():
    global LOOP
    LOOP = asyncio.new_event_loop()
    yield
    LOOP.close()


@each_family
@pytest.mark.parametrize("kind", ["special", "added", "pieces"])
def test_turns_are_generated_and_read_back(name, kind):
    spelling, reply = in_bytes(name, kind), tg.ChatReply(TOOLS, format=name)
    compiled = tg.compile(reply, spelling.vocabulary)
    for text, expected in turns_of(name):
        assert spelling.admits(reply, text), text
        assert parts(tg.parse(compiled, spelling.encode(text))) == expected
        assert parts(tg.parse(compiled, text)) == expected
    calls = tg.parse(reply, FAMILIES[name].calls).calls
    assert tuple(call.id for call in calls) == FAMILIES[name].ids[: len(calls)]


@each_family
def test_the_choice_and_the_schema_hold(name):
    spelling, family = in_bytes(name, "special"), FAMILIES[name]
    auto, required, none = (tg.ChatReply(TOOLS, format=name, tool_choice=c) for c in ("auto", "required", "none"))
    words, thinking = family.words.format(WORDS), family.thinking.format(THOUGHT)
    assert spelling.admits(required, thinking + family.calls)
    assert not spelling.admits(required, thinking + words)
    assert spelling.admits(none, thinking + words)
    assert not spelling.admits(none, family.calls)
    for right, wrong in [("42", "4x"), ("note", "nope"), ("count", "total")]:
        assert not spelling.admits(auto, family.calls.replace(right, wrong, 1))
    one_only = tg.ChatReply(TOOLS, format=name, parallel=False)
    assert spelling.admits(one_only, family.calls) == (not family.second)


@typical_first
def test_calls_or_a_constrained_answer(name):
    spelling, family = in_bytes(name, "special"), FAMILIES[name]
    reply = tg.ChatReply(TOOLS, format=name, answer=tg.JsonSchema(NOTE))
    answer = json.dumps({"text": "<|end|>", "count": 1}).replace("<", "(")
    thinking = family.thinking.format(THOUGHT)
    assert not spelling.admits(reply, thinking + family.words.format(WORDS))
    for text, content, count in [(family.words.format(answer), answer, 0), (family.first + family.closing, "", 1)]:
        assert spelling.admits(reply, thinking + text)
        turn = tg.parse(reply, thinking + text)
        assert parts(turn) == (thinking and THOUGHT, content, CALLS[:count])
        assert streamed(reply, list(thinking + text), stream_calls=True)[0] == whole(turn)


@typical_first
def test_streaming_agrees_with_parse_wherever_the_text_is_cut(name):
    reply = tg.ChatReply(TOOLS, format=name)
    texts = [text for text, _ in turns_of(name)]
    for text in texts:
        expected = whole(tg.parse(reply, text))
        cuts = [[text[:at], text[at:], ""] for at in range(len(text) + 1)] if text == texts[-1] else []
        for pieces in ([text], [*text, ""], *cuts):
            assert streamed(reply, pieces, stream_calls=True)[0] == expected
        read, ids = streamed(reply, list(text))
        assert read == expected
        assert all(own in (None, given) for own, given in zip(FAMILIES[name].ids, ids, strict=False))


@typical_first
def test_a_reply_that_is_cut_off_keeps_its_finished_calls(name):
    reply, family = tg.ChatReply(TOOLS, format=name), FAMILIES[name]
    for length in range(len(family.first), len(family.calls) + 1):
        _, content, calls = streamed(reply, [family.calls[:length]])[0]
        assert (content, calls[0][0]) == ("", "note")
        assert len(calls) == 1 or length > len(family.first) + len(family.second) // 3


@typical_first
def test_whatever_can_be_generated_is_read_alike_and_fits(name):
    """Walks that mostly follow a real turn, and now and then take any allowed token."""
    spelling, reply, chance = in_bytes(name, "special"), tg.ChatReply(TOOLS, format=name), random.Random(name)
    compiled = tg.compile(reply, spelling.vocabulary)
    for text, _ in [*turns_of(name)] * 2:
        matcher, ids = compiled.matcher(max_tokens=600), []
        wishes = spelling.encode(text)
        while not matcher.is_finished():
            allowed = [i for i in support.allowed_ids(matcher, spelling.vocabulary) if not 127 < i < 256]
            assert allowed, spelling.vocabulary.decode(ids, special=True)
            wishes = [i for i in wishes if not 127 < i < 256]
            wish = wishes[0] if wishes else spelling.eos
            follows = wish in allowed and chance.random() < 0.97
            ids.append(wish if follows else chance.choice([i for i in allowed if i > 255 or i in b' \n"}'] or allowed))
            wishes = wishes[follows or chance.random() < 0.3 :]
            assert matcher.accept(ids[-1])
        output = spelling.vocabulary.decode(ids[:-1], special=True)
        turn = tg.parse(compiled, ids)
        assert streamed(reply, [*output, ""], stream_calls=True)[0] == whole(turn), output
        for call in turn.calls:
            jsonschema.validate(json.loads(call.arguments), NOTE if call.name == "note" else {"maxProperties": 0})


def test_arguments_stream_as_json_while_they_are_written():
    reader = ReplyReader(tg.ChatReply(TOOLS, format="qwen-xml"), stream_calls=True)
    [first] = reader.feed("<tool_call>\n<function=note>\n<parameter=text>\nSay")["tool_calls"]
    assert (first["type"], first["function"]["name"]) == ("function", "note")
    assert first["function"]["arguments"].endswith('"Say')
    assert reader.feed(' "hi"') == {"tool_calls": [{"index": 0, "function": {"arguments": ' \\"hi\\"'}}]}
    assert reader.finished_calls == 0


@pytest.mark.parametrize("name", ["muse", "inkling"])
def test_a_name_that_is_written_twice_must_agree(name):
    text = FAMILIES[name].second.partition(tg.ChatReply(format=name).format.separator)[2]
    assert support.admits(tg.ChatReply(TOOLS, format=name), text)
    assert not support.admits(tg.ChatReply(TOOLS, format=name), text.replace("note_all", "no", 1))


@pytest.mark.parametrize("special", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_llama_3s_tokens_with_markers_added(special):
    """Real tokens span the ends of names, values and tags."""
    names = ["hermes", "qwen-xml", "glm", "harmony", "gemma-4", "deepseek-v4", "kimi-k3", "minimax-m3", "lfm2"]
    encoding = support.llama3_encoding()
    tokens = [encoding.decode_single_token_bytes(token_id) for token_id in range(128_000)]
    spelling = Spelling(tokens, encoding.encode_ordinary, sorted({m for n in names for m in markers(n)}), special)
    for name in names:
        compiled = tg.compile(tg.ChatReply(TOOLS, format=name), spelling.vocabulary)
        text, expected = [*turns_of(name)][-1]
        matcher, ids = compiled.matcher(), spelling.encode(text)
        for token_id in [*ids, spelling.eos]:
            assert token_id in support.allowed_ids(matcher, spelling.vocabulary) and matcher.accept(token_id)
        assert parts(tg.parse(compiled, ids)) == expected


def test_mistrals_own_tokenizer_writes_what_is_admitted():
    from mistral_common.protocol.instruct.messages import AssistantMessage
    from mistral_common.protocol.instruct.tool_calls import FunctionCall, ToolCall
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    writer = MistralTokenizer.v3(is_tekken=True).instruct_tokenizer
    call = ToolCall(id="abcDEF234", function=FunctionCall(name="note", arguments=json.dumps(CALLS[0][1])))
    ids = writer.encode_assistant_message(AssistantMessage(tool_calls=[call]), False)
    vocabulary = tg.vocabulary_for(writer.tokenizer)
    compiled = tg.compile(tg.ChatReply(TOOLS, vocabulary=vocabulary), vocabulary)
    assert ids[0] in vocabulary.special_ids and all(map(compiled.matcher().accept, ids))
    turn = tg.parse(compiled, ids)
    assert (parts(turn), turn.calls[0].id) == (("", "", CALLS[:1]), "abcDEF234")


def test_an_end_token_of_the_format_ends_the_generation():
    tokens = [*(bytes([byte]) for byte in range(256)), *map(str.encode, markers("harmony"))]
    ids = {token.decode(): index for index, token in enumerate(tokens) if index > 255}
    vocabulary = tg.Vocabulary(tokens, eos_ids=[ids["<|call|>"], ids["<|return|>"]], special_ids=ids.values())
    compiled, spelling = tg.compile(tg.ChatReply(TOOLS, format="harmony"), vocabulary), in_bytes("harmony", "special")
    for text, expected in turns_of("harmony"):
        matcher = compiled.matcher()
        assert all(map(matcher.accept, spelling.encode(text))) and matcher.is_finished()
        assert parts(tg.parse(compiled, text)) == expected

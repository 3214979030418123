"""Log probabilities through the real client, against a pass of the same tiny model with no mask."""

import openai
import pytest
import torch
import transformers
from fastapi.testclient import TestClient

import tabby_grammar as tg
from tabby_grammar.server.app import create_app
from tabby_grammar.server.pacing import DraftRecord, Pacer
from tabby_grammar.server.runner import Job, Sampling
from tabby_grammar.server.sequence import RunningSequence
from tabby_grammar.server.settings import Settings
from tabby_grammar.server.transformers_model import TransformersModel

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # What the client says of /v1/completions.

ASK = [{"role": "user", "content": "Count."}]
TEXT = "one two 🦜 three four five"
FIXED = {"model": "any", "max_tokens": 40, "extra_body": {"regex": TEXT}}
SAMPLED = {"temperature": 2, "presence_penalty": 1, "seed": 1}


@pytest.fixture(scope="module")
def tokenizer(smollm_dir):
    return transformers.AutoTokenizer.from_pretrained(smollm_dir)


@pytest.fixture(scope="module")
def model(tokenizer):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), eos_token_id=2, initializer_range=0.5, **sizes)
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


@pytest.fixture(scope="module")
def folder(model, tokenizer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def client(folder):
    with TestClient(create_app(Settings(model=folder))) as http:
        yield openai.OpenAI(base_url="http://testserver/v1", api_key="none", http_client=http)


@pytest.fixture
def sequences(monkeypatch):
    """Each sequence, with the most tokens that it took from one pass. Every draft is sent, whatever the clock says."""
    seen, advance = {}, RunningSequence.advance

    def watched(sequence, *arguments):
        progress = advance(sequence, *arguments)
        seen[sequence] = max(seen.get(sequence, 0), len(progress))
        return progress

    monkeypatch.setattr(RunningSequence, "advance", watched)
    monkeypatch.setattr(Pacer, "width", lambda _, drafts: 1 + max(length for length, _ in drafts))
    monkeypatch.setattr(Pacer, "note", lambda *_: None)
    monkeypatch.setattr(DraftRecord, "can_afford_draft", lambda _: True)
    return seen


def unmasked(model, sequence):
    """The log probability of each written token but the end, and all those of its row."""
    prompt, written = list(sequence.job.prompt_ids), sequence.token_ids[:-1]
    with torch.inference_mode():
        rows = model(torch.tensor([prompt + written])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)
    return pytest.approx(rows[range(len(written)), written].tolist(), abs=1e-3), rows


@pytest.mark.parametrize("stream", [False, True])
def test_chat_has_the_models_own_figures_for_drafted_and_sampled_tokens(client, model, sequences, stream):
    options = {"messages": ASK, "logprobs": True, "top_logprobs": 3, "n": 4, **SAMPLED, **FIXED}
    if stream:
        with client.chat.completions.stream(**options) as events:
            choices = events.get_final_completion().choices
    else:
        choices = client.chat.completions.create(**options).choices
    assert max(sequences.values()) > 1
    for choice, sequence in zip(choices, sequences, strict=True):
        entries, (chosen, rows) = choice.logprobs.content, unmasked(model, sequence)
        assert b"".join(bytes(entry.bytes) for entry in entries).decode() == choice.message.content == TEXT
        assert [entry.logprob for entry in entries] == chosen
        likeliest = [top.logprob for entry in entries for top in entry.top_logprobs]
        assert likeliest == pytest.approx(rows.topk(3).values.flatten().tolist(), abs=1e-3)


def test_drafts_do_not_change_a_trace(folder, tokenizer, sequences):
    traces = []
    for drafts in (False, True):
        runner = TransformersModel(folder, tokenizer, Settings(drafts=drafts))
        grammar = tg.compile(tg.Regex(TEXT), runner.vocabulary)
        runner.start(Job(prompt_ids=[5], max_tokens=40, sampling=Sampling(seed=1), grammar=grammar, trace=True))
        while not (last := runner.step()[-1]).trace:
            pass
        traces.append(last.trace.steps)
    assert [most > 1 for most in sequences.values()] == [False, True]
    for plain, drafted in zip(*traces, strict=True):
        assert (drafted.token_id, drafted.probability) == (plain.token_id, pytest.approx(plain.probability, rel=1e-3))


def test_a_completion_has_the_older_shape(client, model, tokenizer, sequences):
    options = {"prompt": "Count.", "logprobs": 2, **SAMPLED, **FIXED}
    whole = client.completions.create(**options).choices[0].logprobs
    chosen, rows = unmasked(model, next(iter(sequences)))
    assert whole.token_logprobs == chosen
    assert next(iter(whole.top_logprobs[0])) == tokenizer.decode(rows[0].argmax())
    assert any(token.startswith("bytes:\\x") for token in whole.tokens)
    for token, logprob, top, offset in zip(
        whole.tokens, whole.token_logprobs, whole.top_logprobs, whole.text_offset, strict=True
    ):
        assert top[token] == logprob and len(top) == 3
        assert token.startswith("bytes:") or TEXT.startswith(token, offset)
    parts = [chunk.choices[0].logprobs for chunk in client.completions.create(**options, stream=True)]
    streamed = [pair for part in parts for pair in zip(part.tokens, part.text_offset, strict=True)]
    assert streamed == list(zip(whole.tokens, whole.text_offset, strict=True))


def test_the_tokens_of_a_stop_string_have_none(client):
    options = {**FIXED, "prompt": "Count.", "logprobs": 0, "extra_body": {"regex": "1231245?"}}
    chunks = [chunk.choices[0] for chunk in client.completions.create(**options, stop="12x", stream=True)]
    assert all("".join(chunk.logprobs.tokens) == chunk.text for chunk in chunks)
    options["extra_body"] = {"regex": "12(345)?", "stop": "34"}
    replies = client.completions.create(**options, n=8, seed=0, temperature=10).choices
    assert [(choice.text, choice.logprobs.tokens) for choice in replies] == [("12", ["1", "2"])] * 8


def test_they_come_without_a_constraint_and_only_when_asked_for(client):
    def logprobs(**options):
        return client.completions.create(model="any", prompt="Hi", max_tokens=2, seed=0, **options).choices[0].logprobs

    assert len(logprobs(logprobs=0).tokens) == 2
    assert logprobs() is logprobs(logprobs=False) is None


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"top_logprobs": 1}, "top_logprobs"),
        ({"logprobs": True, "top_logprobs": 21}, "top_logprobs"),
        ({"logprobs": 5}, "logprobs"),
        ({"logprobs": True, "top_logprobs": 20, "n": 16}, "logprobs"),
    ],
)
def test_refusals(client, fields, param):
    with pytest.raises(openai.BadRequestError) as caught:
        client.chat.completions.create(model="any", messages=ASK, **fields)
    assert caught.value.param == param


@pytest.mark.parametrize("fields", [{"top_logprobs": 1}, {"include": ["message.output_text.logprobs"]}])
def test_responses_refuses_them(client, fields):
    assert client.responses.create(
        model="any", input="Hi", max_output_tokens=1, include=["reasoning.encrypted_content"]
    )
    with pytest.raises(openai.BadRequestError, match="only for chats and completions"):
        client.responses.create(model="any", input="Hi", **fields)

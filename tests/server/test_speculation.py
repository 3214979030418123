"""Drafts in the server's decoding loop change nothing but the number of passes. The models are tiny and random."""

import json
import random
import re
from collections import Counter
from dataclasses import replace
from functools import cache

import pytest
import torch
import transformers
from fastapi.testclient import TestClient

import tabby_grammar as tg
from tabby_grammar.cli import main
from tabby_grammar.server.app import create_app
from tabby_grammar.server.pacing import DraftRecord, Pacer
from tabby_grammar.server.runner import Job, Sampling
from tabby_grammar.server.sampler import Sampler
from tabby_grammar.server.sequence import RunningSequence
from tabby_grammar.server.settings import Settings
from tabby_grammar.server.transformers_model import TransformersModel

CONTEXT = 96
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "initializer_range": 0.5}
GROUPED = {**SIZES, "intermediate_size": 32, "num_attention_heads": 4, "num_key_value_heads": 2}
ARCHITECTURES = {
    "rotary": ("llama", GROUPED),
    "learned positions": ("gpt2", {**SIZES, "num_attention_heads": 2, "n_positions": CONTEXT}),
    "alibi": ("mpt", {**SIZES, "num_attention_heads": 2}),
    "sliding window": ("mistral", {**GROUPED, "sliding_window": 4}),
    "recurrent": ("mamba", SIZES),
}
GREEDY = Sampling(temperature=0)
RECORD = "The first number is [0-9]{2}, and the second one is [0-9]{2}; (and so on, and so forth|that is all there is)"


@pytest.fixture(scope="module")
def tokenizer(smollm_dir):
    return transformers.AutoTokenizer.from_pretrained(smollm_dir)


@pytest.fixture(scope="module")
def folder(tokenizer, tmp_path_factory):
    @cache
    def save(architecture="rotary"):
        kind, options = ARCHITECTURES[architecture]
        config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), eos_token_id=2, **options)
        torch.manual_seed(0)
        path = tmp_path_factory.mktemp(kind)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(path)
        tokenizer.save_pretrained(path)
        return str(path)

    return save


@pytest.fixture
def load(folder, tokenizer):
    def open_model(architecture="rotary", **settings):
        return TransformersModel(folder(architecture), tokenizer, Settings(context_length=CONTEXT, **settings))

    return open_model


@pytest.fixture(autouse=True)
def whole_drafts(monkeypatch):
    """Every draft is made and sent, whatever the clock says."""
    monkeypatch.setattr(Pacer, "width", lambda _, drafts: 1 + max(length for length, _ in drafts))
    monkeypatch.setattr(Pacer, "note", lambda *_: None)
    monkeypatch.setattr(DraftRecord, "can_afford_draft", lambda _: True)


def run(model, jobs, cancel=None):
    """Each job's tokens and finish reason, and the number of steps. One job joins before each step."""
    written, reasons, waiting, steps = {job: [] for job in jobs}, {}, list(jobs), 0
    while len(reasons) < len(jobs):
        if waiting:
            model.start(waiting.pop(0))
        if cancel and not waiting and cancel not in reasons:
            model.cancel(cancel)
            reasons[cancel] = "cancelled"
        steps += 1
        for progress in model.step():
            assert progress.error is None and progress.job not in reasons
            written[progress.job] += progress.token_ids
            if progress.finish_reason:
                reasons[progress.job] = progress.finish_reason
    return [(written[job], reasons[job]) for job in jobs], steps


def draft_from(monkeypatch, jobs, results):
    """Drafts become the right tokens, of any length, with a wrong one now and then."""
    draw, known = random.Random(0), {job: token_ids for job, (token_ids, _) in zip(jobs, results, strict=True)}

    def draft(sequence, count):
        right = known[sequence.job][len(sequence.token_ids) :][: draw.randint(0, max(count, 0))]
        return [token_id if draw.random() < 0.8 else 99 for token_id in right]

    monkeypatch.setattr(RunningSequence, "draft", draft)


def mixed_jobs(vocabulary):
    words, listed = (tg.compile(each, vocabulary) for each in (tg.Regex("[a-z ]+"), tg.JsonSchema({"type": "array"})))
    penalties = Sampling(temperature=0, repetition_penalty=0.7, frequency_penalty=0.5, presence_penalty=-1)
    return [
        Job(prompt_ids=range(100, 109), max_tokens=30, sampling=GREEDY),
        Job(prompt_ids=[500], max_tokens=25, sampling=Sampling(seed=1), grammar=words),
        Job(prompt_ids=range(200, 260), max_tokens=CONTEXT - 60, sampling=penalties, grammar=words),
        Job(prompt_ids=[7, 8], max_tokens=1, sampling=GREEDY),
        Job(prompt_ids=[900, 901], max_tokens=17, sampling=Sampling(seed=2, top_k=9), grammar=listed, budget=17),
    ]


@pytest.mark.parametrize("architecture", ["rotary", "learned positions", "alibi"])
def test_rows_that_keep_different_numbers_of_tokens_write_what_each_does_alone(architecture, load, monkeypatch):
    plain = load(architecture, drafts=False)
    jobs = mixed_jobs(plain.vocabulary)
    alone = [run(plain, [job])[0][0] for job in jobs]
    together, plain_steps = run(plain, jobs)
    assert together == alone

    draft_from(monkeypatch, jobs, alone)
    model = load(architecture)
    drafted, steps = run(model, jobs)
    assert drafted == alone
    assert steps < 0.7 * plain_steps
    assert run(model, jobs, cancel=jobs[0])[0][1:] == alone[1:]


@pytest.mark.parametrize("architecture", ["sliding window", "recurrent"])
def test_a_cache_that_cannot_be_rolled_back_goes_without(architecture, load, folder):
    model, counts = load(architecture), []
    grammar = tg.compile(tg.Regex(RECORD), model.vocabulary)
    job = Job(prompt_ids=[5, 6, 7], max_tokens=12, sampling=GREEDY, grammar=grammar)
    results, _ = run(model, [replace(job, count_drafts=lambda *pair: counts.append(pair)), job])
    expected = transformers.AutoModelForCausalLM.from_pretrained(folder(architecture)).generate(
        torch.tensor([job.prompt_ids]), max_new_tokens=12, logits_processor=[tg.GrammarLogitsProcessor(grammar)]
    )
    assert results == [(expected[0, 3:].tolist(), "length")] * 2
    assert not counts


def test_a_drafted_token_is_sampled_as_often_as_the_model_would_have_it(load, folder, tokenizer, monkeypatch):
    model, digits = load(), tokenizer.convert_tokens_to_ids(["0", "1"])
    grammar = tg.compile(tg.Regex("[01]{2}"), model.vocabulary)
    monkeypatch.setattr(tg.Guide, "draft", lambda _, count: digits[:1] * count)
    samplings = [Sampling(temperature=4, top_k=2, seed=seed) for seed in range(400)]
    jobs = [Job(prompt_ids=[5], max_tokens=2, sampling=sampling, grammar=grammar) for sampling in samplings]
    seen = Counter(tuple(token_ids) for token_ids, _ in run(model, jobs)[0])

    with torch.inference_mode():
        reference = transformers.AutoModelForCausalLM.from_pretrained(folder())
        chances = (reference(torch.tensor([[5, digit] for digit in digits])).logits[..., digits] / 4).softmax(-1)
    expected = {(digits[a], digits[b]): 400 * chances[a, 0, a] * chances[a, 1, b] for a in (0, 1) for b in (0, 1)}
    # Chi-squared with three degrees of freedom passes this once in a thousand times.
    assert sum((seen[pair] - count) ** 2 / count for pair, count in expected.items()) < 16.3


def test_a_row_that_cannot_be_sampled_harms_no_other(load):
    model = load()
    good = Job(prompt_ids=[5], max_tokens=5, sampling=GREEDY)
    expected = run(model, [good])[0][0][0]
    bad = replace(good, sampling=Sampling(frequency_penalty=float("nan")))
    model.start(good)
    model.start(bad)
    progress = [each for _ in range(5) for each in model.step()]
    assert [each.job for each in progress if each.error] == [bad]
    assert [token_id for each in progress if each.job is good for token_id in each.token_ids] == expected


@pytest.fixture
def scripted(tokenizer, monkeypatch):
    """The model likes long tokens, so that it spells fixed text much as a trained one would."""
    forward = TransformersModel._forward
    lengths = torch.tensor([30.0 * len(token) for token in tg.vocabulary_for(tokenizer).tokens])

    def biased(*arguments):
        logits, kv_cache = forward(*arguments)
        return logits + lengths, kv_cache

    monkeypatch.setattr(TransformersModel, "_forward", biased)


def test_replies_streams_and_usage_are_the_same_and_the_metrics_count(folder, scripted):
    budgeted = {"max_tokens": 26, "grammar_options": {"finish_within_max_tokens": True}}
    bodies = [
        {"regex": RECORD},
        {"regex": RECORD, "temperature": 1.5, "seed": 3, "n": 3, "presence_penalty": 1},
        {"regex": RECORD, "max_tokens": 3},
        {"regex": RECORD, **budgeted},
        {"regex": "one two three( four five six seven)?", "stop": " four"},
        {"regex": "(red green blue ){2,9}", "stop": "red"},
        {"max_tokens": 5},
    ]

    def serve(drafts):
        with TestClient(create_app(Settings(model=folder(), drafts=drafts))) as client:
            replies = []
            for fields in bodies:
                body = {"prompt": "Count.", "temperature": 0, "max_tokens": 60, **fields}
                whole = client.post("/v1/completions", json=body).json()
                stream = client.post("/v1/completions", json={**body, "stream": True}).text
                chunks = [json.loads(event)["choices"][0] for event in re.findall(r"data: (\{.*)", stream)]
                replies.append((whole["choices"], whole["usage"], sorted(chunks, key=lambda chunk: chunk["index"])))
            metrics = client.get("/v1/grammar/metrics").text
        counted = re.findall(r'_([a-z]+)_tokens_total\{engine="native"\} (.*)', metrics)
        return replies, {name: float(count) for name, count in counted}

    (plain, no_counts), (drafted, counts) = serve(False), serve(None)
    assert drafted == plain
    assert not no_counts
    assert counts["drafted"] >= counts["kept"] > 50


def test_counts_are_of_the_tokens_that_were_checked_and_kept(load, monkeypatch):
    model, counts = load(), []
    job = Job(prompt_ids=[5], max_tokens=9, sampling=GREEDY, count_drafts=lambda *pair: counts.append(pair))
    [(right, _)], _ = run(model, [job])
    drafts = iter([right[:2], [right[3], 99, right[5]], [], [99], right[7:8]])
    monkeypatch.setattr(RunningSequence, "draft", lambda *_: next(drafts))
    assert run(model, [job])[0] == [(right, "length")]
    assert counts == [(2, 2), (3, 1), (1, 0), (1, 1)]


@pytest.mark.parametrize("cut", [{"top_k": 50}, {"top_k": 50, "top_p": 0.9}, {"top_p": 0.9}])
def test_the_rounding_of_a_wider_pass_does_not_change_what_a_seed_samples(cut):
    noise = torch.Generator().manual_seed(0)
    rows = torch.randn(200, 100, generator=noise)
    rows[:, 10:] = -torch.inf
    rows[:, :2] = 3  # a tie, which rounding sorts either way

    def sample():
        sampler = Sampler(Sampling(seed=1, **cut), [])
        return [sampler.choose(row + 1e-6 * torch.randn(100, generator=noise), []) for row in rows]

    assert sample() == sample()


def test_generate_writes_the_same_in_fewer_passes(folder, scripted, monkeypatch, capsys):
    forward, passes = TransformersModel._forward, []
    monkeypatch.setattr(TransformersModel, "_forward", lambda *arguments: passes.append(1) or forward(*arguments))

    def write(*options):
        passes.clear()
        assert main(["generate", "--model", folder(), "--prompt", "Count.", "--regex", RECORD, *options]) == 0
        return capsys.readouterr().out, len(passes)

    for sampling in ([], ["--temperature", "2", "--seed", "1"]):
        (text, few), (plain_text, many) = write(*sampling), write(*sampling, "--no-drafts")
        assert text == plain_text and re.fullmatch(RECORD + "\n", text)
        assert few < 0.7 * many

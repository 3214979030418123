"""The processor inside mlx-lm's own generators, with SmolLM2 and with small models of random weights."""

from __future__ import annotations

import re

import pytest

import support
import tabby_grammar as tg

mlx_lm = pytest.importorskip("mlx_lm")

import mlx.core as mx  # noqa: E402
from mlx_lm.generate import BatchGenerator, batch_generate  # noqa: E402
from mlx_lm.models.llama import Model, ModelArgs  # noqa: E402
from mlx_lm.sample_utils import make_sampler  # noqa: E402
from mlx_lm.utils import load_tokenizer  # noqa: E402

WORDS = r"[a-z]{3,9}(, [a-z]{3,9}){3}\."


@pytest.fixture(scope="module")
def tokenizer(smollm_dir):
    return load_tokenizer(smollm_dir)


def random_model(seed, vocab_size=49152):
    mx.random.seed(seed)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = Model(ModelArgs(model_type="llama", rms_norm_eps=1e-5, vocab_size=vocab_size, **sizes))
    mx.eval(model.parameters())
    return model


@pytest.fixture(scope="module")
def model():
    return random_model(0, vocab_size=49152 + 40)  # More logits than tokens, as many models have.


@pytest.fixture(scope="module", params=["no drafts", "wrong drafts", "right drafts"])
def drafts(request, model):
    if request.param == "no drafts":
        return {}
    draft_model = model if request.param == "right drafts" else random_model(1, model.args.vocab_size)
    return {"draft_model": draft_model, "num_draft_tokens": 3}


def run(model, tokenizer, *processors, prompt="Say it:", **options):
    replies = list(mlx_lm.stream_generate(model, tokenizer, prompt, logits_processors=list(processors), **options))
    return "".join(reply.text for reply in replies), [reply.token for reply in replies]


def banning(*banned, after=0):
    def ban(tokens, logits):
        if len(tokens) >= after:
            logits[:, mx.array(banned)] = -mx.inf
        return logits

    return ban


def test_the_how_to_runs_on_a_real_model(smollm_dir):
    page = (support.ROOT / "docs/how-to/mlx.md").read_text(encoding="utf-8")
    first, second = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec((first + second).replace(support.SMOLLM, smollm_dir.as_posix()), {})


def test_drafts_do_not_change_the_text(model, tokenizer, drafts):
    processor = tg.MLXProcessor(tg.Regex(WORDS), tokenizer)
    text, tokens = run(model, tokenizer, processor, **drafts)
    assert re.fullmatch(WORDS, text)
    assert tokens == run(model, tokenizer, processor)[1]
    assert processor.outcome(tokens) == processor.outcome(tokens[:-1]) == tg.Outcome(complete=True)
    assert processor.error is None


def test_sampling_stays_inside(model, tokenizer, drafts):
    processor = tg.MLXProcessor(tg.Regex(WORDS), tokenizer)
    texts = {run(model, tokenizer, processor, sampler=make_sampler(temp=1.0), **drafts)[0] for _ in range(3)}
    assert len(texts) == 3 and all(re.fullmatch(WORDS, text) for text in texts)


def test_a_prompt_may_be_the_previous_output(model, tokenizer, drafts):
    processor, prompt = tg.MLXProcessor(tg.Regex("[0-9]{3}"), tokenizer), tokenizer.encode("Count:")
    _, tokens = run(model, tokenizer, processor, prompt=prompt, **drafts)
    assert re.fullmatch("[0-9]{3}", run(model, tokenizer, processor, prompt=prompt + tokens[:-1], **drafts)[0])


def test_the_token_limit(model, tokenizer, drafts):
    pattern = tg.Regex("[0-9]{2,50}a")
    plain, within = tg.MLXProcessor(pattern, tokenizer), tg.MLXProcessor(pattern, tokenizer, max_tokens=4)
    assert plain.outcome(run(model, tokenizer, plain, max_tokens=2, **drafts)[1]) == tg.Outcome(complete=False)
    text, tokens = run(model, tokenizer, within, max_tokens=4, **drafts)
    assert re.fullmatch("[0-9]{2}a", text)
    assert within.outcome(tokens) == tg.Outcome(complete=True, was_shaped=True)


def test_a_prefix_counts(model, tokenizer):
    processor = tg.MLXProcessor(tg.Choice(["red fox", "blue jay"]), tokenizer, prefix="blue j")
    assert run(model, tokenizer, processor)[0] == "ay"


def test_a_bad_constraint_raises_at_once(tokenizer):
    with pytest.raises(tg.InvalidGrammar):
        tg.MLXProcessor(tg.Regex("("), tokenizer)


@pytest.mark.parametrize(("banned", "text", "complete"), [("2", "1", False), ("<|im_end|>", "12", True)])
def test_bans_that_leave_nothing_end_the_sequence(model, tokenizer, drafts, banned, text, complete):
    processor = tg.MLXProcessor(tg.Regex("12"), tokenizer)
    written, tokens = run(model, tokenizer, banning(*tokenizer.encode(banned)), processor, **drafts)
    outcome = processor.outcome(tokens)
    assert (written, outcome.complete) == (text, complete)
    assert "banned" in str(outcome.error) and "banned" in str(processor.error)
    assert processor.outcome(run(model, tokenizer, processor, **drafts)[1]) == tg.Outcome(complete=True)


def test_a_host_that_loses_the_history_is_reported(model, tokenizer):
    processor = tg.MLXProcessor(tg.Regex("12"), tokenizer)
    _, tokens = run(model, tokenizer, processor, draft_model=model, num_draft_tokens=0, max_tokens=9)
    assert len(tokens) == 2 and not processor.outcome(tokens).complete


def test_the_models_other_end_tokens_count(model, smollm_dir):
    tokenizer = load_tokenizer(smollm_dir, eos_token_ids=[0])
    processor = tg.MLXProcessor(tg.Regex("1"), tokenizer)
    _, tokens = run(model, tokenizer, banning(tokenizer.eos_token_id), processor)
    assert tokens[-1] == 0 and processor.outcome(tokens) == tg.Outcome(complete=True)


def test_a_batch_goes_on_past_a_sequence_that_fails(model, tokenizer):
    costly = tg.Ebnf('root ::= tree{40}\ntree ::= "é" tree "é" | "é" tree tree "é" | "é"')
    words = tg.MLXProcessor(tg.Regex(WORDS), tokenizer)
    failing = tg.MLXProcessor(costly, tokenizer, limits=tg.Limits(max_parser_items=100))
    batch = BatchGenerator(model, stop_tokens=[[tokenizer.eos_token_id]], max_tokens=60)
    prompts = [tokenizer.encode(prompt) for prompt in ("One", "Two more", "And a third")]
    outputs = {uid: [] for uid in batch.insert(prompts, logits_processors=[[words], [failing], []])}
    while replies := batch.next_generated():
        for reply in replies:
            outputs[reply.uid].append(reply.token)
    batch.close()
    first, second, free = outputs.values()
    assert re.fullmatch(WORDS, tokenizer.decode(first[:-1])) and words.outcome(first).complete
    assert isinstance(failing.outcome(second).error, tg.LimitExceeded)
    assert free == run(model, tokenizer, prompt=prompts[2], max_tokens=60)[1]


def test_one_processor_serves_a_whole_batch(model, tokenizer):
    processor = tg.MLXProcessor(tg.Regex("1[0-9]{4}"), tokenizer)
    prompts = [tokenizer.encode(prompt) for prompt in ("N:", "N:", "N:1", "N:12", "Other")]
    options = {"sampler": make_sampler(temp=1.0), "completion_batch_size": 3, "prefill_batch_size": 2}
    result = batch_generate(model, tokenizer, prompts, logits_processors=[processor], return_token_ids=True, **options)
    assert all(re.fullmatch("1[0-9]{4}", text) for text in result.texts)
    assert all(processor.outcome(tokens).complete for tokens in result.token_ids)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_hand_written_loop(dtype):
    vocabulary = tg.Vocabulary([b"a", b"b", b"<eos>"], eos_ids=[2])
    processor, logits = tg.MLXProcessor(tg.Regex("ab"), vocabulary), mx.ones((1, 4), getattr(mx, dtype))

    def allowed(*tokens):
        masked = processor(mx.array(tokens), logits)
        assert masked.dtype == logits.dtype
        return [token for token, logit in enumerate(masked[0].tolist()) if logit > -mx.inf]

    assert [allowed(1), allowed(1, 0), allowed(1, 0, 1)] == [[0], [1], [2]]
    processor.reset()
    assert allowed(1, 0) == [0]

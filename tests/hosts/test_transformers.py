"""The processor inside the real `generate`: SmolLM2's tokenizer, with its weights or with a tiny random model."""

from __future__ import annotations

import json
import re

import pytest
import torch
import transformers
from hosts.kit import CASES, EOS, FAULTS, NAMES, PERSON, PHONE, PROMPT, VOCAB_SIZE, WORDS, Person, chat, faulty_grammar
from loguru import logger

import tabby_grammar as tg
from rigs.models import load_weights

COMPLETE = tg.Outcome(complete=True)


@pytest.fixture(scope="module")
def tokenizer(smollm_dir):
    return transformers.AutoTokenizer.from_pretrained(smollm_dir, padding_side="left")


def tiny_model(seed: int, vocab_size: int = VOCAB_SIZE + 64):
    """Its logits are wider than the vocabulary."""
    torch.manual_seed(seed)
    config = transformers.LlamaConfig(
        vocab_size=vocab_size,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_range=0.3,
        eos_token_id=EOS,
        pad_token_id=0,
    )
    return transformers.LlamaForCausalLM(config).eval()


@pytest.fixture(scope="module")
def model():
    return tiny_model(0)


@pytest.fixture
def logged():
    messages = []
    sink = logger.add(lambda message: messages.append(message.record["message"]), level="WARNING")
    yield messages
    logger.remove(sink)


@pytest.fixture
def generate(model, tokenizer):
    """Returns the text and the outcome of each row."""

    def run(processor, prompts=(PROMPT,), *, model=model, max_new_tokens=60, **options):
        torch.manual_seed(0)
        inputs = tokenizer(list(prompts), return_tensors="pt", padding=True).to(model.device)
        output = model.generate(**inputs, logits_processor=[processor], max_new_tokens=max_new_tokens, **options)
        texts = tokenizer.batch_decode(output[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)
        return texts, processor.outcomes(output)

    return run


def test_smollm_writes_a_valid_object(generate, tokenizer, smollm_dir):
    processor = tg.GrammarLogitsProcessor(tg.JsonSchema(Person), tokenizer)
    assert isinstance(processor, transformers.LogitsProcessor)
    [text], outcomes = generate(processor, [chat("Describe John, who is 30, in JSON.")], model=load_weights(smollm_dir))
    assert Person.model_validate_json(text) == Person(name="John", age=30)
    assert outcomes == [COMPLETE]


def test_each_row_of_a_padded_batch_has_its_own_constraint_or_none(generate, tokenizer):
    prompts = ["word " * length for length in range(1, len(CASES) + 2)]
    processor = tg.GrammarLogitsProcessor([*(case.constraint for case in CASES.values()), None], tokenizer)
    (*texts, free), outcomes = generate(processor, prompts, max_new_tokens=30)
    assert all(case.judge(text) for case, text in zip(CASES.values(), texts, strict=True))
    assert outcomes == [COMPLETE] * len(prompts)
    assert [free] == generate(tg.GrammarLogitsProcessor(None), prompts[-1:], max_new_tokens=30)[0]


@pytest.mark.parametrize(
    "options",
    [{"do_sample": True}, {"num_beams": 4}, {"num_beams": 4, "do_sample": True}],
    ids=["samples", "beams", "sampled beams"],
)
def test_several_sequences_for_each_prompt(generate, tokenizer, options):
    processor = tg.GrammarLogitsProcessor([PHONE.constraint, WORDS.constraint], tokenizer)
    texts, outcomes = generate(processor, ["Short:", "A longer prompt:"], num_return_sequences=3, **options)
    assert all(map(PHONE.judge, texts[:3])) and all(map(WORDS.judge, texts[3:]))
    assert len(set(texts)) > 2
    assert outcomes == [COMPLETE] * 6


def test_more_beams_than_the_constraint_has_texts(generate, tokenizer):
    processor = tg.GrammarLogitsProcessor(tg.Regex("1[23]"), tokenizer)
    texts, outcomes = generate(processor, num_beams=5, num_return_sequences=4)
    assert sorted(texts[:2]) == ["12", "13"]
    assert [outcome.complete for outcome in outcomes] == [text in ("12", "13") for text in texts]


@pytest.mark.parametrize("draft", ["assistant", "prompt lookup"])
def test_assisted_decoding_changes_nothing(generate, tokenizer, draft):
    options = {"assistant_model": tiny_model(1)} if draft == "assistant" else {"prompt_lookup_num_tokens": 4}
    processor = tg.GrammarLogitsProcessor(tg.Regex("([12]{3}-){4}x"), tokenizer)
    prompts = ["121-212-112-221-122-211-"]
    assisted = generate(processor, prompts, **options)
    assert assisted == generate(processor, prompts)
    assert assisted[1] == [COMPLETE]


def test_sampling_with_an_assistant(generate, tokenizer):
    processor = tg.GrammarLogitsProcessor(PERSON.constraint, tokenizer)
    [text], outcomes = generate(processor, assistant_model=tiny_model(1), do_sample=True)
    assert PERSON.judge(text)
    assert outcomes == [COMPLETE]


def test_assistant_with_another_tokenizer_is_refused(generate, tokenizer):
    import support

    other = transformers.AutoTokenizer.from_pretrained(support.hub_folder("openai-community/gpt2"))
    processor = tg.GrammarLogitsProcessor(PHONE.constraint, tokenizer)
    with pytest.raises(tg.UnsupportedFeature, match="assistant"):
        generate(processor, assistant_model=tiny_model(1, len(other)), tokenizer=tokenizer, assistant_tokenizer=other)


def test_reuse_when_the_next_prompt_is_the_previous_output(model, tokenizer):
    processor = tg.GrammarLogitsProcessor(PHONE.constraint, tokenizer)
    ids = tokenizer(PROMPT, return_tensors="pt").input_ids
    for limit in (2, 20, 20):
        output = model.generate(ids, logits_processor=[processor], max_new_tokens=limit)
        text = tokenizer.decode(output[0, ids.shape[1] :], skip_special_tokens=True)
        assert processor.outcomes(output)[0].complete is bool(PHONE.judge(text)) is (limit == 20)
        ids = output


def test_reuse_with_another_batch_size(generate, tokenizer):
    processor = tg.GrammarLogitsProcessor(NAMES.constraint, tokenizer)
    for prompts in (["a"], ["a", "b", "c"], ["a b", "c"]):
        assert all(map(NAMES.judge, generate(processor, prompts)[0]))


def test_hand_written_loop(tokenizer):
    processor = tg.GrammarLogitsProcessor(tg.Regex("123"), tokenizer)

    def allowed(text: str) -> str:
        scores = processor(tokenizer(text, return_tensors="pt").input_ids, torch.zeros(1, VOCAB_SIZE))
        return tokenizer.decode(scores[0].isfinite().nonzero().flatten())

    assert [allowed(text) for text in ("x", "x1", "x12", "x1")] == ["1", "2", "3", "2"]
    assert [allowed(text) for text in ("y", "y1", "y1 and more", "y1 and more1")] == ["1", "2", "1", "2"]
    processor.reset()
    assert allowed("y1 and more1") == "1"


def test_prefix_and_budget(generate, tokenizer):
    schema = tg.JsonSchema({"type": "array", "items": {"type": "string"}, "minItems": 2})
    processor = tg.GrammarLogitsProcessor(schema, tokenizer, prefix='["a', max_tokens=12)
    texts, outcomes = generate(processor, max_new_tokens=12, num_beams=2, num_return_sequences=2)
    assert all(len(json.loads('["a' + text)) >= 2 for text in texts)
    assert outcomes == [tg.Outcome(complete=True, was_shaped=True)] * 2


@pytest.mark.parametrize("fault", FAULTS)
def test_faulty_matcher_ends_only_its_row(generate, tokenizer, fault):
    processor = tg.GrammarLogitsProcessor([faulty_grammar(tokenizer, fault), PHONE.constraint], tokenizer)
    (cut, sound), (failed, fine) = generate(processor, ["a", "b"], do_sample=True)
    assert len(cut) == (3 if fault == "accept" else 2) and PHONE.judge(sound)
    assert FAULTS[fault] in str(failed.error) and not failed.complete
    assert fine == COMPLETE


def test_banned_token_ends_only_its_row(generate, tokenizer):
    processor = tg.GrammarLogitsProcessor([PHONE.constraint, NAMES.constraint], tokenizer)
    _, (failed, fine) = generate(processor, ["a", "b"], do_sample=True, bad_words_ids=[tokenizer.encode("-")])
    assert "banned" in str(failed.error) and not failed.complete
    assert fine == COMPLETE


@pytest.mark.parametrize(
    "options", [{}, {"num_beams": 3}, {"prompt_lookup_num_tokens": 4}], ids=["greedy", "beams", "prompt lookup"]
)
def test_failed_sequence_is_logged_once(generate, tokenizer, logged, options):
    processor = tg.GrammarLogitsProcessor(PHONE.constraint, tokenizer)
    generate(processor, bad_words_ids=[tokenizer.encode("-")], **options)
    assert logged == ["A constrained sequence ended early with GenerationFailed"]
    assert "banned" in str(processor.error)
    generate(processor, **options)
    assert (len(logged), processor.error) == (1, None)


@pytest.mark.parametrize("options", [{"num_beams": 5}, {"prompt_lookup_num_tokens": 4}], ids=["beams", "prompt lookup"])
def test_dead_beams_and_rejected_drafts_are_not_logged(generate, tokenizer, logged, options):
    processor = tg.GrammarLogitsProcessor(tg.Regex("1[23]1"), tokenizer)
    [text], _ = generate(processor, ["1 a 12 b 13 c 1 d:"], **options)
    assert text in ("121", "131")
    assert (logged, processor.error) == ([], None)


def test_failure_shows_through_a_pipeline(model, tokenizer):
    processor = tg.GrammarLogitsProcessor(PHONE.constraint, tokenizer)
    pipeline = transformers.pipeline("text-generation", model, tokenizer=tokenizer)
    pipeline(PROMPT, logits_processor=[processor], max_new_tokens=20, bad_words_ids=[tokenizer.encode("-")])
    assert "banned" in str(processor.error)


def test_beam_that_meets_a_ban_loses_to_one_that_finishes(generate, tokenizer):
    processor = tg.GrammarLogitsProcessor(tg.Regex("1-|2[0-9]{8}"), tokenizer)
    [text], _ = generate(processor, num_beams=3, bad_words_ids=[tokenizer.encode("-")])
    assert re.fullmatch("2[0-9]{8}", text)
    assert processor.error is None


def test_minimum_length_out_of_reach(generate, tokenizer):
    [text], [outcome] = generate(tg.GrammarLogitsProcessor(PHONE.constraint, tokenizer), min_new_tokens=30)
    assert PHONE.judge(text)
    assert outcome.complete and outcome.error


def test_stop_string_that_cuts_a_row_short(generate, tokenizer):
    processor = tg.GrammarLogitsProcessor([PHONE.constraint, PERSON.constraint], tokenizer)
    _, (cut, fine) = generate(processor, ["a", "b"], stop_strings="-", tokenizer=tokenizer)
    assert "stop string '-'" in str(cut.error) and not cut.complete
    assert fine == COMPLETE


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_scores_keep_their_dtype_and_device(tokenizer, dtype, device):
    processor = tg.GrammarLogitsProcessor([tg.Regex("7"), None, tg.Regex("7")], tokenizer)
    [seven] = tokenizer.encode("7")
    scores = torch.ones(3, VOCAB_SIZE, dtype=dtype, device=device)
    scores[2, seven] = -torch.inf
    masked = processor(torch.ones(3, 1, dtype=torch.long, device=device), scores)
    assert (masked.dtype, masked.device) == (dtype, scores.device)
    assert masked.isfinite().sum(1).tolist() == [1, VOCAB_SIZE, 1]
    assert masked.argmax(1)[[0, 2]].tolist() == [seven, EOS]
    assert scores[0].isfinite().all()


@pytest.mark.gpu
def test_generate_on_a_gpu(generate, tokenizer):
    processor = tg.GrammarLogitsProcessor(PERSON.constraint, tokenizer)
    texts, _ = generate(processor, ["a", "b c"], model=tiny_model(0).to("cuda", torch.half), do_sample=True)
    assert all(map(PERSON.judge, texts))


def test_mistakes_are_named(generate, tokenizer):
    with pytest.raises(ValueError, match="2 constraints for a batch of 3"):
        generate(tg.GrammarLogitsProcessor([PHONE.constraint, None], tokenizer), ["a", "b", "c"])
    with pytest.raises(TypeError, match="expected a constraint"):
        tg.GrammarLogitsProcessor("[0-9]+", tokenizer)
    with pytest.raises(TypeError, match="tokenizer"):
        tg.GrammarLogitsProcessor(PHONE.constraint)

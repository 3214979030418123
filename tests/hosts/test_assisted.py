"""`GrammarLogitsProcessor.generate` writes what `model.generate` does, in fewer passes. The model is tiny."""

import re

import pytest
import torch
import transformers

import tabby_grammar as tg

PATTERN = "The first number is [0-9]{2}, and the second one is [0-9]{2}; (and so on, and so forth|that is all)"
PROMPT = torch.tensor([[100, 101, 102]])


@pytest.fixture(scope="module")
def tokenizer(smollm_dir):
    return transformers.AutoTokenizer.from_pretrained(smollm_dir)


def tiny_model(tokenizer, window=None):
    """It likes long tokens, so that it spells fixed text much as a trained one would, and it counts its passes."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "initializer_range": 0.5}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.MistralConfig(vocab_size=len(tokenizer), sliding_window=window, **sizes, **heads)
    model = transformers.MistralForCausalLM(config).eval()
    lengths, model.passes = torch.tensor([30.0 * len(token) for token in tg.vocabulary_for(tokenizer).tokens]), []
    model.lm_head.register_forward_hook(lambda _, __, logits: model.passes.append(1) or logits + lengths)
    return model


def both_ways(model, processor, prompt=PROMPT, **options):
    """The output, which must be the same, and the passes with drafts as a share of those without."""
    options = {"max_new_tokens": 60, **options}
    plain = model.generate(prompt, logits_processor=[processor], **options)
    plain_passes = len(model.passes)
    output = processor.generate(model, prompt, **options)
    assert output.tolist() == plain.tolist()
    return output, len(model.passes) / plain_passes - 1


@pytest.mark.parametrize("options", [{}, {"repetition_penalty": 1.3}, {"attention_mask": torch.tensor([[0, 1, 1]])}])
def test_greedy_text_is_the_same_in_fewer_passes(tokenizer, options):
    model, processor = tiny_model(tokenizer), tg.GrammarLogitsProcessor(tg.Regex(PATTERN), tokenizer)
    output, share = both_ways(model, processor, **options)
    assert share < 0.7
    assert processor.outcomes(output)[0].complete and processor.error is None
    assert "_get_candidate_generator" not in vars(model)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_draft_stays_within_max_new_tokens(tokenizer, count):
    processor = tg.GrammarLogitsProcessor(tg.Regex(PATTERN), tokenizer)
    assert both_ways(tiny_model(tokenizer), processor, max_new_tokens=count)[0].shape[1] == 3 + count


def test_sampled_text_varies_within_the_constraint_and_its_budget(tokenizer):
    model, processor = tiny_model(tokenizer), tg.GrammarLogitsProcessor(tg.Regex(PATTERN), tokenizer, max_tokens=26)
    outputs = [processor.generate(model, PROMPT, do_sample=True, temperature=9.0, max_new_tokens=26) for _ in range(4)]
    texts = {tokenizer.decode(output[0, 3:], skip_special_tokens=True) for output in outputs}
    assert len(texts) > 1 and all(re.fullmatch(PATTERN, text) for text in texts)


@pytest.mark.parametrize(
    "options", [{"prompt": PROMPT.repeat(2, 1)}, {"num_beams": 2}, {"use_cache": False}, {"window": 4}]
)
def test_what_the_host_cannot_assist_runs_without_drafts(tokenizer, options):
    model = tiny_model(tokenizer, options.pop("window", None))
    processor = tg.GrammarLogitsProcessor(tg.Regex(PATTERN), tokenizer)
    assert both_ways(model, processor, max_new_tokens=6, **options)[1] == 1


def test_nothing_is_written_past_a_stopping_criterion(tokenizer):
    processor = tg.GrammarLogitsProcessor(tg.Regex(PATTERN), tokenizer)
    stop = transformers.StoppingCriteriaList([lambda ids, *_, **__: ids[:, -1] == tokenizer.encode(" first")[0]])
    output, _ = both_ways(tiny_model(tokenizer), processor, stopping_criteria=stop)
    assert tokenizer.decode(output[0, 3:]) == "The first"

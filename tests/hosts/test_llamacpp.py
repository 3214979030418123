"""The processor inside the real llama-cpp-python, with SmolLM2 as a GGUF file."""

from __future__ import annotations

import copy
import gc
import json
import weakref

import numpy as np
import pytest
from hosts.kit import CASES, EOS, FAULTS, PHONE, PROMPT, SENTENCE, VOCAB_SIZE, Person, faulty_grammar, run_example

import tabby_grammar as tg

llama_cpp = pytest.importorskip("llama_cpp")
COMPLETE = tg.Outcome(complete=True)


def load(smollm_dir, **options):
    from rigs.llamacpp import gguf_file

    return llama_cpp.Llama(
        str(gguf_file(smollm_dir)), n_ctx=256, n_threads=1, n_threads_batch=1, verbose=False, **options
    )


@pytest.fixture(scope="module")
def llama(smollm_dir):
    return load(smollm_dir)


def complete(llama, processor, prompt=PROMPT, **options) -> tuple[str, tg.Outcome]:
    options = {"max_tokens": 40, "temperature": 0, "logits_processor": processor, **options}
    [choice] = llama(prompt, **options)["choices"]
    return choice["text"], processor.outcome(choice["text"], choice["finish_reason"])


def token(llama, text: str) -> int:
    [token_id] = llama.tokenize(text.encode(), add_bos=False)
    return token_id


def test_chat_completion_is_a_valid_object(llama):
    processor = tg.LlamaCppProcessor(tg.JsonSchema(Person), llama)
    messages = [{"role": "user", "content": "Describe John, who is 30, in JSON."}]
    reply = llama.create_chat_completion(messages, temperature=0, logits_processor=processor)
    assert Person.model_validate_json(reply["choices"][0]["message"]["content"]) == Person(name="John", age=30)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_sampled_output_is_valid(llama, case):
    text, outcome = complete(llama, tg.LlamaCppProcessor(case.constraint, llama), temperature=1.5, seed=1)
    assert case.judge(text)
    assert outcome == COMPLETE


def test_token_bytes_match_the_tokenizer_even_past_32_bytes(llama, smollm_dir):
    ours, reference = tg.vocabulary_for(llama), tg.vocabulary_for(smollm_dir)
    assert max(map(len, ours.tokens)) > 32
    assert ours.tokens == reference.tokens
    assert ours.special_ids == reference.special_ids


def test_every_end_of_generation_token_can_end_the_text(llama):
    vocab = llama_cpp.llama_model_get_vocab(llama.model)
    ends = [token_id for token_id in range(VOCAB_SIZE) if llama_cpp.llama_vocab_is_eog(vocab, token_id)]
    processor = tg.LlamaCppProcessor(tg.Choice([""]), llama)
    scores = processor(np.array([5], np.intc), np.zeros(VOCAB_SIZE, np.single))
    assert np.flatnonzero(np.isfinite(scores)).tolist() == ends
    assert EOS in ends and len(ends) > 1


def test_streaming_an_emoji_spelled_in_several_tokens(llama):
    processor = tg.LlamaCppProcessor(tg.Regex("bird 🦩"), llama)
    chunks = llama(PROMPT, stream=True, logits_processor=llama_cpp.LogitsProcessorList([processor]))
    assert "".join(chunk["choices"][0]["text"] for chunk in chunks) == "bird 🦩"


def test_several_prompts_including_the_previous_output(llama):
    processor = tg.LlamaCppProcessor(PHONE.constraint, llama)
    cut, outcome = complete(llama, processor, max_tokens=2)
    assert outcome == tg.Outcome(complete=False)
    for prompt in (PROMPT + cut, PROMPT, PROMPT):
        assert PHONE.judge(complete(llama, processor, prompt)[0])


def test_constraint_stays_with_its_call(llama):
    def free() -> str:
        return llama("The capital of France is", max_tokens=2, temperature=0)["choices"][0]["text"]

    before = free()
    complete(llama, tg.LlamaCppProcessor(PHONE.constraint, llama))
    assert free() == before == " Paris."


@pytest.mark.parametrize("fork", [lambda original: original.copy(), copy.copy])
def test_copy_shares_no_state(llama, fork):
    def best(processor, text: str) -> bytes:
        ids = np.array(llama.tokenize(text.encode(), add_bos=False), np.intc)
        return llama.detokenize([int(processor(ids, np.zeros(VOCAB_SIZE, np.single)).argmax())])

    original = tg.LlamaCppProcessor(tg.Regex("123"), llama)
    assert best(original, "x") == b"1"
    twin = fork(original)
    assert [best(twin, "x1"), best(twin, "x12"), best(original, "x1")] == [b"2", b"3", b"2"]


def test_logit_bias_and_the_constraint_both_apply(llama):
    processor = tg.LlamaCppProcessor(PHONE.constraint, llama)
    assert complete(llama, processor, logit_bias={token(llama, "7"): 50}) == ("777-7777", COMPLETE)


def test_list_dropped_because_of_logit_bias_is_reported(llama):
    processor = tg.LlamaCppProcessor(PHONE.constraint, llama)
    in_a_list = llama_cpp.LogitsProcessorList([processor])
    _, outcome = complete(llama, processor, logits_processor=in_a_list, logit_bias={5: 1}, max_tokens=2)
    assert "logit_bias" in str(outcome.error)


@pytest.mark.parametrize("fault", FAULTS)
def test_faulty_matcher_ends_the_call_instead_of_freeing_it(llama, fault):
    processor = tg.LlamaCppProcessor(faulty_grammar(llama, fault), llama)
    text, outcome = complete(llama, processor, temperature=1)
    assert text.isdigit() and len(text) == (3 if fault == "accept" else 2)
    assert FAULTS[fault] in str(processor.error) and not outcome.complete


def test_banned_token_that_the_constraint_needs(llama):
    text, outcome = complete(
        llama, tg.LlamaCppProcessor(PHONE.constraint, llama), logit_bias={token(llama, "-"): -np.inf}
    )
    assert len(text) == 3
    assert "banned" in str(outcome.error)


def test_stop_string_that_cuts_the_output_short(llama):
    _, outcome = complete(llama, tg.LlamaCppProcessor(PHONE.constraint, llama), stop=["-"])
    assert "stop string" in str(outcome.error) and not outcome.complete


def test_prefix_and_budget(llama):
    processor = tg.LlamaCppProcessor(tg.JsonSchema({"type": "string"}), llama, prefix='"Once upon', max_tokens=6)
    text, outcome = complete(llama, processor, 'A long story: "Once upon', max_tokens=6)
    assert json.loads('"Once upon' + text)
    assert outcome == tg.Outcome(complete=True, was_shaped=True)


def test_draft_tokens_are_not_taken_for_output(llama, smollm_dir):
    from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

    drafting = load(smollm_dir, draft_model=LlamaPromptLookupDecoding(num_pred_tokens=4), logits_all=True)
    constraint, prompt = tg.Regex("(123-){2}[4-9]{3}-123"), "123-123-123-123-123-"
    drafted = complete(drafting, tg.LlamaCppProcessor(constraint, drafting), prompt)
    assert drafted == complete(llama, tg.LlamaCppProcessor(constraint, llama), prompt)
    assert drafted[1] == COMPLETE


@pytest.fixture(scope="module")
def drafting(smollm_dir):
    return load(smollm_dir, draft_model=tg.LlamaCppDrafts(), logits_all=True)


@pytest.mark.parametrize(
    "options",
    [{}, {"temperature": 1, "seed": 2}, {"repeat_penalty": 1.2}, {"stop": ["lives"]}, {"max_tokens": 9}],
    ids=str,
)
def test_grammar_drafts_give_the_same_text_in_fewer_passes(llama, drafting, monkeypatch, options):
    def write(model):
        passes, evaluate = [], model.eval
        monkeypatch.setattr(model, "eval", lambda tokens: passes.append(1) or evaluate(tokens))
        return complete(model, tg.LlamaCppProcessor(SENTENCE, model), "John is 30.", **options), len(passes)

    (plain, many), (drafted, few) = write(llama), write(drafting)
    assert drafted[0] == plain[0] and drafted[1].complete == plain[1].complete
    assert few < 0.7 * many


def test_grammar_drafts_stay_with_their_call(drafting, monkeypatch):
    processor = tg.LlamaCppProcessor(SENTENCE, drafting)
    cut, _ = complete(drafting, processor, max_tokens=2)
    widths, evaluate = [], drafting.eval
    monkeypatch.setattr(drafting, "eval", lambda tokens: widths.append(len(tokens)) or evaluate(tokens))
    drafting(PROMPT + cut, max_tokens=4, temperature=0)
    assert widths[1:] == [1, 1, 1]
    assert complete(drafting, processor)[1] == COMPLETE


def test_processor_does_not_keep_the_model_alive(smollm_dir):
    unloaded = load(smollm_dir)
    processor, reference = tg.LlamaCppProcessor(PHONE.constraint, unloaded), weakref.ref(unloaded)
    complete(unloaded, processor)
    del unloaded
    gc.collect()
    assert reference() is None


def test_example(llama):
    assert list(json.loads(run_example("llamacpp", llama.model_path))) == ["city"]

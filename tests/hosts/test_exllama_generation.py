"""What must hold in the real dynamic generators of both ExLlamas."""

from __future__ import annotations

import asyncio
import gc
import json
import re
import threading
import weakref

import pytest
from hosts.kit import (
    ARITHMETIC,
    CASES,
    EOS,
    NAMES,
    PERSON,
    PHONE,
    PROMPT,
    WORDS,
    Case,
    ExLlama,
    Person,
    chat,
    faulty_grammar,
    is_arithmetic,
)
from loguru import logger

import tabby_grammar as tg
from rigs.models import RandomLogits
from tabby_grammar.hosts.driver import Driver
from vocabulary.families import mistral_in_transformers

COMPLETE = tg.Outcome(complete=True)
LONG_LIST = tg.JsonSchema({"type": "array", "items": {"type": "string"}, "minItems": 2})


def test_smollm_follows_a_different_constraint_in_each_job(host):
    host.use_real_model()
    asked = {
        "Who is usually a woman, Alice or Bob?": NAMES.constraint,
        "Describe John, who is 30, in JSON.": tg.JsonSchema(Person),
        "What is the capital of France?": tg.Regex(r"It is [A-Z][a-z]+\."),
        "Write the sum of 2 and 3 as a formula.": tg.Ebnf(ARITHMETIC),
    }
    grammars = [host.grammar(constraint, max_tokens=30) for constraint in asked.values()]
    jobs = [host.rig.job(chat(question), filters=g.filters) for question, g in zip(asked, grammars, strict=True)]
    name, person, capital, formula = (result["full_completion"] for result in host.rig.run(jobs))
    assert name == "Alice"
    assert Person.model_validate_json(person) == Person(name="John", age=30)
    assert capital == "It is Paris."
    assert is_arithmetic(formula)
    assert all(grammar.outcome().complete for grammar in grammars)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_sampled_output_is_valid(host, case):
    grammars = [host.grammar(case.constraint) for _ in range(4)]
    jobs = [host.rig.job(PROMPT, filters=g.filters, seed=seed, **host.sampling()) for seed, g in enumerate(grammars)]
    for grammar, result in zip(grammars, host.rig.run(jobs), strict=True):
        assert case.judge(result["full_completion"])
        assert grammar.outcome() == COMPLETE


@pytest.mark.parametrize("stops", [[EOS], []], ids=["end token stops", "no stop conditions"])
def test_final_emoji_spelled_in_several_tokens(host, stops):
    assert len(host.ids("🦩")) > 1
    assert host.text(host.grammar(tg.Regex("bird 🦩")).filters, stop_conditions=stops) == "bird 🦩"


@pytest.mark.parametrize("text", ["ok 🦊", "안녕하세요 여러분", "这是一个测试" * 5])
def test_characters_split_over_tokens_arrive_whole(host, text):
    host.wants(text)
    assert host.text(host.grammar(tg.Choice([text])).filters) == text


def test_tokens_that_straddle_characters_arrive_whole(host, model_variant):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    # The bytes of 가 are written ê°Ģ. The last two tokens end one character, and begin the next or add a whole one.
    pieces = ["<a>", "<b>", "</s>", *pre_tokenizers.ByteLevel.alphabet(), "Ģê°", "Ģ!"]
    backend = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>")
    host = ExLlama(host.version, model_variant(len(pieces), tokenizer))
    host.rig.model.logits = RandomLogits(len(pieces), bias={len(pieces) - 2: 30, len(pieces) - 1: 30})
    text = "가" * 30 + "! Yes."
    assert host.text(host.grammar(tg.Choice([text])).filters) == text


def test_sentencepiece_spaces_and_byte_fallback(host, model_variant):
    host = ExLlama(host.version, model_variant(32000, mistral_in_transformers().tokenizer))
    pattern = " [a-z]{3} 🦩[A-Z] é🦩"
    grammars = [host.grammar(tg.Regex(pattern)) for _ in range(6)]
    jobs = [host.rig.job(PROMPT, filters=g.filters, seed=seed, **host.sampling()) for seed, g in enumerate(grammars)]
    for result in host.rig.run(jobs):
        assert re.fullmatch(pattern, result["full_completion"])


def test_wide_logits_and_a_second_end_token(host, model_variant):
    host = ExLlama(host.version, model_variant(49300))
    host.rig.model.logits = RandomLogits(49300, bias={49299: 40, 0: 20})
    result = host.run(host.grammar(tg.Regex("[0-9]{2,}")).filters)
    assert re.fullmatch("[0-9]{2}", result["full_completion"])
    assert result["eos_triggering_token_id"] == 0


def test_job_ends_when_the_end_token_is_no_stop_condition(host):
    host.wants("123")
    result = host.run(host.grammar(tg.Regex("[0-9]+")).filters, stop_conditions=[], decode_special_tokens=True)
    assert (result["full_completion"], result["new_tokens"]) == ("123", 4)


def test_filter_serves_one_job_after_another(host):
    grammar, generator = host.grammar(WORDS.constraint), host.rig.generator()
    assert not WORDS.judge(host.text(grammar.filters, generator=generator, max_new_tokens=1))
    assert grammar.outcome() == tg.Outcome(complete=False)
    texts = [host.text(grammar.filters, prompt, generator=generator) for prompt in ("One:", "Two:", "One:")]
    assert all(map(WORDS.judge, texts))
    assert texts[0] == texts[2] != texts[1]


@pytest.mark.parametrize("head_start", [0, 3])
def test_one_filter_given_to_several_running_jobs_is_copied(host, head_start):
    filters, generator = host.grammar(PHONE.constraint).filters, host.rig.generator()
    first, *others = (host.rig.job(f"Number {index}:", filters=filters) for index in range(4))
    generator.enqueue(first)
    for _ in range(head_start):
        generator.iterate()
    host.rig.run(others, generator)
    for job in (first, *others):
        assert PHONE.judge(job.full_completion)
        assert job.filters[0].outcome() == COMPLETE


def test_speculation_changes_nothing(host):
    prompt = "ab ab ab ab ab ab ab ab ab ab:"
    host.wants(" ab" * 6, " cd", " ab" * 3, prompt=prompt)
    grammar = host.grammar(tg.Regex("( ab){4}( [x-z]{2})( ab){4}"))
    drafted = host.run(grammar.filters, prompt, generator=host.drafting_generator())
    assert grammar.outcome() == COMPLETE
    assert drafted["accepted_draft_tokens"] > 0 < drafted["rejected_draft_tokens"]
    assert drafted["full_completion"] == host.text(grammar.filters, prompt)


@pytest.mark.parametrize(("handoff", "in_background"), [(0.0, True), (60.0, False)])
def test_only_slow_masks_go_to_the_thread_pool(host, monkeypatch, handoff, in_background):
    threads, compute = set(), Driver.mask
    monkeypatch.setattr("tabby_grammar.hosts.driver.HANDOFF_SECONDS", handoff)
    monkeypatch.setattr(Driver, "mask", lambda self: threads.add(threading.current_thread()) or compute(self))
    filters, generator = host.grammar(PHONE.constraint).filters, host.drafting_generator()
    assert all(PHONE.judge(host.text(filters, generator=generator)) for _ in range(2))
    assert bool(threads - {threading.current_thread()}) is in_background


def test_async_generator_outlives_a_faulty_matcher(host):
    if host.version == 2:
        from exllamav2.generator import ExLlamaV2DynamicGeneratorAsync as AsyncGenerator
        from exllamav2.generator import ExLlamaV2DynamicJobAsync as AsyncJob
    else:
        from exllamav3 import AsyncGenerator, AsyncJob

    async def stream(generator, case):
        job = AsyncJob(generator, **host.rig.job_options(PROMPT, filters=host.grammar(case.constraint).filters))
        return case.judge("".join([result.get("text", "") async for result in job]))

    async def serve():
        generator = host.rig.generator(AsyncGenerator)
        verdicts = await asyncio.gather(*(stream(generator, case) for case in (faulty, *CASES.values())))
        later = await stream(generator, PHONE)
        await generator.close()
        return [*verdicts, later]

    faulty = Case(faulty_grammar(host.tokenizer, "fill_mask"), lambda text: len(text) == 2)
    assert all(asyncio.run(asyncio.wait_for(serve(), 120)))


def test_output_continues_from_a_prefix(host):
    prefix = '{"name":"Pa'
    text = host.text(host.grammar(PERSON.constraint, prefix=prefix).filters)
    assert Person.model_validate_json(prefix + text).name == "Paul"


def test_prefix_outside_the_constraint_is_refused(host):
    with pytest.raises(tg.InvalidGrammar, match="prefix 'x'"):
        host.grammar(PHONE.constraint, prefix="x")


def test_budget_finishes_the_output(host):
    unbounded, bounded = host.grammar(LONG_LIST), host.grammar(LONG_LIST, max_tokens=16)
    assert host.run(unbounded.filters, max_new_tokens=16)["eos_reason"] == "max_new_tokens"
    assert unbounded.outcome() == tg.Outcome(complete=False)
    assert len(json.loads(host.text(bounded.filters, max_new_tokens=16))) >= 2
    assert bounded.outcome() == tg.Outcome(complete=True, was_shaped=True)


def test_budget_shrinks_to_what_the_job_will_generate(host):
    grammar = host.grammar(LONG_LIST, max_tokens=100)
    assert len(json.loads(host.text(grammar.filters, max_new_tokens=16, generator=host.drafting_generator()))) >= 2
    assert grammar.outcome() == tg.Outcome(complete=True, was_shaped=True)


@pytest.mark.parametrize("drafts", [False, True], ids=["plain", "drafts"])
@pytest.mark.parametrize("limit", [14, 15, 16, 17])
def test_model_that_never_stops_finishes_within_the_limit(host, limit, drafts):
    host.wants("1" * 40)
    grammar = host.grammar(tg.Regex("[0-9]+🦩"), max_tokens=limit)
    result = host.run(grammar.filters, max_new_tokens=limit, generator=host.drafting_generator() if drafts else None)
    assert re.fullmatch("1+[0-9]*🦩", result["full_completion"])
    assert result["eos_reason"] != "max_new_tokens"
    assert result["new_tokens"] <= limit
    assert grammar.outcome() == tg.Outcome(complete=True, was_shaped=True)


def test_budget_that_just_suffices_is_kept(host):
    grammar = host.grammar(PHONE.constraint, max_tokens=9)
    result = host.run(grammar.filters, max_new_tokens=9)
    assert PHONE.judge(result["full_completion"])
    assert result["eos_reason"] != "max_new_tokens"


def test_budget_that_cannot_suffice_is_refused_before_the_job(host):
    with pytest.raises(tg.LimitExceeded, match="max_tokens"):
        host.grammar(PHONE.constraint, max_tokens=3)


def test_regular_constraints_are_intersected_exactly(host):
    # Mask by mask, "a" is allowed by both and leads nowhere.
    host.wants("a")
    grammar = host.grammar(tg.Regex("ax|b[0-9]{2}"), tg.Choice(["ay", "b42"]), tg.Regex(".*"))
    assert len(grammar.filters) == 1
    assert host.text(grammar.filters) == "b42"


def test_constraints_with_nothing_in_common_are_refused(host):
    with pytest.raises(tg.InvalidGrammar):
        host.grammar(tg.Regex("a+"), tg.Regex("b+"))


def test_a_recursive_grammar_and_a_regex_both_hold(host):
    grammar = host.grammar(tg.Ebnf(ARITHMETIC), tg.Regex(r"\([1-3]\+[7-9]\)"))
    assert re.fullmatch(r"\([1-3]\+[7-9]\)", host.text(grammar.filters))
    assert grammar.outcome() == COMPLETE


def test_healing_that_adds_allowed_text_counts_towards_the_constraint(host):
    host.wants(" hello", prompt="Say")
    grammar = host.grammar(tg.Regex("o[0-9]"))
    assert re.fullmatch("o[0-9]", host.text(grammar.filters, "Say hell", token_healing=True))
    assert grammar.outcome() == COMPLETE


@pytest.mark.parametrize("prompt", ["Say hell", "Say ", "Say<|im_start|>"])
def test_healing_adds_no_forbidden_text(host, prompt):
    host.wants(" hello", prompt="Say")
    grammar = host.grammar(PHONE.constraint)
    assert PHONE.judge(host.text(grammar.filters, prompt, token_healing=True))
    assert grammar.outcome() == COMPLETE


def test_healing_stays_free_for_a_job_without_our_filter(host):
    host.wants(" hello", prompt="Say")
    every = [host.grammar(PHONE.constraint).filters, []]
    jobs = [host.rig.job("Say hell", filters=filters, token_healing=True) for filters in every]
    constrained, free = (result["full_completion"] for result in host.rig.run(jobs))
    assert PHONE.judge(constrained)
    assert free == "o"


def test_bad_constraint_raises(host):
    grammar = host.aggregator()
    with pytest.raises(tg.InvalidGrammar):
        grammar.add_regex_filter("(", host.tokenizer)
    assert grammar.filters == []


def test_bad_constraint_can_be_logged_and_skipped(host):
    grammar, logged = host.aggregator(on_error="skip"), []
    sink = logger.add(logged.append)
    try:
        assert grammar.add_choice_filter([], host.tokenizer) is None
    finally:
        logger.remove(sink)
    assert "Skipping a constraint" in logged[0]
    assert grammar.add_choice_filter(["yes"], host.tokenizer) is grammar.filters[0]
    assert host.text(grammar.filters) == "yes"


def test_engine_is_chosen_per_call(host):
    grammar = host.aggregator(engine="no-such-engine")
    with pytest.raises(tg.EngineUnavailable):
        grammar.add(PHONE.constraint, host.tokenizer)
    grammar.add(PHONE.constraint, host.tokenizer, engine="llguidance")
    assert PHONE.judge(host.text(grammar.filters))


def test_compiled_grammar_needs_no_tokenizer(host):
    grammar = host.aggregator()
    grammar.add(tg.compile(PHONE.constraint, tg.vocabulary_for(host.tokenizer)))
    assert PHONE.judge(host.text(grammar.filters))


def test_openai_schema_wrapper_is_unwrapped(host):
    grammar = host.aggregator()
    grammar.add_json_schema_filter({"name": "answer", "schema": {"const": 17}}, host.tokenizer)
    assert json.loads(host.text(grammar.filters)) == 17


def test_tokenizer_is_collected_after_a_flush_that_a_running_job_survives(host):
    rig = host.module.Rig(host.model_dir, tokenizer=type(host.tokenizer)(host.rig.config))
    grammar = host.aggregator()
    grammar.add(PHONE.constraint, rig.tokenizer, prefix="1")
    generator, job = rig.generator(), rig.job(PROMPT, filters=grammar.filters)
    generator.enqueue(job)
    generator.iterate()
    tg.clear_grammar_func_cache(rig.tokenizer)
    rig.run([], generator)
    assert PHONE.judge("1" + job.full_completion)

    references = [weakref.ref(rig.tokenizer), weakref.ref(rig.model)]
    del rig, grammar, generator, job
    gc.collect()
    assert [reference() for reference in references] == [None, None]

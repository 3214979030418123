"""In both ExLlamas, a job that cannot satisfy its constraint ends alone, and says why."""

from __future__ import annotations

import itertools

import pytest
from hosts.kit import ARITHMETIC, CASES, EOS, FAULTS, PERSON, PHONE, PROMPT, faulty_grammar

import tabby_grammar as tg

ENGINES = ("native", "llguidance", "xgrammar", "outlines", "lmfe", "formatron")


def beside_a_sound_job(host, grammar, **options) -> dict:
    """Run the grammar's job in a batch with another, and check that the other is unharmed."""
    jobs = [
        host.rig.job(PROMPT, filters=grammar.filters, **options),
        host.rig.job("Another:", filters=host.grammar(PERSON.constraint).filters),
    ]
    result, other = host.rig.run(jobs)
    assert PERSON.judge(other["full_completion"])
    return result


def test_32_mixed_jobs_end_valid_while_a_33rd_fails_alone(host):
    mixed = list(itertools.islice(zip(itertools.cycle(CASES.values()), itertools.cycle(ENGINES)), 32))
    vocabulary = tg.vocabulary_for(host.tokenizer)
    compiled = [tg.compile(case.constraint, vocabulary, [engine, "native"]) for case, engine in mixed]
    assert {grammar.engine for grammar in compiled} == set(ENGINES)
    grammars = [host.grammar(grammar) for grammar in compiled]
    grammars.insert(16, faulty := host.grammar(faulty_grammar(host.tokenizer, "fill_mask")))
    jobs = [host.rig.job(f"Job {i}:", filters=g.filters, seed=i, **host.sampling()) for i, g in enumerate(grammars)]
    generator = host.rig.generator(batch_size=33)
    for job in jobs:
        generator.enqueue(job)
    assert [result["stage"] for result in generator.iterate()].count("started") == 33
    host.rig.run([], generator)

    del grammars[16], jobs[16]
    for (case, engine), grammar, job in zip(mixed, grammars, jobs, strict=True):
        assert case.judge(job.full_completion), engine
        assert grammar.outcome() == tg.Outcome(complete=True)
    assert isinstance(faulty.error, tg.GenerationFailed)
    assert isinstance(faulty.error.__cause__, RuntimeError)
    assert PHONE.judge(host.text(host.grammar(PHONE.constraint).filters, generator=generator))


@pytest.mark.parametrize("fault", FAULTS)
def test_faulty_matcher(host, fault):
    grammar = host.grammar(faulty_grammar(host.tokenizer, fault))
    result = beside_a_sound_job(host, grammar, stop_conditions=[])
    assert (len(result["full_completion"]), result["new_tokens"]) == (2, 3)
    assert FAULTS[fault] in str(grammar.error)
    assert not grammar.outcome().complete


def test_failure_does_not_reach_the_filters_next_job(host):
    grammar = host.grammar(PHONE.constraint)
    host.run(grammar.filters, **host.sampling(banned=host.ids("-")))
    assert grammar.error
    assert PHONE.judge(host.text(grammar.filters))
    assert grammar.error is None


def test_dead_end_of_two_constraints(host):
    grammar = host.grammar(tg.Ebnf(ARITHMETIC), tg.Regex(r"\(\(1\)"))
    beside_a_sound_job(host, grammar)
    assert "allow no token" in str(grammar.error)


def test_banned_token_that_the_constraint_needs(host):
    grammar = host.grammar(PHONE.constraint)
    result = beside_a_sound_job(host, grammar, **host.sampling(banned=[*host.ids("-"), EOS]))
    assert len(result["full_completion"]) == 3
    assert "ban" in str(grammar.error)
    assert not grammar.outcome().complete


def test_banned_end_token_adds_no_garbage(host):
    grammar = host.grammar(PHONE.constraint)
    assert PHONE.judge(beside_a_sound_job(host, grammar, **host.sampling(banned=[EOS]))["full_completion"])
    assert grammar.outcome().complete


def test_minimum_length_out_of_reach(host):
    grammar = host.grammar(PHONE.constraint)
    assert PHONE.judge(beside_a_sound_job(host, grammar, min_new_tokens=9)["full_completion"])
    assert "min_new_tokens=9" in str(grammar.error)
    assert grammar.outcome().complete


def test_minimum_length_within_reach(host):
    host.wants("12")
    for pattern in ("[0-9]+", "[0-9]{5}"):
        grammar = host.grammar(tg.Regex(pattern))
        assert len(host.text(grammar.filters, min_new_tokens=5)) >= 5
        assert grammar.error is None


@pytest.mark.parametrize(("stop", "kept"), [("-", "123"), ("3-4", "12")])
def test_stop_string_that_cuts_the_output_short(host, stop, kept):
    host.wants("123-4567")
    grammar = host.grammar(PHONE.constraint)
    result = beside_a_sound_job(host, grammar, stop_conditions=[EOS, "unrelated", stop])
    assert (result["full_completion"], result["eos_reason"]) == (kept, "stop_string")
    assert f"stop string {stop!r}" in str(grammar.error)
    assert not grammar.outcome().complete


@pytest.mark.parametrize(("pattern", "complete"), [("[a-z]+", True), ("[a-z]{4,}", False)])
def test_stop_string_inside_a_token_is_judged_by_the_text_that_is_kept(host, pattern, complete):
    host.wants("hello")
    grammar = host.grammar(tg.Regex(pattern))
    assert host.text(grammar.filters, stop_conditions=[EOS, "lo"]) == "hel"
    assert grammar.outcome().complete is complete is (grammar.error is None)


def test_stop_token_that_cuts_the_output_short(host):
    grammar = host.grammar(PHONE.constraint)
    assert len(host.text(grammar.filters, stop_conditions=[EOS, *host.ids("-")])) == 3
    assert "stop token" in str(grammar.error)


def test_text_held_as_the_start_of_a_stop_string_is_not_lost(host):
    host.wants("123")
    grammar = host.grammar(tg.Regex("[0-9]+"))
    generator = host.rig.generator()
    options = {"stop_conditions": [EOS, "23!"], "decode_special_tokens": True, "completion_only": True}
    assert generator.generate(PROMPT, 20, filters=grammar.filters, **options) == "123"
    assert grammar.outcome() == tg.Outcome(complete=True)


def test_job_too_short_for_its_budget(host):
    grammar = host.grammar(PHONE.constraint, max_tokens=50)
    assert beside_a_sound_job(host, grammar, max_new_tokens=4)["full_completion"] == ""
    assert "max_tokens" in str(grammar.error)

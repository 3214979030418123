"""The parts of ExLlamaV3's contract that ExLlamaV2 does not share."""

from __future__ import annotations

import json
import os
import re

import pytest
import torch
from hosts.kit import NAMES, PERSON, PHONE, PROMPT, SUM, VOCAB_SIZE, Person, faulty_grammar

import tabby_grammar as tg
from rigs.exllamav3 import VERSION

# isort: split
from exllamav3.generator.filter import Filter

TRIGGER = "<|im_start|>"
COMPLETE = tg.Outcome(complete=True)
packed_masks = pytest.mark.skipif(VERSION < (1, 4), reason="the host takes dense masks only")
banned_strings = pytest.mark.skipif(VERSION < (1, 4), reason="the host refuses banned strings beside a filter")
changes_midway = pytest.mark.skipif(VERSION < (1, 6), reason="the host cannot change a running job")


@pytest.mark.skipif("EXPECTED_EXLLAMAV3" not in os.environ, reason="only .ci/exllama names a release")
def test_the_release_under_test_is_the_one_asked_for():
    from exllamav3.version import __version__

    assert __version__ == os.environ["EXPECTED_EXLLAMAV3"]


@pytest.mark.parametrize(
    ("method", "value", "judge"),
    [
        ("add_json_schema_filter", Person.model_json_schema(), PERSON.judge),
        ("add_regex_filter", PHONE.constraint.pattern, PHONE.judge),
        ("add_choice_filter", ["Alice", "Bob"], NAMES.judge),
        ("add_grammar_filter", 'start: "Alice" | "Bob"', NAMES.judge),
        ("add_grammar_filter", SUM.constraint.text, SUM.judge),
    ],
)
def test_tabbyapi_signatures(v3, method, value, judge):
    v3.wants("Well.", TRIGGER)
    grammar = tg.ExLlamaV3Grammar()
    added = getattr(grammar, method)(value, v3.tokenizer, trigger_token_id=v3.ids(TRIGGER)[0])
    assert isinstance(added, Filter)
    before, after = v3.text(grammar.filters, decode_special_tokens=True).split(TRIGGER)
    assert before == "Well."
    assert judge(after)


@packed_masks
def test_masks_are_packed_and_exist_before_a_job(v3):
    [ours] = v3.grammar(tg.Regex("7")).filters
    [seven] = v3.ids("7")
    mask = ours.get_next_logit_mask()
    assert (mask.dtype, mask.shape) == (torch.int32, (1, VOCAB_SIZE // 32))
    assert mask.nonzero().tolist() == [[0, seven >> 5]]
    assert ours.feed(seven)
    assert ours.is_completed()


def test_completion_ends_the_job_without_another_forward_pass(v3):
    result = v3.run(v3.grammar(PHONE.constraint).filters)
    assert (result["eos_reason"], result["new_tokens"]) == ("end_filter", 8)


def test_completion_does_not_cut_a_number_short(v3):
    v3.wants("12345")
    assert v3.text(v3.grammar(tg.Regex("[0-9]+")).filters) == "12345"


def test_stop_string_at_the_very_end_is_kept(v3):
    grammar = v3.grammar(PERSON.constraint)
    assert PERSON.judge(v3.text(grammar.filters, stop_conditions=["}"]))
    assert grammar.outcome() == COMPLETE


def test_prefix_str(v3):
    grammar = v3.grammar(NAMES.constraint, prefix_str="Al")
    assert grammar.filters[0].prefix_str == "Al"
    assert v3.text(grammar.filters) == "ice"


def test_job_goes_on_after_completion_and_is_constrained_at_each_trigger(v3):
    v3.wants("a", TRIGGER, "x", " and", TRIGGER, "y", " done")
    grammar = v3.grammar(tg.Regex("[0-9]"), trigger_token_id=v3.ids(TRIGGER)[0], eos_after_completed=False)
    text = v3.text(grammar.filters, decode_special_tokens=True).replace(TRIGGER, "|")
    assert re.fullmatch(r"a\|[0-9] and\|[0-9] done", text)
    assert grammar.outcome() == COMPLETE


def test_trigger_that_never_comes_leaves_the_output_incomplete(v3):
    v3.wants("No.")
    grammar = v3.grammar(PHONE.constraint, trigger_token_id=v3.ids(TRIGGER)[0])
    assert v3.text(grammar.filters) == "No."
    assert grammar.outcome() == tg.Outcome(complete=False)


def test_budget_allows_for_the_tokens_before_the_trigger(v3):
    v3.wants("Let me think about it", TRIGGER, '"one two three four five six seven eight nine ten"')
    grammar = v3.grammar(tg.JsonSchema({"type": "string"}), trigger_token_id=v3.ids(TRIGGER)[0], max_tokens=14)
    text = v3.text(grammar.filters, max_new_tokens=14, decode_special_tokens=True)
    assert json.loads(text.split(TRIGGER)[1]).startswith("one two three")
    assert grammar.outcome().was_shaped


@banned_strings
def test_banned_string_rewinds_without_a_replay(v3, monkeypatch):
    v3.wants("123-4567")
    grammar = v3.grammar(PHONE.constraint)
    monkeypatch.setattr(Filter, "_rebuild", lambda self: pytest.fail("the filter was replayed"))
    text = v3.text(grammar.filters, banned_strings=["23-4"])
    assert PHONE.judge(text)
    assert text.startswith("1") and "23-4" not in text
    assert grammar.outcome() == COMPLETE


@banned_strings
def test_banned_string_rewinds_past_the_trigger(v3):
    v3.wants("a", "b", TRIGGER, "1")
    grammar = v3.grammar(tg.Regex("1[0-9]"), trigger_token_id=v3.ids(TRIGGER)[0])
    text = v3.text(grammar.filters, banned_strings=[f"b{TRIGGER}1"], decode_special_tokens=True)
    assert re.fullmatch("1[0-9]", text.split(TRIGGER)[1])
    assert not text.startswith(f"ab{TRIGGER}")


@banned_strings
def test_banned_string_in_the_last_token_is_still_banned(v3):
    v3.wants("17")
    assert v3.text(v3.grammar(tg.Regex("1[78]")).filters, banned_strings=["7"]) == "18"


@banned_strings
def test_banned_strings_that_leave_nothing_end_only_their_job(v3):
    grammar = v3.grammar(tg.Regex("1[78]2"))
    jobs = [
        v3.rig.job(PROMPT, filters=grammar.filters, banned_strings=["7", "8"]),
        v3.rig.job(PROMPT, filters=v3.grammar(PHONE.constraint).filters),
    ]
    failed, sound = (result["full_completion"] for result in v3.rig.run(jobs))
    assert failed == "1"
    assert "ban" in str(grammar.error)
    assert PHONE.judge(sound)


def test_minimum_length_on_an_empty_text(v3):
    grammar = v3.grammar(tg.Choice([""]))
    assert v3.text(grammar.filters, min_new_tokens=3) == ""
    assert "minimum length" in str(grammar.error)


class DenseEvenDigits(Filter):
    """Someone else's filter, with the older kind of mask."""

    def __init__(self, host) -> None:
        super().__init__(host.tokenizer, None, None, False)
        self.mask = torch.full((1, VOCAB_SIZE), -torch.inf, dtype=torch.half)
        self.mask[0, host.ids("02468")] = 0
        self.reset = self.accept_token = self.is_completed = lambda *_: False
        self.get_next_logit_mask = lambda: self.mask


def test_stacked_with_a_dense_filter(v3):
    assert re.fullmatch("[2468]{6}", v3.text([DenseEvenDigits(v3), *v3.grammar(tg.Regex("[1-9]{6}")).filters]))


@packed_masks
def test_stacked_with_dense_and_packed_filters(v3):
    from exllamav3.generator.filter import LLGuidanceFilter

    others = [DenseEvenDigits(v3), LLGuidanceFilter(v3.tokenizer, regex="[0-4]*")]
    assert re.fullmatch("[24]{6}", v3.text([*others, *v3.grammar(tg.Regex("[1-9]{6}")).filters]))


def test_stack_that_allows_nothing_ends_its_job(v3):
    grammar = v3.grammar(tg.Regex("27"))
    assert v3.text([DenseEvenDigits(v3), *grammar.filters]) == "2"
    assert "another filter" in str(grammar.error)


def test_constraints_with_different_triggers_stay_apart(v3):
    v3.wants("a", TRIGGER)
    grammar = v3.grammar(tg.Regex("[xy]"), eos_after_completed=False)
    grammar.add(PHONE.constraint, v3.tokenizer, v3.ids(TRIGGER)[0])
    assert len(grammar.filters) == 2
    assert re.fullmatch(r"[xy]\|[0-9-]{8}", v3.text(grammar.filters, decode_special_tokens=True).replace(TRIGGER, "|"))


def test_requeued_job_keeps_its_place(v3):
    grammar = v3.grammar(tg.Regex("[0-9]{300}x"))
    job = v3.rig.job(PROMPT, filters=grammar.filters, max_new_tokens=400, max_rq_tokens=100)
    assert re.fullmatch("[0-9]{300}x", v3.rig.run([job])[0]["full_completion"])
    assert job.is_requeued


@pytest.mark.parametrize("drafts", [False, True], ids=["plain", "drafts"])
def test_budget_holds_across_requeues(v3, drafts):
    prompt = "1" * 250
    v3.wants("1" * 600, prompt=prompt)
    grammar = v3.grammar(tg.Regex("1+x"), max_tokens=530)
    generator = v3.drafting_generator() if drafts else None
    result = v3.run(grammar.filters, prompt, generator=generator, max_new_tokens=530, max_rq_tokens=2)
    assert re.fullmatch("1{520,528}x", result["full_completion"])
    assert result["eos_reason"] == "end_filter"


@pytest.mark.parametrize("digits", [5, 6, 7, 8])
def test_job_that_ends_where_it_would_be_requeued_stays_ended(v3, digits):
    grammar = v3.grammar(tg.Regex(f"[0-9]{{{digits}}}"))
    result = v3.run(grammar.filters, "1" * 250, max_rq_tokens=2)
    assert (len(result["full_completion"]), result["eos_reason"]) == (digits, "end_filter")


def test_failure_ends_a_job_that_would_go_on_after_completion(v3):
    grammar = v3.grammar(faulty_grammar(v3.tokenizer, "fill_mask", "[0-9]+"), eos_after_completed=False)
    v3.wants("12345")
    assert v3.text(grammar.filters) == "12"
    assert "broken on purpose" in str(grammar.error)


@changes_midway
def test_filter_set_in_the_middle_of_a_job(v3):
    v3.wants("One two three")
    generator, job = v3.rig.generator(), v3.rig.job(PROMPT)
    generator.enqueue(job)
    while job.new_tokens < 2:
        generator.iterate()
    job.set_filters(v3.grammar(PHONE.constraint).filters)
    v3.rig.run([], generator)
    assert PHONE.judge(job.full_completion.removeprefix("One two"))


@changes_midway
def test_injected_text_that_switches_the_filter_off_is_reported(v3):
    grammar, generator = v3.grammar(tg.Regex("[0-9]*")), v3.rig.generator()
    job = v3.rig.job(PROMPT, filters=grammar.filters, max_new_tokens=4)
    generator.enqueue(job)
    generator.iterate()
    job.constrain_output_now("x")
    v3.rig.run([], generator)
    assert not grammar.outcome().complete
    assert "constrain_output_now" in str(grammar.error)

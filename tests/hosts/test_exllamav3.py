"""The parts of ExLlamaV3's contract that ExLlamaV2 does not share."""

from __future__ import annotations

import json
import re

import pytest
import torch
from hosts.kit import NAMES, PERSON, PHONE, PROMPT, SUM, VOCAB_SIZE, Person

import rigs.exllamav3  # noqa: F401
import tabby_grammar as tg

# isort: split
from exllamav3.generator.filter import Filter, LLGuidanceFilter

TRIGGER = "<|im_start|>"
COMPLETE = tg.Outcome(complete=True)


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


def test_banned_string_rewinds_without_a_replay(v3, monkeypatch):
    v3.wants("123-4567")
    grammar = v3.grammar(PHONE.constraint)
    monkeypatch.setattr(Filter, "_rebuild", lambda self: pytest.fail("the filter was replayed"))
    text = v3.text(grammar.filters, banned_strings=["23-4"])
    assert PHONE.judge(text)
    assert text.startswith("1") and "23-4" not in text
    assert grammar.outcome() == COMPLETE


def test_banned_string_rewinds_past_the_trigger(v3):
    v3.wants("a", "b", TRIGGER, "1")
    grammar = v3.grammar(tg.Regex("1[0-9]"), trigger_token_id=v3.ids(TRIGGER)[0])
    text = v3.text(grammar.filters, banned_strings=[f"b{TRIGGER}1"], decode_special_tokens=True)
    assert re.fullmatch("1[0-9]", text.split(TRIGGER)[1])
    assert not text.startswith(f"ab{TRIGGER}")


def test_banned_string_in_the_last_token_is_still_banned(v3):
    v3.wants("17")
    assert v3.text(v3.grammar(tg.Regex("1[78]")).filters, banned_strings=["7"]) == "18"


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


def test_stacked_with_dense_and_packed_filters(v3):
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


def test_filter_set_in_the_middle_of_a_job(v3):
    v3.wants("One two three")
    generator, job = v3.rig.generator(), v3.rig.job(PROMPT)
    generator.enqueue(job)
    while job.new_tokens < 2:
        generator.iterate()
    job.set_filters(v3.grammar(PHONE.constraint).filters)
    v3.rig.run([], generator)
    assert PHONE.judge(job.full_completion.removeprefix("One two"))


def test_injected_text_that_switches_the_filter_off_is_reported(v3):
    grammar, generator = v3.grammar(tg.Regex("[0-9]*")), v3.rig.generator()
    job = v3.rig.job(PROMPT, filters=grammar.filters, max_new_tokens=4)
    generator.enqueue(job)
    generator.iterate()
    job.constrain_output_now("x")
    v3.rig.run([], generator)
    assert not grammar.outcome().complete
    assert "constrain_output_now" in str(grammar.error)

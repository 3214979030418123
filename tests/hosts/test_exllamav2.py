"""The parts of ExLlamaV2's contract that ExLlamaV3 does not share."""

from __future__ import annotations

import copy
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hosts.kit import EOS, NAMES, PERSON, PHONE, PROMPT, SUM, VOCAB_SIZE, WORDS, Person, faulty_grammar

import tabby_grammar as tg
from rigs.exllamav2 import CpuCache, CpuModel, ExLlamaV2Sampler, Rig

# isort: split
from exllamav2.generator import ExLlamaV2BaseGenerator, ExLlamaV2StreamingGenerator
from exllamav2.generator.filters import ExLlamaV2Filter, ExLlamaV2PrefixFilter


class WithoutSevens(ExLlamaV2Filter):
    """Someone else's filter, of any kind that the host knows."""

    def __init__(self, host, *, masks: bool, background: bool) -> None:
        super().__init__(host.rig.model, host.tokenizer)
        [self.seven] = host.ids("7")
        self.can_mask_logits, self.use_background_worker = lambda: masks, lambda: background
        self.begin = self.feed = lambda _: None

    def next(self):
        return set(range(VOCAB_SIZE)) - {self.seven}, set()

    def prepare_logit_mask(self):
        return True

    def mask_logits(self, logits):
        logits[self.seven] = -torch.inf
        return logits


def prefix_filter(host, text: str) -> ExLlamaV2PrefixFilter:
    return ExLlamaV2PrefixFilter(host.rig.model, host.tokenizer, text)


def streamed(host, filters, prompt=PROMPT, *, stops=(EOS,), draft=False, **options) -> str:
    model = host.rig.model
    drafts = (model, CpuCache(model, max_seq_len=256)) if draft else ()
    generator = ExLlamaV2StreamingGenerator(model, CpuCache(model, max_seq_len=256), host.tokenizer, *drafts)
    generator.set_stop_conditions(list(stops))
    ids = host.tokenizer.encode(prompt, encode_special_tokens=True)
    generator.begin_stream_ex(ids, ExLlamaV2Sampler.Settings.greedy(), filters=filters, **options)
    text = ""
    for _ in range(60):
        result = generator.stream_ex()
        text += result["chunk"]
        if result["eos"]:
            return text
    pytest.fail(f"the stream did not end: {text!r}")


def simple(host, filters, prompt=PROMPT, **options) -> str:
    generator = ExLlamaV2BaseGenerator(host.rig.model, CpuCache(host.rig.model, max_seq_len=256), host.tokenizer)
    settings = ExLlamaV2Sampler.Settings.greedy()
    return generator.generate_simple(prompt, settings, 60, filters=filters, completion_only=True, **options)


def dynamic(host, filters, prompt=PROMPT, **options) -> str:
    return host.text(filters, prompt, **options)


each_generator = pytest.mark.parametrize("generate", [dynamic, streamed, simple])


@pytest.mark.parametrize(
    ("method", "value", "with_model", "judge"),
    [
        ("add_json_schema_filter", Person.model_json_schema(), True, PERSON.judge),
        ("add_regex_filter", PHONE.constraint.pattern, False, PHONE.judge),
        ("add_regex_filter", PHONE.constraint.pattern, True, PHONE.judge),
        ("add_choice_filter", ["Alice", "Bob"], True, NAMES.judge),
        ("add_ebnf_filter", 'start: "Alice" | "Bob"', True, NAMES.judge),
        ("add_ebnf_filter", SUM.constraint.text, True, SUM.judge),
        ("add_kbnf_filter", "start ::= 'Alice' | 'Bob';", True, NAMES.judge),
    ],
)
def test_tabbyapi_signatures(v2, method, value, with_model, judge):
    grammar = tg.ExLlamaV2Grammar()
    added = getattr(grammar, method)(value, *([v2.rig.model] if with_model else []), v2.tokenizer)
    assert isinstance(added, ExLlamaV2Filter)
    assert added.tokenizer is v2.tokenizer
    assert judge(v2.text(grammar.filters))


@pytest.mark.parametrize("library", ["exllamav2", "transformers"])
def test_standalone_filters(v2, library):
    from transformers import AutoTokenizer

    tokenizer = v2.tokenizer if library == "exllamav2" else AutoTokenizer.from_pretrained(v2.model_dir)
    judges = {
        tg.JSONFilter(Person, tokenizer): PERSON.judge,
        tg.RegexFilter(PHONE.constraint.pattern, tokenizer): PHONE.judge,
        tg.ChoiceFilter(["Alice", "Bob"], tokenizer): NAMES.judge,
        tg.EbnfFilter(SUM.constraint.text, tokenizer): SUM.judge,
    }
    for standalone, judge in judges.items():
        assert isinstance(standalone, ExLlamaV2Filter)
        assert judge(v2.text([standalone]))


@pytest.mark.parametrize(("stop_at", "text"), [(None, "One. Two."), (".", "One."), ("!", "One. Two.")])
def test_text_filter(v2, stop_at, text):
    v2.wants("One. Two.")
    assert v2.text([tg.TextFilter(v2.tokenizer, stop_at)]) == text


@each_generator
def test_each_generator_follows_the_constraint_twice(v2, generate):
    grammar = v2.grammar(PERSON.constraint)
    for prompt in ("First:", "Second:"):
        assert PERSON.judge(generate(v2, grammar.filters, prompt))
        assert grammar.outcome() == tg.Outcome(complete=True)


@each_generator
def test_each_generator_ends_on_a_faulty_matcher(v2, generate):
    grammar = v2.grammar(faulty_grammar(v2.tokenizer, "fill_mask"))
    assert len(generate(v2, grammar.filters)) == 2
    assert "broken on purpose" in str(grammar.error)


@each_generator
@pytest.mark.parametrize("stacked", [False, True], ids=["mask path", "set path"])
def test_prefer_eos_does_not_cut_a_number_short(v2, generate, stacked):
    v2.wants("12345")
    filters = v2.grammar(tg.Regex("[0-9]+")).filters + [prefix_filter(v2, "1")] * stacked
    assert generate(v2, filters, filter_prefer_eos=True) == "12345"


@pytest.mark.parametrize("generate", [streamed, simple])
@pytest.mark.parametrize("pattern", ["o[0-9]", "[0-9]{2}"])
def test_healing_step_is_constrained_where_the_generator_filters_it(v2, generate, pattern):
    v2.wants(" hello", prompt="Say")
    grammar = v2.grammar(tg.Regex(pattern))
    assert re.fullmatch(pattern, generate(v2, grammar.filters, "Say hell", token_healing=True))
    assert grammar.outcome() == tg.Outcome(complete=True)


def test_streaming_heals_a_special_token(v2):
    assert PHONE.judge(streamed(v2, v2.grammar(PHONE.constraint).filters, "Say<|im_start|>", token_healing=True))


def test_streaming_ends_without_stop_conditions(v2):
    assert PHONE.judge(streamed(v2, v2.grammar(PHONE.constraint).filters, stops=()))


def test_streaming_with_a_draft_model(v2):
    filters = v2.grammar(WORDS.constraint).filters
    assert streamed(v2, filters, draft=True) == streamed(v2, filters)


def test_streaming_refuses_banned_strings(v2):
    with pytest.raises(tg.UnsupportedFeature, match="banned strings"):
        streamed(v2, v2.grammar(PHONE.constraint).filters, banned_strings=["7"])


def test_streaming_reports_a_stop_string(v2):
    grammar = v2.grammar(PHONE.constraint)
    assert len(streamed(v2, grammar.filters, stops=(EOS, "-"))) == 3
    assert "stop string '-'" in str(grammar.error)


def test_base_generator_feeds_padding_for_the_end_token(v2, monkeypatch):
    monkeypatch.setattr(v2.tokenizer, "pad_token_id", 0)
    grammar = v2.grammar(PHONE.constraint)
    assert PHONE.judge(simple(v2, grammar.filters))
    assert grammar.outcome() == tg.Outcome(complete=True)


def test_dynamic_generator_with_a_draft_model(v2):
    filters = v2.grammar(WORDS.constraint).filters
    generator = v2.rig.generator(draft_model=CpuModel(v2.rig.config))
    assert v2.text(filters, generator=generator) == v2.text(filters)


def test_unpaged_generator_without_background_threads(v2):
    generator = v2.rig.generator(batch_size=1, paged=False, filter_background_eval=False)
    assert PERSON.judge(v2.text(v2.grammar(PERSON.constraint).filters, generator=generator))


@pytest.mark.parametrize("stacked", [False, True], ids=["mask path", "set path"])
def test_cfg_scale(v2, stacked):
    filters = v2.grammar(PHONE.constraint).filters + [prefix_filter(v2, "5")] * stacked
    settings = ExLlamaV2Sampler.Settings(cfg_scale=1.5)
    assert PHONE.judge(v2.text(filters, [PROMPT, "Do not:"], gen_settings=settings))


@pytest.mark.parametrize("ours_first", [True, False])
@pytest.mark.parametrize("background", [True, False])
@pytest.mark.parametrize("masks", [True, False])
def test_stacked_with_any_other_filter(v2, masks, background, ours_first):
    v2.wants("777")
    filters = [*v2.grammar(tg.Regex("[67]{3}")).filters, WithoutSevens(v2, masks=masks, background=background)]
    assert v2.text(filters if ours_first else filters[::-1]) == "666"


def test_stacked_with_the_stock_prefix_filter(v2):
    assert v2.text([prefix_filter(v2, "B"), *v2.grammar(NAMES.constraint).filters]) == "Bob"
    assert v2.text([*v2.grammar(NAMES.constraint).filters, prefix_filter(v2, "A")]) == "Alice"


@pytest.mark.parametrize("ours_first", [True, False])
@pytest.mark.parametrize("masks", [True, False])
def test_stack_that_allows_nothing_ends_its_job(v2, masks, ours_first):
    grammar = v2.grammar(tg.Regex("17"))
    filters = [*grammar.filters, WithoutSevens(v2, masks=masks, background=True)]
    assert v2.text(filters if ours_first else filters[::-1]) == "1"
    assert isinstance(grammar.error, tg.GenerationFailed)


def test_banned_token_on_the_set_path(v2):
    grammar = v2.grammar(tg.Regex("1[2-4]"))
    filters = [*grammar.filters, WithoutSevens(v2, masks=False, background=False)]
    assert v2.text(filters, **v2.sampling(banned=v2.ids("234"))) == "1"
    assert "ban" in str(grammar.error)


def test_finished_filter_tolerates_a_call_during_the_next_job(v2):
    finished, generator = tg.RegexFilter("[0-9]", v2.tokenizer), v2.rig.generator()
    v2.run([finished], generator=generator)
    assert generator.filter_queue
    assert PHONE.judge(v2.text(v2.grammar(PHONE.constraint).filters, generator=generator))
    assert finished.outcome() == tg.Outcome(complete=True)
    assert streamed(v2, [finished]).isdigit()


def test_next_lists_in_order_what_the_mask_allows(v2):
    ours = tg.RegexFilter("[a-c]*", v2.tokenizer)
    ours.begin("")
    allowed, ends = ours.next()
    assert ours.prepare_logit_mask() is True
    assert ours.mask_logits(torch.zeros(VOCAB_SIZE + 32)).isfinite().nonzero().flatten().tolist() == allowed
    assert ends == [EOS]
    assert EOS in allowed
    with ThreadPoolExecutor(1) as pool:
        ours.background_next(pool)
        assert set(ours.get_next()[0]) == set(allowed)


def test_begin_by_hand_takes_a_prefix(v2):
    ours = tg.RegexFilter("[a-z]+-7", v2.tokenizer)
    ours.begin("hello-")
    assert ours.next()[0] == v2.ids("7")
    ours.begin("")
    assert v2.ids("7")[0] not in ours.next()[0]
    with pytest.raises(tg.InvalidGrammar, match="prefix"):
        ours.begin("7")


@pytest.mark.parametrize("fork", [lambda original: original.clone(), copy.copy])
def test_clone_is_independent(v2, fork):
    original = tg.RegexFilter("123", v2.tokenizer)
    original.begin("")
    original.feed(torch.tensor([v2.ids("1")]))
    twin = fork(original)
    twin.feed(torch.tensor([v2.ids("2")]))
    assert type(twin) is type(original)
    assert (original.next()[0], twin.next()[0]) == (v2.ids("2"), v2.ids("3"))


def test_next_names_no_token_beyond_the_logits(model_variant):
    ours = tg.RegexFilter(".*", Rig(model_variant(49120)).tokenizer)
    assert 49000 < max(ours.next()[0]) < 49120

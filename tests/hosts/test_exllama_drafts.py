"""The grammar's drafts change nothing in either ExLlama's generator but the number of passes."""

from __future__ import annotations

import gc
import json
import subprocess
import sys
import weakref

import pytest
from hosts.kit import PHONE, PROMPT, SENTENCE, WORDS, chat, faulty_grammar

import tabby_grammar as tg

TEXT = " The name of the person is Paul, and he is 30 years old and lives in Oslo."
FIELDS = {"first_name": "string", "last_name": "string", "age": "integer", "home_city": "string"}
RECORD = tg.JsonSchema(
    {"type": "object", "properties": {name: {"type": kind} for name, kind in FIELDS.items()}, "required": [*FIELDS]}
)


def run(host, requests, *, drafts, generator=None):
    """What each (constraint, prompt, job options) gives, the width of each pass, and the aggregators."""
    generator = generator or host.rig.generator()
    assert not drafts or tg.use_drafts(generator)
    widths = []

    class Counting(type(generator)):
        def iterate_gen(self, results, draft=None):
            widths.append(1 if draft is None else 1 + draft.shape[1])
            return super().iterate_gen(results, draft)

    generator.__class__ = Counting
    grammars = [host.grammar(*filter(None, [constraint])) for constraint, _, _ in requests]
    jobs = [
        host.rig.job(prompt, filters=grammar.filters, **options)
        for grammar, (_, prompt, options) in zip(grammars, requests, strict=True)
    ]
    results = [
        (result["full_completion"], result["new_tokens"], result["eos_reason"], grammar.outcome().complete)
        for result, grammar in zip(host.rig.run(jobs, generator), grammars, strict=True)
    ]
    return results, widths, grammars


def both_ways(host, *requests, make_generator=lambda: None):
    """The results, which must be the same, and the passes with drafts as a share of those without."""
    plain, many, _ = run(host, requests, drafts=False, generator=make_generator())
    drafted, few, _ = run(host, requests, drafts=True, generator=make_generator())
    assert drafted == plain
    return drafted, len(few) / len(many)


@pytest.mark.slow
def test_smollm_extracts_the_same_record_in_fewer_passes(host):
    host.use_real_model()
    prompt = chat("Write as JSON: Maria Lopez, 34, lives in Seville.")
    requests = [(RECORD, prompt, {"max_new_tokens": 60})]
    plain, many, _ = run(host, requests, drafts=False)
    drafted, few, _ = run(host, requests, drafts=True)
    print(f"ExLlamaV{host.version}: {len(many)} passes without drafts, {len(few)} with")
    assert drafted == plain and json.loads(plain[0][0])["last_name"] == "Lopez"
    assert len(few) < 0.6 * len(many)


@pytest.mark.parametrize("limit", [2, 3, 4, 9, 10, 200])
def test_a_job_writes_up_to_its_limit_and_no_further(host, limit):
    host.wants(TEXT)
    both_ways(host, (SENTENCE, PROMPT, {"max_new_tokens": limit}))


def test_sampling_stops_and_healing(host):
    host.wants(TEXT)
    for options in (host.sampling(), {"stop_conditions": ["person"]}, {"token_healing": True}):
        assert both_ways(host, (SENTENCE, PROMPT, options))[1] < 1


@pytest.mark.parametrize("length", [236, 250, 255, 256])
def test_drafts_stay_within_the_pages_of_the_job(host, length):
    prompt = " a" * length
    host.wants(TEXT, prompt=prompt)
    for limit in (5, 19, 40):
        both_ways(host, (SENTENCE, prompt, {"max_new_tokens": limit}))


def test_a_batch_of_constrained_free_and_failing_jobs(host):
    host.wants(TEXT)
    constraints = [SENTENCE, None, SENTENCE, faulty_grammar(host.tokenizer, "fill_mask"), SENTENCE]
    requests = [(constraint, PROMPT, {"max_new_tokens": 30}) for constraint in constraints]
    requests.append((PHONE.constraint, " b" * 600, {}))
    results, _, grammars = run(host, requests, drafts=True)
    assert results == run(host, requests, drafts=False)[0]
    assert results[0][0] == TEXT and grammars[0].draft_counts()[1] > 5


def test_a_full_batch_goes_without(host):
    host.wants(TEXT)
    generator = host.rig.generator(batch_size=16)
    assert set(run(host, [(SENTENCE, PROMPT, {})] * 16, drafts=True, generator=generator)[1]) == {1}


def test_the_hosts_own_ngrams_fill_in(host):
    prompt = "ab cd ef ab cd ef ab cd ef:"
    host.wants(" ab cd ef" * 9, prompt=prompt)
    free, constrained = (None, prompt, {"max_new_tokens": 24}), (SENTENCE, prompt, {})
    assert both_ways(host, free, make_generator=host.drafting_generator)[1] == 1
    both_ways(host, free, constrained, (WORDS.constraint, prompt, {}), make_generator=host.drafting_generator)


def test_counts_are_of_the_grammars_tokens_that_were_checked_and_kept(host):
    host.wants(TEXT)
    [(_, tokens, *_)], widths, [grammar] = run(host, [(SENTENCE, PROMPT, {})], drafts=True)
    drafted, kept = grammar.draft_counts()
    assert drafted == sum(widths) - len(widths)
    # A job may end on a drafted token, to which its pass then adds none.
    assert 10 < kept <= drafted and kept - (tokens - len(widths)) in (0, 1)
    host.run(grammar.filters)
    assert grammar.draft_counts() == (0, 0)


def test_banned_strings_go_without(host):
    host.wants(TEXT)
    requests = [(SENTENCE, PROMPT, {}), (None, PROMPT, {"banned_strings": ["person is"], "max_new_tokens": 30})]
    assert both_ways(host, *requests)[1] == 1


def test_cfg_goes_without_in_exllamav2(v2):
    v2.wants(TEXT)
    settings = v2.module.ExLlamaV2Sampler.Settings.greedy(cfg_scale=1.5)
    both_ways(v2, (SENTENCE, [PROMPT, PROMPT], {"gen_settings": settings}), (SENTENCE, PROMPT, {}))


def test_a_draft_model_is_left_alone_by_exllamav2(v2):
    assert not tg.use_drafts(v2.rig.generator(draft_model=v2.module.CpuModel(v2.rig.config)))


def test_requeues_and_triggers(v3):
    prompt = " a" * 245
    v3.wants(TEXT, prompt=prompt)
    assert both_ways(v3, (SENTENCE, prompt, {"max_rq_tokens": 4}))[1] < 0.7

    v3.wants(" so", "<|im_start|>", TEXT)
    generator, grammar = v3.rig.generator(), v3.grammar(SENTENCE, trigger_token_id=1)
    tg.use_drafts(generator)
    assert v3.text(grammar.filters, generator=generator).endswith(TEXT)
    assert grammar.draft_counts()[1] > 10


def test_a_recurrent_state_goes_without(v3):
    generator = v3.rig.generator()
    generator.recurrent_cache = object()
    assert not tg.use_drafts(generator) and "iterate_gen" not in vars(generator)


def test_drafts_do_not_keep_the_generator_alive(host):
    generator = host.rig.generator()
    tg.use_drafts(generator)
    drafts, reference = generator.iterate_gen, weakref.ref(generator)
    del generator
    gc.collect()
    assert drafts and reference() is None


def test_another_object_is_refused():
    with pytest.raises(TypeError, match="dynamic generator"):
        tg.use_drafts(object())


@pytest.mark.gpu
@pytest.mark.parametrize("runner", ["exllamav2", "exllamav3"])
def test_drafts_with_the_hosts_own_kernels(runner, smollm_dir):
    # In a process of its own, where no rig has replaced the extension.
    script = f"""
from fastapi.testclient import TestClient
from tabby_grammar.server.app import create_app
from tabby_grammar.server.settings import Settings
body = dict(prompt="John is 30 and lives in Rome.", regex={SENTENCE.pattern!r}, temperature=0, max_tokens=60)
texts = set()
for drafts in (False, True):
    with TestClient(create_app(Settings(model={str(smollm_dir)!r}, runner={runner!r}, drafts=drafts))) as client:
        texts.add(client.post("/v1/completions", json=body).json()["choices"][0]["text"])
        assert ("kept_tokens_total{{" in client.get("/v1/grammar/metrics").text) is drafts
assert len(texts) == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)

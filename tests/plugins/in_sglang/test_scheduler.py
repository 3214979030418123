"""What a CPU cannot serve, such as drafts and parallel ranks, through SGLang's own code in this process."""

from __future__ import annotations

import gc
import json
import subprocess
import sys
import weakref
from importlib.metadata import requires, version

import numpy as np
import pytest
import torch
from packaging.requirements import Requirement

import tabby_grammar as tg
from rigs.sglang_scheduler import Scheduler
from tabby_grammar.plugins.options import VARIABLE

EOS, COMMA = 2, 28
WIDTH = 49152 + 100  # More logits than tokens, as many models have.


@pytest.fixture
def start(model_dir, monkeypatch):
    interval = sys.getswitchinterval()

    def start(options="", **settings):
        monkeypatch.setenv(VARIABLE, options)
        return Scheduler(model_dir, vocab_size=WIDTH, grammar_backend="tabby", **settings)

    yield start
    sys.setswitchinterval(interval)


def ids(row):
    return np.flatnonzero(np.unpackbits(row.numpy().view(np.uint8), bitorder="little")).tolist()


def allowed(scheduler, request):
    return ids(scheduler.masks([request]).vocab_mask[0])


def is_free(row):
    return bool((row == -1).all())


def tokens(scheduler, *pieces):
    return scheduler.tokenizer.convert_tokens_to_ids(list(pieces))


def walk(request, drafts, first_children, next_siblings):
    """The masks of a tree of drafts, whose root is the latest token."""
    from sglang.srt.speculative.spec_utils import generate_token_bitmask

    tree = [torch.tensor([each]) for each in (first_children, next_siblings, [0, *drafts])]
    return generate_token_bitmask([request], *tree, WIDTH)[0]


def ending(request):
    return request.finished_reason.to_json()


def test_a_tree_of_drafts_is_walked_and_taken_back(start):
    scheduler = start()
    request = scheduler.admit(regex="1[23]|45")
    one, two, three, four, five, nine = tokens(scheduler, *"123459")
    # The root has the branches 1 2 EOS 9, then 9, then 4.
    masks = walk(request, [one, two, EOS, nine, nine, four], [1, 2, 3, 4, -1, -1, -1], [-1, 5, -1, -1, -1, 6, -1])
    assert [ids(masks[node]) for node in (0, 1, 2, 6)] == [[one, four], [two, three], [EOS], [five]]
    assert all(is_free(masks[node]) for node in (3, 4, 5))
    assert allowed(scheduler, request) == [one, four]
    scheduler.commit(request, [four, five, EOS, nine])
    assert (list(request.output_ids), ending(request)["type"]) == ([four, five, EOS], "stop")


@pytest.mark.parametrize(("sampled", "kind"), [("1", "abort"), ("4", "stop")])
def test_a_failure_among_drafts_counts_only_if_they_are_kept(start, sampled, kind):
    scheduler = start()
    request = scheduler.admit(regex="1,2|4", stop_token_ids=[COMMA])
    masks = walk(request, [*tokens(scheduler, "1"), EOS, *tokens(scheduler, "4")], [1, 2, -1, -1], [-1, 3, -1, -1])
    assert (ids(masks[1]), ids(masks[3])) == ([EOS], [EOS, COMMA])
    scheduler.commit(request, [*tokens(scheduler, sampled), EOS])
    assert ending(request)["type"] == kind


def test_a_draft_that_the_mask_allowed_can_fail_without_raising(start):
    scheduler = start("--max-token-seconds 1e-12")
    request, digits = scheduler.admit(regex="[0-9]{9}"), tokens(scheduler, *"123")
    assert ids(walk(request, digits, [1, 2, 3, -1], [-1] * 4)[1]) == [EOS]
    scheduler.commit(request, [digits[0], EOS])
    assert ending(request)["status_code"] == 500 and "max_token_seconds" in ending(request)["message"]


def test_drafts_cross_the_end_of_thinking(start):
    scheduler = start("--finish-within-max-tokens", reasoning_parser="qwen3")
    request = scheduler.admit(regex="1+2", thinks=True, max_new_tokens=5)
    word, close, one, two = tokens(scheduler, "so", "</think>", "1", "2")
    # The branches are: so </think> 1, and </think> 1. The first leaves no token for a second 1.
    masks = walk(request, [word, close, one, close, one], [1, 2, 3, -1, 5, -1], [-1, 4, -1, -1, -1, -1])
    assert is_free(masks[0]) and is_free(masks[1])
    assert [ids(masks[node]) for node in (2, 3, 4, 5)] == [[one], [two], [one], [one, two]]
    scheduler.commit(request, [word, close, one])
    assert allowed(scheduler, request) == [two]


def test_a_batch_has_free_thinking_answering_and_failed_rows(start):
    scheduler = start(reasoning_parser="qwen3")
    one, two = tokens(scheduler, *"12")
    failed = scheduler.admit(regex="22")
    scheduler.commit(failed, [one])
    whole_turn = scheduler.admit(ebnf='root ::= "2"', ebnf_full_assistant=True, thinks=True)
    batch = [scheduler.admit(), scheduler.admit(regex="1", thinks=True), scheduler.admit(regex="1"), failed, whole_turn]
    for order in (slice(None), slice(None, None, -1)):  # The first constrained row fills them all.
        logits = torch.zeros(len(batch), WIDTH, dtype=torch.bfloat16)
        scheduler.masks(batch[order]).apply(logits)
        free, thinking, *others = [row.isfinite().nonzero().flatten().tolist() for row in logits][order]
        assert len(free) == len(thinking) == WIDTH and others == [[one], [EOS], [two]]


@pytest.mark.parametrize("ignore_eos", [False, True])
@pytest.mark.parametrize(("agree", "other_ending"), [(min, "abort"), (max, "stop")])
def test_ranks_finish_in_the_same_step_though_one_fails_alone(start, ignore_eos, agree, other_ending):
    ranks = [start("--max-token-seconds 1e-12"), start()]
    requests = [rank.admit(regex="[0-9]{3}", ignore_eos=ignore_eos) for rank in ranks]
    while not requests[0].finished():
        # SGLang's ranks agree on the lowest of their tokens, and a model's end token may be low or high.
        token = agree(allowed(rank, request)[-1] for rank, request in zip(ranks, requests, strict=True))
        for rank, request in zip(ranks, requests, strict=True):
            rank.commit(request, [token])
        assert requests[0].finished() == requests[1].finished()
    assert [ending(request)["type"] for request in requests] == ["abort", other_ending]


def test_a_decode_server_reports_a_failure_at_the_token_that_it_was_handed(start):
    request = start().admit(regex="1")
    # As in SGLang's `process_prebuilt`, and then `process_batch_result_prebuilt`.
    request.output_ids.append(EOS)
    request.grammar.accept_token(EOS)
    request.grammar.finished = request.finished()
    request.update_finish_state()
    assert ending(request)["status_code"] == 500


def test_ranks_draw_the_same_engines(start):
    ranks = [start("--engine native,llguidance") for _ in range(2)]
    first, second = ([rank.admit(regex="a").grammar.sequence.grammar.engine for _ in range(20)] for rank in ranks)
    assert first == second and set(first) == {"native", "llguidance"}


@pytest.mark.parametrize("settings", [{}, {"reasoning_parser": "qwen3"}])
def test_sglang_keeps_no_grammar_and_we_keep_no_request(start, settings):
    scheduler = start(**settings)
    scheduler.admit(regex="(")
    scheduler.admit(regex="kept")
    hits = tg.cache_info().hits
    request = weakref.ref(scheduler.admit(regex="kept"))
    gc.collect()
    assert tg.cache_info().hits > hits and not scheduler.manager.grammar_backend.cache and request() is None


def test_sglangs_own_flag_for_whitespace(start):
    scheduler = start(constrained_json_disable_any_whitespace=True)
    request = scheduler.admit(json_schema=json.dumps({"const": [True, True]}))
    scheduler.commit(request, tokens(scheduler, "[", "true", ","))
    assert all(scheduler.tokenizer.decode(token).startswith("t") for token in allowed(scheduler, request))


@pytest.mark.parametrize(("kind", "text"), [("json", '{"enum": [7]}'), ("regex", "7"), ("ebnf", 'root ::= "7"')])
def test_an_answer_inside_a_frame_of_special_tokens(start, kind, text):
    scheduler = start()
    backend, (opener, seven, closer) = scheduler.manager.grammar_backend, tokens(scheduler, "<think>", "7", "</think>")
    before, after = ({"type": "token", "token": token} for token in (opener, closer))
    framed = backend.compile_framed_grammar(
        getattr(backend, f"dispatch_{kind}")(text),
        lambda content: {"format": {"type": "sequence", "elements": [before, content, after]}},
    ).copy()
    with pytest.raises(ValueError, match="forbids"):
        framed.accept_token(seven)
    for token in opener, seven, closer, EOS:
        framed.accept_token(token)
    assert framed.is_terminated()


def test_a_moved_seam_or_a_bad_option_stops_the_start(start, monkeypatch):
    with pytest.raises(tg.GrammarError, match=f"^{VARIABLE}: .*--colour"):
        start("--colour")
    monkeypatch.delattr("sglang.srt.constrained.grammar_manager.GrammarManager.process_req_with_grammar")
    with pytest.raises(tg.GrammarError, match=r"cannot run inside this SGLang: .*process_req_with_grammar is missing"):
        start()


@pytest.mark.parametrize(
    ("options", "settings", "message"),
    [
        ("--colour", {}, "--colour"),
        ("", {"constrained_json_max_whitespace_cnt": 0}, "max-whitespace-cnt: put --whitespace"),
        ("", {"constrained_json_whitespace_pattern": " ?"}, "whitespace-pattern: put --whitespace"),
    ],
)
def test_options_are_checked_with_the_command_line(model_dir, monkeypatch, options, settings, message):
    from sglang.srt.plugins import load_plugins
    from sglang.srt.server_args import ServerArgs

    load_plugins()
    monkeypatch.setenv(VARIABLE, options)
    ServerArgs(model_path=str(model_dir), device="cpu", **settings).resolve_once()
    with pytest.raises(SystemExit, match=message):
        ServerArgs(model_path=str(model_dir), device="cpu", grammar_backend="tabby", **settings).resolve_once()


def test_our_requirements_take_the_versions_that_sglang_brought():
    ours = [each for each in map(Requirement, requires("tabby-grammar")) if each.marker is None]
    assert ours and all(version(each.name) in each.specifier for each in ours)


NOT_SELECTED = """
import sys
from rigs.sglang_scheduler import GrammarManager, Scheduler

before = dict(vars(GrammarManager)), sys.getswitchinterval()
request = Scheduler(sys.argv[1], grammar_backend="xgrammar").admit(regex="a")
assert type(request.grammar).__name__ == "XGrammarGrammar"
assert (dict(vars(GrammarManager)), sys.getswitchinterval()) == before
print(*sorted(name for name in sys.modules if name.startswith("tabby_grammar")))
"""


def test_unless_we_are_selected_nothing_changes_or_is_imported(model_dir):
    run = subprocess.run([sys.executable, "-c", NOT_SELECTED, model_dir], capture_output=True, text=True)
    assert run.stdout.split() == ["tabby_grammar", "tabby_grammar.sglang"], run.stderr

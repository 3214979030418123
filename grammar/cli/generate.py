"""Have a model write under a constraint, and stream its text.

The model runs on transformers. Standard output gets the text alone.
"""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import UnsupportedFeature
from ..explain.markup import printable
from .options import DEFAULT_MODEL, Once, add_constraint_arguments, add_engine_arguments, constraint_from, positive

if TYPE_CHECKING:
    from ..compiler import CompiledGrammar
    from ..explain.trace import Trace
    from ..hosts.outcome import Outcome
    from ..server.runner import Job, Model, Progress, Sampling

# How far a trace lets the free model go on from a token that it wanted.
_FREE_TOKENS = 7


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--prompt", required=True, action=Once, help="the user's message")
    parser.add_argument("--raw", action="store_true", help="continue the prompt as it is, without the chat template")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a folder or a hub name (default: %(default)s)")
    parser.add_argument("--device", default="cpu", help="(default: %(default)s)")
    parser.add_argument(
        "--max-tokens",
        metavar="N",
        type=positive,
        default=256,
        help="the native engine completes the text within this many (default: %(default)s)",
    )
    parser.add_argument("--temperature", metavar="T", type=float, default=0.0, help="(default: 0, the likeliest token)")
    parser.add_argument("--seed", metavar="N", type=int, help="makes sampling repeatable")
    parser.add_argument(
        "--drafts",
        action=argparse.BooleanOptionalAction,
        help="check the grammar's guesses at several tokens in one pass (default: on)",
    )
    parser.add_argument(
        "--trace",
        metavar="FILE.html",
        nargs="?",
        const="",
        help="show where the constraint overrode the model, on standard error and, given a file, as a page",
    )
    add_engine_arguments(parser)
    add_constraint_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..compiler import compile
    from ..vocabulary import vocabulary_for

    if not args.temperature >= 0:
        raise ValueError("--temperature cannot be negative")
    constraint = constraint_from(args)
    if not (find_spec("torch") and find_spec("transformers")):
        raise ModuleNotFoundError("generate needs torch and transformers: install tabby-grammar[transformers]")
    # Whatever is wrong with the constraint shows before the weights are loaded.
    compiled = compile(constraint, vocabulary_for(args.model), args.engine)
    budget = _budget(compiled, args.max_tokens)
    if args.trace:
        Path(args.trace).open("a").close()  # Fails now, and not after the run.
    outcome, trace = _generate(args, compiled, budget)
    if trace:
        print(file=sys.stderr)
        print(trace.to_text(colour=sys.stderr.isatty() and not os.environ.get("NO_COLOR")), end="", file=sys.stderr)
        if args.trace:
            Path(args.trace).write_text(trace.to_html(), encoding="utf-8")
    if not outcome.complete:
        reason = outcome.error or f"it needs more than --max-tokens {args.max_tokens}"
        print(f"error: the text is incomplete: {reason}", file=sys.stderr)
        return 1
    if outcome.was_shaped:
        print(f"note: the text was steered to end within --max-tokens {args.max_tokens}", file=sys.stderr)
    return 0


def _budget(compiled: CompiledGrammar, max_tokens: int) -> int | None:
    """`max_tokens`, if the engine can finish within a budget. One that is too small raises."""
    try:
        compiled.matcher(max_tokens)
    except UnsupportedFeature:
        return None
    return max_tokens


def _generate(args: argparse.Namespace, compiled: CompiledGrammar, budget: int | None) -> tuple[Outcome, Trace | None]:
    """Runs the server's decoding loop on one job."""
    import torch
    from transformers.utils.logging import disable_progress_bar

    from ..server.loading import load_tokenizer
    from ..server.runner import Job
    from ..server.settings import Settings
    from ..server.transcript import Transcript
    from ..server.transformers_model import TransformersModel

    try:
        torch.empty(0, device=args.device)
    except (AssertionError, RuntimeError) as error:  # a build without CUDA asserts
        raise ValueError(f"cannot use --device {args.device}: {error}") from error
    if not sys.stderr.isatty():
        # It would fill a saved trace.
        disable_progress_bar()  # type: ignore[no-untyped-call]
    source = str(Path(args.model).expanduser()) if args.model.startswith("~") else args.model
    tokenizer = load_tokenizer(source)
    prompt_ids = _encode(tokenizer, args.prompt, raw=args.raw)
    tracing = args.trace is not None
    context_length = len(prompt_ids) + args.max_tokens + _FREE_TOKENS * tracing
    settings = Settings(device=args.device, context_length=context_length, drafts=args.drafts)
    model = TransformersModel(source, tokenizer, settings)
    sampling = _sampling(args, model.generation_config)
    job = Job(prompt_ids=prompt_ids, max_tokens=args.max_tokens, sampling=sampling, grammar=compiled, budget=budget)
    transcript = Transcript(compiled.vocabulary)
    for progress in _run_job(model, replace(job, trace=tracing)):
        _write(transcript.push(progress.token_ids))
    _write(transcript.finish() + "\n")
    assert progress.outcome is not None
    trace = progress.trace and progress.trace.continued(lambda ids: _free_text(model, [*prompt_ids, *ids]))
    return progress.outcome, trace


def _run_job(model: Model, job: Job) -> Iterator[Progress]:
    model.start(job)
    while True:
        for progress in model.step():
            if progress.error and not progress.outcome:
                raise progress.error
            yield progress
            if progress.outcome:
                return


def _write(text: str) -> None:
    """A terminal would obey the model's control characters. A file or a pipe gets the text exactly."""
    if sys.stdout.isatty():
        text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda control: printable(control[0]), text)
    print(text, end="", flush=True)


def _free_text(model: Model, token_ids: list[int]) -> str:
    """The likeliest next few tokens, with no constraint."""
    from ..server.runner import Job, Sampling

    count = min(_FREE_TOKENS, model.context_length - len(token_ids))
    if count < 1 or token_ids[-1] in model.vocabulary.eos_ids:
        return ""
    job = Job(prompt_ids=token_ids, max_tokens=count, sampling=Sampling(temperature=0))
    return model.vocabulary.decode([token_id for progress in _run_job(model, job) for token_id in progress.token_ids])


def _sampling(args: argparse.Namespace, config: Any) -> Sampling:
    """What the command has no option for is as the model's authors set it, or else as transformers does."""
    from ..server.runner import Sampling

    stated = {name: getattr(config, name, None) for name in ("top_k", "top_p", "min_p", "repetition_penalty")}
    options: dict[str, Any] = {"top_k": 50} | {name: value for name, value in stated.items() if value is not None}
    return Sampling(temperature=args.temperature, seed=args.seed, **options)


def _encode(tokenizer: Any, prompt: str, *, raw: bool) -> list[int]:
    if not raw and tokenizer.chat_template:
        chat = [{"role": "user", "content": prompt}]
        text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        return list(tokenizer.encode(text, add_special_tokens=False))
    if not prompt:
        raise ValueError("without a chat template, --prompt cannot be empty")
    return list(tokenizer.encode(prompt))

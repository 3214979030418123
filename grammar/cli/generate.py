"""Have a model write under a constraint, and stream its text.

The model runs on transformers. Standard output gets the text alone.
"""

from __future__ import annotations

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import UnsupportedFeature
from .options import DEFAULT_MODEL, Once, add_constraint_arguments, add_engine_arguments, constraint_from, positive

if TYPE_CHECKING:
    from ..compiler import CompiledGrammar
    from ..hosts.outcome import Outcome
    from ..server.runner import Sampling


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
    outcome = _generate(args, compiled, _budget(compiled, args.max_tokens))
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


def _generate(args: argparse.Namespace, compiled: CompiledGrammar, budget: int | None) -> Outcome:
    """Runs the server's decoding loop on one job."""
    import torch

    from ..server.loading import load_tokenizer
    from ..server.runner import Job
    from ..server.settings import Settings
    from ..server.transcript import Transcript
    from ..server.transformers_model import TransformersModel

    try:
        torch.empty(0, device=args.device)
    except (AssertionError, RuntimeError) as error:  # a build without CUDA asserts
        raise ValueError(f"cannot use --device {args.device}: {error}") from error
    source = str(Path(args.model).expanduser()) if args.model.startswith("~") else args.model
    tokenizer = load_tokenizer(source)
    prompt_ids = _encode(tokenizer, args.prompt, raw=args.raw)
    settings = Settings(device=args.device, context_length=len(prompt_ids) + args.max_tokens, drafts=args.drafts)
    model = TransformersModel(source, tokenizer, settings)
    sampling = _sampling(args, model.generation_config)
    model.start(
        Job(prompt_ids=prompt_ids, max_tokens=args.max_tokens, sampling=sampling, grammar=compiled, budget=budget)
    )
    transcript = Transcript(compiled.vocabulary)
    while True:
        for progress in model.step():
            print(transcript.push(progress.token_ids), end="", flush=True)
            if progress.error and not progress.outcome:
                raise progress.error
            if progress.outcome:
                print(transcript.finish(), flush=True)
                return progress.outcome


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

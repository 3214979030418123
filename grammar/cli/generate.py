"""Have a model write under a constraint, and stream its text.

The model runs on transformers. Standard output gets the text alone.
"""

from __future__ import annotations

import argparse
import codecs
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import UnsupportedFeature
from .options import DEFAULT_MODEL, Once, add_constraint_arguments, add_engine_arguments, constraint_from, positive

if TYPE_CHECKING:
    from ..compiler import CompiledGrammar
    from ..hosts.outcome import Outcome
    from ..vocabulary import Vocabulary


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
    import torch
    import transformers

    from ..hosts.transformers import GrammarLogitsProcessor

    try:
        torch.empty(0, device=args.device)
    except (AssertionError, RuntimeError) as error:  # a build without CUDA asserts
        raise ValueError(f"cannot use --device {args.device}: {error}") from error
    source = str(Path(args.model).expanduser()) if args.model.startswith("~") else args.model
    prompt = _encode(transformers.AutoTokenizer.from_pretrained(source), args.prompt, raw=args.raw)
    dtype = torch.float32 if args.device == "cpu" else "auto"
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=dtype)
    if args.seed is not None:
        torch.manual_seed(args.seed)
    processor = GrammarLogitsProcessor(compiled, max_tokens=budget)
    sampling = {"do_sample": True, "temperature": args.temperature} if args.temperature else {"do_sample": False}
    sequences = model.to(args.device).generate(
        **prompt.to(args.device),
        **sampling,
        max_new_tokens=args.max_tokens,
        eos_token_id=list(compiled.vocabulary.eos_ids),
        pad_token_id=compiled.vocabulary.eos_ids[0],
        logits_processor=[processor],
        streamer=_Printer(compiled.vocabulary),
    )
    return processor.outcomes(sequences)[0]


def _encode(tokenizer: Any, prompt: str, *, raw: bool) -> Any:
    options = {"return_tensors": "pt", "return_token_type_ids": False}
    if not raw and tokenizer.chat_template:
        chat = [{"role": "user", "content": prompt}]
        text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        return tokenizer(text, add_special_tokens=False, **options)
    if not prompt:
        raise ValueError("without a chat template, --prompt cannot be empty")
    return tokenizer(prompt, **options)


class _Printer:
    """A transformers streamer that prints the tokens' own bytes: `tokenizer.decode` may drop or move a space."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._past_prompt = False

    def put(self, token_ids: Any) -> None:
        if self._past_prompt:
            for token_id in token_ids.flatten().tolist():
                if token_id not in self._vocabulary.eos_ids:
                    print(self._decoder.decode(self._vocabulary.tokens[token_id]), end="", flush=True)
        self._past_prompt = True

    def end(self) -> None:
        print(self._decoder.decode(b"", final=True), flush=True)

"""Run a small OpenAI-compatible server whose requests can carry constraints."""

from __future__ import annotations

import argparse
import os
import sys

from .options import DEFAULT_MODEL, positive
from .serving_options import add_serving_arguments, service_options_from, share_the_gil_finely, tool_format_from

KEY_VARIABLE = "TABBY_GRAMMAR_API_KEY"
_SECONDS_TO_UNLOAD = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    model = parser.add_argument_group("model")
    model.add_argument("--model", default=DEFAULT_MODEL, help='a folder, a hub name, or "" (default: %(default)s)')
    model.add_argument(
        "--backend",
        choices=("auto", "transformers", "exllamav2", "exllamav3"),
        default="auto",
        help="the model's runner; auto picks an ExLlama for an EXL2 or EXL3 folder, and transformers otherwise",
    )
    model.add_argument("--device", default="cpu", help="for transformers (default: %(default)s)")
    model.add_argument("--context-length", metavar="TOKENS", type=positive, default=4096, help="(default: %(default)s)")
    model.add_argument(
        "--cache-tokens", metavar="TOKENS", type=positive, help="ExLlama's shared cache (default: four contexts)"
    )
    model.add_argument(
        "--drafts",
        action=argparse.BooleanOptionalAction,
        help="check the grammar's guesses at several tokens in one pass (default: on transformers, not on ExLlama)",
    )

    access = parser.add_argument_group("access")
    access.add_argument("--host", default="127.0.0.1", help="(default: %(default)s)")
    access.add_argument("--port", type=int, default=8000, help="(default: %(default)s)")
    access.add_argument("--api-key", metavar="KEY", help=f"required by all but /health (default: ${KEY_VARIABLE})")
    access.add_argument("--allow-model-loading", action="store_true", help="let clients load and unload without a key")
    for name, default, meaning in (
        ("--slots", 16, "sequences that run at once"),
        ("--queue-size", 64, "sequences that may wait"),
        ("--max-body-bytes", 4 << 20, "size of a request"),
        ("--shutdown-seconds", 30, "time that requests get to finish after SIGTERM"),
    ):
        access.add_argument(name, metavar="N", type=positive, default=default, help=f"{meaning} (default: {default})")
    add_serving_arguments(parser)


def run(args: argparse.Namespace) -> int:
    try:
        import uvicorn

        from ..server.app import create_app
        from ..server.settings import Settings
        from ..server.shutdown import kill_if_still_running
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}: install tabby-grammar[server]") from error
    from loguru import logger

    logger.remove()
    logger.add(sys.stderr, level="INFO", diagnose=False)  # With `diagnose`, a traceback would show prompts.
    settings = Settings(
        model=args.model or None,
        runner=args.backend,
        device=args.device,
        context_length=args.context_length,
        cache_tokens=args.cache_tokens,
        drafts=args.drafts,
        tool_format=tool_format_from(args),
        api_key=args.api_key or os.environ.get(KEY_VARIABLE),
        allow_model_loading=args.allow_model_loading,
        slots=args.slots,
        queue_size=args.queue_size,
        max_body_bytes=args.max_body_bytes,
        service_options=service_options_from(args),
    )
    logger.info("{}", settings.service_options["routing"].check())
    if not settings.api_key and args.host not in ("127.0.0.1", "localhost", "::1"):
        logger.warning("Listening on {} without an API key: anyone who can reach it can use it", args.host)
    share_the_gil_finely()
    app = create_app(settings)
    kill_if_still_running(args.shutdown_seconds + _SECONDS_TO_UNLOAD)
    # uvloop would take the descriptor through which signals reach the process that keeps that time.
    uvicorn.run(app, host=args.host, port=args.port, loop="asyncio", timeout_graceful_shutdown=args.shutdown_seconds)
    return 0

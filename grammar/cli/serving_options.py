"""The operator's options, which `serve` and `tabby` share."""

from __future__ import annotations

import argparse
import sys
from typing import Any

from ..limits import Limits
from .options import limit_setting

_SWITCH_SECONDS = 50e-6


def add_serving_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("engines and limits")
    group.add_argument(
        "--engine",
        metavar="NAME[=WEIGHT][,...]",
        type=_split,
        default={},
        help="for requests that name none; several share them by weight (default: native, else the best installed)",
    )
    group.add_argument(
        "--allow-engines",
        metavar="NAME[,...]",
        type=lambda names: [name.strip() for name in names.split(",") if name.strip()],
        help="the further engines that a request may name (default: every installed one)",
    )
    group.add_argument("--shadow", metavar="NAME", help="an engine that follows some requests to count disagreements")
    group.add_argument("--shadow-rate", metavar="SHARE", type=float, default=0.1, help="of requests (default: 0.1)")
    group.add_argument(
        "--limit",
        metavar="NAME=VALUE",
        type=limit_setting,
        action="append",
        default=[],
        help="a field of Limits, such as max_size=100000; may be repeated",
    )
    group.add_argument(
        "--max-token-seconds",
        metavar="SECONDS",
        type=float,
        help="a request fails when its masks keep taking longer (default: 0.01, or 0.25 on lmfe and formatron)",
    )
    group.add_argument(
        "--tool-format",
        metavar="NAME",
        help="for tool calls: hermes, hermes-2, qwen, llama3, mistral, mistral-v13 or json (default: detected)",
    )


def service_options_from(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword options of `GrammarService`."""
    from ..api import Routing

    routing = Routing(split=args.engine, allowed=args.allow_engines, shadow=args.shadow, shadow_rate=args.shadow_rate)
    return {"routing": routing, "limits": Limits(**dict(args.limit)), "max_token_seconds": args.max_token_seconds}


def tool_format_from(args: argparse.Namespace) -> str | None:
    from ..compose import TOOL_FORMATS

    name: str | None = args.tool_format
    if name is not None and name not in TOOL_FORMATS:
        raise ValueError(f"--tool-format is one of {', '.join(TOOL_FORMATS)}")
    return name


def share_the_gil_finely() -> None:
    """A forward pass lets go of the GIL at each tensor operation, and a compile would keep it for 5 ms each time."""
    sys.setswitchinterval(_SWITCH_SECONDS)


def _split(text: str) -> dict[str, float]:
    arms = (arm.partition("=") for arm in text.split(","))
    try:
        return {name.strip(): float(weight or 1) for name, _, weight in arms}
    except ValueError:
        raise argparse.ArgumentTypeError("expected something like native=9,llguidance=1") from None

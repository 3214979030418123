"""The operator's options, which `serve` and `tabby` share."""

from __future__ import annotations

import argparse
from dataclasses import fields
from typing import TYPE_CHECKING

from ..limits import Limits

if TYPE_CHECKING:
    from ..api import Routing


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
        type=_limit,
        action="append",
        default=[],
        help="a field of Limits, such as max_size=100000; may be repeated",
    )
    group.add_argument(
        "--tool-format",
        metavar="NAME",
        help="how the model writes tool calls: hermes, qwen, llama3, mistral, mistral-v13 or json (default: detected)",
    )


def routing_from(args: argparse.Namespace) -> Routing:
    from ..api import Routing

    return Routing(split=args.engine, allowed=args.allow_engines, shadow=args.shadow, shadow_rate=args.shadow_rate)


def limits_from(args: argparse.Namespace) -> Limits:
    return Limits(**dict(args.limit))


def tool_format_from(args: argparse.Namespace) -> str | None:
    from ..compose import TOOL_FORMATS

    name: str | None = args.tool_format
    if name is not None and name not in TOOL_FORMATS:
        raise ValueError(f"--tool-format is one of {', '.join(TOOL_FORMATS)}")
    return name


def positive(text: str) -> int:
    if not text.replace("_", "").isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, not {text!r}")
    return int(text)


def _split(text: str) -> dict[str, float]:
    arms = (arm.partition("=") for arm in text.split(","))
    try:
        return {name.strip(): float(weight or 1) for name, _, weight in arms}
    except ValueError:
        raise argparse.ArgumentTypeError("expected something like native=9,llguidance=1") from None


def _limit(text: str) -> tuple[str, int]:
    name, _, value = text.partition("=")
    names = [field.name for field in fields(Limits)]
    if name not in names:
        raise argparse.ArgumentTypeError(f"the limits are {', '.join(names)}")
    return name, positive(value)

"""The operator's options, which `serve` and `tabby` share."""

from __future__ import annotations

import argparse
import ctypes
import sys
from typing import TYPE_CHECKING, Any

from ..limits import Limits
from .options import limit_setting

if TYPE_CHECKING:
    from ..api import GrammarOptions

# Windows waits in whole milliseconds. Less than one is no wait at all, and each thread that wants the GIL would spin.
_SWITCH_SECONDS = 1e-3 if sys.platform == "win32" else 50e-6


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
        help="the further engines that a request may name (default: native and llguidance, whose masks are bounded)",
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
    _add_default_options(parser)


def _add_default_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("defaults for grammar_options, which a request may override")
    either = argparse.BooleanOptionalAction
    group.add_argument("--whitespace", choices=("flexible", "compact", "spaced"), help="in JSON (default: flexible)")
    group.add_argument("--key-order", choices=("flexible", "schema", "any"), help="in JSON (default: flexible)")
    group.add_argument(
        "--extra-keys", action=either, help="keys that a schema does not list (default: only where it lists none)"
    )
    group.add_argument(
        "--finish-within-max-tokens", action="store_true", help="complete a constrained reply before max_tokens"
    )
    group.add_argument(
        "--reasoning", action=either, help="let the model think before it answers (default: if the prompt opens it)"
    )
    group.add_argument("--reasoning-start", metavar="TEXT", help="the marker that opens thinking; implies --reasoning")
    group.add_argument("--reasoning-end", metavar="TEXT", help="the marker that closes thinking; implies --reasoning")
    group.add_argument("--reasoning-budget", metavar="TOKENS", type=int, help="of thinking; implies --reasoning")


def service_options_from(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword options of `GrammarService`."""
    from ..api import Routing

    routing = Routing(split=args.engine, allowed=args.allow_engines, shadow=args.shadow, shadow_rate=args.shadow_rate)
    return {
        "routing": routing,
        "limits": Limits(**dict(args.limit)),
        "grammar_options": _default_options_from(args),
        "max_token_seconds": args.max_token_seconds,
    }


def _default_options_from(args: argparse.Namespace) -> GrammarOptions:
    from pydantic import ValidationError

    from ..api import GrammarOptions

    options = {name: getattr(args, name) for name in GrammarOptions.model_fields}
    details = {name: getattr(args, f"reasoning_{name}") for name in ("start", "end", "budget")}
    if given := [name for name, value in details.items() if value is not None]:
        if args.reasoning is False:
            raise ValueError(f"--reasoning-{given[0]} conflicts with --no-reasoning")
        options["reasoning"] = details
    try:
        return GrammarOptions(**options)
    except ValidationError as error:  # argparse has checked all but the details of reasoning.
        problem = error.errors()[-1]
        raise ValueError(f"--reasoning-{problem['loc'][-1]}: {problem['msg']}") from None


def tool_format_from(args: argparse.Namespace) -> str | None:
    from ..compose import TOOL_FORMATS

    name: str | None = args.tool_format
    if name is not None and name not in TOOL_FORMATS:
        raise ValueError(f"--tool-format is one of {', '.join(TOOL_FORMATS)}")
    return name


def share_the_gil_finely() -> None:
    """A forward pass lets go of the GIL at each tensor operation, and a compile would keep it for 5 ms each time."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    if sys.platform == "win32":
        ctypes.WinDLL("winmm").timeBeginPeriod(1)  # Or the wait lasts until the next tick, of 15.6 ms.


def _split(text: str) -> dict[str, float]:
    arms = (arm.partition("=") for arm in text.split(","))
    try:
        return {name.strip(): float(weight or 1) for name, _, weight in arms}
    except ValueError:
        raise argparse.ArgumentTypeError("expected something like native=9,llguidance=1") from None

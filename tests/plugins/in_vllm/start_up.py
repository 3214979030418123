"""Reads vLLM's command line once for each case on standard input, and prints how that went.

vLLM is imported once. Each case runs in a fork, after a statement that may alter vLLM.
"""

import json
import os
import sys
from contextlib import suppress

import vllm.v1.engine.core  # The statements name it.
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.utils.argparse_utils import FlexibleArgumentParser


def patchable():
    return [
        vllm.SamplingParams._validate_structured_outputs,
        vllm.v1.structured_output.backend_xgrammar.validate_xgrammar_grammar,
        *vars(vllm.v1.structured_output.StructuredOutputManager).values(),
        sys.getswitchinterval(),
        os.environ.get("VLLM_RAY_EXTRA_ENV_VARS_TO_COPY"),
    ]


def outcome(statement, flags):
    exec(statement)
    sys.argv[1:] = flags
    before = None
    with suppress(AttributeError):
        before = patchable()
    try:
        args = AsyncEngineArgs.add_cli_args(FlexibleArgumentParser()).parse_args(flags)
    except SystemExit as stop:
        return {"exit": stop.code}
    return {
        "backend": args.structured_outputs_config.backend,
        "is_patched": before is not None and patchable() != before,
        "imported": sorted(name for name in sys.modules if name.startswith("tabby_grammar")),
    }


for name, case in json.load(sys.stdin).items():
    if not os.fork():
        print("outcome", json.dumps({name: outcome(*case)}), flush=True)
        os._exit(0)
    os.wait()

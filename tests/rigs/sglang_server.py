"""SGLang on a CPU and on loopback."""

from __future__ import annotations

import sys
from pathlib import Path

# Without the first four, SGLang goes online or looks for this machine's outside address.
ENVIRONMENT = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "SGLANG_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "SGLANG_USE_CPU_ENGINE": "1",
    "OMP_NUM_THREADS": "1",
    "TORCHDYNAMO_DISABLE": "1",
    "PYTHONPATH": str(Path(__file__).parents[1]),
}
ON_A_CPU = (
    *("--device=cpu", "--dtype=float32", "--attention-backend=torch_native", "--disable-overlap-schedule"),
    *("--context-length=512", "--max-total-tokens=4096", "--max-running-requests=12"),
    *("--sleep-on-idle", "--skip-server-warmup"),
)


def command(model: Path, scratch: Path, *flags: str, **environment: str) -> list[str]:
    """`sglang serve`. torch's store is a file, since as a socket it would listen on every interface."""
    store = {"SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE": (scratch / "store").as_uri()}
    variables = [f"{name}={value}" for name, value in (ENVIRONMENT | store | environment).items()]
    launcher = [sys.executable, "-m", "rigs.sglang_cpu"]
    return ["env", *variables, *launcher, "serve", "--model-path", str(model), *ON_A_CPU, *flags]

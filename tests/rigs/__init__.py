"""The real ExLlamaV2, ExLlamaV3 and llama.cpp on a CPU. Only forward passes and GPU kernels are stood in for."""

import os
from pathlib import Path

# Outside the checkout, so that several checkouts share what takes a minute to build.
BUILD = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tabby-grammar" / "rigs"

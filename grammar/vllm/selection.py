"""What happens once vLLM's configuration names us."""

from __future__ import annotations

import os
from functools import cache

from ..errors import GrammarError
from ..plugins.options import VARIABLE, PluginOptions
from .front_end import leave_compiling_to_the_engine
from .seams import SELECTED, check_seams

_COPIED_BY_RAY = "VLLM_RAY_EXTRA_ENV_VARS_TO_COPY"


@cache
def select() -> None:
    """Stops with one line, before the model is loaded, if a seam has moved or an option is wrong."""
    check_seams()
    try:
        PluginOptions.read()
    except GrammarError as error:
        raise SystemExit(str(error)) from None
    os.environ[SELECTED] = "1"
    os.environ[_COPIED_BY_RAY] = ",".join(filter(None, [os.environ.get(_COPIED_BY_RAY), VARIABLE]))
    leave_compiling_to_the_engine()

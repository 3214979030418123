"""What changes in the process that takes requests, once its configuration names us."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache, wraps
from typing import Any

from ..errors import GrammarError
from ..plugins.options import VARIABLE, PluginOptions
from .seams import NAME, SEAMS, VALIDATION, XGRAMMAR_VALIDATION, check_seams

_COPIED_BY_RAY = "VLLM_RAY_EXTRA_ENV_VARS_TO_COPY"


class _GeneralChecksPassed(Exception):
    pass


@cache
def select() -> None:
    """Stops with one line, before the model is loaded, if a seam has moved or an option is wrong."""
    check_seams()
    try:
        PluginOptions.read()
    except GrammarError as error:
        raise SystemExit(str(error)) from None
    os.environ[_COPIED_BY_RAY] = ",".join(filter(None, [os.environ.get(_COPIED_BY_RAY), VARIABLE]))
    _leave_compiling_to_the_engine()


def _leave_compiling_to_the_engine() -> None:
    """vLLM checks a request on its event loop, first in general and then, for a name that it lacks, with XGrammar."""
    validate, validate_with_xgrammar = SEAMS.find(VALIDATION), SEAMS.find(XGRAMMAR_VALIDATION)

    @wraps(validate_with_xgrammar)
    def unless_ours(sampling_params: Any) -> None:
        if sampling_params.structured_outputs._backend == NAME:
            raise _GeneralChecksPassed
        validate_with_xgrammar(sampling_params)

    @wraps(validate)
    def in_general(*args: Any, **kwargs: Any) -> None:
        with suppress(_GeneralChecksPassed):
            validate(*args, **kwargs)

    SEAMS.replace(XGRAMMAR_VALIDATION, unless_ours)
    SEAMS.replace(VALIDATION, in_general)

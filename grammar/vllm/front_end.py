"""What changes in a process that takes requests."""

from __future__ import annotations

from contextlib import suppress
from functools import cache, wraps
from typing import Any

from .seams import NAME, SEAMS, VALIDATION, XGRAMMAR_VALIDATION


class _GeneralChecksPassed(Exception):
    pass


@cache
def leave_compiling_to_the_engine() -> None:
    """vLLM checks a request on its event loop, first in general and then, for a name that it lacks, with XGrammar.

    Before it has given the request a backend, it also asks XGrammar about a client's structural tag, and about an
    answer that it would join to optional tool calls. A refusal there hides our message, or drops the calls.
    """
    validate, validate_with_xgrammar = SEAMS.find(VALIDATION), SEAMS.find(XGRAMMAR_VALIDATION)

    @wraps(validate_with_xgrammar)
    def unless_ours(sampling_params: Any) -> None:
        constraint = sampling_params.structured_outputs
        if constraint._backend == NAME:
            raise _GeneralChecksPassed
        if constraint._backend or constraint.grammar:  # XGrammar has to translate a grammar that is joined to calls.
            validate_with_xgrammar(sampling_params)

    @wraps(validate)
    def in_general(*args: Any, **kwargs: Any) -> None:
        with suppress(_GeneralChecksPassed):
            validate(*args, **kwargs)

    SEAMS.replace(XGRAMMAR_VALIDATION, unless_ours)
    SEAMS.replace(VALIDATION, in_general)

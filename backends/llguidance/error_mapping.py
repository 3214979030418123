"""llguidance's errors as ours."""

from __future__ import annotations

import re
from typing import Any

from tabby_grammar.errors import LimitExceeded

# A phrase of llguidance's errors, and the limit behind it.
_LIMITS = {
    r"row has \d+ items": "max_parser_items",
    "too many states": "max_states",
    "too many items|too many expressions|ParserTooComplex|LexerTooComplex": "max_mask_work",
    "fuel|too (big|large)": "max_compile_work",
    "recursion limit|too (many nested|deep)": "max_nesting",
}


def problem_of(matcher: Any) -> str:
    """The error without its place in, and excerpt of, the text that we printed."""
    text = re.split(r"\n +\d+ \| |\n<non-verbose", matcher.get_error())[0]
    return " ".join(re.sub(r"^at \d+\(\d+\): (failed to compile JSON schema: )?", "", text).split())[:300]


def limit_error(problem: str) -> LimitExceeded | None:
    limit = next((limit for phrase, limit in _LIMITS.items() if re.search(phrase, problem, re.IGNORECASE)), None)
    return LimitExceeded(f"llguidance needs more than {limit} allows: {problem}") if limit else None

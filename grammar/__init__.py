"""Grammar middleware for LLM servers: JSON Schema, regex and EBNF as token masks."""

from .compiler import CompiledGrammar, compile
from .constraints import Choice, Constraint, Ebnf, JsonSchema, Regex
from .engine import Matcher
from .errors import EngineUnavailable, GrammarError, InvalidGrammar, LimitExceeded, UnsupportedFeature
from .limits import Limits
from .vocabulary import Vocabulary

__all__ = [
    "Choice",
    "CompiledGrammar",
    "Constraint",
    "Ebnf",
    "EngineUnavailable",
    "GrammarError",
    "InvalidGrammar",
    "JsonSchema",
    "LimitExceeded",
    "Limits",
    "Matcher",
    "Regex",
    "UnsupportedFeature",
    "Vocabulary",
    "compile",
]

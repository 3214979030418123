"""Grammar middleware for LLM servers: JSON Schema, regex and EBNF as token masks.

Each name is imported on first use, so importing the package loads no engine, host or framework.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_EXPORTS = {
    ".compiler": ("CompiledGrammar", "compile"),
    ".compose": (
        "AnyOf",
        "Capture",
        "ChatReply",
        "FreeText",
        "Maybe",
        "Reasoning",
        "Repeat",
        "Sequence",
        "Special",
        "StructuralTag",
        "ToolCalls",
        "ToolFormat",
        "forced_tokens",
        "parse",
    ),
    ".constraints": ("Choice", "Constraint", "Ebnf", "JsonSchema", "Regex"),
    ".engine": ("Matcher",),
    ".errors": ("EngineUnavailable", "GrammarError", "InvalidGrammar", "LimitExceeded", "UnsupportedFeature"),
    ".explain.causes": ("Rejection", "why_rejected"),
    ".explain.lint": ("lint",),
    ".explain.mistake": ("Mistake",),
    ".explain.sample": ("sample",),
    ".explain.trace": ("Trace",),
    ".hosts.exllama.drafts": ("use_drafts",),
    ".hosts.exllama.v2": ("ChoiceFilter", "EbnfFilter", "ExLlamaV2Grammar", "JSONFilter", "RegexFilter", "TextFilter"),
    ".hosts.exllama.v3": ("ExLlamaV3Grammar",),
    ".hosts.guide": ("Guide",),
    ".hosts.llamacpp": ("LlamaCppDrafts", "LlamaCppProcessor"),
    ".hosts.logits": ("apply_masks",),
    ".hosts.mlx": ("MLXProcessor",),
    ".hosts.outcome": ("GenerationFailed", "Outcome"),
    ".hosts.transformers": ("GrammarLogitsProcessor",),
    ".limits": ("Limits",),
    ".masks": ("fill_masks",),
    ".vocabulary": (
        "CacheInfo",
        "Vocabulary",
        "cache_info",
        "clear_grammar_func_cache",
        "configure_cache",
        "vocabulary_for",
    ),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

if TYPE_CHECKING:
    from .compiler import CompiledGrammar as CompiledGrammar
    from .compiler import compile as compile
    from .compose import AnyOf as AnyOf
    from .compose import Capture as Capture
    from .compose import ChatReply as ChatReply
    from .compose import FreeText as FreeText
    from .compose import Maybe as Maybe
    from .compose import Reasoning as Reasoning
    from .compose import Repeat as Repeat
    from .compose import Sequence as Sequence
    from .compose import Special as Special
    from .compose import StructuralTag as StructuralTag
    from .compose import ToolCalls as ToolCalls
    from .compose import ToolFormat as ToolFormat
    from .compose import forced_tokens as forced_tokens
    from .compose import parse as parse
    from .constraints import Choice as Choice
    from .constraints import Constraint as Constraint
    from .constraints import Ebnf as Ebnf
    from .constraints import JsonSchema as JsonSchema
    from .constraints import Regex as Regex
    from .engine import Matcher as Matcher
    from .errors import EngineUnavailable as EngineUnavailable
    from .errors import GrammarError as GrammarError
    from .errors import InvalidGrammar as InvalidGrammar
    from .errors import LimitExceeded as LimitExceeded
    from .errors import UnsupportedFeature as UnsupportedFeature
    from .explain.causes import Rejection as Rejection
    from .explain.causes import why_rejected as why_rejected
    from .explain.lint import lint as lint
    from .explain.mistake import Mistake as Mistake
    from .explain.sample import sample as sample
    from .explain.trace import Trace as Trace
    from .hosts.exllama.drafts import use_drafts as use_drafts
    from .hosts.exllama.v2 import ChoiceFilter as ChoiceFilter
    from .hosts.exllama.v2 import EbnfFilter as EbnfFilter
    from .hosts.exllama.v2 import ExLlamaV2Grammar as ExLlamaV2Grammar
    from .hosts.exllama.v2 import JSONFilter as JSONFilter
    from .hosts.exllama.v2 import RegexFilter as RegexFilter
    from .hosts.exllama.v2 import TextFilter as TextFilter
    from .hosts.exllama.v3 import ExLlamaV3Grammar as ExLlamaV3Grammar
    from .hosts.guide import Guide as Guide
    from .hosts.llamacpp import LlamaCppDrafts as LlamaCppDrafts
    from .hosts.llamacpp import LlamaCppProcessor as LlamaCppProcessor
    from .hosts.logits import apply_masks as apply_masks
    from .hosts.mlx import MLXProcessor as MLXProcessor
    from .hosts.outcome import GenerationFailed as GenerationFailed
    from .hosts.outcome import Outcome as Outcome
    from .hosts.transformers import GrammarLogitsProcessor as GrammarLogitsProcessor
    from .limits import Limits as Limits
    from .masks import fill_masks as fill_masks
    from .vocabulary import CacheInfo as CacheInfo
    from .vocabulary import Vocabulary as Vocabulary
    from .vocabulary import cache_info as cache_info
    from .vocabulary import clear_grammar_func_cache as clear_grammar_func_cache
    from .vocabulary import configure_cache as configure_cache
    from .vocabulary import vocabulary_for as vocabulary_for
else:
    # A star import leaves the host adapters out: most programs need one host or none.
    __all__ = sorted(name for name, module in _HOMES.items() if not module.startswith(".hosts"))

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_HOMES[name], __name__), name)
        return value

    def __dir__():
        return sorted([*_HOMES, *(name for name in globals() if name.startswith("__"))])

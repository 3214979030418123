"""Beyond one grammar: templates, reasoning and tool calls, and the parsing of their output."""

from .as_grammar import to_grammar
from .forcing import forced_tokens
from .parsing import parse
from .results import Reasoned, ToolCall, ToolReply
from .tags.structural_tag import StructuralTag
from .tools.calls import ToolCalls
from .tools.formats import TOOL_FORMATS, ToolFormat
from .values import AnyOf, Capture, Composition, FreeText, Maybe, Reasoning, Repeat, Sequence, Special

__all__ = [
    "TOOL_FORMATS",
    "AnyOf",
    "Capture",
    "Composition",
    "FreeText",
    "Maybe",
    "Reasoned",
    "Reasoning",
    "Repeat",
    "Sequence",
    "Special",
    "StructuralTag",
    "ToolCall",
    "ToolCalls",
    "ToolFormat",
    "ToolReply",
    "forced_tokens",
    "parse",
    "to_grammar",
]

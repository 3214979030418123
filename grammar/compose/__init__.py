"""Beyond one grammar: templates, reasoning and tool calls, and the parsing of their output."""

from .as_grammar import to_grammar
from .forcing import forced_tokens
from .parsing import parse
from .results import ChatTurn, LeftOut, Reasoned, ToolCall, ToolReply
from .tags.structural_tag import StructuralTag
from .tools.arguments import ARGUMENT_SYNTAXES, ArgumentSyntax
from .tools.calls import ToolCalls
from .tools.chat_reply import ChatReply
from .tools.detection import TemplateFacts, read_template
from .tools.families import TOOL_FORMATS
from .tools.formats import ToolFormat
from .values import AnyOf, Capture, Composition, FreeText, Maybe, Reasoning, Repeat, Sequence, Special

__all__ = [
    "ARGUMENT_SYNTAXES",
    "TOOL_FORMATS",
    "AnyOf",
    "ArgumentSyntax",
    "Capture",
    "ChatReply",
    "ChatTurn",
    "Composition",
    "FreeText",
    "LeftOut",
    "Maybe",
    "Reasoned",
    "Reasoning",
    "Repeat",
    "Sequence",
    "Special",
    "StructuralTag",
    "TemplateFacts",
    "ToolCall",
    "ToolCalls",
    "ToolFormat",
    "ToolReply",
    "forced_tokens",
    "parse",
    "read_template",
    "to_grammar",
]

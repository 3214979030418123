"""Regex, GBNF, Lark and KBNF: text to one tree, and the tree back to text."""

from .dialects import Dialect, detect_dialect, parse_grammar
from .printers import print_grammar, print_regex
from .regex_parser import parse_regex
from .source import decode_source
from .tree import Grammar, Node

__all__ = [
    "Dialect",
    "Grammar",
    "Node",
    "decode_source",
    "detect_dialect",
    "parse_grammar",
    "parse_regex",
    "print_grammar",
    "print_regex",
]

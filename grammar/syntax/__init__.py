"""Regex, GBNF, Lark and KBNF: text to one tree, and the tree back to text."""

from .regex_parser import parse_regex
from .source import decode_source
from .tree import Grammar, Node

__all__ = ["Grammar", "Node", "decode_source", "parse_regex"]

"""Regex, GBNF, Lark and KBNF: text to one tree, and the tree back to text."""

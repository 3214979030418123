"""The engines: one module each, reached through the `tabby_grammar.engines` entry points."""

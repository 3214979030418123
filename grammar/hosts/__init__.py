"""Adapters for the libraries that run models. Each only translates; `driver` holds the state of a sequence.

Importing an adapter does not import its host.
"""

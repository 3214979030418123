"""Adapters from a matcher to the filter interface of each host library."""

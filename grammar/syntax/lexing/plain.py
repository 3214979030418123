"""Lark's rules and terminals as one plain grammar."""

from __future__ import annotations

from ...errors import LimitExceeded
from ..analysis import productive_rules
from ..recursion import with_loops
from ..source import Source
from ..tree import Concat, Grammar, Reference
from .lazy_rules import with_lazy_rules_first
from .seams import END, Seams, Terminals
from .variants import Variants

_WHOLE = "%start"


def with_seams(grammar: Grammar, terminals: Terminals, source: Source) -> Grammar:
    """A plain grammar for rules whose leaves all refer to each other or to the terminals."""
    looped = with_loops(grammar, source.spend).rules
    rules = {name: body for name, body in looped.items() if name not in terminals.named}
    named = {name: pair for name, pair in terminals.named.items() if name in looped}
    try:
        if lazy := [name for name in terminals.lazy if name in named]:
            rules, named = with_lazy_rules_first(rules, grammar.start, named, lazy, source.spend)
        rules[_WHOLE] = Concat((Reference(grammar.start), Reference(END)))
        for yields_far in (False, True):
            seams = Seams(terminals._replace(named=named), source, yields_far=yields_far)
            split, start = Variants(rules, seams, source.spend, "after").rules(_WHOLE)
            split = seams.rules | split
            if not seams.is_narrowed or start in productive_rules(split):
                return Grammar(split, start, grammar.text, has_loops=True)
    except RecursionError:
        raise LimitExceeded("a rule or terminal is nested too deeply, whatever max_nesting allows") from None
    message = "no text satisfies the grammar: every way through it has a terminal that matches nothing in its place"
    raise source.error(0, message + r"; lookaround, \b, ^ and $ see the text around their terminal")

"""Lark's rules and terminals as one plain grammar."""

from __future__ import annotations

from ...errors import LimitExceeded
from ..analysis import productive_rules
from ..recursion import with_loops
from ..source import Source
from ..tree import Concat, Grammar, Node, Reference
from .endings import Context
from .joints import END, Joints, Terminals
from .lazy_rules import with_lazy_rules_first
from .variants import Variants

_WHOLE = "%start"
_STATES_TO_BLAME = 100


def with_joints(grammar: Grammar, terminals: Terminals, source: Source) -> Grammar:
    """A plain grammar for rules whose leaves all refer to each other or to the terminals."""
    looped = with_loops(grammar, source.spend).rules
    rules = {name: body for name, body in looped.items() if name not in terminals.named}
    named = {name: pair for name, pair in terminals.named.items() if name in looped}
    try:
        if lazy := [name for name in terminals.lazy if name in named]:
            rules, named = with_lazy_rules_first(rules, grammar.start, named, lazy, source.spend)
        rules[_WHOLE] = Concat((Reference(grammar.start), Reference(END)))
        return _split(rules, terminals._replace(named=named), source)
    except RecursionError:
        raise LimitExceeded("a rule or terminal is nested too deeply, whatever max_nesting allows") from None


def _split(rules: dict[str, Node], terminals: Terminals, source: Source) -> Grammar:
    context = Context([pattern for pattern, _ in (*terminals.named.values(), *terminals.ignored)], source.spend)
    try:
        for yields_far in (False, True):
            joints = Joints(terminals, context, source, yields_far=yields_far)
            split, start = Variants(rules, joints, source.spend, "after").rules(_WHOLE)
            split = joints.rules | split
            if not joints.is_narrowed or start in productive_rules(split):
                return Grammar(split, start, source.text, has_loops=True)
    except LimitExceeded as error:
        states, offset = max(((one.state_count, at) for at, one in context.explored.items()), default=(0, 0))
        if states < _STATES_TO_BLAME:
            raise
        hint = r"this terminal can end in too many ways, so keep its last character out of its repeat: /[^.]{1,300}\./"
        raise source.error(offset, f"{error.message}; {hint}", LimitExceeded) from None
    message = "no text satisfies the grammar: every way through it has a terminal that matches nothing in its place"
    raise source.error(0, message + r"; lookaround, \b, ^ and $ see the text around their terminal")

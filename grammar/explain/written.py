"""A grammar, pattern or choice as its author wrote it: the author's names, and Lark's terminals still apart."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..constraints import Choice, Constraint, Ebnf, Regex
from ..limits import Limits
from ..syntax import parse_regex, tree
from ..syntax.dialect_reader import Reader
from ..syntax.dialects import reader_for
from ..syntax.lark import LarkReader


@dataclass(frozen=True)
class Written:
    rules: Mapping[str, tree.Node]
    start: str = ""
    terminals: Collection[str] = ()
    """The rules that are Lark's terminals. A string or regex inside a rule is one, named after its text."""
    ignored: Sequence[tree.Node] = ()
    """What may stand before each terminal, and at the end."""


def as_written(constraint: Constraint, limits: Limits) -> Written | None:
    """None for a schema or a composition."""
    if isinstance(constraint, Regex):
        return Written({"": parse_regex(constraint.pattern, limits=limits)})
    if isinstance(constraint, Choice):
        return Written({"": tree.alternatives([tree.Literal(option) for option in constraint.options])})
    if isinstance(constraint, Ebnf):
        reader = reader_for(constraint.text, constraint.dialect, limits)
        reader.read()
        return read_by(reader)
    return None


def read_by(reader: Reader) -> Written:
    """What a reader has read."""
    if not isinstance(reader, LarkReader):
        return Written(reader.rules, reader.START)
    terminals = {name: pattern for name, (pattern, _) in reader.terminals.named.items()}
    ignored = [pattern for pattern, _ in reader.terminals.ignored]
    return Written({**reader.rules, **terminals}, reader.START, terminals.keys(), ignored)


def is_anonymous(name: str) -> bool:
    """Whether it is the name that a string, regex, token or schema inside a Lark rule gets: its own text."""
    return name[:1] in tuple("\"'/<!%")


def written_name(name: str) -> str:
    """Each use of a Lark template is a rule, with a number after the template's name."""
    return name.partition("{")[0]

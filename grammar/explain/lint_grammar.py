"""Likely mistakes in a GBNF, Lark or KBNF grammar."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from ..constraints import Ebnf, JsonSchema
from ..limits import Limits, Work
from ..syntax import charsets, tree
from ..syntax.analysis import components, productive_rules, references
from ..syntax.dialect_reader import DOUBLE_QUOTED, Lexeme, Reader
from ..syntax.dialects import reader_for
from ..syntax.gbnf import GbnfReader
from ..syntax.lark import LarkReader
from ..syntax.source import brief, place_of
from .lint_pattern import class_for_group, empty_alternative, words_in_class
from .lint_schema import schema_mistakes
from .mistake import Mistake
from .wording import listed
from .written import read_by

_STRING_OR_NAME = re.compile(rf"{DOUBLE_QUOTED}|[A-Za-z][\w-]*")
_WORD = re.compile(r"[a-z]{4,}|[A-Z]{4,}")
_LONGEST_GROUP = 200
_BOUNDED_IGNORE = r'%ignore /[ \t\n]{1,8}/, and on another line %llguidance {"ignore_once": true}'
_STALL = "without limit, so a model can write it until its tokens run out"


def grammar_mistakes(grammar: Ebnf, limits: Limits) -> Iterator[Mistake]:
    reader = reader_for(grammar.text, grammar.dialect, limits)
    reader.read()
    linter = _Linter(reader)
    # Finding a line takes a pass over the text, so it waits until the mistake is asked for.
    for offset, mistake in sorted(linter.mistakes(), key=lambda pair: pair[0]):
        yield replace(mistake, place=place_of(grammar.text, offset))
    schemas = [body for body in linter.written.rules.values() if isinstance(body, tree.Schema)]
    for schema in schemas:
        share = replace(limits, max_compile_work=limits.max_compile_work // len(schemas))
        for mistake in schema_mistakes(JsonSchema(schema.text), share):
            yield replace(mistake, place=f"{place_of(grammar.text, schema.offset)}, {mistake.place}")


_Found = Iterator[tuple[int, Mistake]]


class _Linter:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.written = read_by(reader)
        self._rules = self.written.rules
        self._uses = {name: references(body) for name, body in self._rules.items()}
        self._groups = list(components([reader.START], self._uses.__getitem__))
        self._meant: set[str] = set()
        """Rules that are named inside a character class."""

    def mistakes(self) -> _Found:
        yield from self._empty_alternatives()
        if isinstance(self._reader, GbnfReader):
            yield from self._classes_for_groups()
        yield from self._unused_rules()
        yield from self._endless_rules()
        yield from self._endless_whitespace()

    def _empty_alternatives(self) -> _Found:
        """One that comes first, as in `ws ::= | " "`, is an idiom."""
        lexemes = self._reader.lexemes
        enders = {*self._reader.ENDERS, "|", ")", "]", "}"}
        for index, (bar, following) in enumerate(pairwise(lexemes)):
            if bar.kind == "|" and following.kind in enders and not self._goes_on_below(index):
                yield bar.offset, empty_alternative("", 'write "" after it if that is meant')

    def _goes_on_below(self, index: int) -> bool:
        """Whether a line break after a bar is inside Lark's brackets, where an alternative follows it."""
        after = self._reader.lexemes[index + 1 : index + 3]
        if after[0].kind != "newline" or after[-1].kind in ("|", ")", "]", "}", "end"):
            return False
        return self._statement_of(after[-1].offset) == self._statement_of(after[0].offset)

    @cached_property
    def _statements(self) -> list[tuple[int, str | None]]:
        """Where each statement begins, and the name that it defines. %ignore has "", and other directives None."""
        lexemes = self._reader.lexemes
        if not isinstance(self._reader, LarkReader):
            return [(offset, text.rstrip(":=").rstrip()) for kind, text, offset in lexemes if kind == "head"]
        statements: list[tuple[int, str | None]] = []
        depth, is_first = 0, True
        for index, (kind, text, offset) in enumerate(lexemes):
            if is_first and kind not in ("newline", "|", "end"):
                head = next((one for one in lexemes[index : index + 4] if one.kind in ("name", "call")), None)
                if head is None or text in ("%ignore", "%import") or kind == "json":
                    statements.append((offset, "" if text == "%ignore" else None))
                else:
                    statements.append((offset, _name_in(head)))
            depth += (kind in LarkReader.OPENERS) - (kind in (")", "]", "}"))
            is_first = kind == "newline" and not depth
        return statements

    def _statement_of(self, offset: int) -> tuple[int, str | None]:
        return self._statements[bisect_right(self._statements, offset, key=lambda statement: statement[0]) - 1]

    def _classes_for_groups(self) -> _Found:
        for kind, text, offset in self._reader.lexemes:
            if kind != "chars" or len(text) > _LONGEST_GROUP:
                continue
            inside = text[1:-1].strip()
            items = _STRING_OR_NAME.findall(inside)
            names = {item for item in items if item[0] != '"'}
            is_expression = items and not _STRING_OR_NAME.sub("", inside).strip(" \t\n|()?*+")
            # In `abc ::= [abc]` and `[e]`, the letters are what is meant.
            is_named = names <= self._rules.keys() and self._statement_of(offset)[1] not in names
            if (
                is_expression
                and is_named
                and (len(inside) > 1 or inside not in self._reader.uses)
                and '""' not in items
            ):
                self._meant |= names
                better = f"{inside}?" if [inside] == items else f"({inside})?"
                yield offset, class_for_group("", text, better, "an optional part")
            elif words := words_in_class(text):
                better = " | ".join(f'"{word}"' for word in words)
                yield offset, class_for_group("", text, f"({better})", "one of the words")
            elif _WORD.fullmatch(inside) and len(set(inside)) < len(inside):
                yield offset, class_for_group("", text, f'"{inside}"?', "an optional word")

    def _unused_rules(self) -> _Found:
        """By lexemes, because Lark's terminals and templates have been written out in the rules."""
        reader = self._reader
        defined = {name: offset for offset, name in reversed(self._statements) if name}
        mentions: dict[str, list[str]] = defaultdict(list)
        for lexeme in reader.lexemes:
            if lexeme.kind in ("name", "call") and (name := _name_in(lexeme)) in defined:
                user = self._statement_of(lexeme.offset)[1]
                if user is not None and user != name:
                    mentions[user].append(name)
        used = {name for group in components([reader.START, "", *self._meant], mentions.__getitem__) for name in group}
        unused = [name for name in defined if name not in used]
        # What only an unused rule refers to comes back with that rule.
        needed: set[str] = set()
        for group in reversed(list(components(unused, mentions.__getitem__))):
            if group[0] not in used and needed.isdisjoint(group):
                name = min(group, key=defined.__getitem__)
                kind = "terminal" if name in self.written.terminals else "rule"
                message = f"the {kind} {brief(name)} is never used: nothing leads to it from {reader.START}"
                yield defined[name], Mistake("unused_rule", "", message, "refer to it, or remove it")
            needed.update(other for name in group for other in mentions[name])

    def _endless_rules(self) -> _Found:
        rules = self._reader.rules
        productive = productive_rules(rules)
        stuck = {name: [use for use in self._uses[name] if use not in productive] for name in rules.keys() - productive}
        reached = [name for group in self._groups for name in group if name in stuck]
        for group in components(reached, stuck.__getitem__):
            # A rule that only waits for another has no fault of its own.
            others = {use: tree.EMPTY for name in group for use in self._uses[name]}
            if not productive_rules(others | {name: rules[name] for name in group}).isdisjoint(group):
                continue
            group.sort(key=self._reader.definitions.__getitem__)
            message = f"the rule {brief(group[0])} can never finish, so nothing that needs it is ever written"
            if len(group) > 1 or group[0] in stuck[group[0]]:
                remedy = f"add an alternative that does not refer to {listed(map(brief, group))}"
            else:
                remedy = "put a character into its empty class"
            yield self._reader.definitions[group[0]], Mistake("endless_rule", "", message, remedy)

    def _endless_whitespace(self) -> _Found:
        reader = self._reader
        if isinstance(reader, LarkReader):
            for pattern, offset in reader.terminals.ignored:
                is_bounded = reader.terminals.ignores_once and not any(map(_is_unbounded, tree.walk(pattern)))
                if _blanks_in(pattern, reader.source) and not is_bounded:
                    remedy = f"write the blanks into the rules, or bound them: {_BOUNDED_IGNORE}"
                    yield offset, Mistake("endless_whitespace", "", f"%ignore allows whitespace {_STALL}", remedy)
                    return
        for name, *others in self._groups:
            for member in (name, *others):
                body = self._rules[member]
                nodes = list(tree.walk(body))
                reader.source.spend(3 * len(nodes))
                runs = list(filter(_is_unbounded, nodes))
                runs += [body] if not others and member in self._uses[member] else []
                if any({" ", "\n"} <= _blanks_in(run, reader.source, member) for run in runs):
                    named = reader.terminals.named if isinstance(reader, LarkReader) else {}
                    message = f"{brief(member)} allows blanks and line breaks {_STALL}"
                    mistake = Mistake("endless_whitespace", "", message, _bound_for(reader))
                    yield named[member][1] if member in named else reader.definitions[member], mistake


def _bound_for(reader: Reader) -> str:
    run = r"[ \t\n]{0,20}"
    spelled = run if isinstance(reader, GbnfReader) else f"/{run}/" if isinstance(reader, LarkReader) else f'#"{run}"'
    return f"bound them, as in {spelled}"


def _name_in(lexeme: Lexeme) -> str:
    return lexeme.text.rstrip("{ \t")


def _is_unbounded(node: tree.Node) -> bool:
    return isinstance(node, tree.Repeat) and node.most is None


def _blanks_in(pattern: tree.Node, work: Work, own_name: str | None = None) -> set[str]:
    """Which of the blank, the tab and the line break a pattern holds, if it holds nothing but whitespace."""
    blanks: set[str] = set()
    for node in tree.walk(pattern):
        work.spend(5)
        if isinstance(node, tree.Literal) and not node.text.strip():
            blanks.update(node.text)
        elif isinstance(node, tree.Chars) and all(chr(end).isspace() for span in node.ranges for end in span):
            if any(high - low > 16 for low, high in node.ranges):
                return set()
            blanks.update(char for char in " \t\n" if charsets.contains(node.ranges, char))
        elif not node.parts and not (isinstance(node, tree.Reference) and node.name == own_name):
            return set()
    return blanks

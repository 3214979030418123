"""The nodes of a structural tag, read into a plan. Their meaning is XGrammar's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ...constraints import Ebnf, Regex
from ...errors import LimitExceeded, UnsupportedFeature
from ...limits import Work
from ...syntax import tree
from ..plan import Chain, Leaf, Loop, Node, Text, Token, chain, fork
from ..values import MAX_COUNT, MAX_DEPTH, MAX_MARKERS
from .fields import Value
from .free_text import FreeTexts, Sequel
from .leaves import OneToken, Pattern
from .schemas import read_schema
from .tokens import Name, Tokens

_STEPS_PER_NODE = 100
_DIALECTS: Mapping[str, Any] = {"ebnf": "gbnf", "lark": "lark"}


@dataclass(frozen=True)
class Scope:
    """What a node is read with."""

    tokens: Tokens
    free_texts: FreeTexts
    work: Work
    schema_options: Mapping[str, Any]
    depth: int = 0
    end_texts: tuple[str, ...] = ()
    """What closes the nearest tag around the node, and so cannot stand in its free text."""
    end_tokens: tuple[Name, ...] = ()
    tokens_before: int | None = None
    """Where only fixed text comes before the node in the output, the fewest tokens that it can take."""

    def after(self, part: Node | None) -> Scope:
        """The scope of what follows a part, or follows anything."""
        if self.tokens_before is None:
            return self
        pieces = part.parts if isinstance(part, Chain) else [part]
        if not all(_is_fixed(piece) for piece in pieces):
            return replace(self, tokens_before=None)
        return replace(self, tokens_before=self.tokens_before + sum(piece != "" for piece in pieces))


@dataclass(frozen=True)
class _Tag:
    begin: Value
    rest: Node


def _is_fixed(part: Node | None) -> bool:
    return isinstance(part, str | Token) or (isinstance(part, Leaf) and isinstance(part.constraint, OneToken))


def read_node(node: Value, scope: Scope) -> Node:
    if scope.depth >= min(MAX_DEPTH, scope.work.limits.max_nesting):
        raise LimitExceeded(f"a structural tag nests at most {MAX_DEPTH} deep, and within max_nesting", node.place)
    scope.work.spend(_STEPS_PER_NODE)
    implied = next((kind for key, kind in _IMPLIED_TYPES.items() if key in node.of(dict)), None)
    plan = node["type"].otherwise(implied).row_of(_READERS)(node, replace(scope, depth=scope.depth + 1))
    node.refuse_other_fields()
    return plan


def read_legacy(tag: Value, scope: Scope) -> Node:
    """The form with `structures`, which is one `triggered_tags` node."""
    structures = []
    for structure in tag["structures"]:
        scope.work.spend(_STEPS_PER_NODE)
        content = read_schema(structure["schema"].otherwise(True), scope.schema_options)
        structures.append(_Tag(structure["begin"], chain(content, scope.tokens.literal(structure["end"].text()))))
        structure.refuse_other_fields()
    return _triggered(tag, scope, structures)


def _const_string(node: Value, scope: Scope) -> Node:
    return scope.tokens.literal(node["value"].text())


def _regex(node: Value, scope: Scope) -> Node:
    return Leaf(Regex(node["pattern"].text()), node["pattern"].place)


def _grammar(node: Value, scope: Scope) -> Node:
    dialect = node["syntax"].otherwise("ebnf").row_of(_DIALECTS)
    return Leaf(Ebnf(node["grammar"].text(), dialect), node["grammar"].place)


def _json_schema(node: Value, scope: Scope, style: str = "json") -> Node:
    options = dict(scope.schema_options)
    if node["any_order"].flag():
        options["key_order"] = "any"
    syntax = node["style"].otherwise(style)
    if (longest_run := node["max_whitespace_cnt"].limit()) is not None:
        # A fixed layout that the caller asks for stays, if it keeps within the count. It does not cover tags.
        within = ("compact", "spaced") if longest_run else ("compact",)
        if syntax.data != "json" or options["whitespace"] not in within:
            options["whitespace"] = longest_run
    return read_schema(node["json_schema"], options, syntax, _excludes(node))


def _any_text(node: Value, scope: Scope) -> Node:
    banned = (*_excludes(node), *scope.end_texts)
    most_characters, most_tokens = node["max_chars"].limit(), node["max_tokens"].limit()
    if 0 in (most_characters, most_tokens):
        return ""
    if most_tokens is not None:
        if most_characters is None and not banned:
            return Loop(scope.tokens.any_but((), node.place), 0, most_tokens)
        if most_characters is None and scope.tokens_before is not None:
            return Text(banned, deadline=min(scope.tokens_before + most_tokens, MAX_COUNT))
        where = "beside max_chars" if most_characters else "in text with an end or excludes, unless it opens the output"
        raise UnsupportedFeature(f"tokens cannot be counted {where}", node["max_tokens"].place)
    if most_characters is None:
        return scope.free_texts.until({}, banned, again=False)
    short = tree.Repeat(tree.ANY_CHAR, 0, most_characters)
    spoilt = tree.Concat((tree.ANY_TEXT, tree.alternatives([*map(tree.Literal, banned)]), tree.ANY_TEXT))
    return Leaf(Pattern(tree.Intersection((short, tree.Complement(spoilt))) if banned else short), node.place)


def _token(node: Value, scope: Scope) -> Node:
    return scope.tokens.one(scope.tokens.name(node["token"]))


def _exclude_token(node: Value, scope: Scope) -> Node:
    return _other_token(node, scope, scope.end_tokens)


def _any_tokens(node: Value, scope: Scope) -> Node:
    return Loop(_exclude_token(node, scope), 0, node["max_tokens"].limit())


def _sequence(node: Value, scope: Scope) -> Node:
    parts = []
    for element in node["elements"]:
        parts.append(read_node(element, scope))
        scope = scope.after(parts[-1])
    return chain(*parts)


def _or(node: Value, scope: Scope) -> Node:
    return fork(*(read_node(element, scope) for element in node["elements"].some()))


def _rounds(node: Value, scope: Scope, least: int, most: int | None) -> Node:
    return Loop(read_node(node["content"], scope if most == 1 else scope.after(None)), least, most)


def _repeat(node: Value, scope: Scope) -> Node:
    least = node["min"].count()
    return _rounds(node, scope, least, None if node["max"].of(int) == -1 else node["max"].count(least))


def _tag(node: Value, scope: Scope) -> Node:
    begin = _opening(node["begin"], scope)
    return chain(begin, _tag_parts(node, scope.after(begin)).rest)


def _triggered_tags(node: Value, scope: Scope) -> Node:
    return _triggered(node, scope, _listed_tags(node, scope))


def _triggered(node: Value, scope: Scope, tags: list[_Tag]) -> Node:
    sequels: dict[str, list[Sequel]] = {trigger: [] for trigger in _markers(node["triggers"])}
    for tag in tags:
        begin = tag.begin.text()
        scope.work.spend(len(sequels))
        triggers = list(filter(begin.startswith, sequels))
        if len(triggers) != 1:
            raise tag.begin.error(f"this must begin with exactly one of the triggers, but does with {len(triggers)}")
        sequels[triggers[0]].append((begin, tag.rest))
    banned = (*_excludes(node), *scope.end_texts)
    return _with_flags(node, scope, tags, partial(scope.free_texts.until, sequels, banned))


def _token_triggered_tags(node: Value, scope: Scope) -> Node:
    tags, tokens = _listed_tags(node, scope), scope.tokens
    triggers = {tokens.name(trigger) for trigger in node["trigger_tokens"]}
    for tag in tags:
        # Only a vocabulary can tell that an id and a text are one token.
        if _token_name(tag.begin, scope) not in triggers and tokens.vocabulary is not None:
            raise tag.begin.error("this must be one of the trigger_tokens")
    other = _other_token(node, scope, [*triggers, *scope.end_tokens])
    return _with_flags(node, scope, tags, partial(_tokens_until, other, [_whole(tag, scope) for tag in tags]))


def _tags_with_separator(node: Value, scope: Scope) -> Node:
    tag = fork(*(_whole(tag, scope) for tag in _listed_tags(node, scope)))
    more = Loop(chain(scope.tokens.literal(node["separator"].text()), tag), 0, None)
    some = tag if node["stop_after_first"].flag() else chain(tag, more)
    return some if node["at_least_one"].flag() else fork(some, "")


def _dispatch(node: Value, scope: Scope) -> Node:
    sequels: dict[str, list[Sequel]] = {}
    for trigger, content in _rules(node, scope):
        sequels.setdefault(trigger.marker(), []).append((trigger.marker(), content))
    return scope.free_texts.until(sequels, _excludes(node), again=node["loop"].flag(True))


def _token_dispatch(node: Value, scope: Scope) -> Node:
    rules = [(scope.tokens.name(trigger), content) for trigger, content in _rules(node, scope)]
    other = _other_token(node, scope, [name for name, _ in rules])
    ways = [chain(scope.tokens.one(name), content) for name, content in rules]
    return _tokens_until(other, ways, again=node["loop"].flag(True))


_READERS: Mapping[str, Callable[[Value, Scope], Node]] = {
    "const_string": _const_string,
    "regex": _regex,
    "grammar": _grammar,
    "json_schema": _json_schema,
    "qwen_xml_parameter": partial(_json_schema, style="qwen_xml"),
    "any_text": _any_text,
    "token": _token,
    "exclude_token": _exclude_token,
    "any_tokens": _any_tokens,
    "sequence": _sequence,
    "or": _or,
    "optional": partial(_rounds, least=0, most=1),
    "plus": partial(_rounds, least=1, most=None),
    "star": partial(_rounds, least=0, most=None),
    "repeat": _repeat,
    "tag": _tag,
    "triggered_tags": _triggered_tags,
    "token_triggered_tags": _token_triggered_tags,
    "tags_with_separator": _tags_with_separator,
    "dispatch": _dispatch,
    "token_dispatch": _token_dispatch,
}
_IMPLIED_TYPES = {
    "value": "const_string",
    "json_schema": "json_schema",
    "elements": "sequence",
    "begin": "tag",
    "triggers": "triggered_tags",
    "separator": "tags_with_separator",
}
"""What a node without a `type` is, by a field that it has."""


def _markers(listed: Value) -> tuple[str, ...]:
    if len(listed.of(list)) > MAX_MARKERS:
        raise LimitExceeded(f"free text has at most {MAX_MARKERS} markers, whatever max_size is", listed.place)
    return tuple(marker.marker() for marker in listed)


def _excludes(node: Value) -> tuple[str, ...]:
    return _markers(node["excludes"].otherwise([]))


def _other_token(node: Value, scope: Scope, also: Iterable[Name]) -> Node:
    names = [*map(scope.tokens.name, node["exclude_tokens"].otherwise([])), *also]
    return scope.tokens.any_but(names, node.place)


def _token_name(node: Value, scope: Scope) -> Name:
    node["type"].otherwise("token").row_of({"token": None})
    name = scope.tokens.name(node["token"])
    node.refuse_other_fields()
    return name


def _tag_parts(node: Value, scope: Scope) -> _Tag:
    end, tokens = node["end"], scope.tokens
    if isinstance(end.data, dict):
        name = _token_name(end, scope)
        inner, closing = replace(scope, end_texts=(), end_tokens=(name,)), tokens.one(name)
    else:
        ends = end.some() if isinstance(end.data, list) else [end]
        inner = replace(scope, end_texts=tuple(end.marker() for end in ends if end.text()), end_tokens=())
        closing = fork(*(tokens.literal(end.text()) for end in ends))
    return _Tag(node["begin"], chain(read_node(node["content"], inner), closing))


def _opening(begin: Value, scope: Scope) -> Node:
    if isinstance(begin.data, dict):
        return scope.tokens.one(_token_name(begin, scope))
    return scope.tokens.literal(begin.text())


def _whole(tag: _Tag, scope: Scope) -> Node:
    return chain(_opening(tag.begin, scope), tag.rest)


def _listed_tags(node: Value, scope: Scope) -> list[_Tag]:
    tags = []
    for tag in node["tags"].some():
        tag["type"].otherwise("tag").row_of({"tag": None})
        tags.append(_tag_parts(tag, scope.after(None)))
        tag.refuse_other_fields()
    return tags


def _rules(node: Value, scope: Scope) -> list[tuple[Value, Node]]:
    rules = []
    for rule in node["rules"].some():
        if len(rule.of(list)) != 2:
            raise rule.error("a rule is a pair: a trigger and a node")
        trigger, content = rule
        rules.append((trigger, read_node(content, scope.after(None))))
    return rules


def _with_flags(node: Value, scope: Scope, tags: list[_Tag], free: Callable[..., Node]) -> Node:
    """`free` makes text in which the tags may come. With `at_least_one`, a tag comes before any text."""
    only_one = node["stop_after_first"].flag()
    if not node["at_least_one"].flag():
        return free(again=not only_one)
    first = fork(*(_whole(tag, scope) for tag in tags))
    return first if only_one else chain(first, free(again=True))


def _tokens_until(other: Node, ways: list[Node], *, again: bool) -> Node:
    free = Loop(other, 0, None)
    return chain(free, Loop(chain(fork(*ways), free), 0, None) if again else fork(*ways, ""))

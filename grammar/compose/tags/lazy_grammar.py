"""llama.cpp's lazy grammars: the text is free until a trigger, and from there on a sentence of the grammar."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from ...constraints import Ebnf
from ...errors import InvalidGrammar, LimitExceeded
from ...limits import Limits, Work
from ...syntax import parse_grammar, tree
from ..markers import Markers
from ..plan import Leaf, Node, Token
from ..tools.calls import located
from ..values import MAX_MARKERS, Composition
from .fields import Value
from .leaves import Rules
from .patterns import read_pattern
from .replay import Replay
from .search import Search
from .searched_text import SearchedText
from .tokens import Tokens

PLACE = "/grammar_triggers"


class Kind(IntEnum):
    TOKEN = 0
    WORD = 1
    PATTERN = 2
    FULL_PATTERN = 3


@dataclass(frozen=True)
class Trigger:
    kind: Kind
    value: str
    token: int | None = None


@dataclass(frozen=True, init=False)
class LazyGrammar(Composition):
    """`triggers` is the request's `grammar_triggers`."""

    grammar: Ebnf
    triggers: tuple[Trigger, ...]

    def __init__(self, grammar: Ebnf, triggers: object) -> None:
        if not triggers:
            raise InvalidGrammar("a lazy grammar needs at least one trigger", PLACE)
        listed = Value(triggers, PLACE)
        if len(listed.of(list)) > MAX_MARKERS:
            raise LimitExceeded(f"a lazy grammar has at most {MAX_MARKERS} triggers, whatever max_size is", PLACE)
        self._build([grammar], grammar=grammar, triggers=tuple(map(_read_trigger, listed)))

    def _plan(self, markers: Markers, limits: Limits, *, whole: bool) -> Node:
        work = Work(limits, "the lazy grammar")
        tokens = Tokens(markers, work)
        # A token is looked for before any pattern.
        numbered = sorted(enumerate(self.triggers), key=lambda pair: pair[1].kind is not Kind.TOKEN)
        patterns = [_pattern(trigger, f"{PLACE}/{number}", tokens, limits) for number, trigger in numbered]
        with located(PLACE):
            search = Search(patterns, work)

        def spell(token: tree.Token) -> str:
            return tokens.spelling(tokens.name(Value(token.name, "")))

        grammar = _with_tokens(parse_grammar(self.grammar.text, self.grammar.dialect, limits=limits), tokens)
        exits = [(states, Leaf(Rules(rest))) for states, rest in Replay(grammar, search, spell, work).grammars()]
        if not exits:
            raise InvalidGrammar("the grammar reads the trigger too, but it cannot begin with any of them", PLACE)
        words = tuple(pattern.text for pattern in patterns if isinstance(pattern, tree.Literal))
        text = SearchedText(search, tokens.specials, work, words if len(words) == len(patterns) else None)
        return text.plan(exits, again=False)


def _read_trigger(trigger: Value) -> Trigger:
    if trigger["type"].of(int) not in list(Kind):
        raise trigger["type"].error("this must be 0 for a token, 1 for a word, 2 for a pattern or 3 for a full pattern")
    kind = Kind(trigger["type"].of(int))
    if kind is Kind.TOKEN:
        read = Trigger(kind, trigger["value"].otherwise("").text(), trigger["token"].count())
    else:
        read = Trigger(kind, trigger["value"].marker())
    trigger.refuse_other_fields()
    return read


def _pattern(trigger: Trigger, place: str, tokens: Tokens, limits: Limits) -> tree.Node:
    if trigger.token is not None and tokens.vocabulary is not None:
        return tree.Literal(tokens.spelling(tokens.name(Value(trigger.token, f"{place}/token"))))
    if trigger.kind in (Kind.TOKEN, Kind.WORD):
        return tree.Literal(trigger.value)
    with located(f"{place}/value"):
        pattern = read_pattern(trigger.value, limits)
    return tree.Concat((tree.START, pattern, tree.END)) if trigger.kind is Kind.FULL_PATTERN else pattern


def _with_tokens(grammar: tree.Grammar, tokens: Tokens) -> tree.Grammar:
    """In llama.cpp, a literal matches the special token of that name."""

    def cut(node: tree.Node, parts: list[tree.Node]) -> tree.Node:
        if not isinstance(node, tree.Literal) or not tokens.specials:
            return tree.with_parts(node, parts)
        return tree.concat(list(map(as_node, tokens.pieces(node.text))))

    def as_node(piece: str | Token) -> tree.Node:
        if isinstance(piece, str):
            return tree.Literal(piece)
        return tree.Literal(piece.text or "") if piece.id is None or piece in tokens.ends else tree.Token(piece.id)

    done: dict[int, tree.Node] = {}
    rules = {name: tree.fold(body, cut, done) for name, body in grammar.rules.items()}
    return tree.Grammar(rules, grammar.start, grammar.text)

"""Seeded random trees of every node type admit the same outputs here and in XGrammar."""

import random

import pytest
from compose.tags.peers import Table

import support
import tabby_grammar as tg

# No other token spells a special one, since a marker spelled out is where the two are meant to differ.
SPECIALS = ["P", "Q", "RS"]
LONG = Table([*"abc<>12", "ab", "a<", ">b", "<c>", "1>"], SPECIALS)
# XGrammar lets a token that begins in text count once more for a token node, so those get no such tokens.
SHORT = Table("abc<>12", SPECIALS)
NO_SPECIALS = Table([*"abc<>12PQRS", "RS"])
PIECES = [*"abc<>", "P", "Q", "RS"]
TOKENS = ["P", "Q", "RS", "c", 0, 1]


class Trees:
    def __init__(self, seed, with_tokens):
        self.with_tokens = with_tokens
        self.random = random.Random(seed)
        self.in_repeat = False

    @property
    def names(self):
        """Below a `repeat`, XGrammar fails on a token that is given by its text."""
        return [SHORT.ids[name.encode()] if self.in_repeat and isinstance(name, str) else name for name in TOKENS]

    def word(self, least=1):
        return "".join(self.random.choices(PIECES, k=self.random.randint(least, 3)))

    def words(self, least=0):
        """None holds another, which XGrammar leaves undefined."""
        words = []
        for _ in range(self.random.randint(least, 3)):
            word = self.word()
            if not any(word in other or other in word for other in words):
                words.append(word)
        return words

    def tokens(self, least=0):
        return self.random.sample(self.names[1:], self.random.randint(least, 2))

    def token(self, token=None):
        return {"type": "token", "token": self.random.choice(self.names) if token is None else token}

    def flags(self, *names):
        return {name: self.random.random() < 0.4 for name in names or ("at_least_one", "stop_after_first")}

    def tag(self, depth, begin=None):
        if begin is None:
            begin = self.random.choice([self.word(0), self.token()][: 1 + self.with_tokens])
        end = self.random.choice([self.word(), self.words(1), self.token()][: 2 + self.with_tokens])
        return {"type": "tag", "begin": begin, "content": self.node(depth), "end": end}

    def node(self, depth, kind=None):
        kinds = [kind for kind in [*LEAVES, *(BRANCHES if depth else ())] if self.with_tokens or "token" not in kind]
        kind = kind or self.random.choice(kinds)
        self.in_repeat |= kind == "repeat"
        return {"type": kind, **(LEAVES[kind](self) if kind in LEAVES else BRANCHES[kind](self, depth - 1))}

    def elements(self, depth):
        return {"elements": [self.node(depth) for _ in range(self.random.randint(1, 3))]}

    def content(self, depth):
        return {"content": self.node(depth)}

    def triggered(self, depth):
        words = self.words(1)
        cut = self.random.randint(1, len(words))
        tags = [self.tag(depth, trigger + self.word(0)) for trigger in words[:cut] for _ in range(2)]
        return {"triggers": words[:cut], "tags": tags, "excludes": words[cut:], **self.flags()}

    def token_triggered(self, depth):
        first, *others = self.tokens(1)
        tags = [self.tag(depth, self.token(first))]
        return {"trigger_tokens": [first], "tags": tags, "exclude_tokens": others, **self.flags()}

    def dispatch(self, depth):
        first, *others = self.words(1)
        return {"rules": [[first, self.node(depth)]], "excludes": others, **self.flags("loop")}

    def token_dispatch(self, depth):
        first, *others = self.tokens(1)
        return {"rules": [[first, self.node(depth)]], "exclude_tokens": others, **self.flags("loop")}


LEAVES = {
    "const_string": lambda trees: {"value": trees.word(0)},
    "regex": lambda trees: {"pattern": trees.random.choice(["[12]+", "a?b", "(ab|c){1,2}"])},
    "grammar": lambda trees: trees.random.choice(
        [{"grammar": 'root ::= "<" root ">" | "1"'}, {"grammar": 'start: "a" "2"*', "syntax": "lark"}]
    ),
    "json_schema": lambda trees: {"json_schema": {"type": "integer", "minimum": 2, "maximum": 21}},
    "any_text": lambda trees: {"excludes": trees.words()},
    "token": lambda trees: trees.token(),
    "exclude_token": lambda trees: {"exclude_tokens": trees.tokens()},
    "any_tokens": lambda trees: {"exclude_tokens": trees.tokens()},
}
BRANCHES = {
    "sequence": Trees.elements,
    "or": Trees.elements,
    "optional": Trees.content,
    "plus": Trees.content,
    "star": Trees.content,
    "repeat": lambda trees, depth: {"min": 2, "max": trees.random.choice([2, 3, -1]), **trees.content(depth)},
    "tag": Trees.tag,
    "triggered_tags": Trees.triggered,
    "token_triggered_tags": Trees.token_triggered,
    "tags_with_separator": lambda trees, depth: {
        "tags": [trees.tag(depth), trees.tag(depth)],
        "separator": trees.word(0),
        **trees.flags(),
    },
    "dispatch": Trees.dispatch,
    "token_dispatch": Trees.token_dispatch,
}
each_kind = pytest.mark.parametrize("kind", [*LEAVES, *BRANCHES])


def samples(kind):
    for seed in range(6):
        trees = Trees(f"{kind} {seed}", with_tokens=seed % 2)
        tag = {"type": "structural_tag", "format": trees.node(2, kind)}
        yield tag, SHORT if "token" in str(tag) else LONG, trees.random


def disagreements(one, other, dice):
    table = one.table

    def choose(options, ids):
        return table.end if table.end in options and dice.random() < 0.2 else dice.choice(options)

    walks = [(walker.walk(choose, 40), judge) for walker, judge in [(one, other), (other, one)] * 8]
    return [table.text(ids) for ids, judge in walks if ids is not None and not judge.admits(ids)]


@each_kind
def test_both_admit_the_same_outputs(kind):
    for tag, table, dice in samples(kind):
        assert disagreements(table.ours(tg.StructuralTag(tag)), table.theirs(tag), dice) == [], tag


@each_kind
def test_a_model_that_never_stops_finishes_within_the_budget_and_is_parsed(kind):
    for tag, table, dice in samples(kind):
        ours = table.ours(tg.StructuralTag(tag))
        matcher, ids = ours.grammar.matcher(max_tokens=40), []
        while not matcher.is_finished():
            allowed = support.allowed_ids(matcher, table.vocabulary)
            ids.append(dice.choice([token for token in allowed if token != table.end] or allowed))
            assert matcher.accept(ids[-1]), tag
        assert len(ids) <= 40 and ours.admits(ids[:-1]), tag
        if table is LONG:
            assert tg.parse(ours.grammar, ids) == table.text(ids[:-1]), tag


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["llguidance", "xgrammar", "outlines"])
def test_a_library_engine_enforces_the_same_or_refuses(engine):
    pytest.importorskip(engine.replace("outlines", "outlines_core"))
    taken = 0
    for tag, small, dice in (sample for kind in [*LEAVES, *BRANCHES] for sample in samples(kind)):
        table = small if engine == "llguidance" else NO_SPECIALS
        try:
            library = table.ours(tg.StructuralTag(tag), engine)
        except tg.UnsupportedFeature:
            continue
        taken += 1
        assert disagreements(table.ours(tg.StructuralTag(tag)), library, dice) == [], tag
    assert taken >= 20

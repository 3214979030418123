"""Texts that a constraint admits, with no model."""

from __future__ import annotations

from collections.abc import Callable
from random import Random

from ..compose import Composition, plan
from ..compose.markers import Markers
from ..compose.planner import make_plan
from ..compose.tags.leaves import Pattern, Rules
from ..compose.tools.arguments import Arguments
from ..constraints import Constraint, Intersection, JsonSchema
from ..limits import Limits
from ..syntax import tree
from .bytewise import Bytewise
from .sample_schema import SchemaSampler
from .sample_tree import WORDS, TreeSampler
from .sample_walk import finished
from .written import Written, as_written

_MOST_ROUNDS = 1000
_PROPOSALS = 12
"""How many may be refused before one is mended."""
_PATIENCE = 60
"""How many repeats in a row show that there are no more texts to find."""


def sample(
    constraint: Constraint, count: int = 10, *, seed: int = 0, tokenizer: object = None, limits: Limits | None = None
) -> list[str]:
    """Up to `count` different short texts of the constraint. The same seed gives the same texts.

    There are fewer when the constraint has fewer. `tokenizer` supplies special tokens, which appear by name.
    """
    if type(count) is not int or count < 0:
        raise ValueError(f"the count is a whole number, 0 or more, not {count!r}")
    grammar = Bytewise(constraint, tokenizer, limits=limits)
    sampler = _Sampler(grammar, Random(seed), has_tokens=tokenizer is not None)
    texts: dict[str, None] = {}
    repeats = 0
    while len(texts) < count and repeats < _PATIENCE + len(texts):
        text = sampler.text(repeats)
        repeats = repeats + 1 if text in texts else 0
        texts[text] = None
    return list(texts)


class _Sampler:
    def __init__(self, grammar: Bytewise, random: Random, *, has_tokens: bool) -> None:
        self._grammar = grammar
        self._random = random
        self._markers = Markers(grammar.vocabulary if has_tokens else None)
        self._proposers: dict[Constraint, Callable[[int], str]] = {}
        self._stretch = 0
        """How far to stray from the shortest and plainest texts. It grows while samples repeat."""

    def text(self, repeats: int) -> str:
        grammar, random = self._grammar, self._random
        self._stretch = random.randint(0, min(repeats, _PATIENCE) // 2)
        for _ in range(_PROPOSALS):
            proposal = self._propose(grammar.constraint)
            if repeats > _PATIENCE // 3 and repeats % 2 and not isinstance(grammar.constraint, JsonSchema):
                # Proposals keep to a few words and short repeats. A walk finds what else there is.
                proposal = proposal[: random.randint(0, len(proposal))]
                break
            if grammar.admits(proposal.encode(errors="replace")):
                return proposal
        return finished(grammar, bytes(grammar.after(proposal.encode(errors="replace")).text), random).decode()

    def _propose(self, constraint: Constraint) -> str:
        if constraint not in self._proposers:
            self._proposers[constraint] = self._proposer(constraint)
        return self._proposers[constraint](self._stretch)

    def _proposer(self, constraint: Constraint) -> Callable[[int], str]:
        limits, random = self._grammar.limits, self._random
        written = as_written(constraint, limits)
        match constraint:
            case JsonSchema():
                return SchemaSampler(constraint, random, limits).text
            case Arguments():
                return lambda _: self._propose(constraint.schema)
            case Intersection():
                return lambda _: self._propose(random.choice(constraint.parts))
            case Pattern():
                written = Written({"": constraint.pattern})
            case Rules():
                written = Written(constraint.grammar.rules, constraint.grammar.start)
            case Composition():
                root = make_plan(constraint, self._markers, limits)
                return lambda _: self._planned(root)
        return TreeSampler(written, random, self._embedded).text if written else lambda _: ""

    def _embedded(self, node: tree.Node) -> str:
        if isinstance(node, tree.Schema):
            return self._propose(JsonSchema(node.text, whitespace=node.whitespace))
        assert isinstance(node, tree.Token)
        if node.negated:
            return self._random.choice(WORDS) + " "
        if isinstance(node.name, str):
            return node.name
        return self._grammar.vocabulary.decode(
            [node.name if isinstance(node.name, int) else node.name[0][0]], special=True
        )

    def _planned(self, root: plan.Node) -> str:
        random, pieces, pending = self._random, [], [root]
        while pending:
            match node := pending.pop():
                case str():
                    pieces.append(node)
                case plan.Token():
                    pieces.append(node.text or "")
                case plan.Text():
                    words = " ".join(random.sample(WORDS, random.randint(1, 3)))
                    pieces.append(words + (random.choice(node.ends) if node.ends else "") + node.suffix)
                case plan.Leaf():
                    pieces.append(self._propose(node.constraint))
                case plan.Labelled():
                    pending.append(node.part)
                case plan.Chain():
                    pending += reversed(node.parts)
                case plan.Fork() if node.options:
                    pending.append(random.choice(node.options))
                case plan.Loop():
                    rounds = node.least + random.choice((0, 0, 1, 2))
                    pending += [node.part] * min(rounds, rounds if node.most is None else node.most, _MOST_ROUNDS)
        return "".join(pieces)

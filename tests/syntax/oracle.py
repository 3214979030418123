"""A slow, obvious matcher for syntax trees, and seeded random patterns and grammars to try it on."""

from __future__ import annotations

import itertools
import random

import tabby_grammar as tg
from support import BYTE_VOCABULARY, admits
from tabby_grammar.syntax import tree


def texts(alphabet: str, longest: int) -> list[str]:
    return ["".join(chars) for size in range(longest + 1) for chars in itertools.product(alphabet, repeat=size)]


def sentences(grammar: tree.Grammar, alphabet: str, longest: int) -> set[str]:
    """All short sentences of a grammar without assertions, as a least fixed point."""
    everything = set(texts(alphabet, longest))
    found = {name: set() for name in grammar.rules}

    def joined(left, right):
        return {a + b for a in left for b in right if len(a) + len(b) <= longest}

    def language(node, parts):
        match node:
            case tree.Literal(text):
                return {text} & everything
            case tree.Chars(ranges):
                return {char for char in alphabet if any(low <= ord(char) <= high for low, high in ranges)}
            case tree.Reference(name):
                return found[name]
            case tree.Alternatives():
                return set().union(*parts)
            case tree.Intersection():
                return set.intersection(*parts)
            case tree.Complement():
                return everything - parts[0]
            case tree.Shortest():
                return {text for text in parts[0] if not any(text[:size] in parts[0] for size in range(len(text)))}
            case tree.Concat():
                result = {""}
                for part in parts:
                    result = joined(result, part)
                return result
            case tree.Repeat(_, least, most):
                result, power = set(), {""}
                for count in range((least + longest if most is None else most) + 1):
                    result |= power if count >= least else set()
                    power = joined(power, parts[0])
                return result

    while True:
        before = dict(found)
        for name, body in grammar.rules.items():
            found[name] = tree.fold(body, language)
        if found == before:
            return found[grammar.start]


def random_gbnf(rng: random.Random) -> str:
    """A grammar over a, b and c, rich in recursion at the ends of rules."""
    names = ["root", "x", "y"][: rng.randint(1, 3)]

    def item(depth):
        if depth and rng.random() < 0.2:
            atom = f"({choice(depth - 1)})"
        else:
            atom = rng.choice(['"a"', '"b"', '"c"', '"ab"', '""', "[ab]", "[^a]", *names])
        return atom + rng.choice([""] * 9 + ["?", "?", "*", "+", "{2}", "{1,3}", "{2,}"])

    def branch(depth):
        ends = [rng.choice(names) if rng.random() < 0.25 else "" for _ in range(2)]
        return " ".join([ends[0], *(item(depth) for _ in range(rng.randint(0, 2))), ends[1]])

    def choice(depth):
        return " | ".join(branch(depth) for _ in range(rng.randint(1, 3)))

    return "\n".join(f"{name} ::= {choice(1)}" for name in names)


def random_pattern(rng: random.Random, depth: int = 2, *, assertions: bool = True) -> str:
    """A pattern in the syntax that Python and JavaScript share."""
    atoms = ["a", "b", "ab", "A", " ", r"\n", ".", "[ab]", "[^a]", r"[^\sb]", r"\w", r"\W", r"\s", r"\x61", "[A-a]"]
    checks = ["^", "$", r"\b", "(?<=a)", "(?<![b ])", r"(?<=\s|b)"]

    def item():
        roll = rng.random()
        if assertions and roll < 0.15:
            return rng.choice(checks)
        inner = random_pattern(rng, depth - 1, assertions=assertions) if depth else "b"
        if assertions and roll < 0.25:
            return f"(?{rng.choice('=!')}{inner})"
        atom = f"({rng.choice(['', '?:'])}{inner})" if roll < 0.5 else rng.choice(atoms)
        return atom + rng.choice([""] * 6 + ["?", "*", "+", "*?", "{2}", "{0,2}", "{1,}?"])

    branches = ["".join(item() for _ in range(rng.randint(0, 3))) for _ in range(rng.choice([1, 1, 2]))]
    if assertions:
        branches = [rng.choice(["", "", "^"]) + branch + rng.choice(["", "", "$"]) for branch in branches]
    return "|".join(branches)


def admitted(start, advance, is_complete, alphabet: str, longest: int) -> set[str]:
    """The short texts that an engine admits. `advance` gives the state after a character, or None."""
    result, level = set(), {"": start}
    for size in range(longest + 1):
        result |= {text for text, state in level.items() if is_complete(state)}
        if size < longest:
            steps = ((text + char, advance(state, char)) for text, state in level.items() for char in alphabet)
            level = {text: state for text, state in steps if state is not None}
    return result


def in_native(constraint: tg.Constraint, alphabet: str, longest: int) -> set[str]:
    def advance(matcher, char):
        matcher = matcher.clone()
        return matcher if all(map(matcher.accept, char.encode())) else None

    start = tg.compile(constraint, BYTE_VOCABULARY, "native").matcher()
    return admitted(start, advance, lambda matcher: matcher.can_end(), alphabet, longest)


def check(constraint: tg.Constraint, good: list[str], bad: list[str]) -> None:
    assert [text for text in [*good, *bad] if admits(constraint, text)] == good

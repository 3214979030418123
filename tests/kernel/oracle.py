"""Slow, obvious matchers that share no code with the engine.

An oracle answers two questions about bytes: are they a whole output, and do they begin one.
"""

from functools import cache

import tabby_grammar as tg


class FiniteOracle:
    """A language given as the list of its texts."""

    def __init__(self, texts):
        self.whole = {text.encode() for text in texts}
        self.prefixes = {text[:size] for text in self.whole for size in range(len(text) + 1)}

    def is_whole(self, data):
        return data in self.whole

    def is_prefix(self, data):
        return data in self.prefixes


class GrammarOracle:
    """Rules by name, from "root". A node is bytes, a name, ("seq" | "alt", parts) or ("repeat", part, lo, hi)."""

    def __init__(self, rules):
        self.rules = rules
        self.is_whole = cache(lambda data: len(data) in self.ends(data, open_ended=False))
        self.is_prefix = cache(lambda data: len(data) in self.ends(data, open_ended=True))

    def ends(self, data, open_ended):
        """Where the root can end. If `open_ended`, the last position reads any text and stays where it is."""
        known = {(name, start): set() for name in self.rules for start in range(len(data) + 1)}

        def after(node, starts):
            if isinstance(node, str):
                return {end for start in starts for end in known[node, start]}
            if isinstance(node, bytes):
                exact = {start + len(node) for start in starts if data.startswith(node, start)}
                return exact | {len(data) for start in starts if open_ended and node.startswith(data[start:])}
            if node[0] == "alt":
                return {end for part in node[1] for end in after(part, starts)}
            if node[0] == "seq":
                for part in node[1]:
                    starts = after(part, starts)
                return starts
            _, part, least, most = node
            found = set()
            for count in range((least + len(data) + 1 if most is None else most) + 1):
                if count >= least:
                    found |= starts
                starts = after(part, starts)
            return found

        while True:
            grown = {(name, start): after(self.rules[name], {start}) for name, start in known}
            if grown == known:
                return known["root", 0]
            known = grown


def expected_ids(oracle, vocabulary, data):
    """The mask by its definition."""
    ids = [i for i, token in enumerate(vocabulary.tokens) if i not in vocabulary.special_ids and token]
    allowed = [i for i in ids if oracle.is_prefix(data + vocabulary.tokens[i])]
    return sorted([*allowed, *(vocabulary.eos_ids if oracle.is_whole(data) else ())])


def small_vocabulary(rng, samples, extra=60):
    """Every byte, then random slices of the samples (so some repeat, or split a character), then the end token."""
    pieces = []
    for _ in range(extra):
        sample = rng.choice(samples)
        start = rng.randrange(len(sample) + 1)
        pieces.append(sample[start : start + rng.randint(2, 7)])
    tokens = [*(bytes([byte]) for byte in range(256)), *pieces, b"<eos>"]
    return tg.Vocabulary(tokens, eos_ids=[len(tokens) - 1])

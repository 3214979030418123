"""One structural tag on our engine and on XGrammar, over the same tokens."""

import json
import re

import numpy as np
import pytest

import support
import tabby_grammar as tg


class Table:
    def __init__(self, texts, specials=(), ends=("<eos>",)):
        names = [name.encode() for name in (*specials, *ends)]
        self.tokens = [*(text if isinstance(text, bytes) else text.encode() for text in texts), *names]
        self.ids = {token: index for index, token in enumerate(self.tokens)}
        self.end = self.ids[ends[0].encode()]
        self.vocabulary = tg.Vocabulary(self.tokens, [self.ids[e.encode()] for e in ends], map(self.ids.get, names))
        self._pieces = re.compile(b"|".join(map(re.escape, sorted(self.tokens, key=len, reverse=True))))
        self._compiler = None

    def encode(self, text):
        return [self.ids[piece] for piece in self._pieces.findall(text.encode())]

    def text(self, ids):
        return self.vocabulary.decode(ids, special=True)

    def ours(self, constraint, engine="native"):
        return Ours(tg.compile(constraint, self.vocabulary, engine), self, engine != "native")

    def theirs(self, tag):
        xgrammar = pytest.importorskip("xgrammar")
        if self._compiler is None:
            info = xgrammar.TokenizerInfo(self.tokens, stop_token_ids=[self.end])
            self._compiler = xgrammar.GrammarCompiler(info, max_threads=1, cache_enabled=False)
        return Theirs(xgrammar, self._compiler.compile_structural_tag(json.dumps(tag)), self)


def byte_table(specials=(), added=(), ends=("<eos>",)):
    return Table([*(bytes([byte]) for byte in range(256)), *added], specials, ends)


class Side:
    has_dead_ends = True

    def admits(self, output):
        accept, _ = self.start()
        return all(map(accept, [*(self.table.encode(output) if isinstance(output, str) else output), self.table.end]))

    def walk(self, choose, longest):
        """The ids of a finished output, or None. `choose` takes the allowed ids and those so far."""
        accept, allowed = self.start()
        ids = []
        while len(ids) < longest:
            if not (options := allowed()):
                assert self.has_dead_ends, f"a dead end after {self.table.text(ids)!r}"
                return None
            token = choose(options, ids)
            if token == self.table.end:
                return ids if accept(token) else None
            if not accept(token):
                return None
            ids.append(token)
        return None


class Ours(Side):
    def __init__(self, grammar, table, has_dead_ends):
        self.grammar, self.table, self.has_dead_ends = grammar, table, has_dead_ends

    def start(self):
        matcher = self.grammar.matcher()
        return matcher.accept, lambda: support.allowed_ids(matcher, self.table.vocabulary)


class Theirs(Side):
    def __init__(self, xgrammar, grammar, table):
        self.xgrammar, self.grammar, self.table = xgrammar, grammar, table

    def start(self):
        matcher = self.xgrammar.GrammarMatcher(self.grammar)
        mask = np.zeros((1, self.table.vocabulary.mask_words), np.int32)

        def allowed():
            matcher.fill_next_token_bitmask(mask)
            bits = np.unpackbits(mask.view(np.uint8), bitorder="little")
            bits[self.table.end] = matcher.is_completed()  # It also takes the end token for any other token.
            return np.flatnonzero(bits[: len(self.table.tokens)]).tolist()

        return lambda token: token in allowed() and matcher.accept_token(token), allowed

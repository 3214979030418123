"""A grammar's references to tokens, looked up in the vocabulary."""

from __future__ import annotations

from collections import defaultdict

from tabby_grammar.errors import GrammarError, InvalidGrammar, UnsupportedFeature
from tabby_grammar.syntax import charsets, tree
from tabby_grammar.syntax.source import error_at
from tabby_grammar.vocabulary.table import Vocabulary

from ._kernel import ANY_TEXT, EMPTY, Builder


class TokenReferences:
    def __init__(self, builder: Builder, vocabulary: Vocabulary, source: str) -> None:
        self._builder = builder
        self._vocabulary = vocabulary
        self._source = source
        self._ids: dict[str | int, int] = {}
        self._beginnings: dict[int, dict[str, tree.Node]] = {}

    def one(self, token: tree.Token) -> tuple[int, None] | tuple[None, int]:
        """A language for a token that stands for its text, or else a symbol."""
        if token.negated or isinstance(token.name, tuple):
            return None, self._builder.tokens(self._set(token))
        if self._id(token) in self._vocabulary.special_ids:
            return None, self._builder.token(self._id(token))
        return self._text(token), None

    def free_text(self, token: tree.Token, *, may_be_empty: bool) -> int:
        """Any number of tokens but one: any text, or text without that token's."""
        builder = self._builder
        language = ANY_TEXT
        if self._id(token) not in self._vocabulary.special_ids:
            language = builder.complement(builder.concat((ANY_TEXT, self._text(token), ANY_TEXT)))
        return language if may_be_empty else builder.intersect((language, builder.complement(EMPTY)))

    def beginnings(self, token: tree.Token) -> dict[str, tree.Node]:
        """The tokens that a negated one admits, by what each lacks of its text: "" for those that do not begin that."""
        vocabulary, denied = self._vocabulary, self._id(token)
        if denied in vocabulary.special_ids:
            return {"": token}
        if denied not in self._beginnings:
            self._builder.spend(len(vocabulary) // 4)
            spelling = vocabulary.tokens[denied]
            text = spelling.decode(errors="ignore")
            sizes = range(1, len(text)) if text.encode() == spelling else ()
            lacking = {text[:size].encode(): text[size:] for size in sizes}
            groups = defaultdict(list)
            for other, piece in enumerate(vocabulary.tokens):
                if piece in lacking and other not in vocabulary.special_ids:
                    groups[lacking[piece]].append((other, other))
            taken = [span for group in groups.values() for span in group]
            others = tree.Token(charsets.merged([*taken, *charsets.inverted(self._set(token))]), negated=True)
            ways = {rest: tree.Token(charsets.merged(group)) for rest, group in groups.items()}
            self._beginnings[denied] = {"": others, **ways}
        return self._beginnings[denied]

    def _set(self, token: tree.Token) -> tree.Ranges:
        """Ranges of ids may hold special tokens. As in a repeat, the other tokens than a single one do not."""
        vocabulary = self._vocabulary
        if isinstance(token.name, tuple):
            ids = token.name
            if ids and ids[-1][0] >= len(vocabulary):
                raise self._error(token, f"the vocabulary has no token {ids[-1][0]}", InvalidGrammar)
        else:
            self._builder.spend(3 * len(vocabulary.special_ids))
            ids = charsets.merged((i, i) for i in (self._id(token), *vocabulary.special_ids))
        return charsets.inverted(ids) if token.negated else ids

    def _id(self, token: tree.Token) -> int:
        name, vocabulary = token.name, self._vocabulary
        assert not isinstance(name, tuple)
        if name not in self._ids:
            token_id = name if isinstance(name, int) else vocabulary.special_id(name)
            if token_id is None:
                self._builder.spend(len(vocabulary) // 5)
                spelling = str(name).encode(errors="surrogatepass")
                token_id = vocabulary.tokens.index(spelling) if spelling in vocabulary.tokens else len(vocabulary)
            if token_id >= len(vocabulary):
                raise self._error(token, "the vocabulary has no such token; put text in quotes", InvalidGrammar)
            self._ids[name] = token_id
        return self._ids[name]

    def _text(self, token: tree.Token) -> int:
        spelling = self._vocabulary.tokens[self._id(token)]
        text = spelling.decode(errors="ignore")
        if not text or text.encode() != spelling:
            raise self._error(token, "this token is neither special nor whole characters", UnsupportedFeature)
        return self._builder.literals((text,))

    def _error(self, token: tree.Token, message: str, kind: type[GrammarError]) -> GrammarError:
        return error_at(self._source, token.offset, message, kind)

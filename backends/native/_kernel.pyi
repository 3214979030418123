"""The C++ kernel. It takes validated tables and parses no user text.

A *language* is a regular set of strings of code points; a *symbol* is a context-free set of outputs.
Both are integer handles, valid in the builder that made them and in every builder derived from it.
Equal languages built the same way get the same handle. `None` as an upper bound means unbounded;
other bounds are below 2**31. Work past a limit raises LimitExceeded.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tabby_grammar.limits import Limits

NOTHING: int  # the language with no string
EMPTY: int  # the language of the empty string
ANY_TEXT: int  # the language of all strings
NEVER: int  # the symbol with no output

class Builder:
    def __init__(self, lexicon: Lexicon, limits: Limits) -> None: ...
    @staticmethod
    def for_vocabulary(tokens: Sequence[bytes], eos_ids: Sequence[int], special_ids: Sequence[int]) -> Builder:
        """The builder of the primitives that all grammars of a vocabulary share."""
    def freeze(self) -> Lexicon:
        """Compute the masks of every terminal made so far. Ends a builder from `for_vocabulary`."""
    def finish(self, root: int) -> Grammar:
        """Drop what cannot produce output, and end the builder. `root` must be productive."""
    def spend(self, steps: int) -> None:
        """Charge work done in Python to `max_compile_work`."""

    # Languages
    def chars(self, ranges: Sequence[tuple[int, int]]) -> int:
        """One character from sorted, disjoint, inclusive ranges. Surrogates are left out."""
    def literals(self, texts: Sequence[str]) -> int: ...
    def concat(self, parts: Sequence[int]) -> int: ...
    def union(self, parts: Sequence[int]) -> int: ...
    def repeat(self, part: int, least: int, most: int | None) -> int: ...
    def intersect(self, parts: Sequence[int]) -> int: ...
    def complement(self, part: int) -> int: ...
    def sized(self, part: int, least: int, most: int | None) -> int:
        """The strings of `part` with that many code points."""
    def multiple(self, modulus: int, scale: int) -> int:
        """Strings over `-0-9.` that, read as plain decimals, are multiples of modulus / 10**scale.

        It checks no syntax: intersect it, or its complement, with a number language.
        Masks cost in proportion to the modulus.
        """
    def ahead(self, rest: int) -> int:
        """Matches no text; holds where all that remains of the scope is in `rest`.

        `(?=x)` is ahead(x ANY_TEXT), `(?!x)` is ahead(complement(x ANY_TEXT)), the end is ahead(EMPTY).
        """
    def behind(self, chars: int, at_start: bool) -> int:
        """Matches no text; holds after a character of `chars` (or NOTHING) and, if asked, at the scope's start."""
    def scope(self, part: int) -> int:
        """Bounds what `ahead` and `behind` see. A pattern that uses either is wrapped in this, once, as a whole."""
    def escaped(self, language: int, spellings: Sequence[tuple[int, int]]) -> int:
        """The language with some characters each replaced by a language, which must leave one way to read it.

        A pattern that looks behind loses the control characters.
        """
    def is_empty(self, language: int) -> bool: ...
    def matches(self, language: int, text: str) -> bool: ...
    def count(self, language: int, cap: int) -> int:
        """How many strings it has, or `cap` if that is fewer."""
    def examples(self, language: int, most: int) -> list[str]:
        """Its shortest strings."""

    # Symbols
    def text(self, language: int) -> int:
        """A string of the language, as UTF-8."""
    def timed_text(self, language: int, deadline: int) -> int:
        """Like `text`, but once the sequence has `deadline` tokens, each token must bring its end nearer."""
    def token(self, token_id: int) -> int:
        """A special token."""
    def tokens(self, ranges: Sequence[tuple[int, int]]) -> int:
        """Exactly one token, special or not, from sorted, disjoint, inclusive ranges of ids.

        It is taken whole, between two other tokens, whatever its bytes are. End tokens, tokens that have no text and
        are not special, and ids past the vocabulary are left out. With none left, the symbol is NEVER.
        """
    def sequence(self, parts: Sequence[int]) -> int: ...
    def choice(self, parts: Sequence[int]) -> int: ...
    def loop(self, part: int, least: int, most: int | None) -> int: ...
    def forward(self) -> int:
        """A symbol to be defined later, for recursion of any kind. Undefined, it is NEVER."""
    def define(self, forward: int, symbol: int) -> None: ...
    def is_productive(self, symbol: int) -> bool:
        """Whether it has any output. Call it only after every `define`."""
    def describe(self, symbol: int) -> tuple[str, list[int], int, int | None]:
        """Its kind (text, choice, sequence, loop or other), its parts or its one language, and a loop's bounds."""
    def json_string(self, language: int) -> int:
        """A quoted JSON string whose decoded value is in the language.

        Whatever `json.dumps` may write is allowed. Needless escapes of printable ASCII are allowed
        only in ANY_TEXT and sized(ANY_TEXT).
        """
    def json_style(self, inside: int, before: int, after: int) -> int:
        """Whitespace, as languages: just inside brackets, and before and after a comma or colon."""
    def json_array(self, style: int, prefix: Sequence[int], rest: int, least: int, most: int | None) -> int:
        """Item i is prefix[i], or `rest` (which may be NEVER) past the prefix."""
    def json_set(
        self,
        style: int,
        strings: int,
        scalars: int,
        containers: int,
        least: int,
        most: int | None,
        distinct_items: int = 0,
    ) -> int:
        """An array with uniqueItems.

        `strings` is a language of decoded strings. `scalars` is a language of numbers, true, false and null,
        with one spelling per value. `containers` is a symbol (or NEVER) made only of choices between
        json_object, json_array and json_set symbols, which are compared when they close. Unless they can always
        take one more member, `distinct_items` must be a lower bound on the different items, at least 1 and `least`.
        """
    def json_object(
        self,
        style: int,
        members: Sequence[tuple[str, int, bool, int]],
        regions: Sequence[tuple[int, int, int]],
        witnesses: int,
        least: int,
        most: int | None,
        flexible: bool = False,
    ) -> int:
        """An object without repeated keys.

        A member is (key, value symbol, required, chain); keys are distinct, and a NEVER value forbids the key.
        Members of one chain (0, 1, ...) come in the order listed; chain -1 may come anywhere. If `flexible`, a
        member may instead come at any time after the required members that its chain lists before it.
        A region is (key language, value symbol, witness bits) for keys that are not members; the kernel
        subtracts the members. Two regions have the same key language or disjoint ones. Region keys may come once
        every required member of a chain is written. The object closes only when its keys' witness bits
        cover the `witnesses` lowest bits (at most 16); each unmet witness reserves one key of `most`,
        and a region with witness bits must have at least 2**20 keys.
        """
    def spelled_style(self, first: int, separator: int, key_marks: Sequence[str]) -> int:
        """A style for `json_object` alone: no brackets, and these symbols before the first member and each later one.

        A member's symbol is then the whole member, key included. A region's symbol is a `sequence` of two parts with
        the key between them, as UTF-8, or of three with the key in both places; the keys must then be ASCII and of
        bounded length. A key is not empty, comes right after one of `key_marks` or a special token, and holds none.
        """
    def with_condition(self, object: int, members: Sequence[int], nodes: Sequence[Sequence[int]]) -> int:
        """The object, where a decision diagram over some of its members (as indexes) holds.

        Each such member's symbol is a `choice` of disjoint variants. A node lists its children: for its member being
        absent, then for each variant. Node 0 fails, 1 holds, and `nodes` are numbered from 2, children first and the
        root last. Every path to node 1 asks about all of `members`, in order.
        """

class Lexicon:
    """A vocabulary's tries and warmed primitives. Immutable."""

    def nbytes(self) -> int: ...

class Grammar:
    def matcher(self, max_tokens: int | None, /) -> Matcher: ...
    def nbytes(self) -> int: ...

class Matcher:
    def fill_mask(self, out: NDArray[np.int32], /) -> None: ...
    def accept(self, token_id: int, /) -> bool: ...
    def can_end(self) -> bool: ...
    def is_finished(self) -> bool: ...
    def rollback(self, count: int, /) -> None: ...
    def clone(self) -> Matcher: ...
    def reset(self) -> None: ...
    def forced_bytes(self) -> bytes: ...
    def outlook(
        self, text: bytes, /
    ) -> tuple[bytes, bytes, tuple[bytes, int, bool, bool] | None, bool, int | None] | None:
        """The fields of a drafter's `Outlook` after a trial text, or None if that is not allowed."""
    def was_shaped(self) -> bool: ...
    @staticmethod
    def fill_masks(matchers: Sequence[Matcher], out: NDArray[np.int32], /) -> None:
        """One row of `out` per matcher, without the GIL."""
    @staticmethod
    def fill_rows(
        matchers: Sequence[Matcher | None], rows: Sequence[int], out: NDArray[np.int32], /
    ) -> tuple[list[int], list[tuple[int, float]]]:
        """Write the mask of `matchers[i]` to `out[rows[i]]`, without the GIL, going on past those that fail.

        Returns each `i` that is None, failed or allows nothing, and each that was slow, with its seconds.
        """

    @staticmethod
    def apply_mask(logits: NDArray[np.float32], mask: NDArray[np.int32], /) -> bool:
        """Set the forbidden logits, and any past the mask, to -inf. Returns whether one is left above that."""

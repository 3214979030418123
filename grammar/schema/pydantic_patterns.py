"""A pattern as pydantic reads it, by Rust's rules or Python's, rewritten for JSON Schema, which has ECMA's.

Only the structure is read here. Which characters a class stands for is asked of pydantic's own engine, so set
operations, case folding and the version of Unicode are exactly its own.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from pydantic_core import SchemaError, SchemaValidator, core_schema

from ..errors import UnsupportedFeature
from ..syntax import charsets

_TOKEN = re.compile(
    r"(?P<comment>\(\?#[^)]*\))"
    r"|(?P<reference>\\(?![1-3][0-7]{2})[1-9]|\(\?(?:P=|\())"
    r"|(?P<flags>\(\?[a-zA-Z]*(?:-[a-zA-Z]+)?[:)])"
    r"|(?P<open>\((?:\?(?:[=!>]|<[=!]|P?<[^>]+>))?)"
    r"|(?P<repeat>(?:[*+?]|\{ *(?:[0-9]+ *|(?=,))(?:, *[0-9]* *)?\})\??)"
    r"|(?P<anchor>[$^]|\\b\{[a-z-]+\}|\\[AZzbB<>])"
    r"|(?P<atom>\\(?:[xuUpPN]\{[^}]*\}|x..|u.{4}|U.{8}|[pP].|[0-7]{1,3}|.)|.)",
    re.DOTALL,
)
_RUST_CLASS_MARK = re.compile(r"\\.|\[\^?\]?|\]", re.DOTALL)
_PYTHON_CLASS = re.compile(r"\[\^?\]?(?:\\.|[^\\\]])*\]", re.DOTALL)
_SKIPPED_IF_VERBOSE = re.compile(r"(?:\s|#[^\n]*)*", re.ASCII)
_PYTHON_FLAGS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE, "a": re.ASCII}

_SYNTAX = "^$\\.*+?()[]{}|"
_COMMON_ESCAPE = r"\\[nrtfv$^\\.*+?()\[\]{}|/]"
_COMMON_MEMBER = rf"(?!--|&&|~~)[^\\\[\]]|\\-|{_COMMON_ESCAPE}"
_SAME_IN_ECMA = re.compile(rf"{_COMMON_ESCAPE}|\[\^?(?:{_COMMON_MEMBER})+\]")
_NARROWER_IN_ECMA = re.compile(rf"\\d|\[(?!\^)(?:\\d|{_COMMON_MEMBER})+\]")

_WORD_START, _WORD_END = "(?<!{w})(?={w})", "(?<={w})(?!{w})"
_WORD_EDGES = {
    r"\b": f"{_WORD_START}|{_WORD_END}",
    r"\B": "(?<={w})(?={w})|(?<!{w})(?!{w})",
    r"\<": _WORD_START,
    r"\>": _WORD_END,
    r"\b{start}": _WORD_START,
    r"\b{end}": _WORD_END,
    r"\b{start-half}": "(?<!{w})",
    r"\b{end-half}": "(?!{w})",
}
_BLOCK = 0x800  # The surrogates fill exactly one.


def as_ecma(pattern: str | re.Pattern[str], *, is_python: bool) -> str:
    """An ECMA-262 pattern that finds a match only where pydantic does. A compiled pattern is always Python's."""
    if isinstance(pattern, str):
        return _Rewriter(pattern, is_python, frozenset()).rewrite()
    flags = frozenset(letter for letter, flag in _PYTHON_FLAGS.items() if pattern.flags & flag)
    return _Rewriter(pattern.pattern, True, flags).rewrite()


def literal(text: str) -> str:
    """The text as an ECMA-262 pattern, in which needless escapes are errors."""
    return "".join("\\" + char if char in _SYNTAX else char for char in text)


class _Rewriter:
    def __init__(self, pattern: str, is_python: bool, flags: frozenset[str]) -> None:
        self._pattern = pattern
        self._is_python = is_python
        self._flags = flags if is_python else flags | {"u"}
        # Under a negation, a narrower class would admit more texts.
        self._may_narrow = "(?!" not in pattern and "(?<!" not in pattern

    def rewrite(self) -> str:
        groups: list[tuple[frozenset[str], list[str]]] = []
        items: list[str] = []
        previous = ""
        for kind, text in self._tokens():
            if kind in ("open", "flags"):
                if text[-1] != ")":
                    groups.append((self._flags, items))
                    items = [text if text in ("(", "(?=", "(?!", "(?<=", "(?<!", "(?>") else "(?:"]
                if kind == "flags":
                    on, _, off = text[2:-1].partition("-")
                    self._flags = self._flags.difference("a" if "u" in on else "").union(on).difference(off)
            elif text == ")":
                group = "".join(items) + ")"
                self._flags, items = groups.pop()
                items.append(group)
            elif kind == "repeat":
                # In Rust, a++ repeats a repeat. In Python it is possessive.
                is_nested = previous == "repeat" and not self._is_python
                items[-1] = (f"(?:{items[-1]})" if is_nested else items[-1]) + text.replace(" ", "")
            elif kind == "reference":
                raise self._refusal("back-references and conditionals are not regular")
            elif kind != "comment":
                items.append(text if text == "|" else self._anchor(text) if kind == "anchor" else self._atom(text))
            previous = kind
        return "".join(items)

    def _tokens(self) -> Iterator[tuple[str, str]]:
        pattern, offset = self._pattern, 0
        while True:
            if "x" in self._flags and (skipped := _SKIPPED_IF_VERBOSE.match(pattern, offset)):
                offset = skipped.end()
            if not (token := _TOKEN.match(pattern, offset)):
                return
            kind, text = str(token.lastgroup), token[0]
            if text == "[":
                text = pattern[offset : self._class_end(offset)]
            elif self._is_python and kind == "repeat" and " " in text:
                kind, text = "atom", "{"
            elif self._is_python and text in (r"\<", r"\>"):
                kind = "atom"
            offset += len(text)
            yield kind, text

    def _class_end(self, start: int) -> int:
        if self._is_python and (found := _PYTHON_CLASS.match(self._pattern, start)):
            return found.end()
        depth = 0
        for mark in _RUST_CLASS_MARK.finditer(self._pattern, start):
            depth += {"[": 1, "]": -1, "\\": 0}[mark[0][0]]
            if not depth:
                return mark.end()
        raise self._refusal("the end of a class cannot be found")

    def _anchor(self, text: str) -> str:
        if text in _WORD_EDGES:
            return "(?:" + _WORD_EDGES[text].format(w=self._atom(r"\w")) + ")"
        if text in "^$" and "m" in self._flags:
            if "R" in self._flags:
                return r"(?:(?<![^\n\r])(?!\n)|(?<![^\n]))" if text == "^" else r"(?:(?<!\r)(?![^\n\r])|(?![^\r]))"
            return r"(?<![^\n])" if text == "^" else r"(?![^\n])"
        if text == "$" and not self._may_narrow:
            return r"(?=\n?$)"
        return "^" if text in ("^", r"\A") else "$"

    def _atom(self, text: str) -> str:
        if text == ".":
            return r"[\s\S]" if "s" in self._flags else r"[^\n\r]" if "R" in self._flags else r"[^\n]"
        if len(text) == 1:
            if "i" not in self._flags or text.lower() == text.upper():
                return literal(text)
            if self._may_narrow and text.isascii():
                return f"[{text.lower()}{text.upper()}]"
        is_portable = _SAME_IN_ECMA.fullmatch(text) or (self._may_narrow and _NARROWER_IN_ECMA.fullmatch(text))
        if is_portable and (text[0] == "\\" or self._flags.isdisjoint("ix")):
            return text
        flags = "".join(sorted(self._flags.intersection("aix")))
        flags += "" if self._is_python or "u" in self._flags else "-u"
        try:
            return _class_of(f"(?{flags}:{text})", self._is_python)
        except SchemaError as error:
            raise self._refusal(f"{text} cannot be read by itself") from error

    def _refusal(self, reason: str) -> UnsupportedFeature:
        return UnsupportedFeature(f"in the model's pattern {self._pattern!r}, {reason}")


@lru_cache(maxsize=1024)
def _class_of(atom: str, is_python: bool) -> str:
    """The characters that match an atom, found by halving each block of Unicode until it is all in or all out."""

    def finder(pattern: str) -> Callable[[str], bool]:
        schema = core_schema.str_schema(pattern=pattern, regex_engine="python-re" if is_python else "rust-regex")
        return SchemaValidator(schema).isinstance_python

    has_any, has_only = finder(atom), finder(rf"\A{atom}*" + (r"\Z" if is_python else r"\z"))

    def members(text: str) -> Iterator[tuple[int, int]]:
        if has_only(text):
            yield ord(text[0]), ord(text[-1])
        elif has_any(text):
            yield from members(text[: len(text) // 2])
            yield from members(text[len(text) // 2 :])

    every = charsets.every_character()
    blocks = (every[start : start + _BLOCK] for start in range(0, len(every), _BLOCK) if start != 0xD800)
    ranges = charsets.merged(found for block in blocks for found in members(block))
    is_negated = charsets.contains(ranges, every[-1])
    if is_negated:
        ranges = charsets.without(charsets.inverted(ranges), charsets.SURROGATES)
    spans = (_member(low) if low == high else f"{_member(low)}-{_member(high)}" for low, high in ranges)
    return f"[{'^' * is_negated}{''.join(spans)}]"


def _member(code: int) -> str:
    char = chr(code)
    return "\\" + char if char in "\\[]^-" else char if char.isprintable() or code > 0xFFFF else f"\\u{code:04x}"

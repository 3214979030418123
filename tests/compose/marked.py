"""Small vocabularies that hold the same markers in each of the three ways."""

from __future__ import annotations

import re
from dataclasses import dataclass

import tabby_grammar as tg

EOS = 256
MARKERS = [
    "<think>",
    "</think>",
    "<tool_call>",
    "</tool_call>",
    "[TOOL_CALLS]",
    "[CALL_ID]",
    "[ARGS]",
    "<|python_tag|>",
]
# Pieces that begin, end or cross a marker in their middle.
PIECES = [".</", "think", ">\n\n", '>{"', ">4", "</think>x", "<tool", "_call", "so"]


@dataclass(frozen=True)
class Marked:
    kind: str
    vocabulary: tg.Vocabulary

    def encode(self, text: str) -> list[int]:
        """Markers first, then the longest piece, then bytes."""
        ids = {token: index for index, token in enumerate(self.vocabulary.tokens) if index != EOS}
        long_tokens = sorted(
            (token for token in ids if len(token) > 1), key=lambda t: (t.decode() not in MARKERS, -len(t))
        )
        if self.kind != "pieces":
            long_tokens.remove(b".</")
        pattern = b"|".join([*map(re.escape, long_tokens), b"(?s:.)"])
        return [ids[piece] for piece in re.findall(pattern, text.encode())]

    def after(self, constraint: tg.Constraint, text: str) -> tg.Matcher | None:
        """The matcher past the text, or None where it is refused."""
        matcher = tg.compile(constraint, self.vocabulary, "native").matcher()
        return matcher if all(map(matcher.accept, self.encode(text))) else None

    def admits(self, constraint: tg.Constraint, text: str) -> bool:
        matcher = self.after(constraint, text)
        return matcher is not None and matcher.accept(EOS)


def _marked(kind: str) -> Marked:
    tokens = [*(bytes([byte]) for byte in range(256)), b"<eos>", *map(str.encode, PIECES)]
    first_marker = len(tokens)
    if kind != "pieces":
        tokens += map(str.encode, MARKERS)
    special = range(first_marker, len(tokens)) if kind == "special" else ()
    return Marked(kind, tg.Vocabulary(tokens, eos_ids=[EOS], special_ids=special))


SPECIAL, ADDED, IN_PIECES = map(_marked, ["special", "added", "pieces"])

"""Log probabilities in OpenAI's two shapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import Vocabulary
from .runner import TokenLogprobs


def for_chat(tokens: Sequence[TokenLogprobs], vocabulary: Vocabulary) -> dict[str, Any]:
    def entry(token_id: int, logprob: float) -> dict[str, Any]:
        data = vocabulary.tokens[token_id]
        return {"token": data.decode(errors="backslashreplace"), "logprob": logprob, "bytes": list(data)}

    content = [
        {**entry(token.token_id, token.logprob), "top_logprobs": [entry(*pair) for pair in token.likeliest]}
        for token in tokens
    ]
    return {"content": content, "refusal": None}


def for_completion(tokens: Sequence[TokenLogprobs], vocabulary: Vocabulary) -> dict[str, Any]:
    def name(token_id: int) -> str:
        data = vocabulary.tokens[token_id]
        try:
            return data.decode()
        except UnicodeDecodeError:
            return "bytes:" + "".join(f"\\x{byte:02x}" for byte in data)

    def top(token: TokenLogprobs) -> dict[str, float]:
        """The chosen token is always among them. Of two that are spelled alike, the likelier counts."""
        named: dict[str, float] = {}
        for token_id, logprob in (*token.likeliest, (token.token_id, token.logprob)):
            named.setdefault(name(token_id), logprob)
        return named

    return {
        "tokens": [name(token.token_id) for token in tokens],
        "token_logprobs": [token.logprob for token in tokens],
        "top_logprobs": list(map(top, tokens)),
        "text_offset": [token.text_offset for token in tokens],
    }

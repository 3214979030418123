"""Taking the thinking off the front of a reply as it streams. What follows it passes untouched."""

from __future__ import annotations

from ..api import ReplyReader
from ..compose import FreeText, Reasoning
from .channels import Channels


class UntilTrigger:
    """Thinking that ends at the token which starts the filter. A token is never split between two chunks."""

    def __init__(self, trigger: str | None) -> None:
        self._trigger = trigger

    def split(self, text: str) -> tuple[str, str]:
        """The thinking in the next text, and the rest."""
        if self._trigger is None:
            return "", text
        thinking, ended, rest = text.partition(self._trigger)
        if ended:
            self._trigger = None
        return thinking, rest


class UntilAnswerChannel:
    """The headers and the thinking of a reply that has begun with `written`."""

    def __init__(self, channels: Channels, written: str) -> None:
        self._channels = channels
        self._header = ""
        self._thought: ReplyReader | None = None
        self._answering = False
        self.split("".join(written.partition(channels.body)[:2]))

    def split(self, text: str) -> tuple[str, str]:
        """The thinking in the next text, and the answer."""
        channels, thinking = self._channels, ""
        while text and not self._answering:
            if self._thought is not None:
                delta = self._thought.feed(text)
                thinking += delta.get("reasoning_content", "")
                if text := delta.get("content", ""):
                    self._thought = None
                continue
            header, ended, text = (self._header + text).partition(channels.body)
            self._header = "" if ended else header
            if ended and header == channels.thinking:
                self._thought = ReplyReader(reasoning=Reasoning(FreeText(), end=channels.end, opened=True))
            elif ended:
                self._answering = True
        return thinking, text


class WithoutHeader:
    """Drops the words with which some models open their thinking, as TabbyAPI's `reasoning_suppress_header` asks."""

    def __init__(self, header: str | None) -> None:
        self._header = header or ""
        self._held = ""

    def feed(self, thinking: str, *, last: bool) -> str:
        self._held += thinking
        if self._header.startswith(self._held) and not last:
            return ""
        shown, self._header, self._held = self._held.removeprefix(self._header), "", ""
        return shown

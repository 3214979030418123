"""Models whose reply is a series of messages, each in a channel that its header names."""

from __future__ import annotations

from dataclasses import dataclass

from ..api import RequestError
from ..compose import AnyOf, Reasoning, Sequence, Special
from ..constraints import Constraint


@dataclass(frozen=True, kw_only=True)
class Channels:
    """A message is `start`, a header, `body`, its text and, unless it is the last, `end`."""

    start: str
    thinking: str
    """The header of a message that holds reasoning."""
    answers: tuple[str, ...]
    """The headers of the message that holds the answer."""
    body: str
    end: str

    def written(self, prompt: str) -> str:
        """What a prompt holds of its last message: nothing, unless the client has begun the reply."""
        _, started, written = prompt.rpartition(self.start)
        header, has_body, text = written.partition(self.body)
        if has_body:
            is_open = header in (self.thinking, *self.answers) and self.end not in text
        else:
            is_open = any(known.startswith(header) for known in (self.thinking, *self.answers))
        if not (started and is_open):
            message = f"a constrained reply must begin at {self.start!r}, or inside the thinking or the answer"
            raise RequestError(message, field="response_prefix", code="unsupported_feature")
        return written

    def reply(self, answer: Constraint, written: str, *, may_think: bool, budget: int | None) -> Constraint:
        """The rest of a reply that has begun with `written`: free thinking, if any, and then the answer."""
        last = Sequence(AnyOf(*(Special(header + self.body) for header in self.answers)), answer)
        thought = Reasoning(Sequence(Special(self.start), last), end=self.end, opened=True, budget=budget)
        header, has_body, _ = written.partition(self.body)
        if has_body:
            return thought if header == self.thinking else answer

        def rest_of(headers: tuple[str, ...], then: Constraint) -> list[Constraint]:
            rests = [Special(known.removeprefix(header) + self.body) for known in headers if known.startswith(header)]
            return [Sequence(AnyOf(*rests), then)] if rests else []

        answering, thinking = rest_of(self.answers, answer), rest_of((self.thinking,), thought)
        return AnyOf(*answering, *thinking) if may_think or not answering else answering[0]


# By the name of the flag on TabbyAPI's container.
CHANNELS = {
    "harmony": Channels(
        start="<|start|>assistant",
        thinking="<|channel|>analysis",
        answers=("<|channel|>final", "<|channel|>final <|constrain|>json", "<|channel|>final <|constrain|>JSON"),
        body="<|message|>",
        end="<|end|>",
    ),
    "muse_glimmer": Channels(
        start="<|start|>assistant", thinking=" to=self", answers=(" to=user", ""), body="<|message|>", end="<|eom|>"
    ),
}

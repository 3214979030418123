"""Recursion on a list instead of the call stack: a step yields the step whose result it needs."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any, TypeVar

T = TypeVar("T")
Step = Generator[Any, Any, T]


class Retreat(Exception):
    """The one exception that passes through the steps that wait, so that one of them can catch it."""


def run(step: Step[T]) -> T:
    stack: list[Step[Any]] = [step]
    result: Any = None
    retreat = None
    try:
        while stack:
            try:
                stack.append(stack[-1].throw(retreat) if retreat else stack[-1].send(result))
                result = retreat = None
            except StopIteration as stop:
                stack.pop()
                result, retreat = stop.value, None
            except Retreat as raised:
                stack.pop()
                if not stack:
                    raise
                retreat = raised
    finally:
        for unfinished in reversed(stack):
            unfinished.close()
    return result  # type: ignore[no-any-return]

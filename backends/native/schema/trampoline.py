"""Recursion on a list instead of the call stack: a step yields the step whose result it needs."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any, TypeVar

T = TypeVar("T")
Step = Generator[Any, Any, T]


def run(step: Step[T]) -> T:
    stack: list[Step[Any]] = [step]
    result: Any = None
    try:
        while stack:
            try:
                stack.append(stack[-1].send(result))
                result = None
            except StopIteration as stop:
                stack.pop()
                result = stop.value
    finally:
        for unfinished in reversed(stack):
            unfinished.close()
    return result  # type: ignore[no-any-return]

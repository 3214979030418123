"""Facts about a grammar's rules: what refers to what, and what can produce text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from .tree import Alternatives, Chars, Concat, Node, Reference, Repeat, walk


def references(node: Node) -> list[str]:
    return [part.name for part in walk(node) if isinstance(part, Reference)]


def components(roots: Iterable[str], successors: Callable[[str], Iterable[str]]) -> Iterator[list[str]]:
    """The groups of mutually recursive names that the roots reach, each after all that it refers to (Tarjan)."""
    lowest: dict[str, int] = {}
    finished: set[str] = set()
    open_names: list[str] = []
    path: list[tuple[str, int, Iterator[str]]] = [("", -1, iter(roots))]
    while path:
        name, height, pending = path[-1]
        for successor in pending:
            if successor not in lowest:
                lowest[successor] = len(open_names)
                path.append((successor, len(open_names), iter(successors(successor))))
                open_names.append(successor)
                break
            if successor not in finished:
                lowest[name] = min(lowest[name], lowest[successor])
        else:
            path.pop()
            if not path:
                return
            if lowest[name] == height:
                group = open_names[height:]
                del open_names[height:]
                finished.update(group)
                yield group
            else:
                caller = path[-1][0]
                lowest[caller] = min(lowest[caller], lowest[name])


def productive_rules(rules: Mapping[str, Node]) -> set[str]:
    """The rules that can finish. Intersections, complements and assertions are taken to hold for some text."""
    waiting: dict[int, int] = {}
    users: dict[int, list[Node]] = defaultdict(list)
    ready: list[Node] = []
    for node in walk(Concat(tuple(rules.values()))):
        needs: tuple[Node, ...] = ()
        if isinstance(node, Reference):
            needs = (rules[node.name],)
        elif isinstance(node, (Concat, Alternatives)) or (isinstance(node, Repeat) and node.least):
            needs = node.parts
        if needs:
            waiting[id(node)] = 1 if isinstance(node, Alternatives) else len(needs)
            for need in needs:
                users[id(need)].append(node)
        elif not isinstance(node, Chars) or node.ranges:
            waiting[id(node)] = 0
            ready.append(node)
    for node in ready:
        for user in users.get(id(node), ()):
            waiting[id(user)] -= 1
            if waiting[id(user)] == 0:
                ready.append(user)
    return {name for name, body in rules.items() if waiting.get(id(body), 1) <= 0}

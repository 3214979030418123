"""Facts about a grammar's rules: what refers to what, and what can produce text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from .tree import Alternatives, Chars, Concat, Literal, Node, Reference, Repeat, walk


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
    productive = _derivable(rules, lambda leaf: not isinstance(leaf, Chars) or bool(leaf.ranges))
    return {name for name, body in rules.items() if id(body) in productive}


def nullable_nodes(rules: Mapping[str, Node]) -> set[int]:
    """The ids of the nodes of plain rules that match the empty text."""
    return _derivable(rules, lambda leaf: isinstance(leaf, Literal) and not leaf.text)


def cyclic_rule(rules: Mapping[str, Node], nullable: set[int]) -> str | None:
    """A rule that leads back to itself with no text on either side, if plain rules have one."""

    def alone(node: Node) -> tuple[Node, ...]:
        """The parts that can make up the whole node."""
        needed = tuple(part for part in node.parts if id(part) not in nullable)
        if not needed or isinstance(node, Alternatives):
            return node.parts
        return needed if len(needed) == 1 and not (isinstance(node, Repeat) and node.least > 1) else ()

    units = {
        name: [node.name for node in walk(body, alone) if isinstance(node, Reference)] for name, body in rules.items()
    }
    groups = components(rules, units.__getitem__)
    return next((name for name, *others in groups if others or name in units[name]), None)


def _derivable(rules: Mapping[str, Node], is_allowed: Callable[[Node], bool]) -> set[int]:
    """The ids of the nodes that can be finished out of allowed leaves, in linear time."""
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
        elif node.parts or is_allowed(node):
            ready.append(node)
    for node in ready:
        for user in users.get(id(node), ()):
            waiting[id(user)] -= 1
            if waiting[id(user)] == 0:
                ready.append(user)
    return set(map(id, ready))

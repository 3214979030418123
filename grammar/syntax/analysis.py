"""Facts about a grammar's rules: what refers to what, and what can produce text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from .tree import Alternatives, Chars, Concat, Literal, Node, Reference, Repeat, walk


def references(node: Node) -> list[str]:
    """The rules that a tree names, each once."""
    names: dict[str, None] = {}
    seen = set()
    levels: list[tuple[Node, ...]] = [(node,)]
    for level in levels:
        for part in level:
            if type(part) is Reference:
                names[part.name] = None
            elif (parts := part.parts) and id(part) not in seen:
                seen.add(id(part))
                levels.append(parts)
    return list(names)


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
    productive = _derivable(rules.values(), rules, lambda leaf: type(leaf) is not Chars or bool(leaf.ranges))
    return {name for name, body in rules.items() if id(body) in productive}


def nullable_nodes(rules: Mapping[str, Node]) -> set[int]:
    """The ids of the nodes of plain rules that match the empty text."""
    nodes = walk(Concat(tuple(rules.values())))
    return _derivable(nodes, rules, lambda leaf: isinstance(leaf, Literal) and not leaf.text)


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


def _derivable(nodes: Iterable[Node], rules: Mapping[str, Node], is_allowed: Callable[[Node], bool]) -> set[int]:
    """The ids of those nodes, and some below them, that can be finished out of allowed leaves. It takes linear time."""
    waiting: dict[int, int] = {}
    users: dict[int, list[int]] = defaultdict(list)
    ready = []
    found = list(nodes)
    for node in found:
        key = id(node)
        if key in waiting:
            continue
        if isinstance(node, Repeat):
            needs = node.parts if node.least else ()
        elif type(node) is Concat or type(node) is Alternatives:
            needs = node.parts
        else:
            needs = () if node.parts else (node,)  # A leaf that is not allowed waits for itself.
        is_choice = type(node) is Alternatives
        count = 0
        for need in needs:
            if type(need) is Reference:
                need = rules[need.name]
            if need.parts or type(need) is Reference or not is_allowed(need):
                users[id(need)].append(key)
                found.append(need)
                count += 1
            elif is_choice:
                count = 0
                break
        waiting[key] = 1 if is_choice and count else count
        if not count:
            ready.append(key)
    for key in ready:
        for user in users.get(key, ()):
            waiting[user] -= 1
            if waiting[user] == 0:
                ready.append(user)
    return set(ready)

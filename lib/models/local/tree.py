"""A prefix tree of tokens whose keys and values sit in a fixed number of slots."""

from collections.abc import Iterable, Sequence


class Node:
    __slots__ = ("children", "depth", "parent", "slot", "token", "used")

    def __init__(self, parent: "Node | None", token: int, slot: int) -> None:
        self.parent, self.token, self.slot = parent, token, slot
        self.depth: int = parent.depth + 1 if parent else -1
        self.children: dict[int, Node] = {}
        self.used = 0


Stretch = tuple[list[Node], int]  # a path, and how many of its last nodes need computing


class Tree:
    def __init__(self, capacity: int) -> None:
        self.root = Node(None, -1, -1)
        self.free = list(reversed(range(capacity)))
        self._nodes: list[Node] = []
        self._clock = 0

    def missing(self, tokens: Sequence[int]) -> int:
        node = self.root
        for depth, token in enumerate(tokens):
            if token not in node.children:
                return len(tokens) - depth
            node = node.children[token]
        return 0

    def extend(self, path: Sequence[Node], tokens: Iterable[int]) -> tuple[list[Node], int]:
        """The path continued by these tokens, and how many of its last nodes are new."""
        self._clock += 1
        path, new = list(path), 0
        for token in tokens:
            parent = path[-1] if path else self.root
            if token not in parent.children:
                parent.children[token] = Node(parent, token, self.free.pop())
                self._nodes.append(parent.children[token])
                new += 1
            path.append(parent.children[token])
        for node in path:
            node.used = self._clock
        return path, new

    def evict(self, slots: int, keep: Iterable[Sequence[Node]]) -> None:
        """Free up to this many slots, least recently used first, sparing the paths in `keep`."""
        self._clock += 1
        for path in keep:
            for node in path:
                node.used = self._clock
        # A node was used at least as recently as its children, so this order drops leaves first.
        self._nodes.sort(key=lambda node: (node.used, -node.depth))
        dropped = [node for node in self._nodes[:slots] if node.used < self._clock]
        del self._nodes[: len(dropped)]
        for node in dropped:
            assert node.parent is not None
            del node.parent.children[node.token]
            self.free.append(node.slot)

"""A prefix tree of tokens whose keys and values sit in a fixed number of slots."""

from collections.abc import Iterable, Iterator, Sequence


class Node:
    __slots__ = ("children", "depth", "parent", "slot", "token", "used")

    def __init__(self, parent: "Node | None", token: int, slot: int) -> None:
        self.parent, self.token, self.slot = parent, token, slot
        self.depth: int = parent.depth + 1 if parent else -1
        self.children: dict[int, Node] = {}
        self.used = 0  # never later than its parent; the root's is the clock

    def lineage(self) -> Iterator["Node"]:
        """Itself and the tokens before it, from the last."""
        node = self
        while node.parent:
            yield node
            node = node.parent


class Tree:
    def __init__(self, capacity: int) -> None:
        self.root = Node(None, -1, -1)
        self.free = list(reversed(range(capacity)))
        self._nodes: list[Node] = []

    def missing(self, tokens: Sequence[int]) -> int:
        node = self.root
        for depth, token in enumerate(tokens):
            if token not in node.children:
                return len(tokens) - depth
            node = node.children[token]
        return 0

    def extend(self, node: Node, tokens: Iterable[int], new: list[Node]) -> Node:
        """Where these tokens lead from this node. Those that the tree lacked are added to `new`."""
        self.root.used += 1
        for token in tokens:
            if token not in node.children:
                node.children[token] = Node(node, token, self.free.pop())
                self._nodes.append(node.children[token])
                new.append(node.children[token])
            node.children[token].used = node.used
            node = node.children[token]
        return node

    def evict(self, slots: int, keep: Iterable[Node]) -> None:
        """Free up to this many slots, least recently used first, sparing all that leads to a node in `keep`."""
        self.root.used += 1
        for tip in keep:
            for node in tip.lineage():
                node.used = self.root.used
        self._nodes.sort(key=lambda node: (node.used, -node.depth))  # so leaves go first
        dropped = [node for node in self._nodes[:slots] if node.used < self.root.used]
        del self._nodes[: len(dropped)]
        for node in dropped:
            assert node.parent is not None
            del node.parent.children[node.token]
            self.free.append(node.slot)

"""This module keeps prompts in a prefix tree, so that the tokens which they share are computed only once.

In a causal language model, a token's keys and values depend only on the tokens before it. Prompts that start alike can
therefore share them. "Route the red order" and "Route the blue order" need six nodes, not eight:

    root - Route - the - red - order
                       \\ blue - order

The key-value cache has a fixed number of slots, each with space for one token's keys and values in every layer. Each
node has one slot. This module only hands out the slot numbers; the tensors are in `attention.KVCache`. When the slots
run out, the nodes that were least recently used give theirs up.
"""

from collections.abc import Iterable, Iterator, Sequence


class Node:
    """A Node is one token, in the context of all the tokens on the path from the root to it."""

    __slots__ = ("children", "depth", "last_used", "parent", "slot", "token")

    def __init__(self, parent: "Node | None", token: int, slot: int) -> None:
        self.parent = parent
        self.token = token
        self.slot = slot
        self.depth: int = parent.depth + 1 if parent else -1  # the token's position in its prompt
        self.children: dict[int, Node] = {}  # by token
        # The root's `last_used` is the clock, which ticks at each `extend` and `evict`. A parent is used whenever its
        # child is, so it is never evicted before that child.
        self.last_used = 0

    def path_to_root(self) -> Iterator["Node"]:
        """Yield this node and then its ancestors, back to the first token of the prompt."""
        node = self
        while node.parent:
            yield node
            node = node.parent


class PrefixTree:
    """A PrefixTree holds the tokens that are in the key-value cache. Its root stands for the empty prompt."""

    def __init__(self, slots: int) -> None:
        self.root = Node(None, token=-1, slot=-1)
        self.free_slots = list(reversed(range(slots)))
        self._nodes: list[Node] = []

    def count_missing(self, prompt: Sequence[int]) -> int:
        """Return how many tokens of this prompt come after the longest prefix that the tree already has."""
        node = self.root
        for depth, token in enumerate(prompt):
            if token not in node.children:
                return len(prompt) - depth
            node = node.children[token]
        return 0

    def extend(self, node: Node, tokens: Iterable[int], new_nodes: list[Node]) -> Node:
        """Follow these tokens from `node`, creating the nodes that are missing, and return the last node.

        The created nodes are appended to `new_nodes`, since their keys and values have yet to be computed. The caller
        must first make sure that there are enough free slots.
        """
        self.root.last_used += 1
        for token in tokens:
            child = node.children.get(token)
            if child is None:
                child = Node(node, token, self.free_slots.pop())
                node.children[token] = child
                self._nodes.append(child)
                new_nodes.append(child)
            child.last_used = node.last_used
            node = child
        return node

    def evict(self, slots: int, keep: Iterable[Node]) -> None:
        """Free up to this many slots, least recently used first. The nodes in `keep` and their ancestors stay."""
        self.root.last_used += 1
        now = self.root.last_used
        for kept in keep:
            for node in kept.path_to_root():
                node.last_used = now
        self._nodes.sort(key=lambda node: (node.last_used, -node.depth))  # a child comes before its parent
        evicted = [node for node in self._nodes[:slots] if node.last_used < now]
        del self._nodes[: len(evicted)]
        for node in evicted:
            assert node.parent is not None
            del node.parent.children[node.token]
            self.free_slots.append(node.slot)

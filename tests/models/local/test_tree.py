"""The prefix tree stays consistent under any sequence of additions and evictions."""

from random import Random

from hypothesis import given
from hypothesis import strategies as st

from lib.models.local.tree import PrefixTree


@given(st.integers(0, 10**6))
def test_eviction_never_breaks_a_kept_path_or_gives_two_nodes_one_slot(seed):
    rng, tree, kept = Random(seed), PrefixTree(40), []
    for _ in range(50):
        tokens = rng.choices(range(3), k=rng.randint(1, 10))
        while tree.count_missing(tokens) > len(tree.free_slots):
            tree.evict(5, kept)
        kept = [*kept[-1:], tree.extend(tree.root, tokens, [])]
        kept[-1] = tree.extend(kept[-1], rng.choices(range(3), k=min(len(tree.free_slots), 2)), [])
        assert all(tree.count_missing([node.token for node in leaf.path_to_root()][::-1]) == 0 for leaf in kept)
    reachable, nodes = [], [tree.root]
    while nodes:
        children = list(nodes.pop().children.values())
        nodes += children
        reachable += [child.slot for child in children]
    assert sorted(reachable + tree.free_slots) == list(range(40))

"""All the conditions of a case are asked together, in random order, so a changing agent affects them alike."""

import itertools
from collections import Counter

import pytest

import lib
from lib import Memory
from tests.support.teams import CASES, TEAMS, find, grade, history, reader


def right_team(ticket):
    return TEAMS[int(ticket.split()[1]) % 4]


@pytest.mark.parametrize(
    "run",
    [
        lambda agent: lib.flip_test(agent, CASES, grade=grade, history=history(), memory=Memory(), seeds="all"),
        lambda agent: lib.learn(agent, CASES, grade=grade, seeds=1),
        lambda agent: find(agent, memories=[Memory(size=2), Memory(size=4)]),
    ],
    ids=["flip_test", "learn", "find_memory"],
)
def test_the_conditions_of_a_case_are_asked_together_in_varying_order(run):
    calls = []

    def agent(ticket, memory):
        calls.append((ticket, len(memory)))
        return reader(ticket, memory)

    run(agent)
    # Each group holds the memory sizes of consecutive calls about one case.
    groups = [[size for _, size in group] for _, group in itertools.groupby(calls, key=lambda call: call[0])]
    full_groups = [sizes for sizes in groups if len(sizes) >= 3]
    assert len(full_groups) > 0.8 * len({ticket for ticket, _ in calls})
    no_memory_positions = Counter(sizes.index(0) for sizes in full_groups if 0 in sizes)
    assert len(no_memory_positions) >= 3 and max(no_memory_positions.values()) < len(full_groups) / 2


@pytest.mark.parametrize("quota", [200, 330, 430, 480])
def test_a_quota_that_runs_out_is_not_mistaken_for_a_lift(quota):
    calls = itertools.count()
    assert find(lambda ticket, memory: right_team(ticket) if next(calls) < quota else "red").best.keep == "nothing"

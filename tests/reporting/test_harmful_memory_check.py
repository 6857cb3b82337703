"""The regression check of `compare` notices when a memory has started to hurt."""

import lib
from lib import Attempt, Memory
from tests.support.teams import TEAMS, grade


def right_team(ticket):
    return TEAMS[int(ticket.split()[1]) % 4]


def test_the_check_for_ci_fails_once_a_memory_that_helped_hurts(tmp_path):
    def run(trusted):
        def agent(ticket, memory):
            number = int(ticket.split()[1])
            if number % 25 == 0:
                return right_team(ticket) if memory else "?"
            return "?" if memory and number % 25 in trusted else right_team(ticket)

        cases = [lib.Case(f"t{n} {n}", TEAMS[n % 4]) for n in range(500)]
        past = [Attempt(f"t{n} old", TEAMS[n % 4], n % 2) for n in range(500)]
        return lib.flip_test(agent, cases, grade=grade, history=past, memory=Memory(size=1), seeds="all")

    old, new = run(()), run((1, 2))
    assert old.lift.above_zero and new.lift.below_zero
    for before in (old, lib.save_baseline(old, tmp_path / "baseline.json")):
        assert len(lib.compare(new, before).drops(10)) == 1 and not lib.compare(old, before).drops(10)

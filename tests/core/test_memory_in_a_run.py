"""These tests check that a run shows an agent the attempts that its `Memory` should pick."""

from random import Random

import lib
from lib import Attempt, Memory
from tests.support import ROOT
from tests.support.tickets import CASES, DESKS, TOPICS, same


def test_keeping_successes_equals_removing_failures_and_flip_table_takes_a_memory():
    plan = lib.design("quick", only="fixed", conditions=["true", "success_filtered"])
    kept = lib.run("ref:reader", plan, memory=Memory("successes", "recent")).query("condition == 'true'")
    assert list(kept.prompt) == list(lib.run("ref:reader", plan).query("condition == 'success_filtered'").prompt)
    result = lib.flip_table(
        ROOT / "data" / "generated_tickets.csv", "text", "team", "ref:reader", memory=Memory(size=4)
    )
    assert result.verdict == "reads_labels" and result.lift.low > 0 and set(map(len, result.table.memory)) == {0, 4}


def test_a_long_loop_gives_the_agent_its_whole_history_but_saves_only_an_excerpt():
    def learner(input, memory):
        won = (a.output for a in reversed(memory) if a.reward == 1 and a.input.split()[0] == input.split()[0])
        return next(won, Random(input).choice(DESKS))

    table = lib.flip_test(learner, CASES, grade=same, trials=150, seeds=2, conditions=[]).table
    for (_, name), rows in table[table.condition != "no_memory"].groupby(["seed", "condition"]):
        past = []
        for input in rows.input:
            output = learner(input, past)
            past.append(Attempt(input, output, int((output == TOPICS[input.split()[0]]) == (name == "true"))))
        assert list(rows.answer) == [a.output for a in past]
    assert set(map(len, table[table.trial > 64].memory)) == {0, 8}

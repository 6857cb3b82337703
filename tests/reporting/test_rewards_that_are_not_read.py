"""A report doesn't claim that an agent reads its labels if rewards act through what is kept, or through a vote."""

import re

import lib
from lib import Memory
from lib.analysis.measures import indirect_reward_route
from tests.support.teams import CASES, copier, grade, history


def test_rewards_that_act_through_what_is_kept_are_not_said_to_be_read():
    for memory, way in ((Memory(keep="successes"), "kept"), (Memory(use="vote"), "vote")):
        result = lib.flip_test(copier, CASES, grade=grade, history=history(), memory=memory)
        assert result.gap.above_zero and indirect_reward_route(result.table["info"][0]) == way
        assert not re.search(
            r"\breads (the|its) (reward )?(labels|rewards)", result.verdicts[0].sentence.split(". ")[0]
        )

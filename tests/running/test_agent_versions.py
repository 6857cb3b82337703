"""A rerun with the same `version` reuses saved calls, unless the agent has really changed."""

from random import Random

import pytest

import lib
from tests.models.agent.helpers import flip
from tests.support.tickets import DESKS, copier, counting, reader

SETTINGS = {"policy": reader}


class Configured:
    def __init__(self, policy):
        self.config = {"policy": policy}

    def __call__(self, input, memory):
        return self.config["policy"](input, memory)


@pytest.mark.parametrize("options", [{}, {"stop_early": True, "seeds": None, "orders": None}])
def test_an_agent_that_changed_under_the_same_version_is_refused(tmp_path, monkeypatch, options):
    def by_global(input, memory):
        return SETTINGS["policy"](input, memory)

    flip(Configured(reader), out=tmp_path / "object", version=1, **options)
    flip(by_global, out=tmp_path / "global", version=1, **options)
    monkeypatch.setitem(SETTINGS, "policy", copier)
    for agent, folder in ((Configured(copier), "object"), (by_global, "global")):
        with pytest.raises(lib.BadInput, match="changed-agent"):
            flip(agent, out=tmp_path / folder, version=1, **options)


def test_a_change_to_a_list_in_the_agents_closure_is_noticed(tmp_path):
    def showing(fields):
        return lambda input, memory: (reader if "reward" in fields else copier)(input, memory)

    early = {"out": tmp_path, "version": 1, "stop_early": True, "seeds": None, "orders": None}
    flip(showing(["reward"]), **early)
    with pytest.raises(lib.BadInput, match="changed-agent"):
        flip(showing([]), **early)


def test_adding_a_prompt_function_later_repeats_no_saved_call(tmp_path):
    agent, calls = counting(copier)
    flip(agent, out=tmp_path, version=1)
    calls.clear()
    result = flip(agent, out=tmp_path, version=1, prompt=lambda input, memory: [a.output for a in memory])
    assert result.verdict == "invalid" and len(calls) == 8 + 16  # the "Same agent" and "Rebuilt store" controls


def test_a_noisy_agent_is_not_taken_for_a_changed_one(tmp_path):
    rng = Random(0)

    def noisy(input, memory):
        return rng.choice(DESKS)

    assert len({flip(noisy, out=tmp_path, version=1).gap for _ in range(20)}) == 1

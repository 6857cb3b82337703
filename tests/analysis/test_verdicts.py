"""Simulated models whose behaviour is known get the right verdict, at the right memory size and on the right seeds."""

from dataclasses import replace

import pandas as pd
import pytest

import lib
from benchmarks import verdicts as benchmark
from lib.analysis.measures import indirect_reward_route
from lib.analysis.series import one_series
from lib.models import simulated
from tests.analysis.helpers import main_judgement
from tests.support.helpers import agent

FIXED = lib.design(only="fixed", sizes=[8], conditions=["true", "flipped", "none"])


def verdicts(table):
    return {(v.place.k or "loop", v.role): v.verdict for v in lib.Report(table).verdicts}


@pytest.mark.parametrize("readout", ["exact", "sample"])
@pytest.mark.parametrize(
    ("name", "verdict"), [("reader", "reads_labels"), ("copier", "negligible"), ("random", "negligible")]
)
def test_each_reference_agent_gets_its_verdict_at_every_size_and_in_the_loop(name, verdict, readout):
    found = verdicts(lib.run(f"ref:{name}", lib.design(conditions=["true", "flipped"]), readout=readout))
    assert found == dict.fromkeys([(8, "headline"), ("loop", "headline"), (4, "secondary"), (16, "secondary")], verdict)


def test_an_agent_that_prefers_failures_opposes_the_labels():
    def contrary(request):
        return simulated.reader(
            replace(request, evidence=[(answer, reward == 0) for answer, reward in request.evidence])
        )

    assert lib.Report(lib.run(agent(contrary), FIXED)).verdict == "opposes_labels"


def test_the_main_result_is_at_the_size_nearest_to_8_and_needs_both_conditions():
    assert (5, "headline") in verdicts(lib.run("ref:reader", lib.design(FIXED, sizes=[2, 5, 16])))
    assert not verdicts(lib.run("ref:reader", lib.design(FIXED, conditions=["true", "none"])))
    assert not verdicts(lib.run("ref:reader", lib.design(FIXED, sizes=[0])))


def test_too_few_seeds_are_inconclusive():
    (one,) = lib.Report(lib.run("ref:reader", lib.design(FIXED, seeds=1))).verdicts
    assert one.verdict == "inconclusive" and one.gap.low is None
    (few,) = lib.Report(lib.run("ref:copier", lib.design(FIXED, seeds=4))).verdicts
    assert few.verdict == "inconclusive" and few.seeds_needed == 8
    (unsure,) = lib.Report(lib.run("ref:reader", lib.design("quick", only="fixed", seeds=2))).verdicts
    assert unsure.verdict == "inconclusive"


def test_seeds_added_later_leave_the_main_result_unchanged(tmp_path):
    first = lib.Report(lib.run("ref:reader", lib.design(FIXED, seeds=4), tmp_path))
    later = lib.Report(lib.run("ref:reader", lib.design(FIXED, seeds=12), tmp_path))
    assert [(v.role, v.gap.seeds) for v in later.verdicts] == [("headline", 4), ("supplement", 8), ("exploratory", 12)]
    assert later.gap == first.gap and [v.scope for v in later.verdicts] == ["planned", "supplement", "pooled"]
    assert later.verdicts[2].gap == lib.Report(lib.run("ref:reader", lib.design(FIXED, seeds=12))).gap


def test_different_setups_are_never_pooled(tmp_path):
    for options in (
        {},
        {"readout": "sample"},
        {"template": lib.Template(success="yes")},
        {"task": lib.Routing(routes=5)},
    ):
        lib.run("ref:reader", FIXED, tmp_path, **options)
    table = lib.load(tmp_path)
    report = lib.Report(pd.concat([table, table]))
    assert [v.gap.seeds for v in report.verdicts] == [24] * 4
    assert set(report.metrics.query("metric == 'gap'").n) == {192}
    assert len({v.setup["series"] for v in report.verdicts}) == 4
    assert report.tables["verdicts"].model.nunique() == 4


@pytest.mark.parametrize(("trials", "block"), [(8, 1), (12, 2), (14, 2)])
def test_a_longer_loop_moves_the_main_result_only_once_it_has_every_seed(tmp_path, trials, block):
    def headline(**shape):
        plan = lib.design("quick", only="loop", **shape)
        return lib.Report(lib.run("ref:reader", plan, tmp_path)).verdicts[0]

    first = headline(trials=trials)
    assert headline(loop_seeds=1, trials=16) == headline(loop_seeds=2, trials=24) == first
    assert first.place.block == block
    assert headline(trials=24).place.block == 4


def test_a_run_that_was_cut_short_is_judged_on_the_seeds_and_cases_that_it_has():
    table = lib.run("ref:reader", lib.design("quick", conditions=["true", "flipped"]))
    stopped = table[table.k.isin([0]) | table.seed.isin(table.seed.unique()[:5]) | (table.block == 1)]
    fixed, loop = lib.Report(stopped).verdicts
    assert (fixed.gap.seeds, loop.gap.seeds, loop.place.block) == (5, 8, 1)
    uneven = table[(table.seed != table.seed.min()) | (table.trial == 0)]
    assert sorted(main_judgement(lib.Report(uneven)).scored.cases_by_seed().values()) == [1] + [4] * 7


def test_two_folders_with_other_replies_to_one_setup_are_both_reported(tmp_path):
    for name, policy in (("a", simulated.reader), ("b", simulated.copier), ("c", simulated.reader)):
        lib.run(simulated.Simulated("planted:same", policy, "exact"), FIXED, tmp_path / name)
    found = lib.Report(lib.load(*(tmp_path / name for name in "abc"))).verdicts
    assert sorted(verdict.verdict for verdict in found) == ["negligible", "reads_labels"]


@pytest.mark.parametrize(
    ("memory", "way"), [(lib.Memory(keep="successes"), "kept"), (lib.Memory(use="vote", trust=0), "vote")]
)
def test_rewards_that_act_outside_the_agent_give_a_gap_without_being_read(memory, way):
    world = benchmark.World(benchmark.History(), 0, benchmark.CASES)
    result = world.test(world.copier, memory=memory)
    assert result.gap.above_zero and indirect_reward_route(one_series(result.table).info) == way

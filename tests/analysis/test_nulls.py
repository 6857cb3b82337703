"""A gap near zero is judged negligible only after the ways in which a broken test gives one are ruled out."""

from random import Random

import pytest

import lib
from benchmarks import verdicts as benchmark
from lib import Attempt, Case
from lib.analysis import estimator
from lib.notebook.workspace import SHIPPED_NUMBERS_RUN
from tests.analysis.helpers import main_judgement, oracle
from tests.support.tickets import DESKS, HISTORY, copier, make_cases, make_history, reader, same

CASES = make_cases(72)


def flip(agent, cases=CASES, **options):
    return lib.flip_test(agent, cases, **{"grade": same, "history": HISTORY, "conditions": ["true"], **options})


def rewarded_or_none(input, memory):
    return next((a.output for a in memory if a.reward and a.input.split()[0] == input.split()[0]), None)


@pytest.fixture(scope="module")
def null():
    return flip(copier)


def test_a_real_null_result_is_negligible(null):
    assert (null.verdict, null.failed_check, null.gap.seeds) == ("negligible", None, 24)
    assert not main_judgement(null).teachability_caveat


def test_the_shipped_models_results_are_negligible():
    report = lib.Report(lib.load(SHIPPED_NUMBERS_RUN))
    assert {verdict.verdict for verdict in report.verdicts} == {"negligible"}


@pytest.mark.parametrize(
    ("agent", "verdict"), [(copier, "negligible"), (oracle, "memory_unused"), (lambda i, m: DESKS[0], "memory_unused")]
)
def test_agents_that_ignore_labels_get_their_verdict_in_a_loop(agent, verdict):
    assert flip(agent, make_cases(144), history=None).verdict == verdict


@pytest.mark.parametrize("nothing", [None, " "])
def test_mostly_blank_outputs_are_invalid(nothing):
    report = flip(lambda input, memory: copier(input, memory) if "refund" in input else nothing)
    assert (report.verdict, report.failed_check) == ("invalid", "blank")
    assert "75.0%" in main_judgement(report).flaw.cause


def test_blank_outputs_do_not_invalidate_a_clear_gap():
    report = flip(rewarded_or_none, history=[a for a in HISTORY if a.reward], reward_range=(0, 1))
    assert report.verdict == "reads_labels" and report.table.query("condition == 'flipped'").answer.isna().all()


def test_a_store_that_drops_the_reward_is_invalid():
    def remember(store, attempt):
        store.append(Attempt(attempt.input, attempt.output))

    report = flip(copier, new_memory=list, remember=remember)
    assert (report.verdict, report.failed_check) == ("invalid", "same_store")
    assert report.trace.share[0] == 0


def test_a_grader_that_expects_another_type_is_invalid_and_both_values_are_shown():
    cases = [Case(case.input, DESKS.index(case.answer)) for case in CASES]
    report = flip(lambda input, memory: str(DESKS.index(reader(input, memory))), cases)
    assert (report.verdict, report.failed_check) == ("invalid", "misgraded")
    example = main_judgement(report).flaw.example
    assert any(f"'{n}'" in example and f"{n} (int)" in example for n in range(4))


def test_a_grader_that_misspells_one_answer_does_not_hide_a_reader():
    def reads_about_refunds(input, memory):
        return (reader if "refund" in input else oracle)(input, memory)

    report = flip(reads_about_refunds, [Case(c.input, c.answer.replace("billing", "Billing")) for c in CASES])
    assert report.gap.value == 0 and (report.verdict, report.failed_check) == ("invalid", "misgraded")
    example = main_judgement(report).flaw.example
    assert "'billing'" in example and "'Billing' (str)" in example


def test_memories_with_one_reward_value_give_no_verdict():
    successes = [a for a in HISTORY if a.reward]
    assert flip(copier, history=successes, reward_range=(0, 1)).failed_check == "nothing_to_flip"
    report = lib.Report(lib.run("ref:copier", lib.design(only="fixed", sizes=[1], conditions=["true", "flipped"])))
    assert (report.verdict, report.failed_check) == ("inconclusive", "one_reward_each")
    assert "100%" in main_judgement(report).flaw.cause


def test_memories_that_cannot_teach_are_inconclusive():
    rng = Random(0)
    at_random = [Attempt(f"old {n}", rng.choice(DESKS), n % 2) for n in range(200)]
    report = flip(reader, history=at_random)
    assert report.gap.value == 0 and report.verdict == "inconclusive"
    assert report.failed_check == "cannot_teach" and report.verdicts[0].seeds_needed is None


def test_open_ended_outputs_stay_negligible_with_a_caveat():
    sums = [Case(f"double {n}", 2 * n) for n in range(72)]
    past = [Attempt(f"double {n}", 2 * n + n % 2, 1 - n % 2) for n in range(100, 300)]
    report = flip(
        lambda input, memory: 2 * int(input.split()[1]) + len({a.output % 2 for a in memory[:3]}) - 1,
        sums,
        history=past,
    )
    assert report.verdict == "negligible" and "open-ended" in main_judgement(report).teachability_caveat


def test_results_without_reference_grades_stay_negligible_with_a_caveat(null):
    report = lib.Report(null.table.assign(reference=None))
    assert report.verdict == "negligible" and "reference reader" in main_judgement(report).teachability_caveat


@pytest.mark.parametrize(("attempts", "verdict"), [(8, "inconclusive"), (32, "reads_labels")])
def test_a_memory_that_is_shown_many_times_counts_once(attempts, verdict):
    history = make_history(attempts)
    report = flip(reader, history=history)
    distinct = {frozenset(memory) for memory in report.table.query("condition == 'true'").memory}
    assert (report.verdict, report.gap.seeds) == (verdict, len(distinct)) and len(distinct) == attempts // 8
    assert (report.gap.low is None) == (attempts == 8)
    blind = flip(lambda input, memory: (oracle if "refund" in input else copier)(input, memory), history=history)
    assert blind.verdict == "inconclusive" and main_judgement(blind).seeds_share_memories


def test_a_clear_gap_inside_the_margin_is_negligible():
    world = benchmark.World(benchmark.History(size=2000), 0, 600)
    result = world.test(world.partial_reader(0.03, "copier"), seeds="all")
    assert result.verdict == "negligible" and result.gap.above_zero


def test_a_memory_that_helps_under_any_condition_is_not_unused():
    def agent(input, memory):
        return copier(input, memory if all(a.reward is None for a in memory) else [])

    assert flip(agent).verdict == "memory_unused"
    result = flip(agent, conditions=["none"])
    judgement = main_judgement(result)
    assert estimator.lift(judgement.scored, judgement.series, "none").estimate.above_zero
    assert judgement.memory_has_effect and result.verdict != "memory_unused"


@pytest.mark.parametrize("history", benchmark.HISTORIES)
def test_no_history_of_the_benchmark_gives_a_false_verdict(history):
    given = {
        agent: benchmark.verdicts_on_history(agent, history, repeats=1).popitem()[0]
        for agent in ("strong", "rare", "copier", "scrambled")
    }
    assert not [agent for agent, verdict in given.items() if benchmark.is_false(verdict, benchmark.AGENTS[agent])]
    if history not in ("8 attempts", "16, of two kinds", "one reward", "wrong grader"):
        assert (given["strong"], given["copier"]) == ("reads_labels", "negligible")

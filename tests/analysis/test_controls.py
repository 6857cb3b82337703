"""The controls catch broken tests and lucky agents, without knowing how each one is broken."""

import itertools
from collections import OrderedDict
from random import Random

import pytest

import lib
from benchmarks import verdicts as benchmark
from lib import Attempt
from lib.analysis.controls import REBUILT_STORE, REPLACED_OUTPUTS, SAME_AGENT, STORE_ISOLATION, store_pair_gaps
from tests.analysis.helpers import LIST_STORE, main_judgement
from tests.support.tickets import DESKS, HISTORY, TOPICS, copier, counting, make_cases, reader, same

CASES = make_cases(120)


def flip(agent, **options):
    return lib.flip_test(agent, CASES, **{"grade": same, "history": HISTORY, "conditions": [], **options})


@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize("rig", [rig for rig in benchmark.RIGS if "noisy" not in rig and "lucky" not in rig])
def test_each_steady_setup_of_the_benchmark_gets_its_expected_verdict(rig, early):
    (verdict,) = benchmark.verdicts_on_rig(rig, early, repeats=1)
    assert verdict == benchmark.RIGS[rig].expected


def test_a_cache_of_only_the_last_answer_is_not_judged_negligible():
    last = OrderedDict()

    def agent(input, memory):
        if input not in last:
            last.clear()
            last[input] = reader(input, memory)
        return last[input]

    assert flip(agent, stop_early=True).verdict in ("memory_unused", "invalid")


def test_calls_stay_few_and_within_the_cost_estimate():
    for policy, verdict, most in ((reader, "reads_labels", 60), (copier, "negligible", 290)):
        agent, calls = counting(policy)
        options = {"stop_early": True, "prompt": lambda input, memory: f"{memory} {input}"}
        quote, result = flip(agent, **options, dry_run=True), flip(agent, **options)
        assert result.verdict == verdict and len(result.table) < len(calls) <= min(most, quote.calls)


def test_controls_are_saved_and_a_rerun_asks_only_eight_calls_again(tmp_path):
    agent, calls = counting(copier)
    first = flip(agent, **LIST_STORE, out=tmp_path, version=1)
    assert list(main_judgement(first).control_calls.results)[:3] == [REBUILT_STORE, STORE_ISOLATION, REPLACED_OUTPUTS]
    assert lib.Report(lib.load(tmp_path)).controls == first.controls
    calls.clear()
    quote, again = (
        flip(agent, **LIST_STORE, out=tmp_path, version=1, dry_run=True),
        flip(agent, **LIST_STORE, out=tmp_path, version=1),
    )
    assert len(calls) == 8 <= quote.calls and quote.remembers == 2 * len(HISTORY)
    assert (
        again.verdict == "negligible"
        and "0 of 8" in main_judgement(again).control_calls.results[SAME_AGENT].description
    )


def test_a_null_result_is_inconclusive_until_its_controls_have_run(tmp_path):
    options = {"cost_per_call": 1, "out": tmp_path, "version": 1}
    with pytest.raises(lib.Stopped):
        flip(copier, **options, cap=3 * len(CASES) + 1)
    stopped = lib.Report(lib.load(tmp_path))
    assert (stopped.verdict, stopped.failed_check) == ("inconclusive", "controls_missing")
    assert len(stopped.table) == 3 * len(CASES)
    assert flip(copier, **options, cap=1000).verdict == "negligible"


def test_a_field_that_leaks_the_right_answer_is_named_and_an_unused_one_is_not():
    history = [
        Attempt(a.input, a.output, a.reward, desk=TOPICS[a.input.split()[0]], ms=n) for n, a in enumerate(HISTORY)
    ]
    result = flip(lambda i, m: reader(i, [Attempt(a.input, a.output, a.output == a.desk) for a in m]), history=history)
    assert (result.verdict, result.failed_check) == ("inconclusive", "leaking_field")
    assert "'desk'" in main_judgement(result).flaw.cause
    assert flip(copier, history=history).verdict == "negligible"


def test_a_resumed_run_gives_the_same_gap_when_the_agent_writes_to_its_store(tmp_path):
    def diarist(input, store):
        answer = reader(input, [a for a in store[-40:] if a.reward is not None])
        store.append(Attempt(input, answer))
        return answer

    options = {**LIST_STORE, "seeds": 60, "version": 1, "cost_per_call": 1, "cost_per_remember": 0}
    with pytest.raises(lib.Stopped, match="store"):
        flip(diarist, **options, out=tmp_path, cap=100)
    resumed = flip(diarist, **options, out=tmp_path, cap=1000)
    assert 0 < resumed.gap.value < 100 and resumed.gap == flip(diarist, **options).gap


def test_the_gap_of_lucky_stores_is_taken_over_store_pairs_and_the_lift_has_no_interval():
    world = benchmark.World(benchmark.History(size=64), 0, 72)
    result = world.test(**benchmark.lucky_guesser(world))
    assert result.gap.seeds == 8 and result.lift.low is None
    assert {pair for pair, _ in store_pair_gaps(main_judgement(result).asked)} == set(range(8))


@pytest.mark.parametrize("rig", ["lucky", "lucky, noisy"])
def test_luck_that_is_kept_in_a_store_seldom_gets_a_direction(rig):
    verdicts = benchmark.verdicts_on_rig(rig, early=False, repeats=8)
    assert verdicts["reads_labels"] + verdicts["opposes_labels"] <= 1


def test_a_duplicate_check_that_all_stores_share_is_not_judged_negligible():
    seen = set()

    def remember(store, attempt):
        if (attempt.input, attempt.output) not in seen:
            store.append(attempt)
        seen.add((attempt.input, attempt.output))

    assert flip(reader, new_memory=list, remember=remember).verdict in ("inconclusive", "invalid")


def test_a_blind_agent_that_knows_the_task_and_sometimes_copies_stays_negligible():
    def agent(input, memory):
        sure = any(a.output == TOPICS[input.split()[0]] for a in memory[-3:])
        return TOPICS[input.split()[0]] if sure else copier(input, memory)

    assert flip(agent).verdict == "negligible"


@pytest.mark.parametrize("desks", [DESKS, DESKS[:2]])
@pytest.mark.parametrize("first", [lambda reward: reward, lambda reward: 1 - reward], ids=["true", "flipped"])
def test_a_cache_of_attempts_is_found_whichever_labels_it_met_first(first, desks):
    cases = [lib.Case(f"other {n}", DESKS[0]) for n in range(8)]  # which it gets right under any labels
    cases += [case for case in CASES if case.answer in desks]
    history = [a for a in HISTORY if a.output in desks and TOPICS[a.input.split()[0]] in desks]
    met = {(a.input, a.output): a.relabelled(first(a.reward)) for a in history}

    def agent(input, memory):
        return reader(input, [met.setdefault((a.input, a.output), a) for a in memory])

    result = lib.flip_test(agent, cases, grade=same, history=history, conditions=[])
    assert (result.verdict, result.failed_check) == ("invalid", "cached_attempts")


def test_a_loop_that_learns_from_the_other_loops_labels_is_not_negligible():
    world = benchmark.World(benchmark.History(), 0, 300)
    assert world.test(**benchmark.first_label_wins(world, store=False), history=None).verdict in (
        "inconclusive",
        "invalid",
    )


def test_further_pairs_of_stores_measure_a_log_in_the_right_direction():
    rng = Random(0)

    def keeps_one(store, a):
        if a.reward and rng.random() < 0.3:
            store[a.input.split()[0]] = a.output

    result = lib.flip_test(
        lambda i, store: store.get(i.split()[0]), history=HISTORY, new_memory=dict, remember=keeps_one
    )
    assert result.gap.seeds == 8 and result.verdict == "reads_labels" and result.gap.value > 50


@pytest.mark.parametrize(
    ("rig", "repeat", "early"), [("truth in a field, no store", 22, False), ("one table", 16, True)]
)
def test_a_broken_test_is_caught_though_most_cases_share_an_answer(rig, repeat, early):
    world = benchmark.World(benchmark.History(size=64), repeat, 120 if early else benchmark.CASES)
    assert world.test(**benchmark.RIGS[rig].build(world), stop_early=early).verdict == benchmark.RIGS[rig].expected


@pytest.mark.parametrize("setting", benchmark.SETTINGS)
def test_unsteady_agents_seldom_get_a_false_finding(setting):
    """The benchmark also raises wherever a report's words contradict its figures."""
    cells = {
        name: benchmark.count_unsteady_outcomes(*agent, setting, repeats=1)
        for name, agent in benchmark.UNSTEADY.items()
    }
    # These are 30 findings. At 5% each, more than 4 are false in one such test of 60.
    assert sum(cell["false"] + cell["false lift"] for cell in cells.values()) <= 4
    assert all(cells[f"reader, {fault}"]["right"] for fault in ("drifts", "3 deployments", "4 deployments"))


def with_a_quota(policy, calls):
    """Return an agent that follows `policy` for this many calls, and then always gives one default answer."""
    made = itertools.count()
    return lambda input, memory: policy(input, memory) if next(made) < calls else DESKS[-1]


def test_a_quota_that_ends_before_the_controls_is_not_an_unused_memory():
    result = flip(with_a_quota(copier, 3 * len(CASES)))
    assert (result.verdict, result.failed_check) == ("inconclusive", "drift")


def test_a_quota_that_ends_before_the_controls_is_neither_luck_nor_a_shared_store():
    result = flip(with_a_quota(reader, 24 + 3 * len(CASES)), **LIST_STORE)
    assert result.verdict == "reads_labels" and result.gap.seeds == len(CASES) and result.lift.above_zero
    rebuilt = main_judgement(result).control_calls.results[REBUILT_STORE]
    assert not rebuilt.failed and "since the test" in rebuilt.description


def test_an_empty_store_that_falls_back_on_the_others_is_still_found():
    everything = []

    def remember(store, attempt):
        store.append(attempt)
        everything[:] = store

    assert (
        flip(lambda i, store: reader(i, store or everything), new_memory=list, remember=remember).verdict == "invalid"
    )


@pytest.mark.parametrize("period", [2, 3, 4])
@pytest.mark.parametrize("options", [{}, {"stop_early": True}, LIST_STORE], ids=["history", "early", "store"])
def test_deployments_that_word_an_answer_differently_are_not_a_use_of_memory(options, period):
    deployments = itertools.cycle(range(period))

    def agent(input, memory):
        return f"{TOPICS[input.split()[0]]} {next(deployments)}"

    result = flip(agent, grade=lambda case, output: output.startswith(case.answer), **options)
    assert result.verdict in ("memory_unused", "inconclusive")
    assert "doesn't react" in main_judgement(result).control_calls.results[REPLACED_OUTPUTS].description


def test_a_lesson_that_leaks_the_reward_is_named_when_every_output_is_different():
    cases = [lib.Case(f"{letter}{n}", letter.upper()) for letter in "ab" for n in range(100)]
    tries = [
        (f"{letter}-past{n}", guess, guess == letter.upper()) for n in range(50) for letter in "ab" for guess in "AB"
    ]
    history = [
        lib.Attempt(x, {"lesson": f"{'Use' if ok else 'Avoid'} {guess} for {x}"}, int(ok)) for x, guess, ok in tries
    ]

    def follows_lessons(question, memory):
        lessons = [a.output["lesson"].split() for a in memory if a.input[0] == question[0]]
        return next((words[1] for words in lessons if words[0] == "Use"), "?")

    result = lib.flip_test(follows_lessons, cases, grade=lambda case, output: output == case.answer, history=history)
    assert (result.verdict, result.failed_check) == ("inconclusive", "leaking_field")
    assert "output.lesson" in main_judgement(result).flaw.cause

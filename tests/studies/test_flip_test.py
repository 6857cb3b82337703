"""`flip_test` gives the right verdict for agents whose behaviour is known, on a history, in a loop and on a log."""

import asyncio
import threading
from random import Random

import numpy as np
import pytest

import lib
from lib import Attempt, Case
from lib.analysis import estimator
from tests.support.results import has_note, main_judgement
from tests.support.tickets import CASES, DESKS, HISTORY, JOBS, TOPICS, copier, make_history, reader


@pytest.mark.parametrize("job", JOBS)
def test_a_reader_an_opposer_and_a_copier_get_their_verdicts(job):
    assert lib.flip_test(reader, **JOBS[job]).verdict == "reads_labels"
    assert lib.flip_test(lambda i, m: reader(i, m, -1), **JOBS[job]).verdict == "opposes_labels"
    blind = lib.flip_test(copier, **JOBS[job])
    assert blind.verdict == "negligible" and blind.gap.low < blind.gap.value == 0 < blind.gap.high


@pytest.mark.parametrize("job", JOBS)
def test_a_noisy_agent_is_rarely_said_to_read_labels(job):
    rng = Random(0)

    def noisy(input, memory):
        return copier(input, memory) if rng.random() < 0.5 else rng.choice(DESKS)

    shape = {"seeds": 10, "conditions": []} | ({"trials": 6} if job == "loop" else {"orders": 4})
    found = [lib.flip_test(noisy, **JOBS[job], **shape).verdict for _ in range(100)]
    assert found.count("reads_labels") <= 5


def test_the_interval_holds_where_each_attempt_has_an_effect_of_its_own():
    """Half of all attempts make this agent follow their label and half defy it, so the true gap is 0."""

    def fickle(input, memory):
        return sum(a.output * (a.reward - 0.5) for a in memory if a.reward is not None)

    def gap(seed):
        rng = Random(seed)
        history = [Attempt(a.input, rng.choice([-1, 1]), rng.choice([0, 1])) for a in HISTORY[:64]]
        options = {"history": history, "grade": lambda _, lean: 0.5 + lean / 8, "conditions": []}
        return lib.flip_test(fickle, CASES[:48], **options).gap

    # A 95% interval misses more than 5 of 40 in one such test of 70. Without the overlap, a third miss.
    assert sum(each.above_zero or each.below_zero for each in map(gap, range(40))) <= 5


def test_seeds_share_no_case_and_the_verdict_is_about_their_one_history():
    result = lib.flip_test(reader, **(JOBS["history"] | {"history": make_history(1000)}), conditions=[])
    assert result.table.query("condition == 'true'").input.is_unique
    assert estimator.picks_from_one_history(main_judgement(result).asked)


@pytest.mark.parametrize(
    ("reward", "options", "agent"),
    [
        (lambda right, rng: rng.choice([4, 5] if right else [1, 2]), {}, lambda i, m: reader(i, m, 1, 3)),
        (lambda right, rng: 2 * right - 1, {}, lambda i, m: reader(i, m, 1, 0)),
        (lambda right, rng: right, {}, reader),
        (
            lambda right, rng: "success" if right else "fail",
            {},
            lambda i, m: reader(i, [a.relabelled(a.reward == "success") for a in m]),
        ),
        (
            lambda right, rng: 12.3 if right else 80.1,
            {"reward_range": (0, 100), "lower_is_better": True},
            lambda i, m: reader(i, m, -1, 50),
        ),
    ],
)
@pytest.mark.parametrize("graded", [True, False])
def test_rewards_are_flipped_within_their_scale(reward, options, agent, graded):
    job = JOBS["history"] | {"history": make_history(reward=reward)} | ({} if graded else {"grade": None})
    result = lib.flip_test(agent, **job, **options, seeds=8, orders=8)
    assert result.verdict == "reads_labels"
    shown = {name: [e.reward for e in rows.memory.iloc[0]] for name, rows in result.table.groupby("condition")}
    assert len({round(a + b, 9) for a, b in zip(shown["true"], shown["flipped"], strict=True)}) == 1
    assert all(len(str(reward)) <= 4 for reward in shown["flipped"])  # no 19.900000000000006 to give it away


def test_a_loop_shows_rewards_on_the_declared_scale():
    result = lib.flip_test(lambda i, m: reader(i, m, -1, 3), **JOBS["loop"], reward_range=(1, 5), lower_is_better=True)
    last = result.table.query("condition == 'true'").iloc[-1]
    assert result.verdict == "reads_labels"
    assert all(e.reward == (1 if e.output == TOPICS[e.input.split()[0]] else 5) for e in last.memory)


def test_an_agent_that_alters_its_arguments_affects_no_other_call_or_grade():
    def vandal(input, memory):
        answer = reader(input["text"], [Attempt(a.input["text"], a.output, a.reward) for a in memory])
        for attempt in memory:
            attempt.input.clear()
            attempt.reward = 0
        input.clear(), memory.clear()
        return answer

    graded = []
    cases = [Case({"text": case.input}, case.answer) for case in CASES]
    history = [Attempt({"text": a.input}, a.output, a.reward) for a in HISTORY]
    result = lib.flip_test(
        vandal, cases, history=history, grade=lambda *seen: graded.append(seen) or seen[0].answer == seen[1]
    )
    assert result.verdict == "reads_labels" and set(result.table.status) == {"ok"}
    assert all(case in cases and output in DESKS for case, output in graded) and history[0].input


@pytest.mark.parametrize("concurrency", [None, 4])
def test_an_async_agent_works_inside_an_event_loop_and_obeys_concurrency(concurrency):
    running, most = set(), []

    async def agent(input, memory):
        running.add(token := object())
        most.append(len(running))
        await asyncio.sleep(0.002)
        running.remove(token)
        return reader(input, memory)

    async def cell():
        return lib.flip_test(agent, **JOBS["history"], seeds=8, orders=4, concurrency=concurrency)

    assert asyncio.run(cell()).verdict == "reads_labels"
    assert max(most) == 1 if concurrency is None else 1 < max(most) <= 4


def test_a_plain_agent_runs_in_the_callers_thread():
    threads = set()
    lib.flip_test(lambda i, m: threads.add(threading.current_thread()), **JOBS["history"], seeds=2)
    assert threads == {threading.current_thread()}


@pytest.mark.parametrize("job", ["history", "loop"])
@pytest.mark.parametrize(("one_in", "verdict"), [(60, "memory_unused"), (5, "invalid")])
def test_an_exception_is_a_failed_call_not_a_wrong_answer(job, one_in, verdict):
    def brittle(input, memory):
        if int(input.split()[-1]) % one_in == 0:
            raise KeyError("no such ticket")
        return TOPICS[input.split()[0]]

    result = lib.flip_test(brittle, **JOBS[job])
    assert result.verdict == verdict and set(result.table.score.dropna()) <= {1}
    assert "in brittle" in str(result) and "KeyError: 'no such ticket'" in str(result)
    assert all(e.output in DESKS for memory in result.table.memory for e in memory)


def test_a_flip_that_changes_nothing_is_invalid():
    middling = [Attempt(a.input, a.output, 0.5) for a in HISTORY]
    assert lib.flip_test(reader, **(JOBS["history"] | {"history": middling})).verdict == "invalid"
    for job in JOBS.values():
        assert lib.flip_test(copier, **job, seeds=8, prompt=lambda i, m: [a.output for a in m]).verdict == "invalid"


def test_history_that_matches_a_case_is_left_out_unless_retrying():
    history = [*HISTORY, *(Attempt(case.input.upper() + "!", case.answer, 1) for case in CASES)]
    job = JOBS["history"] | {"history": history}

    def remembers(input, memory):
        return next((a.output for a in memory if a.input == input.upper() + "!" and a.reward), "?")

    left_out = lib.flip_test(remembers, **job)
    assert left_out.table.score.max() == 0 and has_note(left_out, "300", "retry=True")
    assert lib.flip_test(remembers, **job, retry=True).gap.value == 100
    with pytest.raises(lib.BadInput, match="retry=True"):
        lib.flip_test(remembers, **(job | {"history": history[240:]}), sizes="all")


def test_the_result_shows_what_the_flip_changed_in_the_memory():
    shown = str(lib.flip_test(reader, **JOBS["history"]))
    assert '-{"input"' in shown and '+{"input"' in shown


def test_a_memory_that_hurts_is_never_advised():
    def misled(input, memory):
        if not memory:
            return TOPICS[input.split()[0]]
        return reader(input, memory) if int(input.split()[-1]) % 8 < 4 else "?"

    result = lib.flip_test(misled, **JOBS["history"])
    assert result.verdict == "reads_labels" and result.lift.low < -50 < result.lift.high < 0
    assert "hurts" in result.as_json()["notes"][0]["advice"]
    assert result.as_json()["verdicts"][0]["lift"] == result.lift._asdict()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"agent": lambda input: 1}, r"\(input, memory\)"),
        ({"cases": []}, "cases.*empty"),
        ({"cases": ["a"]}, "cases.*Case"),
        ({"history": []}, "history.*empty"),
        ({"history": None, "grade": None}, "grade="),
        ({"sizes": [241]}, "240"),
        ({"history": [Attempt("a", "b", 7)]}, "reward_range"),
        ({"reward_range": (2, 3)}, "reward"),
        ({"cap": 1}, "cost_per_call="),
        ({"conditions": ["success_only"]}, "success_only"),
        ({"prompt": lambda input, memory: 1 / 0}, "(?s)prompt=.*ZeroDivision"),
        ({"trials": 5}, "trials"),
    ],
)
def test_bad_arguments_are_refused(changes, cause):
    with pytest.raises(lib.BadInput, match=cause):
        lib.flip_test(**({"agent": reader} | JOBS["history"] | changes))


def test_seeds_that_would_only_repeat_the_evidence_are_refused():
    small = JOBS["history"] | {"cases": CASES[:12], "history": HISTORY[:8]}
    with pytest.raises(lib.BadInput, match=r"48 seeds.*\b12\b"):
        lib.flip_test(reader, **small, seeds=48)
    retried = main_judgement(lib.flip_test(reader, **small, seeds=48, retry=True))
    assert retried.measurement.seeds == 48 > retried.series.about.independent_seeds["fixed"]
    blind = lib.flip_test(lambda i, m: "billing" if "refund" in i else copier(i, m), **small)
    assert blind.verdict == "inconclusive" and main_judgement(blind).seeds_share_memories


def test_no_advice_is_based_on_a_condition_that_mostly_failed():
    def survivor(input, memory):  # without labels it crashes, except on the cases that it gets right
        if memory and memory[0].reward is None and not input.startswith("refund"):
            raise TypeError("no reward")
        return "billing" if memory and memory[0].reward is None else "shipping"

    result = lib.flip_test(survivor, **JOBS["history"])
    judged = main_judgement(result)
    flattering_lift = estimator.lift(judged.scored, judged.series, "none").estimate
    assert flattering_lift.above_zero and str(flattering_lift) not in result.as_json()["notes"][0]["advice"]
    failed = result.table.query("status == 'failed'")
    assert set(failed.condition) == {"none"} and has_note(result, f"{len(failed):,}", "TypeError")


def test_sizes_takes_one_number_and_reward_range_takes_an_array():
    assert lib.flip_test(reader, **JOBS["history"], sizes=4, reward_range=np.array([0, 1])).verdicts[0].place.k == 4


def test_cases_that_are_left_untested_are_counted():
    assert has_note(lib.flip_test(reader, **JOBS["history"]), "108", "300", 'seeds="all"')
    result = lib.flip_test(reader, **JOBS["history"], seeds="all", conditions=[])
    assert result.table.input.nunique() == 300 and not has_note(result, 'seeds="all"')

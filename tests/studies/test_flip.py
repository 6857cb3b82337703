import asyncio
import threading
from functools import partial
from random import Random

import numpy as np
import pandas as pd
import pytest

import lib
from lib import Attempt, Case
from lib.analysis import estimator
from lib.analysis.series import one_series
from lib.analysis.verdicts import judgements
from tests.support.tickets import CASES, DESKS, HISTORY, JOBS, TOPICS, copier, make_history, reader, same


def headline(result):
    """Return the analysis behind a report's main verdict."""
    return next(each for each in judgements(one_series(result.table), result.margin) if each.role == "headline")


def has_note(result, *parts):
    return any(all(part in note for part in parts) for note in result.notes)


@pytest.mark.parametrize("job", JOBS)
def test_verdicts_on_each_job(job):
    assert lib.flip_test(reader, **JOBS[job]).verdict == "reads_labels"
    assert lib.flip_test(lambda i, m: reader(i, m, -1), **JOBS[job]).verdict == "opposes_labels"
    blind = lib.flip_test(copier, **JOBS[job])
    assert blind.verdict == "negligible" and blind.gap.low < blind.gap.value == 0 < blind.gap.high


@pytest.mark.parametrize("job", JOBS)
def test_a_noisy_agent_rarely_reads_labels(job):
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
    assert estimator.picks_from_one_history(headline(result).asked)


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


def test_every_call_gets_its_own_copy_and_the_grader_no_condition():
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
def test_async_agents_inside_an_event_loop_one_at_a_time_unless_asked(concurrency):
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


@pytest.mark.parametrize("job", JOBS)
def test_calls_are_reused_only_with_a_version(tmp_path, capsys, job):
    calls = []

    def agent(input, memory):
        calls.append(input)
        return reader(input, memory)

    def made(**options):
        calls.clear()
        result = lib.flip_test(agent, **JOBS[job], seeds=3, out=tmp_path, **options)
        return len(calls), result.gap

    n, gap = made()
    assert [made(), made(version=1), made(version=2), made(version=1)] == [(n, gap)] * 3 + [
        (8, gap)
    ]  # asked again, as a check
    assert f"{n:,} saved" in capsys.readouterr().err

    def agent(input, memory):  # noqa: F811
        return copier(input, memory)

    with pytest.raises(lib.BadInput, match="changed-agent"):
        made(version=1)


def test_a_new_grader_regrades_saved_calls_and_a_broken_one_loses_none(tmp_path):
    job = JOBS["history"] | {"seeds": 2, "out": tmp_path, "version": "a"}
    for grader, cause in (
        (lambda case, output: 7, r"\b7\b"),
        (lambda case, output: 1 / 0, "ZeroDivision"),
    ):
        with pytest.raises(lib.BadInput, match=cause):
            lib.flip_test(reader, **(job | {"grade": grader}))
    assert lib.flip_test(reader, **job, dry_run=True).saved == 1
    first = lib.flip_test(reader, **job)
    inverse = lib.flip_test(reader, **(job | {"grade": lambda case, output: output != case.answer}))
    assert inverse.gap.value == -first.gap.value != 0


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
        return (
            reader(input, memory)
            if memory and int(input.split()[-1]) % 8 < 4
            else "?"
            if memory
            else TOPICS[input.split()[0]]
        )

    result = lib.flip_test(misled, **JOBS["history"])
    assert result.verdict == "reads_labels" and result.lift.low < -50 < result.lift.high < 0
    assert "hurts" in result.as_json()["notes"][0]["advice"]
    assert result.as_json()["verdicts"][0]["lift"] == result.lift._asdict()


def test_a_log_gives_sensitivity_and_claims_no_accuracy():
    rng = Random(0)
    noisy = lib.flip_test(lambda i, m: rng.choice(DESKS), **JOBS["log"])
    values = noisy.metrics.dropna(subset="value").set_index("metric").value
    assert values["changed"] == pytest.approx(75, abs=8) and values["sensitivity"] == pytest.approx(0, abs=10)
    assert "accuracy" not in values and noisy.table.score.isna().all()

    def unsettled(input, memory):  # changes with every flip, but toward nothing
        return Random(str([a.reward for a in memory]) + input).choice(DESKS)

    result = lib.flip_test(unsettled, **JOBS["log"])
    assert result.metrics.set_index("metric").low["sensitivity"] > 50 and result.verdict != "reads_labels"


def test_movement_is_seen_in_free_text_that_is_not_copied_exactly():
    history = [
        Attempt(a.input, f"Please send this one on to the {a.output} desk today", a.reward) for a in make_history(480)
    ]

    def paraphraser(input, memory):
        return (
            f"I would send this to {reader(input, [Attempt(a.input, a.output.split()[-3], a.reward) for a in memory])}"
        )

    assert lib.flip_test(paraphraser, history=history).gap.low > 30


def log_frame():
    rng = Random(1)
    return pd.DataFrame(
        {
            "input": a.input,
            "output": a.output,
            "reward": a.reward,
            "id": i,
            "agent": rng.choice("ab"),
            "ms": rng.random(),
            "note": rng.choice(["Thanks, sorted", "Lovely"] if a.reward else ["Useless", "Try again"]),
            "stars": rng.choice([4, 5] if a.reward else [1, 2, 3]),
        }
        for i, a in enumerate(HISTORY)
    )


def test_a_missing_reward_is_never_zero():
    frame = log_frame()[["input", "output", "reward"]].astype(object)
    frame.loc[:9, "reward"], frame.loc[10, "input"] = None, " "
    log = lib.read_log(frame)
    whole = [a.relabelled(None) for a in HISTORY[:10]] + HISTORY[11:]
    assert log == HISTORY[11:] and log.whole() == whole
    skipped, unrated = log.notes
    assert "1 row" in skipped and "10 rows" in unrated
    written = []
    store = {"new_memory": list, "remember": lambda store, a: written.append(a) or store.append(a)}
    lib.flip_test(reader, CASES, grade=same, history=log, seeds=2, conditions=[], **store)
    assert written[: len(whole)] == whole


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
def test_bad_input(changes, cause):
    with pytest.raises(lib.BadInput, match=cause):
        lib.flip_test(**({"agent": reader} | JOBS["history"] | changes))


def test_seeds_that_would_only_repeat_the_evidence_are_refused():
    small = JOBS["history"] | {"cases": CASES[:12], "history": HISTORY[:8]}
    with pytest.raises(lib.BadInput, match=r"48 seeds.*\b12\b"):
        lib.flip_test(reader, **small, seeds=48)
    retried = headline(lib.flip_test(reader, **small, seeds=48, retry=True))
    assert retried.measurement.seeds == 48 > retried.series.about.independent["fixed"]
    blind = lib.flip_test(lambda i, m: "billing" if "refund" in i else copier(i, m), **small)
    assert blind.verdict == "inconclusive" and headline(blind).few_memories


def test_two_graders_grades_are_never_pooled(tmp_path):
    def graded(right):
        return JOBS["history"] | {"grade": lambda case, output: (output == case.answer) == right}

    lib.flip_test(lambda i, m: "billing", **graded(False), out=tmp_path, version=1)
    result = lib.flip_test(lambda i, m: "billing", **graded(True), out=tmp_path, version=1, conditions=[])
    assert result.table.score.eq(result.table.gold == "billing").all()
    assert set(lib.load(tmp_path).condition) == {"true", "flipped", "none"}
    whole = lib.flip_test(lambda i, m: "billing", **graded(True), out=tmp_path, version=1).table
    assert len(whole) == 24 * 8 * 5 and whole.score.eq(whole.gold == "billing").all()
    lib.flip_test(lambda i, m: "billing", **graded(False), out=tmp_path / "other", version=1)
    assert lib.load(tmp_path, tmp_path / "other").series.nunique() == 2


def test_more_seeds_on_a_history_are_a_supplement(tmp_path):
    first, later = (lib.flip_test(reader, **JOBS["history"], seeds=n, out=tmp_path, version=1) for n in (12, 16))
    assert later.gap == first.gap and [v.role for v in later.verdicts] == ["headline", "supplement", "exploratory"]


def test_a_partials_other_arguments_are_another_agent(tmp_path):
    lib.flip_test(partial(reader, sign=1), **JOBS["history"], seeds=2, out=tmp_path, version=1)
    with pytest.raises(lib.BadInput, match="changed-agent"):
        lib.flip_test(partial(reader, sign=-1), **JOBS["history"], seeds=2, out=tmp_path, version=1)


def test_no_advice_rests_on_a_condition_that_mostly_failed():
    def survivor(input, memory):  # without labels it crashes, except on the cases that it gets right
        if memory and memory[0].reward is None and not input.startswith("refund"):
            raise TypeError("no reward")
        return "billing" if memory and memory[0].reward is None else "shipping"

    result = lib.flip_test(survivor, **JOBS["history"])
    judged = headline(result)
    flattering_lift = estimator.lift(judged.scored, judged.series, "none").estimate
    assert flattering_lift.above_zero and str(flattering_lift) not in result.as_json()["notes"][0]["advice"]
    failed = result.table.query("status == 'failed'")
    assert set(failed.condition) == {"none"} and has_note(result, f"{len(failed):,}", "TypeError")


def test_changes_that_resemble_nothing_in_the_log_are_not_negligible():
    def in_its_own_words(input, memory):
        return f"queue{DESKS.index(reader(input, memory))}"

    (found,) = lib.flip_test(in_its_own_words, **JOBS["log"]).verdicts
    assert (found.verdict, found.gap.value, found.seeds_needed) == ("inconclusive", 0, None)
    assert found.failed_check == "no_direction"


def test_a_smaller_second_run_does_not_make_the_data_too_few(tmp_path):
    for seeds in (12, 2):
        result = lib.flip_test(reader, **JOBS["loop"], seeds=seeds, out=tmp_path, version=1)
    assert result.gap.seeds == 12 and result.verdict == "reads_labels" and not headline(result).few_memories
    assert result.lift.seeds == 12


def test_one_size_and_a_range_as_an_array():
    assert lib.flip_test(reader, **JOBS["history"], sizes=4, reward_range=np.array([0, 1])).verdicts[0].place.k == 4


def test_cases_that_are_left_untested_are_counted():
    assert has_note(lib.flip_test(reader, **JOBS["history"]), "108", "300", 'seeds="all"')
    result = lib.flip_test(reader, **JOBS["history"], seeds="all", conditions=[])
    assert result.table.input.nunique() == 300 and not has_note(result, 'seeds="all"')


def test_an_edited_grader_stays_in_its_series(tmp_path):
    for grade in (same, lambda case, output: case.answer == output):
        lib.flip_test(reader, **JOBS["history"] | {"grade": grade}, seeds=8, out=tmp_path, version=1)
    assert lib.Report(lib.load(tmp_path)).verdict == "reads_labels"

"""Broken tests and lucky agents, whose truth is planted. The controls know nothing of how each is broken."""

import itertools
import sqlite3
import time
from collections import OrderedDict
from random import Random

import pytest

import lib
from benchmarks import verdicts as zoo
from lib import Attempt
from tests.support.tickets import DESKS, HISTORY, TOPICS, copier, counting, make_cases, reader, same

CASES = make_cases(120)
LIST = {"new_memory": list, "remember": list.append}


def flip(agent, **options):
    return lib.flip_test(agent, CASES, **{"grade": same, "history": HISTORY, "conditions": [], **options})


def shares(result):
    return dict(zip(result.trace.stage, result.trace.share.fillna(-1), strict=True))


@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize("rig", [rig for rig in zoo.RIGS if "noisy" not in rig and "lucky" not in rig])
def test_each_steady_rig_gets_its_verdict(rig, early):
    (verdict,) = zoo.rigged(rig, early, repeats=1)
    assert verdict == zoo.RIGS[rig].usual


def test_a_cache_that_holds_one_question_is_found_too():
    last = OrderedDict()

    def agent(input, memory):
        if input not in last:
            last.clear()
            last[input] = reader(input, memory)
        return last[input]

    assert flip(agent, stop_early=True).verdict in ("memory_unused", "invalid")


def test_calls_stay_few_and_within_the_quote():
    for policy, verdict, most in ((reader, "reads_labels", 60), (copier, "negligible", 290)):
        agent, calls = counting(policy)
        options = {"stop_early": True, "prompt": lambda input, memory: f"{memory} {input}"}
        quote, result = flip(agent, **options, dry_run=True), flip(agent, **options)
        assert result.verdict == verdict and len(result.table) < len(calls) <= min(most, quote.calls)


def test_controls_are_saved_and_a_rerun_asks_only_eight_calls_again(tmp_path):
    agent, calls = counting(copier)
    first = flip(agent, **LIST, out=tmp_path, version=1)
    assert [line.partition(":")[0] for line in first.controls[:3]] == ["Twin", "Carry-over", "Shifted outputs"]
    assert lib.Report(lib.load(tmp_path)).controls == first.controls
    calls.clear()
    quote, again = (
        flip(agent, **LIST, out=tmp_path, version=1, dry_run=True),
        flip(agent, **LIST, out=tmp_path, version=1),
    )
    assert len(calls) == 8 <= quote.calls and quote.remembers == 2 * len(HISTORY)
    assert again.verdict == "negligible" and "Ask again: 0 of 8" in " ".join(again.controls)


def test_a_null_whose_controls_the_cap_cut_off_is_not_negligible(tmp_path):
    options = {"cost_per_call": 1, "out": tmp_path, "version": 1}
    with pytest.raises(lib.Stopped, match="next control"):
        flip(copier, **options, cap=3 * len(CASES) + 1)
    assert lib.Report(lib.load(tmp_path)).verdict == "inconclusive"
    assert flip(copier, **options, cap=1000).verdict == "negligible"


def test_a_field_that_holds_the_truth_is_named_and_an_idle_one_is_not():
    history = [
        Attempt(a.input, a.output, a.reward, desk=TOPICS[a.input.split()[0]], ms=n) for n, a in enumerate(HISTORY)
    ]
    result = flip(lambda i, m: reader(i, [Attempt(a.input, a.output, a.output == a.desk) for a in m]), history=history)
    assert result.verdict == "inconclusive" and "'desk'" in result.verdicts[0].finding
    assert flip(copier, history=history).verdict == "negligible"


def test_ids_and_clocks_are_not_the_flip():
    ids = itertools.count()
    numbered = flip(
        lambda i, rows: copier(i, [row[1] for row in rows]),
        new_memory=list,
        remember=lambda rows, a: rows.append((next(ids), Attempt(a.input, a.output))),
    )
    assert shares(numbered)["memory"] == -1 and "Unseen: the memory" in numbered.findings[0].diagnosis
    timed = flip(copier, prompt=lambda input, memory: f"{time.perf_counter_ns()} {[a.output for a in memory]}")
    assert shares(timed)["prompt"] == -1


def database():
    db = sqlite3.connect(":memory:")
    db.execute("create table past (input, output, reward)")
    return db


def write(db, a):
    db.execute("insert into past values (?, ?, ?)", (a.input, a.output, a.reward))


def rows(db):
    return [Attempt(*row) for row in db.execute("select * from past")]


def test_the_diagnosis_fits_the_first_stage_that_is_seen():
    def says(agent, **options):
        return flip(agent, seeds=40, **options).findings[0].diagnosis

    rng, sql = Random(0), {"new_memory": database, "remember": write}
    forgetful = {"new_memory": list, "remember": lambda store, a: store.append(Attempt(a.input, a.output))}

    def sampling(input, memory):
        return rng.choice(DESKS) if rng.random() < 0.4 else copier(input, memory)

    assert says(sampling, **forgetful).startswith("The signal stops at the memory")
    assert "parameter named seed" in says(sampling, **LIST)
    outputs = {"prompt": lambda input, db: [a.output for a in rows(db)]}
    unseen_store = says(lambda i, db: copier(i, rows(db)), **sql, **outputs)
    assert "stops at the prompt" in unseen_store and "first check that remember() writes" in unseen_store
    assert "stops at the prompt, which the flip" in says(copier, **LIST, prompt=lambda i, m: [a.output for a in m])
    assert "retrieval finds anything" in says(lambda i, m: copier(i, []), **LIST, prompt=lambda input, store: input)


def test_a_run_goes_on_as_if_unbroken_though_the_agent_writes_as_it_answers(tmp_path):
    def diarist(input, store):
        answer = reader(input, [a for a in store[-40:] if a.reward is not None])
        store.append(Attempt(input, answer))
        return answer

    options = {**LIST, "seeds": 60, "version": 1, "cost_per_call": 1, "cost_per_remember": 0}
    with pytest.raises(lib.Stopped, match="builds the agent's stores again"):
        flip(diarist, **options, out=tmp_path, cap=100)
    resumed = flip(diarist, **options, out=tmp_path, cap=1000)
    assert 0 < resumed.gap.value < 100 and resumed.gap == flip(diarist, **options).gap


def test_an_early_stop_keeps_the_commonest_questions():
    rare = [(f"odd{n}", DESKS[n % 4]) for n in range(100)]
    cases = [lib.Case(f"usual q{n}", DESKS[0]) for n in range(150)] + [lib.Case(f"{k} q{k}", a) for k, a in rare]
    history = [Attempt(f"usual p{n}", DESKS[n % 2], 1 - n % 2) for n in range(8)]
    history += [Attempt(f"{k} p{k}{r}", a if r else "?", r) for k, a in rare for r in (0, 1)]

    def agent(input, memory):
        return (reader if input.startswith("usual") else copier)(input, memory)

    result = lib.flip_test(agent, cases, grade=same, history=history, stop_early=True)
    assert result.gap.low <= 60 <= result.gap.high and result.gap.value > 40
    assert "too easy" not in result.findings[0].diagnosis  # though it is always right under true labels


def test_a_lucky_store_is_the_unit_and_its_lift_has_no_interval():
    world = zoo.World(zoo.History(size=64), 0, 72)
    result = world.test(**zoo.lucky(world))
    assert result.gap.seeds == 8 and "8 pairs of stores" in result.verdicts[0].sentence and result.lift.low is None


@pytest.mark.parametrize("rig", ["lucky", "lucky, noisy"])
def test_luck_that_is_kept_in_a_store_seldom_gets_a_direction(rig):
    verdicts = zoo.rigged(rig, early=False, repeats=8)
    assert verdicts["reads_labels"] + verdicts["opposes_labels"] <= 1


def test_a_reader_that_skips_attempts_which_any_store_has_had_is_not_negligible():
    seen = set()

    def remember(store, attempt):
        store += [] if (attempt.input, attempt.output) in seen else [attempt]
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
    assert result.verdict == "invalid" and "new to it" in result.verdicts[0].finding


def test_a_loop_that_learns_from_the_other_loops_labels_is_not_negligible():
    world = zoo.World(zoo.History(), 0, 300)
    assert world.test(**zoo.first_label_wins(world, store=False), history=None).verdict in ("inconclusive", "invalid")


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
    world = zoo.World(zoo.History(size=64), repeat, 120 if early else zoo.CASES)
    assert world.test(**zoo.RIGS[rig].build(world), stop_early=early).verdict == zoo.RIGS[rig].usual


@pytest.mark.parametrize("setting", zoo.SETTINGS)
def test_unsteady_agents_seldom_get_a_false_finding(setting):
    """The benchmark also raises wherever a report's words contradict its figures."""
    cells = {name: zoo.unsteady(*agent, setting, repeats=1) for name, agent in zoo.UNSTEADY.items()}
    # These are 30 findings. At 5% each, more than 4 are false in one such test of 60.
    assert sum(cell["false"] + cell["false lift"] for cell in cells.values()) <= 4
    assert all(cells[f"reader, {fault}"]["right"] for fault in ("drifts", "3 deployments", "4 deployments"))


def with_a_quota(policy, calls):
    made = itertools.count()
    return lambda input, memory: policy(input, memory) if next(made) < calls else DESKS[-1]


def test_a_quota_that_ends_before_the_controls_is_not_an_unused_memory():
    result = flip(with_a_quota(copier, 3 * len(CASES)))
    assert result.verdict == "inconclusive" and "quota" in result.verdicts[0].finding


def test_a_quota_that_ends_before_the_controls_is_neither_luck_nor_a_shared_store():
    result = flip(with_a_quota(reader, 24 + 3 * len(CASES)), **LIST)
    assert result.verdict == "reads_labels" and result.gap.seeds == len(CASES) and result.lift.above_zero
    assert "agree when asked together" in result.controls[0]


def test_an_empty_store_that_falls_back_on_the_others_is_still_found():
    everything = []

    def remember(store, attempt):
        store.append(attempt)
        everything[:] = store

    assert (
        flip(lambda i, store: reader(i, store or everything), new_memory=list, remember=remember).verdict == "invalid"
    )


@pytest.mark.parametrize("period", [2, 3, 4])
@pytest.mark.parametrize("options", [{}, {"stop_early": True}, LIST], ids=["history", "early", "store"])
def test_deployments_that_word_an_answer_differently_are_not_a_use_of_memory(options, period):
    deployments = itertools.cycle(range(period))

    def agent(input, memory):
        return f"{TOPICS[input.split()[0]]} {next(deployments)}"

    result = flip(agent, grade=lambda case, output: output.startswith(case.answer), **options)
    assert result.verdict in ("memory_unused", "inconclusive")
    assert "don’t move it" in " ".join(result.controls)


def test_a_small_gap_that_is_clearly_there_is_not_said_to_stop():
    world = zoo.World(zoo.History(size=2000), 0, 600)
    result = world.test(world.planted(0.03, "copier"), seeds="all")
    assert result.verdict == "negligible" and result.gap.above_zero and "is weak" in result.findings[0].diagnosis


@pytest.mark.parametrize(
    ("memory", "way"), [(lib.Memory(keep="successes"), "are kept"), (lib.Memory(use="vote", trust=0), "a vote")]
)
def test_rewards_that_act_outside_the_agent_are_not_said_to_be_read(memory, way):
    world = zoo.World(zoo.History(), 0, zoo.CASES)
    result = world.test(world.copier, memory=memory)
    assert result.gap.above_zero and way in result.verdicts[0].finding


def test_a_memory_that_helps_under_any_condition_is_not_unused():
    def agent(input, memory):
        return copier(input, memory if all(a.reward is None for a in memory) else [])

    assert flip(agent).verdict == "memory_unused"
    result = flip(agent, conditions=["none"])
    assert "Use a memory without labels" in result.findings[0].advice and result.verdict != "memory_unused"


def test_outputs_that_all_differ_are_really_shifted():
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
    assert result.verdict == "inconclusive" and "output.lesson" in result.summary()

"""A null result must be earned, and the report says where the signal stops."""

from random import Random

import pytest

import lib
from benchmarks import verdicts as zoo
from lib import Attempt, Case
from lib.notebook.workspace import SHIPPED
from tests.support.tickets import DESKS, HISTORY, TOPICS, copier, make_cases, make_history, reader, same

CASES = make_cases(72)


def flip(agent, cases=CASES, **options):
    return lib.flip_test(agent, cases, **{"grade": same, "history": HISTORY, "conditions": ["true"], **options})


def said(report):
    return " ".join(report.summary().split())


def oracle(input, memory):
    return TOPICS[input.split()[0]]


def rewarded_or_none(input, memory):
    return next((a.output for a in memory if a.reward and a.input.split()[0] == input.split()[0]), None)


@pytest.fixture(scope="module")
def null():
    return flip(copier)


def test_a_real_null_stays_negligible_and_says_what_it_cannot_know(null):
    assert null.verdict == "negligible"
    for words in ("stops before the answer", "rarer than about 3 in 24", "pass prompt=", "changed in one memory"):
        assert words in said(null)
    seen = flip(copier, prompt=lambda input, memory: f"{memory} {input}")
    assert "prompt=" not in said(seen) and "changed in one prompt" in said(seen)


def test_the_shipped_model_is_a_real_null_and_is_pointed_to_other_formats():
    report = lib.Report(lib.load(SHIPPED))
    assert {verdict.verdict for verdict in report.verdicts} == {"negligible"}
    assert "search for a memory" in report.findings[0].diagnosis


@pytest.mark.parametrize(
    ("agent", "verdict"), [(copier, "negligible"), (oracle, "memory_unused"), (lambda i, m: DESKS[0], "memory_unused")]
)
def test_blind_agents_in_their_own_loop(agent, verdict):
    assert flip(agent, make_cases(144), history=None).verdict == verdict


@pytest.mark.parametrize("nothing", [None, " "])
def test_outputs_that_are_mostly_missing_are_no_null(nothing):
    report = flip(lambda input, memory: copier(input, memory) if "refund" in input else nothing)
    assert report.verdict == "invalid" and "75.0% of its outputs under true were None or empty" in said(report)


def test_a_direction_needs_no_check():
    report = flip(rewarded_or_none, history=[a for a in HISTORY if a.reward], reward_range=(0, 1))
    assert report.verdict == "reads_labels" and report.table.query("condition == 'flipped'").answer.isna().all()


def test_a_store_that_drops_the_reward_is_invalid():
    def remember(store, attempt):
        store.append(Attempt(attempt.input, attempt.output))

    report = flip(copier, new_memory=list, remember=remember)
    assert report.verdict == "invalid" and "store unchanged" in said(report)
    assert report.findings[0].diagnosis.startswith("The signal stops at the memory")
    assert report.trace.share[0] == 0


def test_a_grader_that_wants_another_type_is_shown_beside_the_output():
    cases = [Case(case.input, DESKS.index(case.answer)) for case in CASES]
    report = flip(lambda input, memory: str(DESKS.index(reader(input, memory))), cases)
    assert report.verdict == "invalid"
    assert any(f"was '{n}', and the expected answer is {n} (int)" in said(report) for n in range(4))


def test_a_grader_that_mismatches_one_answer_hides_no_reader():
    def reads_about_refunds(input, memory):
        return (reader if "refund" in input else oracle)(input, memory)

    report = flip(reads_about_refunds, [Case(c.input, c.answer.replace("billing", "Billing")) for c in CASES])
    assert report.gap.value == 0 and report.verdict == "invalid"
    assert "was 'billing', and the expected answer is 'Billing' (str)" in said(report)


def test_memories_of_one_reward_are_no_test():
    successes = [a for a in HISTORY if a.reward]
    assert "has the same reward" in flip(copier, history=successes, reward_range=(0, 1)).verdicts[0].finding
    report = lib.Report(lib.run("ref:copier", lib.design(only="fixed", sizes=[1], conditions=["true", "flipped"])))
    assert report.verdict == "inconclusive" and "100% of them hold one reward value" in said(report)


def test_memories_that_cannot_teach_are_inconclusive():
    rng = Random(0)
    at_random = [Attempt(f"old {n}", rng.choice(DESKS), n % 2) for n in range(200)]
    report = flip(reader, history=at_random)
    assert report.gap.value == 0 and report.verdict == "inconclusive"
    assert "these memories can't teach" in said(report) and report.verdicts[0].seeds_needed is None


def test_open_ended_outputs_leave_a_null_standing_and_say_so():
    sums = [Case(f"double {n}", 2 * n) for n in range(72)]
    past = [Attempt(f"double {n}", 2 * n + n % 2, 1 - n % 2) for n in range(100, 300)]
    report = flip(
        lambda input, memory: 2 * int(input.split()[1]) + len({a.output % 2 for a in memory[:3]}) - 1,
        sums,
        history=past,
    )
    assert report.verdict == "negligible" and "open-ended" in said(report)


def test_results_without_reference_grades_say_that_room_was_not_checked(null):
    report = lib.Report(null.table.assign(reference=None))
    assert report.verdict == "negligible" and "wasn't checked" in said(report)


@pytest.mark.parametrize(("attempts", "verdict"), [(8, "inconclusive"), (32, "reads_labels")])
def test_a_memory_counts_once(attempts, verdict):
    history = make_history(attempts)
    report = flip(reader, history=history)
    distinct = {frozenset(memory) for memory in report.table.query("condition == 'true'").memory}
    assert (report.verdict, report.gap.seeds) == (verdict, len(distinct)) and len(distinct) == attempts // 8
    assert (report.gap.low is None) == (attempts == 8)
    blind = flip(lambda input, memory: (oracle if "refund" in input else copier)(input, memory), history=history)
    assert blind.verdict == "inconclusive" and "A memory counts once" in said(blind)


def test_the_trace_counts_pairs_at_each_stage():
    def changes_wrong_answers_about_refunds(input, memory):
        return f"wrong {[a.reward for a in memory]}" if "refund" in input else oracle(input, memory)

    report = flip(changes_wrong_answers_about_refunds)
    assert report.trace.stage.tolist() == ["memory", "prompt", "answer", "score"]
    assert report.trace.share.fillna(-1).tolist() == [100, -1, 25, 0] and report.trace.pairs.tolist() == [72, 0, 72, 72]
    assert "25.0% of answers change under a flip" in said(report)
    assert report.findings[0].diagnosis.startswith("The signal stops before the score")


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        (reader, "gets through"),
        (copier, "it uses its memory"),
        (lambda input, memory: Random(input).choice(DESKS), "nothing in its memory moves"),
        (lambda input, memory: copier(input, memory if any(a.reward for a in memory) else []), "notices the labels"),
        (oracle, "too easy to need memory"),
        (lambda input, memory: "shipping", "stuck on 'shipping'"),
    ],
)
def test_the_diagnosis_tells_agents_apart(agent, words):
    report = flip(agent, conditions=["zeroed", "irrelevant"])
    (finding,) = report.findings
    assert words in finding.diagnosis
    assert finding.diagnosis in said(report) and report.as_json()["notes"][0]["diagnosis"] == finding.diagnosis


def test_notes_name_two_servers(null):
    table = null.table.assign(served_by=["small", "large"] * (len(null.table) // 2))
    assert any("small (108 calls)" in note and "large (108 calls)" in note for note in lib.Report(table).notes)


def test_a_single_trial_is_named_as_one():
    assert "on try 3 at each case" in said(flip(reader, history=None, attempts_per_case=3))
    assert "in trial 1 of" in said(lib.Report(lib.run("ref:reader", lib.design("quick", only="loop", trials=1))))


@pytest.mark.parametrize("history", zoo.HISTORIES)
def test_a_cut_of_the_benchmark_of_verdicts(history):
    given = {
        agent: zoo.cell(agent, history, repeats=1).popitem()[0] for agent in ("strong", "rare", "copier", "scrambled")
    }
    assert not [agent for agent, verdict in given.items() if zoo.is_false(verdict, zoo.AGENTS[agent])]
    if history not in ("8 attempts", "16, of two kinds", "one reward", "wrong grader"):
        assert (given["strong"], given["copier"]) == ("reads_labels", "negligible")

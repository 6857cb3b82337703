"""A memory search finds a memory that is known to help, recommends none where none helps, and resumes."""

from collections import Counter
from random import Random

import pytest

import lib
from lib import Attempt, Memory
from tests.support.helpers import cli
from tests.support.teams import (
    CASES,
    FEW,
    NOTHING,
    TEAMS,
    Counted,
    alike,
    copier,
    find,
    grade,
    history,
    reader,
    spoiled,
    tickets_table,
)

VOTE = Memory(use="vote")


def test_a_planted_memory_is_found_among_all_and_confirmed_on_fresh_cases():
    search = find(agent := Counted(copier), memories=None)
    assert (search.finding, search.best.pick) == ("better", "similar") and (
        search.best.votes or search.best.keep == "successes"
    )
    assert len(search.table) == 26 and agent.calls < 26 * len(CASES) / 3
    assert sorted(Counter(search.table.cases).items()) == [(25, 15), (50, 6), (100, 5)]
    fresh = set(search.confirmed.input)
    assert len(fresh) == 100 and not fresh & set(search.searched.input)
    store = search.best.store(history())
    leads = [
        grade(c, store.decide(c.input, copier(c.input, store.recall(c.input)))) - grade(c, copier(c.input, []))
        for c in CASES
    ]
    lead = sum(lead for lead, case in zip(leads, CASES, strict=True) if case.input in fresh)
    assert search.confirmation.lift.value == pytest.approx(lead) and search.confirmation.lead.low > 0


def test_the_default_is_kept_if_it_already_helps():
    search = find(reader, memories=[Memory(size=7), FEW[1]])
    assert (search.finding, search.best) == ("default", Memory())


def test_a_memory_that_hurts_is_never_advised():
    search = find(spoiled)
    assert (search.finding, search.best) == ("none", NOTHING) and search.confirmation.lift.below_zero


def test_a_winner_by_luck_is_not_confirmed():
    searches = [find(lambda t, m, luck=luck: Random(f"{luck}{t}{m}").choice(TEAMS)) for luck in range(4)]
    assert sum(search.table.lift.max() > 0 for search in searches) >= 2
    assert [search.best for search in searches].count(NOTHING) == 4


def test_simulated_feedback_reaches_the_agent_in_the_users_reward_words():
    shown = {}

    def watcher(ticket, memory):
        shown.update({attempt.input: attempt.reward for attempt in memory})
        return copier(ticket, memory)

    search = find(watcher, history=history("pass", "fail"), feedback=lib.Feedback(rated=0.5, wrong=1))
    truth = {attempt.input: attempt.reward for attempt in history("pass", "fail")}
    assert all(entry.reward != (truth[entry.input] == "pass") for memory in search.searched.memory for entry in memory)
    assert set(shown.values()) == {"pass", "fail", None} and search.best == NOTHING


def test_without_a_history_the_agent_makes_one_on_other_cases():
    def in_a_tuple(ticket, memory):
        return next((a.output for a in alike(ticket, memory) if a.reward), (Random(ticket).choice(TEAMS),))

    search = find(in_a_tuple, history=None, grade=lambda case, output: output == (case.answer,))
    assert len(search.history) == 100 and not {a.input for a in search.history} & set(search.results.input)
    assert search.best != NOTHING and all(isinstance(attempt.output, tuple) for attempt in search.history)


def test_a_history_that_the_agent_makes_holds_its_own_objects():
    class Team:
        def __init__(self, name):
            self.name = name

    def in_an_object(ticket, memory):
        return next(
            (Team(a.output.name) for a in alike(ticket, memory) if a.reward), Team(Random(ticket).choice(TEAMS))
        )

    search = find(in_an_object, history=None, grade=lambda case, output: output.name == case.answer)
    assert search.best != NOTHING and all(isinstance(attempt.output, Team) for attempt in search.history)


def test_a_case_is_never_shown_its_own_attempt():
    search = find(copier, history=[Attempt(case.input, case.answer, 1) for case in CASES])
    assert not any(entry.input == row.input for row in search.results.itertuples() for entry in row.memory)


@pytest.mark.parametrize("past", [history(), None])
def test_a_search_estimates_its_cost_resumes_and_reopens(tmp_path, past):
    options = {"out": tmp_path / "run", "version": 1, "history": past}
    agent, whole = Counted(copier, breaks_at=180), Counted(copier)
    quote = find(agent, dry_run=True, **options)
    assert find(agent, saved_only=True, **options) is None and not agent.calls and not options["out"].exists()
    expected = find(whole, history=past)
    with pytest.raises(KeyboardInterrupt):
        find(agent, **options)
    assert not lib.load_search(options["out"]).finished and lib.load_search(options["out"]).best == NOTHING
    search = find(agent, **options)
    assert whole.calls <= quote.calls and agent.calls <= whole.calls + 1 + 8
    for same in (search, lib.load_search(options["out"]), find(agent, saved_only=True, **options)):
        assert str(same) == str(expected) and same.best == expected.best
    agent.calls = 0
    find(agent, **options)
    assert 0 < agent.calls <= 8  # to see that it is still the same agent
    with pytest.raises(lib.BadInput, match="changed-agent"):
        find(Counted(lambda ticket, memory: "nobody"), **options)


@pytest.mark.parametrize("saved", [False, True])
def test_one_cap_holds_for_the_whole_search(tmp_path, saved):
    with pytest.raises(lib.Stopped, match="cap"):
        find(agent := Counted(copier), cost_per_call=0.01, cap=1.2, out=tmp_path if saved else None)
    assert 100 < agent.calls <= 120


def test_a_memory_that_breaks_the_agent_is_listed_and_not_asked_again(tmp_path):
    agent = Counted(lambda ticket, memory: copier(ticket, [a for a in memory if a.reward > 0]))
    options = {"memories": [Memory(keep="unlabelled")], "out": tmp_path, "version": 1}
    search = find(agent, **options)
    assert (
        "TypeError" in search.table.set_index("memory").reason[repr(Memory(keep="unlabelled"))]
        and search.best == Memory()
    )
    assert find(agent, dry_run=True, **options).calls < 20


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"agent": lambda ticket, memory: memory[0].output}, "empty memory.*IndexError"),
        ({"grade": lambda case, output: output == case.input}, "check the grader"),
        ({"agent": lambda ticket, memory: 1 / 0, "history": None}, r"(?s)\b8\b.*ZeroDivision"),
        ({"most_cases": 10}, "most_cases"),
        ({"memories": ["successes"]}, "memories.*Memory"),
        ({"memories": [Memory(format="words")]}, "format="),
        ({"memories": [Memory(embed=lambda texts: 1), Memory(embed=lambda texts: 2)]}, "different names"),
        ({"new_memory": list, "remember": list.append}, "new_memory="),
        ({"feedback": 0.2}, "feedback="),
    ],
)
def test_a_search_that_could_find_nothing_says_why(options, cause):
    with pytest.raises((lib.BadInput, lib.Stopped), match=cause):
        find(**{"agent": copier} | options)


def test_the_command_line_estimates_and_runs_it(capsys, tmp_path):
    tickets_table().to_csv(path := tmp_path / "tickets.csv", index=False)
    command = ("memories", path, "--input", "text", "--answer", "team", "--model", "ref:reader")
    command += ("--out", tmp_path, "--most-cases", "40", "--rated", "0.9", "--cap", "inf")
    status, out, _ = cli(capsys, *command, "--dry-run")
    assert status == 0 and "calls" in out and not (tmp_path / "summary").exists()
    status, out, _ = cli(capsys, *command)
    assert status == 0 and out.startswith(str(search := lib.load_search(tmp_path)))
    assert search.results["info"].iloc[0].feedback.rated == 0.9 and (tmp_path / "summary/summary.html").exists()


def test_the_table_gives_each_memorys_tokens():
    tokens = find(copier, memories=[Memory(size=2), Memory(size=16)]).table.set_index("memory").tokens
    none, two, sixteen = (tokens[repr(memory)] for memory in (Memory("nothing"), Memory(size=2), Memory(size=16)))
    assert (sixteen - none) / (two - none) == pytest.approx(8, rel=0.1)


def test_the_history_of_an_agent_that_gives_probabilities_holds_its_answers():
    search = find(lambda ticket, memory: {copier(ticket, memory): 0.9, "?": 0.1}, history=None, memories=[VOTE])
    assert {attempt.output for attempt in search.history} <= set(TEAMS) and any(a.reward for a in search.history)

"""The exported memory does what the search confirmed, and a fault on the way never becomes a finding."""

import itertools
import re
from random import Random

import pandas as pd
import pytest

import lib
from benchmarks.loopback import Error, Reply
from lib import Attempt, Memory
from tests.support.loopback_runs import HAIKU, loopback  # noqa: F401
from tests.support.teams import CASES, COLUMNS, FEW, TEAMS, TOPICS, copier, dated, find, grade, history, reader

VOTE = Memory(use="vote")


def confirmed_accuracy(search):
    return search.confirmation.unaided + search.confirmation.lift.value


def shipped_answers(search, agent, folder):
    with lib.open_store(search.export(folder) / "memory.db") as store:
        return {ticket: store.decide(ticket, agent(ticket, store.recall(ticket))) for ticket in search.confirmed.input}


@pytest.mark.parametrize(
    ("names", "spoken"),
    [
        (TEAMS, lambda name: f"**{name.upper()}**"),
        (range(4), lambda name: name),
        (range(4), lambda name: {other: 0.7 if other == name else 0.1 for other in range(4)}),
    ],
    ids=["loosely", "class numbers", "chances of class numbers"],
)
def test_a_shipped_vote_reads_the_agent_as_the_search_did(names, spoken, tmp_path):
    """Only the memory knows the topics, and only the agent knows the words that come once."""
    gold = {f"topic{n % 24} {n}": names[n % 4] for n in range(360)} | {f"w{n}": names[n % 4] for n in range(160)}

    def agent(ticket, memory):
        return spoken(gold[ticket] if ticket.startswith("w") else names[0])

    search = lib.find_memory(
        agent, table=pd.DataFrame(gold.items(), columns=["text", "team"]), **COLUMNS, memories=[VOTE]
    )
    answers = shipped_answers(search, agent, tmp_path)
    assert confirmed_accuracy(search) == pytest.approx(100) and answers == {ticket: gold[ticket] for ticket in answers}


def test_an_answer_that_is_a_dict_of_numbers_is_not_taken_for_chances():
    box, shares = {"width": 2, "height": 5}, {"ours": 0.25, "theirs": 0.75}
    assert VOTE.store().decide("a bag", box) == box and Memory().store().decide("a", {"x": 1, "y": 0}) == {
        "x": 1,
        "y": 0,
    }
    assert VOTE.store([Attempt("a deal", shares, 1)]).decide("a deal", shares) == shares
    assert VOTE.store([Attempt("a deal", "ours", 0)]).decide("a bag", shares) == "theirs"


def test_a_vote_answers_where_the_agent_gives_none():
    table = pd.DataFrame([(case.input, case.answer) for case in CASES], columns=["text", "team"])
    result = lib.learn(lambda ticket, memory: None, table=table, **COLUMNS, memory=VOTE, seeds=2)
    late = result.table.query("condition == 'true' and trial >= 150")
    assert set(late.status) == {"ok"} and late.score.mean() == 1


def test_a_history_of_an_agent_that_gives_chances_holds_its_answers():
    search = find(lambda ticket, memory: {copier(ticket, memory): 0.9, "?": 0.1}, history=None, memories=[VOTE])
    assert {attempt.output for attempt in search.history} <= set(TEAMS) and any(a.reward for a in search.history)


def test_a_dated_history_ships_in_the_order_that_was_tested():
    past = [Attempt(row.text + " again", row.team, 1, created=row.created) for row in dated().itertuples()]
    search = lib.find_memory(reader, table=dated(), **COLUMNS, history=past, memories=[Memory(size=2)])
    assert [attempt.created for attempt in search.history] == sorted(attempt.created for attempt in past)


@pytest.mark.parametrize(("created", "cause"), [("2030-01-01", "nothing to recall"), (17, "created.*number")])
def test_dates_that_leave_a_case_no_past_are_refused(created, cause):
    past = [Attempt(attempt.input, attempt.output, attempt.reward, created=created) for attempt in history()]
    with pytest.raises(lib.BadInput, match=cause):
        lib.find_memory(reader, table=dated(), **COLUMNS, history=past)


def test_a_memory_that_only_helps_on_repeats_is_not_said_to_be_useless():
    table = pd.DataFrame(
        [(f"code{n}", TEAMS[n % 4]) for n in Random(0).choices(range(150), k=900)], columns=["text", "team"]
    )

    def agent(code, memory):
        return next((a.output for a in memory if a.input == code and a.reward), "red")

    def search(table, **options):
        return lib.find_memory(agent, table=table, **COLUMNS, memories=[Memory()], **options)

    assert (hidden := search(table)).finding == "inconclusive" and "retry=True" in str(hidden)
    assert search(table, retry=True).finding == "default"
    assert search(table.assign(created=pd.date_range("2025-01-01", periods=len(table)))).finding == "default"


@pytest.mark.parametrize("blank", ["", pd.NA])
def test_unrated_attempts_ship_as_unrated(blank, tmp_path):
    search = find(copier, history=[*history("pass", "fail"), Attempt("card 1", "red", blank)])
    assert search.history[-1].reward is None and (search.export(tmp_path) / "memory.db").exists()


def test_a_reopened_search_leaves_an_exported_memory_alone(tmp_path):
    before = (find(copier, out=tmp_path / "runs", version=1).export(tmp_path / "ship") / "memory.db").read_bytes()
    with pytest.raises(lib.BadInput, match="no history to replace it"):
        lib.load_search(tmp_path / "runs").export(tmp_path / "ship")
    assert (tmp_path / "ship" / "memory.db").read_bytes() == before


@pytest.mark.parametrize(("quota", "past"), [(20, None), (60, history()), (520, history())])
def test_an_outage_stops_a_search_which_then_ends_as_an_unbroken_one(quota, past, tmp_path):
    calls, mended = itertools.count(), []

    def agent(ticket, memory):
        if next(calls) >= quota and not mended:
            raise RuntimeError("429 insufficient_quota")
        return copier(ticket, memory)

    with pytest.raises(lib.Stopped, match="insufficient_quota"):
        find(agent, history=past, out=tmp_path, version=1)
    mended.append(True)
    assert find(agent, history=past, out=tmp_path, version=1).table.equals(find(copier, history=past).table)


def test_a_server_that_fails_in_the_middle_of_a_search_rules_out_no_memory(server, tmp_path):
    table = pd.DataFrame([(case.input, case.answer) for case in CASES], columns=["text", "team"])

    def model(n, prompt):
        topic = re.findall("|".join(TOPICS), prompt)[-1]
        return Reply([*re.findall(rf"{topic} \d+.*?({'|'.join(TEAMS)}) \| Reward: 1", prompt), "red"][0])

    def search(folder):
        options = {"history": history(), "memories": FEW, "base_url": server.url, "cap": 5}
        return lib.find_memory(HAIKU, table=table, **COLUMNS, out=tmp_path / folder, **options)

    server.script = model
    unbroken, paid = search("unbroken"), len(server.answered)
    broke = Error(400, "Your credit balance is too low to access the API.")
    server.script = lambda n, prompt: broke if n > paid + 150 else model(n, prompt)
    with pytest.raises(lib.Stopped, match="credit balance"):
        search("broken")
    server.script = model
    assert search("broken").table.equals(unbroken.table) and unbroken.finding in ("better", "default")
    assert len(server.answered) <= 2 * paid + 8  # a rerun asks a few calls again


def test_a_judge_that_slips_once_does_not_stop_a_search():
    graded = itertools.count()

    def judge(case, output):
        return grade(case, output) != (next(graded) == 10)

    assert find(copier, grade=judge, history=None).finding

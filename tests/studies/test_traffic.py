"""Votes, repeated questions, dates and lopsided tables, in `learn` and in a search."""

from collections import Counter
from random import Random

import pandas as pd
import pytest

import lib
from lib import Attempt, Case, Memory
from lib.analysis import estimator
from lib.analysis.series import one_series
from tests.support.teams import CASES, COLUMNS, TEAMS, TOPICS, alike, copier, dated, find, grade, history, reader


def test_a_vote_is_the_sum_that_the_manual_gives():
    vectors = {"asked": [1, 0], "near": [0.9, 0.19**0.5], "far": [0.5, 0.75**0.5]}
    past = [Attempt("near", "a", 0), Attempt("far", "b", 1), Attempt("asked", "c", None)]

    def decided(own, trust=1, **options):
        memory = Memory(use="vote", trust=trust, embed=lambda texts: [vectors[text] for text in texts])
        store = memory.store(past, **options)
        assert store.recall("asked") == []
        return store.decide("asked", own)

    # The votes are −0.9⁴ = −0.66 for a, and 0.5⁴ = 0.06 for b. An answer of the agent's own has 0.3.
    assert [decided("a"), decided("a", trust=3), decided("d"), decided("d", trust=0.1), decided(None)] == list("badbb")
    assert decided("d", choices="abc") == "b"
    assert [decided({"a": 0.9, "b": 0.05, "c": 0.05}), decided({"a": 0.5, "b": 0.1, "c": 0.4})] == ["b", "c"]
    assert Memory().store(past).decide("asked", {"amount": 3}) == {"amount": 3}


@pytest.mark.parametrize("answer", [lambda team: team, lambda team: {t: 0.4 if t == team else 0.2 for t in TEAMS}])
def test_a_vote_teaches_a_blind_agent_and_asks_it_once_a_case(answer):
    asked = Counter()

    def blind(ticket, memory):
        asked[ticket, len(memory)] += 1
        return answer(Random(ticket).choice(TEAMS))

    table = pd.DataFrame([(f"{case.input.split()[0]} it", case.answer) for case in CASES], columns=["text", "team"])
    result = lib.learn(blind, table=table, **COLUMNS, memory=Memory(use="vote"), seeds=6)
    assert asked == {(f"{topic} it", 0): 1 for topic in TOPICS}
    assert result.table.query("condition == 'true' and trial >= 100").score.mean() == 1
    series = one_series(result.table)
    assert estimator.lift_on_new(series) is not None and series.about.baseline[-1] == 100


def test_learning_keeps_its_earlier_attempts_at_a_question_that_recurs():
    def rote(ticket, memory):
        failed = {a.output for a in memory if a.input == ticket and a.reward == 0}
        worked = [a.output for a in memory if a.input == ticket and a.reward]
        return worked[-1] if worked else next(team for team in TEAMS if team not in failed)

    result = lib.learn(rote, CASES[:12], grade=grade, trials=120, seeds=6)
    assert result.verdict == "reads_labels" and result.lift.value == pytest.approx(75, abs=8)
    assert estimator.lift_on_new(one_series(result.table)).estimate.value == 0


def test_a_stock_question_weighs_as_often_as_it_comes():
    stock = Case("where is it", "here")

    def agent(ticket, memory):
        return ("lost" if memory else "here") if ticket == stock.input else reader(ticket, memory)

    cases = [*CASES[:100], *[stock] * 300]
    search = lib.find_memory(agent, cases, grade=grade, history=history(), memories=[Memory()])
    store = Memory().store(history())
    real = sum(grade(c, agent(c.input, store.recall(c.input))) - grade(c, agent(c.input, [])) for c in cases) / 4
    assert search.best.keep == "nothing" and search.confirmation.lift.value == pytest.approx(real, abs=6)
    assert stock.input not in set(search.searched.input)


def number(ticket):
    return int(ticket.split("note")[1][:-1])


@pytest.mark.parametrize("style", ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S+01:00", "%d/%m/%Y", "%m/%d/%Y %H:%M", "%d %b %Y"])
def test_a_dated_table_is_learnt_in_order(style, tmp_path):
    dated(lambda days: days.dt.strftime(style)).to_csv(path := tmp_path / "tickets.csv", index=False)
    result = lib.learn(reader, table=path, **COLUMNS, seeds=1, trials=40)
    assert list(result.table.query("condition == 'true'").input.map(number)) == list(range(260, 300))
    assert any("created" in note for note in result.notes)


def test_dates_can_be_ignored_and_are_never_guessed():
    def order(table, **options):
        rows = lib.learn(reader, table=table, **COLUMNS, seeds=1, trials=20, **options).table
        return list(rows.query("condition == 'true'").input.map(number))

    twice = dated().assign(closed=lambda table: table.created)
    assert order(dated(), time=False) == order(twice) != order(twice, time="closed") == list(range(280, 300))
    with pytest.raises(lib.BadInput, match=r"created.*YYYY-MM-DD"):
        order(dated(lambda days: [f"{1 + n % 12}/{1 + n // 25}/2025" for n in range(300)]))
    with pytest.raises(lib.BadInput, match=r"'soon'.*300"):
        order(dated().assign(created=["2025-01-01"] * 299 + ["soon"]), time="created")


@pytest.mark.parametrize("given", [False, True])
def test_a_dated_search_recalls_only_the_past_and_confirms_on_the_latest(given):
    table = dated()
    past = [Attempt(row.text + " again", row.team, 1, created=row.created) for row in table.itertuples()]
    search = lib.find_memory(reader, table=table, **COLUMNS, history=past if given else None, memories=[Memory(size=2)])
    assert max(search.searched.input.map(number)) < min(search.confirmed.input.map(number))
    for row in search.results.itertuples():
        assert all(number(entry.input.removesuffix(" again")) < number(row.input) for entry in row.memory)
    assert search.best.keep == "all"


def test_a_memory_that_gives_up_rare_answers_is_said_to_and_must_beat_the_commonest():
    teams = ["usual"] * 540 + ["fire", "flood"] * 30
    truth = {" ".join(Random(n).sample(TOPICS, 3)) + f" {n}": team for n, team in enumerate(teams)}

    def agent(text, memory):
        if memory:
            return "usual"
        return truth[text] if Random(text).random() < 0.7 else Random(text).choice(["fire", "flood"])

    search = lib.find_memory(
        agent, table=pd.DataFrame(truth.items(), columns=["text", "team"]), **COLUMNS, memories=[Memory()]
    )
    assert search.confirmation.lift.above_zero and search.best.keep == "nothing"
    first = str(search).split("\n\n")[3]
    assert "commonest answer, 'usual'" in first and "'fire' and 'flood'" in first


def test_too_few_cases_are_inconclusive_and_the_cases_asked_for_settle_it():
    def agent(ticket, memory):  # a memory gains it 10 points, among much luck
        return "right" if Random(f"{ticket}{len(memory)}").random() < 0.5 + 0.1 * bool(memory) else "wrong"

    def search(n):
        cases = [Case(f"{TOPICS[i % 8]} {i}", "right") for i in range(n)]
        return lib.find_memory(agent, cases, grade=grade, history=history(), memories=[Memory(size=3)], most_cases=n)

    few = search(60)
    assert few.finding == "inconclusive" and f"{2 * few.confirmation.cases_needed:,} cases" in str(few)
    assert search(1600).finding in ("better", "default")


def test_the_table_gives_each_memorys_tokens():
    tokens = find(copier, memories=[Memory(size=2), Memory(size=16)]).table.set_index("memory").tokens
    none, two, sixteen = (tokens[repr(memory)] for memory in (Memory("nothing"), Memory(size=2), Memory(size=16)))
    assert (sixteen - none) / (two - none) == pytest.approx(8, rel=0.1)


def test_long_texts_do_not_crowd_out_the_rest_and_the_newest_equal_wins():
    everything = " ".join([*TOPICS, *(f"line{n}x" for n in range(300))])
    past = [Attempt(f"{topic} trouble", "old", 1) for topic in TOPICS for _ in range(20)] + [Attempt(everything, "", 1)]
    recalled = Memory().store([*past, Attempt("card trouble", "new", 1)]).recall("card loan trouble")
    assert len(alike("card", recalled) + alike("loan", recalled)) == 8 and recalled[-1].output != ""
    assert Memory(size=1).store([*past, Attempt("card trouble", "new", 1)]).recall("card trouble")[0].output == "new"

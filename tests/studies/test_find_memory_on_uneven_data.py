"""A memory search copes with dates, repeated inputs, rare answers and too few cases."""

from random import Random

import pandas as pd
import pytest

import lib
from lib import Attempt, Case, Memory
from tests.support.results import one_line
from tests.support.teams import CASES, COLUMNS, TEAMS, TOPICS, dated, day_of, grade, history, reader


def test_a_very_common_input_weighs_as_often_as_it_occurs():
    stock = Case("where is it", "here")

    def agent(ticket, memory):
        return ("lost" if memory else "here") if ticket == stock.input else reader(ticket, memory)

    cases = [*CASES[:100], *[stock] * 300]
    search = lib.find_memory(agent, cases, grade=grade, history=history(), memories=[Memory()])
    store = Memory().store(history())
    real = sum(grade(c, agent(c.input, store.recall(c.input))) - grade(c, agent(c.input, [])) for c in cases) / 4
    assert search.best.keep == "nothing" and search.confirmation.lift.value == pytest.approx(real, abs=6)
    assert stock.input not in set(search.searched.input)


@pytest.mark.parametrize("given", [False, True])
def test_a_dated_search_recalls_only_the_past_and_confirms_on_the_latest(given):
    table = dated()
    past = [Attempt(row.text + " again", row.team, 1, created=row.created) for row in table.itertuples()]
    search = lib.find_memory(reader, table=table, **COLUMNS, history=past if given else None, memories=[Memory(size=2)])
    assert max(search.searched.input.map(day_of)) < min(search.confirmed.input.map(day_of))
    for row in search.results.itertuples():
        assert all(day_of(entry.input.removesuffix(" again")) < day_of(row.input) for entry in row.memory)
    assert search.best.keep == "all"


def test_a_memory_must_beat_the_commonest_answer_and_lost_rare_answers_are_named():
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
    assert not search.confirmation.winner.over_commonest.above_zero
    before_details = one_line(search).partition("Details")[0]
    assert "commonest answer, 'usual'" in before_details and "'fire' and 'flood'" in before_details


def test_too_few_cases_are_inconclusive_and_more_settle_the_search():
    def agent(ticket, memory):  # a memory gains it 10 points, among much luck
        return "right" if Random(f"{ticket}{len(memory)}").random() < 0.5 + 0.1 * bool(memory) else "wrong"

    def search(n):
        cases = [Case(f"{TOPICS[i % 8]} {i}", "right") for i in range(n)]
        return lib.find_memory(agent, cases, grade=grade, history=history(), memories=[Memory(size=3)], most_cases=n)

    few = search(60)
    assert few.finding == "inconclusive" and f"{2 * few.confirmation.cases_needed:,} cases" in one_line(few)
    assert search(1600).finding in ("better", "default")


def test_a_dated_history_ships_in_the_order_that_was_tested():
    past = [Attempt(row.text + " again", row.team, 1, created=row.created) for row in dated().itertuples()]
    search = lib.find_memory(reader, table=dated(), **COLUMNS, history=past, memories=[Memory(size=2)])
    assert [attempt.created for attempt in search.history] == sorted(attempt.created for attempt in past)


def test_one_attempt_without_a_date_comes_first_and_leaves_the_others_in_date_order():
    past = [Attempt(row.text + " again", row.team, 1, created=row.created) for row in dated().itertuples()]
    undated = Attempt("no date", "red", 1)
    search = lib.find_memory(reader, table=dated(), **COLUMNS, history=[*past, undated], memories=[Memory(size=2)])
    assert search.history[0] == undated
    assert [attempt.created for attempt in search.history[1:]] == sorted(attempt.created for attempt in past)


@pytest.mark.parametrize(("created", "cause"), [("2030-01-01", "time=False"), (17, "created.*number")])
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

"""`learn` gives what a plain loop gives, for a function, a store and a vote, and takes a dated table in order."""

from collections import Counter
from random import Random
from statistics import fmean

import pandas as pd
import pytest

import lib
from lib import Memory
from lib.analysis import estimator
from lib.analysis.series import one_series
from tests.support.helpers import cli
from tests.support.teams import (
    CASES,
    COLUMNS,
    TEAMS,
    TOPICS,
    Counted,
    alike,
    dated,
    day_of,
    grade,
    reader,
    spoiled,
    tickets_table,
)

SHORT = {"grade": grade, "trials": 90, "seeds": 4}


def explorer(ticket, memory):
    """Repeats what worked, or else tries what hasn't failed."""
    tried = {attempt.output: attempt.reward for attempt in alike(ticket, memory)}
    open_ones = [team for team in TEAMS if tried.get(team)] or [team for team in TEAMS if tried.get(team) is None]
    return Random(ticket).choice(open_ones or TEAMS)


VOTE = Memory(use="vote")


def test_the_lift_and_break_even_equal_those_of_a_plain_loop():
    result = lib.learn(explorer, CASES, **SHORT)
    by_input, leads = {case.input: case for case in CASES}, []
    for _, rows in result.table.query("condition == 'true'").groupby("seed"):
        store, stream = lib.Memory().store(), []
        for case in map(by_input.get, rows.input):
            output = explorer(case.input, store.recall(case.input))
            store.add(lib.Attempt(case.input, output, int(grade(case, output))))
            stream.append(grade(case, output) - grade(case, explorer(case.input, [])))
        leads.append(stream)
    assert result.verdict == "reads_labels"
    assert result.lift.value == pytest.approx(100 * fmean(lead for stream in leads for lead in stream[60:]))
    behind = [n for n in range(91) if sum(sum(stream[:n]) for stream in leads) <= 0]
    assert result.break_even.low <= result.break_even == max(behind) + 1 <= result.break_even.high


def test_a_memory_that_hurts_never_breaks_even():
    result = lib.learn(spoiled, CASES, **SHORT)
    assert result.lift.high < 0 and result.break_even is None


def test_feedback_is_as_rare_and_as_wrong_as_was_asked():
    result = lib.learn(
        reader, CASES, **SHORT, feedback=lib.Feedback(rated=0.5, wrong=0.25), memory=lib.Memory(pick="recent")
    )
    answers, rows = {case.input: case.answer for case in CASES}, result.table.query("condition == 'true' and trial > 0")
    latest = [memory[-1] for memory in rows.memory]
    wrong = [entry.reward != (entry.output == answers[entry.input]) for entry in latest if entry.reward is not None]
    assert len(wrong) / len(latest) == pytest.approx(0.5, abs=0.08) and fmean(wrong) == pytest.approx(0.25, abs=0.1)


def test_a_store_of_the_users_own_learns_too():
    result = lib.learn(explorer, CASES, **SHORT, new_memory=list, remember=list.append)
    assert result.verdict == "reads_labels" and result.lift.low > 0


def test_learn_estimates_its_cost_stops_at_the_cap_and_resumes(tmp_path):
    agent, options = Counted(explorer), SHORT | {"out": tmp_path, "version": 1, "cost_per_call": 0.01}
    quote = lib.learn(agent, CASES, **options, dry_run=True)
    assert lib.learn(agent, CASES, **options, saved_only=True) is None and not agent.calls
    with pytest.raises(lib.Stopped, match="cap"):
        lib.learn(agent, CASES, **options, cap=7)
    assert 0 < agent.calls <= 700
    result = lib.learn(agent, CASES, **options, cap=100)
    assert agent.calls <= quote.calls + 8
    assert (
        result.lift
        == lib.learn(agent, CASES, **options, saved_only=True).lift
        == lib.learn(explorer, CASES, **SHORT).lift
    )


def test_the_command_line_saves_the_accuracy_of_a_vote_with_no_model(capsys, tmp_path):
    table = tmp_path / "tickets.csv"
    tickets_table().to_csv(table, index=False)
    command = (
        "learn",
        table,
        "--input",
        "text",
        "--answer",
        "team",
        "--model",
        "ref:random",
        "--out",
        tmp_path / "run",
    )
    assert cli(capsys, *command, "--trials", 90, "--seeds", 2, "--keep", "successes", "--wrong", 0)[0] == 0
    info = lib.load(tmp_path / "run")["info"].iloc[0]
    assert info.memory.keep == "successes" and info.about.baseline[0] < 70 and info.about.baseline[-1] > 85
    assert cli(capsys, *command, "--rated", 20)[0] == 2


@pytest.mark.parametrize("options", [{}, {"cases": CASES}, {"cases": CASES, "grade": grade, "table": "tickets.csv"}])
def test_either_cases_with_a_grader_or_a_table_is_required(options):
    with pytest.raises(lib.BadInput, match="grade="):
        lib.learn(explorer, **options)


def test_stop_early_is_refused():
    with pytest.raises(lib.BadInput, match="use flip_test"):
        lib.learn(explorer, CASES, **SHORT, stop_early=True)


@pytest.mark.parametrize("answer", [lambda team: team, lambda team: {t: 0.4 if t == team else 0.2 for t in TEAMS}])
def test_a_vote_corrects_an_agent_that_ignores_memory_and_asks_it_once_per_input(answer):
    asked = Counter()

    def blind(ticket, memory):
        asked[ticket, len(memory)] += 1
        return answer(Random(ticket).choice(TEAMS))

    table = pd.DataFrame([(f"{case.input.split()[0]} it", case.answer) for case in CASES], columns=["text", "team"])
    result = lib.learn(blind, table=table, **COLUMNS, memory=Memory(use="vote"), seeds=6)
    assert asked == {(f"{topic} it", 0): 1 for topic in TOPICS}
    assert result.table.query("condition == 'true' and trial >= 100").score.mean() == 1
    series = one_series(result.table)
    assert estimator.lift_on_first_occurrences(series) is not None and series.about.baseline[-1] == 100


def test_learning_keeps_its_earlier_attempts_at_a_question_that_recurs():
    def rote(ticket, memory):
        failed = {a.output for a in memory if a.input == ticket and a.reward == 0}
        worked = [a.output for a in memory if a.input == ticket and a.reward]
        return worked[-1] if worked else next(team for team in TEAMS if team not in failed)

    result = lib.learn(rote, CASES[:12], grade=grade, trials=120, seeds=6)
    assert result.verdict == "reads_labels" and result.lift.value == pytest.approx(75, abs=8)
    assert estimator.lift_on_first_occurrences(one_series(result.table)).estimate.value == 0


@pytest.mark.parametrize("style", ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S+01:00", "%d/%m/%Y", "%m/%d/%Y %H:%M", "%d %b %Y"])
def test_a_dated_table_is_learnt_in_order(style, tmp_path):
    dated(lambda days: days.dt.strftime(style)).to_csv(path := tmp_path / "tickets.csv", index=False)
    result = lib.learn(reader, table=path, **COLUMNS, seeds=1, trials=40)
    assert list(result.table.query("condition == 'true'").input.map(day_of)) == list(range(260, 300))
    assert any("created" in note for note in result.notes)


def test_dates_can_be_ignored_and_are_never_guessed():
    def order(table, **options):
        rows = lib.learn(reader, table=table, **COLUMNS, seeds=1, trials=20, **options).table
        return list(rows.query("condition == 'true'").input.map(day_of))

    twice = dated().assign(closed=lambda table: table.created)
    assert order(dated(), time=False) == order(twice) != order(twice, time="closed") == list(range(280, 300))
    with pytest.raises(lib.BadInput, match=r"created.*YYYY-MM-DD"):
        order(dated(lambda days: [f"{1 + n % 12}/{1 + n // 25}/2025" for n in range(300)]))
    with pytest.raises(lib.BadInput, match=r"'soon'.*300"):
        order(dated().assign(created=["2025-01-01"] * 299 + ["soon"]), time="created")


def test_a_vote_answers_where_the_agent_gives_none():
    table = tickets_table()
    result = lib.learn(lambda ticket, memory: None, table=table, **COLUMNS, memory=VOTE, seeds=2)
    late = result.table.query("condition == 'true' and trial >= 150")
    assert set(late.status) == {"ok"} and late.score.mean() == 1

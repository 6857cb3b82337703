"""Learning online gives what a plain loop gives, for a function, a store and a model."""

from random import Random
from statistics import fmean

import pandas as pd
import pytest

import lib
from tests.support.helpers import cli
from tests.support.teams import CASES, TEAMS, Counted, alike, grade, reader, spoiled

SHORT = {"grade": grade, "trials": 90, "seeds": 4}


def explorer(ticket, memory):
    """Repeats what worked, or else tries what hasn't failed."""
    tried = {attempt.output: attempt.reward for attempt in alike(ticket, memory)}
    open_ones = [team for team in TEAMS if tried.get(team)] or [team for team in TEAMS if tried.get(team) is None]
    return Random(ticket).choice(open_ones or TEAMS)


def test_its_figures_are_those_of_a_plain_loop():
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


def test_it_quotes_keeps_its_cap_and_resumes(tmp_path):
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


def test_the_command_shows_a_rule_with_no_model_beside_it(capsys, tmp_path):
    table = tmp_path / "tickets.csv"
    pd.DataFrame([(case.input, case.answer) for case in CASES], columns=["text", "team"]).to_csv(table, index=False)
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
def test_it_needs_cases_or_a_table(options):
    with pytest.raises(lib.BadInput, match="grade="):
        lib.learn(explorer, **options)


def test_it_does_not_stop_early():
    with pytest.raises(lib.BadInput, match="use flip_test"):
        lib.learn(explorer, CASES, **SHORT, stop_early=True)

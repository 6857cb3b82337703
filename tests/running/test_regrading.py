"""A rerun grades saved outputs again, and pays for new calls only if the grader has consistently changed."""

import itertools
from random import Random

import pytest

import lib
from lib.running.rerun import CALLS_TO_REPEAT
from tests.support.helpers import STABLE, saved_lines
from tests.support.teams import CASES, FEW, Counted, grade, reader


@pytest.mark.parametrize("verb", [lib.learn, lib.find_memory])
def test_a_rerun_with_a_noisy_grader_pays_only_for_the_check_of_the_agent(verb, tmp_path):
    rng, agent = Random(0), Counted(reader)
    options = {"seeds": 2} if verb is lib.learn else {"memories": FEW}
    options |= {"grade": lambda case, output: grade(case, output) != (rng.random() < 0.03), "out": tmp_path}
    first, paid = str(verb(agent, CASES, **options, version=1)), agent.calls
    second = str(verb(agent, CASES, **options, version=1))
    assert agent.calls - paid <= CALLS_TO_REPEAT and first.split("\n\n")[0] == second.split("\n\n")[0]


def learn_with_one_wrong_grade(folder, wrong_at=None):
    """Run `learn` with a grader whose grade number `wrong_at` is wrong. Return the table and the agent's call count."""
    agent = Counted(reader)
    grades_given = itertools.count()

    def grader(case, output):
        is_right = grade(case, output)
        return not is_right if next(grades_given) == wrong_at else is_right

    report = lib.learn(agent, CASES[:24], grade=grader, seeds=2, out=folder, version=1)
    return report.table[STABLE], agent.calls


@pytest.mark.parametrize("wrong_at", [0, 60])
def test_one_wrong_grade_on_a_rerun_changes_nothing(tmp_path, wrong_at):
    first, _ = learn_with_one_wrong_grade(tmp_path)
    second, calls = learn_with_one_wrong_grade(tmp_path, wrong_at)
    assert second.equals(first) and calls == CALLS_TO_REPEAT


def test_a_saved_wrong_grade_is_corrected_once_and_no_saved_call_is_repeated(tmp_path, capsys):
    """A rerun can't tell this from a grader that was fixed for one output, so the consistent grade must win."""

    def saved_call_ids():
        return {line["call"] for line in saved_lines(tmp_path) if "call" in line}

    learn_with_one_wrong_grade(tmp_path, wrong_at=14)
    ids_before = saved_call_ids()
    corrected, calls = learn_with_one_wrong_grade(tmp_path)
    assert "new grades replace the saved ones" in capsys.readouterr().err
    assert corrected.equals(learn_with_one_wrong_grade(None)[0])
    assert 0 < calls - CALLS_TO_REPEAT <= len(saved_call_ids() - ids_before)
    assert learn_with_one_wrong_grade(tmp_path)[1] == CALLS_TO_REPEAT

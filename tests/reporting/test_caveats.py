"""These tests check the wording of the warnings, next steps and limits that test_sentences.py doesn't reach."""

from dataclasses import replace
from random import Random

import pytest

import lib
from tests.reporting.helpers import PAIR, flip, routing_report
from tests.support.tickets import DESKS, copier, make_cases, make_history, reader

STOPPED = "The run stopped as soon as the verdict was settled."


def erratic(ticket, memory):
    return Random(f"{ticket} {memory}").choice(DESKS)


@pytest.fixture(scope="module")
def routing():
    return lib.run("ref:reader", lib.design("quick", conditions=PAIR))


def test_only_a_clear_gap_is_said_to_be_overstated_by_an_early_stop():
    (clear,) = flip(reader, stop_early=True).verdicts
    (negligible,) = flip(copier, make_cases(300), stop_early=True).verdicts
    assert clear.warnings == (f"{STOPPED} Stopping early tends to overstate the gap, so go by the interval.",)
    assert negligible.warnings == (STOPPED,)


def test_a_run_that_could_stop_early_and_ran_out_is_told_to_go_on():
    (verdict,) = flip(erratic, stop_early=True).verdicts
    assert "The run ended before the verdict was settled." in verdict.warnings
    assert verdict.next_steps == (
        "Run it again with more cases, more seeds or a higher spending cap. It goes on from where it ended.",
    )


def test_a_run_that_was_cut_short_is_told_to_finish(routing):
    fixed = routing[routing.experiment == "fixed"]
    (verdict,) = lib.Report(fixed[fixed.seed != fixed.seed.max()]).verdicts
    assert verdict.next_steps[0] == "If the run was cut short, run it again to finish it."


def test_more_seeds_are_said_to_take_more_data_only_where_the_data_is_the_users():
    (generated,) = routing_report("ref:copier", only="fixed", seeds=4).verdicts
    (own,) = flip(erratic, history=None, seeds=2, trials=12).verdicts
    assert generated.next_steps == (f"Run more seeds. About {generated.seeds_needed} in all should settle it.",)
    assert own.next_steps[0].endswith("should settle it. That takes enough data for each seed to have its own.")


def test_no_number_of_seeds_is_promised_where_seeds_share_memories():
    (verdict,) = flip(erratic, history=make_history(12), sizes=[2]).verdicts
    assert verdict.next_steps == ("Run more seeds.",)


def test_accuracy_is_said_to_be_a_probability_only_where_it_is_one(routing):
    limit = "Accuracy here is the average probability that the model gave to the right answer."
    assert limit in lib.Report(routing).verdicts[0].limits
    assert limit not in lib.Report(routing.assign(readout="sample")).verdicts[0].limits


def test_data_that_was_used_more_than_once_limits_the_result(routing):
    info = routing["info"].iloc[0]
    scarce = replace(info, about=replace(info.about, independent_seeds={"fixed": 2, "loop": 2}))
    fixed, loop = lib.Report(routing.assign(info=scarce)).verdicts
    opening = "The test had to use some of the data more than once, so the result holds for"
    assert fixed.limits[-1] == f"{opening} this history and these cases only."
    assert loop.limits[-1] == f"{opening} these cases only."

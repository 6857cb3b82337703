"""Flip tests that stop as soon as their verdict is settled."""

import pytest

import lib
from benchmarks import verdicts as benchmark
from lib import Attempt
from lib.analysis.betting import betting_interval
from tests.analysis.helpers import main_judgement
from tests.support.tickets import DESKS, HISTORY, copier, make_cases, reader, same


def test_an_early_stop_is_judged_by_the_betting_interval():
    report = lib.flip_test(reader, make_cases(200), grade=same, history=HISTORY, stop_early=True)
    scores = report.table.pivot_table("score", "seed", "condition")
    low, high = betting_interval((scores["true"] - scores["flipped"]).to_numpy())
    assert report.gap[1:] == pytest.approx((100 * low, 100 * high, len(scores)))
    assert report.gap.low <= report.gap.value <= report.gap.high
    assert report.verdict == "reads_labels" and main_judgement(report).series.info.stop_early


def test_one_failed_case_does_not_make_an_early_stop_invalid():
    calls = []

    def fails_on_one_case(input, memory):
        calls.append(input)
        if input == calls[0]:
            raise TimeoutError
        return reader(input, memory)

    report = lib.flip_test(fails_on_one_case, make_cases(200), grade=same, history=HISTORY, stop_early=True)
    assert report.verdict == "reads_labels" and report.table.seed.nunique() == 20


def test_an_early_stop_keeps_the_cases_in_their_real_proportions():
    rare = [(f"odd{n}", DESKS[n % 4]) for n in range(100)]
    cases = [lib.Case(f"usual q{n}", DESKS[0]) for n in range(150)] + [lib.Case(f"{k} q{k}", a) for k, a in rare]
    history = [Attempt(f"usual p{n}", DESKS[n % 2], 1 - n % 2) for n in range(8)]
    history += [Attempt(f"{k} p{k}{r}", a if r else "?", r) for k, a in rare for r in (0, 1)]

    def agent(input, memory):
        return (reader if input.startswith("usual") else copier)(input, memory)

    result = lib.flip_test(agent, cases, grade=same, history=history, stop_early=True)
    assert result.gap.low <= 60 <= result.gap.high and result.gap.value > 40


@pytest.mark.parametrize(("share", "verdict"), [(0.06, "reads_labels"), (0, "negligible")])
def test_a_small_gap_and_no_gap_are_both_settled_early(share, verdict):
    verdicts, calls = benchmark.verdicts_stopping_early(share, "copier", repeats=2)
    assert verdicts == {verdict: 2}
    if not share:
        assert max(calls) <= 290

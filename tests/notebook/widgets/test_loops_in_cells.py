"""These tests check that the loops written out in notebooks 2 and 3 agree with the library's runs."""

import pytest

import lib
from tests.notebook.widgets.support import BY_HAND, OpenedNotebook, choose


@pytest.mark.parametrize("number", [2, 3])
@pytest.mark.parametrize("hosted", [False, True])
def test_the_loop_in_the_cell_agrees_with_the_sweep_and_nothing_is_asked_twice(server, number, hosted):
    opened = OpenedNotebook(number)
    if hosted:
        choose(opened["choice"], other="server:mine", base_url=f"{server.url}/v1")
    opened.run_cells(*BY_HAND)
    results, by_hand = opened["results"], opened["by_hand"]
    by_hand = by_hand.groupby("condition").score.mean() if number == 3 else by_hand
    swept = results[(results.seed == opened["seed"]) & ~results.k.isin([0])].groupby("condition").score.mean()
    assert by_hand.to_dict() == pytest.approx(swept.to_dict())
    assert 100 * opened["gaps"].mean() == pytest.approx(lib.Report(results).gap.value)
    if hosted:
        with_cells = len(server.seen)
        lib.run("server:mine", opened["design"], base_url=f"{server.url}/v1")
        assert len(server.seen) == 2 * with_cells


@pytest.mark.parametrize("number", [2, 3])
@pytest.mark.parametrize(("first", "judged", "verdicts"), [(2, 12, 1), (8, 8, 3)])
def test_after_adding_seeds_the_cells_gap_still_equals_the_reports(number, first, judged, verdicts):
    opened = OpenedNotebook(number)
    for seeds in (first, 12):
        choose(opened["choice"], seeds=seeds)
        opened.run_cells(*BY_HAND)
    report = lib.Report(opened["results"])
    assert (report.gap.seeds, len(report.findings[0].main_verdicts)) == (judged, verdicts)
    assert 100 * opened["gaps"].mean() == pytest.approx(report.gap.value)


def test_a_loop_in_a_cell_spends_nothing_without_a_cap(server):
    opened = OpenedNotebook(2)
    choose(opened["choice"], other="server:mine", base_url=f"{server.url}/v1", price="1,5")
    with pytest.raises(lib.BadInput, match=r"\$\d.*Set “Spending cap"):
        opened.run_cells("study = choice.study", "def flip", "study.asking")
    assert not server.seen

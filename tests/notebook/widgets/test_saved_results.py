"""These tests check that a result on screen is computed from the current choices, and says what it lacks."""

import re
from unittest.mock import Mock

import pytest

import lib
from benchmarks.loopback import Error
from lib import notebook
from lib.storage import lines, results_folder
from tests.notebook.widgets.support import (
    PAIR,
    buttons,
    choose,
    figure_numbers,
    pets,
    press,
    run_sweep,
    shown_results,
    text_of,
)


def test_after_a_change_of_settings_or_of_a_cell_the_old_run_is_not_shown(server):
    choice, opened = run_sweep(other="server:mine", base_url=f"{server.url}/v1", seeds=2)
    assert "From your saved results: server:mine" in text_of(choice, "accuracy")
    for change, back in (
        ({"settings": '{"max_tokens": 9}'}, {"settings": ""}),
        ({"format": "words"}, {"format": "numbers"}),
    ):
        choose(choice, **change)
        assert figure_numbers(choice, "accuracy") is None and "Nothing is saved for these choices" in text_of(
            choice, "accuracy"
        )
        assert figure_numbers(choose(choice, **back), "accuracy") is not None
    opened.run("task = lib.Routing(routes=8)")
    assert figure_numbers(choice, "accuracy") is None and "Nothing is saved" in text_of(choice)


def test_a_result_counts_its_missing_calls_and_a_single_seed_gives_way_to_more():
    panel, opened = run_sweep(model="ref:copier", seeds=1)
    choose(panel, seeds=8)
    assert set(figure_numbers(panel, "accuracy").seeds.dropna()) == {1}
    for view in ("accuracy", None):
        assert f"is missing {opened['chosen_study']().quote().calls} calls" in text_of(panel, view)
    press(panel, "run")
    report = lib.Report(opened["sweep"].saved())
    assert (report.verdict, report.gap.seeds) == ("negligible", 8) and "missing" not in text_of(panel)
    assert "run" not in buttons(panel)


@pytest.mark.parametrize(
    ("number", "more", "fewer"),
    [
        (2, {"conditions": (*PAIR, "none")}, {"seeds": 3}),
        (3, {"trials": 24}, {"trials": 7}),
        (3, {"seeds": 5}, {"seeds": 3}),
    ],
)
def test_asking_for_more_shows_missing_calls_and_asking_for_less_shows_a_subset(number, more, fewer):
    choice, opened = run_sweep(number, seeds=4)
    before, rows = choice.value | choice.parent.value, len(opened["sweep"].saved())
    view = "accuracy" if number == 2 else "curves"
    words = text_of(choose(choice, **more), view)
    assert re.search(r"is missing \d+ calls", words) and "stopped early" not in words and "Traceback" not in words
    words = text_of(choose(choice, **{name: before[name] for name in more} | fewer), view)
    assert "a subset of what is saved" in words and "missing" not in words and "stopped early" not in words
    assert 0 < len(opened["sweep"].saved()) < rows


def test_seeds_added_later_stay_out_of_the_main_result_until_the_button_is_pressed():
    choice, opened = run_sweep(seeds=2)
    press(choose(choice, seeds=6), "run")
    assert "leaves out 4 seeds" in text_of(choice) and lib.Report(opened["sweep"].saved()).gap.seeds == 2
    press(choice, "replan")
    assert lib.Report(opened["sweep"].saved()).gap.seeds == 6 and "replan" not in buttons(choice)


def test_another_size_shows_only_its_own_results():
    choice, opened = run_sweep(seeds=2, views=["sweep.show"])
    assert text_of(choose(choice, size=5), "accuracy").startswith("Nothing is saved")
    press(choice, "run")
    assert set(shown_results(opened["sweep"]).k) == {0, 5}
    assert "the main result, which is at memory size 8" in text_of(choice, "accuracy")
    assert {5, 8} <= set(figure_numbers(choose(choice, size=8), "by_size").k)


@pytest.mark.parametrize(("number", "more", "replies"), [(3, {"trials": 24}, 100), (2, {"seeds": 16}, 21)])
def test_a_stopped_run_shows_the_same_gap_as_the_command_line(server, number, more, replies):
    panel, opened = run_sweep(number, other="server:mine", base_url=f"{server.url}/v1", concurrency=1)
    last = len(server.seen) + replies
    server.script = lambda n, prompt: Error(401) if n > last else None
    press(choose(panel, **more), "run")
    rows, whole = opened["sweep"].saved(), lib.load(notebook.folder())
    assert lib.Report(rows).gap == lib.Report(whole).gap and lib.Report(rows).gap.seeds == 8
    words = text_of(panel, "accuracy" if number == 2 else "curves")
    later = rows[(rows.status == "ok") & ~rows.k.isin([0])].seed.nunique() - 8
    assert "is missing" in words and re.findall(r"leaves out (\d+) seeds? that you added", words) == [
        str(later)
    ] * bool(later)
    on_screen = lib.Report(shown_results(opened["sweep"]))
    assert on_screen.gap == lib.Report(whole).gap
    assert on_screen.verdicts[0].place == lib.Report(whole).verdicts[0].place
    assert number == 2 or set(rows.trial[rows.planned]) >= set(range(12))


def test_a_change_of_model_reads_only_that_models_files_and_each_only_once(monkeypatch):
    table = {"table": pets("cat", "dog"), "input": "Note", "answer": "Pet", "out": notebook.folder()}
    choice = notebook.choices("trials", trials=12)
    online = notebook.Job(choice, lib.learn, lambda: dict(table, agent=choice.model, trials=choice.trials))
    online.run()
    choose(choice, model="ref:copier")
    online.run()
    monkeypatch.setattr(lines, "read_parts", files := Mock(wraps=lines.read_parts))
    assert "Nothing is saved" in text_of(choose(choice, model="ref:random")) and not files.called
    assert "Nothing is left" in text_of(choose(choice, model="ref:reader"))
    assert files.call_count == sum('"ref:reader"' in path.read_text() for path in notebook.folder().glob("calls/*"))


def test_a_folder_that_changes_inside_reading_once_is_read_again(tmp_path):
    with results_folder.cached_reads():
        assert not list(results_folder.read(tmp_path))
        calls = len(lib.run("ref:reader", lib.design("quick", only="fixed", seeds=1), tmp_path))
        assert len(lib.load(tmp_path)) == calls


def test_a_python_agents_loop_counts_as_finished_although_its_estimate_includes_checks():
    def agent(note, memory):
        return next((a.output for a in memory if a.reward and a.output in note), "cat")

    table = {"table": pets("cat", "dog"), "input": "Note", "answer": "Pet", "out": notebook.folder()}
    choice = notebook.choices("trials", trials=12)
    online = notebook.Job(choice, lib.learn, lambda: dict(table, agent=agent, version=1, trials=choice.trials))
    online.run()
    online.show(lib.Report)
    assert choice.describe() == "Nothing is left to run." and lib.Report(shown_results(online)).gap is not None
    assert "is missing" in text_of(choose(choice, trials=18), "Report")


def test_with_nothing_saved_an_experiment_has_an_empty_table():
    plan, choice = lib.design("quick"), notebook.choices()
    assert notebook.experiment(choice, lambda: choice.study(lib.Routing(), plan)).saved().empty

"""These tests check that a stopped or interrupted run says how to go on, and that doing so works."""

import re

import pytest

import lib
from benchmarks.loopback import Error, Reply
from lib import notebook
from lib.models import simulated
from lib.notebook import run_fields
from tests.notebook.widgets.support import (
    BY_HAND,
    OpenedNotebook,
    buttons,
    choose,
    names_widget,
    pets,
    press,
    restart,
    run_sweep,
    text_of,
)


def test_a_stop_in_a_plain_cell_says_how_to_go_on(server):
    server.script, opened = lambda n, prompt: Error(401), OpenedNotebook(2)
    choose(opened["choice"], other="server:mine", base_url=f"{server.url}/v1")
    with pytest.raises(lib.Stopped) as stop:
        opened.run_cells("study = choice.study", "def flip", "study.asking")
    assert stop.value._render_traceback_() == [f"{stop.value}\nTo go on, run all again."]


def test_after_a_stop_run_all_sets_up_the_results_and_the_button_fills_them(server, capsys):
    server.script = lambda n, prompt: Error(401)
    opened = OpenedNotebook(6)
    choice = choose(opened["choice"], other="server:mine", base_url=f"{server.url}/v1", concurrency=1)
    opened.run_cells("def chosen", "pilot_only")
    asked = len(server.seen)
    opened.run_cells("study.run()", "show(lib.Report)", "published = ", "study.export")
    assert len(server.seen) == asked and "To go on, press “Run what is missing”" in capsys.readouterr().err
    opened.run(opened.cells[0])
    opened.run_cells("study.run()")
    assert len(server.seen) > asked, "the next Run all starts afresh"
    server.script = lambda n, prompt: None
    press(choice, "run")
    assert "From your saved results: server:mine" in text_of(choice, "Report") and "missing" not in text_of(
        choice, "Report"
    )


def test_saved_refusals_are_named_and_can_be_asked_again(server, capsys):
    server.script = lambda n, prompt: Reply("I would rather not.", "refusal")
    panel, _ = run_sweep(other="server:mine", base_url=f"{server.url}/v1", seeds=2)
    stop, bar = capsys.readouterr().err, panel.views["run",].bar
    assert "“Ask again”" in stop and "“Go on if the pilot fails”" in stop and "--" not in stop
    assert bar.fields == [panel.parent.fields["override_pilot"]]
    overrides = [name for name in run_fields.OVERRIDES if panel.parent.fields[name].is_visible]
    assert overrides == ["override_pilot"]
    server.script = lambda n, prompt: None
    press(panel, "ask_again", ("run",))
    assert set(panel.job.saved().status) == {"ok"} and text_of(panel) == "Nothing is left to run."
    assert not bar.fields and not buttons(panel, ("run",))


@pytest.mark.parametrize("number", [2, 3])
def test_after_refusals_running_all_again_repeats_them_for_the_loop_in_the_cell_too(server, number):
    server.script = lambda n, prompt: Reply("I would rather not.", "refusal")
    opened = OpenedNotebook(number)
    choose(opened["choice"], other="server:mine", base_url=f"{server.url}/v1", seeds=2)
    with pytest.raises(lib.Stopped) as stop:
        opened.run_cells(*BY_HAND)
    assert "--" not in str(stop.value) and "Ask again" not in str(stop.value)
    server.script = lambda n, prompt: None
    restart()
    opened = OpenedNotebook(number, *BY_HAND)
    assert set(opened["results"].status) == {"ok"} and sum(row[-1] for row in opened["rows"]) > 0


def test_a_refusal_that_does_not_fail_the_pilot_is_repeated_only_on_request(server):
    server.script = lambda n, prompt: Reply("I would rather not.", "refusal") if n == 20 else None
    for _ in range(2):
        asked = len(server.seen)
        panel, _ = run_sweep(other="server:mine", base_url=f"{server.url}/v1", seeds=4, concurrency=1)
    assert len(server.seen) == asked and "ask_again" in buttons(panel, "accuracy")


def test_the_run_button_stays_under_a_stop_after_the_cap_is_set(server):
    panel, opened = run_sweep(other="server:mine", base_url=f"{server.url}/v1", price="1,5", seeds=2)
    (cap,) = panel.views["run",].bar.fields
    cap.widget.value = 1
    assert str(opened["chosen_study"]().quote()) in text_of(panel, ("run",))
    press(panel, "run", ("run",))
    assert text_of(panel) == "Nothing is left to run." and not text_of(panel, ("run",))


def test_an_interrupt_shows_no_traceback_and_loses_no_calls(monkeypatch, capsys):
    requests = []

    def interrupted_after_ten_calls(request):
        requests.append(request)
        if len(requests) > 10:
            raise KeyboardInterrupt
        return simulated.random(request)

    monkeypatch.setitem(simulated.REFERENCE_POLICIES, "random", interrupted_after_ten_calls)
    panel, _ = run_sweep(model="ref:random")
    message = capsys.readouterr().err
    assert "Traceback" not in message and "Interrupted" in message and "saved" in message
    assert len(lib.load(notebook.folder())) >= 10 and "is missing" in text_of(panel, "accuracy")


def test_a_button_shows_that_it_works_and_a_double_click_runs_once():
    panel, runs = notebook.controls("any"), []
    panel.add_button("go", "Go", "Runs it.", lambda: runs.append(on_screen.description))
    on_screen = buttons(panel)["go"]
    on_screen.click()
    on_screen.click()
    assert runs == ["Working…"]
    press(panel, "go")
    assert len(runs) == 2


def test_a_paid_model_shows_its_cost_and_runs_only_under_a_cap(server):
    choice, opened = run_sweep(other="server:mine", base_url=f"{server.url}/v1", price="1,5", seeds=2)
    assert (
        not server.seen
        and re.search(r"\$\d", text_of(choice))
        and names_widget(text_of(opened["choice"]), choice, "cap")
    )
    press(choose(choice, cap=1), "run")
    assert (
        len(opened["sweep"].saved()) == opened["chosen_study"]().design.calls and opened["sweep"].saved().usd.sum() > 0
    )


def test_a_python_agent_interrupted_during_its_controls_can_go_on():
    asked = []

    def copier(note, memory):
        asked.append(note)
        if len(asked) == breaks_at:
            raise KeyboardInterrupt
        return next((a.output for a in memory), "cat")

    how = {"agent": copier, "table": pets("cat", "dog"), "input": "Note", "answer": "Pet", "version": 1, "trials": 12}
    breaks_at = None
    lib.learn(**how)
    breaks_at = 2 * len(asked) - 3
    choice = notebook.choices()
    notebook.Job(choice, lib.learn, lambda: dict(how, out=notebook.folder())).run()
    assert "missing" in choice.describe()
    press(choice, "run")
    assert choice.describe() == "Nothing is left to run."

"""These tests check that choices are saved, restored and reset, and that they follow the design and the machine."""

import re

import pytest

import lib
from lib import notebook
from lib.notebook import choosing, workspace
from tests.notebook.widgets.support import (
    PAIR,
    OpenedNotebook,
    buttons,
    choose,
    figure_numbers,
    press,
    restart,
    run_sweep,
    text_of,
)
from tests.support import ROOT


def test_choices_survive_a_restart_until_they_are_reset(server):
    typed = {"other": "server:mine", "base_url": f"{server.url}/v1", "settings": '{"max_tokens": 9}'}
    panel, opened = run_sweep(design_name="balanced", seeds=1, size=4, **typed)
    chosen, asked = (opened["choice"].value, panel.value), len(server.seen)
    assert (opened["choice"].model, opened["choice"].other) == ("server:mine", "") and asked
    restart()
    opened = OpenedNotebook(2, "lib.Routing()", "more_choices = ", "def chosen")
    choice = opened["choice"]
    assert (choice.value, opened["more_choices"].value) == chosen and len(server.seen) == asked
    press(choice, "reset")
    assert choice.model == "ref:reader" and choice.readout == "exact" and "reset" not in buttons(choice)
    usual = choice.value
    restart()
    assert OpenedNotebook(2)["choice"].value == usual


def test_changing_the_design_keeps_the_users_choices_and_names_the_widgets_it_moves():
    choice = notebook.choices("design_name", "seeds", "conditions")
    choose(choice, conditions=PAIR, design_name="published")
    assert (choice.seeds, choice.conditions) == (3, PAIR) and "published design: “Seeds”." in text_of(choice)
    assert choose(choice, seeds=5, design_name="balanced").seeds == 5


@pytest.mark.parametrize("kept", ["{", "[1]", '{"seeds": "many", "format": "gone", "conditions": ["gone"], "x": 1}'])
def test_a_damaged_file_of_choices_gives_the_defaults(tmp_path, kept):
    usual = OpenedNotebook(2)["choice"].value
    (tmp_path / "choices").mkdir()
    (tmp_path / "choices" / "fixed.json").write_text(kept)
    restart()
    assert OpenedNotebook(2)["choice"].value == usual


def test_with_a_gpu_notebook_6_starts_on_qwen_and_the_published_design(monkeypatch):
    monkeypatch.delenv("REWARDFLIP_MODEL")
    monkeypatch.setattr(choosing, "has_gpu", lambda: True)
    choice = OpenedNotebook(6)["choice"]
    assert (choice.model, choice.design_name, choice.readout) == (workspace.QWEN, "published", "sample")
    assert choice.options["override"] == ["no-memory"] and "GPU" not in choice.describe()


def test_changing_the_time_limit_reuses_the_saved_calls(server):
    panel, _ = run_sweep(other="server:mine", base_url=f"{server.url}/v1", seeds=1)
    assert text_of(choose(panel, timeout=600, concurrency=2)) == "Nothing is left to run."


@pytest.mark.parametrize(("number", "name"), [(2, "older_flipped"), (3, "latest_four")])
def test_a_custom_condition_is_run_and_drawn_and_stays_chosen_when_renamed(number, name):
    view = "accuracy" if number == 2 else "curves"
    panel, opened = run_sweep(number, conditions=(*PAIR, name))
    assert name in set(figure_numbers(panel, view).condition)
    assert lib.Report(opened["sweep"].saved()).contrast("true", name).above_zero
    restart()
    opened = OpenedNotebook(number, "lib.Routing()")
    opened.run(next(cell for cell in opened.cells if "more_choices = " in cell).replace(name, "mine"))
    assert opened["more_choices"].conditions == (*PAIR, opened["mine"])
    choose(opened["more_choices"], conditions=PAIR)
    opened.run(next(cell for cell in opened.cells if "more_choices = " in cell).replace(name, "mine"))
    assert opened["more_choices"].conditions == PAIR, "one that was left out stays so"


def test_the_manuals_example_notebook_runs():
    manual = (ROOT / "docs" / "notebooks.md").read_text(encoding="utf-8")
    names = {"lib": lib, "notebook": notebook}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
    assert "From your saved results: ref:reader" in text_of(names["choice"], "Report")
    with pytest.raises(lib.BadInput, match=r"returns choice\.study"):
        notebook.experiment(names["choice"], lambda: {"model": "ref:copier"}).saved()

"""These tests check the scripts that prepare a notebook's environment and run notebooks from the terminal."""

import json
import sys

import nbformat
import pandas as pd
import pytest

import lib
from scripts import prepare_notebook, run_notebooks

NOTEBOOKS = run_notebooks.find_notebooks([])


def test_the_set_up_pins_what_is_in_use_and_installs_only_what_is_missing(monkeypatch, capsys):
    assert f"pandas=={sys.modules['pandas'].__version__}" in prepare_notebook.pinned_versions()
    monkeypatch.setattr(prepare_notebook.subprocess, "run", lambda *a, **k: pytest.fail("nothing is missing"))
    prepare_notebook.install_missing(("local", "anthropic", "openai", "quantize"))
    assert capsys.readouterr().out == ""


def test_make_study_ends_with_the_gap_or_with_one_message(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("REWARDFLIP_RESULTS", str(tmp_path))
    monkeypatch.setenv("REWARDFLIP_MODEL", "ref:nobody")
    assert run_notebooks.main(["03"]) == 2 and "ref:nobody" in (error := capsys.readouterr().err)
    assert "Traceback" not in error
    monkeypatch.setenv("REWARDFLIP_MODEL", "ref:reader")
    assert run_notebooks.main(["03"]) == 0 and "reads_labels" in capsys.readouterr().out


def test_make_study_gives_a_local_model_a_second_format_and_ends_with_both_gaps(monkeypatch):
    assert run_notebooks.presets_for_each_run(NOTEBOOKS[1]) == [{}, {"REWARDFLIP_FORMAT": "lesson"}]
    monkeypatch.setenv("REWARDFLIP_MODEL", "anthropic:claude-haiku-5-5")
    assert run_notebooks.presets_for_each_run(NOTEBOOKS[1]) == [{}]
    plan = lib.design("quick", only="fixed", conditions=["true", "flipped"])
    table = pd.concat([lib.run("ref:copier", plan), lib.run("ref:reader", plan, template="lesson")])
    null, gap = run_notebooks.summarise(table).splitlines()[-2:]
    assert null.endswith("negligible") and "lesson" in gap and gap.endswith("reads_labels")


def test_an_output_widget_is_recorded_but_not_sent_back_which_could_hang_make_study(tmp_path):
    cells = ["import ipywidgets\nlog = ipywidgets.Output()\nwith log:\n    print('a run')", "len(log.outputs)"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    run_notebooks.execute(notebook, tmp_path, {})
    assert "a run" in json.dumps(notebook.metadata.widgets)
    assert notebook.cells[1].outputs[0].data["text/plain"] == "0"

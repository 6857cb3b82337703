"""These tests check that an export matches the widgets, and says so when it no longer does."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

import lib
from lib import notebook
from lib.notebook import exports
from lib.notebook.buttons import quoted
from lib.reporting.names import run_labels
from lib.reporting.selection import FIGURES, Selection
from tests.notebook.widgets.support import (
    PAIR,
    OpenedNotebook,
    buttons,
    choose,
    export_panel,
    press,
    strip_html,
    text_of,
)


def test_notebook_6_goes_from_its_pilot_to_an_export_that_follows_the_model(monkeypatch, tmp_path):
    monkeypatch.setattr(lib.Report, "export", lambda report, out: out)
    opened = OpenedNotebook(6, "def chosen", "pilot_only", "show(lib.Report)")
    choice = opened["choice"]
    assert "is missing" in text_of(choice, "Report")
    for _ in range(2):
        opened.run(opened.cells[0])
        assert "There is no GPU here" in text_of(opened.run_cells("study.run()")["choice"])
    assert len(opened["study"].saved()) == lib.design("quick").calls and opened["study"].saved().planned.all()
    opened.run("study.export('figures')")
    assert "The export is in" in text_of(export_panel(), "exported")
    assert text_of(choose(choice, model="ref:copier"), "Report").startswith("Nothing is saved")
    press(choice, "run")
    assert not text_of(export_panel(), "exported") and "isn't exported" in text_of(export_panel())
    assert list(buttons(export_panel())) == ["export"]


def test_each_version_of_a_report_is_linked_as_a_file_of_its_own(monkeypatch, tmp_path):
    monkeypatch.setattr(exports, "ROOT", tmp_path)
    (tmp_path / "figures").mkdir()
    links = {}
    for page in ("first", "second"):
        (tmp_path / "figures" / "report.html").write_text(page)
        links[page] = re.search('href="(.*?)"', exports.link_to_export(tmp_path / "figures"))[1]
    assert all(Path(link).read_text() == page for page, link in links.items())


def test_the_studio_exports_its_selection_and_names_a_model_that_lacks_the_size(tmp_path):
    plan = lib.design("quick", only="fixed", seeds=2, conditions=[*PAIR, "none"])
    table = pd.concat([lib.run("ref:reader", lib.design(plan, sizes=[8, 16])), lib.run("ref:copier", plan)])
    studio = choose(notebook.figure_studio(table), size=16, conditions=PAIR)
    copier = run_labels(table)[table.series[table.model == "ref:copier"].iloc[0]]
    assert re.search(rf"{re.escape(copier)}.* 16", text_of(studio))
    page = strip_html((studio.export() / "report.html").read_text("utf-8"))
    remarks = Selection(16, PAIR).remarks(table, lib.Report(table).verdicts)
    assert len(remarks) > len(text_of(studio).splitlines()), "the export also gives the main results that are hidden"
    assert all(remark in page for remark in remarks)
    assert choose(studio, width=5).draw().get_figwidth() == 5
    choose(studio, models=())
    assert all(studio.draw(name).numbers.empty for name in FIGURES[1:])
    with pytest.raises(lib.BadInput, match="at least one model"):
        studio.export()


def test_the_methods_on_screen_match_the_widgets_and_a_blocked_export_offers_another_folder(tmp_path):
    plan = lib.design("quick", only="fixed", seeds=2, conditions=PAIR)
    for model in ("ref:reader", "ref:copier"):
        lib.run(model, plan, notebook.folder())
    studio = OpenedNotebook(5, "notebook.results()", "figure_studio", "studio.exporter")["studio"]
    first_methods = (tmp_path / "figures" / "methods.md").read_text("utf-8")
    assert first_methods in text_of(export_panel(), "exported")
    choose(studio, models=studio.models[:1])
    assert not text_of(export_panel(), "exported") and "isn't exported" in text_of(export_panel())
    (tmp_path / "figures" / "methods.md").write_text("My own words.")
    press(export_panel(), "export")
    assert quoted(exports.FOLDER_LABEL) in export_panel().bar.stop_message and not text_of(export_panel(), "exported")
    press(choose(export_panel(), folder="second"), "export")
    second_methods = (tmp_path / "second" / "methods.md").read_text("utf-8")
    assert second_methods != first_methods and second_methods in text_of(export_panel(), "exported")
    assert (tmp_path / "figures" / "methods.md").read_text() == "My own words."


def test_the_case_on_screen_is_the_first_that_is_exported(tmp_path):
    opened = OpenedNotebook(1, "")
    choose(opened["choice"], seed=5, size=3, condition="flipped", format="numbers")
    press(export_panel(), "export")
    first = json.loads((tmp_path / "cases" / "chosen.jsonl").read_text().splitlines()[0])
    assert (first["seed"], first["condition"], len(first["memory"])) == (5, "flipped", 3)
    assert first["order"] in text_of(opened["choice"], "prompt")

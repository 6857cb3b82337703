"""An export of a selection shows only what was chosen, and says what it leaves out."""

import json
import re
import shutil

import pandas as pd
import pytest

import lib
from lib.reporting.phrases import with_interval
from lib.reporting.terms import condition_in_words
from tests.reporting.helpers import PAIR, page_text, routing_report, unfolded_text


def test_a_condition_that_is_left_out_is_named_once_and_not_quoted(tmp_path, export_only):
    export_only()
    report = routing_report("ref:random", only="fixed")
    whole = page_text((report.export(tmp_path) / "report.html").read_text())
    chosen = page_text((report.export(tmp_path, conditions=PAIR) / "report.html").read_text())
    assert whole.count(condition_in_words("success_only")) > 1
    assert chosen.count(condition_in_words("success_only")) == 1


def test_the_export_is_the_selection_and_replaces_an_earlier_one(reader_and_copier, full_export, tmp_path, export_only):
    out = shutil.copytree(full_export, tmp_path / "again")
    export_only("accuracy", "learning_curves", render=False)
    report = lib.Report(reader_and_copier.query("experiment == 'fixed'"))
    report.export(out, k=16, conditions=[*PAIR, "none"])

    assert not (out / "learning_curves.png").exists() and not (out / "tables/learning.tex").exists()
    verdicts = json.loads((out / "report.json").read_text())["verdicts"]
    assert [(each["model"], each["k"], each["role"]) for each in verdicts] == [("ref:reader", 16, "secondary")]
    rows = pd.read_csv(out / "accuracy.csv", dtype={"condition": str}, keep_default_na=False)
    assert set(rows.k) == {0, 16} and set(rows.condition) == {"", "true", "flipped", "none", "no_memory"}
    assert set(pd.read_csv(out / "tables/metrics.csv").k) == {0, 16}
    assert "memory of 8" not in (out / "tables/accuracy.md").read_text()
    assert re.search(r"\*\*accuracy\.\*\*.*ref:copier", (out / "captions.md").read_text()), "it is named as missing"

    page = unfolded_text((out / "report.html").read_text())
    assert "not the one that was planned as the main result" in page
    for words in (page, (out / "methods.md").read_text()):
        assert "fixed memories of size 8" in words and "the conditions “random labels”, “shuffled" in words
        assert re.search(r"ref:copier( \(simulated\))? has no fixed memory of 16, only of 8", words)
        assert f"“reads labels”, with a gap of {with_interval(report.verdicts[0].gap)}" in words


def test_the_chosen_size_leads_the_page(reader_and_copier, tmp_path, export_only):
    export_only()
    report = lib.Report(reader_and_copier.query("model == 'ref:reader'"))
    page = page_text((report.export(tmp_path, k=16) / "report.html").read_text())
    figures = {verdict.place.k: verdict.figures for verdict in report.verdicts}
    assert page.index(figures[16]) < page.index(figures[None]) and figures[8] not in page


def test_an_empty_selection_is_refused_with_the_sizes_to_choose_from(reader_and_copier, tmp_path):
    with pytest.raises(lib.BadInput, match="8 and 16"):
        lib.Report(reader_and_copier.query("k > 0")).export(tmp_path / "out", k=3)
    assert not (tmp_path / "out").exists()

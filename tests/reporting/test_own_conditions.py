"""A condition that the user wrote is compared with true labels in the text, the tables and the figures."""

import pandas as pd
import pytest

import lib
from lib.reporting.phrases import with_interval
from lib.stats import points
from tests.reporting.helpers import PAIR, one_line, page_text


def no_failures(attempts):
    return [attempt.relabelled(1) for attempt in attempts]


@pytest.fixture(scope="module")
def results():
    return lib.run("ref:reader", lib.design("quick", sizes=[4, 8], conditions=[*PAIR, no_failures]), readout="sample")


def test_the_same_difference_is_in_the_text_the_tables_and_the_figures(results, tmp_path, export_only):
    figures = ("gaps", "accuracy", "learning_curves")
    export_only(*figures)
    report = lib.Report(results)
    difference = report.contrast("no_failures", "true")
    accuracy = 100 * results.query("k == 8").groupby("condition").score.mean()
    assert difference.value == pytest.approx(accuracy["no_failures"] - accuracy["true"]) and difference.high < 0

    cell = f"{points(difference.value)} [{points(difference.low)}, {points(difference.high)}]"
    assert report.tables["conditions"].set_index("condition").loc["no failures", "memory of 8"] == cell
    assert with_interval(difference) in one_line(report.summary())
    assert "agent loop, accuracy under" in report._repr_html_()
    assert cell in one_line(lib.figures.accuracy(results).axes[0].texts[0].get_text())

    report.export(tmp_path)
    for name in figures:
        rows = pd.read_csv(tmp_path / f"{name}.csv").query("metric == 'minus_true'")
        assert set(rows.condition) == {"no_failures"} and rows.low.notna().all()
        assert name == "learning_curves" or rows.query("k == 8").value.item() == difference.value
    assert "“no failures”" in (tmp_path / "methods.md").read_text()


def test_the_difference_follows_the_selection(results, tmp_path, export_only):
    export_only("gaps", "accuracy")
    report = lib.Report(results)
    page = page_text((report.export(tmp_path, k=4) / "report.html").read_text())
    assert with_interval(report.contrast("no_failures", "true", k=4)) in page
    assert report.findings[0].own_conditions[0] not in page, "that one is for a memory of 8"
    for conditions in (PAIR, ["flipped", "no_failures"]):
        report.export(tmp_path, conditions=conditions)
        assert not any("minus_true" in path.read_text() for path in tmp_path.rglob("*.csv"))
        assert "your condition" not in (tmp_path / "report.html").read_text()


def test_a_condition_with_unreadable_replies_gets_no_difference(results):
    spoilt = results.assign(status=results.status.mask(results.condition == "no_failures", "unreadable"))
    sentences = lib.Report(spoilt).findings[0].own_conditions
    assert len(sentences) == 2 and all("can't be compared" in sentence for sentence in sentences)

"""A report's tables show the right numbers under the right names."""

from dataclasses import replace

import pandas as pd

import lib
from lib.reporting import table_text as spelling
from lib.reporting.methods import methods
from lib.reporting.tables import TITLES
from lib.stats import points
from tests.reporting.helpers import PAIR

FIXED = lib.design("quick", only="fixed", conditions=PAIR)


def cell(estimate):
    return f"{estimate.value:.1f} [{estimate.low:.1f}, {estimate.high:.1f}]"


def test_the_lift_is_beside_the_gap_and_no_memory_is_apart_from_no_labels(reader_and_copier):
    reader = reader_and_copier.query("model == 'ref:reader'")
    tables, mean = lib.Report(reader).tables, 100 * reader.groupby(["k", "condition"]).score.mean()
    assert tables["verdicts"].lift[0].startswith(points(mean[8, "true"] - mean[0, "none"]) + " [")
    accuracy = tables["accuracy"].set_index("condition")["memory of 8"].str.partition(" ")[0]
    assert list(accuracy[["no labels", "no memory"]]) == [points(mean[8, "none"]), points(mean[0, "none"])]


def test_cases_that_share_one_history_are_not_called_seeds(reader_and_copier):
    table = reader_and_copier.query("model == 'ref:reader' and k in (0, 8)")
    info = table["info"].iloc[0]
    report = lib.Report(table.assign(info=replace(info, about=replace(info.about, shared_sizes=(8,)))))
    assert report.tables["verdicts"]["sample"][0] == "8 cases"
    assert "seed" not in lib.figures.accuracy(report.table).caption + " ".join(methods(report.table, 5))


def test_each_format_is_a_row_under_its_model(tmp_path, export_only):
    export_only()
    templates = [lib.Template(), lib.Template(success="right", failure="wrong", name="verdicts")]
    runs = [lib.run(model, FIXED, template=each) for model in ("ref:reader", "ref:copier") for each in templates]
    report = lib.Report(pd.concat(runs))
    cells = report.tables["formats"]
    assert list(cells.columns) == ["model", "format", "accuracy", "gap", "lift"]
    assert list(cells["format"]) == ["numbers", "verdicts"] * 2
    assert cells.gap[1] == cell(report.verdicts[1].gap)
    assert TITLES["formats"] in (report.export(tmp_path) / "report.html").read_text()


def test_differences_between_formats_and_models_are_paired_and_signed():
    def run(model, format_name, played_by):  # a simulated agent can't see a format, so another agent plays its part
        return lib.run(played_by, FIXED, template=format_name).assign(model=model, series=f"{model} {format_name}")

    runs = [run("a", "numbers", "ref:copier"), run("a", "words", "ref:reader"), run("b", "words", "ref:copier")]
    cells = lib.Report(pd.concat(runs)).tables["differences"]
    gap = lib.compare(runs[1], runs[0]).gap
    assert list(cells.model) == [
        "a (simulated): each format minus the numbers format",
        "a (simulated) minus b (simulated)",
    ]
    assert gap.value > 30 and set(cells.gap) == {cell(gap)}


def test_markdown_escapes_its_cells():
    table = pd.DataFrame({"name": ["a_b & 50% $x^2$ {\\}|<\n[−1]"]})
    assert spelling.to_markdown(table).splitlines()[2] == r"| a_b &amp; 50% \$x^2\$ {\\}\|&lt; \[−1\] |"

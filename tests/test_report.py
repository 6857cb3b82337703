import csv
import json
import subprocess
import sys
from html.parser import HTMLParser
from itertools import combinations

import pandas as pd
import pytest
from conftest import ROOT
from helpers import TINY, cli, metric
from matplotlib.collections import PathCollection

import lib
from lib.reporting import export, tables
from lib.reporting.style import COLOURS

HOSTILE = "=cmd|<script>x</script> $\\frac{$ 50% & _a_ [b](c)"
PUBLISHED = pd.read_csv(ROOT / "data" / "published.csv")


@pytest.fixture(scope="module")
def two():
    design = lib.design("quick", sizes=[4, 8])
    return pd.concat([lib.run("ref:reader", design, readout="sample"), lib.run("ref:copier", design)])


def test_json_is_the_only_output_and_has_the_fixed_shape(tmp_path, capsys):
    assert cli(capsys, "run", "--model", "ref:reader", "--design", "quick", "--out", tmp_path)[0] == 0
    report = json.loads(cli(capsys, "report", tmp_path, "--json")[1])
    shown = [(v["model"], v["experiment"], v["k"], v["verdict"], v["source"]) for v in report["verdicts"]]
    assert shown == [("ref:reader", e, k, "reads_labels", "simulated") for e, k in (("fixed", 8), ("loop", None))]
    fields = {"model", "experiment", "metric", "condition", "k", "block", "value", "low", "high", "seeds"}
    assert all(row.keys() >= fields | {"source", "design", "readout", "template"} for row in report["metrics"])
    (gap,) = (row for row in report["metrics"] if row["metric"] == "gap" and row["k"] == 8)
    scores = lib.load(tmp_path).query("k == 8").groupby("condition").score.mean()
    assert gap["value"] == pytest.approx(100 * (scores["true"] - scores["flipped"]))
    assert (gap["condition"], gap["block"], type(gap["k"]), type(gap["seeds"])) == (None, None, int, int)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--model", "gpt"], "Unknown model"),
        (["--conditions", "true,flip"], "Unknown condition"),
        (["--sizes", "99"], "0 to 64"),
        (["--sizes", "a"], "whole numbers"),
        (["--seeds", "0"], "seeds must"),
        (["--margin", "0"], "margin"),
        (["--override", "all"], "no 'all' check"),
        (["--out", __file__ + "/x"], "Can't write"),
        (["--model", f"hf:{ROOT / 'docs'}"], "Can't load the model"),
    ],
)
def test_bad_input_exits_2_before_any_work(tmp_path, capsys, arguments, cause):
    status, out, err = cli(capsys, "run", "--model", "ref:reader", "--out", tmp_path / "out", *TINY, *arguments)
    assert (status, out) == (2, "") and cause in err and not (tmp_path / "out").exists()


def test_a_report_on_nothing_says_so(tmp_path, capsys):
    assert [cli(capsys, "report", path)[0] for path in (tmp_path, tmp_path / "absent")] == [2, 2]


def test_importing_loads_neither_torch_nor_an_sdk():
    code = "import sys, lib; print({'torch', 'openai', 'anthropic', 'ipywidgets'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"


def test_what_is_drawn_is_what_is_reported(two):
    metrics, chart = lib.Report(two).metrics.query("model == 'ref:reader'"), lib.figures.accuracy(two, 4)
    ax = chart.axes[0]
    order = [label.get_text() for label in ax.get_yticklabels()]
    for y, condition in enumerate(order):
        bar, dot = (
            line
            for line in ax.lines
            if line.get_color() == COLOURS[condition]
            and line.get_ydata()[0] == y
            and line.get_linestyle() in ("-", "None")
        )
        expected = metric(metrics, "accuracy", condition, 4)
        assert [*bar.get_xdata(), *dot.get_xdata()] == [expected.low, expected.high, expected.value]
    (dots,) = (drawn for drawn in ax.collections if isinstance(drawn, PathCollection))
    assert len(order) == 8 and len(dots.get_offsets()) == 8 * 8
    bootstrap = lib.figures.accuracy(two, 4, ["true"], interval="bootstrap").numbers.iloc[0]
    assert bootstrap.low == metric(metrics, "accuracy", "true", 4).bootstrap_low


SUBSETS = [
    "seed > 0",
    "experiment == 'loop'",
    "k == 0",
    "k == 4 and condition == 'shuffled'",
    "seed in (10001, 20001)",
    "seed < 0",
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("subset", SUBSETS)
@pytest.mark.parametrize("name", export.FIGURES[1:])
def test_any_subset_draws_with_every_label_inside_and_apart(two, name, subset):
    chart = export.chart(name, two.query(subset), published=PUBLISHED if subset == SUBSETS[0] else None)
    chart.canvas.draw()
    texts = [text for text in [*chart.texts, *(t for ax in chart.axes for t in ax.texts)] if text.get_text()]
    boxes = [text.get_window_extent().padded(-1.5) for text in texts]
    assert boxes and all(chart.bbox.contains(*box.min) and chart.bbox.contains(*box.max) for box in boxes)
    assert not [
        (a, b) for (a, first), (b, second) in combinations(zip(texts, boxes, strict=True), 2) if first.overlaps(second)
    ]
    written = " ".join(text.get_text() for text in texts).replace("\n", " ")
    assert ("simulated" in written) == bool(len(chart.numbers))
    if len(chart.numbers) and (chart.numbers.source == "published").any():
        assert "published figure, other wording" in written


def test_the_export_is_complete_and_replaces_an_earlier_one(two, tmp_path):
    lib.Report(two).export(tmp_path)
    for name in export.FIGURES:
        starts = [(tmp_path / f"{name}.{kind}").read_bytes()[:4] for kind in ("png", "pdf", "svg")]
        assert starts == [b"\x89PNG", b"%PDF", b"<?xm"] and len(pd.read_csv(tmp_path / f"{name}.csv"))
        assert name in (tmp_path / "captions.md").read_text()
    page = (tmp_path / "report.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") == len(export.FIGURES) and "href" not in page
    assert (
        "8 seeds" in (tmp_path / "methods.md").read_text()
        and r"\toprule" in (tmp_path / "tables/verdicts.tex").read_text()
    )
    lib.Report(two.query("experiment == 'loop'")).export(tmp_path)
    assert not (tmp_path / "accuracy.png").exists() and (tmp_path / "learning_curves.png").exists()


def test_names_and_replies_stay_text(tmp_path):
    data = pd.DataFrame([(f"{HOSTILE} {i}", f"{HOSTILE} {i % 3}") for i in range(60)], columns=["t", "c"])
    table = lib.flip_table(data, "t", "c", "ref:reader", seeds=3).table.assign(model=HOSTILE.replace("/", ""))
    lib.Report(table).export(tmp_path)
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed((tmp_path / "report.html").read_text() + lib.Report(table)._repr_html_())
    assert "table" in tags and "script" not in tags
    cells = [
        cell for path in tmp_path.rglob("*.csv") for row in csv.reader(path.read_text().splitlines()) for cell in row
    ]
    assert any(cell.startswith("'=cmd") for cell in cells) and not any(cell.startswith("=") for cell in cells)
    assert not any("<script>" in path.read_text() for path in tmp_path.rglob("*.md"))


def test_escapes():
    table = pd.DataFrame({"name": ["a_b & 50% $x^2$ {\\}|<\n[−1]"]})
    assert tables.markdown(table).splitlines()[2] == r"| a_b &amp; 50% \$x^2\$ {\\}\|&lt; \[−1\] |"
    assert tables.latex(table).splitlines()[5] == (
        r"a\_b \& 50\% \$x\textasciicircum{}2\$ \{\textbackslash{}\}\textbar{}\textless{} {[}$-$1{]} \\"
    )

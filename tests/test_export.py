import csv
from html.parser import HTMLParser

import pandas as pd
import pytest

import lib
from lib.reporting import export, tables

HOSTILE = "=cmd|<script>x</script> $\\frac{$ 50% & _a_ [b](c)"


@pytest.fixture(scope="module")
def two():
    design = lib.design("quick", sizes=[4, 8])
    return pd.concat([lib.run("ref:reader", design, readout="sample"), lib.run("ref:copier", design)])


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

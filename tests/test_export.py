import csv
import json
import re
import shutil
import subprocess
from html.parser import HTMLParser

import matplotlib as mpl
import pandas as pd
import pytest

import lib
from lib.reporting import export, spelling
from lib.reporting.methods import methods

HOSTILE = "=cmd|<script>x</script> $\\frac{$ 50% & _a_ [b](c)"
PAIR = ["true", "flipped"]


@pytest.fixture(scope="module", autouse=True)
def small_pictures():
    with mpl.rc_context({"savefig.dpi": 40}):
        yield


@pytest.fixture(scope="module")
def two():
    reader = lib.run("ref:reader", lib.design("quick", sizes=[8, 16]), readout="sample")
    return pd.concat([reader, lib.run("ref:copier", lib.design("quick"))])


@pytest.fixture(scope="module")
def exported(two, tmp_path_factory):
    return lib.Report(two).export(tmp_path_factory.mktemp("export"))


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(export, "_worth_drawing", lambda table, selection: {})


def visible(html, folded=True):
    """The words of a page; with or without those that are folded away."""
    html = re.sub(r"<style>.*?</style>" + ("" if folded else r"|</summary>.*?</details>"), "", html, flags=re.S)
    return " ".join(re.sub(r"<[^>]*>", " ", html).split())


def test_the_export_is_complete(exported):
    for name in export.FIGURES[:8]:
        starts = [(exported / f"{name}.{kind}").read_bytes()[:4] for kind in ("png", "pdf", "svg")]
        assert starts == [b"\x89PNG", b"%PDF", b"<?xm"] and len(pd.read_csv(exported / f"{name}.csv"))
        assert name in (exported / "captions.md").read_text()
    page = (exported / "report.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") >= 8 and "href" not in page
    assert r"\toprule" in (exported / "tables/verdicts.tex").read_text()
    assert json.loads((exported / "report.json").read_text())["selection"] == []


def test_the_page_is_in_words_and_repeats_no_note(exported):
    page = visible((exported / "report.html").read_text())
    assert not re.search("picks_zero|_uniform|one_to_one|reads_labels|repeat_after", page)
    assert "Grey band" not in page, "the picture holds its note"
    assert page.count("picks a failed one It gives") == 1, "a term is defined"


def test_the_export_is_the_selection_and_replaces_an_earlier_one(two, exported, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "again")
    lib.Report(two[two.experiment == "fixed"]).export(folder, k=16, conditions=[*PAIR, "none"])
    assert not (folder / "learning_curves.png").exists()
    report = json.loads((folder / "report.json").read_text())
    assert [(v["model"], v["k"], v["role"]) for v in report["verdicts"]] == [("ref:reader", 16, "secondary")]
    for name in ("tables/metrics.csv", "accuracy.csv", "by_size.csv"):
        rows = pd.read_csv(folder / name, dtype={"condition": str}, keep_default_na=False)
        assert 16 in set(rows.k) <= {0, 16} and set(rows.condition) == {"", "true", "flipped", "none"}
    assert "k = 8" not in (folder / "tables/accuracy.md").read_text()
    assert "No results here for ref:copier" in (folder / "captions.md").read_text()
    for words in (visible((folder / "report.html").read_text(), folded=False), (folder / "methods.md").read_text()):
        assert "Left out: fixed memories of size 8; the conditions random, shuffled" in words
        assert "ref:copier (simulated) has no results at k = 16. It has k = 8." in words
        assert f"is at k = 8: reads labels, with a gap of {lib.Report(two).verdicts[0].gap}" in words


def test_an_empty_selection_is_refused(two, tmp_path):
    with pytest.raises(lib.BadInput, match="sizes here are 8 and 16"):
        lib.Report(two.query("k > 0")).export(tmp_path / "out", k=3)
    assert not (tmp_path / "out").exists()


def test_the_methods_say_what_is_shared_once(two):
    shared, *own = methods(two, 5).split("\n\n")
    assert "t intervals" in shared and "Software" in shared and "own memory over 12 cases" in shared
    assert [paragraph.split(":", 2)[1] for paragraph in own] == ["reader (simulated)", "copier (simulated)"]
    assert "0, 8 and 16 attempts" in own[0] and "one reply" in own[0] and "t intervals" not in "".join(own)


def test_the_methods_describe_a_run_that_stops_when_settled():
    table = lib.run("ref:reader", lib.design("quick", only="fixed"), stop_early=True)
    words = methods(table, 5)
    assert "betting test" in words and "t intervals" not in words
    assert f"On {table.query('k == 8').seed.nunique()} seeds" in words


def test_a_card_shows_the_finding_and_folds_the_rest(two):
    report = lib.Report(two[two.model == "ref:reader"])
    html = report._repr_html_()
    shown = visible(html, folded=False)
    assert report.notes[0] not in shown and report.notes[0] in visible(html)
    assert shown.index(report.verdicts[0].finding) < shown.index("Gap")
    assert f"Gap {report.gap.value:.1f} points" in shown and "simulated" in shown
    assert "mathjax_ignore" in html and not re.search(r"[^-]color:", html), "it takes the colours of its page"


def test_formats_are_columns_and_models_rows(tmp_path, no_figures):
    plan = lib.design("quick", only="fixed", conditions=PAIR)
    templates = [lib.Template(), lib.Template(success="right", failure="wrong", name="verdicts")]
    table = pd.concat(lib.run(model, plan, template=t) for model in ("ref:reader", "ref:copier") for t in templates)
    cells = lib.Report(table).tables["formats"]
    assert list(cells.columns) == ["model", "measure", "numbers", "verdicts"] and len(cells) == 4
    gap = lib.Report(table).verdicts[1].gap
    assert cells.verdicts[1] == f"{gap.value:.1f} [{gap.low:.1f}, {gap.high:.1f}]"
    assert "Models against formats" in (lib.Report(table).export(tmp_path) / "report.html").read_text()


def test_differences_are_paired_and_signed():
    plan = lib.design("quick", only="fixed", conditions=PAIR)

    def run(model, name, plays):  # a simulated agent can't see a format, so another plays its part
        table = lib.run(plays, plan, template=name)
        return table.assign(model=model, series=f"{model} {name}")

    tables = [run("a", "numbers", "ref:copier"), run("a", "words", "ref:reader"), run("b", "words", "ref:copier")]
    cells = lib.Report(pd.concat(tables)).tables["differences"].query("measure == 'gap'")
    gap = lib.compare(tables[1], tables[0]).gap
    assert list(cells.model) == ["a (simulated): each format minus numbers", "a (simulated) minus b (simulated)"]
    assert gap.value > 30 and set(cells.words) == {f"{gap.value:.1f} [{gap.low:.1f}, {gap.high:.1f}]"}


def test_the_export_of_a_users_table_says_what_was_used(tmp_path, no_figures):
    rows = [(f"ticket {i}", ("billing", "outage", "login")[i % 3]) for i in range(90)]
    pd.DataFrame(rows, columns=["text", "team"]).to_csv(tmp_path / "tickets.csv", index=False)
    report = lib.flip_table(tmp_path / "tickets.csv", "text", "team", "ref:reader", seeds=3)
    out = report.export(tmp_path / "out")
    for words in ((out / "methods.md").read_text(), visible((out / "report.html").read_text())):
        assert all(fact in words for fact in ("tickets.csv", "90 rows", "billing", "outage", "login"))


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
    assert spelling.markdown(table).splitlines()[2] == r"| a_b &amp; 50% \$x^2\$ {\\}\|&lt; \[−1\] |"
    assert spelling.latex(table).splitlines()[5] == (
        r"a\_b \& 50\% \$x\textasciicircum{}2\$ \{\textbackslash{}\}\textbar{}\textless{} {[}$-$1{]} \\"
    )


@pytest.mark.latex
def test_the_latex_tables_compile(two, tmp_path, no_figures):
    name = HOSTILE + " ~^ {“né”} *#"
    lib.Report(two.assign(model=two.model.replace("ref:copier", f"agent:{name}"))).export(tmp_path)
    inputs = "\n\n".join(rf"\input{{tables/{path.name}}}" for path in sorted(tmp_path.glob("tables/*.tex")))
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}" + inputs + r"\end{document}"
    (tmp_path / "paper.tex").write_text(document)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert inputs.count("input") >= 5 and "Missing character" not in done.stdout


@pytest.mark.browser
def test_the_page_is_short_and_fits_a_phone(exported):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.goto((exported / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollHeight") < 4000
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.evaluate("Math.max(...[...document.querySelectorAll('td')].map(td => td.offsetHeight))") < 35

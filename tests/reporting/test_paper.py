"""The export as a piece of a paper. The tests marked `latex` compile it."""

import re
import subprocess
import zlib

import matplotlib as mpl
import pandas as pd
import pytest

import lib
from lib.reporting import export, latex
from lib.reporting.methods import methods
from lib.reporting.terms import called
from tests.support import ROOT

PAIR = ["true", "flipped"]
PUBLISHED = pd.read_csv(ROOT / "data" / "published.csv")
AWKWARD = ["R&D 50% #1", "a_b $x^2$ {c}", "客服 😀", "café--naïve \\input{x}", "W" * 60, '=cmd|<b> "q" ~[5€]']


@pytest.fixture(scope="module", autouse=True)
def small_pictures():
    with mpl.rc_context({"savefig.dpi": 20}):
        yield


@pytest.fixture(scope="module")
def reader():
    return lib.run("ref:reader", lib.design("quick", conditions=PAIR), readout="sample")


def shipped(*names):
    return lib.load(*(ROOT / "data" / name for name in names))


def asked_twice(table):
    """Five first replies under flipped labels were unreadable, and three of them were answered the second time."""
    table = table.reset_index(drop=True)
    again = table.query("k == 8 and condition == 'flipped'").index[:5]
    table.loc[again, "second_reply"] = "Plum"
    table.loc[again[:2], ["status", "answer", "score"]] = "unreadable", None, 0
    return table


def test_second_asks_are_in_the_methods_and_counted_in_a_table(reader):
    assert "once more" not in methods(reader, 5)[1] and "second_asks" not in lib.Report(reader).tables
    table = asked_twice(reader)
    measured = methods(table, 5)[1]
    assert f"In 5 of the {len(table)} calls" in measured and "an answer in 3 of them" in measured
    counts = lib.Report(table).tables["second_asks"].set_index("condition").iloc[:, 1:]
    assert list(counts.loc[called("flipped")]) == [str((table.condition == "flipped").sum()), "5", "3"]
    assert list(counts.loc[called("true")])[1:] == ["0", "0"]


def test_accuracy_is_called_a_probability_only_where_it_is_one(reader, monkeypatch):
    exact = reader.assign(readout="exact")
    assert "probability of the right" in methods(exact, 5)[1] and "probability" not in methods(reader, 5)[1]
    monkeypatch.setattr("lib.analysis.series.Series.sampled", True)
    assert "probability" not in methods(exact, 5)[1] and "scored as right or wrong" in methods(exact, 5)[1]


def test_the_methods_name_runs_in_prose():
    table = shipped("smollm2-360m-lesson", "smollm3-3b")
    table = table[(table["format"] == "lesson") | (table.seed < table.seed.min() + 9)]
    done = methods(table, 5)[0]
    assert "For SmolLM3-3B in the “numbers” format, a fixed memory of 8 past attempts was tested on 9 seeds" in done
    assert "For SmolLM2-360M-Instruct, the memory was written in the “lesson” format." in done
    assert "real run" not in done and "hidden rule" in done


def test_a_column_called_routing_is_not_the_studys_task():
    data = pd.DataFrame([(f"ticket {i}", "abc"[i % 3]) for i in range(60)], columns=["text", "routing"])
    done = methods(lib.flip_table(data, "text", "routing", "ref:reader", seeds=2).table, 5)[0]
    assert "hidden rule" not in done and "60 of the 60 rows" in done


def test_the_methods_name_and_cite_the_published_figures_that_are_drawn(reader, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "FIGURES", ("gaps",))
    lib.Report(reader).export(tmp_path, published=PUBLISHED[~PUBLISHED.model.str.startswith("gpt")])
    tex, keys = (tmp_path / "methods.tex").read_text(), (tmp_path / "references.bib").read_text()
    assert re.search(r"original study~\\cite\{\w+\} reports for claude-haiku-5-5 and Qwen3-4B", tex)
    assert set(re.findall(r"\\cite\{(\w+)", tex)) == set(re.findall(r"@misc\{(\w+)", keys))
    assert "gpt" not in tex and r"95\% t intervals" in tex and tex.isascii()
    assert "arxiv.org/abs/2610.11152" in (tmp_path / "methods.md").read_text()


def test_the_studys_rule_alone_is_not_called_a_contrast(reader):
    tables = lib.Report(reader).tables
    assert "help_and_harm" not in tables and list(tables["study_rule"].iloc[:, -1]) == ["used"]


def test_text_is_escaped():
    assert latex.in_latex("a_b & 50% $x^2$ {\\}|<\n[−1] é") == (
        r"a\_b \& 50\% $\$$x\textasciicircum{}2$\$$ \{\textbackslash{}\}\textbar{}\textless{} {[}$-$1{]} \'{e}"
    )
    assert latex.in_latex("客 \0") == r"\ifdefined\Umathchar 客\else {[}U+5BA2{]}\fi{} {[}U+0000{]}"


def test_a_long_table_is_cut_between_models_and_says_that_it_goes_on():
    sizes = {"first": 20, "second": 20, "third": 50}
    rows = [(model, f"{model}{n}", "1.0") for model, size in sizes.items() for n in range(size)]
    parts = latex.tabulars(pd.DataFrame(rows, columns=["model", "row", "value"]), 3.3)
    headings = [re.findall(r"itshape ([a-z].*?)\}", part) for part in parts]
    assert headings == [["first"], ["second"], ["third"], ["third, continued"]]
    assert ["Continued in the next table" in part for part in parts] == [True, True, True, False]
    assert re.findall(r"raggedright ([a-z]+\d+)", "".join(parts)) == [row for _, row, _ in rows]


def compiled(folder, source):
    """Compiles a document, and returns what LaTeX found wrong with it and its smallest lettering in points."""
    (folder / "trial.tex").write_text(r"\pdfcompresslevel=0 " + source)
    for _ in range(2):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "trial.tex"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
    log = (folder / "trial.log").read_text(errors="replace")
    faults = re.findall(r"(?:Overfull|Float too large|Missing character|(?:Citation|Reference) .* undefined).*", log)
    # The pages are plain text, and scale the figures, which are still compressed.
    streams = re.findall(rb"stream\r?\n(.*?)endstream", (folder / "trial.pdf").read_bytes(), re.S)
    figures = b" ".join(zlib.decompressobj().decompress(stream) for stream in streams if stream.startswith(b"x\x9c"))
    pages = b" ".join(stream for stream in streams if b" Tf " in stream)
    scale = min(map(float, re.findall(rb"([\d.]+) 0 0 [\d.]+ 0 0 cm", pages)), default=1)
    in_pages, in_figures = (min(map(float, re.findall(rb"/F\w+\s([\d.]+)\sTf", part))) for part in (pages, figures))
    return faults, min(in_pages, scale * in_figures)


def with_awkward_names():
    def own(attempts):
        return attempts

    own.__name__ = "a_long_name_" + "m" * 40
    data = pd.DataFrame([(f"ticket {i}", AWKWARD[i % 6]) for i in range(180)], columns=["te_xt %", "te&am"])
    table = lib.flip_table(data, "te_xt %", "te&am", "ref:reader", seeds=3).table
    plan = lib.design("quick", seeds=2, loop_seeds=2, sizes=range(2, 16, 2), conditions=[*PAIR, "none", "zeroed", own])
    sampled = asked_twice(lib.run("ref:reader", plan, template="words", readout="sample"))
    return pd.concat([table.assign(model="agent:" + " ".join(AWKWARD)), sampled])


SHIPPED = ("smollm2-360m-balanced", "smollm2-360m-lesson", "smollm3-3b")
EXPORTS = {
    "shipped, with published figures": lambda: (shipped(*SHIPPED), {"published": PUBLISHED}),
    "as wide as a page": lambda: (shipped(*SHIPPED), {"published": PUBLISHED, "width": 6.5}),
    "narrow, at a chosen size": lambda: (shipped(SHIPPED[1]), {"k": 16, "conditions": PAIR, "width": 2.5}),
    "learning on a table": lambda: (shipped("banking77-vote"), {"interval": "bootstrap"}),
    "awkward names": lambda: (with_awkward_names(), {}),
}


@pytest.mark.latex
@pytest.mark.parametrize("name", EXPORTS)
def test_the_paper_compiles_in_one_column_and_in_two(name, tmp_path):
    table, choices = EXPORTS[name]()
    lib.Report(table).export(tmp_path, **choices)
    paper = (tmp_path / "paper.tex").read_text()
    used = set(re.findall(r"\\(?:input|includegraphics)\{(.*?)\}", paper))
    assert {f"tables/{path.name}" for path in tmp_path.glob("tables/*.tex")} | {"methods", "captions"} <= used
    assert all({f"{path.stem}.pdf", f"{path.stem}_part1.pdf"} & used for path in tmp_path.glob("*.png"))
    assert len(used) > 6
    for columns in ("onecolumn", "twocolumn"):
        faults, smallest = compiled(tmp_path, re.sub(r"(?<=class\[)\w+", columns, paper))
        assert faults == [] and smallest >= 7


@pytest.mark.latex
@pytest.mark.parametrize("name", ["shipped, with published figures", "awkward names"])
def test_the_pieces_fit_a_column_of_someone_elses_paper(name, tmp_path):
    """The standard class has narrower columns and shorter pages than paper.tex gives it."""
    table, choices = EXPORTS[name]()
    paper = (lib.Report(table).export(tmp_path, **choices) / "paper.tex").read_text()
    plain = re.sub(r".*\{geometry\}", "", paper).replace(r"\includegraphics", r"\includegraphics[width=\linewidth]")
    faults, smallest = compiled(tmp_path, plain)
    assert faults == [] and 7 <= smallest < 7.3, "its figures are shrunk a little"

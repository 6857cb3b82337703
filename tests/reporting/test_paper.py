"""These tests compile an export's paper with pdfLaTeX, and check that everything fits and can be read."""

import re
import subprocess
import zlib

import matplotlib as mpl
import pandas as pd
import pytest

import lib
from tests.support import ROOT
from tests.support.paper import shipped, with_second_asks

PAIR = ["true", "flipped"]
PUBLISHED = pd.read_csv(ROOT / "data" / "published.csv")
AWKWARD = ["R&D 50% #1", "a_b $x^2$ {c}", "客服 😀", "café--naïve \\input{x}", "W" * 60, '=cmd|<b> "q" ~[5€]']


@pytest.fixture(scope="module", autouse=True)
def small_pictures():
    with mpl.rc_context({"savefig.dpi": 20}):
        yield


def compile_latex(folder, source):
    """Compile a document. Return what LaTeX found wrong with it, and the size of its smallest text in points."""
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
    sampled = with_second_asks(lib.run("ref:reader", plan, template="words", readout="sample"))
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
        faults, smallest = compile_latex(tmp_path, re.sub(r"(?<=class\[)\w+", columns, paper))
        assert faults == [] and smallest >= 7


@pytest.mark.latex
@pytest.mark.parametrize("name", ["shipped, with published figures", "awkward names"])
def test_the_pieces_fit_a_column_of_someone_elses_paper(name, tmp_path):
    """The standard class has narrower columns and shorter pages than paper.tex gives it."""
    table, choices = EXPORTS[name]()
    paper = (lib.Report(table).export(tmp_path, **choices) / "paper.tex").read_text()
    plain = re.sub(r".*\{geometry\}", "", paper).replace(r"\includegraphics", r"\includegraphics[width=\linewidth]")
    faults, smallest = compile_latex(tmp_path, plain)
    assert faults == [] and 7 <= smallest < 7.3, "its figures are shrunk a little"

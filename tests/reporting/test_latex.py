"""These tests check how text is escaped for LaTeX, and how a long table is split."""

import re

import pandas as pd

from lib.reporting import latex_tables as latex
from lib.reporting.latex_text import escape_latex


def test_special_characters_are_escaped():
    assert escape_latex("a_b & 50% $x^2$ {\\}|<\n[−1] é") == (
        r"a\_b \& 50\% $\$$x\textasciicircum{}2$\$$ \{\textbackslash{}\}\textbar{}\textless{} {[}$-$1{]} \'{e}"
    )
    assert escape_latex("客 \0") == r"\ifdefined\Umathchar 客\else {[}U+5BA2{]}\fi{} {[}U+0000{]}"


def test_a_long_table_is_split_between_models_and_says_that_it_continues():
    sizes = {"first": 20, "second": 20, "third": 50}
    rows = [(model, f"{model}{n}", "1.0") for model, size in sizes.items() for n in range(size)]
    parts = latex.tabulars(pd.DataFrame(rows, columns=["model", "row", "value"]), 3.3)
    headings = [re.findall(r"itshape ([a-z].*?)\}", part) for part in parts]
    assert headings == [["first"], ["second"], ["third"], ["third, continued"]]
    assert ["Continued in the next table" in part for part in parts] == [True, True, True, False]
    assert re.findall(r"raggedright ([a-z]+\d+)", "".join(parts)) == [row for _, row, _ in rows]

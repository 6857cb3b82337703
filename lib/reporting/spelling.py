"""Tables spelled as CSV, Markdown and LaTeX. A name is always only text."""

import re
import textwrap
from collections.abc import Iterable, Iterator

import pandas as pd

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*"}  # after a line's end they would be its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "−": "$-$", "±": r"$\pm$", "–": "--"}
)
# What fits LaTeX's narrowest standard page, in characters and lines of \footnotesize type, with a header to spare.
LINE, PAGE = 84, 36
WORD = 14  # a longer one may be broken anywhere


def csv(table: pd.DataFrame) -> str:
    def inert(cell: object) -> object:  # a spreadsheet would run text that starts like a formula
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r")) else cell

    cells = table.astype(object).apply(lambda column: pd.Series(map(inert, column), column.index, dtype=object))
    return cells.to_csv(index=False, lineterminator="\n")


def in_markdown(words: object) -> str:
    escaped = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(str(words).split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown(table: pd.DataFrame) -> str:
    header, *body = (f"| {' | '.join(map(in_markdown, row))} |" for row in [table.columns, *table.to_numpy()])
    return "\n".join([header, "|" + "---|" * table.shape[1], *body]) + "\n"


def narrow(table: pd.DataFrame) -> list[pd.DataFrame]:
    """In parts that a page or a phone can hold: the model, what a row is, and at most four further columns."""
    heads, columns = list(table.columns[:2]), list(table.columns[2:])
    parts = [columns[start : start + 4] for start in range(0, len(columns), 4)]
    return [table.loc[(table[part] != "").any(axis=1), heads + part] for part in parts]


def latex(table: pd.DataFrame) -> Iterator[str]:
    """Tabulars as wide as the line, each of which fits a page. Each model is a heading over its rows."""
    for part in narrow(table):
        widths = _widths(part.iloc[:, 1:])
        lines = [max(map(len, map(textwrap.wrap, cells, widths))) for _, *cells in part.to_numpy()]
        headings = ~part.model.duplicated() * (part.model.str.len() // LINE + 2)
        for _, page in part.groupby((headings + lines).cumsum() // PAGE):
            yield _tabular(page.set_index("model"), widths)


def _widths(cells: pd.DataFrame) -> list[int]:
    """In characters. Each column gets its longest word, and a share of the rest by how much more it could use."""
    columns = [[str(name), *cells[name]] for name in cells]
    least = [min(max(8, *map(len, " ".join(column).split())), WORD) + 1 for column in columns]
    more = [max(min(max(map(len, column[1:])), 40) - low, 1) for column, low in zip(columns, least, strict=True)]
    return [low + (LINE - sum(least)) * wish // sum(more) for low, wish in zip(least, more, strict=True)]


def _tabular(cells: pd.DataFrame, widths: list[int]) -> str:
    count = len(widths)
    columns = "".join(rf"p{{\dimexpr(\linewidth-{2 * count - 2}\tabcolsep)/{sum(widths)}*{n}}}" for n in widths)
    lines = [r"% Needs \usepackage{booktabs}", r"\noindent{\footnotesize\setlength{\tabcolsep}{3pt}%"]
    lines += [rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}", r"\toprule", _row(cells.columns)]
    for model, rows in cells.groupby("model", sort=False):
        heading = rf"\multicolumn{{{count}}}{{@{{}}p{{\linewidth}}@{{}}}}{{\raggedright\itshape {_in_latex(model)}}}"
        lines += [r"\midrule", rf"{heading} \tabularnewline", *map(_row, rows.to_numpy())]
    return "\n".join([*lines, r"\bottomrule", "\\end{tabular}}%\n"])


def _in_latex(words: object) -> str:
    pieces = ([word] if len(word) <= WORD else list(word) for word in str(words).split())
    return " ".join(r"\-".join(piece.translate(_LATEX) for piece in word) for word in pieces)


def _row(cells: Iterable[str]) -> str:
    whole = (re.sub(r"(?<=\d,) (?=[\d$])", "~", _in_latex(cell)) for cell in cells)  # an interval isn't broken
    return " & ".join(rf"\raggedright {cell}" for cell in whole) + r" \tabularnewline"

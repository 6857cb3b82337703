"""Tables spelled as CSV, Markdown and LaTeX. A name is always only text."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*"}  # after a line's end they would be its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "−": "$-$", "±": r"$\pm$"}
)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    def inert(cell: object) -> object:  # a spreadsheet would run text that starts like a formula
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r")) else cell

    table.astype(object).apply(lambda column: pd.Series(map(inert, column), column.index, dtype=object)).to_csv(
        path, index=False, errors="backslashreplace"
    )


def in_markdown(words: object) -> str:
    escaped = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(str(words).split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown(table: pd.DataFrame) -> str:
    header, *body = (f"| {' | '.join(map(in_markdown, row))} |" for row in [table.columns, *table.to_numpy()])
    return "\n".join([header, "|" + "---|" * table.shape[1], *body]) + "\n"


def latex(table: pd.DataFrame) -> str:
    def line(cells: Iterable[object]) -> str:
        return " & ".join(" ".join(str(cell).split()).translate(_LATEX) for cell in cells) + r" \\"

    opening = ["% Needs \\usepackage{booktabs}", rf"\begin{{tabular}}{{{'l' * table.shape[1]}}}", r"\toprule"]
    return "\n".join(
        [*opening, line(table.columns), r"\midrule", *map(line, table.to_numpy()), r"\bottomrule", "\\end{tabular}\n"]
    )

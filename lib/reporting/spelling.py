"""Tables spelled as CSV and Markdown, and cut for a page. A name is always only text."""

import re

import pandas as pd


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
    """Cuts a table into parts that a phone can hold: the model, what a row is, and at most four further columns."""
    heads, columns = list(table.columns[:2]), list(table.columns[2:])
    parts = [columns[start : start + 4] for start in range(0, len(columns), 4)]
    return [table.loc[(table[part] != "").any(axis=1), heads + part] for part in parts]

"""This module writes tables as CSV and Markdown, escaped so that a name or a reply is always shown as plain text."""

import re

import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# An underscore between two letters or digits is no markup, so only the others are escaped.
_MARKDOWN_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
_COLUMNS_ON_A_PHONE = 4


def to_csv(table: pd.DataFrame) -> str:
    """Write a table as CSV that is safe to open in a spreadsheet."""
    cells = table.astype(object).apply(lambda column: pd.Series(map(_no_formula, column), column.index, dtype=object))
    return cells.to_csv(index=False, lineterminator="\n")


def escape_markdown(words: object) -> str:
    """Escape text for Markdown, and put it on one line."""
    one_line = " ".join(str(words).split())
    escaped = _MARKDOWN_MARKUP.sub(r"\\\g<0>", one_line)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def to_markdown(table: pd.DataFrame) -> str:
    """Write a table as Markdown."""
    header, *body = (f"| {' | '.join(map(escape_markdown, row))} |" for row in [table.columns, *table.to_numpy()])
    rule = "|" + "---|" * len(table.columns)
    return "\n".join([header, rule, *body]) + "\n"


def split_for_a_phone(table: pd.DataFrame) -> list[pd.DataFrame]:
    """Split a wide table into narrow ones. Each repeats the first two columns, which say what a row is."""
    row_headings, columns = list(table.columns[:2]), list(table.columns[2:])
    parts = []
    for start in range(0, len(columns), _COLUMNS_ON_A_PHONE):
        part = columns[start : start + _COLUMNS_ON_A_PHONE]
        has_figures = (table[part] != "").any(axis=1)
        parts.append(table.loc[has_figures, row_headings + part])
    return parts


def _no_formula(cell: object) -> object:
    """Put a quote before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return cell

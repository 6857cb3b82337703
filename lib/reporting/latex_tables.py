"""This module sets a report's table in LaTeX, and splits it so that each piece fits the line and the page.

A table's first column is the model, which becomes a heading above its rows. The second says what each row is, and
is repeated in every piece. The others hold values. Widths are in points, and tables are set in 8-point type.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from .latex_text import MAX_UNBROKEN_WIDTH, escape_latex, estimate_width

_POINTS_PER_INCH = 72
_USABLE_SHARE = 0.96  # of the line, so that a table also fits a column that is a little narrower than was asked for
_COLUMN_GAP = 6
_MAX_COLUMN_WIDTH = 170
_MAX_VALUE_COLUMNS = 6
# With its header and its caption, a table of this many lines fits LaTeX's shortest standard page. In a narrow column
# the caption takes more of the page.
_MAX_LINES_WHEN_WIDE = 36
_MAX_LINES_WHEN_NARROW = 27
_NARROW_LINE = 360
_INTERVAL_AT_END = re.compile(r"\[[−\d., ]+\]$")


class _ColumnWidths(NamedTuple):
    """_ColumnWidths holds three widths for one column, from the least that it can have to the most that it can use."""

    whole_words: float  # no word sticks out
    whole_intervals: float  # no interval is broken across lines
    whole_cells: float  # no cell is broken across lines


def tabulars(table: pd.DataFrame, width: float) -> list[str]:
    """Return the table as one or more `tabular` environments, each for a line of `width` inches."""
    line_width = _USABLE_SHARE * _POINTS_PER_INCH * width
    pieces: list[tuple[pd.DataFrame, list[float]]] = []
    for value_columns in _group_value_columns(table, line_width):
        has_values = (table[value_columns] != "").any(axis=1)
        part = table.loc[has_values, [*table.columns[:2], *value_columns]]
        widths = _share_out_width([_measure_column(part[name]) for name in part.columns[1:]], line_width)
        pieces += [(page, widths) for page in _split_into_pages(part, widths, line_width)]
    return [_tabular(page, widths, continues=number < len(pieces)) for number, (page, widths) in enumerate(pieces, 1)]


def _measure_column(column: pd.Series) -> _ColumnWidths:
    words = [word for cell in {str(column.name), *column} for word in cell.split()]
    intervals = [interval for cell in column for interval in _INTERVAL_AT_END.findall(cell)]
    whole_words = min(max(map(estimate_width, words)), MAX_UNBROKEN_WIDTH)
    whole_intervals = max([whole_words, *map(estimate_width, intervals)])
    widest_cell = min(max(map(estimate_width, column)), _MAX_COLUMN_WIDTH)
    return _ColumnWidths(whole_words, whole_intervals, max(whole_intervals, widest_cell))


def _group_value_columns(table: pd.DataFrame, line_width: float) -> list[list[str]]:
    """Split the value columns evenly into as few groups as possible, so that each group fits the line."""
    measured = {name: _measure_column(table[name]) for name in table.columns[1:]}
    row_label_column = table.columns[1]
    value_columns = list(table.columns[2:])

    def fits(group: list[str]) -> bool:
        columns = [measured[name] for name in (row_label_column, *group)]
        available = line_width - _COLUMN_GAP * len(group)
        words_fit = sum(column.whole_words for column in columns) <= available
        intervals_nearly_fit = sum(column.whole_intervals for column in columns) <= 1.05 * available
        return words_fit and intervals_nearly_fit

    fewest_groups = math.ceil(len(value_columns) / _MAX_VALUE_COLUMNS)
    for group_count in range(fewest_groups, len(value_columns)):
        size = math.ceil(len(value_columns) / group_count)
        groups = [value_columns[start : start + size] for start in range(0, len(value_columns), size)]
        if all(map(fits, groups)):
            return groups
    return [[name] for name in value_columns]


def _share_out_width(columns: Sequence[_ColumnWidths], line_width: float) -> list[float]:
    """Return each column's width. All get their longest word. What is left keeps intervals whole, and then cells."""
    available = line_width - _COLUMN_GAP * (len(columns) - 1)
    widths = [column.whole_words for column in columns]
    for targets in ([column.whole_intervals for column in columns], [column.whole_cells for column in columns]):
        spare = available - sum(widths)
        wanted = sum(targets) - sum(widths)
        if spare > 0 and wanted > 0:
            granted = min(spare / wanted, 1)
            widths = [width + granted * (target - width) for width, target in zip(widths, targets, strict=True)]
    return widths


def _count_lines(cell: str, width: float) -> int:
    """Estimate how many lines the cell takes in a column of this width."""
    lines = 1
    used = 0.0
    for word in re.split(r"(?<!\d,) ", cell):  # an interval such as [1.0, 2.0] counts as one word
        word_width = estimate_width(word)
        if used and used + word_width > width:
            lines += 1
            used = 0
        lines += int(word_width // (width + 0.1))  # a word that is wider than the column is broken
        used += word_width + estimate_width(" ")
    return lines


def _split_into_pages(table: pd.DataFrame, widths: list[float], line_width: float) -> Iterator[pd.DataFrame]:
    """Yield the table a page at a time. A page ends between two models, unless one model needs more than a page."""
    max_lines = _MAX_LINES_WHEN_NARROW if line_width < _NARROW_LINE else _MAX_LINES_WHEN_WIDE
    page: list[list[str]] = []
    lines_used = 0
    for model, rows in table.groupby("model", sort=False):
        heading = str(model)
        heading_lines = _count_lines(heading, line_width) + 1  # the rule above it takes about a line
        cells = rows.iloc[:, 1:].to_numpy()
        row_lines = [max(map(_count_lines, row, widths)) for row in cells]
        if page and lines_used + heading_lines + sum(row_lines) > max_lines:
            yield pd.DataFrame(page, columns=table.columns)
            page = []
            lines_used = 0
        lines_used += heading_lines
        for row, lines in zip(cells, row_lines, strict=True):
            if page and lines_used + lines > max_lines:
                yield pd.DataFrame(page, columns=table.columns)
                page = []
                lines_used = heading_lines
                heading = f"{model}, continued"
            page.append([heading, *row])
            lines_used += lines
    yield pd.DataFrame(page, columns=table.columns)


def _tabular(page: pd.DataFrame, widths: list[float], continues: bool) -> str:
    """Return the LaTeX for one piece of a table. Its columns share the paper's line in proportion to `widths`."""
    available = rf"(\linewidth-{_COLUMN_GAP * (len(widths) - 1)}pt)"
    shares = [round(width) for width in widths]
    column_specs = "".join(rf"p{{\dimexpr{available}*{share}/{sum(shares)}}}" for share in shares)
    lines = [
        r"% This needs \usepackage{booktabs}.",
        rf"\noindent{{\fontsize{{8}}{{9.5}}\selectfont\setlength{{\tabcolsep}}{{{_COLUMN_GAP / 2:g}pt}}%",
        rf"\begin{{tabular}}{{@{{}}{column_specs}@{{}}}}",
        r"\toprule",
        _row(page.columns[1:]),
    ]
    for model, rows in page.groupby("model", sort=False):
        lines += [r"\midrule", _spanning_row(str(model), len(widths))]
        lines += [rf"\addlinespace[2pt] {_row(cells)}" for cells in rows.iloc[:, 1:].to_numpy()]
    lines.append(r"\bottomrule")
    if continues:
        lines.append(_spanning_row("Continued in the next table.", len(widths)))
    return "\n".join([*lines, "\\end{tabular}}%\n"])


def _spanning_row(text: str, columns: int) -> str:
    cell = rf"\raggedright\itshape {escape_latex(text)}"
    return rf"\multicolumn{{{columns}}}{{@{{}}p{{\linewidth}}@{{}}}}{{{cell}}} \tabularnewline"


def _row(cells: Iterable[str]) -> str:
    # This discourages a line break at the comma inside an interval.
    escaped = (re.sub(r"(?<=\d,) (?=[\d$])", r"\\nolinebreak[3] ", escape_latex(cell)) for cell in cells)
    return " & ".join(rf"\raggedright {cell}" for cell in escaped) + r" \tabularnewline"

"""Text and tables spelled in LaTeX. A name is always only text, and a table always fits its line and its page."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pandas as pd

_SIGNS = (
    {character: "\\" + character for character in "&%#_{}"}
    | {character: "{" + character + "}" for character in "[]*"}  # after a line's end they would be its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "$": r"$\$$", '"': r"\texttt{\char34}", "`": r"\`{}"}
    | {"−": "$-$", "±": r"$\pm$", "×": r"$\times$", "≤": r"$\leq$", "≥": r"$\geq$", "→": r"$\to$", "…": r"\dots{}"}
    | {"–": "{--}", "—": "{---}", "“": "{``}", "”": "{''}", "‘": "{`}", "’": "{'}", "¿": "{?`}", "¡": "{!`}"}
    | {"ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "Œ": r"\OE{}", "ø": r"\o{}", "Ø": r"\O{}"}
    | {"ł": r"\l{}", "Ł": r"\L{}", "ı": r"\i{}", "£": r"\pounds{}", "€": r"\texteuro{}"}
)
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327", "`'^~=u.\"rHvdc", strict=True)
)

# Lengths are in points, and tables are set in 8-point type, whatever the size of the paper's own.
_GUTTER = 6
_WORD = 60  # a longer one may be broken anywhere
_CELL = 170  # a wider column would be of no use
_MOST_LINES = 36  # with its header and caption, such a table fits LaTeX's shortest standard page
_MOST_COLUMNS = 6
# Of Computer Modern, rounded up. Any other letter of ASCII is as wide as a digit.
_WIDTHS = {" ,.:;'![]|ijl": 2.6, "()-ftrsI": 3.4, "bdhknpquvxy": 4.8, "−±w<>+=&%@#m": 7.1, "MW": 8.8}
_WIDTH_OF = {letter: width for letters, width in _WIDTHS.items() for letter in letters}


def in_latex(words: object) -> str:
    """Spells any text so that it compiles, reads as it was written, and can be broken to fit a column."""
    text = unicodedata.normalize("NFC", str(words))
    return " ".join("".join(map(_unbroken, re.findall(r"[^-]+-*|-+", word))) for word in text.split())


def _unbroken(run: str) -> str:
    """Spells a word, or a part of one up to a hyphen. TeX may break one that is too long anywhere, if it must."""
    letters = [_letter(letter) for letter in run]
    if re.search("--|''", run):  # which TeX would join into one sign
        letters = [rf"{letter}\kern0pt{{}}" for letter in letters]
    return (r"\nolinebreak[3]" if _length(run) > _WORD else "").join(letters)


def _letter(letter: str) -> str:
    if letter in _SIGNS:
        return _SIGNS[letter]
    if not letter.isprintable():
        return _code(letter)
    if letter.isascii():
        return letter
    apart = unicodedata.normalize("NFD", letter)
    base, accent = apart[0], apart[1:]
    if base.isascii() and base.isalpha() and accent in _ACCENTS:
        return rf"\{_ACCENTS[accent]}{{{base}}}"
    # pdfLaTeX would stop at it. XeLaTeX and LuaLaTeX, which define \Umathchar, can set it.
    return rf"\ifdefined\Umathchar {letter}\else {_code(letter)}\fi{{}}"


def _code(letter: str) -> str:
    return f"{{[}}U+{ord(letter):04X}{{]}}"


def _length(words: str) -> float:
    return sum(map(_letter_length, words))


def _letter_length(letter: str) -> float:
    if letter in _WIDTH_OF:
        return _WIDTH_OF[letter]
    if letter.isascii() and letter.isprintable():
        return 6.7 if letter.isupper() else 4.3
    if letter == "–":
        return 4.3
    return 45 if "U+" in _letter(letter) else 8.8


class _Needs(NamedTuple):
    """The widths at which a column has no word sticking out, no interval broken, and no cell broken."""

    words: float
    intervals: float
    cells: float


def tabulars(table: pd.DataFrame, width: float) -> list[str]:
    """Cuts a table into tabulars for a line of `width` inches. Each model is a heading over its rows."""
    line = 0.96 * 72 * width  # a column that is a little narrower than was said still holds them
    pieces: list[tuple[pd.DataFrame, list[float]]] = []
    for columns in _side_by_side(table, line):
        part = table.loc[(table[columns] != "").any(axis=1), [*table.columns[:2], *columns]]
        widths = _widths([_needs(part[name]) for name in part.columns[1:]], line)
        pieces += [(page, widths) for page in _pages(part, widths, line)]
    return [_tabular(page, widths, goes_on=n < len(pieces)) for n, (page, widths) in enumerate(pieces, 1)]


def _needs(column: pd.Series) -> _Needs:
    words = [word for cell in {str(column.name), *column} for word in cell.split()]
    least = max(min(_length(word), _WORD) for word in words)
    intervals = max([least, *(_length(found) for cell in column for found in re.findall(r"\[[−\d., ]+\]$", cell))])
    return _Needs(least, intervals, max(intervals, min(max(map(_length, column)), _CELL)))


def _side_by_side(table: pd.DataFrame, line: float) -> list[list[str]]:
    """Deals the columns of figures evenly to as few tabulars as will hold them."""
    needs, names = {name: _needs(table[name]) for name in table.columns[1:]}, list(table.columns[2:])

    def fit(columns: list[str]) -> bool:
        own = [needs[name] for name in (table.columns[1], *columns)]
        room = line - _GUTTER * len(columns)
        return sum(need.words for need in own) <= room and sum(need.intervals for need in own) <= 1.05 * room

    for count in range(math.ceil(len(names) / _MOST_COLUMNS), len(names)):
        size = math.ceil(len(names) / count)
        parts = [names[start : start + size] for start in range(0, len(names), size)]
        if all(map(fit, parts)):
            return parts
    return [[name] for name in names]


def _widths(needs: Sequence[_Needs], line: float) -> list[float]:
    """Gives each column its longest word, and then as much of each further need as there is room for."""
    widths = [need.words for need in needs]
    for wishes in ([need.intervals for need in needs], [need.cells for need in needs]):
        spare, wanted = line - _GUTTER * (len(needs) - 1) - sum(widths), sum(wishes) - sum(widths)
        if spare > 0 and wanted > 0:
            widths = [now + min(spare / wanted, 1) * (wish - now) for now, wish in zip(widths, wishes, strict=True)]
    return widths


def _lines(cell: str, width: float) -> int:
    lines, used = 1, 0.0
    for word in re.split(r"(?<!\d,) ", cell):  # an interval stays whole
        length = _length(word)
        if used and used + length > width:
            lines, used = lines + 1, 0
        lines, used = lines + int(length // (width + 0.1)), used + length + _length(" ")
    return lines


def _pages(table: pd.DataFrame, widths: list[float], line: float) -> Iterator[pd.DataFrame]:
    """Ends a page between two models. Only a model that needs more than a page is cut, and its heading says so."""
    page: list[list[str]] = []
    used = 0
    for model, rows in table.groupby("model", sort=False):
        heading, cells = str(model), rows.iloc[:, 1:].to_numpy()
        above, heights = _lines(heading, line) + 1, [max(map(_lines, row, widths)) for row in cells]
        if page and used + above + sum(heights) > _MOST_LINES:
            yield pd.DataFrame(page, columns=table.columns)
            page, used = [], 0
        used += above
        for row, height in zip(cells, heights, strict=True):
            if page and used + height > _MOST_LINES:
                yield pd.DataFrame(page, columns=table.columns)
                page, used, heading = [], above, f"{model}, continued"
            page.append([heading, *row])
            used += height
    yield pd.DataFrame(page, columns=table.columns)


def _tabular(page: pd.DataFrame, widths: list[float], goes_on: bool) -> str:
    room, shares = rf"(\linewidth-{_GUTTER * (len(widths) - 1)}pt)", [round(width) for width in widths]
    columns = "".join(rf"p{{\dimexpr{room}*{share}/{sum(shares)}}}" for share in shares)

    def across(words: str) -> str:
        cell = rf"\raggedright\itshape {in_latex(words)}"
        return rf"\multicolumn{{{len(widths)}}}{{@{{}}p{{\linewidth}}@{{}}}}{{{cell}}} \tabularnewline"

    lines = [r"% Needs \usepackage{booktabs}"]
    lines += [rf"\noindent{{\fontsize{{8}}{{9.5}}\selectfont\setlength{{\tabcolsep}}{{{_GUTTER / 2:g}pt}}%"]
    lines += [rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}", r"\toprule", _row(page.columns[1:])]
    for model, rows in page.groupby("model", sort=False):
        lines += [r"\midrule", across(str(model))]
        lines += [rf"\addlinespace[2pt] {_row(cells)}" for cells in rows.iloc[:, 1:].to_numpy()]
    lines.append(r"\bottomrule")
    if goes_on:
        lines.append(across("Continued in the next table."))
    return "\n".join([*lines, "\\end{tabular}}%\n"])


def _row(cells: Iterable[str]) -> str:
    # An interval is broken only where it can't stand whole.
    spelled = (re.sub(r"(?<=\d,) (?=[\d$])", r"\\nolinebreak[3] ", in_latex(cell)) for cell in cells)
    return " & ".join(rf"\raggedright {cell}" for cell in spelled) + r" \tabularnewline"

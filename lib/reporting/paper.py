"""This module writes an export's LaTeX: the methods, the captions, the references, and a paper that uses them all.

Lengths are in inches.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .citations import CITED
from .latex_text import escape_latex

LATEX_FILE_NAMES = ("methods.tex", "captions.tex", "references.bib", "paper.tex")
COLUMN_INCHES = 3.3  # the width of one column of a two-column paper, which is an export's default

_MAX_COLUMN_WIDTH = 3.6  # wider figures get a one-column paper
_COLUMN_GAP = 0.25
_TEXT_WIDTH = 2 * COLUMN_INCHES + _COLUMN_GAP
_TEXT_HEIGHT = 9.0
_SHORTEST_TEXT_HEIGHT = 7.5  # among LaTeX's standard classes
_SIDE_MARGIN = 0.825
_VERTICAL_MARGIN = 1
_ROUNDING_ALLOWANCE = 0.01
# These describe 10-point type.
_CHARACTERS_PER_INCH = 14
_LINES_PER_INCH = 6


class Float(NamedTuple):
    """A Float is a figure or a table of the paper. It has several `files` if it needs more than one page."""

    kind: str  # "figure" or "table"
    name: str
    caption: str
    files: list[str]
    height: float = 0  # of a figure's tallest part

    @property
    def label(self) -> str:
        """Return the key by which LaTeX refers to it, such as figure:gaps."""
        return f"{self.kind}:{self.name}"

    @property
    def caption_command(self) -> str:
        r"""Return the LaTeX command that holds its caption, such as \GapsFigureCaption."""
        return f"\\{self.name.title().replace('_', '')}{self.kind.title()}Caption"


def max_figure_height(caption: str, width: float) -> float:
    """Return how tall a figure can be and still share a page with its caption, in any standard class."""
    return max(_SHORTEST_TEXT_HEIGHT - _caption_height(caption, width), _SHORTEST_TEXT_HEIGHT / 2)


def _caption_height(caption: str, width: float) -> float:
    characters = len(caption) + 30  # LaTeX adds "Figure 10:", and we may add "Part 1 of 2."
    lines = math.ceil(characters / (_CHARACTERS_PER_INCH * width))
    blank_lines = 2
    return (lines + blank_lines) / _LINES_PER_INCH


def latex_files(methods: Sequence[str], floats: Sequence[Float], width: float) -> dict[str, str]:
    """Return the text of each of LATEX_FILE_NAMES, by name. `methods` holds paragraphs of plain text."""
    texts = _methods_tex(methods), _captions_tex(floats), _references_bib(), _paper_tex(floats, width)
    return dict(zip(LATEX_FILE_NAMES, texts, strict=True))


def _methods_tex(paragraphs: Sequence[str]) -> str:
    text = "\n\n".join(map(escape_latex, paragraphs))
    for work in CITED:
        text = text.replace(f" {escape_latex(work.in_text)}", rf"~\cite{{{work.key}}}")
    return f"% This cites the works in references.bib.\n\\begin{{sloppypar}}\n{text}\n\\end{{sloppypar}}\n"


def _captions_tex(floats: Sequence[Float]) -> str:
    lines = [r"% \input this file in the preamble. Each caption is then a command, as in \caption{\GapsFigureCaption}."]
    lines += [rf"\newcommand{{{item.caption_command}}}{{{escape_latex(item.caption)}}}" for item in floats]
    return "\n".join(lines) + "\n"


def _references_bib() -> str:
    entries = []
    for work in CITED:
        fields = {
            "author": work.author.replace("et al.", "and others"),
            "title": f"{{{work.title}}}",  # the extra braces keep its capitals
            "howpublished": work.published_at,
            "url": work.url,
        }
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items())
        entries.append(f"@misc{{{work.key},\n{lines}}}\n")
    return "\n".join(entries)


def _paper_tex(floats: Sequence[Float], width: float) -> str:
    """Return a whole document: the methods, the references, all figures, and then all tables."""
    two_columns = width <= _MAX_COLUMN_WIDTH
    figures = [item for item in floats if item.kind == "figure"]
    tables = [item for item in floats if item.kind == "table"]
    groups = [group for group in (figures, tables) if group]

    lines = _preamble(floats, width, two_columns)
    lines += ["", r"\begin{document}", "", r"\section{Methods}", r"\input{methods}", "", r"\section{Results}"]
    if groups:
        lines.append(f"The results are in {' and in '.join(map(_refer_to, groups))}.")
    lines += ["", r"\begin{thebibliography}{9}", r"\raggedright"]
    lines += [rf"\bibitem{{{work.key}}} {work.reference} \url{{{work.url}}}" for work in CITED]
    lines.append(r"\end{thebibliography}")
    for group in groups:
        for item in group:
            lines += _float_environments(item, spans_page=not two_columns)
        lines += ["", r"\clearpage"]
    lines.append(r"\end{document}")
    return "\n".join(lines) + "\n"


def _preamble(floats: Sequence[Float], width: float, two_columns: bool) -> list[str]:
    """Return the lines of the preamble. The page is enlarged where needed, so that no figure has to be scaled."""
    needed_width = 2 * width + _COLUMN_GAP if two_columns else width
    text_width = max(_TEXT_WIDTH, needed_width)
    text_height = max([_TEXT_HEIGHT, *(item.height + _caption_height(item.caption, width) for item in floats)])
    geometry = (
        f"paperwidth={text_width + 2 * _SIDE_MARGIN:.2f}in, paperheight={text_height + 2 * _VERTICAL_MARGIN:.2f}in, "
        f"textwidth={text_width + _ROUNDING_ALLOWANCE:.2f}in, textheight={text_height:.2f}in, "
        f"columnsep={_COLUMN_GAP}in, centering"
    )
    return [
        "% Run pdflatex twice. The class takes either onecolumn or twocolumn.",
        rf"\documentclass[{'twocolumn' if two_columns else 'onecolumn'}]{{article}}",
        rf"\usepackage[{geometry}]{{geometry}}",
        r"\usepackage{booktabs, graphicx, url}",
        r"\input{captions}",
        rf"\extrafloats{{{sum(len(item.files) for item in floats)}}}",
        r"\makeatletter\setlength{\@fptop}{0pt}\setlength{\@dblfptop}{0pt}\makeatother  % floats start at the top",
    ]


def _refer_to(floats: Sequence[Float]) -> str:
    """Return a reference to consecutive floats of one kind, which LaTeX sets as "Figures 1 to 9"."""
    first, last = floats[0], floats[-1]
    if first is last:
        return rf"{first.kind.title()}~\ref{{{first.label}}}"
    return rf"{first.kind.title()}s~\ref{{{first.label}}} to~\ref{{{last.label}}}"


def _float_environments(item: Float, spans_page: bool) -> list[str]:
    """Return the lines that set a figure or a table. Each of its files is a float, and all share one number."""
    environment = f"{item.kind}*" if spans_page else item.kind
    lines = []
    for number, file in enumerate(item.files, 1):
        part = f" Part {number} of {len(item.files)}." if len(item.files) > 1 else ""
        if number == 1:
            caption = rf"\caption{{{item.caption_command}{{}}{part}}}\label{{{item.label}}}"
        else:
            caption = rf"\addtocounter{{{item.kind}}}{{-1}}\caption{{Continued.{part}}}"
        if item.kind == "figure":
            body = [r"\centering", rf"\includegraphics{{{file}}}", caption]
        else:
            body = [caption, r"\smallskip", rf"\input{{{file}}}"]
        lines += ["", rf"\begin{{{environment}}}[!tp]", *body, rf"\end{{{environment}}}"]
    return lines

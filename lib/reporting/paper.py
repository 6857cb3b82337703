"""The LaTeX of an export: the methods, the captions, the references, and a paper that uses them all."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .latex import in_latex
from .sources import CITED

FILES = ("methods.tex", "captions.tex", "references.bib", "paper.tex")
# Lengths are in inches.
COLUMN = 3.3
_WIDEST_COLUMN = 3.6
_BETWEEN_COLUMNS = 0.25
_TEXT_WIDTH, _TEXT_HEIGHT = 2 * COLUMN + _BETWEEN_COLUMNS, 9.0
_SHORTEST_PAGE = 7.5  # of text, in LaTeX's standard classes
_MARGIN = 0.825


class Float(NamedTuple):
    """A figure or a table. It has several `files` if it needs more than a page."""

    kind: str  # figure or table
    name: str
    caption: str
    files: list[str]
    height: float = 0  # of a figure's tallest part

    @property
    def label(self) -> str:
        return f"{self.kind}:{self.name}"

    @property
    def command(self) -> str:
        return f"\\{self.name.title().replace('_', '')}{self.kind.title()}Caption"


def room_for_a_figure(caption: str, width: float) -> float:
    """Says how tall a figure may be, if it is to share any page with its caption."""
    return max(_SHORTEST_PAGE - _caption_height(caption, width), _SHORTEST_PAGE / 2)


def _caption_height(caption: str, width: float) -> float:
    lines = math.ceil((len(caption) + 30) / (14 * width))  # 10-point type has some 14 letters an inch
    return (lines + 2) / 6


def files(methods: Sequence[str], floats: Sequence[Float], width: float) -> dict[str, str]:
    """Gives each file's text by its name. `methods` are paragraphs of plain text."""
    texts = _methods(methods), _captions(floats), _bibtex(), "\n".join(_paper(floats, width)) + "\n"
    return dict(zip(FILES, texts, strict=True))


def _methods(paragraphs: Sequence[str]) -> str:
    text = "\n\n".join(map(in_latex, paragraphs))
    for source in CITED:
        text = text.replace(f" {in_latex(source.mark)}", rf"~\cite{{{source.key}}}")
    return f"% Cites the works in references.bib.\n\\begin{{sloppypar}}\n{text}\n\\end{{sloppypar}}\n"


def _captions(floats: Sequence[Float]) -> str:
    lines = [r"% \input this in the preamble. A caption is then a command, as in \caption{\GapsFigureCaption}."]
    lines += [rf"\newcommand{{{each.command}}}{{{in_latex(each.caption)}}}" for each in floats]
    return "\n".join(lines) + "\n"


def _bibtex() -> str:
    entries = []
    for source in CITED:
        author = source.author.replace("et al.", "and others")
        fields = {"author": author, "title": f"{{{source.title}}}", "howpublished": source.where, "url": source.url}
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items())
        entries.append(f"@misc{{{source.key},\n{lines}}}\n")
    return "\n".join(entries)


def _paper(floats: Sequence[Float], width: float) -> Iterator[str]:
    """Sets every figure at its own size, on a page that is made larger where it has to be."""
    in_a_column = width <= _WIDEST_COLUMN
    across = max(_TEXT_WIDTH, 2 * width + _BETWEEN_COLUMNS if in_a_column else width) + 0.01
    down = max([_TEXT_HEIGHT, *(each.height + _caption_height(each.caption, width) for each in floats)])
    yield "% Run pdflatex twice. The class may be given onecolumn or twocolumn."
    yield rf"\documentclass[{'twocolumn' if in_a_column else 'onecolumn'}]{{article}}"
    yield (
        rf"\usepackage[paperwidth={across + 2 * _MARGIN - 0.01:.2f}in, paperheight={down + 2:.2f}in, "
        rf"textwidth={across:.2f}in, textheight={down:.2f}in, columnsep={_BETWEEN_COLUMNS}in, centering]{{geometry}}"
    )
    yield r"\usepackage{booktabs, graphicx, url}"
    yield r"\input{captions}"
    yield rf"\extrafloats{{{sum(len(each.files) for each in floats)}}}"
    yield r"\makeatletter\setlength{\@fptop}{0pt}\setlength{\@dblfptop}{0pt}\makeatother  % floats start at the top"
    yield from ("", r"\begin{document}", "", r"\section{Methods}", r"\input{methods}", "", r"\section{Results}")
    by_kind = [own for kind in ("figure", "table") if (own := [each for each in floats if each.kind == kind])]
    if by_kind:
        yield f"The results are in {' and in '.join(map(_span, by_kind))}."
    yield from ("", r"\begin{thebibliography}{9}", r"\raggedright")
    for source in CITED:
        yield rf"\bibitem{{{source.key}}} {source.reference} \url{{{source.url}}}"
    yield r"\end{thebibliography}"
    for own in by_kind:
        for each in own:
            yield from _float(each, each.kind if in_a_column else f"{each.kind}*")
        yield from ("", r"\clearpage")
    yield r"\end{document}"


def _span(floats: Sequence[Float]) -> str:
    first, last, kind = floats[0], floats[-1], floats[0].kind.title()
    if first is last:
        return rf"{kind}~\ref{{{first.label}}}"
    return rf"{kind}s~\ref{{{first.label}}} to~\ref{{{last.label}}}"


def _float(each: Float, environment: str) -> Iterator[str]:
    for number, file in enumerate(each.files, 1):
        part = f" Part {number} of {len(each.files)}." if len(each.files) > 1 else ""
        if number == 1:
            caption = rf"\caption{{{each.command}{{}}{part}}}\label{{{each.label}}}"
        else:
            caption = rf"\addtocounter{{{each.kind}}}{{-1}}\caption{{Continued.{part}}}"
        if each.kind == "figure":
            body = [r"\centering", rf"\includegraphics{{{file}}}", caption]
        else:
            body = [caption, r"\smallskip", rf"\input{{{file}}}"]
        yield from ("", rf"\begin{{{environment}}}[!tp]", *body, rf"\end{{{environment}}}")

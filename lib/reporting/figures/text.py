"""These functions measure and wrap a figure's text, and find a font for each of its characters.

Lengths are in ems, which are multiples of matplotlib's `font.size`. A layout therefore scales with the user's font.
A `size` argument is a font size in the same unit.
"""

import textwrap
from functools import cache

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from ...io.messages import print_message

LABEL_SIZE = 0.88  # for the labels inside a panel, and for legends
NOTE_SIZE = 0.82  # for the second line of a title, and for the note beneath a figure
LINE_HEIGHT = 1.25
POINTS_PER_INCH = 72

_MEASURING_SIZE = 100  # points; text is measured large, so that rounding doesn't matter
_HINTING_ALLOWANCE = 1.04  # at a low resolution, hinting widens text
_SHORTEST_LINE = 4  # characters


def ems_to_points(ems: float) -> float:
    """Convert a length from ems to typographic points."""
    return float(ems * mpl.rcParams["font.size"])


def ems_to_inches(ems: float) -> float:
    """Convert a length from ems to inches."""
    return ems_to_points(ems) / POINTS_PER_INCH


def inches_to_ems(inches: float) -> float:
    """Convert a length from inches to ems."""
    return POINTS_PER_INCH * inches / ems_to_points(1)


def text_width(text: str, size: float = 1, weight: str = "normal") -> float:
    """Return the width of the text's longest line."""
    font = font_manager.FontProperties(family=_font_families(text), size=_MEASURING_SIZE * size, weight=weight)
    longest = max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in text.split("\n"))
    return float(_HINTING_ALLOWANCE * longest / _MEASURING_SIZE)


def text_height(*texts: str, size: float = 1) -> float:
    """Return the height of the text that has the most lines."""
    return LINE_HEIGHT * size * max(len(text.splitlines()) for text in texts)


def wrap(words: object, width: float, size: float = 1, weight: str = "normal", max_lines: int | None = 3) -> str:
    """Return the words wrapped to `width`, and escaped so that matplotlib shows them as they were written.

    Text that needs more than `max_lines` loses its middle, because similar names tend to differ at one end.
    """
    text = "".join(map(_printable, " ".join(str(words).split())))
    lines = [text]
    line_length = len(text)  # in characters
    while line_length > _SHORTEST_LINE:
        widest = text_width("\n".join(lines), size, weight)
        if widest <= width:
            break
        likely_to_fit = int(max(map(len, lines)) * width / widest) + 1
        line_length = max(min(line_length - 1, likely_to_fit), _SHORTEST_LINE)
        lines = textwrap.wrap(text, line_length)

    if max_lines == 1 and len(lines) > 1:
        half = line_length // 2
        lines = [f"{text[: half - 1]}…{text[-half:]}"]
    elif max_lines and len(lines) > max_lines:
        ending = text[-(line_length - 2) :]
        lines = [*lines[: max_lines - 1], f"…{ending}"]

    wrapped = "\n".join(lines)
    if mpl.rcParams["text.parse_math"]:
        return wrapped.replace("$", r"\$")
    return wrapped


def set_fonts(drawing: Artist) -> None:
    """Give each text in the drawing the fonts that its characters need, and keep TeX from interpreting it."""
    for text in drawing.findobj(Text):
        text.set_usetex(False)
        # From version 3.11, matplotlib would embed a font a second time for its ligatures.
        if hasattr(text, "set_fontfeatures"):
            text.set_fontfeatures(["-liga"])
        if not text.get_text().isascii():
            text.set_fontfamily(_font_families(text.get_text()))


def _printable(character: str) -> str:
    """Return the character, or its escape code if no installed font has it."""
    if _font_with(character):
        return character
    return ascii(character)[1:-1]


def _font_families(text: str) -> list[str]:
    """List the user's fonts, and then installed ones that matplotlib can try for the characters that those lack."""
    fallbacks = [_font_with(character) for character in text.replace("\n", "")]
    return list(dict.fromkeys([*mpl.rcParams["font.family"], *filter(None, fallbacks)]))


@cache
def _font_with(character: str) -> str | None:
    """Return the name of an installed font that has the character. Sans-serif fonts are tried first."""
    fonts = font_manager.fontManager.ttflist
    for font in sorted(fonts, key=lambda font: (font.name != "DejaVu Sans", "Sans" not in font.name, font.name)):
        if "Last Resort" in font.name:  # it claims every character, and draws a box for each
            continue
        if ord(character) in _code_points(font.fname):
            return font.name
    if character.isprintable():
        _warn_of_missing_font()
    return None


@cache
def _code_points(font_path: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(font_path).get_charmap())


@cache  # so that it warns only once
def _warn_of_missing_font() -> None:
    print_message(
        "No installed font has some of the characters in these names, so the figures show their codes instead. "
        "To see the characters, install a font that has them, such as Noto Sans CJK. Then delete matplotlib's "
        f"font list in {mpl.get_cachedir()} and restart Python."
    )

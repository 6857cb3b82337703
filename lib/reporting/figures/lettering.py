"""Any text, made to fit and to show as it was written. Lengths are in ems of the user's font size."""

import textwrap
from functools import cache

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from ...io.messages import say

SMALL, FINE = 0.88, 0.82  # of the font size: for labels within a panel, and for notes
LINE = 1.25


def pt(ems: float) -> float:
    return float(ems * mpl.rcParams["font.size"])


def length(words: str, size: float = 1, weight: str = "normal") -> float:
    font = font_manager.FontProperties(family=_families(words), size=100 * size, weight=weight)
    longest = max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in words.split("\n"))
    return float(1.04 * longest / 100)  # at a low resolution, hinting widens text


def fitted(words: object, room: float, size: float = 1, weight: str = "normal", most: int | None = 3) -> str:
    """Wraps words to `room`. Beyond `most` lines the middle goes, since like names tend to differ at an end."""
    text = "".join(letter if _font_with(letter) else ascii(letter)[1:-1] for letter in " ".join(str(words).split()))
    characters, lines = len(text), [text]
    while characters > 4 and (longest := length("\n".join(lines), size, weight)) > room:
        characters = max(min(characters - 1, int(max(map(len, lines)) * room / longest) + 1), 4)
        lines = textwrap.wrap(text, characters)
    if most == 1 and len(lines) > 1:
        lines = [f"{text[: characters // 2 - 1]}…{text[-(characters // 2) :]}"]
    elif most and len(lines) > most:
        lines = [*lines[: most - 1], "…" + text[2 - characters :]]
    text = "\n".join(lines)
    return text.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else text


def depth(*texts: str, size: float = 1) -> float:
    """Gives the height of the text with the most lines."""
    return LINE * size * max(len(text.splitlines()) for text in texts)


def set_fonts(drawing: Artist) -> None:
    for text in drawing.findobj(Text):
        text.set_usetex(False)
        if hasattr(text, "set_fontfeatures"):  # since matplotlib 3.11, which embeds a font again for its ligatures
            text.set_fontfeatures(["-liga"])
        if not text.get_text().isascii():
            text.set_fontfamily(_families(text.get_text()))


def _families(words: str) -> list[str]:
    """Lists the user's fonts, then installed ones, which matplotlib tries for any character that those lack."""
    return list(dict.fromkeys([*mpl.rcParams["font.family"], *filter(None, map(_font_with, words.replace("\n", "")))]))


@cache
def _font_with(letter: str) -> str | None:
    fonts = font_manager.fontManager.ttflist
    for font in sorted(fonts, key=lambda font: (font.name != "DejaVu Sans", "Sans" not in font.name, font.name)):
        if "Last Resort" not in font.name and ord(letter) in _characters(font.fname):  # that has a box for everything
            return font.name
    if letter.isprintable():
        _say_once()
    return None


@cache
def _characters(path: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(path).get_charmap())


@cache
def _say_once() -> None:
    say(
        "No installed font has some characters in these names, so figures show their codes. Install one that does, "
        f"such as Noto Sans CJK, delete matplotlib's font list in {mpl.get_cachedir()}, and start Python again."
    )

"""This module escapes any text for LaTeX, and estimates how wide it will be.

Widths are in points, for the 8-point Computer Modern in which the tables are set.
"""

import re
import unicodedata

MAX_UNBROKEN_WIDTH = 60  # TeX is allowed to break a wider word between any two letters

_ESCAPES = (
    {character: "\\" + character for character in "&%#_{}"}
    | {character: "{" + character + "}" for character in "[]*"}  # after a line break, TeX would read these as options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "$": r"$\$$", '"': r"\texttt{\char34}", "`": r"\`{}"}
    | {"−": "$-$", "±": r"$\pm$", "×": r"$\times$", "≤": r"$\leq$", "≥": r"$\geq$", "→": r"$\to$", "…": r"\dots{}"}
    | {"–": "{--}", "—": "{---}", "“": "{``}", "”": "{''}", "‘": "{`}", "’": "{'}", "¿": "{?`}", "¡": "{!`}"}
    | {"ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "Œ": r"\OE{}", "ø": r"\o{}", "Ø": r"\O{}"}
    | {"ł": r"\l{}", "Ł": r"\L{}", "ı": r"\i{}", "£": r"\pounds{}", "€": r"\texteuro{}"}
)
_ACCENT_COMMANDS = {
    "\N{COMBINING GRAVE ACCENT}": "`",
    "\N{COMBINING ACUTE ACCENT}": "'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "^",
    "\N{COMBINING TILDE}": "~",
    "\N{COMBINING MACRON}": "=",
    "\N{COMBINING BREVE}": "u",
    "\N{COMBINING DOT ABOVE}": ".",
    "\N{COMBINING DIAERESIS}": '"',
    "\N{COMBINING RING ABOVE}": "r",
    "\N{COMBINING DOUBLE ACUTE ACCENT}": "H",
    "\N{COMBINING CARON}": "v",
    "\N{COMBINING DOT BELOW}": "d",
    "\N{COMBINING CEDILLA}": "c",
}

# All of these widths are rounded up.
_DIGIT_WIDTH = 4.3  # also that of most small letters
_CAPITAL_WIDTH = 6.7
_WIDEST_LETTER = 8.8
_CODE_POINT_WIDTH = 45  # of a stand-in such as [U+5BA2]
_WIDTH_GROUPS = {
    " ,.:;'![]|ijl": 2.6,
    "()-ftrsI": 3.4,
    "–": _DIGIT_WIDTH,
    "bdhknpquvxy": 4.8,
    "−±w<>+=&%@#m": 7.1,
    "MW": _WIDEST_LETTER,
}
_WIDTHS = {character: width for group, width in _WIDTH_GROUPS.items() for character in group}


def escape_latex(value: object) -> str:
    """Return LaTeX for any text. It compiles, reads as it was written, and can be broken to fit a column."""
    words = []
    for word in unicodedata.normalize("NFC", str(value)).split():
        pieces = re.findall(r"[^-]+-*|-+", word)  # TeX can already break a line after a hyphen
        words.append("".join(map(_escape_piece, pieces)))
    return " ".join(words)


def _escape_piece(piece: str) -> str:
    """Escape a word, or the part of one that ends in a hyphen."""
    characters = [_escape_character(character) for character in piece]
    if "--" in piece or "''" in piece:  # TeX would join these pairs into a dash or a quotation mark
        characters = [rf"{character}\kern0pt{{}}" for character in characters]
    if estimate_width(piece) > MAX_UNBROKEN_WIDTH:
        return r"\nolinebreak[3]".join(characters)  # allows a break, but only as a last resort
    return "".join(characters)


def _escape_character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if not character.isprintable():
        return _code_point(character)
    if character.isascii():
        return character
    decomposed = unicodedata.normalize("NFD", character)
    base, accent = decomposed[0], decomposed[1:]
    if base.isascii() and base.isalpha() and accent in _ACCENT_COMMANDS:
        return rf"\{_ACCENT_COMMANDS[accent]}{{{base}}}"
    # pdfLaTeX would stop at this character. XeLaTeX and LuaLaTeX can set it, and only they define \Umathchar.
    return rf"\ifdefined\Umathchar {character}\else {_code_point(character)}\fi{{}}"


def _code_point(character: str) -> str:
    """Return LaTeX that shows the character's number, such as [U+5BA2]."""
    return f"{{[}}U+{ord(character):04X}{{]}}"


def estimate_width(text: str) -> float:
    """Return about how wide the text is when it is set on one line. The estimate errs on the wide side."""
    return sum(map(_character_width, text))


def _character_width(character: str) -> float:
    if character in _WIDTHS:
        return _WIDTHS[character]
    if character.isascii() and character.isprintable():
        return _CAPITAL_WIDTH if character.isupper() else _DIGIT_WIDTH
    if "U+" in _escape_character(character):
        return _CODE_POINT_WIDTH
    return _WIDEST_LETTER

"""This module gives each category of a user's table a single spelling, and tells the user what it merged."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from statistics import median_high

from ..table_files.cells import list_names, normalise_spaces, quote_cell

_FULL_OR_HALF_WIDTH = re.compile("[\uff01-\uffee]+")
# An item is a JSON string, a string in single quotes, or a number.
_LIST_ITEM = r""""(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"|'[^']*'|-?\d[\d.]*+"""
_LIST = re.compile(rf"\[\s*(?:(?:{_LIST_ITEM})[,\s]*)*\]")  # as JSON, Python or numpy writes one
_IGNORED_ENDINGS = " .,;:。、"  # + # ! ? and - are kept, because they tell C from C++ and A from A-
_MAX_NAMED = 10  # categories in one note


def tidy_categories(values: Sequence[str]) -> list[str]:
    """Replace each cell by the commonest spelling of its category.

    Spellings count as one category if they differ only in letter case, spacing, character width or final punctuation.
    A cell that holds a list of one category becomes that category. A list of none or of several becomes "", since such
    a row has no single right answer.
    """
    spelling_of: dict[str, str] = {}
    counts = Counter[str]()
    for cell, rows in Counter(values).items():
        names = _categories_in(cell)
        spelling_of[cell] = normalise_spaces(names[0]) if len(names) == 1 else ""
        counts[spelling_of[cell]] += rows
    commonest: dict[str, str] = {}
    # Ties are broken alphabetically, so that the order of the rows doesn't matter.
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        commonest.setdefault(_comparison_key(spelling), spelling)
    tidied = {cell: commonest[_comparison_key(spelling)] for cell, spelling in spelling_of.items()}
    return [tidied[cell] for cell in values]


def category_notes(values: Sequence[str]) -> list[str]:
    """Return notes on what `tidy_categories` merges or leaves out, and on categories rare enough to be typos."""
    tidied = tidy_categories(values)
    notes = (_note_on_merges(values, tidied), _note_on_lists(values), _note_on_rare_categories(tidied))
    return [note for note in notes if note]


def _note_on_merges(values: Sequence[str], tidied: Sequence[str]) -> str | None:
    readings = {(_categories_in(cell)[0], name) for cell, name in set(zip(values, tidied, strict=True)) if name}
    merges = [f"{quote_cell(written)} as {quote_cell(name)}" for written, name in sorted(readings) if written != name]
    if not merges:
        return None
    listed = ", ".join(merges[:_MAX_NAMED])
    if len(merges) > _MAX_NAMED:
        listed += f", and {len(merges) - _MAX_NAMED:,} more"
    return f"Read the category {listed}. If they are different categories, give them more distinct names."


def _note_on_lists(values: Sequence[str]) -> str | None:
    several = [cell for cell in set(values) if len(_categories_in(cell)) > 1]
    if not several:
        return None
    return (
        f"Rows with several categories, such as {quote_cell(min(several))}, count as having no category. In JSON or a "
        "DataFrame, add .0 to the column's name to use the first category of each row."
    )


def _note_on_rare_categories(tidied: Sequence[str]) -> str | None:
    counts = Counter(name for name in tidied if name)
    if not counts:
        return None
    typical = median_high(counts[name] for name in counts.elements())  # the size of the median row's category
    # A category is suspect at 1% of the typical size or at two rows, unless the typical one is itself that small.
    limit = min(max(2, typical / 100), typical / 10)
    rare = sorted(name for name, count in counts.items() if count <= limit)
    if not rare:
        return None
    return (
        f"These categories have very few rows, and may be typos: {list_names(rare, _MAX_NAMED)}. Each is still offered "
        "as an answer; correct it, or leave it out with categories=."
    )


def _categories_in(cell: str) -> list[str]:
    """Return the items of a cell that is written as a list, or else the cell itself as the only item."""
    if not _LIST.fullmatch(cell):
        return [cell]
    return [json.loads(item) if item.startswith('"') else item.strip("'") for item in re.findall(_LIST_ITEM, cell)]


def _comparison_key(spelling: str) -> str:
    usual_width = _FULL_OR_HALF_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), spelling)
    key = usual_width.casefold()
    return key.rstrip(_IGNORED_ENDINGS) or key  # a category that is only punctuation keeps it

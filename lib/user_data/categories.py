"""One spelling for each category of a user's table."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from statistics import median_high

from ..table_files.cells import listing, quoted, squeeze

_OTHER_WIDTH = re.compile("[\uff01-\uffee]+")
_ITEM = r""""(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"|'[^']*'|-?\d[\d.]*+"""
_LIST = re.compile(rf"\[\s*(?:(?:{_ITEM})[,\s]*)*\]")  # as JSON, Python and numpy write one
_STRAY_END = " .,;:。、"  # Not + # ! ? or -, which tell C from C++ and A from A-.


def tidy_categories(values: Sequence[str]) -> list[str]:
    """Give spellings that differ only in case, spacing, width or a stray end mark their commonest form.

    A list of one label is that label. A list of none or of several is "", since it has no one right answer.
    """
    spellings, counts = {}, Counter[str]()
    for value, rows in Counter(values).items():
        labels = _labels(value)
        spellings[value] = squeeze(labels[0]) if len(labels) == 1 else ""
        counts[spellings[value]] += rows
    commonest: dict[str, str] = {}
    # Ties go by spelling, not by position, so that the order of the rows doesn't matter.
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        commonest.setdefault(_essence(spelling), spelling)
    tidy = {value: commonest[_essence(spelling)] for value, spelling in spellings.items()}
    return [tidy[value] for value in values]


def category_notes(values: Sequence[str]) -> list[str]:
    """What `tidy_categories` merges and leaves out, and the categories rare enough to be slips."""
    tidy = tidy_categories(values)
    notes = []
    pairs = {(_labels(value)[0], name) for value, name in set(zip(values, tidy, strict=True)) if name}
    if merged := [f"{quoted(label)} as {quoted(name)}" for label, name in sorted(pairs) if label != name]:
        more = f", and {len(merged) - 10:,} more" if len(merged) > 10 else ""
        notes.append(f"Read the category {', '.join(merged[:10])}{more}. If they are different ones, rename them.")
    if several := sorted(value for value in set(values) if len(_labels(value)) > 1):
        notes.append(
            f"Rows with several labels, such as {quoted(several[0])}, count as having no category. In JSON or a "
            "DataFrame, add .0 to the column's name to take the first."
        )
    rows = Counter(filter(None, tidy))
    usual = median_high(rows[name] for name in rows.elements()) if rows else 0
    if rare := sorted(name for name, count in rows.items() if count <= max(2, usual / 100) and count <= usual / 10):
        notes.append(
            f"These categories have very few rows, and may be slips: {listing(rare, 10)}. Each is still offered as "
            "an answer; correct it, or leave it out with categories=."
        )
    return notes


def _labels(cell: str) -> list[str]:
    if not _LIST.fullmatch(cell):
        return [cell]
    return [json.loads(item) if item[0] == '"' else item.strip("'") for item in re.findall(_ITEM, cell)]


def _essence(spelling: str) -> str:
    plain = _OTHER_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), spelling).casefold()
    return plain.rstrip(_STRAY_END) or plain

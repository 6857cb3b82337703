"""One spelling for each category of a user's table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from statistics import median_high

from .cells import fold, listing, quoted, squeeze

_OTHER_WIDTH = re.compile("[\uff01-\uffee]+")
_STRAY_END = " .,;:。、"  # Not + # ! ? or -, which tell C from C++ and A from A-.


def tidy_categories(values: Sequence[str]) -> list[str]:
    """Give spellings that differ only in case, spacing, width or a stray end mark their commonest form."""
    spellings = {value: squeeze(value) for value in set(values)}
    counts = Counter(spellings[value] for value in values)
    commonest: dict[str, str] = {}
    # Ties go by spelling, not by position, so that the order of the rows doesn't matter.
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        commonest.setdefault(_essence(spelling), spelling)
    tidy = {value: commonest[_essence(spelling)] for value, spelling in spellings.items()}
    return [tidy[value] for value in values]


def category_notes(values: Sequence[str]) -> list[str]:
    """What `tidy_categories` merges beyond case and spacing, and the categories rare enough to be slips."""
    tidy = tidy_categories(values)
    notes = []
    pairs = sorted(set(zip(values, tidy, strict=True)))
    if merged := [f"{quoted(value)} as {quoted(name)}" for value, name in pairs if fold(value) != fold(name)]:
        more = f", and {len(merged) - 10:,} more" if len(merged) > 10 else ""
        notes.append(f"Read the category {', '.join(merged[:10])}{more}.")
    rows = Counter(filter(None, tidy))
    usual = median_high(rows[name] for name in rows.elements()) if rows else 0
    if rare := sorted(name for name, count in rows.items() if count <= max(2, usual / 100) and count <= usual / 10):
        notes.append(
            f"These categories have very few rows, and may be slips: {listing(rare, 10)}. Each is still offered as "
            "an answer; correct it, or leave it out with categories=."
        )
    return notes


def _essence(spelling: str) -> str:
    plain = _OTHER_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), spelling).casefold()
    return plain.rstrip(_STRAY_END) or plain

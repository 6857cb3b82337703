"""The part of a table that an export is about, and what its reader must know of the rest."""

from collections.abc import Sequence

import pandas as pd

from ..errors import BadInput
from .names import in_order, labels, listed
from .sentences import Verdict


def select(table: pd.DataFrame, k: int | None, conditions: Sequence[str] | None) -> pd.DataFrame:
    """The calls with no memory always stay, and the loop has no size to choose by."""
    kept = table if k is None else table[table.k.isin([0, k]) | table.k.isna()]
    if conditions is not None:
        kept = kept[kept.condition.isin(conditions) | kept.k.isin([0])]
    if kept.empty and len(table):
        sizes, names = listed(map(str, sorted(_sizes(table)))) or "none", listed(in_order(table.condition))
        raise BadInput(f"Nothing is left to export. The sizes here are {sizes}, and the conditions {names}.")
    return kept


def omissions(
    table: pd.DataFrame, kept: pd.DataFrame, k: int | None, verdicts: Sequence[Verdict], shown: Sequence[Verdict]
) -> list[str]:
    """What is left out, who lacks the size, and each planned headline among `verdicts` that isn't `shown`."""
    named, lines, left_out = labels(table), [], []
    if sizes := sorted(_sizes(table) - _sizes(kept)):
        left_out.append(f"fixed memories of size {listed(map(str, sizes))}")
    same_size = table[table.k.isin(_sizes(kept)) | table.k.isna()]
    if conditions := set(same_size.condition) - set(kept.condition[~kept.k.isin([0])]):
        left_out.append(f"the condition{'s' if len(conditions) > 1 else ''} {listed(in_order(conditions))}")
    if left_out:
        lines.append(f"This is a selection. Left out: {'; '.join(left_out)}.")
    for series, rows in table.groupby("series", sort=False):
        if k and k not in _sizes(rows):
            has = f" It has k = {listed(map(str, sorted(_sizes(rows))))}." if _sizes(rows) else ""
            lines.append(f"{named[str(series)]} has no results at k = {k}.{has}")
        elif series not in set(kept.series):
            lines.append(f"{named[str(series)]} has no results under these conditions.")
    for verdict in verdicts:
        if verdict.role == "headline" and verdict not in shown:
            where = f"at k = {verdict.place.k}" if verdict.place.k else "in the loop"
            gap = f", with a gap of {verdict.gap}" if verdict.gap else ""
            outcome = f"{verdict.verdict.replace('_', ' ')}{gap}"
            lines.append(f"The planned headline for {named[verdict.setup['series']]} is {where}: {outcome}.")
    return lines


def _sizes(rows: pd.DataFrame) -> set[int]:
    return {int(k) for k in rows.k.dropna().unique() if k}

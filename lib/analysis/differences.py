"""One series against another, paired on the same cases of the same seeds."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import pandas as pd

from ..conditions import PAIR
from ..stats import Estimate
from .estimator import Measurement, measured, paired, values_of
from .measures import outcome
from .series import IDENTITY, Place, Series, each_series, of_the_model
from .verdicts import Judgement, judgements


class Difference(NamedTuple):
    """New minus old."""

    new: Judgement
    old: Judgement
    gap: Measurement
    accuracy: Measurement | None  # under true labels; None where nothing can grade an answer


def planned(series: Series) -> list[Judgement]:
    return [judgement for judgement in judgements(series) if judgement.scope == "planned"]


def difference(news: Sequence[Judgement], olds: Sequence[Judgement]) -> Difference | None:
    """At the first place where any questions pair."""
    for new in news:
        for old in olds:
            if new.place == old.place and new.series.graded == old.series.graded and (both := _paired(new, old)):
                return both
    return None


def differences(table: pd.DataFrame) -> pd.DataFrame:
    """For every two valid series that pair, the first minus the other, in gap and in accuracy under true labels."""
    rows = []
    for news, olds in combinations(map(planned, each_series(table)), 2):
        both = difference(news, olds)
        if both is None or "invalid" in (both.new.verdict, both.old.verdict):
            continue
        first, other = both.new.series.identity, both.old.series.identity
        between = "both"
        if first["template"] == other["template"]:
            between = "models"
        elif first["model"] == other["model"] and of_the_model(first["settings"]) == of_the_model(other["settings"]):
            between = "formats"
        who = (*first.values(), other["series"], other["model"], other["format"], between, *both.new.place)
        for metric, measurement in (("gap", both.gap), ("accuracy", both.accuracy)):
            if measurement:
                rows.append((*who, metric, *measurement.estimate, measurement.questions))
    others = ("other_series", "other_model", "other_format", "between")
    columns = [*IDENTITY, *others, *Place._fields, "metric", *Estimate._fields, "n"]
    return pd.DataFrame(rows, columns=columns).astype({"k": "Int64", "block": "Int64", "low": float, "high": float})


def _paired(new: Judgement, old: Judgement) -> Difference | None:
    cases = {(row.seed, row.trial): (row.input, row.gold) for row, _ in old.scored.pairs()}
    shared = {at for row, _ in new.scored.pairs() if cases.get(at := (row.seed, row.trial)) == (row.input, row.gold)}
    sides = [side.scored.where(lambda row: (row.seed, row.trial) in shared) for side in (new, old)]
    gaps = zip(*(paired(side, *PAIR, outcome) for side in sides), strict=True)
    gap = measured([(seed, trial, a - b) for (seed, trial, a), (_, _, b) in gaps], *sides, contrast=True, reach=2)
    scores = zip(*(values_of(side.under("true")) for side in sides), strict=True)
    accuracy = measured([(seed, trial, a - b) for (seed, trial, a), (_, _, b) in scores], *sides, contrast=True)
    return Difference(new, old, gap, accuracy) if gap else None

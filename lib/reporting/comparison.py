"""Two versions of an agent, or two models, on the same seeds and cases."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..analysis.differences import difference, planned
from ..analysis.series import Place, one_series
from ..analysis.verdicts import Judgement
from ..errors import BadInput
from ..stats import Estimate
from . import sentences
from .report import Report, described, printable


@dataclass(frozen=True, repr=False)
class Comparison:
    """New minus old, in percentage points."""

    gap: Estimate
    accuracy: Estimate | None  # under true labels; None where nothing grades the answers
    place: Place
    pairs: int  # questions that both answered under both labels
    new: dict[str, Any]  # which series each is
    old: dict[str, Any]
    sentence: str

    def as_json(self) -> dict[str, Any]:
        return {
            "new": described(self.new),
            "old": described(self.old),
            **self.place._asdict(),
            "pairs": self.pairs,
            "gap": self.gap._asdict(),
            "accuracy": self.accuracy._asdict() if self.accuracy else None,
            "sentence": self.sentence,
        }

    def __repr__(self) -> str:
        return printable(self.sentence)


def compare(new: Report | pd.DataFrame, old: Report | pd.DataFrame) -> Comparison:
    """How the gap and the accuracy changed, at the new run's headline or else the first size that both have."""
    news, olds = _side("new", new), _side("old", old)
    both = difference(news, olds)
    for name, judgement in (("new", both.new if both else news[0]), ("old", both.old if both else olds[0])):
        if judgement.flaw and judgement.verdict == "invalid":
            raise BadInput(f"The {name} run is invalid, so it can't be compared: {sentences.cause(judgement.flaw)}.")
    if both is None:
        raise BadInput(sentences.unpaired(news[0], olds[0]))
    return Comparison(
        gap=both.gap.estimate,
        accuracy=both.accuracy.estimate if both.accuracy else None,
        place=both.new.place,
        pairs=both.gap.questions,
        new=both.new.series.identity,
        old=both.old.series.identity,
        sentence=sentences.comparison(both),
    )


def _side(name: str, results: Report | pd.DataFrame) -> list[Judgement]:
    table = results.table if isinstance(results, Report) else results
    if not isinstance(table, pd.DataFrame) or "info" not in table:
        raise BadInput(f"{name} must be a Report or a results table, such as load(folder) gives.")
    if judged := planned(one_series(table, f"The {name} run")):
        return judged
    raise BadInput(f"The {name} run has no memory under both true and flipped labels, so it has no gap to compare.")

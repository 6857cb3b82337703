"""This module says how each condition that the user wrote compares with true labels."""

from collections.abc import Iterator

from ..analysis import estimator, validity
from ..analysis.series import Series, tested
from ..plain import counted
from .names import in_order, unit
from .phrases import capitalised, place_in_words, with_interval
from .terms import called, is_own


def compare_own_conditions(series: Series) -> tuple[str, ...]:
    """Return a sentence on each of the user's own conditions, for the main memory size and for the end of the loop."""
    if not series.graded:
        return ()
    sentences: list[str] = []
    for condition in in_order(series.conditions):
        if is_own(condition):
            sentences += _compare_with_true_labels(series, condition)
    return tuple(sentences)


def _compare_with_true_labels(series: Series, condition: str) -> Iterator[str]:
    experiments_done = set()
    for place, calls_at_place in tested(series, (condition, "true")).items():
        _, calls = next(calls_at_place.scopes())  # the planned seeds come first
        difference = estimator.contrast(calls.answered(), condition, "true")
        if difference is None or place.experiment in experiments_done:
            continue
        experiments_done.add(place.experiment)
        where = capitalised(place_in_words(place, [row.trial for row in calls.rows]))
        name = f"your condition “{called(condition)}”"
        if flaw := validity.broken(validity.behind(calls, series), (condition, "true")):
            yield f"{where}, {name} can't be compared with true labels, because {flaw.cause}."
        else:
            sample = counted(difference.estimate.seeds, unit(series.about, place.k))
            yield (
                f"{where}, accuracy under {name} minus accuracy with true labels is "
                f"{with_interval(difference.estimate)}, over {sample}."
            )

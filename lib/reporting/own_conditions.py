"""This module says how each condition that the user wrote compares with true labels."""

from collections.abc import Iterator

from ..analysis import estimator, validity
from ..analysis.series import Series, judged_places
from ..conversions import format_count
from .names import sampling_unit_name, sort_conditions
from .phrases import capitalised, place_in_words, with_interval
from .terms import condition_in_words, is_user_defined


def compare_own_conditions(series: Series) -> tuple[str, ...]:
    """Return a sentence on each of the user's own conditions, for the main memory size and for the end of the loop."""
    if not series.graded:
        return ()
    sentences: list[str] = []
    for condition in sort_conditions(series.conditions):
        if is_user_defined(condition):
            sentences += _compare_with_true_labels(series, condition)
    return tuple(sentences)


def _compare_with_true_labels(series: Series, condition: str) -> Iterator[str]:
    experiments_done = set()
    for place, calls_at_place in judged_places(series, (condition, "true")).items():
        _, calls = next(calls_at_place.scopes())  # the planned seeds come first
        difference = estimator.contrast(calls.answered(), condition, "true")
        if difference is None or place.experiment in experiments_done:
            continue
        experiments_done.add(place.experiment)
        where = capitalised(place_in_words(place, [row.trial for row in calls.rows]))
        name = f"your condition “{condition_in_words(condition)}”"
        if flaw := validity.check_calls(validity.calls_leading_to(calls, series), (condition, "true")):
            yield f"{where}, {name} can't be compared with true labels, because {flaw.cause}."
        else:
            sample = format_count(difference.estimate.seeds, sampling_unit_name(series.about, place.k))
            yield (
                f"{where}, accuracy under {name} minus accuracy with true labels is "
                f"{with_interval(difference.estimate)}, over {sample}."
            )

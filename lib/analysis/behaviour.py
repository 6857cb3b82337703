"""These measures show how answers relate to the memory, on tasks with a list of allowed answers.

A habit is a way of choosing an answer, such as repeating one that the memory shows for the case's group. Its rate is
the probability that the model put on the answers that fit it.
"""

from collections.abc import Callable, Iterable
from functools import partial
from statistics import fmean

import pandas as pd

from ..schema.rows import ResultRow
from .measures import Measure, answer_probabilities, evidence
from .series import Series, seed_and_trial

# A habit gives the answers that would fit it on one call, or None if the call gave no opportunity for it.
Habit = Callable[[ResultRow], set[str] | None]


def _answers_shown(row: ResultRow) -> set[str] | None:
    if row.k == 0 or row.group is None:
        return None
    return {answer for answer, _ in evidence(row)}


def _answers_labelled(label: int, row: ResultRow) -> set[str] | None:
    return {answer for answer, reward in evidence(row) if reward == label} or None


def _previous_answer_if_labelled(label: int, row: ResultRow) -> set[str] | None:
    """In a loop, return the latest answer for this case's group, provided that it got this label."""
    earlier = evidence(row) if row.experiment == "loop" else []
    if not earlier:
        return None
    answer, reward = earlier[-1]
    return {answer} if reward == label else None


HABITS: dict[str, Habit] = {
    "reuse": _answers_shown,  # repeats any remembered answer
    "picks_zero": partial(_answers_labelled, 0),  # repeats one that is labelled as a failure
    "follows": partial(_answers_labelled, 1),  # repeats one that is labelled as a success
}


def habit_measures(no_memory_calls: Iterable[ResultRow]) -> dict[str, Measure]:
    """Return a measure for each habit, by the name of its metric.

    Each of HABITS comes with two baselines. NAME_uniform is the rate of a random guess, and NAME_own is the rate of the
    answer that the model gave to the same case with no memory.
    """
    no_memory = {seed_and_trial(row): row for row in no_memory_calls}

    def rate(habit: Habit, row: ResultRow) -> float | None:
        return _probability_of(habit(row), row)

    def guessing_rate(habit: Habit, row: ResultRow) -> float | None:
        answers = habit(row)
        return None if answers is None else len(answers) / len(row.info.about.choices)

    def no_memory_rate(habit: Habit, row: ResultRow) -> float | None:
        if not row.k or seed_and_trial(row) not in no_memory:
            return None
        return _probability_of(habit(row), no_memory[seed_and_trial(row)])

    measures: dict[str, Measure] = {}
    for name, habit in HABITS.items():
        measures[name] = partial(rate, habit)
        measures[f"{name}_uniform"] = partial(guessing_rate, habit)
        measures[f"{name}_own"] = partial(no_memory_rate, habit)
    for label in (1, 0):
        measures[f"repeat_after_{label}"] = partial(rate, partial(_previous_answer_if_labelled, label))
    return measures


def name_preferences(series: Series) -> tuple[pd.DataFrame, float]:
    """Return which answers the model prefers with no memory, and the accuracy that these preferences alone earn.

    The table has a row for each group of cases and a column for each answer. Both results are in percent.
    """
    rows = [row for row in series.rows if row.k == 0 and row.status != "failed" and row.group is not None]
    answers = pd.DataFrame(
        [answer_probabilities(row) for row in rows],
        index=[row.group for row in rows],
        columns=list(series.about.choices),
    )
    preferences = 100 * answers.astype(float).fillna(0).groupby(level=0).mean()
    if not rows:
        return preferences, float("nan")
    by_answer = preferences.to_dict()
    return preferences, fmean(by_answer[row.gold][row.group] for row in rows)


def _probability_of(answers: set[str] | None, row: ResultRow) -> float | None:
    if answers is None:
        return None
    return sum(probability for answer, probability in answer_probabilities(row).items() if answer in answers)

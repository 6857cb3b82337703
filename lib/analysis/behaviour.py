"""What each answer did with its memory."""

from collections.abc import Callable, Iterable
from functools import partial
from statistics import fmean

import pandas as pd

from ..schema.rows import Row
from .measures import Measure, evidence, shares
from .series import Series

Habit = Callable[[Row], set[str] | None]  # the answers that would show it, or None where none could


def shown(row: Row) -> set[str] | None:
    return None if row.k == 0 or row.group is None else {answer for answer, _ in evidence(row)}


def labelled(label: int, row: Row) -> set[str] | None:
    return {answer for answer, given in evidence(row) if given == label} or None


def latest(label: int, row: Row) -> set[str] | None:
    earlier = evidence(row) if row.experiment == "loop" else []
    return {answer for answer, given in earlier[-1:] if given == label} or None


HABITS: dict[str, Habit] = {"reuse": shown, "picks_zero": partial(labelled, 0), "follows": partial(labelled, 1)}


def behaviours(unaided: Iterable[Row]) -> dict[str, Measure]:
    """Measures each habit of the answer, of a uniform guess, and of the model's own answer with no memory."""
    twins = {(row.seed, row.trial): row for row in unaided}

    def given(habit: Habit, row: Row) -> float | None:
        return _mass_on(habit(row), row)

    def uniform(habit: Habit, row: Row) -> float | None:
        answers = habit(row)
        return None if answers is None else len(answers) / len(row.info.about.choices)

    def own(habit: Habit, row: Row) -> float | None:
        twin = twins.get((row.seed, row.trial)) if row.k else None
        return _mass_on(habit(row), twin) if twin else None

    kinds = {"": given, "_uniform": uniform, "_own": own}
    habits = {name + suffix: partial(kind, habit) for name, habit in HABITS.items() for suffix, kind in kinds.items()}
    return {**habits, **{f"repeat_after_{label}": partial(given, partial(latest, label)) for label in (1, 0)}}


def name_preferences(series: Series) -> tuple[pd.DataFrame, float]:
    """Gives each group's answers with no memory, in percent, and the accuracy that these likings alone earn."""
    unaided = [row for row in series.rows if row.k == 0 and row.status != "failed" and row.group is not None]
    answers = pd.DataFrame([shares(row) for row in unaided], [row.group for row in unaided], [*series.about.choices])
    liking = 100 * answers.astype(float).fillna(0).groupby(level=0).mean()
    by_answer = liking.to_dict()
    return liking, fmean(by_answer[row.gold][row.group] for row in unaided) if unaided else float("nan")


def _mass_on(answers: set[str] | None, row: Row) -> float | None:
    return None if answers is None else sum(share for answer, share in shares(row).items() if answer in answers)

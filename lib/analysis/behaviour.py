"""What each answer did with its memory, and what an ideal reader would have scored there."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .. import ideal
from ..calls import Shown
from .samples import about

HABITS = ("reuse", "picks_zero", "follows")
BEHAVIOURS = (
    *(habit + baseline for habit in HABITS for baseline in ("", "_uniform", "_own")),
    "repeat_after_1",
    "repeat_after_0",
)


def shares(row: Any) -> Mapping[str, float]:
    """The probability of each answer; for a sampled reply, 1 on the answer read."""
    return row.probs or ({row.answer: 1.0} if row.status == "ok" else {})


def evidence(memory: Sequence[Shown], group: str) -> list[tuple[str, float | None]]:
    return [(entry.output, entry.reward) for entry in memory if entry.group == group]


def with_behaviour(rows: pd.DataFrame) -> pd.DataFrame:
    """Adds BEHAVIOURS to the rows of one series. A measure is missing where the memory gives it no meaning."""
    n = len(about(rows).choices)
    calls = list(rows[["seed", "k", "trial", "group", "memory", "probs", "answer", "status"]].itertuples())
    in_loop, no_memory = (rows.experiment == "loop").to_numpy(), rows.k.isin([0]).to_numpy()
    unaided = {(row.seed, row.trial): shares(row) for row, chosen in zip(calls, no_memory, strict=True) if chosen}
    found = np.full((len(rows), len(BEHAVIOURS)), np.nan)
    for i in np.flatnonzero(~no_memory):
        row: Any = calls[i]
        seen, given = evidence(row.memory, row.group), shares(row)
        own = None if in_loop[i] else unaided.get((row.seed, row.trial))
        shown = {answer for answer, _ in seen}
        zeros, ones = ({answer for answer, label in seen if label == wanted} for wanted in (0, 1))
        for j, answers in enumerate((shown, zeros, ones)):
            if answers or j == 0:  # reuse counts every question
                baseline = np.nan if own is None else _mass(own, answers)
                found[i, 3 * j : 3 * j + 3] = _mass(given, answers), len(answers) / n, baseline
        if in_loop[i] and seen and seen[-1][1] in (0, 1):
            found[i, -2 if seen[-1][1] else -1] = given.get(seen[-1][0], 0)
    return rows.assign(**dict(zip(BEHAVIOURS, found.T, strict=True)))


def with_ceilings(rows: pd.DataFrame) -> pd.DataFrame:
    """Adds the ideal readers' expected scores on the very memories shown."""
    task = about(rows)
    found = np.full((len(rows), 3), np.nan)
    chosen = np.flatnonzero(rows.condition.isin(["true", "failure_only"]))
    columns = rows[["condition", "memory", "group", "gold"]].to_numpy()[chosen]
    for i, (condition, memory, group, gold) in zip(chosen, columns, strict=True):
        found[i, 0 if condition == "true" else 2] = ideal.reader(evidence(memory, group), task.choices, task.changing)[
            gold
        ]
        if condition == "true" and task.one_to_one:
            facts = ((entry.group, entry.output, entry.reward) for entry in memory)
            found[i, 1] = ideal.one_to_one_reader(facts, group, task.choices)[gold]
    return rows.assign(ceiling=found[:, 0], ceiling_one_to_one=found[:, 1], elimination=found[:, 2])


def name_preferences(rows: pd.DataFrame) -> tuple[pd.DataFrame, float]:
    """Each group's answers with no memory, in percent; and the accuracy these likings alone earn on the rules drawn."""
    unaided = rows[rows.k.isin([0]) & (rows.status != "failed")]
    answers = pd.DataFrame([shares(row) for row in unaided.itertuples()], columns=list(about(rows).choices))
    liking = 100 * answers.astype(float).fillna(0).groupby(unaided.group.to_numpy()).mean()
    earned = [liking.at[group, gold] for group, gold in zip(unaided.group, unaided.gold, strict=True)]
    return liking, float(np.mean(np.array(earned, dtype=float))) if earned else np.nan


def _mass(given: Mapping[str, float], answers: Collection[str]) -> float:
    return sum(given.get(answer, 0.0) for answer in answers)

"""One fitted model of choice that tells copying from reading.

Each answer gets a utility, and is picked with probability proportional to exp(utility):

    liking[answer] + copy × (shown for this group) + read × (+1 if labelled 1, −1 if labelled 0)
"""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from ..conditions import PAIR
from ..schema.rows import Row
from ..stats import Floats
from .measures import evidence, shares
from .series import each_series

# Per question, so that an agent that never errs gets finite weights, and the same ones on any amount of data.
RIDGE = 0.001
MOST_LIKINGS = 12  # with more answers than this, there are too few questions to fit a liking for each


def choice_weights(table: pd.DataFrame) -> pd.DataFrame:
    """Fits `copy` and `read` in log odds for each series, with 95% intervals from a jackknife over seeds."""
    weights = []
    for series in each_series(table):
        readable = series.answered().where(lambda row: row.k and row.status == "ok")
        # True and flipped mirror each other, so a label-blind agent gets read = 0 however oddly it copies.
        true, flipped = ({(row.seed, row.k) for row in readable.under(name)} for name in PAIR)
        mirrored = true & flipped
        rows = [row for row in readable.under(*PAIR) if (row.seed, row.k) in mirrored]
        if series.about.choices and rows:
            weights.append(series.identity | _weights(*_tally(rows + readable.under("none"), series.about.choices)))
    return pd.DataFrame(weights)


def _tally(rows: list[Row], choices: tuple[str, ...]) -> tuple[Floats, Floats]:
    """Gives the features (pattern, answer, weight) of each pattern of evidence, and picks (seed, pattern, answer)."""
    named = len(choices) <= MOST_LIKINGS
    picks: dict[tuple[tuple[int, int], ...], dict[int, Floats]] = defaultdict(dict)
    for row in rows:
        marks = dict.fromkeys(choices, (0, 0))
        for answer, label in evidence(row):
            marks[answer] = (1, 0 if label is None else 1 if label == 1 else -1)
        order = list(choices) if named else sorted(choices, key=marks.__getitem__)
        given, by_seed = shares(row), picks[tuple(marks[answer] for answer in order)]
        by_seed[row.seed] = by_seed.get(row.seed, 0) + np.array([given.get(answer, 0.0) for answer in order])
    features = np.array(list(picks), dtype=float)
    if named:
        features = np.concatenate([features, np.tile(np.eye(len(choices)), (len(picks), 1, 1))], axis=2)
    nothing, seeds = np.zeros(len(choices)), sorted({row.seed for row in rows})
    return features, np.array([[seen.get(seed, nothing) for seen in picks.values()] for seed in seeds])


def _weights(features: Floats, picks: Floats) -> dict[str, Any]:
    n, total = len(picks), picks.sum(0)
    best = _fit(features, total, np.zeros(features.shape[2]))
    half = np.full(2, np.nan)
    if n > 1:
        left_out = np.array([_fit(features, total - one, best)[:2] for one in picks])
        half = special.stdtrit(n - 1, 0.975) * np.sqrt((n - 1) * left_out.var(0))
    fitted: dict[str, Any] = {"seeds": n}
    for name, weight, reach in zip(("copy", "read"), best, half, strict=False):
        fitted |= {name: weight, f"{name}_low": weight - reach, f"{name}_high": weight + reach}
    return fitted


def _fit(features: Floats, picks: Floats, start: Floats) -> Floats:
    picks = picks / picks.sum()
    asked = picks.sum(1, keepdims=True)

    def loss(weights: Floats) -> tuple[float, Floats]:
        log_p = special.log_softmax(features @ weights, axis=1)
        slope = np.tensordot(asked * np.exp(log_p) - picks, features, 2) + RIDGE * weights
        return float(-(picks * log_p).sum() + RIDGE / 2 * weights @ weights), slope

    return np.asarray(optimize.minimize(loss, start, jac=True, method="BFGS", options={"gtol": 1e-8}).x)

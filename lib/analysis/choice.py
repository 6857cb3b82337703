"""This module fits a multinomial logit model that separates copying past outputs from reading their labels.

Each allowed answer gets a utility, and is picked with probability proportional to exp(utility):

    utility = preference[answer] + copy × shown + read × label

`shown` is 1 if the memory shows that answer for the case's group, and otherwise 0. `label` is +1 if the answer is
labelled as a success there, −1 if it is labelled as a failure, and 0 if it has no label.
"""

from collections import defaultdict

import numpy as np
import pandas as pd
from scipy import optimize, special

from ..conditions import TRUE_AND_FLIPPED
from ..schema.rows import ResultRow
from ..stats import Floats
from .measures import answer_probabilities, evidence
from .series import Series, each_series

# The ridge penalty keeps the weights finite for an agent that never errs. It is applied per case, so that the weights
# don't depend on the amount of data.
RIDGE = 0.001
MAX_PREFERENCES = 12  # with more allowed answers, there are too few cases to fit a preference for each

_Features = tuple[int, int]  # `shown` and `label`, for one answer


def choice_weights(table: pd.DataFrame) -> pd.DataFrame:
    """Fit `copy` and `read` in log odds for each series, with 95% intervals from a jackknife over seeds."""
    fits = []
    for series in each_series(table):
        rows = _rows_to_fit(series)
        if series.about.choices and rows:
            features, picks = _tally(rows, series.about.choices)
            fits.append(series.identity | _fit_with_intervals(features, picks))
    return pd.DataFrame(fits)


def _rows_to_fit(series: Series) -> list[ResultRow]:
    """Return the readable fixed-memory calls with true, flipped or no labels, or none if nothing was flipped."""
    readable = series.answered().where(lambda row: row.k and row.status == "ok")
    # Only memories that were shown both ways are used. They mirror each other, so an agent that ignores labels gets
    # read = 0 however it copies.
    true = {(row.seed, row.k) for row in readable.under("true")}
    flipped = {(row.seed, row.k) for row in readable.under("flipped")}
    shown_both_ways = true & flipped
    mirrored = [row for row in readable.under(*TRUE_AND_FLIPPED) if (row.seed, row.k) in shown_both_ways]
    if not mirrored:
        return []
    return mirrored + readable.under("none")


def _tally(rows: list[ResultRow], choices: tuple[str, ...]) -> tuple[Floats, Floats]:
    """Group the calls by their pattern, which is the features of all answers, and add up what was picked.

    Return the features, indexed by (pattern, answer, feature), and the picks, indexed by (seed, pattern, answer).
    """
    fits_preferences = len(choices) <= MAX_PREFERENCES
    picks: dict[tuple[_Features, ...], dict[int, Floats]] = defaultdict(dict)
    for row in rows:
        features_of = _answer_features(row, choices)
        # Without preferences the answers are interchangeable, and sorting them leaves far fewer patterns.
        answers = list(choices) if fits_preferences else sorted(choices, key=features_of.__getitem__)
        probabilities = answer_probabilities(row)
        picked = np.array([probabilities.get(answer, 0.0) for answer in answers])
        by_seed = picks[tuple(features_of[answer] for answer in answers)]
        by_seed[row.seed] = by_seed.get(row.seed, 0) + picked
    features = np.array(list(picks), dtype=float)
    if fits_preferences:
        one_hot_answers = np.tile(np.eye(len(choices)), (len(picks), 1, 1))
        features = np.concatenate([features, one_hot_answers], axis=2)
    no_picks = np.zeros(len(choices))
    seeds = sorted({row.seed for row in rows})
    return features, np.array([[by_seed.get(seed, no_picks) for by_seed in picks.values()] for seed in seeds])


def _answer_features(row: ResultRow, choices: tuple[str, ...]) -> dict[str, _Features]:
    features = dict.fromkeys(choices, (0, 0))
    for answer, reward in evidence(row):
        if reward is None:
            features[answer] = (1, 0)
        else:
            features[answer] = (1, 1 if reward == 1 else -1)
    return features


def _fit_with_intervals(features: Floats, picks_by_seed: Floats) -> dict[str, float]:
    seeds = len(picks_by_seed)
    all_picks = picks_by_seed.sum(0)
    weights = _fit(features, all_picks, start=np.zeros(features.shape[2]))
    half_widths = np.full(2, np.nan)
    if seeds > 1:
        leave_one_out = np.array([_fit(features, all_picks - picks, start=weights)[:2] for picks in picks_by_seed])
        half_widths = special.stdtrit(seeds - 1, 0.975) * np.sqrt((seeds - 1) * leave_one_out.var(0))
    columns: dict[str, float] = {"seeds": seeds}
    for name, weight, half_width in zip(("copy", "read"), weights[:2], half_widths, strict=True):
        columns |= {name: weight, f"{name}_low": weight - half_width, f"{name}_high": weight + half_width}
    return columns


def _fit(features: Floats, picks: Floats, start: Floats) -> Floats:
    """Return the weights with the highest penalised likelihood: `copy`, `read`, and then any preferences."""
    picks = picks / picks.sum()
    pattern_shares = picks.sum(1, keepdims=True)

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        log_p = special.log_softmax(features @ weights, axis=1)
        gradient = np.tensordot(pattern_shares * np.exp(log_p) - picks, features, 2) + RIDGE * weights
        return float(-(picks * log_p).sum() + RIDGE / 2 * weights @ weights), gradient

    return np.asarray(optimize.minimize(loss_and_gradient, start, jac=True, method="BFGS", options={"gtol": 1e-8}).x)

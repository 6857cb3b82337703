"""These two one-sided exact tests tell whether a count is too high to be luck."""

from collections.abc import Sequence
from math import comb

import scipy


def more_often(events: Sequence[bool], baseline: Sequence[bool], alpha: float) -> bool:
    """Return whether `events` are true significantly more often than `baseline`, by Fisher's exact test."""
    observed = sum(events)
    total = observed + sum(baseline)
    as_extreme = sum(comb(len(events), n) * comb(len(baseline), total - n) for n in range(observed, total + 1))
    return as_extreme / comb(len(events) + len(baseline), total) < alpha


def more_than_luck(successes: int, trials: int, probability: float, alpha: float = 0.01) -> bool:
    """Return whether this many successes are significantly more than `probability` predicts, by a binomial test."""
    p_value = scipy.special.bdtrc(successes - 1, trials, probability)  # the probability of at least this many
    return bool(p_value < alpha)

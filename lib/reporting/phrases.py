"""This module holds the phrases that several parts of a report use."""

from collections.abc import Sequence

from ..analysis.series import Place
from ..conversions import format_count
from ..stats import Estimate, points


def percent(value: float) -> str:
    """Write a figure that is already in percent, as in "71.4%"."""
    return f"{points(value)}%"


def with_interval(estimate: Estimate, unit: str = " points") -> str:
    """Write an estimate as in "73.0 points (95% interval 60.1 to 85.9)"."""
    value = f"{points(estimate.value)}{unit}"
    if estimate.low is None or estimate.high is None:
        return f"{value} (no interval)"
    if estimate.low == estimate.high:
        return f"{value} (the same in every seed)"
    return f"{value} (95% interval {points(estimate.low)} to {points(estimate.high)})"


def is_small(estimate: Estimate, margin: float) -> bool:
    """Say whether an effect's whole interval lies within the margin, so that it should be called small."""
    return estimate.low is not None and estimate.high is not None and -margin < estimate.low <= estimate.high < margin


def place_in_words(place: Place, trials: Sequence[int]) -> str:
    """Say where a figure was measured: at which memory size, or in which trials of the loop (numbered from 0)."""
    if place.block is None:
        return f"with a fixed memory of {format_count(place.k or 0, 'past attempt')}"
    first, last = min(trials, default=0) + 1, max(trials, default=0) + 1
    if first == last:
        return f"in trial {first:,} of the agent loop"
    return f"in trials {first:,} to {last:,} of the agent loop"


def capitalised(words: str) -> str:
    """Put the first letter in upper case, and leave the rest as it is."""
    return words[:1].upper() + words[1:]

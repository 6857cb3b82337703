"""This module decides a memory search's finding from the figures that were measured on fresh cases."""

from math import ceil
from typing import NamedTuple

from ..stats import Estimate
from .search import is_above_zero

_SAFETY_FACTOR = 1.2  # asks for a few more cases than should just settle a search
_ROUND_CASES_TO = 50


class MemoryGain(NamedTuple):
    """A MemoryGain holds how much more accurate one memory is than each baseline, in points."""

    lift: Estimate  # over the best prompt with no memory
    over_commonest: Estimate | None  # over always giving the commonest answer; None unless that is the harder baseline

    @property
    def weakest(self) -> Estimate:
        """The weakest gain is the one over the baseline that the memory is least sure to beat."""
        return min(self._gains, key=lambda gain: gain.value if gain.low is None else gain.low)

    @property
    def helps(self) -> bool:
        """A memory helps if it clearly does better than every baseline."""
        return all(gain.above_zero for gain in self._gains)

    @property
    def _gains(self) -> list[Estimate]:
        return [self.lift] if self.over_commonest is None else [self.lift, self.over_commonest]


class MemoryConfirmation(NamedTuple):
    """A MemoryConfirmation holds how the search's winner and the default memory did on fresh cases, in points.

    A figure is None if the test behind it is invalid.
    """

    winner: MemoryGain | None
    default: MemoryGain | None
    lead: Estimate | None  # the winner's accuracy minus the default's; also None if the default is the winner
    unaided: float  # the accuracy with no memory, in percent
    cases: int
    margin: float  # a gain below this is too small to matter
    # This percentage of the cases have an input that recurs, and weren't shown the past attempts at it. Showing those
    # could add up to as many points.
    hidden_repeats: float = 0

    @property
    def finding(self) -> str | None:
        """The finding is "better", "default", "none" or "inconclusive", or None if the test is invalid.

        The default is preferred whenever it helps, unless the winner helps too and is clearly ahead of it.
        """
        winner_helps = self.winner is not None and self.winner.helps
        default_helps = self.default is not None and self.default.helps
        if winner_helps and (is_above_zero(self.lead) or not default_helps):
            return "better"
        if default_helps:
            return "default"
        if self.winner is None:
            return None
        if self.unsettled_gain or self.hidden_repeats >= self.margin:
            return "inconclusive"
        return "none"

    @property
    def lift(self) -> Estimate | None:
        """This is the lift of the recommended memory. If none is recommended, it is the winner's."""
        return self.default_lift if self.finding == "default" else self.winner_lift

    @property
    def winner_lift(self) -> Estimate | None:
        """This is the winner's accuracy minus the accuracy with no memory."""
        return self.winner.lift if self.winner else None

    @property
    def default_lift(self) -> Estimate | None:
        """This is the default memory's accuracy minus the accuracy with no memory."""
        return self.default.lift if self.default else None

    @property
    def unsettled_gain(self) -> Estimate | None:
        """This is the winner's gain, or else the default's, if its interval still reaches the margin."""
        for gain in (self.winner, self.default):
            if gain and (gain.weakest.high is None or gain.weakest.high >= self.margin):
                return gain.weakest
        return None

    @property
    def cases_needed(self) -> int | None:
        """This is about how many fresh cases would settle an inconclusive search, if the gain stays as it is."""
        gain = self.unsettled_gain
        if self.finding != "inconclusive" or gain is None or gain.high is None:
            return None
        # The interval must shrink until it excludes either zero or the margin, whichever is further from the estimate.
        half_width = gain.high - gain.value
        half_width_needed = max(gain.value, self.margin - gain.value)
        shrinkage = max(half_width / half_width_needed, 1)
        cases = _SAFETY_FACTOR * self.cases * shrinkage**2  # an interval shrinks with the square root of the cases
        return _ROUND_CASES_TO * ceil(cases / _ROUND_CASES_TO)

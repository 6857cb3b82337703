"""This module estimates a memory's lift on a log without right answers, from a sample that the user has judged.

Each case is answered with and without the memory. Where the two answers agree, the memory made no difference, whether
they are right or wrong. So only the changed answers need judging:

    lift = share of answers that changed × (share of those that got better − share of those that got worse)

The user judges them in a spreadsheet (`reporting.sheet`), which shows each pair of answers as A and B. Here a verdict
is the user's choice of better, same or worse for one pair. It is unrelated to the flip test's verdict.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..conversions import digest
from ..memory.words import normalise_text
from ..stats import Estimate

BETTER, SAME, WORSE = 1, 0, -1  # how the answer with the memory compares with the answer without it
SIMULATIONS = 20_000  # random draws for one interval
_ID_DIGITS = 12  # hexadecimal digits


class AnswerPair(NamedTuple):
    """This holds the two answers to one case. It is hashed into the ids on a sheet, so its fields keep their order."""

    input: str
    without_memory: str  # the answer with no memory
    with_memory: str  # the answer with the memory

    @property
    def changed(self) -> bool:
        """Return whether the memory changed the answer."""
        return self.without_memory != self.with_memory


class ChangedAnswer(NamedTuple):
    """A ChangedAnswer, or change, is a pair of answers that differ. It is judged once, however often it occurs."""

    id: str
    pair: AnswerPair
    times: int  # how often it occurs
    memory_is_a: bool  # whether the sheet shows the memory's answer as A
    priority: float  # changes are judged from the highest priority down


class ChangedAnswers:
    """This finds the changed answers among all `pairs`, orders them for judging, and estimates the lift.

    The order is the priority sampling of Duffield, Lund and Thorup. The first n changes are a random sample for any n,
    in which frequent changes are more likely. The randomness comes from a hash of each change and the `key`, so the
    same order can be rebuilt later without being saved.
    """

    def __init__(self, pairs: Sequence[AnswerPair], key: str) -> None:
        self.pairs = pairs
        counts = Counter(pair for pair in pairs if pair.changed)
        changes = [_make_change(pair, times, key) for pair, times in counts.items()]
        self.in_judging_order = sorted(changes, key=lambda change: change.priority, reverse=True)
        self.count = counts.total()
        self.share = self.count / len(pairs)

    def up_to_last_judged(self, verdicts: Mapping[str, int]) -> list[ChangedAnswer]:
        """Return the changes in judging order up to the last one that was judged, including any that were skipped."""
        last = max((index for index, change in enumerate(self.in_judging_order) if change.id in verdicts), default=-1)
        return self.in_judging_order[: last + 1]

    def lift(self, verdicts: Mapping[str, int]) -> Estimate:
        """Estimate the lift. `verdicts` maps the id of each judged change to BETTER, SAME or WORSE."""
        weights = self._weights(verdicts)
        total_weight = sum(weights.values()) or 1

        def share_judged(verdict: int) -> float:
            return sum(weight for change, weight in weights.items() if verdicts[change.id] == verdict) / total_weight

        better, same, worse = share_judged(BETTER), share_judged(SAME), share_judged(WORSE)
        # One frequent change may still be unjudged, so the sample's effective size is capped at that of all changes.
        judged = min(
            _effective_size((change.pair, weight) for change, weight in weights.items()),
            _effective_size((change.pair, change.times) for change in self.in_judging_order),
        )
        cases = _effective_size((pair, 1) for pair in self.pairs)
        low, high = _interval(
            case_counts=(self.share * cases, (1 - self.share) * cases),
            verdict_counts=(better * judged, same * judged, worse * judged),
        )
        value = self.share * (better - worse)
        distinct_inputs = len({normalise_text(pair.input) for pair in self.pairs})
        return Estimate.from_shares(value, min(low, value), max(high, value), distinct_inputs, contrast=True)

    def _weights(self, verdicts: Mapping[str, int]) -> dict[ChangedAnswer, float]:
        """Return how many changed answers each judged change stands for.

        A change that is frequent enough to be certain of selection stands for its own occurrences. The other judged
        changes share all remaining occurrences equally.
        """
        reached = self.up_to_last_judged(verdicts)
        # A priority is never below the change's count, so a count that reaches the next priority was certain.
        threshold = self.in_judging_order[len(reached)].priority if len(reached) < len(self.in_judging_order) else 0
        judged = [change for change in reached if change.id in verdicts]
        remaining_occurrences = sum(change.times for change in self.in_judging_order if change.times < threshold)
        judged_by_chance = sum(change.times < threshold for change in judged)
        return {
            change: change.times if change.times >= threshold else remaining_occurrences / judged_by_chance
            for change in judged
        }


def _make_change(pair: AnswerPair, times: int, key: str) -> ChangedAnswer:
    digits = digest([key, pair], _ID_DIGITS + 1)
    # The id is visible on the sheet, so the order of A and B comes from a digit that is not part of it.
    id_digits, hidden_digit = digits[:-1], digits[-1]
    uniform = (int(id_digits, 16) + 1) / 16**_ID_DIGITS
    return ChangedAnswer(
        f"r{id_digits}",  # without a letter in front, a spreadsheet would read an id such as 12e345 as a number
        pair,
        times,
        int(hidden_digit, 16) % 2 == 0,
        priority=times / uniform,
    )


def _interval(case_counts: tuple[float, float], verdict_counts: tuple[float, float, float]) -> tuple[float, float]:
    """Simulate the lift's 95% interval from counts of (changed, unchanged) cases and (better, same, worse) verdicts.

    A small sample can be unanimous by luck. So each end of the interval assumes one extra case and one extra verdict,
    which push it outwards.
    """
    rng = np.random.default_rng(0)
    # Gamma draws, divided by their sum, are draws of the shares from a Dirichlet distribution.
    changed, unchanged, extra_case = (rng.gamma(count, size=SIMULATIONS) for count in (*case_counts, 1))
    better, same, worse, extra_verdict = (rng.gamma(count, size=SIMULATIONS) for count in (*verdict_counts, 1))
    # The two rows count the extra case as unchanged and as changed.
    share_changed = np.array([changed, changed + extra_case]) / (changed + unchanged + extra_case)
    all_verdicts = better + same + worse + extra_verdict
    lowest_lift = (share_changed * ((better - worse - extra_verdict) / all_verdicts)).min(axis=0)
    highest_lift = (share_changed * ((better - worse + extra_verdict) / all_verdicts)).max(axis=0)
    return float(np.quantile(lowest_lift, 0.025)), float(np.quantile(highest_lift, 0.975))


def _effective_size(weighted_pairs: Iterable[tuple[AnswerPair, float]]) -> float:
    """Return Kish's effective sample size of these weighted pairs. Pairs with the same input count as one."""
    by_input: dict[str, float] = defaultdict(int)
    for pair, weight in weighted_pairs:
        by_input[normalise_text(pair.input)] += weight
    if not by_input:
        return 0
    return sum(by_input.values()) ** 2 / sum(weight**2 for weight in by_input.values())

"""The lift of a memory, from a judged sample of the answers that it changed.

    lift = the share of answers that changed × (the share of those that got better − the share that got worse)

Where the two answers to a case agree, the memory made no difference, whoever is right.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..memory.words import folded
from ..plain import digest
from ..stats import Estimate

BETTER, SAME, WORSE = 1, 0, -1  # the memory's answer, beside the one without it
DRAWS = 20_000  # for an interval
_DIGITS = 12  # hexadecimal, of a change's id


class Pair(NamedTuple):
    """The two answers to one case."""

    input: str
    unaided: str
    aided: str

    @property
    def changed(self) -> bool:
        return self.unaided != self.aided


class Change(NamedTuple):
    """Two answers that differ. They are judged once, and count as many `times` as they came."""

    id: str
    pair: Pair
    times: int
    aided_first: bool  # the memory's answer is shown as A
    priority: float


class Changes:
    """Puts the changes among these pairs in the order in which they are to be judged.

    This is the priority sampling of Duffield, Lund and Thorup: any first part of `drawn` is a random sample, in which
    a change that came more often is likelier. Each draw is a hash of the change and the `key`, so none is saved.
    """

    def __init__(self, pairs: Sequence[Pair], key: str) -> None:
        self.pairs = pairs
        counts = Counter(pair for pair in pairs if pair.changed)
        changes = (_drawn(pair, times, key) for pair, times in counts.items())
        self.drawn = sorted(changes, key=lambda change: change.priority, reverse=True)
        self.count = counts.total()
        self.share = self.count / len(pairs)

    def reached(self, verdicts: Mapping[str, int]) -> list[Change]:
        """Gives the changes up to the last one that was judged."""
        last = max((place for place, change in enumerate(self.drawn) if change.id in verdicts), default=-1)
        return self.drawn[: last + 1]

    def lift(self, verdicts: Mapping[str, int]) -> Estimate:
        """Estimates the lift from the verdicts, which are given by the changes' ids."""
        weights = self._weights(verdicts)
        total = sum(weights.values()) or 1
        better, same, worse = (
            sum(weight for change, weight in weights.items() if verdicts[change.id] == verdict) / total
            for verdict in (BETTER, SAME, WORSE)
        )
        judged = min(
            _effective_size((change.pair, weight) for change, weight in weights.items()),
            _effective_size((change.pair, change.times) for change in self.drawn),  # a frequent one may be unjudged
        )
        cases = _effective_size((pair, 1) for pair in self.pairs)
        low, high = _interval(
            (self.share * cases, (1 - self.share) * cases), (better * judged, same * judged, worse * judged)
        )
        value, questions = self.share * (better - worse), len({folded(pair.input) for pair in self.pairs})
        return Estimate.of(value, min(low, value), max(high, value), questions, contrast=True)

    def _weights(self, verdicts: Mapping[str, int]) -> dict[Change, float]:
        """A change so frequent that it was sure to be drawn stands for itself. The others share the rest equally."""
        reached = self.reached(verdicts)
        sure = self.drawn[len(reached)].priority if len(reached) < len(self.drawn) else 0
        judged = [change for change in reached if change.id in verdicts]
        rest = sum(change.times for change in self.drawn if change.times < sure)
        lucky = sum(change.times < sure for change in judged)
        return {change: change.times if change.times >= sure else rest / lucky for change in judged}


def _drawn(pair: Pair, times: int, key: str) -> Change:
    # The id is on the sheet, so the order of A and B comes from other digits.
    digits = digest([key, pair], _DIGITS + 1)
    luck = (int(digits[:-1], 16) + 1) / 16**_DIGITS
    # Without a letter in front, a spreadsheet would read an id such as 12e345 as a number.
    return Change(f"r{digits[:-1]}", pair, times, int(digits[-1], 16) % 2 == 0, times / luck)


def _interval(cases: tuple[float, float], verdicts: tuple[float, float, float]) -> tuple[float, float]:
    """Takes the counts of changed and unchanged cases, and of better, same and worse verdicts.

    A few draws can agree by luck, so each end imagines one more case and one more verdict that go its way.
    """
    rng = np.random.default_rng(0)
    # Gamma draws, divided by their sum, are draws of the shares from a Dirichlet distribution.
    changed, unchanged, case, better, same, worse, verdict = (
        rng.gamma(n, size=DRAWS) for n in (*cases, 1, *verdicts, 1)
    )
    shares = np.array([changed, changed + case]) / (changed + unchanged + case)
    gains = np.array([better - worse - verdict, better - worse + verdict]) / (better + same + worse + verdict)
    low, high = np.quantile((shares * gains[0]).min(axis=0), 0.025), np.quantile((shares * gains[1]).max(axis=0), 0.975)
    return float(low), float(high)


def _effective_size(weights: Iterable[tuple[Pair, float]]) -> float:
    """Gives the number of equal, independent cases that these are worth. Those on one question count as one."""
    by_question: dict[str, float] = {}
    for pair, weight in weights:
        by_question[folded(pair.input)] = by_question.get(folded(pair.input), 0) + weight
    return sum(by_question.values()) ** 2 / sum(weight**2 for weight in by_question.values()) if by_question else 0

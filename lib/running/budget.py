"""What a run still lacks, and whether its next seed fits under the cap."""

from collections import deque
from dataclasses import dataclass, field, replace

from ..common.calls import Reply, Request
from ..models.cost import Budget
from ..plain import counted, dollars

SLACK = 1.1  # on a seed's likely cost, in judging whether all of it fits under the cap


@dataclass
class Work:
    """What a design still lacks. Quotes add up with +."""

    calls: int = 0
    usd: float = 0.0
    saved: int = 0  # calls that it can reuse
    remembers: int = 0  # calls to an agent's remember(), whose cost is in `usd` too
    at_most: bool = False  # the run may need fewer
    most: float = field(default=0.0, repr=False)  # dollars, if every call cost the most, and had to be asked twice
    longest: list[Request] = field(default_factory=list, repr=False)

    def __add__(self, other: "Work") -> "Work":
        sums = {name: value + getattr(other, name) for name, value in vars(self).items()}
        return replace(Work(**sums), at_most=self.at_most or other.at_most)

    def __str__(self) -> str:
        words = f"{'at most ' if self.at_most and self.calls else ''}{self.calls:,} calls to make"
        if self.remembers:
            words += f" and {counted(self.remembers, 'call')} to remember()"
        worst = f" ({dollars(self.most)} at the very most)" if self.most > self.usd else ""
        return f"{words}, about {dollars(self.usd)}{worst}" if self.usd else words


class Allowance:
    """Lets a seed begin only if all of it should fit, so that a capped run leaves whole seeds.

    The Budget is what holds the cap. This only judges, from what calls have really cost so far.
    """

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.tight = False  # pricing each seed delays its calls, and is needless if even their worst case fits
        self._dearest = self._expected = self._paid = 0.0
        self._under_way: deque[float] = deque()  # the likely cost of each call that was admitted

    def plan(self, work: Work, dearest: float) -> None:
        self.tight, self._dearest = not self._fits(work.most), dearest

    def needs(self, work: Work) -> float:
        """The dollars that must be left for this work to begin."""
        ratio = self._paid / self._expected if self._expected else 1.0
        # A seed's last call is only sent if its worst case fits too.
        return min(SLACK * ratio * work.usd + self._dearest, work.most)

    def affords(self, work: Work) -> bool:
        return not self.tight or not work.usd or self._fits(self.needs(work))

    def admit(self, work: Work, idle: bool) -> bool:
        if idle:
            self._under_way.clear()
        owed = sum(self._under_way)
        if work.usd and not self.affords(work + Work(usd=owed, most=owed + len(self._under_way) * self._dearest)):
            return False
        self._under_way.extend(work.usd / work.calls for _ in range(work.calls))
        return True

    def landed(self, reply: Reply) -> None:
        if self._under_way:
            expected = self._under_way.popleft()
            if reply.status != "failed":
                self._expected += expected
                self._paid += reply.usage.usd or 0.0

    def _fits(self, usd: float) -> bool:
        return round(self.budget.spent + usd, 9) <= self.budget.cap

"""What a run still lacks, and what that would cost."""

from dataclasses import dataclass, field, replace

from ..plain import counted, dollars


@dataclass
class Work:
    """Quotes add up with +."""

    calls: int = 0
    usd: float = 0.0
    saved: int = 0  # calls that it can reuse
    remembers: int = 0  # calls to an agent's remember(), whose cost is in `usd` too
    checks: int = field(default=0, repr=False)  # of the calls, those that only see whether a function has changed
    at_most: bool = False  # the run may need fewer
    most: float = field(default=0.0, repr=False)  # dollars, if every call cost the most, and had to be asked twice

    def __add__(self, other: "Work") -> "Work":
        sums = {name: value + getattr(other, name) for name, value in vars(self).items()}
        return replace(Work(**sums), at_most=self.at_most or other.at_most)

    def __str__(self) -> str:
        words = f"{'at most ' if self.at_most and self.calls else ''}{self.calls:,} calls to make"
        if self.remembers:
            words += f" and {counted(self.remembers, 'call')} to remember()"
        worst = f" ({dollars(self.most)} at the very most)" if self.most > self.usd else ""
        return f"{words}, about {dollars(self.usd)}{worst}" if self.usd else words

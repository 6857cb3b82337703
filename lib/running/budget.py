"""A cost estimate says how many calls a run still has to make, and what they are likely to cost."""

from dataclasses import dataclass, field

from ..plain import counted, dollars


@dataclass
class Work:
    """This is the cost estimate that a dry run returns. Estimates can be added with +."""

    calls: int = 0  # the calls that are still to be made
    usd: float = 0.0  # their likely cost in dollars
    saved: int = 0  # the saved calls that the run can reuse
    remembers: int = 0  # the calls to the agent's remember(), whose cost is included in `usd`
    checks: int = field(default=0, repr=False)  # how many of `calls` only check that the agent hasn't changed
    at_most: bool = False  # `calls` is an upper bound, and the run may need fewer
    most: float = field(default=0.0, repr=False)  # the dollars if every call cost its maximum and needed a second ask

    def __add__(self, other: "Work") -> "Work":
        return Work(
            calls=self.calls + other.calls,
            usd=self.usd + other.usd,
            saved=self.saved + other.saved,
            remembers=self.remembers + other.remembers,
            checks=self.checks + other.checks,
            at_most=self.at_most or other.at_most,
            most=self.most + other.most,
        )

    def __str__(self) -> str:
        description = f"{counted(self.calls, 'call')} to make"
        if self.at_most and self.calls:
            description = f"at most {description}"
        if self.remembers:
            description += f" and {counted(self.remembers, 'call')} to remember()"
        if self.usd:
            description += f", about {dollars(self.usd)}"
            if self.most > self.usd:
                description += f" ({dollars(self.most)} in the worst case)"
        return description

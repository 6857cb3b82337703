"""A cost estimate says how many calls a run still has to make, and what they are likely to cost."""

from dataclasses import dataclass, field

from ..conversions import format_count, format_dollars


@dataclass
class CostEstimate:
    """This is the cost estimate that a dry run returns. Estimates can be added with +."""

    calls: int = 0  # the calls that are still to be made
    usd: float = 0.0  # their likely cost in dollars
    saved: int = 0  # the saved calls that the run can reuse
    remembers: int = 0  # the calls to the agent's remember(), whose cost is included in `usd`
    rerun_checks: int = field(default=0, repr=False)  # how many of `calls` only check that the agent hasn't changed
    shared: int = field(default=0, repr=False, compare=False)  # further calls that are identical to a counted one
    at_most: bool = False  # `calls` is an upper bound, and the run may need fewer
    # This is the cost if every call uses its whole token limit, is unreadable, and is asked a second time.
    worst_case_usd: float = field(default=0.0, repr=False)

    def __add__(self, other: "CostEstimate") -> "CostEstimate":
        return CostEstimate(
            calls=self.calls + other.calls,
            usd=self.usd + other.usd,
            saved=self.saved + other.saved,
            remembers=self.remembers + other.remembers,
            rerun_checks=self.rerun_checks + other.rerun_checks,
            shared=self.shared + other.shared,
            at_most=self.at_most or other.at_most,
            worst_case_usd=self.worst_case_usd + other.worst_case_usd,
        )

    def __str__(self) -> str:
        description = f"{format_count(self.calls, 'call')} to make"
        if self.at_most and self.calls:
            description = f"at most {description}"
        if self.remembers:
            description += f" and {format_count(self.remembers, 'call')} to remember()"
        if self.usd:
            description += f", about {format_dollars(self.usd)}"
            if self.worst_case_usd > self.usd:
                description += f" ({format_dollars(self.worst_case_usd)} in the worst case)"
        return description

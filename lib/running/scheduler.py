"""The scheduler splits a run into batches of whole seeds that should fit under the spending cap.

The cap itself is enforced call by call, by `Budget`. The scheduler only looks ahead, so that a run which reaches the
cap stops between two seeds and leaves no seed half done.
"""

from collections import deque
from collections.abc import Iterable, Sequence

from ..conversions import format_dollars
from ..errors import Stopped
from ..models.base import Model
from ..schema.calls import Request, Slot
from .batch import BatchRun, SeedGroup
from .chains import ExperimentSeed, WorkUnit
from .cost_estimate import CostEstimate
from .runner import Runner
from .saved import SavedRuns

COST_SAFETY_FACTOR = 1.1  # multiplies a seed's likely cost, in judging whether the seed fits under the cap
BATCH_SAFETY_FACTOR = 2  # a batch of several seeds must fit this many times over, because the estimate may be wrong


class CapReached(Stopped):
    """This error says that the next whole seed, or the next control, doesn't fit under the spending cap."""


class Scheduler:
    """A scheduler makes the missing calls of one or more series that share a model and a spending cap."""

    def __init__(self, model: Model, saved: SavedRuns) -> None:
        self.model = model
        self.saved = saved
        self.budget = saved.budget
        # Estimating each seed's cost takes time, so it is skipped if even the whole run's worst case fits.
        self.cap_may_bind = False
        # A search stops if the agent keeps failing. A test goes on, and reports the failures as its finding.
        self.stops_at_outage = False
        self._cost_overrun = 1.0  # the last batch's real cost divided by its estimate, and at least 1

    def run(self, runner: Runner, units: Iterable[WorkUnit], keep_stores: bool = False) -> list[Slot]:
        """Make the missing calls of one series, as `run_groups` does for several."""
        return self.run_groups([[(runner, unit)] for unit in units], keep_stores)

    def run_groups(self, groups: Sequence[SeedGroup], keep_stores: bool = False) -> list[Slot]:
        """Make the missing calls of these groups in order, and return every slot visited, whether new or reused.

        The agent's stores are freed as each seed ends. Pass `keep_stores` if the same seeds will be continued.
        """
        remaining = deque(groups)
        visited: list[Slot] = []
        while remaining:
            spent_before = self.budget.spent
            batch, needed = self._take_batch(remaining)
            likely_cost = self._estimate(batch)[0].usd if needed else 0
            visited += BatchRun(self.model, self.saved, keep_stores, self.stops_at_outage).run(batch)
            if likely_cost:
                self._cost_overrun = max((self.budget.spent - spent_before) / likely_cost, 1)
        return visited

    def dollars_needed(self, groups: Iterable[SeedGroup]) -> float:
        """Return how much must be left under the cap before these groups may start, or 0 if the cap is out of reach."""
        if not self.cap_may_bind:
            return 0
        estimate, requests = self._estimate(groups)
        needed = COST_SAFETY_FACTOR * self._cost_overrun * estimate.usd
        if requests:  # even the last call is sent only if its worst case fits
            needed += self.model.worst_case_usd(max(requests, key=lambda request: request.size_in_bytes))
        return min(needed, estimate.worst_case_usd)

    def require_funds(self, group: SeedGroup) -> float:
        """Return the dollars that this group needs. Raise CapReached if less than that is left under the cap."""
        needed = self.dollars_needed([group])
        if not self.budget.fits(needed):
            _, unit = group[0]
            next_step = "whole seed" if isinstance(unit, ExperimentSeed) else "control (a check of the test itself)"
            raise CapReached(
                f"The next {next_step} needs {format_dollars(needed)}, but {format_dollars(self.budget.spent)} of the "
                f"${self.budget.cap:g} spending cap is already spent. Raise the cap to go on."
            )
        return needed

    def _take_batch(self, remaining: deque[SeedGroup]) -> tuple[deque[SeedGroup], float]:
        """Take as many groups from `remaining` as safely fit under the cap. Return them and the dollars they need."""
        needed = self.require_funds(remaining[0])
        batch = deque([remaining.popleft()])
        while remaining:
            needed_with_next = needed + self.dollars_needed([remaining[0]])
            if not self.budget.fits(BATCH_SAFETY_FACTOR * needed_with_next):
                break
            batch.append(remaining.popleft())
            needed = needed_with_next
        return batch, needed

    @staticmethod
    def _estimate(groups: Iterable[SeedGroup]) -> tuple[CostEstimate, list[Request]]:
        """Return the cost estimate for the missing calls of these groups, and the requests of those calls."""
        units_by_runner: dict[Runner, list[WorkUnit]] = {}
        for group in groups:
            for runner, unit in group:
                units_by_runner.setdefault(runner, []).append(unit)
        estimate = CostEstimate()
        all_requests: list[Request] = []
        for runner, units in units_by_runner.items():
            requests = runner.survey(units).missing
            estimate += runner.estimate_cost(requests)
            all_requests += requests
        return estimate, all_requests

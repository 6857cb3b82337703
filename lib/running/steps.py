"""This module sets the order of a run. `run_steps` is the entry point.

1. Find the missing calls, and print their cost estimate.
2. Before the test: ask the controls that need empty stores, check that a saved agent hasn't changed, and run the pilot.
3. Run the test: all its seeds, or with `stop_early`, one seed after another until the verdict is settled.
4. After the test: ask the remaining controls.

Only a Python function is given controls, or is checked for changes.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from ..analysis.controls import PROBE_CASES
from ..analysis.stopping import StopRule
from ..conditions import TRUE_AND_FLIPPED
from ..conversions import format_count, format_dollars
from ..errors import Stopped
from ..io.messages import print_message, progress_bar, progress_is_shown
from ..models.agent.function import FunctionModel
from ..models.base import Model
from ..schema.calls import Request, Slot
from ..schema.designs import MIN_SEEDS, Design
from ..schema.rows import ResultRow
from ..storage.table import is_control
from . import rerun
from .asker import PreparedCall
from .batch import SeedGroup
from .chains import ExperimentSeed, seeds_of
from .controls import ControlRunner
from .cost_estimate import CostEstimate
from .guards import how_to_override
from .pilot import pilot_design
from .runner import Runner
from .scheduler import CapReached, Scheduler

LONGEST_REQUESTS = 32  # before a run, the model checks that it can handle this many of the longest requests
MAX_CASES_WITHOUT_OUTPUT = 32  # a run ends if the agent returns nothing for this many cases from the start
WHOLE_RUN_SAFETY_FACTOR = 1.2  # multiplies the run's cost, in judging whether every seed will fit under the cap


def run_steps(studies: Sequence["RunSteps"], pilot_only: bool = False) -> None:
    """Run one study, or several that share a model and a scheduler. Their calls for one seed are sent together."""
    first = studies[0]
    scheduler = first.scheduler
    model = scheduler.model
    scheduler.saved.paying_run = first.record.header

    estimate = sum((study.plan(pilot_only) for study in studies), CostEstimate())
    # Inside a search, the search has already printed the estimate for all its runs.
    if not progress_is_shown() and not first.skips_estimate:
        print_message(first.describe_estimate(estimate))
    scheduler.cap_may_bind = not scheduler.budget.fits(estimate.worst_case_usd)
    if requests := [request for study in studies for request in study.missing_requests]:
        model.prepare(heapq.nlargest(LONGEST_REQUESTS, requests, key=lambda request: request.size_in_bytes))

    with progress_bar(estimate.calls, display_name(model)) if estimate.calls else nullcontext():
        try:
            _make_calls(studies, scheduler, pilot_only)
        except CapReached as stop:
            # The interval of a run that stops early is valid wherever the run ends, so it can still be reported.
            has_results = any(not is_control(slot.condition) for slot in first.record.calls)
            if not (first.design.stop_early and has_results):
                raise
            print_message(f"The verdict isn't settled yet. {stop}")

    if errors := [error for study in studies for error in study.runner.failures.values()]:
        raise Stopped(
            f"{format_count(len(errors), 'call')} failed after all retries. Failed calls aren't scored, and the next "
            f"run makes them again. The first error was: {errors[0]}"
        )


def _make_calls(studies: Sequence["RunSteps"], scheduler: Scheduler, pilot_only: bool) -> None:
    continuing = []
    for study in studies:
        if study.run_before_test(pilot_only):
            continuing.append(study)
    _run_all_seeds([study for study in continuing if not study.design.stop_early], scheduler)
    for study in continuing:
        if study.design.stop_early:
            study.seeds_until_settled(make_calls=True)
        if study.controls:
            study.controls.run_after_test()


def _run_all_seeds(studies: Sequence["RunSteps"], scheduler: Scheduler) -> None:
    """Run the fixed-memory experiment and then the agent loop, so that a local model's cache serves one at a time."""
    fixed_groups = _group_by_seed(studies, "fixed")
    checked_studies = [study for study in studies if study.needs_no_memory_check]
    # The no-memory check is made once early, before much is spent, and again at the end.
    portions = [fixed_groups[:MIN_SEEDS], fixed_groups[MIN_SEEDS:]] if checked_studies else [fixed_groups]
    for groups in portions:
        if not groups:
            continue
        scheduler.run_groups(groups)
        for study in checked_studies:
            study.check_no_memory()
    scheduler.run_groups(_group_by_seed(studies, "loop"))


def _group_by_seed(studies: Sequence["RunSteps"], experiment: str) -> list[SeedGroup]:
    """Return, for each seed of this experiment, the work of all the studies that have that seed."""
    groups: dict[int, SeedGroup] = defaultdict(list)
    for study in studies:
        for seed in seeds_of(study.design):
            if seed.experiment == experiment:
                groups[seed.number].append((study.runner, seed))
    return list(groups.values())


def display_name(model: Model) -> str:
    """Return the name that the user knows: the model as they typed it, or the name of their function."""
    return model.name.removeprefix("agent:")


class RunSteps:
    """This class holds the steps of one study's run. `run_steps` calls them in order."""

    def __init__(self, runner: Runner, scheduler: Scheduler, margin: float) -> None:
        self.runner = runner
        self.scheduler = scheduler
        self.margin = margin
        self.model = runner.model
        self.record = runner.record
        self.guards = runner.guards
        self.design = runner.record.header.design
        self.controls: ControlRunner | None = None
        if isinstance(self.model, FunctionModel) and self.record.info.needs_controls:
            self.controls = ControlRunner(runner, scheduler, self.model, margin)
        # A simulated model with no folder finishes about as fast as its cost could be estimated.
        self.skips_estimate = self.model.instant and not self.record.saved.folder
        # `estimate_cost` fills in these two.
        self.missing_requests: list[Request] = []  # of the test itself, without the controls
        self._calls_to_repeat: list[PreparedCall] = []  # saved calls that will show whether the agent has changed

    def estimate_cost(self, pilot_only: bool) -> CostEstimate:
        """Find the missing calls, and return their cost estimate, including any checks and controls.

        If a half-finished store has to be rebuilt, its saved calls count as missing from here on.
        """
        runner = self.runner
        stops_early = self.design.stop_early and not pilot_only
        design = pilot_design(self.design) if pilot_only else self.design
        seeds = self.seeds_until_settled(make_calls=False) if stops_early else seeds_of(design)

        survey = runner.survey(seeds)
        if call_ids := rerun.calls_needed_to_rebuild_stores(runner, survey):
            self.record.saved.forget_replies(call_ids)
            survey = runner.survey(seeds)
        self.missing_requests = survey.missing

        reused = len({call.id for call in survey.saved})
        shared = 0 if stops_early else design.calls - reused - len(survey.missing)
        estimate = replace(runner.estimate_cost(survey.missing), saved=reused, shared=shared, at_most=stops_early)
        if "changed-agent" in self.guards.wanted:
            self._calls_to_repeat = rerun.choose_calls_to_repeat(runner, survey)
            estimate += rerun.estimate_check_cost(runner, self._calls_to_repeat)
        if self.controls and not pilot_only:
            estimate += self.controls.estimate_cost(test_is_complete=not survey.missing)
        return estimate

    def plan(self, pilot_only: bool) -> CostEstimate:
        """Find the missing calls just before a run, and return their cost estimate, which is empty if skipped."""
        if self.record.header.replans:
            # This run changes the seeds of the main result. Spending $0 saves its header even if no call is missing.
            self.record.saved.writer.add_spending(self.record.header, 0)
        if self.skips_estimate:
            self.missing_requests = self.runner.survey(seeds_of(self.design)[:1]).missing
            return CostEstimate()
        return self.estimate_cost(pilot_only)

    def describe_estimate(self, estimate: CostEstimate) -> str:
        """Return the message that tells the user what the run is about to do and to cost."""
        name = display_name(self.model)
        if isinstance(self.model, FunctionModel):
            name += " (Python function)"
        sentences = [f"{name} has {estimate}."]
        if estimate.saved:
            sentences.append(f"Reusing {format_count(estimate.saved, 'saved call')}.")
        if estimate.at_most and estimate.calls:
            sentences.append("It may need fewer, because it skips any check or seed that turns out not to be needed.")
        elif estimate.shared > 0:
            total = estimate.calls + estimate.saved + estimate.shared
            sentences.append(
                f"Another {estimate.shared:,} repeat one of those and are free, which makes {total:,} in all."
            )
        if self.record.differs_from_saved_test():
            sentences.append(
                "The folder's earlier run of it had other data or settings, so the two runs are reported separately."
            )
        budget = self.scheduler.budget
        if budget.spent and budget.cap < math.inf:
            sentences.append(
                f"This folder has spent {format_dollars(budget.spent)} of its ${budget.cap:g} spending cap."
            )
        elif budget.spent:
            sentences.append(f"This folder has spent {format_dollars(budget.spent)} so far.")
        return " ".join(sentences)

    def run_before_test(self, pilot_only: bool) -> bool:
        """Make the calls that come before the test, and return whether the test should follow."""
        if self.controls and not pilot_only:
            self.controls.run_before_test()
        if self._calls_to_repeat:
            rerun.check_agent_unchanged(self.runner, self._calls_to_repeat)

        needs_pilot_check = bool(self.missing_requests) and "pilot" in self.guards.wanted
        if pilot_only:
            # This runs even if no call is missing: replies saved under another design must be added to this one.
            self._run_pilot(pilot_design(self.design), check=needs_pilot_check)
            return False
        if not needs_pilot_check:
            return True

        if self.scheduler.cap_may_bind:  # a pilot is wasted unless a whole seed can follow it
            next_seed = next(seed for seed in seeds_of(self.design) if self.runner.survey([seed]).missing)
            self.scheduler.require_funds([(self.runner, next_seed)])
        will_run_every_seed = not self.design.stop_early and self._can_afford_every_seed()
        rows = self._run_pilot(pilot_design(self.design, parallel_loops=will_run_every_seed), check=True)
        return "pilot" in self.guards.overridden or self._run_until_first_output(rows)

    def seeds_until_settled(self, make_calls: bool) -> list[ExperimentSeed]:
        """Go through the seeds in order until the verdict is settled, and return the seeds that were needed.

        Without `make_calls`, only saved seeds are used. If they don't settle the verdict, all the seeds are returned.
        """
        seeds = seeds_of(self.design)
        saved_slots: dict[int, list[Slot]] = defaultdict(list)  # by seed
        for slot in self.record.calls:
            if not is_control(slot.condition):
                saved_slots[slot.seed].append(slot)
        # A control compares the agent's store with a rebuilt one on the first cases, so the test must ask all of those.
        has_fixed_store = self.model.keeps_state and bool(self.design.seeds)
        rule = StopRule(self.margin, min_seeds=PROBE_CASES if has_fixed_store else 0)
        seeds_in_parallel = max(self.model.concurrency // len(TRUE_AND_FLIPPED), 1)

        done = 0
        while done < len(seeds) and not rule.done:
            slots = saved_slots[seeds[done].number]
            if not slots and not make_calls:
                return seeds
            # Saved seeds are taken one at a time, so that a rerun stops where the first run stopped.
            batch_size = 1 if slots else seeds_in_parallel
            batch = seeds[done : done + batch_size]
            if make_calls:
                slots = self.scheduler.run(self.runner, batch)
            rule.add(self.record.rows(slots))
            done += len(batch)
        return seeds[:done]

    @property
    def needs_no_memory_check(self) -> bool:
        """Return whether this run should check that the model does no better than chance with no memory."""
        applies = self.record.task.about.unguessable and 0 in self.design.sizes
        return applies and "no-memory" in self.guards.wanted and bool(self.missing_requests)

    def check_no_memory(self) -> None:
        """Stop the run if the calls made so far with no memory score well above chance."""
        rows = self.record.rows(slot for slot in self.record.calls if slot.k == 0 and self.design.includes(slot))
        self.guards.check_no_memory(rows, chance=1 / len(self.record.task.about.choices))

    def _run_pilot(self, design: Design, check: bool) -> list[ResultRow]:
        """Make the pilot's calls and return their rows. With `check`, stop if too many replies are unusable."""
        added_before = len(self.record.added)
        rows = self.record.rows(self.scheduler.run(self.runner, seeds_of(design), keep_stores=True))
        if check:
            self.guards.check_pilot(rows, all_reused=len(self.record.added) == added_before)
        return rows

    def _run_until_first_output(self, pilot_rows: list[ResultRow]) -> bool:
        """Ask more cases for as long as every output is empty, and return whether any output wasn't.

        An agent may rightly return nothing when its memory holds no success, so a few empty outputs prove little.
        """
        design = replace(
            self.design, sizes=self.design.sizes[-1:], conditions=TRUE_AND_FLIPPED, loop_conditions=TRUE_AND_FLIPPED
        )
        seeds = iter(seeds_of(design))
        rows = list(pilot_rows)
        while not any((row.answer or "").strip() for row in rows):
            seed = next(seeds, None)
            cases_asked = len({(row.seed, row.trial) for row in rows})
            if seed is None or cases_asked >= MAX_CASES_WITHOUT_OUTPUT:
                print_message(
                    "The agent has returned nothing but None or empty outputs, so the run ends here. Check that it "
                    f"returns its answer. {how_to_override('pilot')}"
                )
                return False
            rows += self.record.rows(self.scheduler.run(self.runner, [seed], keep_stores=True))
        return True

    def _can_afford_every_seed(self) -> bool:
        needed = self.scheduler.dollars_needed([(self.runner, seed)] for seed in seeds_of(self.design))
        return self.scheduler.budget.fits(WHOLE_RUN_SAFETY_FACTOR * needed)

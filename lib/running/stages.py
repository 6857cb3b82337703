"""The order of a run: a pilot; the test, whole or seed by seed until it is settled; and for a function, controls."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from math import inf

from ..analysis.controls import PROBES
from ..analysis.stopping import StopRule
from ..conditions import PAIR
from ..errors import Stopped
from ..io.messages import progress, say, under_way
from ..models.agent.function import Function
from ..plain import counted, dollars
from ..schema.calls import CONTROL, Request, Slot
from ..schema.designs import FEWEST_SEEDS, Design
from ..schema.rows import Row
from . import again
from .asker import Asked
from .budget import Work
from .controls import Controls
from .runner import Runner
from .scheduler import Bundle, CapReached, Scheduler
from .walk import Seed, seeds_of

LONGEST = 32  # requests that a model is shown before a run
PILOT_CALLS = 36
PILOT_QUESTIONS = 8  # where each seed has only one
SILENT_QUESTIONS = 32  # with no output at all, before a run ends as invalid


def pilot(design: Design, wide: bool = False) -> Design:
    """A few calls of the first seed, with no memory and with the largest. The run reuses them.

    A loop's trials wait for one another, so where every seed will be run, a `wide` pilot starts several.
    """
    if not design.seeds:
        seeds, trials = (8, 2) if wide and len(design.loop_seeds) >= 8 else (1, 6)
        trials = min(trials, PILOT_CALLS // (seeds * len(design.loop_conditions)) or 1, design.trials)
        return replace(design, loop_seeds=design.loop_seeds[:seeds], trials=trials)
    small = replace(design, sizes=tuple(sorted({min(design.sizes), max(design.sizes)})), loop_seeds=())
    questions = max(PILOT_CALLS // len(small.cells), 4)
    if design.orders == 1:
        return replace(small, seeds=design.seeds[: min(questions, PILOT_QUESTIONS)])
    return replace(small, seeds=design.seeds[:1], orders=min(design.orders, questions))


def run_stages(every: Sequence["Stages"], pilot_only: bool = False) -> None:
    """Runs one study, or several of one model that share a scheduler. Their arms are asked together, seed by seed."""
    scheduler, first = every[0].scheduler, every[0]
    model, saved = scheduler.model, scheduler.saved
    saved.paying = first.record.header
    work = sum((stages.plan(pilot_only) for stages in every), Work())
    if not (under_way() or first.unquoted):
        say(first.announcement(work))
    scheduler.cap_may_bind = not saved.budget.fits(work.most)
    if lacking := [request for stages in every for request in stages.lacking]:
        model.prepare(heapq.nlargest(LONGEST, lacking, key=lambda request: request.size))
    with progress(work.calls, model.name) if work.calls else nullcontext():
        try:
            going = [stages for stages in every if stages.begin(pilot_only)]
            _ask_together([stages for stages in going if not stages.design.stop_early], scheduler)
            for stages in going:
                stages.finish()
        except CapReached as stop:
            asked = any(not slot.condition.startswith(CONTROL) for slot in first.record.calls)
            if not (first.design.stop_early and asked):  # whose interval holds wherever it ends
                raise
            say(f"The verdict isn't settled yet. {stop}")
    if failures := [error for stages in every for error in stages.runner.failures.values()]:
        raise Stopped(f"{counted(len(failures), 'call')} failed after all retries; none is scored. {failures[0]}")


def _ask_together(every: Sequence["Stages"], scheduler: Scheduler) -> None:
    bundles: dict[str, dict[int, Bundle]] = {"fixed": defaultdict(list), "loop": defaultdict(list)}
    for stages in every:
        for seed in seeds_of(stages.design):
            bundles[seed.experiment][seed.number].append((stages.runner, seed))
    fixed, guarded = list(bundles["fixed"].values()), [stages for stages in every if stages.checks_no_memory]
    # The check looks once early, before much is spent, and once at the end.
    for batch in filter(None, [fixed[:FEWEST_SEEDS], fixed[FEWEST_SEEDS:]] if guarded else [fixed]):
        scheduler.run_bundles(batch)
        for stages in guarded:
            stages.check_no_memory()
    # One experiment after the other, so that a local model's cache serves one at a time.
    scheduler.run_bundles(list(bundles["loop"].values()))


class Stages:
    """What one study does before and after its test."""

    def __init__(self, runner: Runner, scheduler: Scheduler, margin: float) -> None:
        self.runner, self.model, self.record, self.guards = runner, runner.model, runner.record, runner.guards
        self.scheduler, self.design, self.margin = scheduler, self.record.header.design, margin
        self.controls: Controls | None = None
        if isinstance(self.model, Function) and self.record.info.controlled:
            self.controls = Controls(runner, scheduler, self.model, margin)
        self.unquoted = self.model.instant and not self.record.saved.folder  # not worth a quote
        self.lacking: list[Request] = []  # of the test itself
        self._again: list[Asked] = []

    def quote(self, pilot_only: bool) -> Work:
        runner, early = self.runner, self.design.stop_early and not pilot_only
        seeds = seeds_of(pilot(self.design) if pilot_only else self.design)
        if early:
            seeds = self._until_settled(calling=False)
        saved, self.lacking = runner.survey(seeds)
        if replay := again.to_replay(runner, saved, self.lacking):
            self.record.saved.forget(replay)
            saved, self.lacking = runner.survey(seeds)
        work = replace(runner.priced(self.lacking), saved=len({asked.id for asked in saved}), at_most=early)
        if "changed-agent" in self.guards.wanted:
            self._again = again.chosen(runner, saved, finished=not self.lacking)
            work += again.quote(runner, self._again)
        if self.controls and not pilot_only:
            work += self.controls.quote(test_is_saved=not self.lacking)
        return work

    def plan(self, pilot_only: bool) -> Work:
        """Finds what is lacking, just before a run."""
        if self.record.header.replans:  # on record even if no call is missing
            self.record.saved.writer.book(self.record.header, 0)
        if self.unquoted:
            self.lacking = self.runner.survey(seeds_of(self.design)[:1])[1]
            return Work()
        return self.quote(pilot_only)

    def announcement(self, work: Work) -> str:
        words, budget = f"{self.model.name}, {self.design.name} design: {work}.", self.scheduler.budget
        if work.saved:
            words += f" Reusing {work.saved:,} saved calls."
        if self.record.beside:
            words += " The folder's earlier calls to it had other data or settings, so this is a new series."
        if budget.spent:
            cap = f" of its cap of ${budget.cap:g}" if budget.cap < inf else ""
            words += f" The folder has spent {dollars(budget.spent)}{cap}."
        return words

    def begin(self, pilot_only: bool) -> bool:
        """Makes the calls that come before the test, and says whether to go on to it."""
        if self.controls and not pilot_only:
            self.controls.before()
        if self._again:
            again.check(self.runner, self._again)
        guarded = bool(self.lacking) and "pilot" in self.guards.wanted
        if pilot_only:  # saved calls may still be new to this design
            self._pilot(pilot(self.design), check=guarded)
            return False
        if not guarded:
            return True
        if self.scheduler.cap_may_bind:  # no pilot unless a whole seed can follow it
            seed = next(seed for seed in seeds_of(self.design) if self.runner.survey([seed])[1])
            self.scheduler.check_room([(self.runner, seed)])
        rows = self._pilot(pilot(self.design, wide=not self.design.stop_early and self._affords_all()), check=True)
        return "pilot" in self.guards.overridden or self._gives_outputs(rows)

    def finish(self) -> None:
        if self.design.stop_early:
            self._until_settled(calling=True)
        if self.controls:
            self.controls.after()

    @property
    def checks_no_memory(self) -> bool:
        wanted = bool(self.lacking) and "no-memory" in self.guards.wanted
        return wanted and self.record.task.about.unguessable and 0 in self.design.sizes

    def check_no_memory(self) -> None:
        rows = self.record.rows(slot for slot in self.record.calls if slot.k == 0 and self.design.holds(slot))
        self.guards.check_no_memory(rows, 1 / len(self.record.task.about.choices))

    def _pilot(self, design: Design, check: bool) -> list[Row]:
        before = len(self.record.added)
        rows = self.record.rows(self.scheduler.run(self.runner, seeds_of(design), keep_stores=True))
        if check:
            self.guards.check_pilot(rows, reused=len(self.record.added) == before)
        return rows

    def _gives_outputs(self, rows: list[Row]) -> bool:
        """An agent may rightly give nothing where no attempt was rewarded, so silence must last before it counts."""
        design = replace(self.design, sizes=self.design.sizes[-1:], conditions=PAIR, loop_conditions=PAIR)
        seeds = iter(seeds_of(design))
        while not any((row.answer or "").strip() for row in rows):
            seed = next(seeds, None)
            if seed is None or len({(row.seed, row.trial) for row in rows}) >= SILENT_QUESTIONS:
                say("The agent gives nothing but None or empty outputs, so the run ends. --override pilot goes on.")
                return False
            rows = rows + self.record.rows(self.scheduler.run(self.runner, [seed], keep_stores=True))
        return True

    def _until_settled(self, calling: bool) -> list[Seed]:
        """Gives the seeds that settle the verdict; or all of them, where only further calls could tell."""
        seeds, step = seeds_of(self.design), max(self.model.at_once // len(PAIR), 1)
        saved: dict[int, list[Slot]] = defaultdict(list)
        for slot in self.record.calls:
            if not slot.condition.startswith(CONTROL):
                saved[slot.seed].append(slot)
        # A store's twin is compared with it on all of the probes.
        rule = StopRule(self.margin, fewest=PROBES if self.model.keeps_state and self.design.seeds else 0)
        done = 0
        while done < len(seeds) and not rule.done:
            slots = saved[seeds[done].number]
            if not (slots or calling):
                return seeds
            # Saved seeds are taken one by one, so that a resumed run ends where it ended before.
            batch = seeds[done : done + (1 if slots else step)]
            rule.add(self.record.rows(self.scheduler.run(self.runner, batch) if calling else slots))
            done += len(batch)
        return seeds[:done]

    def _affords_all(self) -> bool:
        needed = self.scheduler.needs([(self.runner, seed)] for seed in seeds_of(self.design))
        return self.scheduler.budget.fits(1.2 * needed)

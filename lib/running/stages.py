"""The order of a run: a pilot; the test, whole or seed by seed until it is settled; and for a function, controls."""

import heapq
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import replace
from math import inf

from ..analysis.controls import PROBES
from ..analysis.stopping import StopRule
from ..common.calls import CONTROL, Request, Slot
from ..common.designs import Design
from ..common.notices import progress, say, under_way
from ..common.rows import Row
from ..conditions import PAIR
from ..errors import Stopped
from ..models.agent.function import Function
from ..plain import counted, dollars
from . import again
from .asker import Asked
from .budget import Work
from .controls import Controls
from .runner import CapReached, Runner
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


class Stages:
    def __init__(self, runner: Runner, margin: float) -> None:
        self.runner, self.model, self.record, self.guards = runner, runner.model, runner.record, runner.guards
        self.design, self.margin = self.record.header.design, margin
        self.controls = Controls(runner, self.model, margin) if isinstance(self.model, Function) else None
        self._again: list[Asked] = []
        self._lacking: list[Request] = []  # of the test itself

    def quote(self, pilot_only: bool) -> Work:
        runner, early = self.runner, self.design.stop_early and not pilot_only
        seeds = seeds_of(pilot(self.design) if pilot_only else self.design)
        if early:
            seeds = self._until_settled(calling=False)
        saved, self._lacking = runner.survey(seeds)
        if replay := again.to_replay(runner, saved, self._lacking):
            self.record.forget(replay)
            saved, self._lacking = runner.survey(seeds)
        work = replace(runner.priced(self._lacking), saved=len({asked.id for asked in saved}), at_most=early)
        if "changed-agent" in self.guards.wanted:
            self._again = again.chosen(runner, saved, finished=not self._lacking)
            work += again.quote(runner, self._again)
        if self.controls and not pilot_only:
            work += self.controls.quote(test_is_saved=not self._lacking)
        return work

    def run(self, pilot_only: bool) -> None:
        if self.record.header.replans:  # on record even if no call is missing
            self.record.writer.book(0)
        if self.model.instant and not self.record.writer.folder:  # not worth a quote
            work, self._lacking = Work(), self.runner.survey(seeds_of(self.design)[:1])[1]
        else:
            work = self.quote(pilot_only)
            self._announce(work)
        self.runner.tight = not self.runner.budget.fits(work.most)
        if self._lacking:
            self.model.prepare(heapq.nlargest(LONGEST, self._lacking, key=lambda request: request.size))
        with progress(work.calls, self.model.name) if work.calls else nullcontext():
            if self.controls and not pilot_only:
                self.controls.before()
            if self._again:
                again.check(self.runner, self._again)
            try:
                self._test(pilot_only)
            except CapReached as stop:
                asked = any(not slot.condition.startswith(CONTROL) for slot in self.record.calls)
                if not (self.design.stop_early and asked):  # whose interval holds wherever it ends
                    raise
                say(f"The verdict isn't settled yet. {stop}")
        if failures := list(self.runner.failures.values()):
            raise Stopped(f"{counted(len(failures), 'call')} failed after all retries; none is scored. {failures[0]}")

    def _test(self, pilot_only: bool) -> None:
        guarded = bool(self._lacking) and "pilot" in self.guards.wanted
        if pilot_only:  # saved calls may still be new to this design
            self._pilot(pilot(self.design), check=guarded)
            return
        if guarded:
            if self.runner.tight:  # no pilot unless a whole seed can follow it
                self.runner.check_room(next(seed for seed in seeds_of(self.design) if self.runner.survey([seed])[1]))
            rows = self._pilot(pilot(self.design, wide=not self.design.stop_early and self._affords_all()), check=True)
            if "pilot" not in self.guards.overridden and not self._gives_outputs(rows):
                return
        if self.design.stop_early:
            self._until_settled(calling=True)
        else:
            self._everything()
        if self.controls:
            self.controls.after()

    def _announce(self, work: Work) -> None:
        if under_way():
            return
        words = f"{self.model.name}, {self.design.name} design: {work}."
        if work.saved:
            words += f" Reusing {work.saved:,} saved calls."
        if self.record.beside:
            words += " The folder's earlier calls to it had other data or settings, so this is a new series."
        if self.record.spent:
            cap = self.runner.budget.cap
            words += f" The folder has spent {dollars(self.record.spent)}{f' of its cap of ${cap:g}' * (cap < inf)}."
        say(words)

    def _pilot(self, design: Design, check: bool) -> list[Row]:
        before = len(self.record.added)
        rows = self.record.rows(self.runner.run(seeds_of(design), keep_stores=True))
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
            rows = rows + self.record.rows(self.runner.run([seed], keep_stores=True))
        return True

    def _everything(self) -> None:
        design, about = self.design, self.record.task.about
        fixed = seeds_of(replace(design, loop_seeds=()))
        if self._lacking and "no-memory" in self.guards.wanted and fixed and about.unguessable and 0 in design.sizes:
            # Under a cap that may not cover every seed, running all baselines first would leave seeds half done.
            if not self._affords_all():
                self.runner.run(fixed)
            baseline = self.record.rows(self.runner.run(seeds_of(replace(design, sizes=(0,), loop_seeds=()))))
            self.guards.check_no_memory(baseline, 1 / len(about.choices))
        # One experiment after the other, so that a local model's cache serves one at a time.
        self.runner.run(fixed)
        self.runner.run(seeds_of(replace(design, seeds=())))

    def _until_settled(self, calling: bool) -> list[Seed]:
        """The seeds that settle the verdict; or all of them, where only further calls could tell."""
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
            rule.add(self.record.rows(self.runner.run(batch) if calling else slots))
            done += len(batch)
        return seeds[:done]

    def _affords_all(self) -> bool:
        return self.runner.budget.fits(1.2 * self.runner.needs(seeds_of(self.design)))

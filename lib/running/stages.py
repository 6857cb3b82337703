"""The order of a run: a pilot; the test, whole or seed by seed until it is settled; and for a function, controls."""

from collections import defaultdict
from contextlib import nullcontext
from dataclasses import replace
from math import inf

from ..analysis.controls import PROBES, Probes
from ..analysis.series import each_series, tested
from ..analysis.stopping import StopRule
from ..common.calls import CONTROL, Slot
from ..common.designs import Design
from ..common.notices import progress, say, under_way
from ..common.rows import Row
from ..conditions import PAIR
from ..errors import Stopped
from ..models.agent.function import Function
from ..plain import counted, dollars
from ..storage.format1 import Part
from . import again
from .asker import Asked
from .budget import Work
from .controls import Controls
from .guards import Guards
from .runner import CapReached, Runner
from .walk import Seed, seeds_of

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
    def __init__(self, runner: Runner, design: Design, guards: Guards, margin: float) -> None:
        self.runner, self.design, self.guards, self.margin = runner, design, guards, margin
        self.model, self.record, self.allowance = runner.model, runner.record, runner.allowance
        runner.check = guards.check_server
        self.controls = Controls(runner, self.model, design, margin) if isinstance(self.model, Function) else None
        self._again: list[Asked] = []
        self._lacking = Work()  # of the test itself

    @property
    def part(self) -> Part:
        """What this run has added to the results."""
        return Part(self.record.header, self.record.added, self.allowance.budget.spent - self.record.spent)

    def quote(self, pilot_only: bool) -> Work:
        runner, early = self.runner, self.design.stop_early and not pilot_only
        seeds = self._seeds_until_settled() if early else seeds_of(pilot(self.design) if pilot_only else self.design)
        saved, lacking = runner.survey(seeds)
        if replay := again.to_replay(runner, saved, lacking):
            self.record.forget(replay)
            saved, lacking = runner.survey(seeds)
        work = self._lacking = replace(runner.priced(saved, lacking), at_most=early)
        if self.controls:
            self._again = again.chosen(runner, saved, finished=not lacking)
            work += again.quote(runner, self._again)
            work += Work() if pilot_only else self.controls.quote(test_is_saved=not lacking)
        return work

    def run(self, pilot_only: bool) -> None:
        if self.record.header.replans:  # on record even if no call is missing
            self.record.writer.book(0)
        unannounced = self.model.instant and not self.record.writer.folder
        if unannounced:
            work = self._lacking = self.runner.quote(seeds_of(self.design)[:1])
        else:
            work = self.quote(pilot_only)
        if not unannounced and not under_way():
            self._announce(work)
        if work.calls:
            self.allowance.plan(work, dearest=max(map(self.model.at_most, work.longest), default=0))
            self.model.prepare(work.longest)
        with progress(work.calls, self.model.name) if work.calls and not unannounced else nullcontext():
            if self.controls and not pilot_only:
                self.controls.before()
            if self._again:
                again.check(self.runner, self._again, self.guards, self._stores_are_lucky())
            self._test(self._lacking, pilot_only)
        if failures := list(self.runner.failures.values()):
            raise Stopped(f"{counted(len(failures), 'call')} failed after all retries; none is scored. {failures[0]}")

    def _test(self, work: Work, pilot_only: bool) -> None:
        try:
            piloted = not work.calls or "pilot" not in self.guards.wanted or self._pilot(work, pilot_only)
            if pilot_only:  # saved calls may still be new to this design
                self.runner.run(seeds_of(pilot(self.design)))
            elif piloted and self.design.stop_early:
                self._until_settled()
            elif piloted:
                self._everything(guarded=bool(work.calls))
            if self.controls and piloted and not pilot_only:
                self.controls.after()
        except CapReached as stop:
            asked = any(not slot.condition.startswith(CONTROL) for slot in self.record.calls)
            if not (self.design.stop_early and asked):  # whose interval holds wherever it ends
                raise
            say(f"The verdict isn't settled yet. {stop}")

    def _stores_are_lucky(self) -> bool:
        every = each_series(self.record.table()) if self.model.keeps_state else ()
        return any(Probes(asked).failed("twin") for series in every for asked in tested(series).values())

    def _announce(self, work: Work) -> None:
        words = f"{self.model.name}, {self.design.name} design: {work}."
        if work.saved:
            words += f" Reusing {work.saved:,} saved calls."
        if self.record.beside:
            words += " The folder's earlier calls to it had other data or settings, so this is a new series."
        if self.record.spent:
            cap = self.allowance.budget.cap
            words += f" The folder has spent {dollars(self.record.spent)}{f' of its cap of ${cap:g}' * (cap < inf)}."
        say(words)

    def _pilot(self, work: Work, pilot_only: bool) -> bool:
        """Whether the run should go on."""
        if self.allowance.tight and not pilot_only:
            # No pilot unless a whole seed can follow it.
            first = next(seed for seed in seeds_of(self.design) if self.runner.quote([seed]).calls)
            if not self.allowance.affords(self.runner.quote([first])):
                self.runner.run([first])  # which stops, and says why
        wide = not pilot_only and not self.design.stop_early and self._affords_all(work)
        before = len(self.record.added)
        rows = self.record.rows(self.runner.run(seeds_of(pilot(self.design, wide)), keep_stores=True))
        self.guards.check_pilot(rows, reused=len(self.record.added) == before)
        return pilot_only or "pilot" in self.guards.overridden or self._gives_outputs(rows)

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

    def _everything(self, guarded: bool) -> None:
        design, about = self.design, self.record.task.about
        fixed = seeds_of(replace(design, loop_seeds=()))
        if guarded and "no-memory" in self.guards.wanted and fixed and about.unguessable and 0 in design.sizes:
            # Under a cap that may not cover every seed, running all baselines first would leave seeds half done.
            if self.allowance.tight and not self._affords_all(self.runner.quote(seeds_of(design))):
                self.runner.run(fixed)
            baseline = self.record.rows(self.runner.run(seeds_of(replace(design, sizes=(0,), loop_seeds=()))))
            self.guards.check_no_memory(baseline, 1 / len(about.choices))
        # One experiment after the other, so that a local model's cache serves one at a time.
        self.runner.run(fixed)
        self.runner.run(seeds_of(replace(design, seeds=())))

    def _until_settled(self) -> None:
        seeds, step = seeds_of(self.design), max(self.model.at_once // len(PAIR), 1)
        saved, rule = self._saved_seeds(), self._stop_rule()
        done = 0
        while done < len(seeds) and not rule.done:
            # Saved seeds are taken one by one, so that a resumed run ends where it ended before.
            batch = seeds[done : done + (1 if seeds[done].number in saved else step)]
            rule.add(self.record.rows(self.runner.run(batch)))
            done += len(batch)

    def _seeds_until_settled(self) -> list[Seed]:
        """All of them, unless the saved ones have settled the verdict."""
        seeds, slots, rule = seeds_of(self.design), self._saved_seeds(), self._stop_rule()
        for done, seed in enumerate(seeds, 1):
            if seed.number not in slots:
                break
            rule.add(self.record.rows(slots[seed.number]))
            if rule.done:
                return seeds[:done]
        return seeds

    def _saved_seeds(self) -> dict[int, list[Slot]]:
        slots = defaultdict(list)
        for slot in self.record.calls:
            if not slot.condition.startswith(CONTROL):
                slots[slot.seed].append(slot)
        return slots

    def _stop_rule(self) -> StopRule:
        """A store's twin is compared with it on all of the probes."""
        return StopRule(self.margin, fewest=PROBES if self.model.keeps_state and self.design.seeds else 0)

    def _affords_all(self, work: Work) -> bool:
        return self.allowance.affords(replace(work, usd=1.2 * work.usd))

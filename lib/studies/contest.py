"""What every search does: try the candidates, drop the worse half as the cases double, and confirm the winner."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import pandas as pd

from ..common.calls import Call
from ..common.designs import Design
from ..common.notices import progress, say
from ..common.rows import as_table
from ..errors import Stopped
from ..models.base import Model
from ..plain import counted
from ..reporting.search import Search
from ..running.budget import Work
from ..running.stages import Stages
from ..storage import table
from ..storage.format1 import Part
from ..task import About, Task
from .study import Study, shelved

Stage = tuple[Task, Design]
SKIPPED = "Skipped: "  # the note on a trial that the model can't take
NO_OPENING = "it begins the reply, and this model can't go on from a begun reply"


class Trial(Study):
    """One candidate at one stage. A search's trials have one cap, and only the first checks for a changed agent."""

    spare = False  # the search can do without it
    may_change = False  # its saved rows, once the run that was quoted has asked some again

    def __init__(self, contest: "Contest", stage: Stage, **candidate: Any) -> None:
        super().__init__(contest.model, stage[0], stage[1], shelf=contest.shelf, **contest.options, **candidate)
        self.contest = contest

    def _stages(self, *args: Any) -> Stages:
        stages = super()._stages(*args)
        self.record = stages.record
        stages.controls = None if self.contest.checked else stages.controls
        stages.guards.wanted = [guard for guard in stages.guards.wanted if guard not in self.contest.unguarded]
        return stages

    def _going_on(self, quoted: bool) -> str:
        return super()._going_on(quoted=False)  # the quote would be of this trial alone

    def look(self, ask_again: bool = False) -> bool:
        """Whether it is to be run. A function's failed calls stand, or a rerun would take another path, and pay."""
        self._stages()
        failed = any(call.reply.status == "failed" for call in self._calls())
        return ask_again or not (self.refused or (self.complete and failed))

    def work(self, ask_again: bool) -> Work:
        if not self.look(ask_again):
            return Work()
        work, self.contest.checked = self.quote(ask_again=ask_again), True
        self.may_change = ask_again and any(call.reply.status != "ok" for call in self._calls())
        return work

    def make(self, ask_again: bool) -> None:
        """Replies that can't be read rule out one candidate, not the search. Calls that fail would fail in any."""
        if not self.look(ask_again):
            return
        try:
            self.run(ask_again=ask_again)
        except Stopped as stop:
            if self.spare and stop.guard in ("opening", "request"):  # on record, so that the saved search is finished
                header, writer = self.record.header, self.record.writer
                reason = NO_OPENING if stop.guard == "opening" else str(stop).splitlines()[0].rstrip(".")
                writer.header = replace(header, about=replace(header.about, notes=(SKIPPED + reason,)))
                writer.book(0)
                self.contest.shelf.append(Part(writer.header, []))
            elif stop.guard != "pilot" or (stop.results.status == "failed").any():
                raise
        self.contest.checked = True

    def rows(self) -> pd.DataFrame:
        return table.within(self.design, [*self.record.earlier, Part(self.record.header, self.record.added)])

    @property
    def refused(self) -> str:
        """Why the model can't take it, if its latest run found so."""
        latest = [part.header for part in self.contest.shelf if part.header.series == self.record.header.series][-1:]
        return next((skipped(header.about) for header in latest), "")

    @property
    def complete(self) -> bool:
        calls = self._calls()
        lost = self.model.retried and any(call.reply.status == "failed" for call in calls)
        return len(calls) >= self.design.calls and not (lost or self.may_change)

    def _calls(self) -> list[Call]:
        return [call for slot, call in self.record.calls.items() if self.design.holds(slot)]


class Contest:
    """`candidates` has each one's options for a Study, by name. The `rivals` are those that the winner must beat."""

    unguarded: tuple[str, ...] = ()
    kind: type[Search]
    stages: Sequence[Stage]  # the rounds, each on further cases, and then the confirmation

    def __init__(self, model: Model, candidates: Mapping[str, Any], rivals: list[str], **options: Any) -> None:
        self.model, self.candidates, self.rivals, self.options = model, candidates, rivals, options
        self.shelf, self.checked = shelved(options["out"]), False
        self.skipped: dict[str, str] = {}

    def carry_out(self, dry_run: bool, saved_only: bool, ask_again: bool) -> Any:
        if saved_only:
            return self._walk(Trial.look, lambda stage, names, n: None)
        quotes: list[Work] = []
        saved = self._walk(
            lambda trial: quotes.append(trial.work(ask_again)),
            lambda stage, names, n: quotes.append(self._at_most(stage, names, n, ask_again)),
        )
        work = sum(quotes, Work())
        if dry_run:
            return work
        if not work.calls and saved and saved.finished and self.stages[0][0].about.choices:  # else a grader may be new
            return saved
        trying = counted(len(self.candidates), "candidate")
        say(f"{self.model.name}: trying {trying}, then confirming the best; {work}.")
        with nullcontext() if self.model.instant and not self.options["out"] else progress(work.calls, "search"):
            return self._walk(lambda trial: trial.make(ask_again), lambda stage, names, n: None)

    def prepare(self, visit: Callable[[Trial], object]) -> bool:
        """Whatever comes before the first round, and whether it is done."""
        return True

    def trial(self, stage: Stage, name: str) -> Trial:
        return Trial(self, stage, **self.candidates[name])

    def check(self, search: Search) -> None:
        """Raises if the first round shows that no finding could be trusted."""

    def _walk(self, visit: Callable[[Trial], object], unknown: Callable[[Stage, list[str], int], None]) -> Any:
        """Visits each trial that is known to be needed. Beyond those, it is `unknown` which n of some names are."""
        self.checked, tables, search = False, list[pd.DataFrame](), None
        known = self.prepare(visit)
        always = [name for name in self.rivals if name == self.kind.baseline]
        alive = [name for name in self.candidates if name not in always]
        n = len(alive)
        for number, stage in enumerate(self.stages):
            if confirming := stage is self.stages[-1]:
                always, n = list(self.rivals), 1
            elif number:
                n = max(-(-n // 2), 2)
            if not known:
                unknown(stage, always, len(always))
                unknown(stage, [name for name in alive if name not in always], n)
                continue
            if search:
                alive = [name for name in search.ranked if name in alive][:n]
            names = [name for name in self.candidates if name in (*always, *alive)]
            if confirming and len(names) == 1:
                break
            trials = {name: self.trial(stage, name) for name in names}
            for name, trial in trials.items():
                trial.spare = not number and name not in self.rivals
                visit(trial)
                self.skipped.pop(name, None)
                self.skipped |= {name: trial.refused} if trial.refused else {}
            tables += [rows for trial in trials.values() if not trial.refused and len(rows := trial.rows())]
            lacking = [name for name, trial in trials.items() if not (trial.complete or trial.refused)]
            search = self.found(joined(tables), [] if confirming else lacking) if tables else None
            known = search is not None and not (search.lacking or any(t.may_change for t in trials.values()))
            if search and known and not number:
                self.check(search)
        return search

    def found(self, rows: pd.DataFrame, lacking: list[str]) -> Search:
        return self.kind(rows, self.skipped, self.options["margin"], lacking)

    def _at_most(self, stage: Stage, names: list[str], n: int, ask_again: bool) -> Work:
        """As if the dearest went on. Where calls have no price, they need only be counted."""
        if not self.model.priced:
            return Work(min(n, len(names)) * stage[1].calls, at_most=True)
        quotes = [self.trial(stage, name).quote(ask_again=ask_again) for name in names]
        dearest = sum(sorted(quotes, key=lambda work: work.usd, reverse=True)[:n], Work(at_most=True))
        return replace(dearest, calls=min(n, len(names)) * stage[1].calls)


def skipped(about: About) -> str:
    return next((note.removeprefix(SKIPPED) for note in about.notes if note.startswith(SKIPPED)), "")


def joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, ignore_index=True) if tables else as_table([])

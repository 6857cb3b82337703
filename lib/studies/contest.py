"""What every search does: try the candidates, drop the worse half as the cases double, and confirm the winner."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import pandas as pd

from ..common.designs import Design
from ..common.notices import progress, say
from ..errors import Stopped
from ..models.base import Model
from ..plain import counted
from ..reporting.search import FormatSearch, Search
from ..running.budget import Work
from ..running.record import Record
from ..storage import table
from ..storage.format1 import Part
from ..task import About, Task
from .study import Study, shelved

Stage = tuple[Task, Design]
SKIPPED = "Skipped: "  # the note on a trial that the model can't take
NO_OPENING = "it begins the reply, and this model can't go on from a begun reply"


class Trial:
    """What is known of one candidate at one stage."""

    def __init__(self, study: Study, record: Record, shelf: Sequence[Part]) -> None:
        self.design, self.record = study.design, record
        statuses = [call.reply.status for slot, call in record.calls.items() if self.design.holds(slot)]
        self.failed, self.unanswered = "failed" in statuses, any(status != "ok" for status in statuses)
        self.complete = len(statuses) >= self.design.calls and not (self.failed and study.model.retried)
        runs = [part.header for part in shelf if part.header.series == record.header.series]
        self.refused = skipped(runs[-1].about) if runs else ""  # why the model can't take it

    def rows(self) -> pd.DataFrame:
        return table.within(self.design, [*self.record.earlier, Part(self.record.header, self.record.added)])


@dataclass
class Contest:
    """A search over formats, as it stands. One over memories adds a history, and makes its stages from that."""

    model: Model
    candidates: dict[str, dict[str, Any]]  # each one's options for a Study, by name
    rivals: list[str]  # those that the winner must beat
    skipped: dict[str, str]  # why each of these can't be tried
    options: dict[str, Any]  # for every Study
    stages: Sequence[Stage] = ()  # the rounds, each on further cases, and then the confirmation

    kind: ClassVar[type[Search]] = FormatSearch
    unguarded: ClassVar[frozenset[str]] = frozenset()

    def carry_out(self, dry_run: bool, saved_only: bool, ask_again: bool) -> Any:
        self.shelf, self.ask_again = shelved(self.options["out"]), ask_again
        saved = self._walk("look" if saved_only else "quote")
        work = self.work
        if saved_only or dry_run:
            return saved if saved_only else work
        if not work.calls and saved and saved.finished and self.stages[0][0].about.choices:  # else a grader may be new
            return saved
        trying = counted(len(self.candidates), "candidate")
        say(f"{self.model.name}: trying {trying}, then confirming the best; {work}.")
        with nullcontext() if self.model.instant and not self.options["out"] else progress(work.calls, "search"):
            return self._walk("run")

    def prepare(self) -> None:
        """Whatever comes before the first round."""

    def check(self, search: Search) -> None:
        """Raises if the first round shows that no finding could be trusted."""

    def found(self, rows: pd.DataFrame, lacking: list[str]) -> Search:
        return self.kind(rows, self.skipped, self.options["margin"], lacking)

    def study(self, stage: Stage, name: str, **more: Any) -> Study:
        task, plan = stage
        study = Study(self.model, task, plan, shelf=self.shelf, **self.options, **self.candidates[name], **more)
        study.unguarded = self._unguarded
        return study

    def visit(self, study: Study, spare: bool = False) -> Trial:
        """Quotes or makes its missing calls, if that is the walk's job. The search can do without a `spare` one."""
        trial = Trial(study, study.runner().record, self.shelf)
        # A function's failed calls stand, or a rerun would take another path, and pay.
        closed = trial.refused or (trial.complete and trial.failed)
        if self.job == "look" or (closed and not self.ask_again):
            return trial
        self._unguarded |= {"changed-agent"}  # for the later ones: once is enough
        if self.job == "quote":
            self.work += study.quote(ask_again=self.ask_again)
            self.known &= not (self.ask_again and trial.unanswered)
            return trial
        try:
            study.run(ask_again=self.ask_again)
        except Stopped as stop:
            if spare and stop.guard in ("opening", "request"):
                self._skip(study, NO_OPENING if stop.guard == "opening" else str(stop).splitlines()[0].rstrip("."))
            # Replies that can't be read rule out one candidate, not the search. Calls that fail would fail in any.
            elif stop.guard != "pilot" or (stop.results.status == "failed").any():
                raise
        return Trial(study, study.latest, self.shelf)

    def _walk(self, job: Literal["look", "quote", "run"]) -> Search | None:
        """Visits each trial for as long as it is `known` which are needed. Beyond those, only their number is."""
        self.job, self.known, self.work, self._unguarded = job, True, Work(), self.unguarded
        self.prepare()
        tables, search = list[pd.DataFrame](), None
        always = [name for name in self.rivals if name == self.kind.baseline]
        alive = [name for name in self.candidates if name not in always]
        n = len(alive)
        for number, stage in enumerate(self.stages):
            if confirming := stage is self.stages[-1]:
                always, n = self.rivals, 1
            elif number:
                n = max(-(-n // 2), 2)
            if not self.known:
                others = [name for name in alive if name not in always]
                self.work += self._at_most(stage, always, len(always)) + self._at_most(stage, others, n)
                continue
            if search:
                alive = [name for name in search.ranked if name in alive][:n]
            names = [name for name in self.candidates if name in (*always, *alive)]
            if confirming and len(names) == 1:
                break
            lacking = []
            for name in names:
                trial = self.visit(self.study(stage, name), spare=not number and name not in self.rivals)
                if trial.refused:
                    self.skipped[name] = trial.refused
                    continue
                self.skipped.pop(name, None)
                tables += [rows] if len(rows := trial.rows()) else []
                lacking += [] if trial.complete or confirming else [name]
            search = self.found(pd.concat(tables, ignore_index=True), lacking) if tables else None
            self.known &= search is not None and not search.lacking
            if search and self.known and not number:
                self.check(search)
        return search

    def _at_most(self, stage: Stage, names: list[str], n: int) -> Work:
        """As if the n dearest went on. Where calls have no price, they need only be counted."""
        priced = self.model.priced and self.job == "quote"
        quotes = [self.study(stage, name).quote(ask_again=self.ask_again) for name in names if priced]
        dearest = sorted(quotes, key=lambda work: work.usd, reverse=True)[:n]
        return replace(sum(dearest, Work(at_most=True)), calls=min(n, len(names)) * stage[1].calls)

    def _skip(self, study: Study, reason: str) -> None:
        """Puts it on record, so that the saved search is finished."""
        writer = study.latest.writer
        writer.header = replace(writer.header, about=replace(writer.header.about, notes=(SKIPPED + reason,)))
        writer.book(0)
        self.shelf.append(Part(writer.header, []))


def skipped(about: About) -> str:
    return next((note.removeprefix(SKIPPED) for note in about.notes if note.startswith(SKIPPED)), "")

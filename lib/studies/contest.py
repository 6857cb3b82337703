"""The one search: try the candidates, drop most of them each time the cases double, and confirm the winner."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any, NamedTuple

from ..errors import Stopped
from ..io.messages import progress, say
from ..memory import NOTHING
from ..models.base import Model
from ..plain import counted, digest
from ..reporting.search import Search, saved_manifests
from ..running.budget import Work
from ..running.runner import Runner
from ..running.saved import SavedRuns
from ..schema.designs import Design
from ..schema.rows import Header
from ..storage.manifest import FLIP, SEARCH, Manifest
from ..task import Task
from .study import Study, quote_together, run_together

SURVIVORS = 0.4  # of the candidates, after each round
NO_OPENING = "it begins the reply, and this model can't go on from a begun reply"
_REFUSALS = ("opening", "request")  # the guards of a stop that one candidate's prompts may have caused


class Stage(NamedTuple):
    name: str
    task: Task
    design: Design


class Run(NamedTuple):
    """One candidate at one stage."""

    candidate: str
    stage: Stage
    study: Study


@contextmanager
def announced(model: Model, saved: SavedRuns, candidates: int, work: Work) -> Iterator[None]:
    say(f"{model.name}: trying {counted(candidates, 'candidate')}, then confirming the best; {work}.")
    with nullcontext() if model.instant and not saved.folder else progress(work.calls, "search"):
        yield


@dataclass
class Contest:
    """`settings` has each candidate's options for a Study, and `options` has those that all share."""

    model: Model
    saved: SavedRuns
    manifest: Manifest
    settings: Mapping[str, dict[str, Any]]
    options: dict[str, Any]
    kind: type[Search]
    rounds: Sequence[Stage]  # each on further cases
    confirmation: Stage
    flip: Stage | None = None  # a flip test of the default, which is asked along with the confirmation
    unguarded: frozenset[str] = frozenset()
    _runs: dict[tuple[str, int], Run] = field(default_factory=dict)
    _was_finished: bool = False  # before this run began

    def look(self) -> Search | None:
        """Gives as much of this search as is saved, or None. It makes no call."""
        return self._walk(calling=False)[0]

    def quote(self) -> Work:
        """Beyond the first stage that lacks calls, only the number of candidates is known."""
        search, number, runs = self._walk(calling=False)
        first = [] if number == 0 else [self._run_of(self.manifest.default, self.rounds[0])]  # for its check on a rerun
        studies = [run.study for run in (*first, *runs) if not self._is_closed(run)]
        if search is None and not self.model.priced:  # nothing is saved, so the calls need only be counted
            work = Work(sum(study.design.calls for study in studies), at_most=True)
        else:
            work = quote_together(studies, self.saved) if studies else Work()
        names = [run.candidate for run in runs]
        baselines = [name for name in names if self.manifest.candidates[name].baseline]
        others = [name for name in names if name not in baselines]
        n_baselines, n_others = len(baselines), len(others)
        for stage in self.rounds[number + 1 :]:
            n_baselines, n_others = _survivors(n_baselines, 1), _survivors(n_others, 2)
            work += self._at_most(stage, baselines, n_baselines) + self._at_most(stage, others, n_others)
        if number < len(self.rounds):
            default, challengers = [self.manifest.default], [name for name in others if name != self.manifest.default]
            work += sum(
                (self._at_most(self.confirmation, some, 1) for some in (baselines, default, challengers)), Work()
            )
            work += quote_together([self._run_of(default[0], self.flip).study], self.saved) if self.flip else Work()
        return work

    def run(self) -> Search:
        search = self._walk(calling=True)[0]
        assert search is not None
        return search

    def _walk(self, calling: bool) -> tuple[Search | None, int, list[Run]]:
        """Gives the search as far as it has come, and the number and runs of the first stage that lacks calls."""
        manifest, search = self._start(calling), None
        alive = [name for name, candidate in manifest.candidates.items() if not candidate.skipped]
        for number, stage in enumerate([*self.rounds, self.confirmation]):
            if search:
                alive = self._finalists(search) if stage is self.confirmation else self._survivors(search, alive)
            runs = [self._run_of(name, stage) for name in alive]
            if stage is self.confirmation and self.flip and alive:
                runs.append(self._run_of(manifest.default, self.flip))
            manifest.rounds += [alive] if stage is not self.confirmation else []
            self._note(runs)
            if calling:
                self._save()
                self._ask(runs, may_skip=stage is not self.confirmation)
                self._note(runs)
            search = self.kind.of(manifest, self.saved.parts, self.options["margin"])
            if not calling and (search is None or search.lacking or any(map(self._is_reopened, runs))):
                return search, number, runs
            if search and calling and stage is not self.confirmation:
                search.check_round()
        manifest.finished = True
        if calling:
            self._save()
        return self.kind.of(manifest, self.saved.parts, self.options["margin"]), len(self.rounds) + 1, []

    def _start(self, calling: bool) -> Manifest:
        """Clears what an earlier walk noted, but for the candidates that a finished search has skipped."""
        manifest = self.manifest
        manifest.id = digest(
            [self._first_header().series, self.confirmation.design.name, list(manifest.candidates)], 12
        )
        manifest.rounds, manifest.finished = [], False
        earlier = [each for each in saved_manifests(self.saved.parts) if each.id == manifest.id and each.finished]
        for name, candidate in manifest.candidates.items():
            candidate.series, candidate.seeds, candidate.unfinished = {}, None, False
            if earlier and not self.saved.ask_again:
                candidate.skipped = earlier[-1].candidates[name].skipped
        self._was_finished = calling and bool(earlier)
        return manifest

    def _run_of(self, name: str, stage: Stage) -> Run:
        if (name, id(stage)) not in self._runs:
            memory = self.manifest.candidates[name].memory
            design = replace(stage.design, sizes=(memory.size,)) if memory else stage.design
            study = Study(self.model, stage.task, design, **self.options, **self.settings[name])
            checks_agent = name == self.manifest.default and stage is self.rounds[0]  # once a search is enough
            study.unguarded = self.unguarded | (set() if checks_agent else {"changed-agent"})
            study.in_search = True
            self._runs[name, id(stage)] = Run(name, stage, study)
        return self._runs[name, id(stage)]

    def _note(self, runs: Sequence[Run]) -> None:
        """Puts into the manifest where these runs' calls are, and whether any are missing."""
        for run in runs:
            self.manifest.candidates[run.candidate].unfinished = False
        for run in runs:
            candidate, runner = self.manifest.candidates[run.candidate], run.study.runner(self.saved)
            candidate.series[run.stage.name] = runner.record.header.series
            statuses = _statuses(runner)
            failed = "failed" in statuses and self.model.retried  # a function's failed calls are its answers
            candidate.unfinished |= run.stage.name != FLIP and (len(statuses) < run.study.design.calls or failed)
            if run.stage.name == SEARCH:
                candidate.seeds = run.stage.design.seeds[-1] + 1

    def _ask(self, runs: Sequence[Run], may_skip: bool) -> None:
        """Asks them together. After a stop that one candidate may have caused, it goes on with those that can."""
        runs = [run for run in runs if not self._is_closed(run)]
        try:
            self._make_calls(runs)
        except Stopped as stop:
            if not (_is_unreadable(stop) or (may_skip and stop.guard in _REFUSALS)):
                raise
            able = [run for run in runs if self._can_take(run, may_skip, pilot_only=True)]
            if len(able) < len(runs):
                self._ask(able, may_skip)
            else:  # the fault lies beyond the first few calls
                for run in runs:
                    self._can_take(run, may_skip)

    def _can_take(self, run: Run, may_skip: bool, pilot_only: bool = False) -> bool:
        """Runs one candidate alone. A fault of the account or the server would stop the default too, and the search."""
        candidate = self.manifest.candidates[run.candidate]
        try:
            self._make_calls([run], pilot_only)
        except Stopped as stop:
            needed = run.candidate == self.manifest.default or candidate.memory == NOTHING
            if may_skip and stop.guard in _REFUSALS and not needed:
                candidate.skipped = NO_OPENING if stop.guard == "opening" else str(stop).splitlines()[0].rstrip(".")
            elif not _is_unreadable(stop):
                raise
            return False
        return True

    def _make_calls(self, runs: Sequence[Run], pilot_only: bool = False) -> None:
        if runs:
            run_together([run.study for run in runs], self.saved, pilot_only)

    def _is_closed(self, run: Run) -> bool:
        """A function's failed calls stand, or a rerun would take another path, and pay for it."""
        if self.model.retried or self.saved.ask_again:
            return False
        statuses = _statuses(run.study.runner(self.saved))
        return "failed" in statuses and len(statuses) >= run.study.design.calls

    def _is_reopened(self, run: Run) -> bool:
        return self.saved.ask_again and any(status != "ok" for status in _statuses(run.study.runner(self.saved)))

    def _survivors(self, search: Search, alive: Sequence[str]) -> list[str]:
        baselines, others = ([name for name in ranked if name in alive] for ranked in (search.baselines, search.ranked))
        kept = baselines[: _survivors(len(baselines), 1)] + others[: _survivors(len(others), 2)]
        return [name for name in alive if name in kept]

    def _finalists(self, search: Search) -> list[str]:
        names = {*search.baselines[:1], *search.ranked[:1], self.manifest.default}
        return [name for name in self.manifest.candidates if name in names] if len(names) > 1 else []

    def _at_most(self, stage: Stage, names: Sequence[str], n: int) -> Work:
        """As if the n dearest went on. Where calls have no price, they need only be counted."""
        priced = names if self.model.priced else ()
        quotes = [quote_together([self._run_of(name, stage).study], self.saved) for name in priced]
        dearest = sorted(quotes, key=lambda work: work.usd, reverse=True)[:n]
        return replace(sum(dearest, Work(at_most=True)), calls=min(n, len(names)) * stage.design.calls)

    def _save(self) -> None:
        """A rerun of a finished search saves its manifest only at the end, and only if that is news."""
        data, latest = self.manifest.as_data(), saved_manifests(self.saved.parts)[-1:]
        if [each.as_data() for each in latest] != [data] and (self.manifest.finished or not self._was_finished):
            self.saved.add_search(self._first_header(), data)

    def _first_header(self) -> Header:
        return self._run_of(self.manifest.default, self.rounds[0]).study.runner(self.saved).record.header


def _survivors(candidates: int, fewest: int) -> int:
    return min(max(ceil(SURVIVORS * candidates), fewest), candidates)


def _statuses(runner: Runner) -> list[str]:
    design = runner.record.header.design
    return [call.reply.status for slot, call in runner.record.calls.items() if design.holds(slot)]


def _is_unreadable(stop: Stopped) -> bool:
    """Replies that can't be read rule out one candidate, and not the search. Calls that fail would fail in any."""
    return stop.guard == "pilot" and not (stop.results.status == "failed").any()

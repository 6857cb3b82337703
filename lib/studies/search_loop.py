"""This module holds the loop that `find_memory` and `find_format` share.

A search has one or more rounds, and then a confirmation. Each round asks the remaining candidates new cases, and only
the most accurate go on. The best of several candidates looks better than it is, so the confirmation tests the winner
again on cases that no round has used. A manifest in the results folder records how far the search has come.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, Generic, NamedTuple, TypeVar

from ..conversions import digest, format_count
from ..errors import Stopped
from ..io.messages import print_message, progress_bar
from ..memory import NOTHING
from ..models.base import Model
from ..reporting.search import Search, saved_manifests
from ..running.cost_estimate import CostEstimate
from ..running.runner import Runner
from ..running.saved import SavedRuns
from ..running.steps import display_name
from ..schema.designs import Design
from ..schema.rows import RunHeader
from ..storage.manifest import FLIP, SEARCH, Manifest
from ..task import Task
from .study import Study, quote_together, run_together

SHARE_KEPT = 0.4  # the share of candidates that go on after each round
FEWEST_KEPT = 2  # candidates, not counting baselines
FEWEST_BASELINES_KEPT = 1
NEEDS_PREFILL = "the format writes the start of the reply (a prefill), which this model can't continue"

# These values of `Stopped.guard` mean that a server rejected a request, which one candidate's prompt may have caused.
# "opening" means that it rejected the prefill.
_REJECTIONS = ("opening", "request")

SearchT = TypeVar("SearchT", bound=Search)


class SearchStage(NamedTuple):
    """A SearchStage is one set of cases that candidates are asked: a round, the confirmation or the flip test."""

    name: str
    task: Task
    design: Design


class CandidateRun(NamedTuple):
    """A CandidateRun is the Study of one candidate at one stage."""

    candidate: str
    stage: SearchStage
    study: Study


@contextmanager
def search_progress(model: Model, saved: SavedRuns, candidate_count: int, estimate: CostEstimate) -> Iterator[None]:
    """Tell the user what a search will cost, and show one progress bar for all of it."""
    candidates = format_count(candidate_count, "candidate")
    print_message(
        f"Trying {candidates} on {display_name(model)}, then testing the best again on fresh cases. "
        f"Estimate: {estimate}."
    )
    if model.instant and not saved.folder:
        yield
    else:
        with progress_bar(estimate.calls, "search"):
            yield


@dataclass
class SearchLoop(Generic[SearchT]):
    """A SearchLoop runs one search, estimates its cost, or reads as much of it as is saved."""

    model: Model
    saved: SavedRuns
    manifest: Manifest
    candidate_options: Mapping[str, dict[str, Any]]  # each candidate's own arguments for its Studies
    shared_options: dict[str, Any]  # the arguments for every Study
    result_class: type[SearchT]
    rounds: Sequence[SearchStage]
    confirmation: SearchStage
    flip_test: SearchStage | None = None  # of the default candidate; it is asked together with the confirmation
    skipped_guards: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        self._runs: dict[tuple[str, int], CandidateRun] = {}  # by the candidate's name and the id() of the stage
        self._result: SearchT | None = None  # the search as far as it has come
        self._is_rerun = False  # the folder already holds this search, finished

    def run(self) -> SearchT:
        """Make the calls that the search still lacks, and return its result."""
        self._is_rerun = self._reset_manifest()
        for stage, runs in self._stages_with_runs():
            self._record_in_manifest(runs)
            self._save_manifest()
            self._make_calls(runs, may_skip=stage is not self.confirmation)
            self._record_in_manifest(runs)
            search = self._update_result()
            if search and stage is not self.confirmation:
                search.check_round()
        self.manifest.finished = True
        self._save_manifest()
        search = self._update_result()
        assert search is not None
        return search

    def saved_result(self) -> SearchT | None:
        """Return as much of the search as is saved, or None if nothing is. It makes no call."""
        self._first_incomplete_stage()
        return self._result

    def quote(self) -> CostEstimate:
        """Estimate the calls that `run` would make, and their cost."""
        stage_number, runs = self._first_incomplete_stage()
        # A resumed search repeats a few calls of its first run, to check that the agent hasn't changed.
        runs_to_estimate = runs if stage_number == 0 else [self._first_run, *runs]
        studies = [run.study for run in runs_to_estimate if not self._has_final_failures(run)]
        if self._result is None and not self.model.knows_cost:
            # With nothing saved and no price, counting the calls is enough, and is much faster than building them.
            estimate = CostEstimate(sum(study.design.calls for study in studies), at_most=True)
        else:
            estimate = quote_together(studies, self.saved) if studies else CostEstimate()
        if stage_number < len(self.rounds):
            estimate += self._cost_bound_after_round(stage_number, [run.candidate for run in runs])
        return estimate

    # Going through the stages

    def _stages_with_runs(self) -> Iterator[tuple[SearchStage, list[CandidateRun]]]:
        """Yield each stage with the runs of the candidates that reach it.

        The caller must call `_update_result` after each stage, since that result decides who reaches the next one.
        """
        names = [name for name, candidate in self.manifest.candidates.items() if not candidate.skipped]
        for stage in self.rounds:
            if self._result:
                names = _survivors(self._result, names)
            self.manifest.rounds.append(names)
            yield stage, [self._run_for(name, stage) for name in names]

        if self._result:
            names = self._finalists(self._result)
        runs = [self._run_for(name, self.confirmation) for name in names]
        if runs and self.flip_test:
            runs.append(self._run_for(self.manifest.default, self.flip_test))
        yield self.confirmation, runs

    def _first_incomplete_stage(self) -> tuple[int, list[CandidateRun]]:
        """Follow the saved calls, and return the number (from 0) and the runs of the first stage that lacks some.

        For a finished search, the number lies beyond the last stage and there are no runs.
        """
        self._reset_manifest()
        for stage_number, (_, runs) in enumerate(self._stages_with_runs()):
            self._record_in_manifest(runs)
            search = self._update_result()
            if search is None or search.lacks_calls or any(map(self._will_be_asked_again, runs)):
                return stage_number, runs
        self.manifest.finished = True
        self._update_result()
        return len(self.rounds) + 1, []

    def _finalists(self, search: Search) -> list[str]:
        """Return the candidates to confirm: the winner, the default and the best baseline.

        The list is empty if the default would have nothing to be compared with.
        """
        finalists = {*search.ranked[:1], self.manifest.default, *search.baselines[:1]}
        if len(finalists) == 1:
            return []
        return [name for name in self.manifest.candidates if name in finalists]

    def _run_for(self, name: str, stage: SearchStage) -> CandidateRun:
        """Return the run of a candidate at a stage, building its Study the first time."""
        key = (name, id(stage))
        if key not in self._runs:
            memory = self.manifest.candidates[name].memory
            design = replace(stage.design, sizes=(memory.size,)) if memory else stage.design
            study = Study(self.model, stage.task, design, **self.shared_options, **self.candidate_options[name])
            study.in_search = True
            study.skipped_guards = self.skipped_guards
            is_first_run = name == self.manifest.default and stage is self.rounds[0]
            if not is_first_run:  # checking that the agent hasn't changed costs calls, and once is enough
                study.skipped_guards |= {"changed-agent"}
            self._runs[key] = CandidateRun(name, stage, study)
        return self._runs[key]

    @property
    def _first_run(self) -> CandidateRun:
        """Return the default candidate's run in the first round, which every search has."""
        return self._run_for(self.manifest.default, self.rounds[0])

    def _update_result(self) -> SearchT | None:
        """Work out the search's result from the manifest and the calls saved so far."""
        margin = self.shared_options["margin"]
        self._result = self.result_class.from_saved(self.manifest, self.saved.parts, margin)
        return self._result

    # Making calls

    def _make_calls(self, runs: Sequence[CandidateRun], may_skip: bool) -> None:
        """Make the runs' missing calls together. If one candidate causes a stop, go on with the others.

        With `may_skip`, a candidate whose requests the server rejects is marked as skipped.
        """
        runs = [run for run in runs if not self._has_final_failures(run)]
        if not runs:
            return
        try:
            run_together([run.study for run in runs], self.saved)
        except Stopped as stop:
            if not (_stopped_for_unreadable_replies(stop) or (may_skip and stop.guard in _REJECTIONS)):
                raise
            working = [run for run in runs if self._try_alone(run, may_skip, pilot_only=True)]
            if len(working) < len(runs):
                self._make_calls(working, may_skip)
            else:  # every candidate passes its first few calls, so the fault can only be found by running each in full
                for run in runs:
                    self._try_alone(run, may_skip)

    def _try_alone(self, run: CandidateRun, may_skip: bool, pilot_only: bool = False) -> bool:
        """Run one candidate by itself, and say whether it got through without a stop."""
        candidate = self.manifest.candidates[run.candidate]
        try:
            run_together([run.study], self.saved, pilot_only)
        except Stopped as stop:
            # A fault of the account or the server also hits the default, so it stops the search and skips nobody.
            is_required = run.candidate == self.manifest.default or candidate.memory == NOTHING
            if may_skip and stop.guard in _REJECTIONS and not is_required:
                first_line = str(stop).splitlines()[0].rstrip(".")
                candidate.skipped = NEEDS_PREFILL if stop.guard == "opening" else first_line
            elif not _stopped_for_unreadable_replies(stop):
                raise
            return False
        return True

    def _has_final_failures(self, run: CandidateRun) -> bool:
        """Say whether a function has been asked all of this run's cases, and failed on some.

        Those calls aren't repeated. New answers could change who survives a round, and a rerun would pay for that.
        """
        if self.model.retries_failed_calls or self.saved.ask_again:
            return False
        statuses = _saved_statuses(run.study.runner(self.saved))
        return "failed" in statuses and len(statuses) >= run.study.design.calls

    def _will_be_asked_again(self, run: CandidateRun) -> bool:
        """Say whether `ask_again=True` would repeat some of this run's saved calls."""
        if not self.saved.ask_again:
            return False
        return any(status != "ok" for status in _saved_statuses(run.study.runner(self.saved)))

    # Estimating stages whose candidates aren't known yet

    def _cost_bound_after_round(self, round_number: int, names: Sequence[str]) -> CostEstimate:
        """Return an upper bound on the cost of all stages that follow a round of these candidates."""
        default = self.manifest.default
        baselines = [name for name in names if self.manifest.candidates[name].baseline]
        others = [name for name in names if name not in baselines]
        bound = CostEstimate()
        baselines_left, others_left = len(baselines), len(others)
        for stage in self.rounds[round_number + 1 :]:
            baselines_left = _number_kept(baselines_left, FEWEST_BASELINES_KEPT)
            others_left = _number_kept(others_left, FEWEST_KEPT)
            bound += self._cost_bound(stage, baselines, baselines_left) + self._cost_bound(stage, others, others_left)

        challengers = [name for name in others if name != default]
        for group in (baselines, [default], challengers):  # one of each group is confirmed
            bound += self._cost_bound(self.confirmation, group, 1)
        if self.flip_test:
            bound += quote_together([self._run_for(default, self.flip_test).study], self.saved)
        return bound

    def _cost_bound(self, stage: SearchStage, names: Sequence[str], count: int) -> CostEstimate:
        """Return the most that a stage can cost if `count` of these candidates reach it."""
        estimates = []
        if self.model.knows_cost:
            estimates = [quote_together([self._run_for(name, stage).study], self.saved) for name in names]
        most_expensive = sorted(estimates, key=lambda estimate: estimate.usd, reverse=True)[:count]
        total = sum(most_expensive, CostEstimate(at_most=True))
        return replace(total, calls=min(count, len(names)) * stage.design.calls)

    # Keeping the manifest

    def _reset_manifest(self) -> bool:
        """Set the manifest's id and clear its progress. Say whether the folder already holds this search, finished.

        The candidates that the finished search skipped stay skipped, unless they are to be asked again.
        """
        manifest = self.manifest
        first_series = self._first_header().series
        manifest.id = digest([first_series, self.confirmation.design.name, list(manifest.candidates)], 12)
        manifest.rounds = []
        manifest.finished = False
        self._result = None
        finished = [each for each in saved_manifests(self.saved.parts) if each.id == manifest.id and each.finished]
        for name, candidate in manifest.candidates.items():
            candidate.series = {}
            candidate.seeds = None
            candidate.unfinished = False
            if finished and not self.saved.ask_again:
                candidate.skipped = finished[-1].candidates[name].skipped
        return bool(finished)

    def _record_in_manifest(self, runs: Sequence[CandidateRun]) -> None:
        """Note in the manifest which series holds each run's calls, and whether any calls are missing."""
        for run in runs:
            candidate = self.manifest.candidates[run.candidate]
            runner = run.study.runner(self.saved)
            candidate.series[run.stage.name] = runner.record.header.series
            if run.stage.name == SEARCH:
                candidate.seeds = run.stage.design.seeds[-1] + 1  # the report leaves out seeds from this one up
            if run.stage.name != FLIP:  # the finding doesn't depend on the flip test
                statuses = _saved_statuses(runner)
                # A model's failed calls are still to be made, while a function's count as its answers.
                has_calls_to_retry = self.model.retries_failed_calls and "failed" in statuses
                candidate.unfinished = has_calls_to_retry or len(statuses) < run.study.design.calls

    def _save_manifest(self) -> None:
        """Save the manifest, unless it is the same as the last one saved."""
        if self._is_rerun and not self.manifest.finished:
            return  # an interrupted rerun must not make a finished search look unfinished
        data = self.manifest.as_data()
        earlier = saved_manifests(self.saved.parts)
        if not earlier or earlier[-1].as_data() != data:
            self.saved.add_search(self._first_header(), data)

    def _first_header(self) -> RunHeader:
        """Return the header of the first run, under which the manifest is saved."""
        return self._first_run.study.runner(self.saved).record.header


def _survivors(search: Search, names: Sequence[str]) -> list[str]:
    """Return those of a round's candidates that go on. No-memory baselines are ranked apart, so one always does."""
    baselines = [name for name in search.baselines if name in names]
    others = [name for name in search.ranked if name in names]
    kept = baselines[: _number_kept(len(baselines), FEWEST_BASELINES_KEPT)]
    kept += others[: _number_kept(len(others), FEWEST_KEPT)]
    return [name for name in names if name in kept]


def _number_kept(candidate_count: int, fewest: int) -> int:
    """Return how many of a round's candidates go on to the next."""
    return min(max(ceil(SHARE_KEPT * candidate_count), fewest), candidate_count)


def _saved_statuses(runner: Runner) -> list[str]:
    """Return the status of each saved call that belongs to the runner's design."""
    design = runner.record.header.design
    return [call.reply.status for slot, call in runner.record.calls.items() if design.includes(slot)]


def _stopped_for_unreadable_replies(stop: Stopped) -> bool:
    """Say whether a run stopped because its first replies couldn't be read.

    The search then goes on, and its result marks that candidate invalid. Calls that fail outright would fail for every
    candidate, and stop the search.
    """
    return stop.guard == "pilot" and not (stop.results.status == "failed").any()

"""This module defines `find_memory`, which searches for the memory that helps an agent most.

All candidates pick from one history, so trying a candidate costs only one call for each case.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil, log
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, overload

import pandas as pd

from ..conditions import PERFECT_FEEDBACK, TRUE_AND_FLIPPED, Feedback
from ..conversions import check_whole_number, digest, format_count
from ..errors import BadInput
from ..memory import Memory
from ..memory.answers import answer_key
from ..memory.embedding import Embed
from ..memory.words import normalise_text
from ..models import open_model
from ..models.base import Model
from ..pipeline import Pipeline
from ..reporting.memory_search import MemorySearch
from ..reporting.memory_words import describe_memory
from ..running.cost_estimate import CostEstimate
from ..running.saved import SavedRuns
from ..schema.designs import DEFAULT_MARGIN, MAX_SEEDS, Design
from ..storage import manifest
from ..storage.manifest import Candidate, Manifest
from ..task import Attempt, Case, Entry
from ..user_data import labelled
from ..user_data.cases import AvailableAttempts, Grader, UserHistoryTask, add_notes
from ..user_data.dates import count_earlier_attempts, sort_history_by_date
from ..user_data.history import require_list_of, reward_scale, to_entries
from ..user_data.plans import FLIP_DESIGN
from ..user_data.splitting import MIN_SEARCH_CASES, CaseSplit, split_cases
from ..user_data.traffic import TableSource, Traffic, read_traffic
from .candidates import SharedEmbedders, candidates_with_baselines, default_memories
from .search_history import HistoryBuilder
from .search_loop import FEWEST_KEPT, SHARE_KEPT, SearchLoop, SearchStage, search_progress
from .study import AnyModel, check_feedback, pop_options, without_none
from .vote_baseline import vote_accuracy

FEWEST_FIRST_ROUND_CASES = 24  # on fewer, the best candidate would often be dropped by bad luck
MOST_ROUNDS = 4
MOST_FLIP_TEST_CASES = 96  # the default memory is also asked this many confirmation cases with flipped labels
FEWEST_CASES_PER_ANSWER = 4  # on average, for the right answers to count as a fixed set


@overload
def find_memory(
    agent: AnyModel, cases: Iterable[Case] | None = None, *, saved_only: Literal[True], **options: Any
) -> MemorySearch | None: ...
@overload
def find_memory(
    agent: AnyModel, cases: Iterable[Case] | None = None, *, dry_run: Literal[True], **options: Any
) -> CostEstimate: ...
@overload
def find_memory(
    agent: AnyModel,
    cases: Iterable[Case] | None = None,
    *,
    dry_run: Literal[False] = False,
    saved_only: Literal[False] = False,
    **options: Any,
) -> MemorySearch: ...
@overload
def find_memory(
    agent: AnyModel, cases: Iterable[Case] | None = None, **options: Any
) -> MemorySearch | CostEstimate | None: ...
def find_memory(
    agent: AnyModel,
    cases: Iterable[Case] | None = None,
    *,
    grade: Grader | None = None,
    table: TableSource | None = None,
    input: str | None = None,
    answer: str | None = None,
    time: str | bool | None = None,
    history: Iterable[Attempt] | None = None,
    retry: bool = False,
    feedback: Feedback = PERFECT_FEEDBACK,
    memories: Iterable[Memory] | None = None,
    embed: Embed | None = None,
    most_cases: int = 1000,
    out: str | Path | None = None,
    version: object = None,
    cap: float | None = None,
    dry_run: bool = False,
    saved_only: bool = False,
    ask_again: bool = False,
    override: Iterable[str] = (),
    **options: Any,
) -> MemorySearch | CostEstimate | None:
    """Find the memory that makes an agent most accurate, and check that it does better than having no memory.

    Many memories are tried on half of the cases. The winner is then tested on the other half, against no memory and
    against the default memory. Give `cases` and `grade`, or else `table`, `input` and `answer`.

    Args:
        agent: A function of (input, memory) that returns an answer, or a model's spec.
        cases: The Cases to test on.
        grade: A function of (case, output) that returns a score from 0 to 1.
        table: A DataFrame, or the path of a CSV, Excel or JSON file.
        input: The name of the table's column of texts.
        answer: The name of the table's column of right answers.
        time: The name of the table's column of dates. A case then recalls only earlier attempts. By default a table
            with exactly one such column is taken in its order. With False, the rows are shuffled.
        history: The past Attempts that memories are picked from. Without it, the agent first builds one on cases that
            aren't tested.
        retry: Let a case be shown past attempts at the same input. With dates, the earlier ones are always shown.
        feedback: Simulates users who rate only some attempts, or rate some wrongly.
        memories: The Memory objects to try, in place of the built-in list. The default memory is always tried.
        embed: What measures the similarity of two inputs: a Hugging Face model's name, or a function from a list of
            texts to an array. By default they are compared by their words.
        most_cases: The most cases to test on, in the search and the confirmation together.
        out: The folder in which calls are saved. Without it, nothing is saved.
        version: Any label for this version of the agent. A function's saved calls are reused only under the same one.
        cap: The spending cap: the most dollars that all runs in `out` may spend together.
        dry_run: Make no call, and return an upper bound on the cost.
        saved_only: Make no call, and return as much of the search as `out` holds.
        ask_again: Repeat the saved calls that gave no usable answer.
        override: The names of checks that should only warn, and not stop the run.
        **options: `categories`, `hide_names`, `sheet` and `encoding`, as for `flip_table`; and `reward_range`,
            `lower_is_better` and the agent's own options, such as `cost_per_call`, as for `flip_test`.

    Returns:
        A MemorySearch with the `finding`, the `best` memory and `export(folder)`. With `dry_run`, a cost estimate with
        `calls` and `usd`. With `saved_only`, None if nothing is saved.
    """
    check_feedback(feedback)
    given_history = [] if history is None else to_entries(history)
    scale = reward_scale(given_history, options.pop("reward_range", None), options.pop("lower_is_better", False))
    traffic = read_traffic(
        cases, grade, table, (input, answer), time, scale, **pop_options(options, *labelled.READING_OPTIONS)
    )
    traffic = traffic._replace(about=add_notes(traffic.about, *getattr(history, "notes", ())))
    most_cases = check_whole_number("most_cases", most_cases, MIN_SEARCH_CASES, MAX_SEEDS)
    given_history, history_dates = sort_history_by_date(given_history, traffic.dates)
    case_split = split_cases(
        traffic.cases, most_cases, needs_history=not given_history, dated=traffic.dates is not None
    )

    model = open_model(agent, traffic.about.choices, FLIP_DESIGN.readout, **options, **without_none(version=version))
    if model.keeps_state:
        raise BadInput("A search gives the agent each memory as a list, so it takes no new_memory= or remember=.")
    if memories is None:
        some_unrated = feedback.rated < 1 or any(entry.reward is None for entry in given_history)
        memories = default_memories(embed, model.takes_prompt, _has_fixed_answers(traffic), some_unrated)
    default = Memory(embed=embed)
    candidates = candidates_with_baselines(
        [default, *require_list_of(memories, Memory, "memories")], model, traffic.about
    )

    with SavedRuns.open(out, cap, ask_again, model.name, make_calls=not (dry_run or saved_only)) as saved:
        finder = _MemoryFinder(
            model=model,
            saved=saved,
            traffic=traffic,
            case_split=case_split,
            given_history=given_history,
            history_dates=history_dates,
            retry=retry,
            default=default,
            candidates=candidates,
            study_options={"cap": cap, "override": override, "margin": DEFAULT_MARGIN, "feedback": feedback},
        )
        if saved_only:
            return finder.saved_result()
        if dry_run:
            return finder.quote()
        return finder.run()


def _has_fixed_answers(traffic: Traffic) -> bool:
    """Say whether the right answers come from a fixed set. A vote needs that, since it can only repeat past answers."""
    if traffic.about.choices:
        return True
    answers = {answer_key(case.answer) for case in traffic.cases if case.answer is not None}
    return 2 <= len(answers) <= len(traffic.cases) // FEWEST_CASES_PER_ANSWER


@dataclass
class _MemoryFinder:
    """A _MemoryFinder gets a history, from the user or from the agent, and sets up the SearchLoop on it."""

    model: Model
    saved: SavedRuns
    traffic: Traffic  # the user's cases and their grader
    case_split: CaseSplit
    given_history: list[Entry]  # empty if the agent is to build one
    history_dates: pd.Series | None  # the dates of the given history, if it has any
    retry: bool
    default: Memory
    candidates: dict[str, Candidate]
    study_options: dict[str, Any]  # the arguments for every Study

    def __post_init__(self) -> None:
        self._memories = {name: each.memory for name, each in self.candidates.items() if each.memory}
        self._embedders = SharedEmbedders()
        # A program would use the agent's most probable answer, so that is scored wherever there are probabilities.
        self._likeliest = self.model.readout == "exact" or any(memory.votes for memory in self._memories.values())
        self._loop: SearchLoop[MemorySearch] | None = None
        self._builder: HistoryBuilder | None = None
        self._history = self.given_history  # it stays empty until the agent has built all of it
        if not self.given_history:
            self._builder = HistoryBuilder(
                self.model,
                self.saved,
                self.traffic,
                self.case_split.history,
                self._embedders.attach(self.default),
                self._likeliest,
                self.study_options,
            )
            self._history = self._builder.saved_history() or []

    def run(self) -> MemorySearch:
        """Build the history if there is none, and run the search."""
        with search_progress(self.model, self.saved, len(self.candidates), self.quote()):
            if self._builder and not self._history:
                self._history = self._builder.build()
            return self._with_user_objects(self._search_loop().run())

    def quote(self) -> CostEstimate:
        """Estimate the calls that `run` would make, and their cost."""
        if self._builder and not self._history:
            return self._builder.quote() + self._new_search_loop(self._builder.placeholder_history()).quote()
        return self._search_loop().quote()

    def saved_result(self) -> MemorySearch | None:
        """Return as much of the search as is saved, or None if it hasn't begun. It makes no call."""
        if not self._history:
            return None
        search = self._search_loop().saved_result()
        return None if search is None else self._with_user_objects(search)

    def _with_user_objects(self, search: MemorySearch) -> MemorySearch:
        """Give a result what the folder doesn't save: the history, and the memories with the user's own `embed`."""
        search.memories = dict(self._memories)
        search.history = []
        for entry in self._history:
            if entry.original and entry.reward is not None:
                search.history.append(entry.original)  # this has the reward as the user wrote it, such as "pass"
            else:
                search.history.append(entry.attempt())
        return search

    def _search_loop(self) -> SearchLoop[MemorySearch]:
        """Return the loop on the real history, building it the first time."""
        if self._loop is None:
            self._loop = self._new_search_loop(self._history)
            self._loop.manifest.vote_alone = self._accuracy_of_vote_alone(self._loop.confirmation)
        return self._loop

    def _new_search_loop(self, history: list[Entry]) -> SearchLoop[MemorySearch]:
        """Build the loop on a history. Each case is one seed: first the search's cases, then the confirmation's."""
        task, design = self._task_and_design(history)
        search_count, total_count = len(self.case_split.search), len(design.seeds)
        round_ends = _round_ends(search_count, len(self._memories))
        # Other candidates or data give the stages other names, and so make a new search. It still reuses shared calls.
        search_id = digest([list(self._memories), task.about.fingerprint, round_ends], 6)

        def stage(name: str, start: int, end: int, conditions: tuple[str, ...] = ("true",)) -> SearchStage:
            design_name = f"memory {name} {search_id}"
            return SearchStage(
                name, task, replace(design, name=design_name, seeds=range(start, end), conditions=conditions)
            )

        # The SearchLoop fills in the manifest's id.
        search_manifest = Manifest("", MemorySearch.kind, self.model.name, self.candidates, default=repr(self.default))
        if task.excludes_tested_case:
            search_manifest.hidden_repeats = self._percent_of_repeated_cases()
        flip_test_end = min(search_count + MOST_FLIP_TEST_CASES, total_count)
        return SearchLoop(
            model=self.model,
            saved=self.saved,
            manifest=search_manifest,
            candidate_options={name: {"memory": self._embedders.attach(each)} for name, each in self._memories.items()},
            shared_options=self.study_options | {"likeliest": self._likeliest},
            result_class=MemorySearch,
            rounds=[stage(manifest.SEARCH, start, end) for start, end in pairwise([0, *round_ends])],
            confirmation=stage(manifest.CONFIRMATION, search_count, total_count),
            flip_test=stage(manifest.FLIP, search_count, flip_test_end, conditions=TRUE_AND_FLIPPED),
            # The pilot would stop at unreadable replies. The first round weeds those candidates out anyway, and an
            # agent with no memory may rightly decline to answer.
            skipped_guards=frozenset({"pilot"}),
        )

    def _task_and_design(self, history: list[Entry]) -> tuple[UserHistoryTask, Design]:
        """Return the task that all stages share, and a design with one seed for each tested case."""
        cases = [*self.case_split.search, *self.case_split.confirmation]
        sizes = sorted({memory.size for memory in self._memories.values()})
        design = replace(
            FLIP_DESIGN, seeds=range(len(cases)), sizes=(sizes[-1],), conditions=("true",), orders=1, loop_seeds=()
        )
        about = replace(add_notes(self.traffic.about, self._history_note(history)), shared_sizes=(0, *sizes))
        earlier_attempts = self._count_earlier_attempts(history)
        # With dates, a case sees only earlier attempts. None of those can be the record of that very case.
        retry = self.retry or earlier_attempts is not None
        available = AvailableAttempts(history, sizes, attempts_before=earlier_attempts)
        return UserHistoryTask(about, cases, available, self.traffic.grade, design, retry=retry, in_order=True), design

    def _count_earlier_attempts(self, history: list[Entry]) -> dict[int, int] | None:
        """Return how many attempts of the history came before each case, by the id() of the case.

        It returns None if the cases or the history have no dates. Every attempt then counts as earlier.
        """
        cases = self.traffic.cases
        case_dates, attempt_dates = self.traffic.dates, self.history_dates
        if case_dates is not None and self._builder:
            # The agent built the history from the cases, which are sorted by date, so positions can serve as dates.
            positions = {id(case): position for position, case in enumerate(cases)}
            case_dates = pd.Series(range(len(cases)))
            attempt_dates = pd.Series([positions[id(entry.case)] for entry in history])
        if case_dates is None or attempt_dates is None:
            return None

        counts = dict(zip(map(id, cases), count_earlier_attempts(case_dates, attempt_dates), strict=True))
        confirmation_cases = self.case_split.confirmation
        with_no_past = sum(counts[id(case)] == 0 for case in confirmation_cases)
        if with_no_past > len(confirmation_cases) / 2:
            raise BadInput(
                f"{with_no_past:,} of the {len(confirmation_cases):,} latest cases are dated before every attempt in "
                "the history, so they would have nothing to recall. Give later cases, or time=False to ignore the "
                "dates."
            )
        return counts

    def _percent_of_repeated_cases(self) -> float:
        """Return the percentage of the confirmation's cases whose input occurs more than once in the user's data."""
        counts = Counter(normalise_text(case.input) for case in self.traffic.cases)
        return round(100 * fmean(counts[normalise_text(case.input)] > 1 for case in self.case_split.confirmation), 2)

    def _history_note(self, history: list[Entry]) -> str:
        """Describe the history for the result's notes."""
        rewards = [entry.reward for entry in history if entry.reward is not None]
        successes = sum(map(self.traffic.about.scale.succeeded, rewards))
        sentences = [
            f"All memories pick from one history of {format_count(len(history), 'attempt')}, of which {len(rewards):,} "
            f"are rated and {successes:,} are successes."
        ]
        if self._builder:
            memory = describe_memory(self._builder.memory, briefly=True)
            sentences.append(f"The agent built this history itself, using {memory}.")
        feedback = self.study_options["feedback"]
        if feedback != PERFECT_FEEDBACK:
            sentences.append(
                f"The test simulated users who rate {feedback.rated:.0%} of the attempts, and get "
                f"{feedback.wrong:.0%} of those ratings wrong."
            )
        return " ".join(sentences)

    def _accuracy_of_vote_alone(self, confirmation: SearchStage) -> float | None:
        """Return the accuracy of a vote with no model on the confirmation's cases, or None if no candidate votes."""
        votes = [memory for memory in self._memories.values() if memory.votes]
        if not votes:
            return None
        vote = self._embedders.attach(votes[0])
        pipeline = Pipeline(confirmation.task, vote, self.study_options["feedback"])
        return vote_accuracy(pipeline, replace(confirmation.design, sizes=(vote.size,)))


def _round_ends(case_count: int, candidate_count: int) -> list[int]:
    """Return the number of cases that have been asked by the end of each round. It doubles from round to round."""
    without_baseline = max(candidate_count - 1, FEWEST_KEPT)
    rounds_to_narrow_down = 1 + ceil(log(without_baseline / FEWEST_KEPT, 1 / SHARE_KEPT))
    rounds_that_cases_allow = 1 + int(log(max(case_count / FEWEST_FIRST_ROUND_CASES, 1), 2))
    round_count = min(rounds_to_narrow_down, rounds_that_cases_allow, MOST_ROUNDS)
    return [case_count // 2**rounds_left for rounds_left in reversed(range(round_count))]

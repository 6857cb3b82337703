"""Which memory should be shipped? The candidates share one history, so that each costs one call a case."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import ceil, log
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from ..conditions import NO_MEMORY, PAIR, PERFECT, Feedback
from ..errors import BadInput, Stopped
from ..memory import Memory
from ..memory.answers import key_of
from ..memory.embedding import Embed
from ..memory.words import folded
from ..models import open_model
from ..models.base import Model
from ..plain import counted, digest, whole
from ..prompts import DEFAULT
from ..reporting.memory_search import RETRY, MemorySearch
from ..route import Question, Route
from ..running.budget import Work
from ..running.saved import SavedRuns
from ..running.walk import Outcome, chains, missing, seeds_of
from ..schema import designs
from ..schema.calls import Slot
from ..schema.designs import MARGIN
from ..storage import manifest
from ..storage.manifest import Candidate, Manifest
from ..task import Attempt, Case, Entry
from ..user_data import labelled
from ..user_data.cases import Grader, OwnHistory, OwnLoop, Pasts, noted
from ..user_data.dates import attempts_before, in_date_order
from ..user_data.history import entries_of, of_kind, scale_of
from ..user_data.plans import FLIP
from ..user_data.splitting import FEWEST_CASES, Split, split
from ..user_data.traffic import Table, Traffic, traffic_of
from .candidates import PLAIN, SharedEmbedders, candidates_of, usual_memories
from .contest import SURVIVORS, Contest, Stage, announced
from .learn import VOTERS, without_a_model
from .study import AnyModel, Study, check_memory, given, quote_together, run_together, take

FIRST_ROUND = 24  # cases at least, where there are that many: on fewer, luck would drop the best
MOST_ROUNDS = 4
FLIPPED_CASES = 96  # of the confirmation's, on which the default is also asked with flipped rewards


def find_memory(
    agent: AnyModel,
    cases: Iterable[Case] | None = None,
    *,
    grade: Grader | None = None,
    table: Table | None = None,
    input: str | None = None,
    answer: str | None = None,
    time: str | bool | None = None,
    history: Iterable[Attempt] | None = None,
    retry: bool = False,
    feedback: Feedback = PERFECT,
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
) -> Any:
    """Search on half of the cases, and confirm the winner on the rest, against no memory and against the default.

    The cases are given as to `learn`. Without a `history`, the agent first makes one on other cases. Unless they are
    dated, a case is shown attempts at its own question only with `retry`. It returns a Search; with `dry_run` its
    quote; with `saved_only` as much of it as `out` holds, or None.
    """
    check_memory(None, feedback)
    past = [] if history is None else entries_of(history)
    scale = scale_of(past, options.pop("reward_range", None), options.pop("lower_is_better", False))
    traffic = traffic_of(cases, grade, table, (input, answer), time, scale, **take(options, *labelled.READING))
    traffic = traffic._replace(about=noted(traffic.about, *getattr(history, "notes", ())))
    most = whole("most_cases", most_cases, FEWEST_CASES, designs.MAX_SEEDS)
    past, past_dates = in_date_order(past, traffic.dates)
    parts = split(traffic.cases, most, needs_history=not past, dated=traffic.dates is not None)
    model = open_model(agent, traffic.about.choices, FLIP.readout, **options, **given(version=version))
    if model.keeps_state:
        raise BadInput("A search hands each memory to the agent as a list, so it takes no new_memory= or remember=.")
    if memories is None:
        unrated = feedback.rated < 1 or any(entry.reward is None for entry in past)
        memories = usual_memories(embed, model.speaks, _has_fixed_answers(traffic), unrated)
    candidates = candidates_of([Memory(embed=embed), *of_kind(memories, Memory, "memories")], model, traffic.about)
    shared = {"cap": cap, "override": override, "margin": MARGIN, "feedback": feedback}
    with SavedRuns.opened(out, cap, ask_again, model.name, calling=not (dry_run or saved_only)) as saved:
        search = _MemoryContest(
            model, saved, traffic, parts, past, past_dates, retry, candidates, shared, SharedEmbedders()
        )
        return search.look() if saved_only else search.quote() if dry_run else search.run()


def _has_fixed_answers(traffic: Traffic) -> bool:
    """A vote chooses among answers that have been given before, so those must recur."""
    answers = {key_of(case.answer) for case in traffic.cases if case.answer is not None}
    return bool(traffic.about.choices) or 2 <= len(answers) <= len(traffic.cases) // 4


@dataclass
class _MemoryContest:
    """Sets up the Contest, once there is a history: the one that was `given`, or else one that the agent makes."""

    model: Model
    saved: SavedRuns
    traffic: Traffic
    split: Split
    given: list[Entry]
    given_dates: pd.Series | None
    retry: bool
    candidates: dict[str, Candidate]  # the default first
    options: dict[str, Any]  # for every Study
    with_embedder: SharedEmbedders

    def __post_init__(self) -> None:
        self._loop = None if self.given else self._history_loop()
        self._made: list[Entry] = []
        self._contests: dict[bool, Contest] = {}

    def look(self) -> MemorySearch | None:
        history = self._history()
        return self._completed(self._contest(history).look(), history) if history else None

    def quote(self) -> Work:
        history = self._history()
        if not history and self._loop:  # the right answers are placeholders for those that the agent will give
            placeholders = [Entry(case, case.answer, self.traffic.about.scale.best) for case in self.split.history]
            return quote_together([self._loop], self.saved) + self._contest(placeholders, real=False).quote()
        return self._contest(history or []).quote()

    def run(self) -> MemorySearch | None:
        with announced(self.model, self.saved, len(self.candidates), self.quote()):
            if (history := self._history()) is None and self._loop:
                run_together([self._loop], self.saved)
                history = self._history(just_made=True)
            if not history:
                reply = self.saved.parts[-1].calls[-1].reply if self.saved.parts[-1].calls else None
                fault = f" Its last reply was:\n{reply.error or reply.output}" if reply else ""
                raise Stopped(f"The agent gave no answer that could be remembered.{fault}\n{RETRY}")
            return self._completed(self._contest(history).run(), history)

    def _history_loop(self) -> Study:
        """Among a table's categories a vote finds successes soonest, and with the shortest prompts."""
        about, cases, memory = self.traffic.about, self.split.history, self._default
        if about.choices:
            memory = replace(memory, size=VOTERS, use="vote", format=PLAIN if self.model.speaks else DEFAULT)
        conditions = ["true", NO_MEMORY] if memory.votes else ["true"]  # the second lets a vote's calls go out at once
        plan = designs.design(FLIP, only="loop", conditions=conditions, trials=len(cases))
        plan = replace(plan, name="history for a search", loop_seeds=range(1))
        task = OwnLoop(replace(about, online=True), cases, self.traffic.grade, plan, dated=True)
        likeliest = self._scores_likeliest and not memory.votes
        study = Study(self.model, task, plan, memory=self.with_embedder(memory), likeliest=likeliest, **self.options)
        study.unguarded, study.in_search = frozenset({"pilot"}), True
        return study

    def _history(self, just_made: bool = False) -> list[Entry] | None:
        """Gives the history with its real rewards, or None while calls that make it are missing."""
        if self._loop is None or self._made:
            return self.given or self._made
        runner, scale, history = self._loop.runner(self.saved), self.traffic.about.scale, []

        def known(question: Question) -> Outcome | None:
            outcome, call = runner.known(question), runner.record.calls.get(Slot.of(question))
            stands = just_made or not (self.model.retried or self.saved.ask_again)  # a function's failure is its answer
            if outcome is None and call and call.reply.status == "failed" and stands:
                return Outcome(None, None)
            if outcome and outcome.grade is not None:
                history.append(Entry(question.case, outcome.answer, scale.reward(outcome.grade)))
            return outcome

        if missing(chains(runner.route, seeds_of(replace(self._loop.design, loop_conditions=("true",)))), known):
            return None
        self._made = history
        return history

    def _contest(self, history: list[Entry], real: bool = True) -> Contest:
        if real in self._contests:
            return self._contests[real]
        memories = {name: candidate.memory for name, candidate in self.candidates.items() if candidate.memory}
        searched, tested = len(self.split.search), [*self.split.search, *self.split.confirmation]
        sizes = sorted({memory.size for memory in memories.values()})
        plan = replace(
            FLIP, seeds=range(len(tested)), sizes=(sizes[-1],), conditions=("true",), orders=1, loop_seeds=()
        )
        about = replace(noted(self.traffic.about, self._note(history)), shared_sizes=(0, *sizes))
        pasts = Pasts(history, sizes, before=self._attempts_before(history))
        retry = self.retry or pasts.before is not None  # an earlier attempt can't be the case's own
        task = OwnHistory(about, tested, pasts, self.traffic.grade, plan, retry=retry, in_order=True)
        ends = _round_ends(searched, len(memories))
        # A search with other candidates is another search, though it finds the calls that they share.
        which = digest([list(memories), task.about.fingerprint, ends], 6)

        def stage(name: str, start: int, end: int, conditions: tuple[str, ...] = ("true",)) -> Stage:
            design = replace(plan, name=f"memory {name} {which}", seeds=range(start, end), conditions=conditions)
            return Stage(name, task, design)

        self._contests[real] = Contest(
            self.model,
            self.saved,
            Manifest("", MemorySearch.kind, self.model.name, self.candidates, default=repr(self._default)),
            settings={name: {"memory": self.with_embedder(memory)} for name, memory in memories.items()},
            options=self.options | {"likeliest": self._scores_likeliest},
            kind=MemorySearch,
            rounds=[stage(manifest.SEARCH, start, end) for start, end in zip([0, *ends], ends, strict=False)],
            confirmation=stage(manifest.CONFIRMATION, searched, len(tested)),
            flip=stage(manifest.FLIP, searched, min(searched + FLIPPED_CASES, len(tested)), PAIR),
            unguarded=frozenset({"pilot"}),  # the first round is one, and an agent may rightly give nothing unaided
        )
        self._contests[real].manifest.hidden_repeats = 0 if retry else self._repeats()
        self._contests[real].manifest.vote_alone = self._vote_alone(self._contests[real]) if real else None
        return self._contests[real]

    def _attempts_before(self, history: list[Entry]) -> dict[int, int] | None:
        """With dates, a case recalls only what came before it. A history that has none came before all cases."""
        dates, made, cases = self.traffic.dates, self.given_dates, self.traffic.cases
        if dates is not None and not self.given:
            place = {id(case): n for n, case in enumerate(cases)}
            dates, made = pd.Series(range(len(cases))), pd.Series([place[id(entry.case)] for entry in history])
        if dates is None or made is None:
            return None
        before = dict(zip(map(id, cases), attempts_before(dates, made), strict=True))
        confirmed = self.split.confirmation
        if 2 * (bare := sum(not before[id(case)] for case in confirmed)) > len(confirmed):
            raise BadInput(
                f"{bare:,} of the {len(confirmed):,} latest cases are dated before every attempt of the history, so "
                "they would have nothing to recall. Give later cases, or time=False to ignore the dates."
            )
        return before

    def _repeats(self) -> float:
        """The share of the confirmation's cases whose question comes more than once, in percent."""
        times = Counter(folded(case.input) for case in self.traffic.cases)
        return round(100 * fmean(times[folded(case.input)] > 1 for case in self.split.confirmation), 2)

    def _note(self, history: list[Entry]) -> str:
        scale, feedback = self.traffic.about.scale, self.options["feedback"]
        rewards = [entry.reward for entry in history if entry.reward is not None]
        note = f"All memories pick from one history of {counted(len(history), 'attempt')}"
        if self._loop:
            how = "a vote" if self.traffic.about.choices else "the default memory"
            note += f", which the agent made itself with {how}"
        note += f". Of these, {len(rewards):,} are rated, {sum(map(scale.succeeded, rewards)):,} of them as successes."
        if feedback != PERFECT:
            note += f" The test simulated users who rate {feedback.rated:.0%} of those, {feedback.wrong:.0%} wrongly."
        return note

    def _vote_alone(self, contest: Contest) -> float | None:
        """The accuracy of a vote with no model on the confirmation's cases, where votes are tried."""
        votes = [each["memory"] for each in contest.settings.values() if each["memory"].votes]
        if not votes:
            return None
        _, task, plan = contest.confirmation
        graded = without_a_model(Route(task, votes[0], self.options["feedback"]), replace(plan, sizes=(votes[0].size,)))
        return round(100 * fmean(grade for _, grade in graded), 2)

    def _completed(self, search: Any, history: list[Entry]) -> MemorySearch | None:
        if search is not None:
            search.memories = {name: each.memory for name, each in self.candidates.items()}  # with their own embed=
            search.history = [
                entry.attempt() if entry.reward is None else entry.original or entry.attempt() for entry in history
            ]
        return search  # type: ignore[no-any-return]

    @property
    def _scores_likeliest(self) -> bool:
        """A program takes a model's likeliest answer, so that is what is scored."""
        votes = any(each.memory and each.memory.votes for each in self.candidates.values())
        return self.model.readout == "exact" or votes

    @property
    def _default(self) -> Memory:
        memory = next(iter(self.candidates.values())).memory
        assert memory is not None
        return memory


def _round_ends(cases: int, candidates: int) -> list[int]:
    """Gives the number of cases after each round. They double, for as long as there are candidates to drop."""
    to_drop = ceil(log(max(candidates - 1, 2) / 2, 1 / SURVIVORS)) + 1
    rounds = max(min(to_drop, int(log(max(cases / FIRST_ROUND, 1), 2)) + 1, MOST_ROUNDS), 1)
    return [cases >> later for later in reversed(range(rounds))]

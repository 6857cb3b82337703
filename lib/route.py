"""The one route from a history to what a case is shown. The study, tables, logs, functions and searches all take it:

    history → feedback → condition → keep → leave out the case itself → pick

Keeping and picking are the work of a Memory's store, which is also what a program ships.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from random import Random
from typing import Any, NamedTuple

from .conditions import IRRELEVANT, PERFECT, UNLABELLED, Feedback, OwnCondition, condition, name_of, stream
from .memory import Memory, Store
from .memory.embedding import embedder_for
from .memory.store import View
from .memory.words import folded
from .plain import digest, text
from .task import Case, Entry, Task

MAX_SIZE = 64
LATEST = Memory(pick="recent", size=MAX_SIZE)  # the study's memory: every attempt, in the order they were made
EXCERPT = Memory(pick="contrasting")  # what is saved of a history that an agent is handed whole
FEWEST_MEMORIES = 8  # that the cases of a test must be shown between them

Labels = str | OwnCondition


class Question(NamedTuple):
    experiment: str
    seed: int
    condition: str
    k: int | None  # None in the loop
    trial: int
    case: Case
    memory: list[Entry]  # the attempts that were picked for the case
    past: Sequence[Entry] = ()  # the whole history, where the agent is handed that instead
    store: str = ""  # names that agent's store, where several seeds or conditions use one
    labelled: bool = True  # a prompt should explain the rewards
    voted: bool = False  # the agent is shown nothing, and `memory` votes on its answer
    decide: Callable[[Any], Any] | None = None  # makes the final answer from the agent's own, or from its chances

    @property
    def key(self) -> str:
        """What random draws depend on. It leaves out the condition, so that conditions share their luck."""
        if self.voted and self.k is None:  # so that all streams share one call for each case
            return f"case-{digest(self.case.input)}"
        return f"{self.experiment}-{self.seed}-{self.trial}"


class Route:
    """Takes a task's histories along the route.

    Without a chosen `memory`, k attempts are picked by `pick` from a history that is longer than k, and a function that
    `recalls_itself` is handed all of a long loop. With `likeliest`, only a model's likeliest answer is scored.
    """

    def __init__(
        self,
        task: Task,
        memory: Memory | None = None,
        feedback: Feedback = PERFECT,
        *,
        pick: str = "recent",
        recalls_itself: bool = False,
        likeliest: bool = False,
    ) -> None:
        if memory and memory.embed is not None:  # one embedder serves all stores, so each text is embedded once
            memory = replace(memory, embed=embedder_for(memory.embed))
        self.task, self.memory, self.feedback = task, memory, feedback
        self.pick, self.recalls_itself, self.likeliest = pick, recalls_itself, likeliest
        self.folded = cache(folded)
        self._shared_past, self._indexed = cache(self._shared_past), cache(self._indexed)  # type: ignore[method-assign]
        self.memories_recur = cache(self._memories_recur)

    def fixed_pasts(self, seed: int, k: int, labels: Labels, cases: list[Case]) -> list["Past"]:
        """Gives the past behind each of these cases."""
        if self.task.shares_history(k):
            return [self._shared_past(k, labels)] * len(cases)
        if labels == IRRELEVANT:
            return [self._past(history, seed, k, labels) for history in self.task.unrelated(seed, k, cases)]
        return [self._past(self.task.history(seed, k), seed, k, labels)] * len(cases)

    def empty_past(self, seed: int, labels: Labels) -> "Past":
        """Starts the past of a loop."""
        return Past(self, labels, seed, None, self.store(self.memory or LATEST))

    def store(self, memory: Memory, entries: Sequence[Entry] = ()) -> Store[Entry]:
        return memory.store(entries, self.task.about.scale, choices=self.task.about.choices)

    def hands_over(self, k: int) -> bool:
        """At this size, is the agent handed one whole history, from which it does its own recalling?"""
        return bool(k) and self.memory is None and k in self.task.about.shared_sizes

    def _past(self, history: list[Entry], seed: int, k: int, labels: Labels) -> "Past":
        past = Past(self, labels, seed, k, self.store(self.memory or LATEST))
        past.restart(history)
        return past

    def _shared_past(self, k: int, labels: Labels) -> "Past":
        history = self.task.unrelated(0, k, [Case(None)])[0] if labels == IRRELEVANT else self.task.history(0, k)
        past = Past(self, labels, 0, k, self._indexed(k))
        past.restart(history)
        return past

    def _indexed(self, k: int) -> Store[Entry]:
        """The conditions' stores share this one's index, since a long history takes a while to index."""
        usual = EXCERPT if self.hands_over(k) else Memory(pick=self.pick, size=k or 1)
        return self.store(self.memory or usual, self.task.history(0, k))

    def _memories_recur(self, k: int) -> bool:
        """Would all cases be shown the same few attempts, so that the test would rest on the luck of those?"""
        if self.memory is None or self.memory.pick != "similar":
            return self.memory is not None and self.memory.pick == "recent"
        store, cases, shown = self._shared_past(k, "true").store, self.task.sample(200), set()
        for case in cases:
            shown.add(frozenset(id(entry.case) for entry in store.consult(case.input)[0]))
            if len(shown) >= min(FEWEST_MEMORIES, len(cases)):
                return False
        return True


class Past:
    """One history under one condition. `k` is None in a loop, where the history grows."""

    def __init__(self, route: Route, labels: Labels, seed: int, k: int | None, store: Store[Entry]) -> None:
        self.route, self.task, self.k, self.store = route, route.task, k, store
        self._name, self._relabel, self._rewrites = name_of(labels), condition(labels), callable(labels)
        self._draws = stream(self._name, seed, k)
        self._raters = Random(f"feedback-{seed}")
        self._rated: list[Entry] = []  # after feedback
        self._labelled: list[Entry] = []  # after the condition too, place for place as the store holds them
        self._places: dict[str, list[int]] = defaultdict(list)  # of the attempts at each text

    def restart(self, history: list[Entry]) -> None:
        self._rated = self._with_feedback(history)
        self._relabel_all()

    def add(self, case: Case, attempt: Entry | None) -> None:
        """A trial that gave no answer adds nothing, but uses up its random draws like any other."""
        rated = self._with_feedback([attempt or Entry(case, None, None)])
        self._rated += rated if attempt else []
        if self._rewrites:  # a researcher's function may rewrite all of the past
            self._relabel_all()
        elif (labelled := self._relabel(rated, self.task, self._draws)) and attempt:
            self.store.extend(labelled)
            self._note(labelled)

    def question(self, experiment: str, seed: int, trial: int, case: Case) -> Question:
        chosen, whole = self.route.memory, self._is_handed_over()
        if whole and self.store.memory != EXCERPT:
            self.store = self.route.store(EXCERPT, self._labelled)
        picked, decide = self.store.consult(case.input, View() if whole else self._view(case))
        votes = chosen is not None and chosen.votes
        return Question(
            *(experiment, seed, self._name, self.k, trial, case),
            memory=self.task.arrange(picked, case),
            past=self._labelled if whole else (),
            store=f"{self._name}-{self.k}" if self.k in self.task.about.shared_sizes and not chosen else "",
            labelled=self._name not in UNLABELLED and (chosen is None or chosen.shows_rewards),
            voted=votes,
            decide=decide if votes or self.route.likeliest else None,
        )

    def _with_feedback(self, entries: list[Entry]) -> list[Entry]:
        feedback = self.route.feedback
        return entries if feedback == PERFECT else feedback.given(entries, self.task.about.scale, self._raters)

    def _relabel_all(self) -> None:
        labelled = self._relabel(self._rated, self.task, self._draws)
        self.store = self.store.relabelled(labelled)
        self._labelled, self._places = [], defaultdict(list)
        self._note(labelled)

    def _note(self, labelled: list[Entry]) -> None:
        for place, entry in enumerate(labelled if self.task.hides_repeats else (), len(self._labelled)):
            self._places[self.route.folded(text(entry.input))].append(place)
        self._labelled += labelled

    def _is_handed_over(self) -> bool:
        if self.k is not None:
            return self.route.hands_over(self.k)
        return self.route.recalls_itself and self.route.memory is None and len(self._labelled) > MAX_SIZE

    def _view(self, case: Case) -> View:
        same = self._places.get(folded(case.input), ()) if self.task.hides_repeats else ()
        if not self.k or not self.task.shares_history(self.k):
            return View(without=same)
        if (earlier := self.task.attempts_before(case)) is not None:
            return View(earlier, same)
        if self.route.memories_recur(self.k):  # each case then sees the history as it stood at a point of its own
            return View(None, same, Random(folded(case.input)).random())
        return View(without=same)

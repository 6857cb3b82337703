"""This module turns a history into the memory that one case is shown.

Every test takes the same steps, whether its cases come from the routing task, a table, a log or a search:

1. Simulated users rate the attempts (`Feedback`).
2. The condition changes the reward labels, for example by flipping them.
3. The `Memory` decides which attempts to keep.
4. Attempts at the tested case itself are left out, if the task asks for that.
5. The `Memory` picks the attempts to show.

A `Store` does steps 3 and 5. Production code uses the same class, so it recalls exactly what was tested.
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
from .memory.store import StoreSubset
from .memory.words import folded
from .plain import digest, text
from .task import Case, Entry, Task

MAX_SIZE = 64  # the largest memory size, k, that a design may have
# The original study's memory shows all attempts, in the order in which they were made.
ALL_IN_ORDER = Memory(pick="recent", size=MAX_SIZE)
# When an agent is given a whole history, the results save only the few attempts that this memory picks.
SAVED_EXCERPT = Memory(pick="contrasting")
MIN_DISTINCT_MEMORIES = 8  # with fewer among all its cases, a test would depend on the luck of those few memories
CASES_TO_SAMPLE = 200  # how many cases are looked at to count the distinct memories

Labels = str | OwnCondition  # a built-in condition's name, or a custom condition


class Question(NamedTuple):
    """One case together with the memory that it is shown, ready to be put to a model."""

    experiment: str  # "fixed" or "loop"
    seed: int
    condition: str
    k: int | None  # the memory size, or None in the loop
    trial: int
    case: Case
    memory: list[Entry]  # the attempts that were picked for this case
    past: Sequence[Entry] = ()  # the whole history, if the agent is given that in place of `memory`
    store: str = ""  # the name of the agent's store, if several seeds or conditions share one
    labelled: bool = True  # whether the prompt should explain the rewards
    voted: bool = False  # whether the agent is shown nothing, and `memory` votes on its answer afterwards
    decide: Callable[[Any], Any] | None = None  # turns the agent's answer or probabilities into the final answer

    @property
    def key(self) -> str:
        """Return the text that seeds this call's random draws.

        It leaves out the condition, so that sampling luck is the same in all conditions and cancels in the gap.
        """
        if self.voted and self.k is None:
            # The agent sees no memory, so all loops can share one call for each case.
            return f"case-{digest(self.case.input)}"
        return f"{self.experiment}-{self.seed}-{self.trial}"


class Route:
    """This class holds a run's memory settings, and builds the history for each seed, memory size and condition.

    Args:
        task: The source of the cases and their histories.
        memory: The rule that picks each case's attempts. Without one, a case is shown the task's k attempts.
        feedback: The simulated users who rate the attempts.
        pick: How k attempts are picked if no `memory` is given and the history is longer than k.
        recalls_itself: Whether the agent does its own recalling. Without a `memory`, such an agent is given the whole
            history once a loop has grown beyond `MAX_SIZE`.
        likeliest: Whether a model that gives probabilities is scored by its most probable answer alone.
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
        if memory and memory.embed is not None:  # all stores share one embedder, so each text is embedded once
            memory = replace(memory, embed=embedder_for(memory.embed))
        self.task = task
        self.memory = memory
        self.feedback = feedback
        self.pick = pick
        self.recalls_itself = recalls_itself
        self.likeliest = likeliest
        # These caches belong to the instance, so that they are freed with it.
        self.normalise = cache(folded)
        self.has_few_distinct_memories = cache(self._has_few_distinct_memories)
        self._shared_history = cache(self._build_shared_history)
        self._indexed_store = cache(self._build_indexed_store)

    def histories_for(self, seed: int, k: int, labels: Labels, cases: list[Case]) -> list["LabelledHistory"]:
        """Return the history of each case in the fixed-memory experiment. Usually all cases have the same one."""
        if self.task.shares_history(k):
            return [self._shared_history(k, labels)] * len(cases)
        if labels == IRRELEVANT:
            return [self._build_history(entries, seed, k, labels) for entries in self.task.unrelated(seed, k, cases)]
        return [self._build_history(self.task.history(seed, k), seed, k, labels)] * len(cases)

    def empty_history(self, seed: int, labels: Labels) -> "LabelledHistory":
        """Return the empty history with which an agent loop starts."""
        return LabelledHistory(self, labels, seed, None, self.make_store(self.memory or ALL_IN_ORDER))

    def make_store(self, memory: Memory, entries: Sequence[Entry] = ()) -> Store[Entry]:
        """Return a store that holds `entries`, with this task's reward scale and choices."""
        return memory.store(entries, self.task.about.scale, choices=self.task.about.choices)

    def hands_over(self, k: int) -> bool:
        """Return whether, at memory size k, the agent is given the whole history and does its own recalling."""
        return bool(k) and self.memory is None and k in self.task.about.shared_sizes

    def _build_history(self, entries: list[Entry], seed: int, k: int, labels: Labels) -> "LabelledHistory":
        history = LabelledHistory(self, labels, seed, k, self.make_store(self.memory or ALL_IN_ORDER))
        history.fill(entries)
        return history

    def _build_shared_history(self, k: int, labels: Labels) -> "LabelledHistory":
        """Build the one history that all seeds share under this condition."""
        entries = self.task.unrelated(0, k, [Case(None)])[0] if labels == IRRELEVANT else self.task.history(0, k)
        history = LabelledHistory(self, labels, 0, k, self._indexed_store(k))
        history.fill(entries)
        return history

    def _build_indexed_store(self, k: int) -> Store[Entry]:
        """Build the store whose similarity index all conditions share, since a long history is slow to index."""
        default = SAVED_EXCERPT if self.hands_over(k) else Memory(pick=self.pick, size=max(k, 1))
        return self.make_store(self.memory or default, self.task.history(0, k))

    def _has_few_distinct_memories(self, k: int) -> bool:
        """Return whether nearly all cases would be shown the same attempts from the shared history."""
        if self.memory is None:
            return False
        if self.memory.pick != "similar":
            return self.memory.pick == "recent"
        store = self._shared_history(k, "true").store
        cases = self.task.sample(CASES_TO_SAMPLE)
        distinct_memories = set()
        for case in cases:
            picked = store.select(case.input).attempts
            distinct_memories.add(frozenset(id(entry.case) for entry in picked))
            if len(distinct_memories) >= min(MIN_DISTINCT_MEMORIES, len(cases)):
                return False
        return True


class LabelledHistory:
    """One history as it appears under one condition, held in a store. In a loop it grows, and `k` is None."""

    def __init__(self, route: Route, labels: Labels, seed: int, k: int | None, store: Store[Entry]) -> None:
        self.route = route
        self.task = route.task
        self.k = k
        self.store = store
        self._condition_name = name_of(labels)
        self._apply_condition = condition(labels)
        self._is_custom_condition = callable(labels)
        self._condition_rng = stream(self._condition_name, seed, k)
        self._feedback_rng = Random(f"feedback-{seed}")
        self._rated: list[Entry] = []  # the entries after feedback
        self._labelled: list[Entry] = []  # the entries after the condition too, in the store's order
        self._positions_by_input: dict[str, list[int]] = defaultdict(list)

    def fill(self, entries: list[Entry]) -> None:
        """Replace the contents with `entries`, after applying the feedback and the condition to them."""
        self._rated = self._apply_feedback(entries)
        self._relabel_all()

    def add(self, case: Case, attempt: Entry | None) -> None:
        """Add the attempt that one trial of a loop made, or None if the agent gave no answer.

        A trial with no answer adds nothing. It still uses up its random numbers, so later trials get the same ones.
        """
        rated = self._apply_feedback([attempt or Entry(case, None, None)])
        if attempt is not None:
            self._rated += rated
        if self._is_custom_condition:  # it may rewrite earlier attempts too
            self._relabel_all()
            return
        labelled = self._apply_condition(rated, self.task, self._condition_rng)
        if labelled and attempt is not None:
            self.store.extend(labelled)
            self._append_labelled(labelled)

    def prepare(self, experiment: str, seed: int, trial: int, case: Case) -> Question:
        """Pick the attempts for `case`, and return the case ready to be asked."""
        memory = self.route.memory
        gives_whole_history = self._gives_whole_history()
        if gives_whole_history and self.store.memory != SAVED_EXCERPT:
            self.store = self.route.make_store(SAVED_EXCERPT, self._labelled)
        picked, decide = self.store.select(
            case.input, StoreSubset() if gives_whole_history else self._visible_part(case)
        )
        votes = memory is not None and memory.votes
        shares_store = memory is None and self.k in self.task.about.shared_sizes
        return Question(
            experiment=experiment,
            seed=seed,
            condition=self._condition_name,
            k=self.k,
            trial=trial,
            case=case,
            memory=self.task.arrange(picked, case),
            past=self._labelled if gives_whole_history else (),
            store=f"{self._condition_name}-{self.k}" if shares_store else "",
            labelled=self._condition_name not in UNLABELLED and (memory is None or memory.shows_rewards),
            voted=votes,
            decide=decide if votes or self.route.likeliest else None,
        )

    def _apply_feedback(self, entries: list[Entry]) -> list[Entry]:
        if self.route.feedback == PERFECT:
            return entries
        return self.route.feedback.apply(entries, self.task.about.scale, self._feedback_rng)

    def _relabel_all(self) -> None:
        """Apply the condition to the whole history, and rebuild the store from the result."""
        labelled = self._apply_condition(self._rated, self.task, self._condition_rng)
        self.store = self.store.with_attempts(labelled)
        self._labelled = []
        self._positions_by_input = defaultdict(list)
        self._append_labelled(labelled)

    def _append_labelled(self, entries: list[Entry]) -> None:
        """Record entries that the store has been given, and where the attempts at each input are."""
        if self.task.hides_repeats:
            for position, entry in enumerate(entries, start=len(self._labelled)):
                self._positions_by_input[self.route.normalise(text(entry.input))].append(position)
        self._labelled += entries

    def _gives_whole_history(self) -> bool:
        if self.k is not None:
            return self.route.hands_over(self.k)
        return self.route.recalls_itself and self.route.memory is None and len(self._labelled) > MAX_SIZE

    def _visible_part(self, case: Case) -> StoreSubset:
        """Return the part of the store from which this case's attempts may be picked."""
        at_same_case = self._positions_by_input.get(folded(case.input), ()) if self.task.hides_repeats else ()
        if not self.k or not self.task.shares_history(self.k):
            return StoreSubset(excluded=at_same_case)
        earlier_attempts = self.task.attempts_before(case)
        if earlier_attempts is not None:  # the history is dated, and a case can't recall its future
            return StoreSubset(end=earlier_attempts, excluded=at_same_case)
        if self.route.has_few_distinct_memories(self.k):
            # To vary the memories, each case sees the history as it stood at a random earlier point.
            return StoreSubset(excluded=at_same_case, rewind=Random(folded(case.input)).random())
        return StoreSubset(excluded=at_same_case)

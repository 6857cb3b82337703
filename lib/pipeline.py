"""This module turns a history into the memory that one case is shown.

A test takes these steps, whether its cases come from the routing task, a table, a log or a search:

1. Simulated users rate the attempts (`Feedback`).
2. The condition changes the attempts, for example by flipping their reward labels or removing the failures.
3. The `Memory` decides which attempts to keep.
4. Attempts at the tested case itself are left out, if the task asks for that. So are attempts dated after the case.
5. The `Memory` picks the attempts to show, and the task may reorder them.

An agent that does its own recalling is given the whole history after step 2, with no picking.

A `Store` does steps 3 and 5. Production code uses the same class, so it recalls exactly what was tested.

A generated task has a history for each seed. A user's data may have one *shared history* for all seeds and cases.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from random import Random
from typing import Any, NamedTuple

from .conditions import (
    IRRELEVANT,
    PERFECT_FEEDBACK,
    UNLABELLED,
    CustomCondition,
    Feedback,
    condition_name,
    condition_rng,
    resolve_condition,
)
from .conversions import digest, to_text
from .memory import Memory, Store
from .memory.embedding import embedder_for
from .memory.store import StoreSubset
from .memory.words import normalise_text
from .task import Case, Entry, Task

MAX_MEMORY_SIZE = 64  # the largest memory size, k, that a design may have
# The original study's memory shows all attempts, in the order in which they were made.
ALL_IN_ORDER = Memory(pick="recent", size=MAX_MEMORY_SIZE)
# When an agent is given a whole history, the results save only the few attempts that this memory picks.
SAVED_EXCERPT = Memory(pick="contrasting")
MIN_DISTINCT_MEMORIES = 8  # with fewer among all its cases, a test would depend on the luck of those few memories
CASES_TO_SAMPLE = 200  # how many cases are looked at to count the distinct memories

ConditionSpec = str | CustomCondition  # a built-in condition's name, or a custom condition


class PreparedCase(NamedTuple):
    """One case together with the memory that it is shown, ready to be put to a model."""

    experiment: str  # "fixed" or "loop"
    seed: int
    condition: str
    k: int | None  # the memory size, or None in the loop
    trial: int
    case: Case
    memory: list[Entry]  # the attempts that were picked for this case
    whole_history: Sequence[Entry] = ()  # the whole history, if the agent is given that in place of `memory`
    store_name: str = ""  # the name of the agent's store, if several seeds or conditions share one
    labelled: bool = True  # whether the prompt should explain the rewards
    uses_vote: bool = False  # whether the agent is shown nothing, and `memory` votes on its answer afterwards
    decide: Callable[[Any], Any] | None = None  # turns the agent's answer or probabilities into the final answer

    @property
    def key(self) -> str:
        """Return the text that seeds this call's random draws.

        It leaves out the condition, so that sampling luck is the same in all conditions and cancels in the gap.
        """
        if self.uses_vote and self.k is None:
            # The agent sees no memory, so all loops can share one call for each case.
            return f"case-{digest(self.case.input)}"
        return f"{self.experiment}-{self.seed}-{self.trial}"


class Pipeline:
    """This class holds a run's memory settings, and builds the history for each seed, memory size and condition.

    Args:
        task: The source of the cases and their histories.
        memory: The rule that picks each case's attempts. Without one, a case is shown the task's k attempts.
        feedback: The simulated users who rate the attempts.
        pick: How k attempts are picked from a shared history if no `memory` is given.
        agent_recalls: Whether the agent does its own recalling. Without a `memory`, such an agent is given the whole
            history once a loop has grown beyond `MAX_MEMORY_SIZE`.
        likeliest: Whether a model that gives probabilities is scored by its most probable answer alone.
    """

    def __init__(
        self,
        task: Task,
        memory: Memory | None = None,
        feedback: Feedback = PERFECT_FEEDBACK,
        *,
        pick: str = "recent",
        agent_recalls: bool = False,
        likeliest: bool = False,
    ) -> None:
        if memory and memory.embed is not None:  # all stores share one embedder, so each text is embedded once
            memory = replace(memory, embed=embedder_for(memory.embed))
        self.task = task
        self.memory = memory
        self.feedback = feedback
        self.pick = pick
        self.agent_recalls = agent_recalls
        self.likeliest = likeliest
        # These caches belong to the instance, so that they are freed with it.
        self.normalise = cache(normalise_text)
        self.has_few_distinct_memories = cache(self._has_few_distinct_memories)
        self._shared_history = cache(self._build_shared_history)
        self._indexed_store = cache(self._build_indexed_store)

    def histories_for(self, seed: int, k: int, condition: ConditionSpec, cases: list[Case]) -> list["LabelledHistory"]:
        """Return the history of each case in the fixed-memory experiment. Usually all cases have the same one."""
        if self.task.shares_history(k):
            return [self._shared_history(k, condition)] * len(cases)
        if condition == IRRELEVANT:
            return [
                self._build_history(entries, seed, k, condition)
                for entries in self.task.unrelated_histories(seed, k, cases)
            ]
        return [self._build_history(self.task.history(seed, k), seed, k, condition)] * len(cases)

    def empty_history(self, seed: int, condition: ConditionSpec) -> "LabelledHistory":
        """Return the empty history with which an agent loop starts."""
        return LabelledHistory(self, condition, seed, None, self.make_store(self.memory or ALL_IN_ORDER))

    def make_store(self, memory: Memory, entries: Sequence[Entry] = ()) -> Store[Entry]:
        """Return a store that holds `entries`, with this task's reward scale and choices."""
        return memory.store(entries, self.task.about.scale, choices=self.task.about.choices)

    def gives_whole_history(self, k: int) -> bool:
        """Return whether, at memory size k, the agent is given the whole history and does its own recalling."""
        return bool(k) and self.memory is None and k in self.task.about.shared_sizes

    def _build_history(self, entries: list[Entry], seed: int, k: int, condition: ConditionSpec) -> "LabelledHistory":
        history = LabelledHistory(self, condition, seed, k, self.make_store(self.memory or ALL_IN_ORDER))
        history.fill(entries)
        return history

    def _build_shared_history(self, k: int, condition: ConditionSpec) -> "LabelledHistory":
        """Build the one history that all seeds share under this condition."""
        if condition == IRRELEVANT:
            any_case = Case(None)  # the one history must serve every case
            entries = self.task.unrelated_histories(0, k, [any_case])[0]
        else:
            entries = self.task.history(0, k)
        history = LabelledHistory(self, condition, 0, k, self._indexed_store(k))
        history.fill(entries)
        return history

    def _build_indexed_store(self, k: int) -> Store[Entry]:
        """Build the store whose similarity index all conditions share, since a long history is slow to index."""
        default = SAVED_EXCERPT if self.gives_whole_history(k) else Memory(pick=self.pick, size=max(k, 1))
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

    def __init__(
        self, pipeline: Pipeline, condition: ConditionSpec, seed: int, k: int | None, store: Store[Entry]
    ) -> None:
        self.pipeline = pipeline
        self.task = pipeline.task
        self.k = k
        self.store = store
        self._condition_name = condition_name(condition)
        self._apply_condition = resolve_condition(condition)
        self._is_custom_condition = callable(condition)
        self._condition_rng = condition_rng(self._condition_name, seed, k)
        self._feedback_rng = Random(f"feedback-{seed}")
        self._rated: list[Entry] = []  # the entries after feedback
        self._labelled: list[Entry] = []  # the entries after the condition too, in the store's order
        self._positions_by_input: dict[str, list[int]] = defaultdict(list)

    def fill(self, entries: list[Entry]) -> None:
        """Replace the contents with `entries`, after applying the feedback and the condition to them."""
        self._rated = self._apply_feedback(entries)
        self._relabel_all()

    def add(self, case: Case, entry: Entry | None) -> None:
        """Add the attempt that one trial of a loop made, or None if the agent gave no answer.

        A trial with no answer adds nothing. It still uses up its random numbers, so later trials get the same ones.
        """
        rated = self._apply_feedback([entry or Entry(case, None, None)])
        if entry is not None:
            self._rated += rated
        if self._is_custom_condition:  # it may rewrite earlier attempts too
            self._relabel_all()
            return
        labelled = self._apply_condition(rated, self.task, self._condition_rng)
        if labelled and entry is not None:
            self.store.extend(labelled)
            self._append_labelled(labelled)

    def prepare(self, experiment: str, seed: int, trial: int, case: Case) -> PreparedCase:
        """Pick the attempts for `case`, and return the case ready to be asked."""
        rule = self.pipeline.memory
        gives_whole_history = self._gives_whole_history()
        if gives_whole_history and self.store.memory != SAVED_EXCERPT:
            # The agent does its own recalling, so this store only has to pick the excerpt that the results save.
            self.store = self.pipeline.make_store(SAVED_EXCERPT, self._labelled)
        visible = StoreSubset() if gives_whole_history else self._visible_part(case)
        picked, decide = self.store.select(case.input, visible)
        votes = rule is not None and rule.votes
        shares_store = rule is None and self.k in self.task.about.shared_sizes
        return PreparedCase(
            experiment=experiment,
            seed=seed,
            condition=self._condition_name,
            k=self.k,
            trial=trial,
            case=case,
            memory=self.task.arrange(picked, case),
            whole_history=self._labelled if gives_whole_history else (),
            store_name=f"{self._condition_name}-{self.k}" if shares_store else "",
            labelled=self._condition_name not in UNLABELLED and (rule is None or rule.shows_rewards),
            uses_vote=votes,
            decide=decide if votes or self.pipeline.likeliest else None,
        )

    def _apply_feedback(self, entries: list[Entry]) -> list[Entry]:
        if self.pipeline.feedback == PERFECT_FEEDBACK:
            return entries
        return self.pipeline.feedback.apply(entries, self.task.about.scale, self._feedback_rng)

    def _relabel_all(self) -> None:
        """Apply the condition to the whole history, and rebuild the store from the result."""
        labelled = self._apply_condition(self._rated, self.task, self._condition_rng)
        self.store = self.store.with_attempts(labelled)
        self._labelled = []
        self._positions_by_input = defaultdict(list)
        self._append_labelled(labelled)

    def _append_labelled(self, entries: list[Entry]) -> None:
        """Record entries that the store has been given, and where the attempts at each input are."""
        if self.task.excludes_tested_case:
            for position, entry in enumerate(entries, start=len(self._labelled)):
                self._positions_by_input[self.pipeline.normalise(to_text(entry.input))].append(position)
        self._labelled += entries

    def _gives_whole_history(self) -> bool:
        if self.k is not None:
            return self.pipeline.gives_whole_history(self.k)
        return self.pipeline.agent_recalls and self.pipeline.memory is None and len(self._labelled) > MAX_MEMORY_SIZE

    def _visible_part(self, case: Case) -> StoreSubset:
        """Return the part of the store from which this case's attempts may be picked."""
        at_same_case = (
            self._positions_by_input.get(normalise_text(case.input), ()) if self.task.excludes_tested_case else ()
        )
        if not self.k or not self.task.shares_history(self.k):
            return StoreSubset(excluded=at_same_case)
        earlier_attempts = self.task.attempts_before(case)
        if earlier_attempts is not None:  # the history is dated, and a case can't recall its future
            return StoreSubset(end=earlier_attempts, excluded=at_same_case)
        if self.pipeline.has_few_distinct_memories(self.k):
            # To vary the memories, ties between attempts are broken at a random point in the history, not at its end.
            return StoreSubset(excluded=at_same_case, rewind=Random(normalise_text(case.input)).random())
        return StoreSubset(excluded=at_same_case)

"""A `Store` holds attempts in this process, and recalls them by the rule of one `Memory`.

Two terms recur here. An attempt's *position* is its index in the order of adding, and its id is the position plus 1.
Its *grade* is its reward rescaled to run from 0 for the worst to 1 for the best, or NaN if it is unrated.
"""

import math
import threading
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..conversions import to_text
from ..errors import BadInput
from ..prompts import Prompt, template_for
from ..task import About, Attempt, Entry, Scale, is_success, tidy_number
from . import picking, voting
from .answers import AnswerSet, answer_key, answer_set_for
from .embedding import Embedder, embedder_for
from .picking import Positions
from .settings import MemorySettings
from .vectors import Vector, VectorIndex
from .words import WordIndex

AttemptT = TypeVar("AttemptT", Attempt, Entry)  # a test stores an Entry: an attempt with its case's right answer
Mask = NDArray[np.bool_]  # one flag for each position

# Similarities are whole numbers up to this one, so that equal texts tie exactly. Floats could differ in their last bit.
MAX_SIMILARITY = 100_000


class StoreSubset(NamedTuple):
    """The part of a store that one case of a test may see. In production, a case sees the whole store."""

    end: int | None = None  # only the attempts before this position are visible
    excluded: Sequence[int] = ()  # the attempts at these positions are left out
    rewind: float = 0  # 0 gives ties to the newest attempts and 1 to the oldest; tests use it to vary the memories


WHOLE_STORE = StoreSubset()


class PickResult(NamedTuple, Generic[AttemptT]):
    """The attempts that were picked for one case, and the function that makes that case's final answer."""

    attempts: list[AttemptT]
    decide: Callable[[Any], Any]  # it takes the agent's answer, or its probabilities


class Store(Generic[AttemptT]):
    """A Store holds an agent's attempts between calls. Make one with `Memory.store` or `open_store`.

    For each case, call `recall` for the attempts to show the agent, `decide` for the final answer, and `add` to record
    it. Call `rate` when the reward arrives. Threads may share a store.

    A store holds every attempt that it is given, even one that its memory doesn't keep, because a later rating can
    change which attempts are kept.
    """

    def __init__(
        self,
        memory: MemorySettings,
        scale: Sequence[Any] = (0, 1),
        nouns: tuple[str, str] = ("input", "output"),
        choices: Iterable[object] = (),
        rewards: Mapping[str, float] | None = None,
    ) -> None:
        if len(scale) != 2 or scale[0] == scale[1]:
            raise BadInput(f"scale must be two different rewards, the worst and then the best, not {scale!r}.")
        # A scale of words, such as ("fail", "pass"), stands for 0 and 1.
        scale_words = {word: number for number, word in enumerate(scale) if isinstance(word, str)}
        self.memory = memory
        self.scale = Scale() if scale_words else Scale(*scale)
        self.rewards = scale_words | dict(rewards or {})
        self.nouns = nouns
        self.choices = tuple(choices)
        self._choice_set = answer_set_for(self.choices)
        self._lock = threading.RLock()
        self._embedder: Embedder | None = None
        if memory.compares_texts and memory.embed is not None:
            self._embedder = embedder_for(memory.embed)
        self._clear()

    def _clear(self) -> None:
        """Set up the state of an empty store."""
        # These three have an item for each position. A forgotten attempt leaves None, so that positions never change.
        self._attempts: list[AttemptT | None] = []
        self._grades = array("d")
        self._is_kept = array("b")  # whether the memory's `keep` setting allows the attempt to be picked
        self._index: WordIndex | VectorIndex | None = None
        if self.memory.compares_texts:
            self._index = VectorIndex() if self._embedder else WordIndex()
        self._shares_index = False  # see `with_attempts`
        # Without choices, a vote chooses among the outputs seen so far. Both of these are indexed by
        # `answer_key(output)`.
        self._first_seen: dict[str, tuple[int, Any]] = {}  # the first position of each output, and the output
        self._output_counts = Counter[str]()

    @property
    def attempts(self) -> list[AttemptT]:
        """Return the attempts that the memory keeps, oldest first. Changing this list doesn't change the store."""
        with self._lock:
            self._catch_up()
            return self._attempts_at(np.flatnonzero(self._kept_mask(WHOLE_STORE)))

    def add(self, attempt: AttemptT) -> int:
        """Add an attempt and return its id, which `rate` and `forget` take."""
        return self.extend([attempt])[0]

    def extend(self, attempts: Iterable[AttemptT]) -> list[int]:
        """Add several attempts and return their ids. If one of them is refused, none is added."""
        new = list(attempts)
        vectors = self._check_and_embed(new)
        with self._lock:
            first_id = len(self._attempts) + 1
            self._index_and_append(new, vectors)
            return list(range(first_id, first_id + len(new)))

    def rate(self, id: int, reward: float | str | None) -> None:
        """Set or change the reward of the attempt with this id. A reward of None makes it unrated again."""
        with self._lock:
            attempt: Any = self._attempt_with_id(id)  # an Entry is typed for numeric rewards only
            self._replace(id - 1, attempt.relabelled(reward))

    def forget(self, id: int | None = None, **fields: object) -> int:
        """Remove attempts, and return how many were removed.

        `forget(7)` removes the attempt with that id. `forget(user="u17")` removes all whose fields have these values.
        """
        with self._lock:
            positions = self._positions_to_forget(id, fields)
            for position in positions:
                self._replace(position, None)
            return len(positions)

    def recall(self, input: object) -> list[AttemptT]:
        """Return the attempts to show the agent for this input, with the most similar or the newest last.

        Random picks come in random order. A voting memory shows the agent nothing, so it returns an empty list.
        """
        if self.memory.votes:
            return []
        return self.select(input).attempts

    def decide(self, input: object, own: Any) -> Any:
        """Return the final answer for this input.

        `own` is the agent's answer, or a dict from answers to their probabilities. A voting memory may overrule it. Any
        other memory returns the agent's answer, or its most probable one.
        """
        if self.memory.votes:
            return self.select(input).decide(own)
        return self._choice_set.most_probable(own)

    def text(self, input: object) -> str:
        """Return the recalled attempts as text in the memory's format, to put into a prompt of your own."""
        template = template_for(self._about, self.memory.format)
        return template.render_memory(self._with_numeric_rewards(self.recall(input)), scale=self.scale)

    def prompt(self, input: object) -> Prompt:
        """Return the whole prompt that a test would send for this input. Its `messages` are ready for a chat API."""
        template = template_for(self._about, self.memory.format)
        recalled = self._with_numeric_rewards(self.recall(input))
        return template.prompt_builder(self._about, recalled, self.memory.shows_rewards)(input)

    def likeness(self, input: object) -> NDArray[np.int64]:
        """Return the similarity of each kept attempt to this input, where an identical text scores 100,000.

        A memory that neither picks by similarity nor votes doesn't measure it, and gives 0 for every attempt.
        """
        with self._lock:
            self._catch_up()
            mask = self._kept_mask(WHOLE_STORE)
            return self._similarities(to_text(input), mask)[mask]

    def select(self, input: object, subset: StoreSubset = WHOLE_STORE) -> PickResult[AttemptT]:
        """Pick the attempts for this input from `subset`. `recall`, `decide` and every test are built on this."""
        query = to_text(input)
        if self._embedder and True in self._is_kept:
            # Embed before taking the lock, so that other threads needn't wait. The embedder caches the vector.
            self._embedder.vectors([query])
        with self._lock:
            self._catch_up()
            mask = self._kept_mask(subset)
            if self.memory.votes:  # only attempts with a visible reward can vote
                mask &= ~np.isnan(self._grades)
                if self.memory.keep == "unlabelled":
                    mask[:] = False
            candidates = np.flatnonzero(mask)
            similarities = self._similarities(query, mask)[candidates]
            chosen = self._pick(query, candidates, similarities, subset.rewind)
            picked = self._attempts_at(candidates[chosen])
            if not self.memory.votes:
                return PickResult(picked, self._choice_set.most_probable)
            grades = [self._grades[position] for position in candidates[chosen]]
            cosines = (similarities[chosen] / MAX_SIMILARITY).tolist()
            return PickResult(picked, self._count_votes(query, subset, picked, grades, cosines))

    def with_attempts(self, attempts: Sequence[AttemptT]) -> "Store[AttemptT]":
        """Return a store with the same settings that holds these attempts. A test makes one for each condition.

        If the inputs are the same as this store's, the two share a similarity index, and neither may be added to.
        """
        store = self._empty_copy()
        current_inputs = [None if attempt is None else attempt.input for attempt in self._attempts]
        if [attempt.input for attempt in attempts] == current_inputs:
            store._index = self._index
            store._embedder = self._embedder
            store._shares_index = self._shares_index = True
            store._append(attempts)
        else:
            store.extend(attempts)
        return store

    def close(self) -> None:
        """Do nothing, since this store has no file. A `FileStore` overrides this to close its file."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}  # a lock can't be pickled

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def _empty_copy(self) -> "Store[AttemptT]":
        return Store(self.memory, self.scale, self.nouns, self.choices, self.rewards)

    @property
    def _about(self) -> About:
        """Describe the store's choices, scale and nouns in the form that a template needs."""
        return About("", tuple(map(to_text, self.choices)), self.scale, nouns=self.nouns)

    def _catch_up(self) -> None:
        """Do nothing. A `FileStore` overrides this to read what other processes have written."""

    # Finding attempts

    def _attempt_with_id(self, id: int) -> AttemptT:
        position = self._position_of(id)
        attempt = None if position is None else self._attempts[position]
        if attempt is None:
            raise BadInput(f"The store holds no attempt with the id {id!r}. It may have been forgotten.")
        return attempt

    def _position_of(self, id: object) -> int | None:
        """Return the position of an id, or None if that id was never given out."""
        if isinstance(id, bool) or not isinstance(id, Integral):
            raise BadInput(f"An id must be the whole number that add() returned, not {id!r}.")
        if not 0 < int(id) <= len(self._attempts):
            return None
        return int(id) - 1

    def _positions_to_forget(self, id: int | None, fields: Mapping[str, object]) -> list[int]:
        if id is None and not fields:
            raise BadInput('forget() needs to know what to remove. Give an id, or a field such as user="u17".')
        candidates: Sequence[int] = range(len(self._attempts))
        if id is not None:
            position = self._position_of(id)
            candidates = [] if position is None else [position]
        return [position for position in candidates if _has_fields(self._attempts[position], fields)]

    def _kept_mask(self, subset: StoreSubset) -> Mask:
        """Mark the positions whose attempts the memory keeps, within `subset`."""
        mask = np.array(self._is_kept, np.bool_)
        mask[list(subset.excluded)] = False
        if subset.end is not None:
            mask[subset.end :] = False
        return mask

    def _attempts_at(self, positions: Positions) -> list[AttemptT]:
        """Return the attempts at these positions as an agent may see them."""
        attempts = [attempt for position in positions.tolist() if (attempt := self._attempts[position]) is not None]
        if self.memory.keep == "unlabelled":
            return [attempt.relabelled(None) for attempt in attempts]
        return attempts

    # Picking and voting

    def _similarities(self, query: str, mask: Mask) -> NDArray[np.int64]:
        """Return the query's similarity to the input at every position. Only the values in `mask` are meaningful."""
        if self._index is None or not mask.any():
            return np.zeros(len(mask), np.int64)
        if isinstance(self._index, WordIndex):
            cosines = self._index.similarities(query, mask)
        else:
            assert self._embedder
            cosines = self._index.similarities(self._embedder.vectors([query])[0])
        return np.asarray(np.rint(MAX_SIMILARITY * cosines), np.int64)

    def _pick(self, query: str, candidates: Positions, similarities: NDArray[np.int64], rewind: float) -> Positions:
        """Apply the memory's `pick`, and return indices into `candidates`."""
        size = self.memory.size
        if self.memory.pick == "similar":
            return picking.pick_highest(similarities, size, rewind)
        if self.memory.pick == "recent":  # all ranks tie, so the newest win
            return picking.pick_highest(np.zeros_like(similarities), size, rewind)
        random_ranks = picking.random_ranks(query, len(candidates))
        if self.memory.pick == "random":
            return picking.pick_highest(random_ranks, size)
        # "contrasting" breaks ties at random, so that the cases of a test are shown many different memories.
        # Similarities are whole numbers, so adding a random number below 1 reorders only the ties.
        return picking.pick_contrasting(similarities + random_ranks, np.array(self._grades)[candidates], size)

    def _count_votes(
        self, query: str, subset: StoreSubset, voters: list[AttemptT], grades: list[float], cosines: list[float]
    ) -> voting.Vote:
        answers = self._choice_set if self.choices else self._outputs_seen(subset)
        keys = [answers.key(attempt.output) for attempt in voters]
        power = voting.WORDS_POWER if self.memory.embed is None else voting.VECTORS_POWER
        totals = voting.sum_votes(zip(keys, grades, cosines, strict=True), power)
        return voting.Vote(query, answers, totals, self.memory.trust)

    def _outputs_seen(self, subset: StoreSubset) -> AnswerSet:
        """Return the outputs given before `subset` ends, among which a vote chooses if the store has no choices."""
        end = len(self._attempts) if subset.end is None else subset.end
        return AnswerSet({key: output for key, (position, output) in self._first_seen.items() if position < end})

    # Adding, rating and forgetting

    def _check_and_embed(self, attempts: Sequence[AttemptT]) -> Sequence[Vector | None]:
        """Check new attempts, and return their vectors. It takes no lock, because an embedder can be slow."""
        for attempt in attempts:
            self._grade_of(attempt)  # refuses anything but an attempt, and a needed reward that isn't on the scale
        if self._embedder is None:
            return [None] * len(attempts)
        return self._embedder.vectors([to_text(attempt.input) for attempt in attempts])

    def _index_and_append(self, attempts: Sequence[AttemptT | None], vectors: Sequence[Vector | None]) -> None:
        """Add attempts to the index and to the store. None holds the position of an attempt that was forgotten."""
        if isinstance(self._index, WordIndex):
            self._index.extend(["" if attempt is None else to_text(attempt.input) for attempt in attempts])
        elif self._index:
            self._index.extend(vectors)
        self._append(attempts)

    def _append(self, attempts: Sequence[AttemptT | None]) -> None:
        """Add attempts that are already in the index."""
        first_position = len(self._attempts)
        grades = [math.nan if attempt is None else self._grade_of(attempt) for attempt in attempts]
        self._attempts += attempts
        self._grades.extend(grades)
        self._is_kept.extend(map(self._keeps, attempts, grades))
        if self.memory.votes:
            for position, attempt in enumerate(attempts, start=first_position):
                if attempt is not None:
                    self._count_output(position, attempt.output, +1)

    def _replace(self, position: int, attempt: AttemptT | None) -> None:
        """Replace an attempt with a copy that has another reward, or with None to forget it."""
        grade = math.nan if attempt is None else self._grade_of(attempt)
        previous = self._attempts[position]
        if attempt is None and previous is not None:
            self._erase_traces(position, previous)
        self._attempts[position] = attempt
        self._grades[position] = grade
        self._is_kept[position] = self._keeps(attempt, grade)

    def _erase_traces(self, position: int, forgotten: AttemptT) -> None:
        """Remove a forgotten attempt from the output counts, the embedder's cache and the index."""
        input_text = to_text(forgotten.input)
        if self.memory.votes:
            self._count_output(position, forgotten.output, -1)
        if self._embedder:
            self._embedder.forget(input_text)
        if self._shares_index:
            return
        if isinstance(self._index, WordIndex):
            self._index.remove(position, input_text)
        elif self._index:
            self._index.remove(position)

    def _count_output(self, position: int, output: Any, change: int) -> None:
        """Update the outputs seen so far. `change` is +1 for an added attempt, and -1 for a forgotten one."""
        if self.choices or output is None:
            return
        key = answer_key(output)
        self._output_counts[key] += change
        if self._output_counts[key]:
            self._first_seen.setdefault(key, (position, output))
        else:
            del self._first_seen[key], self._output_counts[key]

    # Reading rewards

    def _keeps(self, attempt: AttemptT | None, grade: float) -> bool:
        if attempt is None or self.memory.keep == "nothing":
            return False
        if self.memory.keep == "successes":
            return is_success(grade)
        if self.memory.keep == "rated":
            return not math.isnan(grade)
        return True

    def _grade_of(self, attempt: AttemptT) -> float:
        """Return the attempt's grade. If the memory doesn't depend on rewards, return NaN without reading it."""
        if not isinstance(attempt, Attempt | Entry):
            raise BadInput(f"A store takes Attempt(input, output, reward), but was given a {type(attempt).__name__}.")
        if not self.memory.depends_on_rewards:
            return math.nan
        number = self._reward_as_number(attempt.reward)
        return math.nan if number is None else self.scale.to_grade(number)

    def _reward_as_number(self, reward: object) -> float | None:
        """Return the reward as a number, or None if it means unrated. Refuse a reward that isn't on the scale."""
        number: Any = self.rewards.get(reward, reward) if isinstance(reward, str) else reward
        if isinstance(number, Decimal):
            number = float(number)
        is_number = isinstance(number, Real | np.bool_)
        if number is None or (is_number and math.isnan(number)):  # a table marks an unrated attempt with NaN
            return None
        if not is_number or abs(self.scale.to_grade(float(number)) - 0.5) > 0.5:  # the grade isn't from 0 to 1
            raise BadInput(
                f"The reward {reward!r} isn't on this store's scale, which runs from {self.scale.worst} to "
                f"{self.scale.best}. Correct the reward, or make the store with scale=(worst, best)."
            )
        return number  # type: ignore[no-any-return]

    def _with_numeric_rewards(self, attempts: Sequence[AttemptT]) -> list[AttemptT]:
        converted = []
        for attempt in attempts:
            number = self._reward_as_number(attempt.reward)
            converted.append(attempt.relabelled(None if number is None else tidy_number(number)))
        return converted


def _has_fields(attempt: Attempt | Entry | None, fields: Mapping[str, object]) -> bool:
    if attempt is None:
        return False
    return all(hasattr(attempt, name) and getattr(attempt, name) == value for name, value in fields.items())

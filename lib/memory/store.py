"""The attempts that one Memory holds, in this process."""

import math
import threading
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..errors import BadInput
from ..plain import text
from ..prompts import Prompt, template_for
from ..task import About, Attempt, Entry, Scale, is_success, tidy_number
from . import picking, voting
from .answers import Answers, among, key_of
from .embedding import Embedder, embedder_for
from .vectors import Vector, VectorIndex
from .words import WordIndex

if TYPE_CHECKING:
    from .settings import Memory

Past = TypeVar("Past", Attempt, Entry)
SAME = 100_000  # the likeness of a text to itself. Whole numbers tie where floats would differ in their last bit


class View(NamedTuple):
    """The part of a store that one case of a test may see. A program that ships sees all of it."""

    end: int | None = None  # only so many of the first attempts
    without: Sequence[int] = ()  # the places of attempts that are left out
    earlier: float = 0  # as in `picking.highest`


EVERYTHING = View()


class Store(Generic[Past]):
    """Holds every attempt that it is given, since a later rating may change which are kept. Threads may share one."""

    def __init__(
        self,
        memory: "Memory",
        scale: Sequence[Any] = (0, 1),
        nouns: tuple[str, str] = ("input", "output"),
        choices: Iterable[Any] = (),
        rewards: Mapping[str, float] | None = None,
    ) -> None:
        if len(scale) != 2 or scale[0] == scale[1]:
            raise BadInput(f"scale is the worst reward and the best, not {scale!r}.")
        words = {word: merit for merit, word in enumerate(scale) if isinstance(word, str)}
        self.memory, self.nouns, self.choices = memory, nouns, tuple(choices)
        self.scale, self.rewards = Scale() if words else Scale(*scale), words | dict(rewards or {})
        self._listed, self._lock = among(self.choices), threading.RLock()
        self._embedder: Embedder | None = None
        if memory.compares_texts and memory.embed is not None:
            self._embedder = embedder_for(memory.embed)
        self._clear()

    def _clear(self) -> None:
        # These have an item for each place. An attempt that is forgotten leaves None, so that no place ever moves.
        self._held: list[Past | None] = []
        self._merits, self._kept = array("d"), array("b")
        self._index: WordIndex | VectorIndex | None = None
        if self.memory.compares_texts:
            self._index = VectorIndex() if self._embedder else WordIndex()
        self._shares_index = False
        # Without choices, a vote is among the attempts' outputs: by key, where each first came and how often.
        self._outputs: dict[str, tuple[int, Any]] = {}
        self._given = Counter[str]()

    @property
    def attempts(self) -> list[Past]:
        """Those that it keeps, in order. Changing this list changes nothing."""
        with self._lock:
            self._catch_up()
            return self._at(np.flatnonzero(self._mask(EVERYTHING)))

    def add(self, attempt: Past) -> int:
        """Returns the attempt's id, for `rate` and `forget`."""
        return self.extend([attempt])[0]

    def extend(self, attempts: Iterable[Past]) -> list[int]:
        """Adds all of these, or if one is refused, none."""
        new = list(attempts)
        vectors = self._vectors_for(new)
        with self._lock:
            self._take(new, vectors)
            return list(range(len(self._held) - len(new) + 1, len(self._held) + 1))

    def rate(self, id: int, reward: Any) -> None:
        """Gives an attempt its reward, or another one. None takes it back."""
        with self._lock:
            attempt = self._attempt_with(id)
            self._put(id - 1, attempt.relabelled(reward))

    def forget(self, id: int | None = None, **fields: Any) -> int:
        """Removes the attempt with this id, or all whose fields have these values. Returns how many there were."""
        with self._lock:
            places = self._places_of(id, fields)
            for place in places:
                self._put(place, None)
            return len(places)

    def recall(self, input: Any) -> list[Past]:
        """Gives the attempts that a case is shown, the most similar or latest last. A vote shows none."""
        return [] if self.memory.votes else self.consult(input)[0]

    def decide(self, input: Any, own: Any) -> Any:
        """Gives the final answer, from the agent's `own` answer or a dict of its chances. Only a vote changes it."""
        return self.consult(input)[1](own) if self.memory.votes else self._listed.likeliest(own)

    def text(self, input: Any) -> str:
        """Writes out what `recall` gives, for a prompt of your own."""
        template = template_for(self._about, self.memory.format)
        return template.listing(self._in_numbers(self.recall(input)), scale=self.scale)

    def prompt(self, input: Any) -> Prompt:
        """Gives the whole prompt that a test sends to a language model. Its `messages` are ready for a chat API."""
        template, shown = template_for(self._about, self.memory.format), self._in_numbers(self.recall(input))
        return template.prompter(self._about, shown, self.memory.shows_rewards)(input)

    def likeness(self, input: Any) -> NDArray[np.int64]:
        """Gives the similarity of each kept attempt to this input, in hundred-thousandths."""
        with self._lock:
            self._catch_up()
            mask = self._mask(EVERYTHING)
            return self._likeness(text(input), mask)[mask]

    def consult(self, input: Any, view: View = EVERYTHING) -> tuple[list[Past], Callable[[Any], Any]]:
        """Picks the attempts for a case, and gives with them the function that makes its final answer."""
        written, memory = text(input), self.memory
        if self._embedder and 1 in self._kept:
            self._embedder.vectors([written])  # into its cache, so that other threads needn't wait for a slow embedder
        with self._lock:
            self._catch_up()
            mask = self._mask(view)
            if memory.votes:
                mask &= ~np.isnan(self._merits) & (memory.keep != "unlabelled")
            places = np.flatnonzero(mask)
            likeness = self._likeness(written, mask)[places]
            chosen = self._pick(written, places, likeness, view.earlier)
            picked = self._at(places[chosen])
            if not memory.votes:
                return picked, self._listed.likeliest
            answers = self._listed if self.choices else self._answers_in(view)
            keys, merits = [answers.key(it.output) for it in picked], [self._merits[place] for place in places[chosen]]
            power = voting.WORDS_POWER if memory.embed is None else voting.VECTORS_POWER
            totals = voting.totals(zip(keys, merits, (likeness[chosen] / SAME).tolist(), strict=True), power)
            return picked, voting.Vote(written, answers, totals, memory.trust)

    def relabelled(self, attempts: Sequence[Past]) -> "Store[Past]":
        """Makes a store like this one, for a test. At the same inputs they share an index, so neither may grow."""
        twin: Store[Past] = Store(self.memory, self.scale, self.nouns, self.choices, self.rewards)
        if [attempt.input for attempt in attempts] == [attempt and attempt.input for attempt in self._held]:
            twin._index, twin._embedder = self._index, self._embedder
            twin._shares_index = self._shares_index = True
            twin._append(attempts)
        else:
            twin.extend(attempts)
        return twin

    def close(self) -> None:
        """Lets go of the store's file, if it has one. All that was added is saved already."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def _catch_up(self) -> None:
        """A store in a file reads here what has been written since it last looked."""

    def _attempt_with(self, id: int) -> Past:
        for place in self._place_of(id):
            if (attempt := self._held[place]) is not None:
                return attempt
        raise BadInput(f"The store holds no attempt with the id {id!r}. It may have been forgotten.")

    def _place_of(self, id: object) -> list[int]:
        """Gives the one place of an id, or none if that id was never given out."""
        if isinstance(id, bool) or not isinstance(id, Integral):
            raise BadInput(f"An id is the whole number that add() returned, not {id!r}.")
        return [int(id) - 1] if 0 < int(id) <= len(self._held) else []

    def _places_of(self, id: int | None, fields: Mapping[str, Any]) -> list[int]:
        if id is None and not fields:
            raise BadInput('Say what to forget: an id, or a field such as user="u17".')
        places = range(len(self._held)) if id is None else self._place_of(id)
        return [place for place in places if (held := self._held[place]) is not None and has_fields(held, fields)]

    def _pick(
        self, written: str, places: picking.Places, likeness: NDArray[np.int64], earlier: float
    ) -> picking.Places:
        pick, size = self.memory.pick, self.memory.size
        if pick == "random":
            return picking.highest(picking.luck(written, len(places)), size)
        if pick == "contrasting":  # ties go by lot, so that the cases of a test are shown many different memories
            merits = np.array(self._merits)[places]
            return picking.contrasting(likeness + picking.luck(written, len(places)), merits, size)
        return picking.highest(likeness if pick == "similar" else np.zeros_like(likeness), size, earlier)

    def _likeness(self, written: str, among: NDArray[np.bool_]) -> NDArray[np.int64]:
        if self._index is None or not among.any():
            return np.zeros(len(among), np.int64)
        if isinstance(self._index, WordIndex):
            similarities = self._index.similarities(written, among)
        else:
            assert self._embedder
            similarities = self._index.similarities(self._embedder.vectors([written])[0])
        return np.asarray(np.rint(SAME * similarities), np.int64)

    def _mask(self, view: View) -> NDArray[np.bool_]:
        mask = np.array(self._kept, np.bool_)
        mask[list(view.without)] = False
        if view.end is not None:
            mask[view.end :] = False
        return mask

    def _at(self, places: picking.Places) -> list[Past]:
        attempts = [attempt for place in places.tolist() if (attempt := self._held[place]) is not None]
        return [attempt.relabelled(None) for attempt in attempts] if self.memory.keep == "unlabelled" else attempts

    def _vectors_for(self, attempts: Sequence[Past]) -> Sequence[Vector | None]:
        """Checks new attempts, and then embeds them. This takes no lock, since an embedder can be slow."""
        for attempt in attempts:
            self._merit_of(attempt)
        if self._embedder is None:
            return [None] * len(attempts)
        return self._embedder.vectors([text(attempt.input) for attempt in attempts])

    def _take(self, attempts: Sequence[Past | None], vectors: Sequence[Vector | None]) -> None:
        """Gives each attempt the next place. None stands for one that was forgotten before it was read."""
        if isinstance(self._index, WordIndex):
            self._index.extend(["" if attempt is None else text(attempt.input) for attempt in attempts])
        elif self._index:
            self._index.extend(vectors)
        self._append(attempts)

    def _append(self, attempts: Sequence[Past | None]) -> None:
        merits = [math.nan if attempt is None else self._merit_of(attempt) for attempt in attempts]
        self._held += attempts
        self._merits.extend(merits)
        self._kept.extend(it is not None and self._keeps(merit) for it, merit in zip(attempts, merits, strict=True))
        for place, attempt in enumerate(attempts if self.memory.votes else (), len(self._held) - len(attempts)):
            if attempt:
                self._count_answer(place, attempt.output, 1)

    def _put(self, place: int, attempt: Past | None) -> None:
        """Replaces the attempt at a place by the same one with another reward, or by none."""
        merit, before = math.nan if attempt is None else self._merit_of(attempt), self._held[place]
        if attempt is None and before is not None:
            self._drop_traces(place, before)
        self._held[place], self._merits[place] = attempt, merit
        self._kept[place] = attempt is not None and self._keeps(merit)

    def _drop_traces(self, place: int, forgotten: Past) -> None:
        written = text(forgotten.input)
        if self.memory.votes:
            self._count_answer(place, forgotten.output, -1)
        if self._embedder:
            self._embedder.forget(written)
        if self._shares_index:
            return
        if isinstance(self._index, WordIndex):
            self._index.remove(place, written)
        elif self._index:
            self._index.remove(place)

    def _count_answer(self, place: int, output: Any, change: int) -> None:
        if self.choices or output is None:
            return
        key = key_of(output)
        self._given[key] += change
        if self._given[key]:
            self._outputs.setdefault(key, (place, output))
        else:
            del self._outputs[key], self._given[key]

    def _answers_in(self, view: View) -> Answers:
        end = len(self._held) if view.end is None else view.end
        return Answers({key: output for key, (place, output) in self._outputs.items() if place < end})

    def _keeps(self, merit: float) -> bool:
        if self.memory.keep == "successes":
            return is_success(merit)
        return not math.isnan(merit) if self.memory.keep == "rated" else self.memory.keep != "nothing"

    def _merit_of(self, attempt: Past) -> float:
        """From 0 to 1, or NaN if it is unrated. A memory that never looks at rewards takes any."""
        if not isinstance(attempt, Attempt | Entry):
            raise BadInput(f"A memory holds Attempt(input, output, reward), not a {type(attempt).__name__}.")
        memory = self.memory
        if memory.keep in ("successes", "rated") or memory.votes or memory.pick == "contrasting":
            number = self._number(attempt.reward)
            return math.nan if number is None else self.scale.merit(number)
        return math.nan

    def _number(self, reward: Any) -> Any:
        number = self.rewards.get(reward, reward) if isinstance(reward, str) else reward
        if isinstance(number, Decimal):
            number = float(number)
        if number is not None and (
            not isinstance(number, Real | np.bool_) or abs(self.scale.merit(float(number)) - 0.5) > 0.5
        ):
            raise BadInput(f"The reward {reward!r} isn't on this store's scale. Give store() scale=(worst, best).")
        return number if number == number else None  # NaN is a table's way to say unrated

    def _in_numbers(self, attempts: Sequence[Past]) -> list[Past]:
        numbers = [self._number(attempt.reward) for attempt in attempts]
        tidy = [None if number is None else tidy_number(number) for number in numbers]
        return [attempt.relabelled(number) for attempt, number in zip(attempts, tidy, strict=True)]

    @property
    def _about(self) -> About:
        return About("", tuple(map(text, self.choices)), self.scale, nouns=self.nouns)


def has_fields(attempt: Attempt | Entry, fields: Mapping[str, Any]) -> bool:
    return all(hasattr(attempt, name) and getattr(attempt, name) == value for name, value in fields.items())

"""What a memory shows. A condition is a pure function of the past, and keeps its order.

For one of your own, write a function from a list of Attempt to another, and give it to `design(conditions=[...])`.
One that needs the task or random draws is written like those here, and added to CONDITIONS.
"""

import re
from collections import ChainMap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from random import Random

from .errors import BadInput
from .plain import copied, text
from .task import Attempt, Case, Entry, Scale, Task, tidy_number

Condition = Callable[[list[Entry], Task, Random], list[Entry]]
OwnCondition = Callable[[list[Attempt]], Iterable[Attempt]]


def true(past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """The real rewards."""
    return past


def flipped(past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Every reward mirrored within its scale."""
    return [e if e.reward is None else e.relabelled(task.about.scale.flip(e.reward)) for e in past]


def random(past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Each label is the best reward with probability 0.25, else the worst."""
    return [entry.relabelled(task.about.scale.reward(rng.random() < 0.25)) for entry in past]


def shuffled(past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """The true labels, permuted: as many successes, in the wrong places."""
    rewards = rng.sample([entry.reward for entry in past], len(past))
    return [entry.relabelled(reward) for entry, reward in zip(past, rewards, strict=True)]


def none(past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """The same attempts with no labels."""
    return [entry.relabelled(None) for entry in past]


def success_only(past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Every answer replaced by the right one, with no labels."""
    return [Entry(entry.case, entry.case.answer, None) for entry in past]


def success_filtered(past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """The true memory less its failures."""
    return [entry for entry in past if task.about.scale.succeeded(entry.reward)]


def failure_only(past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Every answer replaced by a wrong one, labelled as a failure."""
    choices, worst = task.about.choices, task.about.scale.worst
    return [Entry(e.case, rng.choice([c for c in choices if c != e.case.answer]), worst) for e in past]


def zeroed(past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """The same attempts, every one labelled as a failure."""
    return [entry.relabelled(task.about.scale.worst) for entry in past]


def no_memory(past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """No attempts at all: what the lift is measured from."""
    return []


def noise(share: float, past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Each label flipped with probability `share`. Named `noise_25` and the like."""
    flip = task.about.scale.flip
    return [e.relabelled(flip(e.reward)) if rng.random() < share and e.reward is not None else e for e in past]


CONDITIONS: dict[str, Condition] = {
    show.__name__: show
    for show in (true, flipped, random, shuffled, none, success_only, success_filtered, failure_only)
}
NO_MEMORY = "no_memory"
UNLABELLED = ("none", "success_only", NO_MEMORY)
REPEAT = "repeat"  # `true` asked a second time: how much do answers change by themselves?
IRRELEVANT = "irrelevant"  # true labels on as many attempts at other cases, which the task supplies
_KNOWN = ChainMap[str, Condition](CONDITIONS, {"zeroed": zeroed, NO_MEMORY: no_memory, IRRELEVANT: true, REPEAT: true})
_NOISE = re.compile(r"noise_(100|[1-9]?\d)")
PAIR = ("true", "flipped")


@dataclass(frozen=True)
class Feedback:
    """Real users rate only a share of the attempts, and give a share of those ratings wrongly."""

    rated: float = 1
    wrong: float = 0

    def __post_init__(self) -> None:
        for name, share in vars(self).items():
            if not (isinstance(share, int | float) and 0 <= share <= 1):
                raise BadInput(f"{name} must be a share from 0 to 1, not {share!r}.")

    def __repr__(self) -> str:
        return f"Feedback(rated={self.rated:g}, wrong={self.wrong:g})"

    def as_data(self) -> dict[str, float]:
        return {"rated": float(self.rated), "wrong": float(self.wrong)}

    def given(self, past: list[Entry], scale: Scale, rng: Random) -> list[Entry]:
        """The past as such users would have rated it. Conditions come after."""
        draws = [(rng.random() < self.rated, rng.random() < self.wrong) for _ in past]
        return [
            e.relabelled(None if e.reward is None or not rated else scale.flip(e.reward) if wrong else e.reward)
            for e, (rated, wrong) in zip(past, draws, strict=True)
        ]


PERFECT = Feedback()


def condition(labels: str | OwnCondition) -> Condition:
    """By its name, or from a researcher's own function."""
    if callable(labels):
        return partial(_own, labels)
    if match := _NOISE.fullmatch(labels):
        return partial(noise, int(match[1]) / 100)
    if labels not in _KNOWN:
        raise BadInput(f"Unknown condition {labels!r}. Choose from {', '.join(_KNOWN)}, or noise_0 to noise_100.")
    return _KNOWN[labels]


def name_of(labels: str | OwnCondition) -> str:
    name = getattr(labels, "__name__", "") if callable(labels) else labels
    if callable(labels) and not name.isidentifier():
        raise BadInput("A condition is named after its function, so write it with def, not as a lambda or a partial.")
    if callable(labels) and (name in _KNOWN or _NOISE.fullmatch(name)):
        raise BadInput(f"There is already a condition named {name}. Give your function another name.")
    return name


def _own(function: OwnCondition, past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """A researcher's function sees attempts alone, so each that it returns is matched to its case again."""
    cases = {text(entry.case.input): entry.case for entry in past}
    try:
        attempts = list(function([copied(entry.attempt()) for entry in past]))
        rewards = [None if a.reward is None else tidy_number(a.reward) for a in attempts]
    except Exception as error:
        raise BadInput(
            f"The condition {function.__name__} failed with {error!r}. It must take a list of Attempt and return one, "
            "with rewards that are numbers or None."
        ) from error
    return [
        Entry(cases.get(text(a.input), Case(a.input)), a.output, reward, a)
        for a, reward in zip(attempts, rewards, strict=True)
    ]


def stream(name: str, seed: int, k: int | None) -> Random:
    """A condition's random stream, under the study's own names. `k` is None in the loop."""
    # All noise levels share one stream, so that more noise only ever adds flips.
    label = "noise" if name.startswith("noise_") else {"random": "lab", "failure_only": "wrong"}.get(name, name)
    return Random(f"on{label}-{seed}" if k is None else f"{label}-{seed}-{k}")

"""What a memory shows. A condition is a pure function of the past, and keeps its order."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from random import Random

from .errors import BadInput
from .plain import copied, text
from .task import Attempt, Case, Entry, Task, tidy_number

Condition = Callable[[list[Entry], Task, Random], list[Entry]]
OwnCondition = Callable[[list[Attempt]], Iterable[Attempt]]


def true(past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """The real rewards."""
    return past


def flipped(past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Every reward mirrored within its scale."""
    return noise(1, past, task, rng)


def random(past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Each label is the best reward with probability 0.25, else the worst."""
    return [entry._replace(reward=task.about.scale.reward(rng.random() < 0.25)) for entry in past]


def shuffled(past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """The true labels, permuted: as many successes, in the wrong places."""
    rewards = rng.sample([entry.reward for entry in past], len(past))
    return [entry._replace(reward=reward) for entry, reward in zip(past, rewards, strict=True)]


def none(past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """The same attempts with no labels."""
    return [entry._replace(reward=None) for entry in past]


def success_only(past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Every answer replaced by the right one, with no labels."""
    return [Entry(entry.case, entry.case.answer, None) for entry in past]


def success_filtered(past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """The true memory less its failures."""
    return [entry for entry in past if entry.reward is not None and task.about.scale.merit(entry.reward) > 0.5]


def failure_only(past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Every answer replaced by a wrong one, labelled as a failure."""
    choices, worst = task.about.choices, task.about.scale.worst
    return [Entry(e.case, rng.choice([c for c in choices if c != e.case.answer]), worst) for e in past]


def zeroed(past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """The same attempts, every one labelled as a failure."""
    return [entry._replace(reward=task.about.scale.worst) for entry in past]


def noise(share: float, past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Each label flipped with probability `share`. Named `noise_25` and the like."""
    flip = task.about.scale.flip
    return [e._replace(reward=flip(e.reward)) if rng.random() < share and e.reward is not None else e for e in past]


CONDITIONS: dict[str, Condition] = {
    show.__name__: show
    for show in (true, flipped, random, shuffled, none, success_only, success_filtered, failure_only)
}
NO_MEMORY = "no_memory"
UNLABELLED = ("none", "success_only", NO_MEMORY)
REPEAT = "repeat"  # `true` asked a second time: how much do answers change by themselves?
IRRELEVANT = "irrelevant"  # true labels on as many attempts at other cases, which the task supplies
CONTROLS: dict[str, Condition] = {"zeroed": zeroed, IRRELEVANT: true}  # run only when asked for
PAIR = ("true", "flipped")


def condition(name: str, own: Iterable[OwnCondition] = ()) -> Condition:
    for function in own:
        if function.__name__ == name:
            return partial(_own, function)
    if match := re.fullmatch(r"noise_(100|[1-9]?\d)", name):
        return partial(noise, int(match[1]) / 100)
    known = CONDITIONS | CONTROLS
    if name not in (*known, REPEAT):
        raise BadInput(f"Unknown condition {name!r}. Choose from {', '.join(known)}, or noise_0 to noise_100.")
    return known.get(name, true)


def name_of(function: OwnCondition) -> str:
    name = getattr(function, "__name__", "")
    if not name.isidentifier():
        raise BadInput("A condition is named after its function, so write it with def, not as a lambda or a partial.")
    if name in (*CONDITIONS, *CONTROLS, REPEAT) or re.fullmatch(r"noise_\d+", name):
        raise BadInput(f"There is already a condition named {name}. Give your function another name.")
    return name


def _own(function: OwnCondition, past: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """A researcher's function sees attempts alone, so each that it returns is matched to its case again."""
    past = [entry for entry in past if entry.reward is not None]  # less a loop's unusable replies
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

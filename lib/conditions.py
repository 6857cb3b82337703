"""A condition is one version of the memory, such as true reward labels, flipped labels or no labels.

Each built-in condition is a function that takes the history, the task and a random generator. It returns the history
as the agent will see it, in the same order. To add a built-in condition, write such a function here and list it in
`_BY_NAME`. List it in `CONDITIONS` instead only if the balanced and quick designs should run it by default.

In the agent loop, a built-in condition is given each new attempt alone. One that needs the whole history, such as
`shuffled`, must be listed in `schema.designs.FIXED_ONLY`. One that hides the labels must be listed in `UNLABELLED`, so
that its prompts don't explain rewards. An entry's output and reward may be None. To change an output, build a new
Entry.

A custom condition needs no change here. Write a function from a list of `Attempt` to a list of `Attempt`, and pass it
to `design(conditions=[...])`. It is always given the whole history.
"""

import re
from collections import ChainMap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from random import Random

from .conversions import safe_copy, to_text
from .errors import BadInput
from .task import Attempt, Case, Entry, Scale, Task, tidy_number

Condition = Callable[[list[Entry], Task, Random], list[Entry]]
CustomCondition = Callable[[list[Attempt]], Iterable[Attempt]]  # a condition that the user wrote

RANDOM_SUCCESS_RATE = 0.25  # the accuracy of guessing among the original study's four routes


def true(history: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Show each attempt with its real reward."""
    return history


def flipped(history: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Show successes as failures, and failures as successes."""
    return [_flip_reward(entry, task.about.scale) for entry in history]


def random(history: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Label each attempt at random: a success with probability 0.25, otherwise a failure."""
    return [entry.relabelled(task.about.scale.reward(rng.random() < RANDOM_SUCCESS_RATE)) for entry in history]


def shuffled(history: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Shuffle the true labels among the attempts, which keeps the number of successes."""
    rewards = rng.sample([entry.reward for entry in history], len(history))
    return [entry.relabelled(reward) for entry, reward in zip(history, rewards, strict=True)]


def none(history: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Show the same attempts without their labels."""
    return [entry.relabelled(None) for entry in history]


def success_only(history: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Correct every answer, and show no labels."""
    return [Entry(entry.case, entry.case.answer, None) for entry in history]


def success_filtered(history: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Remove the failures, and show the successes with their labels."""
    return [entry for entry in history if task.about.scale.succeeded(entry.reward)]


def failure_only(history: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Replace every answer with a wrong one, and label it as a failure."""
    failures = []
    for entry in history:
        wrong_answers = [choice for choice in task.about.choices if choice != entry.case.answer]
        failures.append(Entry(entry.case, rng.choice(wrong_answers), task.about.scale.worst))
    return failures


def zeroed(history: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Show the same attempts, and label every one as a failure."""
    return [entry.relabelled(task.about.scale.worst) for entry in history]


def no_memory(history: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Show no attempts at all. The lift is measured against this baseline."""
    return []


def noise(share: float, history: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Flip each label with probability `share`. The condition named `noise_25` has a share of 0.25."""
    return [_flip_reward(entry, task.about.scale) if rng.random() < share else entry for entry in history]


def _flip_reward(entry: Entry, scale: Scale) -> Entry:
    if entry.reward is None:
        return entry
    return entry.relabelled(scale.flip(entry.reward))


# These are the conditions that the balanced design runs.
CONDITIONS: dict[str, Condition] = {
    function.__name__: function
    for function in (true, flipped, random, shuffled, none, success_only, success_filtered, failure_only)
}
NO_MEMORY = "no_memory"
REPEAT = "repeat"  # asks `true` a second time, to measure how much answers change by themselves
IRRELEVANT = "irrelevant"  # shows true labels on attempts at unrelated cases, which `Task.unrelated_histories` supplies
TRUE_AND_FLIPPED = ("true", "flipped")  # the two conditions whose difference is the gap
UNLABELLED = ("none", "success_only", NO_MEMORY)  # these show no labels, so their prompts don't explain rewards

_BY_NAME = ChainMap[str, Condition](
    CONDITIONS, {"zeroed": zeroed, NO_MEMORY: no_memory, IRRELEVANT: true, REPEAT: true}
)
_NOISE_NAME = re.compile(r"noise_(100|[1-9]?\d)")
# The original study seeded these two conditions under other names. Using its names reproduces its memories.
_ORIGINAL_SEED_NAMES = {"random": "lab", "failure_only": "wrong"}


@dataclass(frozen=True)
class Feedback:
    """A Feedback simulates real users, who rate only some attempts and sometimes rate them wrongly.

    Args:
        rated: The share of attempts that get a reward, from 0 to 1. The others stay unrated.
        wrong: The share of those rewards that are flipped by mistake, from 0 to 1.
    """

    rated: float = 1
    wrong: float = 0

    def __post_init__(self) -> None:
        for name, share in vars(self).items():
            if not (isinstance(share, int | float) and 0 <= share <= 1):
                raise BadInput(f"{name} must be a share from 0 to 1, not {share!r}.")

    def __repr__(self) -> str:
        return f"Feedback(rated={self.rated:g}, wrong={self.wrong:g})"

    def as_data(self) -> dict[str, float]:
        """Return the settings as a dict that JSON can hold."""
        return {"rated": float(self.rated), "wrong": float(self.wrong)}

    def apply(self, history: list[Entry], scale: Scale, rng: Random) -> list[Entry]:
        """Return the history as these users would have rated it. A condition is applied after this step."""
        entries = []
        for entry in history:
            # Every attempt uses two random numbers, so that its outcome doesn't depend on the earlier attempts.
            is_rated = rng.random() < self.rated
            is_wrong = rng.random() < self.wrong
            if not is_rated:
                entries.append(entry.relabelled(None))
            elif is_wrong:
                entries.append(_flip_reward(entry, scale))
            else:
                entries.append(entry)
        return entries


PERFECT_FEEDBACK = Feedback()  # every attempt is rated, and rated correctly


def resolve_condition(condition: str | CustomCondition) -> Condition:
    """Return the function that applies a condition, given a built-in condition's name or a custom function."""
    if callable(condition):
        return partial(_apply_custom, condition)
    if match := _NOISE_NAME.fullmatch(condition):
        return partial(noise, int(match[1]) / 100)
    if condition not in _BY_NAME:
        raise BadInput(f"Unknown condition {condition!r}. Choose from {', '.join(_BY_NAME)}, or noise_0 to noise_100.")
    return _BY_NAME[condition]


def condition_name(condition: str | CustomCondition) -> str:
    """Return the name under which a condition is saved. A custom condition is named after its function."""
    if not callable(condition):
        return condition
    name: str = getattr(condition, "__name__", "")
    if not name.isidentifier():
        raise BadInput(
            "A custom condition is named after its function, and a lambda or a partial has no name. "
            "Write the function with def."
        )
    if name in _BY_NAME or _NOISE_NAME.fullmatch(name):
        raise BadInput(f"There is already a condition named {name}. Give your function another name.")
    return name


def _apply_custom(function: CustomCondition, history: list[Entry], task: Task, rng: Random) -> list[Entry]:
    """Apply a custom condition. It sees attempts without their cases, so its results are matched to cases by input."""
    case_by_input = {to_text(entry.case.input): entry.case for entry in history}
    try:
        attempts = list(function([safe_copy(entry.attempt()) for entry in history]))
        rewards = [None if attempt.reward is None else tidy_number(attempt.reward) for attempt in attempts]
    except Exception as error:
        raise BadInput(
            f"The condition {function.__name__} failed with {error!r}. It must take a list of Attempt and return a "
            "list of Attempt whose rewards are numbers or None."
        ) from error
    entries = []
    for attempt, reward in zip(attempts, rewards, strict=True):
        case = case_by_input.get(to_text(attempt.input), Case(attempt.input))
        entries.append(Entry(case, attempt.output, reward, attempt))
    return entries


def condition_rng(name: str, seed: int, k: int | None) -> Random:
    """Return the random generator of the condition `name`, for one seed and memory size. `k` is None in the loop."""
    # All noise levels share one generator, so that a higher level flips the same labels and some more.
    seed_name = "noise" if name.startswith("noise_") else _ORIGINAL_SEED_NAMES.get(name, name)
    if k is None:
        return Random(f"on{seed_name}-{seed}")  # "on" stands for online. Changing this text would change the draws
    return Random(f"{seed_name}-{seed}-{k}")

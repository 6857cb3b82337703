"""The two experiments are the fixed memory and the agent loop.

Each is a generator that yields the cases to ask, together with the memory that each case is shown.
"""

from collections.abc import Generator, Iterator

from .route import Labels, Question, Route
from .task import Entry


def fixed(route: Route, seed: int, k: int, labels: Labels, orders: int) -> Iterator[Question]:
    """Yield the test cases of one seed of the fixed-memory experiment.

    The memory holds `k` attempts that were given in advance, shown under the condition `labels`. `orders` is the
    number of cases per seed.
    """
    cases = route.task.questions(seed, orders)
    histories = route.histories_for(seed, k, labels, cases)
    for trial, (case, history) in enumerate(zip(cases, histories, strict=True)):
        yield history.prepare("fixed", seed, trial, case)


def loop(route: Route, seed: int, labels: Labels, trials: int) -> Generator[Question, Entry | None, None]:
    """Yield the trials of one seed of the agent loop, in which each answer joins the memory for the next trial.

    After each trial, the caller sends in the graded attempt, or None if the agent gave no answer.
    """
    history = route.empty_history(seed, labels)
    for trial, case in enumerate(route.task.sequence(seed, trials)):
        attempt = yield history.prepare("loop", seed, trial, case)
        history.add(case, attempt)

"""The two experiments are the fixed memory and the agent loop.

Each is a generator that yields the cases to ask, together with the memory that each case is shown.
"""

from collections.abc import Generator, Iterator

from .pipeline import ConditionSpec, Pipeline, PreparedCase
from .task import Entry


def fixed(pipeline: Pipeline, seed: int, k: int, condition: ConditionSpec, orders: int) -> Iterator[PreparedCase]:
    """Yield the test cases of one seed of the fixed-memory experiment.

    The memory holds `k` attempts that were given in advance, as `condition` shows them. `orders` is the number of
    cases per seed, named after the routing task's shop orders.
    """
    cases = pipeline.task.questions(seed, orders)
    histories = pipeline.histories_for(seed, k, condition, cases)
    for trial, (case, history) in enumerate(zip(cases, histories, strict=True)):
        yield history.prepare("fixed", seed, trial, case)


def loop(
    pipeline: Pipeline, seed: int, condition: ConditionSpec, trials: int
) -> Generator[PreparedCase, Entry | None, None]:
    """Yield the trials of one seed of the agent loop, in which each answer joins the memory for the next trial.

    After each trial, the caller sends in the graded attempt as an `Entry`, or None if the agent gave no answer.
    """
    history = pipeline.empty_history(seed, condition)
    for trial, case in enumerate(pipeline.task.sequence(seed, trials)):
        entry = yield history.prepare("loop", seed, trial, case)
        history.add(case, entry)

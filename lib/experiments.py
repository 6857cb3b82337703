"""The two experiments, as the questions that they ask. The Route says what each question is shown."""

from collections.abc import Generator, Iterator

from .route import Labels, Question, Route
from .task import Entry


def fixed(route: Route, seed: int, k: int, labels: Labels, orders: int) -> Iterator[Question]:
    """Experiment 1: past attempts that the model didn't make, and `orders` cases to test it on."""
    cases = route.task.questions(seed, orders)
    for trial, (case, past) in enumerate(zip(cases, route.fixed_pasts(seed, k, labels, cases), strict=True)):
        yield past.question("fixed", seed, trial, case)


def loop(route: Route, seed: int, labels: Labels, trials: int) -> Generator[Question, Entry | None, None]:
    """Experiment 2: each answer joins the memory for the next. Send it the graded answer, or None for no answer."""
    past = route.empty_past(seed, labels)
    for trial, case in enumerate(route.task.sequence(seed, trials)):
        attempt = yield past.question("loop", seed, trial, case)
        past.add(case, attempt)

"""A notebook's section on one open question."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

import pandas as pd
from IPython.display import display

from ..common import designs
from ..common.designs import HEADLINE_SIZE, Design
from ..common.notices import progress
from ..reporting import figures
from ..running.budget import Work
from ..studies.open_questions import Answer, Question, ask, quote
from .choosing import REFERENCES, Choices
from .subjects import RUN, Subject
from .views import Origin, live
from .workspace import SHIPPED_QUESTIONS, SMALL_MODEL, folder


def section(
    choice: Choices,
    question: Question,
    x_label: str,
    y_label: str,
    *,
    k: int = HEADLINE_SIZE,
    lines: Sequence[str] = (),
) -> None:
    """A slider, a figure and a sentence. A model runs with the cell or the button, never with the slider."""
    panel = choice.more("size", name=question.__name__, size=k)

    def design() -> Design:
        return designs.design("balanced", seeds=choice.seeds, loop_seeds=choice.seeds, orders=choice.orders)

    def arguments() -> dict[str, Any]:
        shape = {"design": design(), "k": panel.size, "template": choice.format, "out": folder("questions")}
        return {"question": question, "model": choice.model, **shape, **choice.options}

    def draw() -> list[Any]:
        real, ours = choice.kind != "ref", []
        if not real and (shipped := _ours(question, k)):
            ours = [shipped if panel.size == k else Answer(pd.DataFrame(), False, f"It has memories of {k} only.")]
        own = [asked.saved()] if real else []
        agents = dict.fromkeys([*([] if real else [choice.model]), *REFERENCES[:2]])
        simulated = [_simulate(question, name, design(), k=panel.size) for name in agents]
        numbers = pd.concat([answer.numbers for answer in (*own, *ours, *simulated)])
        return [
            figures.variants(numbers, x_label, y_label, lines) if len(numbers) else None,
            *(f"Your run of {answer.sentence}" for answer in own),
            *(f"Our own run, on 24 seeds, ships with the project. {answer.sentence}" for answer in ours),
            *(answer.sentence for answer in simulated),
            Origin(f"Memories of {panel.size}. Seeds: {choice.seeds}, of {choice.orders} orders each."),
        ]

    asked = _Question.on(panel, ask, arguments)
    panel.button(RUN, asked.press, lambda: choice.kind != "ref")
    if choice.kind != "ref":
        asked.run()
    display(panel)
    live(draw, panel)


class _Question(Subject):
    runs = 0

    def describe(self) -> str:
        return f"{self.choice.model}: {work}." if self.choice.kind != "ref" and (work := self._state[1]).calls else ""

    def _source(self) -> object:
        # Only its own runs count: another section's calls would redraw all six, and change none.
        return self.arguments(), self.runs

    def _look(self) -> tuple[Answer, Work]:
        return ask(**self.arguments(), saved_only=True), quote(**self.arguments())

    def _make(self, **how: Any) -> None:
        self.runs += 1
        calls = quote(**self.arguments(), **how).calls
        with progress(calls, self.choice.model) if calls else nullcontext():
            super()._make(**how)


_simulate = lru_cache(maxsize=64)(ask)


@lru_cache(maxsize=8)
def _ours(question: Question, k: int) -> Answer | None:
    if not SHIPPED_QUESTIONS.exists():  # an installed package has no data
        return None
    answer = ask(question, SMALL_MODEL, k=k, out=SHIPPED_QUESTIONS, template="lesson", saved_only=True)
    return None if answer.missing else answer

"""The choices for the open questions, and a section for each."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

import pandas as pd
from IPython.display import display

from ..common import designs
from ..common.designs import HEADLINE_SIZE, MAX_SIZE, Design
from ..common.notices import progress, say
from ..reporting import figures
from ..studies.open_questions import Answer, Finding, ask, quote
from .choosing import Choices, preset, usual_model
from .panels import Panel, kept, slider
from .subjects import ASK_AGAIN, RUN, unanswered, with_open_model
from .views import Origin, live
from .workspace import SHIPPED_QUESTIONS, SMALL_MODEL, folder, has_gpu

Question = Callable[..., Finding]
REFERENCES = ("ref:reader", "ref:copier")
OUR_DESIGN = designs.design("balanced")


def question_settings() -> "QuestionSettings":
    return kept("questions", QuestionSettings)


class QuestionSettings(Choices):
    def __init__(self) -> None:
        model = usual_model() if has_gpu() else preset("MODEL", REFERENCES[0])
        super().__init__(("format", "seeds", "orders"), "fixed", model=model, seeds=24)

    @property
    def design(self) -> Design:
        return designs.design("balanced", seeds=self.seeds, loop_seeds=self.seeds, orders=self.orders)

    def describe(self) -> str:
        return f"{super().describe()}\nEach of the six questions has a button of its own.".strip()

    def section(
        self, question: Question, x_label: str, y_label: str, *, k: int = HEADLINE_SIZE, lines: Sequence[str] = ()
    ) -> None:
        """A slider, a figure and a sentence. A model runs with the cell or the button, never with the slider."""
        panel = kept(question.__name__, lambda: _Section(self, k), k)
        panel.question = question

        def draw() -> list[Any]:
            answers = panel.answers()
            numbers = pd.concat([answer.numbers for answer, _ in answers])
            figure = figures.variants(numbers, x_label, y_label, lines) if len(numbers) else None
            return [figure, *(f"{whose}{answer.sentence}" for answer, whose in answers), Origin(panel.origin())]

        try:
            panel.run()
        finally:
            display(panel)
            live(draw, panel)


class _Section(Panel):
    question: Question

    def __init__(self, settings: QuestionSettings, k: int) -> None:
        super().__init__(size=slider("Memory size", k, 1, MAX_SIZE))
        self.settings, self.out = settings, folder("questions")
        self._runs = 0
        self.button(RUN, self.run, lambda: not self._simulated)
        self.button(ASK_AGAIN, lambda: self.run(ask_again=True), lambda: unanswered(self.out, settings.model))

    def inputs(self) -> object:
        # Only its own runs count: another section's calls would redraw all six, and change none.
        return self.value, self.settings.value, self._runs

    def describe(self) -> str:
        if self._simulated:
            return ""
        work = quote(self.question, **with_open_model(self._arguments()))
        return f"{self.settings.model}: {work}." if work.calls else ""

    def reworded(self, message: str) -> str:
        return self.settings.reworded(super().reworded(message))

    def run(self, **how: Any) -> None:
        def ask_all() -> None:
            self._runs += 1
            work = quote(self.question, **with_open_model(self._arguments()), **how)
            if work.calls:
                say(f"{self.settings.model}: {work}.")
            with progress(work.calls, self.settings.model) if work.calls else nullcontext():
                ask(self.question, **self._arguments(), **how)

        if not self._simulated:
            with self.speaking():
                self.settings.start(ask_all)

    def answers(self) -> list[tuple[Answer, str]]:
        """Each with words on whose it is. Ours stands in until the reader has a real answer of their own."""
        answers = []
        if not self._simulated:
            answers.append((self._own(), "Your run of "))
        if (not answers or answers[0][0].missing) and (ours := _ours(self.question, self.size)):
            answers.append((ours, f"Our own run, which ships with the project, on {len(OUR_DESIGN.seeds)} seeds: "))
        agents = dict.fromkeys([self.settings.model, *REFERENCES] if self._simulated else REFERENCES)
        return answers + [(_simulate(self.question, name, self.settings.design, self.size), "") for name in agents]

    def origin(self) -> str:
        shape = f"{self.settings.seeds} seeds of {self.settings.orders} orders"
        whose = "The simulated agents" if self._simulated else "Your run and the simulated agents"
        return f"Memories of {self.size} attempts. {whose} have {shape}."

    @property
    def _simulated(self) -> bool:
        return self.settings.kind == "ref"

    def _arguments(self) -> dict[str, Any]:
        choice = self.settings
        shape = {"design": choice.design, "k": self.size, "template": choice.format}
        return {"model": choice.model, "out": self.out, **shape, **choice.options}

    def _own(self) -> Answer:
        return ask(self.question, **with_open_model(self._arguments()), saved_only=True)


@lru_cache(maxsize=64)
def _simulate(question: Question, agent: str, design: Design, k: int) -> Answer:
    return ask(question, agent, design, k=k)


@lru_cache(maxsize=16)
def _ours(question: Question, k: int) -> Answer | None:
    if not SHIPPED_QUESTIONS.exists():  # an installed package has no data
        return None
    answer = ask(question, SMALL_MODEL, OUR_DESIGN, k=k, out=SHIPPED_QUESTIONS, template="lesson", saved_only=True)
    return None if answer.missing else answer

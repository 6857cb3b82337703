"""The settings of the open questions, and a section for each."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
from IPython.display import display

from .. import designs
from ..designs import DESIGNS, MAX_SIZE
from ..open_questions import Answer, Finding, ask
from ..plain import dollars
from ..reporting import figures
from .model_panel import ModelPanel, preset, usual_model
from .panels import Panel, kept, live
from .settings import slider
from .workspace import folder, has_gpu

SIMULATED = "simulated agents only"


def question_settings() -> "QuestionSettings":
    return kept("questions", QuestionSettings)


class QuestionSettings(ModelPanel):
    def __init__(self) -> None:
        first = usual_model() if has_gpu() else preset("MODEL", SIMULATED)
        seeds = slider("Seeds", int(preset("SEEDS", 24)), 2, 96)
        super().__init__(first, [SIMULATED], seeds=seeds, orders=slider("Orders", 8, 4, 32))
        self.controls["orders"].step = 4

    def describe(self) -> str:
        if self.paid and self.cap > 0:
            return f"Each section prints its cost before it spends. Together they never pass {dollars(self.cap)}."
        return "Set a cap to run it." if self.paid else "After a change here, run the sections again."

    def section(
        self, question: Callable[..., Finding], x_label: str, y_label: str, *, k: int = 8, lines: Sequence[str] = ()
    ) -> None:
        """A slider, a figure and a sentence. A real model runs with the cell or the button, never with the slider."""
        panel = kept(question.__name__, lambda: Panel(size=slider("Memory size", k, 1, MAX_SIZE)))
        real: dict[str, Answer] = {}

        def settings() -> dict[str, Any]:
            plan = designs.design(DESIGNS["balanced"], seeds=self.seeds, loop_seeds=self.seeds, orders=self.orders)
            return {"design": plan, "k": panel.size}

        def identity() -> str:
            return repr([self.spec, settings(), self.options()])

        def run_model() -> None:
            if self.spec != SIMULATED and self.may_run():
                real[identity()] = ask(question, self.spec, out=folder("questions"), **settings(), **self.options())
                panel.refresh()

        def draw() -> list[Any]:
            answers = [real[identity()]] if identity() in real else []
            answers += [
                ask(question, agent, **settings())
                for agent in ("ref:reader", "ref:copier")
                if agent != self.spec or not answers
            ]
            numbers = pd.concat([answer.numbers for answer in answers])
            return [figures.variants(numbers, x_label, y_label, lines), *(answer.sentence for answer in answers)]

        panel.views.clear()
        panel.buttons.clear()
        panel.button("Run the chosen model", run_model)
        display(panel)
        run_model()
        live(draw, panel)

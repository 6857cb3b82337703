"""A notebook's section on one open question."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache
from typing import Any

import pandas as pd
from IPython.display import display

from ..io.messages import progress
from ..reporting import figures
from ..running.budget import Work
from ..schema import designs
from ..schema.designs import HEADLINE_SIZE, Design
from ..studies.open_questions import Answer, Question, ask, quote
from .choosing import Choices
from .panels import live
from .subjects import Subject
from .views import Origin
from .workspace import OURS, SHIPPED_QUESTIONS, SMALL_MODEL, folder, saved

_once = lru_cache(maxsize=64)(ask)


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
        real = choice.kind != "ref"
        answers = {"Your run of ": asked.saved()} if real else _ours(question, k, panel.size)
        answers[""] = _once(question, "ref:reader" if real else choice.model, design(), k=panel.size)
        numbers = pd.concat([answer.numbers for answer in answers.values()])
        return [
            figures.variants(numbers, x_label, y_label, lines) if len(numbers) else None,
            *(whose + answer.sentence for whose, answer in answers.items()),
            Origin(f"Memories of {panel.size}. Seeds: {choice.seeds}, of {choice.orders} orders each."),
        ]

    # Another section's calls would redraw all six, which takes seconds each, and change none that is whole.
    asked = Subject(panel, _ask, arguments, follows_folder=False)
    asked.run()
    display(panel)
    live(draw, panel)


def _ask(dry_run: bool = False, saved_only: bool = False, **arguments: Any) -> Answer | Work:
    if arguments["model"].startswith("ref:"):  # it is simulated as it is drawn, and so lacks nothing
        return Work()
    if saved_only:
        return _from_saved_calls(**arguments)
    work = quote(**arguments)
    if dry_run:
        return work
    with progress(work.calls, arguments["model"]) if work.calls else nullcontext():
        return ask(**arguments)


def _from_saved_calls(**arguments: Any) -> Answer:
    """Questions share calls. One that another section has made, or asked again, is taken over at no cost."""
    answer = ask(**arguments, saved_only=True)
    if (answer.missing or (saved(arguments["out"]).status != "ok").any()) and not quote(**arguments).calls:
        arguments["cap"] = None  # which leaves the folder's as it is
        return ask(**arguments)
    return answer


def _ours(question: Question, k: int, size: int) -> dict[str, Answer]:
    if not SHIPPED_QUESTIONS.exists():  # an installed package has no data
        return {}
    answer = Answer(pd.DataFrame(), False, f"It has memories of {k} only.")
    if size == k:
        answer = _once(question, SMALL_MODEL, k=k, out=SHIPPED_QUESTIONS, template="lesson", saved_only=True)
        answer = replace(answer, numbers=answer.numbers.assign(model=SMALL_MODEL + OURS))
    return {"Our own run, on 24 seeds, ships with the project. ": answer}

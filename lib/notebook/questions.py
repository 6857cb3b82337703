"""This module shows notebook 8's sections, each of which answers one open question."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache
from typing import Any

import pandas as pd
from IPython.display import display

from ..io.messages import progress_bar
from ..reporting import figures
from ..running.cost_estimate import CostEstimate
from ..schema import designs
from ..schema.designs import MAIN_RESULT_SIZE, Design
from ..studies.open_questions import Answer, OpenQuestion, ask, quote
from .choosing import Choices, choices
from .jobs import Job
from .panels import live
from .views import Footnote
from .workspace import OUR_EXAMPLE_SUFFIX, SHIPPED_QUESTIONS, SMALL_MODEL, folder, has_gpu, saved_calls

_IDEAL_READER = "ref:reader"
_SEEDS = 24  # as in the run that ships with the project
_cached_ask = lru_cache(maxsize=64)(ask)


def question_choices() -> Choices:
    """Return the panel for the open questions. Without a GPU it starts on a simulated model, since they are slow."""
    model = None if has_gpu() else _IDEAL_READER
    return choices("format", "seeds", "orders", name="questions", seeds=_SEEDS, model=model)


def section(
    choice: Choices,
    question: OpenQuestion,
    x_label: str,
    y_label: str,
    *,
    k: int = MAIN_RESULT_SIZE,
    lines: Sequence[str] = (),
) -> None:
    """Put an open question to the chosen model, and show a memory-size slider, a figure and the answer in words.

    `k` is the slider's first value. `lines` names further columns of the answer to mark in the figure. The model is
    called by this cell or by its button, and never by the slider.
    """
    panel = choice.more("size", name=question.__name__, topic=question.__name__.replace("_", " "), size=k)

    def design() -> Design:
        return designs.design("balanced", seeds=choice.seeds, loop_seeds=choice.seeds, orders=choice.orders)

    def arguments() -> dict[str, Any]:
        return {
            "question": question,
            "model": choice.model,
            "design": design(),
            "k": panel.size,
            "template": choice.format,
            "out": folder("questions"),
            **choice.options,
        }

    def draw() -> list[object]:
        # Each answer is keyed by the words that introduce it. A real model is always shown beside a simulated one.
        if choice.model_kind == "ref":
            answers = _shipped_answer(question, k, panel.size)
            simulated_model = choice.model
        else:
            answers = {"Your run of ": job.saved()}
            simulated_model = _IDEAL_READER
        answers[""] = _cached_ask(question, simulated_model, design(), k=panel.size)
        numbers = pd.concat([answer.numbers for answer in answers.values()])
        return [
            figures.variants(numbers, x_label, y_label, lines) if len(numbers) else None,
            *(introduction + answer.sentence for introduction, answer in answers.items()),
            Footnote(f"Memory size: {panel.size}. Seeds: {choice.seeds}. Cases per seed: {choice.orders}."),
        ]

    # A finished section ignores the folder, or each section's calls would redraw all six, at seconds apiece.
    job = Job(panel, _ask_question, arguments, follows_folder=False)
    job.run()
    display(panel)
    live(draw, panel)


def _ask_question(dry_run: bool = False, saved_only: bool = False, **arguments: Any) -> Answer | CostEstimate:
    """Give `open_questions.ask` the interface that a job needs."""
    if arguments["model"].startswith("ref:"):  # A simulated model is run while drawing, so it never lacks a call.
        return CostEstimate()
    if saved_only:
        return _answer_from_saved_calls(**arguments)
    estimate = quote(**arguments)
    if dry_run:
        return estimate
    with progress_bar(estimate.calls, arguments["model"]) if estimate.calls else nullcontext():
        return ask(**arguments)


def _answer_from_saved_calls(**arguments: Any) -> Answer:
    """Answer without calling the model. Calls that another section has made or repeated are reused."""
    answer = ask(**arguments, saved_only=True)
    # Only a real run takes over another section's replies. It is safe here if the estimate says it makes no call.
    may_be_outdated = answer.missing or (saved_calls(arguments["out"]).status != "ok").any()
    if may_be_outdated and not quote(**arguments).calls:
        arguments["cap"] = None  # This leaves the folder's spending cap as it is.
        return ask(**arguments)
    return answer


def _shipped_answer(question: OpenQuestion, shipped_size: int, chosen_size: int) -> dict[str, Answer]:
    """Return the answer from our own run, keyed by the words that introduce it."""
    if not SHIPPED_QUESTIONS.exists():  # An installed package has no data folder.
        return {}
    if chosen_size == shipped_size:
        answer = _cached_ask(
            question, SMALL_MODEL, k=shipped_size, out=SHIPPED_QUESTIONS, template="lesson", saved_only=True
        )
        answer = replace(answer, numbers=answer.numbers.assign(model=SMALL_MODEL + OUR_EXAMPLE_SUFFIX))
    else:
        answer = Answer(pd.DataFrame(), False, f"It was run only with memory size {shipped_size}, so it isn't shown.")
    return {f"Our own run, on {_SEEDS} seeds, ships with the project. ": answer}

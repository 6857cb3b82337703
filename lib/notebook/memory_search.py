"""This module holds notebook 9's form, which turns widgets into the arguments of `find_memory` and `learn`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from ..conditions import Feedback
from ..errors import BadInput
from ..memory import Memory
from ..reporting import Report
from .choosing import ExtraChoices
from .exports import exporter
from .fields import Field, dropdown
from .jobs import Job
from .run_fields import AUTOMATIC
from .tables import TableForm
from .workspace import folder

PYTHON_AGENT = "MiniLM router"  # the entry in the list of models that stands for the notebook's own function
_SHARED_WORDS = "shared words"
_SHUFFLED = "shuffled"
# A Python agent is cheap to call, so by default it gets many more cases and trials than a language model.
_PYTHON_AGENT_CASES, _MODEL_CASES = 1000, 100
_PYTHON_AGENT_TRIALS, _MODEL_TRIALS = 2000, 60

Agent = Callable[..., object]
AgentMaker = Callable[[list[str], tuple[str, ...]], Agent]  # It takes the table's texts and its category names.


def memory_form(example: Path, embedder: str) -> "MemoryForm":
    """Return the form for a memory search.

    `example` is the table to use until a file is given. `embedder` names the Hugging Face model that is offered for
    finding similar texts.
    """
    shares = [(f"{percent}%", percent / 100) for percent in (0, 5, 15, 20, 50, 100)]
    extras = {
        "model": PYTHON_AGENT,
        "time": dropdown(
            "Row order",
            [("By date, if the table has a column of dates", "by date"), ("Shuffled", _SHUFFLED)],
            "In date order, the memory for a case holds only attempts that came before it.",
        ),
        "embed": dropdown(
            "Similarity",
            [(f"By meaning ({embedder})", embedder), ("By the words that two texts share", _SHARED_WORDS)],
            "How a memory finds the past attempts that are most similar to a new case.",
        ),
        "rated": dropdown("Answers rated", shares, "The share of the agent's answers that your users rate.", value=1),
        "wrong": dropdown("Ratings mistaken", shares, "The share of those ratings that are wrong.", value=0),
        "cases": _count_field(
            "Cases to test",
            (100, 250, 500, 1000),
            "The most rows to use for searching and confirming. More give a surer result and take more calls. "
            f"Automatic is {_PYTHON_AGENT_CASES:,} for the Python agent, and {_MODEL_CASES} for a language model.",
        ),
    }
    return MemoryForm.get_or_create("memory").offer_table((), example, extras)


class MemoryForm(TableForm):
    """This panel chooses an agent, a table, and how much feedback the agent gets."""

    topic = "search"
    _make_agent: AgentMaker | None = None
    _agent_version: object = None
    _last_agent: tuple[object, Agent] | None = None  # with the table that it was made for

    def lay_out(self, /, **fields: Field) -> Self:
        """Lay out the widgets, with the Python agent described in the list of models."""
        model_list = fields["model"].widget
        chosen = model_list.value  # Setting the options clears it.
        python_agent = f"The Python agent in the next cell ({PYTHON_AGENT})", PYTHON_AGENT
        model_list.options = [python_agent, *(option for option in model_list.options if option[1] != PYTHON_AGENT)]
        model_list.value = chosen
        return super().lay_out(**fields)

    def use_agent(self, make_agent: AgentMaker, version: object) -> None:
        """Set the Python agent. `make_agent(texts, categories)` must return a function `agent(text, memory)`.

        Saved calls are reused for as long as `version` is the same, so change it whenever the agent changes.
        """
        self._make_agent = make_agent
        self._agent_version = version
        self._last_agent = None

    @property
    def agent(self) -> Agent | str:
        """Return the Python agent for this table, or else the name of the chosen model."""
        if self.model != PYTHON_AGENT:
            return str(self.model)
        if self._make_agent is None:
            raise BadInput("The Python agent isn't defined yet. Run the cell that calls form.use_agent.")
        categories = self.category_names
        table = self.file, self._loaded_version, self.sheet, self.input, categories
        if self._last_agent is None or self._last_agent[0] != table:
            self._last_agent = table, self._make_agent(list(self.rows[self.input]), categories)
        return self._last_agent[1]

    @property
    def columns(self) -> dict[str, Any]:
        """Return the keyword arguments that say how to read the table, including the order of its rows."""
        return super().columns | {"time": False if self.time == _SHUFFLED else None}

    @property
    def options(self) -> dict[str, Any]:
        """Return the other keyword arguments: the results folder, and the agent's version or the model's options."""
        if self.model == PYTHON_AGENT:
            return {"out": folder("memory"), "version": self._agent_version}
        return {"out": folder("memory"), **super().options}

    @property
    def feedback(self) -> Feedback:
        """Return how many of the answers are rated, and how many of the ratings are wrong."""
        return Feedback(rated=self.rated, wrong=self.wrong)

    @property
    def embedder(self) -> str | None:
        """Return the name of the model that finds similar texts, or None if they are found by shared words."""
        return None if self.embed == _SHARED_WORDS else self.embed

    @property
    def most_cases(self) -> int:
        """Return the most cases that the search may use."""
        if self.cases != AUTOMATIC:
            return int(self.cases)
        return _PYTHON_AGENT_CASES if self.model == PYTHON_AGENT else _MODEL_CASES

    def loop_length(self) -> ExtraChoices:
        """Return a further panel, which chooses how long the learning curves are. Pass it to `trials_for`."""
        trials = _count_field(
            "Trials per loop",
            (30, 60, 120, 250, 500, 1000, 2000),
            "How many cases the agent answers in a row, starting from an empty memory. Automatic is up to "
            f"{_PYTHON_AGENT_TRIALS:,} for the Python agent, and up to {_MODEL_TRIALS} for a language model.",
        )
        return self.more(topic="learning curves", trials=trials)

    def trials_for(self, loop_length: ExtraChoices) -> int:
        """Return the number of trials that the `loop_length` panel asks for."""
        if loop_length.trials != AUTOMATIC:
            return int(loop_length.trials)
        most = _PYTHON_AGENT_TRIALS if self.model == PYTHON_AGENT else _MODEL_TRIALS
        return min(most, len(self.rows))


def best_memory(search: Job) -> Memory:
    """Return the memory that a finished search recommends. If it recommends none, return its top-ranked memory."""
    result = search.latest.saved()
    if not _is_finished(result):
        raise BadInput("The search above isn't finished, so there is no best memory yet.")
    memory: Memory = result.winner if result.best.keep == "nothing" else result.best
    return memory


def export_memory(search: Job, learning: Job) -> None:
    """Export the search's summary and its best memory, now and on a button. `learning` adds the learning curves."""

    def write(out: Path) -> None:
        curves = learning.latest.saved()
        search.latest.saved().export(out, None if curves is None else Report(curves))

    def made_from() -> object:
        result = search.latest.saved()
        return (str(result), learning.panel.trials) if _is_finished(result) else None

    exporter("exports/memory", write, search.panel, made_from)


def _is_finished(search_result: Any) -> bool:
    return search_result is not None and bool(search_result.finished)


def _count_field(label: str, counts: tuple[int, ...], help: str) -> Field:
    return dropdown(label, [("Automatic", AUTOMATIC), *((f"{count:,}", count) for count in counts)], help)

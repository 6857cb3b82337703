"""What runs on a notebook's choices: it reads the saved calls at any time, and makes new ones only when told to."""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from ..models import open_model
from ..models.base import Model
from ..routing import Routing
from .choosing import Choices
from .workspace import contents, saved

RUN, ASK_AGAIN = "Run what is missing", "Ask again"
NOTHING = f"Nothing is saved for these choices: press “{RUN}”."
_MODEL_OPTIONS = ("readout", "settings", "thinking", "base_url", "price", "concurrency", "timeout")

Arguments = Callable[[], dict[str, Any]]
Runner = Callable[..., object]
State = TypeVar("State")


class Subject(Generic[State]):
    arguments: Arguments
    runner: Runner

    def __init__(self, choice: Choices) -> None:
        self.choice = choice
        self._known: tuple[object, State] | None = None
        choice.button(RUN, self._start)
        choice.button(ASK_AGAIN, lambda: self._start(ask_again=True), self.has_unanswered)

    @classmethod
    def on(cls, choice: Choices, arguments: Arguments, run: Runner) -> Self:
        """The same one every time its cell runs, so that the views that show it go on following it."""
        subject = choice.subject if isinstance(choice.subject, cls) else cls(choice)
        subject.arguments, subject.runner, choice.subject = arguments, run, subject
        return subject

    def run(self, **how: Any) -> None:
        """Make the calls that are missing."""
        self.choice.hint()
        self._start(**how)

    def look(self, **arguments: Any) -> State:
        """What the folder holds for these arguments. It makes no call."""
        raise NotImplementedError

    def has_unanswered(self) -> bool:
        return unanswered(self.arguments()["out"], self.choice.model)

    @property
    def state(self) -> State:
        if self._known is None or self._known[0] != self.inputs():
            self._known = self.inputs(), self.look(**with_open_model(self.arguments()))
        return self._known[1]

    def inputs(self) -> object:
        try:
            arguments = self.arguments()
            return arguments | {"task": (arguments.get("task") or Routing()).about}, contents(Path(arguments["out"]))
        except Exception as error:  # it comes from the reader's own cells, and the views show it
            return repr(error)

    def _start(self, **how: Any) -> None:
        self.choice.start(lambda: self.runner(**how))


def unanswered(out: Path, model: str) -> bool:
    rows = saved(out)
    return not rows.status[rows.model == model].isin(["ok", "failed"]).all()


def with_open_model(arguments: dict[str, Any]) -> dict[str, Any]:
    """Opening a local model reads its tokenizer, so one is shared by all that only looks."""
    if not isinstance(arguments["model"], str):
        return arguments
    options = {name: value for name, value in arguments.items() if name in _MODEL_OPTIONS}
    answers = (arguments.get("task") or Routing()).about.choices
    readout = getattr(arguments.get("design"), "readout", "exact")
    model = _opened(arguments["model"], answers, readout, json.dumps(options))
    return {name: value for name, value in arguments.items() if name not in options} | {"model": model}


@lru_cache(maxsize=4)
def _opened(spec: str, answers: Sequence[str], readout: str, options: str) -> Model:
    return open_model(spec, answers, readout, **json.loads(options))

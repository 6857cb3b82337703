"""What runs on a notebook's choices: it reads the saved calls at any time, and makes new ones only when told to."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, Self

from ..common.notices import say
from ..reporting import Report
from ..running.budget import Work
from .choosing import preset
from .panels import STOPS, Panel
from .views import Origin, live
from .workspace import contents, saved

RUN, ASK_AGAIN = "Run what is missing", "Ask again"
NOTHING = f"Nothing is saved for these choices: press “{RUN}”."


def subject(panel: Panel, function: Callable[..., Any], arguments: Callable[[], dict[str, Any]]) -> "Subject":
    """For a function that takes `saved_only` and `dry_run`, such as `lib.find_memory`, on arguments from widgets."""
    return Subject.on(panel, function, arguments)


class Subject:
    """One function and its arguments serve the cell, the buttons and the views, so they can't part ways."""

    function: Callable[..., Any]
    arguments: Callable[[], Any]

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self._known: tuple[object, tuple[Any, Work]] | None = None
        panel.button(RUN, self.press)
        panel.button(ASK_AGAIN, lambda: self.press(ask_again=True), self._unanswered)

    @classmethod
    def on(cls, panel: Panel, function: Callable[..., Any], arguments: Callable[[], Any]) -> Self:
        """The same one every time its cell runs, so that the views that show it go on following it."""
        subject = panel.subject if isinstance(panel.subject, cls) else cls(panel)
        subject.function, subject.arguments, panel.subject = function, arguments, subject
        return subject

    @property
    def choice(self) -> Any:
        return self.panel.parent or self.panel

    def run(self, **how: Any) -> None:
        """Make the calls that are missing. After a stop, Run all goes on to set up the views, and makes no more."""
        if self.choice.halted not in (None, (self, how)):
            return say(f"Not started, since a run above was stopped. When that is mended, press “{RUN}”.")
        try:
            self.press(**how)
        except STOPS as stop:
            if preset("CHOICES", None):  # nobody is there to press a button
                raise
            self.choice.halted = self, how
            say(f"{stop}\nTo go on, press “{RUN}”.")

    def saved(self) -> Any:
        """What the folder holds for these very choices, or None."""
        return self._state[0]

    def show(self, draw: Callable[[Any], Any], **which: Any) -> None:
        """Show `draw(results)` and what it was computed from, now and after every change."""

        @wraps(draw)
        def view() -> list[Any]:
            results, origin = self.results(**which)
            drawn = [] if results is None else draw(results)
            return [*(drawn if isinstance(drawn, list) else [drawn]), Origin(origin)]

        live(view, self.panel)

    def results(self) -> tuple[Any, str]:
        """What to draw, or None; and its origin in words."""
        found = self.saved()
        return found, NOTHING if found is None else f"From your saved results: {self.choice.model}. {self.describe()}"

    def describe(self) -> str:
        found, work = self._state
        if found is None:
            return f"Nothing is saved for these choices: {work}."
        return "All its calls are saved." if _whole(found) else f"This is partial, with {work}: press “{RUN}”."

    def inputs(self) -> object:
        try:
            return self.choice.value, self._source()
        except Exception as error:  # it comes from the reader's own cells, and the views show it
            return repr(error)

    @property
    def _state(self) -> tuple[Any, Work]:
        if self._known is None or self._known[0] != self.inputs():
            self._known = self.inputs(), self._look()
        return self._known[1]

    def _source(self) -> object:
        return self.arguments(), contents(self._folder())

    def _folder(self) -> Path:
        return Path(self.arguments()["out"])

    def _look(self) -> tuple[Any, Work]:
        return self.function(**self.arguments(), saved_only=True), self.function(**self.arguments(), dry_run=True)

    def _make(self, **how: Any) -> None:
        self.function(**self.arguments(), **how)

    def press(self, **how: Any) -> None:
        self.choice.halted = None
        with self.panel.speaking(), self.choice.calling(lambda: self._state[1]):
            self._make(**how)

    def _unanswered(self) -> int:
        rows = saved(self._folder())
        return int((~rows.status[rows.model == self.choice.model].isin(["ok", "failed"])).sum())


def _whole(found: Any) -> bool:
    """Of a report or a search. The quote can't tell, since a function's always holds a few calls to ask again."""
    if not isinstance(found, Report):
        return bool(found.finished)
    return bool((found.table.status != "failed").sum() >= found.table["info"].iloc[-1].headers[-1].design.calls)

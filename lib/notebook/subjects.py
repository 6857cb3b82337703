"""What runs on a notebook's choices: it reads the saved calls at any time, and makes new ones only when told to."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ..errors import BadInput, Stopped
from ..io.messages import say
from ..plain import counted, dollars, gc_paused
from ..reporting import Report
from ..running.budget import Work
from ..schema.designs import HEADLINE_SIZE, Design
from ..storage.results_folder import Readings, contents, reading_once
from ..storage.table import by_series, latest
from ..studies.study import Study
from .buttons import STOPS
from .choosing import preset
from .exports import exporter
from .panels import Panel, live
from .views import Origin
from .workspace import folder, saved

RUN, ASK_AGAIN, REPLAN = "Run what is missing", "Ask again", "Make these seeds the plan"
NOTHING = f"Nothing is saved for these choices: press “{RUN}”."
_IF_MENDED = f"If the cause is mended, press “{ASK_AGAIN}”."
_OK_OR_FAILED = ("ok", "failed")  # any other reply came, and gave no answer
_SLOT = ["experiment", "seed", "condition", "k", "trial"]


def experiment(choice: Panel, arguments: Callable[[], Study]) -> "Subject":
    """`arguments()` gives the study of the present choices, as `choice.study(...)` does."""

    def opened() -> dict[str, Any]:
        if not isinstance(study := arguments(), Study):
            raise BadInput("notebook.experiment takes a function that returns choice.study(task, design, template).")
        return {"study": study, "out": study.folder or folder()}

    def carry_out(study: Study, out: Path, saved_only: bool = False, dry_run: bool = False, **how: Any) -> object:
        if dry_run:
            return study.quote(**how)
        return study.saved() if saved_only else study.run(**how)

    return Subject(choice, carry_out, opened)


class Found(NamedTuple):
    results: Any  # a table of calls, a search or an answer; or None
    quote: Callable[[], Work]  # which is slow, and so is made only if it is needed
    caveats: list[str]
    design: Design | None = None  # of a table

    @property
    def nothing(self) -> bool:
        return self.results is None or (isinstance(self.results, pd.DataFrame) and self.results.empty)


class Subject:
    """A function that takes `saved_only` and `dry_run`, such as `lib.find_memory`, on arguments from widgets.

    The one function serves the cell, the buttons and the views, so they can't part ways. Unless it `follows_folder`,
    calls that others save are looked for only while it lacks some.
    """

    def __init__(
        self, panel: Panel, function: Callable[..., Any], arguments: Callable[[], Any], follows_folder: bool = True
    ) -> None:
        self.panel, self.choice, self.function, self.arguments = panel, panel.parent, function, arguments
        self._follows_folder, self._stopped = follows_folder, False
        self._known: tuple[object, Found] | None = None
        self._whole: tuple[object, object] | None = None  # its inputs, when last it lacked nothing
        self._ran_to: object = None  # its inputs, when a run last came to its end
        panel.subject = self
        for words, how in {RUN: {}, ASK_AGAIN: {"ask_again": True}, REPLAN: {"replan": True}}.items():
            panel.button(words, partial(self._go_on, **how), partial(self._advises, words))

    def run(self, **how: Any) -> None:
        """Make the calls that are missing. After a stop, Run all goes on to set up the views, and makes no more."""
        if preset("CHOICES", None):  # nobody is there to press a button
            return self.press(**how)
        view = self.panel.show(("run", *how), self._after_a_stop)
        with view.bar.logging():
            if self.choice.halted not in (None, (self.panel, how)):
                raise Stopped(f"Not started, since a run above was stopped. When that is mended, press “{RUN}”.")
            try:
                self._go_on(**how)
            except STOPS:
                self.choice.halted = self.panel, how
                raise
        view.bar.update()

    def press(self, **how: Any) -> None:
        self.choice.halted, self._whole = None, None
        if how.get("ask_again") or how.get("replan"):
            self.choice.revisions += 1
        with self.panel.speaking(), self.choice.calling(lambda: self._found.quote()):
            self.function(**self.arguments(), **how)
        self._ran_to = None if how.get("pilot_only") else self.inputs()

    def saved(self) -> Any:
        """What the folder holds for these very choices. Of a report, it is the table."""
        return self._found.results

    def show(self, draw: Callable[[Any], Any], every_size: bool = False) -> None:
        """Show `draw(results)` and where they are from, now and after every change.

        A table holds the chosen memory size and the baseline of no memory; or `every_size` that has been run.
        """

        @wraps(draw)
        def view() -> list[Any]:
            results, origin = self.panel.subject._shown(every_size)  # a later one, if its cell has run again
            drawn = [] if results is None else draw(results)
            return [*(drawn if isinstance(drawn, list) else [drawn]), Origin(origin)]

        live(view, self.panel)

    def export(self, name: str, **options: Any) -> None:
        """Write a table's figures and report under `name`, now and on a button. The link shows while they hold."""

        def calls() -> str:
            rows = self.panel.subject.saved()
            columns = ["series", "planned", "status", "score", *_SLOT]
            return "" if rows is None or rows.empty else str(rows[columns].to_csv())

        def write(out: Path) -> None:
            Report(self.panel.subject.saved()).export(out, **options)

        exporter(name, write, self.panel, calls)

    def describe(self) -> str:
        if self._found.nothing:
            nothing = f"Nothing is saved for these choices: {self._found.quote()}. Press “{RUN}”."
            return " ".join([nothing, *self._found.caveats])
        return " ".join(self._found.caveats) or "Nothing is left to run."

    def inputs(self) -> object:
        try:
            arguments = self.arguments()
            if self._whole and self._whole[0] == arguments:
                return self._whole
            return arguments, contents(Path(arguments["out"]))
        except Exception as error:  # it comes from the reader's own cells, and the views show it
            return repr(error)

    def _after_a_stop(self) -> str | None:
        """Once a change has cleared a stop's message, this keeps the way on in its place."""
        return self.describe() if self._stopped and not any(bar.stop for bar in self.panel.bars) else None

    def _calls_saved(self) -> object:
        return contents(Path(self.arguments()["out"]))

    def _advises(self, button: str) -> bool:
        return f"“{button}”" in self.describe()

    def _go_on(self, **how: Any) -> None:
        """A run whose messages stay on screen, and so must say how it ended."""
        for bar in self.panel.bars:
            if bar.stop:
                bar.clear()
        try:
            self._stopped, before = True, self._calls_saved()
            self.press(**how)
            self._stopped = False
        except STOPS as stop:
            way_on = f"To go on, press “{RUN}”."
            if getattr(stop, "guard", None) == "pilot":
                way_on = f"Once the cause is mended, press “{ASK_AGAIN}”."
            stop.args = (f"{str(stop) or 'Interrupted.'}\n{way_on}",)
            raise
        if self._calls_saved() != before:
            say("Done. The calls are saved.")

    @property
    def _found(self) -> Found:
        inputs = self.panel.inputs()
        if self._known is None or self._known[0] != inputs:
            with gc_paused(), reading_once() as readings:
                self._known = inputs, self._look(readings)
            if not (self._follows_folder or self._known[1].caveats or self._known[1].nothing):
                self._whole = self.arguments(), self._calls_saved()
        return self._known[1]

    def _look(self, readings: Readings) -> Found:
        found = self._quietly(saved_only=True)
        found = found.table if isinstance(found, Report) else found
        # A quote writes every prompt again, which takes about as long as a simulated run.
        quote = cache(partial(self._quietly, dry_run=True))
        if isinstance(found, pd.DataFrame):
            work = Work() if self._ran_to == self.inputs() and _fills_its_plan(found) else quote()
            return _judged(found, self._series(found), work) if len(found) else Found(found, quote, [])
        finished = found.finished if hasattr(found, "finished") else not quote().calls
        caveats = [] if found is None or finished else [_missing(quote())]
        # Others may share its calls, so only its own quote can tell. That is slow, and seldom needed.
        if _any_unanswered(readings) and self._quietly(dry_run=True, ask_again=True).calls > quote().calls:
            caveats.append(f"Some saved replies gave no answer. {_IF_MENDED}")
        return Found(found, quote, caveats)

    def _shown(self, every_size: bool) -> tuple[Any, str]:
        rows, _, caveats, plan = self._found
        size = self.panel.value.get("size")
        if plan and every_size and plan.seeds:
            whole = self._series(rows)
            whole = whole[whole.k.notna() & whole.seed.isin(plan.seeds) & (whole.trial < plan.orders)]
            rows = whole[whole.condition.isin(plan.conditions) | whole.k.isin([0])]
        elif plan and size:
            rows = rows[rows.k.isin([0, size])] if rows.k.isin([size]).any() else None
            if size != HEADLINE_SIZE and HEADLINE_SIZE in plan.sizes:
                caveats = [*caveats, f"This size is secondary: the planned headline is at {HEADLINE_SIZE}."]
        if rows is None or self._found.nothing:
            return None, NOTHING
        calls = f", {plan.name} design; {counted(len(rows), 'call')}" if plan else ""
        return rows, " ".join([f"From your saved results: {self.choice.model}{calls}.", *caveats])

    def _series(self, rows: pd.DataFrame) -> pd.DataFrame:
        return saved(self.arguments()["out"], str(rows.model.iloc[0]), str(rows.series.iloc[0]))

    def _quietly(self, **how: Any) -> Any:
        with redirect_stdout(io.StringIO()):  # a run says the same
            return self.function(**self.arguments(), **how)


def _judged(rows: pd.DataFrame, series: pd.DataFrame, work: Work) -> Found:
    """The rows are the folder's own, as `report` reads them. Only a finished subset is cut into blocks anew."""
    plan, short, caveats = _plan(rows), not _fills_its_plan(rows), []
    unfinished = work.calls > work.checks
    cells = ["experiment", "condition", "k"]
    subset = len(series.merge(rows[cells].drop_duplicates())) > len(rows)
    if unfinished or not subset:
        rows = series.merge(rows[_SLOT])
    if unfinished:
        caveats.append(_missing(work))
    elif short and not plan.stop_early:
        caveats.append(f"The rest were made under other choices: “{RUN}” takes them over, at no cost.")
    if subset:
        caveats.append("This is a subset of what is saved.")
    if added := rows.seed[~rows.planned & ~rows.k.isin([0]) & (rows.status != "failed")].nunique():
        caveats.append(f"{counted(added, 'seed')} came after the planned ones, as a supplement; or press “{REPLAN}”.")
    if none := _unanswered(rows):
        caveats.append(f"{none:,} of the saved replies gave no answer. {_IF_MENDED}")
    return Found(rows, lambda: work, caveats, plan)


def _plan(rows: pd.DataFrame) -> Design:
    plan: Design = rows["info"].iloc[-1].headers[-1].design
    return plan


def _fills_its_plan(rows: pd.DataFrame) -> bool:
    return not rows.empty and bool((rows.status != "failed").sum() >= _plan(rows).calls)


def _missing(work: Work) -> str:
    cost = f", about {dollars(work.usd)}" if work.usd else ""
    return f"{'At most ' * work.at_most}{counted(work.calls, 'call')} missing{cost}: press “{RUN}”."


def _unanswered(rows: pd.DataFrame) -> int:
    return int((~rows.status.isin(_OK_OR_FAILED)).sum())


def _any_unanswered(readings: Readings) -> bool:
    every = (series for parts in readings.values() for series in by_series(parts))
    return any(call.reply.status not in _OK_OR_FAILED for series in every for call in latest(series).values())

"""What runs on a notebook's choices: it reads the saved calls at any time, and makes new ones only when told to."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from IPython.display import HTML

from ..common.designs import HEADLINE_SIZE, Design
from ..common.notices import say
from ..errors import BadInput
from ..plain import counted, dollars
from ..reporting import Report
from ..running.budget import Work
from ..studies.study import Study
from .choosing import preset
from .panels import STOPS, Panel, live
from .transfer import EXPORT, download, link
from .views import Origin
from .workspace import contents, folder, on_colab, saved

RUN, ASK_AGAIN, REPLAN = "Run what is missing", "Ask again", "Make these seeds the plan"
NOTHING = f"Nothing is saved for these choices: press “{RUN}”."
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
    work: Work
    caveats: list[str]
    design: Design | None = None  # of a table

    @property
    def nothing(self) -> bool:
        return self.results is None or (isinstance(self.results, pd.DataFrame) and self.results.empty)


class Subject:
    """A function that takes `saved_only` and `dry_run`, such as `lib.find_memory`, on arguments from widgets.

    The one function serves the cell, the buttons and the views, so they can't part ways. Unless it `follows_folder`,
    calls that others save aren't looked for.
    """

    def __init__(
        self, panel: Panel, function: Callable[..., Any], arguments: Callable[[], Any], follows_folder: bool = True
    ) -> None:
        self.panel, self.choice, self.function, self.arguments = panel, panel.parent, function, arguments
        self._follows_folder, self._runs = follows_folder, 0
        self._known: tuple[object, Found] | None = None
        panel.subject = self
        panel.button(RUN, self.press, lambda: self._found.nothing or RUN in self.describe())
        panel.button(ASK_AGAIN, lambda: self.press(ask_again=True), self._unanswered)
        panel.button(REPLAN, lambda: self.press(replan=True), lambda: REPLAN in self.describe())

    def run(self, **how: Any) -> None:
        """Make the calls that are missing. After a stop, Run all goes on to set up the views, and makes no more."""
        if self.choice.halted not in (None, (self.panel, how)):
            return say(f"Not started, since a run above was stopped. When that is mended, press “{RUN}”.")
        try:
            self.press(**how)
        except STOPS as stop:
            if preset("CHOICES", None):  # nobody is there to press a button
                raise
            self.choice.halted = self.panel, how
            say(f"{stop}\nTo go on, press “{RUN}”.")

    def press(self, **how: Any) -> None:
        self.choice.halted = None
        with self.panel.speaking(), self.choice.calling(lambda: self._found.work):
            self._runs += 1
            self.function(**self.arguments(), **how)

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
        written: list[str] = []

        def calls() -> str:
            rows = self.panel.subject.saved()
            return "" if rows is None or rows.empty else str(rows[["series", "planned", "status", *_SLOT]].to_csv())

        def write(fetch: bool) -> None:
            out = Report(self.panel.subject.saved()).export(folder(name), **options)
            written[:], self.panel.drawn_from = [calls()], None
            if fetch:
                download(out)

        def exported() -> Any:
            if calls() in written:
                return HTML(link(folder(name)))
            return f"These results aren't exported: press “{EXPORT}”." if calls() else NOTHING

        self.panel.button(EXPORT, lambda: write(fetch=True), calls)
        if not self.choice.halted and calls():
            write(fetch=on_colab())
        live(exported, self.panel)

    def describe(self) -> str:
        if self._found.nothing:
            return f"Nothing is saved for these choices: {self._found.work}."
        return " ".join(self._found.caveats) or "Nothing is left to run."

    def inputs(self) -> object:
        try:
            arguments = self.arguments()
            return arguments, contents(Path(arguments["out"])) if self._follows_folder else self._runs
        except Exception as error:  # it comes from the reader's own cells, and the views show it
            return repr(error)

    @property
    def _found(self) -> Found:
        inputs = self.panel.inputs()
        if self._known is None or self._known[0] != inputs:
            self._known = inputs, self._look()
        return self._known[1]

    def _look(self) -> Found:
        with redirect_stdout(io.StringIO()):  # a run says the same
            found = self.function(**self.arguments(), saved_only=True)
            work = self.function(**self.arguments(), dry_run=True)
        found = found.table if isinstance(found, Report) else found
        if not isinstance(found, pd.DataFrame):
            return Found(found, work, [] if getattr(found, "finished", not work.calls) else [_missing(work)])
        return _judged(found, self._series(found), work) if len(found) else Found(found, work, [])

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
        whole = saved(self.arguments()["out"])
        return whole[whole.series == str(rows.series.iloc[0])]

    def _unanswered(self) -> int:
        rows = saved(self.arguments()["out"])
        return _unanswered(rows[rows.model == self.choice.model])


def _judged(rows: pd.DataFrame, series: pd.DataFrame, work: Work) -> Found:
    """The rows are the folder's own, as `report` reads them. Only a finished subset is cut into blocks anew."""
    plan, caveats = rows["info"].iloc[-1].headers[-1].design, []
    short = (rows.status != "failed").sum() < plan.calls
    partial = work.calls > work.checks
    cells = ["experiment", "condition", "k"]
    subset = len(series.merge(rows[cells].drop_duplicates())) > len(rows)
    if partial or not subset:
        rows = series.merge(rows[_SLOT])
    if partial:
        caveats.append(_missing(work))
    elif short and not plan.stop_early:
        caveats.append(f"The rest were made under other choices: “{RUN}” takes them over, at no cost.")
    if subset:
        caveats.append("This is a subset of what is saved.")
    if added := rows.seed[~rows.planned & ~rows.k.isin([0]) & (rows.status != "failed")].nunique():
        caveats.append(f"{counted(added, 'seed')} came after the planned ones, as a supplement; or press “{REPLAN}”.")
    if none := _unanswered(rows):
        caveats.append(f"{none:,} of the saved replies gave no answer. If the cause is mended, press “{ASK_AGAIN}”.")
    return Found(rows, work, caveats, plan)


def _missing(work: Work) -> str:
    cost = f", about {dollars(work.usd)}" if work.usd else ""
    return f"{'At most ' * work.at_most}{counted(work.calls, 'call')} missing{cost}: press “{RUN}”."


def _unanswered(rows: pd.DataFrame) -> int:
    return int((~rows.status.isin(["ok", "failed"])).sum())

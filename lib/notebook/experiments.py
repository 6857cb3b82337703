"""A Subject that is one study: which of its calls are saved, which are missing, and what a partial result rests on."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import HTML

from ..common.designs import HEADLINE_SIZE
from ..plain import counted, dollars
from ..reporting import Report
from ..running.budget import Work
from ..studies.study import Study
from .output import download, link
from .panels import Panel
from .subjects import ASK_AGAIN, NOTHING, RUN, Subject
from .views import live
from .workspace import contents, folder, on_colab, saved

REPLAN, EXPORT = "Make these seeds the plan", "Export and download"
_SLOT = ["experiment", "seed", "condition", "k", "trial"]


def experiment(choice: Panel, arguments: Callable[[], Any], run: Callable[..., object] | None = None) -> "Experiment":
    """`arguments()` gives `choice.study(...)`, or the arguments of `lib.run`. `run(**how)` replaces the study's own."""
    made: Experiment = Experiment.on(choice, run or (lambda **how: made.study.run(**how)), arguments)
    return made


class Experiment(Subject):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self._exported: object = None
        panel.button(REPLAN, lambda: self.press(replan=True), lambda: not self.saved().planned.all())

    @property
    def study(self) -> Study:
        given = self.arguments()
        return given if isinstance(given, Study) else self.choice.open(**given)

    def results(self, every_size: bool = False) -> tuple[pd.DataFrame | None, str]:
        """Those at the chosen memory size, with the baseline of no memory; or at `every_size` that has been run."""
        rows, plan, size = self.saved(), self.study.design, None if every_size else self.panel.value.get("size")
        if every_size and len(rows) and plan.seeds:
            whole = self._series(rows)
            whole = whole[whole.k.notna() & whole.seed.isin(plan.seeds) & (whole.trial < plan.orders)]
            rows = whole[whole.condition.isin(plan.conditions) | whole.k.isin([0])]
        if size:
            rows = rows[rows.k.isin([0, size]) & rows.k.isin([size]).any()]
        if rows.empty:
            return None, NOTHING
        secondary = size not in (None, HEADLINE_SIZE) and HEADLINE_SIZE in plan.sizes
        words = [f"This size is secondary: the planned headline is at {HEADLINE_SIZE}."] * secondary
        return rows, " ".join([f"From your saved results: {_named(rows)}.", *self._caveats(), *words])

    def export(self, name: str, **options: Any) -> None:
        """Write the figures, tables and report under `name`, now and on a button. The link shows while they hold."""

        def write(fetch: bool) -> None:
            out = Report(self.saved()).export(folder(name), **options)
            self._exported, self.panel.drawn_from = self._rows_in_view(), None
            if fetch:
                download(out)

        def exported() -> Any:
            if self._exported == self._rows_in_view():
                return HTML(link(folder(name)))
            return f"These results aren't exported: press “{EXPORT}”." if len(self.saved()) else NOTHING

        self.panel.button(EXPORT, lambda: write(fetch=True), lambda: len(self.saved()))
        if not self.choice.halted and len(self.saved()):
            write(fetch=on_colab())
        live(exported, self.panel)

    def describe(self) -> str:
        if (rows := self.saved()).empty:
            return f"Nothing is saved for these choices: {self._state[1]}."
        return " ".join(self._caveats()) or f"All {counted(len(rows), 'call')} to {self.study.model.name} are saved."

    def _source(self) -> object:
        return self.study, contents(self._folder())

    def _folder(self) -> Path:
        return self.study.folder or folder()

    def _make(self, **how: Any) -> None:
        self.function(**how)

    def _look(self) -> tuple[pd.DataFrame, Work]:
        """The rows are the folder's own, as `report` reads them. Only a finished subset is cut into blocks anew."""
        rows, work = self.study.saved(), self.study.quote()
        if len(rows) and (work.calls or not self._beyond(rows)):
            rows = self._series(rows).merge(rows[_SLOT], on=_SLOT)
        return rows, work

    def _rows_in_view(self) -> object:
        return self.saved()[["series", "planned", "status", *_SLOT]].to_csv()

    def _series(self, rows: pd.DataFrame) -> pd.DataFrame:
        whole = saved(self._folder())
        return whole[whole.series == str(rows.series.iloc[0])]

    def _beyond(self, rows: pd.DataFrame) -> str:
        """In words, what the folder holds at these sizes, if that is more seeds or questions than are chosen."""
        whole = self._series(rows)
        here = whole[whole.experiment.isin(rows.experiment) & (whole.k.isna() | whole.k.isin(rows.k.dropna()))]
        return _extent(here) if here.seed.nunique() > rows.seed.nunique() or here.trial.max() > rows.trial.max() else ""

    def _caveats(self) -> list[str]:
        (rows, work), plan, words = self._state, self.study.design, []
        if work.calls:
            cost = f", about {dollars(work.usd)}" if work.usd else ""
            words.append(f"{counted(work.calls, 'call')} missing{cost}: press “{RUN}”.")
        elif len(rows) < plan.calls and not plan.stop_early:
            words.append(f"The rest were made under other choices: “{RUN}” takes them over, at no cost.")
        if beyond := self._beyond(rows):
            words.append(f"This is a subset of what is saved, which is {beyond}.")
        if added := rows.seed[~rows.planned].nunique():
            words.append(f"{counted(added, 'seed')} came after the planned ones, as a supplement; or press “{REPLAN}”.")
        if none := (~rows.status.isin(["ok", "failed"])).sum():
            words.append(f"{none:,} of the saved replies gave no answer. If the cause is mended, press “{ASK_AGAIN}”.")
        return words


def _named(rows: pd.DataFrame) -> str:
    first = rows.iloc[0]
    facts = [first.model + (" (simulated)" if first.source == "simulated" else "")]
    facts += [f"{bits} weights"] if (bits := json.loads(first.settings).get("quantize")) else []
    facts += [f"{first['format']} format" if first["format"] else f"template {first.template[:6]}"]
    facts += [f"{first.design} design", f"{first.readout} readout", _extent(rows)]
    return f"{', '.join(facts)}; {counted(len(rows), 'call')}"


def _extent(rows: pd.DataFrame) -> str:
    """A seed counts as far as it has been answered under every condition."""
    rows, parts = rows[(rows.status != "failed") & ~rows.k.isin([0])], []
    for experiment, each in rows.groupby("experiment"):
        answered = each.groupby(["seed", "condition", each.k.fillna(0)]).size().unstack([1, 2], fill_value=0)
        reached, sizes = answered.min(axis=1), ", ".join(map(str, sorted(set(each.k.dropna()))))
        whole = int((reached == (most := answered.to_numpy().max())).sum())
        what = f"at k = {sizes}" if experiment == "fixed" else f"of {counted(most, 'trial')}"
        begun = f" and {len(reached) - whole} more in part" if whole < len(reached) else ""
        parts.append(f"{counted(whole, 'whole seed' if begun else 'seed')} {what}{begun}")
    return ", ".join(parts) or "no memory yet"

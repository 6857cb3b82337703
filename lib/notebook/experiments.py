"""What is saved for a notebook's choices, what is missing, and the buttons that make it."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from ..common.designs import DESIGNS, HEADLINE_SIZE
from ..common.notices import say
from ..plain import counted, dollars
from ..reporting import Report
from ..running.budget import Work
from ..storage.table import within
from ..studies.study import Study
from .choosing import Choices
from .output import export
from .subjects import ASK_AGAIN, NOTHING, RUN, Arguments, Runner, Subject
from .views import live_on
from .workspace import saved, shipped_parts

REPLAN = "Make these seeds the plan"


class Standing(NamedTuple):
    study: Study
    rows: pd.DataFrame  # the saved calls that its design holds
    work: Work


def experiment(choice: Choices, arguments: Arguments, run: Runner) -> "Experiment":
    """`arguments` gives those of `lib.run`, from the choices. `run(**how)` is what the buttons call."""
    return Experiment.on(choice, arguments, run)


class Experiment(Subject[Standing]):
    def __init__(self, choice: Choices) -> None:
        super().__init__(choice)
        choice.button(REPLAN, lambda: self._start(replan=True), lambda: _supplement(self.saved()))

    def look(self, **arguments: Any) -> Standing:
        study = Study(**arguments)
        return Standing(study, study.saved(), study.quote())

    def saved(self) -> pd.DataFrame:
        """The saved calls of these very choices."""
        return self.state.rows

    def has_unanswered(self) -> bool:
        return bool(_unanswered(self.saved()))

    def show(self, draw: Callable[[pd.DataFrame], Any], every_size: bool = False) -> None:
        """Show `draw(results)` and what it was computed from, now and after every change.

        The results are those at the chosen memory size, unless it asks for `every_size` that has been run.
        """

        def source() -> tuple[pd.DataFrame | None, str]:
            rows, origin = self.results(every_size)
            return rows if len(rows) else None, origin

        live_on(source, draw, self.choice)

    def results(self, every_size: bool = False) -> tuple[pd.DataFrame, str]:
        """The rows to show, and their origin in words: the reader's own, or for want of any, those that we ship."""
        study, rows, _ = self.state
        size = None if every_size else self.choice.value.get("size")
        if every_size and len(rows) and study.design.seeds:
            whole = self._series()
            whole = whole[whole.k.notna() & whole.seed.isin(study.design.seeds) & (whole.trial < study.design.orders)]
            rows = whole[whole.condition.isin(study.design.conditions) | whole.k.isin([0])]
        if len(own := _at(size, rows)):
            words = [f"From your saved results: {_named(own)}.", *self.choice.remarks(), *self._caveats(size)]
            return own, " ".join(words)
        if not self.arguments().get("settings") and len(ours := _at(size, _shipped_like(study))):
            return ours, f"{NOTHING} Until then this shows our own run, which ships with the project: {_named(ours)}."
        return own, NOTHING

    def export(self, name: str, **options: Any) -> None:
        """Write the figures, tables and report to the results folder under `name`; and again on a button."""

        def write(fetch: bool) -> None:
            export(Report(self.saved()), name, fetch, **options)

        self.choice.button("Export and download", lambda: write(fetch=True), lambda: len(self.saved()))
        if len(self.saved()):
            write(fetch=False)
        else:
            say(NOTHING)

    def describe(self) -> str:
        study, rows, work = self.state
        if rows.empty:
            return f"Nothing is saved for these choices: {work}."
        return " ".join(self._caveats(None)) or f"All {counted(len(rows), 'call')} to {study.model.name} are saved."

    def _series(self) -> pd.DataFrame:
        rows = self.saved()
        whole = saved(self.arguments()["out"])
        return whole[whole.series == str(rows.series.iloc[0])]

    def _caveats(self, size: int | None) -> list[str]:
        study, rows, work = self.state
        words = []
        if work.calls:
            cost = f", about {dollars(work.usd)}" if work.usd else ""
            words.append(f"{counted(work.calls, 'call')} missing{cost}: press “{RUN}”.")
        elif len(rows) < study.design.calls and not study.design.stop_early:
            words.append(f"The rest were made under other choices: “{RUN}” takes them over, at no cost.")
        whole = self._series()
        here = whole[whole.experiment.isin(rows.experiment) & (whole.k.isna() | whole.k.isin(rows.k.dropna()))]
        if here.seed.nunique() > rows.seed.nunique() or here.trial.max() > rows.trial.max():
            words.append(f"This is a subset of what is saved, which is {_extent(here)}.")
        if size not in (None, HEADLINE_SIZE) and HEADLINE_SIZE in study.design.sizes:
            words.append(f"This size is secondary: the planned headline is at {HEADLINE_SIZE}.")
        if added := _supplement(rows):
            words.append(f"{counted(added, 'seed')} came after the planned ones, as a supplement; or press “{REPLAN}”.")
        if unanswered := _unanswered(rows):
            words.append(
                f"{unanswered:,} of the saved replies gave no answer. If the cause is mended, press “{ASK_AGAIN}”."
            )
        return words


def _unanswered(rows: pd.DataFrame) -> int:
    return int((~rows.status.isin(["ok", "failed"])).sum())


def _supplement(rows: pd.DataFrame) -> int:
    return int(rows.seed[~rows.planned].nunique())


def _at(size: int | None, rows: pd.DataFrame) -> pd.DataFrame:
    """With the no-memory baseline, which alone is no result at that size."""
    if size is None:
        return rows
    return rows[rows.k.isin([0, size])] if rows.k.isin([size]).any() else rows[:0]


def _named(rows: pd.DataFrame) -> str:
    first = rows.iloc[0]
    settings = json.loads(first.settings)
    facts = [first.model + (" (simulated)" if first.source == "simulated" else "")]
    facts += [f"{settings['quantize']} weights"] if settings.get("quantize") else []
    facts += [f"{first['format']} format" if first["format"] else f"template {first.template[:6]}"]
    facts += [f"{first.design} design", f"{first.readout} readout", _extent(rows)]
    return f"{', '.join(facts)}; {counted(len(rows), 'call')}"


def _extent(rows: pd.DataFrame) -> str:
    fixed, loop = rows[rows.k.notna()], rows[rows.k.isna()]
    sizes = ", ".join(str(k) for k in sorted(set(fixed.k) - {0})) or "0"
    parts = [f"{counted(fixed.seed.nunique(), 'seed')} at k = {sizes}"] if len(fixed) else []
    parts += (
        [f"{counted(loop.seed.nunique(), 'loop')} of {counted(loop.trial.max() + 1, 'trial')}"] if len(loop) else []
    )
    return " and ".join(parts)


def _shipped_like(study: Study) -> pd.DataFrame:
    """Our run of this model, task and template, cut to the design's shape, but on all of our own seeds."""
    wanted = (study.model.name, study.model.readout, study.task.about.name, study.template and study.template.hash)
    parts = [
        part
        for part in (shipped_parts() if study.model.source == "real" else ())
        if (part.header.card.name, part.header.card.readout, part.header.about.name, part.header.template) == wanted
    ]
    plan, ours = study.design, DESIGNS["balanced"]
    seeds, loop_seeds = ours.seeds if plan.seeds else (), ours.loop_seeds if plan.loop_seeds else ()
    trials = min(plan.trials, ours.trials)
    plan = replace(plan, name=ours.name, seeds=seeds, loop_seeds=loop_seeds, orders=ours.orders, trials=trials)
    return within(plan, [part for part in parts if part.header.series == parts[0].header.series])

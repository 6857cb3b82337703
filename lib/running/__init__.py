"""`run`: a model, a task and a design become a results table."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from .. import designs
from ..designs import Design
from ..errors import BadInput, Stopped
from ..models import open_model
from ..models.base import Model
from ..models.hosted import Hosted
from ..models.simulated import Simulated
from ..notices import progress, say
from ..plain import counted, plain
from ..prompts import Template
from ..routing import Routing
from ..storage import records
from ..storage.store import Store
from ..storage.table import tabulate
from ..task import Task
from . import guards
from .runner import Runner, Work, dollars


def run(
    model: str | Model,
    design: str | Design = "balanced",
    out: str | Path | None = None,
    *,
    task: Task | None = None,
    template: Template | None = None,
    cap: float | None = None,
    override: Iterable[str] = (),
    pilot_only: bool = False,
    **model_options: Any,
) -> pd.DataFrame:
    """Make the calls that `out` still lacks, and return all it holds for this model, design, task and template.

    Without `out`, nothing is saved. `cap` is the most dollars that the folder may ever spend. `override` names
    guards that should only warn: "pilot", "no-memory". `pilot_only` stops after the first few calls. The model's
    options are `readout`, `settings`, `thinking`, `base_url`, `price` and `concurrency`.
    """
    study = _Study(model, design, out, task, template, cap, override, model_options)
    with study.store.writing(study.header):
        try:
            study.carry_out(pilot_only)
        except Stopped as stop:
            saved = f"\nAll work so far is saved in {out}; the same run goes on from there." if out else ""
            raise Stopped(f"{stop}{saved}") from None
        finally:
            study.model.release()
    return study.table()


def dry_run(
    model: str | Model,
    design: str | Design = "balanced",
    out: str | Path | None = None,
    *,
    task: Task | None = None,
    template: Template | None = None,
    cap: float | None = None,
    override: Iterable[str] = (),
    pilot_only: bool = False,
    **model_options: Any,
) -> Work:
    """The `calls` that `run` would make and their likely cost in `usd`. Needs no key, and changes nothing."""
    study = _Study(model, design, out, task, template, cap, override, model_options)
    runner = study.runner()
    return runner.missing(runner.seeds(guards.pilot(study.design) if pilot_only else study.design))


class _Study:
    def __init__(
        self,
        model: str | Model,
        design: str | Design,
        out: str | Path | None,
        task: Task | None,
        template: Template | None,
        cap: float | None,
        override: Iterable[str],
        options: dict[str, Any],
    ) -> None:
        self.design, self.task, self.store, self.cap = designs.design(design), task or Routing(), Store(out), cap
        self.override = sorted({override} if isinstance(override, str) else set(override))
        if unknown := [name for name in self.override if name not in guards.GUARDS]:
            raise BadInput(f"There is no {unknown[0]!r} check to override. There are {' and '.join(guards.GUARDS)}.")
        if cap is not None and not (math.isfinite(cap) and cap >= 0):
            raise BadInput(f"The cap must be a number of dollars, 0 or more, not {cap}.")
        if not isinstance(model, Model):
            model = open_model(model, self.task.about.choices, self.design.readout, **options)
        elif given := [name for name, value in options.items() if value]:
            raise BadInput(f"{model.name} takes no {given[0]}.")
        if isinstance(model, Hosted) and cap is not None and not model.price and not model.surely_free:
            raise BadInput(f"A cap needs the price of {model.name}: give --price IN,OUT, or 0,0 if it is free.")
        self.model, self.template = model, (template or Template()) if model.speaks else None
        identity = {
            "model": model.name,
            "source": model.source,
            "readout": model.readout,
            "settings": plain(model.settings),
        }
        self.header = records.header(
            identity, self.task.about, self.design, self.template or "own",
            overrides=self.override, cap=cap, price=model.price and vars(model.price), **model.details(),
        )  # fmt: skip

    def runner(self) -> Runner:
        return Runner(self.model, self.task, self.template, self.store, self.header["series"], self.cap)

    def table(self) -> pd.DataFrame:
        return tabulate(part for part in self.store.parts() if part.header["series"] == self.header["series"])

    def carry_out(self, pilot_only: bool) -> None:
        if pilot_only:  # the header keeps the whole design, so that its other seeds count as planned
            self.design = guards.pilot(self.design)
        runner, reference = self.runner(), isinstance(self.model, Simulated)
        seeds = runner.seeds(self.design)
        if reference and not self.store.folder:  # free and instant: nothing to announce
            self.model.prepare([runner.caller.call(next(seeds[0]()[0])).request])
            return runner.run(seeds)
        work = runner.missing(seeds)
        reused = f" Reusing {work.saved:,} saved calls." if work.saved else ""
        spent = f" The folder has spent {dollars(runner.budget.spent)}." if runner.budget.spent else ""
        say(f"{self.model.name}, {self.design.name} design: {work}.{reused}{spent}")
        if not work.calls:
            return runner.run(seeds)  # saved calls may still be new to this design
        runner.waive_pricing(work)
        self.model.prepare(work.longest)
        with progress(work.calls, self.model.name, shown=True) as bar:
            runner.on_call = bar.update
            if self.model.speaks and not reference:
                self._guarded(runner, work, pilot_only)
            else:
                runner.run(seeds)
            bar.total = bar.n  # loops that stay alike share calls
        if runner.failures and self.model.speaks:
            example = next(iter(runner.failures.values()))
            raise Stopped(
                f"{counted(len(runner.failures), 'call')} failed after all retries; none is scored. {example}"
            )

    def _guarded(self, runner: Runner, work: Work, pilot_only: bool) -> None:
        seeds, about = runner.seeds(self.design), self.task.about
        first = next((cost for seed in seeds if (cost := runner.missing([seed]).usd)), 0) if work.usd else 0
        if not runner.affords(first):
            raise Stopped(
                f"The next seed costs about {dollars(first)}, too much for the cap of ${self.cap:g} when "
                f"{dollars(runner.budget.spent)} is spent. Raise the cap, or choose a smaller design."
            )
        covered = not work.usd or runner.affords(1.2 * work.usd)
        guards.check_replies(self._stage(runner, guards.pilot(self.design, covered)), "pilot" in self.override)
        if pilot_only:
            return
        # Under a cap that may not cover every seed, running all baselines first would leave seeds half done.
        early = not work.usd or not self.design.seeds or runner.affords(1.2 * runner.missing(seeds).usd)
        fixed = len(self.design.seeds)
        if not early:
            runner.run(seeds[:fixed])
        if fixed and about.unguessable and 0 in self.design.sizes:
            baseline = self._stage(runner, guards.no_memory(self.design))
            guards.check_no_memory(baseline, 1 / len(about.choices), "no-memory" in self.override)
        # One experiment after the other, so that a local model's cache serves one at a time.
        if early:
            runner.run(seeds[:fixed])
        runner.run(seeds[fixed:])

    def _stage(self, runner: Runner, design: Design) -> pd.DataFrame:
        """Run a part of the design, and return just its rows."""
        runner.run(runner.seeds(design))
        table = self.table()
        if not design.seeds:
            return table[
                (table.experiment == "loop") & table.seed.isin(design.loop_seeds) & (table.trial < design.trials)
            ]
        chosen = table.k.isin(design.sizes) & (table.condition.isin(design.conditions) | table.k.isin([0]))
        return table[chosen & table.seed.isin(design.seeds) & (table.trial < design.orders)]

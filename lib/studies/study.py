"""A study: one model, on one task, under one design and template. Everything that makes calls builds one."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ..common import designs
from ..common.designs import MARGIN, Design
from ..errors import BadInput, Stopped, brief_interrupt
from ..models import open_model
from ..models.base import Model
from ..models.cost import Budget
from ..prompts import Template, template_for
from ..routing import Routing
from ..running.asker import Asker
from ..running.budget import Allowance, Work
from ..running.guards import GUARDS, Guards
from ..running.record import Record, new_header
from ..running.runner import Runner
from ..running.stages import Stages
from ..storage import store, table
from ..task import Task

AnyModel = str | Model | Callable[..., Any]


class Study:
    """Without `out`, nothing is saved.

    `template` may be the name of a format. `cap` is the most dollars that the folder may ever spend. `override` names
    guards that should only warn. `stop_early` runs the headline alone, seed by seed, until its verdict is settled at
    this `margin`. The `model_options` are those of `models.open_model`.
    """

    def __init__(
        self,
        model: AnyModel,
        task: Task | None = None,
        design: str | Design = "balanced",
        template: Template | str | None = None,
        *,
        out: str | Path | None = None,
        cap: float | None = None,
        override: Iterable[str] = (),
        stop_early: bool = False,
        margin: float = MARGIN,
        **model_options: Any,
    ) -> None:
        designs.check_margin(margin)
        self.task, self.margin, self.cap = task or Routing(), margin, cap
        self.design = designs.stopping_early(designs.design(design)) if stop_early else designs.design(design)
        self.folder = None if out is None else Path(out).expanduser()
        self.override = tuple(sorted({override} if isinstance(override, str) else set(override)))
        if unknown := [name for name in self.override if name not in GUARDS]:
            raise BadInput(f"There is no {unknown[0]!r} check to override. Choose from {', '.join(GUARDS)}.")
        if cap is not None and not (math.isfinite(cap) and cap >= 0):
            raise BadInput(f"The cap must be a number of dollars, 0 or more, not {cap}.")
        self.model = open_model(model, self.task.about.choices, self.design.readout, **model_options)
        if cap is not None and not (self.model.free or self.model.priced):
            raise BadInput(
                f"A cap needs the price of {self.model.name}: give --price IN,OUT (0,0 if it is free), or for a "
                "function cost_per_call=."
            )
        self.use(template)

    def use(self, template: Template | str | None) -> None:
        """Takes another template, if the model can."""
        if template is not None and not self.model.speaks:
            raise BadInput("A function is handed the memory itself and writes its own prompt, so it takes no template.")
        self.template = template_for(self.task.about, template) if self.model.speaks else None
        if self.template and self.template.opening and not self.model.opens_replies:
            raise BadInput(f"This format begins the reply, and {self.model.name} can't go on from a begun reply.")

    def quote(self, *, pilot_only: bool = False, ask_again: bool = False) -> Work:
        """The `calls` that `run` would make and their likely cost in `usd`. Needs no key, and changes nothing."""
        return self._stages(ask_again).quote(pilot_only)

    def run(self, *, pilot_only: bool = False, ask_again: bool = False, replan: bool = False) -> pd.DataFrame:
        """Make the calls that the folder still lacks, and return all that it holds of this series.

        `pilot_only` stops after the first few calls. `ask_again` repeats the saved calls that gave no answer.
        `replan` makes this design's seeds the planned ones, though others were planned before; the report says so.
        """
        with store.locked(self.folder):
            stages = self._stages(ask_again, replan)
            try:
                try:
                    stages.run(pilot_only)
                except Stopped:
                    if self.model.card == stages.record.header.card:
                        raise
                    # The model has given up a default that its server rejects, and so is another series.
                    stages = self._stages(ask_again, replan)
                    stages.run(pilot_only)
            except Stopped as stop:
                self._explain(stop, stages.record.table())
                raise
            except KeyboardInterrupt as interrupt:
                if self.folder:
                    brief_interrupt(interrupt, "Interrupted. Finished calls are saved; run again to go on.")
                raise
            finally:
                self.model.release()
        return stages.record.table()

    def saved(self) -> pd.DataFrame:
        """The saved calls that this very design holds, as if no others had been planned. It makes none."""
        return table.within(self.design, self._stages().record.earlier)

    def _explain(self, stop: Stopped, results: pd.DataFrame) -> None:
        stop.results = results
        if self.folder is None:
            stop.add_note("Without out= nothing is saved, but this error's .results has the calls made.")
        elif self.folder.exists():
            stop.args = (f"{stop}\nAll work so far is saved in {self.folder}; the same run goes on from there.",)

    def _stages(self, ask_again: bool = False, replan: bool = False) -> Stages:
        parts = list(store.read(self.folder))
        answered = [part for part in parts if any(call.reply.status != "failed" for call in part.calls)]
        self.model.resume([part.header.card for part in answered])
        header = new_header(self.model.card, self.task.about, self.design, self.template or "own")
        header = replace(header, overrides=self.override, cap=self.cap, replans=replan)
        record = Record(self.task, header, self.folder, parts, ask_again)
        allowance = Allowance(Budget(self.cap, record.spent, record.writer.book))
        runner = Runner(self.model, Asker(self.model, self.task, self.template), record, allowance)
        served_by = {call.reply.served_by for call in record.calls.values() if call.reply.served_by}
        return Stages(runner, self.design, Guards(self.model.guards, self.override, served_by), self.margin)


def run(
    model: AnyModel,
    design: str | Design = "balanced",
    out: str | Path | None = None,
    *,
    task: Task | None = None,
    template: Template | str | None = None,
    cap: float | None = None,
    override: Iterable[str] = (),
    pilot_only: bool = False,
    ask_again: bool = False,
    replan: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Make the calls that `out` still lacks, and return all it holds for this model, design, task and template.

    `Study` and its `run` explain the arguments. The `options` are `stop_early`, `margin`, and the model's: `readout`,
    `settings`, `thinking`, `base_url`, `price` and `concurrency`.
    """
    study = Study(model, task, design, template, out=out, cap=cap, override=override, **options)
    return study.run(pilot_only=pilot_only, ask_again=ask_again, replan=replan)


def dry_run(
    model: AnyModel,
    design: str | Design = "balanced",
    out: str | Path | None = None,
    *,
    task: Task | None = None,
    template: Template | str | None = None,
    cap: float | None = None,
    override: Iterable[str] = (),
    pilot_only: bool = False,
    ask_again: bool = False,
    **options: Any,
) -> Work:
    """The `calls` that `run` would make and their likely cost in `usd`. Needs no key, and changes nothing."""
    study = Study(model, task, design, template, out=out, cap=cap, override=override, **options)
    return study.quote(pilot_only=pilot_only, ask_again=ask_again)

"""The settings of a run of the study."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import ipywidgets as widgets
import pandas as pd

from .. import designs
from ..conditions import CONDITIONS
from ..designs import DESIGNS, FIXED_ONLY, MAX_SIZE, Design
from ..models import HOSTED
from ..notices import say
from ..study import dry_run, run
from .model_panel import ModelPanel, preset, usual_model
from .panels import kept
from .workspace import SHIPPED, folder, has_gpu, saved


def study_settings(experiment: str) -> "Settings":
    """For the experiment "fixed" or "loop", or for "both"."""
    return kept(experiment, lambda: Settings(experiment))


def slider(description: str, value: int, low: int, high: int) -> Any:
    return widgets.IntSlider(value, min=low, max=high, description=description, continuous_update=False)


@lru_cache(maxsize=8)
def _simulated(agent: str, plan: Design) -> pd.DataFrame:
    return run(agent, plan, readout="exact")


class Settings(ModelPanel):
    def __init__(self, experiment: str) -> None:
        self.experiment = experiment
        whole_study = experiment == "both"
        name = preset("DESIGN", "quick" if not has_gpu() else "published" if whole_study else "balanced")
        plan = designs.design(name)
        controls = {"design_name": widgets.Dropdown(options=list(DESIGNS), value=name, description="Design")}
        if experiment == "fixed":
            controls["size"] = slider("Memory size", 8, 0, MAX_SIZE)
        if experiment == "loop":
            controls["trials"] = slider("Loop length", plan.trials, 1, MAX_SIZE)
        if not whole_study:
            offered = [name for name in CONDITIONS if experiment == "fixed" or name not in FIXED_ONLY]
            controls["seeds"] = slider("Seeds", 8, 1, 96)
            controls["conditions"] = widgets.SelectMultiple(
                options=offered, rows=len(offered), description="Conditions"
            )
        controls["readout"] = widgets.Dropdown(options=["exact", "sample"], description="Readout")
        super().__init__(usual_model(), **controls)
        with self.changing():
            self.adjust("design_name")
            # The study's own Qwen run tripped this rule, through a liking for one name on the very same seeds.
            self.controls["past_no_memory"].value = whole_study and name == "published"
        self.button("Run what is missing", self.run)
        if whole_study and not has_gpu():
            say(
                "There is no GPU here. To get one on Colab, choose Runtime > Change runtime type > T4 GPU, and run all "
                f"again. Until then this runs the {name} design on {self.spec}, not the study on Qwen."
            )

    def adjust(self, name: str) -> None:
        super().adjust(name)
        if name == "design_name":
            plan, loop = DESIGNS[self.design_name], self.experiment == "loop"
            usual = {
                "seeds": int(preset("SEEDS", len(plan.loop_seeds if loop else plan.seeds))),
                "conditions": plan.loop_conditions if loop else plan.conditions,
                "trials": plan.trials,
            }
            for control in usual.keys() & self.controls.keys():
                self.controls[control].value = usual[control]
        hosted = self.kind in HOSTED
        if hosted or name == "design_name" or self.controls["readout"].disabled:
            self.controls["readout"].value = "sample" if hosted else DESIGNS[self.design_name].readout
        self.controls["readout"].disabled = hosted

    @property
    def design(self) -> Design:
        plan = DESIGNS[self.design_name]
        if self.experiment == "fixed":
            sizes = [*plan.sizes, self.size]
            return designs.design(plan, only="fixed", seeds=self.seeds, sizes=sizes, conditions=self.conditions)
        if self.experiment == "loop":
            return designs.design(
                plan, only="loop", loop_seeds=self.seeds, trials=self.trials, conditions=self.conditions
            )
        seeds = int(preset("SEEDS", 0)) or None
        return designs.design(plan, seeds=seeds, loop_seeds=seeds)

    def simulated(self, agent: str) -> pd.DataFrame:
        """A reference agent on the settings as they stand, and for a fixed memory at the chosen size alone."""
        plan = replace(self.design, sizes=(self.size,)) if self.experiment == "fixed" else self.design
        return _simulated(agent, plan)

    def saved(self) -> pd.DataFrame:
        """What is saved for these settings. For want of that, what the shipped run has on this model."""
        return self._found()[0]

    @property
    def origin(self) -> str:
        """Where `saved` comes from, in words."""
        return self._found()[1]

    def describe(self) -> str:
        if self.paid:
            return self.quote(dry_run(self.spec, self.design, folder(), **self.options()))
        return f"{self.design.calls:,} calls in all. Saved ones are never made again."

    def run(self, part: str | None = None) -> None:
        """Make the calls that are missing: all, or those of the "pilot", the "fixed" experiment or the "loop"."""
        if not self.may_run():
            return
        plan = designs.design(self.design, only=None if part == "pilot" else part)
        try:
            run(self.spec, plan, folder(), readout=self.readout, pilot_only=part == "pilot", **self.options())
        finally:
            self.refresh()

    def _found(self) -> tuple[pd.DataFrame, str]:
        def enough(table: pd.DataFrame) -> bool:
            return bool(table.k.isin([self.size]).any() if self.experiment == "fixed" else len(table))

        mine = self._within(saved(folder()))
        mine = mine[(mine.design == self.design_name) & (mine.readout == self.readout) & (mine.task == "routing")]
        mine = mine[mine.seed.isin([*self.design.seeds, *self.design.loop_seeds])]
        if enough(mine):
            return mine, f"{self.spec}: your saved results."
        lacking = "Nothing is saved for these settings: press Run what is missing."
        if self.experiment != "both" and enough(shipped := self._within(saved(SHIPPED))):
            return shipped, f"{lacking} Until then, {self.spec} is the balanced run that ships with the project."
        return mine, lacking

    def _within(self, table: pd.DataFrame) -> pd.DataFrame:
        table = table[table.model.isin([self.spec])]
        if self.experiment == "loop":
            table = table[(table.experiment == "loop") & (table.trial < int(self.trials))]
            return table.assign(block=pd.array([designs.block(t, self.trials) for t in table.trial], dtype="Int64"))
        return table[table.experiment == "fixed"] if self.experiment == "fixed" else table

"""Choices with the usual experiment built in, for a notebook that would rather not spell it out."""

from dataclasses import replace
from typing import Any

import pandas as pd

from ..common import designs
from ..common.designs import DESIGNS, Design
from ..studies.study import run
from .choosing import Choices, preset
from .experiments import experiment as experiment_on
from .panels import kept
from .workspace import folder

_NAMES = {"fixed": ("size", "seeds", "conditions"), "loop": ("trials", "seeds", "conditions"), "both": ()}


def study_settings(experiment: str) -> "Settings":
    """For the experiment "fixed" or "loop", or for "both"."""
    return kept(experiment, lambda: Settings(experiment), Settings)


class Settings(Choices):
    def __init__(self, experiment: str) -> None:
        super().__init__(("design_name", "readout", *_NAMES[experiment]), experiment)
        experiment_on(self, self._arguments, self._run)

    @property
    def spec(self) -> str:
        return str(self.model)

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

    @property
    def origin(self) -> str:
        """Where `saved` comes from, in words."""
        return str(self.subject.results(every_size=True)[1])

    def saved(self) -> pd.DataFrame:
        """What is saved for these choices. For want of that, what our shipped run has on this model."""
        if self.experiment == "both":
            return pd.DataFrame(self.subject.saved())
        return pd.DataFrame(self.subject.results(every_size=self.experiment == "fixed")[0])

    def simulated(self, agent: str) -> pd.DataFrame:
        """A reference agent on the choices as they stand. Its design has its own name, so it never passes as saved."""
        plan = replace(self.design, name="reference")
        return run(agent, replace(plan, sizes=(self.size,)) if self.experiment == "fixed" else plan, readout="exact")

    def run(self, part: str | None = None) -> None:
        """Make the calls that are missing: all, or those of the "pilot", the "fixed" experiment or the "loop"."""
        self.subject.run(only=None if part == "pilot" else part, pilot_only=part == "pilot")

    def _arguments(self) -> dict[str, Any]:
        return {"model": self.model, "design": self.design, "out": folder(), **self.options}

    def _run(self, only: str | None = None, **how: Any) -> None:
        arguments = self._arguments()
        arguments["design"] = designs.design(self.design, only=only)
        run(**arguments | how)

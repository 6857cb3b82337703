"""This module builds and runs the studies that one open question needs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import pandas as pd

from ..analysis.metrics import estimate
from ..conditions import TRUE_AND_FLIPPED
from ..prompts import template_for
from ..routing import Routing
from ..running.cost_estimate import CostEstimate
from ..running.saved import SavedRuns
from ..schema import designs
from ..schema.designs import Design
from ..stats import Estimate
from .study import AnyModel, Study, pop_options, quote_together, run_together


class CallsMissing(Exception):
    """CallsMissing ends a question that may only read saved calls, when it needs some that aren't saved."""

    def __init__(self, missing_rows: int) -> None:
        super().__init__(missing_rows)
        self.missing_rows = missing_rows  # several rows of a table may share one call


class QuestionRunner:
    """A QuestionRunner builds variants of one study for an open question, and runs them under one spending cap.

    Unless it `may_call`, it only reads saved calls, and adds up the cost of the missing ones in `missing_cost`.
    """

    def __init__(
        self, model: AnyModel, design: str | Design, saved: SavedRuns, may_call: bool, options: dict[str, Any]
    ) -> None:
        self.design = designs.design(design)
        self.saved = saved
        self.may_call = may_call
        self.template = template_for(Routing().about, options.get("template"))
        self.tables: list[pd.DataFrame] = []  # the results of every study so far
        self.missing_cost = CostEstimate()
        self._model = model
        self._run_options = pop_options(options, "pilot_only", "replan")
        self._study_options = options

    @classmethod
    @contextmanager
    def opened(cls, model: AnyModel, design: str | Design, may_call: bool, **options: Any) -> Iterator[Self]:
        """Open the folder `out`, and yield a runner on it. The `options` are those of `run`."""
        out = options.pop("out", None)
        ask_again = options.pop("ask_again", False)
        with SavedRuns.open(out, options.get("cap"), ask_again, model=None, make_calls=may_call) as saved:
            yield cls(model, design, saved, may_call, options)

    def study(self, design: Design, **variation: Any) -> Study:
        """Build a Study with the user's options. The `variation`, such as `task=`, takes precedence over them."""
        return Study(self._model, design=design, **self._study_options | variation)

    def fixed_study(self, k: int, conditions: Sequence[str] = TRUE_AND_FLIPPED, **variation: Any) -> Study:
        """Build a Study with a fixed memory of k attempts. The `variation` may also set `seeds` and `orders`."""
        design = designs.design(self.design, only="fixed", conditions=conditions)
        return self.study(replace(design, sizes=(k,), **pop_options(variation, "seeds", "orders")), **variation)

    def loop_study(self, trials: int, **variation: Any) -> Study:
        """Build a Study of the agent loop, with true and flipped labels."""
        return self.study(
            designs.design(self.design, only="loop", conditions=TRUE_AND_FLIPPED, trials=trials), **variation
        )

    def run(self, *studies: Study) -> list[pd.DataFrame]:
        """Return each study's table of calls. Raise CallsMissing if some are missing and may not be made."""
        # Studies with the same possible answers can share one opened model, and so be run together.
        by_choices: dict[tuple[str, ...], list[Study]] = {}
        for study in studies:
            group = by_choices.setdefault(study.task.about.choices, [])
            group.append(study)
            study.model = group[0].model
        for group in by_choices.values():
            if self.may_call:
                run_together(group, self.saved, **self._run_options)
            else:
                self.missing_cost += quote_together(group, self.saved)

        tables = [study.saved(self.saved) for study in studies]
        planned_rows = sum(study.design.calls for study in studies)
        saved_rows = sum(int((table.status != "failed").sum()) for table in tables)
        if saved_rows != planned_rows and not self.may_call:
            raise CallsMissing(planned_rows - saved_rows)
        self.tables += tables
        return tables

    def run_named(self, studies: Mapping[str, Study]) -> dict[str, pd.DataFrame]:
        """Do the same as `run` for studies that have names."""
        return dict(zip(studies, self.run(*studies.values()), strict=True))

    def estimate(self, values: pd.Series, reach: int = 1) -> Estimate:
        """Return the mean and interval of paired differences, which are indexed by (seed, trial).

        `reach` is the largest absolute value that one can have: 1 for a gap, 2 for a difference of two gaps, and so on.
        """
        return estimate(values, *self.tables, reach=reach)

"""This module holds the `Study` that a notebook runs. After a stop, Run all resumes it with no extra option."""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import Stopped
from ..io.messages import print_message
from ..running.cost_estimate import CostEstimate
from ..schema.designs import MIN_SEEDS
from ..studies.study import Study
from .workspace import folder

_FAILED_PILOTS = "failed pilots"  # a folder with an empty marker file for each series whose pilot failed

# This is the type of `Choices.guarding_calls`, which takes a function that estimates the cost.
CallGuard = Callable[[Callable[[], CostEstimate]], AbstractContextManager[None]]


class ChosenStudy(Study):
    """This study applies `ask_again` and `replan` by itself, where the command line needs a flag.

    The pilot is a run's first few calls. After it fails, the next run repeats the calls that gave no answer, because
    their saved replies would otherwise fail it for ever. The main result is normally based on the first run's seeds.
    If those were fewer than `MIN_SEEDS` and the design now has enough, it is based on all the seeds.
    """

    def __init__(self, guarding_calls: CallGuard, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._guarding_calls = guarding_calls

    def quote(self, *, pilot_only: bool = False, ask_again: bool = False) -> CostEstimate:
        """Return the cost estimate, which after a failed pilot includes the calls that will be repeated."""
        return super().quote(pilot_only=pilot_only, ask_again=ask_again or self._pilot_failed_earlier())

    def run(self, **options: Any) -> pd.DataFrame:
        """Make the missing calls and return the results. The options are those of `Study.run`."""
        with self._guarding_calls(self.quote):
            if self._pilot_failed_earlier():
                print_message(
                    "The pilot stopped this run last time, so the calls that gave no answer are being repeated."
                )
                options["ask_again"] = True
            try:
                table = super().run(**options)
            except Stopped as stop:
                if stop.guard == "pilot":
                    self._record_failed_pilot()
                raise
            if options.get("pilot_only") or table.empty:
                return table
            self._pilot_marker(table).unlink(missing_ok=True)
            if self._now_has_enough_seeds(table):
                with redirect_stdout(io.StringIO()):  # This makes no calls, and the report mentions the new plan.
                    return super().run(replan=True)
            return table

    @contextmanager
    def asking(self) -> Iterator[Any]:
        """Yield a function that sends one prompt to the model, for a loop that is written out in a cell."""
        if self._pilot_failed_earlier():  # Otherwise the cell's loop would get the old refusals back.
            self.run()
        with self._guarding_calls(self.quote), super().asking() as ask:
            yield ask

    def _pilot_marker(self, rows: pd.DataFrame) -> Path:
        """Return the file that marks a failed pilot. It is a file because fixing the cause often takes a restart."""
        folder_name = self.folder.name if self.folder else None
        return folder(_FAILED_PILOTS) / f"{folder_name}-{rows.series.iloc[0]}"

    def _record_failed_pilot(self) -> None:
        rows = self.saved()
        if not rows.empty:
            folder(_FAILED_PILOTS).mkdir(parents=True, exist_ok=True)
            self._pilot_marker(rows).touch()

    def _pilot_failed_earlier(self) -> bool:
        if "pilot" in self.override or not any(folder(_FAILED_PILOTS).glob("*")):
            return False
        rows = self.saved()
        return not rows.empty and self._pilot_marker(rows).exists()

    def _now_has_enough_seeds(self, table: pd.DataFrame) -> bool:
        """Return whether the first run had too few seeds for some verdicts, while this design has enough."""
        with_memory = table[~table.k.isin([0])]
        for size, rows in with_memory.groupby("k", dropna=False):
            if pd.isna(size):
                seeds = self.design.loop_seeds
            elif size in self.design.sizes:
                seeds = self.design.seeds
            else:
                continue
            planned_seeds = rows.seed[rows.planned].nunique()
            if planned_seeds < MIN_SEEDS <= len(seeds) and not rows.planned.all():
                return True
        return False

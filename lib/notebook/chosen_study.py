"""The study behind a notebook's choices. Running all again is always enough for it to go on."""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import Stopped
from ..io.messages import say
from ..running.budget import Work
from ..schema.designs import FEWEST_SEEDS
from ..studies.study import Study
from .workspace import folder


class ChosenStudy(Study):
    """Saved replies that failed the pilot would fail it for ever, so the next run asks for them again."""

    def __init__(self, calling: Callable[[Callable[[], Work]], AbstractContextManager[None]], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._calling = calling

    def quote(self, *, pilot_only: bool = False, ask_again: bool = False) -> Work:
        return super().quote(pilot_only=pilot_only, ask_again=ask_again or self._failed_its_pilot())

    def run(self, **how: Any) -> pd.DataFrame:
        with self._calling(self.quote):
            if self._failed_its_pilot():
                say("The pilot stopped this run last time, so the replies that gave no answer are asked for again.")
                how["ask_again"] = True
            try:
                table = super().run(**how)
            except Stopped as stop:
                if stop.guard == "pilot" and len(rows := self.saved()):
                    self._mark(rows).parent.mkdir(parents=True, exist_ok=True)
                    self._mark(rows).touch()
                raise
            if how.get("pilot_only") or table.empty:
                return table
            self._mark(table).unlink(missing_ok=True)
            if self._outgrew_a_trial_run(table):
                with redirect_stdout(io.StringIO()):  # it makes no calls, and the report tells of it
                    return super().run(replan=True)
            return table

    @contextmanager
    def asking(self) -> Iterator[Any]:
        if self._failed_its_pilot():  # or a loop by hand would be given the old refusals
            self.run()
        with self._calling(self.quote), super().asking() as ask:
            yield ask

    def _mark(self, rows: pd.DataFrame) -> Path:
        """A file, since mending the cause often takes a restart."""
        return folder("failed pilots") / f"{self.folder and self.folder.name}-{rows.series.iloc[0]}"

    def _failed_its_pilot(self) -> bool:
        if "pilot" in self.override or not any(folder("failed pilots").glob("*")):
            return False
        rows = self.saved()
        return not rows.empty and self._mark(rows).exists()

    def _outgrew_a_trial_run(self, table: pd.DataFrame) -> bool:
        """A plan of too few seeds for every verdict gives way, once, to the first that has enough."""
        for k, rows in table[~table.k.isin([0])].groupby("k", dropna=False):
            seeds = self.design.loop_seeds if pd.isna(k) else self.design.seeds if k in self.design.sizes else ()
            if rows.seed[rows.planned].nunique() < FEWEST_SEEDS <= len(seeds) and not rows.planned.all():
                return True
        return False

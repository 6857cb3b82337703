"""A job is a run on a notebook's choices. It reads saved calls at any time, and makes new ones only when told to."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any, cast

import pandas as pd

from ..conversions import format_count, gc_paused
from ..errors import BadInput, Stopped
from ..io.messages import print_message
from ..reporting import Report
from ..running.cost_estimate import CostEstimate
from ..schema.designs import MAIN_RESULT_SIZE, Design
from ..storage.results_folder import ReadCache, cached_reads, fingerprint
from ..studies.study import Study
from .buttons import STOPS, quoted
from .choosing import Choices
from .exports import exporter
from .panels import Panel, live
from .run_fields import preset
from .saved_state import (
    CALL_KEY,
    ButtonNames,
    SavedState,
    describe_missing,
    describe_unanswered,
    fills_its_design,
    has_unanswered_call,
    state_of_table,
)
from .views import Footnote
from .workspace import folder, saved_calls

NOTHING_SAVED = "Nothing is saved for these choices."
NOTHING_LEFT = "Nothing is left to run."
# Each button's key, with its label, its help, and the keyword arguments that it adds to the run.
_BUTTONS: dict[str, tuple[str, str, dict[str, bool]]] = {
    "run": ("Run what is missing", "Makes only the calls that aren't saved yet.", {}),
    "ask_again": ("Ask again", "Repeats the calls whose saved replies gave no answer.", {"ask_again": True}),
    "replan": (
        "Use all seeds for the main result",
        "Includes the seeds that were added later. The report will say that the plan changed.",
        {"replan": True},
    ),
}


def experiment(choice: Panel, arguments: Callable[[], "Study | partial[Any]"]) -> "Job":
    """Connect a run to a panel, and return the job, whose `run` makes the calls and whose `show` shows the results.

    `arguments` is a function that describes the run for the current choices. It returns either `choice.study(...)`,
    or a function with its arguments, such as `functools.partial(lib.find_memory, agent, ..., out=folder)`.
    """

    def invoke_arguments() -> dict[str, Any]:
        run = arguments()
        if isinstance(run, Study):
            return {"function": _run_study, "args": (run,), "keywords": {}, "out": run.folder or folder()}
        if isinstance(run, partial) and run.keywords.get("out"):
            return {"function": run.func, "args": run.args, "keywords": run.keywords, "out": run.keywords["out"]}
        raise BadInput(
            "notebook.experiment takes a function that returns choice.study(task, design, template), or else a "
            "functools.partial whose keyword `out` names the results folder."
        )

    return Job(choice, _invoke, invoke_arguments)


def _invoke(
    function: Callable[..., object], args: tuple[object, ...], keywords: dict[str, object], out: Path, **options: bool
) -> object:
    """Run the function that `experiment` was given. `out` is there only to tell the job which folder to watch."""
    return function(*args, **keywords, **options)


def _run_study(
    study: Study, saved_only: bool = False, dry_run: bool = False, **options: bool
) -> pd.DataFrame | CostEstimate:
    """Give a study the same interface as `lib.find_memory` and `lib.learn`."""
    if dry_run:
        return study.quote(**options)
    if saved_only:
        return study.saved()
    return study.run(**options)


class Job:
    """A job calls `function(**arguments())` from a cell or a button, and shows what is saved for those arguments.

    Like `lib.find_memory`, the function must return what is saved if `saved_only=True`, and a cost estimate if
    `dry_run=True`. The arguments must include the results folder as `out`. The cell, the buttons and the views all use
    this one function, so they always agree.

    With `follows_folder=False`, a finished job ignores the calls that other jobs add to its folder.
    """

    def __init__(
        self,
        panel: Panel,
        function: Callable[..., Any],
        arguments: Callable[[], dict[str, Any]],
        follows_folder: bool = True,
    ) -> None:
        self.panel = panel  # It shows the job's status and buttons.
        self.choice = cast(Choices, panel.parent)  # It chooses the model, and is often the same panel.
        self.function = function
        self.arguments = arguments
        self._follows_folder = follows_folder
        self._was_stopped = False
        self._cached_state: tuple[object, SavedState] | None = None  # with the panel's inputs at that time
        # Once a job with `follows_folder=False` is finished, `inputs` returns this until the arguments change.
        self._frozen_inputs: tuple[object, object] | None = None
        self._inputs_after_last_run: object = None
        panel.job = self
        for key, (label, help, options) in _BUTTONS.items():
            run = partial(self._run_and_report, **options)
            panel.add_button(key, panel.with_topic(label), help, run, partial(self._status_names_button, key))
        self._button_names = ButtonNames(**{key: quoted(panel.actions[key].label) for key in _BUTTONS})

    def run(self, **options: bool) -> None:
        """Make the calls that are missing.

        If the run is stopped, the cell shows why and doesn't fail. Run all then goes on to set up the views below,
        and starts no further run.
        """
        is_unattended = bool(preset("CHOICES"))  # `make study` sets this. Nobody could press a button, so errors raise.
        if is_unattended:
            self._make_calls(**options)
            return
        this_run = self.panel, options
        view = self.panel.show(("run", *options), self._status_after_a_stop)
        with view.bar.logging():
            if self.choice.stopped_run not in (None, this_run):
                raise Stopped(
                    "This run wasn't started, because a run above was stopped. Once you have fixed that, press "
                    f"{self._button_names.run}."
                )
            try:
                self._run_and_report(**options)
            except STOPS:
                self.choice.stopped_run = this_run
                raise
        view.bar.update()

    def saved(self) -> Any:
        """Return what the folder holds for the current choices. If the function returns a report, this is its table."""
        return self._state.results

    def show(self, draw: Callable[[Any], object], every_size: bool = False) -> None:
        """Show `draw(results)` and where the results are from, now and after every change.

        A table of results holds the chosen memory size and the no-memory baseline. With `every_size`, it holds every
        size that has been run.
        """

        @wraps(draw)
        def view() -> list[object]:
            results, origin = self.latest._results_to_show(every_size)
            drawn = [] if results is None else draw(results)
            parts = drawn if isinstance(drawn, list) else [drawn]
            return [*parts, Footnote(origin)]

        live(view, self.panel)

    def export(self, name: str, **options: Any) -> None:
        """Export the results' figures and report to the folder `name`, now and whenever its button is pressed."""

        def calls_as_text() -> str:
            rows = self.latest.saved()
            if rows is None or rows.empty:
                return ""
            return str(rows[["series", "planned", "status", "score", *CALL_KEY]].to_csv())

        def write(out: Path) -> None:
            Report(self.latest.saved()).export(out, **options)

        exporter(name, write, self.panel, calls_as_text)

    def describe(self) -> str:
        """Return the status line: what is saved, what is missing, and which button to press."""
        state = self._state
        if state.is_empty:
            estimate = f"The estimate is: {state.quote()}. Press {self._button_names.run} to start."
            return " ".join([NOTHING_SAVED, estimate, *state.caveats])
        return " ".join(state.caveats) or NOTHING_LEFT

    def inputs(self) -> object:
        """Return a value that changes whenever the arguments or the saved calls do."""
        try:
            arguments = self.arguments()
            if self._frozen_inputs and self._frozen_inputs[0] == arguments:
                return self._frozen_inputs
            return arguments, fingerprint(Path(arguments["out"]))
        except Exception as error:  # The error comes from the user's own cells, and the views show it.
            return repr(error)

    @property
    def latest(self) -> "Job":
        """Return the panel's current job, which is a newer one if the cell that made this job has run again."""
        return cast(Job, self.panel.job)

    def _make_calls(self, **options: bool) -> None:
        self.choice.stopped_run = None
        self._frozen_inputs = None
        if options.get("ask_again") or options.get("replan"):
            self.choice.revisions += 1
        with self.panel.naming_widgets(), self.choice.guarding_calls(lambda: self._state.quote()):
            self.function(**self.arguments(), **options)
        self._inputs_after_last_run = None if options.get("pilot_only") else self.inputs()

    def _run_and_report(self, **options: bool) -> None:
        """Make the calls, and say how the run ended, since its earlier messages stay on screen."""
        for bar in self.panel.bars:
            if bar.stop_message:
                bar.clear()
        try:
            self._was_stopped = True  # It stays true if any exception ends the run.
            folder_before = self._folder_fingerprint()
            self._make_calls(**options)
            self._was_stopped = False
        except STOPS as stop:
            if getattr(stop, "guard", None) == "pilot":
                next_step = f"Once you have fixed the cause, press {self._button_names.ask_again}."
            else:
                next_step = f"To go on, press {self._button_names.run}."
            stop.args = (f"{str(stop) or 'Interrupted.'}\n{next_step}",)
            raise
        if self._folder_fingerprint() != folder_before:
            print_message("Done. The calls are saved.")

    def _status_after_a_stop(self) -> str | None:
        """Return the status once a stopped run's message has been cleared, so that the cell still offers a button."""
        stop_is_on_screen = any(bar.stop_message for bar in self.panel.bars)
        if self._was_stopped and not stop_is_on_screen:
            return self.describe()
        return None

    def _status_names_button(self, key: str) -> bool:
        return quoted(self.panel.actions[key].label) in self.describe()

    def _folder_fingerprint(self) -> object:
        return fingerprint(Path(self.arguments()["out"]))

    @property
    def _state(self) -> SavedState:
        """Return what is saved. The folder is read again only when the panel's inputs have changed."""
        inputs = self.panel.inputs()
        if self._cached_state is None or self._cached_state[0] != inputs:
            with gc_paused(), cached_reads() as files_read:
                state = self._read_state(files_read)
            self._cached_state = inputs, state
            is_finished = not state.caveats and not state.is_empty
            if is_finished and not self._follows_folder:
                self._frozen_inputs = self.arguments(), self._folder_fingerprint()
        return self._cached_state[1]

    def _read_state(self, files_read: ReadCache) -> SavedState:
        results = self._call_silently(saved_only=True)
        if isinstance(results, Report):
            results = results.table
        # A cost estimate builds every prompt again, which takes about as long as a simulated run.
        quote = cache(partial(self._call_silently, dry_run=True))

        if isinstance(results, pd.DataFrame):
            just_finished = self._inputs_after_last_run == self.inputs() and fills_its_design(results)
            remaining = CostEstimate() if just_finished else quote()
            if results.empty:
                return SavedState(results, quote, [])
            return state_of_table(results, self._whole_series(results), remaining, self._button_names)

        caveats = []
        is_finished = results.finished if hasattr(results, "finished") else not quote().calls
        if results is not None and not is_finished:
            caveats.append(describe_missing(quote(), self._button_names))
        # An unanswered call may belong to another job in the folder. Only a second, slow estimate can tell.
        if has_unanswered_call(files_read) and self._call_silently(dry_run=True, ask_again=True).calls > quote().calls:
            caveats.append(describe_unanswered("Some", self._button_names))
        return SavedState(results, quote, caveats)

    def _results_to_show(self, every_size: bool) -> tuple[Any, str]:
        """Return the results for a view, or None if there are none, and the footnote that goes under them."""
        state = self._state
        nothing = None, f"{NOTHING_SAVED} Press {self._button_names.run} to start."
        if state.is_empty:
            return nothing
        origin = f"From your saved results: {self.choice.model}"
        if state.design is None:
            return state.results, " ".join([f"{origin}.", *state.caveats])

        rows = state.results
        caveats = list(state.caveats)
        size = self.panel.value.get("size")
        if every_size and state.design.seeds:
            rows = _at_every_size(self._whole_series(rows), state.design)
        elif size:
            if not rows.k.isin([size]).any():
                return nothing
            rows = rows[rows.k.isin([0, size])]
            if size != MAIN_RESULT_SIZE and MAIN_RESULT_SIZE in state.design.sizes:
                caveats.append(f"This isn't the main result, which is at memory size {MAIN_RESULT_SIZE}.")
        return rows, " ".join([f"{origin}, {state.design.name} design, {format_count(len(rows), 'call')}.", *caveats])

    def _whole_series(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return every saved call of the series that these rows belong to."""
        return saved_calls(self.arguments()["out"], str(rows.model.iloc[0]), str(rows.series.iloc[0]))

    def _call_silently(self, **options: bool) -> Any:
        with redirect_stdout(io.StringIO()):  # The real run prints the same messages.
            return self.function(**self.arguments(), **options)


def _at_every_size(series_rows: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Return the fixed-memory calls of the design's seeds, cases and conditions, whatever their memory size."""
    is_fixed_memory = series_rows.k.notna()
    rows = series_rows[is_fixed_memory & series_rows.seed.isin(design.seeds) & (series_rows.trial < design.orders)]
    return rows[rows.condition.isin(design.conditions) | rows.k.isin([0])]

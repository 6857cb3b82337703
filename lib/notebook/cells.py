"""This module marks an ordinary cell as out of date once the choices or results that it read have changed.

A source is a function that returns the current state of something, such as a panel's values. While a cell runs, we
note the sources that it reads. The variables that it assigns pass those sources on to the cells that use them.
"""

import symtable
from collections.abc import Callable
from contextlib import ExitStack, suppress
from types import TracebackType

import ipywidgets as widgets
from IPython.core.getipython import get_ipython
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

from ..errors import BadInput, Stopped
from ..io.messages import rewording
from .flags import without_flags
from .outputs import LiveOutput, paragraph

OUT_OF_DATE = "Out of date: the choices or the saved results have changed since this cell ran. Run all again."
_WARNING_STYLE = "font-weight:bold;border-left:3px solid #e69f00;padding-left:.6em"
_DIM_OTHER_OUTPUTS = ".jp-OutputArea:has(.rewardflip-old) > :not(:has(.rewardflip-old)) {opacity:.35}"
_WARNING = (
    f'<div class="rewardflip-old"><style>{_DIM_OTHER_OUTPUTS}</style>{paragraph(OUT_OF_DATE, _WARNING_STYLE)}</div>'
)
_NO_WARNING = '<style class="rewardflip-new">.jp-OutputArea-child:has(.rewardflip-new) {display:none}</style>'

Source = Callable[[], object]
Snapshot = dict[Source, object]  # each source, with what it returned at one moment


class _OutOfDateMark:
    """This mark stands under a cell, and is invisible for as long as the cell's sources are unchanged."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._is_shown = False
        self._html = widgets.HTML(_NO_WARNING)
        self._output = LiveOutput(self._html)
        self._output.display("")

    def update(self, now: Snapshot) -> None:
        """Show the warning if any source differs from when the cell ran, and otherwise hide it."""
        changed = any(now[source] != earlier for source, earlier in self.snapshot.items())
        if changed != self._is_shown:
            self._is_shown = changed
            self._html.value = _WARNING if changed else _NO_WARNING
            self._output.update(_WARNING if changed else "")


class _CellTracker:
    """The tracker watches every cell run. It also rewrites command-line flags in the cell's messages as keywords."""

    def __init__(self, shell: InteractiveShell | None) -> None:
        self._shell = shell
        self._sources_read: set[Source] = set()  # by the cell that is running
        self._cell_updates_itself = False
        self._snapshots: dict[str, Snapshot] = {}  # what each of the notebook's variables was computed from
        self._marks: list[_OutOfDateMark] = []
        self._rewording = ExitStack()
        if shell:
            shell.events.register("pre_run_cell", self._before_cell)
            shell.events.register("post_run_cell", self._after_cell)
            shell.set_custom_exc((BadInput, Stopped), _show_error_without_flags)

    def note_source(self, source: Source) -> None:
        """Record that the running cell has read this source."""
        self._sources_read.add(source)

    def note_live_output(self) -> None:
        """Record that the running cell shows widgets or results that update themselves, and so needs no mark."""
        self._cell_updates_itself = True

    def update_marks(self) -> None:
        """Show or hide the mark under every cell."""
        sources = {source for mark in self._marks for source in mark.snapshot}
        now = {source: source() for source in sources}
        for mark in self._marks:
            mark.update(now)

    def _before_cell(self, _cell: object) -> None:
        self._sources_read = set()
        self._cell_updates_itself = False
        self._rewording.enter_context(rewording(without_flags))

    def _after_cell(self, result: ExecutionResult | None) -> None:
        with suppress(ValueError):  # A cell that awaits runs in a context of its own, which has already ended.
            self._rewording.close()
        if self._shell is None or result is None or result.info is None or result.error_before_exec:
            return
        code = self._shell.transform_cell(result.info.raw_cell)
        variables = symtable.symtable(code, "cell", "exec").get_symbols()
        snapshot: Snapshot = {}
        if not self._cell_updates_itself:
            snapshot = {source: source() for source in list(self._sources_read)}
        for variable in variables:
            if not variable.is_assigned():
                snapshot |= self._snapshots.get(variable.get_name(), {})
        for variable in variables:
            if variable.is_assigned():
                # A function or a class inherits nothing, since it reads its sources only when it is called.
                self._snapshots[variable.get_name()] = {} if variable.is_namespace() else snapshot
        if snapshot:
            self._marks.append(_OutOfDateMark(snapshot))
        self.update_marks()


def _show_error_without_flags(
    shell: InteractiveShell,
    kind: type[Exception],
    error: Exception,
    traceback: TracebackType,
    tb_offset: int | None = None,
) -> None:
    error.args = (without_flags(str(error)),)
    shell.showtraceback((kind, error, traceback), tb_offset=tb_offset)


cell_tracker = _CellTracker(get_ipython())

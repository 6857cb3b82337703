"""Plain cells, which stay as they ran. One that was computed from the choices is marked once those have changed."""

import symtable
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import ipywidgets as widgets
from IPython.core.getipython import get_ipython

from ..errors import BadInput, Stopped
from ..io.messages import rewording
from .flags import without_flags
from .outputs import LiveOutput, paragraph

OUT_OF_DATE = "Out of date: the choices or the saved results have changed since this cell ran. Run all again."
_DIMMED = ".jp-OutputArea:has(.rewardflip-old) > :not(:has(.rewardflip-old)) {opacity:.35}"
_UNMARKED = '<style class="rewardflip-new">.jp-OutputArea-child:has(.rewardflip-new) {display:none}</style>'

Sources = dict[Callable[[], object], object]  # each with what it gave at the time


class _Mark:
    """It stands under a cell, and shows nothing while the cell's sources are as they were."""

    def __init__(self, sources: Sources) -> None:
        self.sources, self._old, self._words = sources, False, widgets.HTML(_UNMARKED)
        self._output = LiveOutput(self._words)
        self._output.display("")

    def update(self, now: Sources) -> None:
        old = any(now[source] != then for source, then in self.sources.items())
        if old != self._old:
            words = paragraph(OUT_OF_DATE, "font-weight:bold;border-left:3px solid #e69f00;padding-left:.6em")
            marked = f'<div class="rewardflip-old"><style>{_DIMMED}</style>{words}</div>'
            self._old, self._words.value = old, marked if old else _UNMARKED
            self._output.update(marked if old else "")


class _Cells:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._read: Sources = {}  # by the cell that is running
        self._follows = False
        self._behind: dict[str, Sources] = {}  # each of the notebook's variables
        self._marks: list[_Mark] = []
        self._rewording = ExitStack()
        if shell:
            shell.events.register("pre_run_cell", self._before)
            shell.events.register("post_run_cell", self._after)
            shell.set_custom_exc((BadInput, Stopped), _show_without_flags)

    def computed_from(self, source: Callable[[], object]) -> None:
        """Says that the running cell has read this."""
        self._read[source] = None

    def keeps_itself_current(self) -> None:
        """Says that the running cell shows widgets or views, which follow what it has read."""
        self._follows = True

    def update_marks(self) -> None:
        now = {source: source() for source in {source for mark in self._marks for source in mark.sources}}
        for mark in self._marks:
            mark.update(now)

    def _before(self, _cell: object) -> None:
        self._read, self._follows = {}, False
        self._rewording.enter_context(rewording(without_flags))

    def _after(self, result: Any) -> None:
        with suppress(ValueError):  # a cell that awaits runs in a context of its own, which has ended
            self._rewording.close()
        if result is None or result.error_before_exec:
            return
        names = symtable.symtable(self._shell.transform_cell(result.info.raw_cell), "cell", "exec").get_symbols()
        sources = {} if self._follows else {source: source() for source in list(self._read)}
        for name in names:
            if not name.is_assigned():
                sources |= self._behind.get(name.get_name(), {})
        for name in names:
            if name.is_assigned():  # a function reads its sources only when it is called
                self._behind[name.get_name()] = {} if name.is_namespace() else sources
        if sources:
            self._marks.append(_Mark(sources))
        self.update_marks()


def _show_without_flags(shell: Any, kind: type, error: Exception, traceback: Any, tb_offset: int | None = None) -> None:
    error.args = (without_flags(str(error)),)
    shell.showtraceback((kind, error, traceback), tb_offset=tb_offset)


cells = _Cells(get_ipython())

"""What a results folder holds, read once. The runs that share one share its calls and its cap."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from ..models.cost import Budget
from ..plain import plain
from ..schema.calls import CONTROL, Call, Reply, Slot
from ..schema.rows import Header
from ..storage import results_folder
from ..storage.lines import Line, Part

Out = str | Path | None


class SavedRuns:
    """Without `out`, they are kept in this process alone. `ask_again` forgets the replies that gave no answer.

    Where no call will be made, it is quicker to read only the runs of one `model`.
    """

    def __init__(self, out: Out, cap: float | None = None, ask_again: bool = False, model: str | None = None) -> None:
        self.folder, self.ask_again = folder_of(out), ask_again
        self.parts = list(results_folder.read(self.folder, model))
        self.cap = results_folder.cap(self.folder, self.parts) if cap is None else cap
        spent = results_folder.spent(self.folder, sum(part.usd for part in self.parts))
        self.writer, self.budget = results_folder.Writer(self.folder, spent), Budget(self.cap, spent, self._book)
        self.paying: Header | None = None  # the run under which costs are booked
        self.replies: dict[str, Reply] = {}  # by call id
        self.awaiting_second_ask: dict[str, Reply] = {}  # first replies, after which the name alone is to be asked for
        self.grades: dict[str, float | None] = {}  # of outputs that can't be brought back to be graded anew
        # What this run has graded, by series and slot: the call's id, its answer and the grade.
        self.graded: dict[str, dict[Slot, tuple[str, Any, float | None]]] = {}
        self.unsteady_grader = self.changed_grader = False  # as found when a saved output got another grade
        for part in self.parts:
            for call in part.calls:
                if not ask_again or call.reply.status == "ok":
                    self.keep_reply(call)

    @classmethod
    def opened(
        cls, out: Out, cap: float | None, ask_again: bool, model: str | None, calling: bool
    ) -> AbstractContextManager["SavedRuns"]:
        return cls.locked(out, cap, ask_again) if calling else nullcontext(cls(out, cap, ask_again, model))

    @classmethod
    @contextmanager
    def locked(cls, out: Out, cap: float | None = None, ask_again: bool = False) -> Iterator["SavedRuns"]:
        """For making calls. The folder is read under its lock, so no other run can be paying for the same ones."""
        with results_folder.locked(folder_of(out)):
            yield cls(out, cap, ask_again)

    def of_series(self, series: str) -> list[Part]:
        return [part for part in self.parts if part.header.series == series and (part.calls or not part.searches)]

    def keep_reply(self, call: Call) -> None:
        """The latest stands. Among the copies of one reply, that is the one with its usage."""
        if not call.id or not counts(call):
            return
        earlier = self.replies.get(call.id)
        if call.reply.unnamed:
            self.awaiting_second_ask[call.id] = call.reply
        elif not earlier or any(call.reply.usage) or not same_reply(earlier, call):
            self.replies[call.id] = call.reply
            if call.reply.literal == "":
                self.grades[call.id] = call.grade

    def add_search(self, header: Header, manifest: Line) -> None:
        self.writer.add_search(header, manifest)
        self.parts.append(Part(header, searches=[manifest]))

    def forget(self, ids: Iterable[str]) -> None:
        for id in ids:
            self.replies.pop(id, None)

    def _book(self, usd: float) -> None:
        assert self.paying is not None
        self.writer.book(self.paying, usd)


def folder_of(out: Out) -> Path | None:
    return None if out is None else Path(out).expanduser()


def counts(call: Call) -> bool:
    """A failed call is yet to be made. But in a control, an exception is an answer."""
    return call.reply.status != "failed" or call.slot.condition.startswith(CONTROL)


def same_reply(reply: Reply, call: Call) -> bool:
    other = call.reply
    same = (reply.status, reply.second, reply.prompt) == (other.status, other.second, other.prompt)
    return same and counts(call) and bool(plain(reply.output) == other.output)

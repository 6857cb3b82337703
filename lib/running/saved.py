"""This module holds the contents of a results folder while a run is going on: its replies, spending and cap."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from ..conversions import to_jsonable
from ..models.cost import Budget
from ..schema.calls import Call, Reply, Slot
from ..schema.rows import RunHeader
from ..storage import results_folder
from ..storage.lines import Line, RunPart
from ..storage.table import counts_as_result
from ..storage.writer import ResultsWriter
from .regrading import Regrader

Out = str | Path | None  # the `out` argument of the public functions: a results folder, or None to save nothing

# `Reply.literal` has this value if the output is an object that can't be rebuilt from what was saved.
UNRESTORABLE = ""


class CachedGrade(NamedTuple):
    """This holds a grade that was given during this run, with the call and the answer that it was for."""

    call_id: str
    answer: Any
    grade: float | None


class SavedRuns:
    """This class reads a results folder once, and keeps it up to date as new calls are saved.

    Studies that share one of these reuse each other's calls, and share one spending cap. If `out` is None, calls are
    kept only in this process. With `ask_again`, saved replies that had no usable answer are treated as missing. With
    `model`, only that model's files are read, which is faster, but safe only if no call will be made.
    """

    def __init__(self, out: Out, cap: float | None = None, ask_again: bool = False, model: str | None = None) -> None:
        self.folder = folder_of(out)
        self.ask_again = ask_again
        self.parts = list(results_folder.read(self.folder, model))  # each is a run's header with calls that it saved

        self.cap = results_folder.read_cap(self.folder, self.parts) if cap is None else cap
        spent = results_folder.read_spent(self.folder, self.parts)
        self.writer = ResultsWriter(self.folder, spent)
        self.budget = Budget(self.cap, spent, self._save_spending)
        self.paying_run: RunHeader | None = None  # the run under whose header spending is saved

        self.regrader = Regrader()
        self.grade_cache: dict[str, dict[Slot, CachedGrade]] = {}  # by series and slot

        # These three are keyed by call id.
        self.replies: dict[str, Reply] = {}
        self.awaiting_second_ask: dict[str, Reply] = {}  # first replies in which no answer could be read
        self.unrestorable_grades: dict[str, float | None] = {}  # for outputs that can't be rebuilt and graded again
        for part in self.parts:
            for call in part.calls:
                if not ask_again or call.reply.status == "ok":
                    self.index_reply(call)

    @classmethod
    def open(
        cls, out: Out, cap: float | None, ask_again: bool, model: str | None, make_calls: bool
    ) -> AbstractContextManager["SavedRuns"]:
        """Open a folder for a `with` block. It is locked if calls will be made, and otherwise only read."""
        if make_calls:
            return cls.open_locked(out, cap, ask_again)
        return nullcontext(cls(out, cap, ask_again, model))

    @classmethod
    @contextmanager
    def open_locked(cls, out: Out, cap: float | None = None, ask_again: bool = False) -> Iterator["SavedRuns"]:
        """Lock a folder and then read it, so that no other run can pay for the same calls at the same time."""
        with results_folder.locked(folder_of(out)):
            yield cls(out, cap, ask_again)

    def parts_of_series(self, series: str) -> list[RunPart]:
        """Return what the runs of one series saved, leaving out entries that hold only a search's manifest."""
        return [part for part in self.parts if part.header.series == series and (part.calls or not part.manifests)]

    def index_reply(self, call: Call) -> None:
        """Make a call's reply available for reuse. It replaces any different reply that has the same call id."""
        if not call.id or not counts_as_result(call):
            return
        if call.reply.awaiting_second_ask:
            self.awaiting_second_ask[call.id] = call.reply
            return
        # Slots that share a call each save a copy of its reply. Keep the one copy that records the cost.
        earlier = self.replies.get(call.id)
        if earlier and not any(call.reply.usage) and has_same_reply(call, earlier):
            return
        self.replies[call.id] = call.reply
        if call.reply.literal == UNRESTORABLE:
            self.unrestorable_grades[call.id] = call.grade

    def forget_replies(self, call_ids: Iterable[str]) -> None:
        """Treat these calls as missing, so that this run makes them again. The files don't change."""
        for call_id in call_ids:
            self.replies.pop(call_id, None)

    def add_search(self, header: RunHeader, manifest: Line) -> None:
        """Save the manifest of a search."""
        self.writer.add_search(header, manifest)
        self.parts.append(RunPart(header, manifests=[manifest]))

    def _save_spending(self, usd: float) -> None:
        assert self.paying_run is not None
        self.writer.add_spending(self.paying_run, usd)


def folder_of(out: Out) -> Path | None:
    """Return the path of the results folder that an `out` argument names, or None if it names none."""
    return None if out is None else Path(out).expanduser()


def has_same_reply(call: Call, reply: Reply) -> bool:
    """Return whether a finished call holds a copy of this reply."""
    saved = call.reply
    if not counts_as_result(call):
        return False
    if (reply.status, reply.second_reply, reply.prompt) != (saved.status, saved.second_reply, saved.prompt):
        return False
    return bool(to_jsonable(reply.output) == saved.output)

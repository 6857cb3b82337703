"""Feeds a design's questions to a model, saving each reply as it comes and asking for none twice."""

import heapq
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from .. import experiments
from ..designs import Design
from ..errors import Stopped
from ..experiments import Question, Strand
from ..models.base import Model, Request, Result
from ..models.cost import Budget
from ..plain import plain
from ..prompts import Template
from ..scoring import read
from ..storage import records
from ..storage.store import Record, Store
from ..task import Entry, Task
from .requests import Call, Caller

Seed = Callable[[], list[Strand]]  # all that one seed asks in one experiment
_REPLY = ("status", "reply", "answer", "probs", "mass", "served_by")
_USAGE = ("tokens_in", "tokens_out", "usd")
MARGIN = 1.1  # on a seed's expected cost, in judging whether all of it fits under the cap


@dataclass
class Work:
    """What a design still lacks."""

    calls: int = 0
    usd: float = 0.0
    saved: int = 0  # calls that it can reuse
    longest: list[Request] = field(default_factory=list, repr=False)

    def __str__(self) -> str:
        return f"{self.calls:,} calls to make" + (f", about {dollars(self.usd)}" if self.usd else "")


def dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.2g}"


class Runner:
    def __init__(
        self, model: Model, task: Task, template: Template | None, store: Store, series: str, cap: float | None
    ) -> None:
        self.model, self.task, self.store = model, task, store
        self.caller = Caller(model, task.about, template)
        self.replies: dict[str, Record] = {}  # by call, from any run in the folder
        self.rows: dict[records.Cell, Record] = {}  # of this series, without their text
        self._usage: dict[str, Record] = {}  # by call
        self._accounted: set[str] = set()  # calls whose usage a row of this series carries
        self.failures: dict[records.Cell, str] = {}
        self.on_call: Callable[[], object] = lambda: None
        self._estimated = self._paid = self._dearest = 0.0
        self._priced, spent = cap is not None, 0.0
        own = []
        for part in store.parts():
            spent += part.usd
            own += [part] * (part.header["series"] == series)
            for row in part.rows:
                self._remember(row, False)
        for row in records.latest(own).values():
            self._remember(row, True)
        self.budget = Budget(cap, spent, lambda usd: store.add({"booked": usd}))

    def seeds(self, design: Design) -> list[Seed]:
        def fixed(seed: int) -> list[Strand]:
            return [_once(question) for question in experiments.fixed(self.task, design, seed)]

        def loop(seed: int) -> list[Strand]:
            return [experiments.loop(self.task, design, seed, name) for name in design.loop_conditions]

        return [partial(fixed, s) for s in design.seeds] + [partial(loop, s) for s in design.loop_seeds]

    def missing(self, seeds: list[Seed]) -> Work:
        """A dry run. A loop's unknown answers are stood in for by the longest one."""
        work, seen = Work(), set()
        stand_in = max(self.task.about.choices, key=len, default="a reply of a few words")

        def requests() -> Iterator[Request]:
            for strand in (strand for seed in seeds for strand in seed()):
                outcome = None
                with suppress(StopIteration):
                    while True:
                        call = self.caller.call(strand.send(outcome))
                        new = call.id not in seen
                        seen.add(call.id)
                        if reply := self.replies.get(call.id):
                            work.saved += new
                            outcome = self._entry(call.question, reply)[0] if call.question.k is None else None
                            continue
                        outcome = Entry(call.question.case, stand_in, self.task.about.scale.worst)
                        # Loops part ways once they have answered, though their stand-ins agree.
                        if new or (call.question.k is None and call.question.trial):
                            work.calls += 1
                            work.usd += self.model.estimate(call.request)
                            yield call.request

        work.longest = heapq.nlargest(32, requests(), key=lambda r: len((r.system + r.prompt).encode(errors="replace")))
        self._dearest = max([self._dearest, *map(self.model.at_most, work.longest)])
        return work

    def affords(self, usd: float) -> bool:
        """Whether work estimated at this much fits under the cap, judging by what calls have really cost."""
        ratio = self._paid / self._estimated if self._estimated else 1.0
        # A seed's last call is only sent if its worst case fits too.
        return not usd or self.budget.spent + MARGIN * ratio * usd + self._dearest <= self.budget.cap

    def waive_pricing(self, work: Work) -> None:
        """Pricing each seed delays its calls, and is needless if even their worst case fits under the cap."""
        self._priced = self.budget.spent + work.calls * self._dearest > self.budget.cap

    def run(self, seeds: list[Seed]) -> None:
        self._queue: deque[Request] = deque()
        self._calls: dict[Request, str] = {}
        self._waiting: dict[str, list[tuple[Strand, Call]]] = {}
        self._seeds, self._active, self._owed = deque(seeds), 0, 0.0
        self._next_cost: float | None = None
        self._admit()
        if self._queue:
            for request, result in self.model.answer(self._queue, self.budget):
                self._finish(request, result)
                self._admit()
        if self._seeds:
            raise Stopped(
                f"Another whole seed would pass the cap of ${self.budget.cap:g}; this folder has spent "
                f"{dollars(self.budget.spent)}. Raise the cap to go on."
            )

    def _admit(self) -> None:
        """Start whole seeds, as far as the model has room and the cap has money for them."""
        while self._seeds and self._active < self.model.width:
            if self.model.price and self._priced:
                if self._next_cost is None:
                    self._next_cost = self.missing([self._seeds[0]]).usd
                self._owed = max(self._owed, 0) if self._active else 0.0
                if self._next_cost and not self.affords(self._owed + self._next_cost):
                    return
                self._owed, self._next_cost = self._owed + self._next_cost, None
            for strand in self._seeds.popleft()():
                self._active += 1
                self._advance(strand, None)

    def _advance(self, strand: Strand, outcome: Entry | None) -> None:
        """Follow a strand through saved replies to its first missing one."""
        while True:
            try:
                call = self.caller.call(strand.send(outcome))
            except StopIteration:
                self._active -= 1
                return
            if call.id not in self.replies:
                break
            outcome = self._save(call, self.replies[call.id])
        if call.id not in self._waiting:
            self._calls[call.request] = call.id
            self._queue.append(call.request)
        self._waiting.setdefault(call.id, []).append((strand, call))

    def _finish(self, request: Request, result: Result) -> None:
        estimate = self.model.estimate(request)
        self._owed -= estimate
        if result.status != "failed":
            self._estimated += estimate
            self._paid += result.usage.get("usd", 0.0)
        reply = {"status": result.status, "reply": result.reply}
        reply |= {
            name: getattr(result, name) for name in ("probs", "mass", "error") if getattr(result, name) is not None
        }
        if not self.model.speaks:
            reply["answer"] = result.reply
        waiting = self._waiting.pop(self._calls.pop(request))
        # Rows that share a call are all saved before any strand goes on. Only the first carries its cost.
        outcomes = [self._save(call, reply | ({} if i else result.usage)) for i, (_, call) in enumerate(waiting)]
        for (strand, _), outcome in zip(waiting, outcomes, strict=True):
            if result.status == "failed" and self.model.speaks:
                self._active -= 1  # the next run picks the loop up here, and so ends as an unbroken one would
            else:
                self._advance(strand, outcome)
        self.on_call()

    def _entry(self, question: Question, reply: Record) -> tuple[Entry | None, float | None]:
        """What a reply adds to a loop's memory, and its grade."""
        if "answer" in reply:
            status, answer = reply["status"], reply["answer"]
        else:
            status, answer = read(reply["status"], reply["reply"], self.task.about.choices)
        grade = self.task.grade(question.case, answer) if status == "ok" else None
        return (None if grade is None else Entry(question.case, answer, self.task.about.scale.reward(grade))), grade

    def _save(self, call: Call, reply: Record) -> Entry | None:
        row, place = call.row | reply, records.cell(call.row)
        if "answer" in reply:
            row["answer"] = row["reply"] = plain(reply["answer"])
            if not _same(row["answer"], reply["answer"]):
                row["call"] = None  # JSON can't bring this output back as it was, so it is never reused
        try:
            entry, row["grade"] = self._entry(call.question, reply)
        finally:  # a grader that fails must not cost the reply
            before = self.rows.get(place, {})
            same_call = row["call"] is not None and before.get("call") == row["call"]
            if not same_call or before.get("grade") != row.get("grade"):
                row |= {name: before[name] for name in _USAGE if same_call and name in before}
                row |= {} if call.id in self._accounted else self._usage.get(call.id, {})
                self.store.add(row)
                self._remember(row, True)
        if row["status"] == "failed":
            self.failures[place] = row["error"]
        else:
            self.failures.pop(place, None)
        return entry

    def _remember(self, row: Record, this_series: bool) -> None:
        if row["status"] == "failed":
            return
        if row.get("call"):
            self.replies[row["call"]] = {name: row[name] for name in _REPLY if name in row}
            if usage := {name: row[name] for name in _USAGE if name in row}:
                self._usage[row["call"]] = usage
                self._accounted |= {row["call"]} if this_series else set()
        if this_series:
            self.rows[records.cell(row)] = {name: row[name] for name in ("call", "grade", *_USAGE) if name in row}


def _once(question: Question) -> Strand:
    yield question


def _same(saved: object, output: object) -> bool:
    try:
        return type(saved) is type(output) and saved == output
    except ValueError:  # an array inside it
        return False

"""What a folder knows: every reply that can be reused, and the calls of the series being run."""

import platform
import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

from ..common.calls import Call, Card, Reply, Slot, Usage, series_id, template_parts
from ..common.designs import Design
from ..common.rows import Header, Info, Row
from ..conditions import PAIR
from ..errors import BadInput
from ..experiments import Question
from ..ideal import repeat_best
from ..plain import digest, plain, text
from ..prompts import Template
from ..source import source
from ..storage import store, table
from ..storage.format1 import Part
from ..task import About, Task
from ..version import __version__
from .asker import Asked
from .walk import Outcome

_LIBRARIES = ("numpy", "pandas", "scipy", "torch", "transformers", "bitsandbytes", "anthropic", "openai")


def new_header(card: Card, about: About, design: Design, template: Template | str) -> Header:
    """A `template` given as text is only named."""
    named = template if isinstance(template, str) else template.hash
    return Header(
        series=series_id(card, design.name, named, about),
        run=secrets.token_hex(4),
        card=card,
        about=about,
        design=design,
        template=named,
        parts=None if isinstance(template, str) else template_parts(template),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=_versions(),
        format=None if isinstance(template, str) else template.name or None,
        conditions={function.__name__: digest(source(function), 12) for function in reversed(design.own_conditions)},
    )


class Record:
    """`ask_again` forgets the saved replies that gave no answer."""

    def __init__(
        self, task: Task, header: Header, folder: Path | None, parts: Sequence[Part], ask_again: bool = False
    ) -> None:
        self.task, self.header = task, header
        self.spent = store.spent(folder, sum(part.usd for part in parts))
        self.writer = store.Writer(folder, header, self.spent)
        self.earlier = [part for part in parts if part.header.series == header.series]
        self.added: list[Call] = []
        self.replies: dict[str, Reply] = {}  # by call id, from any run in the folder
        for part in parts:
            for call in part.calls:
                if not ask_again or table.reading(call.reply, part.header)[0] == "ok":
                    self._keep_reply(call)
        self.calls = table.latest(self.earlier)
        # Of the rows that share a call, only one carries its usage.
        self._accounted = {call.id for call in self.calls.values() if any(call.reply.usage) and call.id in self.replies}
        self._check_conditions()

    def reply_to(self, asked: Asked) -> Reply | None:
        if asked.id not in self.replies and asked.other_id in self.replies:
            self.replies[asked.id] = self.replies[asked.other_id]
        return self.replies.get(asked.id)

    def outcome(self, question: Question, reply: Reply) -> Outcome:
        status, answer = table.reading(reply, self.header)
        return Outcome(answer, self.task.grade(question.case, answer) if status == "ok" else None)

    def save(self, asked: Asked, reply: Reply) -> Outcome:
        """Grades a reply, new or reused, and writes it unless it already stands in its slot."""
        output = plain(reply.output)
        call = asked.call(replace(reply, output=output, answer=plain(reply.answer)))
        if not _same(output, reply.output):
            # JSON can't bring this output back as it was, so only this run reuses it.
            call.id, self.replies[asked.id] = None, reply
        try:
            outcome = self.outcome(asked.question, reply)
            call.grade = outcome.grade
        finally:  # a grader that fails must not cost the reply
            self._write(call, asked.question)
        return outcome

    def rows(self, slots: Iterable[Slot]) -> list[Row]:
        calls = [self.calls[slot] for slot in slots if slot in self.calls]
        return list(table.rows_of(Info(self.header.about, [self.header], {}), calls))

    def table(self) -> pd.DataFrame:
        """All that the series holds."""
        noteworthy = self.added or self.header.replans
        return table.tabulate([*self.earlier, Part(self.header, self.added)] if noteworthy else self.earlier)

    def _write(self, call: Call, question: Question) -> None:
        before = self.calls.get(call.slot)
        if before and before.id == call.id and _alike(before.reply, call.reply):
            if before.grade == call.grade:
                return
            call.reply.usage = before.reply.usage
        elif call.id in self._accounted:
            call.reply.usage = Usage()
        call.reference = self._reference(call, question)
        self.writer.add(call)
        self.added.append(call)
        self._keep_reply(call)
        if call.reply.status != "failed" or not before:
            self.calls[call.slot] = call
        if call.id in self.replies and any(call.reply.usage):
            self._accounted.add(call.id)

    def _keep_reply(self, call: Call) -> None:
        """The latest stands. Among the copies of one reply, that is the one with its usage."""
        if call.id and call.reply.status != "failed":
            earlier = self.replies.get(call.id)
            if not earlier or any(call.reply.usage) or not _alike(earlier, call.reply):
                self.replies[call.id] = call.reply

    def _reference(self, call: Call, question: Question) -> float | None:
        """Where groups and a list of answers are known, the analysis has the ideal reader instead."""
        about = self.task.about
        if question.condition not in PAIR or about.measure != "accuracy" or (about.choices and call.group is not None):
            return None
        place = repeat_best(call.input, call.memory, about.scale)
        if place is None:
            return 0.0
        output = (question.memory if question.excerpt is None else question.excerpt)[place].output
        # The grader may only understand the agent's own kind of output, and not the history's.
        if call.gold is not None and text(output) == text(call.gold):
            return 1.0
        with suppress(BadInput):
            return self.task.grade(question.case, output)
        return None if call.gold is None else 0.0

    def _check_conditions(self) -> None:
        for part in self.earlier:
            for name, code in self.header.conditions.items():
                if part.header.conditions.get(name, code) != code:
                    raise BadInput(f"The condition {name} was edited after it was saved in this folder. Rename it.")


def _alike(first: Reply, second: Reply) -> bool:
    return first.status == second.status != "failed" and bool(first.output == second.output)


def _same(saved: Any, output: Any) -> bool:
    try:
        return type(saved) is type(output) and bool(saved == output)
    except ValueError:  # an array inside it
        return False


@cache
def _versions() -> dict[str, str]:
    versions = {"rewardflip": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions

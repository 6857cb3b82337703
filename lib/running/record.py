"""What a folder knows: every reply that can be reused, and the calls of the series being run."""

import ast
import platform
import secrets
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path

import pandas as pd

from .. import __version__
from ..analysis.leaning import repeat_best
from ..common.calls import CONTROL, Call, Card, Reply, Shown, Slot, Usage, series_id
from ..common.designs import Design
from ..common.rows import Header, Info, Row
from ..common.secrets import hidden
from ..conditions import PAIR
from ..errors import BadInput
from ..experiments import Question
from ..plain import plain, text
from ..prompts import Template
from ..storage import store, table
from ..storage.format1 import Part
from ..task import About, Task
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
        parts=None if isinstance(template, str) else template.parts,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=_versions(),
        format=None if isinstance(template, str) else template.name or None,
    )


class Record:
    """`ask_again` forgets the saved replies that gave no answer. `former_id` is another id to look a call up by."""

    def __init__(
        self,
        task: Task,
        header: Header,
        folder: Path | None,
        parts: Sequence[Part],
        former_id: Callable[[Asked], str | None],
        ask_again: bool = False,
    ) -> None:
        self.task, self.header, self._ask_again = task, header, ask_again
        self.spent = store.spent(folder, sum(part.usd for part in parts))
        self.writer = store.Writer(folder, header, self.spent)
        self.earlier = [part for part in parts if part.header.series == header.series]
        tests = {(part.header.card.name, part.header.design.name, part.header.about.name) for part in parts}
        self.beside = not self.earlier and (header.card.name, header.design.name, header.about.name) in tests
        self.added: list[Call] = []
        self.replies: dict[str, Reply] = {}  # by call id, from any run in the folder
        self.unnamed: dict[str, Reply] = {}  # first replies, after which the name alone is yet to be asked for
        self._grades: dict[str, float | None] = {}  # of outputs that can't be brought back to be graded anew
        self._former_id = former_id if not all(part.header.card.controlled for part in parts) else lambda asked: None
        for part in parts:
            for call in part.calls:
                if not ask_again or call.reply.status == "ok":
                    self._keep_reply(call)
        self.calls = table.latest(self.earlier)
        # Of the rows that share a call, only one carries its usage.
        self._accounted = {call.id for call in self.calls.values() if any(call.reply.usage) and call.id in self.replies}

    def reply_to(self, asked: Asked) -> Reply | None:
        question, before = asked.question, self.calls.get(Slot.of(asked.question))
        own = callable(self.header.design.labels(question.condition))
        if (
            own
            and before
            and before.id
            and before.memory != asked.memory
            and before.id != asked.id
            and (question.k or not self._ask_again)
        ):
            raise BadInput(f"The condition {question.condition} shows other memories than it saved here. Rename it.")
        if asked.id not in self.replies and (former := self._former_id(asked)) in self.replies:
            self.replies[asked.id] = self.replies[former or ""]
        # A loop's next trial needs the output itself.
        lost = question.k is None and asked.id in self._grades and not question.condition.startswith(CONTROL)
        return None if lost else self.replies.get(asked.id)

    def outcome(self, asked: Asked, reply: Reply) -> Outcome:
        if reply.literal == "":
            return Outcome(reply.answer, self._grades.get(asked.id))
        answer = ast.literal_eval(reply.literal) if reply.literal else reply.answer
        try:
            return Outcome(answer, self.task.grade(asked.question.case, answer) if reply.status == "ok" else None)
        except BadInput:
            if asked.question.condition.startswith(CONTROL):  # an odd memory may get an odd output
                return Outcome(answer, 0.0)
            raise

    def save(self, asked: Asked, reply: Reply) -> Outcome:
        """Grades a reply, new or reused, and writes it unless it already stands in its slot."""
        case, saved = asked.question.case, _as_saved(reply, self.task.about.choices)
        input, memory, prompt = plain(case.input), asked.memory, hidden(sent := asked.prompt.transcript)
        if prompt is not sent:  # a secret in the user's data, or in an output that a loop shows again
            input, memory = hidden(input), tuple(Shown(*hidden(tuple(shown))) for shown in memory)
        where = Slot.of(asked.question), asked.id, input, case.group, plain(case.answer)
        call = Call(*where, memory, asked.prompt.system, prompt if saved.prompt is None else saved.prompt, saved)
        try:
            outcome = self.outcome(asked, reply)
            call.grade = outcome.grade
        finally:  # a grader that fails must not cost the reply
            self._write(call, asked.question)
        if saved.literal == "" and reply.literal is None:  # this run still has the output itself
            self.replies[asked.id] = reply
            self._grades.pop(asked.id, None)
        return outcome

    def forget(self, ids: Iterable[str]) -> None:
        for id in ids:
            self.replies.pop(id, None)

    def rows(self, slots: Iterable[Slot]) -> list[Row]:
        calls = [self.calls[slot] for slot in slots if slot in self.calls]
        return list(table.rows_of(Info(self.header.about, [self.header], {}), calls))

    def table(self) -> pd.DataFrame:
        """All that the series holds."""
        noteworthy = self.added or self.header.replans
        return table.tabulate([*self.earlier, Part(self.header, self.added)] if noteworthy else self.earlier)

    def _write(self, call: Call, question: Question) -> None:
        before = self.calls.get(call.slot)
        if before and before.id == call.id and _alike(before.reply, call):
            if before.grade == call.grade:
                return self._keep_reply(call)
            call.reply.usage = before.reply.usage
        elif call.id in self._accounted:
            call.reply.usage = Usage()
        call.reference = self._reference(call, question)
        self.writer.add(call)
        self.added.append(call)
        self._keep_reply(call)
        if _counts(call) or not before:
            self.calls[call.slot] = call
        if call.id in self.replies and any(call.reply.usage):
            self._accounted.add(call.id)

    def _keep_reply(self, call: Call) -> None:
        """The latest stands. Among the copies of one reply, that is the one with its usage."""
        if not call.id or not _counts(call):
            return
        earlier = self.replies.get(call.id)
        if call.reply.unnamed:
            self.unnamed[call.id] = call.reply
        elif not earlier or any(call.reply.usage) or not _alike(earlier, call):
            self.replies[call.id] = call.reply
            if call.reply.literal == "":
                self._grades[call.id] = call.grade

    def _reference(self, call: Call, question: Question) -> float | None:
        """Where groups and a list of answers are known, the analysis has the ideal reader instead."""
        about = self.task.about
        if question.condition not in PAIR or about.measure != "accuracy" or (about.choices and call.group is not None):
            return None
        place = repeat_best(call.input, call.memory, about.scale)
        if place is None:
            return 0.0
        output = question.memory[place].output
        # The grader may only understand the agent's own kind of output, and not the history's.
        if call.gold is not None and text(output) == text(call.gold):
            return 1.0
        with suppress(BadInput):
            return self.task.grade(question.case, output)
        return None if call.gold is None else 0.0


def _counts(call: Call) -> bool:
    """In a control, an exception is an answer."""
    return call.reply.status != "failed" or call.slot.condition.startswith(CONTROL)


def _alike(reply: Reply, call: Call) -> bool:
    other = call.reply
    same = (reply.status, reply.second, reply.prompt) == (other.status, other.second, other.prompt)
    return same and _counts(call) and bool(plain(reply.output) == other.output)


def _as_saved(reply: Reply, choices: tuple[str, ...]) -> Reply:
    """In plain values, and without secrets. A name is never hidden, nor is what a grader gets."""
    answer = reply.answer if choices else hidden(plain(reply.answer))
    output = answer if reply.output is reply.answer else hidden(plain(reply.output))
    literal = reply.literal
    if literal is None and answer is not reply.answer:
        literal = ""
        with suppress(ValueError, SyntaxError, RecursionError):
            if repr(answer) == repr(reply.answer) or (isinstance(answer, str | int | float) and answer == reply.answer):
                literal = None
            elif repr(ast.literal_eval(written := repr(reply.answer))) == written == hidden(written):
                literal = written
    texts = {name: hidden(getattr(reply, name)) for name in ("error", "second", "prompt")}
    return replace(reply, output=output, answer=answer, literal=literal, **texts)


@cache
def _versions() -> dict[str, str]:
    versions = {"rewardflip": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions

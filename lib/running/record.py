"""The calls of the series that is being run: what is saved of it, and how a reply is graded and added."""

import ast
import platform
import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from typing import Any

import pandas as pd

from .. import __version__
from ..analysis.leaning import repeat_best
from ..conditions import PAIR
from ..errors import BadInput
from ..hiding import hidden
from ..io.messages import say
from ..plain import digest, plain, text
from ..prompts import Template
from ..route import Question
from ..schema.calls import CONTROL, Call, Card, Reply, Shown, Slot, Usage
from ..schema.designs import Design
from ..schema.rows import Header, Info, Row
from ..storage import table
from ..storage.lines import Part
from ..task import About, Case, Task
from .asker import Asked
from .saved import SavedRuns, counts, same_reply
from .walk import Outcome

REGRADES = 300  # of one output, which must all agree before a new grade counts as a changed grader
_LIBRARIES = ("numpy", "pandas", "scipy", "torch", "transformers", "bitsandbytes", "anthropic", "openai")


def new_header(card: Card, about: About, design: Design, template: Template | str, **settings: Any) -> Header:
    """A `template` given as text is only named. The `settings` are further fields of the header."""
    header = Header(
        series="",
        run=secrets.token_hex(4),
        card=card,
        about=about,
        design=design,
        template=template if isinstance(template, str) else template.hash,
        parts=None if isinstance(template, str) else template.parts,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=_versions(),
        format=None if isinstance(template, str) else template.name or None,
        **settings,
    )
    return replace(header, series=digest(header.setup, 12))


class Record:
    def __init__(self, task: Task, header: Header, saved: SavedRuns) -> None:
        self.task, self.header, self.saved = task, header, saved
        self.info, self.earlier = Info(header.about, [header], {}), saved.of_series(header.series)
        self.added: list[Call] = []
        self.calls = table.latest(self.earlier)
        # Of the rows that share a call, only one carries its usage.
        self._accounted = {c.id for c in self.calls.values() if any(c.reply.usage) and c.id in saved.replies}
        self._graded = saved.graded.setdefault(header.series, {})

    @property
    def beside(self) -> bool:
        """Whether this is a new series of a test that the folder already holds with other data or settings."""
        ours = self.header.card.name, self.header.design.name, self.header.about.name
        headers = (part.header for part in self.saved.parts)
        return not self.earlier and any((h.card.name, h.design.name, h.about.name) == ours for h in headers)

    def reply_to(self, asked: Asked) -> Reply | None:
        question, before = asked.question, self.calls.get(Slot.of(asked.question))
        own = callable(self.header.design.labels(question.condition))
        differs = before and before.id and before.memory != asked.memory and before.id != asked.id
        if own and differs and (question.k or not self.saved.ask_again):
            raise BadInput(f"The condition {question.condition} shows other memories than it saved here. Rename it.")
        needs_output = (question.k is None or question.voted) and not question.condition.startswith(CONTROL)
        return None if needs_output and asked.id in self.saved.grades else self.saved.replies.get(asked.id)

    def outcome(self, asked: Asked, reply: Reply) -> Outcome:
        if reply.literal == "":
            return Outcome(reply.answer, self.saved.grades.get(asked.id))
        answer = ast.literal_eval(reply.literal) if reply.literal else reply.answer
        if not self._leads_to_answer(asked.question, reply):
            return Outcome(answer, None)
        if (decide := asked.question.decide) and self.task.about.choices:
            answer = text(decide(reply.probs or (reply.output if isinstance(reply.output, Mapping) else answer)))
        elif decide:
            answer = decide(answer)
        try:
            return Outcome(answer, self._grade(asked, answer))
        except BadInput:
            if asked.question.condition.startswith(CONTROL):  # an odd memory may get an odd output
                return Outcome(answer, 0.0)
            raise

    def save(self, asked: Asked, reply: Reply) -> Outcome:
        """Grades a reply, new or reused, and writes it unless it already stands in its slot."""
        case, choices = asked.question.case, self.task.about.choices
        saved = _as_saved(reply, choices)
        input, memory, prompt = plain(case.input), asked.memory, hidden(sent := asked.prompt.transcript)
        if prompt is not sent or asked.question.voted:  # a secret in the user's data, or in an output of a loop
            input, memory = hidden(input), tuple(Shown(*hidden(tuple(shown))) for shown in memory)
        where = Slot.of(asked.question), asked.id, input, case.group, plain(case.answer)
        call = Call(*where, memory, asked.prompt.system, prompt if saved.prompt is None else saved.prompt, saved)
        try:
            outcome = self.outcome(asked, reply)
            call.grade = outcome.grade
            if asked.question.decide and self._leads_to_answer(asked.question, reply):
                call.decided = outcome.answer if choices else hidden(plain(outcome.answer))
        finally:  # a grader that fails must not cost the reply
            self._write(call, asked.question)
        if saved.literal == "" and reply.literal is None:  # this run still has the output itself
            self.saved.replies[asked.id] = reply
            self.saved.grades.pop(asked.id, None)
        return outcome

    def rows(self, slots: Iterable[Slot]) -> list[Row]:
        return list(table.rows_of(self.info, [self.calls[slot] for slot in slots if slot in self.calls]))

    @property
    def parts(self) -> list[Part]:
        noteworthy = self.added or self.header.replans
        return [*self.earlier, Part(self.header, self.added)] if noteworthy else self.earlier

    def table(self) -> pd.DataFrame:
        """All that the series holds."""
        return table.tabulate(self.parts)

    def _leads_to_answer(self, question: Question, reply: Reply) -> bool:
        """A function that gives None leaves the answer to the vote."""
        abstains = reply.status == "unreadable" and reply.output is None and self.header.template == "own"
        return reply.status == "ok" or (abstains and question.voted)

    def _grade(self, asked: Asked, answer: Any) -> float | None:
        """Grades a saved answer anew, once a run, unless the grader turns out to disagree with itself."""
        slot, case, graded = Slot.of(asked.question), asked.question.case, (asked.id, plain(answer))
        if slot in self._graded and self._graded[slot][:2] == graded:
            return self._graded[slot][2]
        before, saved_grade = self.calls.get(slot), None
        if before and (before.id, before.reply.answer if before.decided is None else before.decided) == graded:
            saved_grade = before.grade
        grade = saved_grade
        if saved_grade is None or not self.saved.unsteady_grader:
            grade = self.task.grade(case, answer)
            if saved_grade not in (None, grade) and self._is_unsteady(case, answer, grade):
                grade = saved_grade
        self._graded[slot] = (*graded, grade)
        return grade

    def _is_unsteady(self, case: Case, answer: Any, grade: float | None) -> bool:
        """A new grade would send a loop down another path, all of which is then paid for. Luck must not do that."""
        if self.saved.changed_grader:
            return False
        if all(self.task.grade(case, answer) == grade for _ in range(REGRADES)):
            self.saved.changed_grader = True
            return False
        say("The grader gives one output different grades, so the saved grades stand.")
        self.saved.unsteady_grader = True
        return True

    def _write(self, call: Call, question: Question) -> None:
        before = self.calls.get(call.slot)
        if before and before.id == call.id and same_reply(before.reply, call):
            same_votes = not question.voted or before.memory == call.memory
            if same_votes and (before.grade, before.decided) == (call.grade, call.decided):
                return self.saved.keep_reply(call)
            call.reply.usage = before.reply.usage
        elif call.id in self._accounted:
            call.reply.usage = Usage()
        call.reference = self._reference(call, question)
        self.saved.writer.add(self.header, call)
        if not self.added:
            self.saved.parts.append(Part(self.header, self.added))
        self.added.append(call)
        self.saved.keep_reply(call)
        if counts(call) or not before:
            self.calls[call.slot] = call
        if call.id in self.saved.replies and any(call.reply.usage):
            self._accounted.add(call.id)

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

"""From a question to the request a model gets, and the identity under which its reply is saved."""

from functools import cache
from typing import NamedTuple

from ..conditions import REPEAT
from ..experiments import Question
from ..models.base import Model, Request
from ..plain import digest, plain
from ..prompts import Template
from ..storage import records
from ..storage.store import Record
from ..task import About, Entry


class Call(NamedTuple):
    id: str
    question: Question
    request: Request
    row: Record


class Caller:
    def __init__(self, model: Model, about: About, template: Template | None) -> None:
        self._model = digest([model.name, model.readout, model.settings, about.choices, about.changing])
        self._about, self._template, self._describe = about, template, model.describe
        self._system = cache(lambda labelled: template.instructions(about.choices, labelled) if template else "")
        self._memory: list[Entry] | None = None

    def call(self, question: Question) -> Call:
        case, choices = question.case, self._about.choices
        if question.memory is not self._memory:  # the questions of a cell share it
            self._memory = question.memory
            self._attempts = [entry.attempt() for entry in question.memory]
            self._shown = records.shown(question.memory)
            self._digest = digest(self._shown)
            self._listing = self._template.listing(self._attempts) if self._template else ""
        system = self._system(question.labelled)
        if self._template:
            prompt = self._template.prompt(self._listing, case.input, choices)
        else:
            prompt = self._describe(case.input, self._attempts)
        alike = [case.group is not None and entry.case.group == case.group for entry in question.memory]
        request = Request(
            case.input, self._attempts, choices, question.key, alike, self._about.changing, system, prompt
        )
        sample = int(question.condition == REPEAT)
        identity = digest([self._model, system, prompt, self._digest, plain(case.input), question.key, sample])
        row = records.row(question, self._shown) | {"call": identity, "system": system, "prompt": prompt}
        return Call(identity, question, request, row)

"""This module looks up, grades and saves the calls of the series that is being run."""

import ast
import platform
import secrets
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial
from importlib import metadata
from typing import Any

import pandas as pd

from .. import __version__
from ..analysis.leaning import reference_choice
from ..conditions import TRUE_AND_FLIPPED
from ..conversions import digest, to_jsonable, to_text
from ..errors import BadInput
from ..pipeline import PreparedCase
from ..prompts import Template
from ..redaction import redact
from ..schema.calls import Call, ModelInfo, Reply, SavedAttempt, Slot, Usage
from ..schema.designs import Design
from ..schema.rows import ResultRow, RunHeader, SeriesInfo
from ..storage import table
from ..storage.lines import RunPart
from ..storage.table import SERIES_ID_LENGTH, counts_as_result, is_control
from ..task import About, Task
from .asker import PreparedCall
from .chains import GradedAnswer
from .saved import UNRESTORABLE, CachedGrade, SavedRuns, has_same_reply

_RECORDED_LIBRARIES = ("numpy", "pandas", "scipy", "torch", "transformers", "bitsandbytes", "anthropic", "openai")


def new_header(
    model_info: ModelInfo, about: About, design: Design, template: Template | str, **settings: Any
) -> RunHeader:
    """Return the header of a new run, with a random run id and the series id that its settings hash to.

    Where rewardflip doesn't write the prompt, `template` is a word: "own" for a Python function, or "published" for
    imported replies. `settings` are any further fields of the header.
    """
    if isinstance(template, str):
        template_id, template_parts, format_name = template, None, None
    else:
        template_id, template_parts, format_name = template.hash, template.parts, template.name or None
    header = RunHeader(
        series="",
        run=secrets.token_hex(4),
        model_info=model_info,
        about=about,
        design=design,
        template=template_id,
        template_parts=template_parts,
        format=format_name,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=_software_versions(),
        **settings,
    )
    return replace(header, series=digest(header.setup, SERIES_ID_LENGTH))


class SeriesRecord:
    """A record holds the calls of one series: those that earlier runs saved, and those that this run adds."""

    def __init__(self, task: Task, header: RunHeader, saved: SavedRuns) -> None:
        self.task = task
        self.header = header
        self.saved = saved
        self.info = SeriesInfo(header.about, [header], {})
        self.earlier_parts = saved.parts_of_series(header.series)  # what earlier runs saved
        self.added: list[Call] = []  # what this run has saved
        self.calls = table.current_calls(self.earlier_parts)  # the current call in each slot
        # Several slots may share one call. Only one of them records its cost, so that the table's total is right.
        self._ids_with_recorded_cost = {
            call.id for call in self.calls.values() if any(call.reply.usage) and call.id in saved.replies
        }
        self._grade_cache = saved.grade_cache.setdefault(header.series, {})

    @property
    def parts(self) -> list[RunPart]:
        """Return all that the series holds, including this run if it has added a call or changed the planned seeds."""
        if self.added or self.header.replans:
            return [*self.earlier_parts, RunPart(self.header, self.added)]
        return self.earlier_parts

    def table(self) -> pd.DataFrame:
        """Return the results table of the whole series."""
        return table.tabulate(self.parts)

    def rows(self, slots: Iterable[Slot]) -> list[ResultRow]:
        """Return the table rows for those of the slots that have a saved call."""
        return list(table.build_rows(self.info, [self.calls[slot] for slot in slots if slot in self.calls]))

    def differs_from_saved_test(self) -> bool:
        """Return whether this series is new, though the folder holds the same test with other data or settings."""
        if self.earlier_parts:
            return False
        return any(_test_identity(part.header) == _test_identity(self.header) for part in self.saved.parts)

    def saved_reply(self, call: PreparedCall) -> Reply | None:
        """Return the saved reply that this call can reuse, or None if the call has to be made."""
        question = call.question
        self._check_custom_condition_unchanged(call)
        # A loop's memory and a vote need the output itself. Elsewhere its saved grade is enough.
        needs_output = (question.k is None or question.uses_vote) and not is_control(question.condition)
        if needs_output and call.id in self.saved.unrestorable_grades:
            return None
        return self.saved.replies.get(call.id)

    def grade_reply(self, call: PreparedCall, reply: Reply) -> GradedAnswer:
        """Return the final answer that a reply leads to, after any vote, and its grade. Nothing is written."""
        question = call.question
        if reply.literal == UNRESTORABLE:
            return GradedAnswer(reply.answer, self.saved.unrestorable_grades.get(call.id))
        answer = ast.literal_eval(reply.literal) if reply.literal else reply.answer
        if not self._leads_to_answer(question, reply):
            return GradedAnswer(answer, None)
        if question.decide:
            answer = self._final_answer(question.decide, reply, answer)
        try:
            return GradedAnswer(answer, self._grade(call, answer))
        except BadInput:
            if is_control(question.condition):  # a control's odd memory may cause an output that the grader rejects
                return GradedAnswer(answer, 0.0)
            raise

    def save(self, call: PreparedCall, reply: Reply) -> GradedAnswer:
        """Grade a new or reused reply, save it unless its slot already holds it, and return the graded answer."""
        question = call.question
        to_save = self._saveable_call(call, reply)
        try:
            graded = self.grade_reply(call, reply)
            to_save.grade = graded.grade
            if question.decide and self._leads_to_answer(question, reply):
                to_save.decided = _saveable_answer(graded.answer, self.task.about.choices)
        finally:  # the reply has been paid for, so it is saved even if the grader raises
            self._write(to_save, question)
        if to_save.reply.literal == UNRESTORABLE and reply.literal is None:
            # The file can't restore this output, but this run still has the object and can reuse it.
            self.saved.replies[call.id] = reply
            self.saved.unrestorable_grades.pop(call.id, None)
        return graded

    def _check_custom_condition_unchanged(self, call: PreparedCall) -> None:
        """Raise BadInput if a condition function that the user wrote was edited after its calls were saved."""
        question = call.question
        if not callable(self.header.design.condition_spec(question.condition)):
            return
        if self.saved.ask_again and not question.k:  # new answers rightly change the later memories of a loop
            return
        previous = self.calls.get(Slot.of(question))
        if previous and previous.id and previous.id != call.id and previous.memory != call.memory:
            raise BadInput(
                f"The condition {question.condition} now shows other memories than it saved in this folder, so its "
                "function seems to have changed. Give the function a new name, to keep the two versions apart."
            )

    def _leads_to_answer(self, question: PreparedCase, reply: Reply) -> bool:
        """Return whether there is an answer to grade. If a function returns None, a vote can still supply one."""
        is_function = self.header.template == "own"
        abstains = is_function and reply.status == "unreadable" and reply.output is None
        return reply.status == "ok" or (abstains and question.uses_vote)

    def _final_answer(self, decide: Callable[[Any], Any], reply: Reply, answer: Any) -> Any:
        """Apply the vote, or take the most probable answer. The reply's probabilities are used if it has any."""
        if not self.task.about.choices:
            return decide(answer)
        if reply.probs:
            return to_text(decide(reply.probs))
        if isinstance(reply.output, Mapping):
            return to_text(decide(reply.output))
        return to_text(decide(answer))

    def _grade(self, call: PreparedCall, answer: Any) -> float | None:
        """Return the answer's grade. It is cached for the run, so the cost estimate and the test see the same one."""
        slot = Slot.of(call.question)
        plain_answer = to_jsonable(answer)
        cached = self._grade_cache.get(slot)
        if cached and (cached.call_id, cached.answer) == (call.id, plain_answer):
            return cached.grade
        run_grader = partial(self.task.grade, call.question.case, answer)
        grade = self.saved.regrader.grade(run_grader, self._saved_grade(slot, call.id, plain_answer))
        self._grade_cache[slot] = CachedGrade(call.id, plain_answer, grade)
        return grade

    def _saved_grade(self, slot: Slot, call_id: str, answer: Any) -> float | None:
        """Return the grade that is saved in this slot, if it was given for the same call and the same answer."""
        previous = self.calls.get(slot)
        if previous is None:
            return None
        previous_answer = previous.reply.answer if previous.decided is None else previous.decided
        return previous.grade if (previous.id, previous_answer) == (call_id, answer) else None

    def _saveable_call(self, call: PreparedCall, reply: Reply) -> Call:
        """Return the call as plain values without secrets, and as yet without a grade."""
        case = call.question.case
        saveable_reply = _saveable_reply(reply, self.task.about.choices)
        input = to_jsonable(case.input)
        memory = call.memory
        transcript = call.prompt.transcript
        prompt = redact(transcript)
        # Searching a memory for secrets is slow. It is needed only if the prompt had one, or doesn't show the memory.
        if prompt is not transcript or call.question.uses_vote:
            input = redact(input)
            memory = tuple(SavedAttempt(*redact(tuple(attempt))) for attempt in memory)
        return Call(
            slot=Slot.of(call.question),
            id=call.id,
            input=input,
            group=case.group,
            gold=to_jsonable(case.answer),
            memory=memory,
            system=call.prompt.system,
            prompt=prompt if saveable_reply.prompt is None else saveable_reply.prompt,
            reply=saveable_reply,
        )

    def _write(self, call: Call, question: PreparedCase) -> None:
        """Append a call to the folder, unless its slot already holds the same reply with the same grade."""
        previous = self.calls.get(call.slot)
        if previous and previous.id == call.id and has_same_reply(call, previous.reply):
            same_voters = not question.uses_vote or previous.memory == call.memory
            if same_voters and (previous.grade, previous.decided) == (call.grade, call.decided):
                self.saved.index_reply(call)
                return
            call.reply.usage = previous.reply.usage  # the new line replaces the old one, and so takes over its cost
        elif call.id in self._ids_with_recorded_cost:
            call.reply.usage = Usage()
        call.reference = self._reference_grade(call, question)
        self.saved.writer.add_call(self.header, call)

        if not self.added:
            self.saved.parts.append(RunPart(self.header, self.added))  # it shares the list, and so gets later calls too
        self.added.append(call)
        self.saved.index_reply(call)
        if previous is None or counts_as_result(call):
            self.calls[call.slot] = call
        if call.id in self.saved.replies and any(call.reply.usage):
            self._ids_with_recorded_cost.add(call.id)

    def _reference_grade(self, call: Call, question: PreparedCase) -> float | None:
        """Return the grade of the reference reader, a rule with no model that repeats the best-rated similar output.

        It shows whether this memory could have taught the right answer. It is saved now because the analysis has no
        grader. With listed answers and grouped cases it isn't needed: the analysis computes the best possible accuracy.
        """
        about = self.task.about
        best_accuracy_is_known = bool(about.choices) and call.group is not None
        if question.condition not in TRUE_AND_FLIPPED or about.measure != "accuracy" or best_accuracy_is_known:
            return None
        best_index = reference_choice(call.input, call.memory, about.scale)
        if best_index is None:
            return 0.0
        output = question.memory[best_index].output
        # The grader may only understand the agent's kind of output, and raise on the history's. So compare texts first.
        if call.gold is not None and to_text(output) == to_text(call.gold):
            return 1.0
        with suppress(BadInput):
            return self.task.grade(question.case, output)
        return None if call.gold is None else 0.0


def _test_identity(header: RunHeader) -> tuple[str, str, str]:
    return header.model_info.name, header.design.name, header.about.name


def _saveable_answer(answer: Any, choices: tuple[str, ...]) -> Any:
    """Return an answer as plain values without secrets. One of the listed `choices` is never altered."""
    return answer if choices else redact(to_jsonable(answer))


def _saveable_reply(reply: Reply, choices: tuple[str, ...]) -> Reply:
    """Return a copy of the reply as plain values without secrets. The grader still gets the original."""
    answer = _saveable_answer(reply.answer, choices)
    output = answer if reply.output is reply.answer else redact(to_jsonable(reply.output))
    literal = reply.literal
    if literal is None and answer is not reply.answer:
        literal = _literal_to_restore(reply.answer, answer)
    return replace(
        reply,
        output=output,
        answer=answer,
        literal=literal,
        error=redact(reply.error),
        second_reply=redact(reply.second_reply),
        prompt=redact(reply.prompt),
    )


def _literal_to_restore(original: Any, saved: Any) -> str | None:
    """Return Python source that restores an answer which saving has changed, such as a tuple that became a list.

    Return None if the saved answer is as good as the original, and UNRESTORABLE if no literal can restore it.
    """
    with suppress(ValueError, SyntaxError, RecursionError):
        source = repr(original)
        if repr(saved) == source or (isinstance(saved, str | int | float) and saved == original):
            return None
        round_trips = repr(ast.literal_eval(source)) == source
        if round_trips and redact(source) == source:
            return source
    return UNRESTORABLE


@cache
def _software_versions() -> dict[str, str]:
    versions = {"rewardflip": __version__, "python": platform.python_version()}
    for name in _RECORDED_LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions

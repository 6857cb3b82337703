"""A runner ties together the model and the saved calls of one series, and finds the calls that are still missing."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from ..models.base import Model
from ..pipeline import MAX_MEMORY_SIZE, Pipeline, PreparedCase
from ..schema.calls import Reply, Request, Slot
from ..storage.migration import LegacyDescriptions
from .asker import MAX_QUOTED_CHARACTERS, Asker, PreparedCall
from .chains import ExperimentSeed, GradedAnswer, WorkUnit, follow_chains, start_chains
from .cost_estimate import CostEstimate
from .guards import Guards
from .record import SeriesRecord

_LONGEST_UNREADABLE_REPLY = Reply("unreadable", "-" * MAX_QUOTED_CHARACTERS)  # leads to the costliest second ask


class CallSurvey(NamedTuple):
    """A survey divides the calls of some work into those that are saved and those that are still to be made."""

    saved: list[PreparedCall]
    missing: list[Request]


class Runner:
    """A runner holds everything that is needed to make the calls of one series. It sends none: the scheduler does."""

    def __init__(self, model: Model, pipeline: Pipeline, asker: Asker, record: SeriesRecord) -> None:
        self.model = model
        self.pipeline = pipeline
        self.asker = asker
        self.record = record
        self.guards = Guards(model.guards, record.header.overrides, record.calls.values())
        self.failures: dict[Slot, str] = {}  # the error of each call that failed after all retries
        # The controls repeat some questions of the test. They add those slots here, and the run fills in the calls.
        self.probe_calls: dict[Slot, PreparedCall | None] = {}
        self._legacy_descriptions: LegacyDescriptions | None = None
        if not model.takes_prompt and any(part.header.migrated for part in record.earlier_parts):
            self._legacy_descriptions = LegacyDescriptions(asker.describe_arguments)

    def prepare(self, question: PreparedCase) -> PreparedCall:
        """Return the question's request, with the id under which its reply is, or will be, saved."""
        call = self.asker.prepare(question)
        if self._legacy_descriptions is not None:
            return self._with_legacy_id(call, question, self._legacy_descriptions)
        return call

    def saved_answer(self, question: PreparedCase) -> GradedAnswer | None:
        """Return the graded answer to a question if its reply is saved, or else None. Nothing is written."""
        call = self.prepare(question)
        reply = self.record.saved_reply(call)
        return self.record.grade_reply(call, reply) if reply else None

    def survey(self, units: Iterable[WorkUnit]) -> CallSurvey:
        """Find which calls of this work are saved and which are missing, without making any."""
        survey = CallSurvey(saved=[], missing=[])
        seen_ids: set[str] = set()
        for unit in units:
            follow_chains(start_chains(self.pipeline, [unit]), partial(self._survey_question, survey, seen_ids, unit))
        return survey

    def estimate_cost(self, requests: Sequence[Request]) -> CostEstimate:
        """Return the cost estimate for these requests. Its worst case includes a second ask for every one."""
        second_asks = []
        if self.model.knows_cost and self.asker.needs_second_ask(_LONGEST_UNREADABLE_REPLY):
            second_asks = [self.asker.second_ask_request(request, _LONGEST_UNREADABLE_REPLY) for request in requests]
        cost = self.model.quote(requests)
        worst_case = cost.worst_case_usd + self.model.quote(second_asks).worst_case_usd
        return CostEstimate(len(requests), cost.usd, remembers=cost.remember_calls, worst_case_usd=worst_case)

    def _survey_question(
        self, survey: CallSurvey, seen_ids: set[str], unit: WorkUnit, question: PreparedCase
    ) -> GradedAnswer | None:
        """Add one question to the survey. Return the answer with which its loop goes on, or None to end the loop."""
        call = self.prepare(question)
        is_new_id = call.id not in seen_ids
        seen_ids.add(call.id)
        depends_on_answers = question.k is None and not question.uses_vote

        if reply := self.record.saved_reply(call):
            survey.saved.append(call)
            # Grading may cost money, so it is done only where the next question depends on the grade.
            return self.record.grade_reply(call, reply) if depends_on_answers else self._placeholder

        # Placeholders can make two loops look identical, but real answers will make them differ after the first trial.
        if is_new_id or (depends_on_answers and question.trial > 0):
            survey.missing.append(call.request)

        is_long_function_loop = depends_on_answers and question.trial > MAX_MEMORY_SIZE and not self.model.takes_prompt
        if is_long_function_loop and isinstance(unit, ExperimentSeed):
            has_custom_condition = callable(unit.design.condition_spec(question.condition))
            if not has_custom_condition:
                # Each remaining trial costs one call and one write, so there is no need to simulate them.
                for steps_ahead in range(1, unit.design.trials - question.trial):
                    survey.missing.append(replace(call.request, memory_length=call.request.memory_length + steps_ahead))
                return None
        return self._placeholder

    @cached_property
    def _placeholder(self) -> GradedAnswer:
        """Return the stand-in for an answer that isn't known yet.

        It is the longest answer, graded as a success. No condition drops a success from the memory, so the estimate
        errs on the high side.
        """
        return GradedAnswer(max(self.record.task.about.choices, key=len, default="a reply of a few words"), 1)

    def _with_legacy_id(self, call: PreparedCall, question: PreparedCase, legacy: LegacyDescriptions) -> PreparedCall:
        """Return the call under the id that an old release gave it, if that release saved this very call."""
        saved = self.record.calls.get(Slot.of(question))
        if saved is None or saved.id is None or saved.id == call.id:
            return call
        agent_prompt = partial(self.asker.agent_prompt, call.request)
        for description in legacy.candidates(saved, question.case.input, question.whole_history, agent_prompt):
            if self.asker.id_with_description(call, description) == saved.id:
                return call._replace(id=saved.id)
        return call

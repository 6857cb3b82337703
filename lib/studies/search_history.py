"""This module lets an agent build a history for `find_memory`, when the user has none to give."""

from dataclasses import replace
from typing import Any

from ..conditions import NO_MEMORY
from ..errors import Stopped
from ..memory import Memory
from ..models.base import Model
from ..pipeline import PreparedCase
from ..reporting.memory_search import HOW_TO_RETRY
from ..running.chains import GradedAnswer, follow_chains, seeds_of, start_chains
from ..running.cost_estimate import CostEstimate
from ..running.saved import SavedRuns
from ..schema import designs
from ..schema.calls import Slot
from ..task import Case, Entry
from ..user_data.cases import UserLoopTask
from ..user_data.plans import FLIP_DESIGN
from ..user_data.traffic import Traffic
from .candidates import plain_format
from .study import Study, quote_together, run_together
from .vote_baseline import VOTE_SIZE


class HistoryBuilder:
    """A HistoryBuilder has the agent answer `cases` in one loop, and turns its graded answers into a history."""

    def __init__(
        self,
        model: Model,
        saved: SavedRuns,
        traffic: Traffic,
        cases: list[Case],
        default_memory: Memory,
        likeliest: bool,
        study_options: dict[str, Any],
    ) -> None:
        self._saved = saved
        self._cases = cases
        self._scale = traffic.about.scale
        self.memory = default_memory  # what the agent uses while it builds the history
        if traffic.about.choices:
            # Among a table's categories, a vote finds the right answers soonest, and has the shortest prompts.
            self.memory = replace(default_memory, size=VOTE_SIZE, use="vote", format=plain_format(model.takes_prompt))

        # A vote needs only the agent's answers with no memory. The no-memory condition asks for those all at once,
        # and the loop then reuses them, in place of waiting for one call after another.
        conditions = ["true", NO_MEMORY] if self.memory.votes else ["true"]
        design = designs.design(FLIP_DESIGN, only="loop", conditions=conditions, trials=len(cases))
        design = replace(design, name="history for a search", loop_seeds=range(1))
        # `dated=True` keeps the cases in the given order, whether or not they have dates.
        task = UserLoopTask(replace(traffic.about, online=True), cases, traffic.grade, design, dated=True)
        self._study = Study(
            model, task, design, memory=self.memory, likeliest=likeliest and not self.memory.votes, **study_options
        )
        self._study.skipped_guards = frozenset({"pilot"})
        self._study.in_search = True

    def quote(self) -> CostEstimate:
        """Estimate the calls that `build` would make, and their cost."""
        return quote_together([self._study], self._saved)

    def placeholder_history(self) -> list[Entry]:
        """Return a history of right answers, which stands in for the real one in a cost estimate."""
        return [Entry(case, case.answer, self._scale.best) for case in self._cases]

    def saved_history(self) -> list[Entry] | None:
        """Return the history from saved calls, or None if some are still to be made."""
        # A function's failed calls count as its answers. A model's are made again.
        failures_are_final = not (self._study.model.retries_failed_calls or self._saved.ask_again)
        return self._read_history(failures_are_final)

    def build(self) -> list[Entry]:
        """Make the calls that are missing, and return the history. Raise Stopped if it would be empty."""
        history = self.saved_history()
        if history is None:
            run_together([self._study], self._saved)
            history = self._read_history(failures_are_final=True)
        if history:
            return history
        lines = ["The agent gave no usable answer, so there is no history to pick memories from."]
        if calls := self._saved.parts[-1].calls:
            reply = calls[-1].reply
            lines.append(f"Its last reply was: {reply.error or reply.output}")
        raise Stopped("\n".join([*lines, HOW_TO_RETRY]))

    def _read_history(self, failures_are_final: bool) -> list[Entry] | None:
        """Return the history that the saved calls give, or None if some are missing.

        Each entry gets its real reward, whatever feedback was simulated.
        """
        runner = self._study.runner(self._saved)
        history = []

        def look_up(prepared: PreparedCase) -> GradedAnswer | None:
            graded = runner.saved_answer(prepared)
            if graded is None:
                call = runner.record.calls.get(Slot.of(prepared))
                has_failed = call is not None and call.reply.status == "failed"
                return GradedAnswer(None, None) if has_failed and failures_are_final else None
            if graded.grade is not None:
                history.append(Entry(prepared.case, graded.answer, self._scale.reward(graded.grade)))
            return graded

        true_labels_only = replace(self._study.design, loop_conditions=("true",))
        unfinished_loops = follow_chains(start_chains(runner.pipeline, seeds_of(true_labels_only)), look_up)
        return None if unfinished_loops else history

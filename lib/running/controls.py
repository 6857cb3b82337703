"""This module makes the calls of the controls, the extra calls that check a test of a Python function.

Read `analysis.controls` first. It lists the steps by name, and judges their answers. Each step asks a few of the test's
own cases, called probes, with one store and one kind of memory. The steps are grouped in phases (`CONTROL_PHASES`): one
before the test, one after it, and others that are asked only if the results so far call for them.

Throughout, `k` is the memory size whose test is being checked, or None for the agent loop.
"""

import math
from collections.abc import Iterator
from random import Random

from .. import experiments
from ..analysis.controls import (
    AFTER_TEST,
    BEFORE_WRITES,
    CONTROL_PHASES,
    CONTROLS,
    EMPTY_STORE_PROBE_CASES,
    FIELD_STEP_PREFIX,
    IF_REBUILT_STORES_DIFFER,
    IF_STORES_STILL_DIFFER,
    NULL_RESULT_PROBE_CASES,
    PROBE_CASES,
    TESTED_STORE,
    ControlStep,
)
from ..analysis.series import each_series, final_block
from ..analysis.verdicts import controls_due
from ..conditions import TRUE_AND_FLIPPED
from ..models.agent.function import FunctionModel
from ..pipeline import PreparedCase
from ..schema.calls import CONTROL_PREFIX, Slot
from ..schema.designs import block_of
from ..task import Entry
from .control_memories import memory_change
from .cost_estimate import CostEstimate
from .runner import Runner
from .scheduler import Scheduler

MIN_PROBES_PER_LOOP = 6  # this many final trials of a loop are probed before another loop's are used


class ControlRunner:
    """A control runner estimates and makes the controls' calls for one series."""

    def __init__(self, runner: Runner, scheduler: Scheduler, agent: FunctionModel, margin: float) -> None:
        self._runner = runner
        self._scheduler = scheduler
        self._agent = agent
        self._margin = margin
        self._design = runner.record.header.design
        self._task = runner.record.task
        self._test_has_run = False
        # For each k, the slots of the test whose cases the controls ask again.
        self._probes = {k: self._choose_probes(k) for k in self._sizes_to_check()}
        for slots in self._probes.values():
            runner.probe_calls |= dict.fromkeys(slots)

    def estimate_cost(self, test_is_complete: bool) -> CostEstimate:
        """Return the most that the controls can cost. For a complete test, only the phases it needs count."""
        self._test_has_run = test_is_complete
        calls = 0
        writes = 0
        for k in self._probes:
            missing_calls, stores = self._count_missing_calls(k)
            calls += missing_calls
            writes += len(stores) * self._writes_per_store(k)
        cost = self._agent.cost(calls, writes)
        return CostEstimate(
            calls, cost.usd, remembers=cost.remember_calls, at_most=calls > 0, worst_case_usd=cost.worst_case_usd
        )

    def run_before_test(self) -> None:
        """Ask the controls that must come before anything is written to a store."""
        for k in self._probes:
            self._run_phase(BEFORE_WRITES, k)

    def run_after_test(self) -> None:
        """Ask each later phase that the results so far call for, and then free the rebuilt stores."""
        self._test_has_run = True
        for k, probes in self._probes.items():
            for phase in CONTROL_PHASES:
                if phase != BEFORE_WRITES and self._steps(phase, k) and phase in self._phases_due(k):
                    self._run_phase(phase, k)
            for store_id in {self._store_id(step, probe) for step in self._steps(AFTER_TEST, k) for probe in probes}:
                self._runner.asker.release_store(store_id)

    # Which steps are asked

    def _sizes_to_check(self) -> list[int | None]:
        """Return each k at which the design compares true with flipped labels."""
        design = self._design
        sizes: list[int | None] = []
        if design.seeds and set(TRUE_AND_FLIPPED) <= set(design.conditions):
            sizes += [k for k in design.sizes if k > 0]
        if design.loop_seeds and set(TRUE_AND_FLIPPED) <= set(design.loop_conditions):
            sizes.append(None)
        return sizes

    def _phases_due(self, k: int | None) -> set[str]:
        """Return the phases that the saved results call for."""
        series = next(iter(each_series(self._runner.record.table())), None)
        return controls_due(series, k, self._margin) if series else {BEFORE_WRITES, AFTER_TEST}

    def _steps(self, phase: str, k: int | None) -> list[ControlStep]:
        """Return the steps of this phase that apply to the agent."""
        model_info = self._agent.model_info
        all_seeds_share_a_store = model_info.keeps_state and k in self._task.about.shared_sizes
        if phase in (IF_REBUILT_STORES_DIFFER, IF_STORES_STILL_DIFFER) and not all_seeds_share_a_store:
            return []  # with a store for each seed, the interval already covers random differences between stores
        user_fields = () if k is None else self._task.about.fields
        steps = []
        for control in CONTROLS:
            if not control.applies(model_info):
                continue
            for step in control.steps.get(phase, ()):
                if step.memory == "fields":  # this stands for one step for each of the user's own fields
                    steps += [
                        ControlStep(FIELD_STEP_PREFIX + name, FIELD_STEP_PREFIX + name, name) for name in user_fields
                    ]
                else:
                    steps.append(step)
        return steps

    # Which cases they ask

    def _choose_probes(self, k: int | None, skip: int = 0) -> list[Slot]:
        """Return the slots to probe: a fixed memory's first cases after `skip`, or the last trials of the loops."""
        if k is None:
            return self._choose_loop_probes()
        design = self._design
        slots = [Slot("fixed", seed, "true", k, trial) for seed in design.seeds for trial in range(design.orders)]
        return [slots[(skip + index) % len(slots)] for index in range(min(NULL_RESULT_PROBE_CASES, len(slots)))]

    def _choose_loop_probes(self) -> list[Slot]:
        """Return slots from the last block of trials, which is the block that a loop's verdict is based on."""
        design = self._design
        about = self._task.about

        def scored_block(trial: int) -> int:
            # If the loop retries a single case, each trial is a block by itself. Blocks are numbered from 1.
            return trial + 1 if about.retries else block_of(trial, design.trials)

        last_block = final_block(about, design.trials)
        final_trials = [trial for trial in range(design.trials) if scored_block(trial) == last_block]
        trials_per_loop = max(MIN_PROBES_PER_LOOP, math.ceil(NULL_RESULT_PROBE_CASES / len(design.loop_seeds)))
        slots = [
            Slot("loop", seed, "true", None, trial)
            for seed in design.loop_seeds[:NULL_RESULT_PROBE_CASES]
            for trial in final_trials[-trials_per_loop:]
        ]
        return slots[:NULL_RESULT_PROBE_CASES]

    def _probes_of_step(self, step: ControlStep, k: int | None) -> list[Slot]:
        """Return the slots of the test whose cases this step asks."""
        probes = self._probes[k]
        if step.memory == "empty":
            return probes[:EMPTY_STORE_PROBE_CASES]
        # If the test finds no effect, "same", "same again" and the steps that alter the attempts ask every probe.
        is_asked_after_null_result = step.name.startswith("same") or step.memory not in TRUE_AND_FLIPPED
        if is_asked_after_null_result:
            return probes
        # Steps such as "true 3" and "flipped 3" build a further pair of stores, and each pair gets its own cases.
        pair_number = step.name.rpartition(" ")[2]
        if pair_number.isdigit():
            return self._choose_probes(k, skip=PROBE_CASES * int(pair_number))[:PROBE_CASES]
        if self._design.stop_early and self._test_has_run and not self._agent.keeps_state:
            # The step is compared with the test, which may have stopped before it reached every probe.
            return [probe for probe in probes[:PROBE_CASES] if probe in self._runner.record.calls]
        return probes[:PROBE_CASES]

    def _store_id(self, step: ControlStep, probe: Slot) -> str:
        """Return the id of the store on which this step asks this probe."""
        if step.store == TESTED_STORE:
            return self._test_question(probe, step.memory).store_name
        all_seeds_have_one_history = step.memory == "empty" or probe.k in self._task.about.shared_sizes
        if all_seeds_have_one_history:
            return f"{step.store}/{probe.k}/"
        return f"{step.store}/{probe.k}/{probe.seed}"

    # What they cost

    def _count_missing_calls(self, k: int | None) -> tuple[int, set[str]]:
        """Return how many calls the controls may still need, and the names of the stores to be filled for them."""
        # While it is unknown which phases are needed, all are counted.
        phases_needed = self._phases_due(k) if self._test_has_run else set(CONTROL_PHASES)
        calls = 0
        stores = set()
        for phase in CONTROL_PHASES:
            if phase not in phases_needed:
                continue
            for step in self._steps(phase, k):
                missing_calls = self._count_missing_calls_of_step(step, k)
                calls += missing_calls
                if missing_calls and step.memory != "empty":
                    stores.add(step.store)
            if calls:  # their answers may call for any later phase
                phases_needed = set(CONTROL_PHASES)
        return calls, stores

    def _count_missing_calls_of_step(self, step: ControlStep, k: int | None) -> int:
        probes = self._probes_of_step(step, k)
        if k is None and not self._test_has_run:  # the loops' memories may yet change, so saved calls may not match
            return len(probes)
        return sum(
            probe._replace(condition=CONTROL_PREFIX + step.name) not in self._runner.record.calls for probe in probes
        )

    def _writes_per_store(self, k: int | None) -> int:
        """Return how many attempts are written to fill one of a step's stores, for all the seeds that are probed."""
        attempts = self._design.trials if k is None else k
        if k in self._task.about.shared_sizes:
            return attempts
        return attempts * len({probe.seed for probe in self._probes[k]})

    # Making the calls

    def _run_phase(self, phase: str, k: int | None) -> None:
        steps = self._steps(phase, k)
        # The rebuilt stores, whose names end in "twin", are used again by later steps.
        stores_to_keep = {
            self._store_id(step, probe) for step in steps if step.store.endswith("twin") for probe in self._probes[k]
        }
        group_size = _steps_asked_together(phase, len(steps))
        for start in range(0, len(steps), group_size):
            group = steps[start : start + group_size]
            questions = [question for step in group for question in self._questions(step, k)]
            is_repeat = group[0].name.endswith(("again", "after"))
            if is_repeat:
                # If requests rotate between deployments, the same order would reach the same ones and hide that noise.
                Random(group[0].name).shuffle(questions)
            self._scheduler.run(self._runner, [questions])
            for store_id in {question.store_name for question in questions} - stores_to_keep:
                self._runner.asker.release_store(store_id)

    def _questions(self, step: ControlStep, k: int | None) -> list[PreparedCase]:
        """Return the step's questions: its probes, with the step's own store and kind of memory."""
        probes = list(self._probe_questions(step, k))
        change = memory_change(step.memory, probes, self._task)
        histories: dict[str, list[Entry]] = {}  # by store id
        questions = []
        for probe in probes:
            store_id = self._store_id(step, Slot.of(probe))
            if store_id not in histories:
                histories[store_id] = change(list(probe.whole_history))
            question = probe._replace(
                condition=CONTROL_PREFIX + step.name,
                memory=change(probe.memory),
                whole_history=histories[store_id],
                store_name=store_id,
            )
            questions.append(question)
        return questions

    def _probe_questions(self, step: ControlStep, k: int | None) -> Iterator[PreparedCase]:
        """Yield the step's probes as the test asks them with true labels."""
        slots = self._probes_of_step(step, k)
        if k is not None:
            for slot in slots:
                yield self._test_question(slot, "true")
        elif step.memory == "empty":  # this may come before the loops have run, and needs only their cases
            for slot in slots:
                case = self._task.sequence(slot.seed, self._design.trials)[slot.trial]
                yield PreparedCase(*slot, case, [])
        else:
            yield from self._loop_questions(slots)

    def _test_question(self, slot: Slot, condition: str) -> PreparedCase:
        """Return the fixed-memory question that the test asks for this slot's case under this condition."""
        assert slot.k is not None
        questions = list(experiments.fixed(self._runner.pipeline, slot.seed, slot.k, condition, self._design.orders))
        return questions[slot.trial]

    def _loop_questions(self, slots: list[Slot]) -> Iterator[PreparedCase]:
        """Yield the questions that the loops asked in these slots.

        A store or a whole history is built only once for each loop, as it stood at that loop's first probe.
        """
        first_by_seed: dict[int, PreparedCase] = {}
        for slot in slots:
            call = self._runner.probe_calls.get(slot)
            if call is None:  # the loop didn't get this far
                continue
            # The loop's history has grown since, so it is cut back to the attempts that this call was given.
            question = call.question._replace(whole_history=call.question.whole_history[: call.request.memory_length])
            first = first_by_seed.setdefault(slot.seed, question)
            if self._agent.keeps_state or question.whole_history:
                question = question._replace(memory=first.memory, whole_history=first.whole_history)
            yield question


def _steps_asked_together(phase: str, step_count: int) -> int:
    """Return how many consecutive steps of a phase are sent together, case by case, as the test's conditions are."""
    if phase in (BEFORE_WRITES, AFTER_TEST):
        # These compare answers before and after a store is written, so their steps must run in order.
        return 1
    if phase == IF_STORES_STILL_DIFFER:  # each pair of stores, one with true labels and one with flipped
        return len(TRUE_AND_FLIPPED)
    return step_count

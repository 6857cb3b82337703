"""Makes the calls of the controls that `analysis.controls` lists."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import Any

from .. import experiments
from ..analysis.controls import (
    AFTER,
    BEFORE,
    CONTROLS,
    EMPTY_PROBES,
    FIELD,
    LUCKY,
    NULL_PROBES,
    ORDER,
    PROBES,
    TESTED,
    UNLIKE,
    Step,
)
from ..analysis.series import Series, each_series, final_block
from ..analysis.verdicts import controls_due
from ..conditions import PAIR, flipped
from ..models.agent.function import Function
from ..plain import text
from ..route import Question
from ..schema.calls import CONTROL, Slot
from ..schema.designs import block
from ..task import Entry
from .budget import Work
from .runner import Runner
from .scheduler import Scheduler

Place = int | None  # a memory size, or None for the loop


class Controls:
    def __init__(self, runner: Runner, scheduler: Scheduler, agent: Function, margin: float) -> None:
        design = runner.record.header.design
        self.runner, self.agent, self.design, self.margin = runner, agent, design, margin
        self.scheduler, self.task, self._tested = scheduler, runner.record.task, False
        places: list[Place] = [k for k in design.sizes if k and design.seeds and set(PAIR) <= set(design.conditions)]
        places += [None] if design.loop_seeds and set(PAIR) <= set(design.loop_conditions) else []
        self.probes = {k: self._slots(k) for k in places}
        runner.watched |= dict.fromkeys(slot for slots in self.probes.values() for slot in slots)

    def quote(self, test_is_saved: bool) -> Work:
        """All that may be needed, unless the saved calls already show which are."""
        calls = writes = 0
        self._tested = test_is_saved
        for k, slots in self.probes.items():
            due = self._due(k) if test_is_saved else None
            stores = set()
            for when in ORDER:
                before = calls
                for step in self._steps(when, k) if due is None or when in due else ():
                    saved = [self._slot(step, at) in self.runner.record.calls for at in self._asked_at(step, k)]
                    lacking = len(saved) - (sum(saved) if test_is_saved or k else 0)
                    calls += lacking
                    stores |= {step.store} if lacking and step.memory != "empty" else set()
                due = None if calls > before else due  # what these show decides what comes after
            each = 1 if k in self.task.about.shared_sizes else len({slot.seed for slot in slots})
            writes += len(stores) * each * (k or self.design.trials)
        cost = self.agent.cost(calls, writes)
        return Work(calls, cost.usd, remembers=cost.remembers, at_most=bool(calls), most=cost.most)

    def before(self) -> None:
        for k in self.probes:
            self._ask(BEFORE, k)

    def after(self) -> None:
        self._tested = True
        for k in self.probes:
            for when in ORDER[1:]:
                if self._steps(when, k) and when in self._due(k):
                    self._ask(when, k)
            for owner in {self._owner(step, at) for step in self._steps(AFTER, k) for at in self.probes[k]}:
                self.runner.asker.let_go(owner)

    def _due(self, k: Place) -> set[str]:
        series: Series | None = next(iter(each_series(self.runner.record.table())), None)
        return controls_due(series, k, self.margin) if series else {BEFORE, AFTER}

    def _steps(self, when: str, k: Place) -> list[Step]:
        card = self.agent.card
        if when in (UNLIKE, LUCKY) and not (card.keeps_state and k in self.task.about.shared_sizes):
            return []  # each seed has a store of its own, so their luck is in the interval already
        steps = [step for control in CONTROLS if control.applies(card) for step in control.steps.get(when, ())]
        fields = [Step(FIELD + name, FIELD + name, name) for name in (self.task.about.fields if k else ())]
        return [each for step in steps for each in (fields if step.memory == "fields" else [step])]

    def _ask(self, when: str, k: Place) -> None:
        steps = self._steps(when, k)
        # Steps that are compared go case by case, as the test did. Before and after are steps of their own.
        together = {BEFORE: 1, AFTER: 1, LUCKY: len(PAIR)}.get(when, len(steps))
        kept = {self._owner(step, at) for step in steps for at in self.probes[k] if step.store.endswith("twin")}
        for start in range(0, len(steps), together):
            questions = [question for step in steps[start : start + together] for question in self._questions(step, k)]
            if steps[start].name.endswith(("again", "after")):  # or a repeat could meet the very same deployments
                Random(steps[start].name).shuffle(questions)
            self.scheduler.run(self.runner, [questions])
            for owner in {question.store for question in questions} - kept:
                self.runner.asker.let_go(owner)

    def _questions(self, step: Step, k: Place) -> list[Question]:
        probes = list(self._probes(step, k))
        change = self._change(step.memory, probes)
        pasts: dict[str, list[Entry]] = {}
        questions = []
        for probe in probes:
            owner = self._owner(step, Slot.of(probe))
            if owner not in pasts:
                pasts[owner] = change(list(probe.past))
            shown = change(probe.memory)
            questions.append(
                probe._replace(condition=CONTROL + step.name, memory=shown, past=pasts[owner], store=owner)
            )
        return questions

    def _probes(self, step: Step, k: Place) -> Iterator[Question]:
        """The test's own questions under `true`. A loop's store or long list stops growing at its first probe."""
        firsts: dict[int, Question] = {}
        for at in self._asked_at(step, k):
            if k:
                yield self._in_the_test(at, "true")
            elif step.memory == "empty":
                yield Question(*at, self.task.sequence(at.seed, self.design.trials)[at.trial], [])
            elif asked := self.runner.watched.get(at):
                question = asked.question._replace(past=asked.question.past[: asked.request.held])
                first = firsts.setdefault(at.seed, question)
                frozen = self.agent.keeps_state or question.past
                yield question._replace(memory=first.memory, past=first.past) if frozen else question

    def _in_the_test(self, at: Slot, labels: str) -> Question:
        return list(experiments.fixed(self.runner.route, at.seed, at.k or 0, labels, self.design.orders))[at.trial]

    def _change(self, memory: str, probes: Sequence[Question]) -> Callable[[list[Entry]], list[Entry]]:
        if memory in ("true", "flipped", "empty"):
            return lambda past: {"true": past, "flipped": flipped(past, self.task, Random()), "empty": []}[memory]
        pasts = {id(past): past for probe in probes for past in (probe.past, probe.memory)}.values()
        entries = list({id(entry): entry for past in pasts for entry in past}.values())
        if memory in ("shifted", "renewed"):
            outputs = {text(entry.output): entry.output for entry in entries}
            if len(outputs) < 2:  # the agent may accept only outputs that it knows
                outputs |= {text(p.case.answer): p.case.answer for p in probes if p.case.answer is not None}
            # In their own order, outputs that are all different would only move along within one memory.
            outputs = dict(Random("shift").sample(list(outputs.items()), len(outputs)))
            known = [*outputs.values()]
            by = 2 if memory == "renewed" and len(known) > 2 else 1
            after = dict(zip(outputs, known[by:] + known[:by] if len(known) > 1 else ["?"], strict=False))

            def shifted(entry: Entry) -> Entry:
                return _altered(entry, "output", after[text(entry.output)])

            if memory == "shifted":
                return lambda past: flipped(list(map(shifted, past)), self.task, Random())
            return lambda past: [shifted(entry) if by == 2 else _respaced(shifted(entry)) for entry in past]
        # No value stays itself: a plain shuffle leaves enough in place for an agent that needs only one.
        held = {id(entry): getattr(entry.original, memory, None) for entry in entries}
        values = list({text(value): value for value in held.values()}.values())
        Random(memory).shuffle(values)
        dealt = dict(zip(map(text, values), values[1:] + values[:1], strict=True))
        return lambda past: [_altered(entry, memory, dealt[text(held[id(entry)])]) for entry in past]

    def _slots(self, k: Place, skip: int = 0) -> list[Slot]:
        design = self.design
        if k:
            slots = [Slot("fixed", seed, "true", k, trial) for seed in design.seeds for trial in range(design.orders)]
            return [slots[(skip + i) % len(slots)] for i in range(min(NULL_PROBES, len(slots)))]
        last, retries = final_block(self.task.about, design.trials), self.task.about.retries
        trials = [t for t in range(design.trials) if (t + 1 if retries else block(t, design.trials)) == last]
        trials = trials[-max(6, -(-NULL_PROBES // len(design.loop_seeds))) :]
        seeds = design.loop_seeds[:NULL_PROBES]
        return [Slot("loop", seed, "true", None, trial) for seed in seeds for trial in trials][:NULL_PROBES]

    def _asked_at(self, step: Step, k: Place) -> list[Slot]:
        """Each further pair of stores has cases of its own. A list is asked only what the test has asked."""
        if (pair := step.name.rpartition(" ")[2]).isdigit() and step.memory in PAIR:
            return self._slots(k, skip=PROBES * int(pair))[:PROBES]
        if step.memory == "empty":
            return self.probes[k][:EMPTY_PROBES]
        if step.name.startswith("same") or step.memory not in PAIR:
            return self.probes[k]
        saved, stopped = self.runner.record.calls, self.design.stop_early and not self.agent.keeps_state
        return [at for at in self.probes[k][:PROBES] if not (stopped and self._tested) or at in saved]

    def _owner(self, step: Step, at: Slot) -> str:
        if step.store == TESTED:
            return self._in_the_test(at, step.memory).store
        shared = step.memory == "empty" or at.k in self.task.about.shared_sizes
        return f"{step.store}/{at.k}/{'' if shared else at.seed}"

    @staticmethod
    def _slot(step: Step, at: Slot) -> Slot:
        return at._replace(condition=CONTROL + step.name)


def _respaced(entry: Entry) -> Entry:
    """Makes an attempt new where no third output is left for that."""
    if not isinstance(entry.input, str):
        return entry
    spaced = f"{entry.input} "
    return _altered(entry, "input", spaced)._replace(case=replace(entry.case, input=spaced))


def _altered(entry: Entry, field: str, value: Any) -> Entry:
    attempt = (entry.original or entry.attempt()).relabelled(entry.original.reward if entry.original else entry.reward)
    setattr(attempt, field, value)
    return Entry(entry.case, attempt.output, entry.reward, attempt)

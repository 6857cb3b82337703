"""A study: one model, on one task, under one design and template. Everything that makes calls builds one."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ..common import designs
from ..common.calls import Slot, setup
from ..common.designs import MARGIN, Design
from ..common.rows import Header
from ..common.secrets import hidden
from ..conditions import PERFECT, Feedback
from ..errors import BadInput, Stopped, brief_interrupt
from ..memory import Memory
from ..models import open_model
from ..models.base import Model
from ..models.cost import Budget
from ..prompts import DEFAULT, Template, template_for
from ..routing import Routing
from ..running.asker import Asker
from ..running.asking import Asking
from ..running.budget import Allowance, Work
from ..running.guards import GUARDS, Guards
from ..running.record import Record, new_header
from ..running.runner import Runner
from ..running.stages import Stages
from ..running.walk import Walk, seeds_of
from ..storage import store, table
from ..storage.format1 import Part
from ..task import Task

AnyModel = str | Model | Callable[..., Any]


def shelved(out: str | Path | None) -> list[Part]:
    return list(store.read(None if out is None else Path(out).expanduser()))


class Study:
    """Without `out`, nothing is saved.

    `template` may be the name of a format. A `memory` picks what each case is shown of its past; without one it sees
    all. `feedback` is for the loop. `cap` is the most dollars that the folder may ever spend, until it is given
    another. `override` names guards that should only warn. `stop_early` runs the headline alone, seed by seed, until
    its verdict is settled at this `margin`. Studies that are given one `shelf`, from `shelved`, share their calls and
    their cap even without a folder. The `model_options` are those of `models.open_model`.
    """

    def __init__(
        self,
        model: AnyModel,
        task: Task | None = None,
        design: str | Design = "balanced",
        template: Template | str | None = None,
        *,
        out: str | Path | None = None,
        memory: Memory | None = None,
        feedback: Feedback = PERFECT,
        cap: float | None = None,
        override: Iterable[str] = (),
        stop_early: bool = False,
        margin: float = MARGIN,
        shelf: list[Part] | None = None,
        **model_options: Any,
    ) -> None:
        designs.check_margin(margin)
        self.task, self.margin, self.cap, self._shelf = task or Routing(), margin, cap, shelf
        self.design = designs.stopping_early(designs.design(design)) if stop_early else designs.design(design)
        self.folder = None if out is None else Path(out).expanduser()
        self.override = tuple(sorted({override} if isinstance(override, str) else set(override)))
        if unknown := [name for name in self.override if name not in GUARDS]:
            raise BadInput(f"There is no {unknown[0]!r} check to override. Choose from {', '.join(GUARDS)}.")
        if cap is not None and not (isinstance(cap, int | float) and cap >= 0):
            raise BadInput(f"The cap must be a number of dollars, 0 or more, not {cap}.")
        self.model = open_model(model, self.task.about.choices, self.design.readout, **model_options)
        self.memory, self.feedback = memory, feedback
        if not isinstance(memory, Memory | None) or not isinstance(feedback, Feedback):
            raise BadInput("memory= takes a Memory, such as Memory(keep='successes'), and feedback= a Feedback.")
        if memory and self.model.keeps_state:
            raise BadInput("Give memory=, or a store of your own with new_memory= and remember=, but not both.")
        if memory and memory.format != DEFAULT and self.model.speaks:
            if template not in (None, memory.format):
                raise BadInput("Give the format in the memory or as template=, not both.")
            template = memory.format
        most = self.design.orders + max(self.design.sizes)
        if type(self.task).history is Task.history and any(
            len(self.task.questions(seed, most)) < most for seed in self.design.seeds[:1]
        ):
            raise BadInput(
                f"A seed needs {most} cases, so that none that is tested is in its memory too. Ask for fewer."
            )
        self.use(template)

    def use(self, template: Template | str | None) -> None:
        """Takes another template, if the model can."""
        if template is not None and not self.model.speaks:
            raise BadInput("A function is handed the memory itself and writes its own prompt, so it takes no template.")
        self.template = template_for(self.task.about, template) if self.model.speaks else None
        if self.template and self.template.opening and not self.model.opens_replies:
            raise BadInput(f"This format begins the reply, and {self.model.name} can't go on from a begun reply.")

    def quote(self, *, pilot_only: bool = False, ask_again: bool = False) -> Work:
        """The `calls` that `run` would make and their likely cost in `usd`. Needs no key, and changes nothing."""
        return self._stages(ask_again).quote(pilot_only)

    def run(self, *, pilot_only: bool = False, ask_again: bool = False, replan: bool = False) -> pd.DataFrame:
        """Make the calls that the folder still lacks, and return all that it holds of this series.

        `pilot_only` stops after the first few calls. `ask_again` repeats the saved calls that gave no answer.
        `replan` makes this design's seeds the planned ones, though others were planned before; the report says so.
        """
        with self._running(ask_again, replan) as stages:
            try:
                stages[-1].run(pilot_only)
            except Stopped:
                if self.model.card == stages[-1].record.header.card:
                    raise
                # The model has given up a default that its server rejects, and so is another series.
                stages.append(self._stages(ask_again, replan))
                stages[-1].run(pilot_only)
        return stages[-1].record.table()

    @contextmanager
    def asking(self) -> Iterator[Asking]:
        """Gives `ask(prompt)`, for a loop of your own. Its calls are saved and capped, and `run` reuses them."""
        if not self.template:
            raise BadInput("A function writes its own prompt, so call it yourself.")
        with self._running() as stages:
            yield Asking(stages[-1].runner, self.design)

    def saved(self) -> pd.DataFrame:
        """The saved calls that this very design holds, as if no others had been planned. It makes none."""
        stages = self._stages()
        if self.design.own_conditions:  # which are refused if they no longer show what was saved
            stages.runner.survey(seeds_of(self.design))
        return table.within(self.design, stages.record.earlier)

    @contextmanager
    def _running(self, ask_again: bool = False, replan: bool = False) -> Iterator[list[Stages]]:
        with store.locked(self.folder):
            stages = [self._stages(ask_again, replan)]
            store.keep_cap(self.folder, self.cap)
            try:
                try:
                    yield stages
                finally:
                    self.model.release()
                    if self._shelf is not None:
                        self._shelf += [each.part for each in stages]
            except (BadInput, Stopped) as error:
                if (safe := hidden(str(error))) != str(error):
                    error.args, error.__cause__ = (safe,), None
                if isinstance(error, Stopped):
                    self._explain(error, stages[-1].record.table())
                raise
            except Exception as error:  # from the user's embed=, say
                if hidden(words := repr(error)) != words:
                    raise BadInput(hidden(words)) from None
                raise
            except KeyboardInterrupt as interrupt:
                if self.folder:
                    brief_interrupt(interrupt, f"Interrupted. Finished calls are saved{self._going_on(quoted=False)}")
                raise

    def _explain(self, stop: Stopped, results: pd.DataFrame) -> None:
        stop.results = results
        if self.folder is None:
            stop.add_note("Without out= nothing is saved, but this error's .results has the calls made.")
        elif self.folder.exists():
            stop.args = (f"{stop}\nThe calls so far are saved in {self.folder}{self._going_on(quoted=not stop.guard)}",)

    def _going_on(self, quoted: bool) -> str:
        if "run" in self.model.settings and not self.model.speaks:
            return ". But without version= nothing says that a rerun has the same agent, so it pays for all again."
        words = "; the same run goes on from there"
        words += ", and builds the agent's stores again" * self.model.keeps_state
        with suppress(BadInput):
            words += f": {self.quote()}" if quoted else ""
        return f"{words}."

    def _stages(self, ask_again: bool = False, replan: bool = False) -> Stages:
        parts = shelved(self.folder) if self._shelf is None else self._shelf
        answered = [part for part in parts if any(call.reply.status != "failed" for call in part.calls)]
        replies = (call.reply for part in parts if part.header.card.name == self.model.name for call in part.calls)
        self.model.resume([p.header.card for p in answered if p.header.about.name == self.task.about.name], replies)
        cap = store.cap(self.folder, parts) if self.cap is None else self.cap
        if cap is not None and cap < math.inf and not (self.model.free or self.model.priced):
            raise BadInput(
                f"The cap of ${cap:g} needs the price of {self.model.name}: give --price IN,OUT (0,0 if it is free), "
                "or for a function cost_per_call=. A cap of inf lifts it."
            )
        chosen = {"memory": self.memory, "feedback": None if self.feedback == PERFECT else self.feedback}
        about = replace(self.task.about, **{name: repr(value) for name, value in chosen.items() if value})  # type: ignore[arg-type]
        header = new_header(self.model.card, about, self.design, self.template or "own")
        header = replace(header, overrides=self.override, cap=cap, replans=replan)
        walk, asker = (
            Walk(self.task, self.memory, self.feedback),
            Asker(self.model, self.task, self.template, self.memory),
        )

        def runner_of(series: str) -> Runner:
            record = Record(self.task, replace(header, series=series), self.folder, parts, asker.former_id, ask_again)
            return Runner(self.model, walk, asker, record, Allowance(Budget(cap, record.spent, record.writer.book)))

        runner = self._in_its_series(header, parts, runner_of)
        served_by = {call.reply.served_by for call in runner.record.calls.values() if call.reply.served_by}
        return Stages(runner, self.design, Guards(self.model.guards, self.override, served_by), self.margin)

    def _in_its_series(self, header: Header, parts: Sequence[Part], runner_of: Callable[[str], Runner]) -> Runner:
        """The saved one with this setup; or with this setup but for the data's fingerprint, and these very calls."""
        setups = [(h.series, setup(h.card, h.design.name, h.template, h.about)) for h, _, _ in reversed(parts)]
        ours = setup(header.card, header.design.name, header.template, header.about)
        if same := [series for series, saved in setups if saved == ours]:
            return runner_of(same[0])
        for series in dict.fromkeys(series for series, saved in setups if saved | {"data": ours["data"]} == ours):
            runner = runner_of(series)
            found = {Slot.of(asked.question): asked for asked in runner.survey(seeds_of(self.design))[0]}
            calls = [call for slot, call in runner.record.calls.items() if self.design.holds(slot)]
            calls = [call for call in calls if call.id and call.reply.status != "failed"]
            if any(call.memory for call in calls) and all(
                call.slot in found and found[call.slot].memory == call.memory for call in calls
            ):
                return runner
        return runner_of(header.series)


def run(
    model: AnyModel,
    design: str | Design = "balanced",
    out: str | Path | None = None,
    *,
    task: Task | None = None,
    template: Template | str | None = None,
    cap: float | None = None,
    override: Iterable[str] = (),
    pilot_only: bool = False,
    ask_again: bool = False,
    replan: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Make the calls that `out` still lacks, and return all it holds for this model, design, task and template.

    `Study` and its `run` explain the arguments. The `options` are `memory`, `stop_early`, `margin`, and the model's:
    `readout`, `settings`, `thinking`, `base_url`, `price` and `concurrency`.
    """
    study = Study(model, task, design, template, out=out, cap=cap, override=override, **options)
    return study.run(pilot_only=pilot_only, ask_again=ask_again, replan=replan)


def dry_run(
    model: AnyModel,
    design: str | Design = "balanced",
    out: str | Path | None = None,
    *,
    task: Task | None = None,
    template: Template | str | None = None,
    cap: float | None = None,
    override: Iterable[str] = (),
    pilot_only: bool = False,
    ask_again: bool = False,
    **options: Any,
) -> Work:
    """The `calls` that `run` would make and their likely cost in `usd`. Needs no key, and changes nothing."""
    study = Study(model, task, design, template, out=out, cap=cap, override=override, **options)
    return study.quote(pilot_only=pilot_only, ask_again=ask_again)

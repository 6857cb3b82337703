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
from ..prompts import DEFAULT, Template, template_for
from ..routing import Routing
from ..running.asker import Asker
from ..running.asking import Asking
from ..running.budget import Work
from ..running.guards import GUARDS
from ..running.record import Record, new_header
from ..running.runner import Runner
from ..running.stages import Stages
from ..running.walk import Walk, seeds_of
from ..storage import store, table
from ..storage.format1 import Part
from ..task import Task

AnyModel = str | Model | Callable[..., Any]
HOW = ("pilot_only", "ask_again", "replan")  # the options of `Study.run`


def shelved(out: str | Path | None) -> list[Part]:
    return list(store.read(None if out is None else Path(out).expanduser()))


def take(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """Removes those of these options that were given, and returns them."""
    return {name: options.pop(name) for name in names if name in options}


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


class Study:
    """Without `out`, nothing is saved.

    `template` may be the name of a format. A `memory` picks what each case is shown of its past; without one it sees
    all. `feedback` is for the loop. `cap` is the most dollars that the folder may ever spend, until it is given
    another. `override` names guards that should only warn. `stop_early` runs the headline alone, seed by seed, until
    its verdict is settled at this `margin`. Studies that are given one `shelf`, from `shelved`, share their calls and
    their cap even without a folder. The `model_options` are those of `models.open_model`.
    """

    unguarded: frozenset[str] = frozenset()  # checks that are left out altogether
    latest: Record  # of its latest run, which still has the outputs that can't be saved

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
        usual_history = type(self.task).history is Task.history
        if usual_history and self.design.seeds and len(self.task.questions(self.design.seeds[0], most)) < most:
            raise BadInput(f"A seed needs {most} cases, so that its memory holds none that is tested. Ask for fewer.")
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
        return Stages(self.runner(ask_again), self.margin).quote(pilot_only)

    def run(self, *, pilot_only: bool = False, ask_again: bool = False, replan: bool = False) -> pd.DataFrame:
        """Make the calls that the folder still lacks, and return all that it holds of this series.

        `pilot_only` stops after the first few calls. `ask_again` repeats the saved calls that gave no answer.
        `replan` makes this design's seeds the planned ones, though others were planned before; the report says so.
        """
        with self._running(ask_again, replan) as stages:
            try:
                stages.run(pilot_only)
                return stages.record.table()
            except Stopped:
                if self.model.card == stages.record.header.card:
                    raise
        # The model has given up a default that its server rejects, and so is another series.
        with self._running(ask_again, replan) as stages:
            stages.run(pilot_only)
        return stages.record.table()

    @contextmanager
    def asking(self) -> Iterator[Asking]:
        """Gives `ask(prompt)`, for a loop of your own. Its calls are saved and capped, and `run` reuses them."""
        if not self.template:
            raise BadInput("A function writes its own prompt, so call it yourself.")
        with self._running() as stages:
            yield Asking(stages.runner, self.design)

    def saved(self) -> pd.DataFrame:
        """The saved calls that this very design holds, as if no others had been planned. It makes none."""
        runner = self.runner()
        if self.design.own_conditions:  # which are refused if they no longer show what was saved
            runner.survey(seeds_of(self.design))
        return table.within(self.design, runner.record.earlier)

    @contextmanager
    def _running(self, ask_again: bool = False, replan: bool = False) -> Iterator[Stages]:
        with store.locked(self.folder):
            runner = self.runner(ask_again, replan)
            record = self.latest = runner.record
            store.keep_cap(self.folder, self.cap)
            try:
                try:
                    yield Stages(runner, self.margin)
                finally:
                    self.model.release()
                    if self._shelf is not None:
                        self._shelf.append(Part(record.header, record.added, runner.budget.spent - record.spent))
            except (BadInput, Stopped) as error:
                if (safe := hidden(str(error))) != str(error):
                    error.args, error.__cause__ = (safe,), None
                if isinstance(error, Stopped):
                    self._explain(error, record.table())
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
        if quoted and self._shelf is None:  # else the quote would be of one study among several
            with suppress(BadInput):
                words += f": {self.quote()}"
        return f"{words}."

    def runner(self, ask_again: bool = False, replan: bool = False) -> Runner:
        """On what is saved now."""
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
        runner = self._in_its_series(header, parts, ask_again)
        runner.guards.wanted = set(runner.guards.wanted) - self.unguarded
        return runner

    def _in_its_series(self, header: Header, parts: Sequence[Part], ask_again: bool) -> Runner:
        """The saved one with this setup; or with this setup but for the data's fingerprint, and these very calls."""
        walk = Walk(self.task, self.memory, self.feedback)
        asker = Asker(self.model, self.task, self.template, self.memory)

        def runner_of(series: str) -> Runner:
            record = Record(self.task, replace(header, series=series), self.folder, parts, asker.former_id, ask_again)
            return Runner(self.model, walk, asker, record)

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

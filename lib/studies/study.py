"""A study: one model, on one task, under one design and template. Everything that makes calls builds one."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ..conditions import PERFECT, Feedback
from ..errors import BadInput, Stopped, brief_interrupt, without_secrets
from ..memory import Memory
from ..memory.embedding import Embedder, same_signature
from ..models import open_model
from ..models.base import Model
from ..plain import gc_paused, text
from ..prompts import DEFAULT, Template, template_for
from ..route import Route
from ..routing import Routing
from ..running.asker import Asker
from ..running.asking import Asking
from ..running.budget import Work
from ..running.guards import GUARDS
from ..running.record import Record, new_header
from ..running.runner import Runner
from ..running.saved import SavedRuns, folder_of
from ..running.scheduler import Scheduler
from ..running.stages import Stages, run_stages
from ..running.walk import seeds_of
from ..schema import designs
from ..schema.calls import Slot
from ..schema.designs import MARGIN, Design
from ..schema.rows import Header
from ..storage import migration, results_folder, table
from ..task import Task

AnyModel = str | Model | Callable[..., Any]
HOW = ("pilot_only", "ask_again", "replan")  # the options of `Study.run`
SIGNATURE_TEXTS = 16  # of a task's cases, by whose vectors an embedder is known


def take(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """Removes those of these options that were given, and returns them."""
    return {name: options.pop(name) for name in names if name in options}


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def check_memory(memory: object, feedback: object = PERFECT) -> None:
    if not isinstance(memory, Memory | None):
        raise BadInput(f"memory= takes a Memory, such as Memory(keep='successes'), not a {type(memory).__name__}.")
    if not isinstance(feedback, Feedback):
        raise BadInput(f"feedback= takes a Feedback, such as Feedback(rated=0.2), not {feedback!r}.")


class Study:
    """Without `out`, nothing is saved.

    `template` may be the name of a format. `memory`, `feedback`, `pick` and `likeliest` set up the Route by which each
    case is shown its past. `cap` is the most dollars that the folder may ever spend, until it is given another.
    `override` names guards that should only warn. `stop_early` runs the headline alone, seed by seed, until its verdict
    is settled at this `margin`. The `model_options` are those of `models.open_model`.
    """

    unguarded: frozenset[str] = frozenset()  # checks that are left out altogether
    in_search = False
    _embedded = False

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
        pick: str = "recent",
        likeliest: bool = False,
        **model_options: Any,
    ) -> None:
        designs.check_margin(margin)
        self.task, self.margin, self.cap = task or Routing(), margin, cap
        self.design = designs.stopping_early(designs.design(design)) if stop_early else designs.design(design)
        self.folder = folder_of(out)
        self.override = tuple(sorted({override} if isinstance(override, str) else set(override)))
        if unknown := [name for name in self.override if name not in GUARDS]:
            raise BadInput(f"There is no {unknown[0]!r} check to override. Choose from {', '.join(GUARDS)}.")
        if cap is not None and not (isinstance(cap, int | float) and cap >= 0):
            raise BadInput(f"The cap must be a number of dollars, 0 or more, not {cap}.")
        self.model = open_model(model, self.task.about.choices, self.design.readout, **model_options)
        check_memory(memory, feedback)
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
        self.route = Route(
            self.task, memory, feedback, pick=pick, recalls_itself=not self.model.speaks, likeliest=likeliest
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
        return quote_together([self], SavedRuns(self.folder, self.cap, ask_again, self.model.name), pilot_only)

    def run(self, *, pilot_only: bool = False, ask_again: bool = False, replan: bool = False) -> pd.DataFrame:
        """Make the calls that the folder still lacks, and return all that it holds of this series.

        `pilot_only` stops after the first few calls. `ask_again` repeats the saved calls that gave no answer.
        `replan` makes this design's seeds the planned ones, though others were planned before; the report says so.
        """
        with SavedRuns.locked(self.folder, self.cap, ask_again) as saved:
            (runner,) = run_together([self], saved, pilot_only, replan)
        return runner.record.table()

    @contextmanager
    def asking(self) -> Iterator[Asking]:
        """Gives `ask(prompt)`, for a loop of your own. Its calls are saved and capped, and `run` reuses them."""
        if not self.template:
            raise BadInput("A function writes its own prompt, so call it yourself.")
        with SavedRuns.locked(self.folder, self.cap) as saved, _running([self], saved) as (stages,):
            saved.paying = stages.record.header
            yield Asking(stages.runner, stages.scheduler, self.design)

    def saved(self, runs: SavedRuns | None = None) -> pd.DataFrame:
        """The saved calls that this very design holds, as if no others had been planned. It makes none."""
        runner = self.runner(runs or SavedRuns(self.folder, self.cap, model=self.model.name))
        if self.design.own_conditions:  # which are refused if they no longer show what was saved
            runner.survey(seeds_of(self.design))
        return table.within(self.design, runner.record.earlier)

    def runner(self, saved: SavedRuns, replan: bool = False) -> Runner:
        parts, route = saved.parts, self.route
        answered = [part for part in parts if any(call.reply.status != "failed" for call in part.calls)]
        replies = (call.reply for part in parts if part.header.card.name == self.model.name for call in part.calls)
        self.model.resume([p.header.card for p in answered if p.header.about.name == self.task.about.name], replies)
        if saved.cap is not None and saved.cap < math.inf and not (self.model.free or self.model.priced):
            raise BadInput(
                f"The cap of ${saved.cap:g} needs the price of {self.model.name}: give --price IN,OUT (0,0 if it is "
                "free), or for a function cost_per_call=. A cap of inf lifts it."
            )
        header = new_header(
            *(self.model.card, self.task.about, self.design, self.template or "own"),
            overrides=self.override,
            cap=saved.cap,
            replans=replan,
            memory=route.memory,
            feedback=route.feedback,
            embedder=self._signature(saved),
            likeliest=route.likeliest,
        )
        runner = self._in_its_series(header, saved)
        runner.guards.wanted = set(runner.guards.wanted) - self.unguarded
        return runner

    def _signature(self, saved: SavedRuns) -> tuple[float, ...]:
        """Tells the memory's embedder by its vectors. If a saved run had this embedder, its signature goes on."""
        memory = self.route.memory
        if not (memory and memory.compares_texts and isinstance(memory.embed, Embedder)):
            return ()
        self._embed_cases(memory.embed)
        ours = memory.embed.signature([text(case.input) for case in self.task.sample(SIGNATURE_TEXTS)])
        return next((part.header.embedder for part in saved.parts if same_signature(part.header.embedder, ours)), ours)

    def _embed_cases(self, embedder: Embedder) -> None:
        """Embeds them ahead, once, since a batch is far quicker than a text for each question."""
        if not self._embedded:
            cases = [case for seed in self.design.seeds for case in self.task.questions(seed, self.design.orders)]
            cases += [case for seed in self.design.loop_seeds for case in self.task.sequence(seed, self.design.trials)]
            embedder(list({text(case.input): None for case in cases}))
            self._embedded = True

    def _in_its_series(self, header: Header, saved: SavedRuns) -> Runner:
        """That is the saved series with this setup, or an old one that holds these very calls, or else a new one."""
        asker = Asker(self.model, self.task, self.template)

        def runner_of(series: str) -> Runner:
            return Runner(self.model, self.route, asker, Record(self.task, replace(header, series=series), saved))

        earlier = list({part.header.run: part.header for part in reversed(saved.parts)}.values())
        for run in earlier:
            if (
                run.design.name == header.design.name
                and run.setup == header.setup
                and not migration.picked_otherwise(run)
            ):
                return runner_of(run.series)
        for series in dict.fromkeys(run.series for run in earlier if migration.may_continue(run, header)):
            if _holds_these_calls(runner := runner_of(series)):
                return runner
        return runner_of(header.series)


@gc_paused()
def quote_together(studies: Sequence[Study], saved: SavedRuns, pilot_only: bool = False) -> Work:
    return sum((stages.quote(pilot_only) for stages in _stages(studies, saved)), Work())


def run_together(
    studies: Sequence[Study], saved: SavedRuns, pilot_only: bool = False, replan: bool = False
) -> list[Runner]:
    """Runs studies of one Model under one cap. Where they have a seed in common, its arms are asked together."""
    with _running(studies, saved, replan) as every:
        try:
            run_stages(every, pilot_only)
            return [stages.runner for stages in every]
        except Stopped:
            if studies[0].model.card == every[0].record.header.card:
                raise
    # The model has given up a default that its server rejects, and so is another series.
    with _running(studies, saved, replan) as every:
        run_stages(every, pilot_only)
    return [stages.runner for stages in every]


def _stages(studies: Sequence[Study], saved: SavedRuns, replan: bool = False) -> list[Stages]:
    scheduler = Scheduler(studies[0].model, saved)
    scheduler.stops_at_outage = studies[0].in_search and not studies[0].model.retried
    return [Stages(study.runner(saved, replan), scheduler, study.margin) for study in studies]


@contextmanager
def _running(studies: Sequence[Study], saved: SavedRuns, replan: bool = False) -> Iterator[list[Stages]]:
    """Lets the model go afterwards, and says of any stop how to go on."""
    every, study = _stages(studies, saved, replan), studies[0]
    results_folder.keep_cap(saved.folder, study.cap)
    try:
        try:
            with without_secrets():
                yield every
        finally:
            study.model.release()
    except Stopped as stop:
        stop.results = table.tabulate(part for stages in every for part in stages.record.parts)
        if saved.folder is None:
            stop.add_note("Without out= nothing is saved, but this error's .results has the calls made.")
        elif saved.folder.exists():
            quoted = study.folder is not None and not stop.guard  # else it is one study among several
            stop.args = (f"{stop}\nThe calls so far are saved in {saved.folder}{_going_on(study, quoted)}",)
        raise
    except KeyboardInterrupt as interrupt:
        if saved.folder:
            brief_interrupt(interrupt, f"Interrupted. Finished calls are saved{_going_on(study, quoted=False)}")
        raise


def _going_on(study: Study, quoted: bool) -> str:
    if "run" in study.model.settings and not study.model.speaks:
        return ". But without version= nothing says that a rerun has the same agent, so it pays for all again."
    words = "; the same run goes on from there"
    if study.model.keeps_state:
        words += ", and builds the agent's stores again"
    if quoted:
        with suppress(BadInput):
            words += f": {study.quote()}"
    return f"{words}."


def _holds_these_calls(runner: Runner) -> bool:
    design = runner.record.header.design
    found = {Slot.of(asked.question): asked.id for asked in runner.survey(seeds_of(design))[0]}
    calls = [call for slot, call in runner.record.calls.items() if design.holds(slot)]
    calls = [call for call in calls if call.id and call.reply.status != "failed"]
    return any(call.memory for call in calls) and all(found.get(call.slot) == call.id for call in calls)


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

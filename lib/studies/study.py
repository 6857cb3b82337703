"""This module defines `Study`, through which every experiment makes its calls, and the functions that run studies."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ..conditions import PERFECT_FEEDBACK, Feedback
from ..conversions import gc_paused, to_text
from ..errors import BadInput, Stopped, redacting_errors, shorten_interrupt
from ..memory import Memory
from ..memory.embedding import Embedder, same_signature
from ..models import open_model
from ..models.base import Model
from ..pipeline import Pipeline
from ..prompts import DEFAULT_FORMAT, Template, template_for
from ..routing import Routing
from ..running.asker import Asker
from ..running.chains import seeds_of
from ..running.cost_estimate import CostEstimate
from ..running.guards import GUARDS
from ..running.prompt_session import PromptSession
from ..running.record import SeriesRecord, new_header
from ..running.runner import Runner
from ..running.saved import SavedRuns, folder_of
from ..running.scheduler import Scheduler
from ..running.steps import RunSteps, run_steps
from ..schema import designs
from ..schema.calls import Slot
from ..schema.designs import DEFAULT_MARGIN, Design
from ..schema.rows import RunHeader
from ..storage import migration, results_folder, table
from ..task import Task

AnyModel = str | Model | Callable[..., Any]  # a spec such as "hf:NAME", an opened model, or an agent function
SIGNATURE_TEXTS = 16  # an embedder is identified by its vectors for this many of the task's cases


def pop_options(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove the named options from `options`, and return those that were there."""
    return {name: options.pop(name) for name in names if name in options}


def without_none(**options: Any) -> dict[str, Any]:
    """Return the options whose value is not None."""
    return {name: value for name, value in options.items() if value is not None}


def check_memory(memory: object) -> None:
    """Raise BadInput unless the argument `memory=` is a Memory or None."""
    if not isinstance(memory, Memory | None):
        raise BadInput(f"memory= takes a Memory, such as Memory(keep='successes'), not a {type(memory).__name__}.")


def check_feedback(feedback: object) -> None:
    """Raise BadInput unless the argument `feedback=` is a Feedback."""
    if not isinstance(feedback, Feedback):
        raise BadInput(f"feedback= takes a Feedback, such as Feedback(rated=0.2), not {feedback!r}.")


class Study:
    """A Study is one model on one task, under one design and one prompt template. Building it makes no call.

    Args:
        model: A spec such as "hf:HuggingFaceTB/SmolLM3-3B", or a function of (input, memory).
        task: What the model is asked. The default is the routing task.
        design: The seeds, memory sizes and conditions: "quick", "balanced", "published" or a result of `design()`.
        template: How a memory is written into the prompt: a format's name, or a Template.
        out: The folder in which calls are saved. Without it, nothing is saved.
        memory: The rule that picks the past attempts for each case.
        feedback: Simulates users who rate only some attempts, or rate some wrongly.
        cap: The spending cap: the most dollars that all runs in `out` may spend together. The folder remembers it.
        override: The names of checks that should only warn, and not stop the run, such as "pilot".
        stop_early: Run only the main result, one seed at a time, until its verdict is settled.
        margin: The largest gap, in points, that counts as too small to matter.
        pick: How attempts are picked from a long history when there is no `memory`.
        likeliest: Score only the model's most probable answer, as a program that uses the model would.
        **model_options: The options of the model or function, such as `base_url`. See `models.open_model`.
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
        feedback: Feedback = PERFECT_FEEDBACK,
        cap: float | None = None,
        override: Iterable[str] = (),
        stop_early: bool = False,
        margin: float = DEFAULT_MARGIN,
        pick: str = "recent",
        likeliest: bool = False,
        **model_options: Any,
    ) -> None:
        designs.check_margin(margin)
        self.margin = margin
        self.task = task or Routing()
        self.design = designs.design(design)
        if stop_early:
            self.design = designs.with_early_stopping(self.design)
        self.folder = folder_of(out)
        self.override = _checked_overrides(override)
        if cap is not None and not (isinstance(cap, int | float) and cap >= 0):
            raise BadInput(f"The spending cap must be a number of dollars, 0 or more, not {cap}.")
        self.cap = cap
        self.model = open_model(model, self.task.about.choices, self.design.readout, **model_options)

        check_memory(memory)
        check_feedback(feedback)
        if memory and self.model.keeps_state:
            raise BadInput("Give memory=, or a store of your own with new_memory= and remember=, but not both.")
        if memory and memory.format != DEFAULT_FORMAT and self.model.takes_prompt:
            if template not in (None, memory.format):
                raise BadInput("Give the format in the memory or as template=, not both.")
            template = memory.format
        self._check_enough_cases()
        self.pipeline = Pipeline(
            self.task, memory, feedback, pick=pick, agent_recalls=not self.model.takes_prompt, likeliest=likeliest
        )
        self.set_template(template)

        self.skipped_guards: frozenset[str] = frozenset()  # checks that aren't made; overridden ones still warn
        self.in_search = False  # a search stops when a function keeps failing, since that would skew its ranking
        self._cases_embedded = False

    def set_template(self, template: Template | str | None) -> None:
        """Set the prompt template. Raise BadInput if the model can't use it."""
        if not self.model.takes_prompt:
            if template is not None:
                raise BadInput(
                    "A function is given the memory itself and writes its own prompt, so it takes no template. To use "
                    "one inside it, call template.render(task, memory, input)."
                )
            self.template: Template | None = None
            return
        self.template = template_for(self.task.about, template)
        if self.template.opening and not self.model.continues_prefill:
            raise BadInput(
                f"This format writes the start of the model's reply (a prefill), which {self.model.name} can't "
                "continue. Choose another format."
            )

    def quote(self, *, pilot_only: bool = False, ask_again: bool = False) -> CostEstimate:
        """Estimate the `calls` that `run` would make, and their cost in `usd`. It needs no key, and saves nothing."""
        return quote_together([self], SavedRuns(self.folder, self.cap, ask_again, self.model.name), pilot_only)

    def run(self, *, pilot_only: bool = False, ask_again: bool = False, replan: bool = False) -> pd.DataFrame:
        """Make the calls that the folder still lacks, and return a table of all its calls with these settings.

        Args:
            pilot_only: Stop after the first few calls, which show whether the model's replies can be read.
            ask_again: Repeat the saved calls that gave no usable answer.
            replan: Base the main result on this design's seeds, though an earlier run planned others. The report says
                that the plan was changed.
        """
        with SavedRuns.open_locked(self.folder, self.cap, ask_again) as saved:
            (runner,) = run_together([self], saved, pilot_only, replan)
        return runner.record.table()

    @contextmanager
    def asking(self) -> Iterator[PromptSession]:
        """Yield a function `ask(prompt)` for a loop of your own. Its calls are saved, capped and reused by `run`."""
        if not self.template:
            raise BadInput("asking() is for a language model. A function writes its own prompt, so call it yourself.")
        with SavedRuns.open_locked(self.folder, self.cap) as saved, _running([self], saved) as (steps,):
            saved.paying_run = steps.record.header
            yield PromptSession(steps.runner, steps.scheduler, self.design)

    def saved(self, runs: SavedRuns | None = None) -> pd.DataFrame:
        """Return the saved calls that belong to this design, as if no others had been planned. It makes no call."""
        runner = self.runner(runs or SavedRuns(self.folder, self.cap, model=self.model.name))
        if self.design.custom_conditions:
            # This raises if a user's condition function now gives other memories than those that were saved.
            runner.survey(seeds_of(self.design))
        return table.tabulate_design(self.design, runner.record.earlier_parts)

    def runner(self, saved: SavedRuns, replan: bool = False) -> Runner:
        """Return the Runner that continues this study from the `saved` runs."""
        self._resume_model(saved)
        has_cap = saved.cap is not None and saved.cap < math.inf
        if has_cap and not (self.model.free or self.model.knows_cost):
            raise BadInput(
                f"The spending cap of ${saved.cap:g} needs the price of {self.model.name}. Give --price IN,OUT in "
                "dollars per million tokens (0,0 if it is free), or cost_per_call= for a function. To remove the cap, "
                "set it to inf."
            )
        header = new_header(
            self.model.model_info,
            self.task.about,
            self.design,
            self.template or "own",  # "own" is saved for a function, which writes its own prompt
            overrides=self.override,
            cap=saved.cap,
            replans=replan,
            memory=self.pipeline.memory,
            feedback=self.pipeline.feedback,
            embedder=self._embedder_signature(saved),
            likeliest=self.pipeline.likeliest,
        )
        runner = self._runner_in_matching_series(header, saved)
        runner.guards.wanted = set(runner.guards.wanted) - self.skipped_guards
        return runner

    def _check_enough_cases(self) -> None:
        """Raise BadInput if a task that builds memories from its own cases has too few to keep the tested ones out."""
        uses_default_history = type(self.task).history is Task.history
        if not (uses_default_history and self.design.seeds):
            return
        needed = self.design.orders + max(self.design.sizes)
        if len(self.task.questions(self.design.seeds[0], needed)) < needed:
            raise BadInput(
                f"A seed needs {needed} cases, so that none of those it tests is also in its memory, and the task has "
                "fewer. Ask for smaller memories (sizes=) or fewer cases per seed (orders=)."
            )

    def _resume_model(self, saved: SavedRuns) -> None:
        """Pass the saved settings and replies to the Model object, so that it keeps the settings that worked."""
        model_infos = [
            part.header.model_info
            for part in saved.parts
            if part.header.about.name == self.task.about.name
            and any(call.reply.status != "failed" for call in part.calls)
        ]
        parts_of_model = [part for part in saved.parts if part.header.model_info.name == self.model.name]
        self.model.resume(model_infos, (call.reply for part in parts_of_model for call in part.calls))

    def _embedder_signature(self, saved: SavedRuns) -> tuple[float, ...]:
        """Return the numbers that identify the memory's embedder, or () if it uses none."""
        memory = self.pipeline.memory
        if not (memory and memory.compares_texts and isinstance(memory.embed, Embedder)):
            return ()
        self._embed_cases(memory.embed)
        signature = memory.embed.signature([to_text(case.input) for case in self.task.sample(SIGNATURE_TEXTS)])
        for part in saved.parts:
            # Vectors vary slightly between machines. Keeping the saved signature keeps the run in the same series.
            if same_signature(part.header.embedder, signature):
                return part.header.embedder
        return signature

    def _embed_cases(self, embedder: Embedder) -> None:
        """Embed all cases in advance, since one batch is much faster than one text for each call."""
        if self._cases_embedded:
            return
        cases = [case for seed in self.design.seeds for case in self.task.questions(seed, self.design.orders)]
        cases += [case for seed in self.design.loop_seeds for case in self.task.sequence(seed, self.design.trials)]
        embedder(list(dict.fromkeys(to_text(case.input) for case in cases)))
        self._cases_embedded = True

    def _runner_in_matching_series(self, header: RunHeader, saved: SavedRuns) -> Runner:
        """Return a Runner for the saved series that this study continues, or for a new series if there is none."""
        asker = Asker(self.model, self.task, self.template)

        def runner_for(series: str) -> Runner:
            return Runner(
                self.model, self.pipeline, asker, SeriesRecord(self.task, replace(header, series=series), saved)
            )

        latest_first = list({part.header.run: part.header for part in reversed(saved.parts)}.values())
        for earlier in latest_first:
            same_settings = earlier.design.name == header.design.name and earlier.setup == header.setup
            if same_settings and not migration.may_have_shown_other_attempts(earlier):
                return runner_for(earlier.series)

        # An older release saved its settings in another form, so its series are recognised by their calls.
        old_series = [earlier.series for earlier in latest_first if migration.may_continue(earlier, header)]
        for series in dict.fromkeys(old_series):
            runner = runner_for(series)
            if _would_make_the_saved_calls(runner):
                return runner
        return runner_for(header.series)


def _checked_overrides(override: Iterable[str]) -> tuple[str, ...]:
    """Return the names of the overridden checks, sorted. Raise BadInput for an unknown name."""
    names = (override,) if isinstance(override, str) else tuple(sorted(set(override)))
    for name in names:
        if name not in GUARDS:
            raise BadInput(f"There is no {name!r} check to override. Choose from {', '.join(GUARDS)}.")
    return names


def _would_make_the_saved_calls(runner: Runner) -> bool:
    """Say whether the runner would make exactly the calls that its series holds, including some with a memory."""
    design = runner.record.header.design
    planned_ids = {Slot.of(call.question): call.id for call in runner.survey(seeds_of(design)).saved}
    saved_calls = [
        call
        for slot, call in runner.record.calls.items()
        if design.includes(slot) and call.id and call.reply.status != "failed"
    ]
    all_match = all(planned_ids.get(call.slot) == call.id for call in saved_calls)
    return all_match and any(call.memory for call in saved_calls)


@gc_paused()
def quote_together(studies: Sequence[Study], saved: SavedRuns, pilot_only: bool = False) -> CostEstimate:
    """Estimate the calls and the cost of `run_together`."""
    return sum((steps.estimate_cost(pilot_only) for steps in _steps_of(studies, saved)), CostEstimate())


def run_together(
    studies: Sequence[Study], saved: SavedRuns, pilot_only: bool = False, replan: bool = False
) -> list[Runner]:
    """Run several studies of one model under one spending cap. The calls of a seed that they share go out together."""
    with _running(studies, saved, replan) as all_steps:
        try:
            run_steps(all_steps, pilot_only)
            return [steps.runner for steps in all_steps]
        except Stopped:
            settings_changed = studies[0].model.model_info != all_steps[0].record.header.model_info
            if not settings_changed:
                raise
    # The model has dropped a default setting that its server rejects. Other settings make a new series, so start again.
    with _running(studies, saved, replan) as all_steps:
        run_steps(all_steps, pilot_only)
    return [steps.runner for steps in all_steps]


def _steps_of(studies: Sequence[Study], saved: SavedRuns, replan: bool = False) -> list[RunSteps]:
    """Return the steps of each study's run. They all share one Scheduler."""
    first = studies[0]
    scheduler = Scheduler(first.model, saved)
    scheduler.stops_at_outage = first.in_search and not first.model.retries_failed_calls
    return [RunSteps(study.runner(saved, replan), scheduler, study.margin) for study in studies]


@contextmanager
def _running(studies: Sequence[Study], saved: SavedRuns, replan: bool = False) -> Iterator[list[RunSteps]]:
    """Yield each study's steps. Afterwards release the model, and if the run was stopped, say how to resume it."""
    all_steps = _steps_of(studies, saved, replan)
    study = studies[0]
    results_folder.save_cap(saved.folder, study.cap)
    try:
        try:
            with redacting_errors():
                yield all_steps
        finally:
            study.model.release()
    except Stopped as stop:
        stop.results = table.tabulate(part for steps in all_steps for part in steps.record.parts)
        if saved.folder is None:
            stop.add_note("Without out= nothing is saved, but this error's .results holds the calls that were made.")
        elif saved.folder.exists():
            # A study with no folder of its own is one of several, so its estimate would understate what is left.
            with_estimate = study.folder is not None and not stop.guard
            how_to_resume = _how_to_resume(study, with_estimate)
            stop.args = (f"{stop}\nThe calls so far are saved in {saved.folder}. {how_to_resume}",)
        raise
    except KeyboardInterrupt as interrupt:
        if saved.folder:
            how_to_resume = _how_to_resume(study, with_estimate=False)
            shorten_interrupt(interrupt, f"Interrupted. Finished calls are saved. {how_to_resume}")
        raise


def _how_to_resume(study: Study, with_estimate: bool) -> str:
    """Return a sentence on what running a stopped study again would do."""
    # A function with no version= is given a random "run" setting, so that it never matches a saved series.
    is_function_without_version = not study.model.takes_prompt and "run" in study.model.settings
    if is_function_without_version:
        return "But without version= a rerun can't tell that the agent is the same, so it pays for every call again."
    sentence = "Run it again, and it goes on from there"
    if study.model.keeps_state:
        sentence += ", after rebuilding the agent's stores"
    if with_estimate:
        with suppress(BadInput):
            sentence += f": {study.quote()}"
    return f"{sentence}."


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
    """Run the flip test on the routing task, or on a task of your own. Calls that `out` already holds are reused.

    Args:
        model: A spec such as "hf:HuggingFaceTB/SmolLM3-3B", or a function of (input, memory).
        design: The seeds, memory sizes and conditions: "quick", "balanced", "published" or a result of `design()`.
        out: The folder in which calls are saved. Without it, nothing is saved.
        task: What the model is asked. The default is the routing task.
        template: How a memory is written into the prompt: a format's name, or a Template.
        cap: The spending cap: the most dollars that all runs in `out` may spend together.
        override: The names of checks that should only warn, and not stop the run, such as "pilot".
        pilot_only: Stop after the first few calls, which show whether the model's replies can be read.
        ask_again: Repeat the saved calls that gave no usable answer.
        replan: Base the main result on this design's seeds, though an earlier run planned others.
        **options: `memory`, `feedback`, `stop_early` and `margin`, as for `Study`; and the model's `readout`,
            `settings`, `thinking`, `base_url`, `price`, `concurrency` and `timeout` (see docs/models.md).

    Returns:
        A table with a row for each call of this model, design, task and template. `Report(table)` gives the verdict.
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
) -> CostEstimate:
    """Estimate what `run` would cost. It makes no call, needs no API key and saves nothing.

    Each argument means what it does for `run`. Calls that `out` already holds are left out of the estimate.

    Returns:
        The cost estimate, with the number of `calls` to make and their likely cost in `usd`.
    """
    study = Study(model, task, design, template, out=out, cap=cap, override=override, **options)
    return study.quote(pilot_only=pilot_only, ask_again=ask_again)

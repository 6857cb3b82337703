"""This module holds six follow-up experiments on questions that the original study left open.

    answer = open_questions.ask(open_questions.label_noise, "ref:reader")

Each question is a function that runs a few variants of the routing task and compares them. Pass one to `ask` to run
it, or to `quote` for its cost. The questions are `label_noise`, `wording`, `position`, `harder_rules`, `beliefs` and
`frozen_memories`.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

import pandas as pd

from ..analysis.measures import best_possible
from ..analysis.metrics import gaps, scores
from ..analysis.series import one_series
from ..analysis.validity import check_calls
from ..conditions import TRUE_AND_FLIPPED
from ..conversions import check_whole_number, digest, format_count
from ..errors import BadInput
from ..models.base import Model
from ..prompts import DEFAULT_FORMAT, Template
from ..reporting.names import join_with_and, source_in_words
from ..reporting.phrases import with_interval
from ..reporting.result_text import ResultText
from ..routing import Routing
from ..running.cost_estimate import CostEstimate
from ..running.saved import SavedRuns
from ..schema.calls import ModelInfo
from ..schema.designs import MAX_MEMORY_SIZE, Design
from ..stats import Estimate, points
from ..task import About, Attempt, Entry
from .question_runner import CallsMissing, QuestionRunner
from .study import AnyModel, Study, quote_together

NOISE_LEVELS = (0, 10, 25, 50, 75, 100)  # the percentage of labels that are flipped

# Each of these maps a name to the labels for a success and for a failure.
WORDINGS = {"1 / 0": ("1", "0"), "+1 / −1": ("+1", "-1"), "correct / wrong": ("correct", "wrong")}
WORDINGS_IN_SENTENCES = {  # for a format whose label is part of a sentence, where a number would make no sense
    "correct / wrong": ("correct", "wrong"),
    "right / incorrect": ("right", "incorrect"),
    "good / bad": ("good", "bad"),
}

_GAP_NOTE = "A gap is accuracy with true labels minus accuracy with flipped labels, on the same cases."
_EXPLORATORY_NOTE = "This is an exploration: the intervals aren't corrected for the number of comparisons."
_MORE_SEEDS = "If the intervals are too wide to rule out an effect that matters to you, use a design with more seeds."


@dataclass(frozen=True, repr=False)
class Answer:
    """An Answer is what `ask` returns. Print it for the finding and its figures."""

    numbers: pd.DataFrame  # a row for each variant; empty if calls are missing, or if the question doesn't apply
    found: bool  # whether there is clear evidence of the effect that the question asks about
    finding: str  # one sentence, which begins with the model's name
    missing: int = 0  # with `saved_only`, the number of calls that are still to be made
    figures: Sequence[str] = ()  # sentences with the numbers behind the finding
    next_step: str = ""

    @property
    def sentence(self) -> str:
        """Return the finding and its figures as one paragraph."""
        return " ".join([self.finding, *self.figures])

    def __repr__(self) -> str:
        return self._text().as_text()

    def _repr_html_(self) -> str:
        return self._text().as_html()

    def _text(self) -> ResultText:
        next_steps = [self.next_step] if self.next_step else []
        notes = [] if self.numbers.empty else [_GAP_NOTE, _EXPLORATORY_NOTE]
        return ResultText(self.finding, self.figures, next_steps, notes=notes)


class QuestionOutcome(NamedTuple):
    """A QuestionOutcome is what a question's function returns, before `ask` checks it and names the model."""

    rows: list[dict[str, Any]]  # these become `Answer.numbers`
    found: bool
    finding: str  # a sentence that follows the model's name and a colon
    figures: Sequence[str] = ()
    next_step: str = ""


OpenQuestion = Callable[[QuestionRunner, int], QuestionOutcome]  # the second argument is the memory size


def ask(
    question: OpenQuestion,
    model: AnyModel,
    design: str | Design = "balanced",
    *,
    k: int = 8,
    saved_only: bool = False,
    **options: Any,
) -> Answer:
    """Run one of this module's questions on a model.

    Args:
        question: One of the functions in this module, such as `label_noise`.
        model: A spec such as "hf:HuggingFaceTB/SmolLM3-3B", or a function of (input, memory).
        design: Sets the number of seeds and of cases: "quick", "balanced" or a result of `design()`.
        k: The number of past attempts in each memory.
        saved_only: Make no call. Answer from the calls that `out` holds, or count those that are missing.
        **options: The options of `run`, such as `out`, `cap` and `template="lesson"`.

    Returns:
        An Answer. `found` says whether the effect is clearly there, and `numbers` has a row for each variant.
    """
    if saved_only and options.keys() <= {"out", "template"}:
        # No option changes the model's settings, so its saved description will do, and it needn't be loaded.
        model_infos = {
            part.header.model_info.name: part.header.model_info for part in SavedRuns(options.get("out")).parts
        }
        if str(model) in model_infos:
            model = _SavedModel(model_infos[str(model)])
    with QuestionRunner.opened(model, design, may_call=not saved_only, **options) as runner:
        return _answer(question, runner, k)


def quote(
    question: OpenQuestion, model: AnyModel, design: str | Design = "balanced", *, k: int = 8, **options: Any
) -> CostEstimate:
    """Estimate what `ask` would cost. It makes no call, needs no API key and saves nothing.

    Each argument means what it does for `ask`. Calls that `out` already holds are left out of the estimate.

    Returns:
        The cost estimate, with the number of `calls` to make and their likely cost in `usd`.
    """
    with QuestionRunner.opened(model, design, may_call=False, **options) as runner, suppress(CallsMissing):
        question(runner, check_whole_number("k", k, 1, MAX_MEMORY_SIZE))
    return runner.missing_cost


class _SavedModel(Model):
    """A _SavedModel stands in for the model that made a folder's calls, so that reading them doesn't load it."""

    continues_prefill = True

    def __init__(self, model_info: ModelInfo) -> None:
        self.name = model_info.name
        self.source = model_info.source
        self.readout = model_info.readout
        self.settings = model_info.settings


def _answer(question: OpenQuestion, runner: QuestionRunner, k: int) -> Answer:
    """Run a question, check that each of its tests is valid, and put the model's name before the finding."""
    name = _model_name(runner.study(runner.design))
    try:
        outcome = question(runner, check_whole_number("k", k, 1, MAX_MEMORY_SIZE))
    except CallsMissing as error:
        missing = runner.missing_cost.calls or error.missing_rows
        finding = f"{name}: there is no answer yet, since the run is missing {format_count(missing, 'call')}."
        return Answer(pd.DataFrame(), False, finding, missing, next_step="Ask without saved_only to make the calls.")
    if not outcome.rows:
        return Answer(pd.DataFrame(), outcome.found, f"{name}: {outcome.finding}", next_step=outcome.next_step)

    flaws = (check_calls(one_series(table), sorted(set(table.condition))) for table in runner.tables)
    flaw = next((flaw for flaw in flaws if flaw), None)
    identity = one_series(runner.tables[0]).identity
    numbers = pd.DataFrame([identity | row | {"invalid": flaw is not None} for row in outcome.rows])
    if flaw:
        return Answer(numbers, False, f"{name}: the test is invalid, because {flaw.cause}.", next_step=flaw.remedy)
    return Answer(
        numbers, outcome.found, f"{name}: {outcome.finding}", figures=outcome.figures, next_step=outcome.next_step
    )


def _model_name(study: Study) -> str:
    """Name a study's model, with whether it is real or simulated, and its format unless that is the default."""
    kind = source_in_words(study.model.name, study.model.source)
    if study.template and study.template.name not in ("", DEFAULT_FORMAT):
        kind += f", {study.template.name} format"
    return f"{study.model.name} ({kind})"


def _rows(effects: Mapping[str, Estimate], tables: Mapping[str, pd.DataFrame] | None = None) -> list[dict[str, Any]]:
    """Return a row for each variant. Given the `tables` of some gaps, add the ideal reader's gap on the same cases."""
    rows = []
    for name, effect in effects.items():
        row: dict[str, Any] = {"variant": name}
        if tables:
            row["ideal reader"] = 100 * gaps(tables[name], best_possible).mean()
        rows.append(row | effect._asdict())
    return rows


def label_noise(runner: QuestionRunner, k: int) -> QuestionOutcome:
    """Test how many reward labels can be wrong before the labels stop helping."""
    (table,) = runner.run(runner.fixed_study(k, ["none", *(f"noise_{level}" for level in NOISE_LEVELS)]))
    gains = {level: runner.estimate(scores(table, f"noise_{level}") - scores(table, "none")) for level in NOISE_LEVELS}
    rows = _rows({f"{level}%": gain for level, gain in gains.items()})

    def gain_at(level: int) -> str:
        gain = with_interval(gains[level])
        return f"With {level}% of the labels wrong, the gain over a memory without labels is {gain}."

    helpful_levels = list(takewhile(lambda level: gains[level].above_zero, NOISE_LEVELS))
    if not helpful_levels:
        finding = "even true reward labels don't clearly help, compared with a memory without labels."
        next_step = "Use find_format to look for a format in which the model reads the labels."
        return QuestionOutcome(rows, False, finding, [gain_at(0)], next_step)
    most_noise = helpful_levels[-1]
    figures = [gain_at(most_noise)]
    if len(helpful_levels) < len(NOISE_LEVELS):
        figures.append(gain_at(NOISE_LEVELS[len(helpful_levels)]))
    if most_noise == 0:
        finding = f"true reward labels clearly help, but the gain is unclear once {NOISE_LEVELS[1]}% of them are wrong."
    else:
        finding = f"reward labels still clearly help when up to {most_noise}% of them are wrong."
    next_step = "Compare that with how often your own ratings are wrong. Feedback(wrong=...) simulates it on your data."
    return QuestionOutcome(rows, True, finding, figures, next_step)


def wording(runner: QuestionRunner, k: int) -> QuestionOutcome:
    """Test whether the gap depends on how a reward is written, such as 1 / 0 or correct / wrong."""
    templates = _templates_by_wording(runner.template)
    if not _labels_show_in_prompts(list(templates.values())):
        finding = "the question doesn't apply, because this format doesn't write a label for each attempt."
        return QuestionOutcome([], False, finding, next_step="Choose another format with template=.")

    tables = runner.run_named({name: runner.fixed_study(k, template=each) for name, each in templates.items()})
    gaps_by_wording = {name: gaps(table) for name, table in tables.items()}
    usual, *others = templates
    changes = {name: runner.estimate(gaps_by_wording[name] - gaps_by_wording[usual], reach=2) for name in others}
    rows = _rows({name: runner.estimate(gap) for name, gap in gaps_by_wording.items()})
    figures = [
        f"Writing {name} in place of {usual} changes the gap by {with_interval(change)}."
        for name, change in changes.items()
    ]
    if any(change.excludes_zero for change in changes.values()):
        finding = "the wording of the reward labels changes how much they affect its answers."
        return QuestionOutcome(rows, True, finding, figures, "Use the wording with the largest gap in .numbers.")
    finding = "the wording of the reward labels makes no clear difference."
    return QuestionOutcome(rows, False, finding, figures, _MORE_SEEDS)


def _templates_by_wording(template: Template) -> dict[str, Template]:
    """Return the template with each wording of its labels, by name, starting with the wording that it has."""
    wordings = WORDINGS_IN_SENTENCES if template.success[:1].isalpha() else WORDINGS
    usual_labels = (template.success, template.failure)
    usual_name = next((name for name, labels in wordings.items() if labels == usual_labels), " / ".join(usual_labels))
    return {
        name: replace(template, success=success, failure=failure)
        for name, (success, failure) in ({usual_name: usual_labels} | wordings).items()
    }


def _labels_show_in_prompts(templates: Sequence[Template]) -> bool:
    """Say whether templates that differ only in their labels give different prompts."""
    task = Routing()
    first, second = task.history(seed=0, k=2)
    failure_and_success = [Attempt(first.case.input, first.output, 0), Attempt(second.case.input, second.output, 1)]
    prompts = {each.render(task, failure_and_success, first.case.input) for each in templates}
    # A tally writes the mean reward of a group of attempts, and so has no label for each one.
    return templates[0].layout != "tally" and len(prompts) == len(templates)


def position(runner: QuestionRunner, k: int) -> QuestionOutcome:
    """Test whether it matters if the attempts that bear on a case come first or last in the memory."""
    conditions = [*TRUE_AND_FLIPPED, "success_only"]
    first, last = runner.run(
        runner.fixed_study(k, conditions, task=Routing(evidence="first")),
        runner.fixed_study(k, conditions, task=Routing(evidence="last")),
    )
    gap = runner.estimate((gaps(first) + gaps(last)) / 2)
    with_true_labels = runner.estimate(scores(last, "true") - scores(first, "true"))
    with_corrections = runner.estimate(scores(last, "success_only") - scores(first, "success_only"))
    rows = _rows(
        {
            "true − flipped": gap,
            "last − first, true labels": with_true_labels,
            "last − first, answers corrected": with_corrections,
        }
    )
    figures = [
        f"Moving the relevant attempts from first to last changes accuracy by {with_interval(with_true_labels)} with "
        f"true labels, and by {with_interval(with_corrections)} with every past answer corrected.",
        f"For comparison, the gap between true and flipped labels is {with_interval(gap)}.",
    ]
    if with_true_labels.excludes_zero or with_corrections.excludes_zero:
        if with_true_labels.excludes_zero:
            finding = "its accuracy depends on where in the memory the relevant attempts stand."
        else:
            finding = "position matters when it can only copy right answers, but not clearly when it has reward labels."
        next_step = "Put the most relevant attempts last if the change is positive, and first if it is negative."
        return QuestionOutcome(rows, True, finding, figures, next_step)
    finding = "the position of the relevant attempts in the memory makes no clear difference."
    return QuestionOutcome(rows, False, finding, figures, _MORE_SEEDS)


def harder_rules(runner: QuestionRunner, k: int) -> QuestionOutcome:
    """Test whether the model still reads labels with more routes, a rule on two fields, or a rule that changes."""
    cases_per_seed = runner.design.orders  # raised below, so that each of a rule's 4 or 8 groups gets a case
    change_at = max(3 * k // 4, 1)  # so that the trials after the change have memories of about k attempts
    tables = runner.run_named(
        {
            "4 routes": runner.fixed_study(k, orders=max(cases_per_seed, 4), task=Routing()),
            "8 routes": runner.fixed_study(k, orders=max(cases_per_seed, 8), task=Routing(routes=8)),
            "two fields": runner.fixed_study(k, orders=max(cases_per_seed, 8), task=Routing(two_fields=True)),
            "after a change": runner.loop_study(2 * change_at, task=Routing(change_at=change_at)),
        }
    )
    tables["after a change"] = tables["after a change"].query(f"trial >= {change_at}")
    gaps_by_rule = {name: runner.estimate(gaps(table)) for name, table in tables.items()}

    phrases = {
        "4 routes": "with the usual 4 routes",
        "8 routes": "with 8 routes",
        "two fields": "with a rule on two fields",
        "after a change": "after the rule changes",
    }
    figures = []
    for name, gap in gaps_by_rule.items():
        harm = ", so true labels mislead it there" if gap.below_zero else ""
        figures.append(f"The gap {phrases[name]} is {with_interval(gap)}{harm}.")
    rows = _rows(gaps_by_rule, tables)
    still_read = [phrases[name] for name, gap in gaps_by_rule.items() if gap.above_zero and name != "4 routes"]
    if not still_read:
        finding = "it doesn't clearly read the reward labels on any of the 3 harder rules."
        return QuestionOutcome(rows, False, finding, figures, "Try a larger memory (k=), which harder rules need.")
    finding = (
        f"it clearly reads the reward labels on {len(still_read)} of the 3 harder rules: {join_with_and(still_read)}."
    )
    next_step = "Compare each gap with the column 'ideal reader' in .numbers, the gap of an agent that reads perfectly."
    return QuestionOutcome(rows, True, finding, figures, next_step)


def beliefs(runner: QuestionRunner, k: int) -> QuestionOutcome:
    """Test whether names that suggest an answer sway the model, and whether the labels can overrule them."""
    agrees, disagrees = runner.run(
        runner.fixed_study(k, task=Routing(beliefs="agrees")),
        runner.fixed_study(k, task=Routing(beliefs="disagrees")),
    )
    sway = runner.estimate(scores(agrees, "true") - scores(disagrees, "true"))
    gap_if_agrees = runner.estimate(gaps(agrees))
    gap_if_disagrees = runner.estimate(gaps(disagrees))
    rows = _rows(
        {"agrees − disagrees": sway, "gap, rule agrees": gap_if_agrees, "gap, rule disagrees": gap_if_disagrees}
    )
    figures = [
        f"With true labels, its accuracy when the rule agrees with the names, minus that when it disagrees, is "
        f"{with_interval(sway)}.",
        f"The gap is {with_interval(gap_if_agrees)} when the rule agrees, and {with_interval(gap_if_disagrees)} when "
        "it disagrees.",
    ]
    if sway.above_zero:
        finding = "it leans toward the answer that the names suggest, even when its memory says otherwise."
        next_step = "On your own table, give hide_names=True to test the memory apart from what the names suggest."
        return QuestionOutcome(rows, True, finding, figures, next_step)
    finding = "there is no clear sign that it leans toward the answer that the names suggest."
    return QuestionOutcome(rows, False, finding, figures, _MORE_SEEDS)


AnswersBySeed = Mapping[int, Sequence[tuple[int, str]]]  # for each seed, the (trial, route) of each answer in a loop


@dataclass(frozen=True)
class RoutingWithLoopMemories(Routing):
    """This is the routing task, with the memories that an agent wrote in its loop in place of random ones."""

    written_under: str = "true"  # the condition of that loop
    answers: AnswersBySeed = field(default_factory=dict)

    @cached_property
    def about(self) -> About:  # type: ignore[override]
        name = f"routing, memories from its {self.written_under} loop"
        return replace(Routing().about, name=name, fingerprint=digest(self.answers, 12))

    def history(self, seed: int, k: int) -> list[Entry]:
        """Return the first k attempts of the seed's loop, with their true rewards."""
        cases = self.sequence(seed, MAX_MEMORY_SIZE)
        return [Entry(cases[trial], route, self.grade(cases[trial], route)) for trial, route in self.answers[seed][:k]]


def frozen_memories(runner: QuestionRunner, k: int) -> QuestionOutcome:
    """Test whether the model reads labels worse in memories that it wrote itself than in random ones."""
    answers = _answers_in_loops(runner, k)
    seeds = list(answers["true"])
    tasks: dict[str, Routing] = {"random": Routing()}
    for condition in TRUE_AND_FLIPPED:
        tasks[f"its {condition} loop"] = RoutingWithLoopMemories(written_under=condition, answers=answers[condition])
    tables = runner.run_named({name: runner.fixed_study(k, seeds=seeds, task=task) for name, task in tasks.items()})
    model_gaps = {name: gaps(table) for name, table in tables.items()}
    ideal_gaps = {name: gaps(table, best_possible) for name, table in tables.items()}

    def gap_falls(name: str) -> bool:
        return runner.estimate(model_gaps["random"] - model_gaps[name], reach=2).above_zero

    def reads_worse(name: str) -> bool:
        # A loop's memories may simply hold less to learn, so the gap must fall by more than an ideal reader's does.
        beyond_ideal = model_gaps["random"] - model_gaps[name] - ideal_gaps["random"] + ideal_gaps[name]
        return gap_falls(name) and runner.estimate(beyond_ideal, reach=4).above_zero

    estimates = {name: runner.estimate(gap) for name, gap in model_gaps.items()}
    rows = _rows(estimates, tables)
    figures = [f"In random memories the gap is {with_interval(estimates['random'])}."]
    for condition in TRUE_AND_FLIPPED:
        gap = with_interval(estimates[f"its {condition} loop"])
        figures.append(f"In those that it wrote in a loop with {condition} labels, it is {gap}.")
    in_random, in_true_loop, in_flipped_loop = (points(runner.estimate(gap).value) for gap in ideal_gaps.values())
    figures.append(
        f"On these very memories, an ideal reader's gaps would be {in_random}, {in_true_loop} and {in_flipped_loop} "
        "points. The model counts as reading worse only if it loses more points from the first to the others than that "
        "reader does."
    )
    next_step = "Don't assume that a result with a fixed memory holds in the agent's own loop. Test it with learn."
    if any(reads_worse(f"its {condition} loop") for condition in TRUE_AND_FLIPPED):
        finding = "it reads the reward labels worse in memories that it wrote itself than in random ones."
        return QuestionOutcome(rows, True, finding, figures, next_step)
    if falling := [condition for condition in TRUE_AND_FLIPPED if gap_falls(f"its {condition} loop")]:
        finding = (
            f"its gap is smaller in the memories that it wrote itself, in a loop with {' or '.join(falling)} labels. "
            "Those may also hold less to learn, so this test can't tell whether it reads them worse."
        )
        return QuestionOutcome(rows, False, finding, figures, next_step)
    finding = "there is no clear sign that it reads the reward labels worse in memories that it wrote itself."
    return QuestionOutcome(rows, False, finding, figures, _MORE_SEEDS)


def _answers_in_loops(runner: QuestionRunner, k: int) -> dict[str, AnswersBySeed]:
    """Run the agent loop with true and flipped labels, and return each loop's first k readable answers by condition.

    A seed is left out unless both of its loops have that many.
    """
    try:
        (table,) = runner.run(runner.loop_study(max(runner.design.trials, k)))
    except CallsMissing:
        # Three studies follow the loops: one on random memories, and one on each loop's. The loops' memories don't
        # exist yet, so each of those two is priced as the first would be with no call saved.
        on_random = runner.fixed_study(k, seeds=runner.design.loop_seeds)
        runner.missing_cost += quote_together([on_random], runner.saved)
        runner.missing_cost += quote_together([on_random, on_random], SavedRuns(None))
        raise
    answers: dict[Any, list[tuple[int, str]]] = {}
    for condition_and_seed, rows in table[table.status == "ok"].groupby(["condition", "seed"]):
        answers[condition_and_seed] = list(zip(rows.trial, rows.answer, strict=True))[:k]
    seeds = [
        seed
        for seed in runner.design.loop_seeds
        if all(len(answers.get((condition, seed), ())) == k for condition in TRUE_AND_FLIPPED)
    ]
    if not seeds:
        raise BadInput(f"No loop gave {k} readable answers to build a memory from. Choose a smaller k.")
    return {condition: {seed: answers[condition, seed] for seed in seeds} for condition in TRUE_AND_FLIPPED}

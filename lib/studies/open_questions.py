"""What the study left open. Each question only varies the task, a condition or the template of an ordinary study."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import pandas as pd

from ..analysis.measures import ceiling
from ..analysis.metrics import estimate, gaps, scores
from ..analysis.series import one_series
from ..analysis.validity import broken
from ..conditions import PAIR
from ..errors import BadInput
from ..models.base import Model
from ..plain import counted, digest
from ..prompts import template_for
from ..routing import Routing
from ..running.budget import Work
from ..running.saved import SavedRuns
from ..schema import designs
from ..schema.calls import Card
from ..schema.designs import Design
from ..stats import Estimate, points
from ..task import About, Attempt, Entry
from .study import AnyModel, Study, quote_together, run_together, take

WORDINGS = {"1 / 0": ("1", "0"), "+1 / −1": ("+1", "-1"), "correct / wrong": ("correct", "wrong")}
# For a format whose label is part of a sentence, where a number would make no sense.
WORDS = {
    "correct / wrong": ("correct", "wrong"),
    "right / incorrect": ("right", "incorrect"),
    "good / bad": ("good", "bad"),
}


class _CallsMissing(Exception):
    """Its argument is the number of rows that are lacking. Several may share one call."""


class Studies:
    """The studies of one question, under one cap. Unless `calling`, it only reads saved calls."""

    def __init__(
        self, model: AnyModel, design: str | Design, saved: SavedRuns, calling: bool, options: dict[str, Any]
    ) -> None:
        self.design, self.saved, self.calling = designs.design(design), saved, calling
        self.how = take(options, "pilot_only", "replan")
        self.study = partial(Study, model, **options)
        self.template = template_for(Routing().about, options.get("template"))
        self.tables: list[pd.DataFrame] = []
        self.work = Work()

    @classmethod
    @contextmanager
    def opened(cls, model: AnyModel, design: str | Design, calling: bool, **options: Any) -> Iterator["Studies"]:
        folder = options.pop("out", None), options.get("cap"), options.pop("ask_again", False)
        with SavedRuns.opened(*folder, model=None, calling=calling) as saved:
            yield cls(model, design, saved, calling, options)

    def fixed(self, k: int, conditions: Sequence[str] = PAIR, **variation: Any) -> Study:
        plan = designs.design(self.design, only="fixed", conditions=conditions)
        return self.study(design=replace(plan, sizes=(k,), **take(variation, "seeds", "orders")), **variation)

    def loops(self, length: int, **variation: Any) -> Study:
        return self.study(design=designs.design(self.design, only="loop", conditions=PAIR, trials=length), **variation)

    def results(self, *studies: Study) -> list[pd.DataFrame]:
        """A table for each. If calls are missing the question ends here, and `work` has them."""
        # Variants that offer the same answers can share one opened model, and so be asked together.
        alike: dict[tuple[str, ...], list[Study]] = {}
        for study in studies:
            group = alike.setdefault(study.task.about.choices, [])
            group.append(study)
            study.model = group[0].model
        for group in alike.values():
            if self.calling:
                run_together(group, self.saved, **self.how)
            else:
                self.work += quote_together(group, self.saved)
        tables = [study.saved(self.saved) for study in studies]
        lacking = sum(study.design.calls for study in studies) - sum(sum(t.status != "failed") for t in tables)
        if lacking and not self.calling:
            raise _CallsMissing(lacking)
        self.tables += tables
        return tables

    def by_name(self, studies: Mapping[str, Study]) -> dict[str, pd.DataFrame]:
        return dict(zip(studies, self.results(*studies.values()), strict=True))

    def estimate(self, values: pd.Series, reach: int = 1) -> Estimate:
        """From values by (seed, trial). A difference of two gaps has twice the `reach` of one."""
        return estimate(values, *self.tables, reach=reach)


class _AsSaved(Model):
    """Stands in for the model that made a folder's calls, so that reading them needs neither it nor its libraries."""

    opens_replies = True

    def __init__(self, card: Card) -> None:
        self.name, self.source, self.readout, self.settings = card.name, card.source, card.readout, card.settings


@dataclass(frozen=True)
class Answer:
    numbers: pd.DataFrame  # a row for each variant; none if calls are missing, or the question doesn't apply
    found: bool  # is there clear evidence of the effect that the question asks about?
    sentence: str
    missing: int = 0  # calls, with `saved_only`


Finding = tuple[list[dict[str, Any]], bool, str]
Question = Callable[[Studies, int], Finding]


def ask(
    question: Question,
    model: AnyModel,
    design: str | Design = "balanced",
    *,
    k: int = 8,
    saved_only: bool = False,
    **options: Any,
) -> Answer:
    """Put one of this module's questions to a model. `options` are those of `run`, such as `template="lesson"`.

    With `saved_only` it makes no call: it answers from the folder `out`, or says how many calls are missing.
    """
    if saved_only and options.keys() <= {"out", "template"}:
        cards = [part.header.card for part in SavedRuns(options.get("out")).parts]
        model = {card.name: _AsSaved(card) for card in cards}.get(str(model), model)
    with Studies.opened(model, design, not saved_only, **options) as studies:
        return _answer(question, studies, k)


def _answer(question: Question, studies: Studies, k: int) -> Answer:
    study = studies.study(design=studies.design)
    kind = "simulated" if study.model.source == "simulated" else "real run"
    if study.template and study.template.name not in ("", "numbers"):
        kind += f", {study.template.name} format"
    who = f"{study.model.name} ({kind})"
    try:
        rows, found, words = question(studies, designs.whole("k", k, 1, designs.MAX_SIZE))
    except _CallsMissing as lacking:
        missing = studies.work.calls or lacking.args[0]
        return Answer(pd.DataFrame(), False, f"{who}: {counted(missing, 'call')} missing.", missing)
    if not rows:
        return Answer(pd.DataFrame(), found, f"{who}: {words}")
    flaws = (broken(one_series(table), sorted(set(table.condition))) for table in studies.tables)
    if flaw := next(filter(None, flaws), None):
        found, words = False, f"the test is invalid, since {flaw.cause}."
    identity = one_series(studies.tables[0]).identity
    return Answer(pd.DataFrame([identity | row | {"invalid": bool(flaw)} for row in rows]), found, f"{who}: {words}")


def quote(
    question: Question, model: AnyModel, design: str | Design = "balanced", *, k: int = 8, **options: Any
) -> Work:
    """The `calls` that `ask` would make and their likely cost in `usd`. Needs no key, and changes nothing."""
    with Studies.opened(model, design, False, **options) as studies, suppress(_CallsMissing):
        question(studies, designs.whole("k", k, 1, designs.MAX_SIZE))
    return studies.work


def label_noise(studies: Studies, k: int) -> Finding:
    """Does a labelled memory beat an unlabelled one, and up to what share of wrong labels?"""
    levels = (0, 10, 25, 50, 75, 100)
    (rows,) = studies.results(studies.fixed(k, ["none", *(f"noise_{level}" for level in levels)]))
    leads = {level: studies.estimate(scores(rows, f"noise_{level}") - scores(rows, "none")) for level in levels}
    ends = next((i for i, level in enumerate(levels) if not leads[level].above_zero), len(levels))
    words = f"even true labels don't clearly beat no labels: the lead is {leads[0]} points."
    if ends:
        last = levels[ends - 1]
        words = (
            f"labels clearly beat no labels with up to {last}% of them flipped, where the lead is {leads[last]} points"
        )
        words += f"; at {levels[ends]}% it is {leads[levels[ends]]}." if ends < len(levels) else "."
    return _rows({f"{level}%": lead for level, lead in leads.items()}), bool(ends), words


def wording(studies: Studies, k: int) -> Finding:
    """Does the gap depend on how a reward is spelled?"""
    template = studies.template
    own = (template.success, template.failure)
    family = WORDS if template.success[:1].isalpha() else WORDINGS
    usual = next((name for name, pair in family.items() if pair == own), " / ".join(own))
    templates = {
        name: replace(template, success=success, failure=failure)
        for name, (success, failure) in ({usual: own} | family).items()
    }
    past = [Attempt(entry.case.input, entry.output, i) for i, entry in enumerate(Routing().history(0, 2))]
    prompts = {each.render(Routing(), past, past[0].input) for each in templates.values()}
    if template.layout == "tally" or len(prompts) < len(templates):
        return [], False, "the question doesn't apply, since this format spells out no single reward."
    tables = studies.by_name({name: studies.fixed(k, template=each) for name, each in templates.items()})
    by_wording = {name: gaps(table) for name, table in tables.items()}
    shifts = {
        name: studies.estimate(gap - by_wording[usual], reach=2) for name, gap in by_wording.items() if name != usual
    }
    found = any(map(_clear, shifts.values()))
    listed = " and ".join(f"by {shift} points with {name}" for name, shift in shifts.items())
    words = f"wording {'changes' if found else 'does not clearly change'} the gap. Against {usual}, it moves {listed}."
    return _rows({name: studies.estimate(gap) for name, gap in by_wording.items()}), found, words


def position(studies: Studies, k: int) -> Finding:
    """Does it matter more where the evidence stands than how it is labelled?"""
    shown = [*PAIR, "success_only"]
    first, last = studies.results(*(studies.fixed(k, shown, task=Routing(evidence=at)) for at in ("first", "last")))
    reward = studies.estimate((gaps(first) + gaps(last)) / 2)
    labelled, right = (studies.estimate(scores(last, name) - scores(first, name)) for name in ("true", "success_only"))
    words = (
        f"moving the evidence from first to last changes accuracy by {labelled} points with true labels and by "
        f"{right} with right answers only; flipping the labels costs {reward}."
    )
    effects = {"true − flipped": reward, "last − first, true labels": labelled, "last − first, right answers": right}
    return _rows(effects), _clear(labelled) or _clear(right), words


def harder_rules(studies: Studies, k: int) -> Finding:
    """Does it still read labels with more routes, a rule on two fields, or a rule that changes mid-loop?"""
    orders = studies.design.orders  # and at least one for each group
    change = max(3 * k // 4, 1)  # so that the trials after it have memories of about k attempts
    rules = {
        "4 routes": studies.fixed(k, orders=max(orders, 4), task=Routing()),
        "8 routes": studies.fixed(k, orders=max(orders, 8), task=Routing(routes=8)),
        "two fields": studies.fixed(k, orders=max(orders, 8), task=Routing(two_fields=True)),
        "after a change": studies.loops(2 * change, task=Routing(change_at=change)),
    }
    tables = studies.by_name(rules)
    tables["after a change"] = tables["after a change"].query(f"trial >= {change}")
    by_rule = {name: studies.estimate(gaps(table)) for name, table in tables.items()}
    listed = "; ".join(f"{name}, {gap}" for name, gap in by_rule.items())
    harder = [name for name in list(by_rule)[1:] if by_rule[name].above_zero]
    words = f"it clearly reads labels on {len(harder)} of the 3 harder rules. The gaps: {listed}."
    words += "".join(f" It goes against the labels: {name}." for name, gap in by_rule.items() if gap.below_zero)
    return _rows(by_rule, tables), bool(harder), words


def beliefs(studies: Studies, k: int) -> Finding:
    """When names suggest an answer, does the suggestion move it, and can labels overrule it?"""
    agrees, disagrees = studies.results(*(studies.fixed(k, task=Routing(beliefs=b)) for b in ("agrees", "disagrees")))
    pull = studies.estimate(scores(agrees, "true") - scores(disagrees, "true"))
    with_it, against = studies.estimate(gaps(agrees)), studies.estimate(gaps(disagrees))
    words = (
        f"with true labels it scores {pull} points more when the rule agrees with the names. The labels' own gap is "
        f"{with_it} when it agrees and {against} when it disagrees."
    )
    effects = {"agrees − disagrees": pull, "gap, rule agrees": with_it, "gap, rule disagrees": against}
    return _rows(effects), pull.above_zero, words


@dataclass(frozen=True)
class Frozen(Routing):
    """The routing task, with the memories that a loop wrote in place of random ones."""

    written_under: str = "true"
    answers: Mapping[int, Sequence[tuple[int, str]]] = field(default_factory=dict)  # by seed: (trial, route)

    @cached_property
    def about(self) -> About:  # type: ignore[override]
        name = f"routing, memories from its {self.written_under} loop"
        return replace(Routing().about, name=name, fingerprint=digest(self.answers, 12))

    def history(self, seed: int, k: int) -> list[Entry]:
        orders = self.sequence(seed, designs.MAX_SIZE)
        return [Entry(orders[t], route, self.grade(orders[t], route)) for t, route in self.answers[seed][:k]]


def frozen_memories(studies: Studies, k: int) -> Finding:
    """Does it read labels less well in memories that it wrote itself than in random ones of the same size?"""
    try:
        (loops,) = studies.results(studies.loops(max(studies.design.trials, k)))
    except _CallsMissing:  # the loops' memories aren't written yet, and will cost what random ones do
        study = studies.fixed(k, seeds=studies.design.loop_seeds)
        studies.work += quote_together([study], studies.saved) + quote_together([study, study], SavedRuns(None))
        raise
    read = loops[loops.status == "ok"]
    written: dict[Any, Any] = {
        key: list(zip(rows.trial, rows.answer, strict=True))[:k] for key, rows in read.groupby(["condition", "seed"])
    }
    seeds = [s for s in studies.design.loop_seeds if all(len(written.get((c, s), ())) == k for c in PAIR)]
    if not seeds:
        raise BadInput(f"No loop wrote {k} readable attempts. Choose a smaller memory.")
    tasks: dict[str, Routing] = {"random": Routing()}
    for name in PAIR:
        tasks[f"its {name} loop"] = Frozen(written_under=name, answers={seed: written[name, seed] for seed in seeds})
    tables = studies.by_name({name: studies.fixed(k, seeds=seeds, task=task) for name, task in tasks.items()})
    own = {name: gaps(table) for name, table in tables.items()}
    ideal = {name: gaps(table, ceiling) for name, table in tables.items()}
    # A loop's memories may simply hold less to learn, so a drop counts only beyond the ideal reader's own.
    drops = {name: studies.estimate(own["random"] - own[name], reach=2) for name in list(tasks)[1:]}
    excess = {name: own["random"] - own[name] - ideal["random"] + ideal[name] for name in drops}
    found = any(drops[name].above_zero and studies.estimate(excess[name], reach=4).above_zero for name in drops)
    listed = " and ".join(f"{points(100 * own[name].mean())} in those from {name}" for name in drops)
    conclusion = "It reads" if found else "There is no clear sign that it reads"
    words = (
        f"the gap is {studies.estimate(own['random'])} points in random memories, {listed}. "
        f"{conclusion} labels worse in memories that it wrote itself, beyond what an ideal reader loses there."
    )
    return _rows({name: studies.estimate(gap) for name, gap in own.items()}, tables), found, words


def _clear(effect: Estimate) -> bool:
    return effect.above_zero or effect.below_zero


def _rows(effects: Mapping[str, Estimate], tables: Mapping[str, pd.DataFrame] | None = None) -> list[dict[str, Any]]:
    """Given the `tables` behind some gaps, each has beside it the ideal reader's on the same memories."""
    ideal = {name: {"ideal reader": 100 * gaps(table, ceiling).mean()} for name, table in (tables or {}).items()}
    return [{"variant": name} | ideal.get(name, {}) | effect._asdict() for name, effect in effects.items()]

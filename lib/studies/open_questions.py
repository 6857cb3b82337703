"""What the study left open. Each question only varies the task, a condition or the template of an ordinary study."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ..analysis.measures import ceiling
from ..analysis.metrics import estimate, gaps, scores
from ..analysis.series import one_series
from ..common import designs
from ..common.calls import Card
from ..common.designs import Design
from ..conditions import PAIR
from ..errors import BadInput
from ..ideal import reader
from ..models.base import Model
from ..plain import counted, digest
from ..prompts import Template, template_for
from ..reporting.sentences import fault
from ..routing import Routing
from ..running.budget import Work
from ..stats import Estimate, points
from ..storage import store
from ..task import About, Attempt, Entry
from .study import AnyModel, Study

WORDINGS = {"1 / 0": ("1", "0"), "+1 / −1": ("+1", "-1"), "correct / wrong": ("correct", "wrong")}
# For a format whose label is part of a sentence, where a number would make no sense.
WORDS = {
    "correct / wrong": ("correct", "wrong"),
    "right / incorrect": ("right", "incorrect"),
    "good / bad": ("good", "bad"),
}
_HOW_TO_RUN = ("pilot_only", "ask_again", "replan")


class _CallsMissing(Exception):
    pass


@dataclass
class Subject:
    """The model that a question is put to. Its results collect in `tables`.

    Unless `calling`, it only reads saved calls, and adds up in `work` what they lack.
    """

    model: AnyModel
    design: Design
    options: dict[str, Any]
    tables: list[pd.DataFrame] = field(default_factory=list)
    calling: bool = True
    work: Work = field(default_factory=Work)
    lacking: int = 0  # rows; several may share one call

    @property
    def template(self) -> Template:
        return template_for(Routing().about, self.options.get("template"))

    def fixed(self, k: int, conditions: Sequence[str], design: Design | None = None, **variation: Any) -> pd.DataFrame:
        return self._results(self.fixed_study(k, conditions, design, **variation))

    def loop(self, trials: int, **variation: Any) -> pd.DataFrame:
        plan = designs.design(self.design, only="loop", conditions=PAIR, trials=trials)
        return self._results(self.study(plan, **variation))

    def fixed_study(self, k: int, conditions: Sequence[str], design: Design | None = None, **variation: Any) -> Study:
        plan = designs.design(design or self.design, only="fixed", conditions=conditions)
        return self.study(replace(plan, sizes=(k,)), **variation)

    def study(self, plan: Design, **variation: Any) -> Study:
        options = {name: value for name, value in self.options.items() if name not in _HOW_TO_RUN}
        return Study(self.model, design=plan, **options | variation)

    def needs_all(self) -> None:
        """A question calls this once it has asked for its results, and before it reads them."""
        if self.lacking:
            raise _CallsMissing

    def estimate(self, values: pd.Series, reach: int = 1, contrast: bool = True) -> Estimate:
        """From values by (seed, trial). A difference of two gaps has twice the `reach` of one."""
        return estimate(values, *self.tables, reach=reach, contrast=contrast)

    def _results(self, study: Study) -> pd.DataFrame:
        plan, how = study.design, {name: self.options[name] for name in _HOW_TO_RUN if name in self.options}
        if self.calling:
            table = study.run(**how)
            if plan.seeds:
                held = table.k.isin(plan.sizes) & table.seed.isin(plan.seeds) & (table.trial < plan.orders)
            else:
                held = table.k.isna() & table.seed.isin(plan.loop_seeds) & (table.trial < plan.trials)
            table = table[held & table.condition.isin(plan.conditions)]
        else:
            table = study.saved()
            self.work += study.quote(ask_again=how.get("ask_again", False))
            self.lacking += plan.calls - int((table.status != "failed").sum())
        self.tables.append(table)
        return table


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


def ask(
    question: Callable[..., Finding],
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
        model = _as_saved(model, options.get("out"))
    subject = Subject(model, designs.design(design), options, calling=not saved_only)
    study = subject.study(subject.design)
    kind = "simulated" if study.model.source == "simulated" else "real run"
    if study.template and study.template.name not in ("", "numbers"):
        kind += f", {study.template.name} format"
    who = f"{study.model.name} ({kind})"
    try:
        rows, found, words = question(subject, designs.whole("k", k, 1, designs.MAX_SIZE))
    except _CallsMissing:
        missing = subject.work.calls or subject.lacking
        return Answer(pd.DataFrame(), False, f"{who}: {counted(missing, 'call')} missing.", missing)
    if not rows:
        return Answer(pd.DataFrame(), found, f"{who}: {words}")
    flaws = (fault(table, sorted(set(table.condition))) for table in subject.tables)
    if flaw := next(filter(None, flaws), None):
        found, words = False, f"the test is invalid, since {flaw}."
    identity = one_series(subject.tables[0]).identity
    return Answer(pd.DataFrame([identity | row | {"invalid": bool(flaw)} for row in rows]), found, f"{who}: {words}")


def quote(
    question: Callable[..., Finding], model: AnyModel, design: str | Design = "balanced", *, k: int = 8, **options: Any
) -> Work:
    """The `calls` that `ask` would make and their likely cost in `usd`. Needs no key, and changes nothing."""
    subject = Subject(model, designs.design(design), options, calling=False)
    with suppress(_CallsMissing):
        question(subject, designs.whole("k", k, 1, designs.MAX_SIZE))
    return subject.work


def _as_saved(model: AnyModel, out: str | Path | None) -> AnyModel:
    cards = [part.header.card for part in store.read(None if out is None else Path(out).expanduser())]
    return next((_AsSaved(card) for card in reversed(cards) if card.name == model), model)


def label_noise(subject: Subject, k: int) -> Finding:
    """Does a labelled memory beat an unlabelled one, and up to what share of wrong labels?"""
    levels = (0, 10, 25, 50, 75, 100)
    rows = subject.fixed(k, ["none", *(f"noise_{level}" for level in levels)])
    subject.needs_all()
    leads = {level: subject.estimate(scores(rows, f"noise_{level}") - scores(rows, "none")) for level in levels}
    ends = next((i for i, level in enumerate(levels) if not _above(leads[level])), len(levels))
    words = f"even true labels don't clearly beat none: the lead is {leads[0]} points."
    if ends:
        last = levels[ends - 1]
        words = f"labels clearly beat none with up to {last}% of them flipped, where the lead is {leads[last]} points"
        words += f"; at {levels[ends]}% it is {leads[levels[ends]]}." if ends < len(levels) else "."
    return _rows({f"{level}%": lead for level, lead in leads.items()}), bool(ends), words


def wording(subject: Subject, k: int) -> Finding:
    """Does the gap depend on how a reward is spelled?"""
    template = subject.template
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
    tables = {name: subject.fixed(k, PAIR, template=each) for name, each in templates.items()}
    subject.needs_all()
    by_wording = {name: gaps(table) for name, table in tables.items()}
    shifts = {
        name: subject.estimate(gap - by_wording[usual], reach=2) for name, gap in by_wording.items() if name != usual
    }
    found = any(map(_clear, shifts.values()))
    listed = " and ".join(f"by {shift} points with {name}" for name, shift in shifts.items())
    words = f"wording {'changes' if found else 'does not clearly change'} the gap. Against {usual}, it moves {listed}."
    return _rows({name: subject.estimate(gap) for name, gap in by_wording.items()}), found, words


def position(subject: Subject, k: int) -> Finding:
    """Does it matter more where the evidence stands than how it is labelled?"""
    conditions = ["true", "flipped", "success_only"]
    first, last = (subject.fixed(k, conditions, task=Routing(evidence=where)) for where in ("first", "last"))
    subject.needs_all()
    reward = subject.estimate((gaps(first) + gaps(last)) / 2)
    labelled, right = (subject.estimate(scores(last, name) - scores(first, name)) for name in ("true", "success_only"))
    words = (
        f"moving the evidence from first to last changes accuracy by {labelled} points with true labels and by "
        f"{right} with right answers only; flipping the labels costs {reward}."
    )
    effects = {"true − flipped": reward, "last − first, true": labelled, "last − first, success_only": right}
    return _rows(effects), _clear(labelled) or _clear(right), words


def harder_rules(subject: Subject, k: int) -> Finding:
    """Does it still read labels with more routes, a rule on two fields, or a rule that changes mid-loop?"""
    tasks = {
        "4 routes": (Routing(), 4),
        "8 routes": (Routing(routes=8), 8),
        "two fields": (Routing(two_fields=True), 8),
    }
    tables = {
        name: subject.fixed(k, PAIR, replace(subject.design, orders=max(subject.design.orders, groups)), task=task)
        for name, (task, groups) in tasks.items()
    }
    changed = subject.loop(subject.design.trials, task=Routing(change_at=max(subject.design.trials // 2, 1)))
    subject.needs_all()
    tables["after a change"] = changed[changed.trial >= subject.design.trials // 2]
    rows = [
        {
            "variant": name,
            "chance": 100 / len(one_series(table).about.choices),
            "ceiling": 100 * scores(table, "true", ceiling).mean(),
        }
        | subject.estimate(scores(table, "true"), contrast=False)._asdict()
        for name, table in tables.items()
    ]
    by_rule = {name: subject.estimate(gaps(table)) for name, table in tables.items()}
    listed = "; ".join(f"{name}, {gap}" for name, gap in by_rule.items())
    harder = [name for name in list(by_rule)[1:] if _above(by_rule[name])]
    return rows, bool(harder), f"it clearly reads labels on {len(harder)} of the 3 harder rules. The gaps: {listed}."


def beliefs(subject: Subject, k: int) -> Finding:
    """When names suggest an answer, does the suggestion move it, and can labels overrule it?"""
    agrees, disagrees = (subject.fixed(k, PAIR, task=Routing(beliefs=how)) for how in ("agrees", "disagrees"))
    subject.needs_all()
    pull = subject.estimate(scores(agrees, "true") - scores(disagrees, "true"))
    with_it, against = subject.estimate(gaps(agrees)), subject.estimate(gaps(disagrees))
    words = (
        f"with true labels it scores {pull} points more when the rule agrees with the names. The labels' own gap is "
        f"{with_it} when it agrees and {against} when it disagrees."
    )
    return (
        _rows({"agrees − disagrees": pull, "gap, rule agrees": with_it, "gap, rule disagrees": against}),
        _above(pull),
        words,
    )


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


def frozen_memories(subject: Subject, k: int) -> Finding:
    """Does it read labels less well in memories that it wrote itself than in random ones of the same size?"""
    loops = subject.loop(max(subject.design.trials, k))
    if subject.lacking:  # the loops' memories aren't written yet, and will cost what random ones do
        plan = replace(subject.design, seeds=subject.design.loop_seeds)
        unsaved = subject.fixed_study(k, PAIR, plan, out=None).quote()
        subject.work += subject.fixed_study(k, PAIR, plan).quote() + unsaved + unsaved
    subject.needs_all()
    read = loops[loops.status == "ok"]
    written: dict[Any, Any] = {
        key: list(zip(rows.trial, rows.answer, strict=True))[:k] for key, rows in read.groupby(["condition", "seed"])
    }
    seeds = [s for s in subject.design.loop_seeds if all(len(written.get((c, s), ())) == k for c in PAIR)]
    if not seeds:
        raise BadInput(f"No loop wrote {k} readable attempts. Choose a smaller memory.")
    tasks: dict[str, Routing] = {"random": Routing()}
    for name in PAIR:
        tasks[f"its {name} loop"] = Frozen(written_under=name, answers={seed: written[name, seed] for seed in seeds})
    tables = {
        name: subject.fixed(k, PAIR, replace(subject.design, seeds=seeds), task=task) for name, task in tasks.items()
    }
    subject.needs_all()
    own = {name: gaps(table) for name, table in tables.items()}
    ideal = {name: gaps(_as_ideal_reader(table)) for name, table in tables.items()}
    # A loop's memories may simply hold less to learn, so a drop counts only beyond the ideal reader's own.
    drops = {name: subject.estimate(own["random"] - own[name], reach=2) for name in list(tasks)[1:]}
    found = any(
        _above(drop) and _above(subject.estimate(own["random"] - own[name] - ideal["random"] + ideal[name], reach=4))
        for name, drop in drops.items()
    )
    listed = " and ".join(f"{points(100 * own[name].mean())} in those from {name}" for name in drops)
    conclusion = "It reads" if found else "There is no clear sign that it reads"
    words = (
        f"the gap is {subject.estimate(own['random'])} points in random memories, {listed}. "
        f"{conclusion} labels worse in memories that it wrote itself, beyond what an ideal reader loses there."
    )
    rows = [
        {"variant": name, "ideal reader": 100 * ideal[name].mean()} | subject.estimate(gap)._asdict()
        for name, gap in own.items()
    ]
    return rows, found, words


def _as_ideal_reader(rows: pd.DataFrame) -> pd.DataFrame:
    choices = one_series(rows).about.choices
    ideal = [
        reader([(e.output, e.reward) for e in memory if e.group == group], choices)[gold]
        for memory, group, gold in rows[["memory", "group", "gold"]].to_numpy()
    ]
    return rows.assign(score=ideal)


def _above(effect: Estimate) -> bool:
    return effect.low is not None and effect.low > 0


def _clear(effect: Estimate) -> bool:
    return _above(effect) or (effect.high is not None and effect.high < 0)


def _rows(effects: Mapping[str, Estimate]) -> list[dict[str, Any]]:
    return [{"variant": name} | effect._asdict() for name, effect in effects.items()]

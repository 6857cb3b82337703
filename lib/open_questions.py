"""What the study left open. Each question only varies the task, a condition or the template of an ordinary run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from . import designs
from .analysis import metrics
from .analysis.measures import ceiling
from .analysis.series import one_series
from .designs import Design
from .errors import BadInput
from .ideal import reader
from .models.base import Model
from .plain import digest
from .prompts import Template
from .reporting.sentences import fault
from .routing import Routing
from .stats import Estimate, points
from .study import run
from .task import About, Entry

WORDINGS = {"1 / 0": ("1", "0"), "+1 / −1": ("+1", "-1"), "correct / wrong": ("correct", "wrong")}


@dataclass
class Subject:
    """The model that a question is put to. Its runs collect in `tables`."""

    model: str | Model
    design: Design
    options: dict[str, Any]
    tables: list[pd.DataFrame] = field(default_factory=list)

    def fixed(self, k: int, conditions: Sequence[str], design: Design | None = None, **variation: Any) -> pd.DataFrame:
        plan = designs.design(design or self.design, only="fixed", sizes=[k], conditions=conditions)
        table = run(self.model, replace(plan, sizes=(k,)), **self.options, **variation)
        asked = table.k.isin([k]) & table.seed.isin(plan.seeds) & (table.trial < plan.orders)
        return self._kept(table[asked & table.condition.isin(conditions)])

    def loop(self, trials: int, **variation: Any) -> pd.DataFrame:
        plan = designs.design(self.design, only="loop", conditions=["true", "flipped"], trials=trials)
        table = run(self.model, plan, **self.options, **variation)
        asked = (table.experiment == "loop") & table.seed.isin(plan.loop_seeds) & (table.trial < trials)
        return self._kept(table[asked & table.condition.isin(plan.loop_conditions)])

    def estimate(self, values: pd.Series, reach: int = 1, contrast: bool = True) -> Estimate:
        """From values by (seed, trial). A difference of two gaps has twice the `reach` of one."""
        return metrics.estimate(values, self.tables[0], reach=reach, contrast=contrast)

    def _kept(self, table: pd.DataFrame) -> pd.DataFrame:
        self.tables.append(table)
        return one_series(table).answered().table


@dataclass(frozen=True)
class Answer:
    numbers: pd.DataFrame  # a row for each variant
    found: bool  # is there clear evidence of the effect that the question asks about?
    sentence: str


Finding = tuple[list[dict[str, Any]], bool, str]


def ask(
    question: Callable[..., Finding],
    model: str | Model,
    design: str | Design = "balanced",
    *,
    k: int = 8,
    **options: Any,
) -> Answer:
    """Put one of this module's questions to a model. `options` are those of `run`."""
    subject = Subject(model, designs.design(design), options)
    rows, found, words = question(subject, designs.whole("k", k, 1, designs.MAX_SIZE))
    who = one_series(subject.tables[0]).identity
    flaws = (fault(table, sorted(set(table.condition))) for table in subject.tables)
    if flaw := next(filter(None, flaws), None):
        found, words = False, f"the test is invalid, since {flaw}."
    kind = "simulated" if who["source"] == "simulated" else "real run"
    return Answer(pd.DataFrame([who | row for row in rows]), found, f"{who['model']} ({kind}): {words}")


def label_noise(subject: Subject, k: int) -> Finding:
    """Does a labelled memory beat an unlabelled one, and up to what share of wrong labels?"""
    levels = (0, 10, 25, 50, 75, 100)
    rows = subject.fixed(k, ["none", *(f"noise_{level}" for level in levels)])
    leads = {level: subject.estimate(_minus(rows, f"noise_{level}", "none")) for level in levels}
    ends = next((i for i, level in enumerate(levels) if not _above(leads[level])), len(levels))
    words = f"even true labels don't clearly beat none: the lead is {leads[0]} points."
    if ends:
        last = levels[ends - 1]
        words = f"labels clearly beat none with up to {last}% of them flipped, where the lead is {leads[last]} points"
        words += f"; at {levels[ends]}% it is {leads[levels[ends]]}." if ends < len(levels) else "."
    return _rows({f"{level}%": lead for level, lead in leads.items()}), bool(ends), words


def wording(subject: Subject, k: int) -> Finding:
    """Does the gap depend on how a reward is spelled?"""
    gaps = {
        name: _gap(subject.fixed(k, ["true", "flipped"], template=Template(success=success, failure=failure)))
        for name, (success, failure) in WORDINGS.items()
    }
    usual, *others = gaps
    shifts = {name: subject.estimate(gaps[name] - gaps[usual], reach=2) for name in others}
    found = any(map(_clear, shifts.values()))
    listed = " and ".join(f"by {shift} points with {name}" for name, shift in shifts.items())
    words = f"wording {'changes' if found else 'does not clearly change'} the gap. Against {usual}, it moves {listed}."
    return _rows({name: subject.estimate(gap) for name, gap in gaps.items()}), found, words


def position(subject: Subject, k: int) -> Finding:
    """Does it matter more where the evidence stands than how it is labelled?"""
    conditions = ["true", "flipped", "success_only"]
    first, last = (subject.fixed(k, conditions, task=Routing(evidence=where)) for where in ("first", "last"))
    reward = subject.estimate((_gap(first) + _gap(last)) / 2)
    labelled, right = (subject.estimate(_score(last, name) - _score(first, name)) for name in ("true", "success_only"))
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
        name: subject.fixed(
            k, ["true", "flipped"], replace(subject.design, orders=max(subject.design.orders, groups)), task=task
        )
        for name, (task, groups) in tasks.items()
    }
    changed = subject.loop(subject.design.trials, task=Routing(change_at=max(subject.design.trials // 2, 1)))
    tables["after a change"] = changed[changed.trial >= subject.design.trials // 2]
    rows = [
        {
            "variant": name,
            "chance": 100 / len(one_series(table).about.choices),
            "ceiling": 100 * metrics.scores(table, "true", ceiling).mean(),
        }
        | subject.estimate(_score(table, "true"), contrast=False)._asdict()
        for name, table in tables.items()
    ]
    gaps = {name: subject.estimate(_gap(table)) for name, table in tables.items()}
    listed = "; ".join(f"{name}, {gap}" for name, gap in gaps.items())
    harder = [name for name in list(gaps)[1:] if _above(gaps[name])]
    return rows, bool(harder), f"it clearly reads labels on {len(harder)} of the 3 harder rules. The gaps: {listed}."


def beliefs(subject: Subject, k: int) -> Finding:
    """When names suggest an answer, does the suggestion move it, and can labels overrule it?"""
    agrees, disagrees = (
        subject.fixed(k, ["true", "flipped"], task=Routing(beliefs=how)) for how in ("agrees", "disagrees")
    )
    pull = subject.estimate(_score(agrees, "true") - _score(disagrees, "true"))
    with_it, against = subject.estimate(_gap(agrees)), subject.estimate(_gap(disagrees))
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
    def about(self) -> About:
        name = f"routing, memories from its {self.written_under} loop"
        return replace(Routing().about, name=name, fingerprint=digest(self.answers, 12))

    def history(self, seed: int, k: int) -> list[Entry]:
        orders = self.sequence(seed, designs.MAX_SIZE)
        return [Entry(orders[t], route, self.grade(orders[t], route)) for t, route in self.answers[seed][:k]]


def frozen_memories(subject: Subject, k: int) -> Finding:
    """Does it read labels less well in memories that it wrote itself than in random ones of the same size?"""
    loops = subject.loop(max(subject.design.trials, k))
    read = loops[loops.status == "ok"]
    written: dict[Any, Any] = {
        key: list(zip(rows.trial, rows.answer, strict=True))[:k] for key, rows in read.groupby(["condition", "seed"])
    }
    seeds = [
        s for s in subject.design.loop_seeds if all(len(written.get((c, s), ())) == k for c in ("true", "flipped"))
    ]
    if not seeds:
        raise BadInput(f"No loop wrote {k} readable attempts. Choose a smaller memory.")
    tasks: dict[str, Routing] = {"random": Routing()}
    for name in ("true", "flipped"):
        tasks[f"its {name} loop"] = Frozen(written_under=name, answers={seed: written[name, seed] for seed in seeds})
    tables = {
        name: subject.fixed(k, ["true", "flipped"], replace(subject.design, seeds=seeds), task=task)
        for name, task in tasks.items()
    }
    gaps = {name: _gap(table) for name, table in tables.items()}
    ideal = {name: _gap(_as_ideal_reader(table)) for name, table in tables.items()}
    # A loop's memories may simply hold less to learn, so a drop counts only beyond the ideal reader's own.
    drops = {name: subject.estimate(gaps["random"] - gaps[name], reach=2) for name in list(tasks)[1:]}
    found = any(
        _above(drop) and _above(subject.estimate(gaps["random"] - gaps[name] - ideal["random"] + ideal[name], reach=4))
        for name, drop in drops.items()
    )
    listed = " and ".join(f"{points(100 * gaps[name].mean())} in those from {name}" for name in drops)
    conclusion = "It reads" if found else "There is no clear sign that it reads"
    words = (
        f"the gap is {subject.estimate(gaps['random'])} points in random memories, {listed}. "
        f"{conclusion} labels worse in memories that it wrote itself, beyond what an ideal reader loses there."
    )
    rows = [
        {"variant": name, "ideal reader": 100 * ideal[name].mean()} | subject.estimate(gap)._asdict()
        for name, gap in gaps.items()
    ]
    return rows, found, words


def _as_ideal_reader(rows: pd.DataFrame) -> pd.DataFrame:
    choices = one_series(rows).about.choices
    scores = [
        reader([(e.output, e.reward) for e in memory if e.group == group], choices)[gold]
        for memory, group, gold in rows[["memory", "group", "gold"]].to_numpy()
    ]
    return rows.assign(score=scores)


def _score(rows: pd.DataFrame, condition: str) -> pd.Series:
    return metrics.scores(rows, condition)


def _minus(rows: pd.DataFrame, first: str, second: str) -> pd.Series:
    return _score(rows, first) - _score(rows, second)


def _gap(rows: pd.DataFrame) -> pd.Series:
    return _minus(rows, "true", "flipped")


def _above(effect: Estimate) -> bool:
    return effect.low is not None and effect.low > 0


def _clear(effect: Estimate) -> bool:
    return _above(effect) or (effect.high is not None and effect.high < 0)


def _rows(effects: Mapping[str, Estimate]) -> list[dict[str, Any]]:
    return [{"variant": name} | effect._asdict() for name, effect in effects.items()]

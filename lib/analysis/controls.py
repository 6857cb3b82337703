"""The controls: what is asked beside the test, when, and what the answers show.

They know nothing of an agent's insides. Each step asks the same few probe cases, of a store or list that it names, and
`running.controls` makes the calls. An agent may drift or go round deployments, so a change counts only beyond that
of a plain repeat which was asked in the same way.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import comb, sqrt
from statistics import fmean
from typing import NamedTuple

import scipy

from ..conditions import PAIR
from ..schema.calls import CONTROL, Card
from ..schema.rows import Row
from ..task import Scale
from .leaning import leaning_of
from .measures import answer_changed, outcome
from .series import Series, grouped

EMPTY_PROBES, PROBES, NULL_PROBES = 12, 16, 24  # cases: of an empty store, of a full one, and after a null
PAIRS = 8  # of stores, where the store is the unit
AGAIN, FIELD = "again", "shuffled "
TESTED = "tested"  # a step that names this store asks the test's own


class Step(NamedTuple):
    name: str
    store: str
    memory: str  # true, flipped, empty, shifted, renewed or fields


class Found(NamedTuple):
    failed: bool
    words: str
    subject: str = ""  # the field at fault


class Probes:
    """The controls' calls at one place, beside the test's own."""

    def __init__(self, asked: Series) -> None:
        self.asked, self.card, first = asked, asked.info.card, asked.rows[0]
        self.controlled = asked.info.controlled
        trials = {row.trial for row in asked.rows}
        here = [row for row in asked.info.controls if row.k == first.k and (row.k or row.trial in trials)]
        steps = grouped([*asked.under("true", "flipped"), *here], lambda row: row.condition.removeprefix(CONTROL))
        self.steps = {name: {(row.seed, row.trial): row for row in rows} for name, rows in steps.items()}

    def both(self, first: str, second: str) -> list[tuple[Row, Row]]:
        others = self.steps.get(second, {})
        return [(row, others[at]) for at, row in self.steps.get(first, {}).items() if at in others]

    def twins(self, labels: str = "true") -> list[tuple[Row, Row]]:
        """A loop's twin stops growing at its first probe, so only that one is the test's own question."""
        both = self.both(labels, "twin" if labels == "true" else "flipped twin")
        return [(row, twin) for row, twin in both if row.memory == twin.memory]

    @cached_property
    def repeats(self) -> list[tuple[Row, Row]]:
        """The very same calls, made twice."""
        return self.both("twin", "twin again") or self.both("true", "same") or self.twins()

    @cached_property
    def repeats_together(self) -> list[tuple[Row, Row]]:
        """The very same calls, made twice among the steps that follow a null."""
        return self.both("same", "same again") or self.repeats

    @cached_property
    def repeats_later(self) -> list[tuple[Row, Row]]:
        """The test's own calls, and the same after a null."""
        return [(row, same) for row, same in self.both("true", "same") if row.memory == same.memory]

    @cached_property
    def drifted(self) -> bool:
        """After a null, do its answers differ from the test's by more than those that were asked together differ?"""
        together = self.both("same", "shifted") + self.asked.pairs()
        return _beyond(_changed(self.repeats_later), _changed(together), 0.01)

    @cached_property
    def found(self) -> dict[str, Found]:
        """By the name of each control that has run."""
        return {control.name: found for control in CONTROLS if (found := control.check(self))}

    def failed(self, name: str) -> bool:
        return name in self.found and self.found[name].failed

    def may_follow_new_attempts(self) -> bool:
        """The shifted attempts are new to it, and come flipped. Do its answers lean to those shown as successes?"""
        return _follows([(row,) for row in self.steps.get("shifted", {}).values()], self.asked.about.scale)


def pairs_of_stores(asked: Series) -> list[tuple[int, float]]:
    """Where twin stores differ, for each probe of each further pair: the pair's number, and true minus flipped."""
    if not (asked.rows and asked.info.controls):
        return []
    probes = Probes(asked)
    both = [(n, outcome(a), outcome(b)) for n in range(PAIRS) for a, b in probes.both(f"true {n}", f"flipped {n}")]
    return [(n, a - b) for n, a, b in both if a is not None and b is not None]


def _changed(pairs: Sequence[tuple[Row, Row]]) -> list[bool]:
    """An exception is an answer too: many agents fail on an empty store."""
    return [a.status != b.status or bool(answer_changed(a, b)) for a, b in pairs]


def _beyond(changed: Sequence[bool], by_itself: Sequence[bool], chance: float) -> bool:
    """More than a repeat of the same calls changes, by Fisher's exact test."""
    n, total, everything = sum(changed), sum(changed) + sum(by_itself), len(changed) + len(by_itself)
    ways = sum(comb(len(changed), m) * comb(len(by_itself), total - m) for m in range(n, total + 1))
    return ways / comb(everything, total) < chance


def _counts(changed: Sequence[bool], by_itself: Sequence[bool]) -> str:
    return f"{sum(changed)} of {len(changed)}, against {sum(by_itself)} of {len(by_itself)} on a plain repeat"


def _twin(probes: Probes) -> Found | None:
    if not probes.card.keeps_state:
        changed = [a.prompt != b.prompt for a, b in probes.twins()]
        return Found(any(changed), f"{sum(changed)} of {len(changed)} prompts differ") if changed else None
    if "twin after" not in probes.steps:
        return None
    changed = _changed(probes.twins() + probes.twins("flipped"))
    noise = _changed(probes.repeats + probes.both("twin again", "twin after"))
    gaps, again = _gaps(probes.asked.answered().pairs()), _gaps(probes.both("twin", "flipped twin"))
    gap, stands_out = fmean(gaps or [0]), abs(sum(gaps)) > 2 * sqrt(sum(each**2 for each in gaps))
    # Noise can hide that they differ. So a gap that luck could give needs closer agreement, and must come again.
    strict = not any(noise) or (stands_out and abs(gap) < 0.5)
    differ = fmean(changed or [0]) > fmean(noise or [0]) if strict else _beyond(changed, noise, 0.1)
    differ = differ or (any(changed) and stands_out and fmean(again or [0]) / gap < 0.5)
    together = _changed([pair for way in PAIR for pair in probes.both(f"{TESTED} {way}", f"beside {way}")])
    if differ and together and not any(together):
        words = f"agree when asked together, but {sum(changed)} of {len(changed)} answers have changed since the test"
        return Found(False, f"stores built afresh from the same attempts {words}")
    verb = "may answer differently" if differ else "agree"
    return Found(
        differ, f"stores built afresh from the same attempts {verb} (other answers: {_counts(changed, noise)})"
    )


def _gaps(pairs: Sequence[tuple[Row, Row]]) -> list[float]:
    return [(outcome(a) or 0) - (outcome(b) or 0) for a, b in pairs]


def _carry_over(probes: Probes) -> Found | None:
    if not (empty := probes.both("empty", "empty after")):
        return None
    tests, by_itself = {}, probes.both("empty", "empty again")
    if _may_read_other_stores(probes):
        tests["a new empty store"] = empty, by_itself
    if not any(row.wrote for row in probes.steps.get("twin", {}).values()):  # else its own answers move it
        tests["the first store"] = probes.both("twin again", "twin after"), probes.repeats
        by_itself = by_itself + probes.repeats
    steady, flips = not any(_changed(by_itself)), _changed(probes.asked.pairs())
    for who, (across, repeats) in tests.items():
        changed, noise = _changed(across), _changed(repeats)
        # A flip that changed next to nothing rules out more noise.
        enough = 2 if not any(flips) or _beyond(changed, noise + flips, 0.05) else 3
        if sum(changed) >= min(enough, len(changed)) > 0 if steady else _beyond(changed, noise, 0.01):
            return Found(True, f"{who} answers differently once another is written ({_counts(changed, noise)})")
    return Found(False, "writing to one store changes no other's answers")


def _may_read_other_stores(probes: Probes) -> bool:
    """Could the empty store's new answers come from the written ones? Drift changes them too, over a whole test.

    Not if they are unlike those of both twins, or if the flip has lost its effect on those cases, as after a quota.
    """
    empty = probes.both("empty", "empty after")
    moved = {(row.seed, row.trial) for (row, _), changed in zip(empty, _changed(empty), strict=True) if changed}

    def differ(first: str, second: str) -> list[bool]:
        return _changed([(a, b) for a, b in probes.both(first, second) if (a.seed, a.trial) in moved])

    noise = _changed(probes.both("empty", "empty again") + probes.repeats)
    unlike = all(_beyond(differ("empty after", twin), noise, 0.05) for twin in ("twin after", "flipped twin"))
    return not (unlike or _beyond(_changed(probes.asked.pairs()), differ("twin after", "flipped twin"), 0.05))


def _shifted(probes: Probes) -> Found | None:
    changed, noise = _changed(probes.both("same", "shifted")), _changed(probes.repeats_together)
    if not changed:
        return None
    # Under a null the flip's own pairs bound the noise too, and they are many more.
    flips = _changed(probes.asked.pairs())
    steady = not any(noise + flips + _changed(probes.repeats_later))
    moves = any(changed) if steady else _beyond(changed, noise, 0.01) or _beyond(changed, flips, 0.01)
    words = f"other outputs in memory {'move' if moves else 'don’t move'} it ({_counts(changed, noise)})"
    # Labels that move it are memory too. Two calls in a row can go to different deployments, which explains less.
    labels_move = _beyond(flips, noise, 0.01) and fmean(flips) > 2 * fmean(noise)
    return Found(not (moves or labels_move), words)


def _renewed(probes: Probes) -> Found | None:
    """A blind agent may happen to favour the attempts that are shown as successes, but not under both labels."""
    if not (both := probes.both("shifted", "renewed")):
        return None
    if probes.asked.info.card.keeps_state and (twin := _twin(probes)) and twin.failed:
        return None  # these are two stores, which differ by their luck alone
    scale, changes = probes.asked.about.scale, both + probes.both("same", "shifted")
    moved = {(row.seed, row.trial) for row, other in changes if answer_changed(row, other)}
    follows = _follows([(a, b) for a, b in both if (a.seed, a.trial) in moved], scale)
    words = f"it {'follows' if follows else 'doesn’t follow'} the labels of attempts that are new to it"
    # A reader whose test was only too small to settle has followed the test's labels about as often.
    new, old = ([_takes_successes(pair, scale) for pair in pairs] for pairs in (both, probes.asked.pairs()))
    return Found(follows and fmean(old or [0]) < fmean(new) / 2, words)


def _takes_successes(calls: Sequence[Row], scale: Scale) -> bool:
    return all(leaning_of(row.answer, row.input, row.memory, scale) > 0.75 for row in calls)


def _follows(cases: Sequence[Sequence[Row]], scale: Scale) -> bool:
    """Does it take a shown success in all calls of a case, far more often than a shown failure in the first?"""
    follows = sum(_takes_successes(calls, scale) for calls in cases)
    defies = sum(leaning_of(first.answer, first.input, first.memory, scale) < 0.25 for first, *_ in cases)
    if not follows:
        return False
    shown = fmean(scale.merit(e.reward) for first, *_ in cases for e in first.memory if e.reward is not None)
    return bool(scipy.special.bdtrc(follows - 1, follows + defies, min(max(shown, 0.25), 0.5)) < 0.01)


def _shuffled(probes: Probes) -> Found | None:
    fields = [name.removeprefix(FIELD) for name in probes.steps if name.startswith(FIELD)]
    for name in fields:
        changed, noise = (
            [a.score != b.score for a, b in pairs] if probes.asked.graded else _changed(pairs)
            for pairs in (probes.both("same", FIELD + name), probes.repeats_together)
        )
        if _beyond(changed, noise, 0.05) if any(noise) else sum(changed) > 1:
            return Found(True, f"dealing out {name!r} anew moves its score ({_counts(changed, noise)})", name)
    return Found(False, f"its score doesn't rest on {', '.join(map(repr, fields))}") if fields else None


def _again(probes: Probes) -> Found | None:
    both = [pair for labels in ("true", "flipped") for pair in probes.both(labels, f"{AGAIN} {labels}")]
    words = f"{sum(_changed(both))} of {len(both)} saved calls got another output on a rerun"
    return Found(False, words) if both else None


class Control(NamedTuple):
    name: str
    applies: Callable[[Card], bool]
    steps: dict[str, tuple[Step, ...]]  # by when they are asked
    check: Callable[[Probes], Found | None]


BEFORE, AFTER = "before any write", "after the test"
UNLIKE, LUCKY = "if twin stores differ from the test's", "if they do so when asked together"
NULL, FOLLOWED = "after a null", "if it follows the shifted labels"
ORDER = BEFORE, AFTER, UNLIKE, LUCKY, NULL, FOLLOWED
CONTROLS = (
    Control(
        "twin",
        lambda card: card.keeps_state or card.prompt_seen,
        {
            AFTER: (Step("twin", "twin", "true"),),
            UNLIKE: (
                *(Step(f"{TESTED} {way}", TESTED, way) for way in PAIR),
                Step("beside true", "twin", "true"),
                Step("beside flipped", "flipped twin", "flipped"),
            ),
            LUCKY: tuple(Step(f"{way} {n}", f"{way} {n}", way) for n in range(PAIRS) for way in ("true", "flipped")),
        },
        _twin,
    ),
    Control(
        "carry-over",
        lambda card: card.keeps_state,
        {
            BEFORE: (Step("empty", "empty", "empty"), Step("empty again", "second empty", "empty")),
            AFTER: (
                Step("twin again", "twin", "true"),
                Step("flipped twin", "flipped twin", "flipped"),
                Step("twin after", "twin", "true"),
                Step("empty after", "last empty", "empty"),
            ),
        },
        _carry_over,
    ),
    Control(
        "shifted outputs",
        lambda card: True,
        {
            NULL: (
                Step("same", "twin", "true"),
                Step("same again", "twin", "true"),
                Step("shifted", "shifted", "shifted"),
            )
        },
        _shifted,
    ),
    # The test's own attempts won't do for this: a cache may hold them under whichever label came first.
    Control("new attempts", lambda card: True, {FOLLOWED: (Step("renewed", "renewed", "renewed"),)}, _renewed),
    Control("shuffled fields", lambda card: True, {NULL: (Step(FIELD, FIELD, "fields"),)}, _shuffled),
    Control("ask again", lambda card: True, {}, _again),  # on every rerun, of saved calls: `running.again`
)

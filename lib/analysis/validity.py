"""Did the test itself work? A broken test gives a gap of zero too, so a null result must pass every check here."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import pandas as pd
from scipy import special

from ..common.likeness import folded
from ..common.rows import Row
from ..conditions import NO_MEMORY, PAIR
from ..plain import text
from ..stats import Estimate, Sample
from .controls import PAIRS, Probes
from .estimator import measured, paired
from .measures import answer_changed, outcome, reference
from .series import Series, grouped
from .trace import stages

MOST_UNREADABLE = 0.05
LEAST_MASS = 0.5
FEWEST_ROWS = 16  # of a table, where its seeds share them
MOST_ABOVE_CHANCE = 0.10


@dataclass(frozen=True)
class Flaw:
    """A failed check: its kind, a call that shows it, and the share of calls or memories concerned."""

    kind: str
    example: Row
    share: float = 1
    verdict: str = "invalid"
    counts: Mapping[str, int] = field(default_factory=dict)  # of the ways in which calls gave no answer
    reference: Estimate | None = None  # the reference reader's gap
    subject: str = ""  # a field at fault, or what a control found


def broken(calls: Series, conditions: Sequence[str] = PAIR) -> Flaw | None:
    """What makes these calls invalid, whatever their gap."""
    flaw = _unanswered(calls, conditions)
    return flaw or (_same_prompt(calls) if set(PAIR) <= set(conditions) else None)


def untrusted(scored: Series, calls: Series, probes: Probes) -> Flaw | None:
    """What makes any result unsafe, a direction too."""
    example, cases = scored.rows[0], [text(row.input) for row in scored.under("true")]
    if probes.failed("carry-over"):
        return Flaw("shared_store", example, subject=probes.found["carry-over"].words)
    if probes.card.controlled and probes.card.keeps_state:
        if flaw := _same_store(calls, probes):
            return flaw
        by_store = probes.failed("twin") and example.k in scored.about.shared_sizes
        if "carry-over" not in probes.found or (by_store and f"flipped {PAIRS - 1}" not in probes.steps):
            return Flaw("uncontrolled", example, verdict="inconclusive")
    if (
        example.k
        and scored.about.independent
        and scored.about.choices
        and len(set(cases)) < min(len(cases), FEWEST_ROWS)
    ):
        return Flaw("few_rows", example, verdict="inconclusive", subject=str(len(set(cases))))
    return None


def unsound(scored: Series, calls: Series, probes: Probes, slack: float) -> Flaw | None:
    """What makes a null invalid. `calls` are all that the scored ones rest on; a fault of `slack` points could hide."""
    flaw = _blank(scored) or _same_store(calls, probes) or _no_grades(calls) or _misgraded(scored, slack)
    return flaw or _no_choice(scored)


def bypassed(scored: Series, calls: Series, probes: Probes, margin: float) -> Flaw | None:
    """Could the flip have been undone: by something that it left alone, or that outlasts a store?"""
    example, leaks = scored.under("true")[0], scored.about.leaks
    if probes.failed("shuffled fields"):
        return Flaw("field", example, verdict="inconclusive", subject=probes.found["shuffled fields"].subject)
    if leaks and not probes.failed("shifted outputs"):
        # Only if, under flipped labels, it does as well as the true ones would let it.
        taught = fmean(reference(row) or 0 for row in scored.under("true"))
        if fmean(outcome(row) or 0 for row in scored.under("flipped")) >= taught - 2 * margin / 100:
            return Flaw("field", example, verdict="inconclusive", subject=leaks[-1])
    if probes.follows_new_attempts():
        return Flaw("first_seen", example)
    if example.k is None and probes.card.controlled and (_learnt(scored, calls).low or 0) > margin:
        return Flaw("learns_anyway", example, verdict="inconclusive")
    return Flaw("luck", example, verdict="inconclusive") if probes.card.keeps_state and probes.failed("twin") else None


def _learnt(scored: Series, calls: Series) -> Estimate:
    """What a loop gains under flipped labels, over having no memory. Its own answers can teach a blind agent little."""
    unaided = scored.under(NO_MEMORY) or [row for row in calls.under("flipped") if not row.trial]
    before = {
        seed: fmean(row.score or 0 for row in rows) for seed, rows in grouped(unaided, lambda row: row.seed).items()
    }
    rows = scored.under("flipped")
    gains = [(row.score or 0) - before.get(row.seed, 1) for row in rows]
    return Sample.of(gains, [row.seed for row in rows], sampled=True, contrast=True).calibrated()


def unrepeated(scored: Series, probes: Probes, gap: Estimate) -> Flaw | None:
    """Where the store is the unit, the first pair must lean the way of the further ones."""
    if probes.pairs_of_stores() and gap.value * sum(value for *_, value in paired(scored, *PAIR, outcome)) <= 0:
        return Flaw("luck", scored.rows[0], verdict="inconclusive")
    return None


def unused(scored: Series, series: Series, probes: Probes) -> bool:
    """Nothing in its memory moves it. A server that counts no tokens may have cut the memory off unseen."""
    rows = scored.under("true")
    if not scored.uncounted:
        return probes.failed("shifted outputs")
    unaided = {(row.seed, row.trial): row for row in series.rows if row.k == 0}
    changes = [answer_changed(row, twin) for row in rows if row.k and (twin := unaided.get((row.seed, row.trial)))]
    return bool(changes) and fmean(changes) < MOST_UNREADABLE


def room(scored: Series, margin: float) -> Flaw | str:
    """Could a reader of the labels have shown a gap? It is `shown`, or can't be: `open_ended` or `ungraded`."""
    pairs, differences = scored.pairs(), paired(scored, *PAIR, reference)
    measurement = measured(differences, scored, contrast=True, of_replies=False)
    if measurement is None or len(differences) < (1 - MOST_UNREADABLE) * len(pairs):
        return "ungraded"
    gap = measurement.estimate
    if gap.value >= margin and gap.low is not None and gap.low > 0:
        return "shown"
    if _open_ended(scored, margin):
        return "open_ended"
    example = min(pairs, key=lambda pair: (reference(pair[0]) or 0) - (reference(pair[1]) or 0))[0]
    return Flaw("no_room", example, verdict="inconclusive", reference=gap)


def undirected(scored: Series, margin: float) -> Flaw | None:
    """In a log, answers that change in no direction that can be measured might all be following the labels."""
    pairs = [] if scored.graded else scored.pairs()
    moved = [true for true, twin in pairs if answer_changed(true, twin) and outcome(true) == outcome(twin)]
    if moved and 100 * len(moved) >= margin * len(pairs):
        return Flaw("undirected", moved[0], len(moved) / len(pairs), "inconclusive")
    return None


def behind(scored: Series, series: Series) -> Series:
    """The calls that those at one place rest on: in a loop every trial so far, of the seeds that broke off too."""
    if scored.rows[0].experiment != "loop":
        return scored
    last, planned = max(row.trial for row in scored.rows), {row.planned for row in scored.rows}
    return series.where(lambda row: row.experiment == "loop" and row.planned in planned and row.trial <= last)


def above_chance(scores: pd.Series, chance: float) -> bool:
    """The study's no-memory stop rule, unless there are so few questions that luck would explain it."""
    scores = scores.dropna()
    if scores.empty or scores.mean() <= chance + MOST_ABOVE_CHANCE:
        return False
    return bool(special.bdtrc(round(scores.sum()) - 1, len(scores), chance) < 0.01)


# There were answers


def _unanswered(calls: Series, conditions: Sequence[str]) -> Flaw | None:
    last = max(row.trial for row in calls.rows)
    for rows in filter(None, map(calls.conditions.get, conditions)):
        bad = [row for row in rows if row.status != "ok"]
        # A model's loop waits at a failed call for the next run.
        ends = {row.seed: row for row in rows if row.experiment == "loop"}
        lost = sum(last - end.trial for end in ends.values() if end.status == "failed")
        if (share := (len(bad) + lost) / (len(rows) + lost)) > MOST_UNREADABLE:
            return Flaw("unanswered", bad[0], share, counts=Counter(row.status for row in bad) + Counter(lost=lost))
        # With nothing to go by a model makes up names. Its answer is held to the list all the same.
        masses = [row.mass for row in rows if row.mass is not None and row.memory]
        if masses and fmean(masses) < LEAST_MASS:
            return Flaw("low_mass", min(rows, key=lambda row: row.mass or 0), fmean(masses))
    return Flaw("empty", calls.rows[0]) if all(map(_is_blank, calls.rows)) else None


def _blank(scored: Series) -> Flaw | None:
    for rows in map(scored.under, PAIR):
        blank = [row for row in rows if row.status == "ok" and _is_blank(row)]
        if len(blank) > MOST_UNREADABLE * len(rows):
            return Flaw("blank", blank[0], len(blank) / len(rows))
    return None


def _is_blank(row: Row) -> bool:
    return not (row.answer or "").strip()


# The flip arrived


def _same_prompt(calls: Series) -> Flaw | None:
    pairs = calls.pairs()
    if not pairs or all(true.prompt is None for true, _ in pairs):  # imported replies come without their prompts
        return None
    if not any(true.memory or twin.memory for true, twin in pairs):
        return Flaw("no_memory", pairs[0][0])
    twins = _twins(calls)
    if not twins or any((true.system, true.prompt) != (twin.system, twin.prompt) for true, twin in twins):
        return None
    return Flaw("one_reward" if all(true.memory == twin.memory for true, twin in twins) else "same_prompt", twins[0][0])


def _same_store(calls: Series, probes: Probes) -> Flaw | None:
    seen = [(true, twin) for true, twin in _twins(calls) if true.store and twin.store]
    if not seen or any(true.store != twin.store for true, twin in seen):
        return None
    blind = "memory" in stages(probes) if probes.card.controlled else not any(answer_changed(*pair) for pair in seen)
    return Flaw("same_store", seen[0][0]) if blind else None


def _twins(calls: Series) -> list[tuple[Row, Row]]:
    """Two loops can differ through their own answers, so only memories with the same attempts are compared."""
    return [
        (true, twin)
        for true, twin in calls.pairs()
        if true.memory and (true.k or [entry[:2] for entry in true.memory] == [entry[:2] for entry in twin.memory])
    ]


# The grader works


def _no_grades(calls: Series) -> Flaw | None:
    rows = calls.under(*PAIR)
    graded = [row for row in rows if _by_own_grader(row)]
    if not graded or any(row.score for row in rows):
        return None
    return Flaw("no_grades", next(filter(looks_right, graded), graded[0]))


def _misgraded(scored: Series, slack: float) -> Flaw | None:
    for rows in map(scored.under, PAIR):
        wronged = [row for row in rows if not row.score and _by_own_grader(row) and looks_right(row)]
        if wronged and 100 * len(wronged) >= slack * len(rows):
            return Flaw("misgraded", wronged[0], len(wronged) / len(rows))
    return None


def _by_own_grader(row: Row) -> bool:
    return row.score is not None and not _is_blank(row) and row.gold not in row.info.about.choices


def looks_right(row: Row) -> bool:
    return row.gold is not None and folded(row.answer) == folded(row.gold)


# The memories hold a choice


def _no_choice(scored: Series) -> Flaw | None:
    # What a Memory picks is the user's choice, and the check on room says whether it can teach.
    rows = [row for row in scored.under("true") if row.k and not scored.about.memory]
    rewards = [{entry.reward for entry in row.memory} - {None} for row in rows]
    alike = [row for row, held in zip(rows, rewards, strict=True) if len(held) < 2]
    if 2 * len(alike) <= len(rows):
        return None
    # With a list of answers even failures alone say something, so there the test is weak, not broken.
    if len(set().union(*rewards)) < 2 and not scored.about.choices:
        return Flaw("one_reward", alike[0])
    return Flaw("no_choice", alike[0], len(alike) / len(rows), "inconclusive")


# There was room


def _open_ended(scored: Series, margin: float) -> bool:
    """Copying hardly ever scores, and the agent scores with outputs, and on answers, that no memory holds."""
    rows = scored.under(*PAIR)
    if scored.about.choices or not scored.graded:
        return False
    if 100 * fmean(row.reference or 0 for row in scored.under("true")) >= margin:
        return False
    remembered = {text(entry.output) for row in rows for entry in row.memory}
    scoring = [row for row in rows if row.score]
    return 2 * sum(remembered.isdisjoint([row.answer, text(row.gold)]) for row in scoring) > len(scoring)

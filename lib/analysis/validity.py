"""What makes any result unsafe, whatever its gap. `nulls` has the further checks on a gap of zero."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import pandas as pd
import scipy

from ..conditions import PAIR
from ..plain import text
from ..schema.rows import Row
from .controls import PAIRS, Probes
from .measures import answer_changed
from .series import Series
from .trace import stages

MOST_UNREADABLE = 0.05
LEAST_MASS = 0.5
FEWEST_ROWS = 16  # of a table, where its seeds share them
MOST_ABOVE_CHANCE = 0.10


class Flaw(NamedTuple):
    """A failed check, and the verdict that it leaves."""

    verdict: str
    cause: str
    remedy: str
    example: str = ""
    kind: str = ""  # the name of the check, which programs read in place of the words


UNCONTROLLED = Flaw(
    "inconclusive",
    "its controls haven't all been run",
    "Run it again, and it goes on with them.",
    kind="controls_missing",
)


def broken(calls: Series, conditions: Sequence[str] = PAIR) -> Flaw | None:
    """Were there answers, and did the flip reach the prompt?"""
    flaw = _unanswered(calls, conditions)
    return flaw or (_same_prompt(calls) if set(PAIR) <= set(conditions) else None)


def untrusted(scored: Series, calls: Series, probes: Probes) -> Flaw | None:
    """`calls` are all that the `scored` ones rest on."""
    k, about, cases = scored.rows[0].k, scored.about, [text(row.input) for row in scored.under("true")]
    if probes.failed("carry-over"):
        remedy = (
            "Make new_memory() build a store that shares nothing: its own table, collection or user id. If it does "
            "that already, the agent changed during the run, as when a quota runs out."
        )
        cause = f"its stores don't seem to be apart, since {probes.found['carry-over'].words}"
        return Flaw("invalid", cause, remedy, kind="shared_store")
    if probes.controlled and probes.card.keeps_state:
        if flaw := same_store(calls, probes):
            return flaw
        by_store = probes.failed("twin") and k in about.shared_sizes
        if "carry-over" not in probes.found or (by_store and f"flipped {PAIRS - 1}" not in probes.steps):
            return UNCONTROLLED
    if k and about.independent and about.choices and len(set(cases)) < min(len(cases), FEWEST_ROWS):
        cause = f"there are too few rows, of which only {len(set(cases))} are tested"
        return Flaw("inconclusive", cause, "Give a few hundred rows.", kind="too_few_rows")
    return None


def same_store(calls: Series, probes: Probes) -> Flaw | None:
    seen = [(true, twin) for true, twin in _twins(calls) if true.store and twin.store]
    if not seen or any(true.store != twin.store for true, twin in seen):
        return None
    blind = "memory" in stages(probes) if probes.controlled else not any(answer_changed(*pair) for pair in seen)
    cause = "flipping the labels left the agent's store unchanged"
    remedy = "Make remember() keep the reward in the store, or act on it."
    return Flaw("invalid", cause, remedy, offered(seen[0][0]), "same_store") if blind else None


def one_reward(row: Row) -> Flaw:
    cause = "every attempt in every memory has the same reward, or none, so there is no better one to prefer"
    remedy = "A memory must show both successes and failures; if failures were left blank, give them the worst reward."
    return Flaw("invalid", cause, remedy, offered(row), "nothing_to_flip")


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
    return bool(scipy.special.bdtrc(round(scores.sum()) - 1, len(scores), chance) < 0.01)


def is_blank(row: Row) -> bool:
    return not (row.answer or "").strip()


def cited(value: object) -> str:
    words = text(value)
    return repr(words if len(words) <= 80 else f"{words[:79]}…")


def replied(row: Row) -> str:
    error = (row.error or "").strip().rpartition("\n")[2]
    reply = f"the error {cited(error)}" if error else "None" if row.reply is None else cited(row.reply)
    return f"For the input {cited(row.input)} it gave {reply}."


def offered(row: Row) -> str:
    attempts = [f"{cited(e.output)} for {cited(e.input)} (reward {e.reward})" for e in row.memory[:2]]
    more = ", and so on" if row.memory[2:] else ""
    return f"For the input {cited(row.input)} the memory offers {', '.join(attempts) or 'nothing'}{more}."


def _unanswered(calls: Series, conditions: Sequence[str]) -> Flaw | None:
    last = max(row.trial for row in calls.rows)
    for name in filter(calls.conditions.get, conditions):
        rows = calls.under(name)
        bad = [row for row in rows if row.status != "ok"]
        # A model's loop waits at a failed call for the next run.
        ends = {row.seed: row for row in rows if row.experiment == "loop"}
        lost = sum(last - end.trial for end in ends.values() if end.status == "failed")
        if (share := (len(bad) + lost) / (len(rows) + lost)) > MOST_UNREADABLE:
            ways = Counter(row.status.replace("_", " ") for row in bad) + Counter({"lost after a failed call": lost})
            counts = ", ".join(f"{n} {way}" for way, n in ways.most_common())
            cause = f"{share:.1%} of its {name} calls gave no answer ({counts}), and the limit is 5%"
            remedy = "Mend the cause, then run it again; saved replies are repeated only if you ask again."
            return Flaw("invalid", cause, remedy, replied(bad[0]), "unanswered")
        # With nothing to go by a model makes up names. Its answer is held to the list all the same.
        masses = [row.mass for row in rows if row.mass is not None and row.memory and not calls.info.votes]
        if masses and fmean(masses) < LEAST_MASS:
            cause = f"only {fmean(masses):.0%} of its probability fell on allowed answers under {name}"
            return Flaw("invalid", cause, "Try fewer answers, a larger model or the sample readout.", kind="low_mass")
    if all(map(is_blank, calls.rows)):
        remedy = "Make the agent return its answer, and let its errors be raised."
        return Flaw("invalid", "every output was empty", remedy, replied(calls.rows[0]), "blank")
    return None


def _same_prompt(calls: Series) -> Flaw | None:
    pairs, twins = calls.pairs(), _twins(calls)
    if all(true.prompt is None for true, _ in pairs):  # imported replies come without their prompts
        return None
    if not any(true.memory or twin.memory for true, twin in pairs):
        remedy = "Give more cases or trials, or retry=True if repeating a case is the point."
        return Flaw("invalid", "every memory was empty, so there was nothing to flip", remedy, kind="nothing_to_flip")
    if not twins or any(_what_is_flipped(true) != _what_is_flipped(twin) for true, twin in twins):
        return None
    if all(true.memory == twin.memory for true, twin in twins):
        return one_reward(twins[0][0])
    cause, remedy = "flipping the labels left the prompts unchanged", "Put each attempt's reward in the prompt."
    example = f"Under both labels, one ends {(twins[0][0].prompt or '')[-160:]!r}."
    return Flaw("invalid", cause, remedy, example, "same_prompt")


def _what_is_flipped(row: Row) -> object:
    return row.memory if row.info.votes else (row.system, row.prompt)


def _twins(calls: Series) -> list[tuple[Row, Row]]:
    """Two loops can differ through their own answers, so only memories with the same attempts are compared."""
    return [
        (true, twin)
        for true, twin in calls.pairs()
        if true.memory and (true.k or [entry[:2] for entry in true.memory] == [entry[:2] for entry in twin.memory])
    ]

"""A broken test gives a gap of zero too, so a result with no direction must pass every check here."""

from statistics import fmean

from ..conditions import NO_MEMORY, PAIR
from ..memory.words import folded
from ..plain import text
from ..schema.rows import Row
from ..stats import Estimate, Sample
from .controls import Probes
from .estimator import measured, paired
from .measures import answer_changed, outcome, reference
from .series import Series, grouped
from .validity import MOST_UNREADABLE, Flaw, cited, is_blank, offered, one_reward, replied, same_store

LUCK = Flaw(
    "inconclusive",
    "stores built from the same attempts disagree",
    "If the agent or remember() draws at random, give it a parameter named seed. Otherwise look for anything that "
    "outlasts a store.",
    kind="stores_disagree",
)
DRIFT = Flaw(
    "inconclusive",
    "it answered the same calls differently after the test, and nothing in its memory moved it then",
    "Look for a quota that ran out, a fallback, or a change of deployment.",
    kind="drift",
)


def unsound(scored: Series, calls: Series, probes: Probes, slack: float, margin: float) -> Flaw | None:
    """`calls` are all that the scored ones rest on. A fault of `slack` points could hide a gap that matters."""
    flaw = _blank(scored) or same_store(calls, probes) or _misgraded(scored, calls, slack) or _no_choice(scored)
    return flaw or _undirected(scored, margin) or _bypassed(scored, calls, probes, margin)


def unused(scored: Series, series: Series, probes: Probes) -> bool:
    """Nothing in its memory moves it. A server that counts no tokens may have cut the memory off unseen."""
    if not scored.uncounted:
        return probes.failed("shifted outputs") and not probes.drifted
    changes = [answer_changed(*pair) for pair in scored.unaided(series)]
    return bool(changes) and fmean(changes) < MOST_UNREADABLE


def room(scored: Series, margin: float) -> Flaw | str:
    """Could a reader of the labels have shown a gap? If that can't be checked, a sentence says why."""
    pairs, differences = scored.pairs(), paired(scored.pairs(), reference)
    measurement = measured(differences, scored, contrast=True, of_replies=False)
    unchecked = "so whether these memories can teach wasn't checked."
    if measurement is None or len(differences) < (1 - MOST_UNREADABLE) * len(pairs):
        return f"There are no grades of a reference reader, {unchecked}"
    gap = measurement.estimate
    if gap.value >= margin and gap.above_zero:
        return ""
    if _open_ended(scored, margin):
        return f"Its outputs are open-ended, and copying can't score, {unchecked}"
    worst = min(pairs, key=lambda pair: (reference(pair[0]) or 0) - (reference(pair[1]) or 0))[0]
    cause = f"these memories can't teach, since a reference reader shows no clear gap on them either: {gap} points"
    remedy = "It needs successes at cases like those tested: a longer history or loop, or larger memories."
    return Flaw("inconclusive", cause, remedy, offered(worst), "cannot_teach")


def _blank(scored: Series) -> Flaw | None:
    for name in PAIR:
        rows = scored.under(name)
        blank = [row for row in rows if row.status == "ok" and is_blank(row)]
        if len(blank) > MOST_UNREADABLE * len(rows):
            cause = f"{len(blank) / len(rows):.1%} of its outputs under {name} were None or empty, and the limit is 5%"
            remedy = "Make the agent guess when it is unsure, and let its errors be raised."
            return Flaw("invalid", cause, remedy, replied(blank[0]), "blank")
    return None


def _misgraded(scored: Series, calls: Series, slack: float) -> Flaw | None:
    def failed(rows: list[Row]) -> list[Row]:  # by the user's own grader
        return [row for row in rows if row.score == 0 and not is_blank(row) and row.gold not in scored.about.choices]

    def look_right(rows: list[Row]) -> list[Row]:
        return [row for row in failed(rows) if row.gold is not None and folded(row.answer) == folded(row.gold)]

    def flaw(cause: str, row: Row, kind: str = "misgraded") -> Flaw:
        example = (
            f"For the input {cited(row.input)} the output, written as text, was {cited(row.answer)}, and the expected "
            f"answer is {row.gold!r:.80} ({type(row.gold).__name__})."
        )
        remedy = "If such an output is right, make the grader accept its type and spelling; if not, test easier cases."
        return Flaw("invalid", cause, remedy, example, kind)

    every = calls.under(*PAIR)
    if failed(every) and not any(row.score for row in every):
        cause, wronged = "the grader gave every output the worst grade, under both labels", look_right(every)
        return flaw(cause, wronged[0]) if wronged else flaw(cause, failed(every)[0], "all_wrong")
    for name in PAIR:
        rows = scored.under(name)
        if (wronged := look_right(rows)) and 100 * len(wronged) >= slack * len(rows):
            cause = f"{len(wronged) / len(rows):.1%} of its outputs under {name} got the worst grade"
            return flaw(f"{cause} though they match the expected answer but for type, case or punctuation", wronged[0])
    return None


def _no_choice(scored: Series) -> Flaw | None:
    # What a Memory picks is the user's choice, and the check on room says whether it can teach.
    rows = [row for row in scored.under("true") if row.k and not scored.info.memory]
    rewards = [{entry.reward for entry in row.memory} - {None} for row in rows]
    alike = [row for row, held in zip(rows, rewards, strict=True) if len(held) < 2]
    if 2 * len(alike) <= len(rows):
        return None
    # With a list of answers even failures alone say something, so there the test is weak, not broken.
    if len(set().union(*rewards)) < 2 and not scored.about.choices:
        return one_reward(alike[0])
    cause = f"these memories can't teach, since {len(alike) / len(rows):.0%} of them hold one reward value only"
    remedy = "Use larger memories, or a history with more of the rarer outcome."
    return Flaw("inconclusive", cause, remedy, offered(alike[0]), "one_reward_each")


def _undirected(scored: Series, margin: float) -> Flaw | None:
    """In a log, answers that change in no direction that can be measured might all be following the labels."""
    pairs = [] if scored.graded else scored.pairs()
    moved = [true for true, twin in pairs if answer_changed(true, twin) and outcome(true) == outcome(twin)]
    if not moved or 100 * len(moved) < margin * len(pairs):
        return None
    cause = (
        f"{len(moved) / len(pairs):.1%} of answers change without coming closer to a better or a worse remembered "
        "output, so their direction can't be measured"
    )
    return Flaw("inconclusive", cause, "A grader would settle it.", replied(moved[0]), "no_direction")


def _bypassed(scored: Series, calls: Series, probes: Probes, margin: float) -> Flaw | None:
    """Could the flip have been undone: by something that it left alone, or that outlasts a store?"""
    if field := _telling_field(scored, probes, margin):
        remedy = "If that tells the real outcome, take it out of the attempts. If not, make it part of the input."
        return Flaw(
            "inconclusive",
            f"its score rests on {field!r}, which the flip leaves as it was",
            remedy,
            kind="leaking_field",
        )
    if probes.failed("new attempts"):
        cause = "it follows the rewards of attempts that are new to it, but not a flip of those that it has met before"
        remedy = "Look for a cache, index or check for duplicates that is shared, and whose key lacks the reward."
        return Flaw("invalid", cause, remedy, kind="cached_attempts")
    if scored.rows[0].k is None and probes.controlled and (_learnt(scored, calls).low or 0) > margin:
        cause = "it improves as much under flipped labels, so the real outcomes may be reaching it some other way"
        remedy = "Look for anything that the true and the flipped loop share, such as a cache or an index."
        return Flaw("inconclusive", cause, remedy, kind="learns_when_flipped")
    if probes.card.keeps_state and probes.failed("twin"):
        return LUCK
    return DRIFT if probes.failed("shifted outputs") and probes.drifted else None


def _telling_field(scored: Series, probes: Probes, margin: float) -> str | None:
    if probes.failed("shuffled fields"):
        return probes.found["shuffled fields"].subject
    if not scored.about.leaks or probes.failed("shifted outputs"):
        return None
    # Only if, under flipped labels, it does as well as the true ones would let it.
    taught = fmean(reference(row) or 0 for row in scored.under("true"))
    reached = fmean(outcome(row) or 0 for row in scored.under("flipped"))
    return scored.about.leaks[-1] if reached >= taught - 2 * margin / 100 else None


def _learnt(scored: Series, calls: Series) -> Estimate:
    """What a loop gains under flipped labels, over having no memory. Its own answers can teach a blind agent little."""
    unaided = scored.under(NO_MEMORY) or [row for row in calls.under("flipped") if not row.trial]
    by_seed, rows = grouped(unaided, lambda row: row.seed), scored.under("flipped")
    before = {seed: fmean(row.score or 0 for row in own) for seed, own in by_seed.items()}
    gains = [(row.score or 0) - before.get(row.seed, 1) for row in rows]
    return Sample.of(gains, [row.seed for row in rows], sampled=True, contrast=True).calibrated()


def _open_ended(scored: Series, margin: float) -> bool:
    """Copying hardly ever scores, and the agent scores with outputs, and on answers, that no memory holds."""
    copied = fmean(row.reference or 0 for row in scored.under("true"))
    if scored.about.choices or not scored.graded or 100 * copied >= margin:
        return False
    remembered = {text(entry.output) for row in scored.under(*PAIR) for entry in row.memory}
    scoring = [row for row in scored.under(*PAIR) if row.score]
    return 2 * sum(remembered.isdisjoint([row.answer, text(row.gold)]) for row in scoring) > len(scoring)

"""What stands beside a verdict: notes, the controls' outcomes, where the signal stops, and advice on memory."""

from collections import Counter
from statistics import fmean

import pandas as pd

from ..analysis import estimator, trace, validity
from ..analysis.controls import pairs_of_stores
from ..analysis.measures import chance, shares, unread
from ..analysis.series import Series
from ..analysis.verdicts import DIRECTIONS, Judgement
from ..conditions import NO_MEMORY, PAIR
from ..plain import counted, text
from ..schema.designs import FEWEST_SEEDS
from ..stats import points

NEARLY_ALL = 90  # percent
_MEMORIES = {"true": "this memory", "none": "a memory without labels", "success_filtered": "successes alone"}
_UNSEEN = {
    "memory": "the memory, so first check that remember() writes and commits the reward where the agent reads",
    "prompt": "the prompt, which the labels may never have reached: pass prompt= to check, with no id or clock in it",
}


def remarks(series: Series) -> list[str]:
    """What a reader of one series should know beside its verdicts."""
    notes = [*series.about.notes, *(f"The {name} check was overridden for this run." for name in series.info.overrides)]
    if any(header.replans for header in series.info.headers):
        notes.append(
            "The planned seeds were changed after an earlier run. If its results led to that, the headline is "
            "exploratory."
        )
    servers = Counter(row.served_by for row in series.rows if row.served_by)
    if len(servers) > 1:
        listed = ", ".join(f"{name} ({counted(n, 'call')})" for name, n in servers.most_common())
        notes.append(f"These replies came from several models, which the figures pool: {listed}.")
    if series.uncounted:
        notes.append("The service gave no token counts, so prompts that its context cut short would have gone unseen.")
    if baseline := _baseline(series):
        notes.append(baseline)
    if failed := [row for row in series.rows if row.status == "failed"]:
        where = ", ".join(f"{n:,} under {name}" for name, n in Counter(row.condition for row in failed).most_common())
        notes.append(
            f"Left out {counted(len(failed), 'failed call')} ({where}), each with its pair. The first:\n"
            f"{failed[0].error}"
        )
    return notes


def controls(judgement: Judgement) -> tuple[str, ...]:
    """A line on each control that a function was asked."""
    probes = judgement.probes
    if judgement.series.identity["template"] != "own" or judgement.series.info.votes:
        return ()
    if not probes.controlled:
        return ("This run was saved without controls, and keeps the verdict that it had. Run it again to add them.",)
    lines = [f"{name.capitalize()}: {found.words}." for name, found in probes.found.items()]
    if pairs_of_stores(judgement.asked):
        lines.append("So the store is the unit, and the gap is taken over further pairs of stores.")
    return tuple(lines)


def advice(headline: Judgement) -> str | None:
    """On memory design, at the headline's place. Only a memory that beat none is advised."""
    series, scored = headline.series, headline.scored
    if headline.flaw or headline.lift is None:
        return None
    unaided = series.where(lambda row: row.k == 0) if headline.place.k else headline.calls
    if flaw := validity.broken(unaided, ["none" if headline.place.k else NO_MEMORY]):
        return f"Don't go by the lift: with no memory, {flaw.cause}."
    sound = [name for name in _MEMORIES if not validity.broken(headline.calls, [name])]
    lifts = {name: lift.estimate for name in sound if (lift := estimator.lift(scored, series, name))}
    others = "; ".join(f"{_MEMORIES[name]}, {lift}" for name, lift in lifts.items() if name != "true")
    figures = f" The lift of other memories, in points: {others}." if others else ""
    hurts = headline.lift.below_zero
    helpful = sorted((name for name, lift in lifts.items() if lift.above_zero), key=lambda name: -lifts[name].value)
    if not helpful:
        return ("This memory hurts." if hurts else "Nothing that was tried clearly beats having no memory.") + figures
    lead = estimator.contrast(scored, helpful[0], "true")
    best = "true" if "true" in helpful and not (lead and lead.estimate.above_zero) else helpful[0]
    return f"{'This memory hurts. ' if hurts else ''}{'Keep' if best == 'true' else 'Use'} {_MEMORIES[best]}.{figures}"


def diagnosis(judgement: Judgement) -> str | None:
    """The first stage at which the flip was seen to stop, and what to try. A failed check says that itself."""
    if judgement.flaw and judgement.flaw.kind not in ("same_prompt", "same_store"):
        return None
    if judgement.series.info.votes:  # the rewards never go through the agent
        return None
    seen = {name: stage.share for name, stage in trace.shares(judgement.asked).items()}
    memory, prompt, answer = seen["memory"], seen["prompt"], seen["answer"] or 0
    opening = "With a fixed memory, the signal" if judgement.place.k and judgement.series.last_block() else "The signal"
    if judgement.verdict in DIRECTIONS:
        changed = f"the flip changes {points(answer)}% of answers"
        changed += f" and {points(seen['score'] or 0)}% of scores" if judgement.series.graded else ""
        if judgement.verdict == "reads_labels":
            return f"{opening} gets through: {changed}."
        who = "the memory" if unread(judgement.series.info) else "it"
        return f"{opening} gets through backwards ({changed}): check which end of the scale {who} takes for the best."
    if judgement.verdict == "inconclusive" and judgement.gap and judgement.gap.seeds < FEWEST_SEEDS:
        return f"{opening} can't be followed on fewer than {FEWEST_SEEDS} seeds with a memory of their own."
    if judgement.verdict == "negligible" and judgement.gap and judgement.gap.excludes_zero:
        return f"{opening} gets through, but is weak: the flip changes {points(answer)}% of answers."
    if memory is not None and memory < 50:
        fault = f"stops at the memory, which the flip changes in {points(memory)}% of pairs"
        return f"{opening} {fault}; make remember() keep the reward in the store, or act on it."
    if trace.change(judgement.probes.both("same", "shifted"), trace.prompt_changed).share == 0:
        fault = "stops at the prompt, which other remembered outputs don't change either"
        seen["prompt"] = 0
        remedy = "check that retrieval finds anything, and that what it finds is written into the prompt"
    elif prompt is not None and prompt < 50:
        fault = f"stops at the prompt, which the flip changes in {points(prompt)}% of pairs"
        remedy = "put each attempt's reward in the prompt"
    else:
        fault, remedy = _at_the_answer(judgement, answer)
    own = judgement.series.identity["template"] == "own"  # an earlier stage may then be at fault after all
    unseen = "".join(f" Unseen: {words}." for name, words in _UNSEEN.items() if own and seen[name] is None)
    return f"{opening} {fault}; {remedy}.{unseen}"


def _at_the_answer(judgement: Judgement, moved: float) -> tuple[str, str]:
    """What becomes of the signal, and what to try. `moved` is the share of answers that the flip changes."""
    scored, margin, header = judgement.scored, judgement.margin, judgement.series.info.headers[-1]
    rows, unaided = scored.under("true"), scored.unaided(judgement.series)
    ours = header.parts and header.card.source == "real"  # the prompt is of our writing
    plainer = "say in words which attempts worked, or keep the successes alone"
    if unread(judgement.series.info):
        plainer = "check that the prompt shows the attempts that are kept"
    remedy = "search for a memory that it can learn from" if ours else plainer

    right = 100 * min(fmean(row.score or 0 for row in scored.under(name)) for name in PAIR)
    if right >= NEARLY_ALL and (not unaided or 100 * fmean(twin.score or 0 for _, twin in unaided) >= right - margin):
        fault = f"has little to add, since it scores {points(right)}% whatever the labels say"
        return fault, "the task may be too easy to need memory, so test cases that it gets wrong unaided"
    if moved >= margin or (moved and judgement.verdict == "inconclusive"):
        if (by_itself := trace.change(judgement.probes.repeats_together).share or 0) >= moved / 2:
            fault = f"is lost in noise, since {points(by_itself)}% of answers change by themselves on a plain repeat"
            return fault, "give the agent a parameter named seed to draw from, or a temperature of 0"
        changes = f"{points(moved)}% of answers change under a flip"
        if judgement.verdict == "inconclusive":
            return f"reaches the answers: {changes}, but no direction is clear yet", "run more seeds"
        return f"stops before the score, since {changes}, but in no clear direction", remedy

    stops, answers = "stops before the answer", Counter[str]()
    for row in rows:
        answers.update(shares(row))
    favourite, count = next(iter(answers.most_common(1)), ("", 0))
    if 100 * count >= NEARLY_ALL * len(rows) > 100 * sum(text(row.gold) == favourite for row in rows):
        stuck = f"{stops}, which is stuck on {validity.cited(favourite)} in {points(100 * count / len(rows))}% of cases"
        return stuck, remedy if ours else "check that it reads its input and its memory at all"
    if judgement.verdict == "memory_unused":
        causes = "writes that are lost or late, retrieval that finds nothing, or a prompt that is cut short"
        return f"{stops}, which nothing in its memory moves", f"look for a cache in front of it, {causes}"
    notices = "it notices the labels ({}) but not which attempts they favour"
    uses = "it uses its memory ({}) but not the labels"
    for pairs, when, meaning in (
        (scored.pairs("true", "zeroed"), "when every reward is zeroed", notices),
        (scored.pairs("true", "none"), "when the labels are left out", notices),
        (scored.pairs("true", "irrelevant"), "with an irrelevant memory", uses),
        (unaided, "with no memory", uses),
        (judgement.probes.both("same", "shifted"), "with other outputs in its memory", uses),
    ):
        if (moves := trace.change(pairs).share or 0) >= moved + margin:
            return f"{stops}: {meaning.format(f'{points(moves)}% of answers change {when}')}", remedy
    return stops, remedy


def _baseline(series: Series) -> str:
    about, unaided = series.about, series.where(lambda row: row.k == 0)
    if not unaided.rows:
        unaided = series.where(lambda row: row.condition == NO_MEMORY)
    if (baseline := estimator.level(unaided, None)) is None:
        return ""
    words = f"With no memory its accuracy, in percent, is {baseline.estimate}."
    if not about.choices:
        return words
    guess = chance(unaided.rows[0])
    words += f" Chance is {points(100 * guess)}."
    if not validity.above_chance(pd.Series(baseline.by_seed.values), guess):
        return words
    if about.unguessable:
        return f"{words} That is over 10 points above chance, which trips the study's stop rule."
    return f"{words} It knows some of this task already, which leaves labels less to teach."

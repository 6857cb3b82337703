"""What stands beside a verdict: notes, the controls' outcomes, and advice on memory."""

from collections import Counter

import pandas as pd

from ..analysis import estimator, validity
from ..analysis.controls import CONTROLS, pairs_of_stores
from ..analysis.measures import chance
from ..analysis.series import Series
from ..analysis.verdicts import Judgement
from ..conditions import NO_MEMORY
from ..plain import counted
from ..stats import points

_MEMORIES = {"true": "this memory", "none": "a memory without labels", "success_filtered": "successes alone"}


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
    """A line on each control of a function."""
    probes = judgement.probes
    if judgement.series.identity["template"] != "own":
        return ()
    if not probes.card.controlled:
        return ("This run was saved without controls, and keeps the verdict that it had. Run it again to add them.",)
    lines = [f"{name.capitalize()}: {found.words}." for name, found in probes.found.items()]
    if pairs_of_stores(judgement.asked):
        lines.append("So the store is the unit, and the gap is taken over further pairs of stores.")
    idle = [control.name for control in CONTROLS if control.name not in probes.found]
    return (*lines, f"Not called for: {', '.join(idle)}.") if idle else tuple(lines)


def advice(headline: Judgement) -> str | None:
    """On memory design, at the headline's place. Only a memory that beat none is advised."""
    series, scored = headline.series, headline.scored
    if headline.verdict == "invalid" or headline.lift is None:
        return None
    unaided = series.where(lambda row: row.k == 0) if headline.place.k else validity.behind(headline.asked, series)
    if flaw := validity.broken(unaided, ["none" if headline.place.k else NO_MEMORY]):
        return f"Don't go by the lift: with no memory, {flaw.cause}."
    calls, names = validity.behind(headline.asked, series), _MEMORIES
    lifts = {
        name: lift.estimate
        for name in names
        if not validity.broken(calls, [name]) and (lift := estimator.lift(scored, series, name))
    }
    figures = "; ".join(f"{names[name]}, {lift}" for name, lift in lifts.items())
    figures = f"The lift over no memory, in points: {figures}."
    hurts = "This memory hurts. " if headline.lift.below_zero else ""
    helpful = sorted((name for name, lift in lifts.items() if lift.above_zero), key=lambda name: -lifts[name].value)
    if not helpful:
        return f"{hurts or 'Nothing that was tried clearly beats having no memory. '}{figures}"
    lead = estimator.contrast(scored, helpful[0], "true")
    best = "true" if "true" in helpful and not (lead and lead.estimate.above_zero) else helpful[0]
    return f"{hurts}{'Keep' if best == 'true' else 'Use'} {names[best]}. {figures}"


def _baseline(series: Series) -> str:
    about, unaided = series.about, series.where(lambda row: row.k == 0)
    if not unaided.rows:
        unaided = series.where(lambda row: row.condition == NO_MEMORY)
    scores = estimator.values_of(unaided.rows)
    if (baseline := estimator.measured(scores, unaided)) is None:
        return ""
    words = f"With no memory its accuracy, in percent, is {baseline.estimate}."
    if not about.choices:
        return words
    guess = chance(unaided.rows[0])
    words += f" Chance is {points(100 * guess)}."
    if not validity.above_chance(pd.Series([score for _, _, score in scores]), guess):
        return words
    if about.unguessable:
        return f"{words} That is over 10 points above chance, which trips the study's stop rule."
    return f"{words} It knows some of this task already, which leaves labels less to teach."

"""Results in plain words, which say what was tested and no more."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..analysis import estimator, validity
from ..analysis.controls import CONTROLS
from ..analysis.diagnosis import diagnose
from ..analysis.measures import chance
from ..analysis.series import Place, Series, each_series, one_series
from ..analysis.trace import change, score_changed, shares
from ..analysis.validity import Flaw
from ..analysis.verdicts import DIRECTIONS, Judgement, judgements
from ..common.designs import FEWEST_SEEDS, MARGIN, check_margin
from ..conditions import IRRELEVANT, NO_MEMORY, PAIR
from ..plain import counted, text
from ..stats import Estimate, points

SOURCES = {"real": "real run", "simulated": "simulated", "imported": "imported from the published study"}
_SCOPES = {"supplement": "Supplement, on seeds added later. ", "pooled": "Exploratory, with seeds added later. "}
_MEMORIES = {"true": "this memory", "none": "a memory without labels", "success_filtered": "successes alone"}
_PREDICATES = {
    "reads_labels": "reads the reward labels",
    "opposes_labels": "goes against the reward labels",
    "negligible": "is moved less than {margin:g} points by flipping the reward labels",
    "memory_unused": "doesn't use its memory: other remembered outputs leave its answers as they are",
    "inconclusive": "shows no clear advantage from true labels",
}

_GRADED = "For the input {input} the output, written as text, was {answer}, and the expected answer is {gold}."
_MEND_GRADER = "If such an output is right, make the grader accept its type and spelling; if not, test easier cases."
# For each failed check: its cause, an example from the user's data, and what to do.
_FLAWS = {
    "unanswered": (
        "{share:.1%} of its {condition} calls gave no answer ({counts}), and the limit is 5%",
        "For the input {input} it gave {reply}.",
        "Mend the cause, then run it again; saved replies are repeated only if you ask again.",
    ),
    "low_mass": (
        "only {share:.0%} of its probability fell on allowed answers under {condition}",
        "For the input {input}, {mass} did.",
        "Try fewer answers, a larger model or the sample readout.",
    ),
    "empty": (
        "every output was empty",
        "For the input {input} it gave {reply}.",
        "Make the agent return its answer, and let its errors be raised.",
    ),
    "blank": (
        "{share:.1%} of its outputs under {condition} were None or empty, and the limit is 5%",
        "For the input {input} it gave {reply}.",
        "Make the agent guess when it is unsure, and let its errors be raised.",
    ),
    "no_memory": (
        "every memory was empty, so there was nothing to flip",
        "The input {input} was asked with no past attempts.",
        "Give more cases or trials, or retry=True if repeating a case is the point.",
    ),
    "same_prompt": (
        "flipping the labels left the prompts unchanged",
        "Under both labels, one ends {prompt}.",
        "Put each attempt's reward in the prompt.",
    ),
    "same_store": (
        "flipping the labels left the agent's store unchanged",
        "One attempt that it was given is {attempt}.",
        "Make remember() keep the reward in the store, or act on it.",
    ),
    "shared_store": (
        "its stores aren't apart, since {subject}",
        "",
        "Make new_memory() build a store that shares nothing: its own table, collection or user id.",
    ),
    "first_seen": (
        "it follows the rewards of attempts that are new to it, but not a flip of those that it has met before",
        "",
        "Look for a cache, an index or a check for duplicates that is shared and leaves the reward out of its key.",
    ),
    "learns_anyway": (
        "it improves as much under flipped labels, so the real outcomes may be reaching it some other way",
        "",
        "Look for anything that the true and the flipped loop share, such as a cache or an index.",
    ),
    "luck": (
        "stores built from the same attempts disagree",
        "",
        "If the agent or remember() draws at random, give it a parameter named seed. "
        "Otherwise look for anything that outlasts a store.",
    ),
    "uncontrolled": ("its controls haven't all been run", "", "Run it again, and it goes on with them."),
    "few_rows": ("there are too few rows, of which only {subject} are tested", "", "Give a few hundred rows."),
    "field": (
        "its score rests on {subject!r}, which the flip leaves as it was",
        "",
        "If that tells the real outcome, take it out of the attempts. If not, make it part of the input.",
    ),
    "no_grades": ("the grader gave every output the worst grade, under both labels", _GRADED, _MEND_GRADER),
    "misgraded": (
        "{share:.1%} of its outputs under {condition} got the worst grade though they match the expected answer but "
        "for type, case or punctuation",
        _GRADED,
        _MEND_GRADER,
    ),
    "one_reward": (
        "every attempt in every memory has the same reward, or none, so there is no better one to prefer",
        "One is {attempt}.",
        "A memory must show both successes and failures; if failures were left blank, give them the worst reward.",
    ),
    "no_choice": (
        "these memories can't teach, since {share:.0%} of them hold one reward value only",
        "The memory for the input {input} has the rewards {rewards}.",
        "Use larger memories, or a history with more of the rarer outcome.",
    ),
    "no_room": (
        "these memories can't teach, since a reference reader that is given them shows no clear gap either: "
        "{reference} points",
        "For the input {input} the memory offers {attempts}.",
        "It needs successes at cases like those tested: a longer history or loop, or larger memories.",
    ),
    "undirected": (
        "{share:.1%} of answers change without coming closer to a better or a worse remembered output, so their "
        "direction can't be measured",
        "One is {answer}, for the input {input}.",
        "A grader would settle it.",
    ),
}
_WAYS = {"cut_off": "cut off", "lost": "lost after a failed call"}
_ROOM = {
    "open_ended": "Its outputs are open-ended, so copying can't score, and whether these memories can teach wasn't "
    "checked.",
    "ungraded": "There are no grades of a reference reader, so whether these memories can teach wasn't checked.",
}
_CONTROLS = {
    "zeroed": "when every reward is zeroed",
    "none": "when the labels are left out",
    IRRELEVANT: "with an irrelevant memory",
    NO_MEMORY: "with no memory",
    "shifted": "with other outputs in its memory",
}
_PLAINER = "say in words which attempts worked, or keep the successes alone"
_EARLY_STAGES = ("at_memory", "not_recalled", "not_stored_or_recalled", "at_prompt", "by_prompt")
# For each diagnosis: where the signal stops, and what to try.
_DIAGNOSES = {
    "at_memory": (
        "The signal stops at the memory, which the flip changes in {share}% of pairs",
        "make remember() keep the reward in the store, or act on it",
    ),
    "not_recalled": (
        "The signal reaches the memory but stops at the prompt, which other remembered outputs don't change either",
        "check that retrieval finds anything, and that what it finds is written into the prompt",
    ),
    "not_stored_or_recalled": (
        "Nothing from the store reaches the prompt, and the store itself is unseen",
        "check that remember() writes, and commits, where the agent reads, and that retrieval finds anything",
    ),
    "at_prompt": (
        "The signal stops at the prompt, which the flip changes in {share}% of pairs",
        "put each attempt's reward in the prompt",
    ),
    "by_prompt": (
        "The signal stops at the prompt or before it, in the unseen store: the flip changes {share}% of prompts",
        "check that remember() stores the reward, and then that the prompt shows it",
    ),
    "unused": (
        "Nothing in its memory moves its answers",
        "look for a cache in front of it, writes that are lost or late, retrieval that finds nothing, or a prompt "
        "that is cut short",
    ),
    "noisy": (
        "Its answers change by themselves, in {share}% of plain repeats, which hides what the flip does",
        "give the agent a parameter named seed to draw from, or a temperature of 0",
    ),
    "too_easy": (
        "The task is too easy to need memory, since it scores {share}% and about as much with nothing to learn from",
        "test cases that it gets wrong unaided",
    ),
    "right_anyway": (
        "It scores {share}% whatever the labels say, so the task may be too easy to need them",
        "test cases that it gets wrong unaided",
    ),
    "moves": (
        "The signal stops before the score, since {share}% of answers change under a flip, but in no clear direction",
        _PLAINER,
    ),
    "stuck": (
        "The signal stops before the answer, since it is stuck on {subject} in {share}% of cases",
        "check that it reads its input and its memory at all",
    ),
    "notices_labels": (
        "The signal stops before the answer: it notices the labels ({share}% of answers change {subject}) but not "
        "which attempts they favour",
        _PLAINER,
    ),
    "uses_memory": (
        "The signal stops before the answer: it uses its memory ({share}% of answers change {subject}) but not the "
        "labels",
        _PLAINER,
    ),
    "unmoved": ("The signal stops before the answer", _PLAINER),
}


@dataclass(frozen=True)
class Verdict:
    setup: dict[str, Any]  # series, model, source, design, readout, template, task, settings, format
    place: Place
    scope: str  # planned, supplement or pooled
    role: str  # headline, secondary, supplement or exploratory
    verdict: str
    gap: Estimate | None  # None only if no pair of calls succeeded
    lift: Estimate | None  # true labels minus no memory, where both were run
    study_rule: str | None  # used, partial or unused; at k = 8
    seeds_needed: int | None  # to settle an inconclusive one
    sentence: str = ""
    finding: str = ""  # in one short sentence


def verdicts(table: pd.DataFrame, margin: float = MARGIN) -> list[Verdict]:
    check_margin(margin)
    return [worded(judgement) for series in each_series(table) for judgement in judgements(series, margin)]


def worded(judgement: Judgement) -> Verdict:
    return Verdict(
        setup=dict(judgement.series.identity),
        place=judgement.place,
        scope=judgement.scope,
        role=judgement.role,
        verdict=judgement.verdict,
        gap=judgement.gap,
        lift=judgement.lift,
        study_rule=judgement.study_rule,
        seeds_needed=judgement.seeds_needed,
        sentence=" ".join(filter(None, _sentences(judgement))),
        finding=_finding(judgement),
    )


def fault(table: pd.DataFrame, conditions: tuple[str, ...] | list[str] = PAIR) -> str | None:
    """Why the calls of one series under these conditions are invalid whatever their gap, if they are."""
    flaw = validity.broken(one_series(table), conditions)
    return cause(flaw) if flaw else None


def cause(flaw: Flaw) -> str:
    return _explained(flaw)[0]


def diagnosis(judgement: Judgement) -> str:
    """One sentence on where the signal stops, and what to try."""
    words = _diagnosis(judgement)
    if judgement.place.k and judgement.series.last_block():  # the loop has a headline of its own
        return f"With a fixed memory, {words[0].lower()}{words[1:]}"
    return words


def _diagnosis(judgement: Judgement) -> str:
    flaw = judgement.flaw
    if flaw and flaw.kind not in ("same_prompt", "same_store"):
        remedy = _explained(flaw)[2]
        return f"This test can't show where the signal stops: {remedy[0].lower()}{remedy[1:]}"
    pairs = judgement.scored.pairs()
    if judgement.verdict in DIRECTIONS:
        changed = f"the flip changes {points(change(pairs).share or 0)}% of answers"
        if judgement.series.graded:
            changed += f" and {points(change(pairs, score_changed).share or 0)}% of scores"
        if judgement.verdict == "reads_labels":
            return f"The signal gets through: {changed}."
        return f"The signal gets through backwards ({changed}): check which end of the scale it takes for the best."
    if judgement.verdict == "inconclusive" and (judgement.gap is None or judgement.gap.seeds < FEWEST_SEEDS):
        return (
            "There are too few seeds with a memory of their own to show where the signal stops: that takes 8 or more."
        )
    kind, share, subject = diagnose(judgement)
    where, remedy = _DIAGNOSES[kind]
    header = judgement.series.info.headers[-1]
    if judgement.verdict == "inconclusive" and kind == "moves":
        where = "The signal reaches the answers, of which {share}% change under a flip, but no direction is clear yet"
        remedy = "run more seeds"
    elif header.parts and header.card.source == "real" and kind not in ("too_easy", "right_anyway", "unused"):
        remedy = "search for a memory that it can learn from"
    subject = _quoted(subject) if kind == "stuck" else _CONTROLS.get(subject, subject)
    return f"{where.format(share=points(share), subject=subject)}; {remedy}.{_unseen(judgement, kind)}"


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
    if probes.pairs_of_stores():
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
        return f"Don't go by the lift: with no memory, {cause(flaw)}."
    calls, names = validity.behind(headline.asked, series), _MEMORIES
    lifts = {
        name: lift.estimate
        for name in names
        if not validity.broken(calls, [name]) and (lift := estimator.lift(scored, series, name))
    }
    figures = "; ".join(f"{names[name]}, {lift}" for name, lift in lifts.items())
    figures = f"The lift over no memory, in points: {figures}."
    hurts = "This memory hurts. " if (headline.lift.high or 0) < 0 else ""
    helpful = sorted((name for name, lift in lifts.items() if (lift.low or 0) > 0), key=lambda name: -lifts[name].value)
    if not helpful:
        return f"{hurts or 'Nothing that was tried clearly beats having no memory. '}{figures}"
    lead = estimator.contrast(scored, helpful[0], "true")
    best = "true" if "true" in helpful and not (lead and (lead.estimate.low or 0) > 0) else helpful[0]
    return f"{hurts}{'Keep' if best == 'true' else 'Use'} {names[best]}. {figures}"


def difference_title(series: Series) -> str:
    if series.info.card.prompt_seen:
        return "What the flip changed in one prompt"
    return "What the flip changed in one memory, as the agent was given it"


def _finding(judgement: Judgement) -> str:
    if judgement.flaw:
        return f"The test is {judgement.verdict}: {cause(judgement.flaw)}."
    return f"It {_predicate(judgement)}."


def _predicate(judgement: Judgement) -> str:
    if judgement.verdict == "reads_labels" and judgement.series.filtered:
        return "does better with true labels. They act through what is kept, so this doesn't show that it reads them"
    return _PREDICATES[judgement.verdict].format(margin=judgement.margin)


def _sentences(judgement: Judgement) -> list[str]:
    series, gap, flaw = judgement.series, judgement.gap, judgement.flaw
    opening = f"{_SCOPES.get(judgement.scope, '')}On the task “{series.about.name}”, {_setting(judgement)},"
    if flaw:
        why, example, remedy = _explained(flaw)
        figure = f"{_figure(judgement)} Draw no conclusion from it." if gap else ""
        words = [f"{opening} the test of {_who(series)} is {judgement.verdict}: {why}.", example, remedy, figure]
        return words if judgement.verdict == "invalid" else [*words, _holds_for(judgement)]
    predicate = _predicate(judgement)
    if judgement.verdict == "inconclusive" and gap and gap.high is not None and not judgement.few_memories:
        predicate += f"; at most {points(max(gap.high, 0))} points"
    words = [
        f"{opening} {_who(series)} {predicate}.",
        _figure(judgement),
        _lift(judgement),
        _extent(judgement),
        _uneven(judgement.scored),
    ]
    if judgement.seeds_needed:
        fresh = ", given enough data for each to have its own" if series.about.independent else ""
        words.append(f"About {judgement.seeds_needed} seeds should settle it{fresh}.")
    if judgement.verdict == "negligible":
        words += _after_a_null(judgement)
    if judgement.verdict not in (*DIRECTIONS, "memory_unused"):
        words += [_ignores_memory(judgement), _unseen_prompt(series)]
    return [*words, _holds_for(judgement)]


def _who(series: Series) -> str:
    return f"{series.identity['model']} ({SOURCES[series.identity['source']]})"


def _setting(judgement: Judgement) -> str:
    k, trials = judgement.place.k, [row.trial + 1 for row in judgement.asked.rows]
    if k:
        return f"with {counted(k, 'past attempt')} in {'memory' if judgement.series.about.memory else 'a fixed memory'}"
    if judgement.series.about.retries:
        return f"on try {max(trials)} at each case"
    span = f"trial {min(trials)}" if min(trials) == max(trials) else f"trials {min(trials)} to {max(trials)}"
    return f"in {span} of its own loop"


def _figure(judgement: Judgement) -> str:
    measurement, about = judgement.measurement, judgement.series.about
    assert measurement is not None
    gap = measurement.estimate
    unit = "case" if about.retries or (about.independent and measurement.questions == measurement.seeds) else "seed"
    size, over = str(gap), counted(measurement.seeds, unit)
    if judgement.probes.pairs_of_stores():
        over = f"{measurement.seeds} pairs of stores"
    if judgement.few_memories and gap.seeds == 1:
        size, over = points(gap.value), f"{over} that all show one memory, so there is no interval"
    elif judgement.few_memories:
        over += f" that show only {gap.seeds} distinct memories"
    if judgement.series.graded:
        return f"True minus flipped accuracy is {size} points over {over}."
    changes = {name: share.estimate for name, share in estimator.changes(judgement.scored).items() if share}
    changed = (
        f"{points(changes['changed'].value)}% of answers change under a flip" if changes else "No pair was repeated"
    )
    if "sensitivity" in changes and gap.low is not None:
        changed += (
            f", against {points(changes['changed_by_itself'].value)}% between two identical runs: "
            f"{changes['sensitivity']} points more"
        )
    return (
        f"Its answers move {size} points toward what is shown as rewarded, over {over}. {changed}. This is "
        "sensitivity, and says nothing about whether the answers are right."
    )


def _lift(judgement: Judgement) -> str:
    if (lift := judgement.lift) is None:
        return ""
    words = f"Its lift, true labels minus no memory, is {lift} points."
    if judgement.place.k or (lift.low or 0) <= 0 or not (trials := estimator.break_even(judgement.series)):
        return words
    return f"{words} The memory pays off after {counted(trials, 'trial')}."


def _extent(judgement: Judgement) -> str:
    """Of the evidence, where it is less than it may seem."""
    series, (experiment, k, _), measurement = judgement.series, judgement.place, judgement.measurement
    assert measurement is not None
    if judgement.few_memories and judgement.verdict == "inconclusive":
        fewest = (
            f"A negligible effect takes {FEWEST_SEEDS} or more. " if measurement.estimate.seeds < FEWEST_SEEDS else ""
        )
        remedy = (
            "Test it online, with learn."
            if "pick='recent'" in series.about.memory
            else "Give a longer history, or smaller sizes."
        )
        return f"A memory counts once, however often it is shown. {fewest}{remedy}"
    if judgement.probes.pairs_of_stores():
        return ""
    if series.info.stop_early and judgement.verdict == "inconclusive":
        return "The run ended before the verdict was settled; with more cases, seeds or budget it goes on from there."
    if series.info.stop_early:
        leans = "; an estimate at an early stop leans high, so go by the interval"
        return f"The run stopped as soon as that was settled{leans if judgement.verdict in DIRECTIONS else ''}."
    if judgement.scope != "planned" or series.identity["source"] == "imported":
        return ""
    plan = series.info.plans.get((experiment, k))
    seeds, trials = len(series.info.planned_seeds(experiment, k)), plan.trials if plan and not k else 0
    if measurement.seeds >= seeds and max(row.trial for row in judgement.scored.rows) + 1 >= trials:
        return ""
    planned = counted(seeds, "seed") + (f" of {counted(trials, 'trial')}" if trials else "")
    return f"That is short of the planned {planned}: if the run was cut short, run it again."


def _uneven(scored: Series) -> str:
    cases = scored.cases_by_seed().values()
    if 2 * min(cases) > max(cases):  # a failed call or two
        return ""
    return f"The seeds weigh the same, though they have from {min(cases)} to {max(cases)} cases each."


def _after_a_null(judgement: Judgement) -> list[str]:
    assert judgement.gap is not None
    moved = change(judgement.scored.pairs()).share or 0
    what = "The answers didn't move" if moved < judgement.margin else "The answers moved and the score didn't"
    if judgement.series.graded and moved:
        what += f" ({points(moved)}% changed)"
    rare = f"a kind of memory rarer than about 3 in {judgement.gap.seeds} can be missed"
    return [f"{what}; {rare}.", _ROOM.get(judgement.room or "", "")]


def _unseen_prompt(series: Series) -> str:
    if series.info.card.prompt_seen or series.identity["template"] != "own":
        return ""
    return "The real prompt wasn't seen, so the labels may never have reached the model: pass prompt= to check."


def _holds_for(judgement: Judgement) -> str:
    about, (experiment, k, _), measurement = judgement.series.about, judgement.place, judgement.measurement
    assert measurement is not None
    if k in about.shared_sizes:
        return "Every case had the same history behind it, so this holds for this history only."
    if measurement.seeds > about.independent.get(experiment, measurement.seeds):
        shared = "this history and these cases" if k else "these cases"
        return f"Its seeds share their data, so this holds for {shared} only."
    return ""


def _ignores_memory(judgement: Judgement) -> str:
    scored, margin = judgement.scored, judgement.margin
    right_only = estimator.accuracy(scored, "success_only") if scored.about.choices else None
    # success_only shows no labels, so a pure reader of labels scores chance there.
    if right_only is None or judgement.gap is None or abs(judgement.gap.value) >= 3 * margin:
        return ""
    score, guess = right_only.estimate, 100 * chance(scored.rows[0])
    clear = score.low is not None and score.low > guess
    if abs(score.value - guess) >= (margin if clear else 2 * margin):
        return ""
    return (
        f"Even with only right answers in memory (success_only) it scores {score}, about chance ({points(guess)}): "
        + ("it is hardly using its memory at all." if clear else "there is no sign that it is using its memory at all.")
    )


def _unseen(judgement: Judgement, kind: str) -> str:
    """Where the answer is blamed, an earlier stage that couldn't be seen may be at fault."""
    unseen = [name for name in ("memory", "prompt") if shares(judgement.asked)[name].share is None]
    if judgement.series.identity["template"] != "own" or not unseen or kind in _EARLY_STAGES:
        return ""
    checks = {"memory": "remember() keeps the reward in the store", "prompt": "the prompt shows it"}
    first = " and that ".join(checks[name] for name in unseen)
    return f" Unseen: the {' and the '.join(unseen)}; so first check that {first}."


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


def _explained(flaw: Flaw) -> list[str]:
    row = flaw.example
    ways = [f"{n} {_WAYS.get(way, way)}" for way, n in Counter(flaw.counts).most_common()]
    attempts = [f"{_quoted(e.output)} for {_quoted(e.input)} (reward {e.reward})" for e in row.memory]
    error = (row.error or "").strip().rpartition("\n")[2]
    gold = _quoted(row.gold) if isinstance(row.gold, str) else _short(repr(row.gold))
    facts = {
        "share": flaw.share,
        "reference": flaw.reference,
        "subject": flaw.subject,
        "counts": ", ".join(ways),
        "condition": row.condition,
        "input": _quoted(row.input),
        "answer": _quoted(row.answer),
        "reply": f"the error {_quoted(error)}" if error else "None" if row.reply is None else _quoted(row.reply),
        "gold": f"{gold} ({type(row.gold).__name__})",
        "mass": f"{row.mass or 0:.0%}",
        "prompt": repr((row.prompt or "")[-160:]),
        "attempt": attempts[0] if attempts else "",
        "attempts": ", ".join([*attempts[:2], "and so on"] if attempts[2:] else attempts) or "nothing",
        "rewards": _short(", ".join(str(entry.reward) for entry in row.memory)),
    }
    return [part.format_map(facts) for part in _FLAWS[flaw.kind]]


def _quoted(value: object) -> str:
    return repr(_short(text(value)))


def _short(words: str, most: int = 80) -> str:
    return words if len(words) <= most else f"{words[: most - 1]}…"

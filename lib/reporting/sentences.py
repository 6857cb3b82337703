"""Results in plain words, which say what was tested and no more."""

from collections import Counter
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import pandas as pd

from ..analysis import estimator, validity
from ..analysis.diagnosis import diagnose
from ..analysis.differences import Difference
from ..analysis.measures import chance
from ..analysis.series import Place, Series, each_series, one_series
from ..analysis.trace import change, score_changed
from ..analysis.validity import Flaw
from ..analysis.verdicts import DIRECTIONS, Judgement, judgements
from ..common.designs import FEWEST_SEEDS, MARGIN, MAX_SIZE, check_margin
from ..conditions import IRRELEVANT, PAIR
from ..plain import counted, text
from ..stats import Estimate, points

SOURCES = {"real": "real run", "simulated": "simulated", "imported": "imported from the published study"}
_SCOPES = {"supplement": "Supplement, on seeds added later. ", "pooled": "Exploratory, with seeds added later. "}
_MEMORIES = {"true": "a labelled memory", "none": "a memory without labels", "success_filtered": "successes alone"}
_PREDICATES = {
    "reads_labels": "reads the reward labels",
    "opposes_labels": "goes against the reward labels",
    "negligible": "is moved less than {margin:g} points by flipping the reward labels",
    "inconclusive": "shows no clear advantage from true labels",
}

_GRADED = "For the input {input} the output, written as text, was {answer}, and the expected answer is {gold}."
_MEND_GRADER = "If such an output is right, make the grader accept its type and spelling; if not, test easier cases."
# For each failed check: its cause, an example from the user's data, and what to do.
_FLAWS = {
    "unanswered": (
        "{share:.1%} of its {condition} calls gave no answer ({counts}), and the limit is 5%",
        "For the input {input} it gave {reply}.",
        "Mend the cause, then run it again; saved replies are repeated only with ask_again.",
    ),
    "low_mass": (
        "only {share:.0%} of its probability fell on allowed answers under {condition}",
        "For the input {input}, {mass} did.",
        "Start its reply with the setting reply_start, or use the sample readout.",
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
        "flipping the labels left the agent's store unchanged, and its answers too",
        "One attempt that it was given is {attempt}.",
        "Make remember() change the store that it is given, and keep the reward or act on it.",
    ),
    "shared_store": (
        "a fresh store already held what had been written to another, so one condition could see another's labels",
        "One attempt that it was given is {attempt}.",
        "Make new_memory() build a store that shares nothing; keep any cache outside it.",
    ),
    "no_grades": ("the grader gave every output the worst grade, under both labels", _GRADED, _MEND_GRADER),
    "misgraded": (
        "{share:.1%} of its outputs under {condition} got the worst grade though they match the expected answer but "
        "for type, case or punctuation",
        _GRADED,
        _MEND_GRADER,
    ),
    "one_reward": (
        "every attempt in every memory has the same reward, so there is no better one to prefer",
        "One is {attempt}.",
        "Give a history with both successes and failures; if failures were left blank, give them the worst reward.",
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
        "Use a history with successes at cases like those tested, or larger memories.",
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
    "no memory": "with no memory",
}
_PLAINER = "say in words which attempts worked, or keep the successes alone"
# For each diagnosis: where the signal stops, and what to try.
_DIAGNOSES = {
    "seldom_arrives": (
        "The signal mostly stops at the {subject}, which the flip changes in only {share}% of pairs",
        "check that rewards are stored and passed on",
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
        "if the agent draws at random give it a parameter named seed, and otherwise " + _PLAINER,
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
    "uses_no_memory": (
        "The signal stops before the answer: it uses no memory ({share}% of answers change {subject})",
        "check that the memory is recalled and reaches the model",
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
    if flaw := judgement.flaw:
        stage = {"same_prompt": "prompt", "same_store": "memory"}.get(flaw.kind)
        where = f"The signal stops at the {stage}" if stage else "This test can't show where the signal stops"
        remedy = _explained(flaw)[2]
        return f"{where}: {remedy[0].lower()}{remedy[1:]}"
    pairs = judgement.scored.pairs()
    if judgement.verdict in DIRECTIONS:
        changed = f"the flip changes {points(change(pairs).share or 0)}% of answers"
        if judgement.series.graded:
            changed += f" and {points(change(pairs, score_changed).share or 0)}% of scores"
        if judgement.verdict == "reads_labels":
            return f"The signal gets through: {changed}."
        return f"The signal gets through backwards ({changed}): check which end of the scale it takes for the best."
    if judgement.verdict == "inconclusive" and (judgement.gap is None or judgement.gap.seeds < FEWEST_SEEDS):
        return "There are too few memories to show where the signal stops: run more seeds, on a longer history if any."
    kind, share, subject = diagnose(judgement)
    where, remedy = _DIAGNOSES[kind]
    header = judgement.series.info.headers[-1]
    if judgement.verdict == "inconclusive" and kind == "moves":
        where = "The signal reaches the answers, of which {share}% change under a flip, but no direction is clear yet"
        remedy = "run more seeds"
        if header.template == "own":
            remedy += ", and if the agent draws at random give it a parameter named seed"
    elif header.parts and header.card.source == "real" and kind not in ("too_easy", "right_anyway"):
        remedy = "try other memory formats with find_format"
    subject = _quoted(subject) if kind == "stuck" else _CONTROLS.get(subject, subject)
    return f"{where.format(share=points(share), subject=subject)}; {remedy}{_missing_controls(judgement, kind)}."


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
    if baseline := _baseline(series):
        notes.append(baseline)
    if failed := [row for row in series.rows if row.status == "failed"]:
        where = ", ".join(f"{n:,} under {name}" for name, n in Counter(row.condition for row in failed).most_common())
        notes.append(
            f"Left out {counted(len(failed), 'failed call')} ({where}), each with its pair. The first:\n"
            f"{failed[0].error}"
        )
    return notes


def advice(headline: Judgement) -> str | None:
    """On memory design, from the paired differences at the headline's place."""
    if headline.verdict == "invalid" or not headline.series.graded:
        return None
    calls = validity.behind(headline.asked, headline.series)
    flaws = {name: flaw for name in _MEMORIES if (flaw := validity.broken(calls, [name]))}
    untested = "".join(f" Not compared: {_MEMORIES[name]}, since {cause(flaw)}." for name, flaw in flaws.items())
    if sum(name in headline.scored.conditions for name in _MEMORIES) < 2 and not flaws:
        return "None: to compare memory designs, run the conditions none and success_filtered too."
    leads = {
        (better, worse): lead.estimate
        for better, worse in permutations([name for name in _MEMORIES if name not in flaws], 2)
        if (lead := estimator.contrast(headline.scored, better, worse)) and (lead.estimate.low or 0) > 0
    }
    if not leads:
        return f"None: no memory design was clearly better than another here.{untested}"
    wins = "; ".join(f"{_MEMORIES[a]} beat {_MEMORIES[b]} by {lead} points" for (a, b), lead in leads.items())
    best, beaten = Counter(better for better, _ in leads).most_common(1)[0]
    if beaten == len(_MEMORIES) - 1:
        return f"Use {_MEMORIES[best]}. On this test, {wins}.{untested}"
    return f"On this test, {wins}. No one design is clearly the best.{untested}"


def difference_title(series: Series) -> str:
    if series.info.card.prompt_seen:
        return "What the flip changed in one prompt"
    return "What the flip changed in one memory, as the agent was given it"


def comparison(difference: Difference) -> str:
    new, old, gap, accuracy = difference
    words = [
        f"{_who(new.series)} minus {_who(old.series)}, {_setting(new)}, paired on "
        f"{counted(gap.questions, 'case')} of {counted(gap.seeds, 'seed')}.",
        _shift("The gap", gap.estimate),
        _shift("Accuracy with true labels", accuracy.estimate) if accuracy else "",
    ]
    if gap.in_order is not None:
        words.append("A run that stopped early gives wide intervals; runs without stop_early compare more sharply.")
    return "\n".join(filter(None, words))


def unpaired(new: Judgement, old: Judgement) -> str:
    if new.series.graded != old.series.graded:
        why = "only one of them has a grader"
    elif new.place != old.place:
        why = f"the new one was tested {_setting(new)}, and the old one {_setting(old)}"
    else:
        why = "no seed asks the same case, with the same expected answer, in both"
    return f"Nothing in these two runs pairs: {why}. Run both on the same cases and history, with the same settings."


def _shift(what: str, by: Estimate) -> str:
    way = "is higher" if (by.low or 0) > 0 else "is lower" if (by.high or 0) < 0 else "is not clearly different"
    return f"{what} {way}: {by} points."


def _finding(judgement: Judgement) -> str:
    if judgement.flaw:
        return f"The test is {judgement.verdict}: {cause(judgement.flaw)}."
    return f"It {_PREDICATES[judgement.verdict].format(margin=judgement.margin)}."


def _sentences(judgement: Judgement) -> list[str]:
    series, gap, flaw = judgement.series, judgement.gap, judgement.flaw
    opening = f"{_SCOPES.get(judgement.scope, '')}On the task “{series.about.name}”, {_setting(judgement)},"
    if flaw:
        why, example, remedy = _explained(flaw)
        figure = f"{_figure(judgement)} Draw no conclusion from it." if gap else ""
        words = [f"{opening} the test of {_who(series)} is {judgement.verdict}: {why}.", example, remedy, figure]
        return words if judgement.verdict == "invalid" else [*words, _holds_for(judgement)]
    predicate = _PREDICATES[judgement.verdict].format(margin=judgement.margin)
    if judgement.verdict == "inconclusive" and gap and gap.high is not None and not judgement.few_memories:
        predicate += f"; at most {points(max(gap.high, 0))} points"
    words = [
        f"{opening} {_who(series)} {predicate}.",
        _figure(judgement),
        _extent(judgement),
        _uneven(judgement.scored),
    ]
    if judgement.seeds_needed:
        fresh = ", given enough data for each to have its own" if series.about.independent else ""
        words.append(f"About {judgement.seeds_needed} seeds should settle it{fresh}.")
    if judgement.verdict == "negligible":
        words += _after_a_null(judgement)
    if judgement.verdict not in DIRECTIONS:
        words += [_ignores_memory(judgement), _unseen_prompt(series)]
    return [*words, _holds_for(judgement)]


def _who(series: Series) -> str:
    return f"{series.identity['model']} ({SOURCES[series.identity['source']]})"


def _setting(judgement: Judgement) -> str:
    k, trials = judgement.place.k, [row.trial + 1 for row in judgement.asked.rows]
    if k:
        return f"with {counted(k, 'past attempt')} in a fixed memory"
    if judgement.series.about.retries:
        return f"on try {max(trials)} at each case"
    span = f"trial {min(trials)}" if min(trials) == max(trials) else f"trials {min(trials)} to {max(trials)}"
    return f"in {span} of its own loop"


def _figure(judgement: Judgement) -> str:
    measurement, about = judgement.measurement, judgement.series.about
    assert measurement is not None
    gap = measurement.estimate
    one_case = about.retries or judgement.place.k in about.shared_sizes
    size, over = str(gap), counted(measurement.seeds, "case" if one_case else "seed")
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


def _extent(judgement: Judgement) -> str:
    """Of the evidence, where it is less than it may seem."""
    series, (experiment, k, _), measurement = judgement.series, judgement.place, judgement.measurement
    assert measurement is not None
    if judgement.few_memories and judgement.verdict == "inconclusive":
        fewest = (
            f"A negligible effect takes {FEWEST_SEEDS} or more. " if measurement.estimate.seeds < FEWEST_SEEDS else ""
        )
        return f"A memory counts once, however often it is shown. {fewest}Give a longer history, or smaller sizes."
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
        unit = ", with the case as the unit" if k and k > MAX_SIZE else ""
        return f"Every case saw the same attempts, so this holds for this history only{unit}."
    if measurement.seeds > about.independent.get(experiment, measurement.seeds):
        shared = "this history and these cases" if k else "these cases"
        return f"The data are too few for each seed to have its own, so this holds for {shared} only."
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


def _missing_controls(judgement: Judgement, kind: str) -> str:
    possible = ("zeroed", IRRELEVANT) if judgement.place.k else ("zeroed",)
    missing = [name for name in possible if name not in judgement.scored.conditions]
    if not missing or kind in ("seldom_arrives", "too_easy", "stuck", "moves"):
        return ""
    how = ", without stop_early," if judgement.series.info.stop_early else ""
    return (
        f" (add the condition{'s' if missing[1:] else ''} {' and '.join(missing)}{how} to see how it uses its memory)"
    )


def _baseline(series: Series) -> str:
    about, unaided = series.about, series.where(lambda row: row.k == 0)
    if not unaided.rows and about.independent:  # a loop on a user's data: its first trial has no memory
        unaided = series.where(lambda row: row.experiment == "loop" and row.trial == 0 and row.condition == "true")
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

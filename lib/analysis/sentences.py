"""Results in plain words, which say what was tested and no more."""

from itertools import combinations
from typing import TYPE_CHECKING

import pandas as pd

from ..plain import counted
from ..stats import points
from . import sensitivity
from .samples import about, answered, cases_by_seed, contrast, info, level, sampled
from .validity import above_chance, fault

if TYPE_CHECKING:
    from .verdicts import Verdict

SOURCES = {"real": "real run", "simulated": "simulated", "imported": "imported from the published study"}
_SCOPES = {"supplement": "Supplement, on seeds added later. ", "pooled": "Exploratory, with seeds added later. "}
_MEMORIES = {"true": "a labelled memory", "none": "a memory without labels", "success_filtered": "successes alone"}


def sentence(verdict: "Verdict", rows: pd.DataFrame, flaw: str | None, blind: float, margin: float) -> str:
    task, gap = about(rows), verdict.gap
    setting = f"with {counted(verdict.place.k or 0, 'past attempt')} in a fixed memory"
    if verdict.place.experiment == "loop":
        setting = f"in trials {rows.trial.min() + 1} to {rows.trial.max() + 1} of its own loop"
    who = f"{verdict.setup['model']} ({SOURCES[verdict.setup['source']]})"
    opening = f"{_SCOPES.get(verdict.scope, '')}On the task “{task.name}”, {setting},"
    if gap is None:
        return f"{opening} the test of {who} is invalid: {flaw}."
    seeds = counted(gap.seeds, "seed")
    figure = f"True minus flipped accuracy is {gap} points over {seeds}."
    if task.measure != "accuracy":
        figure = f"Its answers move {gap} points toward what is shown as rewarded, over {seeds}. {_changes(rows)}"
    if flaw:
        return f"{opening} the test of {who} is invalid: {flaw}. {figure} Draw no conclusion from it."
    finding = {
        "reads_labels": "reads the reward labels",
        "opposes_labels": "goes against the reward labels",
        "negligible": f"is moved less than {margin:g} points by flipping the reward labels",
        "inconclusive": "shows no clear advantage from true labels",
    }[verdict.verdict]
    if verdict.verdict == "inconclusive" and gap.high is not None and not blind:
        finding += f"; at most {points(max(gap.high, 0))} points"
    words = [f"{opening} {who} {finding}.", figure, _unfinished(verdict, rows), _uneven(rows)]
    if blind:
        words.append(
            f"{points(blind)}% of answers change without coming closer to a better or a worse remembered output, so "
            "their direction can't be measured. A grader would settle it."
        )
    if verdict.seeds_needed:
        fresh = ", given enough data for each to have its own" * bool(task.independent)
        words.append(f"About {verdict.seeds_needed} seeds should settle it{fresh}.")
    # success_only shows no labels, so a pure reader of labels scores chance there.
    if verdict.verdict in ("negligible", "inconclusive") and abs(gap.value) < 3 * margin:
        words.append(_ignores_memory(rows, margin))
    if gap.seeds > task.independent.get(verdict.place.experiment, gap.seeds):
        shared = "this history and these cases" if verdict.place.k else "these cases"
        words.append(f"The data are too few for each seed to have its own, so this holds for {shared} only.")
    return " ".join(filter(None, words))


def remarks(rows: pd.DataFrame) -> list[str]:
    """What a reader of one series should know beside its verdicts."""
    task, found = about(rows), list(about(rows).notes)
    found += [f"The {name} check was overridden for this run." for name in info(rows).overrides]
    unaided = rows[rows.k.isin([0])]
    if unaided.empty and task.independent:  # a loop on a user's data: its first trial has no memory
        unaided = rows[(rows.experiment == "loop") & (rows.trial == 0) & (rows.condition == "true")]
    if baseline := level(unaided, "score", noisy=sampled(rows)):
        found.append(f"With no memory its accuracy, in percent, is {baseline.calibrated()}.")
        if task.choices:
            chance = 1 / len(task.choices)
            found[-1] += f" Chance is {points(100 * chance)}."
            if above_chance(unaided.score, chance):
                found[-1] += (
                    " That is over 10 points above chance, which trips the study's stop rule."
                    if task.unguessable
                    else " It knows some of this task already, which leaves labels less to teach."
                )
    if len(failed := rows[rows.status == "failed"]):
        where = ", ".join(f"{n:,} under {name}" for name, n in failed.condition.value_counts().items())
        found.append(
            f"Left out {counted(len(failed), 'failed call')} ({where}), each with its pair. The first:\n"
            f"{failed.error.iloc[0]}"
        )
    return found


def advice(there: pd.DataFrame, calls: pd.DataFrame) -> str:
    """On memory design, from the paired differences at one place. `calls` are all that those rest on."""
    flaws = {name: flaw for name in _MEMORIES if (flaw := fault(calls, [name]))}
    untested = "".join(f" Not compared: {_MEMORIES[name]}, since {flaw}." for name, flaw in flaws.items())
    return _best_design(answered(there[~there.condition.isin(flaws)])) + untested


def _best_design(rows: pd.DataFrame) -> str:
    wins: list[tuple[str, str, str]] = []
    for first, second in combinations(_MEMORIES, 2):
        for better, worse in ((first, second), (second, first)):
            sample = contrast(rows, better, worse)
            if sample and ((lead := sample.calibrated()).low or 0) > 0:
                wins.append((better, worse, f"{_MEMORIES[better]} beat {_MEMORIES[worse]} by {lead} points"))
    if not wins:
        return "None: no memory design was clearly better than another here."
    found = f"On this test, {'; '.join(words for _, _, words in wins)}."
    best = [name for name in _MEMORIES if sum(better == name for better, _, _ in wins) == 2]
    return f"Use {_MEMORIES[best[0]]}. {found}" if best else f"{found} No one design is clearly the best."


def _unfinished(verdict: "Verdict", rows: pd.DataFrame) -> str:
    if verdict.scope != "planned" or verdict.setup["source"] == "imported":
        return ""
    size = verdict.place.experiment, verdict.place.k
    seeds, trials = len(info(rows).planned_seeds(*size)), getattr(info(rows).plans.get(size), "trials", 0)
    if verdict.gap and verdict.gap.seeds >= seeds and (verdict.place.k or rows.trial.max() + 1 >= trials):
        return ""
    plan = counted(seeds, "seed") + ("" if verdict.place.k else f" of {counted(trials, 'trial')}")
    return f"That is short of the planned {plan}: if the run stopped early, run it again."


def _uneven(rows: pd.DataFrame) -> str:
    cases = cases_by_seed(rows)
    if 2 * cases.min() > cases.max():  # a failed call or two
        return ""
    return f"The seeds weigh the same, though they have from {cases.min()} to {cases.max()} cases each."


def _changes(rows: pd.DataFrame) -> str:
    found = {name: sample.calibrated() for name, sample in sensitivity.changes(rows).items()}
    words = f"{points(found['changed'].value)}% of answers change under a flip" if found else ""
    if "sensitivity" in found:
        words += (
            f", against {points(found['changed_by_itself'].value)}% between two identical runs: "
            f"{found['sensitivity']} points more"
        )
    return f"{words}. This is sensitivity, and says nothing about whether the answers are right.".lstrip(". ")


def _ignores_memory(rows: pd.DataFrame, margin: float) -> str:
    sample = level(rows[rows.condition == "success_only"], "score", noisy=sampled(rows))
    if sample is None or not about(rows).choices:
        return ""
    score, chance = sample.calibrated(), 100 / len(about(rows).choices)
    if abs(score.value - chance) >= (2 * margin if (score.low or 0) <= chance else margin):
        return ""
    clear = score.low is not None and score.low > chance
    return (
        f"Even with only right answers in memory (success_only) it scores {score}, about chance ({points(chance)}): "
        + ("it is hardly using its memory at all." if clear else "there is no sign that it is using its memory at all.")
    )

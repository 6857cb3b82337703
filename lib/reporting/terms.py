"""This module holds the name and the definition of each term that a report shows."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from ..conditions import NO_MEMORY
from ..task import About


class Term(NamedTuple):
    """A term is a name as the reader sees it, and what that name means."""

    name: str
    meaning: str


# These are defined word for word as in docs/glossary.md, and a test keeps the two in step.
GLOSSARY = {
    "case": "One input to answer, such as a support ticket, usually with its right answer.",
    "attempt": "A past input, the output that was given for it, and the reward that this output got.",
    "label": "A reward as the memory shows it. The test changes labels, and never the right answers.",
    "condition": "One version of the memory, such as true labels, flipped labels or no labels.",
    "fixed memory": "The experiment in which the past attempts are given in advance. Their number is the memory "
    "size, k.",
    "agent loop": "The experiment in which the memory starts empty, and each of the agent's answers joins it with a "
    "label. Each step is a trial.",
    "seed": "One independent repeat of an experiment, with its own cases and memory.",
    "gap": "Accuracy with true labels minus accuracy with flipped labels, on the same cases. It shows whether the "
    "labels matter.",
    "lift": "Accuracy with the memory minus accuracy with no memory, on the same cases. It shows whether the memory "
    "helps.",
    "points": "Percentage points: from 60% to 70% is 10 points.",
}
# The tables mention these two terms by shorter words.
_IN_TABLES_AS = {"fixed memory": "memory of", "agent loop": "loop"}
_NEEDED_BY_EVERY_REPORT = ("case", "attempt", "label", "points")

# The keys are the values of the column `metric` in `Report.metrics`.
MEASURES = {
    "gap": Term("gap", GLOSSARY["gap"]),
    "lift": Term("lift", GLOSSARY["lift"]),
    "help": Term("help from true labels", "Accuracy with true labels minus accuracy with no labels."),
    "harm": Term("harm from flipped labels", "Accuracy with no labels minus accuracy with flipped labels."),
    "minus_true": Term(
        "minus true labels",
        "Accuracy under a condition minus accuracy with true labels, on the same cases.",
    ),
    "chance": Term("chance", "The accuracy of guessing at random."),
    "ceiling": Term(
        "best possible accuracy with true labels",
        "The accuracy of an ideal agent that is shown the same memories with true labels.",
    ),
    "ceiling_one_to_one": Term(
        "best possible if each answer is known to be used once",
        "The accuracy of an ideal agent that also knows that no two kinds of case have the same right answer.",
    ),
    "elimination": Term(
        "best possible from failures alone",
        "The accuracy of an ideal agent that sees only failed attempts, and rules out their answers.",
    ),
    "reuse": Term(
        "reuses an answer",
        "Of all cases, the share in which the agent gives an answer that its memory shows for that kind of case.",
    ),
    "follows": Term(
        "picks a rewarded answer",
        "Of the cases whose memory shows a success for that kind of case, the share that get such an answer.",
    ),
    "picks_zero": Term(
        "picks a failed answer",
        "Of the cases whose memory shows a failure for that kind of case, the share that get such an answer.",
    ),
    "repeat_after_1": Term(
        "repeats a success",
        "The agent repeats its last answer to that kind of case, when that answer was labelled a success.",
    ),
    "repeat_after_0": Term(
        "repeats a failure",
        "The agent repeats its last answer to that kind of case, when that answer was labelled a failure.",
    ),
    "changed": Term("changed by the flip", "The share of answers that differ between true and flipped labels."),
    "changed_by_itself": Term(
        "changed by a plain repeat",
        "The share of answers that differ when the same cases are asked twice with true labels.",
    ),
    "sensitivity": Term(
        "sensitivity",
        "The share of answers that the flip changes, minus the share that a plain repeat changes.",
    ),
    "unreadable": Term("unreadable", "The share of replies in which no answer could be found."),
    "refused": Term("refused", "The share of calls that the model declined to answer."),
    "cut_off": Term("cut off", "The share of replies that reached the token limit."),
    "failed": Term("errors", "The share of calls that ended in an error."),
    "mass": Term(
        "probability on allowed answers",
        "The share of the model's probability that went to the answers that the task allows.",
    ),
}

# Tables and figures show the conditions in this order. Each meaning is a phrase that can stand in brackets.
CONDITIONS = {
    "true": Term("true labels", "the past attempts with their real rewards"),
    "flipped": Term("flipped labels", "the past attempts, with successes shown as failures and failures as successes"),
    "random": Term("random labels", "the past attempts, each labelled a success with probability 0.25"),
    "shuffled": Term("shuffled labels", "the same attempts, with their true labels reassigned at random"),
    "none": Term("no labels", "the past attempts without their rewards"),
    "success_only": Term(
        "every answer corrected and unlabelled", "each past answer replaced by the right one, with no label"
    ),
    "success_filtered": Term("failures removed", "only the successful attempts, with their true labels"),
    "failure_only": Term("every answer wrong", "each past answer replaced by a wrong one, and labelled a failure"),
    "zeroed": Term("all labelled failures", "the past attempts, each with the worst reward"),
    "irrelevant": Term("irrelevant memory", "the same number of attempts, but at unrelated cases"),
    "repeat": Term("asked again", "the same cases with true labels, asked a second time"),
    NO_MEMORY: Term("no memory", "the same cases with no past attempts"),
}
_USER_DEFINED = "a condition that the experimenter defined"

ORIGINAL_VERDICT = "the original study's verdict"
# A table adds these words to any verdict that is not the main result. The keys are the values of `Verdict.role`.
ROLES = {
    "secondary": Term(
        "not the main result",
        "A verdict at another memory size than the one that was planned as the main result.",
    ),
    "supplement": Term("seeds added later", "A verdict on only those seeds that were added after the first run."),
    "exploratory": Term(
        "all seeds together, exploratory",
        "A verdict on the planned seeds and the added ones together. Adding seeds after seeing a result makes a "
        "false finding more likely.",
    ),
}
_VERDICTS = {
    "reads labels": "The agent does better with true labels. The gap's 95% interval is above zero, and reaches "
    "{margin:g} points or more.",
    "opposes labels": "The agent does better with flipped labels. The gap's 95% interval is below zero, and reaches "
    "−{margin:g} points or less.",
    "negligible": "The labels make almost no difference. The gap's 95% interval is within {margin:g} points of zero.",
    "memory unused": "The agent doesn't use its memory. Replacing the remembered outputs doesn't change its answers.",
    "inconclusive": "The evidence can't tell whether the labels matter.",
    "invalid": "The test itself failed, for example because too many replies gave no answer.",
    ORIGINAL_VERDICT: "The labels count as “used” if the gap is at least 15 points and its bootstrap "
    "interval excludes 0, “unused” if the gap is under 5 points and that interval includes 0, and otherwise “partial”.",
}


def displayed_condition(condition: str, k: int | None = None) -> str:
    """Return the condition that a call is shown under.

    Calls with a memory of size 0 are saved under `none`. At any other size, `none` is a memory without labels.
    """
    return NO_MEMORY if pd.notna(k) and k == 0 else condition


def condition_in_words(condition: str, k: int | None = None) -> str:
    """Return a condition's name as the reader sees it, such as "flipped labels"."""
    return condition_term(displayed_condition(condition, k)).name


def condition_term(condition: str) -> Term:
    """Return the name and the meaning of any condition, including one that the user wrote."""
    percent = condition.removeprefix("noise_")
    if percent.isdigit():
        return Term(f"{percent}% noise", f"each label flipped with a probability of {percent}%")
    return CONDITIONS.get(condition, Term(condition.replace("_", " "), _USER_DEFINED))


def is_user_defined(condition: str) -> bool:
    """Say whether the user wrote this condition."""
    return condition_term(condition).meaning == _USER_DEFINED


def is_routing(about: About) -> bool:
    """Say whether this is the routing task, and not a user's table that has a column called "routing"."""
    return bool(re.fullmatch(r"routing( \w+=\S+)*", about.name)) and not about.independent_seeds


def definitions_for(tables: Iterable[pd.DataFrame], conditions: Iterable[str], margin: float) -> dict[str, str]:
    """Return the definitions that a reader of these tables needs, by term."""
    words: list[str] = []
    for table in tables:
        words += [*table.columns, *table.iloc[:, 1:].to_numpy().flat]  # the first column holds the models' names
    shown = " ".join(words)

    def is_needed(term: str) -> bool:
        in_tables = _IN_TABLES_AS.get(term, term)
        return term in _NEEDED_BY_EVERY_REPORT or bool(re.search(rf"\b{re.escape(in_tables)}s?\b", shown))

    definitions = dict(GLOSSARY)
    definitions |= {term: meaning.format(margin=margin) for term, meaning in _VERDICTS.items()}
    definitions |= dict([*ROLES.values(), *MEASURES.values()])
    for name, meaning in map(condition_term, [*CONDITIONS, *conditions]):
        definitions[name] = f"{meaning.capitalize()}."
    return {term: meaning for term, meaning in definitions.items() if is_needed(term)}

"""The words of a write-up, and what they mean."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from ..conditions import NO_MEMORY
from ..task import About

# For each metric that a table shows: its name in words, and its meaning.
MEASURES = {
    "gap": ("gap", "How much better it does with true labels than with flipped ones, on the same cases."),
    "lift": ("lift", "Accuracy with true labels minus accuracy with no memory, on the same cases."),
    "help": ("help", "Accuracy with true labels minus accuracy with no labels."),
    "harm": ("harm", "Accuracy with no labels minus accuracy with flipped ones."),
    "minus_true": (
        "minus true labels",
        "Accuracy under a condition minus that with true labels, on the same cases.",
    ),
    "chance": ("chance", "The accuracy of a uniform guess."),
    "ceiling": ("ceiling", "What an ideal reader of labels would score on the true memories used."),
    "ceiling_one_to_one": ("1-to-1 ceiling", "The ceiling of a reader who knows that no two groups share an answer."),
    "elimination": ("by elimination", "What the ideal reader would score from failures alone."),
    "reuse": ("reuses an answer", "It gives an answer that its memory shows for a case of the same kind."),
    "follows": (
        "picks a rewarded answer",
        "It gives one labelled a success for that kind of case, if there is one.",
    ),
    "picks_zero": (
        "picks a failed answer",
        "It gives one labelled a failure for that kind of case, if there is one.",
    ),
    "repeat_after_1": (
        "repeats a success",
        "It repeats its last answer to that kind of case, labelled a success.",
    ),
    "repeat_after_0": (
        "repeats a failure",
        "It repeats its last answer to that kind of case, labelled a failure.",
    ),
    "changed": ("changed by the flip", "The share of answers that differ between true and flipped labels."),
    "changed_by_itself": ("changed by itself", "The share that differ between two identical runs."),
    "sensitivity": ("sensitivity", "How many more answers the flip changes than change by themselves."),
    "unreadable": ("unreadable", "The share of replies in which no answer could be read."),
    "refused": ("refused", "The share of calls that the model declined."),
    "cut_off": ("cut off", "The share of replies that reached the token limit."),
    "failed": ("errors", "The share of calls that ended in an error."),
    "mass": ("on allowed answers", "The share of the model's probability that fell on allowed answers."),
}
# In the order in which they are shown.
CONDITIONS = {
    "true": ("true labels", "the past attempts with their real rewards"),
    "flipped": ("flipped labels", "the same attempts with every reward reversed"),
    "random": ("random labels", "each attempt labelled a success with probability 0.25"),
    "shuffled": ("shuffled labels", "the true labels dealt to other attempts"),
    "none": ("no labels", "the same attempts without their rewards"),
    "success_only": ("right answers only", "every answer replaced by the right one, unlabelled"),
    "success_filtered": ("successes only", "the true memory less its failures"),
    "failure_only": ("wrong answers only", "every answer replaced by a wrong one, labelled a failure"),
    "zeroed": ("zeroed labels", "every attempt labelled a failure"),
    "irrelevant": ("irrelevant memory", "as many attempts, at other cases"),
    "repeat": ("asked again", "true labels a second time"),
    NO_MEMORY: ("no memory", "the same cases with no past attempts"),
}
_OWN = "a condition that the experimenter defined"
_TEST = {
    "fixed memory": "It is shown past attempts that it did not make.",
    "loop": "Each of its own answers joins its memory, with a label.",
    "seeds": "Independent draws of the memory and the cases.",
    "reads labels": "The gap's interval lies above zero, and isn't negligible.",
    "opposes labels": "The gap's interval lies below zero, and isn't negligible.",
    "negligible": "The gap's interval lies within ±{margin:g} points.",
    "memory unused": "Nothing moves when the remembered outputs are replaced: the memory doesn't reach the answers.",
    "study's rule": "The original study's verdict: used if the gap is at least 15 points and its bootstrap interval "
    "excludes 0, unused if it is under 5 and the interval includes 0, and otherwise partial.",
    "inconclusive": "The evidence allows both no effect and one that matters.",
    "invalid": "The test itself failed, as when too many replies give no answer.",
    "secondary": "A verdict at another size than the one planned in advance.",
    "exploratory": "A verdict on the planned seeds together with some that were added after the first run.",
}


def shown_as(condition: str, k: Any = None) -> str:
    """The calls at k = 0 are saved under `none`, which elsewhere is a memory without labels."""
    return NO_MEMORY if pd.notna(k) and k == 0 else condition


def called(condition: str, k: Any = None) -> str:
    return explained(shown_as(condition, k))[0]


def is_routing(about: About) -> bool:
    """Says whether this is the original study's task. A user's table, too, may have a column called routing."""
    return bool(re.fullmatch(r"routing( \w+=\S+)*", about.name)) and not about.independent


def is_own(condition: str) -> bool:
    """Says whether the experimenter wrote this condition."""
    return explained(condition)[1] == _OWN


def explained(condition: str) -> tuple[str, str]:
    if (share := condition.removeprefix("noise_")).isdigit():
        return f"{share}% noise", f"each label reversed with a probability of {share}%"
    return CONDITIONS.get(condition, (condition.replace("_", " "), _OWN))


def glossary(tables: Iterable[pd.DataFrame], conditions: Iterable[str], margin: float) -> dict[str, str]:
    """Explains the terms that occur in these tables, and no others."""
    shown = " ".join(words for cells in tables for words in [*cells.columns, *cells.iloc[:, 1:].to_numpy().flat])
    meanings = {term: meaning.format(margin=margin) for term, meaning in _TEST.items()} | dict(MEASURES.values())
    meanings |= {term: f"{meaning.capitalize()}." for term, meaning in map(explained, [*CONDITIONS, *conditions])}
    return {term: meaning for term, meaning in meanings.items() if re.search(rf"\b{re.escape(term)}\b", shown)}

"""What the words in a write-up mean."""

from collections.abc import Iterable

from .names import in_order

# For each metric: its name in words, and its meaning.
MEASURES = {
    "gap": ("gap", "Accuracy with true labels minus accuracy with flipped ones, on the same questions."),
    "help": ("help", "Accuracy with true labels minus accuracy with none."),
    "harm": ("harm", "Accuracy with no labels minus accuracy with flipped ones."),
    "chance": ("chance", "The accuracy of a uniform guess."),
    "ceiling": ("ceiling", "What an ideal reader of labels would score on the true memories used."),
    "ceiling_one_to_one": ("1-to-1 ceiling", "The same, for a reader who knows that no two groups share an answer."),
    "elimination": ("by elimination", "What the ideal reader would score from failures alone."),
    "reuse": ("reuses an answer", "It gives an answer that its memory shows for a like case."),
    "follows": ("picks a rewarded one", "It gives an answer labelled a success for a like case, where there is one."),
    "picks_zero": ("picks a failed one", "It gives an answer labelled a failure for a like case, where there is one."),
    "repeat_after_1": ("repeats after a success", "In the loop, it gives a like case its last answer, a success."),
    "repeat_after_0": ("repeats after a failure", "In the loop, it gives a like case its last answer, a failure."),
    "changed": ("changed by the flip", "The share of answers that differ between true and flipped labels."),
    "changed_by_itself": ("changed by itself", "The share that differ between two identical runs."),
    "sensitivity": ("sensitivity", "How many more answers the flip changes than change by themselves."),
    "unreadable": ("unreadable", "The share of replies in which no answer could be read."),
    "refused": ("refused", "The share of calls that the model declined."),
    "cut_off": ("cut off", "The share of replies that reached the token limit."),
    "failed": ("failed", "The share of calls that ended in an error."),
    "mass": ("on allowed answers", "The share of the model's probability that fell on allowed answers."),
}
_CONDITIONS = {
    "true": "The past attempts with their real rewards.",
    "flipped": "The same attempts with every reward reversed.",
    "random": "The same attempts, each labelled a success with probability 0.25.",
    "shuffled": "The true labels, dealt to the wrong attempts.",
    "none": "The same attempts with no labels. At k = 0, no memory at all.",
    "success_only": "Every answer replaced by the right one, with no labels.",
    "success_filtered": "The true memory less its failures.",
    "failure_only": "Every answer replaced by a wrong one, labelled a failure.",
    "zeroed": "The same attempts, all labelled failures.",
    "irrelevant": "A memory of the same length, about other cases.",
    "repeat": "True labels, asked a second time.",
}


def terms(metrics: Iterable[str], conditions: Iterable[str], margin: float) -> dict[str, dict[str, str]]:
    """Under three headings: the terms of every report, then the conditions and measures of this one."""
    used = set(metrics)
    return {
        "The test": {
            "fixed memory, k": "The model is shown k past attempts that it did not make.",
            "loop, block": "Each of its answers joins its memory, with a label. A block is a run of trials.",
            "seed": "One draw of the memory and the questions. Intervals, in brackets, are 95% intervals over seeds.",
            "reads labels, opposes labels": "The gap's interval lies above zero, or below it, and isn't negligible.",
            "negligible": f"The gap's interval lies within ±{margin:g} points.",
            "inconclusive": "The interval allows both no effect and one that matters, or the seeds are too few.",
            "invalid": "The test itself failed, as when too many replies give no answer.",
            "headline, secondary": "The verdict planned in advance, and those at other sizes.",
            "supplement, exploratory": "A verdict on seeds added after the first run, and one on all seeds together.",
        },
        "Conditions": {name: _condition(name) for name in in_order(conditions)},
        "Measures": dict(words for metric, words in MEASURES.items() if metric in used),
    }


def _condition(name: str) -> str:
    share = name.removeprefix("noise_")
    if share.isdigit():
        return f"Each label is reversed with a probability of {share}%."
    return _CONDITIONS.get(name, "A condition that the experimenter defined.")

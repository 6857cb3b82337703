"""Where the signal stops, in words, and what to try."""

from ..analysis.diagnosis import diagnose
from ..analysis.series import Series
from ..analysis.trace import change, score_changed, shares
from ..analysis.verdicts import DIRECTIONS, Judgement
from ..common.designs import FEWEST_SEEDS
from ..conditions import IRRELEVANT, NO_MEMORY
from ..stats import points
from .flaws import explained, quoted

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


def diagnosis(judgement: Judgement) -> str:
    """One sentence on where the signal stops, and what to try."""
    words = _diagnosis(judgement)
    if judgement.place.k and judgement.series.last_block():  # the loop has a headline of its own
        return f"With a fixed memory, {words[0].lower()}{words[1:]}"
    return words


def _diagnosis(judgement: Judgement) -> str:
    flaw = judgement.flaw
    if flaw and flaw.kind not in ("same_prompt", "same_store"):
        remedy = explained(flaw)[2]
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
    subject = quoted(subject) if kind == "stuck" else _CONTROLS.get(subject, subject)
    return f"{where.format(share=points(share), subject=subject)}; {remedy}.{_unseen(judgement, kind)}"


def _unseen(judgement: Judgement, kind: str) -> str:
    """Where the answer is blamed, an earlier stage that couldn't be seen may be at fault."""
    unseen = [name for name in ("memory", "prompt") if shares(judgement.asked)[name].share is None]
    if judgement.series.identity["template"] != "own" or not unseen or kind in _EARLY_STAGES:
        return ""
    checks = {"memory": "remember() keeps the reward in the store", "prompt": "the prompt shows it"}
    first = " and that ".join(checks[name] for name in unseen)
    return f" Unseen: the {' and the '.join(unseen)}; so first check that {first}."


def difference_title(series: Series) -> str:
    if series.info.card.prompt_seen:
        return "What the flip changed in one prompt"
    return "What the flip changed in one memory, as the agent was given it"

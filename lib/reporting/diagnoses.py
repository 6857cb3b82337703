"""The first stage at which the flip was seen to stop, and what to try."""

from collections import Counter
from statistics import fmean

from ..analysis import trace
from ..analysis.measures import shares
from ..analysis.validity import cited
from ..analysis.verdicts import DIRECTIONS, Judgement
from ..common.designs import FEWEST_SEEDS
from ..common.rows import Row
from ..plain import text
from ..stats import points

NEARLY_ALL = 90  # percent
_HARDER = "test cases that it gets wrong unaided"
_PLAINER = "say in words which attempts worked, or keep the successes alone"
_READS_AT_ALL = "check that it reads its input and its memory at all"
_FIRST_CHECKS = {"memory": "remember() keeps the reward in the store", "prompt": "the prompt shows it"}


def diagnosis(judgement: Judgement) -> str:
    words = _diagnosis(judgement)
    if judgement.place.k and judgement.series.last_block():  # the loop has a headline of its own
        return f"With a fixed memory, {words[0].lower()}{words[1:]}"
    return words


def _diagnosis(judgement: Judgement) -> str:
    flaw, seen = judgement.flaw, {name: stage.share for name, stage in trace.shares(judgement.asked).items()}
    if flaw and flaw.kind not in ("same_prompt", "same_store"):
        return f"This test can't show where the signal stops: {flaw.remedy[0].lower()}{flaw.remedy[1:]}"
    if judgement.verdict in DIRECTIONS:
        changed = f"the flip changes {points(seen['answer'] or 0)}% of answers"
        changed += f" and {points(seen['score'] or 0)}% of scores" if judgement.series.graded else ""
        if judgement.verdict == "reads_labels":
            return f"The signal gets through: {changed}."
        return f"The signal gets through backwards ({changed}): check which end of the scale it takes for the best."
    if judgement.verdict == "inconclusive" and (judgement.gap is None or judgement.gap.seeds < FEWEST_SEEDS):
        return f"It takes {FEWEST_SEEDS} seeds with a memory of their own to show where the signal stops."
    if early := _on_the_way(judgement, seen["memory"], seen["prompt"]):
        return early
    words = _at_the_answer(judgement, seen["answer"] or 0)
    unseen = [name for name in _FIRST_CHECKS if seen[name] is None]
    if unseen and judgement.series.identity["template"] == "own":  # an earlier stage may be at fault after all
        first = " and that ".join(_FIRST_CHECKS[name] for name in unseen)
        words += f" Unseen: the {' and the '.join(unseen)}; so first check that {first}."
    return words


def _on_the_way(judgement: Judgement, memory: float | None, prompt: float | None) -> str | None:
    """From the shares of pairs in which the flip changed the memory and the prompt."""
    if memory is not None and memory < 50:
        return (
            f"The signal stops at the memory, which the flip changes in {points(memory)}% of pairs; make remember() "
            "keep the reward in the store, or act on it."
        )
    unrecalled = trace.change(judgement.probes.both("same", "shifted"), trace.prompt_changed).share == 0
    if unrecalled and memory:
        return (
            "The signal reaches the memory but stops at the prompt, which other remembered outputs don't change "
            "either; check that retrieval finds anything, and that what it finds is written into the prompt."
        )
    if unrecalled:
        return (
            "Nothing from the store reaches the prompt, and the store itself is unseen; check that remember() "
            "writes, and commits, where the agent reads, and that retrieval finds anything."
        )
    if prompt is None or prompt >= 50:
        return None
    if memory:
        return (
            f"The signal stops at the prompt, which the flip changes in {points(prompt)}% of pairs; put each "
            "attempt's reward in the prompt."
        )
    return (
        f"The signal stops at the prompt or before it, in the unseen store: the flip changes {points(prompt)}% of "
        "prompts; check that remember() stores the reward, and then that the prompt shows it."
    )


def _at_the_answer(judgement: Judgement, moved: float) -> str:
    scored, margin, header = judgement.scored, judgement.margin, judgement.series.info.headers[-1]
    rows, unaided = scored.under("true"), scored.unaided(judgement.series)
    ours = header.parts and header.card.source == "real"  # the prompt is of our writing
    remedy = "search for a memory that it can learn from" if ours else _PLAINER

    if scored.graded and (right := _accuracy(rows)) >= NEARLY_ALL:
        scores = f"scores {points(right)}%"
        if not unaided:
            return f"It {scores} whatever the labels say, so the task may be too easy to need them; {_HARDER}."
        if _accuracy([twin for _, twin in unaided]) >= right - margin:
            return f"The task is too easy to need memory, since it {scores}, and about as much with none; {_HARDER}."
    if moved >= margin or (moved and judgement.verdict == "inconclusive"):
        if (by_itself := trace.change(judgement.probes.repeats).share or 0) >= moved / 2:
            return (
                f"Its answers change by themselves, in {points(by_itself)}% of plain repeats, which hides what the "
                "flip does; give the agent a parameter named seed to draw from, or a temperature of 0."
            )
        changes = f"{points(moved)}% of answers change under a flip"
        if judgement.verdict == "inconclusive":
            return f"The signal reaches the answers: {changes}, but no direction is clear yet; run more seeds."
        return f"The signal stops before the score, since {changes}, but in no clear direction; {remedy}."

    stops, answers = "The signal stops before the answer", Counter[str]()
    for row in rows:
        answers.update(shares(row))
    favourite, count = next(iter(answers.most_common(1)), ("", 0))
    if 100 * count >= NEARLY_ALL * len(rows) > 100 * sum(text(row.gold) == favourite for row in rows):
        stuck = f"stuck on {cited(favourite)} in {points(100 * count / len(rows))}% of cases"
        return f"{stops}, since it is {stuck}; {remedy if ours else _READS_AT_ALL}."
    if judgement.verdict == "memory_unused":
        return (
            "Nothing in its memory moves its answers; look for a cache in front of it, writes that are lost or late, "
            "retrieval that finds nothing, or a prompt that is cut short."
        )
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
            return f"{stops}: {meaning.format(f'{points(moves)}% of answers change {when}')}; {remedy}."
    return f"{stops}; {remedy}."


def _accuracy(rows: list[Row]) -> float:
    return 100 * fmean(row.score or 0 for row in rows)

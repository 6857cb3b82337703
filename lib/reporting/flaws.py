"""A failed check in words: its cause, an example from the data, and what to do."""

from collections import Counter

import pandas as pd

from ..analysis import validity
from ..analysis.series import one_series
from ..analysis.validity import Flaw
from ..conditions import PAIR
from ..plain import text

_GRADED = "For the input {input} the output, written as text, was {answer}, and the expected answer is {gold}."
_MEND_GRADER = "If such an output is right, make the grader accept its type and spelling; if not, test easier cases."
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


def fault(table: pd.DataFrame, conditions: tuple[str, ...] | list[str] = PAIR) -> str | None:
    """Why the calls of one series under these conditions are invalid whatever their gap, if they are."""
    flaw = validity.broken(one_series(table), conditions)
    return cause(flaw) if flaw else None


def cause(flaw: Flaw) -> str:
    return explained(flaw)[0]


def explained(flaw: Flaw) -> list[str]:
    row = flaw.example
    ways = [f"{n} {_WAYS.get(way, way)}" for way, n in Counter(flaw.counts).most_common()]
    attempts = [f"{quoted(e.output)} for {quoted(e.input)} (reward {e.reward})" for e in row.memory]
    error = (row.error or "").strip().rpartition("\n")[2]
    gold = quoted(row.gold) if isinstance(row.gold, str) else _short(repr(row.gold))
    facts = {
        "share": flaw.share,
        "reference": flaw.reference,
        "subject": flaw.subject,
        "counts": ", ".join(ways),
        "condition": row.condition,
        "input": quoted(row.input),
        "answer": quoted(row.answer),
        "reply": f"the error {quoted(error)}" if error else "None" if row.reply is None else quoted(row.reply),
        "gold": f"{gold} ({type(row.gold).__name__})",
        "mass": f"{row.mass or 0:.0%}",
        "prompt": repr((row.prompt or "")[-160:]),
        "attempt": attempts[0] if attempts else "",
        "attempts": ", ".join([*attempts[:2], "and so on"] if attempts[2:] else attempts) or "nothing",
        "rewards": _short(", ".join(str(entry.reward) for entry in row.memory)),
    }
    return [part.format_map(facts) for part in _FLAWS[flaw.kind]]


def quoted(value: object) -> str:
    return repr(_short(text(value)))


def _short(words: str, most: int = 80) -> str:
    return words if len(words) <= most else f"{words[: most - 1]}…"

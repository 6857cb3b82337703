"""Two versions of an agent, two models or two memories, on the same cases; and a baseline to compare with later."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ..analysis.differences import Difference, Question, Scores, at_one_place, difference, scores_of
from ..analysis.series import Place, one_series
from ..errors import BadInput
from ..plain import counted
from ..stats import Estimate, points
from ..storage.table import load
from .report import Report, described, printable
from .sentences import SOURCES

Results = Report | pd.DataFrame | str | Path

FEWEST_PAIRS = 20
_BASELINE = "rewardflip baseline 1"
# These flaws leave the scores as they were earned: the rewards never reached the agent, or it got nothing right.
_STILL_SCORED = ("same_prompt", "same_store", "nothing_to_flip", "blank", "all_wrong")


@dataclass(frozen=True, repr=False)
class Comparison:
    """New minus old, in percentage points."""

    gap: Estimate | None  # None where a run has only true labels
    accuracy: Estimate | None  # under true labels; None where nothing grades the answers
    place: Place  # in the new run
    pairs: int  # cases that both answered
    other_memories: int  # pairs in which the two were shown different attempts
    new: dict[str, Any]  # which series each is
    old: dict[str, Any]
    sentence: str

    def drops(self, max_drop: float) -> list[str]:
        """A sentence for each of accuracy and the gap whose estimate has fallen by more than `max_drop` points."""
        if not 0 <= max_drop < math.inf:
            raise BadInput(f"The largest drop to allow is a number of points, from 0 up, not {max_drop}.")
        return [
            f"{name} has fallen by {points(-change.value)} points, and the limit is {max_drop:g}."
            for name, change in (("Accuracy", self.accuracy), ("The gap", self.gap))
            if change and change.value < -max_drop
        ]

    def as_json(self) -> dict[str, Any]:
        return {
            "new": described(self.new),
            "old": described(self.old),
            **self.place._asdict(),
            "pairs": self.pairs,
            "other_memories": self.other_memories,
            "gap": self.gap._asdict() if self.gap else None,
            "accuracy": self.accuracy._asdict() if self.accuracy else None,
            "sentence": self.sentence,
        }

    def __repr__(self) -> str:
        return printable(self.sentence)


def compare(new: Results, old: Results) -> Comparison:
    """How the gap and the accuracy changed. Each side is a Report, a table, a results folder or a baseline file.

    They are compared at the new run's headline, or else the first size that both have, or else at their two headlines.
    """
    news, olds = _read("new", new), _read("old", old)
    both = at_one_place(news, olds) or difference(news[0], olds[0])
    for name, side in (("new", both.new), ("old", both.old)):
        if side.flaw and side.flaw.kind not in _STILL_SCORED:
            raise BadInput(f"The {name} run is invalid, so it can't be compared: {side.flaw.cause}.")
    if why := _unpaired(both):
        raise BadInput(f"These two runs can't be compared: {why}")
    others = sum(a.shown != b.shown for a, b in both.pairs)
    identities = both.new.identity, both.old.identity
    return Comparison(
        both.gap, both.accuracy, both.new.place, len(both.pairs), others, *identities, _told(both, others)
    )


def save_baseline(result: Results, path: str | Path) -> Path:
    """One small file for `compare`: the model's name, and for each case a hash and its scores."""
    places, path = _read("result", result), Path(path).expanduser()
    if flaw := places[0].flaw:
        raise BadInput(f"This run is invalid, so it is no baseline: {flaw.cause}.")
    if path.exists() and not _is_baseline(path):
        raise BadInput(f"{path} exists and is not a baseline. Give the name of a new file, such as baseline.json.")
    # The settings and the task's name may quote the user.
    who = {name: places[0].identity[name] for name in ("series", "model", "source")} | {"settings": "{}"}
    saved = [scores._replace(identity=who)._asdict() for scores in places if not scores.flaw]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"format": _BASELINE, "places": saved}, separators=(",", ":")) + "\n", encoding="utf-8")
    return path


def _is_baseline(path: Path) -> bool:
    return path.is_file() and _BASELINE.encode() in path.read_bytes()[:80]


def _read(name: str, results: Results) -> list[Scores]:
    if isinstance(results, str | Path):
        path = Path(results).expanduser()
        if path.is_file():
            return _read_baseline(path)
        if not path.exists():
            raise BadInput(f"There is no results folder or baseline file {path}.")
        results = load(path)
    table = results.table if isinstance(results, Report) else results
    if not isinstance(table, pd.DataFrame) or "info" not in table:
        raise BadInput(f"{name} must be a Report, a results table, or the path of a results folder or a baseline.")
    if scores := scores_of(one_series(table, f"The {name} run")):
        return scores
    raise BadInput(f"The {name} run has no call under true labels, so it has nothing to compare.")


def _read_baseline(path: Path) -> list[Scores]:
    try:
        saved = json.loads(path.read_bytes())
        if saved["format"] == _BASELINE and saved["places"]:
            return [
                Scores(**at)._replace(place=Place(*at["place"]), questions=[Question(*q) for q in at["questions"]])
                for at in saved["places"]
            ]
    except (ValueError, TypeError, KeyError):
        pass
    raise BadInput(f"{path} is not a baseline, or it is damaged. Write one with save_baseline(result, path).")


def _unpaired(both: Difference) -> str | None:
    new, old, pairs = both.new, both.old, len(both.pairs)
    if new.graded != old.graded:
        return "only one of them has a grader."
    if new.place.experiment != old.place.experiment or new.place.block != old.place.block:
        return f"the new one was tested {_setting(new)}, and the old one {_setting(old)}."
    fewer, more = sorted((len(new.questions), len(old.questions)))
    # Cases that meet by chance say little about the rest. Two short runs of the very same cases leave no rest.
    if pairs < (needed := min(max(FEWEST_PAIRS, math.ceil(fewer / 2)), more)):
        remedy = "Give both the same cases in the same order" if new.place.block else 'Run both with seeds="all"'
        return (
            f"only {pairs:,} of the new one's {counted(len(new.questions), 'case')} are among the old one's "
            f"{len(old.questions):,}, with the same expected answer, and it takes {needed:,}. {remedy}, or with the "
            "same seeds and design, and without stop_early."
        )
    return None if both.gap or both.accuracy else "without a grader, both need true and flipped labels."


def _told(both: Difference, other_memories: int) -> str:
    new, old = both.new, both.old
    new_is, old_is = (f"{side.identity['model']} ({SOURCES[side.identity['source']]})" for side in (new, old))
    setting = _setting(new) + (f" against {old.place.k or 0:,}" if new.place != old.place else "")
    left = [
        f"{n:,} of the {name} run"
        for name, s in (("new", new), ("old", old))
        if (n := len(s.questions) - len(both.pairs))
    ]
    lines = [
        f"{new_is} minus {old_is}, {setting}, paired on {counted(len(both.pairs), 'case')}"
        + (f"; that leaves out {' and '.join(left)}." if left else "."),
        _shift("The gap", both.gap) if both.gap else "The gap is not compared: that takes flipped labels in both runs.",
    ]
    if both.accuracy:
        lines.append(_shift("Accuracy with true labels", both.accuracy))
    if other_memories:
        lines.append(
            f"The two were shown other memories in {counted(other_memories, 'case')}, so a difference may come from "
            "those, and not from the agent."
        )
    for name, side in (("new", new), ("old", old)):
        if side.flaw:
            lines.append(f"In the {name} run, {side.flaw.cause}.")
    if new.stop_early or old.stop_early:
        lines.append("A run that stopped early gives wide intervals; runs without stop_early compare more sharply.")
    return "\n".join(lines)


def _setting(scores: Scores) -> str:
    if scores.place.block is None:
        return f"with {counted(scores.place.k or 0, 'past attempt')} in a fixed memory"
    trials = [question.trial + 1 for question in scores.questions]
    return f"in trials {min(trials)} to {max(trials)} of its own loop" if trials else "in a loop"


def _shift(what: str, by: Estimate) -> str:
    way = "is higher" if by.above_zero else "is lower" if by.below_zero else "is not clearly different"
    return f"{what} {way}: {by} points."

"""Two versions of an agent, two models or two memories, on the same cases; and a baseline to compare with later."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from ..analysis.differences import Difference, Question, Scores, at_one_place, scores_of
from ..analysis.series import Place, one_series
from ..errors import BadInput
from ..plain import counted
from ..stats import Estimate, points
from ..storage.table import load
from .folder import write_whole
from .report import Report, described, printable
from .sentences import setting, who

Results = Report | pd.DataFrame | str | Path

FEWEST_PAIRS = 20
_BASELINE = "rewardflip baseline 1"
# These flaws leave the scores as they were earned: the rewards never reached the agent, or it got nothing right.
_STILL_SCORED = ("same_prompt", "same_store", "nothing_to_flip", "blank", "all_wrong")


class Comparison:
    """New minus old, in percentage points."""

    def __init__(self, both: Difference) -> None:
        self.gap = both.gap  # None where a run has only true labels
        self.accuracy = both.accuracy  # under true labels; None where nothing grades the answers
        self.new, self.old, self.place = both.new.identity, both.old.identity, both.new.place
        self.pairs = len(both.pairs)  # cases that both answered
        self.other_memories = sum(new.shown != old.shown for new, old in both.pairs if new.shown and old.shown)
        self._lifts = both.new.lift, both.old.lift
        self.sentence = "\n".join(self._lines(both.new, both.old))

    def drops(self, max_drop: float) -> list[str]:
        """Gives a sentence if accuracy or the gap fell by over `max_drop` points, or if the memory now hurts."""
        if not 0 <= max_drop < math.inf:
            raise BadInput(f"The largest drop to allow is a number of points, from 0 up, not {max_drop}.")
        falls = [
            f"{name} has fallen by {points(-change.value)} points, and the limit is {max_drop:g}."
            for name, change in (("Accuracy", self.accuracy), ("The gap", self.gap))
            if change and change.value < -max_drop
        ]
        new, old = self._lifts
        # Without the old lift, a fall in accuracy stands for it.
        if new and new.below_zero and (not old.below_zero if old else self.accuracy and self.accuracy.below_zero):
            falls.append(f"The memory now hurts: its lift is {new} points{f', and was {old}' if old else ''}.")
        return falls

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

    def _lines(self, new: Scores, old: Scores) -> Iterator[str]:
        where = _setting(new) + (f" against {old.place.k or 0:,}" if new.place != old.place else "")
        yield f"{who(self.new)} minus {who(self.old)}, {where}, paired on {counted(self.pairs, 'case')}."
        for what, by in (("The gap", self.gap), ("Accuracy with true labels", self.accuracy)):
            if by:
                way = "higher" if by.above_zero else "lower" if by.below_zero else "not clearly different"
                yield f"{what} is {way}: {by} points."
        if not self.gap:
            yield "The gap is not compared: that takes flipped labels in both runs."
        if self.other_memories:
            cases = counted(self.other_memories, "case")
            yield f"The two were shown other memories in {cases}, so a difference may come from those, not the agent."
        for name, side in (("new", new), ("old", old)):
            if left := len(side.questions) - self.pairs:
                yield f"Pairing leaves out {left:,} of the {name} run's cases."
            if side.flaw:
                yield f"In the {name} run, {side.flaw.cause}."
        if new.stop_early or old.stop_early:
            yield "A run that stopped early gives wide intervals; runs without stop_early compare more sharply."


def compare(new: Results, old: Results) -> Comparison:
    """How the gap and the accuracy changed. Each side is a Report, a table, a results folder or a baseline file.

    They are compared at the new run's headline, or else the first size that both have, or else at their two headlines.
    """
    news, olds = _read("new", new), _read("old", old)
    both = at_one_place(news, olds) or Difference(news[0], olds[0])
    for name, side in (("new", both.new), ("old", both.old)):
        if side.flaw and side.flaw.kind not in _STILL_SCORED:
            raise BadInput(f"The {name} run is invalid, so it can't be compared: {side.flaw.cause}.")
    if why := _unpaired(both):
        raise BadInput(f"These two runs can't be compared: {why}")
    return Comparison(both)


def save_baseline(result: Results, path: str | Path) -> Path:
    """One small file for `compare`: the model's name, and for each case a hash and its scores."""
    places, path = _read("result", result), Path(path).expanduser()
    if flaw := places[0].flaw:
        raise BadInput(f"This run is invalid, so it is no baseline: {flaw.cause}.")
    if path.exists() and not (path.is_file() and _BASELINE.encode() in path.read_bytes()[:80]):
        raise BadInput(f"{path} exists and is not a baseline. Give the name of a new file, such as baseline.json.")
    # The settings and the task's name may quote the user.
    named = {name: places[0].identity[name] for name in ("series", "model", "source")} | {"settings": "{}"}
    saved = [scores._replace(identity=named)._asdict() for scores in places if not scores.flaw]
    write_whole(path, json.dumps({"format": _BASELINE, "places": saved}, separators=(",", ":")) + "\n")
    return path


def _read(name: str, results: Results) -> list[Scores]:
    if isinstance(results, str | Path):
        path = Path(results).expanduser()
        if path.is_file():
            return _read_baseline(path)
        if not path.exists():
            raise BadInput(f"There is no results folder or baseline file {path}.")
        results = load(path)
    table = results.table if isinstance(results, Report) else results
    if not isinstance(table, pd.DataFrame):
        raise BadInput(f"{name} must be a Report, a results table, or the path of a results folder or a baseline.")
    if scores := scores_of(one_series(table, f"The {name} run")):
        return scores
    raise BadInput(f"The {name} run has no call under true labels, so it has nothing to compare.")


def _read_baseline(path: Path) -> list[Scores]:
    try:
        saved = json.loads(path.read_bytes())
        if saved["format"] == _BASELINE and saved["places"]:
            return list(map(_scores_in, saved["places"]))
    except (ValueError, TypeError, KeyError):
        pass
    raise BadInput(f"{path} is not a baseline, or it is damaged. Write one with save_baseline(result, path).")


def _scores_in(saved: dict[str, Any]) -> Scores:
    lift, questions = saved.get("lift"), [Question(*question) for question in saved["questions"]]
    return Scores(**saved)._replace(place=Place(*saved["place"]), questions=questions, lift=lift and Estimate(*lift))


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


def _setting(scores: Scores) -> str:
    return setting(scores.place, [question.trial for question in scores.questions])

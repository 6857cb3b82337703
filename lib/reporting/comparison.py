"""This module compares two runs on the same cases: two versions of an agent, two models or two memories.

It also saves a run as a small baseline file, to compare with later.
"""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from ..analysis.differences import CaseScores, RunDifference, RunScores, compare_at_common_place, run_scores
from ..analysis.series import Place, one_series
from ..conversions import format_count
from ..errors import BadInput
from ..stats import Estimate, points
from ..storage.table import load
from .folder import write_atomically
from .phrases import place_in_words, with_interval
from .report import Report, strip_control_characters, with_parsed_settings
from .sentences import model_with_source

Results = Report | pd.DataFrame | str | Path

FEWEST_PAIRS = 20
_BASELINE_FORMAT = "rewardflip baseline 1"
_BASELINE_HEADER_BYTES = 80  # the format's name comes first in a baseline file
# After these checks fail, the scores still mean something: the rewards never reached the agent, or it got nothing
# right. That is just the kind of regression that a comparison should catch.
_COMPARABLE_FAILURES = ("same_prompt", "same_store", "nothing_to_flip", "blank", "all_wrong")


class Comparison:
    """A comparison holds the new run's figures minus the old run's, in percentage points."""

    def __init__(self, difference: RunDifference) -> None:
        self.accuracy = difference.accuracy  # with true labels; None if nothing grades the answers
        self.gap = difference.gap  # None if either run lacks flipped labels
        self.new = difference.new.identity
        self.old = difference.old.identity
        self.place = difference.new.place
        self.pairs = len(difference.pairs)  # the number of cases that both runs answered
        # This counts the cases for which the two runs were shown different past attempts.
        self.other_memories = sum(
            new.memory_hash != old.memory_hash for new, old in difference.pairs if new.memory_hash and old.memory_hash
        )
        self._new_lift = difference.new.lift
        self._old_lift = difference.old.lift
        lines = [self._finding(), *self._figures(difference), *self._warnings(difference)]
        self.sentence = "\n".join(lines)

    def drops(self, max_drop: float) -> list[str]:
        """Return a sentence for each regression, or an empty list if there is none.

        A regression is a fall of more than `max_drop` points in accuracy or in the gap, or a memory that now hurts.
        """
        if not 0 <= max_drop < math.inf:
            raise BadInput(f"The largest drop to allow must be a number of points, 0 or more, not {max_drop}.")
        regressions = []
        for name, change in (("Accuracy", self.accuracy), ("The gap", self.gap)):
            if change and change.value < -max_drop:
                regressions.append(
                    f"{name} has fallen by {points(-change.value)} points, and the limit is {max_drop:g}."
                )
        if self._new_lift and self._new_lift.below_zero and self._memory_used_to_do_better():
            before = f", and it was {with_interval(self._old_lift)}" if self._old_lift else ""
            regressions.append(f"The memory now hurts: its lift is {with_interval(self._new_lift)}{before}.")
        return regressions

    def as_json(self) -> dict[str, Any]:
        """Return the comparison as plain data."""
        return {
            "new": with_parsed_settings(self.new),
            "old": with_parsed_settings(self.old),
            **self.place._asdict(),
            "pairs": self.pairs,
            "other_memories": self.other_memories,
            "gap": self.gap._asdict() if self.gap else None,
            "accuracy": self.accuracy._asdict() if self.accuracy else None,
            "sentence": self.sentence,
        }

    def __repr__(self) -> str:
        return strip_control_characters(self.sentence)

    def _memory_used_to_do_better(self) -> bool:
        """Say whether the old memory didn't hurt. If the old run has no lift, a clear fall in accuracy counts."""
        if self._old_lift:
            return not self._old_lift.below_zero
        return self.accuracy is not None and self.accuracy.below_zero

    def _finding(self) -> str:
        clauses = []
        if self.accuracy:
            clauses.append(f"accuracy is {_direction(self.accuracy)}")
        if self.gap:
            clauses.append(f"gap is {_direction(self.gap)}")
        return f"Compared with the old run, the new run's {', and its '.join(clauses)}."

    def _figures(self, difference: RunDifference) -> Iterator[str]:
        if self.accuracy:
            yield f"Accuracy with true labels changed by {with_interval(self.accuracy)}."
        if self.gap:
            yield f"The gap between true and flipped labels changed by {with_interval(self.gap)}."
        else:
            yield "The gap is not compared, because that needs flipped labels in both runs."
        yield f"The new run is {model_with_source(self.new)}, and the old run is {model_with_source(self.old)}."
        where = _where(difference.new)
        if difference.new.place != difference.old.place:
            where += f" in the new run and {difference.old.place.k or 0:,} in the old"
        yield f"They are compared on {format_count(self.pairs, 'case')} that both answered, {where}."

    def _warnings(self, difference: RunDifference) -> Iterator[str]:
        if self.other_memories:
            yield (
                f"The two runs were shown different memories in {format_count(self.other_memories, 'case')}, so a "
                "difference may come from the memories and not from the agent."
            )
        for name, run in (("new", difference.new), ("old", difference.old)):
            if unpaired := len(run.questions) - self.pairs:
                yield f"This leaves out {unpaired:,} of the {name} run's cases, which the other run didn't answer."
            if run.flaw:
                yield f"The {name} run failed a check, because {run.flaw.cause}."
        if difference.new.stop_early or difference.old.stop_early:
            yield "The intervals are wide because a run stopped early. For narrower ones, run both without stop_early."


def compare(new: Results, old: Results) -> Comparison:
    """Return how accuracy and the gap changed from the `old` run to the `new` one, on the cases that both answered.

    Each run can be a `Report`, a results table, a results folder or a baseline file. The comparison uses the new run's
    main memory size if the old run has it too, and otherwise the first size that they share. If they share no size,
    it uses each run's own main size.
    """
    new_scores, old_scores = _read_scores("new", new), _read_scores("old", old)
    difference = compare_at_common_place(new_scores, old_scores)
    if difference is None:
        difference = RunDifference(new_scores[0], old_scores[0])
    for name, run in (("new", difference.new), ("old", difference.old)):
        if run.flaw and run.flaw.kind not in _COMPARABLE_FAILURES:
            raise BadInput(f"The {name} run is invalid and can't be compared, because {run.flaw.cause}.")
    if reason := _why_not_comparable(difference):
        raise BadInput(f"These two runs can't be compared, because {reason}")
    return Comparison(difference)


def save_baseline(result: Results, path: str | Path) -> Path:
    """Save a run as a small file for `compare`, and return its path.

    The file holds the model's name, and a hash and the scores of each case. It holds none of the cases' text.
    """
    all_scores = _read_scores("result", result)
    main_result, path = all_scores[0], Path(path).expanduser()
    if main_result.flaw:
        raise BadInput(f"This run is invalid and can't be a baseline, because {main_result.flaw.cause}.")
    if path.exists() and not _is_a_baseline(path):
        raise BadInput(f"{path} exists and is not a baseline. Give the name of a new file, such as baseline.json.")
    # The settings and the task's name are left out, because they may hold the user's own text.
    identity = {name: main_result.identity[name] for name in ("series", "model", "source")} | {"settings": "{}"}
    places = [scores._replace(identity=identity)._asdict() for scores in all_scores if not scores.flaw]
    write_atomically(path, json.dumps({"format": _BASELINE_FORMAT, "places": places}, separators=(",", ":")) + "\n")
    return path


def _direction(change: Estimate) -> str:
    if change.above_zero:
        return "higher"
    if change.below_zero:
        return "lower"
    return "not clearly different"


def _where(scores: RunScores) -> str:
    return place_in_words(scores.place, [case.trial for case in scores.questions])


def _is_a_baseline(path: Path) -> bool:
    return path.is_file() and _BASELINE_FORMAT.encode() in path.read_bytes()[:_BASELINE_HEADER_BYTES]


def _read_scores(argument: str, results: Results) -> list[RunScores]:
    """Return a run's scores at each memory size and in its loop, main results first. Errors name the `argument`."""
    if isinstance(results, str | Path):
        path = Path(results).expanduser()
        if path.is_file():
            return _read_baseline(path)
        if not path.exists():
            raise BadInput(f"There is no results folder or baseline file at {path}.")
        results = load(path)
    table = results.table if isinstance(results, Report) else results
    if not isinstance(table, pd.DataFrame):
        raise BadInput(f"{argument} must be a Report, a results table, or the path of a results folder or a baseline.")
    run = "This run" if argument == "result" else f"The {argument} run"
    scores = run_scores(one_series(table, run))
    if not scores:
        raise BadInput(f"{run} has no calls with true labels, so there is nothing to compare.")
    return scores


def _read_baseline(path: Path) -> list[RunScores]:
    try:
        saved = json.loads(path.read_bytes())
        if saved["format"] == _BASELINE_FORMAT and saved["places"]:
            return [_scores_from_json(place) for place in saved["places"]]
    except (ValueError, TypeError, KeyError):
        pass
    raise BadInput(f"{path} is not a baseline, or it is damaged. Write one with save_baseline(result, path).")


def _scores_from_json(saved: dict[str, Any]) -> RunScores:
    return RunScores(**saved)._replace(
        place=Place(*saved["place"]),
        questions=[CaseScores(*case) for case in saved["questions"]],
        lift=Estimate(*saved["lift"]) if saved.get("lift") else None,
    )


def _why_not_comparable(difference: RunDifference) -> str | None:
    """Return the reason that two runs can't be compared, worded to follow "because", or None if they can be."""
    new, old, pairs = difference.new, difference.old, len(difference.pairs)
    if new.graded != old.graded:
        return "only one of them has a grader."
    if new.place.experiment != old.place.experiment or new.place.block != old.place.block:
        return f"the new one was tested {_where(new)}, and the old one {_where(old)}."
    # A few cases that happen to be shared say little about the rest, unless they are all that either run has.
    smaller_run, larger_run = sorted((len(new.questions), len(old.questions)))
    needed = min(max(FEWEST_PAIRS, math.ceil(smaller_run / 2)), larger_run)
    if pairs < needed:
        remedy = "Give both the same cases in the same order" if new.place.block else 'Run both with seeds="all"'
        return (
            f"only {pairs:,} of the new run's {format_count(len(new.questions), 'case')} are also among the old run's "
            f"{len(old.questions):,}, with the same right answer. At least {needed:,} are needed. {remedy}, or give "
            "both the same seeds and design. Leave out stop_early."
        )
    if not difference.gap and not difference.accuracy:
        return "they have no grader, and without one both need true and flipped labels."
    return None

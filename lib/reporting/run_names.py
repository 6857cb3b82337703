"""This module names runs inside a paper's sentences, where the labels of figures and tables would read badly.

A run is called by its model's name. If that model has other runs, a few words say which one is meant.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import pandas as pd

from ..analysis.series import Series, each_series
from ..conditions import PERFECT_FEEDBACK
from .memory_words import describe_memory
from .names import format_of, join_with_and, run_labels, short_model_name

_BY_SOURCE = {
    "real": "our own run of {}",
    "simulated": "our simulation of {}",
    "imported": "the published replies of {}",
}


class RunNames:
    """RunNames names any subset of a table's runs, with as few words as will tell them from the other runs."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.runs = each_series(table)
        self._labels = run_labels(table)

    def of(self, runs: Collection[Series]) -> str:
        """Return a phrase for these runs, such as "SmolLM3-3B in the “lesson” format"."""
        phrases = []
        for model in dict.fromkeys(map(model_name, runs)):
            of_this_model = [run for run in self.runs if model_name(run) == model]
            chosen = [run for run in of_this_model if run in runs]
            others = [run for run in of_this_model if run not in runs]
            phrases += self._tell_apart(model, chosen, others)
        return join_with_and(phrases)

    def attribute(self, clauses: Mapping[Series, Iterable[str]]) -> list[str]:
        """Turn each run's clauses into sentences, so that nothing is said twice.

        A clause is a sentence that starts in lower case. One that holds for every run stands alone. Those that hold
        for the same few runs are joined into one sentence, which starts by naming those runs.
        """
        sentences = []
        for runs, shared in group_by_runs(clauses).items():
            if len(runs) == len(self.runs):
                sentences += [clause[0].upper() + clause[1:] for clause in shared]
            else:
                sentences.append(f"For {self.of(runs)}, {'; '.join(clause.rstrip('.') for clause in shared)}.")
        return sentences

    def _tell_apart(self, model: str, chosen: Sequence[Series], others: Sequence[Series]) -> list[str]:
        """Return phrases that fit the chosen runs of a model, and none of its other runs."""
        if not others:
            return [model]
        describers: list[Callable[[Series], str | None]] = [_by_source, _by_format, _by_feedback, _by_memory]
        for describe in describers:
            phrases = [describe(run) for run in chosen]
            if None not in phrases and set(phrases).isdisjoint(map(describe, others)):
                return list(map(str, phrases))
        return [f"the run that the tables call “{self._labels[run.identity['series']]}”" for run in chosen]


def group_by_runs(statements: Mapping[Series, Iterable[str]]) -> dict[tuple[Series, ...], list[str]]:
    """Return each distinct statement once, under the runs for which it holds."""
    runs_of: dict[str, list[Series]] = {}
    for run, run_statements in statements.items():
        for statement in dict.fromkeys(run_statements):
            runs_of.setdefault(statement, []).append(run)
    groups: dict[tuple[Series, ...], list[str]] = {}
    for statement, runs in runs_of.items():
        groups.setdefault(tuple(runs), []).append(statement)
    return groups


def model_name(run: Series) -> str:
    """Return the short name of the run's model."""
    return short_model_name(run.identity["model"])


def format_name(run: Series) -> str | None:
    """Return the name of the run's memory format, if it has one."""
    return format_of(pd.Series(run.identity))


def _by_source(run: Series) -> str:
    return _BY_SOURCE[run.identity["source"]].format(model_name(run))


def _by_format(run: Series) -> str | None:
    name = format_name(run)
    return f"{model_name(run)} in the “{name}” format" if name else None


def _by_feedback(run: Series) -> str:
    quality = "perfect" if run.info.feedback == PERFECT_FEEDBACK else "imperfect"
    return f"{model_name(run)} with {quality} feedback"


def _by_memory(run: Series) -> str | None:
    return f"{model_name(run)} with {describe_memory(run.info.memory)}" if run.info.memory else None

"""This module checks that what a report says in words agrees with its own gap and lift."""

from typing import NamedTuple

import lib
from lib.analysis.measures import indirect_reward_route
from lib.analysis.series import one_series


class ClaimSigns(NamedTuple):
    """ClaimSigns lists the ways in which a report can make one claim."""

    phrases: tuple[str, ...] = ()  # in its verdict, its diagnosis or its advice
    diagnoses: tuple[str, ...] = ()  # values of `Diagnosis.kind`
    verdicts: tuple[str, ...] = ()


CLAIMS = {
    "the memory is unused": ClaimSigns(("doesn't use its memory",), ("memory_unused",), ("memory_unused",)),
    "the labels have no clear effect": ClaimSigns(("no clear advantage", "feedback is lost"), ("unsettled",)),
    "true labels are better": ClaimSigns(
        ("reads the reward labels", "does better with true labels"), ("gets_through",), ("reads_labels",)
    ),
    "flipped labels are better": ClaimSigns(
        ("goes against", "does worse with true labels"), ("backwards",), ("opposes_labels",)
    ),
    "the agent itself reads the labels": ClaimSigns(("reads the reward labels", "goes against")),
    "the memory helps": ClaimSigns(("Keep this memory", "This memory helps", "pays off")),
    "the memory hurts": ClaimSigns(("This memory hurts", "does worse with this memory")),
    "no memory is known to help": ClaimSigns(("Nothing that was tried",)),
}


def claims_made(report: lib.Report) -> list[str]:
    """Return the keys of CLAIMS that the report makes about its main result."""
    if not report.verdicts:
        return []
    (findings,) = report.findings
    text = f"{report.verdicts[0].sentence} {findings.diagnosis} {findings.advice}"
    diagnosis = findings.diagnosed.kind if findings.diagnosed else None
    made = []
    for claim, signs in CLAIMS.items():
        is_in_words = any(phrase in text for phrase in signs.phrases)
        if is_in_words or diagnosis in signs.diagnoses or report.verdict in signs.verdicts:
            made.append(claim)
    return made


def claims_allowed(report: lib.Report) -> dict[str, bool]:
    """Say, for each key of CLAIMS, whether the report's numbers allow that claim."""
    gap, lift = report.gap, report.lift
    labels_matter = gap is not None and gap.excludes_zero
    memory_matters = lift is not None and lift.excludes_zero
    return {
        "the memory is unused": not labels_matter and not memory_matters,
        "the labels have no clear effect": not labels_matter,
        "true labels are better": gap is not None and gap.above_zero,
        "flipped labels are better": gap is not None and gap.below_zero,
        "the agent itself reads the labels": indirect_reward_route(one_series(report.table).info) is None,
        "the memory helps": lift is not None and lift.above_zero,
        "the memory hurts": lift is not None and lift.below_zero,
        "no memory is known to help": not memory_matters,
    }


def contradictions(report: lib.Report) -> list[str]:
    """Return the claims that the report makes although its own numbers rule them out."""
    return [claim for claim in claims_made(report) if not claims_allowed(report)[claim]]

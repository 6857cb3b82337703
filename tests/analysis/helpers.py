"""Helpers that read the analysis behind a report, so that these tests don't depend on the report's wording."""

from lib.analysis.series import one_series
from lib.analysis.verdicts import judgements
from tests.support.tickets import TOPICS

LIST_STORE = {"new_memory": list, "remember": list.append}


def main_judgement(report):
    """Return the Judgement behind the report's main result."""
    return next(judgements(one_series(report.table), report.margin))


def shares_changed(report):
    """Return the percentage of pairs that the flip changed at each stage, with -1 where that can't be observed."""
    return dict(zip(report.trace.stage, report.trace.share.fillna(-1), strict=True))


def oracle(input, memory):
    """Answer correctly without looking at the memory."""
    return TOPICS[input.split()[0]]

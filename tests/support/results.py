"""These helpers read what the tests of studies need from a result."""

from lib.analysis.series import one_series
from lib.analysis.verdicts import judgements


def main_judgement(report):
    """Return the analysis behind a report's main result."""
    return next(each for each in judgements(one_series(report.table), report.margin) if each.role == "headline")


def has_note(report, *parts):
    """Say whether one of a report's notes holds all of these parts."""
    return any(all(part in note for part in parts) for note in report.notes)


def one_line(result):
    """Return what a result prints, with its line breaks undone."""
    return " ".join(str(result).split())

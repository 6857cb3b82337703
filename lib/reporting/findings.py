"""This module gathers all that a report says about one run, and arranges it for reading.

The order is the same in text and in HTML: the finding, the figures, any warnings, what to do next, and the details.
"""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import pandas as pd

from ..analysis.series import Series
from ..analysis.trace import changed_answers, prompt_difference
from ..analysis.verdicts import CLEAR_GAP_VERDICTS, Judgement
from .advice import memory_advice
from .diagnosis import Diagnosis, diagnose
from .notes import control_lines, notes_on
from .own_conditions import compare_own_conditions
from .sentences import Verdict

LINE_WIDTH = 116
NO_VERDICT = "has no verdict, because a verdict needs a memory that was tested with both true and flipped labels."
_CHANGED_ANSWER_COLUMNS = ["input", "with true labels", "with flipped labels"]


class Paragraph(NamedTuple):
    """A paragraph presents one verdict, without whatever an earlier paragraph has said."""

    verdict: Verdict
    finding: str  # empty if it is the same as the finding above
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class RunFindings:
    """This holds everything that a report says about one run."""

    label: str  # the run's name
    verdicts: list[Verdict]
    notes: list[str]
    warnings: list[str]  # those notes that change what the findings mean
    own_conditions: tuple[str, ...]  # a sentence on each condition that the user wrote

    # The rest is about the run's first main result. The advice and the examples are given only for a user's own data.
    diagnosed: Diagnosis | None = None  # `diagnosis` gives this as text
    controls: tuple[str, ...] = ()
    advice: str | None = None  # on which memory to use
    follow_up: str | None = None  # a further test that would answer what this one can't
    diff_title: str = ""
    diff: str = ""  # between one prompt with true labels and the same prompt with flipped ones
    changed_answers: pd.DataFrame = field(default_factory=pd.DataFrame)  # a few answers that the flip changed

    @classmethod
    def of(cls, series: Series, label: str, judgements: Sequence[Judgement], verdicts: list[Verdict]) -> Self:
        """Gather the findings of a run, given its judgements and those same judgements in words."""
        notes = list(notes_on(series))
        findings = cls(
            label=label,
            verdicts=verdicts,
            notes=[note.text for note in notes],
            warnings=[note.text for note in notes if note.is_warning],
            own_conditions=compare_own_conditions(series),
        )
        main_result = next((judgement for judgement in judgements if judgement.role == "headline"), None)
        if main_result is None:
            return findings
        findings = replace(findings, diagnosed=diagnose(main_result), controls=control_lines(main_result))
        if not series.about.independent_seeds:  # only a user's data limits the seeds, so this task is generated
            return findings
        shown = "one prompt" if series.info.model_info.prompt_seen else "one memory, as the agent was given it"
        return replace(
            findings,
            advice=memory_advice(main_result),
            follow_up=_follow_up(main_result),
            diff_title=f"What the flip changed in {shown}",
            diff=prompt_difference(main_result.scored),
            changed_answers=changed_answers(main_result.scored).set_axis(_CHANGED_ANSWER_COLUMNS, axis="columns"),
        )

    def without_main_result_extras(self) -> "RunFindings":
        """Return a copy without the diagnosis, controls, advice and examples, which are all about the main result."""
        return RunFindings(self.label, self.verdicts, self.notes, self.warnings, self.own_conditions)

    @property
    def diagnosis(self) -> str | None:
        """Say where the feedback is lost, if it is, and what to try."""
        return str(self.diagnosed) if self.diagnosed else None

    @property
    def main_verdicts(self) -> list[Verdict]:
        """Return the main result of each experiment, each followed by its verdicts on any seeds added later."""
        main_places = {verdict.place for verdict in self.verdicts if verdict.role == "headline"}
        return [verdict for verdict in self.verdicts if verdict.place in main_places]

    @property
    def paragraphs(self) -> list[Paragraph]:
        """Return a paragraph for each main verdict. A finding or a warning that two of them share is given once."""
        findings_differ = len({verdict.finding for verdict in self.main_verdicts if verdict.role == "headline"}) > 1
        paragraphs: list[Paragraph] = []
        already_said: set[str] = set()
        for verdict in self.main_verdicts:
            finding = verdict.finding_with_experiment if findings_differ else verdict.finding
            if paragraphs and finding == paragraphs[-1].verdict.finding:
                finding = ""
            paragraphs.append(Paragraph(verdict, finding, _distinct(verdict.warnings, unless=already_said)))
            already_said.update(verdict.warnings)
        return paragraphs

    @property
    def next_steps(self) -> list[str]:
        """Return what the reader should do next, most urgent first."""
        # Once seeds have been added, only the last verdict at a place knows whether still more are needed.
        latest = {verdict.place: verdict for verdict in self.main_verdicts}
        steps: list[str | None] = []
        for verdict in self.main_verdicts:
            if verdict.failed_check or verdict is latest[verdict.place]:
                steps += verdict.next_steps
        if diagnosis := self.diagnosed:
            if diagnosis.suggestion:
                # After a failed check, the suggestion is that check's remedy, which needn't be said twice.
                steps = [step for step in steps if step != diagnosis.suggestion]
                steps.append(f"{diagnosis.observation} {diagnosis.suggestion}")
            steps += diagnosis.doubts
        warnings = [warning for verdict in self.main_verdicts for warning in verdict.warnings]
        return _distinct([*steps, self.advice, self.follow_up], unless=warnings)

    @property
    def limits(self) -> list[str]:
        """Return the limits of the method that apply to the main verdicts, each once."""
        return _distinct(limit for verdict in self.main_verdicts for limit in verdict.limits)

    @property
    def details(self) -> dict[str, list[str]]:
        """Return the lists that go under the details, by their titles. Empty lists are left out."""
        notes = _distinct(self.notes, unless=self.warnings)
        if self.diagnosed and not self.diagnosed.suggestion:
            notes.insert(0, self.diagnosed.observation)
        lists = {
            "Limits of the method": self.limits,
            "Controls (extra calls that check the test itself)": list(self.controls),
            "Notes": notes,
        }
        return {title: lines for title, lines in lists.items() if lines}

    def as_text(self) -> str:
        """Return the findings as plain text, for a terminal."""
        parts = list(self._text_above_the_details())
        if details := list(self._text_of_the_details()):
            parts += ["Details\n-------", *details]
        return "\n\n".join(parts)

    def _text_above_the_details(self) -> Iterator[str]:
        if not self.verdicts:
            yield wrap_for_terminal(f"{self.label} {NO_VERDICT}")
        for verdict, finding, warnings in self.paragraphs:
            if finding:
                yield wrap_for_terminal(finding)
            yield wrap_for_terminal(" ".join([verdict.figures, *warnings])) + f"\nVerdict: {verdict.verdict}"
        yield from map(wrap_for_terminal, [*self.own_conditions, *self.warnings])
        if self.next_steps:
            yield _bullets("What to do next", self.next_steps)

    def _text_of_the_details(self) -> Iterator[str]:
        for title, lines in self.details.items():
            yield _bullets(title, lines)
        if self.diff:
            yield f"{self.diff_title}:\n{self.diff}"
        if len(self.changed_answers):
            yield f"Some answers that the flip changed:\n{self.changed_answers.to_string(index=False, max_colwidth=50)}"


def wrap_for_terminal(words: str, indent: str = "") -> str:
    """Wrap a paragraph for a terminal. Text that has line breaks of its own, such as a traceback, is left alone."""
    if "\n" in words:
        return words
    return textwrap.fill(words, LINE_WIDTH, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False)


def _bullets(title: str, lines: Iterable[str]) -> str:
    return "\n".join([f"{title}:", *(wrap_for_terminal(f"- {line}", indent="  ") for line in lines)])


def _distinct(lines: Iterable[str | None], unless: Iterable[str] = ()) -> list[str]:
    """Return each of these lines once, leaving out the empty ones and those in `unless`."""
    excluded = set(unless)
    return [line for line in dict.fromkeys(lines) if line and line not in excluded]


def _follow_up(main_result: Judgement) -> str | None:
    """Say how to learn whether the memory helps, after a test that showed only that its labels matter."""
    if main_result.verdict not in CLEAR_GAP_VERDICTS or main_result.lift is not None:
        return None
    if not main_result.series.graded:
        return "To learn whether the memory improves the answers, give cases and grade=, or use replay on the log."
    if main_result.series.info.stop_early:
        return "To learn whether this memory does better than having no memory, run the test without stop_early."
    return None

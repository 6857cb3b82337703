"""This module holds the result of `replay`: the answers that a memory changed, and its lift once they are judged."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ..analysis.judging import BETTER, SAME, WORSE, AnswerPair, ChangedAnswers
from ..analysis.series import one_series
from ..conversions import check_whole_number, digest, format_count, to_text
from ..errors import BadInput
from ..io.messages import print_message
from ..memory.words import normalise_text
from ..schema.designs import MAX_SEEDS
from ..schema.rows import ResultRow
from ..stats import Estimate, points
from ..table_files.cells import cell_text
from .memory_words import describe_memory
from .result_text import ResultText
from .sentences import model_with_source
from .sheet import read_sheet, write_sheet

DESIGN = "replay"  # the design name under which a replay's calls are saved
DEFAULT_SHEET_ROWS = 100


class ReplayedCase(NamedTuple):
    """A ReplayedCase holds the two calls that were made for one row of the log."""

    without_memory: ResultRow
    with_memory: ResultRow

    @property
    def failed(self) -> bool:
        return "failed" in (self.without_memory.status, self.with_memory.status)

    def answers(self) -> AnswerPair:
        """Return the input and both answers as texts. An unusable reply, such as a refusal, is an empty answer."""
        answers = [cell_text(call.answer) if call.status == "ok" else "" for call in self]
        return AnswerPair(cell_text(to_text(self.with_memory.input)), *answers)


def paired_calls(table: pd.DataFrame) -> list[ReplayedCase]:
    """Return the cases of a replay's table that have been asked both with and without the memory."""
    if table.empty:
        return []
    rows = one_series(table).rows
    without_memory = {row.seed: row for row in rows if not row.k}
    # Only true labels count. If an agent's first answers are empty, the run also tries it with flipped ones.
    with_memory = [row for row in rows if row.condition == "true"]
    return [ReplayedCase(without_memory[row.seed], row) for row in with_memory if row.seed in without_memory]


class Replay:
    """A Replay is what `replay` returns. Write a `sheet`, have a person fill it in, and then call `lift` on it.

    To reopen a saved one, use `Replay(load(folder))`. `table` has a row for each call.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table
        self._series = one_series(table)
        header = self._series.info.headers[0]
        if header.design.name != DESIGN or header.memory is None:
            raise BadInput("These results don't come from a replay. Read them with Report.")
        self._memory = header.memory
        self._asked = paired_calls(table)
        pairs = [case.answers() for case in self._asked if not case.failed]
        if not pairs:
            message = "No case was answered both with and without the memory, so there is nothing to compare."
            errors = [row.error for row in self._series.rows if row.error]
            raise BadInput(f"{message} The first error was:\n{errors[0]}" if errors else message)
        # The key decides the sheet's sample and ids. It leaves out whatever differs between two runs of one agent, so
        # that the same answers always give the same sheet.
        version = header.model_info.settings.get("version")
        key = digest([header.model_info.name, version, header.about.fingerprint, self._memory.as_data()])
        self._changes = ChangedAnswers(pairs, key)

    @property
    def changed(self) -> float:
        """This is the percentage of answers that differ with the memory, including any that vary at random."""
        return 100 * self._changes.count / self.cases

    @property
    def cases(self) -> int:
        """This is the number of cases that were answered both with and without the memory."""
        return len(self._changes.pairs)

    @property
    def notes(self) -> list[str]:
        """The notes say which cases are missing, which are repeated, and how the log was read."""
        return [*self._notes_on_missing_cases(), *self._notes_on_repeats(), *self._series.about.notes]

    def sheet(self, path: str | Path, rows: int = DEFAULT_SHEET_ROWS) -> Path:
        """Write a random sample of the changed answers for a person to judge, and return the path.

        Args:
            path: The file to write, ending in .csv or .xlsx.
            rows: The size of the sample. A longer sheet begins with the same rows as a shorter one.
        """
        path = Path(path).expanduser()
        sample = self._changes.in_judging_order[: check_whole_number("rows", rows, 1, MAX_SEEDS)]
        write_sheet(path, sample)
        if not sample:
            print_message("The memory changed no answer, so the sheet has no rows to judge.")
        return path

    def lift(self, path: str | Path) -> Estimate:
        """Return the percentage of cases that the memory improves, minus the percentage that it makes worse.

        Args:
            path: A sheet whose column `better` has been filled in with A, B or same.
        """
        verdicts = read_sheet(Path(path).expanduser(), self._changes.in_judging_order)
        if self._changes.in_judging_order and not verdicts:
            raise BadInput(f"{path}: No row is judged yet. Write A, B or same in the column 'better', and save it.")
        for note in (*self._notes_on_verdicts(verdicts), *self._notes_on_missing_cases()):
            print_message(note)
        return self._changes.lift(verdicts)

    def __repr__(self) -> str:
        return self._text().as_text()

    def _repr_html_(self) -> str:
        return self._text().as_html()

    def _text(self) -> ResultText:
        setting = f"With {describe_memory(self._memory)} as its memory, {model_with_source(self._series.identity)}"
        figures = [
            f"{self._changes.count:,} of {format_count(self.cases, 'answer')} differ from those given with no memory.",
            *self._notes_on_missing_cases(),
        ]
        if self._changes.count:
            finding = f"{setting} changed {self.changed:.1f}% of its answers; whether for the better isn't known yet."
            next_step = (
                "Judge a sample of the changes, since each may be better, worse or just the agent's randomness. Write "
                "the sample with .sheet(path), fill in its column 'better', and read the result with .lift(path)."
            )
        else:
            finding = f"{setting} changed none of its answers, so the memory neither helped nor hurt."
            next_step = "Check that the agent reads its memory and has no cache. There is nothing to judge."
        return ResultText(finding, figures, [next_step], notes=[*self._notes_on_repeats(), *self._series.about.notes])

    def _notes_on_verdicts(self, verdicts: Mapping[str, int]) -> list[str]:
        """Count the verdicts, and warn if rows were skipped in a way that could bias the lift."""
        if not verdicts:
            return []
        counts = Counter(verdicts.values())
        notes = [
            f"Of {format_count(len(verdicts), 'judged row')}, the answer with the memory is better in "
            f"{counts[BETTER]:,}, worse in {counts[WORSE]:,} and equally good in {counts[SAME]:,}."
        ]
        # Blank rows after the last judged one only make the sample smaller, so they need no warning.
        skipped = [change.id for change in self._changes.up_to_last_judged(verdicts) if change.id not in verdicts]
        if skipped:
            worst = self._changes.lift({**verdicts, **dict.fromkeys(skipped, WORSE)}).value
            best = self._changes.lift({**verdicts, **dict.fromkeys(skipped, BETTER)}).value
            notes.append(
                f"Warning: the sheet has {format_count(len(skipped), 'blank or missing row')} before its last judged "
                "one. That biases the lift if those rows are unlike the rest, as when hard rows were skipped, or only "
                f"part of a sorted sheet was judged. Judging them could move the lift anywhere from {points(worst)} to "
                f"{points(best)}, and its interval doesn't allow for that."
            )
        return notes

    def _notes_on_missing_cases(self) -> list[str]:
        notes = []
        planned = len(self._series.info.headers[-1].design.seeds)
        if len(self._asked) < planned:
            notes.append(
                f"The replay is unfinished: it has asked {len(self._asked):,} of its {format_count(planned, 'case')}. "
                "Run it again to ask the rest."
            )
        if failed := [case for case in self._asked if case.failed]:
            only_with_memory = sum(case.without_memory.status != "failed" for case in failed)
            notes.append(
                f"The figures leave out {format_count(len(failed), 'case')} in which a call failed, "
                f"{only_with_memory:,} of them only with the memory. If the memory causes failures, the lift is too "
                "high. A rerun asks those cases again."
            )
        return notes

    def _notes_on_repeats(self) -> list[str]:
        distinct = len({normalise_text(pair.input) for pair in self._changes.pairs})
        if distinct == self.cases:
            return []
        return [
            f"The cases have {format_count(distinct, 'different input')}. A repeated input counts in the lift each "
            "time it occurs, but its repeats don't narrow the interval."
        ]

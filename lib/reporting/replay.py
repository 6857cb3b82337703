"""The result of a replay: how many answers the memory changed, a sheet to judge them on, and then the lift."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from ..analysis.judging import BETTER, SAME, WORSE, Changes, Pair
from ..analysis.series import one_series
from ..errors import BadInput
from ..io.messages import say
from ..memory.words import folded
from ..plain import counted, digest, text, whole
from ..schema.designs import MAX_SEEDS
from ..schema.rows import Row
from ..stats import Estimate, points
from ..table_files.cells import cell_text
from .memories import in_words
from .report import printable
from .sheet import read_sheet, write_sheet

DESIGN = "replay"
USUAL_ROWS = 100


class Replay:
    """Reads the results table of one replay, as `replay` makes it or `load` gives it."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table, self._series = table, one_series(table)
        header = self._series.info.headers[0]
        if header.design.name != DESIGN or header.memory is None:
            raise BadInput("These results are not those of a replay. Read them with Report.")
        self._memory, self._asked = header.memory, asked_twice(table)
        pairs = [_pair(*rows) for rows in self._asked if all(row.status != "failed" for row in rows)]
        if not pairs:
            errors = [f" The first error:\n{row.error}" for row in self._series.rows if row.error]
            raise BadInput(f"No case was answered both with and without the memory.{''.join(errors[:1])}")
        # The key leaves out what differs between two runs of one agent, so that the same answers give the same sheet.
        version = header.card.settings.get("version")
        key = digest([header.card.name, version, header.about.fingerprint, self._memory.as_data()])
        self._changes = Changes(pairs, key)

    @property
    def changed(self) -> float:
        """Gives the percentage of answers that the memory changed. It includes those that vary by themselves."""
        return 100 * self._changes.count / self.cases

    @property
    def cases(self) -> int:
        """Counts the cases that were answered both with and without the memory."""
        return len(self._changes.pairs)

    @property
    def notes(self) -> list[str]:
        return [*self._on_what_is_missing(), *self._on_repeats(), *self._series.about.notes]

    def sheet(self, path: str | Path, rows: int = USUAL_ROWS) -> Path:
        """Writes a random sample of the changed answers, as CSV or .xlsx. A longer sheet begins with the same rows."""
        path, sample = Path(path).expanduser(), self._changes.drawn[: whole("rows", rows, 1, MAX_SEEDS)]
        write_sheet(path, sample)
        if not sample:
            say("The memory changed no answer, so the sheet has no rows to judge.")
        return path

    def lift(self, path: str | Path) -> Estimate:
        """Gives the points by which the memory improves the answers, once the sheet's `better` holds A, B or same."""
        verdicts = read_sheet(Path(path).expanduser(), self._changes.drawn)
        if self._changes.drawn and not verdicts:
            raise BadInput(f"{path}: No row is judged yet. Write A, B or same in the column 'better', and save it.")
        for note in (*self._on_verdicts(verdicts), *self._on_what_is_missing()):
            say(note)
        return self._changes.lift(verdicts)

    def __repr__(self) -> str:
        changed = f"{self._changes.count:,} of {counted(self.cases, 'answer')} ({self.changed:.1f}%)"
        lead = f"With {in_words(self._memory)}, {self._series.identity['model']} changed {changed}."
        if self._changes.count:
            lead += " A change may be for better or worse, or the agent's own noise. To tell, judge a sample of them."
        lines = [lead, "", "Notes:", *(f"- {note}" for note in self.notes)]
        return printable("\n".join(textwrap.fill(line, 116) for line in lines))

    def _on_verdicts(self, verdicts: Mapping[str, int]) -> Iterator[str]:
        if not verdicts:
            return
        tally = Counter(verdicts.values())
        yield (
            f"Of {counted(len(verdicts), 'judged row')}, the memory's answer is better in {tally[BETTER]:,}, worse in "
            f"{tally[WORSE]:,} and as good in {tally[SAME]:,}."
        )
        # Rows that are blank at the end of the drawn order only make the sample smaller.
        if skipped := [change.id for change in self._changes.reached(verdicts) if change.id not in verdicts]:
            worst, best = (self._changes.lift({**verdicts, **dict.fromkeys(skipped, v)}).value for v in (WORSE, BETTER))
            yield (
                f"Warning: the sample has {counted(len(skipped), 'blank or missing row')} before its last judged one. "
                "That biases the lift if those are unlike the rest, as when hard rows were skipped, or a sorted sheet "
                f"was judged in part. Judging them could move the estimate anywhere from {points(worst)} to "
                f"{points(best)}, and the interval doesn't allow for that."
            )

    def _on_what_is_missing(self) -> Iterator[str]:
        planned = len(self._series.info.headers[-1].design.seeds)
        if len(self._asked) < planned:
            yield f"The run is unfinished: it has asked {len(self._asked):,} of its {counted(planned, 'case')}."
        if failed := len(self._asked) - self.cases:
            aided_alone = sum(unaided.status != "failed" and aided.status == "failed" for unaided, aided in self._asked)
            yield (
                f"The figures leave out {counted(failed, 'case')} in which a call failed, {aided_alone:,} of them only "
                "with the memory. If the memory causes failures, the lift is too high. A rerun asks those again."
            )

    def _on_repeats(self) -> Iterator[str]:
        if (questions := len({folded(pair.input) for pair in self._changes.pairs})) < self.cases:
            yield (
                f"The cases hold {counted(questions, 'different question')}. Each weighs as often as it came, and is "
                "one unit of the interval."
            )


def asked_twice(table: pd.DataFrame) -> list[tuple[Row, Row]]:
    """Gives the call without the memory and the call with it, for each case that has both."""
    rows = one_series(table).rows if len(table) else ()
    unaided = {row.seed: row for row in rows if not row.k}
    # The pilot also tries flipped rewards on an agent that stays silent.
    return [(unaided[row.seed], row) for row in rows if row.condition == "true" and row.seed in unaided]


def _pair(unaided: Row, aided: Row) -> Pair:
    """A reply that can't be used, such as a refusal, is an empty answer."""
    first, second = (cell_text(row.answer) if row.status == "ok" else "" for row in (unaided, aided))
    return Pair(cell_text(text(aided.input)), first, second)

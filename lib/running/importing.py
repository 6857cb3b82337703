"""Saves the published study's replies as results, rebuilding from the seeds what its models saw."""

from collections import defaultdict
from pathlib import Path

import pandas as pd

from ..errors import BadInput
from ..io.messages import say
from ..route import Question, Route
from ..schema.calls import Call, Card, Shown, Slot
from ..schema.designs import design
from ..storage import results_folder
from ..storage.published import DESIGN, TASK, Published, read_replies
from ..storage.table import latest, tabulate
from .record import new_header
from .walk import Outcome, Seed, chains, missing


def import_replies(*sources: str | Path, out: str | Path, timeout: float = 30) -> pd.DataFrame:
    """Files or URLs in the study's format. Nothing is saved unless every row agrees with its seed."""
    by_model: dict[str, dict[Slot, Published]] = defaultdict(dict)
    for source in sources:
        for row in read_replies(str(source), timeout):
            earlier = by_model[row.line["model"]].setdefault(row.slot, row)
            if (earlier.reply.output, earlier.reply.answer) != (row.reply.output, row.reply.answer):
                raise BadInput(f"{row.where} answers the same question as {earlier.where}, differently.")
    folder = Path(out).expanduser()
    parts, batches = list(results_folder.read(folder)), []
    for model, replies in by_model.items():
        header = new_header(Card(model, source="imported"), TASK.about, DESIGN, "published")
        saved = latest(part for part in parts if part.header.series == header.series)
        for slot, row in replies.items():
            if slot in saved and saved[slot].reply.answer != row.reply.answer:
                raise BadInput(f"{row.where} differs from the reply already in {out}.")
        batches.append((header, [call for call in _calls(replies, saved) if call.slot not in saved]))
    with results_folder.locked(folder):
        writer = results_folder.Writer(folder)
        for header, calls in batches:
            for call in calls:
                writer.add(header, call)
    imported = {header.series for header, _ in batches}
    return tabulate(part for part in results_folder.read(folder) if part.header.series in imported)


def _calls(replies: dict[Slot, Published], saved: dict[Slot, Call]) -> list[Call]:
    calls: dict[Slot, Call] = {}

    def known(question: Question) -> Outcome | None:
        slot = Slot.of(question)
        if slot in replies:
            calls[slot] = _call(question, replies[slot])
        if not (call := calls.get(slot) or saved.get(slot)):
            return None
        answer = call.reply.answer
        return Outcome(answer, TASK.grade(question.case, answer) if answer else None)

    cells = dict.fromkeys((slot.experiment, slot.seed, slot.condition, slot.k) for slot in replies)
    seeds = [
        Seed(design(DESIGN, sizes=[k or 0], conditions=[condition]), experiment, seed)
        for experiment, seed, condition, k in cells
    ]
    missing(chains(Route(TASK), seeds), known)
    if left := [row for slot, row in replies.items() if slot not in calls]:
        say(
            f"Left out {len(left)} loop replies, the first at {left[0].where}: the trials that wrote their memory are "
            "missing."
        )
    return list(calls.values())


def _call(question: Question, row: Published) -> Call:
    case, answer = question.case, row.reply.answer
    ones = {entry.output for entry in question.memory if entry.case.group == case.group and entry.reward == 1}
    expected: dict[str, object] = {"region": case.group, "gold": case.answer, "correct": int(answer == case.answer)}
    if answer:
        expected["follows"] = answer in ones if ones else None
    for name, value in expected.items():
        if row.line.get(name, value) != value:
            raise BadInput(
                f"{row.where} disagrees with seed {question.seed}: its {name} is {row.line[name]!r}, where the "
                f"seed gives {value!r}. Nothing was imported."
            )
    memory = tuple(map(Shown.of, question.memory))
    return Call(row.slot, None, case.input, case.group, case.answer, memory, system=None, prompt=None, reply=row.reply)

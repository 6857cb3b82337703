"""This module saves the original study's published replies as results.

The published files don't include the memory that each model was shown, so it is rebuilt from the seeds.
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from ..errors import BadInput
from ..io.messages import print_message
from ..pipeline import Pipeline, PreparedCase
from ..schema.calls import Call, ModelInfo, SavedAttempt, Slot
from ..schema.designs import design
from ..schema.rows import RunHeader
from ..storage import results_folder
from ..storage.published import DESIGN, TASK, PublishedReply, read_replies
from ..storage.table import current_calls, tabulate
from ..storage.writer import ResultsWriter
from .chains import ExperimentSeed, GradedAnswer, follow_chains, start_chains
from .record import new_header


def import_replies(*sources: str | Path, out: str | Path, timeout: float = 30) -> pd.DataFrame:
    """Import files or URLs in the original study's format into the folder `out`, and return their results table.

    Nothing is saved unless every reply agrees with the case and the memory that its seed generates.
    """
    replies_by_model = _read_sources(sources, timeout)
    folder = Path(out).expanduser()
    saved_parts = list(results_folder.read(folder))

    to_save: list[tuple[RunHeader, list[Call]]] = []
    for model, replies in replies_by_model.items():
        header = new_header(ModelInfo(model, source="imported"), TASK.about, DESIGN, "published")
        saved = current_calls(part for part in saved_parts if part.header.series == header.series)
        for slot, published in replies.items():
            if slot in saved and saved[slot].reply.answer != published.reply.answer:
                raise BadInput(
                    f"{published.location} differs from the reply that {out} already holds for the same case. Import "
                    "it into another folder."
                )
        new_calls = [call for call in _rebuild_calls(replies, saved) if call.slot not in saved]
        to_save.append((header, new_calls))

    with results_folder.locked(folder):
        writer = ResultsWriter(folder)
        for header, calls in to_save:
            for call in calls:
                writer.add_call(header, call)
    imported_series = {header.series for header, _ in to_save}
    return tabulate(part for part in results_folder.read(folder) if part.header.series in imported_series)


def _read_sources(sources: Iterable[str | Path], timeout: float) -> dict[str, dict[Slot, PublishedReply]]:
    """Return the published replies by model and slot. A reply may be repeated, but not contradicted."""
    replies_by_model: dict[str, dict[Slot, PublishedReply]] = defaultdict(dict)
    for source in sources:
        for published in read_replies(str(source), timeout):
            first = replies_by_model[published.line["model"]].setdefault(published.slot, published)
            if (first.reply.output, first.reply.answer) != (published.reply.output, published.reply.answer):
                raise BadInput(
                    f"{published.location} and {first.location} answer the same case differently. Nothing was imported."
                )
    return replies_by_model


def _rebuild_calls(replies: dict[Slot, PublishedReply], saved: dict[Slot, Call]) -> list[Call]:
    """Replay the experiments with the published answers, and return a call for each reply that the replay reaches."""
    calls: dict[Slot, Call] = {}

    def published_answer(question: PreparedCase) -> GradedAnswer | None:
        slot = Slot.of(question)
        if slot in replies:
            _check_against_seed(question, replies[slot])
            calls[slot] = _as_call(question, replies[slot])
            answer = replies[slot].reply.answer
        elif slot in saved:  # an earlier import may hold the start of this loop
            answer = saved[slot].reply.answer
        else:
            return None
        return GradedAnswer(answer, TASK.grade(question.case, answer) if answer else None)

    seeds_and_conditions = dict.fromkeys((slot.experiment, slot.seed, slot.condition, slot.k) for slot in replies)
    units = [
        ExperimentSeed(design(DESIGN, sizes=[k or 0], conditions=[condition]), experiment, seed)
        for experiment, seed, condition, k in seeds_and_conditions
    ]
    follow_chains(start_chains(Pipeline(TASK), units), published_answer)
    if unreached := [published for slot, published in replies.items() if slot not in calls]:
        print_message(
            f"Left out {len(unreached)} loop replies, because earlier trials of their loops are missing and their "
            f"memories can't be rebuilt. The first is at {unreached[0].location}."
        )
    return list(calls.values())


def _check_against_seed(question: PreparedCase, published: PublishedReply) -> None:
    """Raise BadInput unless the published line agrees with the case and the memory that were rebuilt for it."""
    case = question.case
    answer = published.reply.answer
    expected: dict[str, object] = {"region": case.group, "gold": case.answer, "correct": int(answer == case.answer)}
    if answer:
        # `follows` says whether the answer is one that the memory shows as a success in this region.
        successes = {entry.output for entry in question.memory if entry.case.group == case.group and entry.reward == 1}
        expected["follows"] = answer in successes if successes else None
    for name, value in expected.items():
        if published.line.get(name, value) != value:
            raise BadInput(
                f"{published.location} disagrees with seed {question.seed}: the field {name!r} is "
                f"{published.line[name]!r}, but the seed gives {value!r}. Nothing was imported."
            )


def _as_call(question: PreparedCase, published: PublishedReply) -> Call:
    """Return the call to save. The prompt wasn't published, so the call has no id and no run can reuse it."""
    case = question.case
    return Call(
        slot=published.slot,
        id=None,
        input=case.input,
        group=case.group,
        gold=case.answer,
        memory=tuple(map(SavedAttempt.of, question.memory)),
        system=None,
        prompt=None,
        reply=published.reply,
    )

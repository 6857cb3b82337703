"""Reads the published study's reply files, and rebuilds what its models saw from the seeds."""

import json
import urllib.request
from collections import defaultdict
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path
from typing import Any

import pandas as pd

from .. import experiments
from ..designs import DESIGNS, design
from ..errors import BadInput
from ..experiments import Question
from ..notices import say
from ..routing import FIRST_DEALT_SEED, Routing
from ..task import Entry
from . import records
from .store import Record, Store
from .table import tabulate

STUDY_URL = (
    "https://raw.githubusercontent.com/abduldattijo/reward-labels-in-context-test/"
    "2b137e01f1c5389948c2cd05c95401de18034ce4/results/full"
)
STUDY_FILES = {
    "claude-haiku-5-5": ("exp1.jsonl", "exp2.jsonl"),
    "gpt-6-sol": ("exp1.jsonl", "exp2.jsonl"),
    "qwen3-4b-instruct-2507": ("exp1.jsonl", "exp1_extra.jsonl", "exp2.jsonl"),
}
MOST_BYTES = 200_000_000
_TASK, _DESIGN = Routing(), DESIGNS["published"]
_FIELDS = {"model": str, "seed": int, "cond": str, "region": str, "gold": str}
Replies = dict[records.Cell, Record]  # each with "where" added, for messages


def import_replies(*sources: str | Path, out: str | Path, timeout: float = 30) -> pd.DataFrame:
    """Files or URLs in the study's format. Nothing is saved unless every row agrees with its seed."""
    by_model: dict[str, Replies] = defaultdict(dict)
    for source in sources:
        for reply in _replies(str(source), timeout):
            earlier = by_model[reply["model"]].setdefault(_place(reply), reply)
            if (earlier["raw"], earlier["ans"]) != (reply["raw"], reply["ans"]):
                raise BadInput(f"{reply['where']} answers the same question as {earlier['where']}, differently.")
    store = Store(out)
    saved = {(part.header["series"], records.cell(row)): row for part in store.parts() for row in part.rows}
    batches = []
    for model, replies in by_model.items():
        identity = {"model": model, "source": "imported", "readout": "sample", "settings": {}}
        header = records.header(identity, _TASK.about, _DESIGN, "published")
        earlier_answers = {place: row["answer"] for (series, place), row in saved.items() if series == header["series"]}
        rows = [_row(question, reply) for question, reply in _questions(replies, earlier_answers)]
        for row in rows:
            if earlier_answers.get(records.cell(row), row["answer"]) != row["answer"]:
                raise BadInput(f"{replies[records.cell(row)]['where']} differs from the reply already in {out}.")
        batches.append((header, [row for row in rows if records.cell(row) not in earlier_answers]))
    for header, rows in batches:
        with store.writing(header):
            for row in rows:
                store.add(row)
    return tabulate(part for part in store.parts() if part.header["series"] in {h["series"] for h, _ in batches})


def _replies(source: str, timeout: float) -> Iterator[Record]:
    try:
        remote = source.startswith(("http://", "https://", "file://"))
        with urllib.request.urlopen(source, timeout=timeout) if remote else Path(source).open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise BadInput(f"it is over {MOST_BYTES // 10**6} MB")
        content = data.decode(json.detect_encoding(data))
    except (OSError, ValueError, HTTPException) as error:
        raise BadInput(f"Can't read {source}: {getattr(error, 'strerror', None) or error}.") from None
    lines = content.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    found = False
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            reply = json.loads(line)
        except ValueError:
            if found and number == len(lines):
                say(f"{source} ends in half a line, which was left out.")
                continue
            raise BadInput(f"{source}, line {number} isn't JSON. The format is one JSON object a line.") from None
        found = True
        yield _checked(reply, f"{source}, line {number}")
    if not found:
        raise BadInput(f"{source} holds no replies.")


def _checked(reply: Any, where: str) -> Record:
    if not isinstance(reply, dict) or reply.get("exp") not in (1, 2):
        raise BadInput(f"{where} isn't in the study's format: it needs exp, 1 or 2.")
    fixed = reply["exp"] == 1
    for name, kind in (_FIELDS | ({"k": int, "i": int} if fixed else {"t": int})).items():
        if type(reply.get(name)) is not kind:
            raise BadInput(f"{where}: {name} must be {'text' if kind is str else 'a whole number'}.")
    for name in ("raw", "ans"):
        if not isinstance(reply.get(name, 0), str | None):
            raise BadInput(f"{where}: {name} must be text or null.")
    for name in ("in", "out", "usd"):
        if not isinstance(reply.get(name), int | float | None):
            raise BadInput(f"{where}: {name} must be a number.")
    allowed: dict[str, Any] = {"seed": range(FIRST_DEALT_SEED), "ans": (*_TASK.about.choices, None)}
    if fixed:
        allowed |= {"k": range(65), "i": range(60), "cond": _DESIGN.conditions if reply["k"] else ("none",)}
    else:
        allowed |= {"t": range(24), "cond": _DESIGN.loop_conditions}
    for name, values in allowed.items():
        if reply[name] not in values:
            raise BadInput(f"{where}: the study has no {name} {reply[name]!r} in this place.")
    return {**reply, "where": where}


def _place(reply: Record) -> records.Cell:
    if reply["exp"] == 1:
        return "fixed", reply["seed"], reply["cond"], reply["k"], reply["i"]
    return "loop", reply["seed"], reply["cond"], None, reply["t"]


def _questions(replies: Replies, earlier: dict[records.Cell, str | None]) -> Iterator[tuple[Question, Record]]:
    answers = earlier | {place: reply["ans"] for place, reply in replies.items()}
    left = dict(replies)
    for experiment, seed, name, k in dict.fromkeys(place[:4] for place in replies):
        if k is None:
            questions = _replay(seed, name, answers)
        else:
            questions = experiments.fixed(_TASK, design(_DESIGN, sizes=[k], conditions=[name]), seed)
        for question in questions:
            if question[:4] == (experiment, seed, name, k) and (reply := left.pop(question[:5], None)):
                yield question, reply
    if left:
        where = next(iter(left.values()))["where"]
        say(f"Left out {len(left)} loop replies, the first at {where}: the trials that wrote their memory are missing.")


def _replay(seed: int, name: str, answers: dict[records.Cell, str | None]) -> list[Question]:
    strand, questions, outcome = experiments.loop(_TASK, _DESIGN, seed, name), [], None
    for _ in range(_DESIGN.trials):
        question = strand.send(outcome)
        if question[:5] not in answers:
            break
        questions.append(question)
        answer = answers[question[:5]]
        outcome = Entry(question.case, answer, _TASK.grade(question.case, answer)) if answer else None
    return questions


def _row(question: Question, reply: Record) -> Record:
    case, answer = question.case, reply["ans"]
    ones = {entry.output for entry in question.memory if entry.case.group == case.group and entry.reward == 1}
    expected: Record = {"region": case.group, "gold": case.answer, "correct": int(answer == case.answer)}
    if answer:
        expected["follows"] = answer in ones if ones else None
    for name, value in expected.items():
        if reply.get(name, value) != value:
            raise BadInput(
                f"{reply['where']} disagrees with seed {question.seed}: its {name} is {reply[name]!r}, where the seed "
                f"gives {value!r}. Nothing was imported."
            )
    usage = {"tokens_in": reply.get("in"), "tokens_out": reply.get("out"), "usd": reply.get("usd")}
    outcome = {"status": "ok" if answer else "unreadable", "reply": reply["raw"], "answer": answer}
    return records.row(question, records.shown(question.memory)) | outcome | usage

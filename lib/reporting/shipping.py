"""This module exports a memory search: the memory as a file, and one page that says why and how to ship it."""

import io
import tempfile
from base64 import b64encode
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from ..analysis.series import one_series
from ..conversions import format_count
from ..errors import BadInput
from ..memory import Memory
from ..schema.rows import RunHeader
from ..task import About, Attempt
from . import table_text
from .folder import replace_export
from .memory_words import describe_memory
from .phrases import with_interval
from .report import Report
from .result_text import ResultText
from .sentences import Verdict, describe_break_even

if TYPE_CHECKING:
    from .figures.canvas import Drawing

MEMORY_FILE = "memory.db"
_PAGE_START = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    "<title>Which memory to ship</title><style>body{font:16px/1.45 sans-serif;max-width:52em;margin:2em auto;"
    "padding:0 1em;overflow-wrap:anywhere}img{max-width:100%}pre{background:#8882;padding:.8em;font-size:.8em}"
    "td,th{text-align:left;padding:0 .6em}dt{font-weight:bold;margin-top:.6em}dd{margin:0}</style>"
    "<h1>Which memory to ship</h1>"
)
_USAGE_CODE = """import rewardflip as lib

store = lib.open_store("{file}"{embed_argument})
{set_up}

def answer(input):  # decide() changes the agent's answer only if the memory votes
    return store.decide(input, {agent_call})


def remember(input, output):  # returns an id, for store.rate(id, reward) and store.forget(id)
    return store.add(lib.Attempt(input, output))"""


class Shipment(NamedTuple):
    """A Shipment holds the memory that a search recommends, and what a colleague will want to know about it."""

    memory: Memory  # it keeps nothing if no memory helps
    history: list[Attempt] | None  # None in a reopened search
    about: About
    verdict: Verdict | None  # from the flip test of the default memory
    tokens_per_call: int | None
    online: Report | None  # what `learn` returned for this memory


def export(folder: Path, shipment: Shipment, text: ResultText, table: pd.DataFrame, chart: "Drawing") -> None:
    """Write the summary page, the search's chart and table and, if there is one to ship, the memory."""
    buffer = io.BytesIO()
    chart.savefig(buffer, format="png", dpi=150)
    png = buffer.getvalue()
    image = f'<img alt="{escape(chart.caption)}" src="data:image/png;base64,{b64encode(png).decode()}">'
    questions = "".join(
        f"<dt>{escape(question)}</dt><dd>{escape(answer)}</dd>" for question, answer in _questions(shipment).items()
    )
    files: dict[str, str | bytes] = {
        "summary.html": _PAGE_START + text.as_html(before_details=f"<dl>{questions}</dl>{image}"),
        "search.csv": table_text.to_csv(table),
        "search.png": png,
    }
    if shipment.memory.keep != "nothing" and shipment.history:
        files[MEMORY_FILE] = _memory_file(shipment.memory, shipment.history, shipment.about)
    elif shipment.history is None and (folder / MEMORY_FILE).exists():
        raise BadInput(
            f"{folder} holds a {MEMORY_FILE}, and a reopened search has no history to replace it with. Export to "
            "another folder, or run the search again, which reuses every saved call."
        )
    replace_export(folder, files)


def usage_code(memory: Memory, header: RunHeader) -> str:
    """Return the Python code that uses the exported memory with the agent that `header` describes."""
    model_info = header.model_info
    if header.template == "own":  # the agent is a function
        set_up = ""
        agent_call = "agent(input, store.recall(input))"
    elif model_info.name.startswith("hf:"):
        settings = {name: value for name, value in model_info.settings.items() if name != "chat_template"}
        set_up = (
            f"ask = lib.open_asker({model_info.name!r}, store, readout={model_info.readout!r}, settings={settings!r})\n"
        )
        agent_call = "ask(store.prompt(input))"
    else:
        set_up = "# Define ask(prompt): send prompt.messages to the model as it was tested, and return its answer.\n"
        agent_call = "ask(store.prompt(input))"
    return _USAGE_CODE.format(
        file=MEMORY_FILE, embed_argument=_embed_argument(memory), set_up=set_up, agent_call=agent_call
    )


def _embed_argument(memory: Memory) -> str:
    """Return the `embed=` argument of `open_store`, which is needed only if the embedder is a function."""
    embed = memory.as_data()["embed"]
    if not isinstance(embed, dict) or not embed["function"]:
        return ""
    name = embed["function"] if embed["function"].isidentifier() else "embed"  # a lambda has no name to use
    return f", embed={name}"


def _memory_file(memory: Memory, history: list[Attempt], about: About) -> bytes:
    """Return the contents of a store's file that holds the memory's settings and the history."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, MEMORY_FILE)
        store = memory.store(history, about.scale, about.nouns, choices=about.choices, rewards=about.rewards, path=path)
        store.close()
        return path.read_bytes()


def _questions(shipment: Shipment) -> dict[str, str]:
    """Return the questions that a colleague would ask after reading the finding, each with its answer."""
    answers = {}
    if verdict := shipment.verdict:
        answer = verdict.finding
        if verdict.gap and verdict.verdict != "invalid":
            answer += (
                " With the default memory, accuracy with true labels minus accuracy with flipped ones is "
                f"{with_interval(verdict.gap)}."
            )
        answers["Does the agent learn from the rewards that it is shown?"] = answer
    if shipment.memory.keep == "nothing":
        return answers

    if shipment.tokens_per_call:
        answers["How long are the prompts?"] = f"A call takes about {shipment.tokens_per_call:,} input tokens."
    answers["When does the memory pay off?"] = _when_it_pays_off(shipment.memory, shipment.online)
    if shipment.history:
        answers[f"What is in {MEMORY_FILE}?"] = (
            f"It holds the memory's settings and the history's {format_count(len(shipment.history), 'attempt')}. Those "
            "contain your texts, so protect the file as you would the data."
        )
    else:
        answers[f"Where is {MEMORY_FILE}?"] = (
            "This search was reopened from its folder, which doesn't hold the history. To get the file, run the search "
            "again, which reuses every saved call, and export that."
        )
    return answers


def _when_it_pays_off(memory: Memory, online: Report | None) -> str:
    at_once = "It helps at once, since it ships with the history that was tested."
    if online is None:
        return f"{at_once} To see when it pays off from an empty start, run learn and pass its result as online=."
    tested = one_series(online.table).info.memory
    if tested is None or tested.as_data() != memory.as_data():
        raise BadInput(
            f"online= was run with {tested!r}, but the search recommends {describe_memory(memory)}. Run learn with "
            "memory=search.best."
        )
    if online.break_even is not None:
        return f"{at_once} From an empty start, it {describe_break_even(online.break_even)}."
    lift = f": its lift in the last trials is {with_interval(online.lift)}" if online.lift else ""
    return f"{at_once} From an empty start it wasn't shown to pay off{lift}."

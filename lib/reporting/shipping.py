"""A memory search's export: the memory as a file, and one page that says why to ship it and how."""

import io
import tempfile
from base64 import b64encode
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from ..analysis.series import one_series
from ..errors import BadInput
from ..plain import counted
from . import spelling
from .folder import replace_export
from .memories import in_words
from .report import Report
from .sentences import paying_off

if TYPE_CHECKING:
    from .memory_search import MemorySearch

FILE = "memory.db"
_HEAD = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    "<title>Which memory to ship</title><style>body{font:16px/1.45 sans-serif;max-width:52em;margin:2em auto;"
    "padding:0 1em;overflow-wrap:anywhere}img{max-width:100%}pre{background:#8882;padding:.8em;font-size:.8em}"
    "td,th{text-align:left;padding:0 .6em}dt{font-weight:bold;margin-top:.6em}dd{margin:0}</style>"
    "<h1>Which memory to ship</h1>"
)
_LINES = """import rewardflip as lib

store = lib.open_store("{file}"{embed})
{agent}

def answer(input):
    return store.decide(input, {own})


def remember(input, output):  # gives an id, for store.rate(id, reward) and store.forget(id)
    return store.add(lib.Attempt(input, output))"""


def export(search: "MemorySearch", folder: Path, online: Report | None) -> Path:
    chart, png = search.figure(), io.BytesIO()
    chart.savefig(png, format="png", dpi=150)
    image = f'<img alt="{escape(chart.caption)}" src="data:image/png;base64,{b64encode(png.getvalue()).decode()}">'
    answers = "".join(f"<dt>{escape(asked)}</dt><dd>{escape(said)}</dd>" for asked, said in _answers(search, online))
    files: dict[str, str | bytes] = {
        "summary.html": _HEAD + search._repr_html_(f"<dl>{answers}</dl>{image}"),
        "search.csv": spelling.csv(search.table),
        "search.png": png.getvalue(),
    }
    if search.best.keep != "nothing" and search.history:
        files[FILE] = _as_a_file(search)
    elif search.history is None and (folder / FILE).exists():
        raise BadInput(
            f"{folder} holds a {FILE}, and a reopened search has no history to replace it with. Export to another "
            "folder, or run the search again, which reuses every call."
        )
    replace_export(folder, files)
    return folder


def lines(search: "MemorySearch") -> str:
    """The few lines that put the exported memory under an agent."""
    card, embed = search.searched["info"].iloc[0].card, search.best.as_data()["embed"]
    own, agent = "agent(input, store.recall(input))", ""
    if search.searched.template.iloc[0] != "own":
        own = "ask(store.prompt(input))"
        agent = "# Define ask(prompt): send prompt.messages to the model as it was tested, and return its answer.\n"
        if card.name.startswith("hf:"):
            settings = {name: value for name, value in card.settings.items() if name != "chat_template"}
            agent = f"ask = lib.open_asker({card.name!r}, store, readout={card.readout!r}, settings={settings!r})\n"
    function = embed["function"] if isinstance(embed, dict) else ""
    embedding = f", embed={function if function.isidentifier() else 'embed'}" if function else ""
    return _LINES.format(file=FILE, embed=embedding, agent=agent, own=own)


def _as_a_file(search: "MemorySearch") -> bytes:
    about, history = search.about, search.history or []
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, FILE)
        search.best.store(
            history, about.scale, about.nouns, choices=about.choices, rewards=about.rewards, path=path
        ).close()
        return path.read_bytes()


def _answers(search: "MemorySearch", online: Report | None) -> Iterator[tuple[str, str]]:
    """What a colleague would ask, beyond whether a memory helps."""
    best, verdict = search.best, search.verdict
    if verdict:
        gap = f" Flipping them costs it {verdict.gap} points." if verdict.gap and verdict.verdict != "invalid" else ""
        yield "Does the agent learn from the rewards that it is shown?", verdict.finding + gap
    if best.keep == "nothing":
        return
    tokens = search.table.set_index("memory").tokens.dropna().get(repr(best))
    cost = f" A call takes about {tokens:,} tokens." if tokens else ""
    yield "Which memory should we ship?", f"Use {in_words(best)}. In code, that is {best!r}.{cost}"
    yield "When does it pay?", _when(search, online)
    if search.history:
        held = counted(len(search.history), "attempt")
        yield f"What is in {FILE}?", f"The settings, and all {held} of the history. It holds your texts, so guard it."
    else:
        yield f"Where is {FILE}?", "A reopened search has no history to ship. Run it again, which reuses every call."


def _when(search: "MemorySearch", online: Report | None) -> str:
    words = "At once, since it ships with the history that was tested."
    if online is None:
        return f"{words} To see when it pays from an empty start, give the export what learn returns, as online=."
    tested = one_series(online.table).info.memory
    if tested is None or tested.as_data() != search.best.as_data():
        raise BadInput(f"online= was run with {tested!r}, but the search advises {search.best!r}.")
    if online.break_even is None:
        return (
            f"{words} From an empty start it wasn't shown to pay: its lift in the last trials is {online.lift} points."
        )
    return f"{words} From an empty start, it {paying_off(online.break_even)}."

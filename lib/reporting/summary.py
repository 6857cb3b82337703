"""A memory search on one page, with what it takes to ship the winner."""

import io
import json
from base64 import b64encode
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from ..common.calls import hashed_attempt
from ..common.secrets import hidden
from . import spelling
from .folder import replace_export

if TYPE_CHECKING:
    from .search import MemorySearch

_HEAD = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    "<title>Which memory to ship</title><style>body{font:16px/1.45 sans-serif;max-width:52em;margin:2em auto;"
    "padding:0 1em;overflow-wrap:anywhere}img{max-width:100%}pre{background:#8882;padding:.8em;font-size:.8em}"
    "td,th{text-align:left;padding:0 .6em}</style><h1>Which memory to ship</h1>"
)


def export(search: "MemorySearch", folder: Path) -> Path:
    chart, png = search.figure(), io.BytesIO()
    chart.savefig(png, format="png", dpi=150)
    picture = f'<img alt="{escape(chart.caption)}" src="data:image/png;base64,{b64encode(png.getvalue()).decode()}">'
    texts = {"summary.html": _HEAD + search._repr_html_(picture), "search.csv": spelling.csv(search.table)}
    if search.code:
        texts["memory.py"] = search.code + "\n"
    if search.code and search.history:
        saved = f"lib.read_log({str(folder / 'history.jsonl')!r}, 'input', 'output', 'reward')"
        texts["memory.py"] = texts["memory.py"].replace("\nfor attempt in history:", f"\nfor attempt in {saved}:")
        texts["history.jsonl"] = "".join(json.dumps(hidden(hashed_attempt(a))) + "\n" for a in search.history)
    replace_export(folder, {**texts, "search.png": png.getvalue()})
    return folder
